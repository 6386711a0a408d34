"""Classes that are mixtures of Gaussians."""

from pplbayes.families.mixture.family import GaussianMixture

__all__ = ["GaussianMixture"]
