"""The priors that could stand in for the baseline's on one unknown."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayeskit import priors
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import Model
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import Grouped, HasJeffreys, Tractable
from bayeskit.model.scales import SD_LEVELS, Scale
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Interval, quietly, significant, within
from bayeskit.planning.historical import Historical, historical_priors, other_borrowing
from bayeskit.priors import JointPrior, Prior
from bayeskit.priors.family import LOCATION, Family
from bayeskit.priors.joint import vague_joint
from bayeskit.priors.mixture import Point, split

VAGUE = 10  # a vague prior's scale, over the distance from 0 to the far end of the posterior
_MANY_GROUPS = 5  # with fewer, a flat prior leaves their spread far too large (Gelman, 2006)
_DIFFUSE = 2.5  # a wider log or logit states no belief, as in Beta(0.5, 0.5) or Gamma(0.01, 0.01)
_FARTHEST = math.log(10)  # a shift multiplies a scale or the odds by at most ten
_LEVELS = np.array([0.001, 0.025, *SD_LEVELS, 0.975, 0.999])
_FLAT = "Every value is equally plausible."


class Option(NamedTuple):
    """One prior to try, with its label and the reason for trying it."""

    label: str
    make: Callable[[], object]  # builds the prior, or raises InputError if it does not exist
    why: str


@dataclass(frozen=True, eq=False)
class Options:
    """The alternatives to one unknown's prior, scaled by the baseline's fit."""

    fit: Fit
    name: str
    thresholds: Sequence[float] = ()  # that the claim compares it with

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def prior(self) -> Prior | None:
        """The baseline's prior, or None if it depends on other unknowns in a PyMC model."""
        return prior_of(self.model, self.name)

    @cached_property
    def limits(self) -> Interval:
        """The unknown's range. A hyperparameter's is inferred from its prior's support."""
        if self.name in self.model.variables or not self.prior:
            return self.model.variable(self.name).range
        return Scale.over(self.prior.support).range

    @cached_property
    def posterior(self) -> Array:
        """The posterior's 2.5%, 16%, 50%, 84% and 97.5% points, a column for each element."""
        levels = _LEVELS[1:-1]
        if not self.model.shape(self.name):
            return self.fit.best(self.name).quantile(levels)[:, None]
        blocks = self.fit.seedless.quantities.blocks(self.name)
        return np.hstack([np.quantile(block, levels, axis=(1, 2)) for block in blocks])

    @property
    def reach(self) -> float:
        """How far from 0 the posterior extends."""
        return float(np.abs(self.posterior).max())

    @cached_property
    def width(self) -> float:
        """The scale of the normal or half-normal as wide as the baseline, or 0 if none is."""
        return _width(self.prior, self.limits[0] >= 0) if self.prior else 0.0

    @property
    def is_group_sd(self) -> bool:
        """Whether it is a standard deviation between groups."""
        return self.model.variable(self.name).group_scale

    @cached_property
    def has_few_groups(self) -> bool:
        """Whether it is the spread of too few groups for the data to bound it."""
        variable = self.model.variable(self.name)
        groups = unexpanded(self.model.likelihood)
        count = len(groups.estimates) if isinstance(groups, Grouped) else variable.group_count
        return self.is_group_sd and 0 < count < _MANY_GROUPS

    # Weak priors.

    @property
    def first_width(self) -> float:
        """The scale of the first weakened prior to try, which is never below the baseline's."""
        if not self.has_few_groups:
            return max(VAGUE * self.reach, self.width)
        groups = unexpanded(self.model.likelihood)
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

    def weakest(self, width: float, is_vague: bool = True) -> Iterator[Option]:
        """Yield weak priors in order of preference. The first that the model takes is the one.

        ``is_vague`` says whether the likelihood dominates a prior of this width.
        """
        (lower, upper), prior = self.limits, self.prior
        (width,) = significant([1.05 * width if width < 1.05 * self.width else width], 2)
        label, why = "vague", "So wide that the data decide."
        if not is_vague or self.has_few_groups:
            label, why = "wider", "Wider than the baseline. The data could not bound a vague one."
        if isinstance(prior, Historical):
            unborrowed = self.model.with_priors(**{f"{self.name}_robust": 1.0})
            yield Option("no borrowing", lambda: unborrowed.priors[self.name], "")
            return
        if self.is_vague or (self.has_few_groups and prior and not prior.proper):
            return
        if isinstance(prior, JointPrior):
            each = priors.HalfNormal(width) if lower >= 0 else priors.Normal(0, width)
            joint = vague_joint(prior, priors.Beta(1, 1) if self.limits == UNIT else each, width)
            if joint == vague_joint(prior, priors.Normal(0, 1), 1.0):  # no width enters it
                label, why = "flat", _FLAT
            yield Option(label, lambda: joint, why)
            return
        # Only a likelihood that knows its tails can say whether an unbounded flat prior is safe.
        is_safe = self._is_tractable or self.limits == UNIT or self._is_clear_of_bounds
        if is_safe and not self.has_few_groups:
            yield Option("flat", lambda: "flat", _FLAT)
        if prior and not prior.proper and prior.support[0] <= lower:
            return
        if lower != 0:
            yield Option(label, partial(priors.Normal, 0, width), why)
        if within(self.limits, UNIT):
            yield Option("flat", partial(priors.Beta, 1, 1), _FLAT)
        elif lower >= 0:
            yield Option(label, partial(priors.HalfNormal, width), why)
        yield Option(label, lambda: priors.Truncated(priors.Normal(0, width), lower, upper), why)

    @property
    def _is_tractable(self) -> bool:
        return self.name in self.model.slots and isinstance(self.model.likelihood, Tractable)

    @property
    def _is_clear_of_bounds(self) -> bool:
        """Whether the range is finite, with the posterior and the thresholds well inside it."""
        (lower, upper), low, high = self.limits, self.posterior.min(), self.posterior.max()
        points = [low - (high - low) / 2, high + (high - low) / 2, *self.thresholds]
        return math.isfinite(upper - lower) and lower < min(points) and max(points) < upper

    def reference_priors(self) -> Iterator[Option]:
        """Yield Jeffreys' prior where it is known, and for a Dirichlet a sparser one."""
        prior = self.prior
        is_known = self.name in self.model.slots and isinstance(self.model.likelihood, HasJeffreys)
        if isinstance(prior, priors.Dirichlet):
            counts = np.where(np.greater(prior.a, 0.5), 0.5, np.divide(prior.a, 2))
            yield Option("sparser", lambda: priors.Dirichlet(counts), "Some shares may be tiny.")
        elif self.limits == UNIT:
            why = "The reference prior for a rate."
            yield Option("Jeffreys", partial(priors.Beta, 0.5, 0.5), why)
        elif is_known and not (self.has_few_groups or self.is_vague):
            yield Option("Jeffreys", lambda: "jeffreys", "The reference prior of this model.")

    # Changes to the baseline.

    def rescaled(self) -> Iterator[Option]:
        """Yield the baseline at half and at twice its width."""
        for label, factor, words in (("tighter", 0.5, "half"), ("wider", 2, "twice")):
            why = f"The baseline with {words} the spread."
            yield Option(label, partial(self.widened, factor), why)

    def widened(self, factor: float) -> Prior:
        assert self.prior
        wide = self.prior.widen(factor)
        return tidy(wide) if has_quantiles(wide) else wide

    def perturbed(self) -> Iterator[Option]:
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
            yield Option(label, partial(fitted, _shifted, sign), why)
        why = "The baseline with heavy tails, which give way if the data disagree."
        yield Option("heavy-tailed", partial(fitted, _heavy_tailed), why)

    def usual_group_sds(self) -> Iterator[Option]:
        """Yield the usual priors for a spread between groups, on the baseline's scale."""
        prior, groups = self.prior, unexpanded(self.model.likelihood)
        why = "A usual prior for a spread between groups"
        if (
            prior
            and has_quantiles(prior)
            and Scale(POSITIVE).centre_and_spread(prior)[1] < _DIFFUSE
        ):
            scale = prior.median() / priors.HalfNormal(1).median()
            tighter = f"{why}, on half the baseline's scale."
            yield Option("tighter", lambda: tidy(priors.HalfNormal(scale / 2)), tighter)
        else:  # the baseline has no scale, so take one from the groups' estimates
            scale = spread_of_groups(groups) if isinstance(groups, Grouped) else self.reach
        for label, family, large in (
            ("half-normal", priors.HalfNormal, "rules out"),
            ("half-Cauchy", priors.HalfCauchy, "allows"),
        ):
            yield Option(label, partial(tidy, family(scale)), f"{why}; it {large} large ones.")

    def point_mass_variations(self) -> Iterator[Option]:
        """Yield other weights for the point masses, and other spreads for the rest."""
        assert self.prior
        atoms, weight, continuous = split(self.prior)
        if not (atoms and continuous):
            return
        yield Option("no point mass", lambda: continuous, "The baseline's continuous part alone.")
        for label, odds, words in (("lighter", 1 / 3, "a third of"), ("heavier", 3, "three times")):
            weights = np.array([*(odds * mass for mass in atoms.values()), weight])
            mixture = priors.Mixture([*map(Point, atoms), continuous], weights / weights.sum())
            why = f"The baseline with {words} the odds on its point mass."
            yield Option(f"{label} point mass", partial(tidy, mixture), why)
        for label, make, why in self.rescaled():
            yield Option(label, make, why.replace(".", " in its continuous part."))

    def excludes_posterior(self, prior: Prior) -> bool:
        """Return whether a prior's central 95% misses the central 68% of most elements."""
        if not has_quantiles(prior):
            return False
        low, high = prior.quantile([0.025, 0.975])
        return bool(np.mean((self.posterior[3] < low) | (self.posterior[1] > high)) > 0.5)


