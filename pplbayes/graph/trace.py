"""A PyMC model taken apart into graphs with explicit inputs: parameters, rows and the model's own data."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.rewriting import logprob_rewrites_basic_query, logprob_rewrites_db
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile import SharedVariable
from pytensor.graph import clone_replace, graph_replace
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, graph_inputs

from pplbayes.errors import ModelError, listing
from pplbayes.graph import likelihood
from pplbayes.graph.declare import declare_checked, with_own_constants
from pplbayes.graph.definition import Definition
from pplbayes.graph.functions import Function, numpy_function, once
from pplbayes.graph.reading import columns_read, values_read

# PyMC's special density for an inverted covariance is wrong for a batch of matrices.
_LOGP_REWRITER = logprob_rewrites_db.query(
    logprob_rewrites_basic_query.excluding("mv_normal_to_precision_mv_normal")
)


class Trace:
    """The graphs of one definition.

    Parameters come in two forms: ``natural``, one tensor for each free variable, and ``theta``, all of them as
    one vector on PyMC's unconstrained scale. Row densities read ``row_inputs``. Priors and transforms read
    ``training_inputs`` instead, so a statistic of x in a prior keeps its training value. Every graph may read
    ``constants``, whose present values are ``constant_values``.
    """

    def __init__(self, definition: Definition) -> None:
        self.name, self.pooled = definition.name, definition.pooled
        self.columns, self.labels = definition.columns, definition.labels
        self._remembered: dict[Hashable, Any] = {}
        self.declared = declare_checked(definition)
        self.model = model = self.declared.model
        width = len(self.columns)

        self.x, self.y = pt.tensor("x", shape=(None, width)), pt.lvector("y")
        self.patterns, self.pattern = pt.tensor("patterns", shape=(None, width)), pt.lvector("pattern")
        self.row_inputs = [self.x, self.y, self.patterns, self.pattern]
        self.training_inputs = [self.x.type("training_x"), self.y.type("training_y")]
        self._find_constants()

        self.names = [variable.name for variable in model.free_RVs]
        free, natural = self._shapes()
        self.size = sum(int(np.prod(shape)) for shape in free)
        self.theta = pt.tensor("theta", shape=(self.size,))
        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in free)])
        self._unconstrained = {
            model.rvs_to_values[variable]: self.theta[int(start) : int(end)].reshape(shape)
            for variable, shape, start, end in zip(model.free_RVs, free, ends, ends[1:], strict=False)
        }
        self.natural = [pt.tensor(name, shape=shape) for name, shape in zip(self.names, natural, strict=True)]
        self._values = {**model.rvs_to_values, **dict(zip(model.free_RVs, self.natural, strict=True))}

        self.observed_columns = likelihood.observed_columns(self.declared, definition)
        try:
            self._complete_terms = self.on_rows(self._logp(model.observed_RVs, self._values, {}))
        except (ValueError, TypeError, NotImplementedError) as error:
            raise ModelError(
                f"PyMC cannot derive the density of {self.name!r} for {width} columns: {error} "
                'Check the shapes of its parameters; dims="feature" gives one value for each column.'
            ) from error
        self.observed = [
            likelihood.describe_observed(*parts, self.name)
            for parts in zip(model.observed_RVs, self.observed_columns, self._complete_terms, strict=True)
        ]

    def terms(self, masked: bool) -> list[Variable]:
        """Each observed variable's log density, rows first, from ``natural``; ``masked`` reads the patterns."""
        return self._masked_terms if masked else self._complete_terms

    @cached_property
    def predictors(self) -> list[NDArray[np.bool_]]:
        """For each observed variable, the columns that its density is conditional on."""
        observed = self.model.observed_RVs
        values = [self.model.rvs_to_values[variable].type() for variable in observed]
        terms = self.on_rows(
            self._logp(observed, self._values | dict(zip(observed, values, strict=True)), {})
        )
        found = [columns_read(term, self.x) for term in terms]
        for own, (term, is_read) in enumerate(zip(terms, found, strict=True)):
            for other in set(values_read([term])) & set(values) - {values[own]}:
                is_read[self.observed_columns[values.index(other)]] = True
        return found

    @cached_property
    def prior_reads_rows(self) -> bool:
        return self.training_inputs[0] in set(values_read([self.prior_terms]))

    @cached_property
    def prior_terms(self) -> Variable:
        """A vector of log prior terms, Jacobians included, from ``theta``."""
        model = self.model
        terms = self._logp(model.free_RVs, model.rvs_to_values, model.rvs_to_transforms)
        terms += model.replace_rvs_by_values(model.potentials)
        return pt.concatenate([term.ravel() for term in self._on_training(terms, self._unconstrained)])

    @cached_property
    def constrained(self) -> list[Variable]:
        """``natural`` from ``theta``."""
        values = self._on_training(self.model.replace_rvs_by_values(self.model.free_RVs), self._unconstrained)
        return [
            pt.specify_shape(value, like.type.shape) for value, like in zip(values, self.natural, strict=True)
        ]

    @cached_property
    def unconstrained(self) -> Variable:
        """``theta`` from ``natural``."""
        parts = [
            variable
            if (transform := self.model.rvs_to_transforms[variable]) is None
            else transform.forward(variable, *variable.owner.inputs)
            for variable in self.model.free_RVs
        ]
        return pt.concatenate([part.ravel() for part in self._on_training(self.at_natural(parts))])

    @cached_property
    def derived(self) -> dict[str, Variable]:
        """The deterministics that depend on the parameters alone, from ``natural``."""
        values = self.on_rows(self.at_natural(self.model.deterministics))
        return {
            variable.name: value
            for variable, value in zip(self.model.deterministics, values, strict=True)
            if not {self.x, self.y} & set(graph_inputs([value]))
        }

    def start(self, x: NDArray[np.float64], y: NDArray[np.int64]) -> NDArray[np.float64]:
        """PyMC's initial point, as ``theta``."""
        return np.concatenate(
            [np.ravel(part) for part in self._initial(x, y, *self.constant_values)[: len(self.names)]]
        )

    def at_natural(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Graphs of the model's variables, as graphs of ``natural`` and the observed values."""
        return replace_rvs_by_values(graphs, rvs_to_values=self._values) if graphs else []

    def on_rows(self, graphs: Sequence[Variable]) -> list[Variable]:
        return self._with_inputs(graphs, self.x, self.y, {})

    def remembered[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """``make()``, once for this trace. Finding a function by its graph takes milliseconds."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    def function(self, inputs: list[Variable], outputs: list[Variable]) -> Function:
        """A NumPy function of ``inputs`` followed by the constants."""
        inputs = [*inputs, *self.constants]
        return once("numpy", inputs, outputs, lambda: numpy_function(inputs, outputs))

    @cached_property
    def _masked_terms(self) -> list[Variable]:
        terms = list(self._complete_terms)
        for index, variable in enumerate(self.model.observed_RVs):
            if self.observed[index].has_marginals:
                value, *parameters = self.on_rows(
                    self.at_natural([variable, *variable.owner.op.dist_params(variable.owner)])
                )
                columns = self.observed_columns[index]
                patterns = pt.specify_shape(self.patterns[:, columns], (None, *columns.shape))
                terms[index] = likelihood.marginal_log_density(value, parameters, patterns, self.pattern)
        return terms

    @cached_property
    def _initial(self) -> Function:
        model = self.model
        chosen = {
            variable: value
            for variable, value in model.rvs_to_initial_values.items()
            if not isinstance(value, str)
        }
        points = [
            point
            for transformed in (True, False)
            for point in make_initial_point_expression(
                free_rvs=model.free_RVs,
                rvs_to_transforms=model.rvs_to_transforms,
                initval_strategies=chosen,
                return_transformed=transformed,
            )
        ]
        # PyMC has cloned the data containers, but a clone shares its storage.
        originals = {id(root.container): root for root in (self.declared.x, self.declared.y, *self._fixed)}
        clones = [root for root in graph_inputs(points) if id(getattr(root, "container", None)) in originals]
        points = clone_replace(points, {root: originals[id(root.container)] for root in clones})
        return self.function(self.training_inputs, self._on_training(points))

    def _shapes(self) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
        """The free variables' unconstrained and natural shapes, which must not depend on the rows."""
        count, rng = len(self.names), np.random.default_rng(0)
        few, more = (
            [
                np.shape(part)
                for part in self._initial(
                    rng.random((n, len(self.columns))), np.zeros(n, np.int64), *self.constant_values
                )
            ]
            for n in (2, 3)
        )
        if per_row := [name for name, one, other in zip(self.names, few, more, strict=False) if one != other]:
            raise ModelError(
                f"The variable {listing(per_row)} in {self.name!r} has a value for each row, and a new row has none. "
                "Sum or integrate it out: pm.Mixture for a hidden component, pm.StudentT for a hidden scale, "
                "pm.MvNormal with cov=W @ W.T + noise for hidden factors."
            )
        if discrete := [
            variable.name for variable in self.model.free_RVs if not variable.dtype.startswith("float")
        ]:
            raise ModelError(
                f"The parameter {listing(discrete)} in {self.name!r} is discrete, so it has no gradient. "
                "Sum it out, for example with pm.Mixture."
            )
        return few[:count], few[count:]

    def _find_constants(self) -> None:
        """Make inputs of the model's ``pm.Data``, so that new numbers need no new compilation."""
        model, rows = self.model, (self.declared.x, self.declared.y)
        shared = [
            root
            for root in ancestors([*model.basic_RVs, *model.potentials, *model.deterministics])
            if isinstance(root, SharedVariable) and isinstance(root.type, pt.TensorType) and root not in rows
        ]
        lengths = [root for root in shared if root in set(model.dim_lengths.values())]
        shared = [root for root in shared if root not in lengths]
        self.constant_values = [np.array(root.get_value(), order="C") for root in shared]
        self.constants = [
            pt.tensor(root.name, dtype=root.dtype, shape=value.shape)
            for root, value in zip(shared, self.constant_values, strict=True)
        ]
        self._fixed = dict(zip(shared, self.constants, strict=True))
        self._fixed |= {length: pt.constant(length.get_value()) for length in lengths}

    def _logp(
        self, variables: list[Any], values: dict[Any, Any], transforms: dict[Any, Any]
    ) -> list[Variable]:
        return transformed_conditional_logp(
            variables, rvs_to_values=values, rvs_to_transforms=transforms, ir_rewriter=_LOGP_REWRITER
        )

    def _on_training(self, graphs: Sequence[Variable], more: dict[Any, Any] | None = None) -> list[Variable]:
        x, y = self.training_inputs
        return self._with_inputs(graphs, x, y, more or {})

    def _with_inputs(
        self, graphs: Sequence[Variable], x: Variable, y: Variable, more: dict[Any, Any]
    ) -> list[Variable]:
        replacements = {
            self.declared.x: x,
            self.declared.y: y.astype(self.declared.y.dtype),
            **self._fixed,
            **more,
        }
        return with_own_constants(graph_replace(list(graphs), replacements, strict=False)) if graphs else []
