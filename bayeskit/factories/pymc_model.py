"""A model as an ordinary PyMC model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval as IntervalTransform

from bayeskit.numerics import POSITIVE, REAL, Interval
from bayeskit.priors import Flat, Point, Prior
from bayeskit.priors.family import Family
from bayeskit.priors.point import constrain
from bayeskit.symbolic.graph import apply

if TYPE_CHECKING:
    from bayeskit.factories.model import Model


def build(model: "Model") -> Any:
    axes = model.likelihood.axes
    with pm.Model(
        coords={dim: labels for dims in axes.values() for dim, labels in dims.items()}
    ) as built:
        values = {
            name: _declare(name, prior, model.support(name), tuple(axes.get(name, ())))
            for name, prior in model.priors.items()
        }
        model.likelihood.observe(pm, model.known | values)
    return built


def _declare(name: str, prior: Prior, support: Interval, dims: tuple[str, ...] = ()) -> Any:
    given = {
        key: _declare(f"{name}_{key}", hyper, hyper.support)
        for key, hyper in prior.hyperpriors.items()
    }
    if isinstance(prior, Flat) and support in (REAL, POSITIVE):
        return (pm.Flat if support == REAL else pm.HalfFlat)(name, dims=dims or None)
    model = pm.modelcontext(None)
    shape = tuple(len(model.coords[dim]) for dim in dims)
    try:
        variable = prior.to_pymc(pm, given)
    except NotImplementedError:
        variable = _by_density(prior, support, given)
    if shape:
        variable = pm.distributions.shape_utils.change_dist_size(variable, shape)
    options = {}
    if not isinstance(prior, Family) or isinstance(
        variable.owner.op, pm.distributions.custom.CustomDistRV
    ):
        # PyMC finds no transform for a mixture whose components' ranges differ.
        bounds = [end if np.isfinite(end) else None for end in support]
        options["default_transform"] = None if support == REAL else IntervalTransform(*bounds)
    return model.register_rv(variable, name, dims=dims or None, **options)


def _by_density(prior: Prior, support: Interval, given: dict[str, Any]) -> Any:
    """For the priors that PyMC lacks."""

    def log_density(x: Any, *hyper: Any) -> Any:
        return prior.log_density(Point.at(x), dict(zip(given, hyper, strict=True))) + 0 * x

    start = constrain(0.0, *support)[0].x
    if prior.proper and support[0] < prior.median() < support[1]:
        start = prior.median()
    return pm.CustomDist.dist(
        *given.values(),
        logp=lambda x, *hyper: pt.switch(
            (x < support[0]) | (x > support[1]), -np.inf, apply(log_density, x, *hyper)
        ),
        random=None
        if given or not prior.proper
        else lambda rng, size: prior.sample(size or (), rng),
        support_point=lambda variable, *_: pt.full_like(variable, start),
    )
