"""``pplbayes compare``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pplbayes.cli import console, options
from pplbayes.cli.names import in_options
from pplbayes.cli.options import COLUMNS, MODEL, option
from pplbayes.cli.paths import check_output
from pplbayes.errors import FitError, PplbayesError
from pplbayes.findings import Finding

if TYPE_CHECKING:
    from pplbayes.evaluation import Comparison

_EVALUATION = "Evaluation"
_FOLDS = 5


def compare(
    context: typer.Context,
    data: options.Data,
    label: options.Label,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML report to write.")],
    drop: options.Drop = None,
    ids: options.Ids = None,
    column: options.Column = None,
    group: Annotated[
        str | None, option(COLUMNS, "Rows that share a value here stay in one fold.", metavar="COL")
    ] = None,
    model: Annotated[
        list[str] | None,
        option(
            MODEL, f"{options.MODEL_CHOICES}; repeatable.", metavar="NAME", show_default=options.MODEL_DEFAULT
        ),
    ] = None,
    inference: Annotated[
        list[str] | None,
        option(
            MODEL, f"{options.METHOD_CHOICES}; repeatable.", metavar="METHOD", show_default="the first three"
        ),
    ] = None,
    calibrate: Annotated[bool, option(MODEL, "Show each arm calibrated as well.", "--calibrate")] = False,
    sampler: options.Sampler = None,
    draws: options.Draws = None,
    chains: options.Chains = None,
    tune: options.Tune = None,
    target_accept: options.TargetAccept = None,
    objective: options.Objective = None,
    prior_weight: options.PriorWeight = None,
    max_iter: options.MaxIter = None,
    seed: options.Seed = 0,
    cv: Annotated[
        int | None, option(_EVALUATION, "Number of folds.", min=2, metavar="N", show_default=str(_FOLDS))
    ] = None,
    test: Annotated[
        Path | None, option(_EVALUATION, "Score on this labelled file instead of on folds.", metavar="FILE")
    ] = None,
    baselines: Annotated[bool, option(_EVALUATION, "Add logistic regression and the prior alone.")] = True,
    curves: Annotated[bool, option(_EVALUATION, "Compute learning curves, which takes more fits.")] = True,
    jobs: Annotated[int, option(_EVALUATION, "Worker processes; -1 uses every core.", metavar="N")] = 1,
    loss: options.LossFile = None,
    reject_cost: options.RejectCost = None,
    class_prior: options.ClassPrior = None,
    label_case: options.LabelCase = "check",
    category_case: options.CategoryCase = "merge",
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Score models under each inference method on held-out rows, and write a report."""
    import pplbayes as pb
    from pplbayes.cli import inputs, models

    specs = model or []
    check_output(out, [data, test, loss, *map(models.model_file, models.model_files(specs, column))])
    if test and cv:
        raise PplbayesError("Give --test or --cv, not both: a test file takes the place of the folds.")
    if jobs == 0:
        raise PplbayesError("--jobs must be 1 or more, or -1 for every core.")
    tuning = {name: context.params[name] for name in options.OF_INFERENCE}
    models.refuse_for_auto(specs, inference=inference, calibrate=calibrate, **tuning)
    methods = models.inference_methods(inference or ["ml", "mode", "posterior"], **tuning)
    form = inputs.file_format(encoding, separator, decimal, category_case)
    training = inputs.read_training(data, form, label, label_case, drop, ids, group, column)
    held_out = inputs.read_test(test, form, training, label_case, ids) if test else None
    costs = None
    if loss or reject_cost is not None:
        costs = inputs.read_loss(loss, form, training.classes, reject_cost)

    result = pb.compare(
        training.X,
        training.y,
        class_prior=inputs.parse_class_prior(class_prior, training.classes),
        models=models.load_models(specs, training.assigned, training.data, seed),
        calibrate=calibrate,
        inference=methods,
        cv=cv or _FOLDS,
        loss=costs,
        groups=training.groups,
        test=held_out,
        baselines=baselines,
        sizes="auto" if curves else None,
        n_jobs=jobs,
        random_state=seed,
    )
    _require_a_fitted_model(result)
    _show_results(result, with_risk=costs is not None)
    ignored = [
        Finding("ignored column", "note", f"The column {name!r} looks like {kind}, and was left out.")
        for name, kind in training.ignored.items()
    ]
    replace(result, data_findings=[*ignored, *result.data_findings]).to_html(out, title=data.name)
    console.say(f"\nWrote the report to {out}")


def _require_a_fitted_model(result: "Comparison") -> None:
    """The baselines alone answer nothing that was asked."""
    if not result.classifiers:
        reasons = {reason: model for (model, _), reason in result.failures.items()}
        raise FitError("Every arm failed. " + "\n".join(f"{model}: {why}" for why, model in reasons.items()))


def _show_results(result: "Comparison", *, with_risk: bool) -> None:
    from pplbayes.cli.inputs import ALREADY_SAID

    scores = ["risk"] * with_risk + ["log_loss", "error", "brier"]
    rows = [
        [*arm, *("failed" if arm in result.failures else f"{value:.4f}" for value in values)]
        for arm, *values in result.table[scores].itertuples()
    ]
    for model, families in result.families.items():
        if families.nunique() > 1 or families.iloc[0] != model:
            console.show_families(families, model if result.families.shape[1] > 1 else "")
    for finding in result.data_findings:
        if finding.severity == "note":  # the verdict has the others
            console.show_finding(finding)
    for model, choices in result.choices.items():
        console.say(f"\nOn all rows, {model} weighs these candidates:")
        console.show_choices(choices)
    console.say()
    console.show_table(["model", "inference", *scores], rows, text_columns=2)
    console.say()
    said = [str(finding) for finding in result.data_findings if finding.kind in ALREADY_SAID]
    for sentence in result.verdict:
        if sentence not in said:
            console.say(in_options(sentence))
