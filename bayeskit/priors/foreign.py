"""Priors from the distributions of other libraries. None is imported unless it made the source."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.internals import scipy_parts
from bayeskit.priors.base import NAMED, Prior, convert
from bayeskit.priors.joint import PerElement
from bayeskit.priors.text import call, family_names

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
    "weibull_min": ("Weibull", lambda c, loc, scale: (c, scale)),
    "logistic": ("Logistic", lambda loc, scale: (loc, scale)),
    "gumbel_r": ("Gumbel", lambda loc, scale: (loc, scale)),
    "truncnorm": (
        "TruncatedNormal",
        lambda a, b, loc, scale: (loc, scale, loc + a * scale, loc + b * scale),
    ),
}
# The names that SciPy's distribution classes print, where they differ from the older ones.
_SCIPY_CLASSES = {
    "StandardNormal": "norm",
    "StudentT": "t",
    "LogNormal": "lognorm",
    "HalfNormal": "halfnorm",
    "Exponential": "expon",
    "ChiSquared": "chi2",
    "InverseGamma": "invgamma",
    "Weibull": "weibull_min",
    "Gumbel": "gumbel_r",
    "TruncatedNormal": "truncnorm",
}


@convert.register(object)
def from_foreign(source: Any) -> Prior:
    library = type(source).__module__.partition(".")[0]
    if isinstance(source, list | tuple) and source:
        return PerElement.of(source)
    if library == "scipy" and hasattr(source, "kwds"):
        return _from_frozen_scipy(source)
    if library == "scipy" and hasattr(source, "iccdf"):
        return _from_scipy_class(source, 0.0, 1.0)
    if library == "preliz" and getattr(source, "is_frozen", False):
        return _from_preliz(source)
    if library == "bambi" and hasattr(source, "args"):
        return _from_bambi(source)
    if library == "pytensor":
        from bayeskit.priors.pymc_reading import from_dist

        return from_dist(source)
    raise InputError(
        f"{source!r:.80} is not a prior. Give one such as bk.Beta(2, 2), its text, a PyMC "
        ".dist(), a bambi.Prior, or a SciPy or PreliZ distribution with its parameters."
    )


def _from_scipy(name: str, given: Mapping[str, object]) -> Prior:
    family, to_ours = _SCIPY[name]
    values = {
        key: arguments.number(f"SciPy's {key}", np.asarray(value).tolist(), infinite=True)
        for key, value in given.items()
    }
    arguments.positive("SciPy's scale", values["scale"])
    result = call(family, to_ours(**values), {})
    # These families have no location, and those on a rate no scale either.
    shifted = values["loc"] != 0 and to_ours(**values) == to_ours(**values | {"loc": 0.0})
    if shifted or (family == "Beta" and values["scale"] != 1):
        raise InputError(f"{family} cannot be shifted or stretched by SciPy's loc and scale.")
    return result


def _from_frozen_scipy(frozen: Any) -> Prior:
    if (name := frozen.dist.name) not in _SCIPY:
        raise unknown_name("SciPy distribution", name, _SCIPY)
    keywords = inspect.signature(_SCIPY[name][1]).parameters
    positional = dict(zip(keywords, frozen.args, strict=False))
    return _from_scipy(name, {"loc": 0, "scale": 1} | positional | frozen.kwds)


def _from_scipy_class(source: Any, loc: float, scale: float) -> Prior:
    """Return the prior of ``loc + scale * source``."""
    if hasattr(source, "components"):
        parts = [_from_scipy_class(part, loc, scale) for part in source.components]
        return call("Mixture", [parts, source.weights], {})
    inner, parameters = scipy_parts(source)
    name = re.split(r"\W", str(source))[0]
    if inner is None and name == "Normal":
        return _from_scipy(
            "norm", {"loc": loc + scale * parameters["mu"], "scale": scale * parameters["sigma"]}
        )
    if inner is None and name == "Uniform" and parameters:
        return _from_scipy(
            "uniform", {"loc": loc + scale * parameters["a"], "scale": scale * parameters["ab"]}
        )
    if inner is None and (older := _SCIPY_CLASSES.get(name, name.lower())) in _SCIPY:
        return _from_scipy(older, {**parameters, "loc": loc, "scale": scale})
    match type(source).__name__:
        case "ShiftedScaledDistribution":
            return _from_scipy_class(
                inner, loc + scale * float(parameters["loc"]), scale * float(parameters["scale"])
            )
        case "TruncatedDistribution":
            ends = [float(loc + scale * end) for end in source.support()]
            return call("Truncated", [_from_scipy_class(inner, loc, scale), *ends], {})
        case "MonotonicTransformedDistribution" if name == "exp" and loc == 0 and scale > 0:
            base: Any = _from_scipy_class(inner, math.log(scale), 1.0)
            if type(base).__name__ == "Normal":
                return call("LogNormal", [base.mu, base.sigma], {})
    raise InputError(
        f"SciPy's {source!s:.80} is of no family that NUTS can sample. Write it as a PyMC .dist()."
    )


def _from_preliz(frozen: Any) -> Prior:
    name = type(frozen).__name__
    if name not in family_names():
        raise unknown_name("PreliZ distribution", name, family_names())
    if name == "Truncated":
        return call(name, [frozen.dist, float(frozen.lower), float(frozen.upper)], {})
    if name == "Mixture":
        return call(name, [list(frozen.dist), list(frozen.weights)], {})
    if name not in NAMED or name in ("Dirichlet", "MvNormal"):
        return from_foreign(frozen.to_pymc())
    parameters = inspect.signature(NAMED[name]).parameters
    given = {key: np.asarray(getattr(frozen, key)).tolist() for key in parameters}
    return call(
        name, [arguments.number(f"PreliZ's {key}", value) for key, value in given.items()], {}
    )


def _from_bambi(source: Any) -> Prior:
    """Convert a Bambi prior. One among its arguments is a hyperprior; if none is, PyMC reads it."""
    from bayeskit.priors.pymc_reading import from_name

    given = {key: argument for key, argument in source.args.items() if key != "transform"}
    if source.dist is not None:
        return from_foreign(source.dist.dist(**given))
    if any(isinstance(argument, type(source)) for argument in given.values()):
        nested = {
            key: from_foreign(argument)
            for key, argument in given.items()
            if hasattr(argument, "args")
        }
        numbers = {
            key: np.asarray(argument).tolist()
            for key, argument in given.items()
            if key not in nested
        }
        result = call(source.name, [], numbers | nested)
    else:
        result = from_name(source.name, [], given)
    if (transform := source.args.get("transform")) is None:
        return result
    if np.asarray(transform).item().name != "ordered":
        raise InputError(f"Of transforms, only ordered can be part of a prior: {source}.")
    return call("Ordered", [result], {})
