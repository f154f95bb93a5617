"""How skeptical someone would have to be, before the data, to reject a claim."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayeskit.claims import Estimate
from bayeskit.compare.effect_likelihood import CONTRADICTED, EffectLikelihood
from bayeskit.compare.views import with_normal_prior
from bayeskit.errors import InferenceError, InputError
from bayeskit.fitting import Fit, fit_from, recommended_setting
from bayeskit.formatting import Displayed, rounded
from bayeskit.numerics import Interval, quietly
from bayeskit.robustness import SYMBOLS, Words

_MOST_REFITS = 5
_MOST_ERROR = 0.25  # relative, in an sd that the draws are trusted to give
_Z_95 = float(ndtri(0.975))


@dataclass(frozen=True, repr=False)
class Skeptic(Displayed):
    """The widest normal prior on an effect, at its centre of doubt, that rejects a claim.

    Attributes
    ----------
    threshold
        Its centre: no effect or the claim's threshold, whichever is less favourable to the claim.
    interval
        Its central 95%, in the quantity's own units.
    sd
        On the unbounded scale: the log for a positive quantity, the logit for a rate.
    worth
        Its precision over that of the data: 1 is as firm as all the evidence.
    error
        The relative standard error of ``sd``. It is 0 if exact, and NaN if the skeptic is too
        firm for the draws, so that a normal curve stands in for the likelihood.
    contradicted
        Whether the data are over three times as likely under a wider prior with the same centre.
    """

    quantity: str
    threshold: float
    interval: Interval
    sd: float
    worth: float
    error: float = 0.0
    contradicted: bool = False
    replaces: bool = False  # False in files from 0.2.0, where it was added to the baseline's prior

    @property
    def worth_error(self) -> float:
        """The standard error of ``worth``, taken as at least 5% of it."""
        return self.worth * (0.5 if math.isnan(self.error) else max(2 * self.error, 0.05))

    @property
    def sentence(self) -> str:
        return self.in_words(SYMBOLS)

    def in_words(self, words: Words) -> str:
        view = f"{words.phrase(self.quantity)} lies between {self._ends(words)}"
        if not self.replaces:
            return (
                f"To reject this, you would have to add to the baseline a 95% belief that {view}."
            )
        centre = words[self.quantity].stated(self.threshold)
        return (
            f"To reject this, a skeptic centred on {centre} would have to be 95% sure beforehand "
            f"that {view}{', which the data contradict' * self.contradicted}."
        )

    def as_tipping_point(self, words: Words) -> str:
        """Return the sentence as a paper would put it."""
        centre = words[self.quantity].stated(self.threshold)
        return (
            f"The tipping point was a skeptical prior on {words.phrase(self.quantity)}"
            f"{', added to the baseline' * (not self.replaces)}, centred on {centre} with 95% "
            f"between {self._ends(words)}{', which the data contradict' * self.contradicted}."
        )

    def _ends(self, words: Words) -> str:
        label = words[self.quantity]

        def printed(end: float) -> str:
            """Return the digits that tell it from the centre, and from a rate's bounds."""
            is_rate = self.interval[0] > 0 and self.interval[1] < 1
            marks = (self.threshold, 0, 1) if is_rate else (self.threshold, 0)
            step = min(abs(end - mark) or 1 for mark in marks) / 10
            return rounded(end * label.factor, step * label.factor)

        low, high = map(printed, self.interval)
        hedge = "very roughly " if math.isnan(self.error) else "about " * bool(self.error)
        return hedge + label.span(low, high, "and")

    def _blocks(self) -> list[str]:
        return [self.sentence, f"That view is worth {self.worth:.3g} times the evidence."]


class _Bracket(NamedTuple):
    """What one likelihood shows of the skeptic's sd at which the claim turns."""

    accepting: float  # the narrowest that is known to accept it; infinite if none is
    rejecting: float  # the widest that is known to reject it; 0 if none is
    error: float = math.nan  # once the two have met


type FindFirm = Callable[[EffectLikelihood, _Bracket], Skeptic | None]


def mildest_skeptic(
    likelihoods: Iterable[EffectLikelihood], if_firm: FindFirm | None = None
) -> Skeptic | None:
    """Return the widest skeptical prior that rejects the claim, over all of its effects.

    Return None if even a flat prior rejects the claim, or if no skeptic does. One that is too firm
    for the draws at hand is left to ``if_firm``: `by_normal_curve`, `by_sampling`, or nothing.
    """
    found, need_sampling = [], []
    for likelihood in likelihoods:
        bracket = _bracket(likelihood)
        if bracket.accepting == math.inf and (likelihood.is_proper or bracket.rejecting):
            return None
        if not math.isnan(bracket.error):
            found.append(_skeptic(likelihood, bracket.rejecting, bracket.error))
        elif _normal_guess(likelihood):
            need_sampling.append((likelihood, bracket))
    if if_firm and not found and need_sampling:
        nearest = max(
            need_sampling, key=lambda pair: _normal_guess(pair[0]) / pair[0].flat_posterior[1]
        )
        return if_firm(*nearest)
    return min(found, key=lambda skeptic: skeptic.worth, default=None)


