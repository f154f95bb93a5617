"""A quantity seen as an effect: its unbounded scale, its simplest form, and its null value.

The scale is the log for a positive quantity and the logit for a rate. The simplest form is what
is left once a monotone function is stripped, so that ``100 * exp(b)`` is seen to be about b.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from bayeskit.errors import InputError
from bayeskit.expressions import (
    CONDITIONS,
    Expression,
    Node,
    Reference,
    Span,
    evaluate,
    parse,
    propagate,
)
from bayeskit.model.parts import (
    Tractable,
)
from bayeskit.model.specification import Specification
from bayeskit.numerics import (
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Floats,
    Interval,
    constrain,
    first_true,
    inside,
    quietly,
    unconstrain,
    within,
)
from bayeskit.posterior import Posterior
from bayeskit.priors import EXP, LogitNormal, LogNormal, Normal, Prior

SD_LEVELS = ndtr(np.array([-1.0, 0.0, 1.0]))  # the median, and the ends of the central 68%

_LINKS = {
    REAL: "{0}",
    POSITIVE: "log({0})",
    UNIT: "logit({0})",
    (-1.0, np.inf): "log(1 + {0})",  # a relative change
    (-np.inf, 1.0): "-log(1 - {0})",  # a relative reduction
    (-1.0, 1.0): "logit((1 + {0}) / 2)",  # a difference of rates, or a correlation
}
_NORMAL_FAMILIES: dict[Interval, type[Normal | LogNormal | LogitNormal]] = {
    REAL: Normal,
    POSITIVE: LogNormal,
    UNIT: LogitNormal,
}


@dataclass(frozen=True)
class Scale:
    range: Interval = REAL

    @staticmethod
    def over(limits: Interval) -> Scale:
        """Return the scale for a range, or for the narrowest standard range that contains it."""
        if limits in _LINKS:
            return Scale(limits)
        return Scale(next(kind for kind in (UNIT, POSITIVE, REAL) if within(limits, kind)))

    @staticmethod
    def of(model: Specification, quantity: str) -> Scale:
        def span(name: str) -> Span:
            likelihood, variable = model.likelihood, model.variable(name)
            undeclared = name in likelihood.derived and variable.range == REAL
            if undeclared:  # a Deterministic declares no range
                return likelihood.span(name, model.slots)
            nested = name in model.unknowns and name not in model.slots
            return Span.between(*model.support(name) if nested else variable.range)

        return Scale.over(propagate(model.names.expression(quantity).tree, span).range)

    @property
    def link(self) -> str:
        """The function that takes a value to this scale, as text with a place for the value."""
        return _LINKS[self.range]

    @property
    def normal_family(self) -> type[Normal | LogNormal | LogitNormal] | None:
        """The family that is normal on this scale, if there is one."""
        return _NORMAL_FAMILIES.get(self.range)

    def unbounded(self, x: Floats) -> Array:
        return unconstrain(inside(np.asarray(x, float), self.range), *self.range)

    def natural(self, z: Floats) -> Array:
        return constrain(np.asarray(z, float), *self.range)[0].x

    @quietly
    def log_density(self, distribution: Prior, z: Array) -> Array:
        """Return the log density that a quantity's distribution has on this scale."""
        point, log_slope = constrain(z, *self.range)
        lower, upper = distribution.support
        possible = (lower <= point.x) & (point.x <= upper)
        heights = np.where(possible, distribution.log_density(point) + log_slope, -np.inf)
        return np.where(heights > -1e250, heights, -np.inf)

    def centre_and_spread(self, distribution: Posterior | Prior) -> tuple[float, float]:
        """Return the median, and half the width of the central 68% interval, on this scale."""
        low, median, high = self.unbounded(distribution.quantile(SD_LEVELS))
        return float(median), float(high - low) / 2

    def linked(self, model: Specification, quantity: str) -> str:
        """Return the expression that takes a quantity to this scale."""
        if self.range == REAL:
            return quantity
        if not model.names.formula(quantity):
            quantity = model.names.expression(quantity).spelled
        elif not (quantity.isidentifier() or self.normal_family):
            quantity = f"({quantity})"
        return self.link.format(quantity)

    def normal_prior(
        self, model: Specification, quantity: str, centre: float, sd: float
    ) -> dict[str, Prior]:
        """Return a prior that is normal on this scale, as `Model.with_priors` takes it."""
        if family := self.normal_family:
            return {quantity: family(centre, sd)}
        return {self.linked(model, quantity): Normal(centre, sd)}


