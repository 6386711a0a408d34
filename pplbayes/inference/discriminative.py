"""Train a fitted family's parameters on the classes rather than on the rows' density."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from pplbayes.data.labelled import Labelled
from pplbayes.decision import Loss
from pplbayes.errors import FitError, listing
from pplbayes.families.base import Stack
from pplbayes.families.derived import derive
from pplbayes.findings import Finding
from pplbayes.graph.densities import RowTerms
from pplbayes.inference.fit import Fit
from pplbayes.inference.methods import Discriminative
from pplbayes.inference.optimize import Vector, climb, probe
from pplbayes.kernels.blocks import serial_blas
from pplbayes.progress import track

type Floats = NDArray[np.float64]
type Criterion = Callable[[Floats], tuple[float, Floats]]
"""From the log joint (row, label) to a score in nats and its gradient."""

_SHARPNESS = (1.0, 2.0, 4.0)
_NATS_PER_MISTAKE = 4.0  # what a mistake costs against the prior
_ROUND_ITERATIONS = 100
_NEGLIGIBLE_GAIN = 1e-4  # nats a row in one round
_MOST_PROBED = 50  # parameters; beyond that, finding their scales costs more than it saves


def train(start: Fit, data: Labelled, method: Discriminative, class_prior: Floats | None, loss: Loss) -> Fit:
    """Maximise the criterion plus ``prior_weight`` × the log prior, from the plug-in fit ``start``."""
    shares = data.counts / data.counts.sum()
    prior = shares if class_prior is None else class_prior
    weights = (
        data.weights * (prior / shares)[data.y]
    )  # the rows, as the population under that prior would show them
    parts = [_Part(fit, data.select(positions), method.prior_weight) for positions, fit in start.leaves]
    slices = [slice(*ends) for ends in pairwise(np.cumsum([0, *(len(part.start) for part in parts)]))]
    theta, scale = (np.concatenate([getattr(part, name) for part in parts]) for name in ("start", "scale"))
    log_prior = np.log(np.maximum(prior, 1e-300))

    def objective(criterion: Criterion, theta: Vector) -> tuple[float, Vector]:
        try:
            log_joint = log_prior + sum(
                part.log_density(theta[own]) for part, own in zip(parts, slices, strict=True)
            )
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros_like(theta)
        if not np.isfinite(log_joint).all():
            return -np.inf, np.zeros_like(theta)
        value, slopes = criterion(log_joint)
        priors, gradients = zip(
            *(part.pull_back(theta[own], slopes) for part, own in zip(parts, slices, strict=True)),
            strict=True,
        )
        return value + sum(priors), np.concatenate(gradients)

    criteria = [_class_likelihood(data.y, weights)]
    if method.objective == "error":
        criteria = [_smoothed_risk(data.y, weights, loss, sharpness) for sharpness in _SHARPNESS]
    with serial_blas:
        for criterion in criteria:
            theta, has_converged = _settle(
                partial(objective, criterion), theta, scale, method.max_iter, weights.sum()
            )
    findings = [finding for finding in start.findings if finding.kind != "unidentified"]
    if not has_converged:
        message = f"Discriminative training was still improving after {method.max_iter} iterations."
        findings.append(
            Finding(
                "not converged", "warning", message, "Raise max_iter or prior_weight in pb.Discriminative()."
            )
        )
    trained: dict[str, Any] = {
        "method": method.name,
        "route": "L-BFGS",
        "statistics": None,
        "unidentified": (),
    }
    leaves = [
        replace(part.fit, stack=part.stack(theta[own]), **trained)
        for part, own in zip(parts, slices, strict=True)
    ]
    return replace(
        replace(start, parts=tuple(leaves), **trained) if start.parts else leaves[0], findings=tuple(findings)
    )


class _Part:
    """One family's log densities of all rows under all classes, as a function of its unconstrained parameters."""

    def __init__(self, fit: Fit, data: Labelled, prior_weight: float) -> None:
        self.fit, self._derived = fit, derive(fit.family)
        self._groups = self._derived.objectives(data)
        thetas = [
            group.unconstrain(self._derived.of_group(fit.stack, g))[0] for g, group in enumerate(self._groups)
        ]
        self.start = np.concatenate(thetas)
        self.scale = np.concatenate(
            [self._scale(group, theta) for group, theta in zip(self._groups, thetas, strict=True)]
        )
        rows = self._derived.training_rows(data)
        self._rows = [rows.of_class(label) for label in range(len(data.classes))]
        self._prior_weight = prior_weight
        impossible = ~np.isfinite(self.log_density(self.start)).all(axis=0)
        if impossible.any():
            raise FitError(
                f"Under {self._derived.trace.name!r} some rows are impossible in the class "
                f"{listing(data.classes[impossible])}, so there is no gradient to follow. Discriminative training "
                "needs densities that are positive everywhere."
            )

    def stack(self, theta: Vector) -> Stack:
        by_group = theta.reshape(len(self._groups), 1, -1)
        return self._derived.join_groups(
            [group.constrain(own) for group, own in zip(self._groups, by_group, strict=True)]
        )

    def log_density(self, theta: Vector) -> Floats:
        derived, stack = self._derived, self.stack(theta)
        terms = [
            RowTerms(derived.trace, derived.of_group(stack, group)) for group in range(len(self._groups))
        ]
        return np.hstack(
            [terms[derived.group_of(label)].totals(rows) for label, rows in enumerate(self._rows)]
        )

    def pull_back(self, theta: Vector, slopes: Floats) -> tuple[float, Vector]:
        """The weighted log prior, and its gradient plus that of Σ slopes × log densities: a weighted likelihood."""
        by_group = theta.reshape(len(self._groups), -1)
        prior, gradient, n_terms = 0.0, np.zeros_like(by_group), self._rows[0].live.shape[1]
        for label, rows in enumerate(self._rows):
            group = self._derived.group_of(label)
            prior_weight = self._prior_weight if group == label else 0.0
            weighted = replace(
                self._groups[group], rows=rows, weights=slopes[:, label], prior_weight=prior_weight
            )
            terms, own = weighted.terms(by_group[group])
            prior += terms[:-n_terms].sum()
            gradient[group] += own
        return (
            (prior, gradient.ravel()) if np.isfinite(gradient).all() else (-np.inf, np.zeros(gradient.size))
        )

    @staticmethod
    def _scale(group: Callable[[Vector], tuple[float, Vector]], theta: Vector) -> Vector:
        guess = np.full(len(theta), 0.1)
        return probe(group, theta, guess)[0] if len(theta) <= _MOST_PROBED else guess


