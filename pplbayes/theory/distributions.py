"""The distributions that a user may give a class, and their translation into densities."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from pplbayes.errors import ModelError, PplbayesError
from pplbayes.kernels.blocks import Floats
from pplbayes.theory.density import Density, Mixed, Opaque, Product, product
from pplbayes.theory.elliptical import Elliptical
from pplbayes.theory.univariate import Continuous, Discrete, Tabulated, tabulated_density

_FORMS = (
    "Give a frozen SciPy distribution such as stats.norm(0, 1), a PyMC one such as pm.Normal.dist(0, 1), "
    "or pb.Mixture, pb.Independent or pb.Unnormalised."
)


class Mixture(Mixed):
    """p(x) = Σ weights[i] components[i](x), with equal weights by default.

    >>> from scipy import stats
    >>> Mixture([stats.norm(-4, 1), stats.cauchy(4, 1)], [0.9, 0.1]).n_features
    1
    """

    def __init__(self, components: Sequence[Any], weights: Any = None) -> None:
        parts = _each(components, "pb.Mixture")
        check_alike({f"component {position}": part for position, part in enumerate(parts)})
        shares = np.full(len(parts), 1 / len(parts)) if weights is None else np.asarray(weights, dtype=float)
        if shares.shape != (len(parts),) or not (shares >= 0).all() or abs(shares.sum() - 1) > 1e-6:
            raise ModelError(
                f"The mixture needs {len(parts)} weights that are not negative and sum to 1, not {weights!r}."
            )
        super().__init__([parts[at] for at in np.flatnonzero(shares)], shares[shares > 0] / shares.sum())


class Independent(Product):
    """p(x) = Π parts[i](its features), with the parts' features side by side. Some may be discrete.

    >>> from scipy import stats
    >>> Independent([stats.bernoulli(0.7)] * 5).n_features
    5
    """

    def __init__(self, parts: Sequence[Any]) -> None:
        super().__init__(_each(parts, "pb.Independent"))


class Unnormalised(Tabulated):
    """p(x) = constant · exp(log_density(x)) on ``support``, in one dimension. ``log_density`` takes an array.

    ``points`` mark a narrow spike or gap that the rest of the density gives no sign of.

    >>> round(Unnormalised(lambda x: -abs(x - 1) / 2).constant, 9)
    0.25
    """

    def __init__(
        self,
        log_density: Callable[[Floats], Any],
        support: tuple[float, float] = (-np.inf, np.inf),
        points: Sequence[float] = (),
    ) -> None:
        ends = np.asarray(support, dtype=float)
        if ends.shape != (2,) or not ends[0] < ends[1]:
            raise ModelError(f"support must be (low, high) with low < high, not {support!r}.")
        low, high = ends if np.isfinite(ends).all() else ends.clip(-9.7, 9.9)
        trial = np.linspace(low, high, 26)
        trial = trial[(trial > ends[0]) & (trial < ends[1])]
        with np.errstate(all="ignore"):
            undefined = trial[np.isnan(_called(log_density, trial))] if len(trial) else trial
        if len(undefined):
            raise ModelError(f"The log density is NaN at {undefined[0]:g}. Give the support=(low, high).")
        hints = np.asarray(points, dtype=float).ravel()
        super().__init__(partial(_called, log_density), (ends[0], ends[1]), hints[np.isfinite(hints)])

    @property
    def constant(self) -> float:
        """The factor that makes the density integrate to 1. See ``log_constant`` if it overflows."""
        return float(np.exp(self.log_constant))


def _called(function: Callable[[Floats], Any], x: Floats) -> Floats:
    try:
        return np.broadcast_to(np.asarray(function(x), dtype=float), x.shape)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The log density must map an array of points to an array of numbers ({error}). "
            "Write it with NumPy, or wrap it in np.vectorize."
        ) from error


def _each(distributions: Any, owner: str) -> list[Density]:
    if not isinstance(distributions, list | tuple) or not distributions:
        raise ModelError(f"{owner} takes a list of one or more distributions.")
    made = {key: as_density(one) for key, one in {id(one): one for one in distributions}.items()}
    return [made[id(one)] for one in distributions]


def check_alike(densities: dict[str, Density]) -> None:
    """Densities can be compared or added only over the same features, each counted or measured in all."""
    (first_name, first), *others = densities.items()
    for name, other in others:
        if other.n_features != first.n_features:
            raise ModelError(
                f"The dimensions differ: {first_name} has {first.n_features} and {name} has "
                f"{other.n_features}. All must describe the same features."
            )
        for feature in np.flatnonzero(np.not_equal(first.is_discrete, other.is_discrete))[:1]:
            discrete, continuous = (first_name, name) if first.is_discrete[feature] else (name, first_name)
            where = f"In feature {feature}, " if first.n_features > 1 else "Here "
            raise ModelError(
                f"{where}{discrete} is discrete and {continuous} is continuous. A probability cannot be "
                "weighed against a density: make both discrete or both continuous."
            )


def as_density(given: Any) -> Density:
    if isinstance(given, Product):
        return product(given.parts) if len(given.parts) == 1 else given
    if isinstance(given, Density):
        return given
    if type(given).__module__.startswith(("pytensor.", "pymc.")) and not isinstance(given, type):
        from pplbayes.theory.from_pymc import from_pymc

        return from_pymc(given)
    if isinstance(given, stats.rv_continuous | stats.rv_discrete):
        if given.numargs:
            raise ModelError(f"stats.{given.name} needs its parameters ({given.shapes}). {_FORMS}")
        given = given()
    if isinstance(given, stats.distributions.rv_frozen):
        return _from_frozen(given)
    if isinstance(given, stats.Mixture):
        return as_density(Mixture(list(given.components), given.weights))
    if hasattr(given, "icdf") and not isinstance(given, type):
        return _from_random_variable(given)
    if hasattr(given, "rvs") and not callable(given):
        return _from_multivariate(given)
    advice = "Wrap a log density in pb.Unnormalised(function, support)." if callable(given) else ""
    raise ModelError(f"{type(given).__name__} is not a distribution. {_FORMS} {advice}".strip())


def _from_frozen(frozen: Any) -> Density:
    family, (low, high) = frozen.dist, frozen.support()
    arguments = np.broadcast_arrays(*frozen.args, *frozen.kwds.values())
    if np.isnan(low).any() or not all(np.isfinite(frozen.kwds.get(key, 0)).all() for key in ("loc", "scale")):
        raise ModelError(
            f"The parameters of stats.{family.name} are not valid: {frozen.args or frozen.kwds}."
        )
    if np.ndim(low):  # arrays of parameters describe independent features
        named = len(frozen.args)
        each = zip(*(values.ravel() for values in arguments), strict=True)
        return product(
            [
                _from_frozen(family(*own[:named], **dict(zip(frozen.kwds, own[named:], strict=True))))
                for own in each
            ]
        )
    if isinstance(family, stats.rv_discrete):
        if hasattr(family, "xk"):
            with np.errstate(divide="ignore"):
                return Discrete(family.xk + float(low - family.xk[0]), np.log(family.pk), None, None)
        return Discrete.around(np.array([frozen.median()]), frozen.logpmf, frozen.rvs)
    if type(family) is type(stats.norm):
        return normal(frozen.mean(), frozen.std())
    if family.name == "vonmises":  # its density repeats along the whole line
        low, high = -np.pi, np.pi
    if type(family)._ppf is stats.rv_continuous._ppf:  # SciPy would search for each quantile in turn
        centre = frozen.kwds.get(
            "loc", frozen.args[family.numargs] if len(frozen.args) > family.numargs else 0
        )
        return tabulated_density(frozen.logpdf, (low, high), np.array([float(centre)]))
    score, corners = frozen.logpdf, np.empty(0)
    if type(family) is type(stats.laplace):  # SciPy's underflows 745 scales from the centre
        score = partial(_laplace, frozen.mean(), frozen.std() / np.sqrt(2))
    if isinstance(family, stats.rv_histogram):
        corners = np.interp(family._hbins, family.support(), (low, high))
    return Continuous(score, frozen.cdf, frozen.sf, frozen.ppf, (low, high), corners)


def normal(mean: float, scale: float) -> Elliptical:
    if not (np.isfinite(mean) and 0 < scale < np.inf):
        raise ModelError(f"A normal needs a finite mean and a positive scale, not {mean} and {scale}.")
    return Elliptical(np.array([float(mean)]), np.array([[float(scale)]]))


def _laplace(centre: float, scale: float, x: Floats) -> Floats:
    return -np.abs(x - centre) / scale - np.log(2 * scale)


def _from_random_variable(variable: Any) -> Density:
    """SciPy's newer interface, such as stats.Normal(mu=0, sigma=1)."""
    median = variable.median()
    if np.isnan(median).any():
        raise ModelError(f"The parameters of {variable} are not valid.")
    if isinstance(variable, stats.Normal):
        means, scales = (np.ravel(own) for own in np.broadcast_arrays(variable.mu, variable.sigma))
        return product([normal(*own) for own in zip(means, scales, strict=True)])
    if np.ndim(median):
        raise ModelError(f"{variable} has arrays of parameters. List its features in pb.Independent([...]).")
    if variable.pmf(median) > 0:
        return Discrete.around(np.array([median]), variable.logpmf, partial(_sample, variable))
    return Continuous(variable.logpdf, variable.cdf, variable.ccdf, variable.icdf, variable.support())


