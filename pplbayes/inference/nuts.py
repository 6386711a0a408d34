"""Sampling any PyMC model with nutpie."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.errors import FitError
from pplbayes.findings import Finding
from pplbayes.graph.densities import Parameters, RowTerms
from pplbayes.inference.convergence import judge_chains
from pplbayes.inference.fit import Convergence, Outcome
from pplbayes.inference.group import Group
from pplbayes.inference.methods import Posterior
from pplbayes.kernels.blocks import serial_blas

_WATCHED_ROWS = 40
_REMEDY = "Raise draws and tune in pb.Posterior(), use standardize=True, or tighten the priors."
# ArviZ's name for each statistic, nutpie's, and how the values of independent classes combine.
_STATISTICS: dict[str, tuple[str, Callable[..., NDArray[Any]]]] = {
    "diverging": ("diverging", np.any),
    "energy": ("energy", np.sum),
    "lp": ("logp", np.sum),
    "n_steps": ("n_steps", np.sum),
    "tree_depth": ("depth", np.max),
}


def sample(group: Group, method: Posterior) -> Outcome:
    import nutpie

    from pplbayes.graph.sampler import THETA, nutpie_model

    group = replace(group, objective=replace(group.objective, compiled=True))
    objective, start = group.objective, group.start(0.0)
    compiled = nutpie_model(objective, start)
    try:
        with serial_blas:  # the chains take its cores
            # Blocking, nutpie would swallow Ctrl-C and return the draws so far as if they were all.
            running = nutpie.sample(
                compiled,
                draws=method.draws,
                tune=method.tune,
                chains=method.chains,
                cores=min(method.chains, serial_blas.threads),
                target_accept=method.target_accept,
                seed=int(group.rng.integers(2**63)),
                save_warmup=False,
                progress_bar=False,
                blocking=False,
            )
            try:
                result = running.wait()
            except KeyboardInterrupt:
                running.cancel()
                raise
    except RuntimeError as error:
        raise FitError(
            f"NUTS could not sample {group.owner}: {str(error).splitlines()[0]} {_REMEDY}"
        ) from error
    thetas = result.posterior[THETA].to_numpy().reshape(-1, len(start))
    parameters = objective.constrain(thetas)
    statistics = {name: result.sample_stats[source].to_numpy() for name, (source, _) in _STATISTICS.items()}
    convergence, findings = _judge(group, parameters, statistics["diverging"])
    blocks = objective.blocks(thetas[[0, -1]]).of_row_term
    return Outcome(
        "NUTS",
        parameters,
        findings=findings,
        convergence=convergence,
        sample_stats=statistics,
        term_blocks=blocks,
    )


def join_statistics(groups: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: _STATISTICS[name][1]([group[name] for group in groups], axis=0) for name in groups[0]}


def _judge(
    group: Group, parameters: Parameters, diverging: NDArray[np.bool_]
) -> tuple[Convergence, tuple[Finding, ...]]:
    """Chains may label components or rotate factors differently and still agree on every density."""
    by_chain = {
        f"{name!r} of {group.owner}": values.reshape(*diverging.shape, -1)
        for name, values in parameters.items()
    }
    convergence, findings = judge_chains(by_chain, _REMEDY, diverging, group.owner)
    if not any(finding.kind in ("r-hat", "ess") for finding in findings):
        return convergence, findings
    rows = group.objective.rows
    watched = rows.take(np.unique(np.linspace(0, len(rows) - 1, _WATCHED_ROWS, dtype=int)))
    densities = RowTerms(group.objective.trace, parameters).totals(watched).T.reshape(*diverging.shape, -1)
    label_free, remaining = judge_chains(
        {f"the densities of {group.owner}": densities}, _REMEDY, diverging, group.owner
    )
    if any(finding.kind in ("r-hat", "ess") for finding in remaining):
        return convergence, findings
    message = (
        f"The chains for {group.owner} mix poorly on its parameters (R-hat {convergence.max_rhat:.2f}) but agree on "
        "the rows' densities, as when mixture components swap labels. Convergence is judged on the densities."
    )
    return label_free, (Finding("label switching", "note", message), *remaining)
