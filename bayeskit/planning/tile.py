"""A claim about two arms, at every pair of outcomes in a window of each arm's.

A posterior mean is ``control_weights @ kernel @ treatment_weights``, so one kernel serves every
pair of outcomes. Where a function jumps or bends inside a panel, the kernel holds its integrals
against the polynomials that interpolate the treatment's density there, so no digits are lost.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import expit

from bayeskit.claims import Claim, prior_odds, prior_of
from bayeskit.errors import NotApplicableError
from bayeskit.exact import Integrand
from bayeskit.expressions import spline_at
from bayeskit.factories import ARMS
from bayeskit.model import Correction, Model, Points
from bayeskit.numerics import (
    ORDER,
    TO_SERIES,
    WEIGHTS,
    Array,
    Breakpoint,
    Indices,
    Mask,
    PrecisePoint,
    cells,
    first_count,
    gauss,
    quietly,
    roots_between,
)
from bayeskit.planning.arm_grid import ArmGrid
from bayeskit.planning.outcomes import Runs, intersection

_ROWS = 256  # of a kernel, made at once
_HUGE = 1e100
_BAND = 1e-6  # half the width of the band that stands for a point, in prior interquartile ranges
_TIE = 1e-9  # a value this close to its threshold, relative to the claim's unit, is a tie
_SCAN = 513  # places at which a continuous outcome is tried: eight to a standard error
_MONOTONE_SCAN = 9


class TwoArmIntegrand(NamedTuple):
    """A function of the control and the treatment, and the places where it is not smooth."""

    function: Callable[[Points], Array]
    breakpoints: list[Breakpoint[Points]]

    def then(self, outer: Callable[[Array], Array]) -> TwoArmIntegrand:
        return self._replace(function=lambda arms: outer(self.function(arms)))

    def times(self, other: TwoArmIntegrand) -> TwoArmIntegrand:
        breakpoints = self.breakpoints + other.breakpoints
        return TwoArmIntegrand(lambda arms: self.function(arms) * other.function(arms), breakpoints)


def _quantity(model: Model, text: str, levels: Sequence[float] = ()) -> TwoArmIntegrand:
    """Return a quantity as an integrand, with breakpoints at ``levels`` and at its own kinks."""
    expression = model.names.expression(text)
    for name in expression.variables.keys() - model.variables.keys():
        raise NotApplicableError(
            f"The design of two arms covers the arms and what follows from them, but not {name}."
        )
    integrand = Integrand(model, expression)
    return TwoArmIntegrand(integrand, integrand.breakpoints(levels))


@quietly
def _correction_factor(correction: Correction, z: Array) -> Array:
    return np.nan_to_num(np.exp(spline_at(z, *correction.pieces)), posinf=_HUGE).clip(max=_HUGE)


def belief_density(model: Model) -> TwoArmIntegrand | None:
    """Return the product of the beliefs that are not already part of one arm's prior."""
    product = None
    for place in model.folded.rest if model.beliefs else ():
        belief = model.beliefs[place]
        panels, ends = belief.prior.panels, [piece.prior.support for piece in belief.prior.pieces]
        levels = np.union1d(panels.place(panels.trimmed(1e-12).edges), ends)
        factor = _quantity(model, belief.quantity, levels.tolist()).then(
            lambda x, prior=belief.prior: np.nan_to_num(prior.pdf(x), posinf=_HUGE),  # type: ignore[misc]
        )
        if correction := belief.correction:
            axis = _quantity(model, correction.axis)
            factor = factor.times(axis.then(partial(_correction_factor, correction)))
        product = product.times(factor) if product else factor
    return product


def mean_of(model: Model, text: str) -> TwoArmIntegrand:
    return _quantity(model, text).then(lambda x: np.nan_to_num(x).clip(-_HUGE, _HUGE))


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
            band = _quantity(model, event.quantity, [low, high])
            within = band.then(lambda x: np.where((low < x) & (x < high), 1.0, 0.0))
            return ClaimIntegrand(claim, within, lambda mean: (mass / mean.clip(1e-300)) ** sign)
        levels = [] if event.comparisons else event.ends
        inner = _quantity(model, event.quantity, levels)
        happens = inner.then(lambda x: event.range.contains(x).astype(float))
        if claim.is_probability:
            return ClaimIntegrand(claim, happens)
        null = float(expit(-prior_odds(model, event).value))

        def factor(mean: Array) -> Array:
            return ((1 - mean).clip(1e-300) / mean.clip(1e-300) * null / (1 - null)) ** sign

        return ClaimIntegrand(claim, happens, factor)


