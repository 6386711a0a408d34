"""The container: a versioned netCDF file of groups, each with a JSON header and arrays."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from numpy.typing import NDArray

from pplbayes import __version__
from pplbayes.errors import PplbayesError, StorageError
from pplbayes.storage.atomic import atomic_path

FORMAT_VERSION = 1

type Arrays = dict[str, NDArray[Any]]


@contextmanager
def created(path: str | PathLike[str]) -> Iterator[h5netcdf.File]:
    with atomic_path(path) as temporary, h5netcdf.File(temporary, "w") as file:
        file.attrs["pplbayes_format"], file.attrs["pplbayes_version"] = FORMAT_VERSION, __version__
        yield file


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[h5netcdf.File]:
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


def write_header(group: h5netcdf.Group, header: Mapping[str, Any]) -> None:
    group.attrs["header"] = json.dumps(header, default=lambda value: value.tolist())


def header_of(group: h5netcdf.Group) -> dict[str, Any]:
    return json.loads(group.attrs["header"])


def write_arrays(group: h5netcdf.Group, arrays: Mapping[str, Any]) -> None:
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


def read_arrays(group: h5netcdf.Group) -> Arrays:
    return {
        name: np.asarray(variable[...], variable.attrs["numpy_type"])
        for name, variable in group.variables.items()
    }
