"""Each prior that the automatic search varies, and the candidates that could stand in for it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayeskit import priors
from bayeskit.claims import Claim
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import SD_LEVELS, Conjugate, Grouped, Model, Scale, argument_of, locate
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Interval, quietly, significant, within
from bayeskit.planning import Historical, historical_priors, other_borrowing
from bayeskit.priors import LOCATION, Family, JointPrior, Point, Prior, split, vague_joint

VAGUE = 10  # a vague prior's scale, over the distance from 0 to the far end of the posterior
_MANY_GROUPS = 5  # with fewer, a flat prior leaves their spread far too large (Gelman, 2006)
_DIFFUSE = 2.5  # a wider log or logit states no belief, as in Beta(0.5, 0.5) or Gamma(0.01, 0.01)
_FARTHEST = math.log(10)  # a shift multiplies a scale or the odds by at most ten
POINTS = np.array([0.025, *SD_LEVELS, 0.975])  # the quantiles that sum up a posterior
_LEVELS = np.array([0.001, *POINTS, 0.999])
_FLAT = "Every value is equally plausible."


class Candidate(NamedTuple):
    """One prior to try, with its label and the reason for trying it."""

    label: str
    make: Callable[[], object]  # builds the prior, or raises InputError if it does not exist
    why: str


@dataclass(frozen=True, eq=False)
class VariedPrior:
    """One prior of the baseline. Its methods yield candidates, scaled by the baseline's fit."""

    fit: Fit
    name: str
    thresholds: Sequence[float]  # that the claim compares it with
    is_claimed: bool  # whether it is on a quantity that the claim names, or on that one's array
    is_on_effect: bool  # whether that quantity has views
    is_tested: bool  # whether a Bayes factor tests it

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def prior(self) -> Prior | None:
        """The baseline's prior, or None if it depends on other unknowns in a PyMC model."""
        return prior_of(self.model, self.name)

    @property
    def array(self) -> str:
        """The array that it is an element of, or else its name."""
        return _array_of(self.model, self.name)

    @property
    def is_historical(self) -> bool:
        return self.name in historical_priors(self.model)

    @property
    def is_improper(self) -> bool:
        return self.prior is not None and not self.prior.proper

    @cached_property
    def limits(self) -> Interval:
        """The unknown's range. A hyperparameter's is inferred from its prior's support."""
        if self.name in self.model.variables or not self.prior:
            return self.model.variable(self.name).range
        return Scale.over(self.prior.support).range

    @cached_property
    def posterior(self) -> Array:
        return posterior_points(self.fit, self.name)

    @property
    def reach(self) -> float:
        """How far from 0 the posterior extends."""
        return float(np.abs(self.posterior).max())

    @cached_property
    def width(self) -> float:
        """The scale of the normal or half-normal as wide as the baseline, or 0 if none is."""
        return width_of(self.prior, self.limits[0] >= 0) if self.prior else 0.0

    @property
    def is_group_sd(self) -> bool:
        """Whether it is a standard deviation between groups."""
        return self.model.variable(self.name).group_scale

    @cached_property
    def has_few_groups(self) -> bool:
        """Whether it is the spread of too few groups for the data to bound it."""
        variable = self.model.variable(self.name)
        groups = self.model.likelihood
        count = variable.group_count or (
            len(groups.estimates) if isinstance(groups, Grouped) else 0
        )
        return self.is_group_sd and 0 < count < _MANY_GROUPS

    # Weak priors.

    @property
    def first_width(self) -> float:
        """The scale of the first weakened prior to try, which is never below the baseline's."""
        if not self.has_few_groups:
            return max(VAGUE * self.reach, self.width)
        groups = self.model.likelihood
        scatter = np.nanstd(groups.group_curves[0]) if isinstance(groups, Grouped) else 0.0
        return max(2 * self.width, float(scatter), float(self.posterior[2].max()))

    @cached_property
    @quietly
    def is_vague(self) -> bool:
        """Whether the baseline is already far wider than the posterior, and level across it."""
        if self.width < VAGUE * self.reach or within(self.limits, UNIT):
            return False
        if not (self.prior and has_quantiles(self.prior)):
            return isinstance(self.prior, priors.ZeroSumNormal)
        is_cut = not within(self.limits, self.prior.support) or self.prior.has_point_mass
        return not is_cut and bool(np.ptp(self.prior.logpdf(self.posterior)) < 0.05)

    @cached_property
    def is_weakest(self) -> bool:
        """Whether the baseline is already the weakest prior that the model accepts."""
        model, name = self.model, self.name
        for candidate in self.weakest(self.first_width):
            with suppress(InputError):
                return has_same_prior(model, model.with_priors(**{name: candidate.make()}), name)
        return False

    def weakest(self, width: float, is_vague: bool = True) -> Iterator[Candidate]:
        """Yield weak priors in order of preference. The first that the model takes is the one.

        ``is_vague`` says whether the likelihood dominates a prior of this width.
        """
        (lower, upper), prior = self.limits, self.prior
        (width,) = significant([1.05 * width if width < 1.05 * self.width else width], 2)
        label, why = "vague", "So wide that the data decide."
        if not is_vague or self.has_few_groups:
            label, why = "wider", "Wider than the baseline. A vague one gave no usable fit."
        if isinstance(prior, Historical):
            unborrowed = self.model.with_priors(**{f"{self.name}_robust": 1.0})
            yield Candidate("no borrowing", lambda: unborrowed.priors[self.name], "")
            return
        if self.is_vague or (self.has_few_groups and self.is_improper):
            return
        if isinstance(prior, JointPrior) and prior.is_discrete:
            ends = math.ceil(max(lower, -width)), math.floor(min(upper, width))
            if math.isfinite(upper - lower):
                label, why, ends = "flat", _FLAT, (round(lower), round(upper))
            yield Candidate(label, partial(priors.DiscreteUniform, *ends), why)
            return
        if isinstance(prior, JointPrior):
            each = priors.HalfNormal(width) if lower >= 0 else priors.Normal(0, width)
            joint = vague_joint(prior, priors.Beta(1, 1) if self.limits == UNIT else each, width)
            if joint == vague_joint(prior, priors.Normal(0, 1), 1.0):  # no width enters it
                label, why = "flat", _FLAT
            yield Candidate(label, lambda: joint, why)
            return
        # Only a likelihood that knows its tails can say whether an unbounded flat prior is safe.
        is_safe = self._is_tractable or self.limits == UNIT or self._is_clear_of_bounds
        if is_safe and not self.has_few_groups:
            yield Candidate("flat", lambda: "flat", _FLAT)
        if prior and not prior.proper and prior.support[0] <= lower:
            return
        if lower != 0:
            yield Candidate(label, partial(priors.Normal, 0, width), why)
        if within(self.limits, UNIT):
            yield Candidate("flat", partial(priors.Beta, 1, 1), _FLAT)
        elif lower >= 0:
            yield Candidate(label, partial(priors.HalfNormal, width), why)
        yield Candidate(label, lambda: priors.Truncated(priors.Normal(0, width), lower, upper), why)

    @property
    def _is_tractable(self) -> bool:
        return self.name in self.model.slots and bool(self.model.tractable)

    @property
    def _is_clear_of_bounds(self) -> bool:
        """Whether the range is finite, with the posterior and the thresholds well inside it."""
        (lower, upper), low, high = self.limits, self.posterior.min(), self.posterior.max()
        points = [low - (high - low) / 2, high + (high - low) / 2, *self.thresholds]
        return math.isfinite(upper - lower) and lower < min(points) and max(points) < upper

    def reference_priors(self) -> Iterator[Candidate]:
        """Yield Jeffreys' prior where it is known, and for a Dirichlet a sparser one."""
        prior = self.prior
        is_known = self.name in self.model.slots and self.model.jeffreys(self.name)
        if isinstance(prior, priors.Dirichlet):
            counts = np.where(np.greater(prior.a, 0.5), 0.5, np.divide(prior.a, 2))
            yield Candidate("sparser", lambda: priors.Dirichlet(counts), "Some shares may be tiny.")
        elif self.limits == UNIT:
            why = "The reference prior for a rate."
            yield Candidate("Jeffreys", partial(priors.Beta, 0.5, 0.5), why)
        elif is_known and not (self.has_few_groups or self.is_vague):
            yield Candidate("Jeffreys", lambda: "jeffreys", "The reference prior of this model.")

    # Changes to the baseline.

    def rescaled(self) -> Iterator[Candidate]:
        """Yield the baseline at half and at twice its width."""
        for label, factor, words in (("tighter", 0.5, "half"), ("wider", 2, "twice")):
            why = f"The baseline with {words} the spread."
            yield Candidate(label, partial(self.widened, factor), why)

    def doubled(self) -> Iterator[Candidate]:
        why = "The baseline with twice the spread, as one with heavy tails could not be fitted."
        yield Candidate("wider", partial(self.widened, 2), why)

    def widened(self, factor: float) -> Prior:
        assert self.prior
        wide = self.prior.widen(factor)
        return tidy(wide) if has_quantiles(wide) else wide

    def perturbed(self) -> Iterator[Candidate]:
        """Yield a proper baseline made tighter, shifted and heavy-tailed."""
        prior, limits = self.prior, self.limits
        if not (prior and prior.proper) or (
            not isinstance(prior, JointPrior) and prior.hyperpriors
        ):
            return
        if isinstance(prior, JointPrior):
            yield next(self.rescaled())
            return
        if limits == REAL and np.isinf(prior.support).sum() == 1:
            limits = prior.support  # a one-sided prior states a constraint, not a spread
        scale = Scale.over(limits)
        if scale.range != REAL and scale.centre_and_spread(prior)[1] > _DIFFUSE:
            return
        yield next(self.rescaled())

        def fitted(change: Callable[..., Prior], *arguments: int) -> Prior:
            return confined(tidy(change(prior, scale, *arguments)), limits)

        for label, way, sign in (("lower", "down", -1), ("higher", "up", 1)):
            why = f"The baseline moved {way} by its own spread."
            yield Candidate(label, partial(fitted, _shifted, sign), why)
        why = "The baseline with heavy tails, which give way if the data disagree."
        yield Candidate("heavy-tailed", partial(fitted, _heavy_tailed), why)

    def usual_group_sds(self) -> Iterator[Candidate]:
        """Yield the usual priors for a spread between groups, on the baseline's scale."""
        prior, groups = self.prior, self.model.likelihood
        why = "A usual prior for a spread between groups"
        if (
            prior
            and has_quantiles(prior)
            and Scale(POSITIVE).centre_and_spread(prior)[1] < _DIFFUSE
        ):
            scale = prior.median() / priors.HalfNormal(1).median()
            tighter = f"{why}, on half the baseline's scale."
            yield Candidate("tighter", lambda: tidy(priors.HalfNormal(scale / 2)), tighter)
        else:  # the baseline has no scale, so take one from the groups' estimates
            scale = _spread_of_groups(groups) if isinstance(groups, Grouped) else self.reach
        for label, family, large in (
            ("half-normal", priors.HalfNormal, "rules out"),
            ("half-Cauchy", priors.HalfCauchy, "allows"),
        ):
            yield Candidate(label, partial(tidy, family(scale)), f"{why}; it {large} large ones.")

    def point_mass_variations(self) -> Iterator[Candidate]:
        """Yield other weights for the point masses, and other spreads for the rest."""
        assert self.prior
        atoms, weight, continuous = split(self.prior)
        if not (atoms and continuous):
            return
        yield Candidate(
            "no point mass", lambda: continuous, "The baseline's continuous part alone."
        )
        for label, odds, words in (("lighter", 1 / 3, "a third of"), ("heavier", 3, "three times")):
            weights = np.array([*(odds * mass for mass in atoms.values()), weight])
            mixture = priors.Mixture([*map(Point, atoms), continuous], weights / weights.sum())
            why = f"The baseline with {words} the odds on its point mass."
            yield Candidate(f"{label} point mass", partial(tidy, mixture), why)
        for label, make, why in self.rescaled():
            yield Candidate(label, make, why.replace(".", " in its continuous part."))

    def excludes_posterior(self, prior: Prior) -> bool:
        """Return whether a prior's central 95% misses the central 68% of most elements."""
        if not has_quantiles(prior):
            return False
        low, high = prior.quantile([0.025, 0.975])
        return bool(np.mean((self.posterior[3] < low) | (self.posterior[1] > high)) > 0.5)