@dataclass(frozen=True, eq=False)
class Tile:
    """A window of control outcomes by a window of treatment outcomes, with their quadrature."""

    control: ArmGrid
    treatment: ArmGrid
    belief: TwoArmIntegrand | None
    integrands: Sequence[TwoArmIntegrand]

    @staticmethod
    def of(
        control: ArmGrid,
        treatment: ArmGrid,
        belief: TwoArmIntegrand | None,
        integrands: Sequence[TwoArmIntegrand],
    ) -> Tile:
        breakpoints = [point for integrand in integrands for point in integrand.breakpoints]
        return Tile(*_aligned(control, treatment, breakpoints, belief), belief, integrands)

    @cached_property
    def belief_kernel(self) -> Array | None:
        """The beliefs' density at every pair of nodes, or None if there are no beliefs."""
        return _kernel(self.belief, self.control, self.treatment).matrix if self.belief else None

    @cached_property
    def _kernels(self) -> list[_Kernel]:
        integrands = [
            integrand.times(self.belief) if self.belief else integrand
            for integrand in self.integrands
        ]
        return [_kernel(integrand, self.control, self.treatment) for integrand in integrands]

    def _means_by_control(self, controls: Array, index: int) -> _MeansByControl:
        weights = self.control.posteriors(controls)
        totals = None if self.belief_kernel is None else weights @ self.belief_kernel
        return _MeansByControl(self.treatment, weights @ self._kernels[index].matrix, totals)

    def means(self, controls: Array, treatments: Array) -> Array:
        """Return the first integrand's posterior mean at every pair of these outcomes."""
        return self._means_by_control(controls, 0).table(treatments)

    def off_grid(self) -> Mask:
        """Mark the reference outcomes at which beliefs move posterior mass to the outer panels."""
        assert self.belief_kernel is not None
        control, treatment = (
            arm.posteriors(arm.reference_outcomes) for arm in (self.control, self.treatment)
        )
        inner = slice(ORDER, -ORDER)
        within = control[:, inner] @ self.belief_kernel[inner, inner] @ treatment[:, inner].T
        return ~(np.abs(within / (control @ self.belief_kernel @ treatment.T) - 1) < 1e-6)

    def runs(self, controls: Array, parts: Sequence[ClaimIntegrand]) -> Runs:
        """Return the outcomes that make every part of a claim, whose integrands are the tile's."""
        return intersection([self._runs(controls, index, part) for index, part in enumerate(parts)])

    def _runs(self, controls: Array, index: int, part: ClaimIntegrand) -> Runs:
        by_control, whole = self._means_by_control(controls, index), self.treatment.experiment.whole
        first, last = self.treatment.window
        # A larger outcome moves the treatment's posterior up under any prior. So without beliefs,
        # the mean of a monotone integrand passes its threshold at most once.
        monotone = self._kernels[index].monotone and not self.belief
        finest = int(last - first) + 1 if whole else _SCAN
        scan = np.linspace(first, last, _MONOTONE_SCAN if monotone else finest)
        scan = np.unique(scan.round()) if whole else scan
        means = by_control.table(scan)
        holds = _holds(part, means)
        row, gap = np.nonzero(holds[:, 1:] != holds[:, :-1])
        low, high, before = scan[gap], scan[gap + 1], holds[row, gap]
        if not whole and not monotone:
            narrow = _narrow_runs(by_control, part, scan, means, holds)
            row, low, high, before = map(
                np.concatenate, zip((row, low, high, before), *narrow, strict=True)
            )
        if whole:
            flips = first_count(
                lambda x: _holds(part, by_control.pairs(row, x)) != before, low, high
            )
            flips -= 1  # a run ends, or has its open start, on the count before the change
        else:
            flips = roots_between(
                lambda brackets, x: _margin(part, by_control.pairs(row[brackets], x)), low, high
            )[:, 1]
        opening, closing = np.flatnonzero(holds[:, 0]), np.flatnonzero(holds[:, -1])
        row = np.r_[opening, row, closing]
        ends = np.r_[np.full(len(opening), first - whole), flips, np.full(len(closing), last)]
        order = np.lexsort((ends, row))
        return Runs(row[order[::2]], ends[order[::2]], ends[order[1::2]])


class _MeansByControl(NamedTuple):
    """A posterior mean as the treatment's outcome varies, in a row for each of the control's."""

    treatment: ArmGrid
    sums: Array
    totals: Array | None  # 1 without beliefs

    def table(self, outcomes: Array) -> Array:
        weights = self.treatment.posteriors(outcomes).T
        return self.sums @ weights / (1 if self.totals is None else self.totals @ weights)

    def pairs(self, row: Indices, outcomes: Array) -> Array:
        weights = self.treatment.posteriors(outcomes)
        totals = 1 if self.totals is None else np.vecdot(self.totals[row], weights)
        return np.vecdot(self.sums[row], weights) / totals


def _margin(part: ClaimIntegrand, means: Array) -> Array:
    """Return the distance past the claim's threshold. A tie counts as its relation says."""
    claim, values = part.claim, part.value(means)
    unit = claim.unit or np.nanmax(np.abs(values), initial=1e-280) * 1e-3
    tie = _TIE * unit * (1 if claim.met_by(claim.threshold) else -1)
    return (values - claim.threshold) * (1 if claim.at_least else -1) + tie


