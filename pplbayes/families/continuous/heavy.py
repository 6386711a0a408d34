"""The heavy-tailed families. Each takes its scales and prior from a Gaussian that sees no wild cells."""

from abc import abstractmethod
from dataclasses import replace
from numbers import Real
from typing import Any

from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.errors import PplbayesError, listing
from pplbayes.families.base import Family, Resolved
from pplbayes.families.continuous.cells import tamed
from pplbayes.families.continuous.correlated import CorrelatedStudent
from pplbayes.families.continuous.laplace import IndependentLaplace
from pplbayes.families.continuous.student import IndependentStudent
from pplbayes.families.gaussian import Gaussian, GaussianPrior
from pplbayes.families.gaussian.resolved import ResolvedGaussian

MOST_DOF = 1000
_USUAL_DOF = 4.0
_MOST_STRENGTH = 4.0  # rows


class HeavyTailed(Family):
    prior: GaussianPrior | None
    dof: float = _USUAL_DOF

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> Resolved:
        model = self._gaussian()
        gaussian = model.resolve(self._typical(data, needs_prior), needs_prior=needs_prior)
        prior, given = gaussian.prior, self.prior or GaussianPrior()
        # A Gaussian meets heavy tails with a strong, wide prior, which here would swamp a model that is right.
        if given.strength is None:
            most = _MOST_STRENGTH + (2 * len(prior.mean) if model.covariance == "full" else 0)
            prior = prior._replace(strength=min(prior.strength, most))
        if given.covariance is None:
            prior = prior._replace(covariance=prior.covariance * min(1.0, self.dof / _USUAL_DOF))
        return self._around(replace(gaussian, prior=prior))

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> Resolved:
        return self._around(self._gaussian().restore(columns, classes, scaling, state))

    def _gaussian(self) -> Gaussian:
        return Gaussian("diagonal", self.prior)

    def _typical(self, data: Labelled, needs_prior: bool) -> Labelled:
        return tamed(data)

    @abstractmethod
    def _around(self, gaussian: ResolvedGaussian) -> Resolved:
        """The family with this Gaussian's scaling and prior."""


class StudentT(HeavyTailed):
    """Heavy tails, so that a few wild values move neither the fit nor the decision much.

    x | class ~ StudentT(dof, location[class], scale[class])

    Parameters
    ----------
    covariance
        ``"diagonal"`` makes the columns independent, and discounts a wild cell. ``"full"`` is the
        multivariate Student-t with a scale matrix for each class, and discounts a wild row.
    dof
        The degrees of freedom, from 1 (Cauchy) to 1,000 (nearly Gaussian).
    prior
        A ``GaussianPrior``, whose ``covariance`` here means the squared scale. What it leaves out is set from
        the training rows.

    Examples
    --------
    >>> import pplbayes as pb
    >>> X, y = [[0.9], [1.0], [1.1], [1.2], [0.8], [1.0], [900.0], [5.0], [6.0], [7.0]], [0] * 7 + [1] * 3
    >>> pb.BayesClassifier(pb.StudentT(), "ml").fit(X, y).params_["location"].values.round(1).ravel()
    array([1., 6.])
    """

    def __init__(
        self, covariance: str = "diagonal", dof: float = 4.0, prior: GaussianPrior | None = None
    ) -> None:
        self.covariance = covariance
        self.dof = dof
        self.prior = prior

    @property
    def name(self) -> str:
        return "student-t-full" if self.covariance == "full" else "student-t"

    def _gaussian(self) -> Gaussian:
        if self.covariance not in (choices := ("diagonal", "full")):
            raise PplbayesError(f"covariance={self.covariance!r} is not one of {listing(choices)}.")
        if not isinstance(self.dof, Real) or not 1 <= float(self.dof) <= MOST_DOF:
            raise PplbayesError(
                f"dof must be a number from 1 to {MOST_DOF:,}, not {self.dof!r}. "
                "For lighter tails use pb.Gaussian()."
            )
        return Gaussian(self.covariance, self.prior)

    def _around(self, gaussian: ResolvedGaussian) -> Resolved:
        if self.covariance == "full":
            return CorrelatedStudent(**vars(gaussian), dof=float(self.dof))
        return IndependentStudent(
            gaussian.columns, gaussian.classes, gaussian.scaling, self.name, gaussian, float(self.dof)
        )


class Cauchy(StudentT):
    """Independent columns with the heaviest tails: p(x) = 1 / (π scale (1 + ((x − location) / scale)²)).

    It is ``StudentT(dof=1)``, and ``prior`` is as there. Far from all classes, only scales tell them apart.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.Cauchy(), "ml").fit([[2], [3], [4], [4], [5], [6]], list("aaabbb"))
    >>> clf.predict_proba([[4], [1e12]]).round(3).tolist()
    [[0.5, 0.5], [0.5, 0.5]]
    """

    covariance, dof = "diagonal", 1.0

    def __init__(self, prior: GaussianPrior | None = None) -> None:
        self.prior = prior

    @property
    def name(self) -> str:
        return "cauchy"


class Laplace(HeavyTailed):
    """Independent columns with exponential tails: p(x) = exp(−|x − location| / scale) / (2 scale).

    Maximum likelihood takes the weighted median, or the midpoint where a whole interval splits the weight in
    half, and the mean distance from it. ``prior`` is as for ``StudentT``.

    Examples
    --------
    >>> import pplbayes as pb
    >>> X, y = [[0], [1], [3], [40], [5], [6], [9]], list("aaaabbb")
    >>> clf = pb.BayesClassifier(pb.Laplace(), "ml").fit(X, y)
    >>> clf.params_["location"].values.round(6).ravel()
    array([2., 6.])
    """

    def __init__(self, prior: GaussianPrior | None = None) -> None:
        self.prior = prior

    @property
    def name(self) -> str:
        return "laplace"

    def _typical(self, data: Labelled, needs_prior: bool) -> Labelled:
        return tamed(data) if needs_prior else data

    def _around(self, gaussian: ResolvedGaussian) -> Resolved:
        return IndependentLaplace(gaussian.columns, gaussian.classes, gaussian.scaling, self.name, gaussian)
