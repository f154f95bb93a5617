"""A regression's formula, checked so that it can name columns and listed functions, and no more.

Bambi would look any other name up in Python, and follow its dots.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

from bayeskit.errors import InputError, located

MATHS = ("log", "log2", "log10", "log1p", "exp", "exp2", "sqrt", "abs", "sin", "cos")
PROPORTIONS = ("p", "prop", "proportion")
_BASES = ("poly", "bs")
_FACTORS = ("C", "T", "S")
_CODINGS = ("Treatment", "Sum")
FUNCTIONS = (
    *MATHS,
    *("I", "center", "scale", "standardize", "offset", "c", *_BASES, *_FACTORS, *_CODINGS),
    *(*PROPORTIONS, "counts", "censored", "truncated", "constrained", "weighted"),
)
MAX_TERMS = 500
MAX_DEGREE = 100  # of a power or a polynomial, and the size of a spline basis

_TOKEN = re.compile(r"""['"][^'"]*['"]|`[^`]*`|[\w.]+|\S""")
_OPERATOR = re.compile(r"[-+*/:|~,=<>({]")

type Node = Any  # of the syntax tree that formulae, Bambi's parser, makes without evaluating it


@dataclass
class Formula:
    """The first text is the response's. Any other is for another parameter, as ``sigma ~ x`` is."""

    texts: tuple[str, ...]
    response: list[str] = field(default_factory=list)  # the columns left of the first ~
    predictors: list[str] = field(default_factory=list)
    trials: list[str] = field(default_factory=list)  # the columns of n in p(y, n)
    factors: set[str] = field(default_factory=set)  # columns that are labels, even if numbers
    wrapper: str = ""  # the function around the response, if any
    level: str | None = None  # that counts as a success, as in y['cured']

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
        if _operator(tree) != "~":
            raise InputError('It needs a response and a ~, as in "y ~ dose + age".')
        if _count_terms(tree.right) > MAX_TERMS:
            raise InputError(f"It has over {MAX_TERMS} terms, the limit. Drop some interactions.")
        if is_first:
            if not (_column(tree.left) or (_callee(tree.left) and _columns(tree.left))):
                raise InputError("The response must be one column. Put arithmetic inside I(...).")
            self.response = _columns(tree.left)
            self.wrapper = _callee(tree.left)
            if self.wrapper in PROPORTIONS and tree.left.args:
                self.trials = _columns(tree.left.args[-1])
            self.level = getattr(getattr(tree.left, "level", None), "value", None)
        self.predictors = list(dict.fromkeys([*self.predictors, *_columns(tree.right)]))
        for node in _walk(tree):
            if _callee(node):
                _check_arguments(node)
            if _callee(node) in _FACTORS and node.args:
                self.factors.update(_plain_columns(node.args[0]))
            if _operator(node) == "|":
                self.factors.update(_plain_columns(node.right))


def _check_calls(text: str) -> None:
    """Whatever stands before a bracket is an operator or a listed function."""
    for before, token in pairwise(_TOKEN.findall(text)):
        name = before.removeprefix("np.") if before.removeprefix("np.") in MATHS else before
        if token == "(" and name not in FUNCTIONS and not _OPERATOR.fullmatch(before):
            raise InputError(
                f"{before!r} is not a function that a formula may call. Compute such a column "
                f"beforehand, or choose from: {', '.join(FUNCTIONS)}."
            )


def _parsed(text: str) -> Node:
    if find_spec("bambi") is None:
        raise InputError('Regression needs Bambi. Install it: pip install "bayeskit[regression]"')
    from formulae.parser import ParseError, Parser
    from formulae.scanner import ScanError, Scanner

    advice = "Write a power as I(x**2), and put a name with spaces or symbols in `backticks`."
    if len(_TOKEN.findall(text)) > MAX_TERMS:
        raise InputError(f"It has over {MAX_TERMS} names and signs, the limit. Shorten it.")
    try:
        parser = Parser(Scanner(text).scan(add_intercept=False))
        tree = parser.parse()
    except (ParseError, ScanError, ValueError) as error:
        raise InputError(f"It cannot be read: {str(error).rstrip('.')}. {advice}") from None
    except (IndexError, RecursionError):
        raise InputError("It has a backtick left open, or too many brackets.") from None
    if not parser.at_end():  # Bambi would silently ignore the rest
        raise InputError(
            f"It cannot be read from {parser.peek().lexeme!r} on. Join terms with +, and put a "
            f"group effect in brackets, as in (1|site). {advice}"
        )
    return tree


def _count_terms(node: Node) -> int:
    """At most how many the formula expands to."""
    if _kind(node) in ("Grouping", "Unary"):
        return _count_terms(*_children(node))
    if not (operator := _operator(node)):
        return 1
    left, right = _count_terms(node.left), _count_terms(node.right)
    if operator == "**":
        if left == 1 or type(order := getattr(node.right, "value", None)) is not int:
            raise InputError("Outside I(...), ** crosses terms. Write a power as I(x**2).")
        return sum(math.comb(left, size) for size in range(1, min(order, left, 20) + 1))
    if operator in (":", "|"):
        return left * right
    return left + right + (left * right if operator == "*" else 0)


def _check_arguments(call: Node) -> None:
    name = _callee(call)
    if name.removeprefix("np.") in MATHS and len(call.args) != 1:
        raise InputError(f"{name} takes one argument, not {len(call.args)}.")
    for place, argument in enumerate(call.args):
        keyword = argument.name.name.lexeme if _kind(argument) == "Assign" else ""
        sizes = keyword in ("df", "degree") if keyword else place in (1, 3)
        if name in _BASES and sizes and not _is_small(argument.value if keyword else argument):
            raise InputError(f"The size of {name} must be a plain number, up to {MAX_DEGREE}.")
    for node in _walk(call):
        if _operator(node) in ("+", "-", "*", "/", "**") and any(map(_is_text, _children(node))):
            raise InputError("Text in quotes can be compared, but cannot enter arithmetic.")
        if _operator(node) != "**":
            continue
        if _kind(node.left) == "Unary" or _operator(node.left) == "**":
            raise InputError("Bambi reads -x**2 as (-x)**2. Put brackets around each power.")
        if not (_columns(node) or all(map(_is_small, _children(node)))):
            raise InputError(f"A power of two numbers may use none above {MAX_DEGREE}.")


def _is_small(node: Node) -> bool:
    return _kind(node) == "Literal" and not _is_text(node) and (node.value or 0) <= MAX_DEGREE


def _is_text(node: Node) -> bool:
    if _kind(node) == "Grouping" or (_callee(node) in ("I", "c") and node.args):
        return any(map(_is_text, _children(node)))
    return isinstance(getattr(node, "value", None), str)


def _columns(tree: Node) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_column, _walk(tree)))))


def _plain_columns(node: Node) -> list[str]:
    """Those that stand outside any function."""
    if _callee(node):
        return []
    inner = [name for child in _children(node) for name in _plain_columns(child)]
    return [_column(node)] if _column(node) else inner


def _column(node: Node) -> str:
    if _kind(node) == "QuotedName":
        return node.expression.lexeme[1:-1]
    return node.name.lexeme if _kind(node) == "Variable" else ""


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from _walk(child)


def _children(node: Node) -> list[Node]:
    match _kind(node):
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
                own
                for place, own in enumerate(node.args)
                if not (place and _callee(node) == "C" and _is_coding(own))
            ]
    return []


def _is_coding(argument: Node) -> bool:
    return _column(argument.value if _kind(argument) == "Assign" else argument) in _CODINGS


def _kind(node: Node) -> str:
    return type(node).__name__


def _operator(node: Node) -> str:
    return node.operator.lexeme if _kind(node) == "Binary" else ""


def _callee(node: Node) -> str:
    return _column(node.callee) if _kind(node) == "Call" else ""
