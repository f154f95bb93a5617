"""The posterior of two unknowns that depend on each other, as an integral of integrals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bayeskit.errors import InferenceError
from bayeskit.exact.conditional import INNER_PRECISION, ROW_COST, Conditional
from bayeskit.exact.factorised import Factorised
from bayeskit.exact.lazy_density import DEPTH, LazyDensity, mixed
from bayeskit.model import Model, Points, Rng, Tractable, tail_index
from bayeskit.numerics import (
    FARTHEST,
    ORDER,
    REAL,
    TO_SERIES,
    WEIGHTS,
    Array,
    Indices,
    Normals,
    Panels,
    PrecisePoint,
    Rows,
    constrain,
    in_chunks,
    inside,
    log_sum_exp,
    quietly,
    shares,
    tabulate,
    unconstrained,
)
from bayeskit.priors import Prior, combinations

OUTER_PRECISION = INNER_PRECISION._replace(steepest=13, loosest=1e-3, budget=1500)
_MODE_SEARCH_PRECISION = INNER_PRECISION._replace(tolerance=np.inf, loosest=np.inf, budget=25)
_MOST_CONDITIONALS = 12  # searched for modes, to start the marginal's table
_NEGLIGIBLE = 14.0  # nats
_MARGINAL_PRECISION = INNER_PRECISION._replace(loosest=1e-3, budget=100)
_LEAST_MODE = 1e-7  # a mode with a smaller share of the mass is ignored
_ROWS = 300  # conditionals that a typical posterior takes
_PER_ROW = 50  # likelihoods in each


@dataclass(frozen=True, eq=False)
class Joint:
    """A `JointComponent` for each way to pick a component from every mixture in the priors."""

    model: Model

    @cached_property
    def _pieces(self) -> list[tuple[float, dict[str, Prior], dict[str, tuple[Prior, int]]]]:
        return combinations(self.model.priors)

    @cached_property
    def components(self) -> list[JointComponent]:
        likelihood, slots = self.model.likelihood, self.model.slots
        """The posterior under each combination of the priors' components."""
        return [
            JointComponent(Model(likelihood, {**slots, **priors})) for _, priors, _ in self._pieces
        ]

    @property
    def cost(self) -> float:
        """Roughly how many terms of the likelihood must be evaluated for each component."""
        likelihood, inner = self.model.likelihood, next(iter(self.model.unknowns))
        assert isinstance(likelihood, Tractable)
        per_row = _PER_ROW + len(self.model.hints(inner))
        normal = likelihood.normal_in_location  # so one likelihood gives a conditional
        return likelihood.cost * _ROWS * (1 if normal else per_row)

    @cached_property
    @quietly
    def _log_masses(self) -> Array:
        log_weights = np.log([weight for weight, _, _ in self._pieces])
        return log_weights + [component.log_evidence for component in self.components]

    @cached_property
    def shares(self) -> Array:
        return shares(self._log_masses)

    @property
    def log_evidence(self) -> float:
        return float(log_sum_exp(self._log_masses))

    @cached_property
    def posteriors(self) -> Mapping[str, Prior]:
        return {
            name: mixed(self.shares, [component.marginals[name] for component in self.components])
            for name in self.model.unknowns
        }

    def component_weights(self, name: str) -> tuple[list[int], Array]:
        """Return each part's index in the mixture prior on ``name``, and its posterior weight."""
        picks = [indicators.get(name, (None, 0))[1] for _, _, indicators in self._pieces]
        return picks, self.shares

    def peaks(self, name: str) -> Array:
        """Return this unknown's value at every mode."""
        return np.concatenate([component.modes[name].x for component in self.components])

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        counts = rng.multinomial(np.prod(shape), self.shares)
        parts = [
            component.draw(rng, n)
            for component, n in zip(self.components, counts, strict=True)
            if n
        ]
        order = rng.permutation(counts.sum()).reshape(shape)
        return {name: point.at_index(order) for name, point in _joined(parts).items()}


