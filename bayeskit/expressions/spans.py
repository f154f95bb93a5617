"""Interval arithmetic that also tracks how fast the probability thins out towards each end.

Every rule errs towards a wider range and heavier tails, so the moments that it finds do exist.
`apply` is the way in to the rules, for an expression's tree and for a PyTensor graph alike.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from math import inf, isinf
from typing import NamedTuple

import numpy as np

from bayeskit.expressions.syntax import CONDITIONS, Node
from bayeskit.numerics import REAL, Array, Interval, Mask, first_true, quietly, tail_shape, within
from bayeskit.priors import Prior, split


class Tail(NamedTuple):
    """The upper end of a quantity's range, and how fast the probability thins out towards it.

    ``tail_index`` is as in `Prior.order`. Towards infinity, the mass beyond x is also at most
    about exp(-(x / scale)**shape): a normal has shape 2, an exponential 1, and a power law 0.
    """

    end: float
    tail_index: float = 0.0
    shape: float = 0.0
    scale: float = 0.0

    @property
    def rate(self) -> float:
        """The tail index of exp(X), where X has this tail."""
        if self.shape != 1:
            return inf if self.shape > 1 else 0.0
        return round(_inverse(self.scale), 3)  # so that rounding decides no borderline case

    def light(self) -> Tail:
        """Return a tail with the same end that is as light as a normal's."""
        return Tail(self.end, inf, 2.0)


class Span(NamedTuple):
    """A quantity's range and both its tails."""

    below: Tail  # the upper tail of the quantity's negative
    above: Tail

    @staticmethod
    def between(lower: float, upper: float) -> Span:
        """Return the span of a quantity of which only the range is known."""
        return Span(Tail(-lower), Tail(upper))

    @property
    def range(self) -> Interval:
        return 0.0 - self.below.end, 0.0 + self.above.end

    @property
    def moments(self) -> float:
        """The quantity has the moments below this order."""
        return min(tail.tail_index if tail.end == inf else inf for tail in self)

    @property
    def signed(self) -> bool:
        """Whether the quantity can be both negative and positive."""
        return self.below.end > 0 and self.above.end > 0

    def light(self) -> Span:
        """Return the same range, with tails as light as a normal's."""
        return Span(self.below.light(), self.above.light())


ONE, ANYTHING = Span.between(1, 1), Span.between(*REAL)


@lru_cache(maxsize=256)
@quietly
def of_slot(slot: Prior | float, limits: Interval) -> Span:
    """Return the span of a prior or a known value, within a parameter's limits."""
    if not isinstance(slot, Prior):
        return Span.between(slot, slot)

    def tail(sign: int, end: float) -> Tail:
        tail_index = slot.order(end)
        if not isinf(end) or tail_index < inf or slot.hyperpriors:
            return Tail(sign * end, tail_index)
        smooth = split(slot).continuous or slot
        return far_tail(smooth.logpdf, sign * np.abs(smooth.quantile([0.01, 0.99])).max())

    lower, upper = slot.support
    return Span(tail(-1, max(lower, limits[0])), tail(1, min(upper, limits[1])))


def far_tail(log_density: Callable[[Array], Array], edge: float) -> Tail:
    """Return a tail with all moments, measured far beyond the ``edge`` of a distribution's bulk."""
    shape, scale = tail_shape(log_density, 1e8 * edge)
    return Tail(inf, inf, shape, float(f"{scale:.5g}"))


def _inverse(x: float) -> float:
    return 1 / x if x > 0 else inf


def _of_product(first: float, second: float) -> float:
    """Return the index or the shape of a product's tail, by Hölder's inequality."""
    return _inverse(_inverse(first) + _inverse(second))


def _envelope(*tails: Tail) -> Tail:
    """Return a tail that reaches as far, and is as heavy, as any of these."""
    end = max(tail.end for tail in tails)
    far = [tail for tail in tails if tail.end == end]
    shape = min(tail.shape for tail in far)
    scale = max(tail.scale for tail in far if tail.shape == shape)
    return Tail(end, min(tail.tail_index for tail in far), shape, scale)


