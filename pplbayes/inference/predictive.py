"""The predictive densities of a sampled fit: a plain average where that is reliable, corrected where it is not."""

from dataclasses import replace
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.families.derived import derive
from pplbayes.findings import Finding
from pplbayes.graph.densities import RowTerms
from pplbayes.graph.rows import Rows
from pplbayes.inference.averaging import Estimate, Floats, doubt, probability_shifts
from pplbayes.inference.correction import Corrector, Refit
from pplbayes.inference.curvature import MOST_PARAMETERS
from pplbayes.inference.fit import Fit
from pplbayes.inference.prediction import row_blocks
from pplbayes.kernels.blocks import map_blocks, serial_blas
from pplbayes.progress import track

TOLERANCE = 0.03
"""A row is flagged when two standard errors of a class probability exceed this."""

_AIM = 0.01
_OUT_OF_REACH = 12.0  # nats behind the best class
_LAPLACE_VARIANCE = 1.0
_MOST_OVERSHOOT = 2.0  # nats; by Markov's inequality an average is seldom further above the truth
_STAGES = (500, 1500, None)
_PROBES = 100

_predictives: WeakKeyDictionary[Fit, "Predictive"] = WeakKeyDictionary()


def predictive_for(fit: Fit) -> "Predictive":
    if fit not in _predictives:
        _predictives[fit] = Predictive(fit)
    return _predictives[fit]


def with_correction_if_needed(fit: Fit, data: Labelled) -> Fit:
    """Try plain averaging on training rows, and on blends of rows from different classes, as hard rows are."""
    predictive, log_prior = Predictive(fit), np.log(fit.class_concentration / fit.class_concentration.sum())
    rng = np.random.default_rng(fit.seed)
    probes = predictive.derived.rows(data.rows.take(rng.permutation(len(data))[:_PROBES]))
    is_blended = np.zeros(probes.x.shape[1], dtype=bool)
    for variable in predictive.derived.trace.observed:
        is_blended[variable.cells] = not variable.is_discrete
    partners = probes.take(np.roll(np.arange(len(probes)), 1))
    blends = replace(probes, x=np.where(is_blended & partners.present, (probes.x + partners.x) / 2, probes.x))
    share = np.mean([doubt(predictive.totals(rows), log_prior) > _AIM for rows in (probes, blends)])
    if not share:
        return fit
    opening = f"Plain averaging over the draws is unreliable for this model, on {share:.1%} of trial rows"
    if not any(predictive.corrector(label, data) for label in range(len(fit.counts))):
        message = (
            f"{opening}, and cannot be corrected: that takes a posterior with one clear peak, and at most "
            f"{MOST_PARAMETERS:,} parameters. Rows in doubt are flagged."
        )
        finding = Finding("uncorrected predictive", "note", message, "More draws leave fewer of them.")
        return replace(fit, findings=(*fit.findings, finding))
    finding = Finding(
        "corrected predictive",
        "note",
        f"{opening}, so such rows are corrected by refitting with the row added.",
        "The fit therefore keeps its training rows; a saved file holds them only if you ask.",
    )
    return replace(fit, findings=(*fit.findings, finding), needs_data=True).with_training(data)


