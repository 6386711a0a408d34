"""The look that all figures share, applied without touching pyplot or the user's settings."""

import io
import math
import re
import textwrap
from collections.abc import Callable, Iterable
from functools import wraps
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pplbayes.report.wording import SKLEARN, WHOLE

WIDTH = 7.6  # inches
INK, GREY, FAINT = "#22272e", "#6b7280", "#e3e6ea"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, YELLOW = PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
)

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.labelsize": 9,
    "axes.edgecolor": "#9aa1ab",
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",  # the reader's own fonts then cover every script
    "svg.hashsalt": "pplbayes",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), "#9aa1ab"),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 8),
}
_RULES = {
    "ml": (VERMILION, "s"),
    "mode": (GREEN, "^"),
    "posterior": (BLUE, "o"),
    "discriminative": (ORANGE, "P"),
}
_SPARE_RULES = ((SKY, "D"), (INK, "X"), (YELLOW, "v"))
_DASHES = ((4, 2), (1, 1.5), (6, 2, 1, 2), (2, 2), (8, 2))


class ReportFigure(Figure):
    """A figure that shows itself in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def styled[**P, R](draw: Callable[P, R]) -> Callable[P, R]:
    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> R:
        with matplotlib.style.context(["default", _STYLE]):
            return draw(*args, **kwargs)

    return in_style


def panels(
    count: int, columns: int, height: float, extra: float = 0.0, width: float = WIDTH, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """``count`` axes in rows of ``columns``. The figure is ``height`` inches a row, plus ``extra``."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = ReportFigure((width, rows * height + extra), layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, columns, **shared)))
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def plain(text: object, most: int = 34) -> str:
    """A user's text as Matplotlib must be given it to draw it literally, cut in the middle if it is long."""
    return _shortened(text, most).replace("$", r"\$")


def wrapped(text: object, width: int) -> str:
    """Like ``plain``, over a few lines. The end survives, for it tells a model's arms apart."""
    return "\n".join(plain(line, width) for line in textwrap.wrap(_shortened(text, 2 * width), width))


def _shortened(text: object, most: int) -> str:
    line = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", str(text))
    return line if len(line) <= most else f"{line[: most // 2]}…{line[len(line) - (most - 1) // 2 :]}"


def arm_styles(arms: Iterable[tuple[str, str]]) -> dict[tuple[str, str], dict[str, Any]]:
    """An inference method has one colour and marker in every model; other classifiers are grey and dashed."""
    rules, spare, dashes = dict(_RULES), cycle(_SPARE_RULES), cycle(zip(_DASHES, "xd+*1", strict=True))
    styles: dict[tuple[str, str], dict[str, Any]] = {}
    for model, inference in dict.fromkeys(arms):
        if inference in WHOLE:
            dash, marker = next(dashes)
            styles[model, inference] = {
                "color": GREY if inference == SKLEARN else PINK,
                "marker": marker,
                "linestyle": (0, dash),
                "linewidth": 1.1,
            }
            continue
        if inference not in rules:
            rules[inference] = next(spare)
        styles[model, inference] = dict(zip(("color", "marker"), rules[inference], strict=True))
    return styles


def by_model(arms: Iterable[tuple[str, str]]) -> dict[str, list[tuple[str, str]]]:
    """The arms of each family's panel: its own, over the other classifiers for reference."""
    unique = list(dict.fromkeys(arms))
    others = [arm for arm in unique if arm[1] in WHOLE]
    families = dict.fromkeys(model for model, inference in unique if inference not in WHOLE)
    return {family: others + [arm for arm in unique if arm[0] == family] for family in families} or {
        "": others
    }


def arm_legend(figure: Figure, styles: dict[tuple[str, str], dict[str, Any]], **overrides: Any) -> None:
    entries = {
        model if inference in WHOLE else inference: style for (model, inference), style in styles.items()
    }
    legend(figure, {label: Line2D([], [], **(style | overrides)) for label, style in entries.items()})


def legend(figure: Figure, handles: dict[Any, Any]) -> None:
    labels = [plain(label, 28) for label in handles]
    columns = int(figure.get_figwidth() / (0.62 + 0.065 * max(map(len, labels))))
    if sum(0.62 + 0.065 * len(label) for label in labels) < figure.get_figwidth():
        columns = len(labels)
    figure.legend(list(handles.values()), labels, loc="outside upper left", ncols=columns, columnspacing=1.4)


def log_axis(axis: Any, low: float, high: float) -> None:
    """Label a logarithmic axis with plain numbers, at a density that suits its range."""
    decades = math.log10(high / low)
    steps = (
        (1, 1.5, 2, 3, 5, 7)
        if decades < 1
        else (1, 2, 5)
        if decades < 2.2
        else (1, 3)
        if decades < 3.5
        else (1,)
    )
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
