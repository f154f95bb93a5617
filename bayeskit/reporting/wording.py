"""Claims and their values in plain words."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.claims.events import Event
from bayeskit.formatting import listed
from bayeskit.reporting.labels import Labels
from bayeskit.robustness.compare.skeptic import Skeptic

_RELATIONS = {">=": "at least", ">": "above", "<=": "at most", "<": "below"}
_REMOTE = 1e-4  # a probability whose digits no longer interest a reader


def event(own: Event, labels: Labels) -> str:
    """Such as "the cure rate is above 60%"."""
    if own.comparisons:
        parts = {part.text: event(part, labels) for part in own.comparisons}
        pattern = "|".join(map(re.escape, sorted(parts, key=len, reverse=True)))
        return re.sub(pattern, lambda found: parts[found[0]], own.text)
    label, name = labels[own.quantity], labels.phrase(own.quantity)
    if len(own.ends) == 2:
        return f"{name} is between {label.stated(own.lower)} and {label.stated(own.upper)}"
    side = (">" if math.isinf(own.upper) else "<") + "=" * any(own.closed)
    equality = "not equal to" if "!=" in own.text else "equal to"
    relation = equality if own.point else _RELATIONS[side]
    left, minus, right = own.quantity.partition(" - ")
    if minus and minus not in own.text:  # it was written as a > b
        return f"{labels.phrase(left)} is {relation} {labels.phrase(right)}"
    return f"{name} is {relation} {label.stated(own.ends[0])}"


def subject(part: Claim, labels: Labels) -> str:
    """What one of a claim's parts measures."""
    if part.measure == "E":
        return f"the expected value of {labels.phrase(part.event.quantity)}"
    said = event(part.event, labels)
    if part.is_probability:
        return f"the probability that {said}"
    side = "against" if part.measure == "BF10" else "for"
    return f"the Bayes factor {side} the hypothesis that {said}"


def needed(part: Claim, labels: Labels) -> str:
    """Such as "at least 95%"."""
    level = f"{part.threshold:.12g}"
    return f"{_RELATIONS[part.relation]} {_in_units(level, part, labels)}"


def claim(own: Claim, labels: Labels) -> str:
    parts = (f"{subject(part, labels)} is {needed(part, labels)}" for part in own.parts)
    return sentence(", and ".join(parts))


def value(part: Claim, estimate: Estimate, labels: Labels) -> str:
    """With the digits that it has earned, and enough to show its side of the threshold."""
    *bound, number = estimate.text(part.threshold).split()
    if part.is_probability and 0 < float(number) < _REMOTE < part.threshold / 10:
        return f"under {_REMOTE:.2%}"
    return " ".join([*bound, _in_units(number, part, labels)])


def _in_units(number: str, part: Claim, labels: Labels) -> str:
    if part.is_bayes_factor or not number[-1].isdigit():
        return number
    label = labels[part.event.quantity]
    if part.is_probability or label.percent:
        number = f"{Decimal(number).scaleb(2):f}"  # which neither adds nor drops a digit
    return f"{number}%" if part.is_probability else label.amount(number)


def skeptic(own: Skeptic, labels: Labels) -> str:
    label, (low, high) = labels[own.quantity], own.interval
    converted = replace(
        own,
        quantity=labels.phrase(own.quantity),
        threshold=own.threshold * label.factor,
        interval=(low * label.factor, high * label.factor),
    )
    said = converted.sentence.replace("reject this", "reject the claim")
    return f"{label.amount(said.removesuffix('.'))}."  # it ends with a number


def sentence(words: str) -> str:
    """It must not begin with a quantity's name, whose case matters."""
    return f"{words[0].upper()}{words[1:]}."


def few(items: Sequence[str], most: int = 10) -> str:
    more = [f"{len(items) - most} more"] * (len(items) > most + 1)
    return listed([*items[:most], *more] if more else items)
