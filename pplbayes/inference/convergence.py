"""Whether Markov chains can be trusted, from ArviZ's R-hat and effective sample size."""

import numpy as np
from numpy.typing import NDArray

from pplbayes.findings import Finding
from pplbayes.inference.fit import Convergence

# The worst of many R-hats passes 1.01 by chance alone, by about this much over the effective sample size.
_RHAT_NOISE = 12
_RHAT_WARNING, _RHAT_ERROR = 1.01, 1.1
_ESS_WARNING, _ESS_ERROR = 200, 40
_DIVERGENT_SHARE_WARNING, _DIVERGENT_SHARE_ERROR = 0.002, 0.05


def judge_chains(
    draws: dict[str, NDArray[np.float64]],
    remedy: str,
    diverging: NDArray[np.bool_] | None = None,
    owner: str = "",
) -> tuple[Convergence, tuple[Finding, ...]]:
    """Summarise draws of shape (chain, draw, ...), keyed by how a message should name them."""
    mixing = {name: _mixing(values) for name, values in draws.items()}
    least_mixed = max(mixing, key=lambda name: mixing[name][0])
    slowest = min(mixing, key=lambda name: mixing[name][1])
    rhat, ess = mixing[least_mixed][0], mixing[slowest][1]
    findings = []
    if rhat > _RHAT_WARNING + _RHAT_NOISE / max(ess, _ESS_WARNING) / 2:
        message = f"The chains disagree on {least_mixed}: R-hat is {rhat:.3f}, and should be near 1."
        findings.append(Finding("r-hat", "error" if rhat > _RHAT_ERROR else "warning", message, remedy))
    elif ess < _ESS_WARNING:
        message = f"The draws of {slowest} are worth only {ess:.0f} independent ones."
        findings.append(Finding("ess", "error" if ess < _ESS_ERROR else "warning", message, remedy))
    divergences = 0 if diverging is None else int(diverging.sum())
    if diverging is not None and divergences:
        share = diverging.mean()
        findings.append(
            Finding(
                "divergences",
                "error"
                if share > _DIVERGENT_SHARE_ERROR
                else "warning"
                if share > _DIVERGENT_SHARE_WARNING
                else "note",
                f"{divergences} of {diverging.size} NUTS transitions for {owner} diverged, "
                "so part of the posterior may be missed.",
                "Use pb.Posterior(target_accept=0.95), or write hierarchical terms in non-centred form.",
            )
        )
    return Convergence(rhat, ess, divergences), tuple(findings)


def _mixing(values: NDArray[np.float64]) -> tuple[float, float]:
    """The largest rank-normalised R-hat and the smallest bulk ESS among the numbers that vary."""
    from arviz_stats.base import array_stats

    flat = values.reshape(*values.shape[:2], -1)
    flat = flat[..., np.ptp(flat, axis=(0, 1)) > 1e-12 * np.abs(flat).max(axis=(0, 1))]
    if not flat.size:
        return 1.0, float(values.shape[0] * values.shape[1])
    if len(flat) == 1:  # ArviZ wants two chains; the halves of one serve
        half = flat.shape[1] // 2
        flat = flat[0, : 2 * half].reshape(2, half, -1)
    with np.errstate(all="ignore"):
        rhat = array_stats.rhat(flat, chain_axis=0, draw_axis=1)
        ess = array_stats.ess(flat, chain_axis=0, draw_axis=1, method="bulk")
    return float(np.nan_to_num(rhat, nan=np.inf).max()), float(np.nan_to_num(ess).min())
