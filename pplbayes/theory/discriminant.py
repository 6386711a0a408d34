"""The boundary between two classes as coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pplbayes.errors import PplbayesError
from pplbayes.kernels.blocks import Floats
from pplbayes.theory.density import aligned_factors, shared_atoms
from pplbayes.theory.population import Population
from pplbayes.theory.quadratic import GaussianPair


@dataclass(frozen=True, eq=False)
class Discriminant:
    """g(x) = xᵀ quadratic x + weights · x + intercept, which is positive where ``first`` beats ``second``."""

    first: Any
    second: Any
    weights: Floats
    intercept: float
    quadratic: Floats

    @property
    def is_linear(self) -> bool:
        return not self.quadratic.any()

    def __call__(self, X: Any) -> Floats:
        x = np.asarray(X, dtype=np.float64).reshape(-1, len(self.weights))
        return ((x @ self.quadratic + self.weights) * x).sum(axis=1) + self.intercept


def log_ratio_coefficients(population: Population, first: int, second: int) -> tuple[Floats, float, Floats]:
    """The weights, intercept and matrix of log p(x | first) - log p(x | second), over all columns."""
    size = len(population.columns)
    weights, intercept, matrix, start = np.zeros(size), 0.0, np.zeros((size, size)), 0
    for one, other in aligned_factors([population.densities[first], population.densities[second]]):
        own, start = population.positions[start : start + one.n_features], start + one.n_features
        if one.normal and other.normal:
            ratio = GaussianPair(one.normal, other.normal).log_ratio()
            matrix[np.ix_(own, own)] = ratio.matrix
            weights[own] = ratio.weights - 2 * ratio.matrix @ ratio.origin
            intercept += ratio(np.zeros((1, len(own))))[0]
            continue
        atoms = shared_atoms([one, other]) if one.is_discrete == (True,) else None
        if atoms is None or not np.isin(atoms[0], [0, 1]).all():
            raise PplbayesError(
                "The boundary has coefficients only for Gaussians and independent bits. "
                "Use likelihood_ratio() and threshold, or plot_regions()."
            )
        bits = np.array([[0.0], [1.0]])
        log_masses = np.array([one.log_density(bits), other.log_density(bits)])
        if not np.isfinite(log_masses).all():
            raise PplbayesError(
                f"The bit {population.columns[own[0]]!r} is certain in one class, so its weight is infinite."
            )
        off, on = log_masses[0] - log_masses[1]
        weights[own], intercept = on - off, intercept + off
    return weights, float(intercept), matrix
