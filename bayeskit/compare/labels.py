"""Quantities, claims and priors in the reader's words, with the user's names and units."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeskit.claims import INDEPENDENCE, Claim, Estimate, Event
from bayeskit.compare.stances import View
from bayeskit.errors import InputError, located, unknown_name
from bayeskit.formatting import SUMMARY_COLUMNS, listed, readable, rounded
from bayeskit.model import Model, Scale, locate
from bayeskit.numerics import REAL, UNIT, Array, Interval, within
from bayeskit.priors import LOCATION, NAMED, RATE, SCALE, SHAPE, Family
from bayeskit.robustness import Alternative, Label, Sweep, Words

_EXAMPLE = '{"theta": "cure rate"} or {"theta": {"name": "cure rate", "percent": True}}'
_KEYS = {"name": str, "unit": str, "percent": bool}
_NAME = re.compile(r"`[^`]*`|(?<![\w.])[^\W\d]\w*(?:\[[^\]]*\])?")  # within an expression
_VIEW = re.compile(
    r"(skeptic|enthusiast|pessimist)(?: of (above|below) (-?\d+(?:\.\d+)?(?:e[-+]\d+)?))?"
)
_RELATIONS = {">=": "at least", ">": "above", "<=": "at most", "<": "below"}
_LIFT = (-1.0, math.inf)  # the range of a relative change
_REMOTE = 1e-4  # a probability whose digits no longer interest a reader
CENTRAL = ndtri([0.025, 0.975])
_LONGEST_PRIOR = 90  # characters, past which only the section on the priors spells one out
_ROLES = {LOCATION: "centre", SCALE: "scale", RATE: "rate", SHAPE: "shape {}"}
_PARAMETERS = {"nu": "degrees of freedom", "lower": "lower bound", "upper": "upper bound"}


@dataclass(frozen=True)
class Labels(Words):
    """The user's names and units. An array's element without a label takes the array's."""

    given: Mapping[str, Label] = field(default_factory=dict)
    rates: frozenset[str] = frozenset()  # printed as percentages, unless a label says otherwise
    main_claim: Claim | None = None  # a report opens with it, so later it is just "the claim"
    main_effect: str = ""  # its views need not name it

    @staticmethod
    def of(
        given: object, model: Model | None, earlier: Mapping[str, object] | None = None
    ) -> Labels:
        """Check ``given``, which adds to the ``earlier`` labels of a study file."""
        if not isinstance(given := {} if given is None else given, Mapping):
            raise InputError(f"labels={given!r:.60} must be a dict, as in {_EXAMPLE}.")
        found, rates = {}, _rates(model) if model else frozenset()
        for quantity, entry in {**(earlier or {}), **given}.items():
            with located(f"The label of {quantity}"):
                found[quantity] = _label(quantity, entry, _range(model, quantity), rates)
        return Labels(found, rates)

    def __getitem__(self, quantity: str) -> Label:
        if quantity in self.given:
            return self.given[quantity]
        if not self.covers(quantity) and _is_among(quantity, self.rates):
            return Label(quantity, "%", percent=True)
        if (element := _NAME.fullmatch(quantity)) and "[" in element[0]:
            array, _, place = quantity[:-1].partition("[")
            whole = self.given.get(array)
            return whole._replace(name=f"{whole.name} for {place}") if whole else Label(quantity)
        # The parts of an expression have their names, but their units may not be the whole's.
        return Label(_NAME.sub(lambda part: self._part(part[0]), quantity))

    def _part(self, text: str) -> str:
        name = text.strip("`")
        return self[name].name if self.covers(name) else text

    def covers(self, quantity: str) -> bool:
        return bool({quantity, quantity.partition("[")[0]} & self.given.keys())

    def prior(self, name: str) -> str:
        """Return an alternative's name, with the quantities in an automatic one relabelled."""
        quantities, colon, rest = name.rpartition(": ")
        if not (quantities and (view := _VIEW.fullmatch(rest))):
            return f"{self[quantities].name}{colon}{rest}"
        who, side, value = view.groups()
        bound = f"{side} {self[quantities].stated(float(value))}" if side else ""
        if quantities == self.main_effect:
            return f"{who} ({bound})" if bound else who
        return f"{who} about {self.phrase(quantities)}" + f" being {bound}" * bool(bound)

    def about(self, effect: str) -> Labels:
        """Return the labels for a place where it is plain which effect the views are of."""
        return replace(self, main_effect=effect)

    def phrase(self, quantity: str) -> str:
        """Return a quantity's name for the middle of a sentence: "the cure rate", but "theta"."""
        name = self[quantity].name
        bare = name == quantity or not name[0].islower() or name.startswith(("the ", "a ", "an "))
        return name if bare else f"the {name}"

    def summary(self, quantity: str, row: Any) -> list[str]:
        return self[quantity].cells(row, SUMMARY_COLUMNS)

    def distributed(self, quantity: str, prior: str) -> str:
        each = swept_priors(quantity, prior).items()
        return listed(f"the prior {text} on {self.phrase(name)}" for name, text in each)

    def claim(self, claim: Claim) -> str:
        return "the claim" if claim == self.main_claim else f"the claim “{self.statement(claim)}”"

    def statement(self, claim: Claim) -> str:
        """Return a claim in words: "the probability that the rate is above 60% is at least 95%"."""
        return ", and ".join(f"{self.subject(part)} is {self.needed(part)}" for part in claim.parts)

    def subject(self, claim: Claim) -> str:
        if len(claim.parts) > 1:
            return claim.subject
        if claim.measure == "E":
            return f"the expected value of {self.phrase(claim.event.quantity)}"
        said = self.event(claim.event)
        if claim.is_probability:
            return f"the probability that {said}"
        side = "against" if claim.measure == "BF10" else "for"
        return f"the Bayes factor {side} the hypothesis that {said}"

    def event(self, event: Event) -> str:
        """Return an event in words, such as "the cure rate is above 60%"."""
        if event.text == INDEPENDENCE:
            return "the rows and columns are independent"
        if event.comparisons:
            parts = {part.text: self.event(part) for part in event.comparisons}
            pattern = "|".join(map(re.escape, sorted(parts, key=len, reverse=True)))
            return re.sub(pattern, lambda found: parts[found[0]], event.text)
        label, name = self[event.quantity], self.phrase(event.quantity)
        if len(event.ends) == 2:
            return f"{name} is between {label.stated(event.lower)} and {label.stated(event.upper)}"
        side = (">" if math.isinf(event.upper) else "<") + "=" * any(event.closed)
        equality = "not equal to" if "!=" in event.text else "equal to"
        relation = equality if event.point else _RELATIONS[side]
        left, minus, right = event.quantity.partition(" - ")
        if minus and minus not in event.text:  # it was written as a > b
            return f"{self.phrase(left)} is {relation} {self.phrase(right)}"
        return f"{name} is {relation} {label.stated(event.ends[0])}"

    def needed(self, claim: Claim) -> str:
        """Return what a claim requires, such as "at least 95%"."""
        return f"{_RELATIONS[claim.relation]} {self.threshold(claim)}"

    def threshold(self, claim: Claim) -> str:
        return self._in_units(f"{claim.threshold:.12g}", claim)

    def value(self, claim: Claim, estimate: Estimate) -> str:
        *bound, number = estimate.text(claim.threshold).split()
        if claim.is_probability and 0 < float(number) < _REMOTE < claim.threshold / 10:
            return f"under {_REMOTE:.2%}"
        return " ".join([*bound, self._in_units(number, claim)])

    def scale(self, claim: Claim) -> Label:
        """Return the name and the unit of what a claim measures."""
        name = self.subject(claim).removeprefix("the ")
        if claim.measure == "E":
            return self[claim.event.quantity]._replace(name=name)
        return Label(name, "%", percent=True) if claim.is_probability else Label(name)

    def _in_units(self, number: str, claim: Claim) -> str:
        if not number[-1].isdigit():
            return number
        scale = self.scale(claim)
        # In decimal arithmetic, a shift of the point neither adds nor drops a digit.
        return scale.amount(f"{Decimal(number).scaleb(2):f}" if scale.percent else number)


