"""The report as one HTML file."""

import base64
import io
import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from pplbayes.findings import Finding
from pplbayes.report import confusion, regions, wording
from pplbayes.report.style import WIDTH, styled


@dataclass(frozen=True, eq=False, kw_only=True)
class Contents:
    """Everything on the page. Tables of arms are indexed by (model, inference); the prose is the template's.

    ``figures`` holds those that apply, by the name of their ``plot_*`` function. ``regions`` and ``checks``
    are drawn once for each model or arm; in them, a string stands for a figure and says why it is absent.
    ``families`` lists, for each model, each family's columns.
    ``facts`` are the single values that the prose mentions.
    """

    title: str
    alarms: list[str]
    ranking: list[str]
    rules: list[str]
    calibration: list[str]
    cautions: list[str]
    table: pd.DataFrame
    loo: pd.DataFrame
    loo_compare: pd.DataFrame
    disagreement_counts: pd.DataFrame
    disagreement_rows: pd.DataFrame
    families: dict[str, dict[str, str]]
    limits: dict[tuple[str, str], Any]
    calibrations: dict[str, str]
    choices: dict[str, pd.DataFrame]
    data_findings: list[Finding]
    findings: dict[Finding, list[str]]
    figures: dict[str, Figure]
    regions: dict[str, tuple[regions.Regions, Figure] | str]
    checks: dict[str, dict[str, Figure | str]]
    facts: dict[str, Any]
    settings: dict[str, str]


def render(contents: Contents) -> str:
    """The page. Every value is escaped, and figures are embedded as images, in which nothing can run."""
    environment = Environment(
        loader=PackageLoader("pplbayes.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "percent": wording.percent,
        "fixed": wording.fixed,
        "image": _data_uri,
        "share_of_page": lambda figure: round(100 * figure.get_figwidth() / WIDTH),
    }
    return environment.get_template("page.html").render(
        **vars(contents),
        arm_name=wording.arm_name,
        metric_name=wording.METRIC_NAMES[contents.facts["metric"]],
        most_outlines=regions.MOST_OUTLINES,
        most_with_counts=confusion.MOST_WITH_COUNTS,
        most_classes=confusion.MOST_CLASSES,
    )


@styled
def _data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the browser's fonts draw the text
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
