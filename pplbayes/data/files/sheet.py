"""A delimited file as a rectangle of text, each row with its line number."""

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, chain, islice
from pathlib import Path
from statistics import median
from typing import Literal

import clevercsv
import pandas as pd

from pplbayes.data.spelling import matching, spelling, suggestion
from pplbayes.errors import DataError, listing

type Record = tuple[int, list[str]]  # the line on which a row starts, and its cells

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 100
_BLOCK_CELLS = 1 << 18
_NOT_TEXT = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".parquet", ".feather", ".nc", ".gz", ".zip"}
_ENCODING_ADVICE = (
    "Save it as CSV in UTF-8, or name its encoding: Excel on Windows writes --encoding cp1252, "
    "and its 'Unicode Text' is --encoding utf-16."
)


@dataclass(frozen=True)
class Format:
    """How a file was saved. A separator or decimal mark of ``None`` is found from the file.

    ``category_case`` says whether categories that differ only in letter case are one or several.
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    category_case: Literal["merge", "keep"] = "merge"


@dataclass(frozen=True, eq=False)
class Sheet:
    """``cells`` holds stripped text, indexed by line number. ``notes`` say what was passed over.

    A column without a name is called ``"column N"`` and listed in ``unnamed``.
    """

    path: Path
    cells: pd.DataFrame
    separator: str
    form: Format
    unnamed: tuple[str, ...]
    notes: tuple[str, ...]

    def find(self, name: str) -> str | None:
        """The header's spelling of ``name``, in any letter case, or ``None`` if there is no such column."""
        found = [name] if name in self.cells.columns else matching(name, self.cells.columns)
        if len(found) > 1:
            raise DataError(f"In {self.path}, {name!r} could be any of {listing(found)}. Spell it exactly.")
        return found[0] if found else None

    def column(self, name: str, purpose: str) -> str:
        """Like ``find``, for a column that must be there."""
        found = self.find(name)
        if found is None:
            hint = " If these are several columns, give --separator." if self.cells.shape[1] == 1 else ""
            raise DataError(
                f"{self.path} has no column {name!r} ({purpose}). Its header has "
                f"{listing(self.cells.columns, 12)}.{suggestion(name, self.cells.columns) or hint}"
            )
        return found

    def place(self, line: object, column: str) -> str:
        return f"{self.path}, line {line}, column {column!r}"


def read_sheet(path: Path, form: Format, find_header: Callable[[list[list[str]]], int]) -> Sheet:
    """Read every row below the header, which ``find_header`` picks from the first rows that are not empty."""
    lines = _lines(path, form.encoding)
    separator = form.separator or _sniff(lines)
    gaps: list[int] = []
    records = _records(path, lines, separator, gaps)
    head = list(islice(records, _HEAD_ROWS))
    if not head:
        raise DataError(f"{path} is empty.")
    at = find_header([cells for _, cells in head])
    header_line, header = head[at]
    cells = _rectangle(path, head[at], chain(head[at + 1 :], records))

    names = [" ".join(name.split()) for name in header]
    unnamed = {j for j, name in enumerate(names) if name in ("", f"Unnamed: {j}")}
    names = [f"column {j + 1}" if j in unnamed else name for j, name in enumerate(names)]
    repeated = pd.Index(names).duplicated()
    if repeated.any():
        name = names[repeated.argmax()]
        places = " and ".join(str(j + 1) for j, other in enumerate(names) if other == name)
        raise DataError(
            f"{path}, line {header_line}: columns {places} are both named {name!r}. "
            "The file needs a header with a different name for each column."
        )
    kept = [j for j in range(len(names)) if j not in unnamed or (cells[j] != "").any()]
    cells = cells[kept].set_axis([names[j] for j in kept], axis="columns")

    notes = [f"{path}: the header is on line {header_line}; the text above it is ignored."] if at else []
    if inner := [line for line in gaps if header_line < line < cells.index[-1]]:
        notes.append(f"{path}: skipped the empty line {listing(inner)}.")
    return Sheet(path, cells, separator, form, tuple(names[j] for j in kept if j in unnamed), tuple(notes))


def header_naming(names: Iterable[str]) -> Callable[[list[list[str]]], int]:
    """Take as the header the first row that is too full to be a title and has one of ``names``."""
    wanted = {spelling(name) for name in names}

    def find(rows: list[list[str]]) -> int:
        filled = [sum(map(bool, row)) for row in rows]
        usual = median(filled)
        full = [at for at, count in enumerate(filled) if 2 * count > usual]
        return next((at for at in full if wanted & set(map(spelling, rows[at]))), full[0])

    return find


def _lines(path: Path, encoding: str) -> list[str]:
    if path.suffix.lower() in _NOT_TEXT:
        raise DataError(f"{path} is a {path.suffix} file, but a table must be CSV or TSV. Save it as CSV.")
    try:
        with path.open(encoding=encoding) as file:
            lines = file.readlines()
    except UnicodeError:
        raise DataError(f"{path} is not {encoding} text. {_ENCODING_ADVICE}") from None
    except LookupError:
        raise DataError(f"{encoding!r} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise DataError(f"{path}, line {number} holds a NUL character. {_ENCODING_ADVICE}")
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def _sniff(lines: list[str]) -> str:
    sample = "".join(islice((line for line in lines if line.strip()), _HEAD_ROWS))
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS)) if sample else None
    return (dialect and dialect.delimiter) or ","


def _records(path: Path, lines: list[str], separator: str, gaps: list[int]) -> Iterator[Record]:
    """Yield the rows that hold anything, and add the line numbers of the others to ``gaps``."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for row in reader:
            if reader.line_num > start + 1:  # a stray quote would swallow the following rows unnoticed
                next(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            cells = list(map(str.strip, row))
            if any(cells):
                yield start + 1, cells
            else:
                gaps.append(start + 1)
            start = reader.line_num
    except csv.Error as error:
        raise DataError(
            f"{path}, line {start + 1}: a quotation mark is not closed properly ({error})."
        ) from None


def _rectangle(path: Path, header: Record, records: Iterable[Record]) -> pd.DataFrame:
    """Rows as wide as the header. Only empty cells beyond the last name may be spare or absent."""
    header_line, names = header
    width, named = len(names), max(j + 1 for j, name in enumerate(names) if name)
    blocks = []
    for block in batched(records, max(1, _BLOCK_CELLS // width)):
        for line, cells in block:
            if len(cells) == width:
                continue
            if len(cells) < named or any(cells[width:]):
                advice = (
                    "Quote any cell that holds the separator, and name every column."
                    if len(cells) > width
                    else "Keep the separator of a missing cell, and remove any notes below the table."
                )
                raise DataError(
                    f"{path}, line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header on "
                    f"line {header_line} has {width}. {advice}"
                )
            cells[:] = (cells + [""] * width)[:width]
        lines, rows = zip(*block, strict=True)
        blocks.append(pd.DataFrame(list(rows), index=pd.Index(lines, name="line"), dtype="str"))
    if not blocks:
        raise DataError(f"{path} has no rows below its header on line {header_line}.")
    return pd.concat(blocks)
