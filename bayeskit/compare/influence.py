"""Which priors can affect a claim at all, and which of them influence it noticeably."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
from scipy.special import ndtri

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import CLOSE
from bayeskit.compare.movement import shared_quantities
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import Model
from bayeskit.model import draws as at_draws
from bayeskit.model.lookup import locate
from bayeskit.model.parts import (
    Separable,
)
from bayeskit.model.scales import SD_LEVELS
from bayeskit.numerics import Array, normal_scores, quietly
from bayeskit.posterior.draws import effective_size

_LEAST_CHANGE = 0.2  # in posterior spreads: the least change in a centre or a width that counts
_NEAR = 0.5  # in posterior spreads: the most that smaller changes in both can add up to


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
        if abs(margin(part, part.evaluate(fit).value)) <= _NEAR * unit:
            return True
    return False


def margin(claim: Claim, value: float) -> float:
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
