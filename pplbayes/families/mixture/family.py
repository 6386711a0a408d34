"""The settings of a Gaussian mixture, and the choices that it makes from the data."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.errors import PplbayesError
from pplbayes.families.base import Family, Resolved
from pplbayes.families.gaussian import Gaussian, GaussianPrior
from pplbayes.families.gaussian.held_out import HeldOut
from pplbayes.families.gaussian.summary import summarise
from pplbayes.families.mixture.resolved import ResolvedMixture, family_name
from pplbayes.families.mixture.selection import pilot_fit, pilot_rows
from pplbayes.kernels.blocks import Positions, serial_blas

MOST_COMPONENTS = 256


class GaussianMixture(Family):
    """Each class is a mixture: p(x | class) = Σ weight[k] · Normal(x | mean[k], covariance[k]).

    Parameters
    ----------
    n_components
        The number of components in every class, or ``"auto"`` to choose each class's own by BIC.
    covariance
        ``"full"``, ``"diagonal"`` or ``"spherical"`` as for ``Gaussian``, for each component; or ``"tied"``,
        for one matrix that the components of a class share.
    prior
        A ``GaussianPrior`` for every component. What it leaves out is set from a pilot fit's components.
        A class's weights are uniform a priori.

    Examples
    --------
    >>> import numpy as np, pplbayes as pb
    >>> X = np.random.default_rng(0).normal(np.repeat([-4, 4, 0, 0], 50))[:, None]
    >>> clf = pb.BayesClassifier(pb.GaussianMixture(), "mode").fit(X, np.repeat(["outer", "inner"], 100))
    >>> clf.predict([[-4], [0], [4]]).tolist()
    ['outer', 'inner', 'outer']
    >>> clf.params_["weight"].round(1).values.tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """

    def __init__(
        self, n_components: int | str = "auto", covariance: str = "full", prior: GaussianPrior | None = None
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.prior = prior

    @property
    def name(self) -> str:
        return family_name(self.covariance)

    @serial_blas
    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> Resolved:
        fixed, columns, n_classes = self._fixed_size(), data.rows.columns, len(data.classes)
        model = Gaussian(self.covariance, self.prior)
        model.check_size(len(columns), n_classes * (fixed or 1))
        summary = summarise(data, "diagonal")
        scaling = summary.scaling()
        order = summary.order(scaling)
        gaussian = model.resolve_scaled(data, scaling, order, needs_prior=False)
        if not scaling.used.any():
            return gaussian
        sizes, by_component = np.full(n_classes, fixed), data
        if fixed is None or (needs_prior and fixed > 1):
            rows = [
                pilot_rows(gaussian, data.take(data.y == label), fixed or 1) for label in range(n_classes)
            ]
            counts, groups = zip(*(pilot_fit(gaussian, own, fixed) for own in rows), strict=True)
            sizes = np.array(counts)
            if sizes.max() > 1:
                by_component = _by_component(rows, groups, scaling, columns)
        if needs_prior:
            # Unlike tied classes, tied components have a matrix for each class to fit.
            tuner = Gaussian("full", self.prior) if self.covariance == "tied" else model
            tuned = tuner.resolve_scaled(by_component, scaling, order, needs_prior=True)
            gaussian = replace(tuned, classes=data.classes, covariance=self.covariance)
        return ResolvedMixture(columns, data.classes, scaling, gaussian, sizes, fixed is None)

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> Resolved:
        gaussian = Gaussian(self.covariance, self.prior).restore(columns, classes, scaling, state)
        if not scaling.used.any():
            return gaussian
        sizes = state["sizes"].astype(np.intp)
        return ResolvedMixture(columns, classes, scaling, gaussian, sizes, self._fixed_size() is None)

    def _fixed_size(self) -> int | None:
        given: Any = self.n_components
        if isinstance(given, str) and given == "auto":
            return None
        if (
            isinstance(given, bool)
            or not isinstance(given, Integral)
            or not 1 <= int(given) <= MOST_COMPONENTS
        ):
            raise PplbayesError(
                f'n_components must be "auto" or a whole number from 1 to {MOST_COMPONENTS}, not {given!r}.'
            )
        return int(given)


def _by_component(
    rows: list[HeldOut], groups: tuple[Positions, ...], scaling: Scaling, columns: tuple[str, ...]
) -> Labelled:
    """The pilot's rows, with each component as a class of its own."""
    keys = np.concatenate([label * MOST_COMPONENTS + own for label, own in enumerate(groups)])
    components, y = np.unique(keys, return_inverse=True)
    values, _, weights = map(np.concatenate, zip(*rows, strict=True))
    return Labelled(Table(scaling.undo(values), columns), y, weights, components)
