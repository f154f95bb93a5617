"""What each prior does to a claim: whether it can reach it, moves it, or is an assumption.

An assumption is a prior that the data cannot inform, such as a bias term's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from scipy.special import ndtri

from bayeskit.claims import CLOSE, Claim
from bayeskit.compare.candidates import VariedPrior, has_quantiles
from bayeskit.compare.comparison import Comparison
from bayeskit.compare.movement import shared_quantities
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import SD_LEVELS, Grouped, Model, Separable, locate
from bayeskit.model import draws as at_draws
from bayeskit.numerics import Array, normal_scores, quietly
from bayeskit.posterior import effective_size
from bayeskit.robustness import BASELINE, Alternative

_LEAST_CHANGE = 0.2  # in posterior spreads: the least change in a centre or a width that counts
_NEAR = 0.5  # in posterior spreads: the most that smaller changes in both can add up to
_STEP = 1e-3  # of a finite difference, in posterior sds
_ROUNDING = 1e-4  # the share of a gradient that may be numerical error
_MOST_NUMBERS = 2e7  # in the table of slopes
_FACTORS, _REFINEMENTS = (2, 8, 32, 128), 2  # of the search for a tipping width


def relevant_priors(model: Model, claim: Claim | None) -> list[str]:
    """Return the priors that can affect the claim or, without one, any shared quantity."""
    likelihood, structure = model.likelihood, model.structure
    dependent = likelihood.dependent_priors
    names = [*model.unknowns, *model.joint_priors]
    names = [name for name in names if not model.variable(name).group_level] + dependent
    if claim is None:
        return [name for name in names if structure.reaches(model.holder(name), [])]
    texts = [event.quantity for event in claim.comparisons(model)]
    texts += [belief.quantity for belief in model.beliefs]
    sources = {model.holder(name) for text in texts for name in model.names.sources(text)}
    if structure.scopes:
        tied = structure.tied_to(*sources)
        return [name for name in names if structure.scope(model.holder(name)) & tied]
    if isinstance(likelihood, Separable) and sources <= likelihood.parameters.keys():
        return [name for name in names if model.holder(name) in sources]
    return names


def influential_priors(fit: Fit, claim: Claim | None, names: Collection[str]) -> list[str]:
    """Return those priors whose removal would move the centre or width of a claim's quantity.

    If a prior p is raised to a power a, then d E[f] / da = Cov(f, log p) under the posterior.
    """
    if not names:
        return []
    fit, features = fit.seedless, []
    for quantity in _quantities_of_interest(fit.model, claim):
        with suppress(InputError):  # it may be known, or defined only within a joint event
            chains = fit.quantities.chains(*locate(fit.model, quantity))
            scores = normal_scores(chains)
            features += [scores, scores**2 / 2]
    return [
        name
        for name, log_density in _log_densities(fit, names)
        if any(
            _covary_clearly(feature, log_density, fit.model.variable(name).size)
            for feature in features
        )
    ]


def moves(before: Fit, after: Fit, claim: Claim | None) -> bool:
    """Return whether the centre or width of a claim's quantity differs between two fits."""
    for quantity in _quantities_of_interest(before.model, claim):
        with suppress(InputError):
            (low, centre, high), new = (
                f.best(quantity).quantile(SD_LEVELS) for f in (before, after)
            )
            changes = abs(new[1] - centre), abs(new[2] - new[0] - (high - low)) / 2
            if max(changes) > _LEAST_CHANGE * (high - low) / 2:
                return True
    return False


def is_near_threshold(fit: Fit, claim: Claim) -> bool:
    """Return whether a change too small for the two checks above could flip the claim."""
    for part in claim.parts:
        if part.is_bayes_factor:
            return True
        unit = fit.best(part.event.quantity).spread() if part.measure == "E" else 1.0
        if abs(_margin(part, part.evaluate(fit).value)) <= _NEAR * unit:
            return True
    return False


def _margin(claim: Claim, value: float) -> float:
    """Return how far a value lies above the claim's threshold; for a probability, as a z-score."""
    pair = np.array([value, claim.threshold])
    first, second = ndtri(np.clip(pair, 1e-4, 1 - 1e-4)) if claim.is_probability else pair
    return float(first - second)


def _quantities_of_interest(model: Model, claim: Claim | None) -> list[str]:
    return [e.quantity for e in claim.comparisons(model)] if claim else shared_quantities(model)


def _log_densities(fit: Fit, names: Collection[str]) -> Iterator[tuple[str, Array]]:
    model = fit.model
    for name, terms in at_draws.log_priors(model, fit.sample.points).items():
        if name in names:
            yield name, terms.reshape(*fit.shape, -1).sum(-1)
    if latent := [name for name in names if name in model.latent]:
        sums = at_draws.log_terms(model, latent, fit.quantities.draws, summed=True)
        yield from zip(latent, sums, strict=True)


@quietly
def _covary_clearly(feature: Array, log_density: Array, elements: int) -> bool:
    """Return whether a feature covaries with a prior's log density beyond noise and the limit.

    The derivative understates the effect of removing the prior, so the limit is scaled by the share
    of the posterior's precision that would remain.
    """
    products = (feature - feature.mean()) * (log_density - log_density.mean())
    remaining = max(1 - np.sqrt(2 * log_density.var() / elements), 0.1)  # were both normal
    noise = CLOSE * products.std() / effective_size(products) ** 0.5
    return bool(abs(products.mean()) > max(_LEAST_CHANGE * remaining, noise))


# Assumptions.


