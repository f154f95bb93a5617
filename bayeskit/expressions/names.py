"""A model's namespace: its variables, and the quantities that a user has named."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from bayeskit.errors import InputError
from bayeskit.expressions.expression import Expression
from bayeskit.variable import Variable


@dataclass(frozen=True, eq=False)
class Names:
    """Turns names and expressions into one model's variables."""

    variables: Mapping[str, Variable]
    # Each named quantity's formula or, if code computes it from the draws, its range and axes.
    definitions: Mapping[str, str | Variable]
    random: Sequence[str]  # the random variables, any of which such code may read
    _parsed: dict[str, Expression | None] = field(default_factory=dict)

    @cached_property
    def computed(self) -> dict[str, Variable]:
        """The named quantities that code computes from the draws."""
        given = self.definitions.items()
        return {name: source for name, source in given if isinstance(source, Variable)}

    @cached_property
    def _plain(self) -> dict[str, Variable]:
        return {**self.variables, **self.computed}

    @cached_property
    def _expressions(self) -> dict[str, Expression]:
        found: dict[str, Expression] = {}
        for name, text in self.definitions.items():
            if isinstance(text, str):
                with suppress(InputError):  # it may read a hyperparameter that has been removed
                    found[name] = Expression.of(text, self._plain, found)
        return found

    @cached_property
    def named(self) -> dict[str, Variable]:
        found = self.computed | {
            name: formula.variable for name, formula in self._expressions.items()
        }
        return {name: found[name] for name in self.definitions if name in found}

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

    def sources(self, quantity: str) -> list[str]:
        """Return the model's variables that a quantity is computed from."""
        formula = self.formula(quantity)
        names = list(formula.variables) if formula else [quantity]
        return list(self.random) if self.computed.keys() & names else names