def varied_priors(
    fit: Fit, names: Iterable[str], claim: Claim | None, effects: Collection[str]
) -> list[VariedPrior]:
    """Return the baseline's priors of these names, each with its part in the claim."""
    model = fit.model
    events, parts = (claim.comparisons(model), claim.parts) if claim else ([], ())

    def arrays_behind(quantities: Iterable[str]) -> set[str]:
        arguments = (argument_of(model, name) for name in quantities if name not in model.known)
        return {_array_of(model, locate(model, argument)[0]) for argument in arguments}

    bounds = [(event.variable_in(model), end) for event in events for end in event.ends]
    with_views = arrays_behind(effects)
    claimed = with_views | arrays_behind(event.quantity for event in events)
    nulls = [part.event for part in parts if part.is_bayes_factor]
    tested = {null.variable_in(model) for null in nulls}
    if nulls and isinstance(model.likelihood, Conjugate):  # its one prior is behind any null
        tested |= model.joint_priors.keys()
    return [
        VariedPrior(
            fit,
            name,
            thresholds=[end for bounded, end in bounds if bounded == name],
            is_claimed=_array_of(model, model.holder(name)) in claimed,
            is_on_effect=_array_of(model, model.holder(name)) in with_views,
            is_tested=not tested.isdisjoint({name, _array_of(model, name)}),
        )
        for name in names
    ]


