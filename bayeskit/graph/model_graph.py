"""`ModelGraph`: a PyMC model, evaluated at arrays of draws and with any data."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob import conditional_logp
from pytensor.graph.traversal import ancestors

from bayeskit.description import Blueprint
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.graph.coordinates import Approximation, Coordinates, Term, forward_transforms
from bayeskit.graph.declarations import Given
from bayeskit.graph.distributions import is_random, parameters, unknowns_in
from bayeskit.graph.prior_sampler import PriorSampler
from bayeskit.graph.tensors import (
    Batched,
    PyMCModel,
    RandomFunction,
    Tensor,
    evaluated,
    flattened,
    graph_work,
    has_loop,
    saturates,
    simplified,
    stabilised,
    substituted,
    with_gradient,
)
from bayeskit.numerics import Array
from bayeskit.priors.tensors import interpreting
from bayeskit.variable import Data

_MOST_KEPT = 128  # graphs in one cache
_graphs: OrderedDict[Hashable, ModelGraph] = OrderedDict()

type Values = Mapping[str, Array]  # of each free variable on its constrained scale, a row a draw


def graph_of(blueprint: Blueprint) -> ModelGraph:
    """Return the graph of a blueprint, building it only the first time that its key is seen.

    A user's model has its data inside its graphs. They are cached on its `Snapshot`, of which
    ``build`` is a method, so that they are freed with it.
    """
    key, builder = blueprint.key, getattr(blueprint.build, "__self__", None)
    graphs: Any = getattr(builder, "graphs", _graphs)
    with graph_work():
        graph = graphs.pop(key, None) or ModelGraph(blueprint)
        graph.shared = getattr(builder, "shared", graph.shared)
        graphs[key] = graph
        if len(graphs) > _MOST_KEPT:
            graphs.popitem(last=False)
    return graph


def new_pymc_model(blueprint: Blueprint) -> PyMCModel:
    """Build a PyMC model that shares nothing with any other."""
    with graph_work():
        return Given(blueprint).model()


def _has_sigmoid(graph: Tensor) -> bool:
    """Whether the graph has a sigmoid, which rounds to 1 from 37 on and so needs stabilising."""
    return any(
        variable.owner and variable.owner.op == pt.sigmoid for variable in ancestors([graph])
    )


class ModelGraph:
    """The PyMC model that is shared by models that differ only in their numbers.

    Each method takes one such model's ``numbers``, which are the values of the ``pm.Data``.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        # Other models will share the graph, so it must not keep this one's priors.
        forms = {name: entry._replace(prior=None) for name, entry in blueprint.forms.items()}
        self._blueprint = replace(blueprint, forms=forms)
        self._given = Given(self._blueprint)
        self.model = self._given.model()
        self.cache: dict[str, Any] = {}  # for functions that other modules compile from it
        self.shared: dict[Hashable, Any] = {}  # with the graphs of other priors for the same model
        self._functions: dict[Hashable, Batched] = {}
        self._simulators: dict[Hashable, RandomFunction] = {}
        self._terms: dict[bool, list[tuple[Term, Batched]]] = {}
        self._priors: dict[str, PriorSampler] = {}

    @property
    def free_names(self) -> list[str]:
        return [rv.name for rv in self.model.free_RVs]

    @property
    def is_compiled(self) -> bool:
        return "compiled" in self.cache

    def is_top_level(self, name: str) -> bool:
        """Whether a free variable's prior depends on no other."""
        return not unknowns_in(self.model, parameters(self.model[name]))

    # In the sampler's coordinates.

    @cached_property
    def coordinates(self) -> Coordinates:
        blueprint, model = self._blueprint, self.model
        with graph_work():
            shapes = {rv.name: model.rvs_to_values[rv].type.shape for rv in model.free_RVs}
            if any(None in shape for shape in shapes.values()):
                starts = evaluated(*self._initial_values)
                shapes = {name: start.shape for name, start in zip(shapes, starts, strict=True)}
            with model:
                found = blueprint.approximations(self._given) if blueprint.approximations else {}
            likelihoods = {
                n: Approximation(*found[n]) for n in blueprint.approximated if n in found
            }
            return Coordinates(model, shapes, likelihoods, self._given.truncations, blueprint)

    @cached_property
    def _initial_values(self) -> list[Tensor]:
        return make_initial_point_expression(
            free_rvs=self.model.free_RVs,
            rvs_to_transforms=self.model.rvs_to_transforms,
            initval_strategies=self.model.rvs_to_initial_values,
            return_transformed=True,
        )

    def initial_point(self, numbers: Data) -> Array:
        """Return PyMC's initial point, in centred coordinates."""

        def graphs() -> list[Tensor]:
            return [pt.concatenate([value.ravel() for value in self._initial_values])]

        [[z]] = self._at_coordinates("start", graphs, np.zeros((1, self.coordinates.size)), numbers)
        return z

    def to_centred(self, z: Array, numbers: Data) -> Array:
        coordinates = self.coordinates
        if not coordinates.differ:
            return z
        return self._at_coordinates("to", lambda: [coordinates.to_centred], z, numbers)[0]

    def from_centred(self, z: Array, numbers: Data) -> Array:
        coordinates = self.coordinates
        if not coordinates.differ:
            return z
        return self._at_coordinates("from", lambda: [coordinates.from_centred], z, numbers)[0]

    def constrained(self, names: Sequence[str], z: Array, numbers: Data) -> list[Array]:
        """Return free variables on their constrained scales, at rows of centred coordinates."""

        def graphs() -> list[Tensor]:
            variables = [self.model[name] for name in names]
            return self.coordinates.at_centred(self.model.replace_rvs_by_values(variables))

        return self._at_coordinates(tuple(names), graphs, z, numbers) if names else []

    def unconstrained(self, values: Mapping[str, Array], numbers: Data) -> Array:
        """Return rows of centred coordinates, given rows of every free variable's values."""
        with graph_work():
            if "unconstrained" not in self._functions:
                inputs, transformed = forward_transforms(self.model)
                outputs = list(transformed.values())
                self._functions["unconstrained"] = Batched(inputs, outputs, numbers)
        rows = [values[name] for name in self.free_names]
        parts = self._functions["unconstrained"](rows, numbers)
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def log_density(self, z: Array, numbers: Data) -> Array:
        """Return the log density that NUTS samples, at a few rows of non-centred coordinates."""

        def graphs() -> list[Tensor]:
            total = pt.add(*self.coordinates.log_densities.values())
            return [stabilised(total) if saturates(total) else total]

        return self._at_coordinates("logp", graphs, z, numbers)[0]

    def interpreted_terms(self, centred: bool, numbers: Data) -> list[tuple[Term, Batched]]:
        """Return each term of the log density, with a function for its value and its gradient."""
        if centred not in self._terms:
            switch = {self.coordinates.centred: pt.constant(float(centred), dtype="float64")}
            with interpreting():
                self._terms[centred] = [
                    (term, Batched([term.z], simplified(with_gradient(graph, term.z)), numbers))
                    for term in self.coordinates.terms
                    for graph in substituted([term.log_density], switch)
                ]
        return self._terms[centred]

    def _at_coordinates(
        self, key: Hashable, graphs: Callable[[], list[Tensor]], z: Array, numbers: Data
    ) -> list[Array]:
        with graph_work():
            if key not in self._functions:
                coordinates = self.coordinates
                outputs = substituted(
                    graphs(), {coordinates.centred: pt.constant(0.0, dtype="float64")}
                )
                self._functions[key] = Batched([coordinates.z], outputs, numbers)
        return self._functions[key]([z], numbers)

    # On the variables' constrained scales.

    @cached_property
    def _values(self) -> dict[Tensor, Tensor]:
        """Map each free variable to a new input, and each observed variable to its data."""
        model = self.model
        free = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        return free | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}

    def deterministics(self, names: Sequence[str], values: Values, numbers: Data) -> list[Array]:
        def graphs() -> list[Tensor]:
            found = substituted([self.model[name] for name in names], self._values)
            if is_random(*found):
                raise InputError(
                    "The model's Deterministics depend on random draws that are not among its "
                    "variables. Register each distribution under a name, without .dist()."
                )
            return found

        return self._at_values(("deterministics", *names), graphs, values, numbers)

    def log_terms(
        self, names: Sequence[str], values: Values, numbers: Data, summed: bool = False
    ) -> list[Array]:
        """Return each random variable's log density, without Jacobian, or Potential's value."""

        def graphs() -> list[Tensor]:
            terms = conditional_logp(self._values)
            variables = [self.model[name] for name in names]
            found = [
                terms[self._values[variable]]
                if variable in self._values
                else substituted([variable], self._values)[0]
                for variable in variables
            ]
            found = [stabilised(term) if _has_sigmoid(term) else term for term in found]
            return [term.sum() for term in found] if summed else found

        return self._at_values(("terms", summed, *names), graphs, values, numbers)

    def _at_values(
        self,
        key: tuple[object, ...],
        graphs: Callable[[], list[Tensor]],
        values: Values,
        numbers: Data,
    ) -> list[Array]:
        """Evaluate graphs at ``values``, which may lack the variables that they do not read."""
        free = [rv for rv in self.model.free_RVs if rv.name in values]
        key = (*key, *free)
        with graph_work():
            if key not in self._functions:
                self._functions[key] = Batched([self._values[rv] for rv in free], graphs(), numbers)
        return self._functions[key]([values[rv.name] for rv in free], numbers)

    def simulate(self, rng: np.random.Generator, values: Values, numbers: Data) -> dict[str, Array]:
        """Simulate data given one value of some free variables, drawing the rest from priors."""
        observed = self.model.observed_RVs
        given = tuple(rv for rv in self.model.free_RVs if rv.name in values)
        with graph_work():  # the function holds its random state
            if given not in self._simulators:
                inputs = {rv: rv.type() for rv in given}
                outputs = substituted(observed, inputs)
                key = (
                    "simulator",
                    *(rv.name for rv in given),
                    flattened([*inputs.values(), *outputs]),
                )
                if key not in self.shared:
                    # Python would step through a time series once for each of thousands of draws.
                    self.shared[key] = RandomFunction(
                        [*inputs.values()], outputs, numbers, compiled=has_loop(outputs)
                    )
                self._simulators[given] = self.shared[key]
            self._simulators[given].reseed(rng)
            results = self._simulators[given]([values[rv.name] for rv in given], numbers)
        return dict(zip((rv.name for rv in observed), results, strict=True))

    def draw_latent(
        self,
        wanted: Collection[str],
        values: Values,
        numbers: Data,
        count: int,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        """Draw the free variables that ``wanted`` depends on and ``values`` lacks, a row a draw."""
        model, known = self.model, dict(values)

        def draw_ancestors(variables: list[Tensor]) -> None:
            for rv in unknowns_in(model, variables):
                if rv.name not in known:
                    draw_ancestors(rv.owner.inputs)
                    if rv.name not in self._priors:
                        self._priors[rv.name] = PriorSampler(model, rv, numbers)
                    known[rv.name] = self._priors[rv.name].draw(known, numbers, count, rng)

        try:
            with graph_work():
                draw_ancestors([model[name] for name in wanted])
        except (NotImplementedError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise NotApplicableError(f"This model's prior cannot be simulated: {reason}") from error
        return {name: rows for name, rows in known.items() if name not in values}
