"""Climbs from several starts, side by side, until it is clear which ends highest."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplbayes.kernels.blocks import Floats

_FEWEST_STEPS, _MOST_STEPS = 5, 40
_SETTLED = 0.02  # nats a step


class Runs(NamedTuple):
    """Each run's state (along the first axis), objective in nats, and count of collapsed components."""

    states: dict[str, Floats]
    objective: Floats
    collapsed: NDArray[np.intp]


def race(steps: Iterator[Runs]) -> Runs:
    """The runs with the fewest collapsed components, best first. A collapse can buy any objective.

    The race ends when no run that is still climbing could catch the leader at its present pace.
    """
    runs = next(steps)
    for step, later in enumerate(islice(steps, _MOST_STEPS), start=1):
        gain, runs = later.objective - runs.objective, later
        order = _ranked(runs)
        can_win = (runs.objective + _MOST_STEPS * gain >= runs.objective[order[0]]) & (gain > _SETTLED)
        if not can_win[order[1:]].any() and (step >= _FEWEST_STEPS or (gain <= _SETTLED).all()):
            break
    order = _ranked(runs)
    states = {name: values[order] for name, values in runs.states.items()}
    return Runs(states, runs.objective[order], runs.collapsed[order])


def _ranked(runs: Runs) -> NDArray[np.intp]:
    sound = np.flatnonzero(runs.collapsed == runs.collapsed.min())
    return sound[np.argsort(-runs.objective[sound].round(6), kind="stable")]  # rounding must not break ties