def by_array(varied: Iterable[VariedPrior]) -> list[list[VariedPrior]]:
    """Group the elements of each array, which are varied as one prior."""
    arrays: dict[str, list[VariedPrior]] = {}
    for prior in varied:
        arrays.setdefault(prior.array, []).append(prior)
    return list(arrays.values())


def _array_of(model: Model, name: str) -> str:
    return model.variable(name).element_of or name


def posterior_points(fit: Fit, name: str) -> Array:
    """Return a posterior's 2.5%, 16%, 50%, 84% and 97.5% points, a column for each element."""
    if not fit.model.shape(name):
        return fit.best(name).quantile(POINTS)[:, None]
    blocks = fit.seedless.quantities.blocks(name)
    return np.hstack([np.quantile(block, POINTS, axis=(1, 2)) for block in blocks])


def historical_variations(
    varied: Iterable[VariedPrior],
) -> Iterator[tuple[str, Mapping[str, object], str]]:
    """Yield the name, the settings and the reason of each alternative to a historical prior."""
    historical = {
        prior.name: prior.prior for prior in varied if isinstance(prior.prior, Historical)
    }
    for name, (weights, why) in other_borrowing(historical).items():
        yield name, weights, why
    for holder, prior in historical.items():
        for key in prior.hierarchy.slots:
            for label, value, why in _hierarchy_priors(prior.hierarchy, key):
                yield f"{holder}_{key}: {label}", {f"{holder}_{key}": value}, why


