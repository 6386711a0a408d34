"""Figures of what decisions cost."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pplbayes.report import style
from pplbayes.report.style import plain, styled
from pplbayes.report.wording import arm_name


@styled
def plot_risk(table: pd.DataFrame, constant: float) -> Figure:
    """Each arm's ``claimed_risk`` next to its ``risk``, beside the cost of the best constant action."""
    figure, (axes,) = style.panels(1, 1, 0.27 * len(table), extra=0.95)
    positions = range(len(table))
    incurred: dict[str, Any] = {"marker": "o", "linestyle": "", "color": style.BLUE, "markersize": 6}
    claimed: dict[str, Any] = incurred | {"markerfacecolor": "white", "color": style.INK}
    reference: dict[str, Any] = {"color": style.GREY, "linestyle": "--", "linewidth": 1}
    axes.hlines(positions, table["claimed_risk"], table["risk"], color=style.GREY, linewidth=1)
    axes.plot(table["claimed_risk"], positions, **claimed)
    axes.plot(table["risk"], positions, **incurred)
    axes.axvline(constant, zorder=1, **reference)
    axes.set_yticks(positions, [plain(arm_name(*arm)) for arm in table.index])
    axes.set(ylim=(len(table) - 0.4, -0.6), xlabel="mean cost a row")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    entries = {"claimed": claimed, "incurred": incurred, "best constant action": reference}
    style.legend(figure, {label: Line2D([], [], **look) for label, look in entries.items()})
    return figure


@styled
def plot_cost_ratio(relative_cost: pd.DataFrame, stated_ratio: float) -> Figure:
    """Cost as a share of the best constant action's: a row for each cost ratio, a column for each arm."""
    styles, groups = style.arm_styles(relative_cost.columns), style.by_model(relative_cost.columns)
    figure, axes = style.panels(len(groups), 2, 2.7, extra=0.4, sharey=True)
    for panel, (model, arms) in zip(axes, groups.items(), strict=True):
        panel.axhline(1, color=style.INK, linewidth=0.7)
        panel.axvline(stated_ratio, color=style.INK, linewidth=0.7)
        panel.text(
            stated_ratio * 1.06,
            0.98,
            "as stated",
            fontsize=8,
            va="top",
            transform=panel.get_xaxis_transform(),
        )
        for number, arm in enumerate(arms):
            panel.plot(relative_cost.index, relative_cost[arm], markevery=(number % 5, 5), **styles[arm])
        panel.set(xscale="log", xlabel="cost ratio", title=plain(model))
        style.log_axis(panel.xaxis, 1, 100)
        panel.grid(axis="y")
    axes[0].set_ylim(top=min(max(axes[0].get_ylim()[1], 1.1), 2))
    axes[0].set_ylabel("cost ÷ best constant action's")
    style.arm_legend(figure, styles)
    return figure
