"""Typed diagnostics. Warnings, the command line and reports all render these records."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

type Severity = Literal["note", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """Something that a user should know about a fit.

    A ``"note"`` is information, a ``"warning"`` is a reason for care, and an ``"error"`` means that
    the fit should not be trusted. ``kind`` is a stable name to filter on, such as ``"divergences"``.
    """

    kind: str
    severity: Severity
    message: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()


class FitWarning(UserWarning):
    """Issued for each finding that is more than a note."""


def warn(findings: Iterable[Finding]) -> None:
    """Issue a warning, attributed to the caller's own code, for each finding above a note."""
    for finding in findings:
        if finding.severity != "note":
            warnings.warn(str(finding), FitWarning, skip_file_prefixes=(str(Path(__file__).parent),))
