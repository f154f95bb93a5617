"""Bayes factors: exact where possible, else from marginal likelihoods, else as a bound."""

from __future__ import annotations

import math
from bisect import bisect_right
from contextlib import suppress

import numpy as np

from bayeskit.claims.estimate import CLOSE, Estimate
from bayeskit.claims.events import Event
from bayeskit.claims.prior_mass import prior_of
from bayeskit.errors import InferenceError, InputError, located
from bayeskit.exact import expression_prior
from bayeskit.fitting import Fit, evidence_of, has_exact_posterior, likelihood_at
from bayeskit.model import (
    Conjugate,
    Model,
    element_names,
    exact_prior,
    locate,
    require_normalised_prior,
    require_proper_prior,
    tested_priors,
)
from bayeskit.numerics import quietly
from bayeskit.posterior import Posterior, Pushforward, Range
from bayeskit.priors import Prior, Truncated
from bayeskit.sampling import Evidence, total

MAX_COUNTING_ERROR = 0.1  # relative; past it, too few draws lie on one side to count them
_HUGE = 1e300
# Jeffreys' grades, with the names that are usual today.
_STEPS = (3, 10, 30, 100)
_GRADES = ("hardly any", "moderate", "strong", "very strong", "overwhelming")


def check_testable(model: Model, null: Event) -> None:
    """Refuse a null that has no Bayes factor under this model.

    An improper prior on another parameter is allowed: it is in both hypotheses, so its constant
    cancels.
    """
    require_normalised_prior(model, "A Bayes factor", null.quantity)
    if null.is_on_array(model):
        _check_array(model, null)
    for event in null.comparisons_in(model) if null.is_on_array(model) else [null]:
        require_proper_prior(model, event.quantity, "A Bayes factor")
    if not null.is_sharp(model):
        prior_odds(model, null)
    elif _can_be_fixed(model, null):
        with located(f"Under the null {null}"):
            _with_fixed(model, null).require_proper_posterior()
    elif _stated_evidence(model, null) is None:
        _prior_density(model, null)


def _check_array(model: Model, null: Event) -> None:
    """Refuse a point null on an array, unless its elements have continuous priors of their own."""
    for known in model.known.keys() & element_names(model, null.quantity):
        raise InputError(f"{known} is known. Give it a prior, or test the other elements singly.")
    priors = tested_priors(model, null.quantity).values()
    is_continuous = priors and not any(prior.has_point_mass for prior in priors)
    if not is_continuous or isinstance(model.likelihood, Conjugate):
        raise InputError(
            f"A Bayes factor for the whole of {null.quantity} needs parameters with a "
            "continuous prior that can all be held at one value, such as a regression's term. For "
            "group effects, test whether their sd is small. Otherwise, name one element."
        )


def _can_be_fixed(model: Model, null: Event) -> bool:
    """Whether the null is best fitted as a model of its own, with its quantity held at the point.

    That would cut one element off from the others if they share a hyperprior.
    """
    if null.quantity in model.unknowns or null.is_on_array(model):
        return True
    priors = tested_priors(model, null.quantity).values()
    is_independent = any(not prior.hyperpriors for prior in priors)
    return is_independent and null.quantity in model.swappable and not has_exact_posterior(model)


def _with_fixed(model: Model, null: Event) -> Model:
    return model.with_priors(**{null.quantity: null.lower})


def _stated_evidence(model: Model, null: Event) -> float | None:
    """Return the null's log evidence, if the likelihood has a formula for it."""
    likelihood = model.likelihood
    if not isinstance(likelihood, Conjugate) or model.beliefs:
        return None
    return likelihood.null_log_evidence(null.quantity, null.lower)


def bayes_factor(fit: Fit, null: Event) -> Estimate:
    """Return BF10: how many times better the alternative predicted the data than the null did."""
    # Saved fits store this key, so it includes which bounds are closed only where that matters.
    ties = null.closed if any(null.closed) and null.may_tie(fit.model) else ()
    key = ("bf10", null.quantity, null.lower, null.upper, *ties)
    if key not in fit.memo:
        null.check(fit.model)
        check_testable(fit.model, null)
        against = _against_point if null.is_sharp(fit.model) else _against_interval
        log, error, bound = against(fit, null)
        if abs(log) > math.log(_HUGE):
            bound = int(np.sign(log))
            log, error = bound * math.log(_HUGE), 0.0
        fit.memo[key] = Estimate(math.exp(log), math.exp(log) * error, bound)
    return fit.memo[key]


def prior_odds(model: Model, null: Event) -> Estimate:
    """Return the prior log odds against an interval."""
    odds = _log_odds(prior_of(model, null.quantity), null)
    if odds.bound or math.isinf(odds.value):
        side = "outside" if odds.value < 0 else "to"
        raise InputError(
            f"The prior gives no measurable probability {side} {null}, so there are not two "
            "hypotheses to compare. Choose a prior that allows both."
        )
    return odds


@quietly
def _log_odds(distribution: Posterior, null: Event) -> Estimate:
    """Return the log odds against an interval, or a bound if too few draws lie on one side.

    The two sides are measured separately, because 1 - p loses the digits of a small probability.
    """
    within, error, _ = null.probability(distribution)
    beyond = sum(map(distribution.source.mass, null.range.complement))
    # A mass that has underflowed gives no odds.
    within, beyond = (mass if mass >= np.finfo(float).tiny else 0.0 for mass in (within, beyond))
    if error <= MAX_COUNTING_ERROR * within * beyond:
        return Estimate(float(np.log(beyond) - np.log(within)), error and error / within / beyond)
    side, most = 1 if within < beyond else -1, min(within, beyond) + CLOSE * error
    return Estimate(side * math.log(max(1 - most, 1e-3) / most), 0.0, side)


