"""Losses and decision rules over the log joint density. Nothing here knows of models."""

from pplbayes.decision.joint import Joint
from pplbayes.decision.loss import REJECT, Loss
from pplbayes.decision.parse import as_class_prior, as_loss

__all__ = ["REJECT", "Joint", "Loss", "as_class_prior", "as_loss"]
