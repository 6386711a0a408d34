"""Fit the weights, and the smoothing with them, on rows that each fit has not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.errors import FitError, listing
from pplbayes.families.base import Family, Resolved, Smoothed
from pplbayes.families.columns import ResolvedColumns
from pplbayes.findings import Finding
from pplbayes.inference.calibration import splitting
from pplbayes.inference.calibration.holding import Holding, hold_out
from pplbayes.inference.calibration.record import Calibration
from pplbayes.inference.calibration.weights import Evidence, fit_temperature, fit_weights
from pplbayes.inference.fit import Fit
from pplbayes.kernels.blocks import Floats, Positions, serial_blas
from pplbayes.progress import track

type Refit = Callable[[Fit, Resolved, Labelled], Fit]
"""Fits a family to rows as the given fit was made."""

_HELD_OUT_NUMBERS = 2_000_000  # factors × rows × classes
_MOST_CORRECTED_ROWS = 500  # each takes tens of milliseconds
_SMOOTHINGS = (1 / 4, 4.0, 1 / 16, 16.0, 1 / 64, 1 / 256)
_ROWS_PER_COLUMN = 20
_WORTH_A_STEP = 0.5  # nats


def calibrated(fit: Fit, model: Family, data: Labelled, refit: Refit) -> Fit:
    """The rows are judged under their own class shares."""
    limit = int(np.clip(_HELD_OUT_NUMBERS // (len(_groups(fit)) * len(data.classes)), 1_000, 20_000))
    holding = hold_out(data, _MOST_CORRECTED_ROWS if fit.needs_data else limit, fit.seed)
    return calibrate(fit, Scorer(fit, model, data, holding, refit, {}), smooths=True)


def calibrate(fit: Fit, scorer: "Scorer", *, smooths: bool) -> Fit:
    record = Calibration(*_describe(_groups(fit), fit.family.columns), 1.0, "none", 0, np.nan, np.nan)
    if len(scorer.holding) and len(plain := scorer.evidence(fit)):
        smoothing, fit, evidence = _best_smoothing(fit, plain, scorer) if smooths else (1.0, fit, plain)
        with serial_blas:
            weights = fit_weights(evidence)
        record = replace(
            record,
            weights=weights,
            smoothing=smoothing,
            method=scorer.method,
            n_rows=len(evidence),
            log_loss_before=plain.mean_loss(record.weights),
            log_loss_after=evidence.mean_loss(weights),
        )
    note = Finding("calibration", "note", record.in_words())
    return replace(fit, calibration=record, findings=(*fit.findings, note))


def _splits(fit: Fit) -> list[bool]:
    return [bool(fit.parts) and splitting.can_split(leaf) for _, leaf in fit.leaves]


def _groups(fit: Fit) -> list[Positions]:
    """The columns of each factor."""
    pairs = zip(fit.leaves, _splits(fit), strict=True)
    return [
        group for (positions, _), split in pairs for group in (positions[:, None] if split else [positions])
    ]


class Scorer:
    """Held-out densities of a fit's parts. Those ``known`` from an earlier fit are not computed again."""

    def __init__(
        self,
        fit: Fit,
        model: Family,
        data: Labelled,
        holding: Holding,
        refit: Refit,
        known: dict[Fit, Floats],
    ) -> None:
        self.data, self.refit, self.holding, self._known = data, refit, holding, known
        self._log_prior = np.log(fit.class_concentration / fit.class_concentration.sum())
        self._rows, self._splits = holding.left_out, _splits(fit)
        models = (
            [part.model for part in fit.family.parts] if isinstance(fit.family, ResolvedColumns) else [model]
        )
        # With few rows for its columns, a prior taken from the data knows each row so well that leaving the row out
        # of the likelihood alone would show no overconfidence. Such a family is resolved afresh in every fold.
        self.afresh = [
            own
            if len(holding.pairs) < _ROWS_PER_COLUMN * len(positions)
            and not (own.reads_categories or own.reads_sparse)
            else None
            for own, (positions, _) in zip(models, fit.leaves, strict=True)
        ]
        is_exact = all(splitting.has_exact_left_out(leaf) for _, leaf in fit.leaves) and not any(self.afresh)
        self.method = "leave-one-out" if is_exact else "inner folds"

    def evidence(self, fit: Fit) -> Evidence:
        if fit.method == "discriminative":  # its parts are trained together
            values = self._by_folds(fit, np.arange(len(fit.family.columns)), self._splits, None)
        else:
            parts = zip(fit.leaves, self._splits, self.afresh, strict=True)
            values = np.concatenate([self._of_leaf(*pair, split, model) for pair, split, model in parts])
        return Evidence.of(values, self._rows.y, self.holding.observations, self._log_prior)

    def _of_leaf(self, positions: Positions, leaf: Fit, split: bool, afresh: Family | None) -> Floats:
        if leaf not in self._known:
            self._known[leaf] = (
                splitting.left_out_densities(leaf, self._rows.select(positions), split)
                if splitting.has_exact_left_out(leaf) and afresh is None
                else self._by_folds(leaf, positions, [split], afresh)
            )
        return self._known[leaf]

    def _by_folds(self, fit: Fit, positions: Positions, splits: list[bool], afresh: Family | None) -> Floats:
        n_factors = sum(len(own) if split else 1 for (own, _), split in zip(fit.leaves, splits, strict=True))
        values = np.full((n_factors, len(self._rows), len(self._log_prior)), np.nan)
        for training, inside in track(self.holding.folds(), "Calibrating", len(set(self.holding.fold))):
            own_columns = training.select(positions)
            try:
                family = afresh.resolve(own_columns, needs_prior=fit.method != "ml") if afresh else fit.family
                inner = self.refit(fit, family, own_columns)
            except FitError:  # the estimate does not exist without these rows, which then say nothing
                continue
            rows = self._rows.rows.take(inside).select(positions)
            values[:, inside] = np.concatenate(
                [
                    splitting.densities(leaf, rows.select(own), self._log_prior, split)
                    for (own, leaf), split in zip(inner.leaves, splits, strict=True)
                ]
            )
        return values


