"""A PyMC model as the lines that one would write on a whiteboard.

PyMC's ``str_repr`` writes any formula as ``f(a, b)``. An array's values are never written here.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors, walk

from bayeskit.description import Written
from bayeskit.graph.distributions import operation
from bayeskit.graph.tensors import PyMCModel
from bayeskit.internals import distribution_name
from bayeskit.priors.tensors import Tensor, evaluated, kind, parameters

_SUM, _PRODUCT, _POWER, _ATOM = 1, 2, 3, 4  # operator precedence
_INFIX = {
    **{"Add": ("+", _SUM), "Sub": ("-", _SUM), "Pow": ("**", _POWER)},
    **{"Mul": ("*", _PRODUCT), "TrueDiv": ("/", _PRODUCT), "Dot": ("@", _PRODUCT)},
    **{"GT": (">", 0), "GE": (">=", 0), "LT": ("<", 0), "LE": ("<=", 0), "EQ": ("==", 0)},
}
_KEEPING_VALUES = re.compile(
    "DimShuffle|Cast|Alloc|Reshape|SpecifyShape|ViewOp|Identity|Check.*|Assert|.*FromScalar"
)
_FUNCTIONS = {"Sigmoid": "expit", "Join": "stack", "MakeVector": "stack"}
# The names of the parameters, where PyMC's operation does not take them as its distribution does.
_KEYWORDS = {
    **dict.fromkeys(["HalfNormal", "HalfNormalRV"], ("", "sigma=")),
    "ExponentialRV": ("scale=",),
    "GammaRV": ("", "scale="),
    "NegBinomialRV": ("n=", "p="),
}
_LONGEST, _DEEPEST = 300, 60  # past these, a formula only names the variables that it uses
_MADE_UP_DIM = re.compile("__|_dim$")  # as Bambi names them; no reader would know them
_MOST_CASES = 4  # elements of a stack that are written one by one


class _Element(NamedTuple):
    """One element of a vector: that at ``place``, or else any along the dim called ``label``."""

    label: str
    place: int | None = None


class _Text(NamedTuple):
    text: str
    precedence: int = _ATOM

    def bracketed_below(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def written_out(model: PyMCModel) -> Written:
    """Return the distribution or the formula of each of the model's variables."""
    defined = {*model.basic_RVs, *model.deterministics}
    lines = {
        name: "\n".join(_lines(model, variable))
        for name, variable in model.named_vars.items()
        if variable in defined
    }
    for term in model.potentials:
        lines[term.name] = f"{term.name}: the log density gains {_Writer(model).formula(term).text}"
    return Written(lines, _digest_of_predictors(model))


def written_as(stable: Tensor, plain: Tensor) -> Tensor:
    """Return ``stable``, which is to be written as ``plain``, the same value in fewer steps."""
    stable.plain = plain  # a copy of the graph drops it, and so never shows stale variables
    return stable


def _lines(model: PyMCModel, variable: Tensor) -> list[str]:
    """Write a variable's line, or a line for each case if it chooses among a few scalars."""
    writer, sign = _Writer(model), "=" if variable in model.deterministics else "~"

    def line(writer: _Writer, element: _Element | None = None) -> str:
        left, right = writer.name(variable, element), writer.formula(variable, element)
        return f"{left.text} {sign} {right.text}"

    steps = writer.steps(variable)
    mixed = set(ancestors(v for s in steps if _mixes_elements(s) for v in s.owner.inputs))
    for step in (step for step in steps if step not in mixed):
        if "AdvancedSubtensor" in kind(step) and _is_stack(stack := step.owner.inputs[0]):
            index = step.owner.inputs[1]
            return [
                f"{line(_Writer(model, {index: case}))} where {writer.operand(index).text} = {case}"
                for case in range(len(stack.owner.inputs))
            ]
    dim = writer.dim_of(variable)
    if dim and not _MADE_UP_DIM.search(dim):
        labels, elements = model.coords.get(dim) or (), [_Element(dim)]
        if 0 < len(labels) <= _MOST_CASES and any(map(_is_stack, steps)):
            elements = [_Element(str(label), place) for place, label in enumerate(labels)]
        lines = [line(writer, element) for element in elements]
        if writer.is_elementwise:
            return lines
    return [line(writer)]


def _mixes_elements(step: Tensor) -> bool:
    return kind(step) not in ("Elemwise", "ViewOp") and getattr(step.owner.op, "ndim_supp", 1) > 0


def _is_private(variable: Tensor) -> bool:
    return not variable.owner and (variable.name or "").startswith("_")


def _is_stack(variable: Tensor) -> bool:
    """Whether it is a vector made of a few scalars that are no part of a shape."""
    if not variable.owner or kind(variable) != "MakeVector":
        return False
    return variable.dtype.startswith("float") and 1 < len(variable.owner.inputs) <= _MOST_CASES


