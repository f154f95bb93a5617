"""Distributions with point masses: on a list of values, or beside a density, as a maximum has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeskit.numerics import Array, Floats, Interval, Mask
from bayeskit.posterior.density import Density
from bayeskit.posterior.draws import Draws, share_error
from bayeskit.posterior.ranges import Range

_TIE = 1e-10  # relative difference that is only rounding
_LEAST_SHARE = 0.01  # of the draws, for an atom to change the shape
_FEWEST_SMOOTHED = 30


@dataclass(frozen=True, eq=False)
class Discrete:
    values: Array  # ascending
    weights: Array  # positive, adding up to 1
    ess: float = np.inf  # finite if the weights were counted from draws
    moments: float = np.inf

    @staticmethod
    def of(values: Array, weights: Array, ess: float = np.inf, moments: float = np.inf) -> Discrete:
        distinct, index = np.unique(values[weights > 0], return_inverse=True)
        totals = np.bincount(index, weights[weights > 0] / weights.max())
        return Discrete(distinct, totals / totals.sum(), ess, moments)

    @property
    def whole(self) -> bool:
        return bool(np.all(self.values % 1 == 0))

    @property
    def support(self) -> Interval:
        return float(self.values[0]), float(self.values[-1])

    def mean(self) -> float:
        return float(self.weights @ self.values)

    def sd(self) -> float:
        return float(np.sqrt(self.weights @ (self.values - self.mean()) ** 2))

    def mode(self) -> float:
        """Return the most probable value, or the smallest of several that tie."""
        return float(self.values[np.argmax(self.weights >= self.weights.max() * (1 - _TIE))])

    def quantile(self, q: Floats) -> Array:
        index = np.searchsorted(np.cumsum(self.weights), q * (1 - _TIE))
        last = len(self.values) - 1
        return self.values[np.where(q == 1, last, np.minimum(index, last))]

    def pdf(self, x: Array) -> Array:
        index = np.minimum(np.searchsorted(self.values, x), len(self.values) - 1)
        return np.where(self.values[index] == x, self.weights[index], 0)

    def mass(self, within: Range) -> float:
        held = within.contains(self.values)
        return 1.0 if held.all() else min(float(self.weights[held].sum()), 1.0)

    def mass_error(self, within: Range) -> float:
        return share_error(self.mass(within), self.ess)

    def expect(self, function: Callable[[Array], Array]) -> float:
        return float(self.weights @ function(self.values))

    def hpd(self, prob: float) -> list[Interval]:
        """The fewest values that hold ``prob``, as runs; ties go to the central ones."""
        distance = np.abs(self.values - self.quantile(0.5))
        order = np.lexsort((distance, -np.round(np.log(self.weights), 9)))
        needed = np.searchsorted(np.cumsum(self.weights[order]), prob * (1 - _TIE)) + 1
        kept = np.sort(order[:needed])
        breaks = (np.diff(kept) > 1) | self._skips()[kept[:-1]]
        runs = np.split(self.values[kept], np.flatnonzero(breaks) + 1)
        return [(float(run[0]), float(run[-1])) for run in runs]

    def _skips(self) -> Mask:
        """Which steps jump over a point of the lattice that the values lie on, if there is one."""
        steps = np.diff(self.values)
        multiples = steps / steps.min(initial=np.inf)
        on_lattice = np.allclose(multiples, np.round(multiples), rtol=0, atol=1e-6)
        return on_lattice & (multiples > 1.5)


@dataclass(frozen=True)
class Mixed:
    """A distribution with both point masses (atoms) and a density."""

    atoms: Discrete
    share: float  # the atoms' total probability
    rest: Draws | Density

    def pdf(self, x: Array) -> Array:
        return (1 - self.share) * self.rest.pdf(x)

    def mode(self) -> float:
        return self.atoms.mode()

    def hpd(self, prob: float) -> list[Interval]:
        """Return the highest-density set. Atoms have no width, so they enter it first."""
        if prob <= self.share:
            heaviest = np.argsort(-self.atoms.weights)
            needed = np.searchsorted(self.atoms.weights[heaviest].cumsum(), prob / self.share) + 1
            return [(x, x) for x in np.sort(self.atoms.values[heaviest[:needed]]).tolist()]
        runs = self.rest.hpd((prob - self.share) / (1 - self.share))
        joined: list[Interval] = []
        for low, high in sorted([*runs, *((x, x) for x in self.atoms.values.tolist())]):
            if joined and low <= joined[-1][1]:
                low, high = joined[-1][0], max(high, joined.pop()[1])
            joined.append((low, high))
        return joined


def shape_of_density(density: Density) -> Density | Discrete | Mixed:
    """Return the distribution with its point masses, if it has any, set apart."""
    masses, _, continuous = density.parts
    if not masses:
        return Density(continuous) if continuous else density
    atoms = Discrete.of(np.array(list(masses)), np.array(list(masses.values())))
    return Mixed(atoms, sum(masses.values()), Density(continuous)) if continuous else atoms


def shape_of(draws: Draws) -> Draws | Discrete | Mixed:
    """Return the form that suits these draws' density: continuous, discrete, or mixed."""
    flat = draws.chains.ravel()
    # A sampler that stays put repeats a value too, so only returns to one are counted.
    values, visits = np.unique(flat[np.r_[True, flat[1:] != flat[:-1]]], return_counts=True)
    gaps = np.diff(values)
    on_an_end = not draws.atoms and np.isin(values, draws.support).any()
    rounding = on_an_end or (gaps < 1e-12 * np.abs(values[1:])).any()
    if draws.whole or rounding:
        return draws
    # Pooling breaks up a sampler's stay at one value, which then looks like several returns.
    revisited = values[visits >= (15 if np.isfinite(draws.most_ess) else 3)]
    on_atom = np.isin(flat, revisited)
    few_values = len(values) <= _FEWEST_SMOOTHED and len(values) <= flat.size / 2
    if few_values or (on_atom.any() and (~on_atom).sum() < _FEWEST_SMOOTHED):
        return Discrete.of(flat, np.ones(flat.size))
    if on_atom.mean() < _LEAST_SHARE:
        return draws
    if np.all(values % 1 == 0):
        return replace(draws, whole=True)
    if len(revisited) > _FEWEST_SMOOTHED:  # the draws were rounded for storage
        return draws
    atoms, rest = Discrete.of(flat, on_atom.astype(float)), flat[~on_atom]
    support = support_of_rest(atoms.values, (rest.min(), rest.max()), draws.support)
    return Mixed(atoms, float(on_atom.mean()), replace(draws, chains=rest[None], support=support))


def support_of_rest(atoms: Array, rest: Interval, whole: Interval) -> Interval:
    """Return the continuous part's support. An atom beyond its values bounds it: max(x, 0)."""
    lower = atoms[atoms < rest[0]].max(initial=whole[0])
    return float(lower), float(atoms[atoms > rest[1]].min(initial=whole[1]))
