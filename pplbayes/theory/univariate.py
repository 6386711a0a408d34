"""Distributions of one feature: with a known distribution function, tabulated, or discrete."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from pplbayes.errors import ModelError
from pplbayes.kernels.blocks import Floats
from pplbayes.theory import panels
from pplbayes.theory.density import LEVELS, Density
from pplbayes.theory.results import ROUNDING

type Function = Callable[[Floats], Floats]
type Draw = Callable[[int, np.random.Generator], Floats]

FARTHEST = 1e150  # its square is still finite
_NO_POINTS = np.empty(0)
_MOST_PEAKS, _MOST_ATOMS = 256, 1 << 20
_NEGLIGIBLE = 60.0  # nats below the largest mass
_LADDER = np.exp2(np.r_[-1000:-40:2.0, -40 : 40 : 1 / 32, 40:498:1.0])


class Univariate(Density):
    is_discrete = (False,)
    n_uniforms: int | None = 1
    score: Function

    def log_density(self, x: Floats) -> Floats:
        is_present, values = ~np.isnan(x[:, 0]), np.zeros(len(x))
        if is_present.any():
            with np.errstate(all="ignore"):
                values[is_present] = self.score(x[is_present, 0])
        return np.where(np.isnan(values), -np.inf, values)  # formulas overflow far out in a tail


class Continuous(Univariate):
    """``corners`` are points at which the density may jump."""

    def __init__(
        self,
        score: Function,
        cdf: Function,
        sf: Function,
        quantile: Function,
        support: tuple[float, float],
        corners: Floats = _NO_POINTS,
    ) -> None:
        self.score, self._cdf, self._sf, self._quantile = score, cdf, sf, quantile
        self.support, self._corners = (float(support[0]), float(support[1])), corners

    def from_uniforms(self, u: Floats) -> Floats:
        return self._quantile(u[:, 0]).clip(-FARTHEST, FARTHEST)[:, None]

    @cached_property
    def landmarks(self) -> Floats:
        with np.errstate(all="ignore"):
            points = np.concatenate([self._quantile(LEVELS), self.support, self._corners])
        return np.unique(points[np.isfinite(points)].clip(-FARTHEST, FARTHEST))

    def cdf(self, x: Floats) -> Floats:
        return self._cdf(x)

    def sf(self, x: Floats) -> Floats:
        return self._sf(x)


class Tabulated(Univariate):
    """A density known only by its logarithm, up to ``log_constant``. ``points`` hint at where the mass lies."""

    def __init__(self, log_f: Function, support: tuple[float, float], points: Floats = _NO_POINTS) -> None:
        self._log_f, self.support, self.log_constant = log_f, support, 0.0
        with np.errstate(all="ignore"):
            found = panels.resolve(lambda x: self.score(x)[None], self._first_edges(points))
        log_masses = logsumexp(found.log_values[0] + found.log_weights, axis=1)
        self.log_constant = -float(logsumexp(log_masses))
        self._edges, masses = found.edges, np.exp(log_masses + self.log_constant)
        if not masses[np.abs(self._edges[1:] + self._edges[:-1]) > FARTHEST / 1e10].sum() < 1e-7:
            raise ModelError("The density has no finite integral: its tails do not fall. Narrow the support.")
        self._below = np.append(0.0, np.cumsum(masses))
        self.accuracy = float(found.error[0]) + ROUNDING
        if not self.accuracy < 1e-3:
            raise ModelError(
                "The density cannot be integrated: it has a pole that is too steep, or is too rough. "
                "Narrow the support, or use a SciPy distribution, whose distribution function is known."
            )

    def score(self, x: Floats) -> Floats:
        inside, values = (x >= self.support[0]) & (x <= self.support[1]), np.full(len(x), -np.inf)
        if inside.any():
            values[inside] = self._log_f(x[inside]) + self.log_constant
        return np.where(np.isnan(values), -np.inf, values)

    def _first_edges(self, points: Floats) -> Floats:
        """Probe every scale, and surround each peak. In logarithms even a narrow peak shows from afar."""
        low, high = np.clip(self.support, -FARTHEST, FARTHEST)
        origins = {0.0, *(end for end in self.support if np.isfinite(end))}
        rungs = [origin + side * _LADDER for origin in origins for side in (-1, 1)]
        marks = np.unique(np.concatenate([points, [low, high], list(origins)]).clip(low, high))
        probes = np.unique(np.concatenate([*rungs, panels.subdivided(marks, 1 + 2048 // len(marks))]))
        probes = probes[(probes >= low) & (probes <= high)]
        values = np.nan_to_num(self.score(probes), neginf=-np.inf, posinf=-np.inf)
        if values.max() == -np.inf:
            raise ModelError(
                "The density is zero wherever it was tried. Check the support, compute the logarithm "
                "without exp(), or name some points at which it is positive."
            )
        padded = np.pad(values, 1, constant_values=-np.inf)
        rise = np.minimum(values - padded[:-2], values - padded[2:])
        is_peak = (rise >= 0) & (np.maximum(values - padded[:-2], values - padded[2:]) > 1e-9)
        tops = np.flatnonzero(is_peak)
        tops = tops[np.argsort(-values[tops], kind="stable")[:_MOST_PEAKS]]
        left, right = probes[np.maximum(tops - 1, 0)], probes[np.minimum(tops + 1, len(probes) - 1)]
        peaks = panels.climb(self.score, left, right) if len(tops) else _NO_POINTS
        steps = 4.0 ** -np.arange(24)
        around = peaks[:, None] + (right - left)[:, None] * np.concatenate([-steps, [0], steps])
        log_mass = values + np.log(np.gradient(probes))
        matters = np.convolve(log_mass > log_mass.max() - _NEGLIGIBLE, np.ones(17), "same") > 0
        is_zero = values == -np.inf
        turns = np.flatnonzero(is_zero[1:] != is_zero[:-1])
        kept = [probes[::8][matters[::8]], probes[::128], probes[turns], probes[turns + 1]]
        return np.unique(np.concatenate([*kept, marks, around.ravel()]).clip(low, high))

    def cdf(self, x: Floats) -> Floats:
        x = x.clip(self._edges[0], self._edges[-1])
        panel = np.searchsorted(self._edges, x, side="right") - 1
        start = self._edges[panel]
        with np.errstate(all="ignore"):
            values = np.exp(self.score(panels.points_within(start, x, panels.NODES).ravel()))
        inside = np.nan_to_num(values, posinf=0.0).reshape(len(x), -1) @ panels.WEIGHTS * (x - start)
        return np.minimum(self._below[panel] + inside, 1.0)

    def masses(self, edges: Floats) -> Floats:
        return np.maximum(np.diff(self.cdf(edges)), 0.0)

    @cached_property
    def landmarks(self) -> Floats:
        first, last = np.searchsorted(self._below, [1e-15, self._below[-1] - 1e-15])
        held = self._edges[max(first - 1, 0) : last + 1]
        return np.unique(np.append(held, np.interp(LEVELS, self._below, self._edges).clip(held[0], held[-1])))

    @cached_property
    def _quantiles(self) -> tuple[Floats, Floats]:
        x = panels.subdivided(self.landmarks, 16)
        return np.maximum.accumulate(self.cdf(x)), x

    def from_uniforms(self, u: Floats) -> Floats:
        return np.interp(u, *self._quantiles)


def tabulated_density(log_f: Function, support: tuple[float, float], points: Floats) -> Tabulated:
    """For a function that claims to be normalised, which shows whether all of its probability was found."""
    density = Tabulated(log_f, support, points)
    density.accuracy += abs(density.log_constant)
    if abs(density.log_constant) > 1e-3:
        raise ModelError(
            f"The density integrates to {np.exp(-density.log_constant):.4g}, not 1. If it is censored or "
            "otherwise partly discrete, it cannot be used; if it lacks its constant, use pb.Unnormalised."
        )
    return density


class Discrete(Univariate):
    """``values`` hold all the probability, unless the tail is too long to list; ``draw`` then samples it."""

    is_discrete = (True,)

    def __init__(self, values: Floats, log_masses: Floats, score: Function | None, draw: Draw | None) -> None:
        self.values, self._log_masses, self._draw = values, log_masses, draw
        self.score = score or self._look_up
        if draw is not None and np.exp(log_masses).sum() < 1 - 1e-9:
            self.n_uniforms = None

    @classmethod
    def around(cls, points: Floats, score: Function, draw: Draw) -> "Discrete":
        """List a lattice of unit steps, outwards from some of its ``points``."""
        offset, width, found = points[0] % 1, 16, 0.0
        while True:
            blocks = np.unique(np.unique(points // width)[:, None] + np.arange(-1, 2))
            values = (blocks[:, None] * width + np.arange(width)).ravel() + offset
            with np.errstate(all="ignore"):
                log_masses = np.nan_to_num(score(values), nan=-np.inf, neginf=-np.inf)
            previous, found = found, np.exp(log_masses).sum()
            is_whole = abs(found - 1) < 1e-14 or (found > 1 - 1e-5 and found - previous < 1e-15)
            if is_whole or len(values) > _MOST_ATOMS:
                kept = log_masses > -_NEGLIGIBLE
                return cls(values[kept], log_masses[kept], score, draw)
            width *= 4

    def _look_up(self, x: Floats) -> Floats:
        position = np.searchsorted(self.values, x).clip(max=len(self.values) - 1)
        return np.where(self.values[position] == x, self._log_masses[position], -np.inf)

    def from_uniforms(self, u: Floats) -> Floats:
        below = np.cumsum(np.exp(self._log_masses))
        return self.values[np.searchsorted(below[:-1], u * below[-1])]

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        if self.n_uniforms or self._draw is None:
            return super().sample(n, rng)
        return np.asarray(self._draw(n, rng), dtype=np.float64).reshape(n, 1)

    @property
    def atoms(self) -> list[Floats]:
        return [self.values]
