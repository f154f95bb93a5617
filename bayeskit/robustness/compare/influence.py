"""Which priors can reach a claim, and which of them it leans on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import CLOSE
from bayeskit.errors import InputError
from bayeskit.inference import Fit
from bayeskit.inference.quantities import locate
from bayeskit.model import Model
from bayeskit.model import draws as at_draws
from bayeskit.model.protocols import HasDependentPriors, Separable
from bayeskit.numerics import Array, normal_scores, quietly
from bayeskit.posterior.draws import effective_size

_LEAST_CHANGE = 0.2  # in a median, in spreads, or in a log width, were a prior taken away


def reaching(model: Model, claim: Claim | None) -> list[str]:
    """The names whose priors can move the claim or, without one, any shared quantity."""
    likelihood, structure = model.likelihood, model.structure
    dependent = likelihood.dependent_priors if isinstance(likelihood, HasDependentPriors) else []
    names = [*model.unknowns, *model.joint_priors]
    names = [name for name in names if not model.variable(name).group_level] + dependent
    if claim is None:
        return [name for name in names if structure.reaches(model.holder(name), [])]
    texts = [own.quantity for own in claim.comparisons(model)]
    texts += [belief.quantity for belief in model.beliefs]
    sources = {model.holder(name) for text in texts for name in model.names.sources(text)}
    if structure.scopes:
        tied = structure.tied_to(*sources)
        return [name for name in names if structure.scope(model.holder(name)) & tied]
    if isinstance(likelihood, Separable) and sources <= likelihood.parameters.keys():
        return [name for name in names if model.holder(name) in sources]
    return names


def leaned_on(fit: Fit, claim: Claim, names: Collection[str]) -> list[str]:
    """Those of these priors whose weight clearly moves the centre or width of a claim's quantity.

    The derivative of a posterior mean in a prior's power is a covariance with its log density.
    """
    if not names:
        return []
    fit, features = fit.seedless, []
    for event in claim.comparisons(fit.model):
        with suppress(InputError):  # it may be known, or defined only within a joint event
            chains = fit.quantities.chains(*locate(fit.model, event.quantity))
            scores = normal_scores(chains)
            features += [scores, scores**2 / 2]
    return [
        name
        for name, log_density in _log_densities(fit, names)
        if any(_covary(feature, log_density, fit.model.variable(name).size) for feature in features)
    ]


def _log_densities(fit: Fit, names: Collection[str]) -> Iterator[tuple[str, Array]]:
    model = fit.model
    for name, terms in at_draws.log_priors(model, fit.sample.points).items():
        if name in names:
            yield name, terms.reshape(*fit.shape, -1).sum(-1)
    if latent := [name for name in names if name in model.latent]:
        sums = at_draws.log_terms(model, latent, fit.quantities.draws, summed=True)
        yield from zip(latent, sums, strict=True)


@quietly
def _covary(feature: Array, log_density: Array, elements: int) -> bool:
    """The derivative understates a prior's removal, by the share of the precision that is left."""
    products = (feature - feature.mean()) * (log_density - log_density.mean())
    remaining = max(1 - np.sqrt(2 * log_density.var() / elements), 0.1)  # were both normal
    noise = CLOSE * products.std() / effective_size(products) ** 0.5
    return bool(abs(products.mean()) > max(_LEAST_CHANGE * remaining, noise))