def _joined(parts: list[Points]) -> Points:
    return {name: PrecisePoint(*np.hstack([part[name] for part in parts])) for name in parts[0]}


@dataclass(frozen=True, eq=False)
class JointComponent:
    """The posterior of two unknowns, with the first integrated out at each value of the second.

    So a location is the inner unknown, and its scale or its hyperparameter is the outer one.
    """

    model: Model
    _factorised: dict[float, Factorised] = field(default_factory=dict)

    @cached_property
    def inner(self) -> Conditional:
        return Conditional(self.model, next(iter(self.model.unknowns)), self.model.unknowns)

    @cached_property
    def outer(self) -> Conditional:
        return Conditional(self.model, list(self.model.unknowns)[1], self.model.unknowns)

    @cached_property
    def log_evidence(self) -> float:
        return self.marginals[self.outer.name].table().log_total

    @cached_property
    def marginals(self) -> dict[str, LazyDensity]:
        inner, outer = self.inner, self.outer
        return {inner.name: self._marginal(inner, outer), outer.name: self._marginal(outer, inner)}

    def _marginal(self, target: Conditional, other: Conditional) -> LazyDensity:
        def directly(at: PrecisePoint) -> Array:
            return _log_marginal(target, other, at, []) - self.log_evidence

        def table(depth: float) -> Panels:
            if target is self.inner and depth == DEPTH:
                posterior = self.factorised()
                rows = _summed_conditionals(posterior) or _summed_conditionals(posterior.cut(3))
                if rows:
                    return Panels(target.support, rows)
            return _tabulated(target, other, depth)

        return LazyDensity(
            table, directly, target.support, partial(tail_index, self.model, target.name)
        )

    def factorised(self, depth: float = DEPTH) -> Factorised:
        inner, outer = self.inner, self.outer

        def given(at: PrecisePoint) -> Rows | Normals:
            return inner.at({outer.name: at}, INNER_PRECISION._replace(depth=depth))

        if depth not in self._factorised:
            panels = self.marginals[outer.name].table(depth)
            found = Factorised(outer.name, panels, depth, inner.name, inner.support, given)
            self._factorised[depth] = found
        return self._factorised[depth]

    @cached_property
    @quietly
    def modes(self) -> Points:
        """Both unknowns' values at every mode that has a share of the mass."""
        posterior = self.factorised()
        row, start, summit, mass = posterior.conditionals.basins
        heights = posterior.panels.rows.values.ravel()[row] + np.log(mass)
        # Each basin climbs to the one beside it, at the node before or after, if that is higher.
        higher = np.arange(len(row))
        for step in (-1, 1):
            beside = np.clip(row + step, 0, row[-1])
            found = np.searchsorted(row + 1j * start, beside + 1j * summit, "right") - 1
            found = np.maximum(found, np.searchsorted(row, beside))
            higher = np.where(heights[found] > heights[higher], found, higher)
        while (higher != higher[higher]).any():
            higher = higher[higher]
        totals = np.bincount(higher, np.nan_to_num(np.exp(posterior.log_weights[row]) * mass))
        tops = np.flatnonzero(totals > _LEAST_MODE)
        return posterior.points(posterior.outer_nodes.at_index(row[tops]), summit[tops])

    def draw(self, rng: Rng, size: int) -> Points:
        """Draw the outer unknown from its marginal, then the inner one from its conditional."""

        def inner(levels: Array, *outer: Array) -> Array:
            rows = self.inner.at({self.outer.name: PrecisePoint(*outer)})
            return rows.quantile(np.arange(len(levels)), levels)

        posterior = self.factorised()
        z = posterior.panels.rows.quantile(np.zeros(size, np.intp), rng.random(size))
        outer = constrain(z, *self.outer.support)[0]
        return posterior.points(outer, in_chunks(inner, ROW_COST, rng.random(size), *outer))


