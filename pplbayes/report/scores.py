"""Figures of held-out scores: differences, learning curves and reliability."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from pplbayes.report import style
from pplbayes.report.style import plain, styled
from pplbayes.report.wording import METRIC_NAMES, SKLEARN, arm_name, fixed, percent


@styled
def plot_differences(differences: pd.DataFrame, metric: str) -> Figure:
    """Intervals from ``first``, ``second``, ``difference``, ``lower``, ``upper`` and ``clear``."""
    figure, (axes,) = style.panels(1, 1, 0.25 * len(differences), extra=0.65)
    ends = differences[["lower", "difference", "upper"]].to_numpy(float)
    reach = np.abs(ends[np.isfinite(ends)]).max() or 1.0
    for position, (row, limits) in enumerate(zip(differences.itertuples(), ends, strict=True)):
        color = style.BLUE if row.clear else style.GREY
        lower, middle, upper = limits.clip(-2 * reach, 2 * reach)
        axes.plot([lower, upper], [position] * 2, color=color, solid_capstyle="butt")
        axes.plot(middle, position, "o", color=color, markerfacecolor=color if row.clear else "white")
    axes.axvline(0, color=style.INK, linewidth=0.8, zorder=1)
    pairs = zip(differences["first"], differences["second"], strict=True)
    axes.set_yticks(
        range(len(ends)), [f"{plain(first, 30)} − {plain(second, 30)}" for first, second in pairs]
    )
    axes.set_ylim(len(ends) - 0.4, -0.6)
    axes.set_xlabel(f"difference in {METRIC_NAMES[metric]}")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.ticklabel_format(axis="x", scilimits=(-4, 4))
    axes.grid(axis="x")
    if metric == "error":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    values = axes.secondary_yaxis("right")
    decimals = int(np.clip(2 - np.floor(np.log10(reach)), 0, 9))
    write = percent if metric == "error" else partial(fixed, decimals=decimals)
    labels = [f"{write(middle)} [{write(lower)}, {write(upper)}]" for lower, middle, upper in ends]
    values.set_yticks(range(len(ends)), labels)
    values.tick_params(length=0, labelcolor=style.GREY)
    values.spines["right"].set_visible(False)
    return figure


@styled
def plot_learning_curves(curves: pd.DataFrame, metrics: list[str]) -> Figure:
    """A row of panels for each model: means over repeats, with bands of one standard error.

    ``curves`` has the columns ``model``, ``inference``, ``rows_per_class``, ``repeat`` and ``metrics``.
    Repeat -1 marks the full training sets.
    """
    arms = list(zip(curves["model"], curves["inference"], strict=True))
    styles, groups = style.arm_styles(arms), style.by_model(arms)
    figure, axes = style.panels(len(groups) * len(metrics), len(metrics), 2.35, extra=0.5, sharey="col")
    curves = curves.assign(full=curves["repeat"] < 0)
    by_arm = dict(iter(curves.groupby(["model", "inference"])))
    sizes = np.unique(curves["rows_per_class"])
    cells = [(model, metric) for model in groups for metric in metrics]
    for panel, (model, metric) in zip(axes, cells, strict=True):
        means = curves.groupby(["model", "inference", "rows_per_class"])[metric].mean()
        logarithmic = metric == "log_loss" and means.max() > 8 * means.min()
        floor = max(means.min() / 2, 1e-4) if logarithmic else -np.inf
        for arm in groups[model]:
            repeats = by_arm[arm].groupby(["rows_per_class", "full"])[metric]
            mean, error = repeats.mean(skipna=False), repeats.sem().fillna(0)
            x = mean.index.get_level_values(0)
            panel.plot(x, mean.clip(lower=floor), **styles[arm])
            if arm[1] != SKLEARN:
                band = (end.clip(lower=floor) for end in (mean - error, mean + error))
                panel.fill_between(x, *band, color=styles[arm]["color"], alpha=0.13, linewidth=0)
        panel.set(xscale="log", xlabel="training rows per class", ylabel=METRIC_NAMES[metric])
        panel.set_title(plain(model) if metric == metrics[0] else "")
        panel.set_xticks(sizes, [f"{size:,}" for size in sizes])
        panel.xaxis.set_minor_locator(NullLocator())
        panel.grid(axis="y")
        families = means.drop(SKLEARN, level="inference", errors="ignore").max()
        if logarithmic:
            panel.set_yscale("log")
            style.log_axis(panel.yaxis, floor, max(means.max(), 2 * floor))
        elif means.min() >= 0 and means.max() > 2 * families > 0:  # a poor baseline would flatten the rest
            panel.set_ylim(0, 1.5 * families)
        if metric == "error":
            panel.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            panel.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
    style.arm_legend(figure, styles)
    return figure


@styled
def plot_reliability(bins: pd.DataFrame, event: str) -> Figure:
    """A panel for each arm, from ``model``, ``inference``, ``claimed``, ``observed``, ``lower``, ``upper``
    and ``weight``. ``event`` says what the probabilities are of.
    """
    by_arm = dict(iter(bins.groupby(["model", "inference"], sort=False)))
    styles, count = style.arm_styles(by_arm), len(by_arm)
    columns = count if count <= 4 else 3 if count <= 9 else 4
    side = min(style.WIDTH / columns, 2.1)
    figure, axes = style.panels(count, columns, side, extra=0.35, width=max(side * columns, 3.6))
    for panel, (arm, rows) in zip(axes, by_arm.items(), strict=True):
        color = styles[arm]["color"]
        panel.plot([0, 1], [0, 1], color=style.INK, linewidth=0.6)
        panel.vlines(rows["claimed"], rows["lower"], rows["upper"], color=color, alpha=0.4, linewidth=1)
        panel.scatter(
            rows["claimed"], rows["observed"], 7 + 90 * rows["weight"], color, zorder=3, linewidths=0
        )
        panel.set(xlim=(-0.06, 1.06), ylim=(-0.06, 1.06), aspect=1, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        panel.set_title(style.wrapped(arm_name(*arm), int(side * 11)), fontsize=9)
    figure.supxlabel(f"claimed probability {plain(event, 50)}", fontsize=9)
    figure.supylabel("observed frequency", fontsize=9)
    return figure
