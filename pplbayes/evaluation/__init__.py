"""Comparing classifiers on the same held-out rows."""

from pplbayes.evaluation.comparing import compare
from pplbayes.evaluation.comparison import Comparison

__all__ = ["Comparison", "compare"]
