"""PyMC's ``.dist()`` objects as densities. Only this module of the theory imports PyMC."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.multivariate import MvStudentTRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rvs_in_graph
from pytensor.compile.mode import Mode
from pytensor.tensor.random.basic import MvNormalRV, NormalRV
from pytensor.tensor.random.op import RandomVariable

from pplbayes.errors import ModelError
from pplbayes.graph.functions import numpy_function
from pplbayes.kernels.blocks import Floats
from pplbayes.theory.density import Density, product
from pplbayes.theory.distributions import Mixture, from_functions, normal
from pplbayes.theory.elliptical import Elliptical

_INTERPRETED = Mode("py", "fast_compile")


def from_pymc(dist: Any) -> Density:
    op = getattr(getattr(dist, "owner", None), "op", None)
    if not isinstance(op, RandomVariable | SymbolicRandomVariable):
        raise ModelError("A PyMC distribution must come straight from .dist(), as in pm.Normal.dist(0, 1).")
    name, shape = f"PyMC's {op.name or 'distribution'}", tuple(_values(dist.shape)[0])
    if len(shape) > 1:
        raise ModelError(f"{name} has shape {tuple(map(int, shape))}, but must describe one row of features.")
    value = pt.tensor(shape=(None, *map(int, shape)))
    log_density = pm.logp(dist, value, warn_rvs=False)
    if rvs_in_graph(log_density):
        raise ModelError(f"{name} has random parameters, so its density is not known. Give them numbers.")
    if isinstance(op, NormalRV):
        means, scales = (np.broadcast_to(own, shape).ravel() for own in _values(*op.dist_params(dist.owner)))
        return product([normal(*own) for own in zip(means, scales, strict=True)])
    if isinstance(op, MvNormalRV | MvStudentTRV):
        *dof, mean, scale = _values(*op.dist_params(dist.owner))
        return Elliptical.from_covariance(
            np.broadcast_to(mean, shape), scale, dof[0].item() if dof else np.inf
        )
    if isinstance(op, MixtureRV) and len(dist.owner.inputs) > 3 and log_density.ndim == 1:
        _, weights, *components = dist.owner.inputs
        return Mixture(components, _values(weights)[0])
    is_discrete, draw = not dist.dtype.startswith("float"), partial(_draw, dist)
    if is_discrete:  # some formulas index by the value, and others interpolate between whole numbers
        whole = pm.logp(dist, value.clip(-(2.0**53), 2.0**53).astype("int64"))
        is_whole = pt.eq(value, value.round())
        log_density = pt.where(
            is_whole if whole.ndim == value.ndim else is_whole.all(axis=-1), whole, -np.inf
        )
    function = numpy_function([value], [log_density], "all")

    def score(x: Floats) -> Floats:
        return np.array(function(np.asarray(x, dtype=np.float64))[0])

    if log_density.ndim == 1:
        return from_functions(score, draw, int(np.prod(shape)), is_discrete, name)

    def feature(j: int) -> Density:
        def own_draws(n: int, rng: np.random.Generator) -> Floats:
            return draw(n, rng)[:, j]

        def own_score(x: Floats) -> Floats:
            return score(np.broadcast_to(x[:, None], (len(x), *shape)))[:, j]

        return from_functions(own_score, own_draws, 1, is_discrete, name)

    return product([feature(j) for j in range(shape[0])])


def _values(*variables: Any) -> list[Floats]:
    return [np.array(own) for own in numpy_function([], list(variables), "all")()]


def _draw(dist: Any, n: int, rng: np.random.Generator) -> Floats:
    try:
        return pm.draw(change_dist_size(dist, (n,), expand=True), random_seed=rng, mode=_INTERPRETED)
    except (ValueError, NotImplementedError) as error:
        raise ModelError(
            f"PyMC cannot draw from the distribution ({str(error).splitlines()[0]}). Check its parameters; "
            "for a bare log density in one dimension, use pb.Unnormalised."
        ) from None
