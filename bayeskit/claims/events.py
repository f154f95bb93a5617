"""Statements about quantities, such as ``theta > 0.6`` or ``a > b and sigma < 2``."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bayeskit.claims.estimate import Estimate
from bayeskit.errors import InputError
from bayeskit.expressions import (
    COMPARISONS,
    CONDITIONS,
    UNSIGNED,
    Node,
    parse,
    read_number,
    require_text,
)
from bayeskit.fitting import Fit
from bayeskit.model import Model, element_names, locate, may_tie
from bayeskit.posterior import Posterior, Range
from bayeskit.priors import split

NUMBER = rf"[-+]?{UNSIGNED}"
# When one name is compared with numbers, it may be any text without a comparison sign. So a
# variable or a label that is no identifier needs no quoting.
_ONE_NAME = re.compile(
    rf"(?:(?P<left>{NUMBER}) ?(?P<before><=?|>=?|==?) ?)?"
    r"(?P<name>[^<>=\[]+?(?:\[.*\])?)"
    rf"(?: ?(?P<after><=?|>=?|==?) ?(?P<right>{NUMBER}))?"
)
INDEPENDENCE = "independence"  # of a table's rows and columns, which is that Cramér's V is 0
_MIRRORED = str.maketrans("<>", "><")
_SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-"})
_EXAMPLES = '"theta > 0.6", "0.45 < theta < 0.55", "theta = 0.5" or "a > b and sigma < 2"'

type _Limit = tuple[str, str, float]  # a quantity, a sign and a number, in that order


def normalised_text(text: object, example: str) -> str:
    """Return the text with ASCII signs and single spaces, except in labels and quoted names."""
    parts = re.split(r"(\[.*\]|`[^`]*`)", require_text(text, example).strip())
    parts[::2] = [re.sub(r"\s+", " ", part.translate(_SPELLINGS)) for part in parts[::2]]
    return "".join(parts)


@dataclass(frozen=True)
class Event:
    """A statement that a quantity lies between two bounds or, if they are equal, on a point.

    The quantity may be an expression: ``a > b`` is ``a - b > 0``. For a joint event, the quantity
    is the whole condition, which is 1 where it holds and 0 elsewhere.
    """

    quantity: str
    lower: float
    upper: float
    text: str = field(compare=False)
    closed: tuple[bool, bool] = (False, False)  # whether a value on each bound counts
    comparisons: tuple[Event, ...] = ()  # the parts of a joint event
    negated: bool = False  # whether this part of a joint event is under a "not"

    @staticmethod
    def of(given: object) -> Event:
        text = normalised_text(given, _EXAMPLES)
        if text.lower() == INDEPENDENCE:
            return Event("cramers_v", 0.0, 0.0, INDEPENDENCE, (True, True))
        try:
            tree = parse(text)
            if tree.operation not in CONDITIONS:
                raise InputError(f"Cannot read {text!r:.80}. Write it like {_EXAMPLES}.")
        except InputError:
            if not (limits := list(_limits_on_one_name(text))):
                raise
            return _between(limits, text)
        links = tree.operands if tree.operation == "and" else (tree,)
        if all(link.operation in COMPARISONS and link.operation != "!=" for link in links):
            limits = [_limit(link) for link in links]
            if len({quantity for quantity, _, _ in limits}) == 1:
                return _between(limits, text)
        return Event(text, 1.0, 1.0, text, (True, True), tuple(_comparisons(tree)))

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
        """Return the quantity's posterior. With ``exactly``, prefer the exact one to draws."""
        if self.quantity in fit.model.known:
            return Posterior.from_weights([fit.model.known[self.quantity]], [1], self.quantity)
        return (fit.exact_posterior(self.quantity) if exactly else None) or fit[self.quantity]

    def is_on_array(self, model: Model) -> bool:
        """Whether it says that every element of an array is on a point, as of a regression term."""
        return self.point and self.quantity in model.variables and bool(model.shape(self.quantity))

    def variable_in(self, model: Model) -> str:
        """Return the variable that holds its quantity."""
        if self.quantity in model.known or self.is_on_array(model):
            return self.quantity
        if self.text == INDEPENDENCE and self.quantity not in model.variables:
            raise InputError(
                "Only bk.contingency_table has the hypothesis of independence. Name a quantity's "
                'value instead, as in "rho = 0".'
            )
        return locate(model, self.quantity)[0]

    def may_tie(self, model: Model) -> bool:
        """Whether the quantity can have mass on a single value."""
        return may_tie(model, self.variable_in(model))

    def is_sharp(self, model: Model) -> bool:
        """Whether it is a point of a continuous quantity, and so has no probability."""
        if self.point and self.quantity in model.point_masses:
            atoms = split(model.unknowns[self.quantity]).atoms
            return bool(atoms) and self.lower not in atoms
        return self.point and (self.is_on_array(model) or not self.may_tie(model))

    def comparisons_in(self, model: Model) -> Iterator[Event]:
        """Yield this event, or the parts of a joint event, that name a quantity of the model."""
        if self.is_on_array(model) and self.quantity not in model.known:
            yield from (replace(self, quantity=e) for e in element_names(model, self.quantity))
            return
        for comparison in self.comparisons or (self,):
            with suppress(InputError):  # as when "not" turns out to begin a name
                comparison.variable_in(model)
                yield comparison

    def check(self, model: Model) -> str:
        """Return the event's variable, refusing an unknown quantity or an impossible bound."""
        variable = self.variable_in(model)
        if self.comparisons:
            for comparison in self.comparisons_in(model):
                comparison.check(model)
        elif re.search("[<>=]", variable) and model.names.formula(variable):
            parse(variable)  # several comparisons must not pass for one name
        least, most = model.variable(variable).range
        for end in self.ends:
            if not least <= end <= most:
                hint = f" For {end:g}%, write {end / 100:g}." if most == 1 < end <= 100 else ""
                raise InputError(
                    f"{self.text!r} compares {self.quantity} with {end:g}, but it lies between "
                    f"{least:g} and {most:g}.{hint}"
                )
        return variable


