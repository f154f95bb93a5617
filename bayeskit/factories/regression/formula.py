"""A regression's formula: parsed, checked, and expanded into its terms.

It may name columns and listed functions, and no more. Bambi would look any other name up in Python,
and follow its dots.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from importlib.util import find_spec
from itertools import batched, chain, islice, pairwise
from typing import Any, NamedTuple

from bayeskit.errors import InputError, located
from bayeskit.internals import formula_tree

LIMITS = ("censored", "truncated", "constrained")
_CODINGS = ("Treatment", "Sum")
MATHS = ("log", "log2", "log10", "log1p", "exp", "exp2", "sqrt", "abs", "sin", "cos")
PROPORTIONS = ("p", "prop", "proportion")
_BASES = ("poly", "bs")
_FACTORS = ("C", "T", "S")
_RESPONSE_FORMS = (*PROPORTIONS, "counts", *LIMITS, "weighted")
_FUNCTIONS = (
    *MATHS,
    *("I", "center", "scale", "standardize", "offset", "c", *_BASES, *_FACTORS, *_CODINGS),
    *_RESPONSE_FORMS,
)
_MAX_TERMS = 500
_MAX_DEGREE = 100  # of a power or a polynomial, and the size of a spline basis
_TERMS_PER_BRACKET = 25  # Bambi recurses once for each +

_TOKEN = re.compile(r"""['"][^'"]*['"]|`[^`]*`|[\w.]+|\S""")
_OPERATOR = re.compile(r"[-+*/:|~,=<>({]")
_PLAIN_NAME = re.compile(r"(?!(?:True|False|None)$)[A-Za-z][A-Za-z0-9._]*")

type Node = Any


@dataclass
class Formula:
    """A checked formula.

    The first of ``texts`` is for the response. Any other is for another parameter, as in ``sigma ~
    x``.
    """

    texts: tuple[str, ...]
    for_bambi: list[str] = field(default_factory=list)  # expanded, and without weighted(...)
    weights: str = ""  # the w of weighted(y, w)
    response: list[str] = field(default_factory=list)  # the columns left of the first ~
    predictors: list[str] = field(default_factory=list)
    trials: list[str] = field(default_factory=list)  # the columns of n in p(y, n)
    factors: set[str] = field(default_factory=set)  # columns that are labels, even if numbers
    stepped: set[str] = field(default_factory=set)  # predictors in a step, as in I(x > 3) or C(x)
    wrapper: str = ""  # the function around the response, if any, apart from weighted
    level: str | None = None  # the level that counts as a success, as in y['cured']

    @staticmethod
    def of(given: object) -> Formula:
        texts = [given] if isinstance(given, str) else given
        if hasattr(given, "get_all_formulas"):  # a bambi.Formula
            texts = given.get_all_formulas()
        if not (isinstance(texts, list | tuple) and {type(text) for text in texts} == {str}):
            raise InputError(f'formula={given!r:.60} must be text, as in "y ~ dose + age".')
        formula = Formula(tuple(texts))
        for place, text in enumerate(texts):
            with located(f"The formula {text!r:.200}"):
                _check_calls(text)
                formula._read(text, is_first=not place)
        return formula

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.response, *self.predictors]))

    def _read(self, text: str, is_first: bool) -> None:
        tree = _parsed(text)
        left_side = self._read_response(tree.left) if is_first else tree.left
        self.for_bambi.append(f"{_text_of(left_side)} ~ {expanded(tree.right)}")
        for node in chain(islice(_walk(left_side), 1, None), _walk(tree.right)):
            if _callee_of(node) in _RESPONSE_FORMS:
                raise InputError(
                    f"{_callee_of(node)}(...) must be the whole response, or stand inside "
                    "weighted(..., w)."
                )
        self.predictors = list(dict.fromkeys([*self.predictors, *_columns_in(tree.right)]))
        for node in _walk(tree.right):
            if (
                _operator_of(node) in ("<", "<=", ">", ">=", "==", "!=")
                or _callee_of(node) in _FACTORS
            ):
                self.stepped.update(_columns_in(node))
        for node in _walk(tree):
            if _callee_of(node):
                _check_arguments(node)
            if _callee_of(node) in _FACTORS and node.args:
                self.factors.update(_plain_columns(node.args[0]))
            if _operator_of(node) == "|":
                self.factors.update(_plain_columns(node.right))

    def _read_response(self, node: Node) -> Node:
        """Return the response without its weights."""
        self.response = _columns_in(node)
        if _callee_of(node) == "weighted":
            if len(node.args) != 2 or not _columns_in(weights := node.args[1]):
                raise InputError("weighted takes a response and a column, as in weighted(y, w).")
            self.weights = _text_of(weights.value if _kind_of(weights) == "Assign" else weights)
            node = node.args[0]
        self.wrapper = _callee_of(node)
        if not (_column_of(node) or (self.wrapper not in ("", "weighted") and _columns_in(node))):
            raise InputError("The response must be one column. Put arithmetic inside I(...).")
        if self.wrapper in PROPORTIONS:
            self.trials = _columns_in(node.args[-1])
        self.level = getattr(getattr(node, "level", None), "value", None)
        return node


def _check_calls(text: str) -> None:
    """Refuse a call of anything but the listed functions."""
    for before, token in pairwise(_TOKEN.findall(text)):
        name = before.removeprefix("np.") if before.removeprefix("np.") in MATHS else before
        if token == "(" and name not in _FUNCTIONS and not _OPERATOR.fullmatch(before):
            raise InputError(
                f"{before!r} is not a function that a formula may call. Compute such a column "
                f"beforehand, or choose from: {', '.join(_FUNCTIONS)}."
            )


def _parsed(text: str) -> Node:
    if find_spec("bambi") is None:
        raise InputError('Regression needs Bambi. Install it: pip install "bayeskit[regression]"')
    if len(_TOKEN.findall(text)) > _MAX_TERMS:
        raise InputError(f"It has over {_MAX_TERMS} names and signs, the limit. Shorten it.")
    return parse(text)


def _check_arguments(call: Node) -> None:
    name = _callee_of(call)
    if name.removeprefix("np.") in MATHS and len(call.args) != 1:
        raise InputError(f"{name} takes one argument, not {len(call.args)}.")
    for place, argument in enumerate(call.args):
        keyword = argument.name.name.lexeme if _kind_of(argument) == "Assign" else ""
        sizes = keyword in ("df", "degree") if keyword else place in (1, 3)
        if name in _BASES and sizes and not _is_small(argument.value if keyword else argument):
            raise InputError(f"The size of {name} must be a plain number, up to {_MAX_DEGREE}.")
    for node in _walk(call):
        is_arithmetic = _operator_of(node) in ("+", "-", "*", "/", "**")
        if is_arithmetic and any(map(_is_text_or_list, _children(node))):
            raise InputError("Text in quotes, or a list in c(...), cannot enter arithmetic.")
        if _operator_of(node) != "**":
            continue
        if _kind_of(node.left) == "Unary" or _operator_of(node.left) == "**":
            raise InputError("Bambi reads -x**2 as (-x)**2. Put brackets around each power.")
        if not (_columns_in(node) or all(map(_is_small, _children(node)))):
            raise InputError(f"A power of two numbers may use none above {_MAX_DEGREE}.")


def _is_small(node: Node) -> bool:
    is_number = _kind_of(node) == "Literal" and not _is_text_or_list(node)
    return is_number and (node.value or 0) <= _MAX_DEGREE


def _is_text_or_list(node: Node) -> bool:
    """Whether it is text or a list, either of which Python would repeat if multiplied."""
    if _kind_of(node) in ("Grouping", "Assign") or _callee_of(node) == "I":
        return any(map(_is_text_or_list, _children(node)))
    return _callee_of(node) == "c" or isinstance(getattr(node, "value", None), str)


def _plain_columns(node: Node) -> list[str]:
    """Return the columns that appear outside any function call."""
    if _callee_of(node):
        return []
    inner = [name for child in _children(node) for name in _plain_columns(child)]
    return [_column_of(node)] if _column_of(node) else inner


# Expanding the right side into terms, by R's rules. Bambi's expansion tells a:b from b:a, and codes
# a factor alike in all the terms that one operator gives. So it is handed the terms one by one.


class _FormulaTerm(NamedTuple):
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


class _Expansion(NamedTuple):
    terms: list[_FormulaTerm]
    intercept: bool | None = None  # None where the formula does not say


def expanded(right_side: Node) -> str:
    """Return the same model as a plain sum of distinct terms, each after those that it contains."""
    terms, intercept = _expand(right_side)
    if intercept is False and not terms:
        raise InputError("It has no terms and no intercept, so there is nothing to fit.")
    _refuse_name_clashes(part for term in terms for part in (*term.parts, *term.group))
    ordered: list[_FormulaTerm] = []
    group_names: dict[frozenset[str], tuple[str, ...]] = {}
    for term in terms:
        parts, group = term.key
        is_larger = [old.key[1] == group and old.key[0] > parts for old in ordered]
        named = _FormulaTerm(term.parts, group_names.setdefault(group, term.group))
        ordered.insert([*is_larger, True].index(True), named)
    for place, term in enumerate(ordered):
        for earlier in ordered[:place]:
            ordered[place] = term = _in_order_of(earlier, term)
    brackets = (
        f" + (1 + {' + '.join(map(str, some))})" for some in batched(ordered, _TERMS_PER_BRACKET)
    )
    return "1" + "".join(brackets) + " - 1" * (intercept is False)


def _in_order_of(smaller: _FormulaTerm, term: _FormulaTerm) -> _FormulaTerm:
    """Write x:z:a as z:x:a after z:x, or Bambi would give it a column for every level of a."""
    if smaller.group or term.group or not set(smaller.parts) < set(term.parts):
        return term
    shared = iter(smaller.parts)
    return _FormulaTerm(
        tuple(next(shared) if part in smaller.parts else part for part in term.parts)
    )


def _expand(node: Node) -> _Expansion:
    match _kind_of(node):
        case "Grouping":
            return _expand(node.expression)
        case "Literal" if node.value in (0, 1):
            return _Expansion([], bool(node.value))
        case "Unary":
            return _combine(_Expansion([]), node.operator.lexeme, _expand(node.right))
        case "Binary" if _operator_of(node) == "**":
            return _power(_expand(node.left), getattr(node.right, "value", None))
        case "Binary" if _operator_of(node) in ("+", "-", ":", "*", "/", "|"):
            return _combine(_expand(node.left), _operator_of(node), _expand(node.right))
        case "Variable" | "QuotedName" | "Call":
            return _Expansion([_FormulaTerm((_text_of(node),))])
    raise InputError(f"{_text_of(node)} is not a term. Put arithmetic inside I(...).")


def _combine(left: _Expansion, operator: str, right: _Expansion) -> _Expansion:
    """Apply an operator to two sets of terms. As in R, the last mention of the intercept wins."""
    intercept = left.intercept if right.intercept is None else right.intercept != (operator == "-")
    if operator == "+":
        return _Expansion(_distinct(left.terms, right.terms), intercept)
    if operator == "-":
        dropped = {term.key for term in right.terms}
        return _Expansion([term for term in left.terms if term.key not in dropped], intercept)

    effects = left.terms
    if operator == "|" and left.intercept is not False:
        effects = [_FormulaTerm(()), *effects]
    if not (effects and right.terms) or any(term.group for term in effects + right.terms):
        raise InputError(
            f"{operator} needs columns on both sides. Add a group effect on its own, as in "
            "x + (x|site), and put arithmetic inside I(...)."
        )
    if operator == "|":
        return _Expansion(
            _distinct(_FormulaTerm(a.parts, b.parts) for a in effects for b in right.terms)
        )
    if operator == "/":  # the right side within every combination of the left
        effects = [_product(*effects)]
    alone = {":": [], "/": left.terms, "*": left.terms + right.terms}[operator]
    products = (_product(a, b) for a in effects for b in right.terms)
    return _Expansion(_distinct(alone, products), intercept)


def _power(base: _Expansion, order: object) -> _Expansion:
    if len(base.terms) < 2 or type(order) is not int:
        raise InputError("Outside I(...), ** crosses terms. Write a power as I(x**2).")
    if not 1 <= order <= _MAX_DEGREE:
        raise InputError(
            f"The power {order} must be from 1 to {_MAX_DEGREE}, as in (a + b + c)**2."
        )
    crossed = base
    for _ in range(min(order, len(base.terms)) - 1):
        crossed = _combine(crossed, "*", base)
    return crossed


def _product(*terms: _FormulaTerm) -> _FormulaTerm:
    return _FormulaTerm(tuple(dict.fromkeys(part for term in terms for part in term.parts)))


def _distinct(*lists: Iterable[_FormulaTerm]) -> list[_FormulaTerm]:
    """Return the terms without repeats, each as it was first written."""
    found: dict[object, _FormulaTerm] = {}
    for term in chain(*lists):
        found.setdefault(term.key, term)
        if len(found) > _MAX_TERMS:
            raise InputError(f"It has over {_MAX_TERMS} terms, the limit. Drop some interactions.")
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


# The syntax tree, which formulae, Bambi's parser, makes without evaluating anything.


def parse(text: str) -> Node:
    """Return the tree of a whole formula, whose root is the ~."""
    no_tilde = InputError('It needs a response and a ~, as in "y ~ dose + age".')
    if "~" not in text:
        raise no_tilde
    advice = "Write a power as I(x**2), and put a name with spaces or symbols in `backticks`."
    if "||" in text:
        advice = "Write (x|g) for (x||g): a group's effects are independent anyway."
    elif ")^" in text.replace(" ", ""):
        advice = f"Write R's (a + b)^2 as (a + b)**2. {advice}"
    try:
        tree, unread = formula_tree(text)
    except ValueError as error:
        raise InputError(f"It cannot be read: {str(error).rstrip('.')}. {advice}") from None
    except (IndexError, RecursionError):
        raise InputError("It has a backtick left open, or too many brackets.") from None
    if unread is not None:  # Bambi would silently ignore the rest
        raise InputError(
            f"It cannot be read from {unread!r} on. Join terms with +, and put a "
            f"group effect in brackets, as in (1|site). {advice}"
        )
    if _operator_of(tree) != "~":
        raise no_tilde
    return tree


def _kind_of(node: Node) -> str:
    return type(node).__name__


def _operator_of(node: Node) -> str:
    return node.operator.lexeme if _kind_of(node) == "Binary" else ""


def _callee_of(node: Node) -> str:
    return _column_of(node.callee) if _kind_of(node) == "Call" else ""


def _column_of(node: Node) -> str:
    if _kind_of(node) == "QuotedName":
        return node.expression.lexeme[1:-1]
    return node.name.lexeme if _kind_of(node) == "Variable" else ""


def _columns_in(tree: Node) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_column_of, _walk(tree)))))


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from _walk(child)


def _children(node: Node) -> list[Node]:
    match _kind_of(node):
        case "Binary":
            return [node.left, node.right]
        case "Unary":
            return [node.right]
        case "Grouping":
            return [node.expression]
        case "Assign":
            return [node.value]
        case "Call":  # In C(x, Sum), the coding is no column.
            return [
                argument
                for place, argument in enumerate(node.args)
                if not (place and _callee_of(node) == "C" and _is_coding(argument))
            ]
    return []


def _is_coding(argument: Node) -> bool:
    return _column_of(argument.value if _kind_of(argument) == "Assign" else argument) in _CODINGS


def _text_of(node: Node) -> str:
    """Write a node back as text that parses to the same tree."""
    match _kind_of(node):
        case "Binary":
            return f"{_text_of(node.left)} {node.operator.lexeme} {_text_of(node.right)}"
        case "Unary":
            return node.operator.lexeme + _text_of(node.right)
        case "Grouping":
            return f"({_text_of(node.expression)})"
        case "Assign":
            return f"{_text_of(node.name)}={_text_of(node.value)}"
        case "Call":
            return f"{_callee_of(node)}({', '.join(map(_text_of, node.args))})"
        case "Literal" if isinstance(node.value, float):  # the parser cannot read 1e-05
            return f"{Decimal(repr(node.value)):f}"
        case "Literal":
            return node.lexeme or repr(node.value)
    name, level = _column_of(node), getattr(node, "level", None)
    if _kind_of(node) == "QuotedName" and not _PLAIN_NAME.fullmatch(name):
        return f"`{name}`"
    return f"{name}[{_text_of(level)}]" if level else name