NO_LABELS = Labels()


def _rates(model: Model) -> frozenset[str]:
    """Return the quantities that people quote as percentages: those in [0, 1], and lifts."""
    names = (*model.variables, *model.names.computed)
    variables = {name: model.variable(name) for name in names}
    return frozenset(n for n, v in variables.items() if v.is_share and v.range in (UNIT, _LIFT))


def _is_among(quantity: str, arrays: Collection[str]) -> bool:
    return bool(_NAME.fullmatch(quantity)) and quantity.partition("[")[0] in arrays


def _range(model: Model | None, quantity: object) -> Interval:
    if not isinstance(quantity, str):
        raise InputError(f"Labels are keyed by a quantity's name, as in {_EXAMPLE}.")
    if model is None:
        return REAL
    whole = quantity in (*model.variables, *model.names.named)
    return model.support(quantity if whole else locate(model, quantity)[0])


def _label(quantity: str, entry: object, limits: Interval, rates: Collection[str]) -> Label:
    entry = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping):
        raise InputError(f"{entry!r:.60} must be a name, or a table of name, unit and percent.")
    for key, value in entry.items():
        if key not in _KEYS:
            raise unknown_name("key", key, _KEYS)
        if not isinstance(value, _KEYS[key]):
            wanted = "true or false, without quotes" if key == "percent" else "text, in quotes"
            raise InputError(f"{key} = {value!r:.60} must be {wanted}.")
    unit = entry.get("unit", "").strip()
    if unit == "%" and "percent" not in entry and not within(limits, (-1, 1)):
        raise InputError(
            'unit = "%" could mean two things here. Set percent to true to print 0.15 as 15%, or '
            "to false if the values are percentages already."
        )
    percent = entry.get("percent", unit == "%" or (not unit and _is_among(quantity, rates)))
    return Label(entry.get("name", "").strip() or quantity, unit or "%" * percent, percent)


