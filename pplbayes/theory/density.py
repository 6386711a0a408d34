"""What the theory needs to know of one class's distribution, and how distributions combine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pplbayes.errors import DataError
from pplbayes.kernels.blocks import Floats
from pplbayes.theory.results import ROUNDING

if TYPE_CHECKING:
    from pplbayes.theory.elliptical import Elliptical

_TAILS = 10.0 ** -np.arange(3, 15.1, 0.5)
LEVELS = np.concatenate([_TAILS[::-1], np.arange(1, 256) / 256, 1 - _TAILS])
"""The quantiles that serve as a continuous density's landmarks."""


class Density(ABC):
    """Rows have shape (row, feature), and NaN marks a feature to integrate out."""

    is_discrete: tuple[bool, ...]
    n_uniforms: int | None = None
    """How many uniform numbers ``from_uniforms`` turns into a row, if it can."""

    @property
    def n_features(self) -> int:
        return len(self.is_discrete)

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """Of shape (row,)."""

    def from_uniforms(self, u: Floats) -> Floats:
        raise NotImplementedError

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.from_uniforms(rng.uniform(1e-300, 1, (n, self.n_uniforms or 0)))

    @property
    def factors(self) -> "list[Density]":
        """Independent blocks of consecutive features."""
        return [self]

    @property
    def normal(self) -> "Elliptical | None":
        """The same distribution as a multivariate normal, if it is one."""
        return None

    @property
    def atoms(self) -> list[Floats] | None:
        """The values of each feature, if all are discrete and these hold nearly all the probability."""
        return None

    # The rest is asked only of a single continuous feature.

    support: tuple[float, float] = (-np.inf, np.inf)
    accuracy: float = ROUNDING
    """How far ``cdf`` may be off."""

    @property
    def landmarks(self) -> Floats:
        """Sorted points that span the probability, with no peak or gap hidden between neighbours."""
        raise NotImplementedError

    def cdf(self, x: Floats) -> Floats:
        raise NotImplementedError

    def sf(self, x: Floats) -> Floats:
        return 1 - self.cdf(x)

    def masses(self, edges: Floats) -> Floats:
        """The probability between neighbouring edges, keeping small ones accurate in both tails."""
        with np.errstate(all="ignore"):
            below, above = self.cdf(edges), self.sf(edges)
        return np.maximum(np.where(below[:-1] < 0.5, np.diff(below), -np.diff(above)), 0.0)


