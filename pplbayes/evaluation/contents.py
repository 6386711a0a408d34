"""What goes on the page."""

import platform
import re
from collections.abc import Callable
from datetime import date
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse

from pplbayes import __version__, report
from pplbayes.errors import PplbayesError, listing
from pplbayes.evaluation import figures
from pplbayes.evaluation.arms import Arm, rule_pairs
from pplbayes.evaluation.costs import cost_sweep
from pplbayes.evaluation.outcomes import SEVERITIES
from pplbayes.findings import Finding
from pplbayes.inference import as_inference
from pplbayes.progress import track
from pplbayes.report.wording import percent

if TYPE_CHECKING:
    from pplbayes.evaluation.comparison import Comparison

_LIBRARIES = ("pymc", "nutpie", "arviz", "scikit-learn", "numpy", "scipy", "pandas", "matplotlib")
_LISTED_ROWS, _LISTED_NAMES, _ALIKE_FINDINGS = 8, 30, 3


def of(result: "Comparison", title: str | None) -> report.Contents:
    sweep = cost_sweep(result.scores) if result.has_loss else None
    drawn = {"confusion": result.plot_confusion()}
    if (result.differences["metric"] == result.metric).any():
        drawn["differences"] = result.plot_differences()
    if len(result.subset_scores):
        drawn["learning_curves"] = result.plot_learning_curves()
    if any(arm.gives_probabilities for arm in result.arms):
        drawn["reliability"] = result.plot_reliability()
    if result.has_loss:
        drawn["risk"] = result.plot_risk()
    if sweep is not None:
        drawn["cost_ratio"] = report.plot_cost_ratio(sweep.relative_cost, sweep.stated_ratio)

    def regions(model: str) -> tuple[report.Regions, Figure]:
        plane = figures.plane(result, model)
        return plane, report.plot_regions(plane)

    planes, checks = {}, {}
    for key in track(result.classifiers, "Drawing", len(result.classifiers)):
        arm = result.find(key)
        if arm.calibrates is not None:  # its plain twin has the same densities
            continue
        if arm.model not in planes:
            planes[arm.model] = _or_why_not(regions, arm.model)
        if arm.predictive:
            checks[arm.name] = {"predictive": _or_why_not(result.plot_predictive, key)}
            if result.classifiers[key].fit_.convergence is not None:
                checks[arm.name]["ranks"] = _or_why_not(result.plot_ranks, key)

    return report.Contents(
        title=title or "A comparison of classifiers",
        **result.judgement._asdict(),
        table=result.table,
        loo=result.loo,
        loo_compare=result.loo_compare,
        disagreement_counts=_disagreement_counts(result),
        disagreement_rows=_sharpest_disagreements(result),
        families={
            model: {
                family: _first_few(list(names))
                for family, names in own.groupby(own, sort=False).groups.items()
            }
            for model, own in result.families.items()
        },
        calibrations={
            result.find(key).name: calibration.in_words()
            for key, each in result.classifiers.items()
            if result.find(key).has_family and (calibration := each.fit_.calibration)
        },
        choices=result.choices,
        limits=result.limits,
        data_findings=result.data_findings,
        findings=_findings(result),
        figures=drawn,
        regions=planes,
        checks=checks,
        facts={**_data_facts(result), **_result_facts(result), "sweep": sweep},
        settings=_settings(result),
    )


def _or_why_not[T](draw: Callable[[Any], T], subject: Any) -> T | str:
    try:
        return draw(subject)
    except PplbayesError as error:
        return str(error)


def _data_facts(result: "Comparison") -> dict[str, Any]:
    folds, rows, classes = result.folds, result.folds.all_training, result.loss.classes
    features = "" if rows.X.ndim < 2 else f", {rows.X.shape[1]:,} feature{'s' * (rows.X.shape[1] > 1)}"
    missing = 0 if sparse.issparse(rows.X) else np.asarray(pd.isna(rows.X)).sum()
    prior = result.class_prior
    return {
        "summary": f"{len(rows):,} {'training ' * folds.has_test_set}rows{features}, {len(classes)} classes; "
        f"scored by {folds.description}.",
        "missing": f"Here {missing:,} training cells ({percent(missing / rows.X.size)}) are missing."
        if missing
        else "No training cell is missing here.",
        "has_discriminative": any(arm.method == "discriminative" for arm in result.arms),
        "clustered": len(np.unique(folds.scored.unit)) < len(folds.scored),
        "class_prior": None
        if prior is None
        else _first_few([f"{c} {p:.3g}" for c, p in zip(classes, prior, strict=True)], 6),
        "n_classes": len(classes),
        "n_cases": len(folds.case_row),
        "repeats_rows": len(folds.case_row) > len(np.unique(folds.case_row)),
        "has_test_set": folds.has_test_set,
        "row_name": folds.scored.index.name or "Row",
    }


