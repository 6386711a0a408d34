"""The result of inference: plain data that pickles, saves and crosses processes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Categories
from pplbayes.errors import DataError
from pplbayes.families.base import Resolved, Stack, constant_findings
from pplbayes.families.columns import ResolvedColumns, product
from pplbayes.findings import Finding
from pplbayes.inference.calibration.record import Calibration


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
    ``statistics`` are sufficient ones, from which ``partial_fit`` goes on.
    """

    route: str
    stack: Stack
    conjugate: bool = False
    findings: tuple[Finding, ...] = ()
    convergence: Convergence | None = None
    sample_stats: dict[str, NDArray[Any]] = field(default_factory=dict)
    term_blocks: NDArray[np.intp] | None = None
    unidentified: tuple[str, ...] = ()
    statistics: Stack | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Outcome):
    """A family fitted to rows that it knows only by their ``digest``.

    The one exception is ``needs_data``: averaging over the draws was found unreliable, and the correction
    evaluates the posterior density, which takes the ``training`` rows. A product of families has an empty
    stack, and a fit for each of its ``parts``. A ``calibration`` belongs to the whole, and changes no parameter.
    """

    family: Resolved
    method: str
    counts: NDArray[np.float64]
    digest: str
    seed: int
    categories: Categories = field(default_factory=dict)
    chains: int = 1
    draws: int = 1
    needs_data: bool = False
    training: Labelled | None = None
    parts: tuple["Fit", ...] = ()
    calibration: Calibration | None = None

    @property
    def leaves(self) -> list[tuple[NDArray[np.intp], "Fit"]]:
        """The fits that have parameters, each with the positions of its columns."""
        if isinstance(self.family, ResolvedColumns):
            return [(part.positions, leaf) for part, leaf in zip(self.family.parts, self.parts, strict=True)]
        return [(np.arange(len(self.family.columns)), self)]

    def with_leaves(self, leaves: list["Fit"]) -> "Fit":
        """The same product of other parts, with their findings; or the one leaf."""
        if not isinstance(self.family, ResolvedColumns):
            return leaves[0]
        whole = self.family
        parts = [part._replace(family=leaf.family) for part, leaf in zip(whole.parts, leaves, strict=True)]
        return replace(
            self,
            family=product(whole.columns, whole.classes, parts, whole.choices),
            parts=tuple(leaves),
            findings=(*whole.choices, *part_findings(whole, leaves)),
        )

    def with_training(self, data: Labelled) -> "Fit":
        """The same fit, with its own copy of the training rows wherever a correction needs them."""
        if self.parts:
            return replace(
                self, parts=tuple(leaf.with_training(data.select(own)) for own, leaf in self.leaves)
            )
        return replace(self, training=data.take(np.arange(len(data)))) if self.needs_data else self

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
        if any(data.select(positions).digest != leaf.digest for positions, leaf in self.leaves):
            raise DataError(
                "These are not the rows that the model was fitted on. "
                "Give the same rows, labels and weights, in the same order."
            )


def part_findings(family: ResolvedColumns, leaves: list[Fit]) -> tuple[Finding, ...]:
    """The parts' findings. One part with only constant columns says nothing of the whole, so those are said anew."""
    modelled = np.concatenate([part.positions for part in family.parts])
    constant = constant_findings(np.array(family.columns)[modelled], family.scaling.used[modelled])
    return (
        *constant,
        *(
            each
            for leaf in leaves
            for each in leaf.findings
            if each.kind != "constant_columns" or leaf.family.scaling.used.all()
        ),
    )


def worst_convergence(figures: list[Convergence | None]) -> Convergence | None:
    runs = [run for run in figures if run is not None]
    if not runs:
        return None
    return Convergence(
        max(run.max_rhat for run in runs),
        min(run.min_ess for run in runs),
        sum(run.divergences for run in runs),
    )


def stack_size(stack: Stack) -> int:
    return len(next(iter(stack.values())))


def take_sets(stack: Stack, which: NDArray[np.intp] | slice) -> Stack:
    return {name: values[which] for name, values in stack.items()}


def join_stacks(stacks: list[Stack]) -> Stack:
    return {name: np.concatenate([stack[name] for stack in stacks]) for name in stacks[0]}
