"""How heavy a posterior's tails are, which says whether it is proper and which moments it has.

A tail index k means that the mass beyond x falls like x**-k, or like the k-th power of the distance
to a finite end. The posterior's index is the prior's, `Prior.order`, plus what the data add. The
posterior is proper if every index is positive. Its moments exist below its least index at infinity.
"""

from __future__ import annotations

from functools import partial
from math import inf, isinf

from bayeskit.errors import InputError
from bayeskit.expressions import Span, Tail, propagate, spans
from bayeskit.model.elements import split_arrays
from bayeskit.model.parts import SeparableArray
from bayeskit.model.specification import Specification, parameter_of, replacing_priors
from bayeskit.numerics import REAL, Array, Interval, PrecisePoint, within


def tail_index(model: Specification, name: str, end: float) -> float:
    """Return the tail index of an unknown's posterior at one end of its range."""
    if name not in model.unknowns or not within((end, end), model.support(name)):
        return inf
    ends = model.variable(name).range
    added = likelihood_tail_index(model, name)[ends.index(end)] if end in ends else 0
    return model.normalised_priors.get(name, model.unknowns[name]).order(end) + added


def likelihood_tail_index(model: Specification, name: str) -> Interval:
    """Return what the data add to the tail index of an unknown's prior, at each end."""
    if name in model.slots:
        return model.likelihood.likelihood_tail_index(
            parameter_of(model, name), model.slots_by_array
        )
    parent, parameter = model.nested[name]
    added = model.unknowns[parent].hyperparameter_tail_index(
        parameter, likelihood_tail_index(model, parent)
    )
    return added, added


def require_finite_mass(model: Specification) -> None:
    """Refuse a model, without point masses, whose posterior is improper."""
    covered = _covered_by_contrasts(model)
    for name, prior in model.scalar_priors.items():
        for end in () if name in covered else model.variable(name).range:
            if tail_index(model, name, end) <= 0:
                raise InputError(
                    f"The posterior is improper: with {name} ~ {prior} and these data, it has "
                    f"infinite mass as {name} goes to {end:g}. Give {name} a proper prior "
                    "that thins out faster there, or add data."
                )


def _covered_by_contrasts(model: Specification) -> set[str]:
    """Name the parameters that a prior on an array of contrasts makes proper.

    Their stated priors are improper only in order to leave those contrasts flat.
    """
    if not isinstance(likelihood := model.likelihood, SeparableArray):
        return set()
    arrays = (model.names.expression(text) for text in replacing_priors(model) if model.shape(text))
    contrasts = (name for expression in arrays for name in expression.variables)
    return {name for contrast in contrasts for name in likelihood.flattening_priors(contrast)}


def moment_bounds(model: Specification, name: str) -> Interval:
    """Return `Model.moment_bounds` for a model without point masses."""
    if prior := replacing_priors(model).get(name):  # the data may thin its tails further
        ends = (end for end in {*prior.support} & {*model.support(name)} if isinf(end))
        return min(map(prior.order, ends), default=inf), inf
    if name in model.unknowns or (name in model.derived and name in model.likelihood.parameters):
        return (min(_least_tail_index(model, name, end) for end in REAL),) * 2
    if formula := model.names.formula(name):
        least, most = (
            propagate(formula.tree, partial(_posterior_span, model, light), light).moments
            for light in (False, True)
        )
        return least, max(least, most)
    if name in model.derived:
        of_parameter = partial(_least_tail_index, model)
        return model.likelihood.moment_bounds(name, model.slots_by_array, of_parameter)
    return 0.0 if any(map(isinf, model.variable(name).range)) else inf, inf


def _least_tail_index(model: Specification, name: str, end: float) -> float:
    """Return `tail_index`, or the least of them if an array's elements have separate priors."""
    elements = split_arrays(model.likelihood.parameters, model.slots).get(name, [name])
    return min(tail_index(model, element, end) for element in elements)


def span_before_data(model: Specification, name: str) -> Span:
    """Return a variable's range, and for a derived one also its tails under the prior."""
    likelihood = model.likelihood
    if name in model.known:
        return Span.between(model.known[name], model.known[name])
    if name in likelihood.derived:
        return likelihood.span(name, model.slots)
    return Span.between(*model.support(name))


def _posterior_span(model: Specification, assume_light_tails: bool, name: str) -> Span:
    """Return a variable's range and tails under the posterior.

    A tail that the model cannot determine is taken as heavy, unless ``assume_light_tails``.
    """
    if name in model.known:
        return Span.between(model.known[name], model.known[name])
    if name in model.unknowns:
        return Span(*(_posterior_tail(model, assume_light_tails, name, side) for side in (0, 1)))
    index = moment_bounds(model, name)[assume_light_tails]

    def tail(prior: Tail) -> Tail:
        if prior.end == inf and index < inf:
            return Tail(inf, index)
        if assume_light_tails:
            return prior.light()
        return prior._replace(tail_index=inf) if prior.end == inf else prior

    return Span(*map(tail, span_before_data(model, name)))


def _posterior_tail(model: Specification, assume_light_tails: bool, name: str, side: int) -> Tail:
    prior, limits = model.unknowns[name], model.variable(name).range
    sign, end = 2 * side - 1, model.support(name)[side]
    if not isinf(end):  # a density is positive where it is truncated, which is index 1
        return Tail(sign * end, tail_index(model, name, end) if end in (0, limits[side]) else 1.0)
    if (index := tail_index(model, name, end)) < inf:
        return Tail(inf, index)
    if model.tractable and model.size == 1:

        def log_density(x: Array) -> Array:
            return prior.logpdf(x) + model.log_likelihood({name: PrecisePoint.at(x)})

        marks = [*model.hints(name), *(prior.quantile([0.01, 0.99]) if prior.proper else [1])]
        return spans.far_tail(log_density, sign * max(1, *map(abs, marks)))
    tail = spans.of_slot(prior, limits)[side]._replace(tail_index=inf)
    unmeasured = prior.hyperpriors or likelihood_tail_index(model, name)[side] == inf
    return tail.light() if assume_light_tails and unmeasured else tail
