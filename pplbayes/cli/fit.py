"""``pplbayes fit``"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from pplbayes.cli import console, options
from pplbayes.cli.options import MODEL, option
from pplbayes.cli.paths import check_output


def fit(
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
    model: Annotated[str, option(MODEL, f"{options.MODEL_CHOICES}.", metavar="NAME")] = "gaussian",
    inference: Annotated[str, option(MODEL, "ml, mode or posterior.", metavar="METHOD")] = "posterior",
    sampler: options.Sampler = None,
    draws: options.Draws = None,
    chains: options.Chains = None,
    tune: options.Tune = None,
    target_accept: options.TargetAccept = None,
    seed: options.Seed = 0,
    class_prior: options.ClassPrior = None,
    label_case: options.LabelCase = "check",
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Fit one model to labelled rows and save it."""
    import pplbayes as pb
    from pplbayes.cli import inputs, models

    check_output(out, [data, models.model_file(model)])
    [method] = models.inference_methods(
        [inference], sampler=sampler, draws=draws, chains=chains, tune=tune, target_accept=target_accept
    )
    form = inputs.file_format(encoding, separator, decimal)
    training = inputs.read_training(data, form, label, label_case, drop, ids)
    prior = inputs.parse_class_prior(class_prior, training.classes)

    clf = pb.BayesClassifier(models.load_model(model), method, class_prior=prior, random_state=seed)
    clf.fit(training.X, training.y)
    for finding in clf.diagnostics_:
        console.show_finding(finding)
    clf.save(out, include_data=include_data and clf.fit_.needs_data)

    console.say(f"Fitted {clf.model_.name} ({clf.fit_.method}, {clf.fit_.route}) and saved it to {out}.")
    if clf.fit_.needs_data:
        console.note(
            "This model needs its training rows to predict accurately. "
            + (
                f"They are in {out}: share it only as you would share the data."
                if include_data
                else "They were not saved: keep them for `predict --train`, or fit again with --include-data."
            )
        )
    needs = [
        *(["--model", model] if models.model_file(model) else []),
        *(["--train", str(data)] if clf.fit_.needs_data and not include_data else []),
    ]
    console.note(f"Next: {shlex.join(['pplbayes', 'predict', str(out), 'DATA', *needs, '--out', 'FILE'])}")
