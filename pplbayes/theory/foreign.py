"""Rules that come from outside a problem: fitted classifiers, and plain functions."""

from typing import Any

import numpy as np
import pandas as pd

from pplbayes.data.spelling import suggestion
from pplbayes.decision import Loss, as_loss
from pplbayes.decision.labels import plain, positions
from pplbayes.errors import DataError, PplbayesError, listing
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.theory.elliptical import Elliptical
from pplbayes.theory.population import Policy, Population, log_of, zero_one
from pplbayes.theory.quadratic import GaussianPair, Quadratic

_TRIAL_ROWS = 256


class ForeignRule:
    """A rule's answers as positions among the ``actions`` of a loss."""

    def __init__(self, rule: Any, population: Population, loss: Loss) -> None:
        if isinstance(rule, type) or not (hasattr(rule, "predict") or callable(rule)):
            raise PplbayesError(f"A rule is a fitted classifier or a function of the rows, not {rule!r}.")
        self._rule, self._population, self.actions = rule, population, plain(loss.actions)
        # predict() gives only classes; a rule with a loss of its own can also take the other actions.
        has_own_loss = hasattr(rule, "decide") and getattr(rule, "loss", None) is not None
        self._decides = has_own_loss and bool((loss.action_class < 0).any())
        leaves = rule.fit_.leaves if hasattr(rule, "fit_") else []
        self.is_costly = any(leaf.size > 1 for _, leaf in leaves)

    def choose(self, x: Floats) -> Positions:
        rule, X = self._rule, self._rows(x)
        if hasattr(rule, "predict_joint"):  # this way raises no warnings about rows that the user never saw
            joint = rule.predict_joint(X, **({"correct": False} if self.is_costly else {}))
            answers = joint.decide(rule.loss)["action"] if self._decides else joint.predict(rule.loss)
        else:
            answers = rule.predict(X) if hasattr(rule, "predict") else rule(X)
        if np.size(answers) != len(x):
            raise DataError(
                f"The rule gave {np.size(answers)} answers for {len(x)} rows. It gets an array of shape "
                "(rows, features) and must return one action for each row, as np.where does."
            )
        codes, seen = pd.factorize(np.ravel(answers), use_na_sentinel=False)
        found = positions(plain(seen), self.actions)
        if (found < 0).any():
            unknown = plain(seen[found < 0])
            raise DataError(
                f"The rule chose {listing(unknown)}, but the actions are {listing(self.actions, 12)}."
                f"{suggestion(unknown[0], self.actions)}"
            )
        return found[codes]

    def _rows(self, x: Floats) -> Any:
        X, names = self._population.show(x), getattr(self._rule, "feature_names_in_", None)
        if names is not None and not self._population.named and len(names) == X.shape[1]:
            return pd.DataFrame(X, columns=names)
        return X

    def as_threshold(self, normals: list[Elliptical]) -> tuple[Quadratic, Policy] | None:
        """The rule as thresholds on a quadratic, if it says that it is one and trial rows bear that out."""
        rule, population = self._rule, self._population
        if len(getattr(rule, "classes_", ())) != 2 or len(population.positions) != len(population.columns):
            return None
        if (claim := self._gaussian_claim() or self._linear_claim()) is None:
            return None
        log_ratio, log_weights, loss = claim
        where = positions(plain(loss.actions), self.actions)
        if (where < 0).any() or len(log_ratio.weights) != len(population.columns):
            return None
        costs = np.full((2, len(self.actions)), loss.costs.max() + 1)
        costs[:, where] = loss.costs
        policy, rng = Policy(log_weights, costs), np.random.default_rng(0)
        x = np.vstack([normal.sample(_TRIAL_ROWS, rng) for normal in normals])
        claimed = policy.choose(np.column_stack([np.zeros(len(x)), log_ratio(x)]))
        return (log_ratio, policy) if np.array_equal(claimed, self.choose(x)) else None

    def _gaussian_claim(self) -> tuple[Quadratic, Floats, Loss] | None:
        rule = self._rule
        fit = getattr(rule, "fit_", None)
        if getattr(fit, "calibration", None) is not None or getattr(fit, "method", None) == "posterior":
            return None
        problem = rule.to_problem() if hasattr(rule, "to_problem") else rule
        if not hasattr(problem, "population") or not (normals := problem.population.normals):
            return None
        is_own = self._decides or (problem.loss is not None and (problem.costs.action_class >= 0).all())
        loss = problem.costs if is_own else as_loss(None, problem.classes_)
        return GaussianPair(*normals[::-1]).log_ratio(), log_of(problem.class_prior.to_numpy()), loss

    def _linear_claim(self) -> tuple[Quadratic, Floats, Loss] | None:
        weights = getattr(self._rule, "coef_", None)
        if not isinstance(weights, np.ndarray) or hasattr(self._rule, "predict_joint"):
            return None
        weights, intercept = weights.ravel(), float(np.ravel(getattr(self._rule, "intercept_", 0.0))[0])
        line = Quadratic(np.zeros((len(weights), len(weights))), weights, intercept, np.zeros(len(weights)))
        return line, np.zeros(2), as_loss(zero_one(2), self._rule.classes_)
