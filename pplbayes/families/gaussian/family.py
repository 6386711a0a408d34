"""The settings of a Gaussian family, and the choices that it makes from the data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.errors import PplbayesError, listing
from pplbayes.families.base import Family
from pplbayes.families.gaussian.correlated import CorrelatedGaussian
from pplbayes.families.gaussian.independent import IndependentGaussian
from pplbayes.families.gaussian.prior import GaussianPrior, Prior
from pplbayes.families.gaussian.resolved import ResolvedGaussian, family_name
from pplbayes.families.gaussian.summary import SCATTER, summarise
from pplbayes.families.gaussian.tuning import choose_prior, untuned_prior
from pplbayes.kernels.blocks import Positions, serial_blas

MOST_FEATURES = 2_000
MOST_MATRIX_CELLS = 100_000_000


class Gaussian(Family):
    """Each class is a multivariate normal: x | class ~ Normal(mean[class], covariance[class]).

    Parameters
    ----------
    covariance
        ``"full"`` gives each class its own matrix (quadratic discriminant analysis), ``"tied"`` one matrix
        to all (linear discriminant analysis), ``"diagonal"`` a variance to each class and column (naive
        Bayes), and ``"spherical"`` one variance to each class, as a multiple of each column's own.
    prior
        A ``GaussianPrior``. What it leaves out is set by leave-one-out class log loss.

    Examples
    --------
    >>> import pplbayes as pb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> pb.BayesClassifier(pb.Gaussian("tied"), inference="ml").fit(X, y).score(X, y)
    0.98
    """

    def __init__(self, covariance: str = "full", prior: GaussianPrior | None = None) -> None:
        self.covariance = covariance
        self.prior = prior

    @property
    def name(self) -> str:
        return family_name(self.covariance)

    @serial_blas
    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> ResolvedGaussian:
        self.check_size(len(data.rows.columns), len(data.classes))
        summary = summarise(data, SCATTER[self.covariance])
        scaling = summary.scaling()
        return self.resolve_scaled(data, scaling, summary.order(scaling), needs_prior=needs_prior)

    def resolve_scaled(
        self, data: Labelled, scaling: Scaling, order: Positions, *, needs_prior: bool
    ) -> CorrelatedGaussian | IndependentGaussian:
        """As ``resolve``, with the scales and the order of the features given."""
        settings = self.prior or GaussianPrior()
        is_tuned = np.zeros(len(Prior._fields), dtype=bool)
        if needs_prior and scaling.used.any():
            prior = choose_prior(settings, self.covariance, data, scaling, order)
            tunable = {"mean_strength", "strength"}
            if settings.covariance is None:
                tunable |= {"inflation", "shrinkage"} if self.covariance == "full" else {"inflation"}
            is_tuned[:] = [name in tunable and getattr(settings, name) is None for name in Prior._fields]
        else:
            prior = untuned_prior(self.covariance, len(order))
        return self._type(
            data.rows.columns, data.classes, scaling, self.covariance, prior, order, is_tuned, settings
        )

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> CorrelatedGaussian | IndependentGaussian:
        prior = Prior._make(state[f"prior_{name}"][()] for name in Prior._fields)
        order, is_tuned = state["order"].astype(np.intp), state["is_tuned"].astype(bool)
        settings = self.prior or GaussianPrior()
        return self._type(columns, classes, scaling, self.covariance, prior, order, is_tuned, settings)

    @property
    def _type(self) -> type[CorrelatedGaussian | IndependentGaussian]:
        return IndependentGaussian if SCATTER[self.covariance] == "diagonal" else CorrelatedGaussian

    def check_size(self, n_features: int, n_classes: int) -> None:
        if not isinstance(self.covariance, str) or self.covariance not in SCATTER:
            raise PplbayesError(f"covariance={self.covariance!r} is not one of {listing(SCATTER)}.")
        if not isinstance(self.prior, GaussianPrior | None):
            raise PplbayesError(f"prior must be a pb.GaussianPrior or None, not {type(self.prior).__name__}.")
        if self._type is CorrelatedGaussian and n_features > MOST_FEATURES:
            raise PplbayesError(
                f"A {self.covariance} covariance takes at most {MOST_FEATURES:,} columns, and X has "
                f'{n_features:,}. Use pb.Gaussian("diagonal"), or reduce the columns first (by PCA, say).'
            )
        if self.covariance == "full" and n_classes * n_features**2 > MOST_MATRIX_CELLS:
            raise PplbayesError(
                f"Full covariances for {n_classes:,} classes and {n_features:,} columns hold more than "
                f'{MOST_MATRIX_CELLS:,} numbers. Use pb.Gaussian("tied") or "diagonal", or fewer columns.'
            )
