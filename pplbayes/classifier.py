"""The estimator. It only wires the layers below together."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from pplbayes.data.labelled import Labelled, as_labelled
from pplbayes.data.table import Table, as_table
from pplbayes.decision import FLAGS, Joint, as_class_prior, as_loss
from pplbayes.errors import DataError, PplbayesError
from pplbayes.families.base import Family
from pplbayes.families.gaussian import Gaussian
from pplbayes.findings import Finding, warn
from pplbayes.inference import Inference, as_inference, prediction
from pplbayes.inference.fit import Fit
from pplbayes.inference.fitting import fit_family
from pplbayes.inference.loo import LeaveOneOut, leave_one_out

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class BayesClassifier(ClassifierMixin, BaseEstimator):
    """A classifier from class-conditional densities: P(class | x) ∝ E[P(class | θ) p(x | class, θ)].

    Parameters
    ----------
    model
        ``pb.Gaussian(...)`` or a function decorated with ``@pb.family``. By default, ``pb.Gaussian()``.
    inference
        ``"ml"`` or ``"mode"`` plug in one θ; ``"posterior"`` averages the density over θ's posterior.
        ``pb.ML``, ``pb.PosteriorMode`` and ``pb.Posterior`` hold their options.
    class_prior
        A mapping, or an array in ``classes_`` order. By default the class frequencies (plug-in) or their
        Dirichlet posterior. Like ``loss``, it can be changed with ``set_params`` without refitting.
    loss
        Costs with the true class as the row and the action as the column: a DataFrame, an array, or
        ``{(true, action): cost}``.
    random_state
        The seed of everything random in the fit.

    Attributes
    ----------
    classes_, columns_
        The sorted labels, and the feature names.
    diagnostics_
        A list of ``Finding`` records.
    fit_
        The fit as plain data; ``fit_.route`` says how it was made.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> clf = BayesClassifier().fit(X, y)
    >>> clf.predict(X.iloc[[0, 60, 120]]).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        model: Family | None = None,
        inference: str | Inference = "posterior",
        *,
        class_prior: Any = None,
        loss: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.inference = inference
        self.class_prior = class_prior
        self.loss = loss
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows ``X`` (NaN marks a missing cell) and labels ``y``. A weight of 3 counts a row three times."""
        model, method = as_family(self.model), as_inference(self.inference)
        data = as_labelled(as_table(X), y, sample_weight)
        if self.class_prior is not None:
            as_class_prior(self.class_prior, data.classes)
        if self.loss is not None:
            as_loss(self.loss, data.classes)
        fit = fit_family(model, data, method, _as_seed(self.random_state))
        name = getattr(y, "name", None)
        self._adopt(fit, model, data.rows.named, None if name is None else str(name))
        warn(self.diagnostics_)
        return self

    def predict_joint(self, X: Any, *, class_prior: Any = None, correct: bool = True) -> Joint:
        """Score the rows once, for probabilities, decisions and flags alike.

        ``correct=False`` makes a sampled fit average plainly over its draws, which is quick and may be wrong.
        """
        rows, fixed = self._rows(X), self._fixed_prior(class_prior)
        with np.errstate(divide="ignore"):
            log_prior = np.log(self._prior(fixed))
        log_density, flags = prediction.log_density(self.fit_, rows, log_prior, correct=correct)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return Joint(log_density, log_prior, self.classes_, index, flags)

    def predict_joint_log_proba(self, X: Any) -> NDArray[np.float64]:
        """log p(row, class), of shape (row, class)."""
        return self._joint_with_warnings(X).log_joint

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """P(class | row), of shape (row, class), with columns in ``classes_`` order."""
        return self._joint_with_warnings(X).proba

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """log P(class | row), of shape (row, class)."""
        return self._joint_with_warnings(X).log_proba

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most probable class, or its class of least risk under ``loss``."""
        return self._joint_with_warnings(X).predict(self.loss)

    def decide(
        self, X: Any, loss: Any = None, reject_cost: float | None = None, class_prior: Any = None
    ) -> pd.DataFrame:
        """Each row's ``action`` of least risk, its ``risk``, every ``risk_<action>`` and the row's flags.

        R(action | row) = Σ P(class | row) loss[class, action]. ``loss`` may also hold one matrix for each row,
        and ``reject_cost`` adds the action ``"reject"``.
        """
        joint = self._joint_with_warnings(X, class_prior)
        return joint.decide(self.loss if loss is None else loss, reject_cost)

    def predict_interval(self, X: Any, prob: float = 0.9) -> NDArray[np.float64]:
        """Equal-tailed credible intervals of P(class | row, θ), of shape (row, class, 2): lower, then upper."""
        if not 0 < prob < 1:
            raise PplbayesError(f"prob must lie between 0 and 1, not {prob!r}.")
        fit = self._posterior("predict_interval")
        return prediction.probability_interval(fit, self._rows(X), self._fixed_prior(), prob)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """log p(row) in the user's units, over the cells that are present. Low values mark rows unlike any class."""
        return self.predict_joint(X).log_evidence

    def sample(
        self, n: int = 1, random_state: int | np.random.RandomState | None = None
    ) -> tuple[Any, NDArray[Any]]:
        """``n`` independent rows and their labels from the fitted model; by default with the fit's own seed."""
        check_is_fitted(self)
        if not isinstance(n, int | np.integer) or n < 1:
            raise PplbayesError(f"n must be a whole number of at least 1, not {n!r}.")
        rng = np.random.default_rng(self.fit_.seed if random_state is None else _as_seed(random_state))
        y = rng.choice(len(self.classes_), size=n, p=self._prior(self._fixed_prior()))
        values = prediction.simulate(self.fit_, y, rng)
        return pd.DataFrame(values, columns=list(self.columns_)) if self._named else values, self.classes_[y]

    def loo(self, X: Any, y: Any, sample_weight: Any = None) -> LeaveOneOut:
        """Each training row's density and class probabilities had it been left out: exact, or by PSIS."""
        fit = self._posterior("loo")
        return leave_one_out(fit, self._labelled(X, y, sample_weight), self._fixed_prior())

    @property
    def params_(self) -> "xr.Dataset":
        """A plug-in fit's parameters, without those that maximum likelihood cannot identify."""
        check_is_fitted(self)
        if self.fit_.method == "posterior":
            raise AttributeError("A posterior fit has no single params_: see to_arviz().posterior.")
        parameters = prediction.describe(self.fit_.family, self.fit_.stack).isel(sample=0, drop=True)
        return parameters.drop_vars(self.fit_.unidentified, errors="ignore")

    def to_arviz(self, X: Any = None, y: Any = None) -> "xr.DataTree":
        """The posterior for ArviZ. Given rows and labels, also ``log_likelihood`` and ``posterior_predictive``."""
        from pplbayes.inference.datatree import to_datatree

        fit = self._posterior("to_arviz")
        if (X is None) != (y is None):
            raise DataError("Give both X and y, or neither.")
        return to_datatree(fit, None if X is None else self._labelled(X, y), self._fixed_prior())

    def to_pymc(self, X: Any, y: Any) -> "pm.Model":
        """The PyMC model of these rows, on the scale that the model sees."""
        from pplbayes.families.derived import derive

        data = self._labelled(X, y)
        return derive(self.fit_.family).to_pymc(self.fit_.family.definition, data)

    def save(self, path: str | PathLike[str], include_data: bool = False) -> None:
        """Write the fit as netCDF, with no code in it, and no training rows unless ``include_data``."""
        from pplbayes import storage

        check_is_fitted(self)
        fit = self.fit_ if include_data else replace(self.fit_, training=None)
        loss = None if self.loss is None else as_loss(self.loss, self.classes_)
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else fit.seed
        saved = storage.Saved(
            fit,
            self.model_,
            self._method,
            self._fixed_prior(),
            loss,
            int(seed),
            self._named,
            self.label_name_,
        )
        storage.write(path, saved)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _adopt(self, fit: Fit, model: Family, named: bool, label_name: str | None) -> None:
        self.fit_, self.model_, self.label_name_ = fit, model, label_name
        self.classes_, self.columns_ = fit.family.classes, fit.family.columns
        self.n_features_in_ = len(self.columns_)
        self.diagnostics_ = list(fit.findings)
        self._method, self._named = as_inference(self.inference), named
        vars(self).pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(self.columns_, dtype=object)

    def _rows(self, X: Any) -> Table:
        check_is_fitted(self)
        rows = as_table(X, self.columns_ if self._named else None)
        if len(rows.columns) != self.n_features_in_:
            raise DataError(
                f"X has {len(rows.columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return rows

    def _labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
        return as_labelled(self._rows(X), y, sample_weight, self.classes_)

    def _posterior(self, purpose: str) -> Fit:
        check_is_fitted(self)
        if self.fit_.method != "posterior":
            raise PplbayesError(f'{purpose} needs a posterior: fit with inference="posterior".')
        return self.fit_

    def _fixed_prior(self, class_prior: Any = None) -> NDArray[np.float64] | None:
        chosen = self.class_prior if class_prior is None else class_prior
        return None if chosen is None else as_class_prior(chosen, self.classes_)

    def _prior(self, fixed: NDArray[np.float64] | None) -> NDArray[np.float64]:
        concentration = self.fit_.class_concentration
        return concentration / concentration.sum() if fixed is None else fixed

    def _joint_with_warnings(self, X: Any, class_prior: Any = None) -> Joint:
        joint = self.predict_joint(X, class_prior=class_prior)
        flags = {"impossible": joint.impossible, **joint.flags}
        warn(
            Finding(
                kind, "warning", f"{rows.sum()} of {len(rows)} rows {FLAGS[kind]}.", "decide() flags them."
            )
            for kind, rows in flags.items()
            if rows.any()
        )
        return joint


def load(
    path: str | PathLike[str], model: Family | None = None, data: tuple[Any, ...] | None = None
) -> BayesClassifier:
    """Read a saved classifier. Nothing in the file is run.

    A fit of your own family needs that family as ``model``, and is refused if its densities have changed.
    A fit whose predictive needs its training rows, and was saved without them, takes them as
    ``data=(X, y)`` or ``(X, y, sample_weight)``.
    """
    from pplbayes import storage

    saved = storage.read(path, None if model is None else as_family(model))
    fit = saved.fit
    clf = BayesClassifier(
        saved.model,
        saved.inference,
        class_prior=saved.class_prior,
        loss=saved.loss,
        random_state=saved.random_state,
    )
    clf._adopt(fit, saved.model, saved.named, saved.label_name)
    if fit.needs_data and fit.training is None:
        if data is None:
            raise DataError(
                "This model corrects its predictions with its training rows, which the file does not hold. Give "
                "them with load(..., data=(X, y)) or --train, or save with include_data=True or --include-data."
            )
        training = clf._labelled(*data)
        fit.check_trained_on(training)
        clf.fit_ = replace(fit, training=training.take(np.arange(len(training))))
    return clf


def as_family(model: object) -> Family:
    if model is None:
        return Gaussian()
    if isinstance(model, Family):
        return model
    if isinstance(model, type) and issubclass(model, Family):
        raise PplbayesError(f"model must be an instance: write pb.{model.__name__}() with parentheses.")
    hint = "Decorate the function with @pb.family." if callable(model) else "Use pb.Gaussian() or @pb.family."
    raise PplbayesError(f"{model!r} is not a family of class-conditional models. {hint}")


def _as_seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
