"""Finding the name that a user meant: a class, a column or a model."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize


def spelling(name: Any) -> str:
    """What is left of a name without its type, letter case and spare spaces."""
    return " ".join(normalize("NFC", str(name)).split()).casefold().removesuffix(".0")


def matching[T](text: str, names: Iterable[T]) -> list[T]:
    """The names written exactly as ``text``, or else those with the same spelling."""
    wanted = spelling(text)
    alike = [name for name in names if spelling(name) == wanted]
    return [name for name in alike if str(name) == text] or alike


def meant(text: str, names: Iterable[Any]) -> Any:
    """The one name that ``text`` matches. Otherwise the text itself, for the caller to refuse or accept."""
    found = matching(text, names)
    return found[0] if len(found) == 1 else text


def suggestion(name: Any, names: Iterable[Any]) -> str:
    """A sentence that offers the one of ``names`` which is closest to ``name``, if any is close."""
    spellings = {spelling(known): known for known in names}
    for match in get_close_matches(spelling(name), spellings, n=1, cutoff=0.75):
        known = spellings[match]
        same_type = isinstance(known, str) == isinstance(name, str)
        return f" Did you mean {known!r}{'' if same_type else f' (of type {type(known).__name__})'}?"
    return ""
