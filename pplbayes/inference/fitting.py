"""Choose the route for a family and an inference method, and follow it."""

from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.suspects import row_counters
from pplbayes.data.table import Table
from pplbayes.decision import Loss, as_loss
from pplbayes.errors import listing
from pplbayes.families.base import Accumulates, Conjugate, Estimates, Family, Resolved
from pplbayes.families.columns import ResolvedColumns
from pplbayes.findings import Finding
from pplbayes.inference import shortcuts
from pplbayes.inference.calibration.tuning import calibrated
from pplbayes.inference.fit import Fit, Outcome, part_findings, worst_convergence
from pplbayes.inference.methods import ML, Discriminative, Inference, Posterior, PosteriorMode, RoughPosterior


def fit_family(
    model: Family,
    data: Labelled,
    method: Inference,
    seed: int,
    class_prior: NDArray[np.float64] | None = None,
    loss: Loss | None = None,
    *,
    calibrate: bool = False,
) -> Fit:
    """Only discriminative training reads the class prior and the loss."""

    def fit_to(family: Resolved, rows: Labelled, method: Inference) -> Fit:
        if not isinstance(method, Discriminative):
            return fit_resolved(family, rows, method, seed)
        from pplbayes.inference.discriminative import train

        start = fit_resolved(family, rows, PosteriorMode(), seed)
        return train(start, rows, method, class_prior, loss or as_loss(None, rows.classes))

    fit = fit_to(resolve(model, data, method), data, method)
    if calibrate:
        inner = RoughPosterior(**asdict(method)) if isinstance(method, Posterior) else method
        fit = calibrated(fit, model, data, lambda _, family, rows: fit_to(family, rows, inner))
    return replace(fit, findings=(*fit.findings, *counter_findings(data.rows, fit.family.scaling.used)))


def counter_findings(rows: Table, used: NDArray[np.bool_]) -> list[Finding]:
    counters = [name for name in row_counters(rows) if used[rows.columns.index(name)]] if rows.named else []
    message = f"The column {listing(counters)} looks like a row number, yet is modelled as a feature."
    return (
        [Finding("row number", "warning", message, "Drop it unless it is a measurement.")] if counters else []
    )


def resolve(model: Family, data: Labelled, method: Inference) -> Resolved:
    model.check_reads(data.rows)
    # The numerical route starts maximum likelihood from the posterior mode, so it needs a prior too.
    return model.resolve(data, needs_prior=not isinstance(method, ML) or method.optimizer != "auto")


def fit_resolved(family: Resolved, data: Labelled, method: ML | PosteriorMode | Posterior, seed: int) -> Fit:
    if isinstance(family, ResolvedColumns):
        leaves = [
            fit_resolved(part.family, data.select(part.positions), method, seed + i)
            for i, part in enumerate(family.parts)
        ]
        return combine(family, leaves, data, method, seed)
    outcome = _follow_route(family, data, method, seed)
    if isinstance(family, Accumulates) and outcome.route == "closed form":
        outcome = replace(outcome, statistics=family.statistics(data))
    fit = assemble(family, outcome, data, method, seed)
    if fit.is_sampled:
        from pplbayes.inference.predictive import with_correction_if_needed

        return with_correction_if_needed(fit, data)
    return fit


def assemble(family: Resolved, outcome: Outcome, data: Labelled, method: Inference, seed: int) -> Fit:
    """Only a posterior's own parts are ever shown their rows again, so only they get a digest."""
    chains, draws = (method.chains, method.draws) if isinstance(method, Posterior) else (1, 1)
    return Fit(
        **vars(replace(outcome, findings=(*family.findings(), *outcome.findings))),
        family=family,
        method=method.name,
        counts=data.counts,
        digest=data.digest if isinstance(method, Posterior) and outcome.stack else "",
        seed=seed,
        categories=data.rows.categories,
        chains=chains,
        draws=draws,
    )


def combine(family: ResolvedColumns, leaves: list[Fit], data: Labelled, method: Inference, seed: int) -> Fit:
    outcome = Outcome(
        " + ".join(dict.fromkeys(leaf.route for leaf in leaves)),
        stack={},
        conjugate=all(leaf.conjugate for leaf in leaves),
        findings=part_findings(family, leaves),
        convergence=worst_convergence([leaf.convergence for leaf in leaves]),
    )
    fit = assemble(family, outcome, data, method, seed)
    needs_data = any(leaf.needs_data for leaf in leaves)
    return replace(fit, parts=tuple(leaves), needs_data=needs_data, categories=family.categories(data.rows))


def _follow_route(
    family: Resolved, data: Labelled, method: ML | PosteriorMode | Posterior, seed: int
) -> Outcome:
    if isinstance(method, Posterior):
        if method.sampler == "auto" and isinstance(family, Conjugate):
            return shortcuts.posterior(family, data, method, np.random.default_rng(seed))
    elif method.optimizer == "auto" and isinstance(family, Estimates):
        return shortcuts.point_estimate(family, data, method, np.random.default_rng(seed))
    from pplbayes.inference.generic import fit_graph

    return fit_graph(family, data, method, seed)
