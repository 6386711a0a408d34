"""Which columns of a mixed table a family is given."""

from collections.abc import Mapping

from pplbayes.data.labelled import Labelled
from pplbayes.data.suspects import unlike_categories
from pplbayes.data.table import Table
from pplbayes.families.base import Family
from pplbayes.families.catalogue import is_built_in
from pplbayes.families.columns import Columns, default_family
from pplbayes.findings import Finding


def for_table(
    model: Family | None, data: Labelled, assigned: Mapping[tuple[str, ...], Family] | None = None
) -> Family:
    """``model`` on the columns that are not ``assigned``: on all of them if it can, else on the numeric ones.

    Whatever is left gets what ``Columns`` gives it by default.
    """
    rows, assigned = data.rows, dict(assigned or {})
    if model is None:
        model = Columns() if assigned else default_family(rows)
    if isinstance(model, Columns):
        return Columns({**(model.families or {}), **assigned}) if assigned else model
    taken = {name for names in assigned for name in names} | set(unlike_categories(rows))
    free = [at for at, name in enumerate(rows.columns) if name not in taken]
    numeric = [at for at in free if rows.columns[at] not in rows.categories]
    if 0 < len(numeric) < len(free) and not _accepts(model, data.select(free)):
        free = numeric
    if len(free) == len(rows.columns) or not (free or assigned):
        return model
    return Columns(({tuple(rows.columns[at] for at in free): model} if free else {}) | assigned)


def spelled_out(model: Columns, rows: Table) -> tuple[Columns, list[Finding]]:
    """The same product with every column named, so that a part of the rows cannot change its choices."""
    groups, findings = model.assign(rows)
    families: dict[tuple[str, ...], Family | None] = {
        tuple(rows.columns[at] for at in positions): family for positions, family in groups
    }
    used = {name for names in families for name in names}
    if ignored := tuple(name for name in rows.columns if name not in used):
        families[ignored] = None
    return Columns(families), [finding for finding in findings if finding.severity != "note"]


def _accepts(model: Family, data: Labelled) -> bool:
    try:
        model.check_reads(data.rows)
        if not is_built_in(model):  # only its graph tells whether it observes categories
            model.resolve(data, needs_prior=False)
    except Exception:  # whatever else is wrong with a user's code is reported when it is fitted
        return False
    return True
