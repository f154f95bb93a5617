"""Reads a PyMC random variable: its parents, location, scale and range, and its mass there."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytensor.tensor as pt
from packaging.version import Version
from pymc.distributions import transforms
from pymc.logprob.transforms import (
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
    Transform,
)
from pymc.pytensorf import constant_fold
from pytensor.graph import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit

from bayeskit.errors import InputError
from bayeskit.graph.tensors import PyMCModel
from bayeskit.internals import LKJ_CHOLESKY_COV, default_transform
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Interval, within
from bayeskit.priors import Flat, JointPrior, PerElement, Prior, Truncated
from bayeskit.priors.pymc_reading import priors_of
from bayeskit.priors.tensors import Tensor, evaluated, is_random, kind, parameters

__all__ = ["is_random", "kind", "parameters"]  # defined beside the priors, which need them too

# The class of PyMC's operation -> where its location and scale are among its parameters.
LOCATION_SCALE = {
    "CauchyRV": (0, 1),
    "LaplaceRV": (0, 1),
    "LogNormalRV": (0, 1),
    "LogitNormal": (0, 1),
    "MvNormalRV": (0, 1),
    "NormalRV": (0, 1),
    "StudentTRV": (1, 2),
    "ZeroSumNormalRV": (None, 0),
}
MAX_ELEMENTS = 24  # in an array whose elements can each be a separate parameter
_RANGES = {LogTransform: POSITIVE, transforms.LogExpM1: POSITIVE, LogOddsTransform: UNIT}
_UP_TO_A_CONSTANT = {"CARRV", "CustomDistRV", "ICARRV"}  # their densities need not integrate to 1
_LEVELS = expit(np.linspace(-25, 25, 4001))  # of the quantiles that make a grid for integrating


def unknowns_in(model: PyMCModel, graphs: Sequence[Tensor]) -> list[Tensor]:
    """Return the free variables that these graphs depend on directly, in the model's order."""
    found = set(ancestors(graphs, blockers=model.free_RVs))
    return [rv for rv in model.free_RVs if rv in found]


def operation(node: Apply) -> str:
    """Return the name of a node's operation on scalars or on core dimensions, such as "Add"."""
    op = node.op
    return type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__


def location_and_scale(variable: Tensor) -> tuple[Tensor, Tensor]:
    """Return the location and the scale, which for a multivariate normal is the covariance."""
    values = parameters(variable)
    location, scale = LOCATION_SCALE[kind(variable)]
    return pt.constant(0.0) if location is None else values[location], values[scale]


def is_exchangeable(variable: Tensor) -> bool:
    """Whether the elements along the last axis are independent and alike, given the parameters."""

    def alike(value: Tensor) -> bool:
        if not value.ndim or value.type.shape[-1] == 1:
            return True
        return not is_random(value) and not np.ptp(evaluated(value)[0], axis=-1).any()

    elementwise = variable.owner.op.ndim_supp == 0 and kind(variable) != "MixtureRV"
    return elementwise and all(map(alike, parameters(variable)))


def is_elementwise(transform: Transform | None) -> bool:
    """Whether it treats elements separately, unlike the ordered, simplex or zero-sum transform."""
    return transform is None or isinstance(transform, (*_RANGES, IntervalTransform))


def _steps(transform: Transform | None) -> list[Transform | None]:
    """Return the transforms in a chain, for either of PyMC's two chain classes."""
    return getattr(transform, "transform_list", [transform])


def ordering(transform: Transform | None) -> transforms.Ordered | None:
    """Return the ordered transform, if this is one or ends in one."""
    return last if isinstance(last := _steps(transform)[-1], transforms.Ordered) else None


def ordered_range(rv: Tensor, transform: Transform) -> Interval:
    """Return the range of the elements of an ordered array."""
    before, last = _steps(transform)[:-1], ordering(transform)
    lower, upper = range_of(rv, before[0] if before else None)
    return max(lower, 0.0) if last and last.positive and not before else lower, upper


def _ends(rv: Tensor, transform: Transform | None) -> list[Tensor]:
    """Return the lower and the upper bound that a transform sets, as graphs."""
    ends = _RANGES.get(type(transform), REAL)
    if isinstance(transform, IntervalTransform):
        ends = transform.args_fn(*rv.owner.inputs)
    return [
        pt.as_tensor(far if end is None else end).astype("float64")
        for end, far in zip(ends, REAL, strict=True)
    ]


def bounds(rv: Tensor, transform: Transform | None) -> tuple[Array, Array]:
    """Return each element's bounds under a transform. One that depends on unknowns is infinite."""
    lower, upper = (
        np.array(far) if is_random(end) else evaluated(end)[0]
        for end, far in zip(_ends(rv, transform), REAL, strict=True)
    )
    return lower, upper


def has_random_bounds(rv: Tensor, transform: Transform | None) -> bool:
    return is_random(*_ends(rv, transform))


def element_ranges(rv: Tensor, transform: Transform | None) -> tuple[Array, Array]:
    """Return each element's bounds under both the distribution and the transform."""
    support, imposed = bounds(rv, default_transform(rv)), bounds(rv, transform)
    return np.maximum(support[0], imposed[0]), np.minimum(support[1], imposed[1])


def range_of(rv: Tensor, transform: Transform | None) -> Interval:
    """Return the smallest interval that holds the range of every element."""
    lower, upper = element_ranges(rv, transform)
    return float(lower.min()), float(upper.max())


