"""Weighted sums of priors, and the point mass that makes the lump of a lump-and-smear prior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeskit import arguments
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.numerics import UNIT, Array, Floats, Interval, first_true, point, within
from bayeskit.priors.base import Hyperparameters, Piece, Prior, Uniforms, check_depth, named, spell
from bayeskit.priors.base import prior as as_prior
from bayeskit.priors.beta_gamma import Beta
from bayeskit.priors.family import MAX_PIECES


@named
@dataclass(frozen=True, repr=False)
class Point(Prior):
    """All the mass at one value. In a mixture, it gives that value a probability of its own.

    Examples
    --------
    >>> model = bk.published_estimate(2.6, se=1, prior="0.5*Point(0) + 0.5*Normal(0, 2)")
    >>> theta = bk.fit(model, method="exact")["theta"]
    >>> round(theta.prob(above=0), 4), round(theta.atoms[0], 4)
    (0.8611, 0.1302)
    """

    value: float
    has_point_mass = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", arguments.number("Point's value", self.value))

    def __repr__(self) -> str:
        return f"Point({spell(self.value)})"

    @property
    def support(self) -> Interval:
        return self.value, self.value

    def log_density(self, at: point.PrecisePoint, given: Hyperparameters | None = None) -> Array:
        raise no_density(self)

    def order(self, end: float) -> float:
        return np.inf

    def _clipped(self, x: Array) -> Array:
        return x

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray(x < self.value if upper else x >= self.value, float)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        return np.full(q.shape, self.value)

    @property
    def _mean_and_sd(self) -> tuple[float, float]:
        return self.value, 0.0

    def mode(self) -> float:
        return self.value

    def widened(self, factor: float) -> Prior:
        return self

    def rescaled(self, factor: float) -> Prior:
        return Point(self.value * factor)


def no_density(prior: Prior) -> NotApplicableError:
    return NotApplicableError(
        f"This needs a prior with a density, but {prior!s:.80} has a point mass. bk.fit, "
        "bk.sensitivity and bk.sweep take it as a parameter's prior; here, use a continuous one."
    )


@named
@dataclass(frozen=True, repr=False, init=False)
class Mixture(Prior):
    """A weighted sum of proper priors. Weights add up to 1, and are equal if left out.

    Examples
    --------
    >>> bk.Mixture([bk.Beta(10, 2), "Beta(1, 1)"], weights=[0.8, 0.2])
    0.8*Beta(10, 2) + 0.2*Beta(1, 1)
    """

    components: tuple[Prior, ...]
    weights: tuple[float, ...]

    def __init__(self, components: Sequence[object], weights: ArrayLike | None = None) -> None:
        if not isinstance(components, list | tuple) or not components:
            raise InputError("A mixture needs a list of one or more priors.")
        priors = tuple(map(as_prior, components))
        if (size := _size(priors)) > MAX_PIECES:
            raise InputError(f"The mixture has {size:,} components; the limit is {MAX_PIECES}.")
        for part in priors:
            if not part.proper:
                raise InputError(
                    f"A mixture cannot hold the improper prior {part}: its weight would mean "
                    "nothing. Use a wide proper prior; on a rate, Beta(1, 1)."
                )
        equal = np.full(len(priors), 1 / len(priors))
        given = equal if weights is None else arguments.vector("weights", weights)
        if len(given) != len(priors):
            raise InputError(f"The mixture has {len(priors)} components but {len(given)} weights.")
        if given.min() < 0 or abs(given.sum() - 1) > 0.0011:  # room for 0.333 three times
            raise InputError(f"weights={given.tolist()} must not be negative and must add up to 1.")
        object.__setattr__(self, "components", priors)
        object.__setattr__(self, "weights", tuple(given.tolist()))
        check_depth(self)
        if any(part.has_point_mass for part in priors):
            object.__setattr__(self, "has_point_mass", True)
            if self.hyperpriors:
                raise InputError(
                    f"{self} has both a point mass and a hyperprior. Give the continuous part "
                    "numbers for its parameters; for heavy tails, use StudentT or Cauchy."
                )

    def __repr__(self) -> str:
        return " + ".join(
            f"{spell(weight)}*" + (f"({part})" if isinstance(part, Mixture) else str(part))
            for weight, part in zip(self.weights, self.components, strict=True)
        )

    @cached_property
    def _active(self) -> dict[int, tuple[float, Prior]]:
        """The components of positive weight, by index, with weights that add up to exactly 1."""
        total = sum(self.weights)
        pairs = enumerate(zip(self.weights, self.components, strict=True))
        return {index: (weight / total, part) for index, (weight, part) in pairs if weight > 0}

    @cached_property
    def support(self) -> Interval:
        lowers, uppers = zip(*(part.support for _, part in self._active.values()), strict=True)
        return min(lowers), max(uppers)

    @property
    def children(self) -> Sequence[Prior]:
        return self.components

    @cached_property
    def hyperpriors(self) -> Mapping[str, Prior]:
        return {
            f"{index}_{name}": hyper
            for index, part in enumerate(self.components)
            for name, hyper in part.hyperpriors.items()
        }

    def with_parameter(self, name: str, value: Prior | float) -> Prior:
        index, _, inner = name.partition("_")
        part = self.components[int(index)].with_parameter(inner, value)
        return self._with(int(index), part, self.weights)

    def _with(self, index: int, part: Prior, weights: ArrayLike) -> Mixture:
        return Mixture([*self.components[:index], part, *self.components[index + 1 :]], weights)

    def _given(self, index: int, given: Hyperparameters | None) -> Hyperparameters:
        pairs = ((name.partition("_"), value) for name, value in (given or {}).items())
        return {inner: value for (owner, _, inner), value in pairs if owner == str(index)}

    def log_density(self, at: point.PrecisePoint, given: Hyperparameters | None = None) -> Array:
        if self.has_point_mass:
            raise no_density(self)
        terms = []
        for index, (weight, part) in self._active.items():
            part_given = self._given(index, given)
            term = part.log_density(at, part_given)
            if len(self._active) == 1:
                return term
            lower, upper = part.bounds(part_given) if part_given else part.support
            if part_given or (lower, upper) != self.support:
                term = np.where((at.x < lower) | (at.x > upper), -np.inf, term)
            terms.append(term + np.log(weight))
        return reduce(np.logaddexp, terms)

    def _clipped(self, x: Array) -> Array:
        return x  # each component clips it

    def _tail(self, x: Array, upper: bool) -> Array:
        x = np.asarray(x)
        tails = (w * p._tail(p._clipped(x), upper) for w, p in self._active.values())
        return np.minimum(sum(tails), 1)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        # Between separated components the cdf is level to the last bit. Take the gap's middle.
        levels = q + np.multiply.outer([-1e-10, 1e-10], np.minimum(q, 1 - q))
        ends = np.sort([part.quantile(levels, upper=upper) for _, part in self._active.values()], 0)
        start, end = ends[[-1, 0] if upper else [0, -1]]
        before, after = first_true(lambda x: self._tail(x, upper) >= levels, start, end)
        found = before / 2 + after / 2
        for value, mass in split(self).atoms.items() if self.has_point_mass else ():
            beyond = self._tail(np.asarray(value), upper) - mass * (not upper)
            found = np.where((beyond < q) & (q <= beyond + mass), value, found)
        return found

    def order(self, end: float) -> float:
        return min(part.order(end) for _, part in self._active.values())

    @cached_property
    def _mean_and_sd(self) -> tuple[float, float]:
        weights, means, sds = np.array([(w, p.mean(), p.sd()) for w, p in self._active.values()]).T
        mean = weights @ means
        return mean, np.sqrt(weights @ (sds**2 + (means - mean) ** 2))

    @cached_property
    def landmarks(self) -> Array:
        marks = [[*part.landmarks, *part.support] for _, part in self._active.values()]
        return np.unique([mark for part in marks for mark in part if np.isfinite(mark)])

    def mode(self) -> float:
        if self.has_point_mass and (atoms := split(self).atoms):
            return max(atoms, key=atoms.__getitem__)
        return self._only[1].mode() if len(self._active) == 1 else super().mode()

    def draw(self, uniforms: Uniforms) -> Array:
        weights, parts = zip(*self._active.values(), strict=True)
        chosen = np.searchsorted(np.cumsum(weights)[:-1], uniforms(), side="right")
        draws = np.empty(np.shape(chosen))
        for index, part in enumerate(parts):
            rows = np.asarray(chosen == index)
            draws[rows] = part.draw(
                partial(lambda selected: np.asarray(uniforms())[selected], rows)
            )
        return draws

    def widened(self, factor: float) -> Prior:
        return Mixture([part.widen(factor) for part in self.components], self.weights)

    def rescaled(self, factor: float) -> Prior:
        return Mixture([part.rescaled(factor) for part in self.components], self.weights)

    @cached_property
    def pieces(self) -> list[Piece]:
        """The mixture-free parts. If there are hyperpriors, each keeps the others at weight 0."""
        pieces = []
        for index, (weight, part) in self._active.items():
            for share, inner, within_part in part.pieces:
                indicators = {
                    f"{index}_{path}": indicator for path, indicator in within_part.items() if path
                }
                if self.hyperpriors:
                    inner = self._with(index, inner, np.eye(len(self.weights))[index])
                pieces.append(Piece(weight * share, inner, indicators | {"": (self, index)}))
        return pieces

    @property
    def _only(self) -> tuple[int, Prior]:
        index = next(iter(self._active))
        return index, self.components[index]

    def bounds(self, given: Hyperparameters) -> tuple[Floats, Floats]:
        index, part = self._only
        return part.bounds(self._given(index, given)) if len(self._active) == 1 else self.support


def _size(priors: Sequence[Prior]) -> int:
    return sum(_size(part.components) if isinstance(part, Mixture) else 1 for part in priors)


def mix(weights: Sequence[float] | Array, priors: Sequence[Prior]) -> Prior:
    """The mixture of these priors, or the prior itself if there is only one."""
    return priors[0] if len(priors) == 1 else Mixture(list(priors), weights)


class Split(NamedTuple):
    """A distribution's point masses, and its continuous part."""

    atoms: dict[float, float]  # the probability of each value
    weight: float  # of the continuous part
    continuous: Prior | None


