"""The result of ``compare``: tables, a verdict, figures and the report."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pplbayes.decision import Loss
from pplbayes.errors import PplbayesError, listing
from pplbayes.evaluation import contents, figures, loo
from pplbayes.evaluation.arms import Arm, Key, rule_pairs
from pplbayes.evaluation.contrasts import contrasts, disagreements, overconfidence
from pplbayes.evaluation.curves import typical_class_size
from pplbayes.evaluation.folds import Folds
from pplbayes.evaluation.intervals import Sample
from pplbayes.evaluation.limits import limits_by_model
from pplbayes.evaluation.metrics import METRICS, NEED_PROBABILITIES, Floats, Scores, case_weights
from pplbayes.evaluation.outcomes import Outcome
from pplbayes.evaluation.trials import Trial
from pplbayes.evaluation.verdict import Verdict, judge
from pplbayes.findings import Finding
from pplbayes.report import render

COLUMNS = [
    *("error", "log_loss", "brier", "calibration_error", "risk", "claimed_risk", "seconds"),
    *("r_hat", "ess", "divergences", "elpd_loo", "loo_log_loss", "max_pareto_k"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What ``compare`` found. An arm is named by its ``(model, inference)`` pair.

    Start with ``verdict`` and ``table``; ``to_html`` writes everything as one page, and each of its figures
    is a ``plot_*`` method. Printing a comparison shows its table and verdict.
    """

    outcomes: dict[Key, Outcome]
    folds: Folds
    loss: Loss
    has_loss: bool
    class_prior: Floats | None
    subset_scores: pd.DataFrame
    data_findings: list[Finding]
    seed: int

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each arm's scores on the held-out rows, with ArviZ's figures where they apply.

        ``risk`` is the mean cost incurred and ``claimed_risk`` the mean cost that the arm expected. Log loss
        is in nats, with probabilities raised to 1e-15. If an arm failed, a ``failure`` column says why.
        """
        records = []
        for key, outcome in self.outcomes.items():
            record = (self.scores[key].summary() if key in self.scores else {}) | outcome.figures
            if not outcome.arm.gives_probabilities:
                record |= dict.fromkeys(NEED_PROBABILITIES, np.nan)
            records.append(record)
        table = pd.DataFrame(records, loo.arm_index(list(self.outcomes)), COLUMNS, dtype=float)
        left_out = self.loo[["elpd", "log_loss", "max_pareto_k"]].reindex(table.index)
        table[["elpd_loo", "loo_log_loss", "max_pareto_k"]] = left_out.to_numpy(float)
        if self.failures:
            table["failure"] = [outcome.failure for outcome in self.outcomes.values()]
        return table

    @property
    def verdict(self) -> list[str]:
        """The findings in plain sentences, with grave reasons for distrust first."""
        return [*self.judgement.alarms, *self.judgement.conclusions, *self.judgement.cautions]

    @cached_property
    def metric(self) -> str:
        """The column of ``table`` that ranks the arms."""
        return "risk" if self.has_loss else "log_loss" if self.table["log_loss"].notna().any() else "error"

    @cached_property
    def best(self) -> Key:
        """The arm with the lowest ``metric``, whether or not its lead is clear."""
        return self.table.sort_values(list(dict.fromkeys([self.metric, "log_loss"])), kind="stable").index[0]

    @property
    def failures(self) -> dict[Key, str]:
        return {key: outcome.failure for key, outcome in self.outcomes.items() if outcome.failure}

    @cached_property
    def findings(self) -> dict[Key, list[Finding]]:
        """What each working arm's fits and held-out predictions gave reason to say."""
        return {arm.key: self.outcomes[arm.key].findings + overconfidence(self, arm) for arm in self.arms}

    @cached_property
    def differences(self) -> pd.DataFrame:
        """``first`` minus ``second`` on each metric, with 95% limits that hold for all pairs at once.

        The pairs are each model's predictive rule against its plug-ins, each calibrated arm against its
        plain twin, and the best arm against the rest.
        """
        return contrasts(self)

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """The held-out rows on which a model's plug-in and predictive rules choose different actions."""
        return disagreements(self, rule_pairs(self.arms))

    @cached_property
    def learning_curves(self) -> pd.DataFrame:
        """Scores by arm, ``rows_per_class`` and ``repeat``. Repeat -1 is the score in ``table``."""
        full = self.table.loc[list(self.scores), list(METRICS)].reset_index()
        full = full.assign(rows_per_class=round(typical_class_size(self.folds)), repeat=-1)
        parts = [part for part in (self.subset_scores, full) if len(part)]
        return pd.concat(parts, ignore_index=True)[self.subset_scores.columns]

    @cached_property
    def loo(self) -> pd.DataFrame:
        """Leave-one-out scores of the density and of the class, for each posterior fitted to all rows."""
        return loo.loo_table(self._left_out, self.folds.all_training, self.class_prior)

    @cached_property
    def loo_compare(self) -> pd.DataFrame:
        """``az.compare`` of the posterior arms' densities; empty unless two model the same columns."""
        return loo.loo_comparison(self._left_out, self.folds.all_training)

    @property
    def classifiers(self) -> dict[Key, Any]:
        """Each arm's ``BayesClassifier`` or ``AutoClassifier``, fitted to all training rows."""
        return {key: outcome.final.classifier for key, outcome in self.outcomes.items() if outcome.final}

    @cached_property
    def families(self) -> pd.DataFrame:
        """The family that each model (column) gave each feature (row), or ``"ignored"``."""
        arms = [self.outcomes[key].arm for key in self.classifiers]
        plain = [arm for arm in arms if arm.has_family and arm.calibrates is None]
        return pd.DataFrame({arm.model: self.classifiers[arm.key].families_ for arm in plain})

    @property
    def choices(self) -> dict[str, pd.DataFrame]:
        """The ``choices_`` of each ``AutoClassifier``, when fitted to all training rows."""
        return {
            model: each.choices_ for (model, _), each in self.classifiers.items() if hasattr(each, "choices_")
        }

    @cached_property
    def limits(self) -> dict[Key, Any]:
        """The Bayes error and its bounds if each model held, or a sentence on why they cannot be had."""
        return limits_by_model(self)

    def predictions(self, arm: Key | str | None = None) -> pd.DataFrame:
        """An arm's held-out ``split``, ``label``, ``action`` and ``p_<class>``, in the order of the rows.

        ``arm`` defaults to the best. A row that was scored in several splits appears once for each.
        """
        scores, row = self.scores[self.find(arm).key], self.folds.case_row
        columns = {
            "split": self.folds.case_split,
            "label": self.loss.classes[scores.y],
            "action": self.loss.actions[scores.actions],
            **{f"p_{label}": proba for label, proba in zip(self.loss.classes, scores.proba.T, strict=True)},
        }
        return pd.DataFrame(columns, self.folds.scored.index[row]).iloc[np.argsort(row, kind="stable")]

    def to_html(self, path: str | PathLike[str], title: str | None = None) -> Path:
        """Write the report: one file, with no scripts and nothing to fetch."""
        from pplbayes.storage import atomic_path

        with atomic_path(Path(path)) as temporary:
            temporary.write_text(render(contents.of(self, title)), encoding="utf-8")
        return Path(path)

    plot_differences = figures.differences
    plot_risk = figures.risk
    plot_cost_ratio = figures.cost_ratio
    plot_learning_curves = figures.learning_curves
    plot_reliability = figures.reliability
    plot_confusion = figures.confusion
    plot_regions = figures.decision_regions
    plot_ranks = figures.ranks
    plot_predictive = figures.predictive

    def find(self, arm: Key | str | None) -> Arm:
        """The working arm with this key or name; ``None`` is the best."""
        for candidate in self.arms:
            if (self.best if arm is None else arm) in (candidate.key, candidate.name):
                return candidate
        raise PplbayesError(f"No working arm is called {arm!r}; there are {listing(self.scores, 12)}.")

    @cached_property
    def arms(self) -> list[Arm]:
        """The arms that did not fail."""
        return [outcome.arm for outcome in self.outcomes.values() if outcome.failure is None]

    @cached_property
    def sample(self) -> Sample:
        folds, scored, row = self.folds, self.folds.scored, self.folds.case_row
        weights = case_weights(scored.y[row], scored.weights[row], self.class_prior)
        size = None if folds.has_test_set else folds.training_size
        return Sample(weights, row, scored.unit[row], folds.case_split, size)

    @cached_property
    def scores(self) -> dict[Key, Scores]:
        y, loss = self.folds.scored.y[self.sample.row], self.loss.take(self.sample.row)
        return {
            arm.key: Scores(self.outcomes[arm.key].proba, y, self.sample.weights, loss) for arm in self.arms
        }

    @cached_property
    def judgement(self) -> Verdict:
        return judge(self)

    @property
    def _left_out(self) -> dict[Key, Trial]:
        finals = {key: outcome.final for key, outcome in self.outcomes.items()}
        return {key: final for key, final in finals.items() if final and final.loo is not None}

    def __repr__(self) -> str:
        table = self.table[COLUMNS[:7]].to_string(float_format="{:.3f}".format, na_rep="-")
        return "\n".join([table, "", *self.verdict])
