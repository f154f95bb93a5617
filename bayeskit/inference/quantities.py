"""The draws of every named quantity, from those of the unknowns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit.errors import unknown_name
from bayeskit.inference.runs import DERIVING, GROUPS, stream
from bayeskit.model import Model
from bayeskit.model.draws import Draws, derive
from bayeskit.model.likelihood import Points
from bayeskit.model.protocols import Grouped
from bayeskit.model.variable import element_labels
from bayeskit.numerics import Array, quietly

_BLOCK = 32  # groups that share a random stream


def element_names(model: Model, name: str) -> list[str]:
    return element_labels(name, model.variable(name).axes)


def variable_names(model: Model) -> list[str]:
    """An array whose elements each have a prior is listed once, as a whole."""
    own = [model.variable(name).element_of or name for name in model.unknowns]
    return list(dict.fromkeys([*own, *model.likelihood.derived]))


def locate(model: Model, quantity: str) -> tuple[str, int]:
    """The variable that holds a quantity, and its place in it."""
    variables = variable_names(model)
    for variable in variables:
        if quantity == variable and not model.variable(variable).axes:
            return variable, 0
        if str(quantity).startswith(f"{variable}["):
            names = element_names(model, variable)
            if quantity in names:
                return variable, names.index(quantity)
    choices = (name for variable in variables for name in element_names(model, variable)[:200])
    raise unknown_name("quantity", quantity, choices)


def unknown_behind(model: Model, quantity: str) -> str:
    """The unknown whose prior a quantity has; empty for a derived one."""
    variable = quantity if quantity in model.unknowns else locate(model, quantity)[0]
    return variable if variable in model.unknowns else ""


@dataclass(frozen=True, eq=False)
class Quantities:
    model: Model
    points: Points
    shape: tuple[int, int]  # (chains, draws)
    seed: int
    derived: Mapping[str, Array] | None = None  # of a saved fit
    latent: Draws = field(default_factory=dict)

    @cached_property
    def complete(self) -> Points:
        """With the known values repeated for every draw."""
        known = {
            name: p.map(lambda value: np.full(self.shape, value))
            for name, p in self.model.complete({}).items()
        }
        return known | dict(self.points)

    @property
    def draws(self) -> Draws:
        """Of every parameter and latent variable."""
        return {name: point.x for name, point in self.complete.items()} | dict(self.latent)

    @cached_property
    @quietly
    def arrays(self) -> dict[str, Array]:
        """All but a hierarchy's groups, shaped (chain, draw) or (chain, draw, element)."""
        own = {name: np.clip(p.x, *self.model.support(name)) for name, p in self.points.items()}
        if self.derived is not None:
            return own | dict(self.derived)
        return own | derive(self.model, stream(self.seed, DERIVING), self.complete, self.latent)

    def moments(self, variable: str) -> float:
        """`Model.moments`, raised where the model leaves it open and the draws' tails are light."""
        least, most = self.model.moment_bounds(variable)
        if least > 2 or least == most:
            return least
        seen = _tail_order(self.arrays[variable].reshape(math.prod(self.shape), -1))
        return min(max(least, np.inf if seen > 2.4 else 2.0 if seen > 1.35 else 0.0), most)

    def blocks(self, variable: str, start: int = 0, thin: int = 1) -> Iterator[Array]:
        """A variable's elements from ``start`` on, a few at a time, as (element, chain, draw)."""
        likelihood = self.model.likelihood
        if variable in self.arrays or not isinstance(likelihood, Grouped):
            yield np.moveaxis(self.arrays[variable].reshape(*self.shape, -1), -1, 0)[start:]
            return
        at = {
            name: point.map(lambda values: values[:, ::thin].ravel())
            for name, point in self.complete.items()
        }
        for block in range(start // _BLOCK, -(-len(likelihood.estimates) // _BLOCK)):
            groups = slice(block * _BLOCK, (block + 1) * _BLOCK)
            rows = likelihood.draw_groups(stream(self.seed, GROUPS, block), at, groups)
            yield rows.reshape(len(rows), self.shape[0], -1)[max(start - block * _BLOCK, 0) :]

    def chains(self, variable: str, index: int = 0) -> Array:
        return np.array(next(self.blocks(variable, index))[0])


@quietly
def _tail_order(draws: Array) -> float:
    """Hill's estimate from the farthest twentieth of the draws, for the heaviest column."""
    distances = np.sort(np.abs(draws - np.median(draws, 0)), 0)
    farthest = np.log(distances[-max(len(draws) // 20, 2) :])
    return 1 / np.nan_to_num((farthest - farthest[0]).mean(0)).max()
