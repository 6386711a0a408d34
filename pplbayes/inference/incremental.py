"""Fits that grow batch by batch, from sufficient statistics."""

from dataclasses import replace

from pplbayes.data.labelled import Labelled
from pplbayes.errors import FitError
from pplbayes.families.base import Accumulates, Family, Resolved, Stack
from pplbayes.families.columns import ResolvedColumns, product
from pplbayes.inference.fit import Fit, Outcome
from pplbayes.inference.fitting import assemble, combine, resolve
from pplbayes.inference.methods import Discriminative, Inference, Posterior


def first_batch(model: Family, data: Labelled, method: Inference, seed: int) -> Fit:
    """The first batch fixes whatever the family tunes, such as its prior."""
    _check_method(method)
    return _begin(resolve(model, data, method), data, method, seed)


def next_batch(fit: Fit, data: Labelled, method: Inference) -> Fit:
    _check_method(method)
    if isinstance(fit.family, ResolvedColumns):
        leaves = [next_batch(leaf, data.select(positions), method) for positions, leaf in fit.leaves]
        parts = [
            part._replace(family=leaf.family) for part, leaf in zip(fit.family.parts, leaves, strict=True)
        ]
        grown = combine(
            product(fit.family.columns, data.classes, parts, fit.family.choices),
            leaves,
            data,
            method,
            fit.seed,
        )
    else:
        grown = _conclude(
            *_accumulating(fit.family, fit.statistics).absorb(fit.statistics or {}, data),
            data,
            method,
            fit.seed,
        )
    return replace(grown, counts=fit.counts + data.counts, digest="")  # no one batch is its training set


def _begin(family: Resolved, data: Labelled, method: Inference, seed: int) -> Fit:
    if isinstance(family, ResolvedColumns):
        leaves = [
            _begin(part.family, data.select(part.positions), method, seed + i)
            for i, part in enumerate(family.parts)
        ]
        return combine(family, leaves, data, method, seed)
    statistics = family.statistics(data) if isinstance(family, Accumulates) else None
    _accumulating(family, statistics)
    return _conclude(family, statistics or {}, data, method, seed)


def _conclude(family: Resolved, statistics: Stack, data: Labelled, method: Inference, seed: int) -> Fit:
    step = _accumulating(family, statistics).conclude(statistics, method.name)
    outcome = Outcome(
        "closed form", step.parameters, isinstance(method, Posterior), step.findings, statistics=statistics
    )
    return assemble(family, outcome, data, method, seed)


def _accumulating(family: Resolved, statistics: Stack | None) -> Accumulates:
    if not isinstance(family, Accumulates) or statistics is None:
        raise FitError(
            "partial_fit needs sufficient statistics, and this model has none for these rows. The discrete families, "
            "pb.Gamma, pb.Uniform and pb.LogNormal have them; so does pb.Gaussian, "
            "but with missing cells only if diagonal or spherical. "
            "Call fit on all the rows instead."
        )
    return family


def _check_method(method: Inference) -> None:
    if (
        isinstance(method, Discriminative)
        or (method.sampler if isinstance(method, Posterior) else method.optimizer) != "auto"
    ):
        raise FitError('partial_fit works in closed form: use inference="ml", "mode" or "posterior".')
