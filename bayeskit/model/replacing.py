"""A prior on any quantity, in place of what the model's other priors say of it.

Everything else keeps its prior given that quantity. So the joint prior is multiplied by the new
density of the quantity, and divided by the one that it had.

A `Belief` is the first factor: a density on a quantity, which NUTS sees as a ``pm.Potential``. Its
`Correction` is the divisor. A belief with a correction replaces the quantity's prior, and one
without only multiplies it. The *argument* of a quantity is what lies inside any monotone functions,
such as b in ``exp(2 * b)``. A model's ``slots`` hold each parameter's prior or known value.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from typing import Concatenate

import numpy as np

from bayeskit.errors import InputError, NotApplicableError, located
from bayeskit.formatting import listed
from bayeskit.model.beliefs import Belief, Correction
from bayeskit.model.lookup import may_have_atoms
from bayeskit.model.parts import SeparableArray
from bayeskit.model.quantity_prior import induced_prior, knots_about, simulated
from bayeskit.model.resolving import believing, with_parameters
from bayeskit.model.scales import Monotone, Scale, argument_of, respelled
from bayeskit.model.specification import Specification, replacing_priors
from bayeskit.numerics import Array, quietly
from bayeskit.priors import Cauchy, Flat, Mixture, Point, Prior, Truncated, number_or_prior
from bayeskit.variable import element_labels

_DEEPEST = 3e4  # nats below a prior's peak, past which a spline's error would make false modes


def with_priors[M: Specification](model: M, priors: Mapping[str, object]) -> M:
    """Return the model with these priors, on parameters or on any other quantities."""
    stated = {name: given for name, given in priors.items() if not model.is_derived(name)}
    if stated and replacing_priors(model):
        model = _with_parameters_under_replacements(model, stated)
    elif stated or not priors:
        model = with_parameters(model, stated)
    for name, given in priors.items():
        if name not in stated:
            prior = number_or_prior(name, given)
            with located(f"The prior for {name}"):
                model = _with_prior_on(model, name, prior)
    return model


def _with_parameters_under_replacements[M: Specification](
    model: M, priors: Mapping[str, object]
) -> M:
    """Change the parameters' priors in a model that also has priors on derived quantities.

    Each of those divides by the prior that the parameters induce, so it is computed again.
    """
    beliefs = without_beliefs_about(model, priors, only_replacing=True).beliefs
    stated = with_parameters(believing(model, ()), priors)
    model = with_beliefs(stated, beliefs)
    for name in priors.keys() & model.slots.keys() & stated.slots.keys():
        if model.slots[name] != stated.slots[name]:
            raise InputError(
                f"{name} follows from the prior on {listed(replacing_priors(model))}, so "
                "it cannot have one of its own. Change that prior instead."
            )
    return model


def _with_prior_on[M: Specification](model: M, quantity: str, prior: Prior | float) -> M:
    """Return the model with this prior on a quantity that is none of its parameters."""
    model = _memoised(model, without_beliefs_about, (quantity,))
    function = _memoised(model, Monotone.of, quantity, True)
    argument = function.argument
    if not model.is_derived(argument):
        if (pulled_back := _pulled_back(prior, function, Scale.of(model, quantity))) is not None:
            return with_priors(model, {argument: pulled_back})
        model = _memoised(model, _with_flat_prior, argument)
    if isinstance(prior, float) or prior.has_point_mass:
        raise InputError(
            f"{quantity} follows from the model's parameters, so it cannot be held at one value. "
            "Give it a continuous prior, which may be narrow."
        )
    return _with_replacing_belief(
        model, Belief.of(respelled(model, quantity, through_logs=True), prior)
    )


def _memoised[M: Specification, T](
    model: M, work: Callable[Concatenate[M, ...], T], *arguments: Hashable
) -> T:
    """Return ``work(model, *arguments)``, done once for all the priors that a sweep tries."""
    if (key := f"{work.__qualname__}{arguments}") not in model.memo:
        model.memo[key] = work(model, *arguments)
    return model.memo[key]  # type: ignore[return-value]


def _with_flat_prior[M: Specification](model: M, parameter: str) -> M:
    return with_priors(model, {parameter: Flat()})


def without_beliefs_about[M: Specification](
    model: M, quantities: Collection[str], only_replacing: bool = False
) -> M:
    """Return the model less its beliefs about these quantities, however those are spelled."""

    def is_about_them(belief: Belief) -> bool:
        if only_replacing and not belief.correction:
            return False
        about = argument_of(model, belief.quantity)
        named = (name if only_replacing else argument_of(model, name) for name in quantities)
        if any(about == name or about.startswith(f"{name}[") for name in named):
            return True
        return any(_determine_each_other(model, belief.quantity, name) for name in quantities)

    kept = [belief for belief in model.beliefs if not is_about_them(belief)]
    return model if len(kept) == len(model.beliefs) else with_beliefs(model, kept)


@quietly
def _determine_each_other(model: Specification, first: str, second: str) -> bool:
    """Whether two quantities rise or fall together, as a Deterministic does with its formula."""
    # Priors of equal width keep a wide one from swamping the others' influence.
    equal_priors = {
        name: Truncated(Cauchy(0, 1), *model.support(name)) for name in model.scalar_priors
    }
    probe = replace(model, slots={**model.slots, **equal_priors}, beliefs=())
    try:
        expressions = [probe.names.expression(quantity) for quantity in (first, second)]
        if any(expression.axes for expression in expressions):
            return False
        variables = {name for expression in expressions for name in expression.variables}
        prior_draws = simulated(probe, variables, 200, np.random.default_rng(0))
        x, y = (expression.evaluate(prior_draws) for expression in expressions)
    except InputError:  # one is a hyperparameter
        return False
    steps = np.diff(y[np.lexsort((y, x))])[np.diff(np.sort(x)) > 0]
    fewer, more = sorted([np.sum(steps < 0), np.sum(steps > 0)])
    # Many strict steps are required, so that a quantity that is mostly constant does not pass.
    return bool(fewer == 0 and more > 150)


def with_beliefs[M: Specification](model: M, beliefs: Collection[Belief]) -> M:
    """Return the model with exactly these beliefs, computing each one's correction afresh."""
    model = believing(model, ())
    for belief in beliefs:
        if belief.correction:
            model = _with_replacing_belief(model, belief)
        else:
            model = believing(model, (*model.beliefs, belief))
    return model


