"""The verdict says what the numbers show, and no more."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

import pplbayes as pb
from pplbayes.evaluation.arms import Arm
from pplbayes.evaluation.outcomes import gather
from pplbayes.evaluation.trials import Trial


def normal_classes(n_rows, n_features, gap):
    y = np.arange(n_rows) % 2
    return np.random.default_rng(0).normal(size=(n_rows, n_features)) + gap * y[:, None], y


def verdict(X, y, models=None, **options):
    return pb.compare(X, y, models, **{"inference": ["ml", "posterior"], "sizes": None} | options).verdict


class Broken(GaussianNB):
    def fit(self, X, y):
        raise RuntimeError("out of ink")


def test_with_few_rows_a_feature_the_predictive_clearly_wins():
    text = " ".join(verdict(*normal_classes(80, 25, 0.5), sizes=[5]))
    assert text.startswith("The lowest log loss is that of gaussian (posterior)")
    assert "the Bayesian predictive has a clearly lower log loss than the maximum-likelihood plug-in" in text
    assert "With 5 rows a class the predictive's log loss was lower in all 5 trials" in text
    assert "gaussian (ml) is overconfident" in text


def test_with_many_rows_there_is_no_clear_difference():
    text = " ".join(verdict(*normal_classes(600, 2, 1)))
    assert (
        "no clear difference in log loss between the Bayesian predictive and the maximum-likelihood" in text
    )
    assert "clearly" not in text
    assert "overconfident" not in text


def test_a_bad_prior_makes_the_predictive_clearly_lose():
    stubborn = pb.Gaussian(prior=pb.GaussianPrior(mean_strength=1e6, strength=1e6, shrinkage=1.0))
    assert "predictive has a clearly higher log loss" in " ".join(
        verdict(*normal_classes(300, 2, 2), stubborn)
    )


def test_a_small_easy_problem_is_still_clearly_better_than_the_prior():
    text = " ".join(
        verdict(*normal_classes(90, 2, 3), [pb.Gaussian(), DummyClassifier()], inference="posterior")
    )
    assert "clearly better than DummyClassifier" in text


def test_a_flawless_but_small_sample_is_settled_by_the_error_rate():
    text = " ".join(verdict(*normal_classes(40, 2, 1e4), [pb.Gaussian(), DummyClassifier()], inference="ml"))
    assert "error rate, though, is clearly lower than that of DummyClassifier" in text


def test_a_failed_arm_comes_first():
    sentences = verdict(*normal_classes(40, 2, 1), {"plain": GaussianNB(), "printer": Broken()})
    assert sentences[0] == "printer failed and could not be compared. RuntimeError: out of ink"
    assert sentences[1].startswith("The log loss of plain is")


@pytest.mark.parametrize(("gap", "conclusion"), [(2, "That saving is clear."), (0, "not clearly cheaper")])
def test_with_a_loss_it_leads_with_cost_beside_the_best_constant_action(gap, conclusion):
    sentences = verdict(*normal_classes(200, 2, gap), loss={(1, 0): 5})
    assert sentences[0].startswith("The lowest cost")
    assert "against 0.500 for the best constant action (always 1)" in sentences[0]
    assert conclusion in sentences[1]
    assert sentences[2].startswith("It claims a risk of")


def test_a_wrong_model_is_called_overconfident_under_its_posterior_too():
    X, y = normal_classes(400, 1, 1)
    text = " ".join(
        verdict(np.tile(X, 8), y, {"naive": pb.Gaussian("diagonal", prior=pb.GaussianPrior(1, 1, 1, 1))})
    )
    assert "naive (ml) and naive (posterior) are overconfident" in text


def test_an_untrustworthy_fit_comes_first(monkeypatch):
    fit = pb.BayesClassifier.fit

    def badly(self, X, y):
        fit(self, X, y).diagnostics_.append(
            pb.Finding("r-hat", "error", "The chains disagree.", "Run longer.")
        )

    monkeypatch.setattr(pb.BayesClassifier, "fit", badly)
    sentences = verdict(*normal_classes(40, 2, 1), inference="posterior")
    assert sentences[0] == "Do not trust gaussian (posterior): The chains disagree. Run longer."


def test_findings_and_flags_are_gathered_over_the_splits():
    arm = Arm("gaussian", "posterior", "posterior", pb.BayesClassifier())
    mild, grave = (pb.Finding("ess", severity, f"{severity}.") for severity in ("warning", "error"))
    trials = [
        Trial(proba=np.eye(2), findings=found, flags={"unreliable": np.array([bool(found), False])})
        for found in ([grave], [mild], [])
    ]
    ess, unreliable = gather(arm, trials, 3).findings
    assert (ess.severity, ess.message) == ("error", "error. (In 2 of 3 fits.)")
    assert "2 of 6 held-out rows" in unreliable.message
    assert gather(arm, [trials[0], Trial(failure="Too few.")], 2).failure == "In split 2 of 2: Too few."
