"""Gaussian approximations to the posterior on PyMC's unconstrained scale: Laplace's, and ADVI."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pplbayes.findings import Finding
from pplbayes.graph.objective import Blocks
from pplbayes.inference.curvature import Shape
from pplbayes.inference.fit import Outcome
from pplbayes.inference.group import Group
from pplbayes.inference.loo import smoothed_weights
from pplbayes.inference.methods import Posterior, PosteriorMode
from pplbayes.inference.optimize import Vector, climb
from pplbayes.inference.point import not_converged

_ADVI_DRAWS = 128
_ADVI_ITERATIONS = 1000
_CHECKED_DRAWS = 1000
_POOR_K, _POOR_SHARE = 0.7, 0.1


def laplace(group: Group, method: Posterior) -> Outcome:
    """Normal(mode, inverse Hessian)."""
    mode = group.mode(PosteriorMode().max_iter)
    blocks = _blocks(group, mode.theta, mode.scale)
    shape = Shape.at(group.objective, mode.theta, blocks)
    findings = not_converged(group, mode, "The posterior mode")
    return _draw("Laplace", group, method, blocks, shape.centre, shape.root, findings)


def advi(group: Group, method: Posterior) -> Outcome:
    """The independent normals with the highest evidence lower bound.

    The bound is estimated with one fixed set of draws, so L-BFGS climbs it with no step size to tune
    (deterministic ADVI).
    """
    group = replace(group, objective=replace(group.objective, compiled=True))
    mode = group.mode(PosteriorMode().max_iter)
    size = len(mode.theta)
    noise = group.rng.standard_normal((_ADVI_DRAWS // 2, size))
    noise = np.concatenate([noise, -noise]) / np.sqrt((noise**2).mean(axis=0))

    def bound(variational: Vector) -> tuple[float, Vector]:
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = noise * np.exp(variational[size:])
            values, gradients = map(
                np.array, zip(*map(group.objective, variational[:size] + offsets), strict=True)
            )
            gradient = np.concatenate([gradients.mean(axis=0), (gradients * offsets).mean(axis=0) + 1])
        return values.mean() + variational[size:].sum(), np.nan_to_num(gradient)

    units = np.concatenate([mode.scale, np.ones(size)])
    best, value, _ = climb(
        bound, np.concatenate([mode.theta, np.log(mode.scale / 2)]), _ADVI_ITERATIONS, 1e-4, units
    )
    findings: tuple[Finding, ...] = ()
    if not np.isfinite(value) or np.abs(bound(best)[1] * units).max() > 0.1:
        message = f"ADVI did not converge for {group.owner}."
        findings = (Finding("not converged", "error", message, 'Use pb.Posterior(sampler="nuts").'),)
    mean, spread = best[:size], np.exp(best[size:])
    return _draw("ADVI", group, method, _blocks(group, mean, spread), mean, np.diag(spread), findings)


def _blocks(group: Group, centre: Vector, spread: Vector) -> Blocks:
    return group.objective.blocks(centre + spread * group.rng.uniform(-1, 1, (2, len(centre))))


def _draw(
    route: str,
    group: Group,
    method: Posterior,
    blocks: Blocks,
    centre: Vector,
    root: NDArray[np.float64],
    findings: tuple[Finding, ...],
) -> Outcome:
    """Draw from the approximation, and judge it by the importance weights that would correct it."""
    noise = group.rng.standard_normal((method.chains * method.draws, len(centre)))
    thetas = centre + noise @ root.T
    log_ratios = np.array(
        [
            blocks.sum_terms(group.objective.terms(theta)[0]) + blocks.sum_parameters(z**2) / 2
            for theta, z in zip(thetas[:_CHECKED_DRAWS], noise, strict=False)
        ]
    )
    log_ratios = np.fmax(log_ratios, np.nanmax(log_ratios, axis=0) - 700)
    log_weights, (shape,) = smoothed_weights(log_ratios.T[None])
    share = 1 / np.exp(2 * log_weights).mean(axis=2).max()
    if shape > _POOR_K and share < _POOR_SHARE:
        message = (
            f"The {route} approximation fits the posterior of {group.owner} poorly (Pareto k is {shape:.2f}), "
            "so its probabilities and intervals may be too sure."
        )
        findings += (Finding("poor approximation", "warning", message, 'Use pb.Posterior(sampler="nuts").'),)
    return Outcome(
        route, group.objective.constrain(thetas), findings=findings, term_blocks=blocks.of_row_term
    )