def _holds(part: ClaimIntegrand, means: Array) -> Mask:
    return _margin(part, means) > 0


def _narrow_runs(
    by_control: _MeansByControl, part: ClaimIntegrand, scan: Array, means: Array, holds: Mask
) -> list[tuple[Indices, Array, Array, Mask]]:
    """Return brackets around each extremum that crosses the threshold between two scan points."""
    steps = np.diff(means)
    steady = (holds[:, :-2] == holds[:, 1:-1]) & (holds[:, 1:-1] == holds[:, 2:])
    extrema = (steps[:, :-1] * steps[:, 1:] <= 0) & steady
    sharp = np.abs(steps[:, :-1] - steps[:, 1:]) > 1e-9 * np.abs(means).max(1, keepdims=True)
    row, place = np.nonzero(extrema & sharp & (steps[:, :-1] != 0))
    up, down = steps[row, place], steps[row, place + 1]
    vertex = scan[place + 1] + (scan[1] - scan[0]) * (up + down) / (up - down) / 2
    crosses = _holds(part, by_control.pairs(row, vertex)) != holds[row, place]
    row, place, vertex = row[crosses], place[crosses], vertex[crosses]
    outside = holds[row, place]
    return [(row, scan[place], vertex, outside), (row, vertex, scan[place + 2], ~outside)]


def _cut_cells(
    breakpoints: Sequence[Breakpoint[Points]],
    held: PrecisePoint,
    moving: ArmGrid,
    names: Sequence[str],
) -> tuple[Indices, Indices, Array, Array]:
    """Cut one arm's panels at the breakpoints, for each held value of the other arm.

    Return the parts of the panels that were cut: each one's held value and panel, and its ends.
    """

    def at(row: Indices, z: Array) -> Points:
        return dict(zip(names, (held.at_index(row), moving.at(z)), strict=True))

    count = len(moving.edges) - 1
    row, panel = np.divmod(np.arange(len(held.x) * count), count)
    index, left, right = cells(breakpoints, at, row, moving.edges[panel], moving.edges[panel + 1])
    cut = np.bincount(index)[index] > 1
    return row[index[cut]], panel[index[cut]], left[cut], right[cut]


def _aligned(
    control: ArmGrid,
    treatment: ArmGrid,
    breakpoints: Sequence[Breakpoint[Points]],
    belief: TwoArmIntegrand | None,
) -> tuple[ArmGrid, ArmGrid]:
    """Return the grids cut at the breakpoints, so that each integral over treatment is smooth."""
    middle = control.at(control.nodes[[len(control.nodes) // 2]])
    treatment = treatment.cut(_cut_cells(breakpoints, middle, treatment, ARMS)[2])
    # A belief is smooth between its ends, so cuts at its ends and its middle are enough.
    outline = [
        Breakpoint(function, sorted({levels[0], levels[len(levels) // 2], levels[-1]}))
        for function, levels in (belief.breakpoints if belief else [])
    ]
    cuts = _cut_cells([*breakpoints, *outline], treatment.at(treatment.edges), control, ARMS[::-1])
    return control.cut(cuts[2]), treatment


class _Kernel(NamedTuple):
    matrix: Array  # a row for each of the control's nodes, a column for each of the treatment's
    monotone: bool  # whether the integrand only rises, or only falls, with the treatment


def _kernel(integrand: TwoArmIntegrand, control: ArmGrid, treatment: ArmGrid) -> _Kernel:
    """Tabulate an integrand at every pair of nodes, correcting the panels that breakpoints cut."""
    (function, breakpoints), edges = integrand, treatment.edges
    matrix = np.empty((len(control.nodes), len(treatment.nodes)))
    rises = falls = False
    for start in range(0, len(matrix), _ROWS):
        rows, held = matrix[start : start + _ROWS], control.at(control.nodes[start : start + _ROWS])
        column = held.map(lambda x: x[:, None])
        rows[:] = function({"control": column, "treatment": treatment.at(treatment.nodes)})
        steps = np.diff(rows)
        row, panel, left, right = _cut_cells(breakpoints, held, treatment, ARMS)
        # With more than one cut in a row, a change could come and go between two nodes.
        recut = bool((np.bincount(row) > 2).any())
        rises |= recut or bool(steps.max() > 0)
        falls |= recut or bool(steps.min() < 0)

        z, weights = gauss(left, right)
        values = function({"control": column.at_index(row), "treatment": treatment.at(z)})
        half = np.diff(edges)[panel, None] / 2
        basis = legendre.legvander((z - edges[panel, None]) / half - 1, ORDER - 1)
        moments = np.einsum("sm,smk->sk", values * weights / half, basis)
        by_panel = rows.reshape(len(rows), -1, ORDER)
        by_panel[row, panel] = 0
        np.add.at(by_panel, (row, panel), moments @ TO_SERIES.T / WEIGHTS)
    return _Kernel(matrix, not (rises and falls))
