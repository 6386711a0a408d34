"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


COLUMNS, MODEL, DECISION, FILES = "Columns", "Model", "Decision", "Reading files"
MODEL_CHOICES = "gaussian, gaussian-tied, gaussian-diagonal, gaussian-spherical, or FILE.py:FUNCTION"

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A CSV or TSV file with a header.")]

Label = Annotated[str, option(COLUMNS, "The column that holds the class.", "--label", metavar="COL")]
Drop = Annotated[list[str] | None, option(COLUMNS, "A column to leave out; repeatable.", metavar="COL")]
Ids = Annotated[
    list[str] | None, option(COLUMNS, "A column that names the rows; repeatable.", "--id", metavar="COL")
]

Sampler = Annotated[
    Literal["auto", "nuts", "laplace", "advi"] | None,
    option(MODEL, "auto (exact if possible, otherwise NUTS), nuts, laplace or advi.", metavar="NAME"),
]
Draws = Annotated[int | None, option(MODEL, "Posterior draws in each chain.", metavar="N")]
Chains = Annotated[int | None, option(MODEL, "Number of chains.", metavar="N")]
Tune = Annotated[int | None, option(MODEL, "Warm-up steps in each chain.", metavar="N")]
TargetAccept = Annotated[
    float | None, option(MODEL, "NUTS acceptance rate; raise it against divergences.", metavar="RATE")
]
Seed = Annotated[int, option(MODEL, "One seed gives one result.", min=0, metavar="N")]

LossFile = Annotated[
    Path | None,
    option(DECISION, "A CSV of costs: a row for each true class, a column for each action.", metavar="FILE"),
]
RejectCost = Annotated[float | None, option(DECISION, "Add the action 'reject' at this cost.", metavar="C")]
ClassPrior = Annotated[
    str | None,
    option(DECISION, "Class probabilities, as 'ill=0.02,well=0.98' or 'equal'.", metavar="PRIOR"),
]

LabelCase = Annotated[
    Literal["check", "keep", "merge"],
    option(FILES, "Labels that differ only in case: check (stop), keep (apart) or merge.", metavar="HOW"),
]
Encoding = Annotated[str, option(FILES, "Such as cp1252 or utf-16.", metavar="NAME")]
Separator = Annotated[
    str | None, option(FILES, "One character, or 'tab'. Found from the file if left out.", metavar="CHAR")
]
Decimal = Annotated[
    Literal[".", ","] | None, option(FILES, "The decimal mark. Found from the file if left out.")
]