def split(prior: Prior) -> Split:
    if not prior.has_point_mass:
        return Split({}, 1.0, prior)
    atoms: dict[float, float] = {}
    weights, parts = [], []
    for weight, part, _ in prior.pieces:
        if isinstance(part, Point):
            atoms[part.value] = atoms.get(part.value, 0.0) + weight
        else:
            weights.append(weight)
            parts.append(part)
    total = sum(weights)
    return Split(atoms, total, mix([w / total for w in weights], parts) if parts else None)


def robustify(prior: object, weight: float = 0.2, vague: object = None) -> Mixture:
    """Mix a vague component into a prior, so that data at odds with it can overrule it.

    Parameters
    ----------
    prior
        The informative prior.
    weight
        The vague component's share.
    vague
        Defaults to Beta(1, 1) for a prior within [0, 1], else to the prior widened tenfold.

    Examples
    --------
    >>> bk.robustify("Beta(10, 2)")
    0.8*Beta(10, 2) + 0.2*Beta(1, 1)
    """
    informative, weight = as_prior(prior), arguments.probability("weight", weight, ends=True)
    if vague is None:
        vague = Beta(1, 1) if within(informative.support, UNIT) else informative.widen(10)
    weights: list[float] = []
    priors: list[Prior] = []
    for share, part in ((1 - weight, informative), (weight, as_prior(vague))):
        whole = part if isinstance(part, Mixture) else Mixture([part])
        weights += [float(f"{share * inner:.15g}") for inner in whole.weights]  # 1 - 0.7 is 0.3
        priors += whole.components
    return Mixture(priors, weights)
