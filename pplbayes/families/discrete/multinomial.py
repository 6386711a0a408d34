"""The settings of the multinomial family."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.errors import PplbayesError
from pplbayes.families.base import Family
from pplbayes.families.discrete.counted import given_smoothing, restored
from pplbayes.families.discrete.tuning import settle
from pplbayes.families.discrete.words import ResolvedMultinomial


class Multinomial(Family):
    """A row counts draws from one vocabulary: x | total, class ~ Multinomial(total, p[class]), p ~ Dirichlet.

    The predictive is the Dirichlet-multinomial. Sparse input stays sparse, and counts may be fractions, as in
    tf-idf. The total is taken as given, so it is no evidence, and a row with missing counts is scored given
    the total of the others.

    Parameters
    ----------
    alpha, pooling
        The smoothing, as in ``Categorical``.
    declared
        If true, every column is a word of the vocabulary, and gets prior mass. If false, a column that is 0
        in all training rows counts as missing, and rows that use it are flagged. By default it is true only
        if ``alpha`` is given, which is then the textbook model.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.Multinomial(), "ml").fit([[3, 0], [1, 1]], ["a", "b"])
    >>> clf.predict_proba([[2, 0]]).round(2).tolist()
    [[0.8, 0.2]]
    """

    name = ResolvedMultinomial.name
    reads_sparse = True

    def __init__(
        self, alpha: float | None = None, pooling: float | None = None, declared: bool | None = None
    ) -> None:
        self.alpha = alpha
        self.pooling = pooling
        self.declared = declared

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> ResolvedMultinomial:
        if not isinstance(self.declared, bool | np.bool_ | None):
            raise PplbayesError(f"declared must be True, False or None, not {self.declared!r}.")
        columns, smoothing = data.rows.columns, given_smoothing(self.alpha, self.pooling)
        scaling, nothing = Scaling.identity(len(columns)), np.zeros(0)
        family = ResolvedMultinomial(
            columns, data.classes, scaling, smoothing, nothing, self._declares, nothing
        )
        return settle(family, family.survey(data), data, needs_prior and self.alpha is None, self.pooling)

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> ResolvedMultinomial:
        return ResolvedMultinomial(
            columns, classes, scaling, *restored(state), self._declares, state["totals"]
        )

    @property
    def _declares(self) -> bool:
        return self.alpha is not None if self.declared is None else bool(self.declared)
