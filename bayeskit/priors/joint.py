"""Priors that only PyMC evaluates: those on a whole array at once, and on discrete unknowns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from bayeskit import arguments
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.numerics import POSITIVE, Array, Interval, PrecisePoint, within
from bayeskit.priors.base import Hyperparameters, Prior, check_depth, named, spell
from bayeskit.priors.base import prior as as_prior
from bayeskit.priors.family import Family
from bayeskit.priors.location_scale import HalfNormal

if TYPE_CHECKING:
    from bayeskit.priors.tensors import Tensor


class JointPrior(Prior):
    """A prior on a whole array. It prints and widens, but refuses summaries of one number."""

    __match_args__: ClassVar[tuple[str, ...]]

    @property
    def is_discrete(self) -> bool:
        return False

    @property
    def parameters(self) -> dict[str, object]:
        """The parameters, named as in PyMC's distribution of the same name."""
        return {name: getattr(self, name) for name in self.__match_args__}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(_spelled, self.parameters.values()))})"

    @property
    def children(self) -> Sequence[Prior]:
        return [parameter for parameter in self.parameters.values() if isinstance(parameter, Prior)]

    @property
    def proper(self) -> bool:
        return all(child.proper for child in self.children)

    def _refuse(self) -> NoReturn:
        raise NotApplicableError(
            f"{self!r:.80} is a prior on a whole array, and here one on a single number is needed."
        )

    @property
    def support(self) -> Interval:
        self._refuse()

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        self._refuse()

    def order(self, end: float) -> float:
        self._refuse()

    def _tail(self, x: Array, upper: bool) -> Array:
        self._refuse()

    def _store_array(self, name: str, *ndims: int, positive: bool = False) -> Array:
        """Check a parameter, and store it as nested tuples, which compare by value."""
        label, given = f"{type(self).__name__}'s {name}", getattr(self, name)
        try:
            values = np.array(given, float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.ndim not in ndims or not values.size or not np.isfinite(values).all():
            wanted = ("a number", "a list of numbers", "a matrix of numbers")[ndims[0]]
            raise InputError(f"{label}={given!r:.60} must be {wanted}.")
        if positive and values.min() <= 0:
            raise InputError(f"{label}={given!r:.60} must be positive.")
        object.__setattr__(self, name, _tuples(values.tolist()))
        return values

    def _store_covariance(self, name: str, means: Array) -> None:
        matrix = self._store_array(name, 2)
        size = len(matrix)
        symmetric = matrix.shape == (size, size) and np.allclose(matrix, matrix.T)
        if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
            raise InputError(f"{type(self).__name__}'s {name} must be a positive definite matrix.")
        if means.shape[-1:] not in ((), (1,), (size,)):
            raise InputError(f"mu has {means.shape[-1]} values, but {name} has {size} rows.")


def _tuples(value: object) -> object:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    assert isinstance(value, Prior | float | int)
    return spell(value)


@named
@dataclass(frozen=True, repr=False)
class Dirichlet(JointPrior):
    """Prior on shares that add up to 1, worth the counts ``a``.

    Examples
    --------
    >>> bk.prior("Dirichlet([32, 8, 8])").widen(2)
    Dirichlet([8, 2, 2])
    """

    a: ArrayLike

    def __post_init__(self) -> None:
        self._store_array("a", 1, 2, positive=True)

    def widened(self, factor: float) -> Prior:
        return Dirichlet(np.divide(self.a, factor**2))


@named
@dataclass(frozen=True, repr=False)
class ZeroSumNormal(JointPrior):
    """Normal prior on effects that add up to 0."""

    sigma: float = 1.0

    def __post_init__(self) -> None:
        self._store_array("sigma", 0, positive=True)

    def widened(self, factor: float) -> Prior:
        return ZeroSumNormal(self.sigma * factor)


@named
@dataclass(frozen=True, repr=False)
class MvNormal(JointPrior):
    """Multivariate normal prior with covariance matrix ``cov``."""

    mu: ArrayLike
    cov: ArrayLike

    def __post_init__(self) -> None:
        self._store_covariance("cov", self._store_array("mu", 1, 0, 2))

    def widened(self, factor: float) -> Prior:
        return replace(self, cov=np.multiply(self.cov, factor**2))


@named
@dataclass(frozen=True, repr=False)
class MvStudentT(JointPrior):
    """Multivariate Student t prior with scale matrix ``scale``."""

    nu: float
    mu: ArrayLike
    scale: ArrayLike

    def __post_init__(self) -> None:
        self._store_array("nu", 0, positive=True)
        self._store_covariance("scale", self._store_array("mu", 1, 0, 2))

    def widened(self, factor: float) -> Prior:
        return replace(self, scale=np.multiply(self.scale, factor**2))


@named
@dataclass(frozen=True, repr=False)
class LKJCorr(JointPrior):
    """Prior on an ``n`` by ``n`` correlation matrix. ``eta=1`` is flat; more favours zeros."""

    n: int
    eta: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", int(arguments.count("n", self.n, least=1)))
        self._store_array("eta", 0, positive=True)

    def widened(self, factor: float) -> Prior:
        return replace(self, eta=self.eta / factor**2)


@named
@dataclass(frozen=True, repr=False)
class LKJCholeskyCov(LKJCorr):
    """Prior on a covariance's Cholesky factor: `LKJCorr`, and ``sd_dist`` on each scale."""

    sd_dist: Prior

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "sd_dist", as_prior(self.sd_dist))
        check_depth(self)
        if not all(within(scale.support, POSITIVE) for scale in distinct(self.sd_dist)):
            raise InputError(
                f"sd_dist={self.sd_dist} allows negative values. Use one such as HalfNormal(1)."
            )

    def widened(self, factor: float) -> Prior:
        return LKJCholeskyCov(self.n, self.eta / factor**2, self.sd_dist.widen(factor))


