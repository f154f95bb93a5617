"""The range and the tails of an expression, from those of its variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from math import inf

import numpy as np

from bayeskit.expressions import spans
from bayeskit.expressions.spans import Span
from bayeskit.expressions.syntax import CONDITIONS, Node
from bayeskit.numerics import REAL, Array, Interval, Mask, first_true, quietly, within

_ONE, _ANYTHING = Span.between(1, 1), Span.between(*REAL)


def _subtract(x: Span, y: Span) -> Span:
    return spans.add(x, spans.negative(y))


def _log(x: Span) -> Span:
    return spans.log(x) if any(x.range) else _ANYTHING


_RULES: Mapping[str, Callable[..., Span]] = {
    **dict.fromkeys(CONDITIONS, lambda *_: Span.between(0, 1)),
    "+": spans.add,
    "-": _subtract,
    "**": lambda x, y: spans.exp(spans.multiply(_log(x), y)),
    "negative": spans.negative,
    "broadcast": lambda x: x,
    "exp": spans.exp,
    "log": _log,
    "sqrt": lambda x: spans.power(x, 0.5),
    "abs": spans.absolute,
    "logit": lambda x: _subtract(_log(x), _log(_subtract(_ONE, x))),
    "expit": spans.sigmoid,
    "min": spans.minimum,
    "max": spans.maximum,
}


def propagate(tree: Node, leaf: Callable[[str], Span], assume_light_tails: bool = False) -> Span:
    """Return the span of an expression, where ``leaf`` gives the span of each variable.

    Its tails are the heaviest that it could have or, with ``assume_light_tails``, the lightest.
    """

    def span(node: Node) -> Span:
        found = derived(node)
        lower, upper = found.range
        return found if lower < inf and upper > -inf else _ANYTHING  # an end has overflowed

    def derived(node: Node) -> Span:
        if node.operation == "number":
            return Span.between(node.number, node.number)
        if node.operation == "name":
            return leaf(node.name)
        operands = [span(operand) for operand in node.operands]
        x, y = operands[0], operands[-1]
        if node.operation == "reduce":
            count = Span.between(node.number, node.number)
            return spans.multiply(x, count) if node.name == "sum" else x
        if node.operation == "**" and y.range[0] == y.range[1]:
            return spans.power(x, y.range[0])
        if node.operation == "**" and x.range[0] < 0:  # a whole exponent keeps the sign
            size = _RULES["**"](x, y)
            return spans.union(size, spans.negative(size))
        if node.operation == "*":
            if node.operands[0] == node.operands[1]:
                return spans.power(x, 2)
            return spans.multiply(x, y, independent=assume_light_tails)
        if node.operation == "/":
            quotient = spans.multiply(x, spans.reciprocal(y), independent=assume_light_tails)
            # In a share such as a / (a + b), the two sides grow and vanish together.
            top, bottom = ({n.name for n in side.walk() if n.name} for side in node.operands)
            cancels = assume_light_tails and top & bottom and not y.signed
            return Span(*map(spans.light, quotient)) if cancels else quotient
        return _RULES[node.operation](*operands)

    return span(tree)


# Gives the span of a named variable, when the one unknown lies within an interval.
type Leaf = Callable[[Interval, str], Span]


@quietly
def preimage(tree: Node, target: Interval, limits: Interval, leaf: Leaf) -> Interval:
    """Narrow an unknown's limits, keeping every value at which the tree can lie in ``target``."""

    def reach(start: float, stop: float) -> Interval:
        return propagate(tree, partial(leaf, (min(start, stop), max(start, stop)))).range

    def edge(start: float, stop: float) -> float:
        def hits(x: Array) -> Mask:
            lower, upper = reach(start, float(x))
            return np.asarray(lower <= target[1] and upper >= target[0])

        found = float(first_true(hits, start, stop)) + 0.0  # never -0
        return start if found == np.nextafter(start, stop) else found

    if within(reach(*limits), target):
        return limits
    lower = edge(*limits)
    return lower, edge(limits[1], lower)
