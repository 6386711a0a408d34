"""Fitting one arm on some rows and predicting others, with failures and warnings kept as results."""

import textwrap
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from pplbayes.data.places import naming_rows
from pplbayes.decision import Joint
from pplbayes.errors import FitError, PplbayesError
from pplbayes.evaluation.arms import Arm
from pplbayes.evaluation.rows import Rows
from pplbayes.findings import Finding, FitWarning
from pplbayes.progress import track


@dataclass(frozen=True, eq=False)
class Job:
    """Fit ``arm`` on ``train``, and predict ``test`` under ``class_prior``. A ``final`` fit is kept."""

    arm: Arm
    train: Rows
    test: Rows | None
    class_prior: NDArray[np.float64] | None
    final: bool = False


@dataclass(eq=False)
class Trial:
    """What came of a job. ``proba`` has a column for every class, whether or not training saw it."""

    failure: str | None = None
    proba: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 0)))
    flags: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    seconds: float = 0.0
    route: str = ""
    convergence: Any = None
    classifier: Any = None
    loo: Any = None


def run_all(jobs: Iterator[Job], total: int, description: str, n_jobs: int | None) -> list[Trial]:
    """Jobs are made as they are needed, so that only a few copies of the rows exist at once."""
    trials = Parallel(n_jobs, return_as="generator")(delayed(run)(job) for job in jobs)
    return list(track(trials, description, total))


def run(job: Job) -> Trial:
    trial = Trial()
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            _fit_and_predict(job, trial)
        except Exception as error:  # an arm may hold anyone's code, and must not stop the others
            return Trial(failure=reason(error))
    # A classifier of ours has already put its warnings in its diagnostics and its flags.
    relevant = (ConvergenceWarning,) if job.arm.generative else (ConvergenceWarning, FitWarning)
    for warning in caught:
        if issubclass(warning.category, relevant):
            finding = Finding(warning.category.__name__, "warning", _first_paragraph(warning.message))
            trial.findings += [finding] * (finding not in trial.findings)
    return trial


def reason(error: Exception) -> str:
    return (
        str(error)
        if isinstance(error, PplbayesError)
        else f"{type(error).__name__}: {_first_paragraph(error)}"
    )


def _first_paragraph(message: object) -> str:
    return textwrap.shorten(str(message).strip().partition("\n\n")[0], 300, placeholder=" ...")


def _fit_and_predict(job: Job, trial: Trial) -> None:
    start = time.perf_counter()
    train, estimator = job.train, clone(job.arm.estimator)
    X, present = train.features if job.arm.reads_tables else train.X, np.flatnonzero(train.shares)
    prior = None
    if job.class_prior is not None and job.class_prior[present].any():
        prior = job.class_prior[present] / job.class_prior[present].sum()
    if job.arm.learns_from_classes and prior is not None:
        estimator.set_params(class_prior=prior)
    if job.arm.method == "discriminative" and job.arm.loss is not None:
        estimator.set_params(loss=job.arm.loss.iloc[present])
    with naming_rows(train.index):
        estimator.fit(X, train.labels, **_fit_options(estimator, train))
    if job.test is not None:
        with naming_rows(job.test.index):
            joint = _joint(job.arm, estimator, train, job.test).with_prior(prior)
        trial.proba = np.zeros((len(job.test), len(train.classes)))
        trial.proba[:, present] = joint.proba
        trial.flags = {**joint.flags, "impossible": joint.impossible}
    trial.seconds = time.perf_counter() - start
    if not job.arm.generative:
        return
    trial.findings = list(estimator.diagnostics_)
    if job.arm.has_family:
        trial.route, trial.convergence = estimator.fit_.route, estimator.fit_.convergence
    if job.final:
        trial.classifier = estimator
    if job.final and job.arm.predictive and job.arm.calibrates is None:
        try:
            trial.loo = estimator.loo(X, train.labels, train.sample_weight)
        except PplbayesError as error:
            trial.findings.append(Finding("no loo", "note", f"Leave-one-out is not available. {error}"))


def _fit_options(estimator: Any, train: Rows) -> dict[str, Any]:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return {f"{name}__{option}": value for option, value in _fit_options(last, train).items()}
    options: dict[str, Any] = {"groups": train.unit} if has_fit_parameter(estimator, "groups") else {}
    if train.sample_weight is not None:
        inner = getattr(estimator, "estimator", None)  # a search hands the weights on to what it tunes
        if not any(has_fit_parameter(each, "sample_weight") for each in (estimator, inner)):
            raise FitError(f"{type(estimator).__name__} takes no sample weights, and these rows have them.")
        options["sample_weight"] = train.sample_weight
    return options


def _joint(arm: Arm, estimator: Any, train: Rows, test: Rows) -> Joint:
    X = test.features if arm.reads_tables else test.X
    if arm.generative:
        return estimator.predict_joint(X)
    present = np.flatnonzero(train.shares)
    classes = train.classes[present]
    if arm.gives_probabilities:
        proba = estimator.predict_proba(X)[:, np.argsort(estimator.classes_)]
    else:
        proba = np.asarray(estimator.predict(X))[:, None] == classes
        if not proba.any(axis=1).all():
            raise FitError(f"{type(estimator).__name__} predicted something that is not one of the classes.")
    return Joint.from_proba(proba, classes, class_prior=train.shares[present])
