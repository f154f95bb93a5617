"""A regression's formula, checked so that it can name columns and listed functions, and no more.

Bambi would look any other name up in Python, and follow its dots.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import chain, islice, pairwise

from bayeskit.errors import InputError, located
from bayeskit.factories.regression.algebra import MAX_DEGREE, MAX_TERMS, expanded
from bayeskit.factories.regression.syntax import (
    CODINGS,
    LIMITS,
    Node,
    callee_of,
    children,
    column_of,
    columns_in,
    kind_of,
    operator_of,
    parse,
    text_of,
    walk,
)

MATHS = ("log", "log2", "log10", "log1p", "exp", "exp2", "sqrt", "abs", "sin", "cos")
PROPORTIONS = ("p", "prop", "proportion")
_BASES = ("poly", "bs")
_FACTORS = ("C", "T", "S")
_RESPONSE_FORMS = (*PROPORTIONS, "counts", *LIMITS, "weighted")
FUNCTIONS = (
    *MATHS,
    *("I", "center", "scale", "standardize", "offset", "c", *_BASES, *_FACTORS, *CODINGS),
    *_RESPONSE_FORMS,
)

_TOKEN = re.compile(r"""['"][^'"]*['"]|`[^`]*`|[\w.]+|\S""")
_OPERATOR = re.compile(r"[-+*/:|~,=<>({]")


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
        self.for_bambi.append(f"{text_of(left_side)} ~ {expanded(tree.right)}")
        for node in chain(islice(walk(left_side), 1, None), walk(tree.right)):
            if callee_of(node) in _RESPONSE_FORMS:
                raise InputError(
                    f"{callee_of(node)}(...) must be the whole response, or stand inside "
                    "weighted(..., w)."
                )
        self.predictors = list(dict.fromkeys([*self.predictors, *columns_in(tree.right)]))
        for node in walk(tree):
            if callee_of(node):
                _check_arguments(node)
            if callee_of(node) in _FACTORS and node.args:
                self.factors.update(_plain_columns(node.args[0]))
            if operator_of(node) == "|":
                self.factors.update(_plain_columns(node.right))

    def _read_response(self, node: Node) -> Node:
        """Return the response without its weights."""
        self.response = columns_in(node)
        if callee_of(node) == "weighted":
            if len(node.args) != 2 or not columns_in(weights := node.args[1]):
                raise InputError("weighted takes a response and a column, as in weighted(y, w).")
            self.weights = text_of(weights.value if kind_of(weights) == "Assign" else weights)
            node = node.args[0]
        self.wrapper = callee_of(node)
        if not (column_of(node) or (self.wrapper not in ("", "weighted") and columns_in(node))):
            raise InputError("The response must be one column. Put arithmetic inside I(...).")
        if self.wrapper in PROPORTIONS:
            self.trials = columns_in(node.args[-1])
        self.level = getattr(getattr(node, "level", None), "value", None)
        return node


def _check_calls(text: str) -> None:
    """Refuse a call of anything but the listed functions."""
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
    if len(_TOKEN.findall(text)) > MAX_TERMS:
        raise InputError(f"It has over {MAX_TERMS} names and signs, the limit. Shorten it.")
    return parse(text)


def _check_arguments(call: Node) -> None:
    name = callee_of(call)
    if name.removeprefix("np.") in MATHS and len(call.args) != 1:
        raise InputError(f"{name} takes one argument, not {len(call.args)}.")
    for place, argument in enumerate(call.args):
        keyword = argument.name.name.lexeme if kind_of(argument) == "Assign" else ""
        sizes = keyword in ("df", "degree") if keyword else place in (1, 3)
        if name in _BASES and sizes and not _is_small(argument.value if keyword else argument):
            raise InputError(f"The size of {name} must be a plain number, up to {MAX_DEGREE}.")
    for node in walk(call):
        is_arithmetic = operator_of(node) in ("+", "-", "*", "/", "**")
        if is_arithmetic and any(map(_is_text_or_list, children(node))):
            raise InputError("Text in quotes, or a list in c(...), cannot enter arithmetic.")
        if operator_of(node) != "**":
            continue
        if kind_of(node.left) == "Unary" or operator_of(node.left) == "**":
            raise InputError("Bambi reads -x**2 as (-x)**2. Put brackets around each power.")
        if not (columns_in(node) or all(map(_is_small, children(node)))):
            raise InputError(f"A power of two numbers may use none above {MAX_DEGREE}.")


def _is_small(node: Node) -> bool:
    is_number = kind_of(node) == "Literal" and not _is_text_or_list(node)
    return is_number and (node.value or 0) <= MAX_DEGREE


def _is_text_or_list(node: Node) -> bool:
    """Whether it is text or a list, either of which Python would repeat if multiplied."""
    if kind_of(node) in ("Grouping", "Assign") or callee_of(node) == "I":
        return any(map(_is_text_or_list, children(node)))
    return callee_of(node) == "c" or isinstance(getattr(node, "value", None), str)


def _plain_columns(node: Node) -> list[str]:
    """Return the columns that appear outside any function call."""
    if callee_of(node):
        return []
    inner = [name for child in children(node) for name in _plain_columns(child)]
    return [column_of(node)] if column_of(node) else inner
