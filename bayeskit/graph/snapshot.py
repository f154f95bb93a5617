"""`Snapshot`: a frozen PyMC model, with its variables' priors, ranges, shapes and labels."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.gradient import NullTypeGradError

from bayeskit.errors import InputError
from bayeskit.graph import distributions
from bayeskit.graph.copying import copied, given_priors, observed_data, without
from bayeskit.graph.declarations import Given
from bayeskit.graph.distributions import MAX_ELEMENTS, kind
from bayeskit.graph.layers import Layers
from bayeskit.graph.tensors import PyMCModel, Tensor, evaluated, graph_work, substituted
from bayeskit.numerics import REAL, Array, Interval
from bayeskit.priors import Flat, Ordered, Prior, Truncated
from bayeskit.priors.pymc_reading import discrete_prior, priors_of, require_density, whole_prior
from bayeskit.variable import Axes, element_labels

MAX_DERIVED = 10_000  # a Deterministic with more elements than this has no draws kept


@dataclass(frozen=True, eq=False)
class Unknown:
    """One of the model's free variables."""

    range: Interval
    priors: tuple[Prior, ...]  # one for all elements, one for each, or none that can be read
    start: Array
    unconstrained_start: Array
    tie: str  # why no elementwise prior can replace its prior, or "" if one can
    ranges: tuple[Interval, ...] = ()  # of each element, if they differ
    is_uniform: bool = False  # if so, a new prior may reach beyond its range


