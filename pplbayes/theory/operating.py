"""Rules and curves that do without a class prior or a loss: Neyman-Pearson, minimax, ROC, error-reject."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq, linprog

from pplbayes.data.seeds import as_seed
from pplbayes.decision import REJECT
from pplbayes.kernels.blocks import Floats
from pplbayes.theory.calculator import Calculator
from pplbayes.theory.population import Policy, Population, log_of, zero_one
from pplbayes.theory.results import Estimate, Rates, blend

_FARTHEST_LOG_ODDS = 4.0**20
_SMALLEST_JUMP = 1e-7
_MOST_ROUNDS = 200
_CURVE_GAP = 1e-9


@dataclass(frozen=True, eq=False)
class Mix:
    """Following each of some Bayes rules with a given probability."""

    policies: list[Policy]
    weights: Floats

    def rates(self, calculator: Calculator) -> Rates:
        return blend([calculator.rates(policy) for policy in self.policies], self.weights)


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """A rule that may have to toss a coin where likelihood ratios tie. ``table`` is P(action | class)."""

    population: Population
    mix: Mix
    actions: NDArray[Any]
    table: pd.DataFrame

    def action_proba(self, X: Any) -> pd.DataFrame:
        """The probability with which each row gets each action."""
        log_density, each = self.population.log_density(self.population.read(X)), np.eye(len(self.actions))
        chosen = [each[policy.choose(log_density)] for policy in self.mix.policies]
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(np.tensordot(self.mix.weights, chosen, axes=1), index, self.table.columns)

    def predict(self, X: Any, random_state: Any = None) -> NDArray[Any]:
        """Each row's action, drawn from ``action_proba``."""
        below = self.action_proba(X).to_numpy().cumsum(axis=1)
        tosses = np.random.default_rng(as_seed(random_state)).random((len(below), 1))
        return self.actions[(tosses * below[:, -1:] < below).argmax(axis=1)]

    def following(self, policy: Policy) -> Callable[[Any], NDArray[Any]]:
        """One of the rules between which the coin chooses, as a function of the rows."""
        return lambda X: self.actions[policy.choose(self.population.log_density(self.population.read(X)))]