@quietly
def _bracket(likelihood: EffectLikelihood) -> _Bracket:
    """Scan the skeptic's sd from wide to narrow, and solve for the one that flips the claim."""
    from scipy.optimize import brentq

    claim, centre = likelihood.effect.claim, likelihood.effect.centre
    assert claim
    median, spread = likelihood.flat_posterior
    score = 1 + abs(median - centre) / spread
    sds = spread * np.exp(np.arange(np.log(200 * score), -np.log(40 * score), -0.1))
    answers = likelihood.under(centre, sds)
    sds, accepts = sds[answers.is_reliable], claim.met_by(answers.value[answers.is_reliable])
    if accepts.all():
        return _Bracket(sds.min(initial=math.inf), 0.0)
    # If the widest prior accepts it only within Monte Carlo error, it may take no skeptic at all.
    widest = Estimate(answers.value[answers.is_reliable][0], answers.error[answers.is_reliable][0])
    if not (first := int(accepts.argmin())) or (widest.error and not claim.settled_by(widest)):
        return _Bracket(math.inf, sds[0])

    def excess(sd: float) -> float:
        return float(likelihood.under(centre, sd).value[0]) - claim.threshold

    if excess(sds[first]) * excess(sds[first - 1]) > 0:  # the two only tie, to within rounding
        return _Bracket(sds[first - 1], sds[first])
    sd = brentq(excess, sds[first], sds[first - 1], rtol=1e-10, xtol=1e-300)
    slope = (excess(1.01 * sd) - excess(sd / 1.01)) / 0.02
    error = float(likelihood.under(centre, sd).error[0] / abs(slope))
    # Under a mild skeptic the error is large because the claim barely holds, and no refit helps.
    return _Bracket(sd, sd, error if error < _MOST_ERROR or sd > spread else math.nan)


def _normal_guess(likelihood: EffectLikelihood) -> float:
    """Return the sd at which the claim would turn if the likelihood were normal; 0 if at none."""
    effect, (median, spread) = likelihood.effect, likelihood.flat_posterior
    assert effect.claim
    level = effect.claim.threshold if effect.claim.is_probability else 0.5
    needed = float(ndtri(level if effect.claim.at_least else 1 - level))
    threshold = effect.centre if math.isnan(effect.threshold) else effect.threshold
    kept = np.geomspace(1, 1e-12, 2000)  # the share of the estimate that the posterior keeps
    margins = effect.direction * (effect.centre + kept * (median - effect.centre) - threshold)
    rejected = kept[1:][margins[1:] < needed * spread * np.sqrt(kept[1:])]
    return float(spread * np.sqrt(rejected[0] / (1 - rejected[0]))) if len(rejected) else 0.0


def _first_guess(likelihood: EffectLikelihood, bracket: _Bracket) -> float:
    return bracket.rejecting or min(_normal_guess(likelihood), bracket.accepting / 1.5)


def by_normal_curve(likelihood: EffectLikelihood, bracket: _Bracket) -> Skeptic:
    """Guess the skeptic by taking the likelihood to be normal beyond the draws."""
    return _skeptic(likelihood, _first_guess(likelihood, bracket), math.nan)


def by_sampling(baseline: Fit, likelihood: EffectLikelihood, bracket: _Bracket) -> Skeptic | None:
    """Find the skeptic by running NUTS under priors near a first guess at its sd."""
    effect, (accepting, rejecting, _) = likelihood.effect, bracket
    guess = _first_guess(likelihood, bracket)
    for _ in range(_MOST_REFITS):
        try:
            model = with_normal_prior(baseline.model, effect, effect.centre, guess).model
            refit = fit_from(recommended_setting(baseline), model, "nuts", baseline.seed)
        except (InferenceError, InputError):  # as for a saved PyMC model, which has no code
            break
        if not (nearby := EffectLikelihood.of(effect, [refit])):
            break
        found = _bracket(nearby)
        if not math.isnan(found.error):
            return _skeptic(likelihood, found.rejecting, found.error)
        accepting, rejecting = min(accepting, found.accepting), max(rejecting, found.rejecting)
        guess = math.sqrt(accepting * rejecting) if rejecting else accepting / 3
    else:
        if not rejecting:  # the model cannot reach the centre of doubt at all
            return None
    return _skeptic(likelihood, guess, math.nan) if guess < math.inf else None


def _skeptic(likelihood: EffectLikelihood, sd: float, error: float) -> Skeptic:
    effect = likelihood.effect
    centre, low, high = (effect.value(effect.centre + z * sd) for z in (0, -_Z_95, _Z_95))
    return Skeptic(
        effect.quantity,
        centre,
        (low, high),
        float(sd),
        worth=float((likelihood.flat_posterior[1] / sd) ** 2),
        error=error,
        contradicted=bool(likelihood.support(effect.centre, np.array([sd]))[0] < CONTRADICTED),
        replaces=True,
    )
