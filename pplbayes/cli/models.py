"""``--model`` and ``--inference`` as the library's objects."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pplbayes as pb
from pplbayes.cli.mistakes import MODEL_MODULE
from pplbayes.data.spelling import suggestion
from pplbayes.errors import ModelError, PplbayesError, listing
from pplbayes.families.base import Family
from pplbayes.inference.methods import METHODS

_COVARIANCES: dict[str, Any] = {
    "gaussian": "full",
    "gaussian-tied": "tied",
    "gaussian-diagonal": "diagonal",
    "gaussian-spherical": "spherical",
}


def model_file(spec: str | None) -> Path | None:
    """The file that ``FILE.py`` or ``FILE.py:FUNCTION`` names."""
    for candidate in (spec, spec.rpartition(":")[0]) if spec else ():
        if candidate.endswith(".py"):
            return Path(candidate)
    return None


def load_models(specs: Sequence[str]) -> dict[str, Family]:
    """Each model under its short name, or under what was typed where short names clash."""
    loaded = {spec: load_model(spec) for spec in specs}
    names = [family.name if model_file(spec) else spec.lower() for spec, family in loaded.items()]
    return {
        name if names.count(name) == 1 else spec: family
        for name, (spec, family) in zip(names, loaded.items(), strict=True)
    }


def load_model(spec: str) -> Family:
    path = model_file(spec)
    if path is not None:
        return _from_file(path, "" if spec.endswith(".py") else spec.rpartition(":")[2])
    if spec.lower() not in _COVARIANCES:
        raise ModelError(
            f"There is no model {spec!r}. Choose {listing(_COVARIANCES)}, or give a file as FILE.py or "
            f"FILE.py:FUNCTION.{suggestion(spec, _COVARIANCES)}"
        )
    return pb.Gaussian(covariance=_COVARIANCES[spec.lower()])


def _from_file(path: Path, function: str) -> Family:
    if not path.is_file():
        raise ModelError(f"There is no model file {path}.")
    sys.path.append(str(path.resolve().parent))  # lets the file import its neighbours
    try:
        names = runpy.run_path(str(path.resolve()), run_name=MODEL_MODULE)
    except SyntaxError as error:
        raise ModelError(f"{Path(error.filename or path).name}, line {error.lineno}: {error.msg}.") from None
    except SystemExit:
        raise ModelError(
            f"{path} exits when it is loaded. Put that under `if __name__ == '__main__':`."
        ) from None
    families = {name: value for name, value in names.items() if isinstance(value, Family)}
    if function in families:
        return families[function]
    if not families or function in names:
        what = repr(function) if function in names else "its function"
        raise ModelError(f"No model was found in {path}. Put @pb.family on the line above {what}.")
    if function:
        raise ModelError(f"{path} has no model {function!r}; it has {listing(families)}.")
    if len(families) > 1:
        raise ModelError(
            f"{path} has several models: {listing(families)}. Choose one, as in {path}:{next(iter(families))}"
        )
    return next(iter(families.values()))


def inference_methods(names: Sequence[str], **sampling: Any) -> list[Any]:
    """The methods named, with the ``sampling`` options that were given applied to the posterior."""
    given = {name: value for name, value in sampling.items() if value is not None}
    wanted = dict.fromkeys(name.lower() for name in names)
    for name in [name for name in wanted if name not in METHODS]:
        hint = {"map": " MAP names the decision rule; to plug in the posterior mode, use mode."}.get(name)
        if name in ("nuts", "laplace", "advi"):
            hint = f" For that sampler, use --inference posterior --sampler {name}."
        raise PplbayesError(
            f"--inference takes {listing(METHODS)}, not {name!r}.{hint or suggestion(name, METHODS)}"
        )
    if given and "posterior" not in wanted:
        raise PplbayesError(f"--{next(iter(given)).replace('_', '-')} applies only to --inference posterior.")
    return [pb.Posterior(**given) if name == "posterior" else METHODS[name]() for name in wanted]