def _digest_of_predictors(model: PyMCModel) -> str:
    """Return a digest of the arrays that the likelihood is computed from."""
    digest = hashlib.sha256()
    for variable in ancestors([*model.observed_RVs, *model.potentials], blockers=model.free_RVs):
        values = _values(variable)
        if isinstance(values, np.ndarray) and values.size > 1 and values.dtype.kind in "biuf":
            digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()


def _values(variable: Tensor) -> object:
    return (
        variable.get_value() if hasattr(variable, "get_value") else getattr(variable, "data", None)
    )


class _Writer:
    """Writes the parts of a model's graph. ``cases`` gives a value to some arrays of indices."""

    def __init__(self, model: PyMCModel, cases: Mapping[Tensor, int] | None = None) -> None:
        self._model, self._cases = model, cases or {}
        self.operand = cache(self._operand)  # a graph may use one part many times
        self.is_elementwise = True  # whether each element so far had a formula in other elements

    def _is_named(self, variable: Tensor) -> bool:
        return self._model.named_vars.get(variable.name) is variable

    def _ancestors(self, variable: Tensor) -> list[Tensor]:
        def inputs(part: Tensor) -> list[Tensor]:
            is_inner = part.owner and (part is variable or not self._is_named(part))
            return part.owner.inputs if is_inner else []

        return list(walk([variable], inputs))[1:]

    def steps(self, variable: Tensor) -> list[Tensor]:
        """Return the unnamed results on the way from other variables to this one."""
        found = (part for part in self._ancestors(variable) if not self._is_named(part))
        return [part for part in (variable, *found) if part.owner]

    def dim_of(self, variable: Tensor) -> str:
        """Return the name of a vector's dim, or "" if it has none."""
        dims = self._model.named_vars_to_dims.get(variable.name) or []
        return (dims[0] or "") if len(dims) == 1 else ""

    def _labels(self, dim: str) -> tuple[object, ...]:
        return self._model.coords.get(dim) or ()

    def name(self, variable: Tensor, element: _Element | None) -> _Text:
        if element is None:
            return _Text(variable.name)
        labels = self._labels(self.dim_of(variable))
        label = labels[element.place] if labels and element.place is not None else element.label
        return _Text(f"{variable.name}[{label}]")

    def _operand(self, variable: Tensor, element: _Element | None = None, depth: int = 0) -> _Text:
        if element and not getattr(variable, "ndim", 0):
            element = None
        if element and variable.ndim > 1:
            return self._indexed(self.operand(variable, None, depth), element)
        if element and element.place and all(variable.broadcastable):
            element = _Element("0", 0)
        if self._is_named(variable):
            return self.name(variable, element)
        if variable.owner:
            return self.formula(getattr(variable, "plain", variable), element, depth)
        values = np.asarray(_values(variable))
        if values.size == 1 and values.dtype.kind in "biuf":
            return _Text(f"{values.item():.4g}", _ATOM if values.item() >= 0 else _SUM)
        return self._indexed(_Text(variable.name or "data"), element)

    def _indexed(self, whole: _Text, element: _Element | None) -> _Text:
        if element is None:
            return whole
        self.is_elementwise = False
        return _Text(f"{whole.bracketed_below(_ATOM)}[{element.label}]")

    def formula(self, variable: Tensor, element: _Element | None = None, depth: int = 0) -> _Text:
        """Write the operation that gives a variable, or one element of it."""
        if not variable.owner:
            return self._indexed(_Text("data"), element)
        found = None
        if depth < _DEEPEST:
            found = self._by_element(variable, element, depth + 1)
            if not found and (whole := self._as_whole(variable, depth + 1)):
                found = self._indexed(whole, element)
        if found and len(found.text) <= _LONGEST:
            return found
        names = sorted({part.name for part in self._ancestors(variable) if self._is_named(part)})
        return self._indexed(_call(_distribution(variable) or "f", map(_Text, names)), element)

    def _by_element(self, variable: Tensor, element: _Element | None, depth: int) -> _Text | None:
        """Write an operation whose element follows from an element of each input."""
        op, inputs, name = variable.owner.op, variable.owner.inputs, operation(variable.owner)
        if family := _distribution(variable):
            if element is not None and op.ndim_supp:
                return None
            # A name with a leading underscore marks a table that only speeds the density up.
            shown = (value for value in parameters(variable) if not _is_private(value))
            texts = [self.operand(value, element, depth).text for value in shown]
            keywords = [*_KEYWORDS.get(kind(variable), ()), *[""] * len(texts)]
            return _Text(f"{family}({', '.join(map(str.__add__, keywords, texts))})")
        if name == "DimShuffle" and list(op.shuffle) != sorted(op.shuffle):
            return None
        if _KEEPING_VALUES.fullmatch(name):
            return self.operand(inputs[0], element, depth)
        if name == "Neg" and (negated := _negated_in_max(inputs[0])) is not None:
            return _call("min", [self.operand(negated, None, depth)])  # as PyTensor writes it
        if kind(variable) == "Elemwise":
            return _applied(name, [self.operand(value, element, depth) for value in inputs])
        if element is None:
            return None
        if _is_stack(variable) and element.place is not None:
            return self.operand(inputs[element.place], None, depth)
        if name == "Shape" and element.place == 0:
            vector = _shaped_like(inputs[0])
            if length := vector.type.shape[0]:
                return _Text(str(length))
            return _call("len", [self.operand(vector, None, depth)])
        if name == "Subtensor" and element.place is None and self._keeps_labels(variable, element):
            return self.name(inputs[0], element)
        return None

    def _keeps_labels(self, sliced: Tensor, element: _Element) -> bool:
        """Whether a slice of a named vector has the labels of the element's dim."""
        vector, *ends = sliced.owner.inputs
        every = self._labels(self.dim_of(vector)) if self._is_named(vector) else ()
        if not every or not all(isinstance(end, Constant) for end in ends):
            return False
        [places] = evaluated(sliced.owner.op(pt.arange(len(every)), *ends))
        return self._labels(element.label) == tuple(every[place] for place in places)

    def _as_whole(self, variable: Tensor, depth: int) -> _Text | None:
        op, inputs, name = variable.owner.op, variable.owner.inputs, operation(variable.owner)
        if _distribution(variable):
            return self._by_element(variable, None, depth)
        if "IncSubtensor" in name:  # it fills part of an array, which no short formula says
            return None
        parts = [self.operand(value, None, depth) for value in inputs]
        if name == "DimShuffle":
            return _Text(f"{parts[0].bracketed_below(_ATOM)}.T")
        if name == "Sum" and _is_stack(vector := _shaped_like(inputs[0])):
            each = (_Element(str(place), place) for place in range(len(vector.owner.inputs)))
            return _applied("Add", [self.operand(inputs[0], element, depth) for element in each])
        if not name.endswith(("Subtensor", "Subtensor1")):
            return _applied(name, parts)
        array, index = inputs[0], _index_text(op, parts[1:])
        if parts[0].text.isdigit():  # every element is this number
            return parts[0]
        place = int(index) if index.isdigit() else self._cases.get(inputs[-1])
        if place is not None and array.ndim == 1:
            return self.operand(array, _Element(str(place), place), depth)
        return _Text(f"{parts[0].bracketed_below(_ATOM)}[{index}]")


