"""Picking the most exact way to integrate over a population."""

from functools import cached_property
from itertools import combinations

import numpy as np

from pplbayes.decision import Loss
from pplbayes.kernels.blocks import Floats
from pplbayes.theory import points
from pplbayes.theory.bounds import Overlap, exact_overlap, overlap_on
from pplbayes.theory.density import is_line
from pplbayes.theory.foreign import ForeignRule
from pplbayes.theory.line import Line
from pplbayes.theory.points import Points
from pplbayes.theory.population import Policy, Population, log_of
from pplbayes.theory.quadratic import GaussianPair, rates_by_threshold
from pplbayes.theory.results import ROUNDING, Rates

_COSTLY_SAMPLES = 4096


class Calculator:
    """Keeps the grids and samples that one population's results share."""

    def __init__(self, population: Population, prior: Floats, n_samples: int, seed: int) -> None:
        self.population, self.prior, self.n_samples, self.seed = population, prior, n_samples, seed

    def __reduce__(self) -> tuple[type, tuple[Population, Floats, int, int]]:
        """Without what it keeps, which is large and quick to make again."""
        return type(self), (self.population, self.prior, self.n_samples, self.seed)

    @cached_property
    def line(self) -> Line | None:
        return Line(self.population) if is_line(self.population.densities[0]) else None

    @cached_property
    def exact(self) -> Line | GaussianPair | Points | None:
        """What integrates Bayes rules without sampling, if anything does."""
        if self.line:
            return self.line
        if len(self.population.classes) == 2 and (normals := self.population.normals):
            return GaussianPair(*normals)
        return points.merged(self.population) or self.listed

    @cached_property
    def listed(self) -> Points | None:
        return points.listed(self.population.densities, self.population)

    @cached_property
    def sampled(self) -> Points:
        return points.sampled(self.population, self.prior, self.n_samples, self.seed)

    @cached_property
    def _few_sampled(self) -> Points:
        return points.sampled(self.population, self.prior, min(self.n_samples, _COSTLY_SAMPLES), self.seed)

    def bayes(self, loss: Loss) -> Policy:
        return Policy(log_of(self.prior), loss.costs)

    def rates(self, policy: Policy) -> Rates:
        return (self.exact or self.sampled).rates(policy)

    def rates_of(self, rule: ForeignRule, bayes: Policy, values: Floats) -> Rates:
        """``values`` says what the table will be weighed by, and ``bayes`` is the best rule for that."""
        n_actions = len(rule.actions)
        if exact := self.line or self.listed:
            return exact.rates_of(rule.choose, n_actions, rule.is_costly)
        if (normals := self.population.normals) and (found := rule.as_threshold(normals)):
            log_ratio, policy = found
            return rates_by_threshold([log_ratio.under(normal) for normal in normals], policy, 100 * ROUNDING)
        sample = self._few_sampled if rule.is_costly else self.sampled
        direct = sample.rates_of(rule.choose, n_actions)
        if (best := self.exact or (None if sample is self.sampled else self.sampled)) is None:
            return direct
        # Sampling only the difference from the Bayes rule is more accurate for a good rule, and never beats it.
        known, widths = best.rates(bayes), ((0, 0), (0, 0), (0, n_actions - bayes.costs.shape[1]))
        shift = np.pad(known.batches - sample.rates(bayes).batches, widths)
        guided = Rates(direct.batches + shift, direct.slack + known.slack, direct.method)
        is_below = (
            direct.expectation(values).value < known.expectation(values[:, : known.table.shape[1]]).value
        )
        is_better = guided.expectation(values).error < direct.expectation(values).error
        return guided if is_below or (is_better and guided.table.min() >= 0) else direct

    @cached_property
    def overlaps(self) -> dict[tuple[int, int], Overlap]:
        return {
            pair: exact_overlap(self.population, *pair) or overlap_on(self.listed or self.sampled, *pair)
            for pair in combinations(range(len(self.prior)), 2)
        }

    @cached_property
    def sampled_overlaps(self) -> dict[tuple[int, int], Overlap]:
        return {pair: overlap_on(self.sampled, *pair) for pair in combinations(range(len(self.prior)), 2)}
