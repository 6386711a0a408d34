"""The forms in which users give a loss or a class prior, checked and put in the order of the classes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pplbayes.data.spelling import spelling, suggestion
from pplbayes.decision.labels import (
    class_order,
    plain,
    positions,
    refuse_repeats,
    refuse_unknown,
)
from pplbayes.decision.loss import REJECT, Loss
from pplbayes.errors import DataError, listing

type _Named = tuple[NDArray[np.float64], list[Any]]  # costs with rows in class order, and their actions

_FORMS = (
    "a DataFrame with a row for each true class, an array in the order of classes_, or {(true, action): cost}"
)
_ROUNDING = 0.011  # lets (0.33, 0.33, 0.33) pass as a prior


def as_loss(loss: Any, classes: ArrayLike, reject_cost: float | None = None) -> Loss:
    """Check a loss against the classes. The true class is its row and the action its column.

    ``loss`` is ``None`` (0-1 loss), a DataFrame, an array of shape (label, action) or (row, label, action),
    a :class:`Loss`, or ``{(true, action): cost}``, where a cost may be an array over rows. Among pairs of
    classes that a dict leaves out, a right answer costs 0 and a mistake 1. A negative cost is a gain.
    ``reject_cost`` adds the action ``"reject"``.

    >>> as_loss({("ill", "well"): 10}, ["ill", "well"], reject_cost=0.5).costs.tolist()
    [[0.0, 10.0, 0.5], [1.0, 0.0, 0.5]]
    """
    classes = np.asarray(classes)
    labels = plain(classes)
    if isinstance(loss, Loss):
        reject_cost = loss.reject_cost if reject_cost is None else reject_cost
        loss = loss.without_reject()
        costs = loss.costs[..., class_order(plain(loss.classes), labels, "The loss"), :]
        actions = plain(loss.actions)
    elif isinstance(loss, pd.DataFrame):
        costs, actions = _from_frame(loss, labels)
    elif isinstance(loss, Mapping | pd.Series):
        costs, actions = _from_pairs(dict(loss.items()), labels)
    else:
        costs, actions = _from_array(1 - np.eye(len(labels)) if loss is None else loss, labels)
    _check_actions(actions, labels)
    _check_finite(costs, actions, labels)

    found = positions(actions, labels)
    order = np.argsort(np.where(found < 0, len(labels), found), kind="stable")
    costs, actions = costs[..., order], [labels[found[a]] if found[a] >= 0 else actions[a] for a in order]
    if reject_cost is not None:
        reject_cost = _checked_reject_cost(reject_cost, actions + labels)
        costs = np.concatenate([costs, np.full((*costs.shape[:-1], 1), reject_cost)], axis=-1)
        actions = [*actions, REJECT]
    if len(actions) < 2:
        raise DataError(
            f"The loss leaves nothing to decide: its actions are [{listing(actions)}]. Give two or more."
        )
    all_classes = reject_cost is None and (found >= 0).all()
    names = classes[found[order]] if all_classes else np.fromiter(actions, dtype=object)
    return Loss(costs, classes, names, reject_cost)


def as_class_prior(class_prior: Any, classes: ArrayLike) -> NDArray[np.float64]:
    """The probability of each class, from a mapping, a Series, or an array in the order of ``classes``.

    >>> as_class_prior({"well": 0.9, "ill": 0.1}, ["ill", "well"]).tolist()
    [0.1, 0.9]
    """
    labels = plain(np.asarray(classes))
    if isinstance(class_prior, Mapping | pd.Series):
        order = class_order(plain(class_prior.keys()), labels, "The class prior")
        values = [value for _, value in class_prior.items()]
        class_prior = [values[position] for position in order]
    prior = _numbers(class_prior, "The class prior must be {class: probability} or an array of probabilities")
    if prior.shape != (len(labels),):
        raise DataError(
            f"The class prior has shape {prior.shape}, but there are {len(labels)} classes "
            f"({listing(labels)}): give one probability for each."
        )
    for position in np.flatnonzero(~(prior >= 0))[:1]:
        raise DataError(
            f"The class prior of {labels[position]!r} is {prior[position]}. It must lie between 0 and 1."
        )
    if abs(prior.sum() - 1) > _ROUNDING:
        raise DataError(
            f"The class prior sums to {prior.sum():g}, not 1. Divide counts or percentages by their total."
        )
    return prior / prior.sum()


def _numbers(values: Any, rule: str) -> NDArray[np.float64]:
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{rule} ({error}).") from None


def _from_array(loss: Any, labels: list[Any]) -> _Named:
    costs = _numbers(loss, f"A loss is {_FORMS}")
    if costs.ndim not in (2, 3) or costs.shape[-2] != len(labels):
        raise DataError(
            f"The loss has shape {costs.shape}; with {len(labels)} classes ({listing(labels)}) it must be "
            f"({len(labels)}, actions), or (rows, {len(labels)}, actions) for costs that differ by row."
        )
    n_actions = costs.shape[-1]
    return costs, labels if n_actions == len(labels) else [f"action_{a}" for a in range(n_actions)]


def _from_frame(frame: pd.DataFrame, labels: list[Any]) -> _Named:
    advice = " Its rows (the index) must be the true classes and its columns the actions."
    order = class_order(plain(frame.index), labels, "The loss", advice)
    costs = _numbers(frame.astype(object).where(frame.notna(), np.nan), "Every cost must be a number")
    return costs[order], plain(frame.columns)


def _from_pairs(loss: dict[Any, Any], labels: list[Any]) -> _Named:
    if any(isinstance(cost, Mapping) for cost in loss.values()):
        raise DataError(
            "A nested dict is refused as a loss, because pandas would read it transposed. "
            "Write {(true, action): cost}."
        )
    if not loss or not all(isinstance(key, tuple) and len(key) == 2 for key in loss):
        raise DataError(f"A loss is {_FORMS}; this one has the keys [{listing(loss)}].")
    trues, chosen = (plain(part) for part in zip(*loss, strict=True))
    refuse_unknown(trues, labels, "The loss", " Each key must be (true class, action).")
    names_a_class = (positions(chosen, labels) >= 0).any()
    actions = list(dict.fromkeys(labels + chosen if names_a_class else chosen))
    _check_actions(actions, labels)

    values = [_numbers(cost, f"The cost of {key} must be a number") for key, cost in loss.items()]
    shapes = {value.shape for value in values} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise DataError(
            f"Each cost must be one number or one for each row; these have shapes {listing(sorted(shapes))}."
        )
    costs = np.empty((*next(iter(shapes), ()), len(labels), len(actions)))
    given = np.zeros(costs.shape[-2:], dtype=bool)
    if names_a_class:
        costs[..., : len(labels)] = 1 - np.eye(len(labels))
        given[:, : len(labels)] = True
    for true, action, value in zip(positions(trues, labels), positions(chosen, actions), values, strict=True):
        costs[..., true, action], given[true, action] = value, True
    for true, action in np.argwhere(~given)[:1]:
        raise DataError(
            f"The loss has no cost for {(labels[true], actions[action])}. The action {actions[action]!r} is "
            f"not a class, so it needs a cost for every true class.{suggestion(actions[action], labels)}"
        )
    return costs, actions


def _check_actions(actions: list[Any], labels: list[Any]) -> None:
    """An action that is nearly a class would silently turn ``predict`` into the MAP rule."""
    refuse_repeats(actions, "The loss")
    spellings = {spelling(label) for label in labels}
    others = [action for action, at in zip(actions, positions(actions, labels), strict=True) if at < 0]
    # Where only some classes are actions, one that resembles a class left out is taken for a slip.
    left_out = [label for label in labels if label not in actions] if len(others) < len(actions) else []
    for action in others:
        if spelling(action) in spellings or suggestion(action, left_out):
            raise DataError(
                f"The action {action!r} in the loss is nearly, but not exactly, a class."
                f"{suggestion(action, labels)} If it is another action, give it another name."
            )
    refuse_repeats([str(action) for action in others], "The loss")


def _check_finite(costs: NDArray[np.float64], actions: list[Any], labels: list[Any]) -> None:
    for *row, true, action in np.argwhere(~np.isfinite(costs))[:1]:
        raise DataError(
            f"The cost of choosing {actions[action]!r} when the true class is {labels[true]!r} is "
            f"{costs[*row, true, action]}{f' in row {row[0]}' if row else ''}. "
            "Every cost must be a finite number; to rule an action out, give it a large one."
        )


def _checked_reject_cost(reject_cost: Any, names: list[Any]) -> float:
    if (
        isinstance(reject_cost, bool)
        or not isinstance(reject_cost, Real)
        or not np.isfinite(float(reject_cost))
    ):
        raise DataError(f"The reject cost must be a finite number, not {reject_cost!r}.")
    if REJECT in names:
        raise DataError(
            f"A reject cost adds the action {REJECT!r}, but a class or an action already has that name. "
            "Put the cost in the loss instead, as an action with another name, such as 'refer'."
        )
    return float(reject_cost)
