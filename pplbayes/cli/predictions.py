"""The steps of ``pplbayes predict``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import pplbayes as pb
from pplbayes.cli import console, inputs, models
from pplbayes.data.files import Format, Sheet, write_csv
from pplbayes.data.table import Categories
from pplbayes.decision import FLAGS, Joint, Loss
from pplbayes.errors import DataError, StorageError, listing
from pplbayes.storage import atomic_path

_MOST_ROWS_NAMED = 20


def load_classifier(
    saved: Path, header: dict[str, Any], specs: Sequence[str], train: Path | None, form: Format
) -> Any:
    own_files = models.model_files(specs)
    if built_in := [spec for spec in specs if spec not in own_files]:
        console.note(f"--model {built_in[0]} is not needed: {saved} knows its built-in families.")
    data = None
    if train is not None:
        if not header["label_name"]:
            raise StorageError(
                f"{saved} does not name its label column, so --train cannot be read. "
                "Save it with include_data=True, or fit it with y as a named Series."
            )
        sheet = inputs.open_sheet(train, form, [header["label_name"]])
        classes = pd.Series(header["classes"]).tolist()
        data = inputs.read_labelled(
            sheet, header["columns"], header["categories"], header["label_name"], "check", classes
        )
    clf = pb.load(saved, model=[models.load_family(spec) for spec in own_files] or None, data=data)
    for finding in clf.diagnostics_:
        if finding.severity != "note":
            console.show_finding(finding, str(saved))
    return clf


def rows_to_predict(
    sheet: Sheet, clf: Any, categories: Categories, id_columns: Sequence[str], dropped: Sequence[str]
) -> pd.DataFrame:
    X = inputs.read_features(sheet, clf.columns_, categories)
    modelled = [name for name in clf.columns_ if categories.get(name, True)]  # no levels: it is ignored
    used = {sheet.find(name) for name in modelled}
    if needed := [name for name in dropped if name in used]:
        raise DataError(f"--drop names {listing(needed)}, which the model uses. Fit it again without that.")
    written = {"action", "risk", *FLAGS, *(f"p_{label}" for label in clf.classes_)}
    if clashes := [name for name in id_columns if name in written]:
        raise DataError(f"The --id column {listing(clashes)} has the name of an output column. Rename it.")
    if unused := [name for name in sheet.cells.columns if name not in {*used, *id_columns, *dropped}]:
        console.note(f"{sheet.path}: the model does not use {listing(unused)}.")
    if gaps := int(X[modelled].isna().any(axis="columns").sum()):
        console.note(f"{sheet.path}: missing cells in {console.counted(gaps, 'row')} are integrated out.")
    return X.set_axis(inputs.row_names(sheet, id_columns))


def write(joint: Joint, loss: Loss, ids: pd.DataFrame, out: Path, *, with_flags: bool) -> None:
    decided = joint.decide(loss)
    flagged = decided[[*joint.flags, "impossible"]]
    proba = pd.DataFrame(joint.proba, columns=[f"p_{label}" for label in joint.classes])
    parts = [ids, decided[["action", "risk"]], proba, *([flagged] if with_flags else [])]
    with atomic_path(out) as path:
        marked = write_csv(pd.concat([part.reset_index(drop=True) for part in parts], axis="columns"), path)

    counts = decided["action"].value_counts()
    tally = ", ".join(f"{action} {count:,}" for action, count in counts.iloc[:8].items())
    console.say(
        f"Wrote {console.counted(len(decided), 'row')} to {out}: {tally}{', ...' * (len(counts) > 8)}"
    )
    if marked:
        console.note("Text that a spreadsheet would run as a formula was written with a leading apostrophe.")
    for flag in flagged.columns[flagged.any()]:
        rows = decided.index[flagged[flag]]
        console.warn(
            f"{len(rows):,} of {len(decided):,} rows {FLAGS[flag]}: "
            f"{rows.name} {listing(rows, _MOST_ROWS_NAMED)}."
            + ("" if with_flags else " Add --flags to mark them in the file.")
        )
