"""Reads one PyMC variable's prior from its graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayeskit import priors
from bayeskit.errors import InputError
from bayeskit.model.graph.distributions import is_random, kind, parameters
from bayeskit.model.graph.tensors import evaluated
from bayeskit.priors import Prior

MAX_ELEMENTS = 24  # of an array whose elements' priors differ, for each to be a parameter


def _rate(scale: float) -> float:
    return float(f"{1 / scale:.15g}")  # PyMC keeps the reciprocal of what it was given


# The class of PyMC's operation -> our prior, from that operation's parameters.
_FAMILIES: dict[str, Callable[..., Prior]] = {
    "BetaRV": priors.Beta,
    "CauchyRV": priors.Cauchy,
    "ExponentialRV": lambda scale: priors.Exponential(_rate(scale)),
    "FlatRV": priors.Flat,
    "GammaRV": lambda shape, scale: priors.Gamma(shape, _rate(scale)),
    "HalfCauchyRV": priors.HalfCauchy,
    "HalfFlatRV": priors.Flat,
    "HalfNormalRV": lambda _, sigma: priors.HalfNormal(sigma),
    "HalfStudentTRV": priors.HalfStudentT,
    "InvGammaRV": priors.InverseGamma,
    "LaplaceRV": priors.Laplace,
    "LogNormalRV": priors.LogNormal,
    "LogitNormal": priors.LogitNormal,
    "NormalRV": priors.Normal,
    "StudentTRV": priors.StudentT,
    "TruncatedNormalRV": lambda mu, sigma, *ends: priors.Truncated(priors.Normal(mu, sigma), *ends),
    "UniformRV": priors.Uniform,
}


def priors_of(variable: Any, shape: tuple[int, ...]) -> tuple[Prior, ...]:
    """One that all elements share, one for each, or none if bayeskit has no such family."""
    if kind(variable) == "MixtureRV":
        return () if shape else _mixture(*parameters(variable))
    if kind(variable) == "TruncatedRV":
        *inputs, lower, upper = variable.owner.inputs
        base = variable.owner.op.base_rv_op.make_node(*inputs).default_output()
        if kind(base) not in _FAMILIES:
            return ()
        family = _FAMILIES[kind(base)]
        values = [lower, upper, *parameters(base)]
        return _each(lambda a, b, *own: priors.Truncated(family(*own), a, b), values, shape)
    if kind(variable) not in _FAMILIES:
        return ()
    return _each(_FAMILIES[kind(variable)], parameters(variable), shape)


def _each(
    family: Callable[..., Prior], values: Sequence[Any], shape: tuple[int, ...]
) -> tuple[Prior, ...]:
    if is_random(*values):
        return ()
    columns = [np.broadcast_to(value, shape).ravel() for value in evaluated(*values)]
    if all((column == column[0]).all() for column in columns):
        return (family(*(float(column[0]) for column in columns)),)
    if len(columns[0]) > MAX_ELEMENTS:
        return ()
    return tuple(family(*row) for row in np.array(columns, float).T.tolist())


def _mixture(weights: Any, *components: Any) -> tuple[Prior, ...]:
    if is_random(weights):
        return ()
    [shares] = evaluated(weights)
    if len(components) == 1:  # the components lie along its last axis
        parts = priors_of(components[0], shares.shape)
    else:
        parts = tuple(part for component in components for part in priors_of(component, ()))
    try:
        return (priors.Mixture(parts, shares),)
    except InputError:  # some component could not be read
        return ()