class Mixed(Density):
    """Σ weights[i] components[i]."""

    def __init__(self, components: Sequence[Density], weights: Floats) -> None:
        self.components, self.weights = list(components), weights
        self.is_discrete = components[0].is_discrete
        counts = [part.n_uniforms or 0 for part in components]
        self.n_uniforms = 1 + max(counts) if all(counts) else None
        self.support = (min(part.support[0] for part in components), max(c.support[1] for c in components))
        self.accuracy = max(part.accuracy for part in components)

    def log_density(self, x: Floats) -> Floats:
        total = np.full(len(x), -np.inf)
        for weight, part in zip(self.weights, self.components, strict=True):
            total = np.logaddexp(total, np.log(weight) + part.log_density(x))
        return total

    def from_uniforms(self, u: Floats) -> Floats:
        chosen = np.searchsorted(np.cumsum(self.weights)[:-1], u[:, 0])
        return self._gather(chosen, lambda part, own: part.from_uniforms(u[own, 1:][:, : part.n_uniforms]))

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        return self._gather(chosen, lambda part, own: part.sample(int(own.sum()), rng))

    def _gather(
        self, chosen: NDArray[np.intp], draw: Callable[[Density, NDArray[np.bool_]], Floats]
    ) -> Floats:
        x = np.empty((len(chosen), self.n_features))
        for position in np.unique(chosen):
            x[chosen == position] = draw(self.components[position], chosen == position)
        return x

    @property
    def atoms(self) -> list[Floats] | None:
        return shared_atoms(self.components)

    @cached_property
    def landmarks(self) -> Floats:
        step = min(1 + len(self.components) // 8, 16)  # many components would make the list needlessly long
        thinned = [np.append(part.landmarks[::step], part.landmarks[-1]) for part in self.components]
        return np.unique(np.concatenate(thinned))

    def cdf(self, x: Floats) -> Floats:
        return self.weights @ np.array([part.cdf(x) for part in self.components])

    def sf(self, x: Floats) -> Floats:
        return self.weights @ np.array([part.sf(x) for part in self.components])


class Product(Density):
    """Independent blocks of features, side by side."""

    def __init__(self, parts: Sequence[Density]) -> None:
        self.parts = list(parts)
        self.is_discrete = tuple(kind for part in parts for kind in part.is_discrete)
        counts = [part.n_uniforms or 0 for part in parts]
        self.n_uniforms = sum(counts) if all(counts) else None

    def log_density(self, x: Floats) -> Floats:
        total = np.zeros(len(x))
        for part, block in zip(self.parts, _split(x, [part.n_features for part in self.parts]), strict=True):
            with np.errstate(invalid="ignore"):
                total += part.log_density(block)
        return np.where(np.isnan(total), -np.inf, total)  # a pole in one feature, impossible in another

    def from_uniforms(self, u: Floats) -> Floats:
        blocks = _split(u, [part.n_uniforms or 0 for part in self.parts])
        return np.hstack([part.from_uniforms(block) for part, block in zip(self.parts, blocks, strict=True)])

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return np.hstack([part.sample(n, rng) for part in self.parts])

    @property
    def factors(self) -> list[Density]:
        return [factor for part in self.parts for factor in part.factors]

    @cached_property
    def normal(self) -> "Elliptical | None":
        normals = [part.normal for part in self.parts if part.normal is not None]
        return normals[0].beside(normals[1:]) if len(normals) == len(self.parts) else None

    @property
    def atoms(self) -> list[Floats] | None:
        each = [part.atoms for part in self.parts]
        return [values for own in each for values in own or ()] if all(each) else None


def product(parts: Sequence[Density]) -> Density:
    return parts[0] if len(parts) == 1 else Product(parts)


@dataclass(eq=False)
class Opaque(Density):
    """Several features known only by their joint density and a way to draw from it."""

    is_discrete: tuple[bool, ...]
    score: Callable[[Floats], Floats]
    draw: Callable[[int, np.random.Generator], Floats]
    name: str
    has_marginals: bool = False

    def log_density(self, x: Floats) -> Floats:
        if self.has_marginals:
            return self.score(x)
        missing = np.isnan(x)
        is_complete = ~missing.any(axis=1)
        for row in np.flatnonzero(~is_complete & ~missing.all(axis=1))[:1]:
            raise DataError(
                f"Row {row} lacks some of the features of {self.name}, whose marginals are not known. "
                "Give all of them or none, or state the problem on the features that are present."
            )
        values = np.zeros(len(x))
        if is_complete.any():
            values[is_complete] = self.score(x[is_complete])
        return values

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return np.asarray(self.draw(n, rng), dtype=np.float64).reshape(n, self.n_features)

    @cached_property
    def atoms(self) -> list[Floats] | None:
        """A box of counts around some draws. Enumeration checks that it holds the probability."""
        if not all(self.is_discrete):
            return None
        x = self.sample(256, np.random.default_rng(0))
        low, high = x.min(axis=0), x.max(axis=0)
        if (x != x.round()).any() or np.log(high - low + 1).sum() > 12:
            return None
        reach = 2 * (high - low) + 1
        return [np.arange(*ends) for ends in zip(np.maximum(low - reach, 0), high + reach + 1, strict=True)]


def is_line(density: Density) -> bool:
    """Whether it is one continuous feature with landmarks and a distribution function."""
    return density.is_discrete == (False,) and not isinstance(density, Opaque)


def shared_atoms(densities: Sequence[Density]) -> list[Floats] | None:
    """Each feature's values under any of the densities."""
    each = [atoms for density in densities if (atoms := density.atoms) is not None]
    if len(each) < len(densities):
        return None
    return [np.unique(np.concatenate(values)) for values in zip(*each, strict=True)]


def aligned_factors(densities: Sequence[Density]) -> list[list[Density]]:
    """The finest blocks of features over which every density is a product: [block][density]."""
    factors = [density.factors for density in densities]
    ends = [np.cumsum([factor.n_features for factor in own]).tolist() for own in factors]
    common = sorted(set.intersection(*map(set, ends)))
    cuts = [[0, *(np.searchsorted(own, common) + 1).tolist()] for own in ends]
    return [
        [product(own[cut[block] : cut[block + 1]]) for own, cut in zip(factors, cuts, strict=True)]
        for block in range(len(common))
    ]


def _split(x: Floats, widths: list[int]) -> list[Floats]:
    return np.split(x, np.cumsum(widths)[:-1], axis=1)
