"""Turns a likelihood, its priors and any beliefs into the `Blueprint` that `graph` builds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayeskit.description import BeliefForm, Blueprint
from bayeskit.model.beliefs import Factor, belief_name
from bayeskit.model.elements import with_arrays_split
from bayeskit.model.likelihood import Likelihood, SamplerHints, Slots
from bayeskit.numerics import REAL, within
from bayeskit.priors import Prior, TruncatedForm, form_of
from bayeskit.variable import Axes, element_labels


def blueprint_of(
    likelihood: Likelihood, slots: Slots, factors: Sequence[Factor] = (), sampled: bool = False
) -> Blueprint:
    """Return a model's blueprint.

    With ``sampled``, it describes the model that NUTS samples, which may use sufficient
    statistics or have its group effects integrated out.
    """
    parameters = {**likelihood.parameters, **with_arrays_split(likelihood.parameters, slots)}
    variables = {**likelihood.derived, **parameters}
    hints = likelihood.sampler_hints if sampled else SamplerHints()
    read = {name for factor in factors for name in factor.expression.variables}
    if hints.collapsed and read.isdisjoint(likelihood.derived):
        variables = parameters
        blueprint = replace(likelihood.blueprint(variables), build=hints.collapsed, numbers={})
    else:
        blueprint = likelihood.blueprint(variables)
    blueprint.numbers |= hints.statistics
    axes = blueprint.axes
    by_element = {name for name in axes if _has_every_element(name, axes[name], slots)}
    for name, variable in variables.items():
        if name in slots and variable.element_of not in by_element:
            blueprint.add(name, slots[name], variable)
        elif name in by_element:
            blueprint.add_elements(name, slots, variables)
    for place, factor in enumerate(factors):
        _add_belief(blueprint, belief_name(place), factor)
    if not likelihood.uses_coords:  # a user's graph gives the rest their shapes
        declared = {*slots, *blueprint.forms, *blueprint.elements}
        blueprint.axes = {name: dims for name, dims in axes.items() if name in declared}
        # nutpie refuses an unused dimension that has the name it would make up for one.
        blueprint.coords = dict(pair for dims in blueprint.axes.values() for pair in dims.items())
    if sampled:
        _add_coordinates(blueprint, likelihood, slots)
    return blueprint


def _add_belief(blueprint: Blueprint, name: str, factor: Factor) -> None:
    form, numbers = form_of(factor.prior, name)
    graphs = tuple(variable.graph for variable in factor.expression.variables.values())
    blueprint.beliefs[name] = BeliefForm(
        factor.expression, form, tuple(numbers), graphs, factor.axis
    )
    blueprint.numbers |= numbers
    if factor.correction:
        blueprint.numbers[f"{name}_knots"], blueprint.numbers[f"{name}_pieces"] = (
            factor.correction.pieces
        )


def _add_coordinates(blueprint: Blueprint, likelihood: Likelihood, slots: Slots) -> None:
    """Add the likelihood's reparameterisations, where the priors allow them.

    They are written for the unconstrained scale of a parameter's whole range, so a prior that
    covers only part of that range can rule them out.
    """
    ranges = {name: variable.range for name, variable in likelihood.parameters.items()}
    priors = {name: slot for name, slot in slots.items() if isinstance(slot, Prior)}
    unrestricted = [
        n for n, prior in priors.items() if n in ranges and within(ranges[n], prior.support)
    ]
    hints = likelihood.sampler_hints
    if hints.approximations:
        truncated = [
            name for name, prior in blueprint.forms.items() if isinstance(prior.form, TruncatedForm)
        ]
        blueprint.approximations = hints.approximations
        blueprint.approximated = tuple(
            n for n in ranges if (ranges[n] == REAL if n in truncated else n in unrestricted)
        )
    all_unrestricted = set(blueprint.forms) == set(unrestricted) == set(ranges)
    if all_unrestricted:
        blueprint.involution = hints.involution


def _has_every_element(name: str, axes: Axes, slots: Slots) -> bool:
    some = any(key.startswith(f"{name}[") for key in slots)  # spares listing a long array's labels
    return some and all(label in slots for label in element_labels(name, axes))
