"""A posterior fit in the layout that ArviZ reads."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.errors import ModelError
from pplbayes.families.base import Stack
from pplbayes.inference import prediction
from pplbayes.inference.fit import Fit, join_stacks, take_sets

_MOST_NUMBERS = 50_000_000  # in any one group: 400 MB
_PREDICTIVE_DRAWS = 100


def to_datatree(fit: Fit, data: Labelled | None, fixed_prior: NDArray[np.float64] | None) -> xr.DataTree:
    """Draws are thinned evenly where a group would otherwise pass its size limit."""
    per_draw = max(prediction.numbers_per_set(fit), 0 if data is None else len(data))
    kept = _evenly(fit.draws, max(4, _MOST_NUMBERS // (per_draw * fit.chains)))
    total = fit.chains * len(kept)
    rng = np.random.default_rng(fit.seed)
    if fit.conjugate:
        parameters = join_stacks(list(prediction.parameter_draws(fit, total, rng)))
    else:
        parameters = take_sets(fit.stack, (np.arange(fit.chains)[:, None] * fit.draws + kept).ravel())
    coords = {"chain": np.arange(fit.chains), "draw": kept}
    groups = {"posterior": _by_chain(prediction.describe(fit.family, parameters), coords)}
    if fit.sample_stats:
        stats = {name: (("chain", "draw"), values[:, kept]) for name, values in fit.sample_stats.items()}
        groups["sample_stats"] = xr.Dataset(stats, coords)
    if data is not None:
        labels = {"row": np.arange(len(data)), "feature": list(fit.family.columns)}
        log_joint = (
            _log_likelihood(fit, parameters, data)
            + prediction.log_prior_draws(fit, fixed_prior, total)[:, data.y]
        )
        groups["log_likelihood"] = _by_chain(
            xr.Dataset({"x": (("sample", "row"), log_joint)}, {"row": labels["row"]}), coords
        )
        groups["observed_data"] = xr.Dataset({"x": (("row", "feature"), data.rows.values.copy())}, labels)
        groups["constant_data"] = xr.Dataset({"y": ("row", data.classes[data.y])}, {"row": labels["row"]})
        affordable = _MOST_NUMBERS // data.rows.values.size
        few = _evenly(len(kept), max(1, min(_PREDICTIVE_DRAWS, affordable) // fit.chains))
        sets = (np.arange(fit.chains)[:, None] * len(kept) + few).ravel()
        try:
            replicas = prediction.densities(fit.family).simulate(
                parameters, np.repeat(sets, len(data)), np.tile(data.y, len(sets)), rng
            )
        except ModelError:  # a CustomDist without `random` has a density but cannot be simulated
            return xr.DataTree.from_dict(groups)
        values = replicas.values.reshape(len(sets), *data.rows.values.shape)
        replicated = xr.Dataset({"x": (("sample", "row", "feature"), values)}, labels)
        groups["posterior_predictive"] = _by_chain(replicated, coords | {"draw": kept[few]})
    return xr.DataTree.from_dict(groups)


def _log_likelihood(fit: Fit, parameters: Stack, data: Labelled) -> NDArray[np.float64]:
    """log p(row | its class, θ), of shape (draw, row)."""
    size = len(next(iter(parameters.values())))
    values = np.empty((size, len(data)))
    for block in prediction.row_blocks(len(data), size * len(data.classes), "Log likelihood"):
        every_class = prediction.densities(fit.family).log_density(parameters, data.rows.take(block))
        values[:, block] = every_class[:, np.arange(every_class.shape[1]), data.y[block]]
    return values


def _evenly(available: int, wanted: int) -> NDArray[np.intp]:
    count = min(available, wanted)
    return np.arange(count) * available // count


def _by_chain(dataset: xr.Dataset, coords: dict[str, NDArray[np.intp]]) -> xr.Dataset:
    """Split the leading ``sample`` dimension into chains and draws."""
    shape = tuple(len(values) for values in coords.values())
    variables = {
        name: ((*coords, *array.dims[1:]), array.to_numpy().reshape(*shape, *array.shape[1:]), array.attrs)
        for name, array in dataset.data_vars.items()
        if "sample" in array.dims
    }
    return xr.Dataset(
        variables, {**dataset.drop_vars("sample", errors="ignore").coords, **coords}, dataset.attrs
    )
