"""The classifier of one family and one inference method."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pplbayes.classifier.rules import JointClassifier, name_of
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import Labelled, as_labelled, encode_labels
from pplbayes.data.seeds import as_seed
from pplbayes.data.table import Table
from pplbayes.decision.evidence import weights_of_evidence
from pplbayes.errors import DataError, FitError, PplbayesError, listing
from pplbayes.families.base import Family
from pplbayes.families.columns import ResolvedColumns, default_family
from pplbayes.findings import warn
from pplbayes.inference import Inference, as_inference, factors, incremental, prediction
from pplbayes.inference.calibration import applying
from pplbayes.inference.fit import Fit
from pplbayes.inference.fitting import fit_family
from pplbayes.inference.loo import LeaveOneOut

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from pplbayes.theory import Estimate, Problem

_NO_CALIBRATED_BATCHES = (
    "partial_fit cannot calibrate, which needs all the rows at once. Call fit on them, or set calibrate=False "
    "and start again."
)


class BayesClassifier(JointClassifier):
    """A classifier from class-conditional densities: P(class | x) ∝ E[P(class | θ) p(x | class, θ)].

    Parameters
    ----------
    model
        A built-in family, or a function decorated with ``@pb.family``. By default ``pb.Gaussian()`` for
        numbers, ``pb.Columns()`` for a table with categories, and ``pb.Multinomial()`` for a sparse matrix.
    inference
        ``"ml"`` or ``"mode"`` plug in one θ; ``"posterior"`` averages the density over θ's posterior.
        ``"discriminative"`` trains θ on the classes. ``pb.ML``, ``pb.PosteriorMode``, ``pb.Posterior`` and
        ``pb.Discriminative`` hold their options.
    class_prior
        A mapping, or an array in ``classes_`` order. By default the class frequencies (plug-in) or their
        Dirichlet posterior. Like ``loss``, it can be changed with ``set_params`` without refitting.
    loss
        Costs with the true class as the row and the action as the column: a DataFrame, an array, or
        ``{(true, action): cost}``.
    calibrate
        Repair the overconfidence of a wrong model: multiply the log densities by a weight, or under
        ``pb.Columns`` one for each factor, fitted on held-out rows together with the smoothing.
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
        calibrate: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.inference = inference
        self.class_prior = class_prior
        self.loss = loss
        self.calibrate = calibrate
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows ``X`` (NaN marks a missing cell) and labels ``y``. A weight of 3 counts a row three times."""
        method, data = as_inference(self.inference), as_labelled(as_table(X), y, sample_weight)
        model = default_family(data.rows) if self.model is None else clone(as_family(self.model))
        prior, loss = self._settings(data.classes)
        if not isinstance(self.calibrate, bool | np.bool_):
            raise PplbayesError(f"calibrate must be True or False, not {self.calibrate!r}.")
        fit = fit_family(
            model, data, method, as_seed(self.random_state), prior, loss, calibrate=self.calibrate
        )
        self._adopt(fit, model, method, data.rows.named, name_of(y))
        warn(self.diagnostics_)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows to a family with sufficient statistics; ``classes`` lists those still to come.

        The first batch, or an earlier ``fit``, fixes a prior that is tuned from the data. With the prior given,
        any batching ends at the one-shot result.
        """
        if self.calibrate or (hasattr(self, "fit_") and self.fit_.calibration):
            raise FitError(_NO_CALIBRATED_BATCHES)
        method = as_inference(self.inference)
        listed = None if classes is None else encode_labels(np.asarray(classes))[1]
        if hasattr(self, "fit_"):
            if listed is not None and not np.array_equal(listed, self.classes_):
                raise DataError(f"classes is not the same as on the first call: {listing(self.classes_)}.")
            data = as_labelled(self._rows(X, extend=True), y, sample_weight, self.classes_)
            self._adopt(
                incremental.next_batch(self.fit_, data, method),
                self.model_,
                method,
                self._named,
                self.label_name_,
            )
        else:
            data = as_labelled(as_table(X), y, sample_weight, listed)
            model = default_family(data.rows) if self.model is None else clone(as_family(self.model))
            fit = incremental.first_batch(model, data, method, as_seed(self.random_state))
            self._adopt(fit, model, method, data.rows.named, name_of(y))
        warn(self.diagnostics_)
        return self

    def explain(self, X: Any, between: Any = None) -> pd.DataFrame:
        """Weights of evidence for one class against another, in nats. Each row sums to its log odds.

        The columns are ``"prior odds"`` and then each column, or each group that is modelled jointly. A model
        that does not factorise at all gives each column's evidence given the others, and ``"interactions"``
        for the rest. ``between=(a, b)`` weighs a against b. By default that is the second class against the
        first or, with more classes, each row's two most probable, which the index then names.
        """
        joint, rows = self._joint_with_warnings(X), self._rows(X)
        parts = factors.factor_densities(self.fit_, rows, joint.log_prior)
        if len(parts) == 1 and len(parts[0][0]) > 1:
            parts = factors.conditional_densities(self.fit_, rows, joint.log_prior) or parts
        named = {" + ".join(self.columns_[j] for j in own): values for own, values in parts}
        return weights_of_evidence(joint, named, between)

    def predict_interval(self, X: Any, prob: float = 0.9) -> NDArray[np.float64]:
        """Equal-tailed credible intervals of P(class | row, θ), of shape (row, class, 2): lower, then upper."""
        if not 0 < prob < 1:
            raise PplbayesError(f"prob must lie between 0 and 1, not {prob!r}.")
        fit = self._posterior("predict_interval")
        return prediction.probability_interval(
            fit, self._rows(X), self._fixed_prior(), prob, applying.log_density_draws
        )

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
        rng = np.random.default_rng(self.fit_.seed if random_state is None else as_seed(random_state))
        y = rng.choice(len(self.classes_), size=n, p=self._prior(self._fixed_prior()))
        values = prediction.simulate(self.fit_, y, rng)
        if not self._named and not self.fit_.categories:
            return values, self.classes_[y]
        frame = Table(values, self.columns_, categories=self.fit_.categories).to_frame()
        return frame if self._named else frame.to_numpy(), self.classes_[y]

    def loo(self, X: Any, y: Any, sample_weight: Any = None) -> LeaveOneOut:
        """Each training row's density and class probabilities had it been left out: exact, or by PSIS."""
        fit = self._posterior("loo")
        return applying.leave_one_out(fit, self._labelled(X, y, sample_weight), self._fixed_prior())

    @property
    def params_(self) -> "xr.Dataset":
        """A plug-in fit's parameters, without those that maximum likelihood cannot identify."""
        check_is_fitted(self)
        if self.fit_.method == "posterior":
            raise AttributeError("A posterior fit has no single params_: see to_arviz().posterior.")
        from pplbayes.inference.datatree import describe

        parameters = describe(self.fit_, [leaf.stack for _, leaf in self.fit_.leaves])
        return parameters.isel(sample=0, drop=True, missing_dims="ignore")

    @property
    def families_(self) -> pd.Series:
        """The name of each column's family, or ``"ignored"``."""
        check_is_fitted(self)
        family, names = self.fit_.family, np.full(len(self.columns_), self.model_.name, dtype=object)
        for part in family.parts if isinstance(family, ResolvedColumns) else ():
            names[part.positions] = part.model.name
        return pd.Series(np.where(family.scaling.used, names, "ignored"), self.columns_, name="family")

    @property
    def coef_(self) -> NDArray[np.float64]:
        """Where the rule is linear, ``X @ coef_.T + intercept_`` scores the classes, as in scikit-learn.

        With two classes there is one row: the log odds of the second.
        """
        return self._linear_rule()[0]

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """See ``coef_``. It includes the class prior."""
        return self._linear_rule()[1]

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
        from pplbayes.graph.export import to_pymc
        from pplbayes.inference.datatree import part_names

        data = self._labelled(X, y)
        parts = [
            (leaf.family.definition, derive(leaf.family).objectives(data.select(own)))
            for own, leaf in self.fit_.leaves
        ]
        return to_pymc(dict(zip(part_names(self.fit_), parts, strict=True)))

    def to_problem(self) -> "Problem":
        """The fitted densities (plug-in or predictive, before any calibration) as a ``pb.Problem``."""
        from pplbayes.theory import problem_of

        check_is_fitted(self)
        return problem_of(self.fit_, self._fixed_prior(), self.loss, named=self._named)

    def bayes_error(self, draws: int = 200) -> "Estimate":
        """The least error possible if the model holds. A posterior fit adds ``.draws`` and ``.interval()``."""
        from pplbayes.theory import bayes_error_of

        check_is_fitted(self)
        return bayes_error_of(self.fit_, self._fixed_prior(), draws)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.model is None or getattr(self.model, "reads_sparse", False)
        return tags

    def _log_density(
        self, rows: Table, log_prior: NDArray[np.float64], correct: bool
    ) -> tuple[Any, dict[str, Any]]:
        return applying.log_density(self.fit_, rows, log_prior, correct=correct)

    def _linear_rule(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        check_is_fitted(self)
        if (rule := factors.linear_rule(self.fit_)) is None:
            raise AttributeError(
                "This rule is not linear. Plug-in fits of pb.Bernoulli, pb.Multinomial, pb.Poisson and "
                'pb.Gaussian("tied") are, unless maximum likelihood made a weight infinite. '
                "explain() serves any model."
            )
        with np.errstate(divide="ignore"):
            weights, intercepts = rule[0], rule[1] + np.log(self._prior(self._fixed_prior()))
        return (np.diff(weights, axis=0), np.diff(intercepts)) if len(weights) == 2 else (weights, intercepts)

    def _labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
        return as_labelled(self._rows(X), y, sample_weight, self.classes_)

    def _posterior(self, purpose: str) -> Fit:
        check_is_fitted(self)
        if self.fit_.method != "posterior":
            raise PplbayesError(f'{purpose} needs a posterior: fit with inference="posterior".')
        return self.fit_


def as_family(model: object) -> Family:
    if isinstance(model, Family):
        return model
    if isinstance(model, type) and issubclass(model, Family):
        raise PplbayesError(f"model must be an instance: write pb.{model.__name__}() with parentheses.")
    hint = "Decorate the function with @pb.family." if callable(model) else "Use pb.Gaussian() or @pb.family."
    raise PplbayesError(f"{model!r} is not a family of class-conditional models. {hint}")
