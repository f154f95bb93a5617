"""What an analyst wants to conclude, such as ``P(theta > 0.6) >= 0.95``."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass

import numpy as np

from bayeskit.claims.bayes_factor import bayes_factor, check_testable
from bayeskit.claims.estimate import CLOSE, TIE, Estimate
from bayeskit.claims.events import NUMBER, Event, plain, read_number
from bayeskit.errors import InputError
from bayeskit.inference import Fit
from bayeskit.model import Model
from bayeskit.numerics import Array, Floats, Mask

_CLAIM = re.compile(rf"(P|BF10|BF01) ?\((.+)\) ?(>=?|<=?) ?({NUMBER})", re.IGNORECASE)
_RELATIONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_EXAMPLES = '"P(theta > 0.6) >= 0.95", "P(0.1 < theta < 0.2) >= 0.8" or "BF10(theta = 0.5) >= 3"'


@dataclass(frozen=True)
class Claim:
    measure: str  # "P", "BF10" or "BF01"
    event: Event
    relation: str
    threshold: float

    @staticmethod
    def of(given: object) -> Claim:
        if isinstance(given, Claim):
            return given
        text = plain(given, _EXAMPLES)
        if not (match := _CLAIM.fullmatch(text)):
            raise InputError(f"Cannot read the claim {text!r:.80}. Write it like {_EXAMPLES}.")
        claim = Claim(match[1].upper(), Event.of(match[2].strip()), match[3], read_number(match[4]))
        threshold = claim.threshold
        if claim.is_probability and not 0 < threshold < 1:
            hint = f" For {threshold:g}%, write {threshold / 100:g}." * (1 < threshold < 100)
            raise InputError(f"The threshold in {text!r} must lie between 0 and 1.{hint}")
        if threshold <= 0:
            raise InputError(f"The threshold in {text!r} must be positive.")
        return claim

    def __str__(self) -> str:
        return f"{self.subject} {self.relation} {self.threshold:.15g}"

    @property
    def subject(self) -> str:
        return f"{self.measure}({self.event})"

    @property
    def is_probability(self) -> bool:
        return self.measure == "P"

    @property
    def at_least(self) -> bool:
        """Whether it is large values that make the claim."""
        return self.relation[0] == ">"

    def met_by(self, value: Floats) -> Mask:
        # Rounding must not decide a tie, as P(theta > 0.5) >= 0.5 is on symmetric data.
        nudge = TIE if self.relation in (">", "<=") else -TIE
        return _RELATIONS[self.relation](value, self.threshold * (1 + nudge))

    def settled_by(self, estimate: Estimate) -> bool:
        """Whether neither Monte Carlo nor rounding error could change the outcome."""
        return bool(self.sides(*estimate))

    def sides(self, values: Array | float, errors: Array | float, bounds: Array | int) -> Array:
        """For the fields of `Estimate`: 1 if it clearly holds, -1 if it clearly fails, else 0."""
        rounding = 1e-7 * min(self.threshold, abs(1 - self.threshold) or 1)
        doubt = CLOSE * errors + rounding
        low = np.where(bounds < 0, -np.inf, values - doubt)
        high = np.where(bounds > 0, np.inf, values + doubt)
        return 1.0 * self.met_by(low) + self.met_by(high) - 1

    def check(self, model: Model) -> None:
        """Refuse, before any sampling, a claim that has no value under this model."""
        self.event.check(model)
        if not self.is_probability:
            check_testable(model, self.event)
        elif self.event.is_sharp(model):
            raise InputError(
                f"{self.subject} is 0 under any continuous prior. Use an interval, or "
                f"BF01({self.event}) to weigh the point against the rest."
            )

    def evaluate(self, fit: Fit, exactly: bool = False) -> Estimate:
        """With ``exactly``, from the exact posterior wherever a NUTS fit has one."""
        if not self.is_probability:
            factor = bayes_factor(fit, self.event)
            return factor if self.measure == "BF10" else factor.reciprocal()
        return self.event.probability(self.event.posterior(fit, exactly))
