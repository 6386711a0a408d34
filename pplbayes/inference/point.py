"""Maximum likelihood and the posterior mode of any PyMC model."""

from dataclasses import replace

import numpy as np

from pplbayes.errors import FitError, listing
from pplbayes.findings import Finding
from pplbayes.graph.densities import Parameters, RowTerms, with_deterministics
from pplbayes.graph.objective import Objective
from pplbayes.graph.rows import Rows
from pplbayes.inference.fit import Outcome
from pplbayes.inference.group import Group
from pplbayes.inference.methods import ML, PosteriorMode
from pplbayes.inference.optimize import Maximum
from pplbayes.kernels.blocks import BLOCK_CELLS, spans

_COLLAPSE = np.log(1e4)  # a density this much narrower than the finest gap in its column has collapsed
_NEAR_BOUND = 1e-4
_NO_SLOPE, _MOST_COLLINEAR = 1e-9, 1e-11
_MOST_PARAMETERS_EXAMINED = 2000


def estimate(group: Group, method: ML | PosteriorMode) -> Outcome:
    objective = group.objective
    found = group.mode(method.max_iter, prior_weight=0.0 if isinstance(method, ML) else 1.0)
    what = "Maximum likelihood" if isinstance(method, ML) else "The posterior mode"
    _check_not_collapsed(group, found, what)
    findings = not_converged(group, found, what)
    unidentified = _unidentified(objective, found) if isinstance(method, ML) else ()
    if unidentified:
        message = f"Maximum likelihood does not determine {listing(unidentified)} for {group.owner}; params_ omits it."
        findings += (Finding("unidentified", "note", message),)
    parameters = objective.constrain(found.theta[None])
    if isinstance(method, ML):
        parameters = _onto_bounds(objective, parameters)
    return Outcome("L-BFGS", parameters, findings=findings, unidentified=unidentified)


def not_converged(group: Group, found: Maximum, what: str) -> tuple[Finding, ...]:
    if not found.problem:
        return ()
    remedy = 'Raise max_iter, use standardize=True, or sample with inference="posterior".'
    return (
        Finding(
            "not converged", "error", f"{what} for {group.owner} was not found: {found.problem}.", remedy
        ),
    )


def _onto_bounds(objective: Objective, parameters: Parameters) -> Parameters:
    """Finish the run of a probability or rate to 0 or 1. Where it stopped would otherwise decide between classes."""
    trace = objective.trace

    def likelihood(candidate: Parameters) -> float:
        return float(objective.weights @ RowTerms(trace, candidate).totals(objective.rows)[:, 0])

    for name in trace.names if any(variable.is_discrete for variable in trace.observed) else ():
        values = parameters[name]
        is_near = (values > 0) & (values < 1) & (np.abs(values - values.round()) < _NEAR_BOUND)
        moved = parameters | {name: np.where(is_near, values.round(), values)}
        if is_near.any() and likelihood(moved) >= likelihood(parameters):
            parameters = moved
    return parameters


def _check_not_collapsed(group: Group, found: Maximum, what: str) -> None:
    objective = group.objective
    trace, rows = objective.trace, objective.rows
    terms = RowTerms(trace, objective.constrain(found.theta[None])).everything(rows)[..., 0]
    gaps = np.diff(np.sort(rows.x, axis=0), axis=0, append=np.inf)
    finest = np.where(gaps > 0, gaps, np.inf).min(axis=0)
    finest = np.where(np.isfinite(finest), finest, np.minimum(1.0, np.abs(rows.x[0]) + (rows.x[0] == 0)))
    all_cells = [cells for variable in trace.observed for cells in variable.cells]
    for cells, peak in zip(all_cells, terms.max(axis=0), strict=True):
        if len(cells) == 1:
            has_collapsed = peak + np.log(finest[cells[0]]) > _COLLAPSE
        else:  # one flat direction among many shows in the volume, and in a climb that never ends
            spread = np.maximum(rows.x[:, cells].std(axis=0), finest[cells])
            has_collapsed = bool(found.problem) and peak + np.log(spread).sum() + len(cells) > _COLLAPSE
        if has_collapsed:
            raise FitError(
                f"{what} does not exist for {group.owner} ({len(rows)} rows): the density of the column "
                f"{listing(np.array(trace.columns)[cells])} collapses onto the rows as a scale shrinks to zero. "
                "Drop the column if it is constant; otherwise use a prior that keeps scales from zero, "
                'with inference="posterior".'
            )


def _unidentified(objective: Objective, found: Maximum) -> tuple[str, ...]:
    """The variables that can move, to first order, without changing the density of any row."""
    trace = objective.trace
    if trace.size > _MOST_PARAMETERS_EXAMINED:
        return ()
    steps = np.diag(1e-3 * np.minimum(found.scale, 1 + np.abs(found.theta)))
    n_terms, n_classes = objective.rows.live.shape[1], len(np.unique(objective.rows.y))
    rows = _varied_rows(objective.rows, 3 * trace.size // (n_terms * n_classes) + 20)
    above, below = (RowTerms(trace, objective.constrain(found.theta + sign * steps)) for sign in (1, -1))
    products = np.zeros((trace.size, trace.size))
    for block in spans(len(rows), 8 * BLOCK_CELLS // (n_terms * trace.size)):
        with np.errstate(invalid="ignore"):
            slopes = above.everything(rows.take(block)) - below.everything(rows.take(block))
        slopes = slopes[np.isfinite(slopes).all(axis=2)]
        products += slopes.T @ slopes
    lengths = np.sqrt(np.diag(products))
    is_felt = lengths > _NO_SLOPE
    per_length = is_felt / np.maximum(lengths, _NO_SLOPE)
    values, vectors = np.linalg.eigh(products * per_length * per_length[:, None])
    flat = vectors[:, values < _MOST_COLLINEAR]
    if not flat.size:
        return ()
    # The slopes were scaled to unit length; undo that. A parameter resting on a bound has no slope, and does not move.
    rng, unit = (
        np.random.default_rng(0),
        np.where(is_felt, lengths.mean() / np.maximum(lengths, _NO_SLOPE), 1.0),
    )
    directions = (
        np.array([flat @ rng.normal(size=flat.shape[1]), rng.normal(size=trace.size)])
        * unit.clip(max=1e3)
        @ steps
    )
    moved = with_deterministics(
        trace, objective.constrain(found.theta + np.concatenate([directions, -directions]))
    )
    return tuple(
        name
        for name, at in moved.items()
        if np.abs(at[0] - at[2]).max() > max(1e-3 * np.abs(at[1] - at[3]).max(), 1e-7 * np.abs(at[0]).max())
    )


def _varied_rows(rows: Rows, count: int) -> Rows:
    """About ``count`` rows of each class, half of them real and half with each column taken from another row."""
    rng = np.random.default_rng(0)
    source = np.concatenate(
        [rng.choice(np.flatnonzero(rows.y == k), (count, rows.x.shape[1])) for k in np.unique(rows.y)]
    )
    source[::2] = source[::2, :1]
    real = rows.take(source[:, 0])
    return replace(real, x=np.take_along_axis(rows.x, source, axis=0))
