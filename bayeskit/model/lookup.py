"""Finding a quantity in a model by its name, and checking that it has values."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bayeskit.errors import InputError, unknown_name
from bayeskit.expressions import Expression, Reference
from bayeskit.formatting import listed
from bayeskit.model.specification import Specification
from bayeskit.numerics import Array
from bayeskit.priors import Prior
from bayeskit.variable import element_labels

HUGE = 1e300  # stands for a value that has overflowed


def element_names(model: Specification, name: str) -> list[str]:
    return element_labels(name, model.variable(name).axes)


def variable_names(model: Specification) -> list[str]:
    """Name the variables that a fit reports. An array split into elements is named once."""
    unknowns = [model.variable(name).element_of or name for name in model.unknowns]
    return list(dict.fromkeys([*unknowns, *model.derived, *model.names.named]))


def main_parameter(model: Specification) -> str:
    """Return the parameter that a prior is for when none is named."""
    names = [*model.likelihood.parameters]
    if "theta" in (*names, *model.joint_priors):
        return "theta"
    if len(names := names or [*model.joint_priors]) == 1:
        return names[0]
    example, with_priors = (
        next(iter(model.likelihood.swappable), "name"),
        [*model.unknowns, *model.joint_priors],
    )
    raise InputError(
        f"Say which parameter is meant: this model has no prior on theta, but has "
        f"{listed(with_priors) or 'none'}. For example, {{{example!r}: prior}}."
    )


def has_hints(model: Specification) -> bool:
    """Whether the likelihood names values near its modes, so that they need no search."""
    return any(model.hints(name).size for name in model.likelihood.parameters)


def locate(model: Specification, quantity: str) -> tuple[str, int]:
    """Return the variable that holds a scalar quantity, and the quantity's flat index in it.

    An expression counts as a variable whose name is its text.
    """
    variables = variable_names(model)
    for variable in variables:
        if quantity == variable and not model.variable(variable).axes:
            return variable, 0
        if str(quantity).startswith(f"{variable}["):
            names = element_names(model, variable)
            if quantity in names:
                return variable, names.index(quantity)
    if isinstance(quantity, str) and not quantity.isidentifier() and quantity not in variables:
        expression = model.names.expression(quantity)
        if expression.axes:
            raise InputError(
                f"{quantity!r:.80} is an array. Name single elements in it, or reduce it with "
                "min, max, mean or sum."
            )
        if model.names.formula(quantity):
            return quantity, 0
    if quantity in variables:
        first = element_names(model, quantity)[0]
        raise InputError(
            f"{quantity!r} is an array. Name an element, such as {first}, or reduce it with min, "
            "max, mean or sum."
        )
    named = [name for name in variables if str(quantity).startswith(f"{name}[")] or variables
    choices = (name for variable in named for name in element_names(model, variable)[:200])
    raise unknown_name("quantity", quantity, choices)


def unknown_behind(model: Specification, quantity: str) -> str:
    """Return the unknown that a quantity is, or is an element of; "" for a derived quantity."""
    variable = quantity if quantity in model.unknowns else locate(model, quantity)[0]
    return variable if variable in model.unknowns else ""


def tested_priors(model: Specification, quantity: str) -> dict[str, Prior]:
    """Return the priors that a point null on a quantity removes, by the name that each is under.

    An array may have one for each element. A derived quantity has none.
    """
    stated = {**model.joint_priors, **model.unknowns}
    if quantity in stated:
        return {quantity: stated[quantity]}
    if elements := [name for name in stated if model.variable(name).element_of == quantity]:
        return {name: stated[name] for name in elements}
    array = "" if quantity in model.variables else unknown_behind(model, quantity)
    return {quantity: stated[array]} if array else {}


def variables_read(model: Specification, expression: Expression) -> dict[Reference, str]:
    """Name the variable behind each of an expression's references, leaving out the known ones.

    An element with a prior of its own counts as a variable.
    """
    labels = {reference: expression.label(reference) for reference in expression.references}
    names = {ref: label if label in model.slots else ref.variable for ref, label in labels.items()}
    return {reference: name for reference, name in names.items() if name not in model.known}


def may_have_atoms(model: Specification, quantity: str) -> bool:
    """Whether a quantity can have mass on a single value under continuous priors, as a loss can."""
    expression = model.names.expression(quantity)
    derived = _deterministic(model, expression.variables)
    if not model.has_gradient:  # an unknown may be discrete
        derived += [name for name in model.latent if name in expression.variables]
    return expression.has_flat_region or any(map(model.likelihood.may_have_atoms, derived))


def may_tie(model: Specification, quantity: str) -> bool:
    """Whether it can under the model's actual priors, with their point masses and known values."""
    read = {*variables_read(model, model.names.expression(quantity)).values()}
    if not read or len(set(model.support(quantity))) == 1 or may_have_atoms(model, quantity):
        return True
    continuous = {*model.unknowns, *model.latent} - {*model.point_masses}
    if model.point_masses and not read <= continuous:
        return True
    # A rate of 0 or 1, or a spread or a slope of 0, can make a derived quantity constant.
    degenerate = (x in (0, *model.variable(name).range) for name, x in model.known.items())
    return bool(_deterministic(model, read)) and (not model.size or any(degenerate))


def _deterministic(model: Specification, names: Iterable[str]) -> list[str]:
    """Return those of these variables that the likelihood computes from its unknowns."""
    arrays = {parameter.element_of for parameter in model.parameters.values()}
    derived = (name for name in names if name in model.derived and name not in arrays)
    return [name for name in derived if not model.derived[name].latent]


def defined(expression: Expression, values: Array, shape: tuple[int, ...]) -> Array:
    """Return an expression's values, broadcast to this shape of draws. Refuse any that are NaN."""
    if share := np.isnan(values).mean():
        raise undefined(expression, f"in {100 * share:.2g}% of the draws")
    size = (expression.variable.size,) if expression.axes else ()
    return np.clip(np.broadcast_to(values, shape + size), -HUGE, HUGE)


def undefined(expression: Expression, where: str) -> InputError:
    return InputError(
        f"{expression.text!r:.80} is undefined {where}. It divides by zero, overflows, or takes a "
        "log, logit, root or power of a value that has none. Keep that value in range, with abs, "
        "max or a prior that excludes the rest."
    )
