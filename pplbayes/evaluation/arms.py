"""The arms of a comparison: each model under each inference method, and any other classifier once."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.pipeline import Pipeline

from pplbayes.classifier import BayesClassifier
from pplbayes.classifier.rules import JointClassifier
from pplbayes.data.labelled import Labelled
from pplbayes.data.suspects import unlike_categories
from pplbayes.errors import PplbayesError
from pplbayes.evaluation.baselines import TunedLogistic, baseline_models
from pplbayes.families.base import Family
from pplbayes.families.columns import Columns, default_family
from pplbayes.families.layout import for_table, spelled_out
from pplbayes.findings import Finding
from pplbayes.inference import as_inference
from pplbayes.report.wording import AUTO, SKLEARN, WHOLE, arm_name

type Key = tuple[str, str]

DISCRETE = ("bernoulli", "categorical", "multinomial", "poisson")  # families that give masses, not densities


@dataclass(frozen=True, eq=False)
class Arm:
    """One row of the table. ``method`` is an inference method's name, "auto" or "sklearn".

    A calibrated twin names the model that it ``calibrates``. ``loss`` is the comparison's, if it has one.
    """

    model: str
    inference: str
    method: str
    estimator: Any
    calibrates: str | None = None
    loss: pd.DataFrame | None = None

    @property
    def key(self) -> Key:
        return self.model, self.inference

    @property
    def name(self) -> str:
        return arm_name(*self.key)

    @property
    def generative(self) -> bool:
        return self.method != SKLEARN

    @property
    def has_family(self) -> bool:
        return self.method not in WHOLE

    @property
    def reads_tables(self) -> bool:
        return self.generative or isinstance(self.estimator, TunedLogistic)

    @property
    def calibrated(self) -> bool:
        return self.method == AUTO or (self.has_family and bool(self.estimator.calibrate))

    @property
    def learns_from_classes(self) -> bool:
        """Whether the fit itself, not only its predictions, can depend on the class prior and the loss."""
        return self.method == "discriminative" or self.calibrated

    @property
    def predictive(self) -> bool:
        return self.method == "posterior"

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")


def needs_table(models: Any) -> bool:
    """Whether any of the models is this package's, and so cannot take whatever a pipeline can."""
    return models is None or any(
        isinstance(model, Family | JointClassifier) for _, model in _named_models(models)
    )


def as_arms(
    models: Any, inference: Any, data: Labelled | None, *, calibrate: bool, baselines: bool, seed: int
) -> tuple[list[Arm], list[Finding]]:
    """The arms, each column's family fixed on all training rows, and what to know about that choice."""
    methods, findings = _named_methods(inference), []
    named = _named_models(default_family(data.rows) if models is None and data else models)
    if baselines:
        named += baseline_models(tuple(unlike_categories(data.rows)) if data else ()).items()

    def fixed(family: Family) -> Family:
        if data and isinstance(family, Columns):
            with suppress(PplbayesError):  # the arm fails with this message in its first fold
                family, found = spelled_out(family, data.rows)
                findings.extend(found)
        return family

    arms: list[Arm] = []
    for name, (_, model) in zip(_numbered(name for name, _ in named), named, strict=True):
        if isinstance(model, Family) and data:
            family = fixed(for_table(model, data))
            own = [
                Arm(name, label, method.name, BayesClassifier(family, method, random_state=seed))
                for label, method in methods.items()
            ]
        elif isinstance(model, BayesClassifier) and data:
            method, family = as_inference(model.inference).name, model.model or default_family(data.rows)
            own = [Arm(name, method, method, _seeded(model, seed).set_params(model=fixed(family)))]
        else:
            method = AUTO if isinstance(model, JointClassifier) else SKLEARN
            own = [Arm(name, method, method, _seeded(model, seed))]
        arms += own + [_calibrated(arm) for arm in own if calibrate and arm.has_family and not arm.calibrated]
    if len({arm.key for arm in arms}) < len(arms):
        raise PplbayesError(
            'calibrate=True names its arms "calibrated ...", as one of the models is. Rename it.'
        )
    return arms, list(dict.fromkeys(findings))