def _best_smoothing(fit: Fit, evidence: Evidence, scorer: Scorer) -> tuple[float, Fit, Evidence]:
    """Try weaker and stronger priors. A tuned prior may be very strong, because it has served as a temperature."""

    def loss(tried: Evidence) -> float:
        if len(tried.against) == 1:
            return fit_temperature(tried)[1]
        return float(tried.row_losses(fit_weights(tried)) @ tried.weights)

    best, least = (1.0, fit, evidence), loss(evidence)
    for factor in _SMOOTHINGS:
        if (smoothed := _smoothed(fit, factor, scorer)) is None:
            break
        tried = scorer.evidence(smoothed)
        if len(tried) == len(evidence) and (reached := loss(tried)) < least - _WORTH_A_STEP:
            best, least = (factor, smoothed, tried), reached
    return best


def _smoothed(fit: Fit, factor: float, scorer: Scorer) -> Fit | None:
    """The fit under other smoothing, if some part has any that is free and is refitted in closed form."""
    leaves = []
    for (positions, leaf), afresh in zip(fit.leaves, scorer.afresh, strict=True):
        is_cheap = leaf.method != "ml" and leaf.route == "closed form" and afresh is None
        family = (
            leaf.family.with_smoothing(factor) if is_cheap and isinstance(leaf.family, Smoothed) else None
        )
        leaves.append(leaf if family is None else scorer.refit(leaf, family, scorer.data.select(positions)))
    return None if leaves == [leaf for _, leaf in fit.leaves] else fit.with_leaves(leaves)


def _describe(groups: list[Positions], columns: tuple[str, ...]) -> tuple[tuple[str, ...], Floats, Positions]:
    factor_of = np.full(len(columns), -1)
    for factor, group in enumerate(groups):
        factor_of[group] = factor
    return tuple(listing((columns[j] for j in group), 1) for group in groups), np.ones(len(groups)), factor_of
