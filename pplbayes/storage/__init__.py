"""Saved models: versioned netCDF files that hold numbers and JSON, and never code."""

from pplbayes.storage.atomic import atomic_path
from pplbayes.storage.netcdf import FORMAT_VERSION
from pplbayes.storage.saved import Saved, read, read_header, write

__all__ = ["FORMAT_VERSION", "Saved", "atomic_path", "read", "read_header", "write"]
