"""Matching the labels in a loss or a prior to the classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.data.spelling import suggestion
from pplbayes.errors import DataError, listing


def plain(labels: Iterable[Any]) -> list[Any]:
    """Labels as Python objects, which compare and print as the user wrote them."""
    return [
        pd.Timestamp(label)
        if isinstance(label, np.datetime64)
        else label.item()
        if isinstance(label, np.generic)
        else label
        for label in labels
    ]


def positions(labels: list[Any], classes: list[Any]) -> NDArray[np.intp]:
    """Each label's position among the classes, or -1."""
    lookup = {label: position for position, label in enumerate(classes)}
    return np.array([lookup.get(label, -1) for label in labels], dtype=np.intp)


def refuse_unknown(labels: list[Any], classes: list[Any], owner: str, advice: str = "") -> None:
    unknown = [label for label, at in zip(labels, positions(labels, classes), strict=True) if at < 0]
    if unknown:
        raise DataError(
            f"{owner} names {listing(dict.fromkeys(unknown))}, but the classes are {listing(classes, 12)}."
            f"{suggestion(unknown[0], classes) or advice}"
        )


def refuse_repeats(labels: list[Any], owner: str) -> None:
    index = pd.Index(labels, dtype=object, tupleize_cols=False)
    if index.has_duplicates:
        raise DataError(f"{owner} names {listing(index[index.duplicated()].unique())} twice. Keep one.")


def class_order(labels: list[Any], classes: list[Any], owner: str, advice: str = "") -> NDArray[np.intp]:
    """Where each class stands among ``labels``, which must name every class once and nothing else."""
    refuse_unknown(labels, classes, owner, advice)
    refuse_repeats(labels, owner)
    order = positions(classes, labels)
    if (order < 0).any():
        absent = [label for label, at in zip(classes, order, strict=True) if at < 0]
        raise DataError(f"{owner} leaves out the class {listing(absent)}. It must cover every class.")
    return order