def _sample(variable: Any, n: int, rng: np.random.Generator) -> Floats:
    return variable.sample(n, rng=rng)


def _from_multivariate(frozen: Any) -> Density:
    name = type(frozen).__name__.removesuffix("_frozen")
    if name == "multivariate_normal":
        return Elliptical.from_covariance(frozen.mean, frozen.cov)
    if name == "multivariate_t":
        return Elliptical.from_covariance(frozen.loc, frozen.shape, frozen.df)
    is_discrete = hasattr(frozen, "logpmf")
    draw = partial(_draw, frozen)
    trial = np.asarray(draw(2, np.random.default_rng(0)), dtype=float)
    if trial.ndim > 2 or not (is_discrete or hasattr(frozen, "logpdf")):
        raise ModelError(f"{name} is not a distribution of rows with a density. {_FORMS}")
    score = (
        frozen.logpmf
        if is_discrete
        else partial(_dirichlet, frozen)
        if name == "dirichlet"
        else frozen.logpdf
    )
    return from_functions(score, draw, trial[0].size, is_discrete, name)


def from_functions(score: Any, draw: Any, n_features: int, is_discrete: bool, name: str) -> Density:
    """From a log density and a sampler. In one dimension both deal in flat arrays."""
    if n_features > 1:
        return Opaque((is_discrete,) * n_features, score, draw, name)
    points = np.unique(np.asarray(draw(512, np.random.default_rng(0)), dtype=float))
    if not np.isfinite(points).all():
        raise ModelError(f"The parameters of {name} are not valid: its draws are not finite.")
    if is_discrete:
        return Discrete.around(points, score, draw)
    return tabulated_density(score, (-np.inf, np.inf), points[:: 1 + len(points) // 128])


def _draw(frozen: Any, n: int, rng: np.random.Generator) -> Floats:
    return frozen.rvs(size=n, random_state=rng)


def _dirichlet(frozen: Any, x: Floats) -> Floats:
    """SciPy wants the features first, and raises off the simplex."""
    inside, values = (x > 0).all(axis=1) & (np.abs(x.sum(axis=1) - 1) < 1e-9), np.full(len(x), -np.inf)
    if inside.any():
        values[inside] = frozen.logpdf(x[inside].T)
    return values


def named_density(label: Any, given: Any) -> Density:
    try:
        return as_density(given)
    except PplbayesError as error:
        raise ModelError(f"The class {label!r}: {error}") from None
