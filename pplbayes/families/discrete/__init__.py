"""Families for flags, categories, counts and binned numbers, with conjugate priors and exact predictives."""

from pplbayes.families.discrete.bernoulli import Bernoulli
from pplbayes.families.discrete.categorical import Categorical
from pplbayes.families.discrete.histogram import Histogram
from pplbayes.families.discrete.multinomial import Multinomial
from pplbayes.families.discrete.poisson import Poisson

__all__ = ["Bernoulli", "Categorical", "Histogram", "Multinomial", "Poisson"]
