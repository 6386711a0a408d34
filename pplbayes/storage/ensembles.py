"""The members of an ensemble, each in a group of its own."""

from dataclasses import asdict
from typing import Any

import h5netcdf
from numpy.typing import NDArray

from pplbayes.families.catalogue import Given
from pplbayes.findings import Finding
from pplbayes.inference.ensemble.warps import Warp
from pplbayes.inference.ensemble.weighing import Ensemble, Member
from pplbayes.storage import netcdf
from pplbayes.storage.fits import read_fit, write_fit


def write_ensemble(group: h5netcdf.Group, ensemble: Ensemble) -> None:
    members = [{"warp": member.warp.name, "weight": member.weight} for member in ensemble.members]
    findings = [asdict(finding) for finding in ensemble.findings]
    netcdf.write_header(group, {"members": members, "choices": ensemble.choices, "findings": findings})
    for index, member in enumerate(ensemble.members):
        own = group.create_group(f"member_{index}")
        netcdf.write_arrays(own, vars(member.warp) | {"name": None})
        write_fit(own.create_group("fit"), member.fit, member.model, include_data=False)


def read_ensemble(group: h5netcdf.Group, classes: NDArray[Any]) -> Ensemble:
    header, members = netcdf.header_of(group), []
    for index, entry in enumerate(header["members"]):
        own = group[f"member_{index}"]
        fit, model = read_fit(own["fit"], classes, Given([]))
        members.append(Member(Warp(entry["warp"], **netcdf.read_arrays(own)), model, fit, entry["weight"]))
    choices = {name: (loss, weight) for name, (loss, weight) in header["choices"].items()}
    return Ensemble(tuple(members), choices, tuple(Finding(**finding) for finding in header["findings"]))
