"""Turns a Bambi model into a frozen PyMC model, and refuses one that Bambi would build wrongly.

The result differs from Bambi's in three ways: the intercept that Bambi reports is a Deterministic,
the inverse links are not clipped, and rows can be weighted in every family.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple, NoReturn

import formulae
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.basic import equal_computations
from pytensor.tensor.random.op import RandomVariable

from bayeskit.errors import InputError, located
from bayeskit.factories.regression.default_priors import require_cover
from bayeskit.factories.regression.families import (
    FAMILIES,
    BambiModel,
    Component,
    Term,
    check_limits_allowed,
    link_of,
    name_of,
)
from bayeskit.factories.regression.formula import expanded, parse
from bayeskit.formatting import listed
from bayeskit.graph import PyMCModel, Tensor, frozen, graph_work, is_random, operation
from bayeskit.internals import (
    bambi_inverse_links,
    bambi_without_weights,
    register_distribution,
    unregister,
)
from bayeskit.numerics import Array

_INTERVAL = 2  # Bambi's code for a response that is censored on both sides


@graph_work()
def from_bambi(source: BambiModel) -> tuple[PyMCModel, dict[str, str]]:
    """Return `pymc_model` of a user's Bambi model, or refuse one that Bambi would get wrong."""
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


def _check_columns(component: Component) -> None:
    """Refuse a factor with more names than columns, as Bambi makes of the a in a/b."""
    for name, term in component.common_terms.items():
        if (levels := term.term.levels) and len(levels) != term.data.size // len(term.data):
            raise InputError(
                f"Bambi gives {name} more coefficients than columns, as it does for a/b. Write "
                "that as a + a:b, or use bk.regression."
            )


def _check_coding(component: Component, is_ordinal: bool) -> None:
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
    return bambi_without_weights(source, values), Weights.of(weights).scaled


@graph_work()
def pymc_model(source: BambiModel, weights: Array) -> tuple[PyMCModel, dict[str, str]]:
    """Return a frozen model, and for each intercept the name of the variable that has its prior.

    Bambi centres the predictors, puts the prior on the intercept at their means, and moves the
    draws back afterwards. Here a Deterministic does the moving.
    """
    if not source.built:
        source = copy.copy(source)
        source.build()
    model, aliases = unclipped(frozen(source.backend.model)), {}
    weight_rows(model, weights)
    for built in source.backend.distributional_components.values():
        component = built.component
        if (per_row := name_of(component)) in model:  # as many values as the data have rows
            unregister(model, per_row)
        if built.design_matrix_without_intercept is None:
            continue
        name = name_of(component.intercept_term)
        aliases[name] = f"{name}_centered"
        centred, dims = model[name], model.named_vars_to_dims.get(name)
        _rename(model, name, aliases[name])
        slopes = [model[name_of(term)] for term in component.common_terms.values()]
        stacked = pt.concatenate([slope.reshape((-1, *centred.shape)) for slope in slopes])
        with model:
            shift = pt.dot(built.design_matrix_without_intercept.mean(0), stacked)
            pm.Deterministic(name, centred - shift, dims=dims)
    return model, aliases


def summary_of(source: BambiModel) -> str:
    formulas, family = "; ".join(source.formula.get_all_formulas()), source.family
    link = link_of(source).name
    sentences = [f"It is Bambi's {formulas}, with the {family.name} family and the {link} link."]
    if source.response_term.is_weighted:
        sentences.append(Weights.of(source.response_term.term.data[:, 1]).describe())
    return " ".join(sentences + describe_groups(source))


def describe_groups(source: BambiModel) -> list[str]:
    """Say that a group's effects are independent, since lme4 and brms would correlate them."""
    effects: Counter[str] = Counter()
    for component in source.conditional_parameters.values():
        for term in component.group_specific_terms.values():
            effects[term.term.factor.name] += term.predictor.size // len(term.predictor)
    groups = listed(name for name, count in effects.items() if count > 1)
    return [f"The effects that vary by {groups} are independent, not correlated."] * bool(groups)


def _rename(model: Any, old: str, new: str) -> None:
    variable = model[old]
    dims = unregister(model, old)
    value = model.rvs_to_values[variable]
    variable.name, value.name = new, value.name.replace(old, new, 1)
    model.add_named_variable(variable, dims=dims)


# Bambi's inverse links clip a chance short of 0 and 1, so a likelihood levels off far from the
# data. A flat prior would have infinite mass there, a heavy-tailed one no mean, and a gross outlier
# too little weight.

# Past these, where a chance or its gradient would overflow, the log odds go on by an asymptote.
_FAR_PROBIT, _FAR_CLOGLOG = 25.0, 300.0
_MOST_STEPS = 6  # operations in one of Bambi's inverse links


