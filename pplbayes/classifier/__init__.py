"""The estimators, which only wire the layers below together."""

from pplbayes.classifier.auto import AutoClassifier
from pplbayes.classifier.bayes import BayesClassifier, as_family
from pplbayes.classifier.loading import load

__all__ = ["AutoClassifier", "BayesClassifier", "as_family", "load"]