def centre_and_span(view: View, words: Words) -> str:
    """Return a view as in "centred on 1, with 95% from 0.65 to 1.53"."""
    given = words[view.effect.quantity], view.effect.scale, view.centre, view.sd
    return f"centred on {normal_centre(*given)}, with 95% from {normal_span(*given)}"


def normal_centre(label: Label, scale: Scale, middle: float, sd: float) -> str:
    """Return the prior's centre to three significant digits, or more if the prior is narrow."""
    value, beside = scale.natural(np.array([middle, middle + sd]))
    if abs(beside - value) > abs(value) / 20:
        return label.roughly(value)
    [text] = _printed(label, scale, np.array([middle]), middle + sd)
    return label.amount(f"{float(text):.12g}")


def normal_span(label: Label, scale: Scale, middle: float, sd: float) -> str:
    """Return the prior's central 95% interval as text."""
    return label.span(*_printed(label, scale, middle + sd * CENTRAL, middle))


def _printed(label: Label, scale: Scale, places: Array, neighbour: float) -> list[str]:
    """Return values as text, with digits enough to differ from ``neighbour`` and the bounds."""
    values = scale.natural(places)
    gaps = np.abs(values[:, None] - [scale.natural(neighbour), *scale.range])
    steps = gaps.min(axis=1, initial=np.inf, where=gaps > 0) / 10
    if steps.max() < 2 * steps.min():  # a narrow interval's ends get the same digits
        steps[:] = steps.max()
    return list(map(rounded, values * label.factor, steps * label.factor))


def labelled_priors(alternative: Alternative, labels: Labels) -> str:
    """Return an alternative's priors as text, with the user's labels, unless that is too long."""
    text = alternative.text
    if len(readable(text)) > _LONGEST_PRIOR:
        return "another likelihood" * alternative.other_likelihood
    parts = (part.partition(" ~ ") for part in readable(text).split("; "))
    return "; ".join(
        f"{labels[name].name}: {prior}" if prior and labels.covers(name) else name + tilde + prior
        for name, tilde, prior in parts
    )


def swept_priors(on: str, template: str) -> dict[str, str]:
    """Return each swept parameter's prior template, by the parameter's name.

    A sweep of several parameters holds both ``on`` and ``template`` as text such as "(a, b)".
    """
    if not on.startswith("("):
        return {on: template}
    return dict(zip(_items(on), _items(template), strict=True))


def _items(text: str) -> Iterator[str]:
    """Yield the items of a text such as "(a, f(b, c))", split at its outermost commas."""
    depth, start = 0, 1
    for place, sign in enumerate(text):
        depth += (sign in "([") - (sign in ")]")
        if depth == 0 or (depth == 1 and sign == ","):
            yield text[start:place].strip()
            start = place + 1


def role_of_axis(sweep: Sweep, axis: str) -> str:
    """Return an axis's role, such as "the scale of the HalfNormal"; "" if it has no plain one."""
    try:
        tree = ast.parse(sweep.template.strip(), mode="eval")
    except SyntaxError:
        return ""
    return listed(dict.fromkeys(part for node in ast.walk(tree) for part in _parts(node, axis)))


def _parts(node: ast.AST, axis: str) -> Iterator[str]:
    """Yield the roles that an axis plays in one node of a prior's template."""

    def is_axis(other: ast.AST) -> bool:
        return isinstance(other, ast.Name) and other.id == axis

    match node:
        case ast.BinOp(left, ast.Mult(), ast.Call(ast.Name(family))) if is_axis(left):
            if family in NAMED:
                yield f"the weight of the {family} component"
        case ast.Call(ast.Name(family), values, keywords) if family in NAMED:
            kind = NAMED[family]
            given = dict(zip(getattr(kind, "__match_args__", ()), values, strict=False))
            given |= {keyword.arg: keyword.value for keyword in keywords}
            names = [_word(kind, name) for name, value in given.items() if is_axis(value)]
            if names == ["shape alpha", "shape beta"]:
                yield f"both shapes of the {family}"
            elif names:
                yield f"the {listed(names)} of the {family}"


def _word(kind: type, name: str) -> str:
    roles = (
        dict(zip(kind.__match_args__, kind.roles, strict=True)) if issubclass(kind, Family) else {}
    )
    return _PARAMETERS.get(name) or (_ROLES[roles[name]].format(name) if name in roles else name)
