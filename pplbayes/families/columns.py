"""A product of families over groups of columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.suspects import unlike_categories
from pplbayes.data.table import Categories, SparseTable, Table
from pplbayes.errors import DataError, ModelError, PplbayesError, listing
from pplbayes.families.base import Family, Resolved
from pplbayes.families.gaussian import Gaussian
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition


class Part(NamedTuple):
    """The ``positions`` of some columns, the family that was asked to model them, and that family resolved."""

    positions: NDArray[np.intp]
    model: Family
    family: Resolved


class Columns(Family):
    """Groups of columns that are independent given the class: p(x | class) = Π p(x[group] | class).

    Parameters
    ----------
    families
        ``{columns: family}``, where ``columns`` is a name, a position, or a tuple of them, and a family of
        ``None`` ignores them. Of the columns left out, numeric ones are jointly ``Gaussian`` and the rest
        ``Categorical``, except that identifiers, dates and free text are ignored with a warning.

    Examples
    --------
    >>> import pandas as pd, pplbayes as pb
    >>> X = pd.DataFrame({"mass": [3.1, 3.4, 5.0, 5.6], "eggs": [2, 1, 0, 1], "isle": list("aabb")})
    >>> pb.BayesClassifier(pb.Columns({"eggs": pb.Poisson()})).fit(X, [0, 0, 1, 1]).families_.to_dict()
    {'mass': 'gaussian', 'eggs': 'poisson', 'isle': 'categorical'}
    """

    reads_categories = True
    reads_sparse = True

    def __init__(self, families: Mapping[Any, Family | None] | None = None) -> None:
        self.families = families

    @property
    def name(self) -> str:
        return "columns"

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedColumns":
        groups, findings = self.assign(data.rows)
        parts = []
        for positions, model in groups:
            own = data.select(positions)
            model.check_reads(own.rows)
            parts.append(Part(positions, model, model.resolve(own, needs_prior=needs_prior)))
        return product(data.rows.columns, data.classes, parts, findings)

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> Resolved:
        raise ModelError("A product is restored part by part, with product().")

    def assign(self, rows: Table) -> tuple[list[tuple[NDArray[np.intp], Family]], tuple[Finding, ...]]:
        """Each group's positions and family, and what the user should know about the choice."""
        from pplbayes.families.discrete import Categorical

        if not isinstance(self.families, Mapping | None):
            raise PplbayesError(
                'pb.Columns takes a mapping such as {("a", "b"): pb.Gaussian(), "c": pb.Poisson()}.'
            )
        given = [
            (_positions(key, rows.columns), _checked(key, model))
            for key, model in (self.families or {}).items()
        ]
        times = np.bincount(
            np.concatenate([np.arange(0), *(own for own, _ in given)]), minlength=len(rows.columns)
        )
        names = np.array(rows.columns)
        if (times > 1).any():
            raise PplbayesError(
                f"pb.Columns lists the column {listing(names[times > 1])} more than once, which would count its "
                "evidence twice."
            )
        suspects = {
            name: kind
            for name, kind in unlike_categories(rows).items()
            if not times[rows.columns.index(name)]
        }
        is_left = (times == 0) & ~np.isin(names, list(suspects))
        is_text = np.isin(names, list(rows.categories))
        defaults = [
            (np.flatnonzero(is_left & ~is_text), Gaussian()),
            (np.flatnonzero(is_left & is_text), Categorical()),
        ]
        groups = [
            (positions, model)
            for positions, model in (*given, *defaults)
            if len(positions) and model is not None
        ]
        if not groups:
            raise DataError(
                f"No column is left to model: {listing(names)} are ignored, or look like identifiers, dates or text."
            )
        findings = [
            Finding(
                "ignored column",
                "warning",
                f"The column {name!r} looks like {kind}, not categories, and is ignored.",
                f"Drop it, turn it into numbers, or insist with pb.Columns({{{name!r}: pb.Categorical()}}).",
            )
            for name, kind in suspects.items()
        ]
        chosen = "; ".join(f"{model.name} for {listing(names[positions], 12)}" for positions, model in groups)
        return groups, (*findings, Finding("column families", "note", f"The columns' families are {chosen}."))


@dataclass(frozen=True, eq=False)
class ResolvedColumns(Resolved):
    """Inference fits each part by its own route. ``scaling`` only records the columns that are used."""

    parts: tuple[Part, ...]
    choices: tuple[Finding, ...]

    @property
    def definition(self) -> Definition:
        raise ModelError("A product has a PyMC model for each of its parts.")

    def categories(self, rows: Table) -> Categories:
        """The levels that a fit keeps. Those of an ignored column, which may be people's names, are dropped."""
        modelled = {self.columns[position] for part in self.parts for position in part.positions}
        kept = {name: levels for name, levels in rows.categories.items() if name in modelled}
        return kept | {name: () for name in self.columns if name not in modelled}

    def findings(self) -> list[Finding]:
        return list(self.choices)


def product(
    columns: tuple[str, ...], classes: NDArray[Any], parts: list[Part], findings: tuple[Finding, ...] = ()
) -> ResolvedColumns:
    used = np.zeros(len(columns), dtype=bool)
    for part in parts:
        used[part.positions] = part.family.scaling.used
    scaling = Scaling(np.zeros(len(columns)), np.ones(len(columns)), used)
    return ResolvedColumns(columns, classes, scaling, tuple(parts), findings)


def default_family(rows: Table) -> Family:
    """Multinomial for a sparse matrix, a product for a table with categories, and otherwise Gaussian."""
    if isinstance(rows, SparseTable):
        from pplbayes.families.discrete import Multinomial

        return Multinomial()
    return Columns() if rows.categories else Gaussian()


def _positions(key: Any, columns: tuple[str, ...]) -> NDArray[np.intp]:
    def find(column: Any) -> int:
        if str(column) in columns:
            return columns.index(str(column))
        if isinstance(column, Integral) and -len(columns) <= int(column) < len(columns):
            return int(column) % len(columns)
        raise DataError(f"pb.Columns names the column {column!r}, but X has {listing(columns, 12)}.")

    return np.array(
        [find(column) for column in (key if isinstance(key, tuple | range) else [key])], dtype=np.intp
    )


def _checked(key: Any, model: Any) -> Family | None:
    if not isinstance(model, Family | None) or isinstance(model, Columns):
        raise PplbayesError(
            f"pb.Columns gives {key!r} the model {model!r}. Give it one family, such as pb.Gaussian() or a function "
            "decorated with @pb.family, or None to ignore it."
        )
    return model
