"""The right side of a formula, expanded into its terms by R's rules.

Bambi's own expansion tells a:b from b:a, and codes a factor alike in all the terms that one
operator gives. So it is handed the terms one by one.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import batched, chain
from typing import NamedTuple

from bayeskit.errors import InputError
from bayeskit.factories.regression.syntax import Node, kind_of, operator_of, text_of

MAX_TERMS = 500
MAX_DEGREE = 100  # of a power or a polynomial, and the size of a spline basis
_TERMS_PER_BRACKET = 25  # Bambi recurses once for each +


class FormulaTerm(NamedTuple):
    """A product of columns or calls. With ``group``, its effect varies by that product's levels."""

    parts: tuple[str, ...]
    group: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.parts), frozenset(self.group)

    def __str__(self) -> str:
        product = ":".join(self.parts)
        if not self.group:
            return product
        return f"({f'0 + {product}' if product else 1}|{':'.join(self.group)})"


class Expansion(NamedTuple):
    terms: list[FormulaTerm]
    intercept: bool | None = None  # None where the formula does not say


def expanded(right_side: Node) -> str:
    """Return the same model as a plain sum of distinct terms, each after those that it contains."""
    terms, intercept = _expand(right_side)
    if intercept is False and not terms:
        raise InputError("It has no terms and no intercept, so there is nothing to fit.")
    _refuse_name_clashes(part for term in terms for part in (*term.parts, *term.group))
    ordered: list[FormulaTerm] = []
    group_names: dict[frozenset[str], tuple[str, ...]] = {}
    for term in terms:
        parts, group = term.key
        is_larger = [old.key[1] == group and old.key[0] > parts for old in ordered]
        named = FormulaTerm(term.parts, group_names.setdefault(group, term.group))
        ordered.insert([*is_larger, True].index(True), named)
    for place, term in enumerate(ordered):
        for earlier in ordered[:place]:
            ordered[place] = term = _in_order_of(earlier, term)
    brackets = (
        f" + (1 + {' + '.join(map(str, some))})" for some in batched(ordered, _TERMS_PER_BRACKET)
    )
    return "1" + "".join(brackets) + " - 1" * (intercept is False)


def _in_order_of(smaller: FormulaTerm, term: FormulaTerm) -> FormulaTerm:
    """Write x:z:a as z:x:a after z:x, or Bambi would give it a column for every level of a."""
    if smaller.group or term.group or not set(smaller.parts) < set(term.parts):
        return term
    shared = iter(smaller.parts)
    return FormulaTerm(
        tuple(next(shared) if part in smaller.parts else part for part in term.parts)
    )


def _expand(node: Node) -> Expansion:
    match kind_of(node):
        case "Grouping":
            return _expand(node.expression)
        case "Literal" if node.value in (0, 1):
            return Expansion([], bool(node.value))
        case "Unary":
            return _combine(Expansion([]), node.operator.lexeme, _expand(node.right))
        case "Binary" if operator_of(node) == "**":
            return _power(_expand(node.left), getattr(node.right, "value", None))
        case "Binary" if operator_of(node) in ("+", "-", ":", "*", "/", "|"):
            return _combine(_expand(node.left), operator_of(node), _expand(node.right))
        case "Variable" | "QuotedName" | "Call":
            return Expansion([FormulaTerm((text_of(node),))])
    raise InputError(f"{text_of(node)} is not a term. Put arithmetic inside I(...).")


def _combine(left: Expansion, operator: str, right: Expansion) -> Expansion:
    """Apply an operator to two sets of terms. As in R, the last mention of the intercept wins."""
    intercept = left.intercept if right.intercept is None else right.intercept != (operator == "-")
    if operator == "+":
        return Expansion(_distinct(left.terms, right.terms), intercept)
    if operator == "-":
        dropped = {term.key for term in right.terms}
        return Expansion([term for term in left.terms if term.key not in dropped], intercept)

    effects = left.terms
    if operator == "|" and left.intercept is not False:
        effects = [FormulaTerm(()), *effects]
    if not (effects and right.terms) or any(term.group for term in effects + right.terms):
        raise InputError(
            f"{operator} needs columns on both sides. Add a group effect on its own, as in "
            "x + (x|site), and put arithmetic inside I(...)."
        )
    if operator == "|":
        return Expansion(
            _distinct(FormulaTerm(a.parts, b.parts) for a in effects for b in right.terms)
        )
    if operator == "/":  # the right side within every combination of the left
        effects = [_product(*effects)]
    alone = {":": [], "/": left.terms, "*": left.terms + right.terms}[operator]
    products = (_product(a, b) for a in effects for b in right.terms)
    return Expansion(_distinct(alone, products), intercept)


def _power(base: Expansion, order: object) -> Expansion:
    if len(base.terms) < 2 or type(order) is not int:
        raise InputError("Outside I(...), ** crosses terms. Write a power as I(x**2).")
    if not 1 <= order <= MAX_DEGREE:
        raise InputError(f"The power {order} must be from 1 to {MAX_DEGREE}, as in (a + b + c)**2.")
    crossed = base
    for _ in range(min(order, len(base.terms)) - 1):
        crossed = _combine(crossed, "*", base)
    return crossed


def _product(*terms: FormulaTerm) -> FormulaTerm:
    return FormulaTerm(tuple(dict.fromkeys(part for term in terms for part in term.parts)))


def _distinct(*lists: Iterable[FormulaTerm]) -> list[FormulaTerm]:
    """Return the terms without repeats, each as it was first written."""
    found: dict[object, FormulaTerm] = {}
    for term in chain(*lists):
        found.setdefault(term.key, term)
        if len(found) > MAX_TERMS:
            raise InputError(f"It has over {MAX_TERMS} terms, the limit. Drop some interactions.")
    return list(found.values())


def _refuse_name_clashes(parts: Iterable[str]) -> None:
    """Refuse terms that Bambi would merge, as it leaves brackets out of their names."""
    seen = {"Intercept": "the intercept"}
    for part in parts:
        name = part.replace("(", "").replace(")", "") if "(" in part else part
        if seen.setdefault(name, part) != part:
            raise InputError(
                f"{part} and {seen[name]} would have the same name. Give {part} a column with "
                "another name."
            )
