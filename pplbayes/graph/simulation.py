"""New rows from a model's likelihood, under given parameters or under its prior."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pytensor.graph import clone_replace, graph_replace
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from pplbayes.errors import ModelError
from pplbayes.graph.trace import Trace


class Simulator:
    """Draws rows given ``natural`` parameters, or, ``from_prior``, given one fresh draw of them for each call."""

    def __init__(self, trace: Trace, from_prior: bool = False) -> None:
        self.trace = trace
        model = trace.model
        given = {} if from_prior else dict(zip(model.free_RVs, trace.natural, strict=True))
        outputs = trace.on_rows(clone_replace(model.observed_RVs, given))
        shared = [root for root in graph_inputs(outputs) if isinstance(root.type, RandomType)]
        self._generators: list[Variable] = [root.type() for root in shared]
        outputs = graph_replace(outputs, dict(zip(shared, self._generators, strict=True)))
        self._draw = trace.function([*given.values(), trace.x, trace.y, *self._generators], outputs)

    def __call__(
        self, parameters: Sequence[NDArray[np.float64]], y: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        trace = self.trace
        x = np.ones((len(y), len(trace.columns)))
        generators = rng.spawn(len(self._generators))
        # A likelihood may read other columns. The generators are never advanced, so each pass repeats the
        # variables that were already right and settles at least one more.
        for _ in trace.observed:
            try:
                drawn = self._draw(*parameters, x, y, *generators, *trace.constant_values)
            except (NotImplementedError, TypeError, IndexError) as error:
                raise ModelError(
                    f"The model {trace.name!r} cannot be simulated ({str(error).splitlines()[0]}). Give each "
                    'pm.CustomDist a dist= or random= function, and cast counts from x with astype("int64").'
                ) from error
            previous, x = x, x.copy()
            for columns, values in zip(trace.observed_columns, drawn, strict=True):
                x[:, columns] = values
            if np.array_equal(previous, x):
                break
        return x