class Snapshot:
    """A frozen PyMC model, and what has been read from it.

    ``aliases`` holds other names by which a variable's prior may be set. ``potentials`` gives each
    Potential's role, or "" if that is not known.
    """

    def __init__(
        self, model: PyMCModel, aliases: Mapping[str, str], potentials: Mapping[str, str]
    ) -> None:
        self.model, self.aliases, self.potentials = model, aliases, potentials
        self._cache: dict[Hashable, Any] = {}
        ranges = {
            rv.name: distributions.range_of(rv, model.rvs_to_transforms[rv])
            for rv in model.free_RVs
        }
        self.layers = Layers(model, ranges)
        self.data = observed_data(model)
        starts, unconstrained_starts, shapes = _initial_values(model)
        self.unknowns = {
            name: self._unknown(model[name], ranges[name], starts[name], unconstrained_starts[name])
            for name in ranges
        }
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        self.deterministics = [name for name, size in sizes.items() if 0 < size <= MAX_DERIVED]
        self.left_out = [name for name, size in sizes.items() if size > MAX_DERIVED]
        shapes = {name: start.shape for name, start in starts.items()} | shapes
        self.axes = {name: self.axes_of(name, shape) for name, shape in shapes.items() if shape}
        self.priors: dict[str, Prior] = {}
        self.array_of: dict[str, str] = {}  # for each element that can take a separate prior
        for name, unknown in self.unknowns.items():
            if not (unknown.priors or distributions.is_discrete(model[name])):
                require_density(model[name], f"The prior of {name}")
            if unknown.start.ndim and unknown.start.size <= MAX_ELEMENTS and not unknown.tie:
                self.array_of |= dict.fromkeys(element_labels(name, self.axes[name]), name)
            if len(unknown.priors) > 1:
                self.priors |= zip(self.elements(name), unknown.priors, strict=True)
            elif unknown.priors:
                self.priors[name] = unknown.priors[0]

    def __getstate__(self) -> bytes:
        """Use cloudpickle, since pickle refuses a PyMC model, and leave the caches behind."""
        return cloudpickle.dumps(vars(self) | {"_cache": {}})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def _unknown(
        self, rv: Tensor, limits: Interval, start: Array, unconstrained_start: Array
    ) -> Unknown:
        transform = self.model.rvs_to_transforms[rv]
        if not start.size:
            raise InputError(f"{rv.name} has the shape {start.shape}, with no elements. Drop it.")
        if distributions.is_discrete(rv):
            limits = distributions.discrete_range(rv)
            return Unknown(limits, (), start, unconstrained_start, "is discrete")
        if not distributions.is_elementwise(transform):
            return Unknown(
                limits, (), start, unconstrained_start, f"has the {transform.name} transform"
            )
        if "LKJ" in kind(rv):
            return Unknown(limits, (), start, unconstrained_start, "is a correlation matrix")
        is_uniform = kind(rv) == "UniformRV" and not distributions.truncates_support(rv, transform)
        if distributions.has_random_bounds(rv, transform) and not is_uniform:
            return Unknown(
                limits, (), start, unconstrained_start, "has bounds that depend on other unknowns"
            )
        ends = np.broadcast_arrays(*distributions.element_ranges(rv, transform), start)[:2]
        ranges = tuple(zip(*(end.ravel().tolist() for end in ends), strict=True))
        if len(set(ranges)) == 1:
            ranges = ()
        try:
            priors = (
                () if rv.name in self.layers.groups else priors_of(rv, start.shape, MAX_ELEMENTS)
            )
            priors = _within_ranges(priors, ranges or (limits,))
        except InputError as error:
            raise InputError(f"The prior of {rv.name} is not valid: {error}") from None
        if priors and all(prior.proper for prior in priors):
            limits = min(p.support[0] for p in priors), max(p.support[1] for p in priors)
            if limits[0] == limits[1]:
                raise InputError(
                    f"The prior of {rv.name} has all its mass on {limits[0]:g}. Write that number "
                    "in its place, or give it a prior that allows other values too."
                )
        tie = "has bounds that differ by element" if ranges and not (priors or is_uniform) else ""
        return Unknown(limits, priors, start, unconstrained_start, tie, ranges, is_uniform)

    @cached_property
    def has_gradient(self) -> bool:
        """Whether every unknown is continuous, and the log density has a gradient in it."""
        if any(map(distributions.is_discrete, self.model.free_RVs)):
            return False
        model = self.model
        unread = [rv for rv in model.free_RVs if not self.unknowns[rv.name].priors]
        try:
            with graph_work():
                terms = [*unread, *model.observed_RVs, *model.potentials]
                total = model.logp(terms) if terms else pt.zeros(())
                pt.grad(total, model.value_vars, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError):
            return False
        except (RuntimeError, ValueError):  # it has no log density, which a fit will explain
            pass
        return True

    def build(self, given: Given) -> PyMCModel:
        """Rebuild the model with the priors or the known values that ``given`` has."""
        return copied(self.model, lambda: given_priors(self.model, given), given.coords)

    @property
    def graphs(self) -> OrderedDict[Hashable, object]:
        """Return the cache of the graphs that were made by `build`."""
        return self.cached("graphs", OrderedDict)

    @property
    def shared(self) -> dict[Hashable, Any]:
        """Return the cache of functions that all those graphs can use."""
        return self.cached("shared", dict)

    def cached[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Compute once something that does not depend on the choice of priors."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def without_potentials(self, names: Collection[str]) -> Snapshot:
        """Return the snapshot of a copy that lacks these Potentials."""
        kept = {name: role for name, role in self.potentials.items() if name not in names}
        with graph_work():
            return Snapshot(without(self.model, names), self.aliases, kept)

    def describe_aliases(self) -> list[str]:
        return [
            f"{name} is {alias} at the predictors' means, and takes its prior."
            for alias, name in self.aliases.items()
        ]

    def constant(self, variable: Tensor) -> Array:
        """Return the value of a part of the graph that depends on no unknown."""
        return self.cached(variable, lambda: evaluated(variable)[0])

    def constraint(self, parameter: str) -> Interval:
        """Return the interval to which a new prior for the parameter is truncated."""
        return (
            REAL if self.unknowns[self.variable_of(parameter)].is_uniform else self.range(parameter)
        )

    def variable_of(self, parameter: str) -> str:
        """Return the array of which a parameter is an element, or else the parameter itself."""
        return self.array_of.get(parameter, parameter)

    def range(self, parameter: str) -> Interval:
        """Return the parameter's range under the prior that the model was written with."""
        if parameter in self.array_of and parameter in self.priors:
            return self.priors[parameter].support
        return self.unknowns[self.variable_of(parameter)].range

    def prior(self, name: str) -> Prior:
        """Return the prior of a whole top-level variable, whatever its distribution."""

        def read() -> Prior:
            rv, shape = self.model[name], self.unknowns[name].start.shape
            if distributions.is_discrete(rv):
                return discrete_prior(rv)
            found, transform = whole_prior(rv, shape), self.model.rvs_to_transforms[rv]
            if not distributions.ordering(transform):
                return found
            return Ordered(
                distributions.confined(found, distributions.ordered_range(rv, transform))
            )

        return self.cached(("prior", name), read)

    def start(self, parameter: str) -> Array:
        """Return a parameter's initial value, as a number or a flat array."""
        start = self.unknowns[self.variable_of(parameter)].start
        if parameter in self.array_of:
            return np.array(start.flat[self.elements(self.array_of[parameter]).index(parameter)])
        return start.ravel() if start.ndim else start

    def elements(self, name: str) -> list[str]:
        """Return the labels of an array's elements, if they can be separate parameters."""
        return [element for element, array in self.array_of.items() if array == name]

    def axes_of(self, name: str, shape: tuple[int, ...]) -> Axes:
        """Return the model's dims and coords where they can label elements, else numbered ones."""
        dims = self.model.named_vars_to_dims.get(name) or ()
        axes: dict[str, Sequence[Any]] = {}
        for axis, length in enumerate(shape):
            dim: Any = dims[axis] if len(dims) == len(shape) else None
            labels = self.model.coords.get(dim) or range(length)
            if dim is None or dim in axes or len(labels) != length:
                dim = f"{name}_dim_{axis}"
            if len(labels) != length or len(set(map(str, labels))) != length:
                labels = range(length)
            axes[dim] = [_plain(label) for label in labels]
        return axes


def _within_ranges(priors: tuple[Prior, ...], ranges: tuple[Interval, ...]) -> tuple[Prior, ...]:
    """Truncate priors to ranges. Either tuple has one entry, or one for each element."""
    if len(ranges) == 1:
        return tuple(distributions.confined(prior, ranges[0]) for prior in priors)
    if not priors or len(ranges) > MAX_ELEMENTS:
        return ()
    return tuple(
        Truncated(prior, *limits)
        if isinstance(prior, Flat)
        else distributions.confined(prior, limits)
        for prior, limits in zip(priors * (len(ranges) // len(priors)), ranges, strict=True)
    )


def _plain(label: Any) -> Any:
    """Return a coordinate's label as a plain Python value."""
    if isinstance(label, tuple):  # from a MultiIndex
        return ", ".join(map(str, label))
    return label.item() if isinstance(label, np.number | np.str_) else label


def _initial_values(model: PyMCModel) -> tuple[dict[str, Array], dict[str, Array], dict[str, Any]]:
    """Return the initial values, constrained and not, and the shapes of the Deterministics."""
    free = model.free_RVs
    starts = make_initial_point_expression(
        free_rvs=free,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    unconstrained_starts = evaluated(*starts)
    values = [model.rvs_to_values[rv] for rv in free]
    swaps = dict(zip(values, unconstrained_starts, strict=True))
    graphs = model.replace_rvs_by_values([*free, *model.deterministics])
    results = evaluated(*substituted(graphs, swaps))
    constrained = {rv.name: result.astype(float) for rv, result in zip(free, results, strict=False)}
    derived = zip(model.deterministics, results[len(free) :], strict=True)
    shapes = {variable.name: result.shape for variable, result in derived}
    return constrained, dict(zip(constrained, unconstrained_starts, strict=True)), shapes
