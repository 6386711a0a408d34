"""Time and accuracy of Bayes errors with known answers: python -m benchmarks.theory_speed

Each time covers building the problem from its distributions and one result. The target is 1e-6 in a second.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import pplbayes as pb
from benchmarks.timing import machine, print_table, seconds

TARGET_ERROR, TARGET_SECONDS = 1e-6, 1.0


def gaussians(size: int, variance: float) -> tuple[Any, Any, float]:
    """Dense covariances in proportion, for which the rule is a sphere and the error a noncentral χ²."""
    mixing = np.random.default_rng(size).normal(size=(size, size)) + 2 * size**0.5 * np.eye(size)
    shape, centre = mixing @ mixing.T, 1 / (1 - variance)
    radius = centre**2 + (1 + size * variance * np.log(variance)) / (variance - 1)
    inside = stats.ncx2.cdf([radius, radius / variance], size, [centre**2, (centre - 1) ** 2 / variance])
    first, second = (
        stats.multivariate_normal(cov=shape),
        stats.multivariate_normal(mixing[:, 0], variance * shape),
    )
    return first, second, (1 - abs(inside[0] - inside[1])) / 2


def spikes(*centres: float) -> pb.Mixture:
    return pb.Mixture([stats.norm(centre, 1e-3) for centre in centres])


CASES = {
    "Cauchy(3, 1), Cauchy(5, 1)": (stats.cauchy(3), stats.cauchy(5), 0.25),
    "Cauchy, scales 1 and 1e6": (stats.cauchy(), stats.cauchy(0, 1e6), 2 / np.pi * np.arctan(1e-3)),
    "Normal, scales 1 and 1e6": gaussians(1, 1e12),
    "Modes of width 1e-3, 2e6 apart": (spikes(-1e6, 1e6), spikes(-1e6 + 2e-3, 0), stats.norm.cdf(-1) / 2),
    "Beta(0.1, 1), Beta(1, 0.1)": (stats.beta(0.1, 1), stats.beta(1, 0.1), 1 - 0.5**0.1),
    "Unnormalised Laplace, 2 apart": (lambda x: -abs(x), lambda x: -abs(x - 2), np.exp(-1) / 2),
    "Gaussians, 2 dimensions": gaussians(2, 4),
    "Gaussians, 2 dimensions, scales 1 and 1e6": gaussians(2, 1e12),
    "Gaussians, 100 dimensions": gaussians(100, 1.2),
    "101 bits": (
        stats.bernoulli([0.45] * 101),
        stats.bernoulli([0.55] * 101),
        stats.binom.cdf(50, 101, 0.55),
    ),
}


def solve(first: Any, second: Any, result: str) -> Any:
    classes = [pb.Unnormalised(given) if callable(given) else given for given in (first, second)]
    return getattr(pb.Problem(dict(enumerate(classes))), result)()


def main() -> None:
    rows = []
    for name, (first, second, answer) in CASES.items():
        found = solve(first, second, "bayes_error")
        times = [
            seconds(partial(solve, first, second, result)) for result in ("bayes_error", "chernoff_bound")
        ]
        is_met = abs(found.value - answer) < TARGET_ERROR and max(times) < TARGET_SECONDS
        rows.append(
            {
                "problem": name,
                "Bayes error": found.value,
                "off by": abs(found.value - answer),
                "stated error": found.error,
                "ms": 1000 * times[0],
                "Chernoff ms": 1000 * times[1],
                "target": "met" if is_met else "MISSED",
            }
        )
    print_table(f"Known densities ({machine()})", rows)


if __name__ == "__main__":
    main()
