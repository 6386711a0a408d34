"""The sums over counts, by NumPy and compiled, against SciPy's special functions."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import gammaln, xlogy

from pplbayes.kernels import counts

routes = pytest.mark.parametrize(
    "n_entries", [0, 20, 10_000, pytest.param(counts.COMPILED_FROM, marks=pytest.mark.slow)]
)


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    X = rng.poisson(0.8, (900, 7)) * rng.choice([1, 1, 1, 0.37, 900], (900, 7))
    X[[0, 5, 6, -1]] = 0
    return X


@routes
@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("n_components", [2, 5])
def test_row_sums(X, n_entries, form, n_components):
    table = np.exp(np.random.default_rng(0).uniform(-12, 13, (7, n_components)))
    x = X[..., None]
    sums, totals = counts.MultisetSums(table, n_entries, X.max())(form(X))
    expected = (gammaln(table + x) - gammaln(table) - gammaln(x + 1)).sum(axis=1)
    np.testing.assert_allclose(sums, expected, atol=1e-8)
    np.testing.assert_allclose(totals, X.sum(axis=1))
    table[0, 0] = 0
    sums, totals = counts.PowerSums(table, n_entries, X.max())(form(X))
    np.testing.assert_allclose(sums, (xlogy(x, table) - gammaln(x + 1)).sum(axis=1), atol=1e-10)
    np.testing.assert_allclose(totals, X.sum(axis=1))


@routes
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_class_sums_and_fingerprints(X, n_entries, form):
    y, weights = np.arange(len(X)) % 3, np.linspace(0.1, 2, len(X))
    sums, totals, keys = counts.tally(form(X), y, weights, 4, n_entries)
    np.testing.assert_allclose(sums, (weights[:, None] * np.eye(4)[y]).T @ X)
    np.testing.assert_allclose(totals, X.sum(axis=1))
    assert len(np.unique(keys)) == len(np.unique(X, axis=0))


def test_a_rising_factorial_keeps_its_digits_from_a_huge_start():
    start = np.array([2e5, 1e9, 1e15])
    expected = np.log(start[:, None] + np.arange(3)).sum(axis=1)
    np.testing.assert_allclose(counts.log_rising(start, np.full(3, 3.0)), expected, rtol=1e-14)


@pytest.mark.slow
def test_the_vectorised_log_gamma():
    from pplbayes.kernels.count_loops import log_gamma_in_place

    numbers = np.concatenate([np.geomspace(1e-200, 1e20, 2000), np.linspace(0.01, 30, 2000)])
    expected = gammaln(numbers)
    log_gamma_in_place(numbers)
    np.testing.assert_allclose(numbers, expected, rtol=1e-14, atol=5e-14)
