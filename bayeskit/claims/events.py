"""Statements about one quantity, such as ``theta > 0.6``. Text is parsed, never evaluated."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace

from bayeskit.claims.estimate import Estimate
from bayeskit.errors import InputError
from bayeskit.inference import Fit
from bayeskit.inference.quantities import locate, unknown_behind
from bayeskit.model import Model
from bayeskit.model.protocols import HasAtoms
from bayeskit.numerics import REAL
from bayeskit.posterior import Posterior
from bayeskit.posterior.draws import Draws
from bayeskit.posterior.ranges import Range

MAX_TEXT = 2000

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?: ?%)?"
# A name is whatever is not a comparison, so that any variable or group label can be one.
_EVENT = re.compile(
    rf"(?:(?P<left>{NUMBER}) ?(?P<before><=?|>=?|==?) ?)?"
    r"(?P<name>[^<>=\[]+?(?:\[.*\])?)"
    rf"(?: ?(?P<after><=?|>=?|==?) ?(?P<right>{NUMBER}))?"
)
_MIRRORED = str.maketrans("<>", "><")
_SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-"})


def plain(text: object, example: str) -> str:
    """Text with its signs in ASCII and single spaces. Group labels, in brackets, are left alone."""
    if not isinstance(text, str):
        raise InputError(f"{text!r:.60} must be text, such as {example}.")
    if len(text) > MAX_TEXT:
        raise InputError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT:,}.")
    parts = re.split(r"(\[.*\])", text.strip())
    parts[::2] = [re.sub(r"\s+", " ", part.translate(_SPELLINGS)) for part in parts[::2]]
    return "".join(parts)


def read_number(text: str) -> float:
    value = float(text.rstrip(" %")) / (100 if text.endswith("%") else 1)
    if not math.isfinite(value):
        raise InputError(f"{text:.60} is too large for a floating-point number.")
    return value


@dataclass(frozen=True)
class Event:
    """That a quantity lies between two bounds or, if they are equal, on a point."""

    quantity: str
    lower: float
    upper: float
    text: str = field(compare=False)
    closed: tuple[bool, bool] = (False, False)  # whether a value on each bound counts

    @staticmethod
    def of(given: object) -> Event:
        examples = '"theta > 0.6", "0.45 < theta < 0.55" or "theta = 0.5"'
        text = plain(given, examples)
        match = _EVENT.fullmatch(text)
        if not match or not (match["before"] or match["after"]):
            raise InputError(
                f"Cannot read {text!r:.80}. Compare one quantity with numbers, as in {examples}. "
                "To compare two quantities, use their difference where the model has one."
            )
        comparisons = []  # as in "quantity > number"
        if match["before"]:
            comparisons.append((match["before"].translate(_MIRRORED), read_number(match["left"])))
        if match["after"]:
            comparisons.append((match["after"], read_number(match["right"])))
        lowers = [number for sign, number in comparisons if sign[0] != "<"]
        uppers = [number for sign, number in comparisons if sign[0] != ">"]
        signs = {sign for sign, _ in comparisons}
        point = bool(signs & {"=", "=="})
        lower, upper = max(lowers, default=-math.inf), min(uppers, default=math.inf)
        if len(lowers) > 1 or len(uppers) > 1 or (lower >= upper and not point):
            raise InputError(f"{text!r:.80} is no interval. Write it as low < quantity < high.")
        closed = point or ">=" in signs, point or "<=" in signs
        return Event(match["name"].strip(), lower, upper, text, closed)

    def __str__(self) -> str:
        return self.text

    @property
    def point(self) -> bool:
        return self.lower == self.upper

    @property
    def ends(self) -> list[float]:
        """The finite bounds."""
        return sorted({end for end in (self.lower, self.upper) if math.isfinite(end)})

    @property
    def range(self) -> Range:
        return Range(self.lower, self.upper, *self.closed)

    def probability(self, distribution: Posterior) -> Estimate:
        source = distribution.source
        return Estimate(source.mass(self.range), source.mass_error(self.range))

    def posterior(self, fit: Fit, exactly: bool) -> Posterior:
        """The quantity's. With ``exactly``, the exact one wherever a NUTS fit has it."""
        if self.quantity in fit.model.known:
            return Posterior.from_weights([fit.model.known[self.quantity]], [1], self.quantity)
        posterior = (fit.exact_posterior(self.quantity) if exactly else None) or fit[self.quantity]
        source = posterior.source
        if isinstance(source, Draws) and source.support != REAL and self.may_tie(fit.model):
            # Its draws on an end of the support are really there, not rounded onto it.
            return Posterior(replace(source, support=REAL), self.quantity)
        return posterior

    def may_tie(self, model: Model) -> bool:
        """Whether the quantity can have mass on a single value. Priors never give it any."""
        likelihood = model.likelihood
        if self.quantity in model.known:
            return True
        variable, _ = locate(model, self.quantity)
        arrays = {own.element_of for own in likelihood.parameters.values()}
        if unknown_behind(model, self.quantity) or variable in (*arrays, *model.latent):
            return False
        # A rate of 0 or 1, or a spread or a slope of 0, can pin what is derived from it.
        pinning = (x in (0, *model.variable(name).range) for name, x in model.known.items())
        if not model.size or any(pinning):
            return True
        return isinstance(likelihood, HasAtoms) and likelihood.may_have_atoms(variable)

    def is_sharp(self, model: Model) -> bool:
        """Whether it is a point of a continuous quantity, and so has no probability."""
        return self.point and not self.may_tie(model)

    def check(self, model: Model) -> str:
        """Refuse an unknown quantity, or a bound that it cannot reach. Returns its variable."""
        known = self.quantity in model.known
        variable = self.quantity if known else locate(model, self.quantity)[0]
        least, most = model.variable(variable).range
        for end in self.ends:
            if not least <= end <= most:
                hint = f" For {end:g}%, write {end / 100:g}." if most == 1 < end <= 100 else ""
                raise InputError(
                    f"{self.text!r} compares {self.quantity} with {end:g}, but it lies between "
                    f"{least:g} and {most:g}.{hint}"
                )
        return variable
