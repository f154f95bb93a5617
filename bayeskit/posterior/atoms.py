"""The shape of draws that pile up on single values, as those of a maximum or a count do."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeskit.numerics import Array, Interval
from bayeskit.posterior.density import Density
from bayeskit.posterior.discrete import Discrete
from bayeskit.posterior.draws import Draws

_LEAST_SHARE = 0.01  # of the draws, for an atom to change the shape
_FEWEST_SMOOTHED = 30


@dataclass(frozen=True)
class Mixed:
    """Atoms beside a density."""

    atoms: Discrete
    share: float  # that the atoms hold
    rest: Draws | Density

    def pdf(self, x: Array) -> Array:
        return (1 - self.share) * self.rest.pdf(x)

    def mode(self) -> float:
        return self.atoms.mode()

    def hpd(self, prob: float) -> list[Interval]:
        """Atoms have no width, so they enter the smallest set first."""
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


def shape_of(draws: Draws) -> Draws | Discrete | Mixed:
    """Whichever describes these draws' density, mode and highest-density sets."""
    flat = draws.chains.ravel()
    # A sampler that stays put repeats a value too, so only returns to one are counted.
    values, visits = np.unique(flat[np.r_[True, flat[1:] != flat[:-1]]], return_counts=True)
    gaps = np.diff(values)
    rounding = np.isin(values, draws.support).any() or (gaps < 1e-12 * np.abs(values[1:])).any()
    if draws.whole or rounding:
        return draws
    on_atom = np.isin(flat, values[visits >= 3])
    few_values = len(values) <= _FEWEST_SMOOTHED and len(values) <= flat.size / 2
    if few_values or (on_atom.any() and (~on_atom).sum() < _FEWEST_SMOOTHED):
        return Discrete.of(flat, np.ones(flat.size))
    if on_atom.mean() < _LEAST_SHARE:
        return draws
    if np.all(values % 1 == 0):
        return replace(draws, whole=True)
    if (visits >= 3).sum() > _FEWEST_SMOOTHED:  # the draws were rounded for storage
        return draws
    atoms, rest = Discrete.of(flat, on_atom.astype(float)), flat[~on_atom]
    support = support_of_rest(atoms.values, (rest.min(), rest.max()), draws.support)
    return Mixed(atoms, float(on_atom.mean()), replace(draws, chains=rest[None], support=support))


def support_of_rest(atoms: Array, rest: Interval, whole: Interval) -> Interval:
    """An atom beyond the range of the other values is a bound for them, as in max(x, 0)."""
    lower = atoms[atoms < rest[0]].max(initial=whole[0])
    return float(lower), float(atoms[atoms > rest[1]].min(initial=whole[1]))
