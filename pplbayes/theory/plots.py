"""Figures of a problem with known densities."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pplbayes.decision import Joint
from pplbayes.decision.labels import plain as plain_labels
from pplbayes.errors import PplbayesError, listing
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.report import style
from pplbayes.report.regions import Regions, plot_regions
from pplbayes.report.style import plain, styled
from pplbayes.theory import bounds
from pplbayes.theory.operating import Roc
from pplbayes.theory.population import log_of

if TYPE_CHECKING:
    from pplbayes.theory.problem import Problem

_MOST_MARKED = 8
_MOST_BARS = 400
_GRID = 220
_DASHED: dict[str, Any] = {"color": style.INK, "linewidth": 0.8, "linestyle": (0, (4, 3))}


class _Axis:
    """A problem's one feature: points to draw at, the joint there, and the regions."""

    def __init__(self, problem: "Problem", limits: Any) -> None:
        population = problem.population
        if len(population.positions) > 1:
            raise PplbayesError(
                f"This plot needs one feature, and there are {len(population.positions)}. See plot_regions()."
            )
        self.problem, self.is_discrete, self.boundaries = (
            problem,
            population.is_discrete[0],
            problem.boundaries(),
        )
        self.limits = low, high = _limits(problem, [0], limits)[0]
        if line := problem.calculator.line:
            marks = np.concatenate([np.linspace(low, high, 801), line.landmarks, self.boundaries])
            x = np.unique(np.append(marks, np.nextafter(self.boundaries, -np.inf)))
        else:
            assert problem.calculator.listed is not None
            x = problem.calculator.listed.values
        self.x = x[(x >= low) & (x <= high)]
        if not len(self.x):
            raise PplbayesError(f"The feature takes no value between {low:g} and {high:g}. Widen the limits.")
        self.has_bars = self.is_discrete and len(self.x) <= _MOST_BARS
        self.joint = Joint(
            population.log_density(self.x[:, None]), log_of(problem.calculator.prior), problem.classes_
        )
        self.curve: dict[str, Any] = (
            {"marker": "o", "linewidth": 0.6, "markersize": 3.5} if self.has_bars else {}
        )

    def figure(self, ylabel: str, title: str = "") -> tuple[Figure, Axes]:
        """The axes, under a strip that names the action in each region."""
        figure, (panel,) = style.panels(1, 1, 3.0, 0.4)
        (low, high), problem = self.limits, self.problem
        panel.set(xlim=self.limits, xlabel=plain(problem.population.features[0]), ylabel=ylabel)
        panel.set_title(title, pad=22)
        regions = problem.regions().itertuples(index=False)
        for lower, upper, action in (
            (max(a, low), min(b, high), c) for a, b, c in regions if b > low and a < high
        ):
            labels = plain_labels(problem.classes_)
            color = _color(labels.index(action)) if action in labels else style.GREY
            panel.axvspan(lower, upper, 1.01, 1.085, color=color, alpha=0.3, linewidth=0, clip_on=False)
            if (room := int(100 * (upper - lower) / (high - low))) >= min(len(str(action)) + 1, 8):
                name = plain(f"decide {action}" if room > len(str(action)) + 8 else action, room)
                place = panel.get_xaxis_transform()
                panel.text(
                    (lower + upper) / 2, 1.045, name, transform=place, ha="center", va="center", fontsize=8
                )
        inside = self.boundaries[(self.boundaries > low) & (self.boundaries < high)]
        for boundary in inside if len(inside) <= 4 * _MOST_MARKED else ():
            panel.axvline(boundary, **_DASHED)
        levels = problem.population.categories.get(problem.population.features[0])
        if levels and len(levels) <= 30:
            panel.set_xticks(range(len(levels)), [plain(level, 14) for level in levels])
        elif self.is_discrete and (self.x == self.x.round()).all():
            panel.locator_params(axis="x", integer=True)
        return figure, panel


