"""A fit's class densities, in the most explicit form that its family allows."""

from dataclasses import replace
from functools import partial

import numpy as np

from pplbayes.data.table import Table
from pplbayes.errors import ModelError
from pplbayes.families.continuous.correlated import CorrelatedStudent
from pplbayes.families.discrete.bernoulli import ResolvedBernoulli
from pplbayes.families.discrete.categorical import ResolvedCategorical
from pplbayes.families.discrete.counted import Counted
from pplbayes.families.discrete.poisson import ResolvedPoisson
from pplbayes.families.gaussian.correlated import CorrelatedGaussian
from pplbayes.families.gaussian.independent import IndependentGaussian
from pplbayes.families.gaussian.resolved import ResolvedGaussian
from pplbayes.inference import prediction
from pplbayes.inference.fit import Fit
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.theory.density import Density, Mixed, Opaque, is_line, product
from pplbayes.theory.elliptical import Elliptical
from pplbayes.theory.population import Population
from pplbayes.theory.univariate import Discrete, tabulated_density

_MOST_FACTORS = 4_000  # over all classes; beyond this they are sampled together
_MOST_COUNTS = 8
_MOST_MATRIX_CELLS = 1 << 24
_MOST_SETS = 32
_TRIAL_ROWS = 128


def population_of(fit: Fit, named: bool, *, tabulate: bool = True) -> Population:
    """To ``tabulate`` a lone feature takes a while, and spares its results from sampling."""
    leaves = [
        (own[leaf.family.scaling.used], leaf) for own, leaf in fit.leaves if leaf.family.scaling.used.any()
    ]
    if not leaves:
        raise ModelError("The model uses none of the columns, so its classes have no densities.")
    positions, columns = np.concatenate([own for own, _ in leaves]), fit.family.columns
    parts = [_densities(leaf, is_alone=tabulate and len(positions) == 1) for _, leaf in leaves]
    fill = np.zeros(len(columns))
    if len(positions) < len(columns):
        fill = np.array(
            prediction.simulate(fit, np.zeros(1, np.intp), np.random.default_rng(0))[0], np.float64
        )
    densities = [product(own) for own in zip(*parts, strict=True)]
    # The family scores all classes at once, but may refuse the values at which a line is searched.
    scorer = None if is_line(densities[0]) else partial(_log_density, fit, positions)
    return Population(densities, fit.family.classes, columns, positions, fill, named, fit.categories, scorer)


def _log_density(fit: Fit, positions: Positions, x: Floats) -> Floats:
    """With every other column missing."""
    values = np.full((len(x), len(fit.family.columns)), np.nan)
    values[:, positions] = x
    rows = Table(values, fit.family.columns, categories=fit.categories)
    return prediction.log_density(fit, rows, np.zeros(len(fit.counts)), correct=False)[0]


