"""The priors of a sweep's many models at once: their log densities, supports and probes.

A probe is a place at which a mode could lie without any fit having drawn from it. The weight that a
draw would have there bounds the mode's mass. That needs no gradient, and so is quick enough for
thousands of priors.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import Model, Points, log_terms, replacing_priors
from bayeskit.numerics import (
    Array,
    Indices,
    PrecisePoint,
    constrain,
    inside,
    quietly,
    unconstrained,
)
from bayeskit.priors import Family, Prior
from bayeskit.robustness.reweight.change import log_joint
from bayeskit.robustness.reweight.pool import PROBE_LEVELS
from bayeskit.sampling import coordinates_of, whole_target

_MOST_HINTS = 16  # peaks of the likelihood that are probed
_MOST_NESTED = 3  # unknowns in one prior; past it, only their medians are probed
# Places along an unconstrained coordinate whose draws run from 0 to 1. They reach 1,500.
_STRIDES = np.cumsum(1.5 ** np.arange(22)) / 10
_PLACES = np.r_[-_STRIDES, np.linspace(0, 1, 9), 1 + _STRIDES]
_COMBINATIONS = 600  # of those places, if there are several coordinates

type _Probes = tuple[dict[str, Array], Array]  # values and log priors, both by (model, probe)


@dataclass(frozen=True, eq=False)
class PriorStack:
    """The priors that several models put on the same quantities, with a row for each model."""

    models: Sequence[Model]
    names: Sequence[str]

    @cached_property
    def _scalar(self) -> dict[str, list[Prior]]:
        """Each model's prior on each quantity, except those that only PyMC can evaluate."""
        first, found = self.models[0], {}
        for name in self.names:
            if name in replacing_priors(first):
                found[name] = [replacing_priors(model)[name] for model in self.models]
            elif name in first.unknowns:
                found[name] = [model.unknowns[name] for model in self.models]
        return found

    @cached_property
    def _families(self) -> dict[str, _OneFamily]:
        """The priors that one formula can evaluate together, which a large grid needs for speed."""
        numbers = (name for name in self._scalar if not self.models[0].shape(name))
        return {name: found for name in numbers if (found := _OneFamily.of(self._scalar[name]))}

    @quietly
    def log_density(self, points: Points) -> Array:
        """Return the log densities, with a column for each point."""
        return reduce(np.add, (self._log_density_of(name, points) for name in self.names))

    def _log_density_of(self, name: str, points: Points) -> Array:
        if name in self._families:
            return self._families[name].log_density(points[name])
        if name in self._scalar:
            return np.array([log_joint(name, prior, points) for prior in self._scalar[name]])
        return np.array([_log_array_prior(model, name, points[name].x) for model in self.models])

    @quietly
    def probes(self, draws: Points) -> tuple[Points, Array]:
        """Return each prior's typical values and the likelihood's peaks, in every combination.

        Each model has equally many points, listed model after model, and a row of log priors.
        """
        each = [self._probes_of(name, self._hints(name, draws)) for name in self.names]
        combinations = np.indices([logs.shape[1] for _, logs in each]).reshape(len(each), -1)
        points, log_priors = {}, np.zeros((len(self.models), combinations.shape[1]))
        for (values, logs), columns in zip(each, combinations, strict=True):
            log_priors += logs[:, columns]
            for name, x in values.items():
                points[name] = PrecisePoint.at(x[:, columns].reshape(-1, *x.shape[2:]))
        return points, log_priors

    def _hints(self, name: str, draws: Points) -> Array:
        """Return a few of the likelihood's peaks, or else one draw: even a flat prior needs one."""
        hints, most = np.sort(self.models[0].hints(name)), _MOST_HINTS // len(self.names) ** 2 or 1
        if len(hints) > most:
            return hints[np.linspace(0, len(hints) - 1, most).astype(int)]
        return hints if len(hints) else draws[name].x.ravel()[:1]

    def _probes_of(self, name: str, hints: Array) -> _Probes:
        if family := self._families.get(name):
            x = family.probes(hints)
            return {name: x}, family.log_density(PrecisePoint.at(x))
        if name not in self._scalar:
            x = np.array([_centre(model, name) for model in self.models])
            pairs = zip(self.models, x, strict=True)
            return {name: x}, np.array([_log_array_prior(model, name, at) for model, at in pairs])
        priors, shape = self._scalar[name], self.models[0].shape(name)
        variables = [variable for variable, _ in priors[0].nested(name)]
        levels = PROBE_LEVELS if len(variables) <= _MOST_NESTED else PROBE_LEVELS[:1]
        found = [list(_typical_values(name, prior, levels, hints)) for prior in priors]
        width = max(map(len, found))  # a prior with fewer probes repeats some
        values = {
            variable: np.array([np.resize([p[variable] for p in row], width) for row in found])
            for variable in variables
        }
        if shape:
            values[name] = np.repeat(values[name][..., None], np.prod(shape), -1)
        logs = [
            log_joint(
                name, prior, {variable: PrecisePoint.at(x[row]) for variable, x in values.items()}
            )
            for row, prior in enumerate(priors)
        ]
        return values, np.array(logs)

    @cached_property
    def _boxes(self) -> tuple[Indices, Array]:
        """The model of each combination of components, and its support by (quantity, end)."""
        found = [
            (row, box)
            for row, priors in enumerate(zip(*self._scalar.values(), strict=True))
            for box in itertools.product(*([c.prior.support for c in p.pieces] for p in priors))
        ]
        return np.array([row for row, _ in found]), np.array([box for _, box in found])

    @quietly
    def unreached(self, fitted: PriorStack) -> Array:
        """Return, for each model, the length of its support that every fitted prior excludes."""
        if not self._scalar:
            return np.zeros(len(self.models))
        (rows, boxes), reached = self._boxes, fitted._boxes[1]
        if len(self._scalar) > 1:  # it must lie within one fitted prior's
            beyond = np.fmax((boxes[:, None] - reached) * [-1, 1], 0)
            return np.bincount(rows, beyond.sum((2, 3)).min(1))
        wanted, reached = boxes[:, 0], reached[np.argsort(reached[:, 0, 0]), 0]
        lows, highs = np.r_[-np.inf, np.maximum.accumulate(reached[:, 1])], reached[:, 0]
        gaps = np.minimum(wanted[:, 1:], np.r_[highs, np.inf]) - np.maximum(wanted[:, :1], lows)
        return np.bincount(rows, np.fmax(gaps, 0).sum(1))


