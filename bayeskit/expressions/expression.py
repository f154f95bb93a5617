"""An expression whose names are those of one model."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType, ModuleType
from typing import NamedTuple

import numpy as np

from bayeskit.errors import InputError, unknown_name
from bayeskit.expressions import syntax
from bayeskit.expressions.spans import Span, propagate
from bayeskit.expressions.syntax import (
    CONDITIONS,
    ELEMENTWISE,
    REDUCTIONS,
    Node,
    Operand,
    apply,
)
from bayeskit.numerics import Interval, quietly
from bayeskit.variable import Axes, Variable, element_labels


class Reference(NamedTuple):
    variable: str
    place: int | None = None  # of one element, in the flattened array


@dataclass(frozen=True)
class Expression:
    """A parsed expression. Two are equal if their trees are, however they are spelled."""

    tree: Node
    text: str = field(compare=False)
    axes: Axes = field(compare=False)  # empty for a single number
    variables: Mapping[str, Variable] = field(compare=False)  # those that it reads

    @staticmethod
    def of(
        text: str,
        variables: Mapping[str, Variable],
        named: Mapping[str, Expression] = MappingProxyType({}),
    ) -> Expression:
        """Parse text and bind it to these variables, substituting the ``named`` expressions.

        Text that is exactly a variable's name is not parsed, so a name may hold any character.
        """
        scope = _Scope(variables, named)
        found = scope.find(syntax.require_text(text, '"exp(mu)"'))
        tree, axes = found or scope.bind(syntax.parse(text, [*variables, *named]))
        read = {node.name: variables[node.name] for node in tree.walk() if node.operation == "name"}
        return Expression(tree, text, axes, read)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def references(self) -> list[Reference]:
        """The variables and elements that it reads, with repeats."""
        names = (node for node in self.tree.walk() if node.operation == "name")
        return [Reference(node.name, node.index) for node in names]

    @cached_property
    def range(self) -> Interval:
        """Its range by interval arithmetic, which may be wider than the values that can occur."""
        return propagate(self.tree, lambda name: Span.between(*self.variables[name].range)).range

    @cached_property
    def variable(self) -> Variable:
        groups = any(v.group_level and v.axes == self.axes for v in self.variables.values())
        return Variable(self.range, self.axes, group_level=groups and bool(self.axes))

    @cached_property
    def has_flat_region(self) -> bool:
        """Whether it can stay at one value while its variables move, as ``max(x, 0)`` does."""
        used = {n.name if n.operation == "reduce" else n.operation for n in self.tree.walk()}
        repeats = len(set(self.references)) < len(self.references)
        splices = used & {"min", "max", *CONDITIONS} or (repeats and "abs" in used)
        return bool(splices) or self.range[0] == self.range[1]

    def label(self, reference: Reference) -> str:
        """Return the name of a variable that it reads, or of one element, as in ``theta[A]``."""
        name, place = reference
        return name if place is None else element_labels(name, self.variables[name].axes)[place]

    @property
    def spelled(self) -> str:
        """Its tree as text that parses again, with backticks around any name that needs them."""

        def text(node: Node) -> str:
            if node.operation == "number":
                return f"{node.number:.15g}"
            if node.operation == "name":
                element = self.label(Reference(node.name, node.index)).removeprefix(node.name)
                is_plain = re.fullmatch(r"(?i)(?!(and|or|not)$)[^\W\d]\w*(\[.*\])?", node.name)
                return (node.name if is_plain else f"`{node.name}`") + element
            if node.operation == "broadcast":
                return operand(node.operands[0])
            if node.operation in ("negative", "not"):
                return ("not " if node.operation == "not" else "-") + operand(node.operands[0])
            if node.operation in (*ELEMENTWISE, *REDUCTIONS, "reduce"):
                return f"{node.name or node.operation}({', '.join(map(text, node.operands))})"
            return f" {node.operation} ".join(map(operand, node.operands))

        def operand(node: Node) -> str:
            is_whole = node.operation in (*ELEMENTWISE, *REDUCTIONS, "reduce", "name", "broadcast")
            is_whole |= node.operation == "number" and node.number >= 0
            return text(node) if is_whole else f"({text(node)})"

        return text(self.tree)

    def element(self, index: int) -> Expression:
        """Return the expression for one element of an array, or a scalar expression unchanged."""
        return replace(self, tree=element(self.tree, index), axes={}) if self.axes else self

    def evaluate(self, read: Callable[[Reference], Operand], xp: ModuleType = np) -> Operand:
        """Return its value, which is NaN where it is undefined.

        ``read`` gives each variable or element, as NumPy arrays or, with ``xp=pytensor.tensor``,
        as PyTensor variables. A whole array is flat along a last axis, and so is the result.
        """
        return evaluate(self.tree, read, xp)

    def at(self, values: Mapping[str, Operand], xp: ModuleType = np) -> Operand:
        """Return its value, given the whole of each variable by name."""

        def read(reference: Reference) -> Operand:
            whole = values[reference.variable]
            return whole if reference.place is None else whole[..., reference.place]

        return self.evaluate(read, xp)


@quietly
def evaluate(tree: Node, read: Callable[[Reference], Operand], xp: ModuleType = np) -> Operand:
    def value(node: Node) -> Operand:
        if node.operation == "number":
            return (
                np.float64(node.number) if xp is np else xp.constant(node.number, dtype="float64")
            )
        if node.operation == "name":
            return read(Reference(node.name, node.index))
        operands = [value(operand) for operand in node.operands]
        if node.operation == "reduce":
            return getattr(xp, node.name)(operands[0], axis=-1)
        if node.operation == "broadcast":
            return operands[0][..., None]
        return apply(xp, node.operation, *operands)

    return value(tree)


def element(array: Node, index: int) -> Node:
    """Return the tree for one element of an array, which reads only that element's inputs."""
    if array.operation == "broadcast":
        return array.operands[0]
    if array.operation == "name":
        return replace(array, index=index)
    return replace(array, operands=tuple(element(operand, index) for operand in array.operands))


