"""The exact posteriors of draws from a population: each group's effect, and one not yet seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce

import numpy as np

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.inference.exact.conditional import INNER
from bayeskit.inference.exact.deepening import DEPTH, DEPTHS, Deepening
from bayeskit.inference.exact.layers import Layers
from bayeskit.inference.exact.normals import SCORES, Normals, as_rows, log_normal
from bayeskit.inference.exact.scatter import Scatter
from bayeskit.model import Model
from bayeskit.model.likelihood import Points
from bayeskit.model.parts.normal import combine_normals
from bayeskit.model.population import Population
from bayeskit.model.protocols import Grouped, NormalInLocation
from bayeskit.numerics import REAL, Array, Indices, Interval, Mask, in_chunks, log_sum_exp, quietly
from bayeskit.numerics.adaptive import Curves, tabulate
from bayeskit.numerics.point import Point, constrain, unconstrained
from bayeskit.numerics.quadrature import Panels
from bayeskit.numerics.rows import ORDER, TO_SERIES, Rows

_PRECISION = INNER._replace(loosest=1e-3, budget=600)
_MOST_LOST = 1e-5  # of the mass; more shows that something was not resolved
_GROUPS_AT_ONCE = 128
_LAST_RATE = 750.0  # log odds past which a float cannot tell a rate from 0


@dataclass(frozen=True, eq=False)
class Effects:
    """Where a method takes ``groups``, None stands for a new one."""

    model: Model
    population: Population
    layered: Callable[[float], list[Layers]]  # to a depth
    _layers: dict[float, list[Layers]] = field(default_factory=dict)
    _scatters: dict[float, list[Scatter]] = field(default_factory=dict)

    def new(self, moments: float) -> Deepening:
        """The distribution of a further draw, which has the moments below this order."""
        return self._distribution(None, moments)

    def group(self, index: int) -> Deepening:
        return self._distribution(np.array([index]), np.inf)

    @quietly
    def summary(self, levels: Array) -> Array:
        """A row for each group: its mean, its sd, and its quantiles at these levels."""
        data = np.column_stack(self._groups.group_curves)
        _, distinct, kinds = np.unique(data, axis=0, return_index=True, return_inverse=True)
        blocks = np.array_split(distinct, -(-len(distinct) // _GROUPS_AT_ONCE))
        found = [self._summarised(block, levels) for block in progress.steps(blocks, len(blocks))]
        return np.vstack(found)[kinds]

    @property
    def _groups(self) -> Grouped:
        assert isinstance(self.model.likelihood, Grouped)
        return self.model.likelihood

    def _layers_to(self, depth: float) -> list[Layers]:
        if depth not in self._layers:
            self._layers[depth] = self.layered(depth)
        return self._layers[depth]

    @cached_property
    def _normal(self) -> bool:
        """Whether every effect is normal, given the spread."""
        conjugate = all(isinstance(own.centre, Normals) for own in self._layers_to(DEPTH))
        return conjugate and isinstance(self.model.likelihood, NormalInLocation)

    @quietly
    def _distribution(self, groups: Indices | None, moments: float) -> Deepening:
        support, usual = self.population.support, self._curves(groups, DEPTH)

        def table(depth: float) -> Panels:
            curves = usual if depth == DEPTH else self._curves(groups, depth)
            rows = self._tabulated(curves, groups, depth)
            if _unresolved(rows).any():
                raise InferenceError("The exact posterior of an effect is too rough to compute.")
            return Panels(support, rows)

        def directly(at: Point) -> Array:
            z = unconstrained(at, *support)
            z = z if support == REAL else np.clip(z, -_LAST_RATE, _LAST_RATE)
            return usual(np.zeros(len(z), np.intp), z) - constrain(z, *support)[1]

        def order(end: float) -> float:
            if not support[0] <= end <= support[1]:
                return np.inf
            return moments if np.isinf(end) else 1.0

        return Deepening(table, directly, support, order, DEPTHS if self._normal else DEPTHS[:2])

    def _tabulated(self, curves: Curves, groups: Indices | None, depth: float) -> Rows:
        seeds = self._seeds[None]
        if groups is not None:
            estimates, errors = (own[groups, None] for own in self._groups.group_curves)
            seeds = np.c_[np.repeat(seeds, len(groups), 0), estimates + errors * SCORES]
        return tabulate(curves, seeds, _PRECISION._replace(depth=depth))

    @cached_property
    def _seeds(self) -> Array:
        """The centre's peaks in a few layers from narrow to wide, and the spread around one."""
        seeds, ends = [], self.model.variable(self.population.centre).range
        for layers in self._layers_to(DEPTH):
            shares = np.cumsum(np.exp(layers.log_weights - log_sum_exp(layers.log_weights)))
            chosen, basins = np.searchsorted(shares, [0.5, 0.01, 0.99]), layers.centre.basins
            peaks = basins.summit[np.isin(basins.row, chosen) & (basins.mass > 1e-9)]
            peaks = unconstrained(constrain(peaks, *layers.support)[0], *ends)
            width = self.population.width(peaks[0], layers.scale[chosen[0]])
            own_width = layers.centre.widths[chosen[0]] * (layers.support == ends)
            seeds += [peaks, peaks[0] + np.hypot(width, own_width) * SCORES]
        return np.concatenate(seeds)

    @quietly
    def _curves(self, groups: Indices | None, depth: float) -> Curves:
        """The log densities of these groups' effects."""
        if self._normal:
            return self._normal_mixtures(groups, depth)
        cavity = self._cavities(groups, depth)  # of one group, as `_shared` takes several

        def curves(_: Indices, z: Array) -> Array:
            own = 0 if groups is None else self._log_likelihood(groups, z)
            return cavity(z.ravel()).reshape(z.shape) + own

        return curves

    def _log_likelihood(self, groups: Indices, z: Array) -> Array:
        return self._groups.effect_log_likelihood(groups, constrain(z, *self.population.support)[0])

    def _normal_mixtures(self, groups: Indices | None, depth: float) -> Curves:
        table = np.hstack(
            [
                [layers.log_weights, layers.scale, layers.centre.mean, layers.centre.sd]
                for layers in self._layers_to(depth)
                if isinstance(layers.centre, Normals)
            ]
        )
        log_weights, scale, mean, sd = table[:, table[0] > -depth - 10]
        means, sds = mean[None], np.hypot(sd, scale)[None]
        if groups is not None:
            estimates, errors = (own[groups, None] for own in self._groups.group_curves)
            means, sds = combine_normals(mean, scale, estimates, errors)
            sds = np.hypot(sds, sd * np.square(sds / scale))  # the centre's doubt, shrunk
        log_peaks = log_weights + log_normal(means, means, sds)

        def some(row: Indices, z: Array) -> Array:
            return log_sum_exp(log_peaks[row] - np.square((z[:, None] - means[row]) / sds[row]) / 2)

        return partial(in_chunks, some, 4 * len(log_weights))

    def _cavities(self, groups: Indices | None, depth: float) -> Callable[[Array], Array]:
        """What the other groups say of each one's effect: a column of log densities each."""

        def scatter(layers: Layers) -> Scatter:
            if layers.centre.widths.any():
                centre = as_rows(layers.centre, INNER._replace(depth=depth))
                layers = replace(layers, centre=centre)
            ends = self.model.variable(self.population.centre).range
            return Scatter(self.population, layers, ends, least=np.exp(-depth - 3))

        def tilts(at: Points) -> Array:
            assert groups is not None
            return -self._groups.only(groups).group_log_likelihoods(at)

        if depth not in self._scatters:
            self._scatters[depth] = list(map(scatter, self._layers_to(depth)))
        parts = [own.density(None if groups is None else tilts) for own in self._scatters[depth]]
        return lambda z: reduce(np.logaddexp, (part(z) for part in parts))

    def _summarised(self, groups: Indices, levels: Array) -> Array:
        if self._normal:
            rows = self._tabulated(self._curves(groups, DEPTH), groups, DEPTH)
            failed = _unresolved(rows)
        else:
            rows, failed = self._shared(groups)
        found = _statistics(rows, self.population.support, levels)
        for index in np.flatnonzero(failed):
            alone = self.group(groups[index]).table().rows
            found[index] = _statistics(alone, self.population.support, levels)[0]
        return found

    @cached_property
    def _grid(self) -> Rows:
        return self.new(np.inf).table().rows

    def _shared(self, groups: Indices) -> tuple[Rows, Mask]:
        """Each cavity is much like a new group's density, so that one's panels serve them all.

        Also says for which groups they did not.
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
        doubts = np.bincount(rows.row, (errors * np.exp(log_weights)).sum(1))
        return rows, _unresolved(rows) | (doubts > 10 * _MOST_LOST)


def _unresolved(rows: Rows) -> Mask:
    return ~(rows.converged & (np.abs(rows.log_totals) < _MOST_LOST))


def _statistics(rows: Rows, support: Interval, levels: Array) -> Array:
    z, log_weights = rows.nodes
    weights, every = np.exp(log_weights), np.arange(len(rows.log_totals))[:, None]
    quantiles = constrain(rows.quantile(every, levels + 0 * every), *support)[0].x
    offsets = constrain(z, *support)[0].x - quantiles[rows.row, :1]  # keeps the digits far from 0
    shifts = np.bincount(rows.row, (weights * offsets).sum(1))
    squares = weights * np.square(offsets - shifts[rows.row, None])
    sds = np.sqrt(np.bincount(rows.row, squares.sum(1)))
    return np.column_stack([quantiles[:, 0] + shifts, sds, quantiles])
