"""The PyMC model of a Bambi model, with the quantities that Bambi's own fit reports."""

import copy
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayeskit.model.from_pymc.copying import frozen
from bayeskit.model.from_pymc.links import unclipped


def from_bambi(source: Any) -> tuple[Any, dict[str, str]]:
    """A frozen model, and for each intercept the name of the variable that has its prior.

    Bambi centres the predictors, puts the prior on the intercept at their means, and moves the
    draws back afterwards. Here a Deterministic does the moving.
    """
    if not source.built:
        source = copy.copy(source)
        source.build()
    model, aliases = unclipped(frozen(source.backend.model)), {}
    for built in source.backend.distributional_components.values():
        component = built.component
        if (per_row := _name(component)) in model:  # as many values as the data have rows
            model.deterministics.remove(model[per_row])
            del model.named_vars[per_row]
        if built.design_matrix_without_intercept is None:
            continue
        name = _name(component.intercept_term)
        aliases[name] = f"{name}_centered"
        centred, dims = model[name], model.named_vars_to_dims.get(name)
        _rename(model, name, aliases[name])
        slopes = [model[_name(term)] for term in component.common_terms.values()]
        stacked = pt.concatenate([slope.reshape((-1, *centred.shape)) for slope in slopes])
        with model:
            shift = pt.dot(built.design_matrix_without_intercept.mean(0), stacked)
            pm.Deterministic(name, centred - shift, dims=dims)
    return model, aliases


def summary_of(source: Any) -> str:
    formulas, family = "; ".join(source.formula.get_all_formulas()), source.family
    link = family.link[family.likelihood.parent].name
    return f"It is Bambi's {formulas}, with the {family.name} family and the {link} link."


def _name(part: Any) -> str:
    return part.alias or part.name


def _rename(model: Any, old: str, new: str) -> None:
    variable = model.named_vars.pop(old)
    value = model.rvs_to_values[variable]
    variable.name, value.name = new, value.name.replace(old, new, 1)
    model.add_named_variable(variable, dims=model.named_vars_to_dims.pop(old, None))
