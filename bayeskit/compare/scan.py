"""A Bayes factor across the scales that the prior on its quantity might have had.

It has no limit as that prior grows vague, so the scale is a choice that always matters.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayeskit import priors
from bayeskit.claims import INDEPENDENCE, Claim, Estimate, Event
from bayeskit.compare.candidates import VAGUE, confined, tidy, width_of
from bayeskit.errors import InferenceError, InputError
from bayeskit.fitting import Fit
from bayeskit.formatting import listed
from bayeskit.model import Conjugate, Model, Scale, element_names, tested_priors
from bayeskit.numerics import POSITIVE, REAL, UNIT, Interval, significant
from bayeskit.priors import Dirichlet, JointPrior, PerElement, Prior, split
from bayeskit.robustness import SYMBOLS, Alternative, Words, refit

_NORMALS = {REAL: priors.Normal, POSITIVE: priors.LogNormal, UNIT: priors.LogitNormal}
_CORRELATIONS = (-1.0, 1.0)
_WIDEST_LOG = math.log(10)  # one observation of a rare event would allow any order of magnitude
_SCALES, _CHEAP_SCALES = 4, 12  # in a scan: more if each fit is exact


@dataclass(frozen=True)
class Scan:
    """A Bayes factor under each of ``priors``, narrowest first. ``tips`` are where it turns.

    A parameter's prior is given as text, and a belief about any other quantity as its 95% range.
    """

    claim: Claim
    priors: tuple[str | Interval, ...]
    estimates: tuple[Estimate, ...]
    tips: tuple[str | Interval, ...]

    @property
    def sentence(self) -> str:
        return self.in_words(SYMBOLS)

    def in_words(self, words: Words) -> str:
        claim, quantity = self.claim, self.claim.event.quantity

        def text(prior: str | Interval) -> str:
            if isinstance(prior, str):
                return prior
            low, high = map(words[quantity].roughly, prior)
            return f"a 95% range of ({low}, {high})"

        is_table = claim.event.text == INDEPENDENCE
        scanned = "each row's shares" if is_table else words.phrase(quantity)
        low, high = (words.value(claim, pick(self.estimates)) for pick in (min, max))
        limit, tips = words.threshold(claim), listed(map(text, self.tips))
        crossing = f"crosses {limit} near {tips}" if tips else f"never crosses {limit}"
        return (
            f"As the prior on {scanned} widens from {text(self.priors[0])} to "
            f"{text(self.priors[-1])}, {words.subject(claim)} ranges from {low} to {high}, and "
            f"{crossing}."
        )


@dataclass(frozen=True, eq=False)
class Scanner:
    """Computes a Bayes factor at several scales of the prior on its quantity.

    A parameter's prior is widened or narrowed. Any other quantity gets a normal belief.
    """

    fit: Fit
    claim: Claim  # a single Bayes factor

    @property
    def quantity(self) -> str:
        return self.claim.event.quantity

    @staticmethod
    def of(fit: Fit, claim: Claim) -> Scanner:
        if claim.event == Event.of(INDEPENDENCE) and isinstance(fit.model.likelihood, Conjugate):
            return _ConcentrationScanner(fit, claim)
        return (_ArrayScanner if claim.event.is_on_array(fit.model) else Scanner)(fit, claim)

    @property
    def parameter(self) -> str:
        """The name whose prior is scanned."""
        return self.quantity

    @cached_property
    def _parameter_prior(self) -> Prior | None:
        prior = tested_priors(self.fit.model, self.quantity).get(self.quantity)
        if isinstance(prior, priors.Uniform) and self._scale.range == _CORRELATIONS:
            # Narrowed, a uniform would rule out the strong correlations.
            return confined(priors.StretchedBeta(1, 1), prior.support)
        return None if isinstance(prior, JointPrior) else prior

    @cached_property
    def _scale(self) -> Scale:
        return Scale.of(self.fit.model, self.quantity)

    def _spread_in(self, fit: Fit) -> float:
        return self._scale.centre_and_spread(fit.best(self.quantity))[1]

    @cached_property
    def _null(self) -> float:
        return float(self._scale.unbounded(np.mean(self.claim.event.ends)))

    @cached_property
    def _baseline_spread(self) -> float:
        """The spread of the baseline's prior, or `_unit_spread` if the quantity has none."""
        continuous = self._parameter_prior and split(self._parameter_prior).continuous
        return self._scale.centre_and_spread(continuous)[1] if continuous else self._unit_spread

    @cached_property
    def _posterior_spread(self) -> float:
        """The posterior's spread, under a prior too wide to affect it."""
        model = self.fit.model  # a point mass can fill the central interval, so it is left out
        fit = self._fitted(model.without_point_masses()) if model.point_masses else self.fit
        spread = self._spread_in(fit)
        width = self._baseline_spread if self._parameter_prior else math.inf
        with suppress(InferenceError, InputError):
            for _ in range(3):
                wider = VAGUE * width if self._scale.range == REAL else _WIDEST_LOG
                if spread < width / VAGUE or wider <= width:
                    break
                wide = self._model(self._widened(wider)).without_point_masses()
                width, fit = wider, self._fitted(wide)
                spread = self._spread_in(fit)
        return spread

    @cached_property
    def _unit_spread(self) -> float:
        """The spread of a unit-information prior, which is worth one observation."""
        unit = self._posterior_spread * max(self.fit.model.likelihood.sample_size, 1) ** 0.5
        return unit if self._scale.range == REAL else min(unit, _WIDEST_LOG)

    @property
    def _widest(self) -> float:
        return self._baseline_spread * (
            1 if not self._parameter_prior else 4 if self._scale.range == REAL else 2
        )

    @property
    def _is_cheap(self) -> bool:
        return bool(self.fit.exact and self._parameter_prior)

    @property
    def _has_one_null(self) -> bool:
        """Whether the null's evidence is the same under every scale, so that one fit serves."""
        return self.claim.event.is_sharp(self.fit.model)

    def _widened(self, spread: float) -> Prior:
        if self._parameter_prior:
            return tidy(self._parameter_prior.widen(spread / self._baseline_spread))
        return tidy(priors.Normal(self._null, spread))

    def _model(self, prior: Prior) -> Model:
        model = self.fit.model
        if self._parameter_prior:
            return model.with_priors(**{self.parameter: prior})
        return model.with_belief(self._scale.linked(model, self.quantity), prior)

    def _described(self, prior: Prior) -> str | Interval:
        if self._parameter_prior:
            return str(prior)
        low, high = self._scale.natural(prior.quantile([0.025, 0.975]))
        return float(low), float(high)

    def _fitted(self, model: Model) -> Fit:
        return refit(self.fit, model)

    def _estimate(self, spread: float) -> Estimate:
        fit, baseline = (
            self._fitted(self._model(self._widened(spread))),
            self.claim.evaluate(self.fit),
        )
        if baseline.bound or not self._has_one_null:
            self.claim.check(fit.model)
            return self.claim.evaluate(fit)
        gain = (fit.evidence.log - self.fit.evidence.log) * (
            1 if self.claim.measure == "BF10" else -1
        )
        value = math.exp(np.clip(math.log(baseline.value) + gain, -690, 690))
        return Estimate(
            value, value * math.hypot(baseline.error / baseline.value, fit.evidence.error)
        )

    @cached_property
    def _factors(self) -> dict[float, Estimate]:
        """The Bayes factor at each spread that is scanned."""
        ends = (
            min(self._posterior_spread, self._baseline_spread / 2),
            max(self._unit_spread, self._widest),
        )
        spreads, found = np.geomspace(*ends, _CHEAP_SCALES if self._is_cheap else _SCALES), {}
        for spread in sorted({*spreads.tolist(), self._unit_spread, self._baseline_spread}):
            with suppress(InferenceError, InputError):  # as when it leaves a hypothesis no mass
                found[spread] = self._estimate(spread)
        return found

    def _tipping_spreads(self) -> Iterator[float]:
        from scipy.optimize import brentq

        def excess(log_spread: float) -> float:
            return self._estimate(math.exp(log_spread)).value - self.claim.threshold

        sides = {
            spread: float(self.claim.sides(*factor)) for spread, factor in self._factors.items()
        }
        for ends in pairwise(spread for spread, side in sides.items() if side):
            if sides[ends[0]] != sides[ends[1]]:
                pair, logs = [self._factors[end] for end in ends], np.log(ends)
                if not self._is_cheap or any(factor.error or factor.bound for factor in pair):
                    heights = np.log([factor.value / self.claim.threshold for factor in pair])
                    yield math.exp(logs[0] - heights[0] * np.ptp(logs) / np.diff(heights)[0])
                else:
                    yield math.exp(brentq(excess, *logs, xtol=1e-3))

    @cached_property
    def scan(self) -> Scan | None:
        if len(self._factors) < 2:
            return None
        scanned, tips = (
            tuple(self._described(self._widened(spread)) for spread in spreads)
            for spreads in (self._factors, self._tipping_spreads())
        )
        return Scan(self.claim, scanned, tuple(self._factors.values()), tips)

    def alternatives(self) -> Iterator[tuple[str, Alternative]]:
        """Yield the scanned priors that count towards the verdict.

        Very narrow ones do not, since they hardly differ from the null hypothesis.
        """
        options = {"unit information": (self._unit_information, "Worth one observation.")}
        if self._parameter_prior:
            factor = self._widest / self._baseline_spread
            wider = f"The baseline with {factor:.0f} times the spread."
            options["wider"] = lambda: self._widened(self._widest), wider
        baseline_side = self.claim.sides(*self.claim.evaluate(self.fit))
        sides = {spread: self.claim.sides(*estimate) for spread, estimate in self._factors.items()}
        least = min(self._unit_spread, self._baseline_spread / 2)
        turning = [
            spread for spread, side in sides.items() if spread >= least and side != baseline_side
        ]
        if turning:  # the clearest, and of those the nearest to the baseline
            spread = min(
                turning, key=lambda s: (not sides[s], abs(math.log(s / self._baseline_spread)))
            )
            why = "The scale nearest the baseline's, of those scanned, at which the claim turns."
            options["rescaled"] = lambda: self._widened(spread), why
        changed = self._changed if self._parameter_prior else ()
        tried = []
        for label, (make, why) in options.items():
            with suppress(InputError):
                if (prior := make()) not in tried:
                    tried.append(prior)
                    yield (
                        f"{self.parameter}: {label}",
                        Alternative(self._model(prior), changed, why),
                    )

    @property
    def _changed(self) -> tuple[str, ...]:
        return (self.parameter,)

    def _unit_information(self) -> Prior:
        if not (self._parameter_prior and self._scale.range in _NORMALS):
            return self._widened(self._unit_spread)
        normal = tidy(_NORMALS[self._scale.range](self._null, self._unit_spread))
        return confined(normal, self._parameter_prior.support)


