"""A claim and a model's beliefs as functions of the two arms' parameters.

A posterior mean is ``control_weights @ kernel @ treatment_weights``, so one kernel serves every
pair of outcomes. Where a function jumps or bends inside a panel, the kernel holds its integrals
against the polynomials that interpolate the treatment's density there, so no digits are lost.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import expit

from bayeskit.claims.bayes_factor import prior_odds
from bayeskit.claims.claims import Claim
from bayeskit.claims.prior_mass import prior_of
from bayeskit.errors import NotApplicableError
from bayeskit.expressions.expression import Reference, evaluate
from bayeskit.expressions.syntax import COMPARISONS, Node, spline_at
from bayeskit.model import Model
from bayeskit.model.beliefs import Correction
from bayeskit.model.draws import derive
from bayeskit.model.likelihood import Points
from bayeskit.numerics import Array, Indices, first_count, quietly
from bayeskit.numerics.rows import ORDER, TO_SERIES, WEIGHTS, gauss
from bayeskit.planning.arm_grid import ArmGrid
from bayeskit.priors import Point

_PLACES = 2.0**44  # steps between two probes, over which a crossing is found by bisection
_PROBES = 4  # places in each panel at which to look for a change of side
_ROWS = 256  # of a kernel, made at once
_HUGE = 1e100
_BAND = 1e-6  # half the width of the band that stands for a point, in prior interquartile ranges

type Function = Callable[[Point, Point], Array]  # of the control and the treatment


class Breakpoint(NamedTuple):
    """An integrand may jump or bend where this function passes one of these levels."""

    function: Function
    levels: Sequence[float]


class TwoArmIntegrand(NamedTuple):
    function: Function
    breakpoints: list[Breakpoint]

    def times(self, other: TwoArmIntegrand) -> TwoArmIntegrand:
        return TwoArmIntegrand(
            lambda *arms: self.function(*arms) * other.function(*arms),
            self.breakpoints + other.breakpoints,
        )


def _evaluated(model: Model, tree: Node, unknowns: Points) -> Array:
    points = model.complete(unknowns)
    derived = cache(lambda: derive(model, np.random.default_rng(0), points, {}))

    def read(reference: Reference) -> Array:
        name = reference.variable
        return points[name].x if name in points else derived()[name]

    shape = np.broadcast_shapes(*(point.x.shape for point in unknowns.values()))
    return np.broadcast_to(evaluate(tree, read), shape)


def value_at(model: Model, text: str, points: Points) -> Array:
    return _evaluated(model, model.names.expression(text).tree, points)


def _function(model: Model, tree: Node) -> Function:
    return lambda control, treatment: _evaluated(
        model, tree, {"control": control, "treatment": _with_ties_broken(treatment, control)}
    )


def _with_ties_broken(point: Point, other: Point) -> Point:
    """Return ``point``, moved by one float where rounding alone has made it equal ``other``.

    Rates near 0 or 1 round to the same float, but their logs still show their order.
    """
    if not (tied := point.x == other.x).any():
        return point
    side = np.nan_to_num(np.sign(point.log - other.log)) + np.nan_to_num(
        np.sign(other.log1m - point.log1m)
    )
    return point._replace(x=point.x + tied * np.sign(side) * np.spacing(np.abs(point.x)))


def quantity(model: Model, text: str, levels: Sequence[float] = ()) -> TwoArmIntegrand:
    """Return a quantity as an integrand, with breakpoints at ``levels`` and at its own kinks."""
    expression = model.names.expression(text)
    for name in expression.variables.keys() - model.variables.keys():
        raise NotApplicableError(
            f"The design of two arms covers the arms and what follows from them, but not {name}."
        )
    function, breakpoints = _function(model, expression.tree), []
    for node in expression.tree.walk():
        if node.operation in (*COMPARISONS, "min", "max"):
            breakpoints.append(Breakpoint(_function(model, Node("-", node.operands)), [0.0]))
        elif node.operation == "abs":
            breakpoints.append(Breakpoint(_function(model, node.operands[0]), [0.0]))
    return TwoArmIntegrand(
        function, breakpoints + [Breakpoint(function, levels)] * bool(len(levels))
    )


def _mapped(inner: TwoArmIntegrand, outer: Callable[[Array], Array]) -> TwoArmIntegrand:
    return TwoArmIntegrand(lambda *arms: outer(inner.function(*arms)), inner.breakpoints)


@quietly
def _correction_factor(correction: Correction, z: Array) -> Array:
    return np.nan_to_num(np.exp(spline_at(z, *correction.pieces)), posinf=_HUGE).clip(max=_HUGE)


def beliefs(model: Model) -> TwoArmIntegrand | None:
    """Return the product of the beliefs that are not already part of one arm's prior."""
    product = None
    for place in model.folded.rest if model.beliefs else ():
        belief = model.beliefs[place]
        panels, ends = belief.prior.panels, [piece.prior.support for piece in belief.prior.pieces]
        levels = np.union1d(panels.place(panels.trimmed(1e-12).edges), ends)
        factor = _mapped(
            quantity(model, belief.quantity, levels[np.isfinite(levels)].tolist()),
            lambda x, prior=belief.prior: np.nan_to_num(prior.pdf(x), posinf=_HUGE),  # type: ignore[misc]
        )
        if correction := belief.correction:
            axis = quantity(model, correction.axis)
            factor = factor.times(_mapped(axis, partial(_correction_factor, correction)))
        product = product.times(factor) if product else factor
    return product


