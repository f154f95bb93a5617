"""The draws of every named quantity, from those of the unknowns."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.errors import unknown_name
from bayeskit.factories import Model
from bayeskit.factories.hierarchy import Hierarchy
from bayeskit.factories.likelihood import LATENT, Points
from bayeskit.inference.sample import DERIVING, GROUPS, stream
from bayeskit.numerics import Array, quietly

_BLOCK = 32  # groups that share a random stream


def element_names(model: Model, name: str) -> list[str]:
    """``theta[A]``, ``theta[B]``, ... for an array, else the name alone."""
    if name not in model.likelihood.axes:
        return [name]
    cells = itertools.product(*model.likelihood.axes[name].values())
    return [f"{name}[{', '.join(map(str, cell))}]" for cell in cells]


def variable_names(model: Model) -> list[str]:
    return list(dict.fromkeys([*model.unknowns, *model.likelihood.derived_ranges]))


def locate(model: Model, quantity: str) -> tuple[str, int]:
    """The variable that holds a quantity, and its place in it."""
    variables = variable_names(model)
    for variable in variables:
        if quantity == variable and variable not in model.likelihood.axes:
            return variable, 0
        if str(quantity).startswith(f"{variable}[") and quantity in (
            names := element_names(model, variable)
        ):
            return variable, names.index(quantity)
    choices = (name for variable in variables for name in element_names(model, variable)[:200])
    raise unknown_name("quantity", quantity, choices)


@dataclass(frozen=True, eq=False)
class Quantities:
    model: Model
    points: Points
    shape: tuple[int, int]  # (chains, draws)
    seed: int

    @cached_property
    def complete(self) -> Points:
        """With the known values repeated for every draw."""
        known = {
            name: p.map(lambda value: np.full(self.shape, value))
            for name, p in self.model.complete({}).items()
        }
        return known | dict(self.points)

    @cached_property
    @quietly
    def arrays(self) -> dict[str, Array]:
        """All but a hierarchy's groups, shaped (chain, draw) or (chain, draw, element)."""
        own = {
            name: np.clip(p.x, *self.model.support(name))
            for name, p in self.points.items()
            if name != LATENT
        }
        return own | self.model.likelihood.derive(stream(self.seed, DERIVING), self.complete)

    def blocks(self, variable: str, start: int = 0, thin: int = 1) -> Iterator[Array]:
        """A variable's elements from ``start`` on, a few at a time, as (element, chain, draw)."""
        likelihood = self.model.likelihood
        if variable in self.arrays or not isinstance(likelihood, Hierarchy):
            yield np.moveaxis(self.arrays[variable].reshape(*self.shape, -1), -1, 0)[start:]
            return
        at = {
            name: point.map(lambda values: values[:, ::thin].ravel())
            for name, point in self.complete.items()
        }
        for block in range(start // _BLOCK, -(-len(likelihood.estimates) // _BLOCK)):
            rows = likelihood.draw_groups(
                stream(self.seed, GROUPS, block), at, slice(block * _BLOCK, (block + 1) * _BLOCK)
            )
            yield rows.reshape(len(rows), self.shape[0], -1)[max(start - block * _BLOCK, 0) :]

    def chains(self, variable: str, index: int = 0) -> Array:
        return np.array(next(self.blocks(variable, index))[0])
