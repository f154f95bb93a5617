"""The priors of many models at once: their log densities, supports and typical values."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from bayeskit.errors import InputError
from bayeskit.model import Model
from bayeskit.model.draws import log_terms
from bayeskit.model.likelihood import Points
from bayeskit.model.specification import replacing_priors
from bayeskit.numerics import Array, Indices, inside, quietly
from bayeskit.priors import JointPrior, Point, Prior
from bayeskit.priors.family import Family
from bayeskit.priors.joint import Unnamed

TYPICAL_LEVELS = np.array([0.5, 0.05, 0.95])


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
        draws = {name: points[name].x}
        logs = [log_terms(model, [name], draws, summed=True)[0] for model in self.models]
        return np.fmax(logs, -np.inf)

    @quietly
    def typical_values(self, among: Points) -> Points:
        """Return typical points of each combination of each model's mixture components.

        A quantity that has none, as under an improper prior, takes its first value ``among`` these.
        """
        if self._families.keys() == among.keys():
            return {name: Point.at(f.typical_values()) for name, f in self._families.items()}
        rows = [
            {name: x for values in combination for name, x in values.items()}
            for priors in zip(*self._scalar.values(), strict=True)
            for level in TYPICAL_LEVELS
            for combination in itertools.product(
                *map(_of_each_component, self._scalar, priors, itertools.repeat(level))
            )
        ]
        return filled(rows, among)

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

    def log_density(self, at: Point) -> Array:
        values, (lowers, uppers) = self.family.log_density_of(at, *self.parameters), self.support
        if at.x.min() < lowers.max() or at.x.max() > uppers.min():
            values = np.where((lowers <= at.x) & (at.x <= uppers), values, -np.inf)
        return np.fmax(values, -np.inf)

    def typical_values(self) -> Array:
        quantiles = self.family.quantile_of(TYPICAL_LEVELS, False, *self.parameters)
        return inside(quantiles, (self.support[0], self.support[1])).ravel()


def log_joint(name: str, prior: Prior, points: Points) -> Array:
    """Return the joint log prior of a parameter and its hyperparameters, at flat points."""
    total = np.zeros(len(points[name].x))
    for variable, part in prior.nested(name):
        at = points[variable]
        column = (-1, *[1] * (at.x.ndim - 1))
        given = {key: points[f"{variable}_{key}"].x.reshape(column) for key in part.hyperpriors}
        lower, upper = part.bounds(given) if given else part.support
        term = np.where((lower <= at.x) & (at.x <= upper), part.log_density(at, given), -np.inf)
        total += np.einsum("ij->i", term) if term.ndim > 1 else term  # sum is slow on short rows
    return np.fmax(total, -np.inf)


def _of_each_component(name: str, prior: Prior, level: float) -> Iterator[dict[str, float]]:
    """Yield each component's quantile, with its hyperparameters at the same level of theirs."""
    for piece in prior.pieces:
        values: dict[str, float] = {}
        with suppress(InputError):  # a truncated prior may keep nothing at those values
            _add_quantiles(values, name, piece.prior, level)
        yield values


def _add_quantiles(values: dict[str, float], name: str, prior: Prior, level: float) -> None:
    for key, hyperprior in prior.hyperpriors.items():
        _add_quantiles(values, f"{name}_{key}", hyperprior, level)
        if f"{name}_{key}" not in values:
            return
        prior = prior.with_parameter(key, values[f"{name}_{key}"])
    if prior.proper:
        values[name] = float(inside(prior.quantile(level), prior.support))


def filled(rows: Sequence[Mapping[str, float]], among: Points) -> Points:
    """Return a point for each row. A value that it lacks is the first ``among`` these points."""
    found = {}
    for name, point in among.items():
        x = np.empty((len(rows), *point.x.shape[1:]))
        for index, row in enumerate(rows):
            x[index] = row.get(name, point.x[0])
        found[name] = Point.at(x)
    return found


def joined(each: Sequence[Points]) -> dict[str, Point]:
    """Return several sets of points as one."""
    return {
        name: Point(*map(np.concatenate, zip(*(points[name] for points in each), strict=True)))
        for name in each[0]
    }


def support_key(prior: Prior) -> Hashable:
    """Return a key that is equal for priors with the same support. A mixture equals only itself."""
    if isinstance(prior, Unnamed):
        return prior
    if isinstance(prior, JointPrior):
        return type(prior), *map(support_key, prior.children)
    return prior.support if len(prior.pieces) == 1 else prior
