"""The results in plain sentences."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from pplbayes.errors import listing
from pplbayes.evaluation.arms import Arm, calibration_pairs, rule_pairs
from pplbayes.evaluation.contrasts import CALIBRATE, CONSTANT
from pplbayes.findings import Finding
from pplbayes.report.wording import METRIC_NAMES, number, percent, score

if TYPE_CHECKING:
    from pplbayes.evaluation.comparison import Comparison

_SLIGHT, _LARGE = 0.02, 0.1  # differences, as a share of the score
_PLUG_INS = {
    "ml": "maximum-likelihood plug-in",
    "mode": "posterior-mode plug-in",
    "discriminative": "discriminatively trained plug-in",
}


class Verdict(NamedTuple):
    """``alarms`` are failed arms and untrustworthy fits; ``cautions`` are lesser reasons for care."""

    alarms: list[str]
    ranking: list[str]
    rules: list[str]
    calibration: list[str]
    cautions: list[str]

    @property
    def conclusions(self) -> list[str]:
        return self.ranking + self.rules + self.calibration


def judge(result: "Comparison") -> Verdict:
    failed: dict[str, list[Arm]] = {}
    for key, why in result.failures.items():
        failed.setdefault(why, []).append(result.outcomes[key].arm)
    alarms = [f"{_names(arms)} failed and could not be compared. {why}" for why, arms in failed.items()]
    alarms += [f"Do not trust {sentence}" for sentence in _by_kind(result, "error")]
    cautions = [str(finding) for finding in result.data_findings if finding.severity != "note"]
    cautions += _overconfidence(result) + _by_kind(result, "warning")
    return Verdict(alarms, _ranking(result), _rules(result), _calibration(result), cautions)


def _ranking(result: "Comparison") -> list[str]:
    best, metric = result.find(None), result.metric
    row = result.table.loc[best.key]
    rivals = [
        arm for arm in result.arms if arm is not best and _contrast(result, best.name, arm.name) is not None
    ]
    subject = (
        f"The lowest {METRIC_NAMES[metric]} is that of {best.name}:"
        if rivals
        else f"The {METRIC_NAMES[metric]} of {best.name} is"
    )
    value = score(metric, row[metric])
    if result.has_loss:
        scores = result.scores[best.key]
        action = listing([result.loss.actions[scores.constant_action]])
        sentences = [
            f"{subject} {value} a row, against {number(scores.mean('constant_risk'))} for the best constant "
            f"action (always {action}).",
            "That saving is clear."
            if _contrast(result, best.name, CONSTANT).upper < 0
            else "It is not clearly cheaper than that constant action.",
        ]
        if best.gives_probabilities:
            sentences.append(f"It claims a risk of {number(row['claimed_risk'])} and incurs {value}.")
    else:
        errors = f", with {percent(row['error'])} of rows misclassified" if metric != "error" else ""
        sentences = [f"{subject} {value}{errors}."]

    beaten = [arm for arm in rivals if _contrast(result, best.name, arm.name).clear]
    close = [arm for arm in rivals if arm not in beaten]
    if beaten:
        whom = _names(beaten) if close or len(beaten) < 3 else "every other arm"
        sentences.append(f"By that measure it is clearly better than {whom}.")
    if close:
        whom = _names(close, "or") if len(close) < 4 else f"any of the other {len(close)} arms"
        sentences.append(f"There is no clear difference between it and {whom}.")
    # One unseen, confident mistake could undo a lead in log loss that the error rate leaves in no doubt.
    in_error = {arm: _contrast(result, best.name, arm.name, "error") for arm in close if metric == "log_loss"}
    outdone = [
        arm for arm, gap in in_error.items() if gap.clear and row["error"] < result.table["error"][arm.key]
    ]
    if outdone:
        sentences.append(f"Its error rate, though, is clearly lower than that of {_names(outdone)}.")
    if any(finding.severity != "note" for finding in result.findings[best.key]):
        sentences.append("See the reasons for care before relying on it.")
    return sentences


def _rules(result: "Comparison") -> list[str]:
    pairs = rule_pairs(result.arms)
    sentences = []
    for plug_in, predictive in pairs:
        rule = "the Bayesian predictive" + (
            "" if predictive.inference == "posterior" else f" ({predictive.inference})"
        )
        other = "the " + _PLUG_INS.get(plug_in.inference, f"plug-in ({plug_in.inference})")
        metric, contrast = result.metric, _contrast(result, predictive.name, plug_in.name)
        name = METRIC_NAMES[metric]
        if contrast.clear:
            size = "slightly but clearly" if _slight(result, contrast, plug_in) else "clearly"
            claim = f"{rule} has a {size} {_direction(contrast)} {name} than {other}"
        else:
            claim = f"there is no clear difference in {name} between {rule} and {other}"
        sentence = (
            f"For the {plug_in.model} model, {claim} ({_figures(result, predictive, plug_in, metric)})."
        )
        also = "log_loss" if result.has_loss else "error"
        second = _contrast(result, predictive.name, plug_in.name, also)
        if second.clear and not _slight(result, second, plug_in):
            sentence += (
                f" The predictive's {METRIC_NAMES[also]} is clearly {_direction(second)} "
                f"({_figures(result, predictive, plug_in, also)})."
            )
        sentences.append(sentence + _with_few_rows(result, predictive, plug_in))
    return sentences


def _calibration(result: "Comparison") -> list[str]:
    sentences = []
    for plain, twin in calibration_pairs(result.arms):
        changes = []
        for metric in ["log_loss", *["risk"] * result.has_loss]:
            before, after = (score(metric, result.table.loc[arm.key, metric]) for arm in (plain, twin))
            is_clear = _contrast(result, twin.name, plain.name, metric).clear
            changes.append(
                f"{METRIC_NAMES[metric]} from {before} to {after} "
                f"({'a' if is_clear else 'no'} clear difference)"
            )
        sentences.append(f"Calibrating {plain.name} takes its {' and its '.join(changes)}.")
    return sentences


def _direction(contrast: Any) -> str:
    return "lower" if contrast.upper < 0 else "higher"


def _slight(result: "Comparison", contrast: Any, reference: Arm) -> bool:
    return abs(contrast.difference) < _SLIGHT * abs(result.table.loc[reference.key, contrast.metric])


def _figures(result: "Comparison", first: Arm, second: Arm, metric: str) -> str:
    values = [score(metric, result.table.loc[arm.key, metric]) for arm in (first, second)]
    return f"{values[0]} against {values[1]}"


def _with_few_rows(result: "Comparison", predictive: Arm, plug_in: Arm) -> str:
    """What the smallest training sets show, if all of them show the same and the gap is large."""
    subsets = result.subset_scores.dropna(subset=result.metric)
    both = [
        subsets[(subsets["model"] == arm.model) & (subsets["inference"] == arm.inference)].set_index(
            ["rows_per_class", "repeat"]
        )[result.metric]
        for arm in (predictive, plug_in)
    ]
    gaps = (both[0] - both[1]).dropna()
    if gaps.empty:
        return ""
    size = gaps.index.get_level_values(0).min()
    gaps = gaps.loc[size]
    means = [values.loc[size].loc[gaps.index].mean() for values in both]
    if (
        len(gaps) < 3
        or not ((gaps < 0).all() or (gaps > 0).all())
        or abs(gaps.mean()) < _LARGE * max(map(abs, means))
    ):
        return ""
    return (
        f" With {size} rows a class the predictive's {METRIC_NAMES[result.metric]} was "
        f"{'lower' if gaps.mean() < 0 else 'higher'} in all {len(gaps)} trials "
        f"({score(result.metric, means[0])} against {score(result.metric, means[1])})."
    )


def _contrast(result: "Comparison", one: str, other: str, metric: str | None = None) -> Any:
    """The row of ``differences`` for two arms, whichever comes first in it; ``None`` if there is none."""
    for row in result.differences.itertuples():
        if row.metric == (metric or result.metric) and {row.first, row.second} == {one, other}:
            return row
    return None


def _overconfidence(result: "Comparison") -> list[str]:
    arms = [
        arm for arm in result.arms if any(each.kind == "overconfident" for each in result.findings[arm.key])
    ]
    if not arms:
        return []
    sentence = (
        f"{_names(arms)} {'is' if len(arms) == 1 else 'are'} overconfident: held-out rows surprise "
        f"{'it' if len(arms) == 1 else 'them'} more than the probabilities allow, so do not take "
        "those at face value."
    )
    if any(arm.predictive for arm in arms):
        sentence += " Averaging over a posterior cannot cure this when the model itself is wrong."
    uncalibrated = [arm for arm in arms if arm.has_family and not arm.calibrated]
    if uncalibrated:
        shown = any(arm.calibrates for arm in result.arms)
        sentence += f" The remedy is {CALIBRATE}{', as in the calibrated arms' * shown}."
    return [sentence]


def _by_kind(result: "Comparison", severity: str) -> list[str]:
    """One sentence for each kind of finding: the arms that have it, and the first one's words."""
    kinds: dict[str, dict[Arm, list[Finding]]] = {}
    for arm in result.arms:
        for finding in result.findings[arm.key]:
            if finding.severity == severity and finding.kind != "overconfident":
                kinds.setdefault(finding.kind, {}).setdefault(arm, []).append(finding)
    sentences = []
    for arms in kinds.values():
        first, *others = arms
        more = (
            f" {len(arms[first]) - 1} more like this are among the findings." if len(arms[first]) > 1 else ""
        )
        likewise = f" Likewise {_names(others)}." if others else ""
        sentences.append(f"{first.name}: {arms[first][0]}{more}{likewise}")
    return sentences


def _names(arms: Iterable[Arm], conjunction: str = "and") -> str:
    *rest, last = (arm.name for arm in arms)
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last
