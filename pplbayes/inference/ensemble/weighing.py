"""Fit and calibrate every candidate on the same held-out rows, and average their class probabilities."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import SparseTable, Table
from pplbayes.decision import normalise
from pplbayes.families.base import Family, Resolved
from pplbayes.families.columns import Columns, Part, product
from pplbayes.findings import Finding
from pplbayes.inference.calibration import applying
from pplbayes.inference.calibration.holding import hold_out
from pplbayes.inference.calibration.tuning import Scorer, calibrate
from pplbayes.inference.ensemble.candidates import Candidate, candidates
from pplbayes.inference.ensemble.warps import NO_WARP, Warp, find_warps
from pplbayes.inference.fit import Fit
from pplbayes.inference.fitting import combine, counter_findings, fit_resolved
from pplbayes.inference.methods import Posterior, PosteriorMode
from pplbayes.kernels.blocks import Floats, Positions, serial_blas
from pplbayes.progress import track

_HELD_OUT_ROWS = 3000
_LEAST_WEIGHT = 0.01
_NATS_PER_FACTOR = 0.5  # a weight fitted to the held-out rows flatters their loss by about this much
_NOISE = 0.5  # times √rows: a difference in total held-out loss that changes two weights' ratio by e
_KEPT_FINDINGS = ("constant_columns", "ignored column")


@dataclass(frozen=True, eq=False)
class Member:
    warp: Warp
    model: Family
    fit: Fit
    weight: float


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The ``members`` that have weight, heaviest first, and each candidate's held-out log loss and weight."""

    members: tuple[Member, ...]
    choices: dict[str, tuple[float, float]]
    findings: tuple[Finding, ...]

    def log_density(self, rows: Table) -> tuple[Floats, dict[str, NDArray[np.bool_]]]:
        """The averaged class probabilities over the training shares: densities up to each row's factor."""
        shares = self.members[0].fit.class_concentration
        log_prior, total = np.log(shares / shares.sum()), np.full((len(rows), len(shares)), -np.inf)
        flags: dict[str, NDArray[np.bool_]] = {}
        for member in self.members:
            scores, marks = applying.log_density(member.fit, member.warp(rows), log_prior)
            total = np.logaddexp(total, np.log(member.weight) + normalise.log_proba(scores, log_prior))
            flags |= {name: marked | flags.get(name, False) for name, marked in marks.items()}
        return total - log_prior, flags


@serial_blas
def fit_ensemble(data: Labelled, seed: int) -> Ensemble:
    bench = _Bench(data, seed)
    warps = [NO_WARP] if isinstance(data.rows, SparseTable) else find_warps(data, bench.numeric)
    listed = candidates(data.select(bench.numeric)) if len(bench.numeric) else [None]
    trials = [(warp, each) for warp in warps for each in listed if each is None or warp.name in each.warps]
    tried = {
        _name(warp, each): bench.run(warp, each)
        for warp, each in track(trials, "Weighing candidates", len(trials))
    }
    records = [member.fit.calibration for member in tried.values() if member.fit.calibration]
    losses, n_rows = np.array([record.log_loss_after for record in records]), bench.holding.observations.sum()
    costs = n_rows * np.nan_to_num(losses) + _NATS_PER_FACTOR * np.array(
        [len(record.weights) for record in records]
    )
    weights = softmax(-costs / (_NOISE * np.sqrt(max(n_rows, 1.0))))
    weights[weights < _LEAST_WEIGHT] = 0.0
    weights /= weights.sum()
    names, members, order = list(tried), list(tried.values()), np.lexsort((costs, -weights))
    chosen = ", ".join(f"{weights[i]:.0%} {names[i]}" for i in order[:3] if weights[i])
    note = Finding(
        "choices", "note", f"Of {len(names)} calibrated candidates, most weight went to: {chosen}."
    )
    plain = members[0].fit
    kept = [finding for finding in plain.findings if finding.kind in _KEPT_FINDINGS]
    return Ensemble(
        tuple(replace(members[i], weight=float(weights[i])) for i in order if weights[i]),
        {names[i]: (float(losses[i]), float(weights[i])) for i in order},
        (*kept, *counter_findings(data.rows, plain.family.scaling.used), note),
    )


class _Bench:
    """What the candidates share: the held-out rows, and the fit of the categorical columns."""

    def __init__(self, data: Labelled, seed: int) -> None:
        self._data, self._seed = data, seed
        self.holding = hold_out(data, _HELD_OUT_ROWS, seed)
        self.numeric: Positions = np.arange(len(data.rows.columns))
        self._parts: list[Part] = []
        self._leaves: list[Fit] = []
        self._known: dict[Fit, Floats] = {}
        self._choices: tuple[Finding, ...] = ()
        if data.rows.categories:
            groups, self._choices = Columns().assign(data.rows)
            self.numeric = next((own for own, model in groups if not model.reads_categories), np.arange(0))
            for own, model in groups:
                if model.reads_categories:
                    self._parts = [Part(own, model, model.resolve(data.select(own)))]
                    self._leaves = [fit_resolved(self._parts[0].family, data.select(own), Posterior(), seed)]

    def run(self, warp: Warp, candidate: Candidate | None) -> Member:
        data, parts, leaves = warp.of(self._data), list(self._parts), list(self._leaves)
        methods: dict[str, Posterior | PosteriorMode] = {"posterior": Posterior()}
        if candidate is not None:
            own = data.select(self.numeric)
            methods[candidate.method.name] = candidate.method
            parts.append(Part(self.numeric, candidate.model, candidate.model.resolve(own)))
            leaves.append(fit_resolved(parts[-1].family, own, candidate.method, self._seed))
        model, fit = parts[-1].model, leaves[-1]
        if data.rows.categories:
            family = product(data.rows.columns, data.classes, parts, self._choices)
            model, fit = Columns(), combine(family, leaves, data, Posterior(), self._seed)
        is_first = not self._known

        def refit(like: Fit, family: Resolved, rows: Labelled) -> Fit:
            return fit_resolved(family, rows, methods[like.method], self._seed)

        holding = replace(self.holding, pairs=warp.of(self.holding.pairs))
        # Smoothing is tuned once for the categories, which all candidates then share, and for each model of counts.
        smooths = (is_first and bool(self._parts)) or isinstance(data.rows, SparseTable)
        fit = calibrate(fit, Scorer(fit, model, data, holding, refit, self._known), smooths=smooths)
        if self._parts:
            self._leaves = [fit.parts[0]]
            self._parts = [self._parts[0]._replace(family=fit.parts[0].family)]
        return Member(warp, model, fit, 0.0)


def _name(warp: Warp, candidate: Candidate | None) -> str:
    return (
        "categories"
        if candidate is None
        else ", ".join(filter(None, (candidate.name, warp.name and f"{warp.name} warp")))
    )
