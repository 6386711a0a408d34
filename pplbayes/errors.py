"""The errors that a user can act on. The command line prints these without a traceback."""

from collections.abc import Iterable


class PplbayesError(ValueError):
    """Bad input or settings; the message names the cause and the way out."""


class DataError(PplbayesError):
    """The rows, labels, weights or loss cannot be used as given."""


class ModelError(PplbayesError):
    """The PyMC model cannot serve as a class-conditional density."""


class FitError(PplbayesError):
    """The requested estimate does not exist for these data."""


class StorageError(PplbayesError):
    """A saved model cannot be read or written."""


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name.item() if hasattr(name, "item") else name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