def _densities(fit: Fit, is_alone: bool) -> list[Density]:
    family, n_classes, size = fit.family, len(fit.counts), int(fit.family.scaling.used.sum())
    is_single = fit.size == 1 and n_classes * size <= _MOST_FACTORS
    is_gaussian = not isinstance(family, CorrelatedStudent)  # which inherits the layout, not the density
    if is_gaussian and isinstance(family, CorrelatedGaussian) and fit.conjugate and fit.size <= _MOST_SETS:
        return _students(family, fit)
    is_point = is_gaussian and fit.size == 1 and not fit.conjugate
    if isinstance(family, ResolvedGaussian) and is_point and n_classes * size**2 <= _MOST_MATRIX_CELLS:
        return _normals(family, fit)
    if isinstance(family, ResolvedBernoulli | ResolvedCategorical) and is_single:
        return _tables(family, fit)
    used = np.flatnonzero(family.scaling.used)
    labels = np.arange(n_classes).repeat(_TRIAL_ROWS if is_alone else max(2, _TRIAL_ROWS // 4 // n_classes))
    trial = prediction.simulate(fit, labels, np.random.default_rng(0))[:, used].astype(np.float64)
    is_discrete = tuple((trial == trial.round()).all(axis=0).tolist())
    if is_alone or (isinstance(family, ResolvedPoisson) and is_single and size <= _MOST_COUNTS):
        return [
            product([_column(fit, used[[j]], label, trial[:, j], is_discrete[j]) for j in range(size)])
            for label in range(n_classes)
        ]
    return [
        Opaque(
            is_discrete,
            partial(_score, fit, used, label),
            partial(_draw, fit, used, label),
            "the model",
            True,
        )
        for label in range(n_classes)
    ]


def _score(fit: Fit, positions: Positions, label: int, x: Floats) -> Floats:
    return _log_density(fit, positions, x)[:, label]


def _draw(fit: Fit, positions: Positions, label: int, n: int, rng: np.random.Generator) -> Floats:
    if fit.conjugate and isinstance(fit.family, Counted | IndependentGaussian):
        # Each row takes a draw of the parameters, which need not include the other classes'.
        family = replace(fit.family, classes=fit.family.classes[[label]])
        stack = {name: own[:, [label]] for name, own in fit.stack.items()}
        fit, label = replace(fit, family=family, stack=stack, counts=fit.counts[[label]]), 0
    return prediction.simulate(fit, np.full(n, label), rng)[:, positions].astype(np.float64)


def _column(fit: Fit, position: Positions, label: int, trial: Floats, is_discrete: bool) -> Density:
    """``trial`` holds draws from all classes."""
    points = np.unique(trial)
    reach = 1e15 * np.ptp(points)
    low = points[0] - reach if not is_discrete else 0.0 if points[0] >= 0 else -np.inf

    def score(x: Floats) -> Floats:
        values, inside = np.full(len(x), -np.inf), (x >= low) & (x == x.round() if is_discrete else True)
        if inside.any():
            values[inside] = _score(fit, position, label, x[inside, None])
        return values

    if is_discrete:
        return Discrete.around(points, score, partial(_draw, fit, position, label))
    density = tabulated_density(score, (low, points[-1] + reach), points[:: 1 + len(points) // 256])
    density.support = (-np.inf, np.inf)
    return density


def _normals(family: ResolvedGaussian, fit: Fit) -> list[Density]:
    described = family.describe(fit.stack).isel(sample=0)
    means = described["mean"].to_numpy()
    if "variance" in described:
        scales = np.sqrt(described["variance"].to_numpy())
        return [Elliptical(mean, np.diag(scale)) for mean, scale in zip(means, scales, strict=True)]
    covariances = np.broadcast_to(described["covariance"].to_numpy(), (*means.shape, means.shape[1]))
    return [Elliptical.from_covariance(*own) for own in zip(means, covariances, strict=True)]


def _students(family: CorrelatedGaussian, fit: Fit) -> list[Density]:
    _, center, scale = family.units
    location, count, dof, scatter = (fit.stack[name] for name in ("location", "count", "dof", "scatter"))
    roots, dof = scale[:, None] * np.linalg.cholesky(scatter), dof.reshape(scatter.shape[:2])

    def student(s: int, label: int) -> Elliptical:
        matrix = s, label % scatter.shape[1]
        stretch = np.sqrt((1 + 1 / count[s, label].item()) / dof[matrix])
        return Elliptical(center + scale * location[s, label], stretch * roots[matrix], float(dof[matrix]))

    each = [[student(s, label) for s in range(fit.size)] for label in range(len(fit.counts))]
    return [own[0] if len(own) == 1 else Mixed(own, np.full(len(own), 1 / len(own))) for own in each]


def _tables(family: ResolvedBernoulli | ResolvedCategorical, fit: Fit) -> list[Density]:
    if isinstance(family, ResolvedCategorical):
        alphabets = family.scaling.by_column
    else:
        alphabets = list(family.scaling.undo(np.indices((2, len(family.columns)))[0]).T)
    values = np.full((max(map(len, alphabets)), len(alphabets)), np.nan)
    for column, alphabet in enumerate(alphabets):
        values[: len(alphabet), column] = np.sort(alphabet)
    rows = Table(values, family.columns, categories=fit.categories)
    log_masses = family.log_density_by_column(fit.stack, rows, conjugate=fit.conjugate)
    spans = [(column, len(alphabets[column])) for column in np.flatnonzero(family.scaling.used)]
    return [
        product([Discrete(values[:n, j], log_masses[j, :n, label], None, None) for j, n in spans])
        for label in range(len(fit.counts))
    ]
