"""Class probabilities over the plane of the two most telling features."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.data.table import Table
from pplbayes.decision import Loss
from pplbayes.errors import DataError, PplbayesError, listing
from pplbayes.evaluation.arms import DISCRETE
from pplbayes.evaluation.metrics import Floats
from pplbayes.evaluation.outcomes import Outcome
from pplbayes.findings import FitWarning
from pplbayes.report import ClassOutline, Regions

_POINTS, _SAMPLED_POINTS = {1: 400, 2: 80}, {1: 100, 2: 22}  # along each axis, by the number of axes
_FEWEST_TO_OUTLINE = 5  # rows; the mean of fewer would come close to showing an individual


def drawable(table: Table, families: pd.Series | None) -> list[int]:
    """The columns that a model reads as measurements, which alone have values all along an axis."""
    names = pd.Index(table.columns)
    is_stepped = names.isin(list(table.categories))
    if families is not None:
        is_stepped |= families.isin([*DISCRETE, "ignored"]).to_numpy()
    return np.flatnonzero(~is_stepped).tolist()


def telling_features(table: Table, y: NDArray[np.intp], among: list[int]) -> list[int]:
    """The feature whose class means differ most, then the one that best parts the classes that it confuses."""
    frame = pd.DataFrame(table.values, dtype=float)[among]
    spread = frame.std()
    frame = ((frame - frame.mean()) / spread).loc[:, spread > 0]
    between = frame.groupby(y).transform("mean").fillna(0.0).to_numpy()
    within = np.nan_to_num(frame.to_numpy() - between)
    present = frame.notna().mean().to_numpy()

    def ratio(between: Floats, within: Floats) -> Floats:
        return present**2 * (between**2).mean(axis=0) / ((within**2).mean(axis=0) + 1e-3)

    if frame.shape[1] < 2:
        return frame.columns.tolist()
    first = int(ratio(between, within).argmax())
    slope = within.T @ within[:, first] / (within[:, first] @ within[:, first] + 1e-12)
    means = pd.DataFrame(between).groupby(y).first().to_numpy()
    left = ((within - np.outer(within[:, first], slope)) ** 2).mean(axis=0) + 1e-3
    overlap = np.zeros(frame.shape[1])  # the Bhattacharyya coefficients of all pairs of classes, summed
    for label, mean in enumerate(means):
        gaps = means[:label] - mean
        squared = gaps[:, [first]] ** 2 / ((within[:, first] ** 2).mean() + 1e-3)
        overlap += np.exp(
            -(squared + present**2 * (gaps - np.outer(gaps[:, first], slope)) ** 2 / left) / 8
        ).sum(axis=0)
    overlap[first] = np.inf
    return frame.columns[[first, int(overlap.argmin())]].tolist()


def chosen_features(table: Table, features: Any, among: list[int]) -> list[int]:
    wanted = [features] if isinstance(features, str | int) else list(features)
    lookup: dict[Any, int] = {key: at for at in among for key in (at, table.columns[at])}
    found = [lookup.get(feature, -1) for feature in wanted]
    if len(found) not in (1, 2) or min(found) < 0 or len(set(found)) < len(found):
        raise DataError(
            f"Choose one or two of the features {listing(table.columns[at] for at in among)}, "
            f"not {features!r}."
        )
    return found


def regions(
    outcomes: list[Outcome],
    table: Table,
    y: NDArray[np.intp],
    features: list[int],
    loss: Loss,
    class_prior: Floats | None,
) -> Regions:
    """Ask each final fit about a grid on which the other features are missing, and so integrated out.

    If a fit cannot do that, all are asked about the slice through the other features' medians.
    """
    frame = pd.DataFrame(table.values, dtype=float)
    limits = [_limits(frame[feature]) for feature in features]

    def log_proba(outcome: Outcome, others: Any) -> Floats:
        points = (_SAMPLED_POINTS if outcome.sampled or not outcome.arm.has_family else _POINTS)[
            len(features)
        ]
        mesh = np.meshgrid(*(np.linspace(*ends, points) for ends in limits), indexing="ij")
        grid = np.full((mesh[0].size, len(table.columns)), others)
        grid[:, features] = np.column_stack([axis.ravel() for axis in mesh])
        cells = Table(grid, table.columns, categories=table.categories).to_frame()
        rows = cells if table.named else cells.to_numpy()
        assert outcome.final is not None
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # these are not the user's rows
            joint = outcome.final.classifier.predict_joint(rows, correct=False)
        return joint.with_prior(class_prior).log_proba.reshape(*mesh[0].shape, -1)

    try:
        panels, others = [log_proba(outcome, np.nan) for outcome in outcomes], "integrated out"
    except PplbayesError:
        medians = frame.quantile(0.5, interpolation="lower").to_numpy()  # a value that a row can hold
        panels, others = [log_proba(outcome, medians) for outcome in outcomes], "held at their medians"
    shown = frame[features].assign(label=y).dropna().groupby("label")
    return Regions(
        features=[table.columns[feature] for feature in features],
        limits=limits,
        log_proba={outcome.arm.name: panel for outcome, panel in zip(outcomes, panels, strict=True)},
        loss=loss.to_frame(),
        outlines={
            int(label): ClassOutline(rows[features].mean().to_numpy(), rows[features].cov().to_numpy())
            for label, rows in shown
            if len(rows) >= _FEWEST_TO_OUTLINE
        },
        others=others if len(features) < len(table.columns) else None,
    )


def _limits(values: pd.Series) -> tuple[float, float]:
    low, high = values.quantile([0.005, 0.995])
    margin = 0.15 * (high - low) or values.std() or 1.0
    return low - margin, high + margin