def assumptions_among(fit: Fit, priors: Sequence[VariedPrior]) -> list[VariedPrior]:
    """Return the priors that no amount of such data could inform.

    The posterior of each is about as wide as its prior, and the other unknowns can undo whatever it
    does to the likelihood. A prior that merely outweighs the data is no assumption.
    """
    model = fit.model
    if isinstance(model.likelihood, Separable | Grouped) or model.size < 2 or model.point_masses:
        return []
    if unmoved := [prior.name for prior in priors if _is_unmoved(prior)]:
        with suppress(InputError):
            confounded = _confounded(fit, unmoved)
            return [prior for prior in priors if prior.name in confounded]
    return []


def _is_unmoved(varied: VariedPrior) -> bool:
    """Return whether a prior could be an assumption, and its posterior is about as wide."""
    prior, is_exempt = varied.prior, varied.is_claimed or varied.is_historical or varied.is_group_sd
    if is_exempt or not (prior and has_quantiles(prior)):
        return False
    before, after = np.ptp(prior.quantile(SD_LEVELS)), varied.posterior[3] - varied.posterior[1]
    return bool(after.min() > before / 2)


def _confounded(fit: Fit, names: Collection[str]) -> list[str]:
    """Return those unknowns whose likelihood gradients lie in the span of the others'."""
    slopes = _likelihood_gradients(fit)
    if not slopes.keys() >= set(names):
        return []
    others = [slopes[name] for name in slopes if name not in names]
    basis = np.hstack([np.zeros((len(next(iter(slopes.values()))), 1)), *others])
    basis /= np.maximum(np.linalg.norm(basis, axis=0), 1e-300)

    def is_spanned(columns: Array) -> bool:
        residuals = columns - basis @ np.linalg.lstsq(basis, columns, rcond=_ROUNDING / 100)[0]
        return bool(
            (np.linalg.norm(residuals, axis=0) <= _ROUNDING * np.linalg.norm(columns, axis=0)).all()
        )

    return [name for name in names if is_spanned(slopes[name])]


@quietly
def _likelihood_gradients(fit: Fit) -> dict[str, Array]:
    """Return each unknown's effect on each term of the likelihood, a column for each element.

    The groups of a hierarchy count as data here, since they inform the unknowns above them.
    """
    model, draws = fit.model, fit.seedless.quantities.draws
    moved = [name for name in (*model.unknowns, *model.joint_priors) if name in draws]
    potentials = at_draws.likelihood_potentials(model)
    terms = [*model.likelihood.observed, *potentials]
    terms += [name for name in model.latent if name not in model.joint_priors]
    if not terms or model.size * model.likelihood.sample_size > _MOST_NUMBERS:
        return {}

    def slopes_at(index: int, name: str) -> Array:
        size = model.variable(name).size
        rows = {key: np.repeat(x[:1, index], 2 * size, 0) for key, x in draws.items()}
        steps = _STEP * np.diag(np.atleast_1d(draws[name].std((0, 1))))
        rows[name] = rows[name] + np.vstack([steps, -steps]).reshape(rows[name].shape)
        logs = np.hstack([x.reshape(2 * size, -1) for x in at_draws.log_terms(model, terms, rows)])
        return (logs[:size] - logs[size:]).T

    found = {name: slopes_at(0, name) for name in moved}
    # A term that sums over many observations shows what they tell apart only from draw to draw.
    count = sum(np.size(observed.values) for observed in model.likelihood.observed.values())
    if potentials or len(found[moved[0]]) < count:
        indices = np.linspace(0, fit.shape[1] - 1, min(model.size + 5, 50)).astype(int)
        found = {name: np.vstack([slopes_at(index, name) for index in indices]) for name in moved}
    return found if all(np.isfinite(slopes).all() for slopes in found.values()) else {}


def tipping_prior(comparison: Comparison, assumption: VariedPrior) -> str:
    """Return, as text, the assumption at the width that turns the claim; "" if none is found."""
    name = assumption.name
    fitted = {1: BASELINE, 0.5: f"{name}: tighter", 2: f"{name}: wider"}

    @cache
    def value_at(factor: float) -> float:
        estimate = comparison.estimates.get(fitted.get(factor, ""))
        if factor not in fitted:
            with suppress(InputError):
                model = comparison.model.with_priors(**{name: assumption.widened(factor)})
                comparison.run({name: Alternative(model, (name,))})
                estimate = comparison.estimates.get(name)
                comparison.forget(name)
        return estimate.value if estimate else math.nan

    factor = comparison.claim and _tipping_factor(comparison.claim, value_at)
    return str(assumption.widened(factor)) if factor else ""


def _tipping_factor(claim: Claim, value_at: Callable[[float], float]) -> float | None:
    """Return the factor on a prior's width at which the claim turns, if there is one in reach.

    ``value_at`` gives the claim's value for a factor, or NaN if no fit could be made.
    """
    holds = claim.met_by(value_at(1))

    def flips(factor: float) -> bool:
        return not np.isnan(value := value_at(factor)) and claim.met_by(value) != holds

    is_wider = flips(2) or (holds and not flips(0.5))
    near = 1.0
    for far in _FACTORS if is_wider else np.reciprocal(_FACTORS, dtype=float).tolist():
        if flips(far):
            break
        if np.isnan(value_at(near := far)):
            return None
    else:
        return None
    for step in range(_REFINEMENTS + 1):
        # Under a wide normal bias, a z-score is linear in the reciprocal of the width.
        first, second = (_margin(claim, value_at(factor)) for factor in (near, far))
        share = first / (first - second) if first != second else 0.5
        factor = 1 / ((1 - share) / near + share / far)
        if step == _REFINEMENTS or np.isnan(value_at(factor)):
            break
        near, far = (near, factor) if flips(factor) else (factor, far)
    return factor
