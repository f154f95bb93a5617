"""What an analyst wants to conclude, such as ``P(theta > 0.6) >= 0.95``."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeskit.claims.bayes_factor import bayes_factor, check_testable
from bayeskit.claims.estimate import CLOSE, TIE, Estimate
from bayeskit.claims.events import NUMBER, Event, normalised_text
from bayeskit.errors import InputError
from bayeskit.expressions import UNSIGNED, read_number, require_text
from bayeskit.fitting import Fit
from bayeskit.model import Model, locate
from bayeskit.numerics import Array, Floats, Mask, inside, quietly
from bayeskit.posterior import LEAST_ERROR, Draws, Posterior

_MEASURE = "P|E|BF10|BF01"
_CLAIM = re.compile(rf"({_MEASURE}) ?\((.+)\) ?(>=?|<=?) ?({NUMBER})", re.IGNORECASE)
_JOINING = re.compile(
    rf"(\)\s*(?:[<>]=?|[≤≥])\s*[-+\u2212]?{UNSIGNED})"
    rf"\s*(and|or)\s+(?=(?:{_MEASURE})\s*\()",
    re.IGNORECASE,
)
_RELATIONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_EXAMPLES = '"P(theta > 0.6) >= 0.95", "E(theta) < 0.2" or "BF10(theta = 0.5) >= 3"'
_ROUNDING = 1e-7  # of an exact value, relative to its claim's `unit`
_MEAN_ROUNDING = 1e-9  # of an exact mean, relative to the quantity's spread
_OVERFLOWED = 1e150  # a mean this large is taken not to exist
# If the posterior has no variance, the draws' sd understates a mean's error by up to this factor.
_WITHOUT_VARIANCE = 4.0


@dataclass(frozen=True)
class Claim:
    """A statement that a probability, a mean or a Bayes factor lies on one side of a threshold."""

    measure: str  # "P", "E", "BF10" or "BF01"
    event: Event  # for a mean, it has the quantity and no bounds
    relation: str
    threshold: float

    @staticmethod
    def of(given: object) -> Claim:
        """Parse a claim's text, or return a `Claim` as it is."""
        if isinstance(given, Claim):
            return given
        pieces = _JOINING.split(require_text(given, _EXAMPLES))
        if "or" in map(str.lower, pieces[2::3]):
            raise InputError(
                'Claims can be joined only by "and". Within one probability, "or" joins events, '
                'as in "P(a > 0 or b > 0) >= 0.9".'
            )
        parts = tuple(map(_parse_single_claim, map(operator.add, pieces[::3], [*pieces[1::3], ""])))
        return AllOf("all", parts[0].event, ">=", 0.0, parts) if parts[1:] else parts[0]

    def __str__(self) -> str:
        return f"{self.subject} {self.relation} {self.threshold:.15g}"

    @property
    def subject(self) -> str:
        return f"{self.measure}({self.event})"

    @property
    def is_probability(self) -> bool:
        return self.measure == "P"

    @property
    def is_bayes_factor(self) -> bool:
        return self.measure in ("BF10", "BF01")

    @property
    def parts(self) -> tuple[Claim, ...]:
        """The claims that are joined by "and", or this claim alone."""
        return (self,)

    @property
    def quantities(self) -> list[str]:
        """The distinct quantities that its parts are about, as keys of a `Fit`."""
        return list(dict.fromkeys(part.event.quantity for part in self.parts))

    def comparisons(self, model: Model) -> list[Event]:
        """Return each comparison of a single quantity, including those inside joint events."""
        return [event for part in self.parts for event in part.event.comparisons_in(model)]

    def marks(self, model: Model, quantity: str) -> list[float]:
        """Return the numbers with which the claim compares this quantity or its mean."""
        events = ((part, event) for part in self.parts for event in part.comparisons(model))
        ends = (
            event.ends or [part.threshold] for part, event in events if event.quantity == quantity
        )
        return sorted({end for event_ends in ends for end in event_ends})

    @property
    def unit(self) -> float:
        """The size against which a distance from the threshold is large or small."""
        if self.measure == "E":
            return abs(self.threshold)
        return min(self.threshold, abs(1 - self.threshold) or 1)

    @property
    def at_least(self) -> bool:
        """Whether the claim holds for values above its threshold."""
        return self.relation[0] == ">"

    def met_by(self, value: Floats) -> Mask:
        """Return whether a value satisfies the claim, ignoring its Monte Carlo error."""
        # Rounding must not decide a tie, as P(theta > 0.5) >= 0.5 is on symmetric data.
        nudge = TIE if self.relation in (">", "<=") else -TIE
        return _RELATIONS[self.relation](value, self.threshold + nudge * abs(self.threshold))

    def settled_by(self, estimate: Estimate) -> bool:
        """Whether neither Monte Carlo nor rounding error could change the outcome."""
        return bool(self.sides(*estimate))

    def sides(self, values: Array | float, errors: Array | float, bounds: Array | int) -> Array:
        """Return 1 where the claim clearly holds, -1 where it clearly fails, and otherwise 0.

        The arguments are the fields of an `Estimate`, or arrays of them. A value is clear if it
        lies more than `CLOSE` Monte Carlo standard errors from the threshold.
        """
        tolerance = CLOSE * errors + max(_ROUNDING * self.unit, 1e-300)
        low = np.where(bounds < 0, -np.inf, values - tolerance)
        high = np.where(bounds > 0, np.inf, values + tolerance)
        return 1.0 * self.met_by(low) + self.met_by(high) - 1

    def check(self, model: Model) -> None:
        """Refuse, before any sampling, a claim that has no value under this model."""
        variable = self.event.check(model)
        if self.measure == "E":
            if variable not in model.known and model.moment_bounds(variable)[1] <= 1:
                raise no_mean(self.event.quantity)
        elif self.is_bayes_factor:
            check_testable(model, self.event)
        elif self.event.is_sharp(model):
            raise InputError(
                f"{self.subject} is 0 under any continuous prior. Use an interval, or "
                f"BF01({self.event}) to weigh the point against the rest, or give the prior a "
                f"Point({self.event.lower:g})."
            )

    def evaluate(self, fit: Fit, exactly: bool = False) -> Estimate:
        """Return the claim's probability, mean or Bayes factor.

        With ``exactly``, a NUTS fit answers from its exact posterior if it has one.
        """
        if self.is_bayes_factor:
            factor = bayes_factor(fit, self.event)
            return factor if self.measure == "BF10" else factor.reciprocal()
        posterior = self.event.posterior(fit, exactly)
        if self.measure == "E":
            return mean_of(posterior, fit)
        value, error, _ = self.event.probability(posterior)
        # A condition that never changes in the draws cannot show how slowly they mix.
        if self.event.comparisons and error and value in (0, 1):
            error = max(error, LEAST_ERROR / fit.diagnostics.ess_bulk)
        return Estimate(value, error)

    def feature(self, fit: Fit) -> Array:
        """Return, by (chain, draw), the values whose average is the claim's probability or mean."""
        model, event = fit.model, self.event
        if event.quantity in model.known:
            chains = np.full(fit.shape, model.known[event.quantity])
        else:
            variable, index = locate(model, event.quantity)
            chains = fit.quantities.chains(variable, index)
            if self.is_probability and not event.may_tie(model):
                chains = inside(chains, model.support(variable))
        return chains if self.measure == "E" else event.range.contains(chains).astype(float)


