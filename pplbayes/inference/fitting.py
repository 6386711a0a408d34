"""Choose the route for a family and an inference method, and follow it."""

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.families.base import Conjugate, Estimates, Family, Resolved
from pplbayes.inference import shortcuts
from pplbayes.inference.fit import Fit, Outcome
from pplbayes.inference.methods import Inference, Posterior


def fit_family(family: Family, data: Labelled, method: Inference, seed: int) -> Fit:
    # The numerical route starts maximum likelihood from the posterior mode, so it needs a prior too.
    is_plain_ml = not isinstance(method, Posterior) and method.name == "ml" and method.optimizer == "auto"
    return fit_resolved(family.resolve(data, needs_prior=not is_plain_ml), data, method, seed)


def fit_resolved(family: Resolved, data: Labelled, method: Inference, seed: int) -> Fit:
    outcome = _follow_route(family, data, method, seed)
    chains, draws = (method.chains, method.draws) if isinstance(method, Posterior) else (1, 1)
    fit = Fit(
        **vars(outcome) | {"findings": (*family.findings(), *outcome.findings)},
        family=family,
        method=method.name,
        counts=data.counts,
        digest=data.digest
        if isinstance(method, Posterior)
        else "",  # only a posterior is shown its rows again
        seed=seed,
        chains=chains,
        draws=draws,
    )
    if fit.is_sampled:
        from pplbayes.inference.predictive import with_correction_if_needed

        return with_correction_if_needed(fit, data)
    return fit


def _follow_route(family: Resolved, data: Labelled, method: Inference, seed: int) -> Outcome:
    if isinstance(method, Posterior):
        if method.sampler == "auto" and isinstance(family, Conjugate):
            return shortcuts.posterior(family, data, method, np.random.default_rng(seed))
    elif method.optimizer == "auto" and isinstance(family, Estimates):
        return shortcuts.point_estimate(family, data, method)
    from pplbayes.inference.generic import fit_graph

    return fit_graph(family, data, method, seed)