_ARGUMENT = Node("name", name="")
_ONE = Node("number", number=1.0)
_NOT_INVERTIBLE = {"min", "max", "reduce", *CONDITIONS}
_PROBES = np.linspace(-30, 30, 601)  # on the unbounded scale; for a real quantity, of its asinh
_LARGEST_LOG = 300.0


@dataclass(frozen=True)
class Monotone:
    """A quantity written as a strictly monotone function of the simplest possible ``argument``.

    The methods take and return values of the argument on its unbounded ``scale``.
    """

    argument: str
    scale: Scale
    function: Node

    @staticmethod
    def of(model: Specification, quantity: str, through_logs: bool = False) -> Monotone:
        """Strip the largest possible monotone function from a quantity.

        With ``through_logs``, a ratio whose log is a parameter is stripped to that parameter.
        """
        expression = model.names.expression(respelled(model, quantity, through_logs))
        tree = _with_known_values(model, expression.tree)
        for part in sorted(dict.fromkeys(tree.walk()), key=lambda node: node.terms):
            function = _substituted(tree, {part: _ARGUMENT})
            if part == tree or not _reads(part) or _reads(function) != {_ARGUMENT}:
                continue
            argument = _name_of(model, replace(expression, tree=part))
            found = Monotone(argument, Scale.of(model, argument), function)
            if found._is_monotone():
                return found
        is_name = expression.tree.operation == "name"  # a named quantity may only rename another
        argument = _name_of(model, expression) if is_name else expression.text
        return Monotone(argument, Scale.of(model, argument), _ARGUMENT)

    def other_function(
        self, model: Specification, quantity: str
    ) -> Callable[[Array], Array] | None:
        """Return another quantity as a function of this argument; None if it depends on more."""
        tree, part = (
            _with_known_values(model, model.names.expression(respelled(model, text, True)).tree)
            for text in (quantity, self.argument)
        )
        function = _substituted(tree, {part: _ARGUMENT})
        return replace(self, function=function) if _reads(function) == {_ARGUMENT} else None

    def __call__(self, z: Floats) -> Array:
        x = self.scale.natural(z)
        return np.reshape(evaluate(self.function, lambda _: x), np.shape(x))

    @property
    def direction(self) -> int:
        """1 if the quantity rises with its argument, and -1 if it falls."""
        values = self(self._probes)
        return 1 if values[-1] > values[0] else -1

    @property
    def _probes(self) -> Array:
        if self.scale.range != REAL:
            return _PROBES
        # Where exp underflows to 0, its log is undefined.
        reach = _LARGEST_LOG if Node("exp", (_ARGUMENT,)) in self.function.walk() else np.inf
        return np.sinh(_PROBES).clip(-reach, reach)

    def _is_monotone(self) -> bool:
        if any(node.operation in _NOT_INVERTIBLE for node in self.function.walk()):
            return False
        values = self.direction * self(self._probes)
        return bool((values[1:] >= values[:-1]).all() and values[-1] > values[0])

    @quietly
    def inverse(self, value: float) -> float:
        """Return the argument at which the quantity takes this value; infinite if there is none."""
        lower, upper = self.scale.range
        if self.function == _ARGUMENT:
            return float(unconstrain(value, lower, upper))
        sign, (least, most) = self.direction, self._probes[[0, -1]]
        if not sign * self(least) < sign * value < sign * self(most):
            return np.inf if sign * value >= sign * self(most) else -np.inf
        z = float(first_true(lambda z: sign * self(z) >= sign * value, least, most))
        # Near 0 many floats give the same value, and the first of them is not 0.
        return 0.0 if self(0.0) == value else float(f"{z:.14g}")

    @quietly
    def as_line(self, scale: Scale) -> tuple[float, float] | None:
        """Return the intercept and slope if, on this scale, it is linear in its argument."""
        z = np.array([0.0, 1.0, -2.0, -0.3, 0.4, 3.0])
        values = scale.unbounded(self(z))
        intercept, slope = float(values[0]), float(values[1] - values[0])
        is_linear = np.allclose(values, intercept + slope * z, rtol=1e-12, atol=1e-8 * abs(slope))
        return (intercept, slope) if slope and is_linear else None


def argument_of(model: Specification, quantity: str) -> str:
    """Return the quantity inside any monotone functions, such as b in ``exp(2 * b)``.

    All spellings of one effect have the same argument, so it names the prior that they share.
    """
    return Monotone.of(model, quantity, through_logs=True).argument


