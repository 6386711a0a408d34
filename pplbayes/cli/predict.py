"""``pplbayes predict``"""

from pathlib import Path
from typing import Annotated

import typer

from pplbayes.cli import options
from pplbayes.cli.options import MODEL, option
from pplbayes.cli.paths import check_output


def predict(
    saved: Annotated[Path, typer.Argument(metavar="MODEL.nc", help="A model saved by `pplbayes fit`.")],
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV to write: action, risk and p_<class>.")],
    flags: Annotated[
        bool, typer.Option("--flags", help="Add columns that mark the rows not to be trusted.")
    ] = False,
    drop: options.Drop = None,
    ids: options.Ids = None,
    model: Annotated[
        list[str] | None,
        option(MODEL, "Your model's file, if the fit used one; repeatable.", metavar="FILE.py"),
    ] = None,
    train: Annotated[
        Path | None, option(MODEL, "The training file, if `fit` said that it is needed.", metavar="FILE")
    ] = None,
    loss: options.LossFile = None,
    reject_cost: options.RejectCost = None,
    class_prior: options.ClassPrior = None,
    category_case: options.CategoryCase = "merge",
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Give each row its class probabilities and its action of least risk."""
    from pplbayes.cli import inputs, models, predictions
    from pplbayes.data.places import naming_rows
    from pplbayes.storage import read_header

    check_output(out, [saved, data, train, loss, *map(models.model_file, model or ())])
    form = inputs.file_format(encoding, separator, decimal, category_case)
    header = read_header(saved)
    clf = predictions.load_classifier(saved, header, model or [], train, form)
    classes = clf.classes_.tolist()
    sheet = inputs.open_sheet(data, form, clf.columns_)
    id_columns = inputs.named_columns(sheet, ids, "--id")
    dropped = inputs.named_columns(sheet, drop, "--drop")
    X = predictions.rows_to_predict(sheet, clf, header["categories"], id_columns, dropped)
    prior = inputs.parse_class_prior(class_prior, classes)
    costs = inputs.read_loss(loss, form, classes, reject_cost, default=clf.loss)

    with naming_rows(X.index):
        joint = clf.predict_joint(X, class_prior=prior)
    predictions.write(joint, costs, sheet.cells[id_columns], out, with_flags=flags)
