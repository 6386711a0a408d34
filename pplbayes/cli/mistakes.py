"""An exception as a short message."""

import traceback
from collections.abc import Iterator
from pathlib import Path

from pplbayes.errors import PplbayesError

MODEL_MODULE = "pplbayes_model_file"  # the __name__ under which a user's model file runs


def explain(error: BaseException) -> str:
    """Say what went wrong and, if it happened in a user's model file, on which line."""
    place = _place_in_model_file(error)
    if isinstance(error, PplbayesError):
        return f"{error}" if place is None or place in str(error) else f"{place}: {error}"
    summary = f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"
    if place:
        return f"{place}: {summary}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows, features, --draws or --jobs."
    return f"Unexpected {summary}\nSet PPLBAYES_TRACEBACK=1 to see where it happened."


def _place_in_model_file(error: BaseException) -> str | None:
    places = [
        f"{Path(frame.f_code.co_filename).name}, line {line}"
        for link in _chain(error)
        for frame, line in traceback.walk_tb(link.__traceback__)
        if frame.f_globals.get("__name__") == MODEL_MODULE
    ]
    return places[-1] if places else None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
