"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pplbayes.cli.names import AUTO, FAMILIES


def option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


COLUMNS, MODEL, DECISION, FILES = "Columns", "Model", "Decision", "Reading files"
MODEL_CHOICES = f"{', '.join([AUTO, *FAMILIES])}, or your own FILE.py:FUNCTION"
MODEL_DEFAULT = "gaussian for numbers, categorical for text"
METHOD_CHOICES = "ml, mode, posterior or discriminative"

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A CSV or TSV file with a header.")]

Label = Annotated[str, option(COLUMNS, "The column that holds the class.", "--label", metavar="COL")]
Drop = Annotated[list[str] | None, option(COLUMNS, "A column to leave out; repeatable.", metavar="COL")]
Ids = Annotated[
    list[str] | None, option(COLUMNS, "A column that names the rows; repeatable.", "--id", metavar="COL")
]
Column = Annotated[
    list[str] | None,
    option(
        COLUMNS,
        "Give a column, or several joined by commas, a family of its own, as in visits=poisson; repeatable.",
        metavar="COL=FAMILY",
    ),
]

OF_INFERENCE = (
    "sampler",
    "draws",
    "chains",
    "tune",
    "target_accept",
    "objective",
    "prior_weight",
    "max_iter",
)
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
Objective = Annotated[
    Literal["likelihood", "error"] | None,
    option(MODEL, "What discriminative training optimises: likelihood, or error (cost).", metavar="NAME"),
]
PriorWeight = Annotated[
    float | None, option(MODEL, "How much the prior counts in discriminative training.", metavar="W")
]
MaxIter = Annotated[int | None, option(MODEL, "The optimiser's limit on iterations.", metavar="N")]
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
CategoryCase = Annotated[
    Literal["merge", "keep"],
    option(FILES, "Categories that differ only in case: merge, or keep (apart).", metavar="HOW"),
]
Encoding = Annotated[str, option(FILES, "Such as cp1252 or utf-16.", metavar="NAME")]
Separator = Annotated[
    str | None, option(FILES, "One character, or 'tab'. Found from the file if left out.", metavar="CHAR")
]
Decimal = Annotated[
    Literal[".", ","] | None, option(FILES, "The decimal mark. Found from the file if left out.")
]
