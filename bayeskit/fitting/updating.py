"""One quantity's prior, likelihood and posterior, side by side."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeskit.description import LIKELIHOOD
from bayeskit.exact import Exact, Independent
from bayeskit.fitting.result import Fit
from bayeskit.model import Model, tail_index, unknown_behind
from bayeskit.numerics import Array, Interval, PrecisePoint, quietly
from bayeskit.posterior import Posterior
from bayeskit.priors import Prior


@dataclass(frozen=True)
class Updating:
    """What the data do to the prior of one quantity."""

    name: str
    prior: Prior
    support: Interval
    posterior: Posterior | None  # None before the model is fitted
    alone: Model | None  # the model of this unknown alone, if its likelihood has no other
    rest_of_prior: str  # names any belief or Potential that also multiplies the prior

    @staticmethod
    def of(model: Model, name: str, fit: Fit | None = None) -> Updating | None:
        """Return None for a quantity that was given no prior."""
        if unknown := unknown_behind(model, name):
            prior = model.normalised_priors.get(unknown, model.unknowns[unknown])
            support, rest = model.support(unknown), _rest_of_prior(model, unknown)
            alone = _alone(model, name, fit.exact if fit else Exact.of(model))
        elif name in (derived := derived_priors(model)):
            prior, support, rest, alone = derived[name], derived[name].support, "", None
        else:
            return None
        return Updating(name, prior, support, fit.best(name) if fit else None, alone, rest)

    @quietly
    def likelihood(self, x: Array) -> Array | None:
        """Return the likelihood at ``x`` up to a constant, or None if it is not known.

        With other unknowns to integrate out, it is the posterior over the prior, and NaN where
        the draws are too few.
        """
        if self.alone:
            logs = self.alone.log_likelihood({self.name: PrecisePoint.at(x)}) + 0 * x
            return np.exp(logs - logs.max())
        if not self.posterior or self.rest_of_prior:
            return None
        low, high = self.posterior.interval(0.98)
        ratio = self.posterior.pdf(x) / self.prior_density(x)
        return np.where((low <= x) & (x <= high), ratio, np.nan)

    def prior_density(self, x: Array) -> Array:
        """Return the prior's density, apart from any point masses."""
        if not self.prior.has_point_mass:
            return self.prior.pdf(x) + 0 * x
        before = Posterior.from_prior(self.prior)
        return 0 * x if before.discrete else before.pdf(x)

    def normalised_likelihood(self) -> Posterior | None:
        """Return the posterior under a flat prior, if it is proper and the unknown is alone."""
        if not (self.alone and self.alone.likelihood.sample_size):
            return None
        flat = self.alone.with_priors(**{self.name: "flat"})
        is_proper = (
            min(tail_index(flat, self.name, end) for end in flat.variable(self.name).range) > 0
        )
        exact = Exact.of(flat) if is_proper else None
        return Posterior.from_prior(exact.posterior(self.name)) if exact else None


def derived_priors(model: Model) -> dict[str, Prior]:
    """Return the prior that a derived quantity was given last, which no later one has altered."""
    last = [belief for belief in model.beliefs[-1:] if belief.correction]
    return {b.quantity: b.prior for b in last if not model.names.expression(b.quantity).axes}


def _alone(model: Model, name: str, exact: Exact | None) -> Model | None:
    if list(model.priors) == [name] and model.tractable:
        return replace(model, beliefs=())  # hyperpriors do not touch the likelihood
    if exact and isinstance(exact.unknowns, Independent):
        return exact.unknowns.marginals[name].model
    return None


def _rest_of_prior(model: Model, unknown: str) -> str:
    """Name any belief or Potential that also multiplies this unknown's prior; else return "".

    If there is one, the posterior divided by the prior is not the likelihood.
    """
    if model.beliefs and model.folded.rest:
        replaced = [belief.quantity for belief in model.beliefs if belief.correction]
        return f"that on {replaced[-1]}" if replaced else "the belief"
    roles = model.structure.potentials
    touching = model.structure.touching([model.holder(unknown)])
    return "the Potential" if any(roles[name] != LIKELIHOOD for name in touching) else ""
