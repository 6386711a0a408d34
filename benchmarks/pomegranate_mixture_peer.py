"""Time pomegranate's EM on arrays that mixture_speed.py saved. It runs in an environment of its own.

python pomegranate_mixture_peer.py FOLDER COMPONENTS ITERATIONS REPEATS
"""

import sys
import timeit
from pathlib import Path

import numpy as np
import torch
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel


def main(folder: Path, n_components: int, n_iterations: int, repeats: int) -> None:
    torch.set_flush_denormal(True)  # tiny responsibilities would slow its float32 arithmetic
    # Tensors in its own precision, made beforehand, a given start and no input checks: its fastest use.
    classes = [torch.from_numpy(rows).float() for rows in np.load(folder / "classes.npz").values()]

    def fit() -> None:
        for X in classes:
            starts = [Normal(row.clone(), torch.eye(len(row)), check_data=False) for row in X[:n_components]]
            model = GeneralMixtureModel(starts, check_data=False)
            for _ in range(n_iterations):  # the loop of its fit, which may stop sooner
                model.summarize(X)
                model.from_summaries()

    print(min(timeit.repeat(fit, number=1, repeat=repeats + 1)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
