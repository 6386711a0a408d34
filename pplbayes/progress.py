"""One progress bar for long work: shown on a terminal or in a notebook, silent in logs."""

import multiprocessing
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from tqdm import tqdm

_QUIET_SECONDS = 1.0
_tracking: ContextVar[bool] = ContextVar("tracking", default=False)


def track[T](steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield ``steps``, with a bar once they have taken a second. Only the outermost loop gets one."""
    in_notebook = "ipykernel.zmqshell" in sys.modules
    is_watched = (in_notebook or sys.stderr.isatty()) and multiprocessing.parent_process() is None
    if total < 2 or _tracking.get() or not is_watched:
        yield from steps
        return
    _tracking.set(True)
    try:
        stream = sys.stdout if in_notebook else sys.stderr  # notebooks paint stderr red
        yield from tqdm(steps, description, total, leave=False, delay=_QUIET_SECONDS, file=stream)
    finally:
        _tracking.set(False)
