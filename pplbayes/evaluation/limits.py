"""How small the error could be if each model were true."""

from typing import TYPE_CHECKING, Any

from pplbayes.errors import PplbayesError
from pplbayes.evaluation.arms import Key

if TYPE_CHECKING:
    from pplbayes.evaluation.comparison import Comparison

_PREFERRED = ("posterior", "mode", "ml", "discriminative")


def limits_by_model(result: "Comparison") -> dict[Key, Any]:
    """One arm speaks for each model: the one whose densities overfit least."""
    from pplbayes.theory import model_limits

    arms = [result.find(key) for key in result.classifiers]
    limits: dict[Key, Any] = {}
    for model in result.families:
        arm = min((arm for arm in arms if arm.model == model), key=lambda arm: _PREFERRED.index(arm.method))
        if arm.method == "discriminative":
            limits[arm.key] = "Its densities were trained to decide, not to describe the rows."
            continue
        try:
            limits[arm.key] = model_limits(result.classifiers[arm.key].fit_, result.class_prior)
        except PplbayesError as error:
            limits[arm.key] = str(error)
    return limits
