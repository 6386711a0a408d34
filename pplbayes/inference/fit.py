"""The result of inference: plain data that pickles, saves and crosses processes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.errors import DataError
from pplbayes.families.base import Resolved, Stack
from pplbayes.findings import Finding


@dataclass(frozen=True)
class Convergence:
    """The worst figures over all parameters and classes of a Markov chain run."""

    max_rhat: float
    min_ess: float
    divergences: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one route of inference found.

    ``stack`` holds S sets, chain after chain: hyperparameters if ``conjugate``, otherwise parameters.
    For sampled parameters, ``term_blocks[label, term]`` numbers the independent block of the posterior on which
    each term of a row's density depends. ``sample_stats`` have shape (chain, draw).
    """

    route: str
    stack: Stack
    conjugate: bool = False
    findings: tuple[Finding, ...] = ()
    convergence: Convergence | None = None
    sample_stats: dict[str, NDArray[Any]] = field(default_factory=dict)
    term_blocks: NDArray[np.intp] | None = None
    unidentified: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Outcome):
    """A family fitted to rows that it knows only by their ``digest``.

    The one exception is ``needs_data``: averaging over the draws was found unreliable, and the correction
    evaluates the posterior density, which takes the ``training`` rows.
    """

    family: Resolved
    method: str
    counts: NDArray[np.float64]
    digest: str
    seed: int
    chains: int = 1
    draws: int = 1
    needs_data: bool = False
    training: Labelled | None = None

    @property
    def size(self) -> int:
        """S, the number of sets in the stack."""
        return stack_size(self.stack)

    @property
    def is_sampled(self) -> bool:
        """Whether the predictive is an average over draws of the parameters."""
        return self.method == "posterior" and not self.conjugate

    @property
    def class_concentration(self) -> NDArray[np.float64]:
        """The class counts, plus one each under a posterior: Dirichlet(1, ..., 1) is the prior of the shares."""
        return self.counts + (self.method == "posterior")

    def check_trained_on(self, data: Labelled) -> None:
        if data.digest != self.digest:
            raise DataError(
                "These are not the rows that the model was fitted on. "
                "Give the same rows, labels and weights, in the same order."
            )


def stack_size(stack: Stack) -> int:
    return len(next(iter(stack.values())))


def take_sets(stack: Stack, which: NDArray[np.intp] | slice) -> Stack:
    return {name: values[which] for name, values in stack.items()}


def join_stacks(stacks: list[Stack]) -> Stack:
    return {name: np.concatenate([stack[name] for stack in stacks]) for name in stacks[0]}
