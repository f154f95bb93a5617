"""The posterior of a population's centre and spread, and the population averaged over it.

That average is the density of a new effect. A group's posterior is its likelihood times such an
average, in which each value of the hyperparameters is divided by the group's marginal likelihood,
so that its data count only once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.exact.factorised import Factorised
from bayeskit.exact.joint import Joint
from bayeskit.exact.lazy_density import table_of
from bayeskit.model import Model, Points, Population
from bayeskit.numerics import (
    ORDER,
    REAL,
    Array,
    Indices,
    Interval,
    Mask,
    Normals,
    PrecisePoint,
    Rows,
    constrain,
    gauss,
    powers,
    quietly,
    unconstrain,
    unconstrained,
)
from bayeskit.priors import Normal, Prior

_MOST_CHANGE = 2.0  # in the log of an effect's width that one panel's nodes can follow
_WIDTHS_PER_PANEL = 6  # widths of the population that one panel's nodes can follow
_MOST_PARTS = 5
_CHUNK = 2**19  # numbers in a temporary array

type Tilts = Callable[[Points], Array]  # a log factor for each group, along the last axis


@dataclass(frozen=True, eq=False)
class Hyperposterior:
    """The centre's distribution at each of several weighted values of the spread."""

    spread: PrecisePoint
    scale: Array  # the population's scale at each spread
    log_weights: Array
    centre: Rows | Normals  # on its unconstrained scale; a known one is a normal of no width
    support: Interval  # of the centre

    @staticmethod
    @quietly
    def of(population: Population, weight: float, posterior: Factorised) -> Hyperposterior:
        """Cut the spread's panels until an effect's width varies little across each."""
        widths = np.hypot(_scale(population, posterior), posterior.conditionals.widths)
        parts = np.ceil(np.ptp(np.log(widths).reshape(-1, ORDER), axis=1) / _MOST_CHANGE)
        fine = posterior.cut(np.fmax(parts, 1).clip(max=200).astype(np.intp))
        scale, log_weights = _scale(population, fine), fine.log_weights + np.log(weight)
        return Hyperposterior(fine.outer_nodes, scale, log_weights, fine.conditionals, fine.support)


def _scale(population: Population, posterior: Factorised) -> Array:
    """Return the population's scale at each node, kept large enough not to round to its centre."""
    scale, basins = population.scale(posterior.outer_nodes), posterior.conditionals.basins
    typical = np.argmax(np.cumsum(np.exp(posterior.log_weights)) > 0.5)
    centre = np.abs(basins.summit[basins.row == typical]).max()
    least = 1e-7 * posterior.conditionals.widths[typical] or 1e-9 * scale[typical]
    return np.clip(scale, max(least, 1e-12 * centre, 1e-100), 1e150)


def of_both(population: Population, joint: Joint, depth: float) -> list[Hyperposterior]:
    """Return a hyperposterior for each mixture component, if the centre and spread are unknown."""
    return [
        Hyperposterior.of(population, share, component.factorised(depth))
        for share, component in zip(joint.shares, joint.components, strict=True)
        if share > np.exp(-depth)
    ]


@quietly
def of_one(
    population: Population, model: Model, posterior: Prior | None, depth: float
) -> list[Hyperposterior]:
    """Return a hyperposterior for each mixture component, if the centre or the spread is known.

    ``posterior`` is that of the other one, or None if both are known.
    """
    ends = model.variable(population.centre).range

    def known_centre(spread: PrecisePoint) -> Normals:
        zeros = np.zeros(len(spread.x))
        return Normals(zeros + unconstrain(model.known[population.centre], *ends), zeros, zeros)

    def unknown_spread(weight: float, part: Prior) -> Hyperposterior:
        table = table_of(part, depth).trimmed(np.exp(-depth))
        both = Factorised(population.spread, table, depth, population.centre, ends, known_centre)
        return Hyperposterior.of(population, weight, both)

    def known_spread(weight: float, part: Prior | None) -> Hyperposterior:
        spread = PrecisePoint.at(np.array([model.known[population.spread]]))
        centre: Rows | Normals
        if isinstance(part, Normal):
            centre = Normals(*np.c_[[part.mean(), part.sd(), 0.0]])
        else:
            centre = table_of(part, depth).rows if part else known_centre(spread)
        scale = np.maximum(population.scale(spread), 1e-7 * centre.widths)
        support = part.support if part else ends
        return Hyperposterior(spread, scale, np.log([weight]), centre, support)

    if posterior is None:
        return [known_spread(1.0, None)]
    make = known_spread if population.spread in model.known else unknown_spread
    return [make(weight, part) for weight, part, _ in posterior.pieces if weight > np.exp(-depth)]


