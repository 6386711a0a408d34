"""What a fitted model says of the least possible error."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pplbayes.families.base import Stack
from pplbayes.inference import prediction
from pplbayes.inference.fit import Fit, stack_size, take_sets
from pplbayes.kernels.blocks import Floats, serial_blas
from pplbayes.progress import track
from pplbayes.theory import bounds
from pplbayes.theory.fitted import population_of
from pplbayes.theory.known import N_SAMPLES, count
from pplbayes.theory.problem import Problem
from pplbayes.theory.results import Estimate, PosteriorEstimate, sampling_error

_FEW_SAMPLES = 4096
_MOST_CLASSES_FOR_BOUNDS = 40
_MOST_EXACT_WORK, _WORK_A_FEATURE = 2e8, 2e6  # in multiplications, roughly
_TERMS = 1e7  # a row's cells under every class and draw, for one quick look


class Limits(NamedTuple):
    """For the 0-1 loss. ``note`` says of which densities."""

    bayes_error: Estimate
    chernoff: Estimate | None
    bhattacharyya: Estimate | None
    note: str


def problem_of(
    fit: Fit,
    class_prior: Floats | None,
    loss: Any = None,
    *,
    named: bool = False,
    n_samples: int | None = None,
) -> Problem:
    """The plug-in or predictive densities. Without a ``class_prior``, the fit's own."""
    if class_prior is None:
        class_prior = fit.class_concentration / fit.class_concentration.sum()
    if n_samples is None:
        n_samples = _FEW_SAMPLES if any(leaf.size > 1 for _, leaf in fit.leaves) else N_SAMPLES
    return Problem(population_of(fit, named), class_prior, loss, n_samples=n_samples, random_state=fit.seed)


@serial_blas
def bayes_error_of(fit: Fit, class_prior: Floats | None, draws: int = 200) -> Estimate:
    """A plug-in fit's Bayes error, or a posterior's under each of some draws of the parameters and class shares."""
    draws = count("draws", draws, 2)
    if fit.method != "posterior":
        return problem_of(fit, class_prior).bayes_error()
    rng, leaves = np.random.default_rng(fit.seed), [leaf for _, leaf in fit.leaves]
    each = [
        (
            take_sets(some, slice(at, at + 1))
            for some in prediction.parameter_draws(leaf, draws, rng)
            for at in range(stack_size(some))
        )
        for leaf in leaves
    ]
    priors, found = np.exp(prediction.log_prior_draws(fit, class_prior, draws)), []
    for prior, *stacks in track(zip(priors, *each, strict=True), "Bayes error", draws):
        drawn = _joined(fit, [_plugged_in(*own) for own in zip(leaves, stacks, strict=True)])
        population, seed = population_of(drawn, False, tabulate=False), int(rng.integers(2**31))
        found.append(Problem(population, prior, n_samples=_FEW_SAMPLES, random_state=seed).bayes_error())
    values = np.array([own.value for own in found])
    error = sampling_error(values) + float(np.mean([own.error for own in found])) / draws**0.5
    return PosteriorEstimate(
        float(values.mean()), error, f"{found[0].method} under each of {draws} draws", values
    )


@serial_blas
def model_limits(fit: Fit, class_prior: Floats | None = None) -> Limits:
    """The Bayes error and its bounds within about a second, from a smaller sample and fewer draws if need be."""
    n_classes, size = len(fit.counts), len(fit.family.columns)
    n_samples = int(np.clip(_TERMS / (n_classes * size), 512, 1 << 15))
    note = "the predictive densities" if fit.method == "posterior" else "the fitted densities"
    if any(leaf.size > 1 for _, leaf in fit.leaves):
        n_samples = min(n_samples, _FEW_SAMPLES // 2)
        n_sets = int(np.clip(_TERMS / (n_classes * size * max(n_samples, 20_000 * (size == 1))), 2, 32))
        fit = _joined(fit, [_thinned(leaf, n_sets) for _, leaf in fit.leaves])
        note += f", averaged over {n_sets} of the posterior's draws"
    problem = problem_of(fit, class_prior, n_samples=n_samples)
    calculator = problem.calculator
    found: list[Estimate] = [problem.bayes_error()]
    if n_classes <= _MOST_CLASSES_FOR_BOUNDS:
        work_a_pair = size**3 if problem.population.normals else size * _WORK_A_FEATURE
        is_quick = n_classes * (n_classes - 1) / 2 * work_a_pair <= _MOST_EXACT_WORK
        overlaps = calculator.overlaps if is_quick else calculator.sampled_overlaps
        found += [bounds.bound(overlaps, problem.classes_, calculator.prior, s) for s in (None, 0.5)]
    error, *upper = (Estimate(one.value, one.error, one.method) for one in found)
    chernoff, bhattacharyya = upper or (None, None)
    caveat = " Discriminative training does not aim at that." if fit.method == "discriminative" else ""
    return Limits(
        error, chernoff, bhattacharyya, f"These come from {note}, and hold only if the model does.{caveat}"
    )


def _joined(fit: Fit, leaves: list[Fit]) -> Fit:
    return replace(fit, parts=tuple(leaves)) if fit.parts else leaves[0]


def _plugged_in(fit: Fit, parameters: Stack) -> Fit:
    """The even mixture of the densities under some parameter sets."""
    return replace(
        fit, stack=parameters, method="mode", conjugate=False, chains=1, draws=stack_size(parameters)
    )


def _thinned(fit: Fit, n_sets: int) -> Fit:
    if fit.size == 1:
        return fit
    stack = take_sets(fit.stack, np.arange(n_sets) * fit.size // n_sets)
    return replace(fit, stack=stack, chains=1, draws=n_sets) if fit.conjugate else _plugged_in(fit, stack)
