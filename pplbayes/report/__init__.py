"""Figures and the HTML page, from plain tables and DataTrees.

Every ``plot_*`` function returns a Matplotlib figure that pyplot does not know of: it displays in a notebook
and has ``savefig``. A ``Comparison`` has a method of the same name for each, which supplies the tables.
"""

from pplbayes.report.confusion import plot_confusion
from pplbayes.report.costs import plot_cost_ratio, plot_risk
from pplbayes.report.page import Contents, render
from pplbayes.report.posterior import plot_predictive, plot_ranks
from pplbayes.report.regions import ClassOutline, Regions, plot_regions
from pplbayes.report.scores import plot_differences, plot_learning_curves, plot_reliability

__all__ = [
    "ClassOutline",
    "Contents",
    "Regions",
    "plot_confusion",
    "plot_cost_ratio",
    "plot_differences",
    "plot_learning_curves",
    "plot_predictive",
    "plot_ranks",
    "plot_regions",
    "plot_reliability",
    "plot_risk",
    "render",
]
