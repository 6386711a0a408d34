"""Arms set against each other, and against their own claims, case by case."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pplbayes.evaluation.arms import Arm, calibration_pairs, rule_pairs
from pplbayes.evaluation.intervals import decision_stake, paired
from pplbayes.evaluation.metrics import METRICS, NEED_PROBABILITIES
from pplbayes.findings import Finding
from pplbayes.report.wording import number, percent

if TYPE_CHECKING:
    from pplbayes.evaluation.comparison import Comparison

CONSTANT = "best constant action"
CALIBRATE = "calibrate=True (--calibrate)"

_OVERCONFIDENT = 1.1  # times the claimed log loss; less than this matters little, however clear


def contrasts(result: "Comparison") -> pd.DataFrame:
    best = result.find(None)
    pairs = [(predictive, plug_in) for plug_in, predictive in rule_pairs(result.arms)]
    pairs += [(twin, plain) for plain, twin in calibration_pairs(result.arms)]
    pairs += [
        (best, arm) for arm in result.arms if arm is not best and {(best, arm), (arm, best)}.isdisjoint(pairs)
    ]
    records = []
    for metric in METRICS:
        if metric == "risk" and not result.has_loss:
            continue
        able = [
            (first, second)
            for first, second in pairs
            if metric not in NEED_PROBABILITIES or (first.gives_probabilities and second.gives_probabilities)
        ]
        count = len(able) + (metric == "risk")
        intervals = {
            (first.name, second.name): paired(
                result.sample, result.scores[first.key], result.scores[second.key], metric, count
            )
            for first, second in able
        }
        if metric == "risk":
            scores = result.scores[best.key]
            gaps = scores.pointwise("risk") - scores.pointwise("constant_risk")
            stake = decision_stake(scores)
            intervals[best.name, CONSTANT] = result.sample.interval(gaps, (stake, stake), count)
        records += [(metric, *names, *interval, interval.clear) for names, interval in intervals.items()]
    return pd.DataFrame(
        records, columns=["metric", "first", "second", "difference", "lower", "upper", "clear"]
    )


def overconfidence(result: "Comparison", arm: Arm) -> list[Finding]:
    """A calibrated arm's log loss is, on average, the entropy of its own probabilities."""
    scores = result.scores[arm.key]
    excess = scores.pointwise("log_loss") - scores.pointwise("claimed_log_loss")
    excess[result.folds.case_unseen] = 0.0  # no arm can be blamed for a class that it was never shown
    claimed = scores.mean("claimed_log_loss")
    interval = result.sample.interval(excess, (1.0, 1.0))
    if (
        not arm.gives_probabilities
        or interval.lower <= 0
        or interval.difference < (_OVERCONFIDENT - 1) * claimed
    ):
        return []
    expected_error = float(scores.weights @ (1 - scores.proba.max(axis=1)))
    message = (
        f"Overconfident: it expects a log loss of {number(claimed)} and {percent(expected_error)} error, but "
        f"has {number(scores.mean('log_loss'))} and {percent(scores.mean('error'))}."
    )
    remedy = "Do not take its probabilities at face value."
    if arm.has_family and not arm.calibrated:
        remedy = f"Repair it with {CALIBRATE}."
    return [Finding("overconfident", "warning", message, remedy)]


def disagreements(result: "Comparison", pairs: list[tuple[Arm, Arm]]) -> pd.DataFrame:
    """For each (plug-in, predictive) pair: both actions, with their claimed risks and their costs."""
    frames = []
    for pair in pairs:
        first, second = (result.scores[arm.key] for arm in pair)
        cases = np.flatnonzero(first.actions != second.actions)
        cases = cases[np.argsort(result.sample.row[cases], kind="stable")]
        columns = {"plug_in": pair[0].name, "predictive": pair[1].name, "split": result.sample.split[cases]}
        columns["label"] = result.loss.classes[first.y[cases]]
        for rule, scores in (("plug_in", first), ("predictive", second)):
            columns[f"{rule}_action"] = result.loss.actions[scores.actions[cases]]
            columns[f"{rule}_risk"] = scores.pointwise("claimed_risk")[cases]
            columns[f"{rule}_cost"] = scores.pointwise("risk")[cases]
        frames.append(pd.DataFrame(columns, result.folds.scored.index[result.sample.row[cases]]))
    parts = [f"{rule}_{part}" for rule in ("plug_in", "predictive") for part in ("action", "risk", "cost")]
    return (
        pd.concat(frames)
        if frames
        else pd.DataFrame(columns=["plug_in", "predictive", "split", "label", *parts])
    )