def _calibrated(arm: Arm) -> Arm:
    estimator = clone(arm.estimator).set_params(calibrate=True)
    return replace(arm, model=f"calibrated {arm.model}", estimator=estimator, calibrates=arm.model)


def calibration_pairs(arms: list[Arm]) -> list[tuple[Arm, Arm]]:
    """Each (plain, calibrated) pair of twins."""
    return [
        (plain, twin) for twin in arms for plain in arms if plain.key == (twin.calibrates, twin.inference)
    ]


def rule_pairs(arms: list[Arm]) -> list[tuple[Arm, Arm]]:
    """Each model's (plug-in, predictive) pairs; calibrated twins would only repeat them."""
    arms = [arm for arm in arms if arm.calibrates is None]
    return [
        (plug_in, predictive)
        for predictive in arms
        for plug_in in arms
        if predictive.predictive and plug_in.model == predictive.model and not plug_in.predictive
    ]


def _named_models(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        named = [(str(name), _checked(model)) for name, model in models.items()]
    else:
        listed = [_checked(model) for model in (models if isinstance(models, list | tuple) else [models])]
        named = [(_default_name(model), model) for model in listed]
    if not named:
        raise PplbayesError("models is empty. Give at least one, such as pb.Gaussian().")
    return named


def _checked(model: Any) -> Any:
    if isinstance(model, type):
        raise PplbayesError(f"{model.__name__} is a class. Pass an instance of it: {model.__name__}().")
    if isinstance(model, Family):
        return model
    if not (isinstance(model, BaseEstimator) and hasattr(model, "fit") and hasattr(model, "predict")):
        advice = " Put @pb.family above a function that declares a PyMC model." if callable(model) else ""
        raise PplbayesError(
            f"{model!r} is not a model. Give a family such as pb.Gaussian(), or a scikit-learn "
            f"classifier.{advice}"
        )
    if is_regressor(model):
        raise PplbayesError(f"{type(model).__name__} is a regressor. Only classifiers can be compared.")
    return model


def _default_name(model: Any) -> str:
    if isinstance(model, Pipeline):
        return _default_name(model[-1])
    if isinstance(model, BayesClassifier) and isinstance(model.model, Family):
        return model.model.name
    if isinstance(model, JointClassifier) and not isinstance(model, BayesClassifier):
        return AUTO
    return model.name if isinstance(model, Family) else type(model).__name__


def _named_methods(inference: Any) -> dict[str, Any]:
    """Methods of one kind are told apart by the options in which they differ."""
    if isinstance(inference, Mapping):
        methods = {str(name): as_inference(method) for name, method in inference.items()}
    else:
        several = isinstance(inference, Iterable) and not isinstance(inference, str)
        listed = [as_inference(method) for method in (inference if several else [inference])]
        methods = {_method_label(method, listed): method for method in listed}
    if not methods:
        raise PplbayesError('inference is empty. Give some of "ml", "mode" and "posterior".')
    return methods


def _method_label(method: Any, methods: list[Any]) -> str:
    rivals = [vars(other) for other in methods if other.name == method.name]
    defaults = vars(type(method)())
    options = [
        value if isinstance(value, str) else f"{option}={value}"
        for option, value in vars(method).items()
        if value != defaults[option] and any(rival[option] != value for rival in rivals)
    ]
    return ", ".join([method.name, *options])


def _numbered(names: Iterable[str]) -> list[str]:
    unique: list[str] = []
    for name in names:
        candidates = (name if number == 1 else f"{name} {number}" for number in count(1))
        unique.append(next(candidate for candidate in candidates if candidate not in unique))
    return unique


def _seeded(model: Any, seed: int) -> Any:
    """A copy in which every seed that was left open, at any depth, is the comparison's."""
    open_seeds = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(model).set_params(**dict.fromkeys(open_seeds, seed))
