"""The prior for a new trial's arm, from the same arm of earlier trials."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from bayeskit import arguments
from bayeskit.errors import InferenceError, InputError
from bayeskit.exact import Exact
from bayeskit.formatting import counted
from bayeskit.model import Model, require_model, require_no_beliefs, require_no_point_mass
from bayeskit.numerics import POSITIVE, REAL, UNIT, within
from bayeskit.posterior import close_mixture
from bayeskit.priors import Beta, Gamma, Mixture, Normal, Origin, Prior, spell, with_origin

_VAGUE_WIDTHS = 10  # the vague sd, in sds of the borrowed prior, if one observation's is unknown


@dataclass(frozen=True, repr=False, init=False)
class Historical(Mixture):
    """A meta-analytic-predictive prior, from `historical_prior`. Its last component is vague."""

    hierarchy: Model
    borrowed: Mixture  # before the vague component is added
    robust: float
    sigma: float | None  # of one observation, as it was stated
    noise: float | None = field(compare=False)  # that sd, in the model given this prior
    # The borrowed part under each setting tried so far. Copies share it, as a sweep repeats them.
    variants: dict[Model, Mixture] = field(compare=False)

    def __init__(
        self,
        hierarchy: Model,
        borrowed: Mixture,
        robust: float,
        sigma: float | None = None,
        noise: float | None = None,
        variants: dict[Model, Mixture] | None = None,
    ) -> None:
        vars(self).update(hierarchy=hierarchy, borrowed=borrowed, robust=robust)
        vars(self).update(sigma=sigma, noise=noise, variants=variants or {hierarchy: borrowed})
        weights = [(1 - robust) * weight for weight in borrowed.weights]
        super().__init__([*borrowed.components, self._vague()], [*weights, robust])
        object.__setattr__(self, "origin", borrowed.origin)

    def _vague(self) -> Prior:
        if within(self.borrowed.support, UNIT):
            return Beta(1, 1)
        low, median, high = self.borrowed.quantile([0.16, 0.5, 0.84])
        if self.borrowed.support == POSITIVE:  # worth half an event, as Jeffreys' prior is
            return Gamma(0.5, Gamma(0.5, 1).median() / median)
        return Normal(median, self.sigma or self.noise or _VAGUE_WIDTHS * (high - low) / 2)

    def __repr__(self) -> str:
        trials = counted(self.hierarchy.likelihood.sample_size, "trial")
        settings = (f"{name}={spell(value)}" for name, value in self.settings.items())
        return f"Historical({', '.join([trials, *settings])})"

    @property
    def settings(self) -> Mapping[str, Prior | float]:
        return {**self.hierarchy.slots, "robust": self.robust}

    def with_setting(self, name: str, value: object) -> Historical:
        hierarchy, robust, variants = self.hierarchy, self.robust, self.variants
        if name == "robust":
            robust = arguments.probability("robust", value, ends=True)
        elif (hierarchy := hierarchy.with_priors(**{name: value})) not in variants:
            variants[hierarchy] = _borrowed(hierarchy)
        return Historical(hierarchy, variants[hierarchy], robust, self.sigma, self.noise, variants)

    def for_noise(self, sd: float | None) -> Historical:
        if sd == self.noise:
            return self
        return Historical(self.hierarchy, self.borrowed, self.robust, self.sigma, sd, self.variants)


def historical_prior(
    hierarchy: Model, robust: float = 0.2, sigma: float | None = None
) -> Historical:
    """Return the meta-analytic-predictive prior for a new group, given a hierarchy's data.

    It remembers its source. On ``control`` it adds the names ``control_mu``, ``control_tau`` and
    ``control_robust`` to `Model.with_priors`, `sweep` and the automatic alternatives.

    Parameters
    ----------
    hierarchy
        The earlier trials, from `hierarchical_binomial` for proportions, `hierarchical_poisson`
        for rates of events, or `hierarchical_normal` for means.
    robust
        The share of a vague component, which lets new data overrule the earlier trials. For a
        proportion it is Beta(1, 1), for a rate a Gamma that is worth half an event, and for a mean
        a normal that is worth one observation.
    sigma
        For a mean, the standard deviation of one observation. It defaults to that of the model
        that is given the prior.

    Examples
    --------
    >>> earlier = bk.hierarchical_binomial([23, 12, 19, 9], [107, 44, 51, 39])
    >>> bk.historical_prior(earlier)
    Historical(4 trials, mu=Normal(0, 2), tau=HalfNormal(1), robust=0.2)
    """
    if not require_model(hierarchy).groups:
        raise InputError(
            f"A historical prior needs a hierarchy of earlier trials, not {hierarchy.factory}. "
            "Use bk.hierarchical_binomial for proportions, bk.hierarchical_poisson for rates of "
            "events, or bk.hierarchical_normal for means."
        )
    share = arguments.probability("robust", robust, ends=True)
    if sigma is not None:
        if hierarchy.variable("theta_new").range != REAL:
            raise InputError(f"sigma={sigma} is only for means, and these are rates. Leave it out.")
        sigma = arguments.positive("sigma", sigma)
    return Historical(hierarchy, _borrowed(hierarchy), share, sigma)


def _borrowed(hierarchy: Model) -> Mixture:
    """Approximate a new group's predictive distribution by a conjugate mixture."""
    require_no_beliefs(hierarchy, "A historical prior")
    hierarchy.require_proper_posterior()
    require_no_point_mass(hierarchy, "A historical prior")
    if not (exact := Exact.of(hierarchy)):
        raise InputError(
            "A historical prior needs a hierarchy with at most two unknowns. Give the parameters "
            "of its priors as numbers."
        )
    if (new := exact.posterior("theta_new")) is None:
        raise InferenceError(
            "The distribution of a new group could not be computed. Give the spread between "
            "groups a prior with lighter tails, such as a HalfNormal."
        )
    mixture, misfit = close_mixture(new)
    note = f"Its probabilities differ from the exact ones by at most {misfit:.1g}."
    return with_origin(mixture, Origin(("Predicted from earlier trials",), misfit, note))


def historical_priors(model: Model) -> dict[str, Historical]:
    return {name: prior for name, prior in model.priors.items() if isinstance(prior, Historical)}


def other_borrowing(
    historical: Mapping[str, Historical],
) -> dict[str, tuple[dict[str, float], str]]:
    """Return other weights for each historical prior's vague part, by name, each with a reason."""
    reasons = {
        0.0: "Full borrowing: this trial is surely like the earlier ones.",
        0.5: "An even chance that this trial is unlike the earlier ones.",
        1.0: "No borrowing: the earlier trials say nothing of this one.",
    }
    return {
        f"{holder}_robust: {weight:g}": ({f"{holder}_robust": weight}, why)
        for holder, prior in historical.items()
        for weight, why in reasons.items()
        if weight != prior.robust
    }
