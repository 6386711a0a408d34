"""The estimator, which only wires the layers below together."""

from pplbayes.classifier.bayes import BayesClassifier, as_family
from pplbayes.classifier.loading import load

__all__ = ["BayesClassifier", "as_family", "load"]
