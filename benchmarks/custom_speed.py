"""A user's family in pplbayes against the same model written by hand in PyMC, with warm disk caches.

Each side of the cross-validation runs in a fresh process, so each pays for its own compilation.
"""

import logging
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

import pplbayes as pb
from benchmarks.timing import machine, peak_bytes, print_table, seconds
from models.robust import robust

X, y = load_wine(return_X_y=True)
FOLDS = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
SETTINGS = pb.Posterior()


def model_by_hand(rows, flat=False):
    """``models/robust.py``. With flat priors, ``pm.find_MAP`` is maximum likelihood."""
    with pm.Model() as model:
        width = rows.shape[1]
        mu = pm.Flat("mu", shape=width) if flat else pm.Normal("mu", 0, 2, shape=width)
        sigma = pm.HalfFlat("sigma", shape=width) if flat else pm.HalfNormal("sigma", 1, shape=width)
        pm.StudentT("x", nu=4, mu=mu, sigma=sigma, observed=rows)
    return model


def sample_by_hand(rows):
    options = {"draws": SETTINGS.draws, "tune": SETTINGS.tune, "chains": SETTINGS.chains}
    return pm.sample(
        model=model_by_hand(rows), nuts_sampler="nutpie", progressbar=False, random_seed=0, **options
    )


def fold_by_hand(train, test, inference):
    scaled = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
    log_joint, ess = [], []
    for label in np.unique(y):
        rows = scaled[train][y[train] == label]
        if inference == "ml":
            draws = pm.find_MAP(model=model_by_hand(rows, flat=True), progressbar=False)
        else:
            draws = sample_by_hand(rows).posterior
            ess.append(min(float(values.min()) for values in az.ess(draws).data_vars.values()))
        mu, sigma = (np.reshape(np.asarray(draws[name]), (-1, 1, X.shape[1])) for name in ("mu", "sigma"))
        log_joint.append(
            logsumexp(stats.t.logpdf(scaled[test], 4, mu, sigma).sum(axis=2), axis=0) + np.log(len(rows))
        )
    return softmax(np.transpose(log_joint), axis=1), min(ess, default=np.nan)


def fold_ours(train, test, inference):
    clf = pb.BayesClassifier(robust, inference).fit(X[train], y[train])
    return clf.predict_proba(X[test]), clf.fit_.convergence.min_ess if clf.fit_.convergence else np.nan


def cross_validate(fold, inference):
    """Seconds, log loss, and the mean over folds of the smallest effective sample size."""
    quiet()
    start, proba, ess = time.perf_counter(), np.empty((len(y), 3)), []
    for train, test in FOLDS:
        proba[test], smallest = fold(train, test, inference)
        ess.append(smallest)
    return time.perf_counter() - start, log_loss(y, proba), float(np.mean(ess))


def in_fresh_process(fold, inference):
    for _ in ("to warm the disk cache", "timed"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            result = pool.submit(cross_validate, fold, inference).result()
    return result


def fitting():
    for inference in ("ml", "posterior"):
        (ours, our_loss, our_ess), (theirs, their_loss, their_ess) = (
            in_fresh_process(fold, inference) for fold in (fold_ours, fold_by_hand)
        )
        row = {"inference": inference, "ours s": ours, "by hand s": theirs, "ratio": theirs / ours}
        row |= {"our log loss": our_loss, "their log loss": their_loss}
        if inference == "posterior":
            row |= {
                "our ESS": our_ess,
                "their ESS": their_ess,
                "ratio at equal ESS": theirs / ours * our_ess / their_ess,
            }
        yield row


def predicting():
    clf = pb.BayesClassifier(robust).fit(X, y)
    rows, _ = clf.sample(10_000)
    center, scale = X.mean(axis=0), X.std(axis=0)
    posteriors = [sample_by_hand((X[y == label] - center) / scale) for label in np.unique(y)]
    scoring = model_by_hand((rows - center) / scale)

    def by_hand():
        for posterior in posteriors:  # the averaging that must follow is not timed
            pm.compute_log_likelihood(posterior, model=scoring, extend_inferencedata=False, progressbar=False)

    ours, theirs = (
        seconds(lambda: clf.predict_joint(rows, correct=False)),
        seconds(by_hand, repeats=2, warm_up=False),
    )
    memory = {
        f"our MB, {count:,} rows": peak_bytes(
            lambda count=count: clf.predict_joint(rows[:count], correct=False)
        )
        / 1e6
        for count in (1000, 10_000)
    }
    return {
        "ours s": ours,
        "by hand s": theirs,
        "ratio": theirs / ours,
        **memory,
        "their MB": peak_bytes(by_hand) / 1e6,
    }


def quiet():
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")


def main():
    quiet()
    print(machine())
    print_table("Student-t family on wine: fit and predict, 5 folds", list(fitting()))
    print_table("Predicting 10,000 rows by plain averaging over 4,000 draws", [predicting()])


if __name__ == "__main__":
    main()