@styled
def densities(problem: "Problem", limits: Any) -> Figure:
    axis = _Axis(problem, limits)
    error = problem.bayes_error() if problem.loss is None else problem.bayes_risk()
    title = f"Bayes {'error' if problem.loss is None else 'risk'} {error:.4g}; shaded where a class gets another action"
    figure, panel = axis.figure(f"prior × {'probability' if axis.is_discrete else 'density'}", title)
    heights, costs = np.exp(np.minimum(axis.joint.log_joint, 700)), problem.costs
    chosen = costs.action_class[costs.best(axis.joint.proba)]
    if not axis.is_discrete:  # exactly at a boundary, rounding could go either way
        owners = costs.action_class[pd.Index(costs.actions).get_indexer(problem.regions()["action"])]
        chosen = owners[np.searchsorted(axis.boundaries, axis.x, side="right")]
    width = 0.8 * (np.diff(axis.x).min() if len(axis.x) > 1 else 1) / len(problem.classes_)
    for label, height in enumerate(heights.T):
        color, missed = _color(label), height * (chosen != label)
        if axis.has_bars:
            x = axis.x + (label - (len(problem.classes_) - 1) / 2) * width
            panel.bar(x, height, width, fill=False, edgecolor=color, linewidth=1)
            panel.bar(x, missed, width, color=color, alpha=0.5, linewidth=0)
        else:
            panel.plot(axis.x, height, color=color)
            panel.fill_between(axis.x, missed, color=color, alpha=0.35, linewidth=0)
    peaks = heights.max(axis=0)
    if not axis.is_discrete and peaks.max() > 50 * np.quantile(heights.max(axis=1), 0.6):  # a pole
        peaks = np.minimum(peaks, 3 * np.quantile(heights, 0.9, axis=0))
    if peaks.max() > 200 * peaks.min() > 0:
        panel.set(yscale="log", ylim=(peaks.min() / 30, peaks.max() * 2))
    else:
        panel.set_ylim(0, 1.06 * peaks.max() or 1)
    _class_legend(figure, problem)
    return figure


@styled
def posteriors(problem: "Problem", limits: Any) -> Figure:
    axis = _Axis(problem, limits)
    figure, panel = axis.figure("P(class | x)")
    for label, curve in enumerate(np.where(axis.joint.impossible, np.nan, axis.joint.proba.T)):
        panel.plot(axis.x, curve, color=_color(label), **axis.curve)
    panel.set_ylim(-0.02, 1.02)
    _class_legend(figure, problem)
    return figure


@styled
def likelihood_ratio(problem: "Problem", limits: Any, pair: Positions) -> Figure:
    axis, (first, second) = _Axis(problem, limits), problem.classes_[pair]
    figure, panel = axis.figure(f"p(x | {plain(first, 14)}) / p(x | {plain(second, 14)})")
    with np.errstate(invalid="ignore"):
        ratio = np.exp(np.subtract(*axis.joint.log_density[:, pair].T).clip(-200, 200))
    panel.plot(axis.x, ratio, color=style.BLUE, **axis.curve)
    if len(problem.classes_) == 2:
        thresholds = np.exp(-problem.calculator.bayes(problem.costs).cuts()[0])
    else:
        thresholds = np.array([problem.threshold_between(first, second)])
    thresholds = thresholds[(thresholds > 0) & (thresholds < np.inf)]
    for threshold in thresholds:
        panel.axhline(threshold, color=style.VERMILION, linewidth=1)
        place = (1, threshold), (-2, 3), panel.get_yaxis_transform(), "offset points"
        panel.annotate(f"threshold {threshold:.4g}", *place, ha="right", color=style.VERMILION, fontsize=8)
    marks = thresholds if len(thresholds) else np.ones(1)
    shown = np.append(ratio[~np.isnan(ratio)].clip(marks.min() / 1e4, marks.max() * 1e4), marks)
    low, high = shown.min() / 1.5, shown.max() * 1.5
    panel.set(yscale="log", ylim=(low, high))
    style.log_axis(panel.yaxis, low, high)
    return figure


def regions(problem: "Problem", limits: Any, features: Any) -> Figure:
    population = problem.population
    names = population.features
    if len(names) == 1:
        return posteriors(problem, limits)
    wanted = [0, 1] if features is None else [names.index(one) if one in names else one for one in features]
    if len(set(wanted)) != 2 or len(wanted) != 2 or not all(one in range(len(names)) for one in wanted):
        raise PplbayesError(f"features must be two of {listing(names)} or their positions, not {features!r}.")
    ends = _limits(problem, wanted, limits)
    sides = [np.linspace(*own, _GRID) for own in ends]
    for side, feature in zip(sides, wanted, strict=True):
        if population.is_discrete[feature]:  # each value gets the cell around it
            values = np.unique(_draws(problem)[..., feature])
            side[:] = values[np.searchsorted([sum(two) / 2 for two in pairwise(values)], side)]
    points, back = np.unique(
        np.stack(np.meshgrid(*sides, indexing="ij"), -1).reshape(-1, 2), axis=0, return_inverse=True
    )
    x = np.full((len(points), len(names)), np.nan)
    x[:, wanted] = points
    joint = Joint(population.log_density(x), log_of(problem.calculator.prior), problem.classes_)
    title = "Bayes rule" if len(names) == 2 else "Bayes rule on these two features alone"
    log_proba = {title: joint.log_proba[back].reshape(_GRID, _GRID, -1)}
    figure = plot_regions(
        Regions([names[j] for j in wanted], ends, log_proba, problem.costs.to_frame(), {}, None)
    )
    figure.set_size_inches(4.8, 4.8)
    for label, own in enumerate(
        _draws(problem)[:, :80, wanted] if len(problem.classes_) <= _MOST_MARKED else ()
    ):
        if not any(population.is_discrete[j] for j in wanted):
            figure.axes[0].scatter(own[:, 0], own[:, 1], s=5, color=_color(label), linewidths=0)
    return figure


