"""The loops around a family's own updates: EM and Gibbs sampling. A closed form ends them at once."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.families.base import LABEL_FREE, Conjugate, Estimates, Restarts, Stack
from pplbayes.findings import Finding
from pplbayes.inference.convergence import judge_chains
from pplbayes.inference.fit import Outcome, join_stacks, stack_size, take_sets
from pplbayes.inference.methods import ML, Posterior, PosteriorMode, RoughPosterior
from pplbayes.kernels.blocks import BLOCK_CELLS, map_blocks
from pplbayes.kernels.racing import Runs, race
from pplbayes.progress import track

_EM_TOLERANCE = 1e-11  # nats per unit of weight
# Overlapping components creep along ridges, and the more rows there are the longer, to no purpose.
_RIDGE_TOLERANCE_PER_ROW, _MOST_RIDGE_TOLERANCE = 1e-11, 1e-6
_RIVAL_PEAK = 3.0  # nats
# A set of hyperparameters integrates the parameters exactly, so it is worth many draws of them.
_DRAWS_PER_SET = 20
_SWEEPS_PER_SET = (4, 16, 64)
_WATCHED_NUMBERS = 100
_MOST_KEPT_NUMBERS = 1 << 24  # over all chains: 128 MB


def point_estimate(
    family: Estimates, data: Labelled, method: ML | PosteriorMode, rng: np.random.Generator
) -> Outcome:
    use_prior, tolerance = method.name == "mode", _EM_TOLERANCE
    if isinstance(family, Restarts):
        family = family.started_at(best_starts(family, data, rng, 1, use_prior=use_prior))
        tolerance = min(_RIDGE_TOLERANCE_PER_ROW * data.counts.sum(), _MOST_RIDGE_TOLERANCE)
    steps = family.estimate(data, use_prior=use_prior)
    last, route = next(steps), "closed form"
    for iteration, step in enumerate(track(steps, "EM", method.max_iter), start=1):
        gain, last, route = step.objective - last.objective, step, "EM"
        if abs(gain) <= tolerance * data.counts.sum():
            break
        if iteration >= method.max_iter or np.isnan(gain):
            stopped = Finding(
                "not converged",
                "warning" if abs(gain) < 1e-3 else "error",
                f"EM had not converged after {iteration} iterations; the last gained {gain:.2g} nats.",
                f"Raise max_iter in pb.{type(method).__name__}(), or use inference='posterior'.",
            )
            return Outcome(route, last.parameters, findings=(*last.findings, stopped))
    return Outcome(route, last.parameters, findings=last.findings)


def posterior(family: Conjugate, data: Labelled, method: Posterior, rng: np.random.Generator) -> Outcome:
    if isinstance(family, Restarts):
        peaks = best_starts(family, data, rng, method.chains, use_prior=True)
        sweeps = family.started_at(peaks).update(data, rng)
    else:
        sweeps = family.update(data, rng)
    opening = list(islice(sweeps, 2))
    if len(opening) == 1:
        exact = {name: values[:1] for name, values in opening[0].items() if name != LABEL_FREE}
        return Outcome("closed form", exact, conjugate=True)
    sweeps = chain(opening, sweeps)
    if (n_running := stack_size(opening[0])) < method.chains:
        others = [family.update(data, own) for own in rng.spawn(method.chains - n_running)]
        sweeps = map(join_stacks, map(list, zip(sweeps, *others, strict=True)))
    n_sets = max(10, method.draws // _DRAWS_PER_SET)
    affordable = _MOST_KEPT_NUMBERS // (method.chains * sum(values[0].size for values in opening[0].values()))
    judged = "the rows' densities" if LABEL_FREE in opening[0] else "the completed statistics"
    # Chains that mix slowly go on, and what they did so far is their warm-up.
    for thinning in _SWEEPS_PER_SET[: 1 if isinstance(method, RoughPosterior) else None]:
        stack, watched = _run(sweeps, n_sets, int(np.clip(affordable, 1, n_sets)), thinning)
        convergence, findings = judge_chains({judged: watched}, "Raise draws in pb.Posterior().")
        # Draws that are already nearly independent gain nothing from thinning.
        if not findings or convergence.min_ess > watched[..., 0].size / 2:
            break
    return Outcome("Gibbs", stack, conjugate=True, findings=findings, convergence=convergence)


def best_starts(
    family: Restarts, data: Labelled, rng: np.random.Generator, count: int, *, use_prior: bool
) -> list[Stack]:
    parts = family.runs(data, int(rng.integers(2**63)), use_prior=use_prior)
    is_large = len(data) * len(data.rows.columns) > BLOCK_CELLS  # else threads only wait for each other
    return [_rivals(runs, count) for runs in (map_blocks(race, parts) if is_large else map(race, parts))]


def _rivals(runs: Runs, count: int) -> Stack:
    """States of the best run and of those close behind it, repeated to make up the count."""
    close = np.flatnonzero(runs.objective > runs.objective[0] - _RIVAL_PEAK)
    return take_sets(runs.states, np.resize(close, count))


def _run(sweeps: Iterator[Stack], n_sets: int, n_kept: int, thinning: int) -> tuple[Stack, np.ndarray]:
    """The sets to keep, chain after chain, and numbers from four sweeps a set to judge convergence by."""
    sets, watched, stride = [], [], thinning // _SWEEPS_PER_SET[0]
    warm_up, n_steps = 10 * thinning, n_sets * _SWEEPS_PER_SET[0]
    kept_steps = set(np.linspace(n_steps - 1, 0, n_kept, endpoint=False, dtype=int))
    states = islice(sweeps, warm_up, warm_up + n_sets * thinning, stride)
    for step, state in enumerate(track(states, "Gibbs sampling", n_steps)):
        parts = [state[LABEL_FREE]] if LABEL_FREE in state else state.values()
        numbers = np.hstack([values.reshape(len(values), -1) for values in parts])
        width = numbers.shape[1]
        watched.append(numbers[:, np.linspace(0, width - 1, min(width, _WATCHED_NUMBERS), dtype=int)])
        if step in kept_steps:
            sets.append(state)
    names = [name for name in sets[0] if name != LABEL_FREE]
    by_chain = {name: np.stack([kept[name] for kept in sets], axis=1) for name in names}
    stack = {name: values.reshape(-1, *values.shape[2:]) for name, values in by_chain.items()}
    return stack, np.stack(watched, axis=1)
