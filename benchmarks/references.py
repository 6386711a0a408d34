"""Models written as users' families, each with a predictive density worked out without pplbayes.

Each reference takes one class's standardised training rows and the standardised rows to score.
"""

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import gammaln, logsumexp

import pplbayes as pb

MEAN_STRENGTH, SHAPE, RATE, SPARE_DOF, NU = 0.1, 2.0, 1.0, 3, 4.0


@pb.family(standardize=True)
def normal_gamma(x):
    precision = pm.Gamma("precision", SHAPE, RATE, dims="feature")
    mu = pm.Normal("mu", 0, tau=MEAN_STRENGTH * precision, dims="feature")
    pm.Normal("x", mu, tau=precision, observed=x)


def normal_gamma_exact(train, test):
    n, mean = len(train), train.mean(axis=0)
    strength, shape = MEAN_STRENGTH + n, SHAPE + n / 2
    rate = RATE + (n * train.var(axis=0) + MEAN_STRENGTH * n / strength * mean**2) / 2
    scale = np.sqrt(rate * (strength + 1) / (shape * strength))
    return stats.t.logpdf(test, 2 * shape, n * mean / strength, scale).sum(axis=1)


def _normal_wishart_prior(x):
    width = x.type.shape[1]
    precision = pm.Wishart("precision", nu=width + SPARE_DOF, V=np.eye(width))
    return pm.MvNormal("mu", np.zeros(width), tau=MEAN_STRENGTH * precision), precision


@pb.family(standardize=True)
def normal_wishart(x):
    mu, precision = _normal_wishart_prior(x)
    pm.MvNormal("x", mu, tau=precision, observed=x)


@pb.family(standardize=True)
def student_wishart(x):
    mu, precision = _normal_wishart_prior(x)
    pm.MvStudentT("x", nu=NU, mu=mu, tau=precision, observed=x)


def _normal_wishart_posterior(train, weights):
    """For rows whose precisions are multiplied by ``weights``."""
    strength = MEAN_STRENGTH + weights.sum()
    mean = weights @ train / strength
    scatter = np.eye(train.shape[1]) + (weights * train.T) @ train - strength * np.outer(mean, mean)
    return mean, strength, train.shape[1] + SPARE_DOF + len(train), scatter


def normal_wishart_exact(train, test):
    mean, strength, dof, scatter = _normal_wishart_posterior(train, np.ones(len(train)))
    dof -= train.shape[1] - 1
    return stats.multivariate_t.logpdf(test, mean, scatter * (strength + 1) / (strength * dof), dof)


def student_wishart_long_run(train, test, sweeps=20_000):
    """Gibbs sampling over each training row's hidden scale. Given those, the mean and precision integrate
    out exactly, and the new row's own scale by quadrature, so no draw has to land near the new row."""
    rng, width = np.random.default_rng(0), train.shape[1]
    own = np.geomspace(1e-5, 30, 80)[:, None]
    log_mass = stats.gamma.logpdf(own, NU / 2, scale=2 / NU) + np.log(own * np.log(own[1] / own[0]))
    weights, densities = np.ones(len(train)), []
    for sweep in range(sweeps):
        mean, strength, dof, scatter = _normal_wishart_posterior(train, weights)
        inverse = np.linalg.inv(scatter)
        if sweep >= 200 and sweep % 4 == 0:
            distance, spread = np.vecdot((test - mean) @ inverse, test - mean), 1 / own + 1 / strength
            constant = (
                gammaln((dof + 1) / 2) - gammaln((dof + 1 - width) / 2) - np.linalg.slogdet(scatter)[1] / 2
            )
            given = (
                constant - width / 2 * np.log(np.pi * spread) - (dof + 1) / 2 * np.log1p(distance / spread)
            )
            densities.append(logsumexp(given + log_mass, axis=0))
        root = np.linalg.cholesky(stats.wishart.rvs(dof, inverse, random_state=rng))
        mu = mean + np.linalg.solve(root.T, rng.standard_normal(width)) / np.sqrt(strength)
        weights = rng.gamma((NU + width) / 2, 2 / (NU + (((train - mu) @ root) ** 2).sum(axis=1)))
    return logsumexp(densities, axis=0) - np.log(len(densities))


def robust_quadrature(train, test, points=120):
    """``models/robust.py``: each feature's posterior over location and log scale, on a grid."""
    total = np.zeros(len(test))
    for seen, new in zip(train.T, test.T, strict=True):
        spread, reach = stats.iqr(seen) / 1.5 + 0.02, 12 / np.sqrt(len(seen))
        mu = np.median(seen) + 1.5 * spread * np.linspace(-reach, reach, points)[:, None, None]
        sigma = spread * np.exp(np.linspace(-reach, reach, points))[:, None]
        log_posterior = stats.t.logpdf(seen, NU, mu, sigma).sum(axis=-1, keepdims=True)
        log_posterior += stats.norm.logpdf(mu, 0, 2) + stats.halfnorm.logpdf(sigma) + np.log(sigma)
        total += logsumexp(log_posterior + stats.t.logpdf(new, NU, mu, sigma), axis=(0, 1)) - logsumexp(
            log_posterior
        )
    return total


def reference_proba(reference, X, y, test):
    """Class probabilities under the same standardisation and class prior as ``BayesClassifier``."""
    center, scale = X.mean(axis=0), X.std(axis=0)
    log_joint = np.transpose(
        [
            reference((X[y == k] - center) / scale, (test - center) / scale) + np.log((y == k).sum() + 1)
            for k in np.unique(y)
        ]
    )
    return np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))
