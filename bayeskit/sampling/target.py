"""What NUTS explores: the PyMC model of one mixture component, in one parameterisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.description import Blueprint
from bayeskit.errors import InputError
from bayeskit.model import Draws, Model, Points, Slots, blueprint_of, free_values
from bayeskit.numerics import (
    Array,
    Density,
    Floats,
    Indices,
    PrecisePoint,
    constrain,
    quietly,
    unconstrain,
)
from bayeskit.priors import Prior, combinations
from bayeskit.sampling.interpreted import Interpreter
from bayeskit.sampling.preconditioner import Preconditioner
from bayeskit.sampling.walls import bounded_priors
from bayeskit.variable import Data, element_labels

if TYPE_CHECKING:
    from bayeskit.graph import ModelGraph
    from bayeskit.sampling.compiled import CompiledDensity

_DEPTH = 3  # passes, since a non-centred coordinate depends on the variables above it


@dataclass(frozen=True, eq=False)
class Target:
    """A log density in unconstrained coordinates, with maps to and from the variables' values.

    ``z`` is a row of those coordinates, or an array of rows. See `graph.coordinates`.
    """

    model: Model
    priors: Mapping[str, Prior]  # an array under a mixture has an entry for each element
    log_weight: float = 0.0  # of this component, under the prior
    indicators: Mapping[str, tuple[Prior, int]] = field(default_factory=dict)
    centred: bool = False
    kept_centred: frozenset[str] = frozenset()  # variables that are centred in any case
    interpreted: bool = False  # whether its densities start out in NumPy, to save a compile

    def __getstate__(self) -> dict[str, object]:
        """Leave out the graph and the compiled code, which cannot be pickled."""
        return {name: vars(self)[name] for name in self.__match_args__}

    @cached_property
    def _blueprint(self) -> Blueprint:
        model = self.model
        slots: Slots = {**model.known, **self.priors}
        found = blueprint_of(
            model.likelihood, slots, model.factors, sampled=not model.samples_groups
        )
        return replace(found, kept_centred=self.kept_centred)

    @property
    def numbers(self) -> Data:
        """The data and the priors' parameters, as the graph's methods take them."""
        return self._blueprint.numbers

    @cached_property
    def graph(self) -> ModelGraph:
        from bayeskit.graph import graph_of

        return graph_of(self._blueprint)

    @property
    def size(self) -> int:
        return self.graph.coordinates.size

    @property
    def slices(self) -> Mapping[str, slice]:
        """Where each of the PyMC model's free variables lies in ``z``."""
        return self.graph.coordinates.slices

    def name_at(self, column: int) -> str:
        """Return the name of the free variable that has this column in ``z``."""
        return next(name for name, columns in self.slices.items() if column < columns.stop)

    def parameterised(self, centred: bool, kept_centred: frozenset[str] = frozenset()) -> Target:
        """Return the target in other coordinates, or itself if they are the same."""
        if (centred, kept_centred) == (self.centred, self.kept_centred):
            return self
        return replace(self, centred=centred, kept_centred=kept_centred)

    @cached_property
    def unknowns(self) -> dict[str, Prior]:
        return dict(pair for name, prior in self.priors.items() for pair in prior.nested(name))

    # The shape of its hierarchy.

    @cached_property
    def group_level(self) -> list[str]:
        """The names of the arrays and latent variables whose priors depend on other unknowns.

        If there are any, the density's peak may be far from its bulk.
        """
        model = self.model
        return [
            name
            for name in self.slices
            if model.variable(name).group_level
            or ((model.shape(name) or name in model.latent) and not self.graph.is_top_level(name))
        ]

    @property
    def levels(self) -> list[Indices]:
        """The columns in ``z`` of each `group_level` variable."""
        return [np.arange(self.size)[self.slices[name]] for name in self.group_level]

    @cached_property
    def group_scales(self) -> Indices:
        """The columns in ``z`` of the logs of the group scales."""
        chosen = np.zeros(self.size, bool)
        for name, columns in self.slices.items():
            chosen[columns] = self.model.variable(name).group_scale
        return np.flatnonzero(chosen)

    # The density.

    @cached_property
    def _compiled(self) -> Callable[[Array], CompiledDensity]:
        from bayeskit.sampling.compiled import bind

        return bind(self.graph, self.numbers, self.centred)

    def compiled_density(self, preconditioner: Preconditioner) -> CompiledDensity:
        """Return `density` as machine code, which NUTS needs."""
        return self._compiled(preconditioner.table)

    @cached_property
    def _all_terms(self) -> Callable[[Array], Density]:
        return self._terms(lambda _: True) if self.interpreted else self._compiled

    def density(self, preconditioner: Preconditioner | None = None) -> Density:
        """Return the log density and gradient, in the preconditioner's coordinates or in ``z``.

        It reads the preconditioner's table at each call.
        """
        return self._all_terms(preconditioner.table if preconditioner else self._identity)

    def density_without_prior(self, column: int) -> Density:
        """Return the density in ``z``, less the top-level prior on one column, if it has one."""
        name = self.name_at(column)
        return self._terms(lambda prior_of: prior_of != name)(self._identity)

    def prior_density(self, name: str) -> Density:
        """Return the prior density, in ``z``, of a variable whose prior is a separate term."""
        return self._terms(lambda prior_of: prior_of == name)(self._identity)

    @property
    def _identity(self) -> Array:
        return Preconditioner.identity(self.size).table

    def _terms(self, keeps: Callable[[str], bool]) -> Callable[[Array], Density]:
        """Return a function from a preconditioner's table to the sum of some terms."""
        given = self.graph, self.numbers, self.centred, keeps

        def compiled() -> Callable[[Array], CompiledDensity]:
            from bayeskit.sampling.compiled import bind

            return bind(*given)

        if self.interpreted:
            return Interpreter(*given, compile=lambda: compiled()(self._identity)).density
        return compiled()

    # Between coordinates and values.

    def to_centred(self, z: Array) -> Array:
        """Return PyMC's unconstrained values at ``z``, which all parameterisations share."""
        return self._changed(self.graph.to_centred, z)

    def from_centred(self, values: Array) -> Array:
        return self._changed(self.graph.from_centred, values)

    def _changed(self, change: Callable[..., Array], z: Array) -> Array:
        if self.centred:
            return z
        return change(z.reshape(-1, self.size), self.numbers).reshape(z.shape)

    def initial_point(self) -> Array:
        """Return PyMC's initial point, in this target's coordinates."""
        return self.from_centred(self.graph.initial_point(self.numbers))

    @cached_property
    def _columns(self) -> dict[str, slice | int]:
        """Each unknown's columns in ``z``. An unknown may be one element of a PyMC array."""
        columns: dict[str, slice | int] = {}
        for name, place in self.slices.items():
            axes = self.model.variable(name).axes
            if name in self.unknowns:
                columns[name] = place if axes else place.start
            elif name not in self.model.latent:
                columns |= zip(
                    element_labels(name, axes), range(place.start, place.stop), strict=True
                )
        return columns

    def column_of(self, element: str) -> int:
        """Return the column in ``z`` of a scalar unknown, or of one element of an array."""
        name = element if element in self._columns else element.partition("[")[0]
        if isinstance(place := self._columns[name], int):
            return place
        return place.start + element_labels(name, self.model.variable(name).axes).index(element)

    def _bounds(self, name: str, points: Points) -> tuple[Floats, Floats, int]:
        """Return an unknown's bounds, and the sign of PyMC's transform relative to `constrain`."""
        prior, (least, most) = self.unknowns[name], self.model.variable(name).range
        column = (..., None) if self.model.shape(name) else ...
        given = {key: points[f"{name}_{key}"].x[column] for key in prior.hyperpriors}
        lower, upper = prior.bounds(given) if given else prior.support
        if not prior.proper:
            lower, upper = max(lower, least), min(upper, most)
        return lower, upper, -1 if np.all(np.isinf(lower) & np.isfinite(upper)) else 1

    @quietly
    def _points(self, centred: Array) -> dict[str, PrecisePoint]:
        points: dict[str, PrecisePoint] = {}
        for name in reversed(self.unknowns):  # hyperparameters first
            lower, upper, sign = self._bounds(name, points)
            points[name] = constrain(sign * centred[..., self._columns[name]], lower, upper)[0]
        return points

    def values(self, z: Array) -> tuple[Points, dict[str, Array]]:
        """Return the unknowns' values at ``z``, and the latent variables'. Arrays are flattened."""
        model, centred = self.model, self.to_centred(z)
        points = self._points(centred)
        for name in model.scalar_priors.keys() - points.keys():
            parts = [points[label] for label in element_labels(name, model.variable(name).axes)]
            points[name] = PrecisePoint(*(np.stack(part, -1) for part in zip(*parts, strict=True)))
        rows = centred.reshape(-1, self.size)
        found = self.graph.constrained(model.latent, rows, self.numbers)
        latent = {
            name: np.asarray(array, float).reshape(*z.shape[:-1], *[-1] * bool(model.shape(name)))
            for name, array in zip(model.latent, found, strict=True)
        }
        return {name: points[name] for name in model.unknowns}, latent

    @quietly
    def coordinates(self, values: Mapping[str, Array], z: Array) -> Array:
        """Return the rows of ``z`` with some `unknowns` set to these values, except where NaN."""
        layout = self.graph.coordinates
        moves = any(name not in self.slices or layout.depends_on_unknowns(name) for name in values)
        for _ in range(_DEPTH if (moves or layout.involution) and not self.centred else 1):
            centred, given = np.array(self.to_centred(z)), np.zeros(z.shape, bool)
            points = self._points(centred)
            for name, x in values.items():
                lower, upper, sign = self._bounds(name, points)
                column = self._columns[name]
                unconstrained = sign * unconstrain(
                    x[:, None] if isinstance(column, slice) else x, lower, upper
                )
                given[:, column] = np.isfinite(unconstrained)
                centred[:, column] = np.where(
                    np.isfinite(unconstrained), unconstrained, centred[:, column]
                )
            changed = self.from_centred(centred)
            z = np.where(given & np.isfinite(changed), changed, z)
            if given.all():
                break
        return z


def component_targets(model: Model) -> list[Target]:
    """Return a target for each way to take one component from every mixture prior.

    This does not import PyMC.
    """
    priors: dict[str, Prior] = {}
    bounded = bounded_priors(model)
    for name, prior in bounded.priors.items():
        axes, mixed = model.variable(name).axes, len(prior.pieces) > 1
        if axes and mixed and prior.hyperpriors:
            raise InputError(f"The array {name} takes a mixture or hyperpriors, but not both.")
        priors |= dict.fromkeys(element_labels(name, axes) if mixed else [name], prior)
    return [
        Target(model, parts, math.log(weight) + bounded.log_mass, indicators)
        for weight, parts, indicators in combinations(priors)
    ]


def coordinates_of(target: Target, draws: Draws) -> Array:
    """Return the draws in the target's coordinates, shaped (chain, draw, coordinate)."""
    values = free_values(target.model, target.graph, draws)
    z = target.from_centred(target.graph.unconstrained(values, target.numbers))
    return z.reshape(*next(iter(draws.values())).shape[:2], -1)
