"""Statements about one quantity, such as ``theta > 0.6``. Text is parsed, never evaluated."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

from bayeskit.decisions.estimate import Estimate
from bayeskit.errors import InputError
from bayeskit.factories import Model
from bayeskit.inference.quantities import locate
from bayeskit.posterior import Posterior

MAX_TEXT = 2000

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?: ?%)?"
# A name is whatever is not a comparison, so that any variable or group label can be one.
_EVENT = re.compile(
    rf"(?:(?P<left>{NUMBER}) ?(?P<before><=?|>=?|==?) ?)?"
    r"(?P<name>[^<>=\[]+?(?:\[.*\])?)"
    rf"(?: ?(?P<after><=?|>=?|==?) ?(?P<right>{NUMBER}))?"
)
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
        bounds: dict[str, list[float]] = {"<": [], ">": [], "=": []}
        if match["before"]:
            sign = {"<": ">", ">": "<", "=": "="}[match["before"][0]]
            bounds[sign].append(read_number(match["left"]))
        if match["after"]:
            bounds[match["after"][0]].append(read_number(match["right"]))
        lowers, uppers = bounds[">"] + bounds["="], bounds["<"] + bounds["="]
        lower, upper = max(lowers, default=-math.inf), min(uppers, default=math.inf)
        if len(lowers) > 1 or len(uppers) > 1 or (lower >= upper and not bounds["="]):
            raise InputError(f"{text!r:.80} is no interval. Write it as low < quantity < high.")
        return Event(match["name"].strip(), lower, upper, text)

    def __str__(self) -> str:
        return self.text

    @property
    def point(self) -> bool:
        return self.lower == self.upper

    @property
    def ends(self) -> list[float]:
        """The finite bounds."""
        return sorted({end for end in (self.lower, self.upper) if math.isfinite(end)})

    def probability(self, distribution: Posterior) -> Estimate:
        bounds = self.lower, self.upper
        return Estimate(distribution.prob(*bounds), distribution.prob_mcse(*bounds))

    def check(self, model: Model) -> str:
        """Refuse an unknown quantity, or a bound that it cannot reach. Returns its variable."""
        variable, _ = locate(model, self.quantity)
        ranges = {**model.likelihood.parameters, **model.likelihood.derived_ranges}
        least, most = ranges.get(variable, (-math.inf, math.inf))
        for end in self.ends:
            if not least <= end <= most:
                hint = f" For {end:g}%, write {end / 100:g}." if most == 1 < end <= 100 else ""
                raise InputError(
                    f"{self.text!r} compares {self.quantity} with {end:g}, but it lies between "
                    f"{least:g} and {most:g}.{hint}"
                )
        return variable