def union(*spans: Span) -> Span:
    return Span(*(_envelope(*tails) for tails in zip(*spans, strict=True)))


def negative(x: Span) -> Span:
    return Span(x.above, x.below)


def maximum(x: Span, y: Span) -> Span:
    below = min(x.below, y.below, key=lambda tail: (tail.end, -tail.tail_index))
    return Span(below, _envelope(x.above, y.above))


def minimum(x: Span, y: Span) -> Span:
    return negative(maximum(negative(x), negative(y)))


def add(x: Span, y: Span) -> Span:
    def tail(a: Tail, b: Tail) -> Tail:
        if inf not in (a.end, b.end):  # the sum nears its end only if both terms do
            return Tail(a.end + b.end, max(a.tail_index, b.tail_index))
        both = a.end == b.end and a.shape == b.shape
        return _envelope(a, b)._replace(scale=a.scale + b.scale) if both else _envelope(a, b)

    return Span(*map(tail, x, y))


def multiply(x: Span, y: Span, independent: bool = False) -> Span:
    if x.above.end <= 0 < x.below.end:
        return negative(multiply(negative(x), y, independent))
    if y.above.end <= 0 < y.below.end:
        return negative(multiply(x, negative(y), independent))
    joint = min if independent else _of_product

    def tail(a: Tail, b: Tail) -> Tail:
        if min(a.end, b.end) <= 0:
            return Tail(0.0)
        if a.end == b.end == inf:
            shape, scale = _of_product(a.shape, b.shape), a.scale * b.scale
            if independent and a.shape == b.shape > 0.5:  # both are seldom large at once
                scale /= 2 ** (1 / shape)
            return Tail(inf, joint(a.tail_index, b.tail_index), shape, scale)
        near, far = sorted([a, b])
        if far.end == inf:
            return far._replace(scale=far.scale * near.end)
        return Tail(a.end * b.end, max(a.tail_index, b.tail_index))

    above = _envelope(tail(x.above, y.above), tail(x.below, y.below))
    if x.signed or y.signed:
        return Span(_envelope(tail(x.above, y.below), tail(x.below, y.above)), above)
    if least := x.below.end * y.below.end:
        return Span(Tail(-least, max(x.below.tail_index, y.below.tail_index)), above)
    at_zero = (inf if factor.below.end else factor.below.tail_index for factor in (x, y))
    return Span(Tail(0.0, joint(*at_zero)), above)


def absolute(x: Span) -> Span:
    if x.signed:
        return Span(Tail(0.0, 1.0), _envelope(*x))
    return x if x.below.end <= 0 else negative(x)


def reciprocal(x: Span) -> Span:
    if x.signed:  # any density at zero, however small, leaves the result without a mean
        return Span(Tail(inf, 1.0), Tail(inf, 1.0))
    if x.below.end > 0:
        return negative(reciprocal(negative(x)))
    least, most = _inverse(x.above.end), _inverse(-x.below.end)
    return Span(Tail(-least, x.above.tail_index), Tail(most, x.below.tail_index))


@quietly
def power(x: Span, exponent: float) -> Span:
    if exponent <= 0:
        return reciprocal(power(x, -exponent)) if exponent else Span.between(1, 1)

    def tail(source: Tail) -> Tail:
        end = float(np.sign(source.end) * np.float64(abs(source.end)) ** exponent)
        index = source.tail_index / (exponent if isinf(source.end) or not source.end else 1)
        scale = float(np.float64(source.scale) ** exponent)
        return Tail(end, index, source.shape / exponent, scale)

    return Span(*map(tail, x if exponent % 2 == 1 else absolute(x)))


