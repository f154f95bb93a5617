"""The posterior of two unknowns that depend on each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.exact.lazy_density import mixed
from bayeskit.exact.pair import Pair
from bayeskit.model import Model
from bayeskit.model.likelihood import Points, Rng
from bayeskit.model.parts import (
    Tractable,
)
from bayeskit.numerics import Array, log_sum_exp, quietly, shares
from bayeskit.numerics.point import Point
from bayeskit.priors import Prior
from bayeskit.priors.family import combinations

_ROWS = 300  # conditionals that a typical posterior takes
_PER_ROW = 50  # likelihoods in each


@dataclass(frozen=True, eq=False)
class Joint:
    """A `Pair` for each way to pick a component from every mixture in the priors."""

    model: Model

    @cached_property
    def _pieces(self) -> list[tuple[float, dict[str, Prior], dict[str, tuple[Prior, int]]]]:
        return combinations(self.model.priors)

    @cached_property
    def pairs(self) -> list[Pair]:
        likelihood, slots = self.model.likelihood, self.model.slots
        return [Pair(Model(likelihood, {**slots, **priors})) for _, priors, _ in self._pieces]

    @property
    def cost(self) -> float:
        """Roughly how many terms of the likelihood must be evaluated for each pair."""
        likelihood, inner = self.model.likelihood, next(iter(self.model.unknowns))
        assert isinstance(likelihood, Tractable)
        per_row = _PER_ROW + len(self.model.hints(inner))
        normal = likelihood.normal_in_location  # so one likelihood gives a conditional
        return likelihood.cost * _ROWS * (1 if normal else per_row)

    @cached_property
    @quietly
    def _log_masses(self) -> Array:
        log_weights = np.log([weight for weight, _, _ in self._pieces])
        return log_weights + [pair.log_evidence for pair in self.pairs]

    @cached_property
    def shares(self) -> Array:
        return shares(self._log_masses)

    @property
    def log_evidence(self) -> float:
        return float(log_sum_exp(self._log_masses))

    @cached_property
    def posteriors(self) -> Mapping[str, Prior]:
        return {
            name: mixed(self.shares, [pair.marginals[name] for pair in self.pairs])
            for name in self.model.unknowns
        }

    def component_weights(self, name: str) -> tuple[list[int], Array]:
        """Return each part's index in the mixture prior on ``name``, and its posterior weight."""
        picks = [indicators.get(name, (None, 0))[1] for _, _, indicators in self._pieces]
        return picks, self.shares

    def peaks(self, name: str) -> Array:
        """Return this unknown's value at every mode."""
        return np.concatenate([pair.modes[name].x for pair in self.pairs])

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        counts = rng.multinomial(np.prod(shape), self.shares)
        parts = [pair.draw(rng, n) for pair, n in zip(self.pairs, counts, strict=True) if n]
        order = rng.permutation(counts.sum()).reshape(shape)
        return {name: point.at_index(order) for name, point in _joined(parts).items()}

    def nodes(self, parts: int = 1) -> tuple[Points, Array]:
        """Return quadrature points and weights for the mean of a smooth function of the unknowns.

        A function that varies faster than the posterior needs each panel cut into more ``parts``.
        """
        by_pair, weights = [], np.empty(0)
        for pair, share in zip(self.pairs, self.shares, strict=True):
            pair_points, log_weights = pair.nodes(parts)
            by_pair.append(pair_points)
            weights = np.append(weights, share * np.exp(log_weights))
        held, points = np.flatnonzero(weights > 1e-18), _joined(by_pair)
        return {name: point.at_index(held) for name, point in points.items()}, weights[held]


def _joined(parts: list[Points]) -> Points:
    return {name: Point(*np.hstack([part[name] for part in parts])) for name in parts[0]}
