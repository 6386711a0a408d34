"""Decision regions of several rules, side by side."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.interpolate import make_interp_spline
from scipy.special import softmax

from pplbayes.report import style
from pplbayes.report.style import plain, styled

type Floats = NDArray[np.float64]

MOST_OUTLINES = 7

_PIXELS = 220
_SHADES = 16  # more would look no smoother, and compress far worse
_COLORS = to_rgba_array(style.PALETTE)[:, :3]
_OTHER_ACTIONS = to_rgba_array(["#8a8f98", "#4b5058", "#c2b280"])[:, :3]
_HALF_OF_A_NORMAL = np.sqrt(2 * np.log(2))  # the radius, in standard deviations, that holds half in a plane


class ClassOutline(NamedTuple):
    mean: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Regions:
    """Each rule's log probabilities on an even grid over one or two features: (x, label) or (x, y, label).

    ``loss`` has a row for each class and a column for each action. ``outlines`` summarise the training rows,
    by class position. ``others`` says what became of the remaining features, if there are any.
    """

    features: list[str]
    limits: list[tuple[float, float]]
    log_proba: dict[str, Floats]
    loss: pd.DataFrame
    outlines: dict[int, ClassOutline]
    others: str | None


@styled
def plot_regions(regions: Regions) -> Figure:
    """The action of least risk at each point, paler where the most probable class is less certain."""
    count = len(regions.log_proba)
    columns = 3 if count % 3 == 0 else 2
    side = style.WIDTH / columns
    figure, axes = style.panels(
        count, columns, side * 0.92, 0.6, min(style.WIDTH, side * count + 0.6), sharey=True
    )
    classes, actions = list(regions.loss.index), list(regions.loss.columns)
    others = [action for action in actions if action not in classes]
    colors = np.array(
        [
            _COLORS[classes.index(action) % len(_COLORS)]
            if action in classes
            else _OTHER_ACTIONS[others.index(action) % len(_OTHER_ACTIONS)]
            for action in actions
        ]
    )
    for panel, (name, log_proba) in zip(axes, regions.log_proba.items(), strict=True):
        proba = softmax(_refined(log_proba), axis=-1)
        draw = _draw_plane if len(regions.features) == 2 else _draw_line
        draw(panel, regions, proba, proba @ regions.loss.to_numpy(), colors)
        panel.set(
            xlabel=plain(regions.features[0], 28),
            xlim=regions.limits[0],
            title=style.wrapped(name, int(side * 10)),
        )
        panel.locator_params(nbins=5)
    for panel in axes[::columns]:
        panel.set_ylabel(
            plain(regions.features[1], 28) if len(regions.features) == 2 else "class probability"
        )
    named = actions if len(classes) <= MOST_OUTLINES else others
    handles = {action: Patch(color=colors[actions.index(action)], alpha=0.6, linewidth=0) for action in named}
    if handles:
        style.legend(figure, handles)
    return figure


def _refined(log_proba: Floats) -> Floats:
    """Cubic splines are exact for a normal model, but would ring beside a density of zero."""
    degree = 3 if np.isfinite(log_proba).all() else 1
    values = np.nan_to_num(log_proba, neginf=-1e4)
    for axis, points in enumerate(values.shape[:-1]):
        spline = make_interp_spline(np.linspace(0, 1, points), values, degree, axis=axis)
        values = spline(np.linspace(0, 1, _PIXELS))
    return values


def _draw_plane(panel: Axes, regions: Regions, proba: Floats, risks: Floats, colors: Floats) -> None:
    chosen = risks.argmin(axis=-1)
    chance = 1 / proba.shape[-1]
    certainty = ((proba.max(axis=-1) - chance) / (1 - chance)) ** 2
    strength = 0.1 + 0.4 * np.round(certainty * _SHADES) / _SHADES
    strength[~regions.loss.columns.isin(regions.loss.index)[chosen]] = 0.4
    image = 1 - strength[..., None] * (1 - colors[chosen])
    extent: Any = np.ravel(regions.limits)
    panel.imshow(image.transpose(1, 0, 2), extent=extent, origin="lower", aspect="auto", interpolation="none")
    x, y = (np.linspace(*ends, _PIXELS) for ends in regions.limits)
    few = len(regions.loss) <= MOST_OUTLINES
    for action in np.unique(chosen):
        lead = np.delete(risks, action, axis=-1).min(axis=-1) - risks[..., action]
        if lead.min() < 0 < lead.max():
            panel.contour(x, y, lead.T, [0], colors=style.INK, linewidths=0.6 if few else 0.4)
        depth = ndimage.distance_transform_edt(np.pad(chosen == action, 1))[1:-1, 1:-1]
        if not few and depth.max() > 3.5:
            i, j = divmod(int(depth.argmax()), _PIXELS)
            panel.text(
                x[i], y[j], plain(regions.loss.columns[action], 10), ha="center", va="center", fontsize=7
            )
    angles = np.linspace(0, 2 * np.pi, 60)
    for label, (mean, covariance) in regions.outlines.items() if few else ():
        variances, directions = np.linalg.eigh(covariance)
        circle = _HALF_OF_A_NORMAL * np.array([np.cos(angles), np.sin(angles)])
        ellipse = mean[:, None] + directions * np.sqrt(variances.clip(0)) @ circle
        panel.plot(*ellipse, color=0.65 * _COLORS[label], linewidth=1, linestyle=(0, (3, 1.5)))
        panel.text(
            mean[0],
            mean[1],
            plain(regions.loss.index[label], 12),
            ha="center",
            va="center",
            fontsize=7.5,
            clip_on=True,
        )
    panel.set_ylim(regions.limits[1])


def _draw_line(panel: Axes, regions: Regions, proba: Floats, risks: Floats, colors: Floats) -> None:
    x = np.linspace(*regions.limits[0], _PIXELS)
    strip = 1 - 0.6 * (1 - colors[risks.argmin(axis=-1)])
    panel.imshow(strip[None], extent=(x[0], x[-1], -0.12, -0.04), aspect="auto", interpolation="none")
    for label, curve in enumerate(proba.T):
        panel.plot(x, curve, color=_COLORS[label % len(_COLORS)])
        if len(regions.loss) > MOST_OUTLINES and (proba.argmax(axis=1) == label).any():
            peak = np.where(proba.argmax(axis=1) == label, curve, 0).argmax()
            panel.text(
                x[peak],
                curve[peak],
                plain(regions.loss.index[label], 10),
                ha="center",
                va="bottom",
                fontsize=7.5,
            )
    panel.set_ylim(-0.12, 1.05)
