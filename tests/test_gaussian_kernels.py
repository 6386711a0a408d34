"""The array kernels against SciPy and against loops over rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

from pplbayes.kernels import wishart
from pplbayes.kernels.blocks import Units, map_blocks, spans
from pplbayes.kernels.distances import inverse_root
from pplbayes.kernels.gaps import Gaps
from pplbayes.kernels.gaussian import correlated_log_density, diagonal_log_density, independent_t_log_density
from pplbayes.kernels.moments import weighted_moments

quick = settings(max_examples=15, deadline=None, derandomize=True)
seeds, missing_shares = st.integers(0, 10_000), st.sampled_from([0.0, 0.2, 0.7])


def covariances(rng, count, size):
    factors = rng.normal(size=(count, size, size + 2))
    return factors @ factors.mT / size + 0.1 * np.eye(size)


def with_gaps(rng, values, share):
    return np.where(rng.random(values.shape) < share, np.nan, values)


def marginal(row, mean, matrix, dof=None):
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0
    part = matrix[np.ix_(seen, seen)]
    if dof is None:
        return stats.multivariate_normal.logpdf(row[seen], mean[seen], part)
    return stats.multivariate_t.logpdf(row[seen], mean[seen], part / dof, dof)


@quick
@given(
    seeds,
    st.sampled_from([1, 2, 5, 40]),
    st.sampled_from([(1, 3), (3, 1), (2, 2)]),
    missing_shares,
    st.booleans(),
)
def test_correlated_density_is_the_marginal_of_the_present_cells(seed, size, layout, share, is_t):
    rng = np.random.default_rng(seed)
    centres, matrices = rng.normal(size=(*layout, size)), covariances(rng, layout[0], size)
    stretch, dof = rng.uniform(1, 2, (*layout, 1)), rng.uniform(1, 9, (layout[0], 1, 1)) if is_t else None
    values = with_gaps(rng, rng.normal(size=(8, size)), share)
    scores = correlated_log_density(values, centres, inverse_root(matrices), stretch=stretch, dof=dof)
    for g, c, r in np.ndindex(scores.shape):
        expected = marginal(
            values[r], centres[g, c], matrices[g] * stretch[g, c], dof[g].item() if is_t else None
        )
        assert scores[g, c, r] == pytest.approx(expected, abs=1e-9)


@quick
@given(seeds, st.sampled_from([1, 4, 40]), missing_shares, st.booleans())
def test_diagonal_densities_match_scipy(seed, size, share, shares_dof):
    rng = np.random.default_rng(seed)
    centres, spreads = rng.normal(size=(3, size)), rng.uniform(0.1, 3, (3, size))
    values, dof = with_gaps(rng, rng.normal(size=(6, size)), share), rng.uniform(1, 9, (3, 1))
    normal = stats.norm.logpdf(values, centres[:, None], np.sqrt(spreads)[:, None])
    assert_allclose(diagonal_log_density(values, centres, spreads), np.nansum(normal, axis=2), atol=1e-10)
    joint = [[marginal(row, centres[c], np.diag(spreads[c]), dof[c, 0]) for row in values] for c in range(3)]
    assert_allclose(diagonal_log_density(values, centres, spreads, dof=dof), joint, atol=1e-10)
    dof = dof if shares_dof else rng.uniform(1, 9, (3, size))
    values = np.tile(values, (50, 1))  # enough rows to multiply terms before taking logarithms
    each = stats.t.logpdf(values, dof[:, None], centres[:, None], np.sqrt(spreads / dof)[:, None])
    assert_allclose(
        independent_t_log_density(values, centres, spreads, dof), np.nansum(each, axis=2), atol=1e-10
    )


def test_student_t_survives_far_rows_and_huge_dof():
    far, ones = np.full((300, 30), 1e20), np.ones((1, 30))
    expected = 30 * stats.t.logpdf(1e20, 3, scale=3**-0.5)
    assert independent_t_log_density(far, 0 * ones, ones, 3 * ones) == pytest.approx(expected)
    narrow = independent_t_log_density(np.full((300, 30), 1 + 1e-9), ones, 3e-18 * ones, 3 * ones)
    assert narrow == pytest.approx(30 * stats.t.logpdf(1 + 1e-9, 3, 1, 1e-9))
    near_normal = independent_t_log_density(np.ones((300, 30)), 0 * ones, 1e14 * ones, 1e14 * ones)
    assert near_normal == pytest.approx(30 * stats.norm.logpdf(1), abs=1e-9)


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
def test_many_blocks_give_what_single_rows_give(dtype, order):
    rng = np.random.default_rng(0)
    values = np.asarray(with_gaps(rng, rng.normal(5, 2, (30_000, 21)), 0.05), dtype, order)
    centres, matrices = rng.normal(size=(3, 1, 20)), covariances(rng, 3, 20)
    units = Units(np.arange(1, 21), np.full(20, 5.0), np.full(20, 2.0))
    scores = correlated_log_density(values, centres, inverse_root(matrices), units=units)
    for r in rng.integers(len(values), size=25):
        expected = marginal(values[r, 1:].astype(float), 5 + 2 * centres[2, 0], 4 * matrices[2])
        assert scores[2, 0, r] == pytest.approx(expected)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("kind", ["each", "pooled", "diagonal"])
def test_moments_match_numpy_far_from_the_origin(kind, order):
    rng = np.random.default_rng(1)
    values = np.asarray(rng.normal(1e8, 1, (60_000, 20)), order=order)
    values[:, 3] = 0.1
    groups, weights = np.sort(rng.integers(3, size=len(values))), rng.uniform(0.1, 2, len(values))
    moments = weighted_moments(values, groups, weights, 4, kind)
    expected = np.zeros((4, 20, 20))
    for g in range(3):
        own = groups == g
        expected[g] = np.cov(values[own].T, aweights=weights[own], ddof=0) * weights[own].sum()
        assert_allclose(moments.mean[g], np.average(values[own], axis=0, weights=weights[own]))
    expected = {
        "each": expected,
        "pooled": expected.sum(axis=0)[None],
        "diagonal": np.einsum("gii->gi", expected),
    }
    assert_allclose(moments.scatter, expected[kind], rtol=1e-6, atol=1e-3)
    assert not moments.scatter[..., 3].any()
    assert not moments.count[3].any()


@pytest.mark.parametrize("n_matrices", [1, 2])
def test_expected_moments_match_conditioning_row_by_row(n_matrices):
    rng = np.random.default_rng(2)
    values, groups = with_gaps(rng, rng.normal(size=(30, 4)), 0.4), np.arange(30) % 2
    mean, matrices, weights = (
        rng.normal(size=(2, 4)),
        covariances(rng, n_matrices, 4),
        rng.uniform(0.2, 3, 30),
    )
    filled, second, log_likelihood = values.copy(), np.zeros_like(matrices), 0.0
    for row, g, weight in zip(filled, groups, weights, strict=True):
        matrix, gone = matrices[g % n_matrices], np.isnan(row)
        log_likelihood += weight * marginal(row, mean[g], matrix)
        slopes = matrix[:, ~gone] @ np.linalg.inv(matrix[np.ix_(~gone, ~gone)])
        row[:] = mean[g] + slopes @ (row - mean[g])[~gone]
        second[g % n_matrices] += weight * (matrix - slopes @ matrix[~gone])
    expected = weighted_moments(filled, groups, weights, 2, "each" if n_matrices == 2 else "pooled")
    moments, found = Gaps(values, groups, weights, 2).expected(mean, np.linalg.inv(matrices))
    assert_allclose(moments.mean, expected.mean)
    assert_allclose(moments.scatter, expected.scatter + second)
    assert found == pytest.approx(log_likelihood)


@pytest.mark.parametrize("copies", [2, 5])
def test_a_weighted_row_is_imputed_like_its_copies(copies):
    rng, n_groups = np.random.default_rng(3), 4000
    precision = np.broadcast_to(np.linalg.inv(covariances(rng, 1, 4)), (n_groups, 4, 4))

    def statistics(repeats):
        groups = np.repeat(np.arange(n_groups), repeats)
        values = np.tile([np.nan, 1.0, np.nan, np.nan], (len(groups), 1))
        gaps = Gaps(values, groups, np.full(len(groups), copies / repeats), n_groups)
        moments = gaps.sampled(np.zeros((n_groups, 4)), precision, rng)
        return (
            moments.mean[:, 0],
            moments.scatter[:, 0, 0],
            moments.scatter[:, 2, 3],
            moments.scatter[:, 3, 3],
        )

    for weighted, repeated in zip(statistics(1), statistics(copies), strict=True):
        assert stats.ks_2samp(weighted, repeated).pvalue > 1e-4


def test_normal_wishart_draws_have_the_known_marginals():
    rng, n = np.random.default_rng(4), 5000
    scatter, ones = covariances(rng, 1, 3), np.ones((n, 1, 1))
    root = np.broadcast_to(inverse_root(scatter), (n, 1, 3, 3))
    mean, precision = wishart.draw(np.ones((n, 1, 3)), 2 * ones, 3.5 * ones, root, rng)
    for j in range(3):
        variance = stats.invgamma(3.5 / 2, scale=scatter[0, j, j] / 2)
        assert stats.kstest(np.linalg.inv(precision)[:, 0, j, j], variance.cdf).pvalue > 1e-4
        assert stats.kstest(mean[:, 0, j], stats.t(3.5, 1, np.sqrt(scatter[0, j, j] / 7)).cdf).pvalue > 1e-4


def test_threads_change_no_result_and_leave_the_blas_limit_as_it_was():
    rng = np.random.default_rng(5)
    arguments = rng.normal(size=(80_000, 20)), rng.integers(3, size=80_000), np.ones(80_000), 3, "each"
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda _: weighted_moments(*arguments), range(3)))
    with pytest.raises(ZeroDivisionError):
        map_blocks(lambda block: 1 / block.start, spans(8, 1))
    assert threadpool_info() == before
    with threadpool_limits(1):
        assert_array_equal(weighted_moments(*arguments).scatter, together[0].scatter)
