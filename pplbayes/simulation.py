"""Training on repeated samples from known densities, to see how far each rule stays from the best possible."""

import warnings
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.base import clone

from pplbayes.classifier.rules import JointClassifier
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.data.seeds import as_seed
from pplbayes.decision import Joint
from pplbayes.errors import FitError, PplbayesError
from pplbayes.evaluation.arms import Arm, as_arms
from pplbayes.findings import Finding, FitWarning, warn
from pplbayes.progress import track
from pplbayes.report import style
from pplbayes.report.wording import arm_name
from pplbayes.theory import Estimate, Problem
from pplbayes.theory.known import count

_KEYS = ["model", "inference", "rows_per_class"]
_TEST_ROWS = 1 << 14
_BAND = (0.1, 0.9)


@dataclass(frozen=True, eq=False)
class Simulation:
    """``runs`` has a row for each model, inference method, size and repeat; a fit that failed has NaN."""

    runs: pd.DataFrame
    bayes_risk: Estimate

    @property
    def table(self) -> pd.DataFrame:
        """The mean excess risk with its standard error, and the band that holds 80% of the repeats."""
        excess = self.runs.groupby(_KEYS, sort=False)["excess_risk"]
        columns = {"excess_risk": excess.mean(), "standard_error": excess.sem()}
        columns |= {name: excess.quantile(level) for name, level in zip(("low", "high"), _BAND, strict=True)}
        return pd.DataFrame(columns | {"failed": excess.size() - excess.count()})

    @style.styled
    def plot(self) -> Figure:
        """Each rule's mean excess risk against the sample size, with a panel for each family."""
        table = self.table.reset_index()
        curves = dict(list(table.groupby(_KEYS[:2], sort=False)))
        styles, groups = style.arm_styles(curves), style.by_model(curves)
        width = min(style.WIDTH, 2.2 + 3.4 * len(groups))
        figure, axes = style.panels(len(groups), 2, 3.1, 0.4, width, sharey=True)
        sizes, means = sorted(set(table["rows_per_class"])), table["excess_risk"]
        for panel, (model, arms) in zip(axes, groups.items(), strict=True):
            for arm in arms:
                own = curves[arm]
                panel.plot("rows_per_class", "excess_risk", data=own, **styles[arm])
                color = styles[arm]["color"]
                panel.fill_between(
                    "rows_per_class", "low", "high", data=own, color=color, alpha=0.14, linewidth=0
                )
            panel.set(xscale="log", xlabel="training rows per class", title=style.wrapped(model, 40))
            panel.set_xticks(sizes, map(str, sizes))
            panel.set_xticks([], minor=True)
        if means.min() > 0:
            low, high = means.min() / 3, table[["high", "excess_risk"]].max(axis=None) * 1.3
            axes[0].set(yscale="log", ylim=(low, high))
            style.log_axis(axes[0].yaxis, low, high)
        for panel in axes[::2]:
            panel.set_ylabel(f"risk above the Bayes risk of {self.bayes_risk:.3g}")
        style.arm_legend(figure, styles)
        return figure

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"Bayes risk {self.bayes_risk!r}\n{self.table.to_string(float_format='{:.3g}'.format)}"


def simulate(
    problem: Problem,
    models: Any = None,
    sizes: Any = (5, 10, 20, 50, 100),
    *,
    inference: Any = ("ml", "posterior"),
    repeats: int = 30,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Simulation:
    """Fit every model to the same ``repeats`` samples of each size, and score it against the true densities.

    ``models`` and ``inference`` are as for ``compare``, and ``sizes`` are rows per class. Every rule that gives
    probabilities is told the problem's class prior and loss, so only the densities are learnt.

    >>> import pplbayes as pb
    >>> from scipy import stats
    >>> problem = pb.Problem({"a": stats.norm(0, 1), "b": stats.norm(2, 2)})
    >>> pb.simulate(problem, pb.Gaussian(), [4, 40], repeats=3).table.shape
    (4, 5)
    """
    if not isinstance(problem, Problem):
        raise PplbayesError(
            f"simulate takes a pb.Problem, or clf.to_problem(), not {type(problem).__name__}."
        )
    listed = sorted({count("Each size", size) for size in np.ravel(sizes).tolist()})
    if not listed:
        raise PplbayesError("sizes is empty. Give some numbers of rows per class, such as [5, 20, 100].")
    repeats, seed = count("repeats", repeats, 2), as_seed(random_state)
    X, y = _training_rows(problem, listed[-1], np.random.default_rng(seed))
    arms, _ = as_arms(
        models, inference, as_labelled(as_table(X), y), calibrate=False, baselines=False, seed=seed
    )
    n_samples = min(problem.calculator.n_samples, _TEST_ROWS)
    scorer = Problem(
        problem.population, problem.class_prior, problem.loss, n_samples=n_samples, random_state=seed
    )
    best, tasks = scorer.bayes_risk(), list(product(listed, range(repeats)))
    done = Parallel(n_jobs, return_as="generator")(
        delayed(_trial)(scorer, arms, *task, seed) for task in tasks
    )
    runs = pd.DataFrame([row for rows in track(done, "Simulating", len(tasks)) for row in rows])
    runs.insert(5, "excess_risk", runs["risk"] - best.value)
    _report_failures(runs)
    return Simulation(runs, problem.bayes_risk())


def _training_rows(problem: Problem, size: int, rng: np.random.Generator) -> tuple[Any, Any]:
    return problem.sample_of(np.tile(np.arange(len(problem.classes_)), size), rng)


def _trial(problem: Problem, arms: list[Arm], size: int, repeat: int, seed: int) -> list[dict[str, Any]]:
    X, y = _training_rows(problem, size, np.random.default_rng([seed, size, repeat]))
    rows = []
    for arm in arms:
        row = dict(zip([*_KEYS, "repeat"], (*arm.key, size, repeat), strict=True))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FitWarning)  # what they warn of shows in the risk
                risk = problem.risk_of(_fitted_rule(problem, clone(arm.estimator), X, y))
            rows.append(row | {"risk": risk.value, "numerical_error": risk.error, "failure": None})
        except (ValueError, np.linalg.LinAlgError) as error:
            rows.append(row | {"risk": np.nan, "numerical_error": np.nan, "failure": str(error)})
    return rows


def _fitted_rule(problem: Problem, estimator: Any, X: Any, y: Any) -> Any:
    if isinstance(estimator, JointClassifier):
        given = {"class_prior": problem.class_prior, "loss": problem.loss}
        unset = {name: value for name, value in given.items() if getattr(estimator, name) is None}
        return estimator.set_params(**unset).fit(X, y)
    estimator.fit(X, y)
    is_plain = problem.loss is None and np.ptp(problem.calculator.prior) == 0
    if is_plain or not hasattr(estimator, "predict_proba"):
        return estimator

    def decide(rows: Any) -> Any:
        joint = Joint.from_proba(estimator.predict_proba(rows), estimator.classes_)
        return joint.with_prior(problem.class_prior).decide(problem.loss)["action"]

    return decide


def _report_failures(runs: pd.DataFrame) -> None:
    failed = runs[runs["failure"].notna()]
    if len(failed) == len(runs):
        raise FitError(f"Every fit failed. The last one said: {failed['failure'].iloc[-1]}")
    warn(
        Finding(
            "failed fits",
            "warning",
            f"{len(own)} fits of {arm_name(*arm)} failed, with up to {own['rows_per_class'].max()} rows per class, "
            f"and are left out: {own['failure'].iloc[-1]}",
        )
        for arm, own in failed.groupby(_KEYS[:2], sort=False)
    )
