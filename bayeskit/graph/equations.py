"""A PyMC model as the lines that one would write on a whiteboard.

PyMC's ``str_repr`` writes any formula as ``f(a, b)``. An array's values are never written here.
"""

from __future__ import annotations

import hashlib
import re
from functools import cache
from typing import NamedTuple

import numpy as np
from pytensor.graph.traversal import ancestors

from bayeskit.graph.tensors import PyMCModel
from bayeskit.internals import distribution_name
from bayeskit.priors.tensors import Tensor, kind, parameters
from bayeskit.structure import Written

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


class _Text(NamedTuple):
    text: str
    precedence: int = _ATOM

    def bracketed_below(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def written_out(model: PyMCModel) -> Written:
    writer = _Writer(model)
    lines = {rv.name: f"{rv.name} ~ {writer.formula(rv).text}" for rv in model.free_RVs}
    for variable in model.deterministics:
        lines[variable.name] = f"{variable.name} = {writer.formula(variable).text}"
    lines |= {rv.name: f"{rv.name} ~ {writer.formula(rv).text}" for rv in model.observed_RVs}
    for term in model.potentials:
        lines[term.name] = f"{term.name}: the log density gains {writer.formula(term).text}"
    return Written(lines, _digest_of_predictors(model))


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
    def __init__(self, model: PyMCModel) -> None:
        self._named = set(model.named_vars.values())
        self._argument = cache(self._as_argument)  # a graph may use one part many times

    def _as_argument(self, variable: Tensor, depth: int) -> _Text:
        if variable in self._named:
            return _Text(variable.name)
        if variable.owner:
            return self.formula(variable, depth)
        values = np.asarray(_values(variable))
        if values.size == 1 and values.dtype.kind in "biuf":
            return _Text(f"{values.item():.4g}", _ATOM if values.item() >= 0 else _SUM)
        return _Text(variable.name or "data")

    def formula(self, variable: Tensor, depth: int = 0) -> _Text:
        if not variable.owner:
            return _Text("data")
        found = self._spelled(variable, depth + 1) if depth < _DEEPEST else None
        if found and len(found.text) <= _LONGEST:
            return found
        sources = ancestors(variable.owner.inputs, blockers=self._named)
        names = sorted(source.name for source in sources if source in self._named)
        return _Text(f"{_distribution(variable) or 'f'}({', '.join(names)})")

    def _spelled(self, variable: Tensor, depth: int) -> _Text | None:
        op, inputs = variable.owner.op, variable.owner.inputs
        if family := _distribution(variable):
            texts = [self._argument(parameter, depth).text for parameter in parameters(variable)]
            keywords = [*_KEYWORDS.get(kind(variable), ()), *[""] * len(texts)]
            return _Text(f"{family}({', '.join(map(str.__add__, keywords, texts))})")
        name = type(getattr(op, "core_op", op)).__name__
        name = type(op.scalar_op).__name__ if name == "Elemwise" else name
        parts = [self._argument(operand, depth) for operand in inputs]
        if "IncSubtensor" in name:  # it fills part of an array, which no short formula says
            return None
        if name == "DimShuffle" and list(op.shuffle) != sorted(op.shuffle):
            return _Text(f"{parts[0].bracketed_below(_ATOM)}.T")
        if _KEEPING_VALUES.fullmatch(name):
            return parts[0]
        if name == "Second":  # it only broadcasts
            return parts[1]
        if name == "Neg":
            return _Text(f"-{parts[0].bracketed_below(_PRODUCT)}", _SUM)
        if name == "Reciprocal":
            return _joined([_Text("1"), *parts], "/", _PRODUCT)
        if name in _INFIX:
            return _joined(parts, *_INFIX[name])
        if name.endswith(("Subtensor", "Subtensor1")):
            if parts[0].text.isdigit():  # every element is this number
                return parts[0]
            return _Text(f"{parts[0].bracketed_below(_ATOM)}[{_index_text(op, parts[1:])}]")
        if name in ("Join", "MakeVector") and len(parts) == 1:
            return parts[0]
        return _Text(f"{_FUNCTIONS.get(name, name.lower())}({', '.join(p.text for p in parts)})")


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