def mean_of(model: Model, text: str) -> TwoArmIntegrand:
    return _mapped(quantity(model, text), lambda x: np.nan_to_num(x).clip(-_HUGE, _HUGE))


@dataclass(frozen=True)
class ClaimIntegrand:
    """One part of a claim, whose value is a function of an integrand's posterior mean."""

    claim: Claim
    integrand: TwoArmIntegrand
    value: Callable[[Array], Array] = lambda mean: mean

    @staticmethod
    def of(model: Model, claim: Claim) -> ClaimIntegrand:
        event, sign = claim.event, 1 if claim.measure == "BF10" else -1
        if claim.measure == "E":
            return ClaimIntegrand(claim, mean_of(model, event.quantity))
        if claim.is_bayes_factor and event.is_sharp(model):
            # The Savage-Dickey ratio, with the density taken as the mass of a thin band.
            before, point = prior_of(model, event.quantity), event.lower
            half = _BAND * float(np.ptp(before.quantile([0.25, 0.75])))
            low, high = np.clip([point - half, point + half], *before.support)
            mass = float(before.pdf(point)) * (high - low)
            band = quantity(model, event.quantity, [low, high])
            within = _mapped(band, lambda x: np.where((low < x) & (x < high), 1.0, 0.0))
            return ClaimIntegrand(claim, within, lambda mean: (mass / mean.clip(1e-300)) ** sign)
        levels = [] if event.comparisons else event.ends
        inner = quantity(model, event.quantity, levels)
        happens = _mapped(inner, lambda x: event.range.contains(x).astype(float))
        if claim.is_probability:
            return ClaimIntegrand(claim, happens)
        null = float(expit(-prior_odds(model, event).value))

        def factor(mean: Array) -> Array:
            return ((1 - mean).clip(1e-300) / mean.clip(1e-300) * null / (1 - null)) ** sign

        return ClaimIntegrand(claim, happens, factor)


def _crossings(
    function: Callable[[Indices, Array], Array], lines: int, probes: Array, levels: Sequence[float]
) -> tuple[Indices, Array]:
    """Return each line and place at which ``function(line, place)`` crosses one of the levels."""
    values = function(np.arange(lines)[:, None], probes)
    found = [np.argwhere(np.diff(values > level, axis=1)) for level in levels]
    line, gap = np.concatenate(found).T
    level = np.repeat(levels, list(map(len, found)))
    low, step, above = probes[gap], np.diff(probes)[gap] / _PLACES, values[line, gap] > level
    # By bisection: where rates round to 1 the function is a staircase, which defeats a secant.
    steps = first_count(
        lambda count: (function(line, low + count * step) > level) != above,
        np.zeros(len(line)),
        np.full(len(line), _PLACES),
    )
    return line, low + steps * step


