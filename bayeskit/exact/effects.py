"""The exact posteriors of draws from a population: each group's effect, and one not yet seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.exact.conditional import INNER_PRECISION, SCORES
from bayeskit.exact.hyperposterior import Hyperposterior, PopulationAverage
from bayeskit.exact.lazy_density import DEPTH, DEPTHS, LazyDensity
from bayeskit.factories import combine_normals
from bayeskit.model import Grouped, Model, Points, Population, Tractable
from bayeskit.numerics import (
    LOG_SQRT_2PI,
    ORDER,
    REAL,
    TO_SERIES,
    Array,
    Curves,
    Indices,
    Interval,
    Mask,
    Normals,
    Panels,
    PrecisePoint,
    Rows,
    constrain,
    in_chunks,
    log_normal,
    log_sum_exp,
    quietly,
    shares,
    tabulate,
    unconstrained,
)

_PRECISION = INNER_PRECISION._replace(loosest=1e-3, budget=600)
_MOST_LOST = 1e-5  # of the mass; more shows that something was not resolved
_GROUPS_AT_ONCE = 128
_MAX_LOG_ODDS = 750.0  # log odds past which a float cannot tell a rate from 0
_NEGLIGIBLE = 1e-13  # weight of a component
_NEWTON_STEPS = 4
_LAST_STEP = 1e-4  # in sds. The error that it leaves is about its square.


@dataclass(frozen=True, eq=False)
class Effects:
    """The posteriors of a hierarchy's effects. ``groups=None`` stands for a new group."""

    model: Model
    population: Population
    hyperposterior: Callable[[float], list[Hyperposterior]]  # given a depth; one per component
    _hypers: dict[float, list[Hyperposterior]] = field(default_factory=dict)
    _averages: dict[float, list[PopulationAverage]] = field(default_factory=dict)

    def new(self, moments: float) -> LazyDensity:
        """Return the distribution of a new draw, whose moments exist below order ``moments``."""
        return self._distribution(None, moments)

    def group(self, index: int) -> LazyDensity:
        return self._distribution(np.array([index]), np.inf)

    @quietly
    def summary(self, levels: Array) -> Array:
        """Return a row for each group: its mean, its sd, and its quantiles at these levels."""
        estimates, errors = self._groups.group_curves
        _, distinct, kinds = np.unique(estimates + 1j * errors, True, return_inverse=True)
        blocks = np.array_split(distinct, -(-len(distinct) // _GROUPS_AT_ONCE))
        found = [self._summarised(block, levels) for block in progress.steps(blocks, len(blocks))]
        return np.vstack(found)[kinds]

    @property
    def _groups(self) -> Grouped:
        assert isinstance(self.model.likelihood, Grouped)
        return self.model.likelihood

    def _hypers_to(self, depth: float) -> list[Hyperposterior]:
        if depth not in self._hypers:
            self._hypers[depth] = self.hyperposterior(depth)
        return self._hypers[depth]

    @cached_property
    def _normal(self) -> bool:
        """Whether every effect is normal, given the spread."""
        likelihood = self.model.likelihood  # a new draw needs no groups, as in a prediction
        conjugate = all(isinstance(hyper.centre, Normals) for hyper in self._hypers_to(DEPTH))
        return conjugate and isinstance(likelihood, Tractable) and likelihood.normal_in_location

    @quietly
    def _distribution(self, groups: Indices | None, moments: float) -> LazyDensity:
        support, usual = self.population.support, self._curves(groups, DEPTH)

        def table(depth: float) -> Panels:
            curves = usual if depth == DEPTH else self._curves(groups, depth)
            rows = self._tabulated(curves, groups, depth)
            if _unresolved(rows).any():
                raise InferenceError("The exact posterior of an effect is too rough to compute.")
            return Panels(support, rows)

        def directly(at: PrecisePoint) -> Array:
            z = unconstrained(at, *support)
            z = z if support == REAL else np.clip(z, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
            return usual(np.zeros(len(z), np.intp), z) - constrain(z, *support)[1]

        def order(end: float) -> float:
            if not support[0] <= end <= support[1]:
                return np.inf
            return moments if np.isinf(end) else 1.0

        return LazyDensity(table, directly, support, order, DEPTHS if self._normal else DEPTHS[:2])

    def _tabulated(self, curves: Curves, groups: Indices | None, depth: float) -> Rows:
        seeds = self._seeds[None]
        if groups is not None:
            estimates, errors = (column[groups, None] for column in self._groups.group_curves)
            seeds = np.c_[np.repeat(seeds, len(groups), 0), estimates + errors * SCORES]
        return tabulate(curves, seeds, _PRECISION._replace(depth=depth))

    @cached_property
    def _seeds(self) -> Array:
        """Starting values at and around the centre's modes, for three quantiles of the spread."""
        seeds, ends = [], self.model.variable(self.population.centre).range
        for hyper in self._hypers_to(DEPTH):
            levels = np.cumsum(np.exp(hyper.log_weights - log_sum_exp(hyper.log_weights)))
            chosen, basins = np.searchsorted(levels, [0.5, 0.01, 0.99]), hyper.centre.basins
            peaks = basins.summit[np.isin(basins.row, chosen) & (basins.mass > 1e-9)]
            peaks = unconstrained(constrain(peaks, *hyper.support)[0], *ends)
            width = self.population.width(peaks[0], hyper.scale[chosen[0]])
            centre_width = hyper.centre.widths[chosen[0]] * (hyper.support == ends)
            seeds += [peaks, peaks[0] + np.hypot(width, centre_width) * SCORES]
        return np.concatenate(seeds)

    @quietly
    def _curves(self, groups: Indices | None, depth: float) -> Curves:
        """Return the log densities of these groups' effects, as a function for `tabulate`."""
        if self._normal:
            return self._normal_mixtures(groups, depth).log_densities()
        cavity = self._cavities(groups, depth)  # at most one group comes this way

        def curves(_: Indices, z: Array) -> Array:
            log_likelihood = 0 if groups is None else self._log_likelihood(groups, z)
            return cavity(z.ravel()).reshape(z.shape) + log_likelihood

        return curves

    def _log_likelihood(self, groups: Indices, z: Array) -> Array:
        return self._groups.effect_log_likelihood(groups, constrain(z, *self.population.support)[0])

    def _normal_mixtures(self, groups: Indices | None, depth: float) -> NormalMixtures:
        table = np.hstack(
            [
                [hyper.log_weights, hyper.scale, hyper.centre.mean, hyper.centre.sd]
                for hyper in self._hypers_to(depth)
                if isinstance(hyper.centre, Normals)
            ]
        )
        log_weights, scale, mean, sd = table[:, table[0] > -depth - 10]
        means, sds = mean[None], np.hypot(sd, scale)[None]
        if groups is not None:
            estimates, errors = (column[groups, None] for column in self._groups.group_curves)
            means, sds = combine_normals(mean, scale, estimates, errors)
            sds = np.hypot(sds, sd * np.square(sds / scale))  # add the centre's sd, shrunk
        return NormalMixtures(log_weights, means, sds)

    def _cavities(self, groups: Indices | None, depth: float) -> Callable[[Array], Array]:
        """Return the cavity log densities, log p(effect j | the other groups' data), by column."""

        def population_average(hyper: Hyperposterior) -> PopulationAverage:
            if hyper.centre.widths.any():
                hyper = replace(hyper, centre=hyper.centre.as_rows(depth))
            ends = self.model.variable(self.population.centre).range
            return PopulationAverage(self.population, hyper, ends, least_mass=np.exp(-depth - 3))

        def tilts(at: Points) -> Array:
            assert groups is not None
            return -self._groups.only(groups).group_log_likelihoods(at)

        if depth not in self._averages:
            self._averages[depth] = list(map(population_average, self._hypers_to(depth)))
        parts = [
            average.density(None if groups is None else tilts) for average in self._averages[depth]
        ]
        return lambda z: reduce(np.logaddexp, (part(z) for part in parts))

    def _summarised(self, groups: Indices, levels: Array) -> Array:
        if self._normal:
            if (found := self._normal_mixtures(groups, DEPTH).statistics(levels)) is not None:
                return found
            rows = self._tabulated(self._curves(groups, DEPTH), groups, DEPTH)
            failed = _unresolved(rows)
        else:
            rows, failed = self._on_shared_panels(groups)
        found = _statistics(rows, self.population.support, levels)
        for index in np.flatnonzero(failed):
            alone = self.group(groups[index]).table().rows
            found[index] = _statistics(alone, self.population.support, levels)[0]
        return found

    @cached_property
    def _grid(self) -> Rows:
        return self.new(np.inf).table().rows

    def _on_shared_panels(self, groups: Indices) -> tuple[Rows, Mask]:
        """Return these groups' densities, and a mask of those that came out inaccurate.

        Each cavity density is close to a new group's, so all are tabulated on that one's panels.
        """
        grid = self._grid
        values = self._cavities(groups, DEPTH)(grid.nodes[0].ravel()).T.reshape(-1, ORDER)
        values = np.maximum(values, values.max(1, keepdims=True).clip(-1e5) - 1000)
        cavities = replace(grid.repeated(len(groups)), values=values)

        def curves(row: Indices, z: Array) -> Array:
            return cavities.log_density(row, z) + self._log_likelihood(groups[row], z)

        rows = self._tabulated(curves, groups, DEPTH)
        z, log_weights = rows.nodes
        errors = np.abs(values @ TO_SERIES[:, -2:]).sum(1)[cavities.panel(rows.row[:, None], z)]
        lost = np.bincount(rows.row, (errors * np.exp(log_weights)).sum(1))
        return rows, _unresolved(rows) | (lost > 10 * _MOST_LOST)


@dataclass(frozen=True, eq=False)
class NormalMixtures:
    """Mixtures of normals that share their weights. Each is a row of ``means`` and ``sds``."""

    log_weights: Array
    means: Array
    sds: Array

    def log_densities(self) -> Curves:
        log_peaks = self.log_weights + log_normal(self.means, self.means, self.sds)

        def chunk_log_density(row: Indices, z: Array) -> Array:
            scores = (z[:, None] - self.means[row]) / self.sds[row]
            return log_sum_exp(log_peaks[row] - np.square(scores) / 2)

        return partial(in_chunks, chunk_log_density, 4 * len(self.log_weights))

    def statistics(self, levels: Array) -> Array | None:
        """Return a row of mean, sd and quantiles for each; None unless all are nearly normal."""
        kept = (weights := shares(self.log_weights)) > _NEGLIGIBLE
        weights, means, sds = weights[kept], self.means[:, kept], self.sds[:, kept]
        origin = means[:, weights.argmax(), None]  # keeps the digits far from 0
        means = means - origin
        mean = means @ weights
        sd = np.sqrt((np.square(means - mean[:, None]) + np.square(sds)) @ weights)
        places = mean + np.outer(ndtri(levels), sd)
        for _ in range(_NEWTON_STEPS):
            scores = (places[..., None] - means) / sds
            density = np.exp(-np.square(scores) / 2 - LOG_SQRT_2PI) / sds @ weights
            step = (levels[:, None] - ndtr(scores) @ weights) / density
            places = places + step
            if (np.abs(step) < _LAST_STEP * sds.min(1)).all():
                return np.column_stack([origin[:, 0] + mean, sd, origin + places.T])
        return None


def _unresolved(rows: Rows) -> Mask:
    return ~(rows.converged & (np.abs(rows.log_totals) < _MOST_LOST))


def _statistics(rows: Rows, support: Interval, levels: Array) -> Array:
    """Return a row for each density: its mean, its sd, and its quantiles at these levels."""
    z, log_weights = rows.nodes
    weights, every = np.exp(log_weights), np.arange(len(rows.log_totals))[:, None]
    quantiles = constrain(rows.quantile(every, levels + 0 * every), *support)[0].x
    offsets = constrain(z, *support)[0].x - quantiles[rows.row, :1]  # keeps the digits far from 0
    shifts = np.bincount(rows.row, (weights * offsets).sum(1))
    squares = weights * np.square(offsets - shifts[rows.row, None])
    sds = np.sqrt(np.bincount(rows.row, squares.sum(1)))
    return np.column_stack([quantiles[:, 0] + shifts, sds, quantiles])
