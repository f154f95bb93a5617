"""Weakening priors, and widening a weak one until the likelihood dominates it.

A strong baseline hides how wide the likelihood is. So a fit under a vague prior is repeated with a
wider one for as long as that prior still confines the posterior. `fit_until_vague` is that loop,
both for the prior that scales an effect's views and for those that the search weakens.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeskit.compare.candidates import POINTS, VAGUE, VariedPrior, by_array, posterior_points
from bayeskit.compare.comparison import Comparison
from bayeskit.compare.effect_likelihood import has_weak_prior
from bayeskit.compare.effects import Effect
from bayeskit.compare.influence import is_near_threshold, moves
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import Grouped
from bayeskit.numerics import REAL, UNIT, Array, Mask
from bayeskit.robustness import BASELINE, TOGETHER, Alternative
from bayeskit.sampling import HASTY, ORDINARY

_GROWTH = (30,) * 3  # the factors by which a vague prior's scale grows, round after round
_GROWTH_FOR_FEW_GROUPS = (4,) * 5  # any excess width passes into the result
_CONFINING = 3  # a prior confines the posterior if its scale is under this many times its reach
_SPANNING = 100  # a half-normal's scale is only 32 times its own 2.5% point
_CONFINED_MEDIAN = 0.6  # in scales of a half-normal prior, whose median is 0.67


class Width(ABC):
    """The scale of a weak prior, a normal or a half-normal, in the search for a vague one."""

    def __init__(self, scale: float, growth: Sequence[float], is_two_sided: bool) -> None:
        self.scale, self.growth, self.is_two_sided = scale, growth, is_two_sided
        self.rounds = 0
        self.is_capped = False  # whether widening has stopped, as the likelihood never dominates

    @abstractmethod
    def points(self, fit: Fit) -> Array:
        """Return the fit's `posterior_points`, measured from this prior's centre."""

    def revise(self, fit: Fit | None) -> bool:
        """Change the scale in view of the fit under it, and return whether to fit again.

        ``fit`` is None if no fit could be made.
        """
        if self.is_capped:
            return False
        if fit is None:
            return self._fall_back() if self.rounds else self._give_way()
        points = self.points(fit)
        if not (confined := self._confined(points)).any():
            return False
        # Where the likelihood levels off, the posterior is the half of the prior beyond its edge.
        edge, far = np.sort(np.abs(points[[0, -1]]), axis=0)
        is_half = (points[0] * points[-1] > 0) & (4 * edge < self.scale)
        is_half &= (np.abs(points[2]) < self.scale) & (self.scale < far)
        if self.is_two_sided and is_half[confined].all():
            return self._fall_back(float(edge.max()))
        if self._meets_shelf(fit) or self.rounds == len(self.growth):
            return self._fall_back()
        self.scale = self._grown(points)
        self.rounds += 1
        return True

    def confines_only_a_tail(self, fit: Fit) -> bool:
        """Whether the data pull most of the posterior well inside this prior."""
        return bool((_CONFINING * np.abs(self.points(fit)[1:4]) < self.scale).all())

    def _meets_shelf(self, fit: Fit) -> bool:
        """Whether the likelihood levels off under this prior, so that no width would do."""
        return False

    def _confined(self, points: Array) -> Mask:
        return _CONFINING * np.abs(points).max(axis=0) > self.scale

    def _grown(self, points: Array) -> float:
        return self.growth[self.rounds] * self.scale

    def _fall_back(self, edge: float | None = None) -> bool:
        """Stop widening, and return whether another scale is left to fit.

        ``edge`` is how far from the centre the likelihood levels off, if that was seen.
        """
        self.is_capped = True
        return False

    @abstractmethod
    def _give_way(self) -> bool:
        """Take a milder scale, as the first could not be fitted. Return whether it is new."""


class _PriorWidth(Width):
    """The width of one unknown's weakened prior, which falls back on about twice the baseline's."""

    def __init__(self, prior: VariedPrior) -> None:
        growth = _GROWTH_FOR_FEW_GROUPS if prior.has_few_groups else _GROWTH
        super().__init__(prior.first_width, growth, is_two_sided=prior.limits[0] < 0)
        self.prior = prior

    def points(self, fit: Fit) -> Array:
        return posterior_points(fit, self.prior.name)

    def _meets_shelf(self, fit: Fit) -> bool:
        if self.rounds and not self.is_two_sided:
            # The data keep some mass near its first width, and yet the tail has followed the prior.
            points = self.points(fit)
            if (points[0] < self.scale / _SPANNING)[self._confined(points)].all():
                return True
        runs = zip(fit.sample.runs, fit.sample.weights, strict=False) if fit.drawn else ()
        share = sum(weight for run, weight in runs if self.prior.array in run.region.shelves)
        return bool(share * self.growth[0] > POINTS[0])  # the next width would confine it again

    def _confined(self, points: Array) -> Mask:
        if not self.prior.has_few_groups:
            return super()._confined(points)
        has_scale = isinstance(self.prior.model.likelihood, Grouped)
        return (points[2] > _CONFINED_MEDIAN * self.scale) & (not has_scale)

    def _grown(self, points: Array) -> float:
        if self.prior.has_few_groups and points[0].min() > self.scale / 10:
            return 3 * float(points[2].max())  # the data show the spread's size
        return super()._grown(points)

    def _fall_back(self, edge: float | None = None) -> bool:
        prior, self.is_capped = self.prior, True
        if edge is None and prior.is_claimed:
            self.scale = prior.first_width
        else:
            self.scale = max(prior.reach, 2 * prior.width, 2 * (edge or 0))
        return True

    def _give_way(self) -> bool:
        failed, self.is_capped = self.scale, True
        self.scale = min(failed, max(self.prior.reach, 2 * self.prior.width))
        return self.scale < failed


class EffectWidth(Width):
    """The sd of a vague normal prior on an effect's unbounded scale, at its centre of doubt."""

    def __init__(self, effect: Effect, baseline: Fit) -> None:
        self.effect = effect
        reach = np.abs(self.points(baseline, np.array([0.01, 0.99]))).max()
        if effect.scale.range == REAL:
            super().__init__(VAGUE * reach, _GROWTH, is_two_sided=True)
        else:  # on a log or logit scale, the first sd takes in any order of magnitude
            super().__init__(VAGUE * max(reach, 1), growth=(), is_two_sided=True)

    def points(self, fit: Fit, levels: Array = POINTS) -> Array:
        quantiles = fit[self.effect.quantity].quantile(levels)
        return self.effect.scale.unbounded(quantiles)[:, None] - self.effect.centre

    def _give_way(self) -> bool:
        self.scale, self.is_capped = self.scale * _CONFINING / VAGUE, True
        return True

    def revise(self, fit: Fit | None) -> bool:
        # The likelihood is read by dividing out this prior, so a nearly level one is enough.
        return not (fit and has_weak_prior(self.effect, fit)) and super().revise(fit)


