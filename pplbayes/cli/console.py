"""Results go to standard output, everything else to standard error. Text is never read as markup."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from pplbayes.cli.names import in_options
from pplbayes.errors import listing
from pplbayes.findings import Finding

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(message: str = "") -> None:
    _print(message, stderr=False)


def note(message: str) -> None:
    _print(message)


def warn(message: str) -> None:
    _print(message, "Warning: ", "yellow")


def fail(message: str) -> None:
    _print(message, "Error: ", "bold red")


def show_finding(finding: Finding, source: str = "") -> None:
    message = in_options(f"{source}: {finding}" if source else str(finding))
    if finding.severity == "error":
        _print(message, "Do not trust this fit: ", "bold red")
    else:
        (note if finding.severity == "note" else warn)(message)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> None:
    """Aligned columns that are never cut to the terminal's width; numbers follow the ``text_columns``."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if j < text_columns else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        say("  ".join(cells).rstrip())


def show_families(families: "pd.Series", model: str = "") -> None:
    """``families`` names each column's family."""
    groups = families.groupby(families, sort=False).groups
    chosen = "; ".join(f"{family} for {listing(names, 8)}" for family, names in groups.items())
    note(f"Families{f' of the {model} model' if model else ''}: {chosen}.")


def show_choices(choices: "pd.DataFrame") -> None:
    """What an automatic classifier weighed."""
    table = choices.reset_index(drop=isinstance(choices.index[0], int))
    texts, numbers = table.select_dtypes(exclude="number"), table.select_dtypes("number")
    rows = [
        [*map(str, names), *(f"{value:.3f}" for value in values)]
        for names, values in zip(texts.to_numpy(), numbers.to_numpy(), strict=True)
    ]
    show_table([*texts.columns, *numbers.columns], rows, text_columns=texts.shape[1])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def _print(message: str, prefix: str = "", style: str = "", *, stderr: bool = True) -> None:
    console = Console(stderr=stderr, soft_wrap=True)
    printable = (
        _CONTROL.sub("?", message).encode(console.encoding, "backslashreplace").decode(console.encoding)
    )
    console.print(Text.assemble((prefix, style), printable))
