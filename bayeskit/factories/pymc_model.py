"""A model as an ordinary PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Interval as IntervalTransform

from bayeskit.factories.likelihood import Axes, Likelihood, Slots
from bayeskit.numerics import POSITIVE, REAL, Interval
from bayeskit.numerics.point import constrain
from bayeskit.priors import Flat, Point, Prior
from bayeskit.priors.family import Family
from bayeskit.symbolic.graph import apply


def build(likelihood: Likelihood, slots: Slots) -> Any:
    coords = {dim: labels for axes in likelihood.axes.values() for dim, labels in axes.items()}
    values = dict(slots)
    with pm.Model(coords=coords, model=None) as built:
        for name, prior in slots.items():
            if isinstance(prior, Prior):
                least, most = likelihood.parameters[name]
                support = max(prior.support[0], least), min(prior.support[1], most)
                values[name] = _declare(name, prior, support, likelihood.axes.get(name, {}))
        likelihood.observe(pm, values)
    return built


def _declare(name: str, prior: Prior, support: Interval, axes: Axes) -> Any:
    dims, shape = tuple(axes) or None, tuple(map(len, axes.values()))
    given = {
        key: _declare(f"{name}_{key}", hyper, hyper.support, {})
        for key, hyper in prior.hyperpriors.items()
    }
    if isinstance(prior, Flat) and support in (REAL, POSITIVE):
        return (pm.Flat if support == REAL else pm.HalfFlat)(name, dims=dims)
    try:
        variable = prior.to_pymc(pm, given)
    except NotImplementedError:
        variable = _by_density(prior, support, given)
    if shape:
        variable = change_dist_size(variable, shape)
    options = {}
    if not isinstance(prior, Family) or isinstance(variable.owner.op, CustomDistRV):
        # PyMC finds no transform for a mixture whose components' ranges differ.
        bounds = [end if np.isfinite(end) else None for end in support]
        options["default_transform"] = None if support == REAL else IntervalTransform(*bounds)
    return pm.modelcontext(None).register_rv(variable, name, dims=dims, **options)


def _by_density(prior: Prior, support: Interval, given: dict[str, Any]) -> Any:
    """For the priors that PyMC lacks."""

    def log_density(x: Any, *hyper: Any) -> Any:
        return prior.log_density(Point.at(x), dict(zip(given, hyper, strict=True))) + 0 * x

    def logp(x: Any, *hyper: Any) -> Any:
        outside = (x < support[0]) | (x > support[1])
        return pt.switch(outside, -np.inf, apply(log_density, x, *hyper))

    def random(rng: np.random.Generator, size: Any) -> Any:
        return prior.sample(size or (), rng)

    start = float(constrain(np.zeros(()), *support)[0].x)
    if prior.proper and support[0] < prior.median() < support[1]:
        start = prior.median()
    return pm.CustomDist.dist(
        *given.values(),
        logp=logp,
        random=random if prior.proper and not given else None,
        support_point=lambda variable, *_: pt.full_like(variable, start),
    )
