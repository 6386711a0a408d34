"""One fit, with its parts, in one group of a file."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import h5netcdf
import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.families import catalogue
from pplbayes.families.base import Family, Resolved
from pplbayes.families.columns import Part, ResolvedColumns, product
from pplbayes.findings import Finding
from pplbayes.inference.calibration.record import Calibration
from pplbayes.inference.fit import Convergence, Fit
from pplbayes.storage import netcdf

_PLAIN_FIELDS = ("route", "conjugate", "method", "digest", "seed", "chains", "draws", "needs_data")


def write_fit(group: h5netcdf.Group, fit: Fit, model: Family, include_data: bool) -> None:
    family = fit.family
    header = {
        **{name: getattr(fit, name) for name in _PLAIN_FIELDS},
        "model": catalogue.encode(model),
        "columns": family.columns,
        "categories": fit.categories,
        "findings": [asdict(finding) for finding in fit.findings],
        "convergence": fit.convergence and asdict(fit.convergence),
        "unidentified": fit.unidentified,
        "calibration": fit.calibration and asdict(fit.calibration),
    }
    netcdf.write_arrays(group, {"counts": fit.counts, "term_blocks": fit.term_blocks})
    if isinstance(family, ResolvedColumns):
        header |= {"parts": [part.positions for part in family.parts], "choices": len(family.choices)}
        for index, (part, leaf) in enumerate(zip(family.parts, fit.parts, strict=True)):
            write_fit(group.create_group(f"part_{index}"), leaf, part.model, include_data)
    else:
        rows = fit.training if include_data else None
        arrays: dict[str, Mapping[str, Any] | None] = {
            "stack": fit.stack,
            "sample_stats": fit.sample_stats,
            "statistics": fit.statistics,
            "family": family.state(),
            "scaling": {field.name: getattr(family.scaling, field.name) for field in fields(Scaling)},
            "training": {"x": rows.rows.dense(), "y": rows.y, "weights": rows.weights} if rows else None,
        }
        if not catalogue.is_built_in(model):
            from pplbayes.families import signature

            arrays["signature"] = signature.take(family, fit.stack, uses_prior=fit.method != "ml")
        for name, content in arrays.items():
            if content is not None:
                netcdf.write_arrays(group.create_group(name), content)
    netcdf.write_header(group, header)


def read_fit(group: h5netcdf.Group, classes: NDArray[Any], given: catalogue.Given) -> tuple[Fit, Family]:
    """The fit and its family. Users' families come from those ``given``, and must be unchanged."""
    header = netcdf.header_of(group)
    model, columns = catalogue.decode(header["model"], given), tuple(header["columns"])
    findings = tuple(Finding(**finding) for finding in header["findings"])
    categories = {name: tuple(levels) for name, levels in header["categories"].items()}
    leaves = [
        read_fit(group[f"part_{index}"], classes, given) for index in range(len(header.get("parts", ())))
    ]
    arrays = {} if leaves else {name: netcdf.read_arrays(inner) for name, inner in group.groups.items()}
    family: Resolved
    if leaves:
        parts = [
            Part(np.array(positions), own, leaf.family)
            for positions, (leaf, own) in zip(header["parts"], leaves, strict=True)
        ]
        family = product(columns, classes, parts, findings[: header["choices"]])
    else:
        family = model.restore(columns, classes, Scaling(**arrays["scaling"]), arrays["family"])
        if not catalogue.is_built_in(model):
            from pplbayes.families import signature

            signature.check(family, arrays["stack"], arrays["signature"])
    rows = arrays.get("training")
    fit = Fit(
        **{name: header[name] for name in _PLAIN_FIELDS},
        **netcdf.read_arrays(group),  # type: ignore[arg-type]
        family=family,
        parts=tuple(leaf for leaf, _ in leaves),
        categories=categories,
        stack=arrays.get("stack", {}),
        sample_stats=arrays.get("sample_stats", {}),
        statistics=arrays.get("statistics"),
        findings=findings,
        convergence=header["convergence"] and Convergence(**header["convergence"]),
        unidentified=tuple(header["unidentified"]),
        calibration=header["calibration"] and _calibration(**header["calibration"]),
        training=Labelled(Table(rows["x"], columns, True, categories), rows["y"], rows["weights"], classes)
        if rows
        else None,
    )
    return fit, model


def _calibration(factors: list[str], weights: list[float], factor_of: list[int], **rest: Any) -> Calibration:
    return Calibration(tuple(factors), np.array(weights), np.array(factor_of), **rest)
