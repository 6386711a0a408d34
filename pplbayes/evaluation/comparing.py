"""``compare``: check the request, run every arm on every split, and gather the results."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.data.seeds import as_seed
from pplbayes.decision import Loss, as_class_prior, as_loss
from pplbayes.errors import DataError, FitError, PplbayesError, listing
from pplbayes.evaluation.arms import Arm, Key, as_arms, needs_table
from pplbayes.evaluation.comparison import Comparison
from pplbayes.evaluation.curves import as_sizes, learning_curves
from pplbayes.evaluation.folds import Folds, cross_validation, fold_findings, with_test_set
from pplbayes.evaluation.metrics import Floats
from pplbayes.evaluation.outcomes import OF_COLUMNS, Outcome, gather
from pplbayes.evaluation.redundancy import redundant_columns
from pplbayes.evaluation.rows import Rows, as_rows
from pplbayes.evaluation.trials import Job, run_all
from pplbayes.findings import Finding
from pplbayes.report.wording import AUTO


def compare(
    X: Any,
    y: Any,
    models: Any = None,
    inference: Any = ("ml", "mode", "posterior"),
    cv: Any = 5,
    loss: Any = None,
    *,
    calibrate: bool = False,
    groups: Any = None,
    test: tuple[Any, ...] | None = None,
    class_prior: Any = None,
    reject_cost: float | None = None,
    sample_weight: Any = None,
    baselines: bool = False,
    sizes: Any = "auto",
    n_jobs: int | None = 1,
    random_state: Any = 0,
) -> Comparison:
    """Fit each model under each inference method on the same folds, and score the held-out rows.

    Everything, the tuning of priors included, is redone inside each fold. An arm that fails is listed with
    its reason while the others go on; if all fail, that is a ``FitError``.

    Parameters
    ----------
    models
        A family or scikit-learn classifier, a list of them, or ``{name: model}``. By default the table
        decides, as in ``BayesClassifier``. A family gets an arm for each inference method; a classifier, such
        as ``pb.AutoClassifier()``, gets one. A family that cannot take a table's categories gets its numeric
        columns, and the others are ``Categorical``.
    inference
        Strings or objects such as ``pb.Posterior(sampler="laplace")``: one, a list, or ``{name: method}``.
    cv
        A number of stratified, shuffled folds, which keep groups and copies of a row together; a scikit-learn
        splitter; or (train, test) pairs of positions.
    loss, reject_cost
        As in ``BayesClassifier.decide``. With either, arms are ranked by cost; otherwise by log loss.
        Costs that differ by row follow the rows of ``X``, or of the test set if there is one.
    calibrate
        Show each family's arms a second time, calibrated, under the model name ``"calibrated <name>"``.
    groups
        Each row's group, for rows that are not independent (one patient, one site).
    test
        ``(X_test, y_test)`` or ``(X_test, y_test, test_groups)``, scored in place of folds.
    class_prior
        The class shares where the classifier will be used. Every arm's probabilities are moved to this
        prior and the scored rows are reweighted to it, so the table describes that population.
    sample_weight
        How many times each row of ``X`` was seen; used in fitting and in scoring.
    baselines
        Add tuned logistic regression and the prior alone.
    sizes
        Rows per class for the learning curves: ``"auto"``, a list, or ``None`` for no curves.
    n_jobs
        Processes, as in joblib. The results do not depend on it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> result = compare(*load_iris(return_X_y=True), inference=["ml", "posterior"], sizes=None)
    >>> result.table.index.tolist()
    [('gaussian', 'ml'), ('gaussian', 'posterior')]
    """
    seed = as_seed(random_state)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise PplbayesError(f"n_jobs is {n_jobs!r}. Give a number of processes, or -1 for one on each core.")
    rows, data = as_rows(X, y, sample_weight, groups), None
    try:
        table = as_table(rows.X)
        rows, data = rows.with_types(table), as_labelled(table, rows.labels, rows.weights, rows.classes)
    except (DataError, TypeError):
        if needs_table(models):  # a bad cell would fail those arms, and be named by its place in a fold
            raise
    arms, data_findings = as_arms(
        models, inference, data, calibrate=calibrate, baselines=baselines, seed=seed
    )
    test_groups = None
    if test is None:
        folds = cross_validation(rows, cv, groups, seed)
    else:
        test_rows, test_groups = _test_rows(test, rows)
        folds = with_test_set(rows, test_rows)
        if data and needs_table(models):
            as_table(test_rows.X, data.rows.columns if data.rows.named else None, data.rows.categories)
    costs, has_loss = _checked_loss(loss, reject_cost, folds), loss is not None or reject_cost is not None
    if has_loss:
        arms = [replace(arm, loss=costs.to_frame()) for arm in arms]
    data_findings += fold_findings(folds, groups, test_groups)
    if data:
        data_findings += redundant_columns(data.rows, data.y)
    prior = _checked_prior(class_prior, folds)
    curve_sizes = as_sizes(sizes, folds)

    outcomes = _run_arms(arms, folds, prior, n_jobs)
    working = [outcome for outcome in outcomes.values() if outcome.failure is None]
    if not working:
        reasons = {outcome.failure: outcome.arm.name for outcome in reversed(outcomes.values())}
        raise FitError("Every arm failed. " + " ".join(f"{name}: {why}" for why, name in reasons.items()))
    curves = learning_curves(
        [outcome.arm for outcome in working],
        {outcome.arm.model for outcome in working if outcome.sampled or outcome.arm.method == AUTO},
        folds,
        curve_sizes,
        may_thin=isinstance(sizes, str),
        loss=costs,
        class_prior=prior,
        seed=seed,
        n_jobs=n_jobs,
    )
    return Comparison(
        outcomes,
        folds,
        costs,
        has_loss=has_loss,
        class_prior=prior,
        subset_scores=curves,
        data_findings=_with_column_findings(data_findings, working),
        seed=seed,
    )


def _with_column_findings(found: list[Finding], outcomes: list[Outcome]) -> list[Finding]:
    """What every fit would say of the same column is said once, of the data."""
    finals = [outcome.final.findings for outcome in outcomes if outcome.final]
    return list(dict.fromkeys([*found, *(each for own in finals for each in own if each.kind in OF_COLUMNS)]))


def _run_arms(arms: list[Arm], folds: Folds, prior: Floats | None, n_jobs: int | None) -> dict[Key, Outcome]:
    def needs_final_fit(arm: Arm) -> bool:
        return arm.generative and not folds.has_test_set

    def jobs() -> Iterator[Job]:
        for arm in arms:
            for train, test in folds.splits:
                yield Job(arm, folds.training.take(train), folds.scored.take(test), prior, folds.has_test_set)
            if needs_final_fit(arm):
                yield Job(arm, folds.all_training, None, prior, final=True)

    counts = [len(folds.splits) + needs_final_fit(arm) for arm in arms]
    trials = iter(run_all(jobs(), sum(counts), "Comparing", n_jobs))
    return {
        arm.key: gather(arm, [next(trials) for _ in range(count)], len(folds.splits))
        for arm, count in zip(arms, counts, strict=True)
    }


def _test_rows(test: Any, training: Rows) -> tuple[Rows, Any]:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise DataError("test must be (X_test, y_test), or (X_test, y_test, test_groups).")
    X, y, groups = (*test, None)[:3]
    if isinstance(X, pd.DataFrame) and isinstance(training.X, pd.DataFrame):
        absent = training.X.columns.difference(X.columns, sort=False)
        if len(absent):
            raise DataError(f"The test set lacks the column {listing(absent)}, which the training rows have.")
        X = X[training.X.columns]
    rows = as_rows(X, y, None, groups, training.classes)
    if rows.X.shape[1:] != training.X.shape[1:]:
        raise DataError(
            f"The test set has shape {rows.X.shape} and X has {training.X.shape}: the columns differ."
        )
    if isinstance(training.X, pd.DataFrame) and isinstance(rows.X, np.ndarray):
        rows = replace(rows, X=pd.DataFrame(rows.X, columns=training.X.columns))
    return rows, groups


def _checked_loss(loss: Any, reject_cost: float | None, folds: Folds) -> Loss:
    costs = as_loss(loss, folds.training.classes, reject_cost)
    if costs.per_row and len(costs.costs) != len(folds.scored):
        scored = "the test set" if folds.has_test_set else "X"
        raise DataError(
            f"The loss has costs for {len(costs.costs)} rows, but {scored} "
            f"has {len(folds.scored)}. Give one matrix for each of those rows, or one for all."
        )
    return costs


def _checked_prior(class_prior: Any, folds: Folds) -> Floats | None:
    if class_prior is None:
        return None
    classes = folds.training.classes
    prior = as_class_prior(class_prior, classes)
    unscored = (prior > 0) & (np.bincount(folds.scored.y[folds.case_row], minlength=len(classes)) == 0)
    if unscored.any():
        raise DataError(
            f"No scored row has the class {listing(classes[unscored])}, so nothing can be said of a "
            "population that includes it. Score some of its rows, or leave out class_prior."
        )
    return prior