@dataclass(frozen=True, eq=False, repr=False)
class NeymanPearson(Rule):
    """Say ``positive`` if p(x | positive) / p(x | other) exceeds ``threshold``; at it, with ``tie_probability``."""

    positive: Any
    log_threshold: float
    tie_probability: float
    false_alarm: Estimate
    detection: Estimate

    @property
    def threshold(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_threshold))

    def __repr__(self) -> str:
        tie = f" (at it, with probability {self.tie_probability:.6g})" if self.tie_probability else ""
        is_extreme = 700 < abs(self.log_threshold) < np.inf
        threshold = f"exp({self.log_threshold:.6g})" if is_extreme else f"{self.threshold:.6g}"
        return (
            f"Say {self.positive!r} if its likelihood ratio exceeds {threshold}{tie}: "
            f"false alarms {self.false_alarm:.6g}, detections {self.detection!r}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Minimax(Rule):
    """The Bayes rule for the least favourable ``class_prior``. Under no prior does it exceed ``risk``."""

    class_prior: pd.Series
    risk: Estimate

    def __repr__(self) -> str:
        shares = ", ".join(f"{label!r}: {share:.4g}" for label, share in self.class_prior.items())
        return f"Minimax risk {self.risk!r}, at the class prior {{{shares}}}"


def tilted(log_odds: float, costs: Floats) -> Policy:
    """The Bayes rule for prior odds of the first class against the second."""
    return Policy(np.array([min(log_odds, 0.0), min(-log_odds, 0.0)]), costs)


def balance(calculator: Calculator, costs: Floats, excess: Callable[[Floats], float]) -> tuple[float, Mix]:
    """The log odds at which ``excess`` of the table falls through 0, and the rule that makes it exactly 0."""

    def at(log_odds: float) -> float:
        return excess(calculator.rates(tilted(log_odds, costs)).table)

    side = float(np.sign(at(0.0)))
    if not side:
        return 0.0, Mix([tilted(0.0, costs)], np.ones(1))
    near, far = 0.0, side
    while (at(far) > 0) == (side > 0):
        if abs(far) >= _FARTHEST_LOG_ODDS:
            return side * np.inf, Mix([tilted(far, costs)], np.ones(1))
        near, far = far, 4 * far
    root = brentq(lambda log_odds: at(log_odds) or -1e-300, near, far, xtol=1e-12, maxiter=500)
    margin = 1e-10 * (1 + abs(root))
    before, after = at(root - margin), at(root + margin)
    if before - after < _SMALLEST_JUMP * min(1.0, abs(at(near)) + abs(at(far))):
        return root, Mix([tilted(root, costs)], np.ones(1))
    share = float(np.clip(-after / (before - after), 0, 1))
    return root, Mix(
        [tilted(root - margin, costs), tilted(root + margin, costs)], np.array([share, 1 - share])
    )


def least_favourable(calculator: Calculator, costs: Floats) -> tuple[Floats, Mix, float]:
    """The prior of greatest Bayes risk, the minimax rule, and how far its worst risk lies above that Bayes risk."""
    n_classes, unit = len(costs), np.ptp(costs) or 1.0
    if n_classes == 2:
        log_odds, mix = balance(
            calculator, costs, lambda table: float((table[0] @ costs[0] - table[1] @ costs[1]) / unit)
        )
        return np.exp(-np.logaddexp(0, [-log_odds, log_odds])), mix, 0.0
    # A game against nature, solved on a growing set of rules: each is the best reply to nature's last prior.
    prior = best = np.full(n_classes, 1 / n_classes)
    policies, risks, floor = [], [], -np.inf
    for _ in range(_MOST_ROUNDS):
        policies.append(Policy(log_of(np.maximum(prior, 1e-12)), costs))
        rates = calculator.rates(policies[-1])
        risks.append((rates.table * costs).sum(axis=1) / unit)
        if prior @ risks[-1] > floor:
            floor, best = prior @ risks[-1], prior
        game = linprog(
            np.append(np.zeros(len(risks)), 1),
            np.column_stack([np.transpose(risks), -np.ones(n_classes)]),
            np.zeros(n_classes),
            [[1] * len(risks) + [0]],
            [1],
            [(0, None)] * len(risks) + [(None, None)],
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if game.fun - floor < 1e-9 + rates.slack.min() / 10:
            break
        reply = (-game.ineqlin.marginals).clip(0)
        prior = reply if len(risks) % 3 == 0 else (reply + best) / 2  # damping calms the zigzag
    used = np.flatnonzero(game.x[:-1] > 0)
    mix = Mix([policies[position] for position in used], game.x[used] / game.x[used].sum())
    return best, mix, max(game.fun - floor, 0.0) * unit


@dataclass(frozen=True, eq=False)
class Roc:
    """``table`` has the best ``detection`` rate for each ``false_alarm`` rate; between rows, toss a coin."""

    table: pd.DataFrame
    area: Estimate
    positive: Any


def roc(calculator: Calculator, positive: int, n_points: int) -> tuple[pd.DataFrame, Estimate]:
    """The curve is concave, and the threshold is its slope: a chord's slope finds the point farthest above it."""
    costs, found = zero_one(2), {}

    def point(log_threshold: float) -> tuple[float, float, float]:
        rates = calculator.rates(tilted(log_threshold if positive else -log_threshold, costs))
        found[log_threshold] = rates
        return rates.table[1 - positive, positive], rates.table[positive, positive], log_threshold

    def gap(left: tuple[float, ...], right: tuple[float, ...]) -> float:
        """The area between a chord and the tangents at its ends."""
        width, height = right[0] - left[0], right[1] - left[1]
        if min(width, height) <= 0:
            return 0.0
        slope = np.log(height) - np.log(width)
        flat, steep = np.exp(np.minimum([right[2] - slope, slope - left[2]], -1e-15))
        return width * height / 2 * (1 - flat) * (1 - steep) / (1 - flat * steep)

    curve = [(0.0, 0.0, np.inf), (1.0, 1.0, -np.inf)]
    chords = [(-0.5, curve[0], curve[1])]
    while chords and len(curve) < n_points and -chords[0][0] > _CURVE_GAP:
        _, left, right = heapq.heappop(chords)
        width, height = right[0] - left[0], right[1] - left[1]
        middle = point(float(np.log(height) - np.log(width)))
        if (middle[1] - left[1]) * width - (middle[0] - left[0]) * height > 1e-14:
            curve.append(middle)
            for ends in ((left, middle), (middle, right)):
                heapq.heappush(chords, (-gap(*ends), *ends))
    false_alarm, detection, log_threshold = np.array(sorted(curve, key=lambda row: -row[2])).T
    errors = [rates.expectation(costs) for rates in found.values()]
    unknown = -sum(chord[0] for chord in chords)
    # A parabola fills two thirds of the triangle between its chord and its tangents.
    area = np.trapezoid(detection, false_alarm) + 2 / 3 * unknown
    with np.errstate(over="ignore"):
        columns = {"false_alarm": false_alarm, "detection": detection, "threshold": np.exp(log_threshold)}
    error = 2 / 3 * unknown + max(own.error for own in errors)
    return pd.DataFrame(columns), Estimate(float(area), float(error), errors[0].method)


def error_reject(calculator: Calculator, reject_costs: Floats) -> pd.DataFrame:
    """Chow's rule for each cost: reject where the largest class probability is below 1 - cost."""
    prior, rows = calculator.prior, []
    wrong = np.column_stack([zero_one(len(prior)), np.zeros(len(prior))])
    rejected = np.zeros_like(wrong)
    rejected[:, -1] = 1
    for cost in reject_costs:
        rates = calculator.rates(Policy(log_of(prior), wrong + cost * rejected))
        reject, error = (rates.expectation(prior[:, None] * values) for values in (rejected, wrong))
        accepted = prior @ rates.table[:, :-1].sum(axis=1)
        among_accepted = error.value / accepted if accepted > 0 else np.nan
        rows.append(
            (cost, reject.value, error.value, among_accepted, max(reject.error, error.error), error.method)
        )
    names = ["reject_cost", REJECT, "error", "error_if_accepted", "numerical_error", "method"]
    return pd.DataFrame(rows, columns=names)
