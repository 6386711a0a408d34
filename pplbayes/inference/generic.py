"""The routes that need nothing but the PyMC model."""

import numpy as np
import xxhash

from pplbayes.data.labelled import Labelled
from pplbayes.errors import listing
from pplbayes.families.base import Resolved
from pplbayes.families.derived import derive
from pplbayes.graph.objective import Objective
from pplbayes.inference import approximate, nuts, point
from pplbayes.inference.fit import Outcome, worst_convergence
from pplbayes.inference.group import Group
from pplbayes.inference.methods import ML, Posterior, PosteriorMode
from pplbayes.kernels.blocks import serial_blas
from pplbayes.progress import track

_SAMPLERS = {
    "auto": nuts.sample,
    "nuts": nuts.sample,
    "laplace": approximate.laplace,
    "advi": approximate.advi,
}


def fit_graph(family: Resolved, data: Labelled, method: ML | PosteriorMode | Posterior, seed: int) -> Outcome:
    derived = derive(family)
    objectives = derived.objectives(data)
    owners = (
        ["the model"] if derived.trace.pooled else [f"the class {listing([label])}" for label in data.classes]
    )
    groups = [
        Group(objective, owner, _generator(seed, objective))
        for objective, owner in zip(objectives, owners, strict=True)
    ]
    with serial_blas:  # the optimiser's matrices are too small to share out
        outcomes = [
            _fit_group(group, method) for group in track(groups, f"Fitting {derived.trace.name}", len(groups))
        ]
    blocks = [outcomes[derived.group_of(label)].term_blocks for label in range(len(data.classes))]
    return Outcome(
        outcomes[0].route,
        derived.join_groups([outcome.stack for outcome in outcomes]),
        findings=tuple(finding for outcome in outcomes for finding in outcome.findings),
        convergence=worst_convergence([outcome.convergence for outcome in outcomes]),
        sample_stats=nuts.join_statistics([outcome.sample_stats for outcome in outcomes]),
        term_blocks=np.array(blocks) if isinstance(method, Posterior) else None,
        unidentified=tuple(sorted({name for outcome in outcomes for name in outcome.unidentified})),
    )


def _fit_group(group: Group, method: ML | PosteriorMode | Posterior) -> Outcome:
    return (
        _SAMPLERS[method.sampler](group, method)
        if isinstance(method, Posterior)
        else point.estimate(group, method)
    )


def _generator(seed: int, objective: Objective) -> np.random.Generator:
    """A class's stream follows its rows, not its name or place: classes with the same rows get the same fit."""
    return np.random.default_rng([seed, xxhash.xxh3_64_intdigest(objective.rows.arguments[0].data)])