@named
@dataclass(frozen=True, repr=False)
class Ordered(JointPrior):
    """Independent priors on an array's elements, given that they come out in order."""

    prior: Prior

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", as_prior(self.prior))
        check_depth(self)

    def widened(self, factor: float) -> Prior:
        return Ordered(self.prior.widen(factor))


@named
@dataclass(frozen=True, repr=False)
class DiscreteUniform(JointPrior):
    """Flat prior on a discrete unknown, over the whole numbers from ``lower`` to ``upper``."""

    lower: int
    upper: int
    is_discrete = True

    def __post_init__(self) -> None:
        lower, upper = (arguments.number(name, end) for name, end in self.parameters.items())
        if lower % 1 or upper % 1 or lower > upper:
            raise InputError(f"{self} needs two whole numbers, the lower first.")


@dataclass(frozen=True, repr=False)
class PerElement(JointPrior):
    """An independent prior for each element, listed flat. It broadcasts as an array does."""

    priors: tuple[Prior, ...]
    shape: tuple[int, ...]

    @staticmethod
    def of(sources: Sequence[object]) -> PerElement:
        """Build it from a list of priors, or from nested lists of them."""
        parts = list(map(as_prior, sources))
        shapes = {part.shape if isinstance(part, PerElement) else () for part in parts}
        flat = [prior for p in parts for prior in (p.priors if isinstance(p, PerElement) else [p])]
        if len(shapes) != 1 or any(isinstance(prior, JointPrior) for prior in flat):
            raise InputError(f"{sources!r:.80} must list one prior for each element of an array.")
        return PerElement(tuple(flat), (len(parts), *shapes.pop()))

    def over(self, shape: tuple[int, ...]) -> list[Prior]:
        """Return the prior of each element of an array of this shape."""
        try:
            places = np.broadcast_to(np.arange(len(self.priors)).reshape(self.shape), shape)
        except ValueError:
            raise InputError(
                f"{self!r:.80} lists {len(self.priors)} priors, which do not fit "
                + (f"an array of {math.prod(shape)}." if shape else "a single number.")
            ) from None
        return [self.priors[place] for place in places.flat]

    @property
    def children(self) -> Sequence[Prior]:
        return self.priors

    def __repr__(self) -> str:
        def nested(values: Sequence[object]) -> str:
            return _spelled(np.array(values, object).reshape(self.shape).tolist())

        alike = [prior for prior in self.priors if type(prior) is type(self.priors[0])]
        rows = [
            prior.values(None)
            for prior in alike
            if isinstance(prior, Family) and not prior.children
        ]
        if len(rows) < len(self.priors) or len(set(self.priors)) == 1:
            return nested(self.priors)
        columns = (
            nested(column) if len(set(column)) > 1 else spell(column[0])
            for column in zip(*rows, strict=True)
        )
        return f"{type(self.priors[0]).__name__}({', '.join(columns)})"

    def widened(self, factor: float) -> Prior:
        return replace(self, priors=tuple(prior.widen(factor) for prior in self.priors))


def distinct(prior: Prior) -> set[Prior]:
    """The priors that an array's elements have under this one."""
    return set(prior.priors) if isinstance(prior, PerElement) else {prior}


@dataclass(frozen=True, repr=False)
class Unnamed(JointPrior):
    """Any other PyMC distribution. Its text only describes it, and is all that is saved of it."""

    text: str
    variable: Tensor | None = field(default=None)

    def __repr__(self) -> str:
        return self.text

    @property
    def is_discrete(self) -> bool:
        return self.variable is not None and not self.variable.dtype.startswith("float")


def vague_joint(prior: Prior, each: Prior, width: float) -> Prior:
    """Return the vague counterpart of a prior on an array: flat if it is bounded, else wide.

    Whatever ties the elements together is kept. ``each`` is a vague prior for one element.
    """
    match prior:
        case Dirichlet():
            return Dirichlet(np.ones(np.shape(prior.a)))
        case LKJCholeskyCov():
            return LKJCholeskyCov(prior.n, 1, HalfNormal(width))
        case LKJCorr():
            return replace(prior, eta=1)
        case ZeroSumNormal():
            return ZeroSumNormal(width)
        case Ordered():
            return Ordered(each)
    return each