@dataclass(frozen=True)
class AllOf(Claim):
    """Claims joined by "and". Its value is the margin of the part that decides the outcome.

    A margin is the distance past a threshold, over that claim's `unit`, so all hold at 0 or more.
    ``event`` is that of the first part.
    """

    joined: tuple[Claim, ...]

    def __str__(self) -> str:
        return " and ".join(map(str, self.joined))

    @property
    def subject(self) -> str:
        return "the claims' least margin"

    @property
    def parts(self) -> tuple[Claim, ...]:
        return self.joined

    @property
    def unit(self) -> float:
        return 1.0

    def check(self, model: Model) -> None:
        for part in self.joined:
            part.check(model)

    def evaluate(self, fit: Fit, exactly: bool = False) -> Estimate:
        return self.combine([part.evaluate(fit, exactly) for part in self.joined])

    def combine(self, estimates: Sequence[Estimate]) -> Estimate:
        """Return the deciding margin: a clear failure, else one in doubt, else the smallest."""
        margins = map(_margin, self.joined, estimates)
        return min(margins, key=lambda margin: (float(self.sides(*margin)), margin.value))


def _margin(part: Claim, estimate: Estimate) -> Estimate:
    """Return the estimate's scaled distance from the threshold, positive if the part holds."""
    unit, sign = part.unit or 1.0, 1 if part.at_least else -1
    size = max(abs(estimate.value - part.threshold) / unit, 1e-300)
    if part.settled_by(estimate):  # a mean in tiny units must not pass for rounding error
        size = max(size, CLOSE * estimate.error / unit + 2 * _ROUNDING)
    value = size if part.met_by(estimate.value) else -size
    return Estimate(value, estimate.error / unit, sign * estimate.bound)


