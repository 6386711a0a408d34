"""ArviZ's plots of a posterior, for the few quantities where trouble would show."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.stats import ks_2samp

from pplbayes.errors import DataError
from pplbayes.report import style
from pplbayes.report.style import plain, styled

if TYPE_CHECKING:
    import xarray as xr

_MOST_SCREENED = 500  # numbers of any one variable
_RANKED_DRAWS = 100
_REPLICAS = 20


@styled
def plot_ranks(tree: "xr.DataTree", count: int = 3) -> Figure:
    """``arviz_plots.plot_rank`` of the ``count`` parameters with the smallest effective sample size."""
    import arviz_plots
    import xarray as xr

    slowest = _slowest_mixing(tree["posterior"].to_dataset(), count)
    draws = xr.Dataset({f"v{n}": (("chain", "draw"), values) for n, values in enumerate(slowest.values())})
    # The envelope assumes independent draws. ArviZ would thin a stuck chain to a handful, which hides it.
    draws = draws.isel(draw=slice(None, None, max(1, draws.sizes["draw"] // _RANKED_DRAWS)))
    draws = draws.assign_coords({dim: np.arange(size) for dim, size in draws.sizes.items()})
    figure, axes, collection = _collection(draws, {"color": ["chain"], "overlay": ["chain"]})
    with warnings.catch_warnings(action="ignore"):  # about poor mixing, which the findings already report
        arviz_plots.plot_rank(
            xr.DataTree.from_dict({"posterior": draws}),
            method="envelope",
            envelope_prob=0.99,
            thin=False,
            # ArviZ's envelope for two or three chains covers everything; a single chain's is a little wide.
            stats={"ecdf_pit": {"n_chains": 1}} if draws.sizes["chain"] < 4 else {},
            plot_collection=collection,
            visuals={"title": False, "ecdf_lines": {"width": 1}, "xlabel": {"text": "fractional rank"}},
        )
    for panel, name in zip(axes, slowest, strict=True):
        panel.set_title(style.wrapped(name, 30), fontsize=9)
    chains = [f"chain {chain}" for chain in range(min(draws.sizes["chain"], len(style.PALETTE)))]
    style.legend(figure, {name: Line2D([], [], color=style.PALETTE[n]) for n, name in enumerate(chains)})
    return figure


@styled
def plot_predictive(tree: "xr.DataTree", count: int = 3) -> Figure:
    """``arviz_plots.plot_ppc_dist`` of the ``count`` features that the model reproduces worst.

    ``tree`` has ``x`` over (row, feature) in the groups ``observed_data`` and ``posterior_predictive``.
    """
    import arviz_plots
    import xarray as xr

    observed = tree["observed_data"]["x"].transpose("row", "feature")
    replicas = tree["posterior_predictive"]["x"].transpose(..., "row", "feature").to_numpy()
    replicas = replicas.reshape(-1, *observed.shape)
    replicas = replicas[:: max(1, len(replicas) // _REPLICAS)][:_REPLICAS]
    pairs = {}
    for name, values, copies in zip(
        observed["feature"].to_numpy(), observed.to_numpy().T, replicas.transpose(2, 0, 1), strict=True
    ):
        present = ~np.isnan(values)
        if present.any() and np.ptp(values[present]):
            # A heavy-tailed replica would stretch the axis; clipping leaves its curve as it is.
            low, high = values[present].min(), values[present].max()
            pairs[name] = (
                values[present],
                copies[:, present].clip(low - (high - low) / 4, high + (high - low) / 4),
            )
    if not pairs:
        raise DataError("Every feature is constant, so there is no distribution to check.")
    distance = {
        name: ks_2samp(values, copies.ravel(), method="asymp").statistic
        for name, (values, copies) in pairs.items()
    }
    worst = sorted(pairs, key=lambda name: -distance[name])[:count]

    seen = xr.Dataset({f"v{n}": (f"row{n}", pairs[name][0]) for n, name in enumerate(worst)})
    simulated = xr.Dataset(
        {f"v{n}": (("chain", "draw", f"row{n}"), pairs[name][1][None]) for n, name in enumerate(worst)},
        {"chain": [0], "draw": np.arange(len(replicas))},
    )
    figure, axes, collection = _collection(
        simulated.stack(sample=("chain", "draw")), {"overlay_ppc": ["sample"]}
    )
    looks = {
        "predictive_dist": {"color": style.SKY, "alpha": 0.5, "width": 0.7},
        "observed_dist": {"color": style.INK, "width": 1.3},
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # its advice on discrete columns
        arviz_plots.plot_ppc_dist(
            xr.DataTree.from_dict({"observed_data": seen, "posterior_predictive": simulated}),
            kind="ecdf",
            stats={"predictive_dist": {"npoints": 70}},
            num_samples=len(replicas),
            plot_collection=collection,
            visuals={"title": False, "remove_axis": False, **looks},
        )
    for panel, name in zip(axes, worst, strict=True):
        values = pairs[name][0]  # ArviZ leaves out the first step, which is most of a column full of zeros
        panel.vlines(values.min(), 0, np.mean(values == values.min()), color=style.INK, linewidth=1.3)
        panel.set(xlabel=plain(name, 30), yticks=[0, 0.5, 1])
        panel.locator_params(axis="x", nbins=4)
    axes[0].set_ylabel("share of rows below")
    style.legend(
        figure, {"observed": Line2D([], [], color=style.INK), "simulated": Line2D([], [], color=style.SKY)}
    )
    return figure


def _slowest_mixing(posterior: "xr.Dataset", count: int) -> dict[str, Any]:
    """Draws of shape (chain, draw), by a name such as ``mu[setosa, width]``."""
    from arviz_stats.base import array_stats

    found = {}
    for name, variable in posterior.data_vars.items():
        variable = variable.transpose("chain", "draw", ...)
        flat = variable.to_numpy().reshape(*variable.shape[:2], -1)
        varying = np.flatnonzero(np.ptp(flat, axis=(0, 1)) > 1e-12 * np.abs(flat).max(axis=(0, 1)))
        screened = varying[:: max(1, len(varying) // _MOST_SCREENED)]
        if not len(screened):
            continue
        sizes = array_stats.ess(flat[..., screened], chain_axis=0, draw_axis=1, method="bulk")
        # Equal sizes are the two halves of a symmetric matrix.
        for size, first in list(zip(*np.unique(sizes, return_index=True), strict=True))[:count]:
            place = zip(variable.dims[2:], np.unravel_index(screened[first], variable.shape[2:]), strict=True)
            labels = ", ".join(str(variable[dim].to_numpy()[position]) for dim, position in place)
            found[f"{name}[{labels}]" if labels else str(name)] = size, flat[..., screened[first]]
    return {name: found[name][1] for name in sorted(found, key=lambda name: found[name][0])[:count]}


def _collection(data: "xr.Dataset", aesthetics: dict[str, list[str]]) -> tuple[Figure, list[Any], Any]:
    """A panel for each variable, on a figure of ours: left to itself, ArviZ would ask pyplot for one."""
    import xarray as xr
    from arviz_plots import PlotCollection

    figure, axes = style.panels(len(data), 3, 1.9, 0.35, min(style.WIDTH, 1 + 2.6 * len(data)))
    targets = {name: np.array(panel, dtype=object) for name, panel in zip(data, axes, strict=True)}
    layout = xr.DataTree.from_dict(
        {"/": xr.Dataset({"figure": np.array(figure, dtype=object)}), "plot": xr.Dataset(targets)}
    )
    return figure, axes, PlotCollection(data, layout, aes=aesthetics, backend="matplotlib")
