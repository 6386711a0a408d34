"""Saved models: versioned netCDF files that hold numbers and JSON, and never code."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes import __version__
from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.decision import Loss, as_loss
from pplbayes.errors import PplbayesError, StorageError
from pplbayes.families import catalogue
from pplbayes.families.base import Family
from pplbayes.findings import Finding
from pplbayes.inference.fit import Convergence, Fit
from pplbayes.inference.methods import METHODS, Inference

FORMAT_VERSION = 1

type Arrays = dict[str, NDArray[Any]]

_FIT_FIELDS = ("route", "conjugate", "method", "digest", "seed", "chains", "draws", "needs_data")


@dataclass(frozen=True)
class Saved:
    """A fit, and the classifier's settings. ``named`` says whether the columns' names are the user's."""

    fit: Fit
    model: Family
    inference: Inference
    class_prior: NDArray[np.float64] | None
    loss: Loss | None
    random_state: int
    named: bool
    label_name: str | None


@contextmanager
def atomic_path(path: str | PathLike[str]) -> Iterator[Path]:
    """A temporary path beside ``path``, which replaces it only if the block succeeds."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        temporary.touch()
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o777 | 0o600)
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def write(path: str | PathLike[str], saved: Saved) -> None:
    fit, family = saved.fit, saved.fit.family
    header = {
        **{name: getattr(fit, name) for name in _FIT_FIELDS},
        "columns": family.columns,
        "classes": _plain_labels(family.classes),
        "label_type": family.classes.dtype.str,
        "label_name": saved.label_name,
        "named": saved.named,
        "model": catalogue.describe(saved.model),
        "inference": asdict(saved.inference),
        "class_prior": saved.class_prior,
        "actions": None if saved.loss is None else _plain_labels(saved.loss.actions),
        "reject_cost": None if saved.loss is None else saved.loss.reject_cost,
        "random_state": saved.random_state,
        "findings": [asdict(finding) for finding in fit.findings],
        "convergence": fit.convergence and asdict(fit.convergence),
        "unidentified": fit.unidentified,
    }
    groups: dict[str, Mapping[str, Any]] = {
        "stack": fit.stack,
        "sample_stats": fit.sample_stats,
        "family": family.state(),
        "scaling": vars(family.scaling),
        "fit": {
            "counts": fit.counts,
            "term_blocks": fit.term_blocks,
            "costs": saved.loss and saved.loss.costs,
        },
        "signature": catalogue.signature(saved.model, family, fit.stack, uses_prior=fit.method != "ml"),
    }
    if (rows := fit.training) is not None:
        groups["training"] = {"x": rows.rows.values, "y": rows.y, "weights": rows.weights}
    with atomic_path(path) as temporary, h5netcdf.File(temporary, "w") as file:
        file.attrs["pplbayes_format"], file.attrs["pplbayes_version"] = FORMAT_VERSION, __version__
        file.attrs["header"] = json.dumps(header, default=lambda value: value.tolist())
        for name, arrays in groups.items():
            _write_group(file.create_group(name), arrays)


def read_header(path: str | PathLike[str]) -> dict[str, Any]:
    """What a file says of itself, such as its ``columns``, ``classes``, ``label_name`` and ``needs_data``."""
    with _opened(path) as file:
        return {**json.loads(file.attrs["header"]), "has_data": "training" in file.groups}


def read(path: str | PathLike[str], model: Family | None) -> Saved:
    with _opened(path) as file:
        header = json.loads(file.attrs["header"])
        groups = {name: _read_group(group) for name, group in file.groups.items()}
        model = catalogue.rebuild(header["model"], model)
        columns, classes = tuple(header["columns"]), np.array(header["classes"], dtype=header["label_type"])
        family = model.restore(columns, classes, Scaling(**groups["scaling"]), groups["family"])
        rows = groups.get("training")
        fit = Fit(
            **{name: header[name] for name in _FIT_FIELDS},
            family=family,
            stack=groups["stack"],
            sample_stats=groups["sample_stats"],
            counts=groups["fit"]["counts"],
            term_blocks=groups["fit"].get("term_blocks"),
            findings=tuple(Finding(**finding) for finding in header["findings"]),
            convergence=header["convergence"] and Convergence(**header["convergence"]),
            unidentified=tuple(header["unidentified"]),
            training=None
            if rows is None
            else Labelled(Table(rows["x"], columns), rows["y"], rows["weights"], classes),
        )
        prior = header["class_prior"]
        saved = Saved(
            fit,
            model,
            METHODS[fit.method](**header["inference"]),
            None if prior is None else np.array(prior),
            _loss(header, groups["fit"].get("costs"), classes),
            header["random_state"],
            header["named"],
            header["label_name"],
        )
    catalogue.check_signature(model, family, fit.stack, groups["signature"])
    return saved


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[h5netcdf.File]:
    if not Path(path).is_file():
        raise StorageError(f"There is no file {path}.")
    try:
        with h5netcdf.File(path, "r") as file:
            version = int(file.attrs["pplbayes_format"])
            if version > FORMAT_VERSION:
                raise StorageError(
                    f"{path} was saved by pplbayes {file.attrs['pplbayes_version']} in format {version}, and this "
                    f"release reads formats up to {FORMAT_VERSION}. Upgrade pplbayes."
                )
            yield file
    except PplbayesError:
        raise
    except (OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise StorageError(
            f"{path} is not a pplbayes model, or is damaged or cut short ({error})."
        ) from error


def _write_group(group: h5netcdf.Group, arrays: Mapping[str, Any]) -> None:
    for name, value in arrays.items():
        if value is None:
            continue
        array = np.asarray(value)
        dims = tuple(f"{name}_dim_{axis}" for axis in range(array.ndim))
        group.dimensions.update(zip(dims, array.shape, strict=True))
        stored = array.astype(np.int8) if array.dtype == bool else array
        # The checksum turns a damaged number into an error instead of a wrong prediction.
        variable = group.create_variable(name, dims, data=stored, fletcher32=bool(array.ndim and array.size))
        variable.attrs["numpy_type"] = array.dtype.name


def _read_group(group: h5netcdf.Group) -> Arrays:
    return {
        name: np.asarray(variable[...], variable.attrs["numpy_type"])
        for name, variable in group.variables.items()
    }


def _plain_labels(labels: NDArray[Any]) -> list[Any]:
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if labels.dtype.kind == "M":
        return labels.astype(str).tolist()
    if not all(isinstance(label, str | int | float) for label in plain):
        raise StorageError(
            "Only labels that are text, numbers, booleans or dates can be saved. Convert y with str."
        )
    return plain


def _loss(header: dict[str, Any], costs: NDArray[np.float64] | None, classes: NDArray[Any]) -> Loss | None:
    if costs is None:
        return None
    actions = header["actions"]
    like = as_loss(pd.DataFrame(np.zeros(costs.shape[-2:]), index=classes, columns=actions), classes)
    return Loss(costs, classes, like.actions, header["reject_cost"])
