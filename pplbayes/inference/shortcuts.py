"""The loops around a family's own updates: EM and Gibbs sampling. A closed form ends them at once."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.families.base import Conjugate, Estimates, Stack
from pplbayes.findings import Finding
from pplbayes.inference.convergence import judge_chains
from pplbayes.inference.fit import Outcome, join_stacks
from pplbayes.inference.methods import ML, Posterior, PosteriorMode
from pplbayes.progress import track

_EM_TOLERANCE = 1e-11  # nats per unit of weight
# A set of hyperparameters integrates the parameters exactly, so it is worth many draws of them.
_DRAWS_PER_SET = 20
_SWEEPS_PER_SET = (4, 16, 64)
_WATCHED_NUMBERS = 100
_MOST_KEPT_NUMBERS = 1 << 24  # over all chains: 128 MB


def point_estimate(
    family: Estimates, data: Labelled, method: ML | PosteriorMode, rng: np.random.Generator
) -> Outcome:
    steps = family.estimate(data, use_prior=method.name == "mode")
    last, route = next(steps), "closed form"
    for iteration, step in enumerate(track(steps, "EM", method.max_iter), start=1):
        gain, last, route = step.objective - last.objective, step, "EM"
        if abs(gain) <= _EM_TOLERANCE * data.counts.sum():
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
    first_chain = family.update(data, rng)
    opening = list(islice(first_chain, 2))
    if len(opening) == 1:
        return Outcome("closed form", opening[0], conjugate=True)
    chains = [
        chain(opening, first_chain),
        *(family.update(data, own) for own in rng.spawn(method.chains - 1)),
    ]
    n_sets = max(10, method.draws // _DRAWS_PER_SET)
    affordable = _MOST_KEPT_NUMBERS // (len(chains) * sum(values.size for values in opening[0].values()))
    n_kept = int(np.clip(affordable, 1, n_sets))
    # Chains that mix slowly go on, and what they did so far is their warm-up.
    for thinning in _SWEEPS_PER_SET:
        runs = [
            _run(sweeps, n_sets, n_kept, thinning) for sweeps in track(chains, "Gibbs sampling", len(chains))
        ]
        watched = np.stack([numbers for _, numbers in runs])
        convergence, findings = judge_chains(
            {"the completed statistics": watched}, "Raise draws in pb.Posterior()."
        )
        if not findings:
            break
    stack = join_stacks([kept for sets, _ in runs for kept in sets])
    return Outcome("Gibbs", stack, conjugate=True, findings=findings, convergence=convergence)


def _run(sweeps: Iterator[Stack], n_sets: int, n_kept: int, thinning: int) -> tuple[list[Stack], np.ndarray]:
    """The sets to keep, and some of the numbers from four sweeps for each, to judge convergence by."""
    sets, watched, stride = [], [], thinning // _SWEEPS_PER_SET[0]
    warm_up = 10 * thinning
    kept_steps = set(np.linspace(n_sets * _SWEEPS_PER_SET[0] - 1, 0, n_kept, endpoint=False, dtype=int))
    for step, state in enumerate(islice(sweeps, warm_up, warm_up + n_sets * thinning, stride)):
        numbers = np.concatenate([values.ravel() for values in state.values()])
        watched.append(
            numbers[np.linspace(0, len(numbers) - 1, min(len(numbers), _WATCHED_NUMBERS), dtype=int)]
        )
        if step in kept_steps:
            sets.append(state)
    return sets, np.array(watched)