def _pulled_back(prior: Prior | float, function: Monotone, scale: Scale) -> Prior | float | None:
    """Return the equivalent prior on the function's argument, or None if no family gives it.

    For example, LogNormal(0, 1) on ``exp(b)`` is Normal(0, 1) on b.
    """
    if isinstance(prior, float):
        if not np.isfinite(z := function.inverse(prior)):
            raise InputError(f"It cannot take the value {prior:g}.")
        return float(function.scale.natural(z))
    if isinstance(prior, Point):
        return Point(_pulled_back(prior.median(), function, scale))  # type: ignore[arg-type]
    if isinstance(prior, Mixture):
        parts = [_pulled_back(part, function, scale) for part in prior.components]
        return Mixture(parts, prior.weights) if all(parts) else None
    line, family = function.as_line(scale), function.scale.normal_family
    if not (line and family and type(prior) is scale.normal_family) or prior.hyperpriors:
        return None
    (intercept, slope), (centre, sd) = line, prior.parameters.values()
    return family(*(float(f"{x:.12g}") for x in ((centre - intercept) / slope, sd / abs(slope))))


def _with_replacing_belief[M: Specification](model: M, belief: Belief) -> M:
    """Return the model with this belief, and the correction that cancels the quantity's prior."""
    expression = model.names.expression(belief.quantity)
    if may_have_atoms(model, belief.quantity):
        raise NotApplicableError(
            f"{belief.quantity} can have mass on a single value, so no density can be its prior. "
            "Put the prior on a contrast, or multiply the prior by a density with with_belief."
        )
    function = _memoised(model, Monotone.of, belief.quantity)
    element = function.argument
    if expression.axes:
        model, element = _memoised(model, _with_independent_elements, function.argument)
    belief = replace(belief, correction=_correction(model, belief, function, element))
    return believing(model, (*model.beliefs, belief))


def _with_independent_elements[M: Specification](model: M, array: str) -> tuple[M, str]:
    """Return a model in which an array's elements are alike and independent, and one of them."""
    likelihood = model.likelihood
    labels = element_labels(array, model.variable(array).axes)
    if not model.names.formula(array) and (len(labels) == 1 or array in model.scalar_priors):
        return model, labels[0]
    if isinstance(likelihood, SeparableArray) and (free := likelihood.flattening_priors(array)):
        changed = {name: prior for name, prior in free.items() if model.slots.get(name) != prior}
        return with_priors(model, changed) if changed else model, labels[0]
    raise NotApplicableError(
        f"The elements of {array} are tied to each other by the model's other priors. Give a "
        f"prior to one element, as in {{{labels[0]!r}: prior}}."
    )


@quietly
def _correction(
    model: Specification, belief: Belief, function: Monotone, element: str
) -> Correction:
    """Tabulate the term of the log prior that cancels the prior that a quantity q now has.

    It is log |dq/dz| - log p(z), where z is the argument of q on its unbounded scale, and p is the
    density that the model's present priors induce on z.
    """
    induced, scale = induced_prior(model, element), function.scale
    centre, spread = induced.centre, induced.spread
    if not 0 < spread < np.inf:
        ends = [function.inverse(x) for x in belief.prior.quantile([0.16, 0.84])]
        ends = ends if np.isfinite(ends).all() else [-1.0, 1.0]
        centre, spread = sum(ends) / 2, abs(ends[1] - ends[0]) / 2
    knots = knots_about(centre, spread, scale)
    log_induced = induced.log_density(knots)
    heights = _log_slopes(function, knots, spread) - log_induced
    usable = np.isfinite(heights) & (log_induced > np.nanmax(log_induced) - _DEEPEST)
    if usable.sum() < 4:
        raise NotApplicableError(f"The prior that {belief.quantity} now has cannot be worked out.")
    # Where the table of the present prior ends, so does what is known of it.
    unknown = knots[log_induced == -np.inf]
    lower = max(induced.known[0], unknown[unknown < centre].max(initial=-np.inf))
    upper = min(induced.known[1], unknown[unknown > centre].min(initial=np.inf))
    return Correction(
        scale.linked(model, function.argument),
        tuple(knots[usable].tolist()),
        tuple(heights[usable].tolist()),
        (float(lower), float(upper)),
    )


def _log_slopes(function: Monotone, z: Array, spread: float) -> Array:
    """Return log |f'(z)| by central differences; NaN where rounding makes f look constant."""
    if line := function.as_line(Scale()):
        return np.full(z.shape, np.log(abs(line[1])))
    step = 1e-3 * min(spread, 1.0)
    above, below = function(z + step), function(z - step)
    rise = np.abs(above - below)
    return np.where(rise > 1e-10 * np.abs(above), np.log(rise / (2 * step)), np.nan)