def _hierarchy_priors(hierarchy: Model, key: str) -> Iterator[tuple[str, Prior | float, str]]:
    groups, baseline = hierarchy.likelihood, hierarchy.slots[key]
    assert isinstance(groups, Grouped)
    if key != groups.population.spread:
        if isinstance(baseline, Prior) and baseline.proper:
            why = "Another view of the earlier trials' common mean, with {} the spread."
            yield "vague", baseline.widen(4), why.format("four times")
            yield "tighter", baseline.widen(0.5), why.format("half")
        return
    why = "Another view of how much trials differ"
    if isinstance(baseline, Prior) and not baseline.proper:
        scale = _spread_of_groups(groups)
        yield "half-normal", priors.HalfNormal(scale), f"{why}, scaled by their estimates."
        return
    for label, factor, size in (("wider", 2, "twice"), ("tighter", 0.5, "half")):
        if baseline:
            value = baseline.widen(factor) if isinstance(baseline, Prior) else baseline * factor
            yield label, value, f"{why}, on {size} the scale."


def has_same_prior(first: Model, second: Model, name: str) -> bool:
    before, after = prior_of(first, name), prior_of(second, name)
    return bool(before and after and _alike(before, after))


def prior_of(model: Model, name: str) -> Prior | None:
    """Return an unknown's prior; None for an array that has one for each element."""
    return model.unknowns.get(name) or model.joint_priors.get(name)