@quietly
def _tabulated(target: Conditional, other: Conditional, depth: float) -> Panels:
    """Tabulate the marginal of ``target``, with ``other`` integrated out at each of its values."""
    near, marks = target.landmarks, np.unique(inside(other.landmarks, other.support))
    if marks.size:
        # Where prior and data conflict, each has a mode. The conditionals show both.
        marks = marks[:: -(-len(marks) // _MOST_CONDITIONALS)]
        modes = target.at(
            {other.name: PrecisePoint.at(marks)}, _MODE_SEARCH_PRECISION
        ).basins.summit
        near = np.r_[near, constrain(modes, *target.support)[0].x]
    precision = (
        OUTER_PRECISION
        if depth == DEPTH
        else OUTER_PRECISION._replace(depth=depth, steepest=INNER_PRECISION.steepest)
    )
    unconverged = [-np.inf]
    marginal = partial(_log_marginal, target, other, unconverged=unconverged)
    panels = Panels.of(marginal, target.support, near, precision)

    heights, reach = panels.rows.values, FARTHEST / 1e3 if target.support == REAL else 300
    overflows = np.abs(panels.edges[[0, -1]]) > reach
    overflows &= heights[[0, -1], [0, -1]] + np.log(reach) > -_NEGLIGIBLE
    rough = max(unconverged) - panels.log_total > heights.max() - _NEGLIGIBLE
    if overflows.any() or rough or not panels.rows.converged.all():
        why = "reaches past the range of floating point" if overflows.any() else "is too rough"
        raise InferenceError(
            f"The exact posterior of {target.name} cannot be computed: it {why}. "
            f"Give {target.name} a prior with lighter tails."
        )
    return panels


def _log_marginal(
    target: Conditional, other: Conditional, at: PrecisePoint, unconverged: list[float]
) -> Array:
    """Return the log marginal density of ``target``, unnormalised.

    If an integral fails to converge, its height on the unconstrained scale joins ``unconverged``.
    """

    def evaluate(*columns: Array) -> Array:
        rows, support = other.at({target.name: (point := PrecisePoint(*columns))}), target.support
        if not rows.converged.all():
            heights = rows.log_totals + constrain(unconstrained(point, *support), *support)[1]
            unconverged.append(heights[~rows.converged].max())
        return rows.log_totals

    return in_chunks(evaluate, ROW_COST, *at)


@quietly
def _summed_conditionals(posterior: Factorised) -> Rows | None:
    """Return the inner marginal as a weighted sum of conditionals, with no more likelihoods.

    It is None if the conditionals lie too far apart for their width, as along a thin ridge.
    """
    conditionals, log_weights = posterior.conditionals, posterior.log_weights

    def log_terms(z: Array) -> Array:
        every = np.arange(len(log_weights))
        return np.fmax(conditionals.log_density(every, z[..., None]) + log_weights, -np.inf)

    def curve(_: Indices, z: Array) -> Array:
        return in_chunks(lambda z: log_sum_exp(log_terms(z)), len(log_weights), z)

    basins = conditionals.basins
    seeds = basins.summit[None, basins.row % ORDER == ORDER // 2]
    rows = tabulate(curve, seeds, _MARGINAL_PRECISION)
    if not (rows.converged.all() and abs(rows.log_totals[0]) < 1e-6):
        return None
    # The error of Gauss's rule comes from the Legendre terms of twice its order. Extrapolate
    # their size from how fast the lower terms decay.
    terms = log_terms(rows.nodes[0][:, 1::3])
    parts = np.exp(terms - log_sum_exp(terms)[..., None]).reshape(*terms.shape[:2], -1, ORDER)
    series = np.abs(parts / WEIGHTS @ TO_SERIES)
    middle, last = series[..., 6:8].sum(-1), series[..., -2:].sum(-1)
    errors = np.nansum(last * np.minimum(last / middle, 1) ** 2, -1)
    masses = np.exp(rows.values[:, 1::3]) * (rows.right - rows.left)[:, None]
    return None if (errors * np.sqrt(np.minimum(masses, 1)) > 1e-5).any() else rows
