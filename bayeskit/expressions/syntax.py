"""The tree of an expression: its operations, what each computes, and the grammar that builds it.

It knows no model, so every name is still only text.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bayeskit.errors import InputError
from bayeskit.formatting import listed
from bayeskit.numerics import quietly

type Operand = Any  # a NumPy array or a PyTensor variable, which share no base class

COMPARISONS: Mapping[str, Callable[[Operand, Operand], Operand]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": lambda x, y: (x >= y) & (x <= y),
    "!=": lambda x, y: (x < y) | (x > y),
}
CONDITIONS = (*COMPARISONS, "and", "or", "not")  # each is 1 where it holds, and else 0
ELEMENTWISE = ("exp", "log", "sqrt", "abs", "logit", "expit")
REDUCTIONS = ("min", "max", "mean", "sum")  # of one array, or across several arguments


def apply(xp: ModuleType, operation: str, *operands: Operand) -> Operand:
    """Apply an operation with ``xp``, which is NumPy or ``pytensor.tensor``; NaN if undefined."""
    x, y = operands[0], operands[-1]
    if operation in COMPARISONS:
        return xp.where(xp.isnan(x) | xp.isnan(y), np.nan, 1.0 * COMPARISONS[operation](x, y))
    rules: Mapping[str, Callable[[], Operand]] = {
        "+": lambda: x + y,
        "-": lambda: x - y,
        "*": lambda: x * y,
        "/": lambda: xp.where((y < 0) | (y > 0), x / y, np.nan),
        "**": lambda: xp.where((x < 0) | (x > 0) | ((x >= 0) & (y >= 0)), x**y, np.nan),
        "negative": lambda: -x,
        "exp": lambda: xp.exp(x),
        "log": lambda: xp.where(x > 0, xp.log(x), np.nan),
        "sqrt": lambda: xp.sqrt(x),
        "abs": lambda: xp.abs(x),
        "logit": lambda: xp.where((x > 0) & (x < 1), xp.log(x) - xp.log1p(-x), np.nan),
        "expit": lambda: xp.exp(-xp.logaddexp(0, -x)),
        "min": lambda: xp.minimum(x, y),
        "max": lambda: xp.maximum(x, y),
        # One side can settle these where the other is undefined, as in "x > 0 and log(x) < 1".
        "and": lambda: xp.where((x < 1) | (y < 1), 0.0, x * y),
        "or": lambda: xp.where((x > 0) | (y > 0), 1.0, x + y),
        "not": lambda: 1 - x,
    }
    return rules[operation]()


MAX_TEXT = 2000  # characters
MAX_DEPTH = 30  # parentheses, functions, signs and powers inside each other
MAX_TERMS = 400  # names, numbers and operations

UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?: ?%)?"
# A label may hold anything, so it runs to the first bracket that could end a name.
_LABEL = r"\[.*?\](?=\s*(?:$|[-+*/^),<>=!≤≥≠\N{MINUS SIGN}]|(?i:and|or)\b))"
_SIGN = r"\*\*|[<>=!]=|[-+*/(),<>=≤≥≠\N{MINUS SIGN}]|(?i:and|or|not)(?![\w\[])"
_SPELLINGS = {"≤": "<=", "≥": ">=", "≠": "!=", "==": "=", "\N{MINUS SIGN}": "-"}


@dataclass(frozen=True)
class Node:
    """An operation on its operands, or else a ``"number"`` or a ``"name"``."""

    operation: str
    operands: tuple[Node, ...] = ()
    number: float = 0.0
    name: str = ""
    index: int | None = None  # of one element, once the names are those of a model
    text: str = field(default="", compare=False)
    terms: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", 1 + sum(operand.terms for operand in self.operands))
        if self.terms > MAX_TERMS:
            raise InputError(
                f"An expression may have at most {MAX_TERMS} names, numbers and operations, those "
                "of named quantities included. For a whole array, use sum, mean, min or max."
            )

    def walk(self) -> Iterator[Node]:
        """Yield every node, each after its operands."""
        for operand in self.operands:
            yield from operand.walk()
        yield self


class _Token(NamedTuple):
    kind: str  # "name", "number", or the sign itself; empty at the end
    text: str
    start: int
    stop: int


def require_text(text: object, example: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{text!r:.60} must be text, such as {example}.")
    if len(text) > MAX_TEXT:
        raise InputError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT:,}.")
    return text


def read_number(text: str) -> float:
    value = float(text.rstrip(" %")) / (100 if text.endswith("%") else 1)
    if not math.isfinite(value):
        raise InputError(f"{text:.60} is too large for a floating-point number.")
    return value


def parse(text: str, names: Collection[str] = ()) -> Node:
    """Parse an expression. Known ``names`` such as ``1|g`` need no backticks if unambiguous."""
    parser = _Parser(require_text(text, '"exp(mu)"'), list(_tokens(text, names)))
    tree = parser.disjunction()
    parser.expect("")
    return tree


def _tokens(text: str, names: Collection[str]) -> Iterator[_Token]:
    odd = [n for n in names if not n.isidentifier() and not re.search(r"[-+*/<>=\[]|^[\d.e]*$", n)]
    bare = "".join(rf"{re.escape(name)}(?!\w)|" for name in sorted(odd, key=len, reverse=True))
    pattern = re.compile(
        rf"`(?P<quoted>[^`]+)`(?P<label>{_LABEL})?|(?P<odd>(?:{bare}(?!))(?:{_LABEL})?)"
        rf"|(?P<number>{UNSIGNED})|(?P<sign>{_SIGN})|(?P<name>[^\W\d]\w*(?:{_LABEL})?)|\S",
        re.DOTALL,
    )
    for match in pattern.finditer(text):
        if match["quoted"]:
            yield _Token("name", match["quoted"] + (match["label"] or ""), *match.span())
        elif match["sign"]:
            yield _Token(_SPELLINGS.get(match[0], match[0].lower()), match[0], *match.span())
        else:
            kind = "number" if match["number"] else "name" if match.lastgroup else "stray"
            yield _Token(kind, match[0], *match.span())
    yield _Token("", "", len(text), len(text))


@dataclass
class _Parser:
    """Recursive descent, with Python's precedence. Each method reads one level of it."""

    text: str
    tokens: list[_Token]
    place: int = 0
    depth: int = 0

    def disjunction(self) -> Node:
        return self._series(("or",), self._conjunction)

    def _conjunction(self) -> Node:
        return self._series(("and",), self._negation)

    def _negation(self) -> Node:
        start = self.place
        if self._take("not"):
            return self._node(start, "not", self._nested(self._negation))
        return self._comparison()

    def _comparison(self) -> Node:
        """Read a chain of comparisons, where ``a < b < c`` means ``a < b and b < c``."""
        start, left, links = self.place, self._sum(), []
        while sign := self._take(*COMPARISONS):
            right = self._sum()
            links.append(Node(sign, (left, right), text=f"{left.text} {sign} {right.text}"))
            left = right
        return reduce(lambda a, b: self._node(start, "and", a, b), links) if links else left

    def _sum(self) -> Node:
        return self._series(("+", "-"), self._product)

    def _product(self) -> Node:
        return self._series(("*", "/"), self._signed)

    def _signed(self) -> Node:
        start = self.place
        if sign := self._take("+", "-"):
            operand = self._nested(self._signed)
            return self._node(start, "negative", operand) if sign == "-" else operand
        base = self._atom()
        if self._take("**"):
            return self._node(start, "**", base, self._nested(self._signed))
        return base

    def _atom(self) -> Node:
        start, token = self.place, self.tokens[self.place]
        if self._take("number"):
            return Node("number", number=read_number(token.text), text=token.text)
        if self._take("("):
            inner = self._nested(self.disjunction)
            self.expect(")")
            return replace(inner, text=self._since(start))
        self.expect("name")
        if not self._take("("):
            return Node("name", name=token.text, text=self._since(start))
        operands = [self._nested(self.disjunction)]
        while self._take(","):
            operands.append(self._nested(self.disjunction))
        self.expect(")")
        return self._call(start, token.text, operands)

    def _call(self, start: int, function: str, operands: list[Node]) -> Node:
        if function not in (*ELEMENTWISE, *REDUCTIONS):
            functions = listed([*ELEMENTWISE, *REDUCTIONS])
            self._refuse(f"{function!r:.40} is not among the functions, which are {functions}")
        if function in ELEMENTWISE:
            if len(operands) > 1:
                self._refuse(f"{function} takes one argument, not {len(operands)}")
            return self._node(start, function, *operands)
        if len(operands) == 1:
            return Node("reduce", tuple(operands), name=function, text=self._since(start))
        pairwise = function if function in ("min", "max") else "+"
        total = reduce(lambda a, b: self._node(start, pairwise, a, b), operands)
        count = Node("number", number=float(len(operands)))
        return self._node(start, "/", total, count) if function == "mean" else total

    def _series(self, signs: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        start, tree = self.place, operand()
        while sign := self._take(*signs):
            tree = self._node(start, sign, tree, operand())
        return tree

    def _nested(self, level: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self._refuse(f"it nests more deeply than the limit of {MAX_DEPTH}")
        tree = level()
        self.depth -= 1
        return tree

    @quietly
    def _node(self, start: int, operation: str, *operands: Node) -> Node:
        """Make a node, folding constants at once so that ``1/3`` can be a threshold."""
        text = self._since(start)
        for operand in operands if operation in ("and", "or", "not") else ():
            if operand.operation not in CONDITIONS:
                self._refuse(f'"{operation}" needs a comparison, which {operand.text!r:.40} is not')
        if any(operand.operation != "number" for operand in operands):
            return Node(operation, operands, text=text)
        value = float(apply(np, operation, *(np.float64(operand.number) for operand in operands)))
        if not math.isfinite(value):
            self._refuse(f"{text:.40} is undefined or too large")
        return Node("number", number=value, text=text)

    def _since(self, start: int) -> str:
        return self.text[self.tokens[start].start : self.tokens[self.place - 1].stop]

    def _take(self, *kinds: str) -> str:
        kind = self.tokens[self.place].kind
        self.place += kind in kinds
        return kind if kind in kinds else ""

    def expect(self, kind: str) -> None:
        token = self.tokens[self.place]
        if token.kind != kind:
            if token.text == "^":
                self._refuse("a power is written **, not ^")
            if not token.kind:
                self._refuse("a ) is missing" if kind == ")" else "it ends too soon")
            self._refuse(
                f"{token.text!r:.40} is out of place at character {token.start + 1}. A name with "
                "spaces or signs in it goes in backticks, as in `1|site`"
            )
        self.place += 1

    def _refuse(self, reason: str) -> NoReturn:
        raise InputError(f"Cannot read {self.text!r:.80}: {reason}.")


def spline_at(z: Operand, knots: Operand, pieces: Operand, xp: ModuleType = np) -> Operand:
    """Evaluate a cubic spline, with ``xp`` as NumPy or as ``pytensor.tensor``.

    Each row of ``pieces`` holds a piece's origin, then its coefficients, cubic first.
    """
    rows = pieces[xp.searchsorted(knots, z.ravel())]
    offset = z.ravel() - rows[:, 0]
    values = ((rows[:, 1] * offset + rows[:, 2]) * offset + rows[:, 3]) * offset + rows[:, 4]
    return values.reshape(z.shape)
