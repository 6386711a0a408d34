"""One arm's trials, gathered over the splits."""

from dataclasses import dataclass, field, replace

import numpy as np

from pplbayes.evaluation.arms import Arm
from pplbayes.evaluation.metrics import Floats
from pplbayes.evaluation.trials import Trial
from pplbayes.findings import Finding

SEVERITIES = ("error", "warning", "note")
OF_COLUMNS = ("ignored column", "row number")  # kinds of finding that concern the data, not one arm
SAMPLED_ROUTES = ("NUTS", "Laplace", "ADVI", "Gibbs")

_FLAGS = {
    "unreliable": (
        "The probabilities of {} held-out rows could not be computed reliably from the posterior draws.",
        "Use more rows, fewer features or a family with a closed form.",
    ),
    "impossible": (
        "Every class gave density zero to {} held-out rows, which therefore got the class prior.",
        "Use the posterior, or a model with wider support.",
    ),
    "unseen": (
        "In {} held-out rows a value that the training rows never showed counted as missing.",
        "",
    ),
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """``proba`` has a row for each case. ``final`` is the fit on all training rows, if there is one."""

    arm: Arm
    failure: str | None = None
    proba: Floats = field(default_factory=lambda: np.empty((0, 0)))
    findings: list[Finding] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    routes: tuple[str, ...] = ()
    final: Trial | None = None

    @property
    def sampled(self) -> bool:
        return any(part in SAMPLED_ROUTES for route in self.routes for part in route.split(" + "))


def gather(arm: Arm, trials: list[Trial], n_splits: int) -> Outcome:
    """An arm that fails in any split fails altogether: its other splits would not be a fair comparison."""
    scored, final = trials[:n_splits], trials[-1]
    failures = [(number, trial.failure) for number, trial in enumerate(scored, 1) if trial.failure]
    if failures:
        number, why = failures[0]
        return Outcome(arm, why if len(failures) == n_splits else f"In split {number} of {n_splits}: {why}")

    fitted = [trial for trial in trials if trial.failure is None]
    findings = [
        each for each in _merged_findings(fitted) if each.kind not in (*OF_COLUMNS, "column families")
    ]
    findings += _flag_findings(scored)
    if final.failure:
        findings.append(Finding("final fit", "error", f"The fit on all rows failed. {final.failure}"))
    if not arm.gives_probabilities:
        findings.append(
            Finding("no probabilities", "note", "It gives no probabilities: only its decisions are scored.")
        )
    figures = {"seconds": float(np.mean([trial.seconds for trial in scored]))}
    if chains := [trial.convergence for trial in fitted if trial.convergence is not None]:
        figures["r_hat"] = np.max([chain.max_rhat for chain in chains])
        figures["ess"] = np.min([chain.min_ess for chain in chains])
        figures["divergences"] = np.sum([chain.divergences for chain in chains])
    return Outcome(
        arm,
        proba=np.concatenate([trial.proba for trial in scored]),
        findings=findings,
        figures=figures,
        routes=tuple(dict.fromkeys(trial.route for trial in fitted if trial.route)),
        final=None if final.classifier is None else final,
    )


def _merged_findings(trials: list[Trial]) -> list[Finding]:
    """Each kind of finding in the words of its gravest fit (the last of equals), with how often it arose."""
    by_kind: dict[str, list[list[Finding]]] = {}
    for trial in reversed(trials):
        for kind in dict.fromkeys(finding.kind for finding in trial.findings):
            by_kind.setdefault(kind, []).append(
                [finding for finding in trial.findings if finding.kind == kind]
            )
    merged = []
    for fits in by_kind.values():
        gravest = min(fits, key=lambda findings: min(SEVERITIES.index(each.severity) for each in findings))
        count = f" (In {len(fits)} of {len(trials)} fits.)" if len(fits) < len(trials) else ""
        merged += [
            each if each.kind == "no loo" else replace(each, message=each.message + count) for each in gravest
        ]
    return merged


def _flag_findings(trials: list[Trial]) -> list[Finding]:
    total = sum(len(trial.proba) for trial in trials)
    findings = []
    for flag, (message, remedy) in _FLAGS.items():
        if count := sum(int(np.sum(trial.flags.get(flag, 0))) for trial in trials):
            findings.append(
                Finding(
                    f"{flag} rows",
                    "warning" if remedy else "note",
                    message.format(f"{count:,} of {total:,}"),
                    remedy,
                )
            )
    return findings
