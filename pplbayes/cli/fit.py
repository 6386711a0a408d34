"""``pplbayes fit``"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from pplbayes.cli import console, options
from pplbayes.cli.options import MODEL, option
from pplbayes.cli.paths import check_output


def fit(
    context: typer.Context,
    data: options.Data,
    label: options.Label,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the model, such as model.nc.")],
    include_data: Annotated[
        bool,
        typer.Option(
            "--include-data", help="Save the training rows too, if the model needs them to predict."
        ),
    ] = False,
    drop: options.Drop = None,
    ids: options.Ids = None,
    column: options.Column = None,
    model: Annotated[
        str | None,
        option(MODEL, f"{options.MODEL_CHOICES}.", metavar="NAME", show_default=options.MODEL_DEFAULT),
    ] = None,
    inference: Annotated[
        str | None, option(MODEL, f"{options.METHOD_CHOICES}.", metavar="METHOD", show_default="posterior")
    ] = None,
    calibrate: Annotated[
        bool, option(MODEL, "Repair overconfidence, using held-out rows.", "--calibrate")
    ] = False,
    sampler: options.Sampler = None,
    draws: options.Draws = None,
    chains: options.Chains = None,
    tune: options.Tune = None,
    target_accept: options.TargetAccept = None,
    objective: options.Objective = None,
    prior_weight: options.PriorWeight = None,
    max_iter: options.MaxIter = None,
    seed: options.Seed = 0,
    loss: options.LossFile = None,
    reject_cost: options.RejectCost = None,
    class_prior: options.ClassPrior = None,
    label_case: options.LabelCase = "check",
    category_case: options.CategoryCase = "merge",
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Fit one model to labelled rows and save it."""
    import pplbayes as pb
    from pplbayes.cli import inputs, models
    from pplbayes.data.places import naming_rows
    from pplbayes.families.base import Family

    specs = [model] if model else []
    own_files = models.model_files(specs, column)
    check_output(out, [data, loss, *map(models.model_file, own_files)])
    tuning = {name: context.params[name] for name in options.OF_INFERENCE}
    models.refuse_for_auto(specs, inference=inference, calibrate=calibrate, **tuning)
    [method] = models.inference_methods([inference or "posterior"], **tuning)
    form = inputs.file_format(encoding, separator, decimal, category_case)
    training = inputs.read_training(data, form, label, label_case, drop, ids, assignments=column)
    prior = inputs.parse_class_prior(class_prior, training.classes)
    costs = (
        inputs.read_loss(loss, form, training.classes, reject_cost)
        if loss or reject_cost is not None
        else None
    )

    [(name, clf)] = models.load_models(specs, training.assigned, training.data, seed).items()
    if isinstance(clf, Family):
        clf = pb.BayesClassifier(clf, method, calibrate=calibrate, random_state=seed)
    with naming_rows(training.X.index):
        clf.set_params(class_prior=prior, loss=costs).fit(training.X, training.y)
    _describe(clf, name)
    fit = clf.fit_ if isinstance(clf, pb.BayesClassifier) else None
    needs_data = bool(fit and fit.needs_data)
    clf.save(out, include_data=include_data and needs_data)

    console.say(f"Fitted {name}{f' ({fit.method}, {fit.route})' if fit else ''} and saved it to {out}.")
    if needs_data:
        console.note(
            "This model needs its training rows to predict accurately. "
            + (
                f"They are in {out}: share it only as you would share the data."
                if include_data
                else "They were not saved: keep them for `predict --train`, or fit again with --include-data."
            )
        )
    needs = [
        *(part for spec in own_files for part in ("--model", spec)),
        *(["--train", str(data)] if needs_data and not include_data else []),
    ]
    console.note(f"Next: {shlex.join(['pplbayes', 'predict', str(out), 'DATA', *needs, '--out', 'FILE'])}")


def _describe(clf: Any, name: str) -> None:
    from pplbayes.cli.inputs import ALREADY_SAID

    if hasattr(clf, "choices_"):
        console.show_choices(clf.choices_)
    elif set(clf.families_) != {name}:
        console.show_families(clf.families_)
    for finding in clf.diagnostics_:
        if finding.kind not in ALREADY_SAID:
            console.show_finding(finding)
