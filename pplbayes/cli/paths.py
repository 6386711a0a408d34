"""Checks on the output path, made before any work."""

import os
from collections.abc import Iterable
from pathlib import Path

from pplbayes.errors import PplbayesError


def check_output(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an ``out`` that cannot be written, or that is one of the inputs under any name."""
    if out.exists():
        if not out.is_file():
            raise PplbayesError(f"--out {out} is not a regular file. Give the name of a file to write.")
        for source in inputs:
            if source is not None and source.exists() and out.samefile(source):
                raise PplbayesError(f"--out {out} would overwrite the input {source}. Choose another name.")
    if not out.parent.is_dir():
        raise PplbayesError(f"The folder {out.parent} does not exist. Create it, or choose another --out.")
    if not os.access(out.parent, os.W_OK):
        raise PplbayesError(f"The folder {out.parent} is not writable. Choose another --out.")