class _ArrayScanner(Scanner):
    """Widens or narrows the priors of all of an array's elements alike, as of a regression's term.

    An array's spread is the geometric mean of those of its elements.
    """

    @cached_property
    def _priors(self) -> Mapping[str, Prior]:
        return tested_priors(self.fit.model, self.quantity)

    @cached_property
    def _parameter_prior(self) -> Prior:
        each, shape = tuple(self._priors.values()), self.fit.model.shape(self.quantity)
        if self.quantity in self._priors or len(set(each)) == 1:
            return each[0]
        return PerElement(each, shape)

    @property
    def _changed(self) -> tuple[str, ...]:
        return tuple(self._priors)

    @cached_property
    def _baseline_spread(self) -> float:
        return _geometric_mean(
            width_of(prior, False)
            if isinstance(prior, JointPrior)
            else self._scale.centre_and_spread(prior)[1]
            for prior in self._priors.values()
        )

    def _spread_in(self, fit: Fit) -> float:
        elements = map(fit.best, element_names(fit.model, self.quantity))
        return _geometric_mean(self._scale.centre_and_spread(each)[1] for each in elements)

    def _widened(self, spread: float) -> Prior:
        wide = super()._widened(spread)
        if isinstance(wide, PerElement):
            return PerElement(tuple(map(tidy, wide.priors)), wide.shape)
        return wide

    def _unit_information(self) -> Prior:
        if isinstance(self._parameter_prior, JointPrior):  # its elements may differ in their units
            return self._widened(self._unit_spread)
        return super()._unit_information()


