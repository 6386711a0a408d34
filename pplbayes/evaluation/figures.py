"""The ``plot_*`` methods of a comparison: each gathers plain tables and hands them to ``pplbayes.report``."""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.dummy import DummyClassifier

from pplbayes import report
from pplbayes.data.intake import as_table
from pplbayes.data.table import SparseTable
from pplbayes.errors import PplbayesError, listing
from pplbayes.evaluation import regions
from pplbayes.evaluation.arms import Arm, Key, rule_pairs
from pplbayes.evaluation.contrasts import CONSTANT
from pplbayes.evaluation.costs import cost_sweep
from pplbayes.evaluation.metrics import METRICS

if TYPE_CHECKING:
    import xarray as xr

    from pplbayes.evaluation.comparison import Comparison

_MIXTURE = "gaussian-mixture"
_CHECKED_ROWS = 500
_EXACT_DRAWS = 100  # for each chain; an exact posterior could give any number
_PREDICTIVE_DRAWS = 20


def differences(self: "Comparison", metric: str | None = None) -> Figure:
    """Paired differences with their intervals, by default on the metric that ranks the arms."""
    metric = metric or self.metric
    rows = self.differences[self.differences["metric"] == metric]
    if rows.empty:
        raise PplbayesError(f"No two arms can be compared on {metric!r}; see the table `differences`.")
    # A clear win over the prior alone is usually so large that it would squeeze the other intervals flat.
    telling = (
        rows["second"].isin([CONSTANT, *(arm.name for arm in _worth_a_panel(self.arms))]) | ~rows["clear"]
    )
    return report.plot_differences(rows[telling] if telling.any() else rows, metric)


def risk(self: "Comparison") -> Figure:
    """Each arm's claimed and incurred risk, beside the best constant action's."""
    return report.plot_risk(self.table.loc[list(self.scores)], self.scores[self.best].mean("constant_risk"))


def cost_ratio(self: "Comparison") -> Figure:
    """Each arm's cost, relative to the best constant action's, as the dearest mistake's cost is varied."""
    sweep = cost_sweep(self.scores)
    if sweep is None:
        raise PplbayesError("This loss has no two costs to set against each other.")
    return report.plot_cost_ratio(sweep.relative_cost, sweep.stated_ratio)


def learning_curves(self: "Comparison", metrics: list[str] | None = None) -> Figure:
    """Scores against training rows per class; ``metrics`` are columns of ``learning_curves``."""
    if self.subset_scores.empty:
        raise PplbayesError("No learning curves were computed. Give compare() some sizes, in rows per class.")
    usual = ["risk", "log_loss"] if self.has_loss else ["log_loss", "error"]
    metrics = metrics or [metric for metric in usual if self.table[metric].notna().any()]
    if not set(metrics) <= set(METRICS):
        raise PplbayesError(f"metrics must be a list drawn from {listing(METRICS)}, not {metrics!r}.")
    return report.plot_learning_curves(self.learning_curves, metrics)


def reliability(self: "Comparison") -> Figure:
    """Observed frequency against claimed probability, for each arm that gives probabilities."""
    able = [arm for arm in self.arms if arm.gives_probabilities]
    repeats = len(self.sample.row) / len(np.unique(self.sample.row))
    bins = {arm.key: self.scores[arm.key].reliability(repeats) for arm in _worth_a_panel(able)}
    if not bins:
        raise PplbayesError("No arm gives probabilities.")
    return report.plot_reliability(pd.concat(bins, names=["model", "inference"]).reset_index(), claim(self))


def claim(result: "Comparison") -> str:
    """What the probabilities in a reliability diagram are of."""
    classes = result.loss.classes
    return f"of the class {listing(classes[1:])}" if len(classes) == 2 else "of the most probable class"


def confusion(self: "Comparison", arms: list[Key | str] | None = None) -> Figure:
    """Confusion matrices of ``arms``: by default all, or with many classes the best and its counterpart."""
    chosen = [self.find(arm) for arm in arms] if arms else _worth_a_panel(self.arms)
    if not arms and (len(self.loss.classes) > 5 or len(chosen) > 9):
        best = self.find(None)
        pairs = sorted(rule_pairs(self.arms), key=lambda pair: self.table[self.metric][pair[1].key])
        rivals = next((pair for pair in pairs if best in pair), pairs[0][1:] if pairs else chosen[:2])
        chosen = list(dict.fromkeys([*rivals, best]))
    return report.plot_confusion({arm.name: confusion_matrix(self, arm) for arm in chosen})


def confusion_matrix(result: "Comparison", arm: Arm) -> pd.DataFrame:
    row = result.sample.row
    return result.scores[arm.key].confusion(result.folds.scored.weights[row] / np.bincount(row)[row])


def decision_regions(self: "Comparison", model: str | None = None, features: Any = None) -> Figure:
    """A model's rules side by side, over one or two ``features`` (by default the most telling pair)."""
    return report.plot_regions(plane(self, model, features))