class Trial(NamedTuple):
    """A weak alternative to fit, and the widths that it was built from."""

    name: str
    alternative: Alternative
    widths: Sequence[Width]


def fit_until_vague(comparison: Comparison, next_trial: Callable[[], Trial | None]) -> None:
    """Fit trials until one leaves all its widths as they are, and keep only that one."""
    accept = 0.0
    while trial := next_trial():
        if fit := _fitted(comparison, trial, accept):
            accept = float(np.fmax(accept, fit.diagnostics.target_accept))
        if fit and _is_wide_enough(comparison, trial, fit):
            return
        revised = [width.revise(fit) for width in trial.widths]
        if not any(revised):
            return
        comparison.forget(trial.name)


def _fitted(comparison: Comparison, trial: Trial, accept: float) -> Fit | None:
    """Fit a trial. One that can give way gets every retry only if it may change the verdict."""
    # Without a gradient, only a fresh run can show mass far from the baseline's draws.
    may_reweight = comparison.model.has_gradient or TOGETHER in comparison.fits
    alternative = {trial.name: trial.alternative}
    is_hasty = any(not width.is_capped for width in trial.widths)
    standard = (HASTY if is_hasty else ORDINARY)._replace(least_accept=accept)
    comparison.run(alternative, may_reweight, standard=standard)
    is_first = not any(width.rounds for width in trial.widths)
    if (
        is_hasty
        and is_first
        and (rough := comparison.rough_fit(trial.name))
        and _turns(comparison, rough)
    ):
        comparison.forget(trial.name)
        comparison.run(alternative, may_reweight)
    return comparison.fits.get(trial.name)


