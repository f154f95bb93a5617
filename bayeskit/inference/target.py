"""The density that NUTS explores: a mixture-free piece of a model, on unconstrained coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories import Model
from bayeskit.factories.likelihood import LATENT, Points
from bayeskit.factories.normal_normal import combine_normals
from bayeskit.numerics import REAL, Array, Interval, Numeric, quietly
from bayeskit.numerics.point import confine, constrain, unconstrain
from bayeskit.priors import Point, Prior
from bayeskit.priors.family import combinations
from bayeskit.symbolic.tape import stack

type Bell = tuple[Numeric, Numeric]  # a centre and a width on the unconstrained scale
# Supplies an unknown's coordinates, given its name, shape, bounds and standardising bell.
type Source = Callable[[str, tuple[int, ...], Interval, Bell | None], Numeric]


@dataclass(frozen=True, eq=False)
class Target:
    """Unless ``centred``, a normal-like unknown is measured from where its prior and the data
    roughly put it, given the unknowns above it. That removes funnels, at any sample size."""

    model: Model
    priors: Mapping[str, Prior]  # an array under a mixture has an entry for each element
    log_weight: float
    picks: Mapping[str, tuple[Prior, int]]
    centred: bool

    @staticmethod
    def pieces_of(model: Model, centred: bool) -> list[Target]:
        priors: dict[str, Prior] = {}
        for name, prior in model.priors.items():
            shape = model.shape(name)
            if shape and len(prior.pieces) > 1 and prior.hyperpriors:
                raise InputError(f"The array {name} takes a mixture or hyperpriors, but not both.")
            split = shape and len(prior.pieces) > 1
            priors |= dict.fromkeys(_elements(name, shape) if split else [name], prior)
        return [
            Target(model, parts, math.log(weight), picks, centred)
            for weight, parts, picks in combinations(priors)
        ]

    @property
    def _untangling(self) -> Callable[[Numeric], Numeric] | None:
        return self.model.likelihood.untangling({**self.model.known, **self.priors})

    def _untangled(self, z: Numeric) -> Numeric:
        return self._untangling(z) if self._untangling and not self.centred else z

    def _walk(self, source: Source) -> _Walk:
        likelihood = self.model.likelihood
        # Priors of a user's model that cannot form a funnel keep one form, which saves a compile.
        plain = likelihood.opaque and len(self.model.unknowns) == len(self.model.priors)
        # An untangling takes the guides' place, and leaves them as the other parameterisation.
        centred = self.centred != bool(self._untangling)
        walk = _Walk(source, centred and not plain, self.model.complete({}))
        for name in reversed(list(self.model.priors)):
            shape, limits = self.model.shape(name), likelihood.parameters[name]
            if name in self.priors:
                prior = self.priors[name]
                guided = not centred and (prior.bell_support == limits or not prior.proper)
                guide = likelihood.guide(name, walk.points) if guided else None
                walk.visit(name, prior, shape, limits, guide)
                continue
            for element in _elements(name, shape):
                walk.visit(element, self.priors[element], (), limits, None)
            parts = map(walk.points.pop, _elements(name, shape))
            walk.points[name] = Point(*map(stack, zip(*parts, strict=True)))
        if likelihood.latent_size:
            z = source(LATENT, (likelihood.latent_size,), REAL, None)
            values, log_density = likelihood.place_latent(z, walk.points, self.centred)
            walk.points[LATENT] = Point.at(values)
            walk.log_density = walk.log_density + log_density
        return walk

    def _read(self, z: Numeric) -> _Walk:
        used, z = 0, self._untangled(z)

        def source(name: str, shape: tuple[int, ...], *_: Any) -> Numeric:
            nonlocal used
            start, used = used, used + math.prod(shape)
            return z[..., start:used] if shape else z[..., start]

        return self._walk(source)

    def log_density(self, z: Numeric) -> Numeric:
        walk = self._read(z)
        return walk.log_density + self.model.likelihood.unplaced_log_likelihood(walk.points)

    @quietly
    def points(self, z: Array) -> Points:
        """The unknowns at these coordinates. Arrays are flat along the last axis."""
        known = self.model.known
        return {name: point for name, point in self._read(z).points.items() if name not in known}

    @quietly
    def coordinates(self, values: Mapping[str, Array], count: int) -> Array:
        """The inverse of `points`, except that `LATENT` is taken as coordinates already.

        An unknown that is left out, or NaN, goes to its prior's middle.
        """
        columns, values = [], dict(values)
        for name in self.model.priors.keys() & values.keys() - self.priors.keys():
            elements = _elements(name, self.model.shape(name))
            values |= zip(elements, values[name].T, strict=True)

        def source(name: str, shape: tuple[int, ...], bounds: Interval, bell: Bell | None) -> Array:
            x = values.get(name, np.full(count, np.nan))
            if shape:
                x = np.broadcast_to(x.reshape(count, -1), (count, math.prod(shape)))
            z = unconstrain(x, *bounds)
            z = z if bell is None else (z - bell[0]) / bell[1]
            columns.append(np.nan_to_num(z, posinf=0, neginf=0))
            return columns[-1]

        self._walk(source)
        return self._untangled(np.column_stack(columns))

    @cached_property
    def unknowns(self) -> dict[str, Prior]:
        return dict(pair for name, prior in self.priors.items() for pair in prior.nested(name))


def _elements(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}[{index}]" for index in range(math.prod(shape))]


@dataclass
class _Walk:
    """Places the unknowns from the top of the hierarchy down, adding up their log density."""

    source: Source
    centred: bool
    points: dict[str, Point]
    log_density: Numeric = 0.0

    def visit(
        self, name: str, prior: Prior, shape: tuple[int, ...], limits: Interval, guide: Bell | None
    ) -> Numeric:
        cut = prior.bell_support != prior.support
        if cut and prior.location in prior.hyperpriors and not (self.centred or shape):
            return self._visit_upwards(name, prior, guide)
        given: dict[str, Numeric] = {}
        for key in sorted(prior.hyperpriors, key=lambda key: key == prior.location):
            hyper, passed = prior.hyperpriors[key], None
            guided = key == prior.location and hyper.support == REAL
            if guided and guide and (own := prior.location_and_scale(given)):
                passed = guide[0], np.hypot(guide[1], own[1])
            value = self.visit(f"{name}_{key}", hyper, (), REAL, passed)
            given[key] = value[..., None] if shape else value

        bounds = prior.bounds(given) if given else prior.support
        bounds = bounds if prior.proper else (max(bounds[0], limits[0]), min(bounds[1], limits[1]))
        bell = None if self.centred else prior.location_and_scale(given)
        if guide and (bell or bounds == REAL):
            bell = combine_normals(*bell, *guide) if bell else guide
        if bell and cut:
            bell = confine(*bell, *prior.support)
        point, log_jacobian = self._place(name, shape, bounds, bell)
        term = prior.log_density(point, given) + log_jacobian
        self.log_density = self.log_density + (term.sum(-1) if shape else term)
        return point.x

    def _visit_upwards(self, name: str, prior: Prior, guide: Bell | None) -> Numeric:
        """A cut bell's value, then its location: in the other order the cut is a sheer wall."""
        hypers, key = dict(prior.hyperpriors), str(prior.location)
        location = hypers.pop(key)
        given = {k: self.visit(f"{name}_{k}", hyper, (), REAL, None) for k, hyper in hypers.items()}
        bell = confine(*guide, *prior.support) if guide else None
        point, log_jacobian = self._place(name, (), prior.support, bell)
        own = prior.location_and_scale(given)
        passed = (point.x, own[1]) if own and location.bell_support == REAL else None
        given[key] = self.visit(f"{name}_{key}", location, (), REAL, passed)
        self.log_density = self.log_density + prior.log_density(point, given) + log_jacobian
        return point.x

    def _place(
        self, name: str, shape: tuple[int, ...], bounds: Numeric, bell: Bell | None
    ) -> tuple[Point, Numeric]:
        """An unknown's point, and its log Jacobian."""
        z = self.source(name, shape, bounds, bell)
        point, log_jacobian = constrain(z if bell is None else bell[0] + bell[1] * z, *bounds)
        self.points[name] = point
        log_width = 0.0 if bell is None else np.log(bell[1])
        return point, log_jacobian + log_width + (0 * z if shape else 0.0)  # one for each element