def prior_of(model: Model, name: str) -> Prior | None:
    """Return an unknown's prior; None for an array that has one for each element."""
    return model.unknowns.get(name) or model.joint_priors.get(name)


def has_quantiles(prior: Prior) -> bool:
    return not isinstance(prior, JointPrior) and prior.proper and not prior.hyperpriors


def spread_of_groups(groups: Grouped) -> float:
    """Return the scale on which the groups' estimates and their errors lie."""
    estimates, errors = groups.group_curves
    return float(f"{np.hypot(estimates.std(), np.median(errors)):.2g}")


def _width(prior: Prior, is_positive: bool) -> float:
    match prior:
        case priors.ZeroSumNormal():
            return prior.sigma
        case priors.MvNormal(_, matrix) | priors.MvStudentT(_, _, matrix):
            return float(np.diagonal(matrix).max() ** 0.5)
        case JointPrior():
            return max((_width(child, is_positive) for child in prior.children), default=0.0)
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
    """Return the prior with its numbers rounded as far as leaves it `alike`."""
    parts = re.split(r"(\d[\d.]*(?:e[-+]?\d+)?)", str(prior))
    numbers = list(map(float, parts[1::2]))
    for digits in range(3, 17):
        parts[1::2] = [f"{number:.{digits}g}" for number in numbers]
        with suppress(InputError):
            if alike(short := priors.prior("".join(parts)), prior):
                return short
    return prior


@quietly
def alike(first: Prior, second: Prior) -> bool:
    """Return whether two priors' CDFs agree to within 0.03 on the logit scale."""
    if not all(map(has_quantiles, (first, second))):
        return first == second
    if split(first).atoms.keys() != split(second).atoms.keys():
        return False
    quantiles = second.quantile(_LEVELS)
    return bool(
        np.allclose(logit(first.cdf(quantiles)), logit(second.cdf(quantiles)), rtol=0, atol=0.03)
    )


def historical_variations(model: Model) -> Iterator[tuple[str, Mapping[str, object], str]]:
    """Yield the name, the settings and the reason of each alternative to a historical prior."""
    for name, (weights, why) in other_borrowing(model).items():
        yield name, weights, why
    for holder, prior in historical_priors(model).items():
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
        scale = spread_of_groups(groups)
        yield "half-normal", priors.HalfNormal(scale), f"{why}, scaled by their estimates."
        return
    for label, factor, size in (("wider", 2, "twice"), ("tighter", 0.5, "half")):
        if baseline:
            value = baseline.widen(factor) if isinstance(baseline, Prior) else baseline * factor
            yield label, value, f"{why}, on {size} the scale."