@dataclass(frozen=True, eq=False)
class _OneFamily:
    """Priors of one family, with a column of values for each of its parameters and bounds."""

    family: type[Family]
    parameters: Array
    support: Array

    @staticmethod
    def of(priors: Sequence[Prior]) -> _OneFamily | None:
        members = [p for p in priors if isinstance(p, Family) and not p.hyperpriors]
        if len(members) < len(priors) or len(set(map(type, members))) > 1:
            return None
        parameters = np.array([member.values(None) for member in members]).T[..., None]
        support = np.array([member.support for member in members]).T[..., None]
        return _OneFamily(type(members[0]), parameters, support)

    def log_density(self, at: PrecisePoint) -> Array:
        values, (lowers, uppers) = self.family.log_density_of(at, *self.parameters), self.support
        if at.x.min() < lowers.max() or at.x.max() > uppers.min():
            values = np.where((lowers <= at.x) & (at.x <= uppers), values, -np.inf)
        return np.fmax(values, -np.inf)

    def probes(self, hints: Array) -> Array:
        """Return each prior's typical values, and the hints moved into its support."""
        typical = self.family.quantile_of(PROBE_LEVELS, False, *self.parameters)
        values = np.c_[typical, np.tile(hints, (len(typical), 1))]
        return inside(values, (self.support[0], self.support[1]))


