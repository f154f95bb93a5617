"""Puts priors, known values, data and group effects into the current PyMC model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size, rv_size_is_none
from pytensor.compile import SharedVariable
from scipy.special import expit

from bayeskit.description import Blueprint
from bayeskit.expressions import spline_at
from bayeskit.graph.tensors import PyMCModel, Tensor, log_add
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array
from bayeskit.priors import Bounds, FamilyForm, Form, FormulaForm, Prior, Terms, TruncatedForm
from bayeskit.variable import Axes


class Truncation(NamedTuple):
    base: Tensor  # the distribution before truncation
    bounds: Bounds


class Given:
    """The source of a likelihood's priors and data. Every number becomes ``pm.Data``."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self.truncations: dict[str, Truncation] = {}

    @property
    def coords(self) -> Axes:
        """Return the labels along every dimension, for ``pm.Model``."""
        return self._blueprint.coords

    def __contains__(self, name: str) -> bool:
        """Whether the likelihood has data or an observed variable of this name."""
        return name in self._blueprint.numbers or f"{name}_data" in self._blueprint.numbers

    def has_parameter(self, name: str) -> bool:
        """Whether there is a prior or a known value under this name."""
        blueprint = self._blueprint
        return name in blueprint.forms or name in blueprint.elements or name in blueprint.numbers

    def data(self, name: str) -> Tensor:
        """Return an entry of the likelihood's ``data`` or ``statistics``."""
        model = pm.modelcontext(None)
        if name in model.named_vars:
            return model[name]
        value = np.asarray(self._blueprint.numbers[name], float)  # PyMC cuts integers to 32 bits
        # An axis of length 1 broadcasts only if that is known when compiling.
        return pm.Data(name, value, shape=[1 if size == 1 else None for size in np.shape(value)])

    def count(self, name: str) -> Tensor:
        """Return an entry of ``data`` that holds whole numbers, such as a binomial's trials."""
        return self.data(name).astype("int64")

    def observed(self, name: str) -> Tensor:
        """Return an entry of the likelihood's ``observed``."""
        return self.data(f"{name}_data")

    def parameter(self, name: str) -> Tensor:
        """Return a random variable if the parameter has a prior, or data if it is known."""
        blueprint, model = self._blueprint, pm.modelcontext(None)
        if name in model.named_vars and name not in blueprint.numbers:
            return model[name]
        axes = blueprint.axes.get(name, {})
        if name in blueprint.forms:
            return self._random_variable(name, axes)
        shape = tuple(map(len, axes.values()))
        if name not in blueprint.elements:
            return pt.broadcast_to(self.data(name), shape) if axes else self.data(name)
        elements = pt.stack([self.parameter(element) for element in blueprint.elements[name]])
        return pm.Deterministic(name, elements.reshape(shape), dims=tuple(axes))

    def model(self) -> PyMCModel:
        """Build the likelihood's PyMC model, with a Potential for each belief."""
        with self._blueprint.build(self) as model:
            for name, (expression, form, numbers, graphs, axis) in self._blueprint.beliefs.items():
                values = {
                    variable: graph(self._flat) if graph else self._flat(variable)
                    for variable, graph in zip(expression.variables, graphs, strict=True)
                }
                x = expression.at(values, pt)
                term = form.log_density(x, {key: self.data(key) for key in numbers})
                if axis:
                    spline = self.data(f"{name}_knots"), self.data(f"{name}_pieces")
                    z = axis.at(values, pt)
                    term = pt.switch(pt.isnan(z), -np.inf, term + spline_at(z, *spline, pt))
                pm.Potential(name, pt.switch(pt.isnan(x), -np.inf, term).sum())
        return model

    def _flat(self, name: str) -> Tensor:
        whole = self.parameter(name) if self.has_parameter(name) else pm.modelcontext(None)[name]
        return whole.ravel() if whole.ndim > 1 else whole

    def _random_variable(self, name: str, axes: Axes) -> Tensor:
        form, numbers, hyperparameters, prior = self._blueprint.forms[name]
        terms = {key: self.data(key) for key in numbers}
        terms |= {
            hyperparameter: self._random_variable(hyperparameter, {})
            for hyperparameter in hyperparameters
        }
        if isinstance(form, FamilyForm):
            variable = form.distribution(terms)
        else:
            variable = _by_density(form, terms, prior)
        if isinstance(form, TruncatedForm) and isinstance(form.base, FamilyForm):
            self.truncations[name] = Truncation(form.base.distribution(terms), form.bounds(terms))
        if axes:
            variable = change_dist_size(variable, tuple(map(len, axes.values())))
        # PyMC leaves some bounded distributions, such as the logit-normal, without a transform.
        options = {"dims": tuple(axes) or None, "default_transform": _transform(form, terms)}
        return pm.modelcontext(None).register_rv(variable, name, **options)