def _shaped_like(variable: Tensor) -> Tensor:
    """Return the innermost operand that gives an elementwise formula its shape."""
    while variable.owner and kind(variable) == "Elemwise":
        alike = (v for v in variable.owner.inputs if v.broadcastable == variable.broadcastable)
        if (inner := next(alike, None)) is None:
            break
        variable = inner
    return variable


def _negated_in_max(variable: Tensor) -> Tensor | None:
    """Return x, if the variable is max(-x) over all of x."""
    for name in ("Max", "Neg"):
        if not variable.owner or operation(variable.owner) != name or variable.name:
            return None
        if name == "Max" and variable.ndim:
            return None
        variable = variable.owner.inputs[0]
    return variable


def _call(function: str, parts: Iterable[_Text]) -> _Text:
    return _Text(f"{function}({', '.join(part.text for part in parts)})")


def _applied(name: str, parts: list[_Text]) -> _Text:
    """Write the operation of this name in PyTensor, given its operands."""
    if name == "Second":  # it only broadcasts
        return parts[1]
    if name == "Neg":
        return _Text(f"-{parts[0].bracketed_below(_PRODUCT)}", _SUM)
    if name == "Reciprocal":
        return _joined([_Text("1"), *parts], "/", _PRODUCT)
    if name in _INFIX:
        return _joined(parts, *_INFIX[name])
    if name in ("Join", "MakeVector") and len(parts) == 1:
        return parts[0]
    return _call(_FUNCTIONS.get(name, name.lower()), parts)


def _distribution(variable: Tensor) -> str:
    """Return the name of a random variable's distribution, or "" for any other variable."""
    op = variable.owner.op
    return distribution_name(op) if hasattr(op, "dist_params") else ""


def _joined(parts: list[_Text], sign: str, precedence: int) -> _Text:
    if sign == "+":  # Bambi begins each sum with a zero
        parts = [part for part in parts if part.text != "0"] or parts
    if len(parts) == 1:
        return parts[0]
    first = parts[0].bracketed_below(precedence + (sign == "**"))
    rest = (part.bracketed_below(precedence + (sign != "+")) for part in parts[1:])
    return _Text(f" {sign} ".join([first, *rest]), precedence)


def _index_text(op: object, indices: list[_Text]) -> str:
    """Write an index by filling the slots of the operation's ``idx_list`` with its inputs."""
    remaining = (index.text for index in indices)

    def filled(entry: object) -> str:
        if isinstance(entry, slice):
            ends = ":".join(map(filled, (entry.start, entry.stop, entry.step)))
            return ends.removesuffix(":")
        return "" if entry is None else next(remaining, "")

    return ", ".join([*map(filled, getattr(op, "idx_list", ())), *remaining])