def _typical_values(
    name: str, prior: Prior, levels: Array, hints: Array | tuple[()] = ()
) -> Iterator[dict[str, float]]:
    """Yield each mixture component's quantiles and hints, at quantiles of its hyperparameters."""
    if not prior.hyperpriors:
        for _, piece, _ in prior.pieces:
            values = np.r_[piece.quantile(levels) if piece.proper else (), hints]
            yield from ({name: x} for x in inside(values, piece.support))
        return
    key, hyperprior = next(iter(prior.hyperpriors.items()))
    for above in _typical_values(f"{name}_{key}", hyperprior, levels):
        with suppress(InputError):  # a truncated prior may keep nothing at this value
            fixed = prior.with_parameter(key, above[f"{name}_{key}"])
            yield from (above | below for below in _typical_values(name, fixed, levels, hints))


def _log_array_prior(model: Model, name: str, x: Array) -> Array:
    """Return the log density of a joint prior, such as a Dirichlet, as PyMC evaluates it."""
    [logs] = log_terms(model, [name], {name: x}, summed=True)
    return np.fmax(logs, -np.inf)


def _centre(model: Model, name: str) -> Array:
    """Return the value of an array at which PyMC would start a chain, as a single row."""
    if (key := f"centre of {name}") not in model.memo:
        target = whole_target(model)
        model.memo[key] = target.values(target.initial_point()[None])[1][name]
    return np.asarray(model.memo[key])


def joined(each: Sequence[Points]) -> dict[str, PrecisePoint]:
    """Return several sets of points as one."""
    return {
        name: PrecisePoint(
            *map(np.concatenate, zip(*(points[name] for points in each), strict=True))
        )
        for name in each[0]
    }


# Probes that all priors share.


def is_one_formula(model: Model, names: Collection[str]) -> bool:
    """Return whether the likelihood is a formula in the one swept parameter alone."""
    return bool(model.tractable) and not model.beliefs and model.size == len(names) == 1


def far_probes(fit: Fit, draws: Points) -> Points:
    """Return points among and far beyond ``draws``, which have a row for each of the fit's draws.

    There are none if every peak of the likelihood is known, and so is probed already.
    """
    model = fit.model
    if is_one_formula(model, draws) and 0 < len(model.hints(*draws)) <= _MOST_HINTS:
        return {name: PrecisePoint.at(np.empty(0)) for name in draws}
    named = {*model.unknowns, *replacing_priors(model)}
    supports = {name: model.support(name) for name in draws if name in named}
    z = {name: unconstrained(draws[name], *support) for name, support in supports.items()}
    if joint := [name for name in draws if name not in supports]:
        target = whole_target(model)
        rows = coordinates_of(target, fit.quantities.draws).reshape(-1, target.size)
        z |= {name: rows[:, target.slices[name]] for name in joint}
    far = _overdispersed(z)
    points = {name: constrain(far[name], *support)[0] for name, support in supports.items()}
    for name in joint:
        moved = np.tile(rows[0], (len(far[name]), 1))
        moved[:, target.slices[name]] = far[name]
        points[name] = PrecisePoint.at(target.values(moved)[1][name])
    return points


def _overdispersed(z: Mapping[str, Array]) -> dict[str, Array]:
    """Return spread-out coordinates. Several move out alone, together, and in opposite ways."""
    rng, found = np.random.default_rng(0), {}
    alone = sum(coordinates[0].size for coordinates in z.values()) == 1
    count = len(_PLACES) if alone else _COMBINATIONS
    # The chance that a coordinate of each point moves. If it does not, it takes a draw's value.
    moving = np.ones((count, 1)) if alone else rng.uniform(0, 1.5, (count, 1))
    for name, coordinates in z.items():
        draws = np.ma.masked_outside(
            coordinates.reshape(len(coordinates), -1), -1e299, 1e299
        )  # on a bound
        places = rng.permuted(np.tile(np.resize(_PLACES, count), (draws.shape[1], 1)), axis=1).T
        places[::2] = places[::2, :1]  # in half the points, an array's elements move alike
        far = np.ma.filled(draws.min(0) + places * draws.ptp(0), 0.0)
        stayed = draws.data[rng.integers(len(draws), size=count)]
        chosen = np.where(rng.random(far.shape) < moving, far, stayed)
        found[name] = chosen.reshape(count, *coordinates.shape[1:])
    return found
