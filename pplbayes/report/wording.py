"""How scores and arms are written, in sentences, tables and figures alike."""

import math

SKLEARN, AUTO = "sklearn", "auto"
WHOLE = (SKLEARN, AUTO)  # the "inference" of a classifier that has only one arm
METRIC_NAMES = {"log_loss": "log loss", "risk": "cost", "error": "error rate", "brier": "Brier score"}


def number(value: float) -> str:
    """Three decimals around 1, and no more digits than a reader can use elsewhere."""
    size = abs(value)
    if math.isnan(value):
        return "–"
    if 0 < size < 0.001 or size >= 1e12:
        text = f"{value:.2g}"
    else:
        text = f"{value:,.{3 if size < 10 else 2 if size < 100 else 1 if size < 1000 else 0}f}"
    return text.replace("-", "−")


def percent(value: float, decimals: int = 1) -> str:
    return "–" if math.isnan(value) else f"{value:.{decimals}%}".replace("-", "−")


def score(metric: str, value: float) -> str:
    return percent(value) if metric == "error" else number(value)


def arm_name(model: str, inference: str) -> str:
    return model if inference in WHOLE else f"{model} ({inference})"


def fixed(value: float, decimals: int = 0) -> str:
    return "–" if math.isnan(value) else f"{value:z,.{decimals}f}".replace("-", "−")
