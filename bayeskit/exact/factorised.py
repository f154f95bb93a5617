"""A distribution of one or two numbers, laid out so that any function of them can be integrated."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeskit.exact.lazy_density import table_of
from bayeskit.model import Points
from bayeskit.numerics import (
    REAL,
    Array,
    Breakpoint,
    Indices,
    Interval,
    Normals,
    Panels,
    PrecisePoint,
    Refinement,
    Rows,
    cells,
    constrain,
    gauss,
    integral,
    log_sum_exp,
    quietly,
)
from bayeskit.priors import Prior

type Function = Callable[[Points], Array]
type Breakpoints = Sequence[Breakpoint[Points]]

_REFINEMENT = Refinement(parts=4, rounds=14, most_cells=400, reach=0.99999)
_MOST_CACHED = 8  # sets of conditionals


@dataclass(frozen=True, eq=False)
class Factorised:
    """The outer number's density and, if there is an inner one, its density given the outer."""

    outer: str
    panels: Panels
    depth: float
    inner: str = ""
    support: Interval = REAL  # of the inner one
    given: Callable[[PrecisePoint], Rows | Normals] | None = None  # a row for each outer value
    _cached: dict[bytes, Rows] = field(default_factory=dict, init=False)

    @staticmethod
    def of_independent(distributions: Mapping[str, Prior], depth: float) -> Factorised:
        """Tabulate one or two independent distributions."""
        outer, *rest = ((name, table_of(part, depth)) for name, part in distributions.items())
        if not rest:
            return Factorised(*outer, depth)
        ((inner, table),) = rest
        return Factorised(
            *outer, depth, inner, table.support, lambda at: table.rows.repeated(len(at.x))
        )

    @cached_property
    def outer_nodes(self) -> PrecisePoint:
        """The outer number at its panels' Gauss-Legendre nodes."""
        return self._outer(self.panels.rows.nodes[0].ravel())

    @cached_property
    def log_weights(self) -> Array:
        """The log weights of the outer nodes. The weights add up to 1."""
        logs = self.panels.rows.nodes[1].ravel()
        return logs - log_sum_exp(logs)

    @cached_property
    def conditionals(self) -> Rows | Normals:
        """The inner number's unconstrained density at each of the outer nodes."""
        assert self.given
        return self.given(self.outer_nodes)

    def cut(self, parts: Indices | int) -> Factorised:
        """Return the distribution with each outer panel divided into ``parts``."""
        if np.max(parts) == 1:
            return self
        return replace(self, panels=replace(self.panels, rows=self.panels.rows.cut(parts)))

    def points(self, outer: PrecisePoint, z: Array) -> Points:
        """Pair values of the outer number with unconstrained values of the inner one."""
        inner = {self.inner: constrain(z, *self.support)[0]} if self.given else {}
        return {self.outer: outer, **inner}

    def _outer(self, z: Array) -> PrecisePoint:
        return constrain(z, *self.panels.support)[0]

    def _rows_at(self, z: Array) -> Rows:
        """Return the conditionals at these outer values, which most integrals start from."""
        assert self.given
        key, cached = z.tobytes(), self._cached
        found = cached.pop(key, None)  # and put back last, so that the least recent is dropped
        rows = cached[key] = found or self.given(self._outer(z)).as_rows(self.depth)
        if len(cached) > _MOST_CACHED:
            cached.pop(next(iter(cached)), None)
        return rows

    @quietly
    def nodes(self, order: int) -> tuple[Points, Array]:
        """Return points and weights, from the Gauss rule of this order on every panel."""
        _, z, weights = self.panels.rows.flat_nodes(order)
        if not self.given:
            return {self.outer: self._outer(z)}, weights
        row, inner, shares = self._rows_at(z).flat_nodes(order)
        return self.points(self._outer(z[row]), inner), np.nan_to_num(weights[row] * shares)

    @quietly
    def mean(self, function: Function, breakpoints: Breakpoints, is_step_function: bool) -> Array:
        """Return the expectation of each row of ``function``.

        It must be smooth between the breakpoints or, for a step function, constant between them.
        """

        def outer_only(z: Array) -> Points:
            # A breakpoint that needs the inner number is then NaN, and cuts nothing.
            return self.points(self._outer(z), np.full(z.shape, np.nan))

        def conditional_mean(z: Array) -> Array:
            if not self.given:
                return function(outer_only(z))
            outer = self._outer(z)

            def points(row: Indices, inner: Array) -> Points:
                return self.points(outer.at_index(row), inner)

            return row_means(self._rows_at(z), points, function, breakpoints, is_step_function)

        rows, density = self.panels.rows, self.panels.log_height
        _, left, right = cells(
            breakpoints, lambda _, z: outer_only(z), rows.row, rows.left, rows.right
        )
        return integral(conditional_mean, left, right, _REFINEMENT, 1e-8, log_density=density).value


@quietly
def row_means(
    rows: Rows,
    points: Callable[[Indices, Array], Points],
    function: Function,
    breakpoints: Breakpoints,
    is_step_function: bool,
) -> Array:
    """Return expectations as `Factorised.mean` does, with a column for each density in ``rows``."""
    panel, left, right = cells(breakpoints, points, rows.row, rows.left, rows.right)
    row = rows.row[panel]
    if is_step_function:
        masses = rows.masses[panel]
        cut = (left != rows.left[panel]) | (right != rows.right[panel])
        masses[cut] = rows.mass(panel[cut], left[cut], right[cut])
        terms = function(points(row, left / 2 + right / 2)) * masses
    else:
        nodes, weights = gauss(left, right)
        weights = weights * np.exp(rows.within(panel[:, None], nodes))
        terms = (function(points(row[:, None], nodes)) * weights).sum(-1)
    return np.array([np.bincount(row, np.nan_to_num(term), len(rows.first)) for term in terms])
