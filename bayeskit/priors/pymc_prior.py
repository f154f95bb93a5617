"""Any PyMC distribution over one number as a prior. PyMC gives its density, quadrature the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeskit.errors import InferenceError, InputError
from bayeskit.numerics import (
    FULL,
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Interval,
    Panels,
    PrecisePoint,
    Precision,
    first_true,
    inside,
    quietly,
    tail_power,
)
from bayeskit.priors.base import Hyperparameters, Prior, spell

if TYPE_CHECKING:
    from bayeskit.priors.tensors import Tensor

_FARTHEST = 1e100  # past it, PyMC's formulas may overflow
_POSITION = None  # marks a parameter that widening moves away from the median


class Signature(NamedTuple):
    """A PyMC family's parameters, support and quadrature precision.

    ``powers`` has the keywords of its ``.dist``, in the order of its operation's inputs. Widening
    multiplies each parameter by that power of the factor.
    """

    powers: Mapping[str, int | None]
    support: tuple[float | str, float | str] = REAL  # a name stands for that parameter
    precision: Precision = FULL


PYMC_FAMILIES = {
    "AsymmetricLaplace": Signature({"b": -1, "kappa": 0, "mu": 0}),
    "ExGaussian": Signature({"mu": _POSITION, "sigma": 1, "nu": 1}),
    "Gumbel": Signature({"mu": 0, "beta": 1}),
    "Kumaraswamy": Signature({"a": -1, "b": -1}, UNIT),
    "Logistic": Signature({"mu": 0, "s": 1}),
    "Moyal": Signature({"mu": 0, "sigma": 1}),
    "Pareto": Signature({"alpha": -1, "m": 0}, ("m", np.inf)),
    "Rice": Signature({"b": 0, "sigma": 1}, POSITIVE),
    "SkewNormal": Signature({"mu": _POSITION, "sigma": 1, "alpha": 0}),
    "SkewStudentT": Signature(
        {"a": 0, "b": 0, "mu": _POSITION, "sigma": 1},
        precision=FULL._replace(depth=35, loosest=0.1),  # farther out, PyMC's formula is noise
    ),
    "Triangular": Signature(
        {"lower": _POSITION, "c": _POSITION, "upper": _POSITION}, ("lower", "upper")
    ),
    "VonMises": Signature({"mu": 0, "kappa": -2}, (-np.pi, np.pi)),
    "Wald": Signature({"mu": 0, "lam": -2, "alpha": 0}, ("alpha", np.inf)),
}


@dataclass(frozen=True)
class ByName:
    """One of `PYMC_FAMILIES`, whose parameters are inputs to its compiled log density."""

    family: str

    def distribution(self, *values: Tensor) -> Tensor:
        import pymc as pm

        keywords = PYMC_FAMILIES[self.family].powers
        return getattr(pm, self.family).dist(**dict(zip(keywords, values, strict=True)))

    def __str__(self) -> str:
        return self.family


@dataclass(frozen=True)
class ByGraph:
    """A distribution that has no name, with its numbers fixed inside it."""

    variable: Tensor
    text: str

    def distribution(self) -> Tensor:
        return self.variable

    def __str__(self) -> str:
        return self.text


def log_density_graph(source: ByName | ByGraph, x: Tensor, *values: Tensor) -> Tensor:
    import pymc as pm
    from pytensor.graph import vectorize_graph

    one = x.type.clone(shape=())()
    return vectorize_graph(pm.logp(source.distribution(*values), one), {one: x})


@lru_cache(maxsize=64)
def _log_density_function(source: ByName | ByGraph, count: int) -> Callable[..., Array]:
    from bayeskit.priors import tensors

    import pymc as pm  # isort: skip
    import pytensor.tensor as pt  # isort: skip

    with tensors.graph_work():
        inputs = [pt.vector(), *(pt.scalar() for _ in range(count))]
        try:
            graph = log_density_graph(source, *inputs)
        except (NotImplementedError, RuntimeError, ValueError) as error:
            raise InputError(f"PyMC cannot derive the density of {source}: {error}") from None
        function = pm.pytensorf.compile(inputs, graph, mode="FAST_COMPILE")

    def log_density(*values: object) -> Array:
        with tensors.graph_work():
            return np.asarray(function(*values))

    return log_density


@dataclass(frozen=True, repr=False)
class PyMCPrior(Prior):
    """A prior whose density comes from PyMC. `bk.prior` makes it from a ``.dist()`` or text."""

    source: ByName | ByGraph
    values: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        try:
            valid = self.support[0] < self.support[1] and math.isfinite(self.panels.log_total)
        except InferenceError:
            valid = False
        if not valid:
            raise InputError(f"{self} has no density. Are its parameters valid?")
        if min(map(self.order, self.support)) <= 0:
            raise InputError(f"The density of {self} does not integrate to one.")

    @property
    def parameters(self) -> dict[str, float]:
        source = self.source
        keywords = PYMC_FAMILIES[source.family].powers if isinstance(source, ByName) else ()
        return dict(zip(keywords, self.values, strict=True))

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={spell(value)}" for name, value in self.parameters.items())
        return f"{self.source}({given})" if given else str(self.source)

    def _kernel(self, x: Array) -> Array:
        function = _log_density_function(self.source, len(self.values))
        heights = function(np.ravel(x).astype(float), *self.values).reshape(np.shape(x))
        return np.where(np.isnan(heights) | (np.abs(x) > _FARTHEST), -np.inf, heights)

    def _kernel_at(self, at: PrecisePoint) -> Array:
        return self._kernel(inside(at.x, self.support))

    @cached_property
    def _likely_places(self) -> Array:
        """Where the bulk may be, however narrow: at a parameter, or a constant of the graph."""
        if isinstance(self.source, ByName):
            return np.array(self.values)
        from pytensor.graph import Constant
        from pytensor.graph.traversal import graph_inputs

        inputs = (
            leaf for leaf in graph_inputs([self.source.variable]) if isinstance(leaf, Constant)
        )
        numbers = [np.ravel(leaf.data) for leaf in inputs if hasattr(leaf.type, "dtype")]
        return np.concatenate([*numbers, [0.5, -0.5], *np.outer([1, -1], 10.0 ** np.r_[-9:10])])

    @cached_property
    @quietly
    def support(self) -> Interval:
        if isinstance(self.source, ByName):
            ends = PYMC_FAMILIES[self.source.family].support
            lower, upper = (self.parameters[end] if isinstance(end, str) else end for end in ends)
            return lower, upper
        heights = self._kernel(self._likely_places)
        start = self._likely_places[np.argmax(np.where(heights < np.inf, heights, -np.inf))]
        return self._end(start, -np.inf), self._end(start, np.inf)

    def _end(self, start: float, far: float) -> float:
        """Return the support's end towards ``far``, or ``far`` if the density only underflows."""
        outside = float(first_true(lambda x: self._kernel(x) == -np.inf, start, far))
        last = float(np.nextafter(outside, start))
        if abs(last) < 1e-100:
            return 0.0
        end = min(last, outside, key=_digits)
        faded = self._kernel(np.array(last)) < -700 and end != round(end, 9)
        return far if faded or abs(outside) >= _FARTHEST else end

    @cached_property
    @quietly
    def panels(self) -> Panels:
        near = inside(self._likely_places, self.support)
        source = self.source
        precision = PYMC_FAMILIES[source.family].precision if isinstance(source, ByName) else FULL
        return Panels.of(self._kernel_at, self.support, near, precision)

    @property
    def log_total(self) -> float:
        """The log normalising constant, which a ``CustomDist`` may leave out of its density."""
        return 0.0 if isinstance(self.source, ByName) else self.panels.log_total

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return self._kernel_at(at) - self.log_total

    def _tail(self, x: Array, upper: bool) -> Array:
        return self.panels.tail(x, upper)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        return self.panels.tail_quantile(q, upper)

    @quietly
    def order(self, end: float) -> float:
        """Estimate the tail index from the slope of the log density, far out on a log scale."""
        lower, upper = self.support
        if end not in (lower, upper):
            return 1.0 if lower < end < upper else np.inf
        low, middle, high = self.quantile([0.1, 0.5, 0.9])
        if math.isinf(end):
            order = tail_power(self._kernel, middle, np.sign(end) * (high - low), (5, 6)) - 1
        else:
            order = tail_power(self._kernel, end, middle - end, (-7, -8)) + 1
        return round(order, 3) if order < 1000 else np.inf

    def widened(self, factor: float) -> Prior:
        if not isinstance(self.source, ByName):
            return super().widened(factor)
        powers, centre = PYMC_FAMILIES[self.source.family].powers.values(), self.median()
        values = (
            centre + factor * (value - centre) if power is _POSITION else value * factor**power
            for value, power in zip(self.values, powers, strict=True)
        )
        return replace(self, values=tuple(values))


def _digits(number: float) -> int:
    return len(repr(number))
