"""Reads a PyMC variable's prior from its graph. Importing this module loads PyMC."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from bayeskit import arguments, internals
from bayeskit.errors import InputError, unknown_name
from bayeskit.priors.base import Prior
from bayeskit.priors.beta_gamma import Beta, Exponential, Gamma, InverseGamma, Uniform, Weibull
from bayeskit.priors.improper import Flat
from bayeskit.priors.joint import (
    Dirichlet,
    DiscreteUniform,
    LKJCholeskyCov,
    LKJCorr,
    MvNormal,
    MvStudentT,
    PerElement,
    Unnamed,
    ZeroSumNormal,
)
from bayeskit.priors.location_scale import (
    Cauchy,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Laplace,
    LogitNormal,
    LogNormal,
    Normal,
    StudentT,
)
from bayeskit.priors.mixture import Mixture, Point, mix
from bayeskit.priors.pymc_prior import PYMC_FAMILIES, ByGraph, ByName, PyMCPrior
from bayeskit.priors.tensors import (
    Tensor,
    evaluated,
    graph_work,
    is_distribution,
    is_random,
    kind,
    parameters,
)
from bayeskit.priors.wrappers import Truncated

# isort: split
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors

_MOST_LISTED = 2_500  # numbers in the parameters of a prior on an array
_MIXTURES = ("MixtureRV", internals.HURDLE)
# Operations that return one of their inputs, which may be a constant.
_CHOICES = ("Clip", "MakeVector", "Maximum", "Minimum", "ScalarMaximum", "ScalarMinimum")
_ROUNDINGS = (
    "Ceil",
    "Floor",
    "IntDiv",
    "RoundHalfAwayFromZero",
    "RoundHalfToEven",
    "Sign",
    "Trunc",
)


def _rate(scale: float) -> float:
    return float(f"{1 / scale:.15g}")  # PyMC keeps the reciprocal of what it was given


def _wrapped(family: str, *values: float) -> Prior:
    return PyMCPrior(ByName(family), tuple(map(float, values)))


# The class of PyMC's operation -> our prior, from that operation's parameters.
_FAMILIES: dict[str, Callable[..., Prior]] = {
    "BetaRV": Beta,
    "CauchyRV": Cauchy,
    "DiracDeltaRV": Point,
    "ExponentialRV": lambda scale: Exponential(_rate(scale)),
    "FlatRV": Flat,
    "GammaRV": lambda shape, scale: Gamma(shape, _rate(scale)),
    "HalfCauchyRV": HalfCauchy,
    "HalfFlatRV": Flat,
    "HalfNormalRV": lambda _, sigma: HalfNormal(sigma),
    "HalfStudentTRV": HalfStudentT,
    "InvGammaRV": InverseGamma,
    "LaplaceRV": Laplace,
    "LogNormalRV": LogNormal,
    "LogitNormal": LogitNormal,
    "NormalRV": Normal,
    "StudentTRV": StudentT,
    "TruncatedNormalRV": lambda mu, sigma, *ends: Truncated(Normal(mu, sigma), *ends),
    "UniformRV": Uniform,
    "WeibullBetaRV": Weibull,
    **{f"{family}RV": partial(_wrapped, family) for family in PYMC_FAMILIES},
}
_JOINT: dict[str, Callable[..., Prior]] = {
    "DirichletRV": Dirichlet,
    "LKJCorrRV": LKJCorr,
    "MvNormalRV": MvNormal,
    "MvStudentTRV": MvStudentT,
    "ZeroSumNormalRV": lambda sigma, _shape: ZeroSumNormal(sigma),
}


def from_name(family: str, values: Sequence[object], keywords: Mapping[str, object]) -> Prior:
    """Return the prior of a PyMC family, with the parameters as its ``.dist`` takes them."""
    choices = [name for name in pm.distributions.__all__ if hasattr(getattr(pm, name), "dist")]
    if family not in choices:
        raise unknown_name("PyMC distribution", family, choices)
    for value in (*values, *keywords.values()):
        if not isinstance(value, np.ndarray | list | tuple):
            arguments.number(f"A parameter of {family}", value)
    try:
        with graph_work():
            variable = getattr(pm, family).dist(*values, **keywords)
    except (TypeError, ValueError, ArithmeticError, AssertionError) as error:
        raise InputError(f"Wrong parameters for {family}: {error}") from None
    return from_dist(variable)


def from_dist(variable: Tensor) -> Prior:
    """Return the prior of a ``.dist()``. A distribution among its parameters is a hyperprior."""
    if not is_random(variable) or not variable.dtype.startswith("float"):
        raise InputError(f"{variable!s:.60} is not a continuous distribution, so it is no prior.")
    for other in ancestors(variable.owner.inputs):
        if other.name and is_distribution(other):
            raise InputError(
                f"A prior cannot depend on {other.name}, a variable of a PyMC model. Change that "
                "model instead, or give the prior a hyperprior made with .dist()."
            )
    shape = shape_of(variable)
    found = whole_prior(variable, shape)
    if shape or not isinstance(found, Unnamed):
        return found
    values = parameters(variable) if kind(variable) in _FAMILIES else []
    if values and all(is_distribution(value) or not is_random(value) for value in values):
        given = [
            from_dist(value) if is_random(value) else float(evaluated(value)[0]) for value in values
        ]
        with suppress(TypeError):  # a family that takes no hyperpriors
            return _FAMILIES[kind(variable)](*given)
    return PyMCPrior(ByGraph(variable, found.text))


def shape_of(variable: Tensor) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return tuple(variable.type.shape)
    [shape] = constant_fold([variable.shape], raise_not_constant=False)
    return tuple(map(int, shape if isinstance(shape, np.ndarray) else evaluated(shape)[0]))


def whole_prior(variable: Tensor, shape: tuple[int, ...]) -> Prior:
    """Return the prior of a variable that depends on no other, whatever its distribution."""
    if found := priors_of(variable, shape, _MOST_LISTED):
        return PerElement(found, shape) if len(found) > 1 else found[0]
    require_density(variable, "This prior")
    values = parameters(variable)
    with suppress(InputError):  # as for a batch of matrices
        if kind(variable) == internals.LKJ_CHOLESKY_COV and not is_random(*values[:2]):
            size, eta = map(np.squeeze, evaluated(*values[:2]))
            scales = whole_prior(values[2], (int(size),))
            return LKJCholeskyCov(int(size), eta.tolist(), scales)
        if kind(variable) in _JOINT and not is_random(*values):
            numbers = evaluated(*values)
            if sum(array.size for array in numbers) <= _MOST_LISTED:
                return _JOINT[kind(variable)](*(np.squeeze(array).tolist() for array in numbers))
    return Unnamed(_described(variable), variable)


def discrete_prior(variable: Tensor) -> Prior:
    """Return the prior of a discrete variable that depends on no other."""
    values = [np.unique(value) for value in evaluated(*parameters(variable))]
    if all(len(value) == 1 for value in values):
        numbers = [float(value[0]) for value in values]
        if kind(variable) == "DiscreteUniformRV":
            return DiscreteUniform(*map(round, numbers))
        if kind(variable) == "CategoricalRV" or (kind(variable), numbers) == ("BernoulliRV", [0.5]):
            return DiscreteUniform(0, round(1 / numbers[0]) - 1)
    return Unnamed(_described(variable), variable)


def _described(variable: Tensor) -> str:
    if not is_random(variable):
        [value] = evaluated(variable)
        return f"{value.item():g}" if value.size == 1 else "..."
    if not is_distribution(variable):
        operation = getattr(variable.owner.op, "scalar_op", variable.owner.op)
        return f"{operation}({', '.join(map(_described, variable.owner.inputs))})"
    family = kind(variable).strip("_").removesuffix("RV").partition("_")[0]
    return f"{family}({', '.join(map(_described, parameters(variable)))})"


def priors_of(variable: Tensor, shape: tuple[int, ...], most: int) -> tuple[Prior, ...]:
    """Return one prior that all elements share, or one for each of up to ``most`` elements.

    The result is empty if the distribution cannot be read as a named prior.
    """
    if _operation(variable) in (*_MIXTURES, "CensoredRV", "Clip"):
        if shape:
            return ()
        mixes = kind(variable) in _MIXTURES
        return _mixture(*parameters(variable)) if mixes else _censored(*parameters(variable))
    if kind(variable) == "TruncatedRV":
        *inputs, lower, upper = variable.owner.inputs
        base = variable.owner.op.base_rv_op.make_node(*inputs).default_output()
        if kind(base) not in _FAMILIES:
            return ()
        family = _FAMILIES[kind(base)]
        values = [lower, upper, *parameters(base)]
        return _each(
            lambda a, b, *base_values: Truncated(family(*base_values), a, b),
            values,
            shape,
            most,
        )
    if kind(variable) not in _FAMILIES:
        return ()
    return _each(_FAMILIES[kind(variable)], parameters(variable), shape, most)


def _each(
    family: Callable[..., Prior], values: Sequence[Tensor], shape: tuple[int, ...], most: int
) -> tuple[Prior, ...]:
    if is_random(*values):
        return ()
    columns = [np.broadcast_to(value, shape).ravel() for value in evaluated(*values)]
    if all((column == column[0]).all() for column in columns):
        return (family(*(float(column[0]) for column in columns)),)
    if len(columns[0]) > most:
        return ()
    return tuple(family(*row) for row in np.array(columns, float).T.tolist())


def _mixture(weights: Tensor, *components: Tensor) -> tuple[Prior, ...]:
    if is_random(weights):
        return ()
    [shares] = evaluated(weights)
    if len(components) == 1:  # the components lie along its last axis
        parts = priors_of(components[0], shares.shape, shares.size)
    else:
        parts = tuple(part for component in components for part in priors_of(component, (), 1))
    try:
        return (Mixture(parts, shares),)
    except InputError:  # some component could not be read
        return ()


def _censored(base: Tensor, *bounds: Tensor) -> tuple[Prior, ...]:
    """Return the mixture in which the mass beyond each bound lies on that bound."""
    found = () if is_random(*bounds) or not is_random(base) else priors_of(base, (), 1)
    if not found or not found[0].proper or found[0].has_point_mass:
        return ()
    (prior,), (lower, upper) = found, map(float, evaluated(*bounds))
    weights = [float(prior.cdf(lower)), prior.mass(lower, upper), float(prior.sf(upper))]
    makers: tuple[Callable[[], Prior], ...] = (
        partial(Point, lower),
        partial(Truncated, prior, lower, upper),
        partial(Point, upper),
    )
    parts = [make() for make, weight in zip(makers, weights, strict=True) if weight > 0]
    return (mix([weight for weight in weights if weight > 0], parts),)


def require_density(variable: Tensor, subject: str) -> None:
    """Refuse a distribution with a point mass that could not be read as a `Point`."""
    if _has_point_mass(variable):
        raise InputError(
            f"{subject}, {_described(variable):.80}, has mass on single values, which NUTS would "
            "drop. A point mass is kept only on one number, with fixed weights and parameters, as "
            'in pm.Mixture of a DiracDelta, or the prior "0.5*Point(0) + 0.5*Normal(0, 2)". '
            "Write it so, or use a continuous prior."
        )


def _operation(variable: Tensor) -> str:
    return type(getattr(variable.owner.op, "scalar_op", variable.owner.op)).__name__


def _is_drawn(variable: Tensor) -> bool:
    """Whether its value, and not only its shape, comes from a distribution."""
    steps = [step for step in ancestors([variable]) if step.owner]
    shapes = [step for step in steps if _operation(step).startswith("Shape")]
    sources = (step for step in ancestors([variable], blockers=shapes) if step.owner)
    return any(is_distribution(step) or _operation(step) == "Scan" for step in sources)


def _has_point_mass(variable: Tensor) -> bool:
    """Whether the variable may have a point mass, found by following its value up the graph.

    A distribution's parameters are not followed, as they give it no point mass.
    """
    if not variable.dtype.startswith("float"):
        return True
    if not (is_distribution(variable) or _is_drawn(variable)):
        return True
    if _operation(variable) in ("CensoredRV", "DiracDeltaRV", *_ROUNDINGS):
        return True
    if kind(variable).startswith("CustomDist") and not hasattr(variable.owner.op, "fgraph"):
        return _singles_out_a_value(variable)
    every = _operation(variable) in ("Add", "Sub")  # one continuous term smears a sum
    return (all if every else any)(map(_has_point_mass, _sources(variable)))


def _singles_out_a_value(variable: Tensor) -> bool:
    """Whether a user's ``logp`` tests for one value, and sets it apart from its neighbours."""
    value = variable.type()
    try:
        log_density = pm.logp(variable, value)
    except NotImplementedError:  # it has no logp, which is refused where one is needed
        return False
    tests = [step for step in ancestors([log_density]) if step.owner and _operation(step) == "EQ"]
    compared = {side for test in tests if value in test.owner.inputs for side in test.owner.inputs}
    for place in (side for side in compared if value not in ancestors([side])):
        step = 1e-7 + 2e-5 * abs(place)  # just past the tolerance of ``isclose``
        places = (
            value.type.filter_variable(pt.full(variable.shape, place + k * step, dtype=value.dtype))
            for k in (0, -1, 1)
        )
        on, *beside = evaluated(*(graph_replace(log_density, {value: x}) for x in places))
        if (np.isfinite(on) & ~np.isclose(on, beside, atol=1e-2).any(0)).any():
            return True
    return False


def _sources(variable: Tensor) -> list[Tensor]:
    """Return the variables that this one takes its value from, or computes it from."""
    node, operation = variable.owner, _operation(variable)
    match operation:
        case "MixtureRV" | internals.HURDLE:
            return parameters(variable)[1:]
        case "RandomWalkRV":
            return node.inputs[:2]  # the first value, and the steps
        case internals.LKJ_CHOLESKY_COV:
            return parameters(variable)[-1:]  # the scales
        case "TruncatedRV":
            return [node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()]
        case _ if operation.startswith("CustomDist") and hasattr(node.op, "fgraph"):
            return [node.op.inner_outputs[variable.index]]
        case "Switch" | "IfElse":
            return node.inputs[1:]
        case "Subtensor" | "AdvancedSubtensor" | "AdvancedSubtensor1":
            return node.inputs[:1]
    if is_distribution(variable):
        return []
    inputs = node.op.inner_outputs if operation == "Scan" else node.inputs
    numbers = [part for part in inputs if hasattr(part.type, "dtype")]
    if operation == "Join":
        return [part for part in numbers if part.ndim]
    return numbers if operation in _CHOICES else list(filter(_is_drawn, numbers))
