"""Rows in messages, as the user knows them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from pplbayes.data.table import row_name
from pplbayes.errors import PplbayesError


@contextmanager
def naming_rows(index: pd.Index) -> Iterator[None]:
    """A family can give only a row's position, which means nothing in a fold or a file."""
    try:
        yield
    except PplbayesError as error:
        rows = pd.DataFrame(index=index)
        error.args = (
            re.sub(r"row (\d+) \(counting from 0\)", lambda m: row_name(rows, int(m[1])), str(error)),
        )
        raise