def respelled(model: Specification, quantity: str, through_logs: bool) -> str:
    """Rewrite a quantity with the model's names, as ``difference`` for ``treatment - control``.

    With ``through_logs``, a ratio whose log is the parameter becomes ``exp(theta)``.
    """
    likelihood, expression = model.likelihood, model.names.expression(quantity)
    swaps = {}
    contrasts = likelihood.contrasts if isinstance(likelihood, Tractable) else {}
    for contrast, (left, sign, right) in contrasts.items():
        name, first, second = (Node("name", name=each) for each in (contrast, left, right))
        swaps[Node(sign, (first, second))] = name
        opposite = Node("negative", (name,)) if sign == "-" else Node("/", (_ONE, name))
        swaps[Node(sign, (second, first))] = opposite
    if through_logs and isinstance(likelihood, Tractable):
        logs = ((n, log) for n, (log, function) in likelihood.transforms.items() if function is EXP)
        swaps |= {Node("name", name=n): Node("exp", (Node("name", name=log),)) for n, log in logs}
    if (tree := _substituted(expression.tree, swaps)) == expression.tree:
        return quantity
    return replace(
        expression, tree=tree, variables={**model.variables, **expression.variables}
    ).spelled


def _reads(tree: Node) -> set[Node]:
    return {node for node in tree.walk() if node.operation == "name"}


def _substituted(tree: Node, swaps: dict[Node, Node]) -> Node:
    if tree in swaps:
        return swaps[tree]
    return replace(tree, operands=tuple(_substituted(operand, swaps) for operand in tree.operands))


def _with_known_values(model: Specification, tree: Node) -> Node:
    known = model.known.items()
    return _substituted(tree, {Node("name", name=n): Node("number", number=x) for n, x in known})


def _name_of(model: Specification, expression: Expression) -> str:
    """Return the name that the model has for an expression, or else its text."""
    tree = expression.tree
    if tree.operation == "name":
        return expression.label(Reference(tree.name, tree.index))
    named = (name for name in model.names.named if model.names.expression(name).tree == tree)
    return next(named, expression.spelled)


# In a user's model, only a quantity's name or its formula tells whether it is a ratio.
_RATIO = re.compile(r"(?<![a-z])(ratio|or|rr|hr|irr|relative_risk)(?![a-z])", re.IGNORECASE)
_LEVEL = re.compile(r"intercept|(sigma|sd|tau|scale|rate|mean|mu|lam|lambda)(?![a-z])", re.I)


def no_effect(model: Specification, quantity: str) -> float | None:
    """Return 0 for a real quantity and 1 for a ratio; None for a level, such as a rate or a scale.

    An expression is evaluated with each effect at its null value and all its levels equal. The
    result counts only if it is the same whatever that common level is.
    """
    expression = model.names.expression(quantity)
    if expression.tree.operation == "name":
        return _of_variable(model, expression.tree.name, Scale.of(model, quantity))

    def without_effects(level: float) -> float:
        def read(reference: Reference) -> float:
            if reference.variable in model.known:
                return model.known[reference.variable]
            null = no_effect(model, expression.label(reference))
            return level if null is None else null

        is_reduced = any(node.operation == "reduce" for node in expression.tree.walk())
        return math.nan if is_reduced else float(expression.evaluate(read))

    first, second = without_effects(0.25), without_effects(0.5)
    lower, upper = Scale.of(model, quantity).range
    if math.isclose(first, second, abs_tol=1e-12) and lower < first < upper:
        return float(f"{first:.12f}")
    return (
        0.0 if lower < 0 < upper and not (math.isfinite(first) and math.isfinite(second)) else None
    )


def _of_variable(model: Specification, name: str, scale: Scale) -> float | None:
    variable = model.variable(name)
    if variable.null is not None or variable.is_level or scale.range == UNIT:
        return variable.null
    if scale.range != POSITIVE:
        return None if name.lower().startswith("intercept") else 0.0
    if _RATIO.search(name) and ("ratio" in name.lower() or not _LEVEL.match(name)):
        return 1.0
    operation = _last_operation(model, name)
    return 1.0 if operation == "/" or (operation == "exp" and not _LEVEL.match(name)) else None


def _last_operation(model: Specification, name: str) -> str:
    """Return the outermost operation of a Deterministic's formula; empty if it has none."""
    if model.likelihood.written:
        _, _, formula = model.likelihood.written.lines.get(name, "").partition(" = ")
        with suppress(InputError):
            tree = parse(formula)
            is_reciprocal = tree.operation == "/" and tree.operands[0].operation == "number"
            return "" if is_reciprocal else tree.operation
    return ""
