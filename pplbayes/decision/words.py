"""A loss matrix as a few plain sentences."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_PAIRS = 8


def loss_in_words(
    costs: NDArray[np.float64], classes: list[Any], actions: list[Any], action_class: NDArray[np.intp]
) -> list[str]:
    """State what is uniform once, spell out the largest exceptions, and give the range of the rest."""
    right = np.arange(len(classes))[:, None] == action_class
    wrong = ~right & (action_class >= 0)
    unsaid = np.ones(costs.shape, dtype=bool)
    rules = []

    if wrong.any():
        values, counts = np.unique(costs[wrong], return_counts=True)
        usual = wrong & (costs == values[counts.argmax()])
        if len(values) == 1 or usual.sum() > max(2, wrong.sum() / 2):
            rules.append(f"Every {'other ' * (len(values) > 1)}mistake {_price(costs[usual][0])}.")
            unsaid &= ~usual
    if right.any() and np.ptp(costs[right]) == 0:
        rules.append(f"A right answer {_price(costs[right][0])}.")
        unsaid &= ~right
    flat = np.flatnonzero((action_class < 0) & (np.ptp(costs, axis=0) == 0))
    for action in flat[-_MOST_PAIRS:]:
        rules.append(f"Choosing {actions[action]!r} {_price(costs[0, action])}, whatever the true class.")
        unsaid[:, action] = False

    order = np.argsort(-np.abs(costs[unsaid]), kind="stable")
    pairs = [
        f"Choosing {actions[action]!r} when the true class is {classes[true]!r} "
        f"{_price(costs[true, action])}."
        for true, action in np.argwhere(unsaid)[order[:_MOST_PAIRS]]
    ]
    rest = costs[unsaid][order[_MOST_PAIRS:]]
    if len(rest):
        span = _price(rest[0]) if np.ptp(rest) == 0 else f"costs from {rest.min():,.6g} to {rest.max():,.6g}"
        pairs.append(
            f"One more pair {span}." if len(rest) == 1 else f"Each of {len(rest)} more pairs {span}."
        )
    return pairs + rules


def _price(cost: float) -> str:
    amount = f"{abs(cost):,.0f}" if 1e5 <= abs(cost) < 1e15 else f"{abs(cost):,.6g}"
    return "costs nothing" if cost == 0 else f"costs {amount}" if cost > 0 else f"gains {amount}"
