"""Which values an expression can take under a model's priors, and which moments it has."""

from __future__ import annotations

from functools import partial
from math import inf, isinf
from typing import TYPE_CHECKING

from bayeskit.expressions import spans
from bayeskit.expressions.expression import Expression
from bayeskit.expressions.spans import Span, Tail, propagate
from bayeskit.numerics import Array, Interval
from bayeskit.priors import Point

if TYPE_CHECKING:
    from bayeskit.model.model import Model


def support(model: Model, expression: Expression) -> Interval:
    def leaf(name: str) -> Span:
        known = model.known.get(name)
        return Span.between(*model.support(name) if known is None else (known, known))

    return propagate(expression.tree, leaf).range


def moment_bounds(model: Model, expression: Expression) -> Interval:
    """Return `Model.moment_bounds` for an expression."""
    least, most = (
        propagate(
            expression.tree, partial(_posterior_span, model, assume_light_tails), assume_light_tails
        ).moments
        for assume_light_tails in (False, True)
    )
    return least, max(least, most)


def span_before_data(model: Model, name: str) -> Span:
    likelihood = model.likelihood
    if name in model.known:
        return Span.between(model.known[name], model.known[name])
    if name in likelihood.derived:
        return likelihood.span(name, model.slots)
    return Span.between(*model.support(name))


def _posterior_span(model: Model, assume_light_tails: bool, name: str) -> Span:
    """Return a variable's range and tails under the posterior.

    A tail that the model cannot determine is taken as heavy, unless ``assume_light_tails``.
    """
    if name in model.known:
        return Span.between(model.known[name], model.known[name])
    if name in model.unknowns:
        return Span(*(_posterior_tail(model, assume_light_tails, name, side) for side in (0, 1)))
    order = model.moment_bounds(name)[assume_light_tails]

    def tail(prior: Tail) -> Tail:
        if prior.end == inf and order < inf:
            return Tail(inf, order)
        if assume_light_tails:
            return prior.light()
        return prior._replace(order=inf) if prior.end == inf else prior

    return Span(*map(tail, span_before_data(model, name)))


def _posterior_tail(model: Model, assume_light_tails: bool, name: str, side: int) -> Tail:
    prior, limits = model.unknowns[name], model.variable(name).range
    sign, end = 2 * side - 1, model.support(name)[side]
    if not isinf(end):  # a density is positive where it is truncated, which is order 1
        return Tail(sign * end, model.order(name, end) if end in (0, limits[side]) else 1.0)
    if (order := model.order(name, end)) < inf:
        return Tail(inf, order)
    if model.tractable and model.size == 1:

        def log_density(x: Array) -> Array:
            return prior.logpdf(x) + model.log_likelihood({name: Point.at(x)})

        marks = [*model.hints(name), *(prior.quantile([0.01, 0.99]) if prior.proper else [1])]
        return spans.far_tail(log_density, sign * max(1, *map(abs, marks)))
    tail = spans.of_slot(prior, limits)[side]._replace(order=inf)
    unmeasured = prior.hyperpriors or model.decay(name)[side] == inf
    return tail.light() if assume_light_tails and unmeasured else tail
