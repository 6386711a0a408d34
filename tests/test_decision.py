"""Bayes' rule and the minimum-risk rule, against known answers and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from pplbayes.decision import Joint
from pplbayes.errors import DataError, ModelError

INF = np.inf
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def joint_of(log_density, prior=None, classes=None, **extra):
    log_density = np.array(log_density, dtype=float)
    n = log_density.shape[1]
    uniform = Joint(log_density, np.full(n, -np.log(n)), np.array(classes or range(n)), **extra)
    return uniform.with_prior(prior)


def known(densities, x, prior=None):
    return joint_of(np.column_stack([density.logpdf(x) for density in densities]), prior)


def test_laplace_boundaries_and_likelihood_ratios():
    pair = stats.laplace(0, 1), stats.laplace(1, 2)
    proba = known(pair, [0, 1]).proba
    assert proba[:, 0] / proba[:, 1] == pytest.approx([3.297443, 0.735759], abs=1e-6)
    assert known(pair, [-2.38630, -2.38629, 0.79543, 0.79544]).predict().tolist() == [1, 0, 0, 1]


def test_cauchy_posterior_tends_to_the_prior():
    proba = known((stats.cauchy(3), stats.cauchy(5)), [-1e12, 1e12], [0.7, 0.3]).proba
    np.testing.assert_allclose(proba, [[0.7, 0.3]] * 2)


def test_threshold_and_bayes_risk_under_unequal_priors_and_costs():
    pair, loss = (stats.norm(0), stats.norm(2)), {(0, 1): 1, (1, 0): 5}
    assert known(pair, [0.618929, 0.618931], [0.7, 0.3]).predict(loss).tolist() == [0, 1]
    x = np.linspace(-9, 11, 40_001)
    joint = known(pair, x, [0.7, 0.3])
    risk = np.trapezoid(joint.decide(loss)["risk"] * np.exp(joint.log_evidence), x)
    assert risk == pytest.approx(0.313030, abs=1e-6)


def test_a_costly_miss_overturns_the_most_probable_class():
    joint = Joint.from_proba([[0.8, 0.2]], ["a", "b"], index=pd.Index(["r1"]))
    decided = joint.decide({("a", "b"): 1, ("b", "a"): 10})
    assert decided.loc["r1"].to_dict() == pytest.approx(
        {"action": "b", "risk": 0.8, "risk_a": 2.0, "risk_b": 0.8, "impossible": False}
    )
    assert joint.predict().tolist() == ["a"]


@pytest.mark.parametrize("level", [0.0, -1e18, 1e18, -1e308, -INF, INF])
def test_tied_densities_of_any_size_give_the_prior(level):
    joint = joint_of([[level, level]], [0.1, 0.9])
    np.testing.assert_allclose(joint.proba, [[0.1, 0.9]], rtol=1e-14)
    np.testing.assert_allclose(joint.log_proba, np.log([[0.1, 0.9]]), rtol=1e-14)
    assert joint.predict().tolist() == [1]
    assert joint.impossible.tolist() == [level == -INF]
    assert joint.log_evidence == pytest.approx([level])


def test_a_class_of_zero_prior_takes_no_part():
    joint = joint_of([[INF, -1e18, -1e18], [1e18, 0, np.log(3)], [0, -INF, -INF]], [0, 0.75, 0.25])
    np.testing.assert_allclose(joint.proba, [[0, 0.75, 0.25], [0, 0.5, 0.5], [0, 0.75, 0.25]])
    assert joint.impossible.tolist() == [False, False, True]
    assert (joint.log_joint[:, 0] == -INF).all()


def test_zero_density_is_exactly_zero_and_log_proba_outlives_underflow():
    joint = joint_of([[0, -INF, -5000]])
    assert joint.proba.tolist() == [[1, 0, 0]]
    assert joint.log_proba.tolist() == [[0, -INF, -5000]]


def test_nan_density_names_its_row():
    log_density = np.zeros((200_000, 2))
    log_density[190_000, 1] = np.nan
    with pytest.raises(ModelError, match="row 190000"):
        joint_of(log_density).predict()


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_blocks_match_scipy_and_leave_the_input_alone(order):
    rng = np.random.default_rng(0)
    log_density = np.array(rng.normal(size=(30_001, 10)) * 30, order=order)
    before, log_prior = log_density.copy(), np.log(rng.dirichlet(np.ones(10)))
    joint = Joint(log_density, log_prior, np.arange(10))
    np.testing.assert_allclose(joint.proba, special.softmax(before + log_prior, axis=1), rtol=1e-11)
    np.testing.assert_allclose(joint.log_evidence, special.logsumexp(before + log_prior, axis=1), atol=1e-12)
    np.testing.assert_array_equal(log_density, before)


@quick
@given(
    arrays(float, (4, 3), elements=st.floats(-1e300, 1e300) | st.sampled_from([-INF, INF, 0.0])),
    arrays(int, 3, elements=st.integers(0, 5)).filter(np.any),
)
def test_probabilities_are_a_distribution_alone_or_in_a_batch(log_density, counts):
    prior = counts / counts.sum()
    joint = joint_of(log_density, prior)
    np.testing.assert_allclose(joint.proba.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(joint.log_proba), joint.proba, atol=1e-300)
    assert (joint.proba[:, counts == 0] == 0).all()
    np.testing.assert_allclose(joint_of(log_density[2:3], prior).proba, joint.proba[2:3])


@quick
@given(arrays(int, 3, elements=st.integers(1, 4)), arrays(int, (3, 3), elements=st.integers(-5, 9)))
def test_the_action_has_the_least_risk_in_exact_arithmetic(counts, costs):
    exact = [Fraction(int(total), int(counts.sum())) for total in counts @ costs]
    decided = joint_of([np.log(counts)]).decide(costs).iloc[0]
    assert exact[decided["action"]] == min(exact)
    assert decided["risk"] == pytest.approx(float(min(exact)), abs=1e-12)


def test_rejection_follows_chows_rule_and_loses_ties():
    joint = Joint.from_proba([[0.9, 0.1], [0.3, 0.7], [0.25, 0.75]], [30, 4])
    decided = joint.decide(reject_cost=0.25)
    assert decided["action"].tolist() == [30, "reject", 4]
    assert decided["risk"].tolist() == pytest.approx([0.1, 0.25, 0.25])


def test_predict_is_the_map_rule_when_an_action_is_not_a_class():
    joint = Joint.from_proba([[0.2, 0.8]], ["ill", "well"])
    loss = pd.DataFrame({"treat": [0, 1], "wait": [10, 0]}, index=["ill", "well"])
    assert joint.decide(loss)["action"].tolist() == ["treat"]
    assert joint.predict(loss).tolist() == ["well"]


def test_costs_that_differ_by_row():
    joint = Joint.from_proba([[0.1, 0.9]] * 2, ["fraud", "fine"])
    by_pairs = joint.decide({("fraud", "fine"): [5, 500], ("fine", "fraud"): 2})
    assert by_pairs["action"].tolist() == ["fine", "fraud"]
    assert by_pairs["risk"].tolist() == pytest.approx([0.5, 1.8])
    pd.testing.assert_frame_equal(joint.decide([[[0, 5], [2, 0]], [[0, 500], [2, 0]]]), by_pairs)
    with pytest.raises(DataError, match="3 rows, but there are 2"):
        joint.decide(np.ones((3, 2, 2)))


@pytest.mark.parametrize(
    "classes", [[False, True], [4, 30], ["apple", "pear"], np.array(["2020", "2021"], "datetime64[ns]")]
)
def test_labels_keep_their_type(classes):
    classes = np.array(classes)
    joint, loss = Joint.from_proba([[0.8, 0.2]], classes), {(classes[1], classes[0]): 10}
    assert joint.predict(loss).dtype == classes.dtype
    assert joint.decide(loss)["action"].dtype == pd.Series(classes).dtype
    assert joint.decide(loss, reject_cost=5)["action"].tolist() == pd.Series(classes[1:]).tolist()


def test_flags_follow_the_risks_and_survive_a_new_prior():
    joint = joint_of([[0, 0], [-INF, -INF]], [0.2, 0.8], flags={"unreliable": np.array([True, False])})
    decided = joint.decide()
    assert list(decided) == ["action", "risk", "risk_0", "risk_1", "unreliable", "impossible"]
    assert decided.iloc[:, -2:].to_numpy().tolist() == [[True, False], [False, True]]
    assert decided["action"].tolist() == [1, 1]


def test_another_classifiers_prior_is_divided_out():
    joint = Joint.from_proba([[0.9, 0.1]], ["a", "b"], class_prior=[0.9, 0.1])
    np.testing.assert_allclose(joint.proba, [[0.9, 0.1]])
    np.testing.assert_allclose(joint.with_prior({"b": 0.6, "a": 0.4}).proba, [[0.4, 0.6]])