def has_quantiles(prior: Prior) -> bool:
    return not isinstance(prior, JointPrior) and prior.proper and not prior.hyperpriors


def _spread_of_groups(groups: Grouped) -> float:
    """Return the scale on which the groups' estimates and their errors lie."""
    estimates, errors = groups.group_curves
    return float(f"{np.hypot(estimates.std(), np.median(errors)):.2g}")


def width_of(prior: Prior, is_positive: bool) -> float:
    """Return the scale of the normal or half-normal that is as wide, or 0 if none is."""
    match prior:
        case priors.ZeroSumNormal():
            return prior.sigma
        case priors.MvNormal(_, matrix) | priors.MvStudentT(_, _, matrix):
            return float(np.diagonal(matrix).max() ** 0.5)
        case JointPrior():
            return max((width_of(child, is_positive) for child in prior.children), default=0.0)
    if not has_quantiles(prior):
        return 0.0
    low, high = prior.quantile([0.025, 0.975])
    return float(high - low) / (2.21 if is_positive else 3.92)  # that range, for a scale of 1


def _shifted(prior: Prior, scale: Scale, sign: int) -> Prior:
    """Return the prior moved by half its central 68% interval, on its unbounded scale."""
    quantiles = prior.quantile(SD_LEVELS)
    if scale.range == UNIT:
        logits = np.clip(logit(quantiles[[0, 2]]), -30, 30)
        low, high = expit(logits + sign * min(np.ptp(logits) / 2, _FARTHEST))
        return priors.elicit(priors.Beta, cdf={low: SD_LEVELS[0], high: SD_LEVELS[2]})
    if scale.range == POSITIVE:
        return prior.rescaled(math.exp(sign * np.fmin(np.ptp(np.log(quantiles)) / 2, _FARTHEST)))
    step = np.ptp(quantiles) / 2
    if not isinstance(prior, Family) or prior.range != REAL or LOCATION not in prior.roles:
        return priors.Normal(quantiles[1] + sign * step, step)
    values = zip(prior.parameters.values(), prior.roles, strict=True)
    return type(prior)(*(value + sign * step * (role == LOCATION) for value, role in values))


def _heavy_tailed(prior: Prior, scale: Scale) -> Prior:
    low, median, high = prior.quantile([0.25, 0.5, 0.75])
    if scale.range == UNIT:
        return priors.robustify(prior)
    if scale.range != POSITIVE:
        return priors.Cauchy(median, (high - low) / 2)
    tail = priors.HalfCauchy(median)
    return tail if prior.order(0.0) <= 1 else priors.robustify(prior, vague=tail)


def confined(prior: Prior, limits: Interval) -> Prior:
    """Return the prior, truncated if it extends beyond the limits."""
    return prior if within(prior.support, limits) else priors.Truncated(prior, *limits)


def tidy(prior: Prior) -> Prior:
    """Return the prior with its numbers rounded as far as hardly changes it."""
    parts = re.split(r"(\d[\d.]*(?:e[-+]?\d+)?)", str(prior))
    numbers = list(map(float, parts[1::2]))
    for digits in range(3, 17):
        parts[1::2] = [f"{number:.{digits}g}" for number in numbers]
        with suppress(InputError):
            if _alike(short := priors.prior("".join(parts)), prior):
                return short
    return prior


@quietly
def _alike(first: Prior, second: Prior) -> bool:
    """Return whether two priors' CDFs agree to within 0.03 on the logit scale."""
    if not all(map(has_quantiles, (first, second))):
        return first == second
    if split(first).atoms.keys() != split(second).atoms.keys():
        return False
    quantiles = second.quantile(_LEVELS)
    return bool(
        np.allclose(logit(first.cdf(quantiles)), logit(second.cdf(quantiles)), rtol=0, atol=0.03)
    )
