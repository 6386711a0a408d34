"""Normal and Student-t densities in any dimension, with their marginals."""

from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import block_diag, solve_triangular

from pplbayes.errors import ModelError
from pplbayes.kernels.blocks import Floats
from pplbayes.kernels.gaussian import correlated_log_density
from pplbayes.theory.density import LEVELS, Density


class Elliptical(Density):
    """``mean + root @ z`` for standard normal z, divided by sqrt(χ²(dof) / dof) if ``dof`` is finite."""

    def __init__(self, mean: Floats, root: Floats, dof: float = np.inf) -> None:
        self.mean, self.root, self.dof = mean, root, dof
        self.is_discrete = (False,) * len(mean)
        self.n_uniforms = len(mean) + int(dof < np.inf)

    @classmethod
    def from_covariance(cls, mean: Floats, covariance: Floats, dof: float = np.inf) -> "Elliptical":
        try:
            root = np.linalg.cholesky(np.atleast_2d(covariance))
        except np.linalg.LinAlgError:
            raise ModelError(
                "The covariance is singular, so there is no density. Drop the features that others determine."
            ) from None
        return cls(np.atleast_1d(mean).astype(np.float64), root, float(dof))

    def beside(self, others: "list[Elliptical]") -> "Elliptical":
        """The joint distribution of independent normals."""
        parts = [self, *others]
        return Elliptical(np.concatenate([part.mean for part in parts]), block_diag(*(p.root for p in parts)))

    @cached_property
    def whitener(self) -> Floats:
        return solve_triangular(self.root, np.eye(len(self.mean)), lower=True)

    def log_density(self, x: Floats) -> Floats:
        dof = None if self.dof == np.inf else np.full((1, 1, 1), self.dof)
        # The kernel takes an upper triangular root of the precision, which the reversed order gives.
        root = self.whitener[None, ::-1, ::-1] / (1.0 if dof is None else self.dof**0.5)
        with np.errstate(over="ignore"):
            centred, origin = (x - self.mean)[:, ::-1], np.zeros((1, 1, len(self.mean)))
            return correlated_log_density(centred, origin, np.ascontiguousarray(root), dof=dof).ravel()

    def from_uniforms(self, u: Floats) -> Floats:
        z = special.ndtri(u[:, -len(self.mean) :])
        if self.dof < np.inf:
            z /= np.sqrt(np.maximum(special.chdtri(self.dof, u[:, :1]), 1e-200) / self.dof)
        return self.mean + z @ self.root.T

    @cached_property
    def factors(self) -> list[Density]:
        if len(self.mean) == 1 or self.dof < np.inf or np.tril(self.root, -1).any():
            return [self]
        return [Elliptical(self.mean[[j]], self.root[j : j + 1, j : j + 1]) for j in range(len(self.mean))]

    @property
    def normal(self) -> "Elliptical | None":
        return self if self.dof == np.inf else None

    @cached_property
    def landmarks(self) -> Floats:
        z = special.ndtri(LEVELS) if self.dof == np.inf else special.stdtrit(self.dof, LEVELS)
        return np.unique(self.mean[0] + self.root[0, 0] * z.clip(-1e100, 1e100))

    def cdf(self, x: Floats) -> Floats:
        return self._standard_cdf((x - self.mean[0]) / self.root[0, 0])

    def sf(self, x: Floats) -> Floats:
        return self._standard_cdf((self.mean[0] - x) / self.root[0, 0])

    def _standard_cdf(self, z: Floats) -> Floats:
        return special.ndtr(z) if self.dof == np.inf else special.stdtr(self.dof, z)