class _ConcentrationScanner(Scanner):
    """Scans a table's Dirichlet prior, whose spread is 1 over the root of its mean concentration.

    The scan runs from a prior that is worth as much as the data to one worth an observation a row.
    """

    parameter, _has_one_null = "theta", False

    @cached_property
    def _parameter_prior(self) -> Dirichlet:
        prior = self.fit.model.priors[self.parameter]
        assert isinstance(prior, Dirichlet)
        return prior

    @cached_property
    def _baseline_spread(self) -> float:
        return float(np.mean(np.asarray(self._parameter_prior.a)) ** -0.5)

    @cached_property
    def _posterior_spread(self) -> float:
        model = self.fit.model
        return (model.variable(self.parameter).size / model.likelihood.sample_size) ** 0.5

    @cached_property
    def _unit_spread(self) -> float:
        return self.fit.model.shape(self.parameter)[1] ** 0.5

    def _widened(self, spread: float) -> Prior:
        counts = np.multiply(self._parameter_prior.a, (self._baseline_spread / spread) ** 2)
        return Dirichlet(np.reshape(significant(counts.ravel(), 3), counts.shape))

    def _unit_information(self) -> Prior:
        return self._widened(self._unit_spread)


def _geometric_mean(values: Iterable[float]) -> float:
    return math.exp(np.mean(np.log(list(values))))