class Predictive:
    """Averages each independent block of the posterior on its own: E[Π p] = Π E[p], with far less noise."""

    def __init__(self, fit: Fit) -> None:
        assert fit.term_blocks is not None
        self.derived, self._stack, self._training = derive(fit.family), fit.stack, fit.training
        self._members = [
            [np.flatnonzero(blocks == b) for b in np.unique(blocks)] for blocks in fit.term_blocks
        ]
        groups = {self.derived.group_of(label) for label in range(len(fit.counts))}
        self._terms = [
            RowTerms(self.derived.trace, self.derived.of_group(fit.stack, group)) for group in sorted(groups)
        ]
        self._correctors: dict[int, Corrector | None] = {}

    def log_density(
        self, table: Table, log_prior: Floats, *, correct: bool
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Shape (row, label), in the user's units, and the rows whose probabilities stay in doubt."""
        rows = self.derived.checked_rows(self._stack, table)
        estimate = self.totals(rows)
        log_prior = np.broadcast_to(log_prior, estimate.value.shape)
        if correct and self._training is not None:
            is_wanted = (doubt(estimate, log_prior) > _AIM) | _is_starved(estimate, log_prior).any(axis=1)
            with serial_blas:  # small matrices, one after another
                for row in track(
                    np.flatnonzero(is_wanted), "Correcting the predictive", int(is_wanted.sum())
                ):
                    estimate[row] = self._corrected(
                        rows.take(slice(row, row + 1)), log_prior[row], self._training
                    )
        values = estimate.value + self.derived.scaling.log_jacobian(table.dense())[:, None]
        return values, doubt(estimate, log_prior) > TOLERANCE

    def totals(self, rows: Rows) -> Estimate:
        """The plain estimates, of shape (row, label)."""
        labels = range(len(self._members))
        estimate = Estimate(*np.empty((3, len(rows), len(labels))))

        def fill(task: tuple[NDArray[np.intp], int]) -> None:
            batch, label = task
            estimate[batch, label] = Estimate.from_draws(self._block_draws(rows.take(batch), label)).total()

        for block in row_blocks(len(rows), self._terms[0].size * rows.x.shape[1] // 32, "Predicting"):
            part = rows.take(block)
            map_blocks(
                fill, [(block.start + batch, k) for k in labels for batch in self._terms_of(k).batches(part)]
            )
        return estimate

    def block_draws(self, table: Table, label: int) -> Floats:
        """Each block's log density under each draw, of shape (row, block, draw), in the user's units."""
        draws = self._by_block(
            self._terms_of(label).everything(self.derived.rows(table).of_class(label)), label
        )
        draws[:, 0] += self.derived.scaling.log_jacobian(table.dense())[:, None]
        return draws

    def _terms_of(self, label: int) -> RowTerms:
        return self._terms[self.derived.group_of(label)]

    def _block_draws(self, rows: Rows, label: int) -> Floats:
        return self._by_block(self._terms_of(label)(rows.of_class(label)), label)

    def _by_block(self, terms: Floats, label: int) -> Floats:
        members = self._members[label]
        if len(members) == 1:
            return terms.sum(axis=1, keepdims=True)
        if len(members) == terms.shape[1]:
            return terms
        return np.stack([terms[:, own].sum(axis=1) for own in members], axis=1)

    def _corrected(self, row: Rows, log_prior: Floats, training: Labelled) -> Estimate:
        """Spend on each class of one row only what its probabilities need."""
        blocks = [Estimate.from_draws(self._block_draws(row, label)[0]) for label in range(len(log_prior))]
        estimate = Estimate(*np.array([list(vars(own.total()).values()) for own in blocks]).T)

        @cache
        def refit(label: int) -> Refit | None:
            corrector = self.corrector(label, training)
            found = corrector and Refit(corrector, row.of_class(label))
            return found if found and found.is_found else None

        for label in np.argsort(-estimate.value - log_prior).tolist():
            if _is_starved(estimate, log_prior)[label] and (added := refit(label)):
                own = blocks[label]
                is_starved = own.slack > 0
                laplace = np.fmax(added.laplace(), own.value - _MOST_OVERSHOOT)[is_starved]
                own[is_starved] = Estimate(
                    laplace, np.full_like(laplace, _LAPLACE_VARIANCE / len(laplace)), 0 * laplace
                )
                estimate[label] = own.total()
        for count in _STAGES:
            if doubt(estimate, log_prior) <= _AIM:
                break
            for label in np.flatnonzero(probability_shifts(estimate, log_prior) > _AIM / 2).tolist():
                if (added := refit(label)) is None:
                    continue
                own, moved = blocks[label], added.transported(count)
                is_better = (
                    np.isfinite(moved.value)
                    & (moved.slack == 0)
                    & (moved.variance < own.variance + own.slack)
                )
                own[is_better] = moved[is_better]
                estimate[label] = own.total()
        return estimate

    def corrector(self, label: int, training: Labelled) -> Corrector | None:
        """None where the posterior's shape would make a correction worse than the plain average."""
        group = self.derived.group_of(label)
        if group not in self._correctors:
            made = None
            if self.derived.trace.size <= MOST_PARAMETERS:
                made = Corrector(
                    self.derived.objectives(training)[group], self.derived.of_group(self._stack, group)
                )
            self._correctors[group] = made if made and made.is_usable else None
        return self._correctors[group]


def _is_starved(estimate: Estimate, log_prior: Floats) -> NDArray[np.bool_]:
    """The classes whose estimate means little, and which might matter."""
    best = (estimate.value + log_prior).max(axis=-1, keepdims=True)
    return (estimate.slack > 0) & (estimate.ceiling + log_prior > best - _OUT_OF_REACH)
