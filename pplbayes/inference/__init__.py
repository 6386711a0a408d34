"""From a family and data to a fit, and from a fit to densities."""

from pplbayes.inference.methods import ML, Discriminative, Inference, Posterior, PosteriorMode, as_inference

__all__ = ["ML", "Discriminative", "Inference", "Posterior", "PosteriorMode", "as_inference"]
