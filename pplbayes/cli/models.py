"""``--model``, ``--column`` and ``--inference`` as the library's objects."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pplbayes as pb
from pplbayes.cli import console
from pplbayes.cli.mistakes import MODEL_MODULE
from pplbayes.cli.names import AUTO, FAMILIES
from pplbayes.data.labelled import Labelled
from pplbayes.data.spelling import suggestion
from pplbayes.errors import ModelError, PplbayesError, listing
from pplbayes.families.base import Family
from pplbayes.families.layout import for_table
from pplbayes.inference.methods import METHODS


def model_file(spec: str | None) -> Path | None:
    """The file that ``FILE.py`` or ``FILE.py:FUNCTION`` names."""
    for candidate in (spec, spec.rpartition(":")[0]) if spec else ():
        if candidate.endswith(".py"):
            return Path(candidate)
    return None


def split_assignment(text: str) -> tuple[str, str]:
    """The columns and the model of one ``--column``."""
    names, _, spec = (part.strip() for part in text.rpartition("="))
    if not names or not spec:
        raise PplbayesError(f"--column takes COL=FAMILY, as in visits=poisson, not {text!r}.")
    if spec.lower() in (AUTO, "columns"):
        raise PplbayesError(f"--column {text} must name one family, and {spec} is a choice among several.")
    return names, spec


def model_files(specs: Sequence[str], assignments: Sequence[str] | None = None) -> list[str]:
    """Those of the ``--model`` and ``--column`` options that name a file."""
    every = [*specs, *(split_assignment(text)[1] for text in assignments or ())]
    return list(dict.fromkeys(filter(model_file, every)))


def load_models(
    specs: Sequence[str], assigned: Mapping[tuple[str, ...], str], data: Labelled, seed: int
) -> dict[str, Any]:
    """Each model, laid over the table's columns, by its short name or by what was typed where those clash.

    Without ``specs`` the table decides. ``assigned`` columns keep their own family in every model but auto.
    """
    manual = [spec for spec in specs if spec.lower() != AUTO]
    if len(manual) < len(specs) and any(spec.lower() != "categorical" for spec in assigned.values()):
        message = "--model auto chooses its own families, and heeds only --column COL=categorical."
        if not manual:
            raise PplbayesError(f"{message} Leave out one of the options.")
        console.note(message)
    loaded = {spec: load_family(spec) for spec in dict.fromkeys([*manual, *assigned.values()])}
    own = {names: loaded[spec] for names, spec in assigned.items()}
    if not specs:
        default = for_table(None, data, own)
        return {default.name: default}
    names = {spec: loaded[spec].name if model_file(spec) else spec.lower() for spec in specs}
    return {
        name if list(names.values()).count(name) == 1 else spec: for_table(loaded[spec], data, own)
        if spec in loaded
        else pb.AutoClassifier(random_state=seed)
        for spec, name in names.items()
    }


def load_family(spec: str) -> Family:
    path = model_file(spec)
    if path is not None:
        return _from_file(path, "" if spec.endswith(".py") else spec.rpartition(":")[2])
    if spec.lower() not in FAMILIES:
        raise ModelError(
            f"There is no model {spec!r}.{suggestion(spec, [AUTO, *FAMILIES])} Choose "
            f"{', '.join([AUTO, *FAMILIES])}, or give a file as FILE.py or FILE.py:FUNCTION."
        )
    name, settings = FAMILIES[spec.lower()]
    return getattr(pb, name)(**settings)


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


def inference_methods(names: Sequence[str], **options: Any) -> list[Any]:
    """The methods named, each with those of the ``options`` that were given and that it has."""
    given = {name: value for name, value in options.items() if value is not None}
    wanted = dict.fromkeys(name.lower() for name in names)
    for name in [name for name in wanted if name not in METHODS]:
        hint = {"map": " MAP names the decision rule; to plug in the posterior mode, use mode."}.get(name)
        if name in ("nuts", "laplace", "advi"):
            hint = f" For that sampler, use --inference posterior --sampler {name}."
        raise PplbayesError(
            f"--inference takes {listing(METHODS)}, not {name!r}.{hint or suggestion(name, METHODS)}"
        )
    takes = {name: {field.name for field in fields(method)} for name, method in METHODS.items()}
    for option in given:
        able = [name for name in METHODS if option in takes[name]]
        if wanted.keys().isdisjoint(able):
            raise PplbayesError(
                f"--{option.replace('_', '-')} applies only to --inference {' or '.join(able)}."
            )
    return [METHODS[name](**{key: given[key] for key in given.keys() & takes[name]}) for name in wanted]


def refuse_for_auto(specs: Sequence[str], **options: Any) -> None:
    """An option that nothing would read must not pass in silence."""
    if specs and all(spec.lower() == AUTO for spec in specs):
        for option in (name for name, value in options.items() if value):
            raise PplbayesError(
                "--model auto chooses its inference and calibrates by itself. "
                f"Leave out --{option.replace('_', '-')}."
            )