def _limits_on_one_name(text: str) -> Iterator[_Limit]:
    if match := _ONE_NAME.fullmatch(text):
        name = match["name"].strip()
        if match["before"]:
            yield name, match["before"].translate(_MIRRORED), read_number(match["left"])
        if match["after"]:
            yield name, match["after"], read_number(match["right"])


def _comparisons(condition: Node, negated: bool = False) -> Iterator[Event]:
    if condition.operation in COMPARISONS:
        yield replace(_between([_limit(condition)], condition.text), negated=negated)
    else:
        for operand in condition.operands:
            yield from _comparisons(operand, negated != (condition.operation == "not"))


def _limit(comparison: Node) -> _Limit:
    (left, right), sign = comparison.operands, comparison.operation
    if right.operation == "number":
        return _quantity_text(left), sign, right.number
    if left.operation == "number":
        return _quantity_text(right), sign.translate(_MIRRORED), left.number
    subtracted = f"({right.text})" if right.operation in ("+", "-") else right.text
    return f"{left.text} - {subtracted}", sign, 0.0


def _quantity_text(side: Node) -> str:
    """Return one side of a comparison as text, without the backticks around a lone name."""
    return side.name if side.operation == "name" and side.text[0] == "`" else side.text


def _between(limits: Sequence[_Limit], text: str) -> Event:
    lowers = [number for _, sign, number in limits if sign[0] != "<"]
    uppers = [number for _, sign, number in limits if sign[0] != ">"]
    signs = {sign for _, sign, _ in limits}
    point = bool(signs & {"=", "==", "!="})
    lower, upper = max(lowers, default=-math.inf), min(uppers, default=math.inf)
    if len(lowers) > 1 or len(uppers) > 1 or (lower >= upper and not point):
        raise InputError(f"{text!r:.80} is no interval. Write it as low < quantity < high.")
    return Event(limits[0][0], lower, upper, text, (point or ">=" in signs, point or "<=" in signs))