def _inverse_probit(eta: Tensor) -> Tensor:
    near = pt.clip(eta, -_FAR_PROBIT, _FAR_PROBIT)
    sign = pt.switch(eta < 0, -1.0, 1.0)
    tail = pt.erfc(sign * near * 0.5**0.5) / 2
    return pt.sigmoid(sign * (pt.log(1 / tail - 1) + (eta**2 - near**2) / 2))


def _inverse_cloglog(eta: Tensor) -> Tensor:
    near = pt.clip(eta, -_FAR_CLOGLOG, _FAR_CLOGLOG)
    hazard = pt.exp(near)
    return pt.sigmoid(hazard + pt.log(-pt.expm1(-hazard)) + (1 + hazard) * (eta - near))


# Each is written as a sigmoid, for which PyTensor computes log(p) and log(1 - p) stably.
UNCLIPPED: dict[str, Callable[[Tensor], Tensor]] = {
    "logit": pt.sigmoid,
    "probit": _inverse_probit,
    "cloglog": _inverse_cloglog,
}


def unclipped(model: PyMCModel) -> PyMCModel:
    """Replace each of Bambi's clipped inverse links in the model, in place."""
    graph = FunctionGraph(outputs=[*model.observed_RVs, *model.potentials], clone=False)
    for node in graph.toposort():
        if _is_clip(node) and (chance := _unclipped_chance(node.outputs[0])) is not None:
            graph.replace(node.outputs[0], chance, import_missing=True)
    return model


def _is_clip(node: Apply) -> bool:
    """Whether it replaces some values by Bambi's ceiling, which is just below 1."""
    if operation(node) != "Switch":
        return False
    value = pt.get_underlying_scalar_constant_value(node.inputs[1], raise_not_constant=False)
    return bool(value == 1 - np.finfo(float).eps)


def _unclipped_chance(chance: Tensor) -> Tensor | None:
    """Return the unclipped form of one of Bambi's inverse links, or None for any other graph.

    The link's argument is found by walking back through the graph.
    """
    clipped, eta = bambi_inverse_links(), chance
    for _ in range(_MOST_STEPS):
        eta = next(filter(is_random, reversed(eta.owner.inputs if eta.owner else [])), eta)
        for name, inverse in UNCLIPPED.items():
            if equal_computations([clipped[name](eta)], [chance]):
                return inverse(eta)
    return None


class WeightedRV(RandomVariable):  # type: ignore[misc]
    """A random variable whose log density is that of its first input, times the weights."""

    name = "weighted"

    def rng_fn(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(
            "its rows are weighted, so one draw for each would not resemble them. To check the "
            "model, give a row for each observation."
        )


def _weighted_logp(_op: WeightedRV, values: list[Tensor], *inputs: Tensor, **_: Any) -> Tensor:
    *_, unweighted, weights = inputs  # type: ignore[assignment]
    return pt.switch(weights > 0, weights * pm.logp(unweighted, values[0]), 0.0)


register_distribution(WeightedRV, "Weighted", _weighted_logp)


class Weights(NamedTuple):
    """The weight that was given to each row, as a count of like rows or as a sampling weight."""

    given: Array
    are_counts: bool

    @staticmethod
    def of(given: Array, meaning: str | None = None) -> Weights:
        """Unless their ``meaning`` is stated, take weights for counts if all are whole numbers."""
        given = given.astype(float)
        are_whole = np.allclose(given, given.round(), 0, 1e-9)
        return Weights(given, meaning == "counts" if meaning else are_whole)

    @property
    def scaled(self) -> Array:
        """The counts, or sampling weights that add up to Kish's size, sum(w)² / sum(w²)."""
        given = self.given
        return given if self.are_counts else given * given.sum() / np.square(given).sum()

    def describe(self) -> str:
        if self.are_counts:
            total = f"{self.given.sum():,.1f}".removesuffix(".0")
            return f"The weights are counts, so the rows stand for {total} observations."
        return (
            "The weights are sampling weights, scaled to Kish's effective sample size of "
            f"{self.scaled.sum():,.0f}."
        )


def weight_rows(model: PyMCModel, weights: Array) -> None:
    """Weight the model's one observed variable, in place."""
    if (weights == 1).all():
        return
    [unweighted] = model.observed_RVs
    name, data = unweighted.name, model.rvs_to_values[unweighted]
    dims, unweighted.name = unregister(model, name), None
    signature = "(),()->()" if unweighted.ndim == 1 else "(k),()->(k)"
    op, rng = WeightedRV(signature=signature, dtype=unweighted.dtype), pt.random.shared_rng(seed=0)
    _, weighted = op(unweighted, weights, rng=rng, return_next_rng=True)
    model.register_rv(weighted, name, observed=data.data, dims=dims)
