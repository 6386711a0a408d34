"""Reading the log joint backwards: why a row favours a class, and which classes a population holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from pplbayes.decision.joint import Joint
from pplbayes.decision.labels import plain, positions
from pplbayes.errors import DataError, listing

PRIOR, REMAINDER = "prior odds", "interactions"


def weights_of_evidence(joint: Joint, parts: Mapping[str, NDArray[np.float64]], between: Any) -> pd.DataFrame:
    """The log odds of one class against another, split over ``parts`` of the log density, each (row, label)."""
    index, rows = pd.RangeIndex(len(joint)) if joint.index is None else joint.index, np.arange(len(joint))
    if between is None and len(joint.classes) > 2:
        first, second = np.argsort(-joint.log_proba, axis=1, kind="stable")[:, :2].T
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        names = [*index.names, "for", "against"]
        index = pd.MultiIndex.from_arrays([*levels, joint.classes[first], joint.classes[second]], names=names)
    else:
        first, second = (np.full(len(joint), label) for label in _pair(between, joint.classes))
    with np.errstate(invalid="ignore"):
        columns = {PRIOR: joint.log_prior[first] - joint.log_prior[second]}
        columns |= {name: values[rows, first] - values[rows, second] for name, values in parts.items()}
        log_odds = joint.log_joint[rows, first] - joint.log_joint[rows, second]
        remainder = log_odds - sum(columns.values())
    columns |= {
        name: np.where(joint.impossible, 0.0, columns[name]) for name in parts
    }  # the prior alone decides
    if (np.abs(remainder) > 1e-6 * (1 + np.abs(log_odds))).any():
        columns[REMAINDER] = remainder
    return pd.DataFrame(columns, index=index)


def class_shares(joint: Joint) -> NDArray[np.float64]:
    """The class prior under which these unlabelled rows are most likely: argmax Σ log Σ π[k] p(row | k)."""
    log_density = joint.log_density[(joint.log_density > -np.inf).any(axis=1)]
    if not len(log_density):
        raise DataError(
            "Every row is impossible under every class, so the rows say nothing about the classes' shares."
        )
    relative = softmax(log_density, axis=1)

    def loss(masses: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        # Convex, and its minimum over positive masses sums to one by itself.
        mixture = relative @ masses
        return masses.sum() - np.log(mixture).mean(), 1 - (1 / mixture) @ relative / len(relative)

    start = np.maximum(np.exp(joint.log_prior), 1e-3)
    options = {"ftol": 1e-15, "gtol": 1e-9}
    masses = minimize(loss, start, jac=True, bounds=[(1e-12, None)] * len(start), options=options).x
    return masses / masses.sum()


def _pair(between: Any, classes: NDArray[Any]) -> NDArray[np.intp]:
    if between is None:
        return np.array([1, 0])
    is_pair = isinstance(between, tuple | list | np.ndarray) and len(between) == 2
    found = positions(plain(np.array(between, dtype=object)), plain(classes)) if is_pair else np.array([-1])
    if (found < 0).any() or found[0] == found[1]:
        raise DataError(f"between must be two of the classes {listing(classes)}, not {between!r}.")
    return found