def _turns(comparison: Comparison, fit: Fit) -> bool:
    """Whether the claim comes out otherwise than under the baseline, or else the results move."""
    if not (claim := comparison.claim):
        return moves(comparison.baseline, fit, None)
    values = claim.evaluate(fit).value, comparison.estimates[BASELINE].value
    return bool(claim.met_by(values[0]) != claim.met_by(values[1]))


def leaves_claim_alone(comparison: Comparison, fit: Fit) -> bool:
    """Whether a claim is on the baseline's side of its threshold under this fit, and not near."""
    claim = comparison.claim
    return bool(claim and not is_near_threshold(fit, claim) and not _turns(comparison, fit))


def _is_wide_enough(comparison: Comparison, trial: Trial, fit: Fit) -> bool:
    """Whether these priors confine nothing but tails that the claim does not feel."""
    if not all(width.confines_only_a_tail(fit) for width in trial.widths):
        return False
    claim = comparison.claim
    return leaves_claim_alone(comparison, fit) and not moves(comparison.baseline, fit, claim)


class Weakening:
    """Fits priors at their weakest, and remembers how wide each had to be."""

    def __init__(self, comparison: Comparison, priors: Iterable[VariedPrior]) -> None:
        self.comparison = comparison
        self.priors_trade_off = False
        self._widths = {prior: _PriorWidth(prior) for prior in priors}

    def fit_together(self, priors: Sequence[VariedPrior], start: Alternative) -> None:
        """Fit ``start`` with all these priors weakened, if that makes more than one change."""

        def next_trial() -> Trial | None:
            other, labels = self.weakened(priors, start)
            if not labels or len(by_array(labels)) + len(start.changed) < 2:
                return None
            other = replace(other, why="Every prior that can reach the result, at its weakest.")
            return self._trial(TOGETHER, other, labels)

        fit_until_vague(self.comparison, next_trial)
        # The data may bound each of two parameters that trade off, but not when both are vague.
        unbounded = [prior for prior in priors if self._widths[prior].is_capped]
        self.priors_trade_off = len(by_array(unbounded)) > 1
        if self.priors_trade_off:
            self._widths |= {prior: _PriorWidth(prior) for prior in unbounded}

    def fit_alone(self, elements: Sequence[VariedPrior]) -> None:
        """Fit the weakest prior for one parameter, or for the elements of one array."""

        def next_trial() -> Trial | None:
            other, labels = self.weakened(elements, Alternative(self.comparison.model))
            if not labels:
                return None
            return self._trial(f"{elements[0].array}: {next(iter(labels.values()))}", other, labels)

        fit_until_vague(self.comparison, next_trial)

    def weakened(
        self, priors: Iterable[VariedPrior], start: Alternative
    ) -> tuple[Alternative, dict[VariedPrior, str]]:
        """Return ``start`` with these priors at their weakest, and the label of each change.

        Flat priors that are safe alone may not be together, so each is chosen in turn.
        """
        other, labels = start, {}
        for prior in priors:
            if weakest := next(self._weaker(prior, other), None):
                other, labels[prior] = weakest
        return other, labels

    def _weaker(self, prior: VariedPrior, start: Alternative) -> Iterator[tuple[Alternative, str]]:
        """Yield each usable way to weaken one more prior of ``start``, with its label."""
        width = self._widths[prior]
        candidates = prior.weakest(width.scale, is_vague=not width.is_capped)
        if prior.is_weakest:  # for a rate, Jeffreys' prior is weaker still
            candidates = prior.reference_priors() if prior.limits == UNIT else iter(())
        for label, make, why in candidates:
            if prior.is_tested and label != "flat":  # its width is for the scan to vary
                continue
            with suppress(InputError):  # as for the hyperprior of a prior that has gone
                model = start.model.with_priors(**{prior.name: make()})
                other = Alternative(model, (*start.changed, prior.name), why)
                if self.comparison.accepts(other):
                    yield other, label

    def _trial(self, name: str, other: Alternative, labels: dict[VariedPrior, str]) -> Trial | None:
        """Return the trial, or None if the same change or a vague prior has been tried already."""
        tried = self.comparison.alternatives
        if name in tried and tried[name].changed != other.changed:
            self.comparison.forget(name)  # it was made for another claim
        elif any(
            (key == name or key.endswith(": vague")) and earlier.changed == other.changed
            for key, earlier in tried.items()
        ):
            return None
        scaled = (prior for prior, label in labels.items() if label in ("vague", "wider"))
        return Trial(name, other, [self._widths[prior] for prior in scaled])
