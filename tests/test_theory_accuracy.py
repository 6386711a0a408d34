"""Hard densities, against answers found another way. Each result must also lie within its own stated error."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import pplbayes as pb

Phi = stats.norm.cdf


def check(estimate, expected, within=1e-8):
    assert abs(estimate.value - expected) <= estimate.error + 1e-11 < within


def two(first, second, *settings, **options):
    return pb.Problem({"a": first, "b": second}, *settings, **options)


class Triangle(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x


GAPPED = stats.rv_histogram(([1, 0, 1], [0, 0.5, 0.50001, 1.00001]), density=False)
SPIKES = pb.Mixture([stats.norm(-1e6, 1e-3), stats.norm(1e6, 1e-3)])
LINES = {
    "tie": (stats.uniform(0, 2), stats.uniform(1, 2), [2], 0.25),
    "tie reversed": (stats.uniform(1, 2), stats.uniform(0, 2), [1], 0.25),
    "apart": (stats.uniform(0, 1), stats.uniform(2, 1), [2], 0),
    "same": (stats.gamma(2), stats.gamma(2), [], 0.5),
    "narrow gap": (GAPPED, stats.uniform(0, 1.00001), [0.5, 0.50001], 0.5 / 1.00001),
    "half line": (stats.expon(), stats.expon(scale=2), [2 * np.log(2)], 0.375),
    "poles": (stats.beta(0.1, 1), stats.beta(1, 0.1), [0.5], 1 - 0.5**0.1),
    "only a pdf": (Triangle(a=0, b=1), stats.uniform(), [0.5], 0.375),
    "tiny": (stats.norm(0, 1e-9), stats.norm(2e-9, 1e-9), [1e-9], Phi(-1)),
    "offset": (stats.logistic(1e6), stats.logistic(1e6 + 2), [1e6 + 1], special.expit(-1)),
    "far apart": (stats.norm(0, 1), stats.norm(1e4, 1), [5e3], 0),
    "new style": (stats.Normal(mu=0, sigma=1), stats.Normal() + 2, [1], Phi(-1)),
    "scipy mixture": (
        stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=2, b=3)]),
        stats.Uniform(a=0, b=3),
        [1, 2],
        1 / 3,
    ),
    "counts": (
        stats.poisson(2),
        stats.poisson(5),
        [3.5],
        (stats.poisson.sf(3, 2) + stats.poisson.cdf(3, 5)) / 2,
    ),
    "new counts": (stats.Binomial(n=5, p=0.3), stats.Binomial(n=5, p=0.7), [2.5], 0.16308),
    "listed": (stats.rv_discrete(values=([0.5, 2], [0.2, 0.8])), stats.randint(2, 4), [2.5], 0.25),
}


@pytest.mark.parametrize("name", LINES)
def test_awkward_lines(name):
    first, second, boundaries, error = LINES[name]
    problem = two(first, second)
    assert_allclose(problem.boundaries(), boundaries, rtol=1e-9)
    check(problem.bayes_error(), error)
    assert error - 1e-9 <= problem.chernoff_bound().value <= problem.bhattacharyya_bound().value + 1e-12


@pytest.mark.parametrize("scale", [3, 1e6])
def test_cauchy_tails_of_different_scales(scale):
    problem = two(stats.cauchy(), stats.cauchy(0, scale))
    assert_allclose(problem.boundaries(), [-(scale**0.5), scale**0.5], rtol=1e-9)
    check(problem.bayes_error(), 2 / np.pi * np.arctan(scale**-0.5))
    check(problem.bhattacharyya_bound(), scale**-0.5 * special.ellipkm1(scale**-2) / np.pi, 1e-7)


def test_narrow_modes_far_apart():
    shifted = pb.Mixture([stats.norm(-1e6 + 2e-3, 1e-3), stats.norm(5e5, 1e-3)])
    assert two(SPIKES, shifted).bayes_error().value == pytest.approx(Phi(-1) / 2, abs=1e-7)
    bare = pb.Unnormalised(lambda x: np.logaddexp(-(((x - 123456) / 0.01) ** 2), -(((x + 7) / 1e-5) ** 2)))
    assert bare.constant == pytest.approx(1 / (0.01001 * np.pi**0.5), rel=1e-7)


@pytest.mark.parametrize(
    ("log_density", "support", "integral"),
    [
        (lambda x: -np.log1p(x**2), (-np.inf, np.inf), np.pi),
        (lambda x: -0.9 * np.log(x) - x, (0, np.inf), special.gamma(0.1)),
        (lambda x: np.where(np.abs(x) > 1, -np.abs(x), -np.inf), (-np.inf, np.inf), 2 / np.e),
        (lambda x: np.log(np.abs(np.sin(x))), (0, 20 * np.pi), 40),
        (lambda x: 0, (3, 7), 4),
    ],
)
def test_constants(log_density, support, integral):
    assert pb.Unnormalised(log_density, support).constant == pytest.approx(1 / integral, rel=1e-8)


def test_boundaries_that_no_probability_reaches_or_that_nearly_touch():
    far = two(stats.norm(0, 1), stats.norm(1, 1.0001))
    shape = far.discriminant()
    assert_allclose(
        far.boundaries(), np.sort(np.roots([shape.quadratic.item(), *shape.weights, shape.intercept]))
    )
    odds = 2 * np.exp(1 / 6 - 1e-9)  # the ratio peaks at 2 exp(1 / 6), at -1 / 3
    touching = two(stats.norm(0, 1), stats.norm(1, 2), [1 / (1 + odds), odds / (1 + odds)])
    assert_allclose(touching.boundaries() + 1 / 3, np.sqrt(8e-9 / 3) * np.array([-1, 1]), rtol=1e-3)


def test_a_tie_over_a_whole_tail_leaves_no_noise():
    problem = two(stats.laplace(0), stats.laplace(1), [1 / (1 + np.e), np.e / (1 + np.e)])
    assert_allclose(problem.boundaries(), [0], atol=1e-9)
    check(problem.bayes_error(), 1 / (1 + np.e))


@pytest.mark.parametrize("size", [1, 3])
def test_an_action_that_is_no_class(size):
    classes = [stats.multivariate_normal(np.eye(size)[0] * shift) for shift in (-1, 1)]
    problem = two(*classes, loss={("a", "refer"): 0.2, ("b", "refer"): 0.2, ("a", "b"): 1})
    edge = np.log(4) / 2
    check(problem.bayes_risk(), Phi(-1 - edge) + 0.2 * (Phi(edge - 1) - Phi(-edge - 1)))
    check(problem.bayes_error(), Phi(-1))
    assert_allclose(problem.bayes_risk().table.loc["a", "b"], Phi(-1 - edge))
    curve = problem.error_reject([0.5, 0.2, 0])
    assert_allclose(curve["error"], [Phi(-1), Phi(-1 - edge), 0], atol=1e-9)
    assert_allclose(curve["reject"], [0, Phi(edge - 1) - Phi(-edge - 1), 1], atol=1e-9)


@pytest.mark.parametrize(("size", "variance", "shift"), [(2, 4, 0), (2, 1e12, 1), (3, 0.5, 2), (100, 1.2, 1)])
def test_spherical_gaussians_in_disguise(size, variance, shift):
    mixing = np.random.default_rng(size).normal(size=(size, size)) + 2 * size**0.5 * np.eye(size)
    shape = mixing @ mixing.T
    problem = two(
        stats.multivariate_normal(cov=shape),
        stats.multivariate_normal(shift * mixing[:, 0], variance * shape),
    )
    centre = shift / (1 - variance)
    radius = centre**2 + (shift**2 + size * variance * np.log(variance)) / (variance - 1)
    inside = stats.ncx2.cdf([radius, radius / variance], size, [centre**2, (centre - shift) ** 2 / variance])
    check(problem.bayes_error(), (1 - abs(inside[0] - inside[1])) / 2)


@pytest.mark.parametrize(("shift", "scale"), [(1e-3, 1 + 1e-9), (0, 0.3), (2, 1), (0.5, 1e-3), (0, 1)])
def test_gaussians_in_the_plane_against_a_line_integral(shift, scale):
    def error_given(y):
        """The least error along x, where the classes are N(0, 1) and N(0, 3)."""
        first, second = stats.norm.pdf(y), stats.norm.pdf(y, shift, scale)
        edge = np.sqrt(max(2.25 * np.log(3 * first / max(second, 1e-300)), 0))
        return first * special.ndtr(-edge) + second * (special.ndtr(edge / 3) - 0.5)

    marks = np.unique([*np.arange(-4, 5), *(shift + scale * np.arange(-8, 9, 2))])
    expected = integrate.quad(error_given, -12, 12, points=marks, epsabs=1e-9, limit=200)[0]
    found = two(stats.norm([0, 0], 1), stats.norm([0, shift], [3, scale])).bayes_error()
    assert found.value == pytest.approx(expected, abs=1e-7)
    assert found.error < 1e-8


def test_many_bits_and_many_values():
    bits = two(stats.bernoulli([0.45] * 101), pb.Independent([stats.bernoulli(0.55)] * 101))
    check(bits.bayes_error(), stats.binom.cdf(50, 101, 0.55))
    check(bits.chernoff_bound(), (2 * np.sqrt(0.45 * 0.55)) ** 101 / 2)
    check(two(stats.multinomial(5, [0.3, 0.7]), stats.multinomial(5, [0.7, 0.3])).bayes_error(), 0.16308)


def test_sampling_states_its_error():
    corners = [pb.Independent([stats.laplace(x), stats.logistic(y)]) for x in (-1, 1) for y in (-1, 1)]
    for seed in range(3):
        found = pb.Problem(dict(enumerate(corners)), n_samples=2**14, random_state=seed).bayes_error()
        check(found, 1 - (1 - np.exp(-1) / 2) * special.expit(1), 2e-3)
        assert found.method == "quasi-Monte Carlo"
        assert_allclose(found.table.sum(axis=1), 1)
    simplex = two(stats.dirichlet([2, 1]), stats.dirichlet([1, 2]), n_samples=2**14).bayes_error()
    check(simplex, 0.25, 5e-3)


def test_a_rare_costly_class_is_sampled_enough():
    classes = [pb.Independent([stats.laplace(x), stats.norm()]) for x in (-1, 1)]
    problem = two(*classes, [1 - 1e-6, 1e-6], {("b", "a"): 1e6 - 1}, n_samples=2**14)
    assert problem.bayes_risk().value == pytest.approx(np.exp(-1), abs=problem.bayes_risk().error)
    assert problem.bayes_risk().error < 2e-3


def test_chernoff_with_priors_against_quadrature():
    def bound(s):
        def integrand(x):
            return np.exp(s * (np.log(0.3) - x**2 / 2) + (1 - s) * (np.log(0.7 / 3) - (x - 2) ** 2 / 18))

        return integrate.quad(integrand, -40, 40, points=[0])[0] / np.sqrt(2 * np.pi)

    best = optimize.minimize_scalar(bound, bounds=(0, 1))
    for first in (stats.norm(), pb.Unnormalised(lambda x: -(x**2) / 2)):
        found = two(first, stats.norm(2, 3), [0.3, 0.7]).chernoff_bound()
        check(found, best.fun)
        assert found.exponent == pytest.approx(best.x, abs=1e-4)


@pytest.mark.parametrize("size", [1, 4])
def test_detection_of_a_gaussian_shift(size):
    problem = two(*(stats.multivariate_normal(np.eye(size)[0] * shift) for shift in (0, 2)))
    rule, edge = problem.neyman_pearson(1e-4), stats.norm.isf(1e-4)
    check(rule.detection, Phi(2 - edge))
    assert (rule.threshold, rule.tie_probability) == pytest.approx((np.exp(2 * edge - 2), 0))
    assert rule.predict(np.outer([edge - 1e-6, edge + 1e-6], np.eye(size)[0])).tolist() == ["a", "b"]
    check(problem.error_of(rule), (1e-4 + Phi(edge - 2)) / 2)
    curve = problem.roc(n_points=30)
    assert_allclose(curve.table["detection"], Phi(2 + stats.norm.ppf(curve.table["false_alarm"])), atol=1e-9)
    check(curve.area, Phi(2**0.5), 1e-3)


def test_detection_tosses_a_coin_where_ratios_tie():
    problem = two(stats.binom(2, 0.5), stats.binom(2, 0.8))
    rule = problem.neyman_pearson(0.3)
    assert_allclose(rule.action_proba([0, 1, 2])["b"], [0, 0.1, 1])
    assert (rule.threshold, rule.tie_probability) == pytest.approx((0.64, 0.1))
    check(rule.detection, 0.672)
    check(problem.neyman_pearson(0.3, positive="a").detection, 0.25 + 0.5 * 0.26 / 0.32)
    assert_allclose(
        problem.roc().table[["false_alarm", "detection"]], [[0, 0], [0.25, 0.64], [0.75, 0.96], [1, 1]]
    )
    overlapping = two(stats.uniform(0, 2), stats.uniform(1, 2))
    for level, detection in [(0, 0.5), (0.2, 0.7), (0.9, 1), (1, 1)]:
        check(overlapping.neyman_pearson(level).detection, detection)


def test_minimax_levels_the_risks():
    edge = optimize.brentq(lambda x: Phi(-x) - 5 * Phi(x - 2), -5, 5)
    rule = two(stats.norm(0), stats.norm(2), loss={("b", "a"): 5}).minimax()
    check(rule.risk, Phi(-edge))
    assert rule.class_prior["a"] / rule.class_prior["b"] == pytest.approx(5 * np.exp(2 * edge - 2))
    assert two(stats.norm(), stats.norm(100)).minimax().predict([49, 51]).tolist() == ["a", "b"]
    check(two(stats.bernoulli(0.5), stats.bernoulli(1)).minimax().risk, 1 / 3)
    edge = optimize.brentq(lambda x: Phi(x - 2) - 2 * Phi(-x), 0, 2)
    check(pb.Problem({shift: stats.norm(shift) for shift in (-2, 0, 2)}).minimax().risk, 2 * Phi(-edge), 1e-7)


numbers, scales = (
    st.floats(-3, 3).map(lambda x: round(x, 2)),
    st.floats(-3, 3).map(lambda x: 10 ** round(x, 1)),
)
shares = st.integers(1, 19).map(lambda n: n / 20)
families = st.sampled_from([stats.norm, stats.cauchy, stats.laplace, stats.uniform, stats.expon])
lines = st.builds(lambda family, at, scale: family(at, scale), families, numbers, scales)
planes = st.builds(lambda x, y, scale: stats.norm([x, y], [1, scale]), numbers, numbers, scales)
flags = st.lists(shares, min_size=3, max_size=3).map(stats.bernoulli)
mixed = st.builds(lambda line, p: pb.Independent([line, stats.bernoulli(p)]), lines, shares)
problems = st.one_of(*(st.lists(kind, min_size=2, max_size=3) for kind in (lines, planes, flags, mixed)))


@pytest.mark.slow
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(problems, st.lists(shares, min_size=3, max_size=3), st.integers(0, 1000), numbers)
def test_bounds_are_ordered_and_no_rule_beats_bayes(classes, weights, seed, cut):
    size = len(classes)
    prior, costs = (
        np.divide(weights[:size], sum(weights[:size])),
        np.random.default_rng(seed).random((size, size)),
    )
    problem = pb.Problem(dict(enumerate(classes)), prior, costs, n_samples=2**12)
    error, chernoff, risk = problem.bayes_error(), problem.chernoff_bound(), problem.bayes_risk()
    assert error.value <= chernoff.value + error.error + chernoff.error
    assert chernoff.value <= problem.bhattacharyya_bound().value + 1e-12
    assert problem.risk_of(lambda X: (X[:, 0] > cut).astype(int)).value >= risk.value - 1e-9
    own = problem.risk_of(problem)
    assert own.value == pytest.approx(risk.value, abs=own.error + risk.error)