@dataclass(frozen=True, eq=False)
class PopulationAverage:
    """The integral of p(effect | centre, spread) over the posterior of the centre and spread."""

    population: Population
    hyper: Hyperposterior  # with the centre tabulated or known
    range: Interval  # of the centre
    least_mass: float  # tails with less mass than this are dropped

    def _link(self, z: Array) -> Array:
        """Map the centre from the scale on which it is tabulated to the population's scale."""
        if self.hyper.support == self.range:
            return z
        return unconstrained(constrain(z, *self.hyper.support)[0], *self.range)

    def _unlink(self, link: Array) -> Array:
        if self.hyper.support == self.range:
            return link
        return unconstrained(constrain(link, *self.range)[0], *self.hyper.support)

    def _widths(self, rows: Rows) -> Array:
        """Return the population's smallest width on each panel."""
        central = np.clip(0, self._link(rows.left), self._link(rows.right))
        return self.population.width(central, self.hyper.scale[rows.row])

    def _parts(self, rows: Rows) -> Array:
        """Return how many parts each panel needs for its nodes to resolve the population."""
        extents = self._link(rows.right) - self._link(rows.left)
        return np.fmax(np.ceil(extents / self._widths(rows) / _WIDTHS_PER_PANEL), 1)

    @cached_property
    @quietly
    def _rows(self) -> Rows:
        rows = self.hyper.centre
        assert isinstance(rows, Rows)
        rows = rows.trimmed(self.least_mass / np.exp(self.hyper.log_weights[rows.row]))
        if not self.hyper.support == self.range == REAL:
            # The link is nonlinear and the population's width varies, so keep the panels short.
            wide = self._link(rows.right) - self._link(rows.left) > 0.3 * self._widths(rows)
            parts = np.ceil((rows.right - rows.left) / 4).clip(1, 40)
            rows = rows.cut(np.where(wide, parts, 1).astype(np.intp))
        parts = self._parts(rows)
        return rows.cut(np.where(parts > _MOST_PARTS, 1, parts).astype(np.intp))

    @cached_property
    @quietly
    def _nodes(self) -> tuple[Indices, Array, Array, Mask]:
        """Each node's row, centre and log weight, and whether its panel resolves the population."""
        centre, log_weights = self.hyper.centre, self.hyper.log_weights
        if isinstance(centre, Normals):
            return np.arange(len(log_weights)), centre.mean, log_weights, log_weights < np.inf
        rows = self._rows
        row, (z, centre_log_weights) = np.repeat(rows.row, ORDER), rows.nodes
        resolved = np.repeat(self._parts(rows) <= _MOST_PARTS, ORDER)
        return row, self._link(z.ravel()), centre_log_weights.ravel() + log_weights[row], resolved

    @quietly
    def density(self, tilts: Tilts | None = None) -> Callable[[Array], Array]:
        """Return the log density as a function of unconstrained values, a column for each tilt."""
        population, hyper = self.population, self.hyper
        row, links, log_weights, resolved = self._nodes
        tilt = np.zeros((len(row), 1))
        if tilts:
            centre = constrain(links, *self.range)[0]
            spread = hyper.spread.at_index(row)
            tilt = np.nan_to_num(tilts({population.centre: centre, population.spread: spread}))
        # Every column shares one matrix of the population's densities.
        common = tilt.mean(1)
        residual_tilt = (tilt - common[:, None])[resolved]
        tops = residual_tilt.max(0, initial=-np.inf)
        factors, log_weights = np.exp(residual_tilt - tops), (log_weights + common)[resolved]
        links, scales = links[resolved], hyper.scale[row[resolved]]
        narrow = np.flatnonzero(~resolved[::ORDER])
        series = powers(np.moveaxis(tilt[~resolved].reshape(-1, ORDER, tilt.shape[1]), 2, 0))

        def chunk_log_density(t: Array) -> Array:
            terms = population.log_density(t[:, None] - links, links, scales) + log_weights
            terms = np.fmax(terms, -1e300)
            top = terms.max(1, keepdims=True, initial=-1e300)
            total = np.log(np.exp(terms - top) @ factors) + top + tops
            if narrow.size:
                total = np.logaddexp(
                    total, self._narrow_contribution(t, narrow, series if tilts else None)
                )
            return total

        cost = len(links) + len(narrow) * len(population.outline) * max(tilt.shape[1], 4)
        step = max(_CHUNK // cost, 1)
        return quietly(
            lambda t: np.vstack(
                [chunk_log_density(t[i : i + step]) for i in range(0, len(t), step)]
            )
        )

    def _narrow_contribution(self, t: Array, panels: Indices, tilts: Array | None) -> Array:
        """Return the log density from panels on which the population is too narrow for the nodes.

        New nodes are placed around each value in ``t``. ``tilts`` holds polynomial coefficients,
        indexed by power, panel and column.
        """
        rows, population = self._rows, self.population
        scales = self.hyper.scale[rows.row[panels]]
        reach = population.width(t[:, None], scales)[..., None] * population.outline
        ends = rows.left[panels, None], rows.right[panels, None]
        breaks = np.clip(self._unlink(t[:, None, None] + reach), *ends)
        value, which, piece = np.nonzero(np.diff(breaks) > 0)
        z, weights = gauss(breaks[value, which, piece], breaks[value, which, piece + 1])
        panel, links = panels[which, None], self._link(z)
        terms = population.log_density(t[value, None] - links, links, scales[which, None])
        terms += rows.within(panel, z) + np.log(weights) + self.hyper.log_weights[rows.row[panel]]
        terms = terms[..., None]
        if tilts is not None:
            local = 2 * (z - rows.left[panel]) / (rows.right - rows.left)[panel] - 1
            basis = np.polynomial.polynomial.polyvander(local, ORDER - 1)
            terms = terms + basis @ tilts[:, which].swapaxes(0, 1)
        terms = np.fmax(terms, -1e300)
        total = np.full((len(t), terms.shape[-1]), -1e300)
        np.maximum.at(total, value, terms.max(1))
        sums = np.zeros_like(total)
        np.add.at(sums, value, np.exp(terms - total[value, None]).sum(1))
        return total + np.log(sums)
