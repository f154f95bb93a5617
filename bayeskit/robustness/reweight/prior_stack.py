"""Many priors for one parameter, evaluated together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.errors import InputError
from bayeskit.model.likelihood import Points
from bayeskit.numerics import Array, Indices, inside, quietly
from bayeskit.priors import Point, Prior
from bayeskit.priors.family import Family

PROBE_LEVELS = np.array([0.5, 0.05, 0.95])
_MOST_PROBED = 3  # unknowns in one prior; past it, only their medians are probed


@dataclass(frozen=True, eq=False)
class PriorStack:
    """The priors have the same hyperparameters, and densities are joint with those."""

    name: str
    priors: Sequence[Prior]
    elements: int = 0  # of an array, each of which has the prior; 0 for a single number

    @cached_property
    def _family(self) -> tuple[type[Family], list[Array]] | None:
        """If they share a family, that family and a column for each of its parameters."""
        kind = type(self.priors[0])
        if not issubclass(kind, Family) or self.elements:
            return None
        members = [prior for prior in self.priors if type(prior) is kind and not prior.hyperpriors]
        if len(members) < len(self.priors):
            return None
        columns = list(np.array([member.values(None) for member in members]).T[..., None])
        return kind, columns

    @cached_property
    def supports(self) -> tuple[Indices, Array]:
        """For each piece of each prior: the prior's index, and the piece's (lower, upper)."""
        if self._family:
            return np.arange(len(self.priors)), np.array([prior.support for prior in self.priors])
        pieces = [(row, piece) for row, prior in enumerate(self.priors) for piece in prior.pieces]
        rows = np.array([row for row, _ in pieces])
        return rows, np.array([piece.prior.support for _, piece in pieces])

    @quietly
    def log_density(self, points: Points) -> Array:
        """A row for each prior, a column for each point."""
        if not self._family:
            return np.array([log_joint(self.name, prior, points) for prior in self.priors])
        (family, columns), at = self._family, points[self.name]
        values = family.log_density_of(at, *columns)
        lowers, uppers = self.supports[1].T[..., None]
        if at.x.min() < lowers.max() or at.x.max() > uppers.min():
            values = np.where((lowers <= at.x) & (at.x <= uppers), values, -np.inf)
        return np.fmax(values, -np.inf)

    @quietly
    def probes(self, hints: Array) -> tuple[Indices, Points, Array]:
        """Where each prior has its own mass, and where the data point.

        Returns each probe's prior by index, the probes, and that prior's log density there.
        """
        if self._family:
            family, columns = self._family
            lowers, uppers = self.supports[1].T[..., None]
            own = family.quantile_of(PROBE_LEVELS, False, *columns)
            x = np.c_[own, np.tile(hints, (len(own), 1))]
            at = Point.at(np.clip(x, np.nextafter(lowers, np.inf), np.nextafter(uppers, -np.inf)))
            rows = np.repeat(np.arange(len(x)), x.shape[1])
            return rows, {self.name: at.map(np.ravel)}, self.log_density({self.name: at}).ravel()
        each = [self._probes_of(prior, hints) for prior in self.priors]
        heights = [
            log_joint(self.name, prior, points)
            for prior, points in zip(self.priors, each, strict=True)
        ]
        rows = np.repeat(np.arange(len(each)), list(map(len, heights)))
        return rows, joined(each), np.concatenate(heights)

    def _probes_of(self, prior: Prior, hints: Array) -> Points:
        names = [name for name, _ in prior.nested(self.name)]
        levels = PROBE_LEVELS if len(names) <= _MOST_PROBED else PROBE_LEVELS[:1]
        found = list(_typical_values(self.name, prior, levels, hints))
        values = {name: np.array([probe[name] for probe in found]) for name in names}
        if self.elements:
            values[self.name] = np.repeat(values[self.name][:, None], self.elements, 1)
        return {name: Point.at(x) for name, x in values.items()}


def joined(each: Sequence[Points]) -> dict[str, Point]:
    return {
        name: Point(*map(np.concatenate, zip(*(points[name] for points in each), strict=True)))
        for name in each[0]
    }


def log_joint(name: str, prior: Prior, points: Points) -> Array:
    """Of a parameter and its hyperparameters, at flat arrays of points."""
    total = np.zeros(len(points[name].x))
    for own, part in prior.nested(name):
        at = points[own]
        column = (-1, *[1] * (at.x.ndim - 1))
        given = {key: points[f"{own}_{key}"].x.reshape(column) for key in part.hyperpriors}
        lower, upper = part.bounds(given) if given else part.support
        term = np.where((lower <= at.x) & (at.x <= upper), part.log_density(at, given), -np.inf)
        total += np.einsum("ij->i", term) if term.ndim > 1 else term  # sum is slow on short rows
    return np.fmax(total, -np.inf)


def _typical_values(
    name: str, prior: Prior, levels: Array, hints: Array | tuple[()] = ()
) -> Iterator[dict[str, float]]:
    """Typical values of each piece of a prior, given typical values of its hyperparameters."""
    if not prior.hyperpriors:
        for _, piece, _ in prior.pieces:
            values = np.r_[piece.quantile(levels) if piece.proper else (), hints]
            yield from ({name: x} for x in inside(values, piece.support))
        return
    key, hyper = next(iter(prior.hyperpriors.items()))
    for above in _typical_values(f"{name}_{key}", hyper, levels):
        with suppress(InputError):  # a truncated prior may keep nothing at this value
            fixed = prior.with_parameter(key, above[f"{name}_{key}"])
            yield from (above | below for below in _typical_values(name, fixed, levels, hints))
