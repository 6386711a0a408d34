"""Losses and decision rules over the log joint density. Nothing here knows of models."""

from pplbayes.decision.joint import FLAGS, Joint
from pplbayes.decision.loss import REJECT, Loss
from pplbayes.decision.parse import as_class_prior, as_loss

__all__ = ["FLAGS", "REJECT", "Joint", "Loss", "as_class_prior", "as_loss"]
