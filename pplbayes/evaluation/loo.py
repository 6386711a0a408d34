"""Leave-one-out estimates from the fits on all rows, and ArviZ's comparison of them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pplbayes.decision import Joint, as_loss
from pplbayes.evaluation.arms import DISCRETE, Key
from pplbayes.evaluation.metrics import Floats, Scores, case_weights
from pplbayes.evaluation.rows import Rows
from pplbayes.evaluation.trials import Trial

GOOD_K = 0.7
COLUMNS = ["method", "elpd", "elpd_se", "p_loo", "log_loss", "error", "max_pareto_k", "high_k_rows"]


def loo_table(finals: dict[Key, Trial], rows: Rows, class_prior: Floats | None) -> pd.DataFrame:
    """``elpd`` is Σ log p(row, its class | other rows); ``log_loss`` and ``error`` judge the class alone."""
    records = []
    for trial in finals.values():
        loo = trial.loo
        joint = Joint.from_proba(np.exp(loo.log_proba), rows.classes, class_prior=_fitted_prior(trial, rows))
        weights = case_weights(rows.y, rows.weights, class_prior)
        scores = Scores(joint.with_prior(class_prior).proba, rows.y, weights, as_loss(None, rows.classes))
        density = rows.weights * loo.log_density
        k = loo.pareto_k
        records.append(
            [
                loo.method,
                *_total(density),
                rows.weights @ loo.in_sample - density.sum(),
                scores.mean("log_loss"),
                scores.mean("error"),
                np.nan if k is None else np.max(k),
                np.nan if k is None else np.sum(k > GOOD_K),
            ]
        )
    return pd.DataFrame(records, arm_index(list(finals)), COLUMNS)


def loo_comparison(finals: dict[Key, Trial], rows: Rows) -> pd.DataFrame:
    """``az.compare`` over the largest set of arms that model the same columns; empty if there are not two.

    A column that is discrete in one model and continuous in another is not the same: a mass is no density.
    """
    by_columns: dict[bytes, list[Key]] = {}
    for key, trial in finals.items():
        if np.isfinite(trial.loo.log_density).all():
            fit = trial.classifier.fit_
            discrete = trial.classifier.families_.isin(DISCRETE).to_numpy()
            by_columns.setdefault(fit.family.scaling.used.tobytes() + discrete.tobytes(), []).append(key)
    keys = max(by_columns.values(), key=len, default=[])
    if len(keys) < 2:
        return pd.DataFrame(index=arm_index([]))

    import arviz as az
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    densities = np.array([rows.weights * finals[key].loo.log_density for key in keys])
    # Stacking exponentiates the densities, which underflow on wide tables. Its weights, and every
    # difference, are unchanged by measuring each row from its best arm.
    relative = densities - densities.max(axis=0)

    def record(key: Key, pointwise: Floats) -> Any:
        k = finals[key].loo.pareto_k
        elpd, se = _total(pointwise)
        return ELPDDataLOO(
            elpd=elpd,
            se=se,
            p=np.nan,
            n_samples=0,
            n_data_points=len(rows),
            scale="log",
            warning=False,
            good_k=GOOD_K,
            elpd_i=xr.DataArray(pointwise, dims="row"),
            pareto_k=None if k is None else xr.DataArray(k, dims="row"),
        )

    records = {str(number): record(key, relative[number]) for number, key in enumerate(keys)}
    with warnings.catch_warnings(
        action="ignore", category=RuntimeWarning
    ):  # log 0 at a corner of the weights
        table = az.compare(records, round_to="none")
    table.index = arm_index([keys[int(number)] for number in table.index])
    return table.drop(columns=["elpd", "se", "p"])


def _fitted_prior(trial: Trial, rows: Rows) -> Floats:
    return np.exp(trial.classifier.predict_joint(rows.take(np.arange(1)).features, correct=False).log_prior)


def _total(pointwise: Floats) -> tuple[float, float]:
    with np.errstate(invalid="ignore"):  # a row of density zero has no standard error
        return float(pointwise.sum()), float(np.sqrt(len(pointwise) * pointwise.var()))


def arm_index(keys: list[Key]) -> pd.MultiIndex:
    return pd.MultiIndex.from_tuples(keys, names=["model", "inference"])