def _settle(
    function: Callable[[Vector], tuple[float, Vector]],
    theta: Vector,
    scale: Vector,
    max_iter: int,
    n_rows: float,
) -> tuple[Vector, bool]:
    value, rounds = function(theta)[0], range(0, max_iter, _ROUND_ITERATIONS)
    for done in track(rounds, "Discriminative training", len(rounds)):
        budget = min(_ROUND_ITERATIONS, max_iter - done)
        theta, reached, used = climb(function, theta, budget, 1e-4, scale)
        if used < budget or reached - value < _NEGLIGIBLE_GAIN * n_rows:
            return theta, True
        value = reached
    return theta, False


def _class_likelihood(y: NDArray[np.intp], weights: Floats) -> Criterion:
    def criterion(log_joint: Floats) -> tuple[float, Floats]:
        log_proba = log_softmax(log_joint, axis=1)
        is_own = y[:, None] == np.arange(log_joint.shape[1])
        return weights @ log_proba[is_own], weights[:, None] * (is_own - np.exp(log_proba))

    return criterion


def _smoothed_risk(y: NDArray[np.intp], weights: Floats, loss: Loss, sharpness: float) -> Criterion:
    """The cost of choosing each action with odds risk ** -sharpness.

    For two classes and the 0-1 loss this is a sigmoid of the log odds: the minimum classification error criterion.
    """
    regret = loss.to_frame().to_numpy()
    regret = regret - regret.min(axis=1, keepdims=True)
    regret = regret / (regret[regret > 0].mean() if regret.any() else 1.0)
    incurred = _NATS_PER_MISTAKE * weights[:, None] * regret[y]

    def criterion(log_joint: Floats) -> tuple[float, Floats]:
        proba = softmax(log_joint, axis=1)
        risks = proba @ regret + 1e-100
        choice = softmax(-sharpness * np.log(risks), axis=1)
        cost = (choice * incurred).sum(axis=1, keepdims=True)
        by_log_risk = sharpness * choice * (incurred - cost)
        return -cost.sum(), proba * ((by_log_risk / risks) @ regret.T)

    return criterion