def _breakpoints_along(
    breakpoints: Sequence[Breakpoint], held: Point, moving: ArmGrid, moves_control: bool = False
) -> tuple[Indices, Array]:
    """Return where the moving arm meets a breakpoint, at each held value of the other arm."""
    lines, places = [np.empty(0, np.intp)], [np.empty(0)]
    for function, levels in breakpoints:

        def along(line: Indices, z: Array, function: Function = function) -> Array:
            arms = held.at_index(line), moving.at(z)
            return function(*arms[:: -1 if moves_control else 1])

        line, place = _crossings(along, len(held.x), moving.steps(_PROBES), levels)
        lines.append(line)
        places.append(place)
    return np.concatenate(lines), np.concatenate(places)


def aligned(
    control: ArmGrid,
    treatment: ArmGrid,
    breakpoints: Sequence[Breakpoint],
    belief: TwoArmIntegrand | None,
) -> tuple[ArmGrid, ArmGrid]:
    """Return the grids cut at the breakpoints, so that each integral over treatment is smooth."""
    middle = control.at(control.nodes[[len(control.nodes) // 2]])
    treatment = treatment.cut(_breakpoints_along(breakpoints, middle, treatment)[1])
    # A belief is smooth between its ends, so cuts at its ends and its middle are enough.
    outline = [
        Breakpoint(function, np.take(levels, [0, len(levels) // 2, -1]).tolist())
        for function, levels in (belief.breakpoints if belief else [])
    ]
    lines = treatment.at(treatment.edges)
    return control.cut(
        _breakpoints_along([*breakpoints, *outline], lines, control, True)[1]
    ), treatment


class KernelMatrix(NamedTuple):
    matrix: Array  # a row for each of the control's nodes, a column for each of the treatment's
    monotone: bool  # whether the integrand only rises, or only falls, with the treatment


def kernel(integrand: TwoArmIntegrand, control: ArmGrid, treatment: ArmGrid) -> KernelMatrix:
    """Tabulate an integrand at every pair of nodes, correcting the panels that breakpoints cut."""
    matrix = np.empty((len(control.nodes), len(treatment.nodes)))
    rises = falls = False
    for start in range(0, len(matrix), _ROWS):
        rows, at = matrix[start : start + _ROWS], control.at(control.nodes[start : start + _ROWS])
        rows[:] = integrand.function(at.map(lambda x: x[:, None]), treatment.at(treatment.nodes))
        steps = np.diff(rows)
        rises, falls = rises or bool(steps.max() > 0), falls or bool(steps.min() < 0)
    line, place = _breakpoints_along(integrand.breakpoints, control.at(control.nodes), treatment)
    by_panel = matrix.reshape(len(matrix), -1, ORDER)
    for row, panel, entries in _cut_panels(integrand.function, control, treatment, line, place):
        by_panel[row, panel] = entries
    once = len(np.unique(line)) == len(line)  # or a change could come and go between two nodes
    return KernelMatrix(matrix, once and not (rises and falls))


def _cut_panels(
    function: Function, control: ArmGrid, treatment: ArmGrid, line: Indices, place: Array
) -> Iterator[tuple[Indices, Indices, Array]]:
    """Yield the rows and the panels that breakpoints cut, and the kernel's entries for them."""
    edges = treatment.edges
    for block in np.unique(line // _ROWS):
        in_block = line // _ROWS == block
        panels = np.searchsorted(edges[1:-1], place[in_block])
        cells, cell = np.unique(line[in_block] * len(edges) + panels, return_inverse=True)
        row, panel = np.divmod(cells, len(edges))
        # Each cell's ends and cuts, in order. Neighbours in one cell bound a smooth stretch.
        owner = np.r_[cell, np.tile(np.arange(len(cells)), 2)]
        ends = np.r_[place[in_block], edges[panel], edges[panel + 1]]
        order = np.lexsort((ends, owner))
        owner, ends = owner[order], ends[order]
        stretch = np.flatnonzero(owner[:-1] == owner[1:])
        owner, (z, weights) = owner[stretch], gauss(ends[stretch], ends[stretch + 1])
        left, half = edges[panel[owner], None], np.diff(edges)[panel[owner], None] / 2
        values = function(control.at(control.nodes[row[owner], None]), treatment.at(z))
        basis = legendre.legvander((z - left) / half - 1, ORDER - 1)
        moments = np.zeros((len(cells), ORDER))
        np.add.at(moments, owner, np.einsum("sm,smk->sk", values * weights / half, basis))
        yield row, panel, moments @ TO_SERIES.T / WEIGHTS
