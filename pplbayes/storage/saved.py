"""A whole classifier in a file."""

from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.decision import Loss, as_loss
from pplbayes.errors import StorageError
from pplbayes.families import catalogue
from pplbayes.families.base import Family
from pplbayes.inference.ensemble.weighing import Ensemble
from pplbayes.inference.fit import Fit
from pplbayes.inference.methods import METHODS, Inference
from pplbayes.storage import netcdf
from pplbayes.storage.ensembles import read_ensemble, write_ensemble
from pplbayes.storage.fits import read_fit, write_fit


@dataclass(frozen=True)
class Saved:
    """A fit, and the classifier's settings. ``named`` says whether the columns' names are the user's.

    With an ``ensemble``, the fit and model are its first member's.
    """

    fit: Fit
    model: Family
    inference: Inference
    class_prior: NDArray[np.float64] | None
    loss: Loss | None
    random_state: int
    named: bool
    label_name: str | None
    ensemble: Ensemble | None = None


def write(path: str | PathLike[str], saved: Saved, include_data: bool) -> None:
    fit, loss = saved.fit, saved.loss
    header = {
        "columns": fit.family.columns,
        "categories": fit.categories,
        "classes": _plain_labels(fit.family.classes),
        "label_type": fit.family.classes.dtype.str,
        "label_name": saved.label_name,
        "named": saved.named,
        "calibrated": fit.calibration is not None,
        "needs_data": fit.needs_data,
        "has_data": fit.needs_data and include_data,
        "method": saved.inference.name,
        "inference": asdict(saved.inference),
        "class_prior": saved.class_prior,
        "actions": loss and _plain_labels(loss.actions),
        "reject_cost": loss and loss.reject_cost,
        "random_state": saved.random_state,
    }
    with netcdf.created(path) as file:
        netcdf.write_header(file, header)
        netcdf.write_arrays(file, {"costs": loss and loss.costs})
        if saved.ensemble is None:
            write_fit(file.create_group("fit"), fit, saved.model, include_data)
        else:
            write_ensemble(file.create_group("ensemble"), saved.ensemble)


def read_header(path: str | PathLike[str]) -> dict[str, Any]:
    """What a file says of itself, such as its ``columns``, ``classes``, ``label_name`` and ``needs_data``."""
    with netcdf.opened(path) as file:
        return netcdf.header_of(file)


def read(path: str | PathLike[str], models: list[Family]) -> Saved:
    with netcdf.opened(path) as file:
        header, given = netcdf.header_of(file), catalogue.Given(models)
        classes, prior = np.array(header["classes"], dtype=header["label_type"]), header["class_prior"]
        ensemble = read_ensemble(file["ensemble"], classes) if "ensemble" in file.groups else None
        if ensemble is None:
            fit, model = read_fit(file["fit"], classes, given)
        else:
            fit, model = ensemble.members[0].fit, ensemble.members[0].model
        given.check_all_used(model)
        return Saved(
            fit,
            model,
            METHODS[header["method"]](**header["inference"]),
            None if prior is None else np.array(prior),
            _loss(header, netcdf.read_arrays(file).get("costs"), classes),
            header["random_state"],
            header["named"],
            header["label_name"],
            ensemble,
        )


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
