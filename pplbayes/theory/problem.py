"""A classification problem whose densities are known."""

from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pplbayes.decision import Loss, as_loss
from pplbayes.decision.labels import plain, positions
from pplbayes.errors import DataError, PplbayesError, listing
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.theory import bounds, operating
from pplbayes.theory.discriminant import Discriminant, log_ratio_coefficients
from pplbayes.theory.foreign import ForeignRule
from pplbayes.theory.known import KnownClasses, count
from pplbayes.theory.operating import Minimax, NeymanPearson, Roc, Rule
from pplbayes.theory.population import Policy, log_of, zero_one
from pplbayes.theory.results import Bound, Estimate, Rates, Risk, blend

if TYPE_CHECKING:
    from types import ModuleType

    from matplotlib.figure import Figure


class Problem(KnownClasses):
    """Known class densities, and the best that any rule can do with them.

    Parameters
    ----------
    distributions
        ``{label: distribution}``: SciPy distributions, PyMC ``.dist()`` objects, ``pb.Mixture``,
        ``pb.Independent`` or ``pb.Unnormalised``.
    class_prior, loss
        As for ``BayesClassifier``; arrays follow the order of the labels here. By default equal, and 0-1.
    features
        Names for the features. Rows are then DataFrames, matched by name.
    n_samples, random_state
        The size and seed of the sample, where nothing more exact applies.

    Examples
    --------
    >>> from scipy import stats
    >>> problem = Problem({"a": stats.cauchy(3, 1), "b": stats.cauchy(5, 1)})
    >>> problem.boundaries().round(6).tolist(), round(problem.bayes_error().value, 6)
    ([4.0], 0.25)
    """

    def boundaries(self) -> Any:
        """With one feature, the sorted points at which the action changes; between two values if it is discrete.

        With more, the ``discriminant``, or for more than two classes a dict with one for each pair.
        """
        if len(self._population.positions) == 1:
            return self._regions(self._calculator.bayes(self._costs))[0][1:-1]
        if len(self.classes_) == 2:
            return self.discriminant()
        return {pair: self.discriminant(pair) for pair in combinations(plain(self.classes_), 2)}

    def regions(self) -> pd.DataFrame:
        """With one feature, each interval's ``lower`` and ``upper`` end and its ``action`` of least risk."""
        edges, actions = self._regions(self._calculator.bayes(self._costs))
        return pd.DataFrame({"lower": edges[:-1], "upper": edges[1:], "action": self._costs.actions[actions]})

    def discriminant(self, between: Any = None) -> Discriminant:
        """For Gaussians and independent bits: log ``likelihood_ratio`` - log ``threshold``, as coefficients."""
        pair = self._pair(between)
        weights, intercept, matrix = log_ratio_coefficients(self._population, *pair)
        first, second = plain(self.classes_[pair])
        regret = self._costs.costs - self._costs.costs.min(axis=1, keepdims=True)
        others = np.delete(regret, pair, axis=0)[:, np.isin(self._costs.action_class, pair)]
        if others.size and np.ptp(others, axis=1).any():
            raise PplbayesError(
                f"Under this loss the choice between {first!r} and {second!r} also depends on the other "
                "classes, so their boundary has no coefficients. See plot_regions() or decide()."
            )
        log_threshold = float(log_of(self.threshold_between(first, second)))
        return Discriminant(first, second, weights, intercept - log_threshold, matrix)

    def bayes_error(self) -> Risk:
        """The least probability of a wrong class: ∫ (1 - max P(class | x)) p(x) dx, whatever the loss."""
        loss = as_loss(None, self.classes_)
        return self._risk(self._calculator.rates(self._calculator.bayes(loss)), loss)

    def bayes_risk(self) -> Risk:
        """The least expected loss: ∫ min R(action | x) p(x) dx."""
        return self._risk(self._calculator.rates(self._calculator.bayes(self._costs)), self._costs)

    def error_of(self, rule: Any) -> Risk:
        """The true error rate of a fitted classifier, or of a function from rows (row, feature) to labels."""
        return self._risk_of(rule, as_loss(None, self.classes_))

    def risk_of(self, rule: Any) -> Risk:
        """A rule's true expected loss. A classifier acts by its own loss and prior, and pays by the problem's."""
        return self._risk_of(rule, self._costs)

    def bhattacharyya_bound(self) -> Bound:
        """Bayes error ≤ Σ over pairs of classes sqrt(P(a) P(b)) ∫ sqrt(p(x | a) p(x | b)) dx."""
        return self.chernoff_bound(0.5)

    def chernoff_bound(self, exponent: float | None = None) -> Bound:
        """Bayes error ≤ Σ over pairs ∫ (P(a) p(x | a)) ** s (P(b) p(x | b)) ** (1 - s) dx, at the best s."""
        if exponent is not None:
            exponent = _share("The exponent", exponent)
        return bounds.bound(self._calculator.overlaps, self.classes_, self._prior, exponent)

    def roc(self, positive: Any = None, n_points: int = 100) -> Roc:
        """The best detection rate of ``positive`` (by default the second class) at each false-alarm rate."""
        label = self._positive(positive, "A ROC curve")
        table, area = operating.roc(self._calculator, label, count("n_points", n_points, 3))
        return Roc(table, area, plain(self.classes_)[label])

    def neyman_pearson(self, false_alarm: float, positive: Any = None) -> NeymanPearson:
        """The rule that detects ``positive`` most often among those with at most this false-alarm rate."""
        label, level = self._positive(positive, "The Neyman-Pearson rule"), _share("false_alarm", false_alarm)
        side, alarm, hit = 2 * label - 1, np.zeros((2, 2)), np.zeros((2, 2))
        alarm[1 - label, label] = hit[label, label] = 1
        log_odds, mix = operating.balance(
            self._calculator, zero_one(2), lambda table: side * (table[1 - label, label] - level)
        )
        rates = mix.rates(self._calculator)
        return NeymanPearson(
            *(self._population, mix, self.classes_, self._table(rates, self.classes_)),
            positive=plain(self.classes_)[label],
            log_threshold=side * log_odds,
            tie_probability=float(mix.weights[1 - label]) if len(mix.weights) > 1 else 0.0,
            false_alarm=rates.expectation(alarm),
            detection=rates.expectation(hit),
        )

    def minimax(self) -> Minimax:
        """The rule whose expected loss is least under the class prior that is worst for it."""
        costs, actions = self._costs.costs, self._costs.actions
        prior, mix, gap = operating.least_favourable(self._calculator, costs)
        rates = mix.rates(self._calculator)
        each = [rates.expectation(own[:, None] * costs) for own in np.eye(len(costs))]
        risk = Estimate(max(own.value for own in each), max(own.error for own in each) + gap, rates.method)
        shares = pd.Series(prior, self.class_prior.index, name="prior")
        return Minimax(self._population, mix, actions, self._table(rates, actions), shares, risk)

    def error_reject(self, reject_costs: Any = None) -> pd.DataFrame:
        """For each cost of rejecting, under the 0-1 loss, the shares of rows rejected and wrongly classified."""
        if reject_costs is None:
            reject_costs = np.linspace(1, 0, 41) ** 1.5 * (1 - 1 / len(self.classes_))
        costs = np.array([_share("A reject cost", cost) for cost in np.ravel(reject_costs).tolist()])
        return operating.error_reject(self._calculator, costs)

    def plot_densities(self, limits: Any = None) -> "Figure":
        """One feature: P(class) p(x | class), with the areas that get another action shaded."""
        return _plots().densities(self, limits)

    def plot_posteriors(self, limits: Any = None) -> "Figure":
        """One feature: P(class | x)."""
        return _plots().posteriors(self, limits)

    def plot_likelihood_ratio(self, limits: Any = None, between: Any = None) -> "Figure":
        """One feature: the ratio with its threshold."""
        return _plots().likelihood_ratio(self, limits, self._pair(between))

    def plot_regions(self, limits: Any = None, features: Any = None) -> "Figure":
        """The action of least risk over two ``features`` (by default the first), with any others missing."""
        return _plots().regions(self, limits, features)

    def plot_chernoff(self) -> "Figure":
        """The Chernoff bound against its exponent, with the Bhattacharyya bound and the Bayes error."""
        return _plots().chernoff(self)

    def plot_roc(self, positive: Any = None) -> "Figure":
        """The ROC curve, with the point at which the Bayes rule works."""
        return _plots().roc(self, self.roc(positive))

    def plot_error_reject(self) -> "Figure":
        """The error against the share of rows rejected."""
        return _plots().error_reject(self.error_reject())

    def _regions(self, policy: Policy) -> tuple[Floats, Positions]:
        if line := self._calculator.line:
            return line.regions(policy)
        if len(self._population.positions) > 1 or (points := self._calculator.listed) is None:
            raise PplbayesError(
                f"Intervals need one feature, and there are {len(self._population.positions)}. "
                "See discriminant() or plot_regions()."
            )
        values, actions = points.values, policy.choose(points.log_density)
        changes = np.flatnonzero(np.diff(actions))
        inner = (values[changes] + values[changes + 1]) / 2
        return np.concatenate([[-np.inf], inner, [np.inf]]), actions[np.append(0, changes + 1)]

    def _risk_of(self, rule: Any, loss: Loss) -> Risk:
        values, best = self._prior[:, None] * loss.costs, self._calculator.bayes(loss)
        if not isinstance(rule, Rule):
            foreign = ForeignRule(rule, self._population, loss)
            return self._risk(self._calculator.rates_of(foreign, best, values), loss)
        where = positions(plain(rule.actions), plain(loss.actions))
        if (where < 0).any():
            raise DataError(
                f"The rule may choose {listing(rule.actions[where < 0])}, which has no cost here."
            )
        if rule.population is self._population:
            rates = rule.mix.rates(self._calculator)
            return self._risk(rates._replace(batches=rates.batches @ np.eye(len(loss.actions))[where]), loss)
        parts = [ForeignRule(rule.following(policy), self._population, loss) for policy in rule.mix.policies]
        each = [self._calculator.rates_of(part, best, values) for part in parts]
        return self._risk(blend(each, rule.mix.weights), loss)

    def _risk(self, rates: Rates, loss: Loss) -> Risk:
        found = rates.expectation(self._prior[:, None] * loss.costs)
        return Risk(found.value, found.error, found.method, self._table(rates, loss.actions))

    def _table(self, rates: Rates, actions: Any) -> pd.DataFrame:
        return pd.DataFrame(
            rates.table, pd.Index(self.classes_, name="true"), pd.Index(actions, name="action")
        )

    def _positive(self, label: Any, purpose: str) -> int:
        self._need_two_classes(purpose, " Join the others into one with pb.Mixture.")
        return 1 if label is None else self._position(label, "positive")


def _share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise PplbayesError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def _plots() -> "ModuleType":
    from pplbayes.theory import plots  # Matplotlib is slow to import

    return plots
