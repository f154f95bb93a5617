"""Priors from frozen SciPy and PreliZ distributions, without importing either."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.priors.base import NAMED, Prior

# SciPy's name -> ours, and our parameters from its shapes, loc and scale.
_SCIPY: dict[str, tuple[str, Callable[..., tuple[float, ...]]]] = {
    "beta": ("Beta", lambda a, b, loc, scale: (a, b)),
    "norm": ("Normal", lambda loc, scale: (loc, scale)),
    "t": ("StudentT", lambda df, loc, scale: (df, loc, scale)),
    "cauchy": ("Cauchy", lambda loc, scale: (loc, scale)),
    "laplace": ("Laplace", lambda loc, scale: (loc, scale)),
    "lognorm": ("LogNormal", lambda s, loc, scale: (math.log(scale), s)),
    "halfnorm": ("HalfNormal", lambda loc, scale: (scale,)),
    "halfcauchy": ("HalfCauchy", lambda loc, scale: (scale,)),
    "expon": ("Exponential", lambda loc, scale: (1 / scale,)),
    "gamma": ("Gamma", lambda a, loc, scale: (a, 1 / scale)),
    "chi2": ("Gamma", lambda df, loc, scale: (df / 2, 0.5 / scale)),
    "invgamma": ("InverseGamma", lambda a, loc, scale: (a, scale)),
    "uniform": ("Uniform", lambda loc, scale: (loc, loc + scale)),
}


def from_foreign(source: Any) -> Prior:
    library = type(source).__module__.partition(".")[0]
    if library == "scipy" and hasattr(source, "kwds"):
        return _from_scipy(source)
    if library == "preliz" and getattr(source, "is_frozen", False):
        return _from_preliz(source)
    raise InputError(
        f"{source!r:.80} is not a prior. Give one such as bk.Beta(2, 2), its text, or a frozen "
        "SciPy or PreliZ distribution."
    )


def _from_scipy(frozen: Any) -> Prior:
    if frozen.dist.name not in _SCIPY:
        raise unknown_name("SciPy distribution", frozen.dist.name, _SCIPY)
    family, convert = _SCIPY[frozen.dist.name]
    positional = dict(zip(inspect.signature(convert).parameters, frozen.args, strict=False))
    given = {"loc": 0, "scale": 1} | positional | frozen.kwds
    values = {name: arguments.number(f"SciPy's {name}", value) for name, value in given.items()}
    arguments.positive("SciPy's scale", values["scale"])
    result = NAMED[family](*convert(**values))
    if result.support != tuple(frozen.support()):
        raise InputError(f"{family} cannot be shifted or stretched by SciPy's loc and scale.")
    return result


def _from_preliz(frozen: Any) -> Prior:
    name = type(frozen).__name__
    if name not in NAMED:
        raise unknown_name("PreliZ distribution", name, NAMED)
    values: list[Any]
    if name == "Truncated":
        values = [frozen.dist, float(frozen.lower), float(frozen.upper)]
    elif name == "Mixture":
        values = [list(frozen.dist), list(frozen.weights)]
    else:
        parameters = inspect.signature(NAMED[name]).parameters
        given = {key: np.asarray(getattr(frozen, key)).tolist() for key in parameters}
        values = [arguments.number(f"PreliZ's {key}", value) for key, value in given.items()]
    return NAMED[name](*values)
