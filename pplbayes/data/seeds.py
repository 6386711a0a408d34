"""One integer from whatever the user gives as ``random_state``."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from pplbayes.errors import PplbayesError


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        if not 0 <= int(random_state) < 2**32:
            raise PplbayesError(f"The seed must lie between 0 and 2**32 - 1, not {random_state}.")
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))
