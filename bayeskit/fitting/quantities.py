"""The draws of every named quantity, from those of the unknowns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from bayeskit.expressions import Expression, Reference
from bayeskit.model import Draws, Model, Points, computed_quantities, defined, derive, may_tie
from bayeskit.numerics import Array, inside, quietly
from bayeskit.sampling import DERIVING, GROUPS, stream

_BLOCK = 32  # groups that share a random stream


@dataclass(frozen=True, eq=False)
class Quantities:
    """Draws of any variable or expression of a model, computed on demand from its unknowns'."""

    model: Model
    points: Points
    shape: tuple[int, int]  # (chains, draws)
    seed: int
    derived: Mapping[str, Array] | None = None  # of a saved fit
    latent: Draws = field(default_factory=dict)

    @cached_property
    def complete(self) -> Points:
        """The draws of every parameter, with each known value repeated for every draw."""
        known = {
            name: p.map(lambda value: np.full(self.shape, value))
            for name, p in self.model.complete({}).items()
        }
        return known | dict(self.points)

    @property
    def draws(self) -> Draws:
        """The draws of every parameter and latent variable, as plain arrays."""
        return {name: point.x for name, point in self.complete.items()} | dict(self.latent)

    def flat_points(self, thin: int = 1) -> Points:
        """Return every ``thin``-th draw of each parameter, with all the chains along one axis."""
        return {
            name: point.map(lambda values: values[:, ::thin].reshape(-1, *values.shape[2:]))
            for name, point in self.model.with_whole_arrays(self.complete).items()
        }

    @cached_property
    @quietly
    def arrays(self) -> dict[str, Array]:
        """The draws of all but a hierarchy's groups, as (chain, draw) or (chain, draw, element)."""
        arrays = {
            name: np.clip(point.x, *self.model.support(name)) for name, point in self.points.items()
        }
        if self.derived is not None:
            return arrays | dict(self.derived)
        arrays |= derive(self.model, stream(self.seed, DERIVING), self.complete, self.latent)
        return arrays | computed_quantities(self.model, self.draws)

    def _read(self, reference: Reference) -> Array:
        model, (variable, index) = self.model, reference
        if variable in model.known:
            whole = model.shape(variable) if index is None else ()
            return np.full(self.shape + (math.prod(whole),) * bool(whole), model.known[variable])
        if index is None and model.shape(variable):
            values = np.moveaxis(np.concatenate(list(self.blocks(variable))), 0, -1)
        else:
            values = self.chains(variable, index or 0)
        # A draw that has rounded onto an end of its range would have no log or logit.
        return values if may_tie(model, variable) else inside(values, model.support(variable))

    def evaluate(self, expression: Expression) -> Array:
        return defined(expression, expression.evaluate(cache(self._read)), self.shape)

    def moments(self, variable: str) -> float:
        """Return the order below which the variable's moments exist.

        Where the model only bounds that order, the tails of the draws decide.
        """
        least, most = self.model.moment_bounds(variable)
        if least > 2 or least == most:
            return least
        blocks = (block.reshape(len(block), -1).T for block in self.blocks(variable))
        seen = min(map(_hill_tail_index, blocks))
        return min(max(least, np.inf if seen > 2.4 else 2.0 if seen > 1.35 else 0.0), most)

    def blocks(self, variable: str, start: int = 0, thin: int = 1) -> Iterator[Array]:
        """Yield a variable's elements from ``start`` on, in (element, chain, draw) blocks."""
        likelihood = self.model.groups
        if formula := self.model.names.formula(variable):
            values = self.evaluate(formula).reshape(*self.shape, -1)
            yield np.moveaxis(values[:, ::thin], -1, 0)[start:]
            return
        if variable in self.arrays or not likelihood:
            yield np.moveaxis(self.arrays[variable].reshape(*self.shape, -1), -1, 0)[start:]
            return
        at = self.flat_points(thin)
        for block in range(start // _BLOCK, -(-len(likelihood.estimates) // _BLOCK)):
            groups = slice(block * _BLOCK, (block + 1) * _BLOCK)
            rows = likelihood.draw_groups(stream(self.seed, GROUPS, block), at, groups)
            yield rows.reshape(len(rows), self.shape[0], -1)[max(start - block * _BLOCK, 0) :]

    def chains(self, variable: str, index: int = 0) -> Array:
        if formula := self.model.names.formula(variable):
            return self.evaluate(formula.element(index))
        return np.array(next(self.blocks(variable, index))[0])


@quietly
def _hill_tail_index(draws: Array) -> float:
    """Return Hill's tail index of the heaviest column, from its farthest 5% of draws."""
    distances = np.sort(np.abs(draws - np.median(draws, 0)), 0)
    farthest = np.log(distances[-max(len(draws) // 20, 2) :])
    return 1 / np.nan_to_num((farthest - farthest[0]).mean(0)).max()
