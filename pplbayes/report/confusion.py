"""Confusion matrices."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pplbayes.report import style
from pplbayes.report.style import plain, styled

MOST_WITH_COUNTS = 11
MOST_CLASSES = 30

_SHADES = LinearSegmentedColormap.from_list("shades", ["white", style.BLUE]).with_extremes(bad="#b4b9c1")


@styled
def plot_confusion(matrices: dict[str, pd.DataFrame]) -> Figure:
    """Counts with the true class as the row and the action as the column, shaded by their share of the row.

    Past 11 classes the right answers are greyed out and shades replace the counts. Past 30, only the classes
    with the most mistakes are drawn.
    """
    first = next(iter(matrices.values()))
    size = min(max(first.shape), MOST_CLASSES)
    columns = 2 if size > 5 else 4 if size < 4 and len(matrices) == 4 else 3
    side = style.WIDTH / columns
    width = min(style.WIDTH, side * len(matrices) + 0.6)
    longest = max(len(plain(label, 14)) for label in first.columns)
    upright = longest * size * 0.062 < side - 0.4
    squat = 0.65 if size < 4 and columns < 4 else 1
    height = (side - 0.6) * min(1, len(first) / first.shape[1]) * squat + 0.45
    figure, axes = style.panels(
        len(matrices), columns, height + 0.04 * longest * (not upright), 0.3, width, sharey=True
    )

    right = np.array([[true == action for action in first.columns] for true in first.index])
    mistakes = (sum(matrix.to_numpy() for matrix in matrices.values()) * ~right).sum(axis=1)
    rows = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    actions = np.flatnonzero(right[rows].any(axis=0) | ~right.any(axis=0))
    cells = np.ix_(rows, actions)
    shares = [
        matrix.div(matrix.sum(axis=1), axis=0).fillna(0).to_numpy()[cells] for matrix in matrices.values()
    ]
    with_counts = len(first) <= MOST_WITH_COUNTS
    if not with_counts:
        shares = [np.where(right[cells], np.nan, share) for share in shares]
    norm = PowerNorm(0.7, 0, 1 if with_counts else max(np.nanmax(shares), 0.01))

    for panel, (name, matrix), share in zip(axes, matrices.items(), shares, strict=True):
        image = panel.imshow(share, cmap=_SHADES, norm=norm, aspect="auto", interpolation="none")
        small = 8 if with_counts else 6.5
        panel.set_yticks(range(len(rows)), [plain(label, 14) for label in first.index[rows]], fontsize=small)
        panel.set_xticks(
            range(len(actions)), [plain(label, 14) for label in first.columns[actions]], fontsize=small
        )
        panel.tick_params(length=0)
        panel.tick_params(axis="x", labelrotation=0 if upright or longest == 1 else 90)
        panel.spines[:].set(visible=True, color=style.FAINT)
        panel.set_title(style.wrapped(name, int(side * 11)), fontsize=9)
        if with_counts:
            _write_counts(panel, matrix.to_numpy()[cells], share, 9 if size < 7 else 7)
    if not with_counts:
        bar = figure.colorbar(image, ax=axes, shrink=0.7, aspect=30, pad=0.02, format=PercentFormatter(1, 0))
        bar.set_label("share of the class's rows")
    figure.supxlabel("decision", fontsize=9)
    figure.supylabel("true class", fontsize=9)
    return figure


def _write_counts(panel: Axes, counts: np.ndarray, shares: np.ndarray, size: float) -> None:
    for (row, column), count in np.ndenumerate(counts):
        if count or counts.size < 30:
            text = f"{count:.0f}" if count >= 10 else f"{count:.2g}"
            color = "white" if shares[row, column] > 0.6 else style.INK
            panel.text(column, row, text, ha="center", va="center", color=color, fontsize=size)
