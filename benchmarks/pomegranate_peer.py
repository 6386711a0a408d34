"""Time pomegranate on arrays that gaussian_speed.py saved. It runs in an environment of its own.

python pomegranate_peer.py FOLDER COVARIANCE REPEATS
"""

import sys
import timeit
from pathlib import Path

import numpy as np
import torch
from pomegranate.bayes_classifier import BayesClassifier
from pomegranate.distributions import Normal


def main(folder: Path, covariance: str, repeats: int) -> None:
    # Tensors in its own precision, made beforehand, and no input checks: its fastest use.
    X = torch.from_numpy(np.load(folder / "X.npy")).float().contiguous()
    y = torch.from_numpy(np.load(folder / "y.npy"))
    n_classes = int(y.max()) + 1

    def fit_and_predict() -> None:
        classes = [Normal(covariance_type=covariance, check_data=False) for _ in range(n_classes)]
        BayesClassifier(classes, check_data=False).fit(X, y).predict_proba(X)

    fit_and_predict()
    print(min(timeit.repeat(fit_and_predict, number=1, repeat=repeats)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
