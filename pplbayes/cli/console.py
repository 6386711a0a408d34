"""Results go to standard output, everything else to standard error. Text is never read as markup."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from pplbayes.findings import Finding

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
    message = f"{source}: {finding}" if source else str(finding)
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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def _print(message: str, prefix: str = "", style: str = "", *, stderr: bool = True) -> None:
    console = Console(stderr=stderr, soft_wrap=True)
    printable = (
        _CONTROL.sub("?", message).encode(console.encoding, "backslashreplace").decode(console.encoding)
    )
    console.print(Text.assemble((prefix, style), printable))
