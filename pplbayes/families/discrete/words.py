"""The multinomial family with its vocabulary and prior fixed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from scipy.special import xlogy

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.errors import FitError, listing
from pplbayes.families.base import Resolved, Stack, Step
from pplbayes.families.discrete import cells
from pplbayes.families.discrete.counted import Survey
from pplbayes.families.discrete.dirichlet import TINY, DirichletCounted, Simplices
from pplbayes.families.discrete.gaps import Gaps, present_shares
from pplbayes.findings import Finding
from pplbayes.kernels import counts as kernels
from pplbayes.kernels.blocks import Floats, Positions, map_blocks

if TYPE_CHECKING:
    import xarray as xr

MOST_SAMPLED = 250_000
"""Classes times words, for a posterior with missing counts: it keeps 200 sets of that many numbers."""

_GROUPS_PER_E_FOLD, _TOTAL_GROUPS = 50, 1500


@dataclass(frozen=True, eq=False)
class ResolvedMultinomial(DirichletCounted):
    """The slots are the used columns, while the statistics keep ``counts`` for all.

    ``totals`` serves only to simulate: the weight and sum of the training rows' totals, in groups 2% wide.
    """

    declared: bool
    totals: Floats

    name = "multinomial"
    given_total = True

    @cached_property
    def simplices(self) -> Simplices:
        return Simplices(self.scaling.used.sum(keepdims=True))

    @property
    def factors(self) -> list[Positions]:
        return [np.arange(len(self.columns))]

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"totals": self.totals}

    def findings(self) -> list[Finding]:
        found, unused = super().findings(), np.flatnonzero(~self.scaling.used)
        if len(unused):
            names = listing(self.columns[column] for column in unused)
            message = f"Ignored, because no training row counts them: {names}."
            remedy = "pb.Multinomial(declared=True) gives them prior mass."
            found.append(Finding("unseen_words", "note", message, remedy))
        if np.count_nonzero(self.margins) < 2:
            message = "A multinomial compares a row's counts, but fewer than two columns have any."
            found.append(
                Finding("constant_columns", "warning", message, "Use pb.Poisson() for a single count.")
            )
        return found

    def survey(self, data: Labelled) -> Survey:
        n_entries = kernels.stored(data.rows.values).size

        def work(block: slice) -> tuple[Any, ...]:
            found, weights = _read(data.rows, block), data.weights[block]
            sums, totals, keys = kernels.tally(
                found.values, data.y[block], weights, len(data.classes), n_entries
            )
            return sums, _group_totals(totals, weights), found.with_holes(keys)

        counts, totals, keys = cells.gather(data, len(self.columns), work)
        return Survey(
            {"counts": np.sum(counts, axis=0), "totals": np.sum(totals, axis=0)}, np.concatenate(keys)
        )

    def following(self, statistics: Stack) -> Self:
        margins = statistics["counts"].sum(axis=0)
        scaling = replace(self.scaling, used=(margins > 0) | (self.declared or not margins.any()))
        return replace(self, scaling=scaling, margins=margins[scaling.used], totals=statistics["totals"])

    def statistics(self, data: Labelled) -> Stack | None:
        return self._counts(data) if self._gaps(data) is None else None

    def absorb(self, statistics: Stack, data: Labelled) -> tuple[Resolved, Stack]:
        family, total = super().absorb(statistics, data)
        assert isinstance(family, ResolvedMultinomial)
        if family._gaps(data) is not None:
            raise FitError(
                "partial_fit needs sufficient statistics, and pb.Multinomial has none for rows with missing "
                "counts. Call fit on all the rows, or use pb.Poisson()."
            )
        return family, total

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        start = next(super().estimate(data, use_prior=use_prior))
        if (gaps := self._gaps(data)) is None:
            yield start
            return
        counts = self._slot_counts(self._counts(data)) + (self.prior if use_prior else 0.0)
        is_unknown = gaps.never_present(counts)
        counts = np.where(counts.any(axis=1, keepdims=True), counts, start.parameters["p"][0])
        by_column = np.zeros((len(self.classes), len(self.columns)), dtype=bool)
        by_column[:, self.scaling.used] = is_unknown
        findings = start.findings + self._unobserved(by_column)
        # The likelihood is flat in the share of a word that is missing in all of a class's rows.
        borrowed = is_unknown * self.simplices.normalise(self.margins)
        for p, objective in gaps.climb(counts):
            yield Step(
                {"p": (p * (1 - borrowed.sum(axis=1, keepdims=True)) + borrowed)[None]}, objective, findings
            )

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        exact = self.posterior(self._counts(data))
        if (gaps := self._gaps(data)) is None:
            yield exact
            return
        if exact["concentration"].size > MOST_SAMPLED:
            raise FitError(
                f"With missing counts the multinomial posterior is sampled, for at most {MOST_SAMPLED:,} "
                f'classes times words, and these are {exact["concentration"].size:,}. Use inference="mode", '
                "or write 0 where NaN means that a word is absent."
            )
        for counts in gaps.sweep(exact["concentration"][0], rng):
            yield {"concentration": counts[None]}

    def unseen(self, rows: Table) -> NDArray[np.bool_]:
        if self.scaling.used.all():
            return np.zeros(len(rows), dtype=bool)
        is_unused = (~self.scaling.used).astype(np.float64)
        marks = map_blocks(lambda block: cells.read(rows, block).values @ is_unused, cells.row_blocks(rows))
        return np.concatenate(marks) > 0

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        p = cells.by_component(parameters["p"])
        powers = kernels.PowerSums(p, *cells.extent(rows))

        def score(block: slice) -> Floats:
            values, holes = self._read_used(rows, block)
            scores, totals = powers(values)
            scores += kernels.log_factorials(totals)[:, None]
            return scores if holes is None else scores - totals[:, None] * np.log(_present(holes, p))

        return cells.score_blocks(rows, parameters["p"].shape, score)

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        concentration = cells.by_component(hyperparameters["concentration"])
        multisets, whole = (
            kernels.MultisetSums(concentration, *cells.extent(rows)),
            concentration.sum(axis=0),
        )

        def score(block: slice) -> Floats:
            values, holes = self._read_used(rows, block)
            scores, totals = multisets(values)
            if holes is not None:
                return scores - kernels.log_multisets(_present(holes, concentration), totals[:, None])
            which, distinct = pd.factorize(totals)
            scores -= kernels.log_multisets(whole, distinct[:, None]).take(which, axis=0)
            return scores

        return cells.score_blocks(rows, hyperparameters["concentration"].shape, score)

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        weights, sums = self.totals
        group = rng.choice(len(weights), len(y), p=weights / weights.sum())
        totals = np.rint(sums[group] / weights[group]).astype(np.int64)
        counts = rng.multinomial(totals, parameters["p"][draw, y])
        return Table(self.scaling.undo(counts.astype(np.float64)), self.columns)

    def describe(self, parameters: Stack) -> "xr.Dataset":
        return self._per_feature("probability", parameters["p"])

    def linear_rule(self, parameters: Stack) -> tuple[Floats, Floats] | None:
        if not parameters["p"].all():
            return None
        weights = np.zeros((len(self.classes), len(self.columns)))
        weights[:, self.scaling.used] = np.log(parameters["p"][0])
        return weights, np.zeros(len(self.classes))

    def _declare(self, x: Any) -> None:
        import pymc as pm

        p = pm.Dirichlet("p", pm.Data("prior", self.prior, dims="feature"), dims="feature")
        pm.Multinomial("x", x.sum(axis=-1), p, observed=x)

    def _slot_counts(self, statistics: Stack) -> Floats:
        counts = statistics["counts"]
        return counts if self.scaling.used.all() else counts.compress(self.scaling.used, axis=1)

    def _parameters(self, probabilities: Floats) -> Stack:
        return {"p": probabilities}

    def _read_used(self, rows: Table, block: slice) -> cells.Cells:
        found = _read(rows, block)
        if self.scaling.used.all():
            return found
        return cells.Cells(*(None if part is None else self._used_columns(part) for part in found))

    def _used_columns(self, matrix: kernels.Matrix) -> kernels.Matrix:
        if not issparse(matrix):
            return matrix.compress(self.scaling.used, axis=1)
        slots = self._slot_of_column.take(matrix.indices)
        numbers, unused = matrix.data, np.flatnonzero(slots < 0)
        if len(unused):  # they become stored zeros in the first slot
            numbers = numbers.copy()
            numbers[unused], slots[unused] = 0.0, 0
        return kernels.csr_view(numbers, slots, matrix.indptr, len(self.margins))

    @cached_property
    def _slot_of_column(self) -> NDArray[np.int32]:
        return np.where(self.scaling.used, np.cumsum(self.scaling.used) - 1, -1).astype(np.int32)

    def _gaps(self, data: Labelled) -> Gaps | None:
        """The rows whose missing counts matter, if there are any."""
        part = data.take(data.rows.incomplete)
        if not len(part):
            return None
        values, missing = self._read_used(part.rows, slice(0, len(part)))
        assert missing is not None
        masses, holes = part.weights * kernels.row_sums(values), csr_array(missing > 0, dtype=np.float64)
        matters = np.flatnonzero((masses > 0) & (np.diff(holes.indptr) > 0))
        return Gaps(holes[matters], part.y[matters], masses[matters]) if len(matters) else None

    def _own_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        concentration = hyperparameters["concentration"][0]
        values, holes = self._read_used(data.rows, slice(0, len(data)))
        rows, slots, count = kernels.nonzero(values)
        left = self._less(concentration, data.y[rows], slots, data.weights[rows] * count)
        totals, whole = kernels.row_sums(values), concentration.sum(axis=1)[data.y]
        if holes is not None:
            whole *= present_shares(kernels.entries(holes), data.y, self.simplices.normalise(concentration))
        whole = np.maximum(whole - data.weights * totals, np.bincount(rows, left, len(data)) + TINY)
        terms = np.bincount(rows, kernels.log_multisets(left, count), len(data))
        return terms - kernels.log_multisets(whole, totals)

    def _by_column(self, stack: Stack, rows: Table, conjugate: bool) -> Floats:
        """The term for a row's total differs between the classes, and is shared out by count."""
        values, holes = self._read_used(rows, slice(0, len(rows)))
        table = cells.by_component(stack["concentration" if conjugate else "p"])
        present = table.sum(axis=0) if holes is None else _present(holes, table)
        totals, (row, slot, count) = kernels.row_sums(values)[:, None], kernels.nonzero(values)
        if conjugate:
            own, shared = kernels.log_rising(table[slot], count[:, None]), kernels.log_rising(present, totals)
        else:
            own, shared = xlogy(count[:, None], table[slot]), totals * np.log(present)
        terms = np.zeros((len(self.columns), len(rows), len(self.classes)))
        terms[np.flatnonzero(self.scaling.used)[slot], row] = own - shared[row] * count[:, None] / totals[row]
        return terms


def _group_totals(totals: Floats, weights: Floats) -> Floats:
    group = np.minimum(_GROUPS_PER_E_FOLD * np.log(totals + 1), _TOTAL_GROUPS - 1).astype(np.intp)
    return np.array([np.bincount(group, each, _TOTAL_GROUPS) for each in (weights, weights * totals)])


def _present(holes: kernels.Matrix, table: Floats) -> Floats:
    """The sum of a table (column, component) over the columns that each row has."""
    whole = table.sum(axis=0)
    return np.maximum(whole - holes @ table, 1e-16 * whole)


def _read(rows: Table, block: slice) -> cells.Cells:
    found = cells.read(rows, block)
    if (numbers := kernels.stored(found.values)).min(initial=0) < 0:
        why = (
            "pb.Multinomial takes counts, which cannot be negative. Correct the cell, or use pb.Gaussian on "
            "dense rows for measurements. A HashingVectorizer needs alternate_sign=False."
        )
        cells.refuse(rows, block, found.values, numbers < 0, why)
    return found
