"""A class-conditional model as its author wrote it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Definition:
    """A function that declares a PyMC model, and the names along its ``feature`` and ``label`` dimensions.

    The function runs inside a ``pm.Model``. It takes ``x`` (one class's rows, with parameters of their own)
    or, if ``pooled``, ``x`` and ``y`` (all rows and their class indices). Numbers that it declares with
    ``pm.Data`` can change from fit to fit without compiling again.
    """

    name: str
    function: Callable[..., object]
    pooled: bool
    columns: tuple[str, ...]
    labels: tuple[str, ...]