def _result_facts(result: "Comparison") -> dict[str, Any]:
    best, subsets = result.find(None), result.subset_scores
    repeats = sorted(set(subsets.groupby("model")["repeat"].nunique()))
    return {
        "metric": result.metric,
        "best": result.best,
        "has_loss": result.has_loss,
        "per_row_loss": result.loss.per_row,
        "loss_in_words": result.loss.in_words(),
        "constant_action": listing([result.loss.actions[result.scores[best.key].constant_action]]),
        "event": figures.claim(result),
        "repeats": f"{repeats[-1]} (for sampled models, {repeats[0]})"
        if len(repeats) > 1
        else max(repeats, default=0),
        "curve_gaps": subsets["error"].isna().any(),
        "commonest_mistakes": _commonest_mistakes(result, best),
    }


def _commonest_mistakes(result: "Comparison", arm: Arm) -> list[str]:
    matrix, as_class = figures.confusion_matrix(result, arm), result.loss.action_class
    counts = matrix.to_numpy() * ((as_class >= 0) & (as_class != np.arange(len(matrix))[:, None]))
    cells = zip(
        *np.unravel_index(np.argsort(-counts, axis=None, kind="stable")[:3], counts.shape), strict=True
    )
    return [
        f"{matrix.index[t]} taken for {matrix.columns[a]} ({counts[t, a]:,.0f})"
        for t, a in cells
        if counts[t, a] >= 1
    ]


def _disagreement_counts(result: "Comparison") -> pd.DataFrame:
    rows, records = result.disagreements, []
    for plug_in, predictive in rule_pairs(result.arms):
        own = rows[(rows["plug_in"] == plug_in.name) & (rows["predictive"] == predictive.name)]
        gap = own["plug_in_cost"] - own["predictive_cost"]
        records.append((plug_in.name, predictive.name, len(own), (gap < 0).sum(), (gap > 0).sum(), gap.sum()))
    return pd.DataFrame(
        records, columns=["plug_in", "predictive", "differ", "plug_in_better", "predictive_better", "saving"]
    )


def _sharpest_disagreements(result: "Comparison") -> pd.DataFrame:
    """Those in which both rules were surest. The rows' true classes stay off the page."""
    rows = result.disagreements
    rows = rows.iloc[
        np.argsort((rows["plug_in_risk"] + rows["predictive_risk"]).to_numpy(float), kind="stable")
    ]
    shown = ["plug_in", "plug_in_action", "plug_in_risk", "predictive_action", "predictive_risk"]
    return rows.loc[~rows.index.duplicated(), shown].head(_LISTED_ROWS)


def _findings(result: "Comparison") -> dict[Finding, list[str]]:
    """Each distinct finding with what it concerns, gravest first; a long run of one kind is cut short."""
    concerns: dict[Finding, list[str]] = {}
    for arm in result.arms:
        found = [each for each in result.findings[arm.key] if each.kind != "calibration"]  # shown above
        for kind in dict.fromkeys(finding.kind for finding in found):
            alike = [finding for finding in found if finding.kind == kind]
            if len(alike) > _ALIKE_FINDINGS + 1:
                rest = Finding(
                    kind, alike[-1].severity, f"{len(alike) - _ALIKE_FINDINGS} more of the kind “{kind}”."
                )
                alike = [*alike[:_ALIKE_FINDINGS], rest]
            for finding in alike:
                concerns.setdefault(finding, []).append(arm.name)
    return dict(sorted(concerns.items(), key=lambda item: SEVERITIES.index(item[0].severity)))


def _settings(result: "Comparison") -> dict[str, str]:
    folds, rows = result.folds, result.folds.all_training
    counts = np.bincount(rows.y, minlength=len(rows.classes))
    splits = (
        ""
        if folds.has_test_set
        else f"; {len(folds.splits):,} splits of {folds.training_size:,.0f} training rows"
    )
    settings = {
        "Scoring": folds.description + splits,
        "Classes (rows)": _first_few(
            [f"{label} ({n:,})" for label, n in zip(rows.classes, counts, strict=True)]
        ),
    }
    if isinstance(rows.X, pd.DataFrame):
        settings["Features"] = _first_few(list(map(str, rows.X.columns)))
    if rows.sample_weight is not None:
        settings["Weights"] = f"each row counts as often as its weight; they sum to {rows.weights.sum():,.6g}"
    settings["Loss"] = " ".join(result.loss.in_words())
    for outcome in result.outcomes.values():
        arm = outcome.arm
        if arm.calibrates is None:
            settings[f"Model: {arm.model}"] = _one_line(
                arm.estimator.model if arm.has_family else arm.estimator
            )
    for arm in result.arms:
        if arm.has_family and arm.calibrates is None:
            routes = f"{arm.model} by {' or '.join(result.outcomes[arm.key].routes)}"
            heading = f"Inference: {arm.inference}"
            settings[heading] = f"{settings.get(heading, as_inference(arm.estimator.inference))}; {routes}"
    versions = [f"pplbayes {__version__}", f"Python {platform.python_version()}"]
    return settings | {
        "Seed": str(result.seed),
        "Versions": ", ".join([*versions, *(f"{name} {version(name)}" for name in _LIBRARIES)]),
        "Written": date.today().isoformat(),
    }


def _one_line(estimator: Any) -> str:
    """Without memory addresses, so that one seed gives one page."""
    return re.sub(r" at 0x\w+", "", " ".join(repr(estimator).split()))


def _first_few(items: list[str], most: int = _LISTED_NAMES) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
