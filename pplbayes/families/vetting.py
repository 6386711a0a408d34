"""Checks of a user's model against the training rows, for mistakes that would otherwise pass in silence."""

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import column_moments
from pplbayes.data.table import BOOLEAN
from pplbayes.errors import ModelError, PplbayesError, listing
from pplbayes.families.derived import Derived
from pplbayes.findings import Finding
from pplbayes.graph.densities import RowTerms
from pplbayes.graph.simulation import Simulator

_PROBE_ROWS = 7
_PRIOR_DRAWS = 200


def check_rows_are_separate(derived: Derived, data: Labelled) -> None:
    """Each row must score the same alone as in a batch, and a missing cell must reach no other term."""
    trace, objective = derived.trace, derived.objectives(data)[0]
    theta = objective.start() + np.random.default_rng(0).uniform(-0.1, 0.1, trace.size)
    rows = derived.rows(data.rows, data.y)
    probe = rows.take(np.linspace(0, len(rows) - 1, _PROBE_ROWS, dtype=int))
    try:
        terms = RowTerms(trace, objective.constrain(theta[None]))
        together = terms(probe)
        alone = np.concatenate([terms(probe.take(slice(row, row + 1))) for row in range(len(probe))])
    except PplbayesError:
        raise
    except (ValueError, IndexError, AssertionError) as error:
        raise ModelError(
            f"The model {trace.name!r} cannot score {len(probe)} rows of {len(trace.columns)} columns, or one row: "
            f"{str(error).splitlines()[0]} Check its shapes, and that nothing in it fixes the number of rows."
        ) from error
    if together.shape[1] != rows.live.shape[1] or not np.allclose(together, alone, rtol=1e-7, equal_nan=True):
        raise ModelError(
            f"In {trace.name!r} a row scores differently alone and among others, so the likelihood reads other rows, "
            "as with x.mean(0) or x.std(0). Keep such statistics in the priors, or use @pb.family(standardize=True)."
        )
    terms.check_integrable(rows)


def check_prior_statistics(derived: Derived, data: Labelled) -> None:
    if (len(data.rows.incomplete) or (data.weights != 1).any()) and derived.trace.prior_reads_rows:
        raise ModelError(
            f"A prior in {derived.trace.name!r} uses a statistic of x, which knows nothing of missing cells or "
            "weights. Use @pb.family(standardize=True) and fixed priors."
        )


def check_categories_are_discrete(derived: Derived, data: Labelled) -> None:
    continuous = [derived.trace.columns[cell] for cell in _continuous_cells(derived)]
    if coded := [name for name in continuous if data.rows.categories.get(name, BOOLEAN) != BOOLEAN]:
        raise ModelError(
            f"The column {listing(coded)} holds categories, but {derived.trace.name!r} gives it a continuous "
            "likelihood. Observe its codes 0, 1, ... with pm.Categorical, hand the model only the numeric "
            "columns with pb.Columns, or drop the column."
        )


def constant_column_findings(derived: Derived, data: Labelled) -> tuple[Finding, ...]:
    is_constant = column_moments(data)[1] == 0
    names = [derived.trace.columns[cell] for cell in _continuous_cells(derived) if is_constant[cell]]
    if not names:
        return ()
    message = f"The column {listing(names)} is constant or empty, so it has no spread to fit."
    return (Finding("constant_columns", "warning", message, "Drop it."),)


def _continuous_cells(derived: Derived) -> list[int]:
    return [
        cell
        for variable in derived.trace.observed
        if not variable.is_discrete
        for cell in variable.cells.ravel().tolist()
    ]


def prior_scale_findings(derived: Derived, data: Labelled, is_standardised: bool) -> tuple[Finding, ...]:
    """Name the columns whose bulk lies beyond nearly everything that the prior expects to see."""
    trace, rng = derived.trace, np.random.default_rng(0)
    simulate = Simulator(trace, from_prior=True)
    try:
        expected = np.concatenate(
            [simulate([], np.array([k % len(trace.labels)]), rng) for k in range(_PRIOR_DRAWS)]
        )
    except ValueError:  # an improper prior, or a likelihood that cannot be simulated, expects nothing
        return ()
    low, high = np.quantile(expected, [0.01, 0.99], axis=0)
    values, margin = derived.scaling.apply(data.rows.dense()), (high - low) / 4
    is_far = ((values < low - margin) | (values > high + margin)).sum(axis=0) > (~np.isnan(values)).sum(
        axis=0
    ) / 2
    if not is_far.any():
        return ()
    first = int(is_far.argmax())
    message = (
        f"The prior of {trace.name!r} is far from the data in the column {listing(np.array(trace.columns)[is_far])}: "
        f"it expects {trace.columns[first]!r} between {low[first]:.3g} and {high[first]:.3g}, but sees values near "
        f"{np.nanmedian(values[:, first]):.3g}. The fit can converge and still classify badly."
    )
    remedy = (
        "With standardize=True the model sees columns of mean 0 and spread 1: write the priors for that scale."
        if is_standardised
        else "Use @pb.family(standardize=True), or write the priors in the data's units."
    )
    return (Finding("prior scale", "warning", message, remedy),)
