"""How skeptical someone would have to be, before the data, to reject a claim."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit import inference
from bayeskit.claims.claims import Claim
from bayeskit.errors import InferenceError, InputError
from bayeskit.formatting import Displayed, rounded
from bayeskit.inference import Fit
from bayeskit.inference.exact import Exact
from bayeskit.numerics import Interval, quietly
from bayeskit.robustness.compare.tilting import Doubt, Tilt, doubts
from bayeskit.robustness.words import SYMBOLS, Words

_MOST_REFITS = 4
_OUT_OF_REACH = 20  # spreads that a skeptic leaves between the posterior and the threshold
_CENTRAL = float(ndtri(0.975))
_SPLIT = 0.1  # a skeptic who leaves the quantity this near to even odds can do no more


@dataclass(frozen=True, repr=False)
class Skeptic(Displayed):
    """A normal belief, centred on a claim's threshold, on the quantity's unbounded scale.

    Attributes
    ----------
    interval
        Its central 95%, in the quantity's own units.
    sd
        On the unbounded scale: the log for a positive quantity, the logit for a rate.
    worth
        Its precision over that of the baseline posterior: 1 is as firm as all the evidence.
    error
        The relative standard error of ``sd``. It is 0 if exact, and NaN if the posterior at the
        threshold could not be sampled, so that a normal curve stands in for it.
    """

    quantity: str
    threshold: float
    interval: Interval
    sd: float
    worth: float
    error: float = 0.0

    @property
    def sentence(self) -> str:
        return self.in_words(SYMBOLS)

    def in_words(self, words: Words) -> str:
        label = words[self.quantity]

        def printed(end: float) -> str:
            """With the digits to tell it from the threshold, and from a rate's bounds."""
            step = min(abs(end - mark) or 1 for mark in (self.threshold, 0, 1)) / 10
            return rounded(end * label.factor, step * label.factor)

        low, high = map(printed, self.interval)
        span = label.span(low, high, joint="and")
        hedge = "very roughly " if math.isnan(self.error) else "about " * bool(self.error)
        return (
            "To reject this, you would have to be 95% sure beforehand that "
            f"{words.phrase(self.quantity)} lies between {hedge}{span}."
        )

    def _blocks(self) -> list[str]:
        return [self.sentence, f"That view is worth {self.worth:.3g} times the evidence."]


def mildest(fit: Fit, claim: Claim) -> Skeptic | None:
    """For a claim that holds. None if it has no side to doubt, or no skeptic would reject it."""
    found: Skeptic | None = None
    for doubt in sorted(doubts(fit, claim), key=lambda own: abs(own.distance)):
        if len(doubt.comparison.ends) == 1:
            own = solve(fit, doubt, most=found.worth if found else math.inf)
            found = own if own and not (found and found.worth <= own.worth) else found
    return found


@quietly
def solve(fit: Fit, doubt: Doubt, most: float = math.inf) -> Skeptic | None:
    """Where the draws do not reach the threshold, it refits under a skeptic near the answer.

    None is also returned once it is plain that the skeptic is worth more than ``most``.
    """
    claim, tilt = doubt.claim, Tilt.of(fit, doubt)
    accepting, rejecting = 0.0, math.inf  # the worths known to lie on either side of the answer
    for refits_left in range(_MOST_REFITS, -1, -1):
        worth, firmest = _first_to_reject(tilt, doubt)
        if worth and tilt.reaches(worth, either_side=True):
            return _skeptic(doubt, worth, tilt.error(worth) / abs(tilt.slope(worth)))
        accepts = claim.met_by(tilt.chance(tilt.worth))
        accepting, rejecting = (tilt.worth, rejecting) if accepts else (accepting, tilt.worth)
        above = np.sum(tilt.weights(firmest) * (tilt.offsets > 0))
        spent = tilt.exact or abs(above - 0.5) < _SPLIT or claim.met_by(0.5)
        if (accepts and not worth and spent) or accepting >= most:
            return None
        if tilt.worth and accepts and _score(tilt)[0] > max(abs(doubt.distance), _OUT_OF_REACH):
            return None  # the model cannot reach the threshold at all
        guess = _next_worth(tilt, doubt, accepting, rejecting)
        if not 0 < guess < math.inf:  # the draws have too few distinct values to show a tail
            return None
        if not (refits_left and (refit := _under_skeptic(fit, doubt, guess))):
            break
        tilt = Tilt.of(refit, doubt, guess)
    return _skeptic(doubt, guess, math.nan)


def _first_to_reject(tilt: Tilt, doubt: Doubt) -> tuple[float | None, float]:
    """The least worth at which the claim turns, and the greatest that the draws can speak for."""
    from scipy.optimize import brentq

    def excess(log_worth: float) -> float:
        return tilt.chance(math.exp(log_worth)) - doubt.claim.threshold

    held, firmest = None, tilt.worth
    for log_worth in np.arange(-25, 16 + 2 * math.log1p(abs(doubt.distance)), 0.5):
        if not tilt.reaches(worth := math.exp(log_worth)):
            continue
        firmest = worth
        if doubt.claim.met_by(tilt.chance(worth)):
            held = log_worth
        elif held is None:
            return None, firmest
        else:
            return math.exp(brentq(excess, held, log_worth, xtol=1e-10)), firmest
    return None, firmest


def _score(tilt: Tilt) -> tuple[float, float]:
    """The median's distance from the threshold, in the spread of the tail between; and that."""
    low, median, high = tilt.quantiles(ndtr(np.array([-2.0, 0.0, 2.0])))
    spread = (median - low if median > 0 else high - median) / 2
    return abs(median) / spread, spread


def _next_worth(tilt: Tilt, doubt: Doubt, accepting: float, rejecting: float) -> float:
    """A guess between the two: firmer as if the posterior were normal, or else milder."""
    score, spread = _score(tilt)
    ratio = (score / max(abs(ndtri(doubt.claim.threshold)), 0.25)) ** 2
    if tilt.worth == accepting:
        guess = tilt.worth + max(ratio - 1, 0.1) / spread**2
    else:
        guess = tilt.worth * np.clip(ratio, 0.01, 0.5)
    return float(guess if accepting < guess < rejecting else (accepting * rejecting) ** 0.5)


def _under_skeptic(fit: Fit, doubt: Doubt, worth: float) -> Fit | None:
    try:
        model = doubt.model(fit.model, worth)
        return inference.fit(model, "exact" if Exact.at_hand(model) else "nuts", fit.seed)
    except (InferenceError, InputError):  # as for a saved PyMC model, which has no code
        return None


def _skeptic(doubt: Doubt, worth: float, error: float) -> Skeptic:
    low, high = doubt.values(np.array([-_CENTRAL, _CENTRAL]) / worth**0.5).tolist()
    sd = doubt.spread / worth**0.5
    return Skeptic(doubt.quantity, doubt.threshold, (low, high), sd, worth, error)