@styled
def chernoff(problem: "Problem") -> Figure:
    figure, (panel,) = style.panels(1, 1, 3.0, 0.4, 5.6)
    calculator, best, exponents = problem.calculator, problem.chernoff_bound(), np.linspace(0, 1, 51)
    curve = [
        sum(
            np.exp(bounds.log_bound(own, calculator.prior[list(pair)], s))
            for pair, own in calculator.overlaps.items()
        )
        for s in exponents
    ]
    panel.plot(exponents, curve, color=style.BLUE)
    half, error = problem.bhattacharyya_bound(), problem.bayes_error()
    if isinstance(best.exponent, dict):
        least = panel.axhline(best.value, color=style.BLUE, linewidth=1, linestyle=":")
    else:
        (least,) = panel.plot(best.exponent, best.value, "o", color=style.BLUE, markersize=7, clip_on=False)
    handles = {
        f"Chernoff {best:.3g}": least,
        f"Bhattacharyya {half:.3g}": panel.plot(0.5, half.value, "s", color=style.ORANGE)[0],
        f"Bayes error {error:.3g}": panel.axhline(error.value, **_DASHED),
    }
    if max(curve) > 30 * error.value > 0:
        panel.set_yscale("log")
    else:
        panel.set_ylim(bottom=0)
    panel.set(xlim=(0, 1), xlabel="exponent s", ylabel="bound on the error")
    style.legend(figure, handles)
    return figure


@styled
def roc(problem: "Problem", curve: Roc) -> Figure:
    figure, (panel,) = style.panels(1, 1, 3.9, 0.3, 4.2)
    panel.plot([0, 1], [0, 1], color=style.FAINT)
    (line,) = panel.plot("false_alarm", "detection", data=curve.table, color=style.BLUE, clip_on=False)
    handles = {f"area {curve.area:.4g}": line}
    table = problem.bayes_risk().table
    if curve.positive in plain_labels(table.columns):
        said = table.iloc[:, plain_labels(table.columns).index(curve.positive)].to_numpy()
        point = said[::-1] if plain_labels(table.index)[0] == curve.positive else said
        handles["Bayes rule"] = panel.plot(*point, "o", color=style.VERMILION, clip_on=False)[0]
    ylabel = f"detection rate of {plain(curve.positive, 20)}"
    panel.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="false-alarm rate", ylabel=ylabel)
    style.legend(figure, handles)
    return figure


@styled
def error_reject(curve: pd.DataFrame) -> Figure:
    figure, (panel,) = style.panels(1, 1, 3.0, 0.3, 5.6)
    names = {"error": "of all rows", "error_if_accepted": "of accepted rows"}
    handles = {label: panel.plot(curve["reject"], curve[name])[0] for name, label in names.items()}
    panel.set(xlim=(0, 1), ylim=(0, None), xlabel="share rejected", ylabel="share wrong")
    style.legend(figure, handles)
    return figure


def _color(label: int) -> str:
    return style.PALETTE[label % len(style.PALETTE)]


def _class_legend(figure: Figure, problem: "Problem") -> None:
    if len(problem.classes_) <= len(style.PALETTE):
        style.legend(
            figure, {name: Line2D([], [], color=_color(at)) for at, name in enumerate(problem.classes_)}
        )


def _draws(problem: "Problem") -> Floats:
    """Of shape (label, draw, feature)."""
    rng = np.random.default_rng(0)
    return np.array([density.sample(1000, rng) for density in problem.population.densities])


def _limits(problem: "Problem", features: list[int], given: Any) -> list[tuple[float, float]]:
    """The user's, or the bulk of every class, without heavy tails."""
    if given is not None:
        ends = np.asarray(given, dtype=float)
        if ends.size != 2 * len(features) or not (
            np.isfinite(ends).all() and (np.diff(ends.reshape(-1, 2)) > 0).all()
        ):
            raise PplbayesError(f"limits must be (low, high) for each feature drawn, not {given!r}.")
        return [(low, high) for low, high in ends.reshape(-1, 2).tolist()]
    least, lower, upper, most = np.quantile(_draws(problem)[..., features], [0, 0.1, 0.9, 1], axis=1)
    reach = np.where(upper > lower, 0.9 * (upper - lower), np.inf)
    lows, highs = np.maximum(least, lower - reach).min(axis=0), np.minimum(most, upper + reach).max(axis=0)
    margins = np.maximum(0.04 * (highs - lows), 0.5 * np.array(problem.population.is_discrete)[features])
    return list(zip((lows - margins).tolist(), (highs + margins).tolist(), strict=True))