def is_discrete(rv: Tensor) -> bool:
    return not rv.dtype.startswith("float")


def discrete_range(rv: Tensor) -> Interval:
    """Return the least and the greatest value of a discrete variable, as far as they are known."""
    values, ends = parameters(rv), list[Tensor]()
    match kind(rv):
        case "BernoulliRV":
            ends = [0, 1]
        case "CategoricalRV":
            ends = [0, values[0].shape[-1] - 1]
        case "BinomialRV" | "BetaBinomialRV":
            ends = [0, values[0]]
        case "DiscreteUniformRV":
            ends = values
        case "GeometricRV":
            ends = [1, np.inf]
        case "PoissonRV" | "NegBinomialRV" | "DiscreteWeibullRV":
            ends = [0, np.inf]
        case _:
            return REAL
    graphs = constant_fold([pt.as_tensor(end) for end in ends], raise_not_constant=False)
    lower, upper = (
        end if isinstance(end, np.ndarray) else np.array(far)
        for end, far in zip(graphs, REAL, strict=True)
    )
    return float(lower.min()), float(upper.max())


def truncates_support(rv: Tensor, transform: Transform | None) -> bool:
    """Whether an elementwise transform keeps out part of the distribution's support."""
    natural = default_transform(rv)
    support, imposed = bounds(rv, natural), bounds(rv, transform)
    is_random_bound = has_random_bounds(rv, transform) and not has_random_bounds(rv, natural)
    return bool(
        is_random_bound or np.any(imposed[0] > support[0]) or np.any(imposed[1] < support[1])
    )


def confined(prior: Prior, limits: Interval) -> Prior:
    """Truncate a prior to the limits. A flat or a joint prior is returned as it is."""
    if isinstance(prior, PerElement):
        return replace(prior, priors=tuple(confined(element, limits) for element in prior.priors))
    if isinstance(prior, Flat | JointPrior) or within(prior.support, limits):
        return prior
    lower, upper = prior.support
    inner = prior.prior if isinstance(prior, Truncated) else prior
    lower, upper = max(lower, limits[0]), min(upper, limits[1])
    support = inner.support
    return Truncated(
        inner, lower if lower > support[0] else -np.inf, upper if upper < support[1] else np.inf
    )


def log_mass(rv: Tensor, transform: Transform | None, shape: tuple[int, ...]) -> float:
    """Return the log of the prior mass that the transform allows, given any other unknowns.

    Raises `InputError`, whose message is only the reason, if that mass is not known.
    """
    unnamed = ancestors(rv.owner.inputs, blockers=[v for v in ancestors([rv]) if v.name])
    parts = {kind(rv), *(kind(v) for v in unnamed if v.owner and not v.name)}
    symbolic = hasattr(rv.owner.op, "fgraph")  # so PyMC derives its density
    custom = not symbolic and any(part.startswith("CustomDist_") for part in parts)
    built_on_flat = (parts - {kind(rv)}) & {"FlatRV", "HalfFlatRV"}
    if custom or built_on_flat or parts & _UP_TO_A_CONSTANT:
        raise InputError("its density is given only up to a constant")
    if "LKJ" in kind(rv) and Version(version("pymc")) < Version("6.5.1"):
        raise InputError("PyMC's LKJ densities integrate to one only from version 6.5.1")
    if kind(rv) == LKJ_CHOLESKY_COV and range_of(parameters(rv)[-1], None)[0] < 0:
        raise InputError("its sd_dist allows negative values")
    natural = default_transform(rv)
    if last := ordering(transform):
        before = _steps(transform)[:-1]
        spans = all(type(step) is type(natural) for step in before)
        positive = not before and range_of(rv, None)[0] >= 0
        if spans and is_elementwise(natural) and (positive or not last.positive):
            return _log_chance_of_order(rv, shape, last.ascending)
    elif is_elementwise(transform) and is_elementwise(natural):
        if kind(rv) == "VonMisesRV" or not truncates_support(rv, transform):
            return 0.0
    elif type(transform) is type(natural) or kind(rv) == "VonMisesRV":
        return 0.0
    raise InputError("its transform cuts its distribution short")


def _log_chance_of_order(rv: Tensor, shape: tuple[int, ...], ascending: bool) -> float:
    """Return the log probability that independent draws along the last axis are in order."""
    rows, length = math.prod(shape[:-1]), shape[-1]
    if is_exchangeable(rv):
        return -rows * math.lgamma(length + 1)
    priors = priors_of(rv, shape, MAX_ELEMENTS)
    if len(priors) != rows * length:
        raise InputError("the chance that its elements come out in order is not known")
    each = (priors[start : start + length] for start in range(0, len(priors), length))
    return sum(math.log(_chance_of_rising(row if ascending else row[::-1])) for row in each)


def _chance_of_rising(priors: tuple[Prior, ...]) -> float:
    """Return P(x1 < ... < xk), by the recursion G_j(x) = integral of G_(j-1) dF_j up to x."""
    grid = np.unique([prior.quantile(_LEVELS) for prior in priors])
    sorted_below = np.ones_like(grid)
    for prior in priors:
        sorted_below = cumulative_trapezoid(sorted_below, prior.cdf(grid), initial=0)
    if sorted_below[-1] < 1e-8:
        raise InputError("its elements almost never come out in order")
    return float(sorted_below[-1])
