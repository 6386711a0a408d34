"""CSV and TSV files as people save them. What is ambiguous is refused, with its line and column."""

from pplbayes.data.files.features import read_features, read_features_like
from pplbayes.data.files.labels import LabelCase, read_labels
from pplbayes.data.files.loss import read_loss
from pplbayes.data.files.numbers import MISSING, read_numbers
from pplbayes.data.files.sheet import Format, Sheet, header_naming, read_sheet
from pplbayes.data.files.write import write_csv

__all__ = [
    "MISSING",
    "Format",
    "LabelCase",
    "Sheet",
    "header_naming",
    "read_features",
    "read_features_like",
    "read_labels",
    "read_loss",
    "read_numbers",
    "read_sheet",
    "write_csv",
]
