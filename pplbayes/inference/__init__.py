"""From a family and data to a fit, and from a fit to densities."""

from pplbayes.inference.methods import ML, Inference, Posterior, PosteriorMode, as_inference

__all__ = ["ML", "Inference", "Posterior", "PosteriorMode", "as_inference"]
