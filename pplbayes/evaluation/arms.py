"""The arms of a comparison: each model under each inference method, and any other classifier once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.pipeline import Pipeline

from pplbayes.classifier import BayesClassifier
from pplbayes.errors import PplbayesError
from pplbayes.evaluation.baselines import baseline_models
from pplbayes.families.base import Family
from pplbayes.families.gaussian import Gaussian
from pplbayes.inference import as_inference
from pplbayes.report.wording import SKLEARN, arm_name

type Key = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Arm:
    """One row of the table. ``method`` is "ml", "mode", "posterior" or "sklearn"."""

    model: str
    inference: str
    method: str
    estimator: Any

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
    def predictive(self) -> bool:
        return self.method == "posterior"

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")


def as_arms(models: Any, inference: Any, baselines: bool, seed: int) -> list[Arm]:
    methods = _named_methods(inference)
    named = _named_models(Gaussian() if models is None else models)
    if baselines:
        named += baseline_models().items()
    arms = []
    for name, (_, model) in zip(_numbered(name for name, _ in named), named, strict=True):
        if isinstance(model, Family):
            for label, method in methods.items():
                arms.append(Arm(name, label, method.name, BayesClassifier(model, method, random_state=seed)))
        else:
            own = as_inference(model.inference).name if isinstance(model, BayesClassifier) else SKLEARN
            arms.append(Arm(name, own, own, _seeded(model, seed)))
    return arms


def rule_pairs(arms: list[Arm]) -> list[tuple[Arm, Arm]]:
    """Each model's (plug-in, predictive) pairs."""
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
