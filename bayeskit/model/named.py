"""The quantities that a user has named: expressions, and those that code computes from draws."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from bayeskit.errors import InputError, located
from bayeskit.expressions import Expression
from bayeskit.numerics import Array
from bayeskit.variable import Variable

if TYPE_CHECKING:
    from bayeskit.model.model import Model

_RESERVED = ("and", "or", "not", "chain", "draw")


@runtime_checkable
class Computed(Protocol):
    """A named quantity that code computes, such as `at`. It must be frozen and equal by value."""

    def variable(self, model: Model) -> Variable:
        """Return its range and axes. Raise `InputError` if this model cannot compute it."""

    def compute(self, model: Model, draws: Mapping[str, Array]) -> Array:
        """Compute it from draws of all the unknowns, with arrays flattened along the last axis."""


type Definitions = Mapping[str, str | Computed]


@dataclass(frozen=True, eq=False)
class Names:
    """One model's namespace, which turns names and expressions into its variables."""

    model: Model
    _parsed: dict[str, Expression | None] = field(default_factory=dict)

    @cached_property
    def computed(self) -> dict[str, Variable]:
        given = self.model.definitions.items()
        return {
            name: source.variable(self.model)
            for name, source in given
            if not isinstance(source, str)
        }

    @cached_property
    def _plain(self) -> dict[str, Variable]:
        model = self.model
        return {**dict.fromkeys(model.unknowns, Variable()), **model.variables, **self.computed}

    @cached_property
    def _expressions(self) -> dict[str, Expression]:
        found: dict[str, Expression] = {}
        for name, text in self.model.definitions.items():
            if isinstance(text, str):
                with suppress(InputError):  # it may read a hyperparameter that has been removed
                    found[name] = Expression.of(text, self._plain, found)
        return found

    @cached_property
    def named(self) -> dict[str, Variable]:
        found = self.computed | {
            name: formula.variable for name, formula in self._expressions.items()
        }
        return {name: found[name] for name in self.model.definitions if name in found}

    def expression(self, text: str) -> Expression:
        """Parse any text: a name, an element, or arithmetic on them."""
        return Expression.of(text, self._plain, self._expressions)

    def formula(self, text: str) -> Expression | None:
        """Return the expression for this text; None for a variable, an element or invalid text."""
        if text in self._plain or text.isidentifier():
            return self._expressions.get(text)
        if text not in self._parsed:
            self._parsed[text] = None
            with suppress(InputError):
                found = self.expression(text)
                element = found.tree.operation == "name" and text.startswith(f"{found.tree.name}[")
                self._parsed[text] = None if element and text.endswith("]") else found
        return self._parsed[text]

    def variable(self, name: str) -> Variable:
        formula = self.formula(name)
        return formula.variable if formula else self.computed.get(name, Variable())

    def compute(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        given = self.model.definitions.items()
        return {
            n: source.compute(self.model, draws)
            for n, source in given
            if not isinstance(source, str)
        }

    def sources(self, quantity: str) -> list[str]:
        """Return the model's variables that a quantity is computed from."""
        formula, model = self.formula(quantity), self.model
        names = list(formula.variables) if formula else [quantity]
        return [*model.unknowns, *model.latent] if self.computed.keys() & names else names

    def check(self, name: str, definition: object) -> None:
        """Refuse a new quantity that cannot be computed, or whose name cannot be used."""
        likelihood = self.model.likelihood
        dims = (dim for variable in self._plain.values() for dim in variable.axes)
        if name in (*self._plain, *self.model.definitions, *likelihood.observed, *dims):
            raise InputError(f"The model already has something named {name!r}. Choose another.")
        if not name.isidentifier() or name.lower() in _RESERVED:
            raise InputError(
                f"{name!r:.60} cannot name a quantity. Use letters, digits and underscores, as in "
                f"net_gain, and none of the words {', '.join(_RESERVED)}."
            )
        with located(f"The quantity {name}"):
            if isinstance(definition, Computed):
                definition.variable(self.model)
            elif not isinstance(definition, str):
                raise InputError(f'{definition!r:.60} must be text, such as "exp(mu)".')
            elif not self.expression(definition).variables:
                raise InputError(f"{definition!r:.60} names none of the model's quantities.")