def _by_density(form: Form, terms: Terms, prior: Prior | None) -> Tensor:
    """Return a ``pm.CustomDist`` with the form's log density."""

    def named(values: tuple[Tensor, ...]) -> Mapping[str, Tensor]:
        return dict(zip(terms, values, strict=True))

    def random(*_: Array, rng: np.random.Generator, size: tuple[int, ...] | None) -> Array:
        assert prior is not None
        return prior.sample(size or (), rng)

    def support_point(variable: Tensor, size: Tensor, *values: Tensor) -> Tensor:
        # Asking the variable for its shape would draw from it, which may be impossible.
        origin = pt.zeros(() if rv_size_is_none(size) else size)
        if prior is not None and prior.support[0] < prior.median() < prior.support[1]:
            return origin + prior.median()
        transform = _transform(form, terms)
        return transform.backward(origin, *variable.owner.inputs) if transform else origin

    # A formula sums over a vector among its numbers, which must not broadcast the variable.
    summed = isinstance(form, FormulaForm) and any(term.ndim for term in terms.values())
    return pm.CustomDist.dist(
        *terms.values(),
        logp=lambda x, *values: form.log_density(x, named(values)),
        random=None if prior is None else random,
        support_point=support_point,
        signature="(n)->()" if summed else None,
        class_name=type(form).__name__.removesuffix("Form"),
    )


class _RateInterval(transforms.Interval):  # type: ignore[misc]
    """PyMC's interval transform, written as a sigmoid so that log(x) and log(1 - x) keep digits."""

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        lower, upper = (pt.as_tensor(end, dtype="float64") for end in self.args_fn(*inputs))
        log_rate = log_add(pt.log(lower), pt.log(upper) + value)
        log_rest = log_add(pt.log1p(-lower), pt.log1p(-upper) + value)
        return pt.sigmoid(log_rate - log_rest)


def _constant_bounds(form: Form, terms: Terms) -> tuple[float | None, ...]:
    return tuple(end if isinstance(end, float) else None for end in form.bounds(terms))


def _transform(form: Form, terms: Terms) -> transforms.Transform | None:
    """Return the transform from the real line onto a prior's support."""
    constants = _constant_bounds(form, terms)
    plain = {REAL: None, POSITIVE: transforms.log, UNIT: transforms.logodds}
    if constants in plain:
        return plain[constants]

    def bounds(_rng: Tensor, _size: Tensor, *values: Tensor) -> list[Tensor | None]:
        ends = form.bounds(dict(zip(terms, values, strict=True)))
        return [None if isinstance(end, float) and np.isinf(end) else end for end in ends]

    # A rate's prior may have a spike at 0 or 1, with mass where the rate rounds to that bound.
    rate = isinstance(form, TruncatedForm) and _constant_bounds(form.base, terms) == UNIT
    return (_RateInterval if rate else transforms.Interval)(bounds_fn=bounds)


class NonCentred(transforms.Transform):  # type: ignore[misc]
    """A transform under which NUTS samples (value - mu) / tau, and the trace holds the value."""

    name, ndim_supp = "noncentred", 0

    @staticmethod
    def _mu_and_tau(inputs: tuple[Tensor, ...]) -> list[Tensor]:
        return [tensor for tensor in inputs if getattr(tensor, "dtype", "").startswith("float")]

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mu, tau = self._mu_and_tau(inputs)
        return (value - mu) / tau

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mu, tau = self._mu_and_tau(inputs)
        return mu + tau * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(self._mu_and_tau(inputs)[1]) + pt.zeros_like(value)


def normal_effects(
    name: str, mu: Tensor, tau: Tensor, dims: str | None = None, link: str = "identity"
) -> Tensor:
    """Declare effects that are Normal(mu, tau), or whose ``"log"`` or ``"logit"`` is.

    If ``tau`` is known to be 0, the result is a Deterministic.
    """
    if isinstance(tau, SharedVariable) and not tau.get_value():
        shape = [pm.modelcontext(None).dim_lengths[dims]] if dims else []
        centre = {"identity": mu, "log": pt.exp(mu), "logit": pt.sigmoid(mu)}[link]
        return pm.Deterministic(name, pt.full(shape, centre), dims=dims)
    if link == "log":
        transform = transforms.Chain([transforms.log, NonCentred()])
        return pm.LogNormal(name, mu, tau, dims=dims, default_transform=transform)
    if link == "logit":
        transform = transforms.Chain([transforms.logodds, NonCentred()])
        # pm.LogitNormal would pass its transform other inputs than mu and tau.
        return pm.CustomDist(
            name,
            mu,
            tau,
            logp=lambda x, mu, tau: pm.logp(pm.LogitNormal.dist(mu, tau), x),
            random=lambda mu, tau, rng, size: expit(rng.normal(mu, tau, size)),
            support_point=lambda rv, size, mu, tau: pt.full_like(rv, pt.sigmoid(mu)),
            dims=dims,
            class_name="LogitNormal",  # the name under which LOCATION_SCALE lists it
            default_transform=transform,
        )
    return pm.Normal(name, mu, tau, dims=dims, default_transform=NonCentred())