@dataclass(frozen=True)
class _Scope:
    variables: Mapping[str, Variable]
    named: Mapping[str, Expression]

    @cached_property
    def _trees(self) -> dict[str, tuple[Node, Axes]]:
        plain = {n: (Node("name", name=n), v.axes) for n, v in self.variables.items()}
        return plain | {name: (formula.tree, formula.axes) for name, formula in self.named.items()}

    def find(self, name: str) -> tuple[Node, Axes] | None:
        for array, (tree, axes) in self._trees.items():
            if name.startswith(f"{array}[") and name in (labels := element_labels(array, axes)):
                return element(tree, labels.index(name)), {}
        return self._trees.get(name)

    def bind(self, node: Node) -> tuple[Node, Axes]:
        if node.operation == "name":
            if found := self.find(node.name):
                return found
            names = (element_labels(name, axes)[:200] for name, (_, axes) in self._trees.items())
            raise unknown_name("quantity", node.name, dict.fromkeys(n for ns in names for n in ns))
        bound = [self.bind(operand) for operand in node.operands]
        arrays = [axes for _, axes in bound if axes]
        if node.operation == "reduce":
            if not arrays:
                return bound[0]
            if not (size := Variable(axes=arrays[0]).size):
                raise InputError(f"{node.text} is undefined, as the array has no elements.")
            return replace(node, operands=(bound[0][0],), number=float(size)), {}
        others = (axes for axes in arrays if axes != arrays[0])
        if any(element_labels("", axes) != element_labels("", arrays[0]) for axes in others):
            raise InputError(
                f"The arrays in {node.text!r:.80} have different labels. Name one element of each, "
                "or for a regression's interaction, write it with a colon, as in a:b."
            )
        operands = (
            Node("broadcast", (tree,)) if arrays and not axes else tree for tree, axes in bound
        )
        return replace(node, operands=tuple(operands)), arrays[0] if arrays else {}