@quietly
def exp(x: Span) -> Span:
    def tail(source: Tail, sign: int) -> Tail:
        end = sign * float(np.exp(np.clip(sign * source.end, -700, 700)))
        if source.end == inf:
            return Tail(inf if sign > 0 else 0.0, source.rate)
        return Tail(end, source.tail_index)

    return Span(tail(x.below, -1), tail(x.above, 1))


@quietly
def log(x: Span) -> Span:
    if not any(x.range):
        return ANYTHING

    def tail(source: Tail, sign: int) -> Tail:
        end = sign * float(np.log(abs(source.end)))
        if end == inf and source.tail_index > 0:
            return Tail(inf, inf, 1.0, _inverse(source.tail_index))
        return Tail(end, source.tail_index)

    below, above = absolute(x)
    return Span(tail(below, -1), tail(above, 1))


def subtract(x: Span, y: Span) -> Span:
    return add(x, negative(y))


def _raised(x: Span, y: Span) -> Span:
    if y.range[0] == y.range[1]:
        return power(x, y.range[0])
    size = exp(multiply(log(x), y))
    return union(size, negative(size)) if x.range[0] < 0 else size  # a whole power keeps the sign


def _softplus(x: Span) -> Span:
    above = add(maximum(x, Span.between(0, 0)), Span.between(0, 1)).above
    return Span(Tail(0.0, exp(x).below.tail_index), above)


_RULES: Mapping[str, Callable[..., Span]] = {
    **dict.fromkeys(CONDITIONS, lambda *_: Span.between(0, 1)),
    "+": lambda *terms: reduce(add, terms),
    "-": subtract,
    "*": multiply,
    "/": lambda x, y, independent: multiply(x, reciprocal(y), independent),
    "**": _raised,
    "abs": absolute,
    "broadcast": union,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "exp": exp,
    "expit": lambda x: reciprocal(add(ONE, exp(negative(x)))),
    "expm1": lambda x: subtract(exp(x), ONE),
    "join": union,
    "log": log,
    "log1p": lambda x: log(add(x, ONE)),
    "logit": lambda x: subtract(log(x), log(subtract(ONE, x))),
    "max": maximum,
    "min": minimum,
    "negative": negative,
    "reciprocal": reciprocal,
    "softplus": _softplus,
    "sqrt": partial(power, exponent=0.5),
    "square": partial(power, exponent=2),
    "tan": lambda _: reciprocal(Span.between(-1, 1)),
}


@quietly
def apply(operation: str, *operands: Span, independent: bool = False) -> Span:
    """Return the span of an operation's result. Only products and quotients use independence."""
    rule = _RULES[operation]
    return _finite(rule(*operands, independent) if operation in ("*", "/") else rule(*operands))


def _finite(span: Span) -> Span:
    """Return the span, or the whole line if overflow has put all of it at an infinity."""
    lower, upper = span.range
    return span if lower < inf and upper > -inf else ANYTHING


def propagate(tree: Node, leaf: Callable[[str], Span], assume_light_tails: bool = False) -> Span:
    """Return the span of an expression, where ``leaf`` gives the span of each variable.

    Its tails are the heaviest that it could have or, with ``assume_light_tails``, the lightest.
    """
    if tree.operation == "number":
        return Span.between(tree.number, tree.number)
    if tree.operation == "name":
        return _finite(leaf(tree.name))
    operands = [propagate(operand, leaf, assume_light_tails) for operand in tree.operands]
    if tree.operation == "reduce":
        count = Span.between(tree.number, tree.number)
        return apply("*", operands[0], count) if tree.name == "sum" else operands[0]
    if tree.operation == "*" and tree.operands[0] == tree.operands[1]:
        return apply("square", operands[0])
    found = apply(tree.operation, *operands, independent=assume_light_tails)
    if tree.operation == "/" and assume_light_tails and not operands[1].signed:
        # In a share such as a / (a + b), the two sides grow and vanish together.
        top, bottom = ({n.name for n in side.walk() if n.name} for side in tree.operands)
        return found.light() if top & bottom else found
    return found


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