def _advice(text: str) -> str:
    """Suggest the claim that was probably meant, or else give examples."""
    corrected = text.replace("=>", ">=").replace("=<", "<=")
    if _CLAIM.fullmatch(corrected):
        return f"Did you mean {corrected!r:.80}?"
    if re.match(r"BF(10|01) ?[<>]", corrected, re.IGNORECASE):
        return 'Name the null in brackets, as in "BF10(rho = 0) >= 3" or "BF10(independence) >= 3".'
    if re.fullmatch(rf"[^()]+[<>]=? ?{NUMBER}", corrected):
        return f'Say how sure you need to be, as in "P({corrected:.80}) >= 0.95".'
    return f"Write it like {_EXAMPLES}."


def _parse_single_claim(given: str) -> Claim:
    text = normalised_text(given, _EXAMPLES)
    if not (match := _CLAIM.fullmatch(text)):
        raise InputError(f"Cannot read the claim {text!r:.80}. {_advice(text)}")
    measure, inner, threshold = match[1].upper(), match[2].strip(), read_number(match[4])
    if measure == "E":
        return Claim(measure, Event(inner, -math.inf, math.inf, inner), match[3], threshold)
    claim = Claim(measure, Event.of(inner), match[3], threshold)
    if claim.is_probability and not 0 < threshold < 1:
        hint = f" For {threshold:g}%, write {threshold / 100:g}." * (1 < threshold < 100)
        raise InputError(f"The threshold in {text!r} must lie between 0 and 1.{hint}")
    if threshold <= 0:
        raise InputError(f"The threshold in {text!r} must be positive.")
    return claim


def no_mean(quantity: str) -> InputError:
    return InputError(
        f"E({quantity}) does not exist, or cannot be measured: the posterior's tails are too "
        "heavy, as when a denominator can be near 0. Make the claim about a probability, such as "
        f"P({quantity} > 1), or give the quantity lighter tails."
    )


@quietly
def mean_of(posterior: Posterior, fit: Fit) -> Estimate:
    """Return a posterior mean with its Monte Carlo error, refusing one that does not exist."""
    mean, source = posterior.mean(), posterior.source
    if not abs(mean) < _OVERFLOWED:
        raise no_mean(posterior.name)
    if not isinstance(source, Draws):
        # Rounding must not give a sign to a mean of 0.
        is_rounding = abs(mean) < _MEAN_ROUNDING and abs(mean) < _MEAN_ROUNDING * posterior.spread()
        return Estimate(0.0 if is_rounding else mean)
    mcse, deviation = (
        source.sd() / source.ess**0.5,
        largest_deviation(source.chains, fit, posterior.name),
    )
    ess = min(source.ess, fit.diagnostics.ess_bulk)
    return Estimate(mean, float(mean_error(mcse, source.moments, deviation, ess)))


def mean_error(mcse: Floats, moments: Floats, deviation: Floats, ess: Floats) -> Array:
    """Return the usual MCSE of a mean, raised for heavy tails and for values that no draw reached.

    ``moments`` is the order below which moments exist. ``deviation`` is a `largest_deviation`.
    """
    error = mcse * np.where(moments > 2, 1, _WITHOUT_VARIANCE)
    # A rarely incurred loss shows in few draws or none, and then their sd understates the error.
    return np.maximum(error, LEAST_ERROR * deviation / ess)


def largest_deviation(draws: Array, fit: Fit, quantity: str) -> float:
    """Return the draws' largest distance from their median, or a guess if they are all equal."""
    return float(np.abs(draws - np.median(draws)).max()) or _scale(fit, quantity)


def _scale(fit: Fit, quantity: str) -> float:
    """Guess how far a quantity could move, when it is the same in every draw."""
    model = fit.model
    if np.isfinite(width := np.ptp(model.support(quantity))):
        return float(width)
    names = (name for name in model.names.sources(quantity) if name in fit.quantities.arrays)
    return max([1.0, *(float(np.ptp(fit.quantities.arrays[name])) for name in names)])
