"""Stacks of all classes' mixtures: (S, label, component, ...), with room for the most components.

A class's spare places repeat its last component, and count for nothing. A tied class has one matrix.
"""

import numpy as np

from pplbayes.families.base import Stack

_OF_THE_MATRIX = ("sorted_precision", "dof", "scatter")


def join_classes(stacks: list[Stack], sizes: np.ndarray, is_tied: bool) -> Stack:
    def padded(name: str, values: np.ndarray) -> np.ndarray:
        if is_tied and name in _OF_THE_MATRIX:
            return values
        return values.take(np.arange(sizes.max()), axis=1, mode="clip")

    joined = {name: np.stack([padded(name, own[name]) for own in stacks], axis=1) for name in stacks[0]}
    if (weights := joined.pop("weights", None)) is not None and sizes.max() > 1:
        joined["weights"] = weights / weights.sum(axis=2, keepdims=True)
    return joined


def of_class(stack: Stack, label: int, size: int, is_tied: bool) -> tuple[Stack, np.ndarray]:
    """One class's components, laid out as a Gaussian family's classes, and their weights: (S, component)."""
    own = {
        name: values[:, label] if is_tied and name in _OF_THE_MATRIX else values[:, label, :size]
        for name, values in stack.items()
    }
    masses = own.pop("weights", own.pop("concentration", np.ones((len(next(iter(own.values()))), 1))))
    return own, masses / masses.sum(axis=1, keepdims=True)
