"""Fit the weights, and the smoothing with them, on rows that each fit has not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.errors import FitError, listing
from pplbayes.families.base import Resolved, Smoothed
from pplbayes.findings import Finding
from pplbayes.inference.calibration import splitting
from pplbayes.inference.calibration.holding import Holding, hold_out
from pplbayes.inference.calibration.record import Calibration
from pplbayes.inference.calibration.weights import Evidence, fit_temperature, fit_weights
from pplbayes.inference.fit import Fit
from pplbayes.kernels.blocks import Floats, Positions, serial_blas
from pplbayes.progress import track

type Refit = Callable[[Resolved, Labelled], Fit]

_HELD_OUT_NUMBERS = 2_000_000  # factors × rows × classes
_MOST_CORRECTED_ROWS = 500  # each takes tens of milliseconds
_SMOOTHING_STEP, _SMOOTHING_STEPS = 3.0, 5
_WORTH_A_STEP = 0.5  # nats


def calibrated(fit: Fit, data: Labelled, refit: Refit) -> Fit:
    """``refit`` repeats the inference on other rows. The rows are judged under their own class shares."""
    splits = [bool(fit.parts) and splitting.can_split(leaf) for _, leaf in fit.leaves]
    groups = [
        group
        for (positions, _), split in zip(fit.leaves, splits, strict=True)
        for group in (positions[:, None] if split else [positions])
    ]
    limit = int(np.clip(_HELD_OUT_NUMBERS // (len(groups) * len(data.classes)), 1_000, 20_000))
    holding = hold_out(data, _MOST_CORRECTED_ROWS if fit.needs_data else limit, fit.seed)
    record = Calibration(*_describe(groups, fit.family.columns), 1.0, "none", 0, np.nan, np.nan)
    if len(holding):
        scorer = _Scorer(fit, data, holding, splits, refit)
        if len(plain := scorer.evidence(fit)):
            smoothing, fit, evidence = _best_smoothing(fit, plain, scorer)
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


class _Scorer:
    """Held-out densities of a fit's parts. Those of a part that smoothing leaves alone are computed once."""

    def __init__(self, fit: Fit, data: Labelled, holding: Holding, splits: list[bool], refit: Refit) -> None:
        self.data, self.refit, self._holding, self._splits = data, refit, holding, splits
        self._log_prior = np.log(fit.class_concentration / fit.class_concentration.sum())
        self._rows, self._known = holding.left_out, dict[Fit, Floats]()
        is_exact = all(splitting.has_exact_left_out(leaf) for _, leaf in fit.leaves)
        self.method = "leave-one-out" if is_exact else "inner folds"

    def evidence(self, fit: Fit) -> Evidence:
        if fit.method == "discriminative":  # its parts are trained together
            values = self._by_folds(fit, np.arange(len(fit.family.columns)), self._splits)
        else:
            values = np.concatenate(
                [self._of_leaf(*pair, split) for pair, split in zip(fit.leaves, self._splits, strict=True)]
            )
        return Evidence.of(values, self._rows.y, self._holding.observations, self._log_prior)

    def _of_leaf(self, positions: Positions, leaf: Fit, split: bool) -> Floats:
        if leaf not in self._known:
            self._known[leaf] = (
                splitting.left_out_densities(leaf, self._rows.select(positions), split)
                if splitting.has_exact_left_out(leaf)
                else self._by_folds(leaf, positions, [split])
            )
        return self._known[leaf]

    def _by_folds(self, fit: Fit, positions: Positions, splits: list[bool]) -> Floats:
        n_factors = sum(len(own) if split else 1 for (own, _), split in zip(fit.leaves, splits, strict=True))
        values = np.full((n_factors, len(self._rows), len(self._log_prior)), np.nan)
        for training, inside in track(self._holding.folds(), "Calibrating", len(set(self._holding.fold))):
            try:
                inner = self.refit(fit.family, training.select(positions))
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


def _best_smoothing(fit: Fit, evidence: Evidence, scorer: _Scorer) -> tuple[float, Fit, Evidence]:
    """Weaken the priors, or else strengthen them, for as long as the tempered loss falls."""
    best, least = (1.0, fit, evidence), fit_temperature(evidence)[1]
    for step in (1 / _SMOOTHING_STEP, _SMOOTHING_STEP):
        for factor in step ** np.arange(1, _SMOOTHING_STEPS + 1):
            if (smoothed := _smoothed(fit, factor, scorer)) is None:
                return best
            tried = scorer.evidence(smoothed)
            if len(tried) < len(evidence) or (loss := fit_temperature(tried)[1]) > least - _WORTH_A_STEP:
                break
            best, least = (float(factor), smoothed, tried), loss
        if best[0] != 1:
            break
    return best


def _smoothed(fit: Fit, factor: float, scorer: _Scorer) -> Fit | None:
    """The fit under other smoothing, if some part has any that is free and is refitted in closed form."""
    leaves = []
    for positions, leaf in fit.leaves:
        is_cheap = leaf.method != "ml" and leaf.route == "closed form"
        family = (
            leaf.family.with_smoothing(factor) if is_cheap and isinstance(leaf.family, Smoothed) else None
        )
        leaves.append(leaf if family is None else scorer.refit(family, scorer.data.select(positions)))
    return None if leaves == [leaf for _, leaf in fit.leaves] else fit.with_leaves(leaves)


def _describe(groups: list[Positions], columns: tuple[str, ...]) -> tuple[tuple[str, ...], Floats, Positions]:
    factor_of = np.full(len(columns), -1)
    for factor, group in enumerate(groups):
        factor_of[group] = factor
    return tuple(listing((columns[j] for j in group), 1) for group in groups), np.ones(len(groups)), factor_of
