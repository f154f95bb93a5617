"""Evaluate a model's log density and its gradient in NumPy, with nothing compiled.

Checking a user's trace takes a few thousand gradients, which cost less to interpret than to
compile. A check that needs far more changes to machine code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit import progress
from bayeskit.numerics import Array, Density
from bayeskit.sampling.preconditioner import Preconditioner
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import ModelGraph

_BUDGET = 4.0  # seconds, which are estimated and not timed, so that every machine agrees


@dataclass(eq=False)
class Interpreter:
    """The sum of a graph's terms. ``keeps`` chooses them, as it does in `compiled.bind`."""

    graph: ModelGraph
    numbers: Data
    centred: bool
    keeps: Callable[[str], bool]
    compile: Callable[[], Density]  # returns the same sum as machine code
    spent: float = 0.0

    @cached_property
    def _compiled(self) -> Density:
        return self.compile()

    def density(self, table: Array) -> Density:
        """Return the density in the coordinates that a preconditioner's table defines."""
        preconditioner = Preconditioner(table)

        def density(u: Array) -> tuple[Any, Array]:
            progress.pause()
            rows = np.array(u, float).reshape(-1, u.shape[-1])
            heights, slopes = self._at(preconditioner.place(rows))
            if not preconditioner.is_identity:
                from bayeskit.sampling.kernel import pull_back

                pull_back(table, rows, heights, slopes)
            return (heights, slopes) if u.ndim > 1 else (heights[0], slopes[0])

        return density

    def _at(self, z: Array) -> tuple[Array, Array]:
        if self.spent > _BUDGET or self.graph.is_compiled:
            return self._compiled(z)
        terms = self.graph.interpreted_terms(self.centred, self.numbers)
        kept = [(term, function) for term, function in terms if self.keeps(term.prior_of)]
        self.spent += sum(function.cost(len(z)) for _, function in kept)
        if self.spent > _BUDGET:
            return self._compiled(z)
        heights, slopes = np.zeros(len(z)), np.zeros(z.shape)
        for term, function in kept if len(z) else ():
            columns = slice(*term.columns)
            try:
                term_heights, term_slopes = function([z[:, columns]], self.numbers)
            except (ArithmeticError, ValueError):  # machine code can tell which row is at fault
                self.spent = np.inf
                return self._compiled(z)
            heights += term_heights
            slopes[:, columns] += term_slopes
        return heights, slopes
