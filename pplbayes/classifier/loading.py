"""A classifier from its file."""

from os import PathLike
from typing import Any

from pplbayes.classifier.auto import AutoClassifier
from pplbayes.classifier.bayes import BayesClassifier, as_family
from pplbayes.errors import DataError


def load(
    path: str | PathLike[str], model: Any = None, data: tuple[Any, ...] | None = None
) -> BayesClassifier | AutoClassifier:
    """Read a saved classifier. Nothing in the file is run.

    A fit of your own family needs that family as ``model`` (or a list, if ``pb.Columns`` held several), and is
    refused if its densities have changed. A fit whose predictive needs its training rows, and was saved
    without them, takes them as ``data=(X, y)`` or ``(X, y, sample_weight)``.
    """
    from pplbayes import storage

    models = model if isinstance(model, list | tuple) else [] if model is None else [model]
    saved = storage.read(path, [as_family(model) for model in models])
    fit = saved.fit
    if saved.ensemble is not None:
        auto = AutoClassifier(class_prior=saved.class_prior, loss=saved.loss, random_state=saved.random_state)
        auto._adopt_ensemble(saved.ensemble, saved.named, saved.label_name)
        return auto
    clf = BayesClassifier(
        saved.model,
        saved.inference,
        class_prior=saved.class_prior,
        loss=saved.loss,
        calibrate=fit.calibration is not None,
        random_state=saved.random_state,
    )
    clf._adopt(fit, saved.model, saved.inference, saved.named, saved.label_name)
    if any(leaf.needs_data and leaf.training is None for _, leaf in fit.leaves):
        if data is None:
            raise DataError(
                "This model corrects its predictions with its training rows, which the file does not hold. Give "
                "them with load(..., data=(X, y)) or --train, or save with include_data=True or --include-data."
            )
        training = clf._labelled(*data)
        fit.check_trained_on(training)
        clf.fit_ = fit.with_training(training)
    return clf
