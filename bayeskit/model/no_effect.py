"""The value of a quantity that means no effect."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from bayeskit.errors import InputError
from bayeskit.expressions import Reference
from bayeskit.expressions.syntax import parse
from bayeskit.model.protocols import WrittenOut
from bayeskit.model.scales import Scale
from bayeskit.numerics import POSITIVE, UNIT

if TYPE_CHECKING:
    from bayeskit.model.model import Model

# In a user's model, only a quantity's name or its formula tells whether it is a ratio.
_RATIO = re.compile(r"(?<![a-z])(ratio|or|rr|hr|irr|relative_risk)(?![a-z])", re.IGNORECASE)
_LEVEL = re.compile(r"intercept|(sigma|sd|tau|scale|rate|mean|mu|lam|lambda)(?![a-z])", re.I)


def no_effect(model: Model, quantity: str) -> float | None:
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


def _of_variable(model: Model, name: str, scale: Scale) -> float | None:
    variable = model.variable(name)
    if variable.null is not None or variable.is_level or scale.range == UNIT:
        return variable.null
    if scale.range != POSITIVE:
        return None if name.lower().startswith("intercept") else 0.0
    if _RATIO.search(name) and ("ratio" in name.lower() or not _LEVEL.match(name)):
        return 1.0
    operation = _last_operation(model, name)
    return 1.0 if operation == "/" or (operation == "exp" and not _LEVEL.match(name)) else None


def _last_operation(model: Model, name: str) -> str:
    """Return the outermost operation of a Deterministic's formula; empty if it has none."""
    if isinstance(model.likelihood, WrittenOut):
        _, _, formula = model.likelihood.written.lines.get(name, "").partition(" = ")
        with suppress(InputError):
            tree = parse(formula)
            is_reciprocal = tree.operation == "/" and tree.operands[0].operation == "number"
            return "" if is_reciprocal else tree.operation
    return ""
