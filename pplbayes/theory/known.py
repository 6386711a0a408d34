"""Classes whose densities are known, and the decisions on rows that follow."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.data.seeds import as_seed
from pplbayes.decision import Joint, Loss, as_class_prior, as_loss
from pplbayes.decision.labels import plain, positions, refuse_unknown
from pplbayes.errors import DataError, ModelError, PplbayesError, listing
from pplbayes.kernels.blocks import Floats
from pplbayes.theory.calculator import Calculator
from pplbayes.theory.distributions import Unnormalised, check_alike, named_density
from pplbayes.theory.population import Population, log_of

N_SAMPLES = 1 << 17


class KnownClasses:
    """The part of ``Problem`` that takes in the densities and decides on rows."""

    def __init__(
        self,
        distributions: Mapping[Any, Any] | Population,
        class_prior: Any = None,
        loss: Any = None,
        *,
        features: Sequence[str] | None = None,
        n_samples: int = N_SAMPLES,
        random_state: Any = 0,
    ) -> None:
        if not isinstance(distributions, Population):
            distributions = _population(distributions, features)
        self._population = distributions
        classes = self._population.classes
        uniform = np.full(len(classes), 1 / len(classes))
        self._prior = uniform if class_prior is None else as_class_prior(class_prior, classes)
        self._costs, self._has_loss = as_loss(loss, classes), loss is not None
        if self._costs.per_row:
            raise DataError(
                "A problem has no rows, so its loss must be one matrix. Give row costs to decide()."
            )
        self._seed = as_seed(random_state)
        self._calculator = Calculator(
            self._population, self._prior, count("n_samples", n_samples), self._seed
        )

    @property
    def population(self) -> Population:
        return self._population

    @property
    def calculator(self) -> Calculator:
        return self._calculator

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order given. Arrays of priors, costs and probabilities follow it."""
        return self._population.classes

    @property
    def class_prior(self) -> pd.Series:
        return pd.Series(self._prior, pd.Index(self.classes_, name="label"), name="prior", copy=True)

    @property
    def loss(self) -> Loss | None:
        return self._costs if self._has_loss else None

    @property
    def costs(self) -> Loss:
        """The loss, which is 0-1 if none was given."""
        return self._costs

    @property
    def constants(self) -> dict[Any, float]:
        """The normalising constant of each class that was given as ``pb.Unnormalised``."""
        each = zip(plain(self.classes_), self._population.densities, strict=True)
        return {label: density.constant for label, density in each if isinstance(density, Unnormalised)}

    def predict_joint(self, X: Any, *, class_prior: Any = None) -> Joint:
        log_density = self._population.log_density(self._population.read(X))
        index = X.index if isinstance(X, pd.DataFrame) else None
        return Joint(log_density, log_of(self._prior), self.classes_, index).with_prior(class_prior)

    def predict_proba(self, X: Any) -> Floats:
        """P(class | row), of shape (row, class). NaN marks a missing feature, which is integrated out."""
        return self.predict_joint(X).proba

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class of least risk, or the most probable one if some action is not a class."""
        return self.predict_joint(X).predict(self.loss)

    def decide(
        self, X: Any, loss: Any = None, reject_cost: float | None = None, class_prior: Any = None
    ) -> pd.DataFrame:
        """Each row's ``action`` of least risk, its ``risk`` and every ``risk_<action>``."""
        joint = self.predict_joint(X, class_prior=class_prior)
        return joint.decide(self.loss if loss is None else loss, reject_cost)

    def likelihood_ratio(self, X: Any, between: Any = None, *, log: bool = False) -> Floats:
        """p(row | first) / p(row | second), which is NaN where both are 0. ``between`` names the two."""
        first, second = self.predict_joint(X).log_density[:, self._pair(between)].T
        with np.errstate(invalid="ignore", over="ignore"):
            return first - second if log else np.exp(first - second)

    @property
    def threshold(self) -> float:
        """Decide the first of two classes if ``likelihood_ratio`` exceeds this."""
        self._need_two_classes("A single threshold", " Use threshold_between(first, second).")
        if len(self._costs.actions) > 2:
            raise PplbayesError(
                "With a third action there is no single threshold. See regions() or decide()."
            )
        return self.threshold_between(*self.classes_)

    def threshold_between(self, first: Any, second: Any) -> float:
        """P(second) regret[second] / (P(first) regret[first]), where regret is the extra cost of the other."""
        pair = self._pair((first, second))
        actions = positions(pair.tolist(), self._costs.action_class.tolist())
        if (actions < 0).any():
            raise PplbayesError(
                f"A threshold needs {listing(self.classes_[pair])} to be actions of the loss."
            )
        costs = self._costs.costs[np.ix_(pair, actions)]
        regret = np.diag(costs[:, ::-1]) - np.diag(costs)
        if (regret < 0).any() or not regret.any():
            raise PplbayesError(
                "Under this loss a mistake costs no more than the right answer, so a higher ratio is no reason "
                "to choose the first class. Check that the true class is the row."
            )
        stakes = self._prior[pair] * regret
        return float(stakes[1] / stakes[0]) if stakes[0] else np.inf

    def sample(self, n: int = 1, random_state: Any = None) -> tuple[Any, NDArray[Any]]:
        """``n`` independent rows and their labels; by default with the problem's own seed."""
        rng = np.random.default_rng(self._seed if random_state is None else as_seed(random_state))
        return self.sample_of(rng.choice(len(self._prior), count("n", n), p=self._prior), rng)

    def sample_of(self, y: NDArray[np.intp], rng: np.random.Generator) -> tuple[Any, NDArray[Any]]:
        """A row from each of the classes at the positions ``y``."""
        x = np.empty((len(y), len(self._population.positions)))
        for label in np.unique(y):
            x[y == label] = self._population.densities[label].sample(int((y == label).sum()), rng)
        return self._population.show(x), self.classes_[y]

    def __repr__(self) -> str:
        size = len(self._population.columns)
        return f"Problem(classes {listing(self.classes_)}; {size} feature{'s' * (size != 1)})"

    def _pair(self, between: Any) -> NDArray[np.intp]:
        if between is None:
            self._need_two_classes("A ratio", " Name two with between=(first, second).")
            return np.arange(2)
        if not isinstance(between, tuple | list) or len(between) != 2 or between[0] == between[1]:
            raise DataError(f"between must be two of the classes {listing(self.classes_)}, not {between!r}.")
        return np.array([self._position(label, "between") for label in between])

    def _position(self, label: Any, owner: str) -> int:
        refuse_unknown(plain([label]), plain(self.classes_), owner)
        return int(positions(plain([label]), plain(self.classes_))[0])

    def _need_two_classes(self, purpose: str, advice: str = "") -> None:
        if len(self.classes_) != 2:
            raise PplbayesError(f"{purpose} needs two classes, and there are {len(self.classes_)}.{advice}")


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PplbayesError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _population(distributions: Any, features: Sequence[str] | None) -> Population:
    if not isinstance(distributions, Mapping) or len(distributions) < 2:
        raise ModelError(
            'A problem takes two or more classes as {label: distribution}, such as {"noise": stats.norm(0, 1), '
            '"signal": stats.norm(2, 1)}.'
        )
    labels = plain(distributions)
    densities = [named_density(*pair) for pair in zip(labels, distributions.values(), strict=True)]
    check_alike({f"the class {label!r}": one for label, one in zip(labels, densities, strict=True)})
    is_uniform = len(set(map(type, labels))) == 1 and isinstance(labels[0], str | int | float)
    classes = np.array(labels) if is_uniform else np.fromiter(labels, dtype=object)
    size = densities[0].n_features
    names = tuple(f"x{j + 1}" for j in range(size)) if size > 1 else ("x",)
    if features is not None:
        names = (features,) if isinstance(features, str) else tuple(map(str, features))
        if not len(names) == len(set(names)) == size:
            raise DataError(f"features must be {size} different names, not {listing(names)}.")
    return Population(densities, classes, names, np.arange(size), np.zeros(size), features is not None)
