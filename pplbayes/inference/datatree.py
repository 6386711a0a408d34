"""A fit's parameters by name, and a posterior in the layout that ArviZ reads."""

from collections import Counter

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.errors import ModelError
from pplbayes.families.base import Describes, Stack
from pplbayes.families.columns import ResolvedColumns
from pplbayes.inference import prediction
from pplbayes.inference.fit import Fit, join_stacks, stack_size, take_sets

_MOST_NUMBERS = 50_000_000  # in any one group: 400 MB
_PREDICTIVE_DRAWS = 100


def part_names(fit: Fit) -> list[str]:
    """Each leaf's prefix: its family's name, numbered if repeated. A fit that is no product needs none."""
    if not isinstance(fit.family, ResolvedColumns):
        return [""]
    seen: Counter[str] = Counter()
    names = []
    for part in fit.family.parts:
        seen[part.model.name] += 1
        names.append(part.model.name + (f"-{seen[part.model.name]}" if seen[part.model.name] > 1 else ""))
    return names


def describe(fit: Fit, stacks: list[Stack]) -> xr.Dataset:
    """Parameters of each leaf in the user's units and names; those of a part read as in ``"gaussian::mean"``."""
    datasets = []
    for prefix, (_, leaf), stack in zip(part_names(fit), fit.leaves, stacks, strict=True):
        if isinstance(leaf.family, Describes):
            dataset = leaf.family.describe(stack)
        else:
            from pplbayes.families.derived import derive

            dataset = derive(leaf.family).describe(stack)
        dataset = dataset.drop_vars(leaf.unidentified, errors="ignore")
        if prefix:
            own = {*dataset.variables, *dataset.dims} - {"sample", "label"}
            dataset = dataset.rename({name: f"{prefix}::{name}" for name in own})
            dataset.attrs = {f"{prefix}::{name}": value for name, value in dataset.attrs.items()}
        datasets.append(dataset)
    return xr.merge(datasets, compat="override", join="exact", combine_attrs="no_conflicts")


def to_datatree(fit: Fit, data: Labelled | None, fixed_prior: NDArray[np.float64] | None) -> xr.DataTree:
    """Draws are thinned evenly where a group would otherwise pass its size limit."""
    leaves = [leaf for _, leaf in fit.leaves]
    per_draw = max(sum(map(prediction.numbers_per_set, leaves)), 0 if data is None else len(data))
    kept = _evenly(fit.draws, max(4, _MOST_NUMBERS // (per_draw * fit.chains)))
    coords, rng = {"chain": np.arange(fit.chains), "draw": kept}, np.random.default_rng(fit.seed)
    stacks = [
        join_stacks(list(prediction.parameter_draws(leaf, fit.chains * len(kept), rng)))
        if leaf.conjugate
        else take_sets(leaf.stack, (np.arange(fit.chains)[:, None] * fit.draws + kept).ravel())
        for leaf in leaves
    ]
    groups = {"posterior": _by_chain(describe(fit, stacks), coords)}
    if sampled := [leaf.sample_stats for leaf in leaves if leaf.sample_stats]:
        from pplbayes.inference.nuts import join_statistics

        stats = {
            name: (("chain", "draw"), values[:, kept]) for name, values in join_statistics(sampled).items()
        }
        groups["sample_stats"] = xr.Dataset(stats, coords)
    if data is None:
        return xr.DataTree.from_dict(groups)

    rows, cells = {"row": np.arange(len(data))}, data.rows.dense()
    labels = rows | {"feature": np.array(fit.family.columns)}
    log_joint = prediction.log_prior_draws(fit, fixed_prior, fit.chains * len(kept))[:, data.y]
    for (positions, leaf), stack in zip(fit.leaves, stacks, strict=True):
        log_joint += _log_likelihood(leaf, stack, data.select(positions))
    groups["log_likelihood"] = _by_chain(xr.Dataset({"x": (("sample", "row"), log_joint)}, rows), coords)
    groups["observed_data"] = xr.Dataset({"x": (("row", "feature"), cells.copy())}, labels)
    groups["constant_data"] = xr.Dataset({"y": ("row", data.classes[data.y])}, rows)

    few = _evenly(len(kept), max(1, min(_PREDICTIVE_DRAWS, _MOST_NUMBERS // cells.size) // fit.chains))
    sets = (np.arange(fit.chains)[:, None] * len(kept) + few).ravel()
    replicas = np.full((len(sets), *cells.shape), np.nan)
    for (positions, leaf), stack in zip(fit.leaves, stacks, strict=True):
        try:
            drawn = prediction.densities(leaf.family).simulate(
                stack, np.repeat(sets, len(data)), np.tile(data.y, len(sets)), rng
            )
        except ModelError:  # a CustomDist without `random` has a density but cannot be simulated
            return xr.DataTree.from_dict(groups)
        replicas[..., positions] = drawn.dense().reshape(len(sets), len(data), -1)
    replicated = xr.Dataset({"x": (("sample", "row", "feature"), replicas)}, labels)
    groups["posterior_predictive"] = _by_chain(replicated, coords | {"draw": kept[few]})
    return xr.DataTree.from_dict(groups)


def _log_likelihood(fit: Fit, parameters: Stack, data: Labelled) -> NDArray[np.float64]:
    """log p(row | its class, θ), of shape (draw, row)."""
    size = stack_size(parameters)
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