def _against_interval(fit: Fit, null: Event) -> Estimate:
    """Return log BF10 for a null that has prior mass: the posterior log odds less the prior's."""
    before = prior_odds(fit.model, null)
    after = _log_odds(null.posterior(fit, exactly=True), null)
    if after.bound and null.quantity in fit.model.point_masses:
        if null.point:
            with suppress(InferenceError):
                return _against_point_mass(fit, null)
    elif after.bound and null.quantity in fit.model.unknowns:
        with suppress(InferenceError):  # the bound still stands
            after = _odds_from_evidence(fit, null, after.bound)
    return Estimate(after.value - before.value, math.hypot(after.error, before.error), after.bound)


def _against_point_mass(fit: Fit, null: Event) -> Estimate:
    """Return log BF10 from the evidence of the model's branches off the point and on it."""
    sides: tuple[list[Evidence], list[Evidence]] = [], []
    for weight, model, _ in fit.model.branches:
        log, error = _evidence(model, fit)
        on_point = model.known.get(null.quantity) == null.lower
        sides[on_point].append(Evidence(log + math.log(weight), error))
    off, on = map(total, sides)
    log_factor = off.log - on.log - prior_odds(fit.model, null).value
    return Estimate(log_factor, math.hypot(off.error, on.error))


def _odds_from_evidence(fit: Fit, null: Event, side: int) -> Estimate:
    """Return the posterior log odds against an interval, where few draws lie on one side.

    The model is refitted with its prior truncated to that side, whose probability is then its share
    of the marginal likelihood.
    """
    name, parts = null.quantity, []
    prior, marginal_prior = fit.model.unknowns[name], prior_of(fit.model, name).source
    for lower, upper, *_ in [null.range] if side > 0 else null.range.complement:
        possible = lower < upper and prior.mass(lower, upper) > 0
        if possible and (mass := marginal_prior.mass(Range(lower, upper))) > 0:
            part = _evidence(fit.model.with_priors(**{name: Truncated(prior, lower, upper)}), fit)
            parts.append(Evidence(part.log + math.log(mass), part.error))
    rare, whole = total(parts), fit.evidence
    log_share = rare.log - whole.log
    odds = math.log(-math.expm1(log_share)) - log_share
    return Estimate(side * odds, math.hypot(rare.error, whole.error))


@quietly
def _against_point(fit: Fit, null: Event) -> Estimate:
    """Return log BF10 for a point null, by refitting with the unknown fixed at that point."""
    name, model = null.quantity, fit.model
    if _can_be_fixed(model, null):
        whole, fixed = fit.evidence, _evidence(_with_fixed(model, null), fit)
        return Estimate(whole.log - fixed.log, math.hypot(whole.error, fixed.error))
    if (stated := _stated_evidence(model, null)) is not None:
        return Estimate(fit.evidence.log - stated)
    # A derived quantity cannot be fixed, so use the Savage-Dickey ratio of exact densities.
    posterior = fit.exact_posterior(name)
    if not posterior:
        raise InferenceError(
            f"The exact posterior is needed to test {null}, and this fit has none."
        )
    return Estimate(float(np.log(_prior_density(model, null)) - np.log(posterior.pdf(null.lower))))


def _prior_density(model: Model, null: Event) -> float:
    """Return the exact prior density at a point null, refusing one that is not continuous there."""
    advice = f"Test a small interval instead, as in 'low < {null.quantity} < high'."
    prior = _exact_prior(model, null.quantity)
    if prior is None or not has_exact_posterior(model):
        raise InputError(f"The model cannot be refitted with {null} held fixed. {advice}")
    step = 1e-7 * float(np.ptp(prior.quantile(np.array([0.25, 0.75]))))
    densities = prior.pdf(null.lower + step * np.array([0, -1, 1, -100, 100]))
    if not np.ptp(densities) < 1e-3 * densities[0] < np.inf:
        raise InputError(f"The prior has a spike, a jump or no density at {null}. {advice}")
    return float(densities[0])


def _exact_prior(model: Model, quantity: str) -> Prior | Pushforward | None:
    if model.names.formula(locate(model, quantity)[0]):
        return expression_prior(model, quantity)
    return None if quantity in model.unknowns else exact_prior(model, quantity)


def _evidence(model: Model, like: Fit) -> Evidence:
    """Return the evidence of a part of a fit's model, sampled if need be as that fit was."""
    if not model.size:
        return likelihood_at(like.model, model.known)
    return evidence_of(model, like.seed, like.shape[1])


def evidence_in_words(bf10: Estimate, null: str) -> str:
    """Describe a Bayes factor against the null, as in "strong evidence against the null"."""
    against = bf10.value >= 1
    size = bf10 if against else bf10.reciprocal()
    grade = bisect_right(_STEPS, size.value)
    side = f"{'against' if against else 'for'} {null}"
    if size.bound < 0 or (size.bound and not grade):
        return "evidence of unknown strength"
    if not grade:
        return f"{_GRADES[0]} evidence either way"
    floor = "at least " if size.bound and grade < len(_STEPS) else ""
    return f"{floor}{_GRADES[grade]} evidence {side}"


def from_even_odds(bf10: Estimate) -> Estimate:
    """Return the null's posterior probability, if its prior probability is a half."""
    chance = 1 / (1 + bf10.value)
    return Estimate(chance, bf10.error * chance**2, -bf10.bound)
