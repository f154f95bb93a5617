"""The PyMC model of a Bambi model, with the quantities that Bambi's own fit reports."""

import copy
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeskit.errors import InputError, located
from bayeskit.factories.regression.algebra import expanded
from bayeskit.factories.regression.families import FAMILIES, BambiModel, Term, check_limits_allowed
from bayeskit.factories.regression.links import unclipped
from bayeskit.factories.regression.syntax import parse
from bayeskit.factories.regression.weighting import (
    are_counts,
    describe_weights,
    scaled_to_kish,
    weight_rows,
)
from bayeskit.formatting import listed
from bayeskit.graph.censoring import complete_limits
from bayeskit.graph.copying import frozen
from bayeskit.graph.tensors import PyMCModel, graph_work
from bayeskit.internals import bambi_without_weights
from bayeskit.numerics import Array

_INTERVAL = 2  # Bambi's code for a response that is censored on both sides


@graph_work()
def from_bambi(source: BambiModel) -> tuple[PyMCModel, dict[str, str]]:
    """Return `pymc_model` of a user's Bambi model, or refuse one that Bambi would get wrong."""
    from bayeskit.factories.regression.default_priors import require_cover

    for text in source.formula.get_all_formulas():
        with located(f"The formula {text!r:.200}"):
            _require_terms_as_in_r(text)
    check_supported(source)
    weights = np.ones(len(source.response_term.term.data))
    if source.response_term.is_weighted:
        source, weights = _split_weights(source)
    require_cover(source, weights)
    return pymc_model(source, weights)


def _require_terms_as_in_r(text: str) -> None:
    import formulae

    def terms(formula: str) -> Counter[object]:
        found = formulae.model_description(formula)
        pairs = [(term, None) for term in found.common_terms]
        pairs += [(term.expr, term.factor) for term in found.group_terms]
        return Counter(tuple(map(_components, pair)) for pair in pairs)

    if terms(text) != terms(f"y ~ {expanded(parse(text).right)}"):
        raise InputError(
            "Bambi expands it to other terms than R does: it tells a:b from b:a, for one. Write "
            "each term out once, or use bk.regression."
        )


def _components(term: Term) -> frozenset[str]:
    return frozenset(part.name for part in getattr(term, "components", ()))


def check_supported(source: BambiModel) -> None:
    """Refuse what Bambi builds wrongly, or fails on with no word of the cause."""
    response, family = source.response_term, FAMILIES.get(source.family.name)
    data = response.term.data
    if response.is_censored and (data.shape[1] > 2 or (data[:, 1] == _INTERVAL).any()):
        raise InputError(
            "Interval censoring is not supported: censored takes a value and a status of left, "
            "none or right. For intervals, write a PyMC model and pass it to bk.from_pymc."
        )
    for component in source.conditional_parameters.values():
        _check_columns(component)
        _check_coding(component, is_ordinal=bool(family and family.ordered))
    if family is None:
        return
    if response.is_censored or response.is_truncated or response.is_constrained:
        form = "censored" if response.is_censored else "truncated"
        check_limits_allowed(source.family.name, form)
    for component in source.conditional_parameters.values():
        if family.levels and not family.ordered:
            wide = (
                name
                for name, term in component.group_specific_terms.items()
                if term.predictor.size > len(term.predictor)
            )
            for name in [*wide, *component.offset_terms]:
                raise InputError(
                    f"The {source.family.name} family cannot take {name}. It takes no offset, and "
                    "a group effect must be one column: for a factor, give each level a column of "
                    "0 and 1."
                )


def _check_columns(component: Any) -> None:
    """Refuse a factor with more names than columns, as Bambi makes of the a in a/b."""
    for name, term in component.common_terms.items():
        if (levels := term.term.levels) and len(levels) != term.data.size // len(term.data):
            raise InputError(
                f"Bambi gives {name} more coefficients than columns, as it does for a/b. Write "
                "that as a + a:b, or use bk.regression."
            )


def _check_coding(component: Any, is_ordinal: bool) -> None:
    """Refuse an interaction that leaves out a level for which no other term stands.

    Bambi does so in a:b:c and in (x:f|g), if the smaller interactions are not in the formula.
    """
    spanned = {("", frozenset[str]())} if is_ordinal else set()
    needed = {}
    for term in component.terms.values():
        group = term.term.factor.name if hasattr(term.term, "factor") else ""
        effect = term.term.expr if group else term.term
        factors = [part for part in getattr(effect, "components", ()) if part.kind == "categoric"]
        for count in range(len(factors) + 1):
            for summed_over in combinations(factors, count):
                margin = group, _components(effect) - {part.name for part in summed_over}
                needed[margin] = term.name
                if all(part.spans_intercept for part in summed_over):
                    spanned.add(margin)
    for name in (name for margin, name in needed.items() if margin not in spanned):
        raise InputError(
            f"Bambi would leave out some levels of the interaction {name}. Write * in place of "
            "its colons."
        )


def _split_weights(source: BambiModel) -> tuple[BambiModel, Array]:
    """Return an unweighted copy and the weights, since Bambi's weighting fails some families."""
    family, data = FAMILIES.get(source.family.name), source.response_term.term.data
    if data.shape[1] != 2 or (family and (family.levels or family.trials)):
        raise InputError(
            f"Bambi cannot weight this {source.family.name} response. bk.regression can."
        )
    values, weights = data.astype(float).T
    plain = bambi_without_weights(source, values)
    return plain, weights if are_counts(weights) else scaled_to_kish(weights)


@graph_work()
def pymc_model(source: BambiModel, weights: Array) -> tuple[PyMCModel, dict[str, str]]:
    """Return a frozen model, and for each intercept the name of the variable that has its prior.

    Bambi centres the predictors, puts the prior on the intercept at their means, and moves the
    draws back afterwards. Here a Deterministic does the moving.
    """
    if not source.built:
        source = copy.copy(source)
        source.build()
    model, aliases = complete_limits(unclipped(frozen(source.backend.model))), {}
    weight_rows(model, weights)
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


def summary_of(source: BambiModel) -> str:
    formulas, family = "; ".join(source.formula.get_all_formulas()), source.family
    link = family.link[family.likelihood.parent].name
    sentences = [f"It is Bambi's {formulas}, with the {family.name} family and the {link} link."]
    if source.response_term.is_weighted:
        weights = source.response_term.term.data[:, 1].astype(float)
        sentences.append(describe_weights(weights, are_counts(weights)))
    return " ".join(sentences + describe_groups(source))


def describe_groups(source: BambiModel) -> list[str]:
    """Say that a group's effects are independent, since lme4 and brms would correlate them."""
    effects: Counter[str] = Counter()
    for component in source.conditional_parameters.values():
        for term in component.group_specific_terms.values():
            effects[term.term.factor.name] += term.predictor.size // len(term.predictor)
    groups = listed(name for name, count in effects.items() if count > 1)
    return [f"The effects that vary by {groups} are independent, not correlated."] * bool(groups)


def _name(part: Any) -> str:
    return part.alias or part.name


def _rename(model: Any, old: str, new: str) -> None:
    variable = model.named_vars.pop(old)
    value = model.rvs_to_values[variable]
    variable.name, value.name = new, value.name.replace(old, new, 1)
    model.add_named_variable(variable, dims=model.named_vars_to_dims.pop(old, None))
