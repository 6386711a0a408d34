"""How a file names its families without holding code."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import pandas as pd

import pplbayes
from pplbayes.errors import StorageError
from pplbayes.families.base import Family
from pplbayes.families.columns import Columns


class Given:
    """The families that the user hands to ``load``, on their own or inside a ``Columns``."""

    def __init__(self, models: Iterable[Family]) -> None:
        self._models = list(models)
        inner = [
            own
            for model in self._models
            if isinstance(model, Columns)
            for own in (model.families or {}).values()
        ]
        self._free = [
            model for model in (*self._models, *inner) if model is not None and not is_built_in(model)
        ]
        self._taken: dict[tuple[str, str], Family] = {}

    def take(self, description: dict[str, Any]) -> Family:
        """The first unused family of that name, or else the only one, which may have been renamed."""
        name = description["users"]
        key = (name, description["instance"])
        if key not in self._taken:
            same_name = [model for model in self._free if model.name == name]
            if not same_name and len(self._free) != 1:
                raise StorageError(
                    f"The file holds a fit of your own family {name!r}, but not its code. "
                    "Give that family with load(..., model=...) or --model."
                )
            self._taken[key] = (same_name or self._free)[0]
            self._free = [model for model in self._free if _instance(model) != _instance(self._taken[key])]
        if getattr(self._taken[key], "standardize", None) != description["standardize"]:
            raise changed(self._taken[key].name, "its standardize option differs")
        return self._taken[key]

    def check_all_used(self, saved: Family) -> None:
        """A model that the file does not hold would be ignored in silence."""
        others = [
            *self._free,
            *(model for model in self._models if is_built_in(model) and model.name != saved.name),
        ]
        if others:
            raise StorageError(
                f"The file holds a fit of {saved.name!r}, not of {others[0].name!r}. Leave that model out."
            )


def changed(name: str, how: str) -> StorageError:
    return StorageError(
        f"The family {name!r} is not the one that this file was fitted with: {how}. "
        "Give the original family, or fit again."
    )


def is_built_in(value: object) -> bool:
    return _built_in(type(value).__name__) is type(value)


def encode(value: Any) -> Any:
    """A built-in family's settings, or the name of a user's, as JSON."""
    if is_built_in(value):
        names = (
            [field.name for field in fields(value)] if is_dataclass(value) else value.get_params(deep=False)
        )
        return {
            "built_in": type(value).__name__,
            "settings": {name: encode(getattr(value, name)) for name in names},
        }
    if isinstance(value, Family):
        return {
            "users": value.name,
            "instance": _instance(value),
            "standardize": getattr(value, "standardize", None),
        }
    if isinstance(value, pd.DataFrame):
        return {"frame": value.rename(index=str, columns=str).to_dict("split")}
    if hasattr(value, "items"):
        return {"mapping": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, tuple | range):
        return {"tuple": [encode(item) for item in value]}
    return value


def decode(value: Any, given: Given) -> Any:
    match value:
        case {"built_in": name, "settings": settings}:
            return _built_in(name)(**{key: decode(item, given) for key, item in settings.items()})
        case {"users": _}:
            return given.take(value)
        case {"frame": parts}:
            return pd.DataFrame(**parts)
        case {"mapping": pairs}:
            return {decode(key, given): decode(item, given) for key, item in pairs}
        case {"tuple": items}:
            return tuple(decode(item, given) for item in items)
    return value


def _instance(model: Family) -> str:
    """Tells apart two families of one name; a family and its clones count as one."""
    return f"{id(getattr(model, 'function', model)):x}"


def _built_in(name: str) -> Any:
    """A file can name the package's public families and their priors, and nothing else."""
    is_listed = pplbayes._HOMES.get(name, "").startswith("families.") and name[0].isupper()
    return getattr(pplbayes, name) if is_listed else None
