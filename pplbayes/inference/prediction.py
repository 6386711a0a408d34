"""What any fit can tell: densities, draws of the parameters, intervals and new rows."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pplbayes.data.table import Table
from pplbayes.families.base import Alphabets, Conjugate, Densities, Resolved, Stack
from pplbayes.inference.fit import Fit, stack_size, take_sets
from pplbayes.progress import track

_WORKING_NUMBERS = 1 << 22
_INTERVAL_DRAWS = 2000


def log_density(
    fit: Fit, rows: Table, log_prior: NDArray[np.float64], *, correct: bool = True
) -> tuple[NDArray[np.float64], dict[str, NDArray[np.bool_]]]:
    """log E[p(row | class, θ)] of shape (row, label), and flags over the rows.

    The class prior only steers a sampled fit's effort towards the rows whose probabilities are in doubt.
    """
    if fit.parts:
        return _product_density(fit, rows, log_prior, correct)
    flags = {"unseen": fit.family.unseen(rows)} if isinstance(fit.family, Alphabets) else {}
    if fit.is_sampled:
        from pplbayes.inference.predictive import predictive_for

        values, unreliable = predictive_for(fit).log_density(rows, log_prior, correct=correct)
        return values, flags | {"unreliable": unreliable}
    score = conjugate(fit).log_predictive if fit.conjugate else densities(fit.family).log_density
    if fit.size == 1:
        return score(fit.stack, rows)[0], flags
    blocks = row_blocks(len(rows), fit.size * len(fit.counts), "Predicting")
    return np.concatenate([log_mean_exp(score(fit.stack, rows.take(block))) for block in blocks]), flags


def _product_density(
    fit: Fit, rows: Table, log_prior: NDArray[np.float64], correct: bool
) -> tuple[NDArray[np.float64], dict[str, NDArray[np.bool_]]]:
    total = np.zeros((len(rows), len(fit.counts)), order="F")
    flags: dict[str, NDArray[np.bool_]] = {}
    # Sampled parts come last, when the others have shown which rows are close.
    for positions, leaf in sorted(fit.leaves, key=lambda pair: pair[1].is_sampled):
        values, own = log_density(
            leaf, rows.select(positions), log_prior + total if leaf.is_sampled else log_prior, correct=correct
        )
        total += values
        flags |= {name: marked | flags.get(name, False) for name, marked in own.items()}
    return total, flags


def densities(family: Resolved) -> Densities:
    """The family's own fast densities, or else those that its PyMC model implies."""
    if isinstance(family, Densities):
        return family
    from pplbayes.families.derived import derive

    return derive(family)


def conjugate(fit: Fit) -> Conjugate:
    assert isinstance(fit.family, Conjugate)
    return fit.family


def parameter_draws(fit: Fit, total: int, rng: np.random.Generator) -> Iterator[Stack]:
    """``total`` sets of parameters spread evenly over the stack, in its order, a bounded number at a time."""
    which = np.arange(total) * fit.size // total
    step = max(1, _WORKING_NUMBERS // numbers_per_set(fit))
    for start in range(0, total, step):
        part = which[start : start + step]
        yield conjugate(fit).draw(fit.stack, part, rng) if fit.conjugate else take_sets(fit.stack, part)


def log_density_draws(fit: Fit, rows: Table, total: int) -> NDArray[np.float64]:
    """log p(row | class, θ) under the same ``total`` draws for any rows: (draw, row, label)."""
    if fit.parts:
        return np.sum([log_density_draws(leaf, rows.select(own), total) for own, leaf in fit.leaves], axis=0)
    draws = parameter_draws(fit, total, np.random.default_rng(fit.seed))
    return np.concatenate([densities(fit.family).log_density(part, rows) for part in draws])


def log_prior_draws(fit: Fit, fixed: NDArray[np.float64] | None, total: int) -> NDArray[np.float64]:
    """Draws of log P(class), of shape (draw, label); a prior that the user ``fixed`` does not vary."""
    rng = np.random.default_rng([fit.seed, 1])
    shares = rng.dirichlet(fit.class_concentration, total) if fixed is None else np.tile(fixed, (total, 1))
    with np.errstate(divide="ignore"):
        return np.log(shares)


def probability_interval(
    fit: Fit,
    rows: Table,
    prior: NDArray[np.float64] | None,
    prob: float,
    draws: Callable[[Fit, Table, int], NDArray[np.float64]] = log_density_draws,
) -> NDArray[np.float64]:
    """Equal-tailed posterior intervals of P(class | row, θ), of shape (row, label, 2)."""
    total = _INTERVAL_DRAWS if fit.conjugate else min(_INTERVAL_DRAWS, fit.chains * fit.draws)
    log_prior = log_prior_draws(fit, prior, total)[:, None]
    ends = []
    for block in row_blocks(len(rows), total * len(fit.counts) // 4, "Intervals"):
        log_joint = draws(fit, rows.take(block), total) + log_prior
        possible = np.isfinite(log_joint).any(axis=2, keepdims=True)
        proba = softmax(np.where(possible, log_joint, log_prior), axis=2)
        ends.append(np.quantile(proba, [(1 - prob) / 2, (1 + prob) / 2], axis=0))
    return np.moveaxis(np.concatenate(ends, axis=1), 0, -1)


def simulate(fit: Fit, y: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.floating]:
    """Independent rows from each given class's plug-in or predictive density."""
    values = np.full((len(y), len(fit.family.columns)), np.nan)  # a column that no part models stays missing
    if fit.parts:
        for positions, leaf in fit.leaves:
            values[:, positions] = simulate(leaf, y, rng)
        return values
    total = min(fit.chains * fit.draws, len(y)) if fit.conjugate and fit.size == 1 else fit.chains * fit.draws
    draw = rng.permutation(max(total, len(y)))[: len(y)] % total
    start = 0
    for part in parameter_draws(fit, total, rng):
        inside = np.flatnonzero((draw >= start) & (draw < start + stack_size(part)))
        if len(inside):
            values[inside] = (
                densities(fit.family).simulate(part, draw[inside] - start, y[inside], rng).dense()
            )
        start += stack_size(part)
    return values


def numbers_per_set(fit: Fit) -> int:
    """The size of one set of parameters."""
    one = (
        conjugate(fit).draw(fit.stack, np.zeros(1, np.intp), np.random.default_rng(0))
        if fit.conjugate
        else fit.stack
    )
    return max(1, sum(values[0].size for values in one.values()))


def row_blocks(n_rows: int, numbers_per_row: int, description: str) -> Iterator[slice]:
    """Slices of rows few enough that a result for each draw fits in a fixed amount of memory."""
    step = max(1, _WORKING_NUMBERS // max(1, numbers_per_row))
    starts = range(0, n_rows, step)
    return (slice(start, start + step) for start in track(starts, description, len(starts)))


def log_mean_exp(values: NDArray[np.float64], axis: int = 0) -> NDArray[np.float64]:
    peak = np.nan_to_num(values.max(axis=axis, keepdims=True), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - peak).mean(axis=axis)) + peak.squeeze(axis)