def plane(result: "Comparison", model: str | None, features: Any = None) -> report.Regions:
    models = list(dict.fromkeys(name for name, _ in result.classifiers))
    if not models or model not in (None, *models):
        raise PplbayesError(f"Decision regions need a fitted family; there are [{listing(models)}].")
    outcomes = [result.outcomes[key] for key in result.classifiers if key[0] == (model or models[0])]
    rows = result.folds.all_training
    table = as_table(rows.features)
    if isinstance(table, SparseTable):
        raise PplbayesError("No two columns of a sparse table give a picture of it.")
    arm = outcomes[0].arm
    among = regions.drawable(table, result.families.get(arm.calibrates or arm.model))
    if not among:
        raise PplbayesError("It reads every column as categories or counts, so there is no plane to draw.")
    chosen = (
        regions.telling_features(table, rows.y, among)
        if features is None
        else regions.chosen_features(table, features, among)
    )
    if not chosen:
        raise PplbayesError("Every numeric feature is constant.")
    return regions.regions(outcomes, table, rows.y, chosen, result.loss, result.class_prior)


def ranks(self: "Comparison", arm: Key | str | None = None, count: int = 3) -> Figure:
    """ArviZ's rank plots of a posterior arm's slowest-mixing parameters; by default of the slowest arm."""
    from pplbayes.inference.datatree import part_names

    slowest = self.table["ess"].dropna().sort_values().index
    classifier = _posterior(self, slowest[0] if arm is None and len(slowest) else arm)
    fit = classifier.fit_
    if fit.chains < 2 and fit.convergence is not None:
        raise PplbayesError("A rank plot sets chains against each other, and there is only one.")
    leaves = dict(zip(part_names(fit), (leaf for _, leaf in fit.leaves), strict=True))
    chained = {name: leaf for name, leaf in leaves.items() if leaf.convergence is not None} or leaves
    chained = {
        name: leaf
        for name, leaf in chained.items()
        if not (name or classifier.model_.name).startswith(_MIXTURE)
    }
    if not chained:
        raise PplbayesError(
            "A mixture's components may swap labels between chains, so their ranks would mislead. "
            "Its R-hat and ESS are those of quantities that do not depend on the labels."
        )
    if fit.conjugate:  # one draw from each set of a Gibbs sampler is the chain itself
        sweeps = [leaf.size // fit.chains for leaf in chained.values() if leaf.size > 1]
        classifier.fit_ = replace(fit, draws=min(sweeps, default=_EXACT_DRAWS))
    tree = classifier.to_arviz()
    if fit.parts:
        others = [name for name in tree["posterior"].data_vars if name.partition("::")[0] not in chained]
        tree["posterior"] = tree["posterior"].to_dataset().drop_vars(others)
    return report.plot_ranks(tree, count)


def predictive(self: "Comparison", arm: Key | str | None = None, count: int = 3) -> Figure:
    """ArviZ's posterior predictive check of the numeric features that a posterior arm reproduces worst."""
    classifier, rows = _posterior(self, arm), self.folds.all_training
    if sparse.issparse(rows.X):
        raise PplbayesError("Nearly every cell of a sparse column is 0, so its distribution shows nothing.")
    families = classifier.families_
    checked = families.index[~families.isin(["bernoulli", "categorical", "ignored"])]
    checked = checked.difference(list(classifier.fit_.categories), sort=False)
    if checked.empty:
        raise PplbayesError(
            "Every column is categorical, and the share of each level is matched by construction. "
            "What such a "
            "model misses is the dependence between columns, which shows as overconfidence."
        )
    if classifier.fit_.conjugate:
        classifier.fit_ = replace(classifier.fit_, chains=1, draws=_PREDICTIVE_DRAWS)
    weighted = rows.sample_weight is not None
    rng = np.random.default_rng(self.seed)
    size = min(len(rows), _CHECKED_ROWS)
    rows = rows.take(rng.choice(len(rows), size, replace=weighted, p=rows.weights / rows.weights.sum()))
    tree: xr.DataTree = classifier.to_arviz(rows.features, rows.labels)
    if "posterior_predictive" not in tree.children:
        raise PplbayesError("The model cannot be simulated: give its pm.CustomDist a `random` function.")
    for group in ("observed_data", "posterior_predictive"):
        tree[group] = tree[group].to_dataset().sel(feature=list(checked))
    return report.plot_predictive(tree, count)


def _worth_a_panel(arms: list[Arm]) -> list[Arm]:
    """The prior alone says the same of every row, which makes no picture."""
    return [arm for arm in arms if not isinstance(arm.estimator, DummyClassifier)] or arms


def _posterior(result: "Comparison", arm: Key | str | None) -> Any:
    """A copy of the arm's final classifier, free to be thinned."""
    keys = [key for key in result.classifiers if result.outcomes[key].arm.predictive]
    key = result.find(arm).key if arm is not None else next(iter(keys), None)
    if key not in keys:
        raise PplbayesError(f"This plot needs a posterior arm; there are [{listing(keys)}].")
    return copy(result.classifiers[key])
