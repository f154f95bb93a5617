"""The text form of a prior: its syntax, and each way that PyMC spells a family. Nothing is run."""

from __future__ import annotations

import ast
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.priors.base import NAMED, Prior, convert, has_text
from bayeskit.priors.beta_gamma import Beta, Gamma, InverseGamma
from bayeskit.priors.family import Parameter
from bayeskit.priors.improper import Flat
from bayeskit.priors.joint import JointPrior, PerElement
from bayeskit.priors.location_scale import Normal
from bayeskit.priors.pymc_prior import PYMC_FAMILIES
from bayeskit.priors.wrappers import Truncated
from bayeskit.process import silenced

MAX_TEXT = 20_000

_LIMITS = {"log": math.inf, "logit": 1.0}  # of the numbers that these functions take
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_EXAMPLE = 'Write it like "Beta(2, 2)" or "0.8*Beta(10, 2) + 0.2*Beta(1, 1)".'


class _Sum(NamedTuple):
    """Weighted priors on their way to becoming a mixture."""

    weights: list[float]
    priors: list[Prior]


type _Value = float | Prior | _Sum | list[_Value]


@convert.register
def _from_text(text: str) -> Prior:
    return fill(text, {})


def asks_for_jeffreys(source: object) -> bool:
    """Whether this is the word "jeffreys", which only a model can turn into a prior."""
    return isinstance(source, str) and source.strip().lower() == "jeffreys"


def fill(text: str, numbers: Mapping[str, float]) -> Prior:
    """Read prior text in which names stand for ``numbers``."""
    if not isinstance(result := work_out(text, numbers), Prior):
        raise InputError(f"{text!r:.80} is not a prior. {_EXAMPLE}")
    return result


def work_out(text: str, numbers: Mapping[str, float]) -> Prior | float:
    """Read text as `fill` does, but allow it to evaluate to a number."""
    try:
        result = _sum_to_mixture(_read(_syntax(text), numbers))
    except (ArithmeticError, RecursionError) as error:
        raise InputError(f"Cannot work out the prior {text!r:.80}: {error}.") from None
    if isinstance(result, list) and result:
        return PerElement.of(result)
    if not isinstance(result, Prior | float):
        raise InputError(f"{text!r:.80} is not a prior. {_EXAMPLE}")
    return result


def reads_back(given: Prior) -> bool:
    """Whether a prior can be rebuilt from its text."""
    try:
        return (has_text(given) and len(str(given)) <= MAX_TEXT) or fill(str(given), {}) == given
    except InputError:
        return False


def names_in(text: str) -> set[str]:
    return {node.id for node in ast.walk(_syntax(text)) if isinstance(node, ast.Name)}


@lru_cache(maxsize=128)
def _syntax(text: str) -> ast.expr:
    if len(text) > MAX_TEXT:
        raise InputError(
            f"The prior's text has {len(text):,} characters; the limit is {MAX_TEXT:,}."
        )
    line = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
    try:
        with silenced():  # what the parser warns of has no meaning in a prior either
            return ast.parse(line, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it is garbled or nests too deep"
        raise InputError(f"Cannot read the prior {text!r:.80}: {reason}. {_EXAMPLE}") from None


def _read(node: ast.expr, numbers: Mapping[str, float]) -> _Value:
    match node:
        case ast.Constant(value) if arguments.is_number(value):
            return arguments.number("a number", value, infinite=True)
        case ast.Name(name):
            return numbers[name] if name in numbers else _word(name)
        case ast.List(items) | ast.Tuple(items):
            return [_sum_to_mixture(_read(item, numbers)) for item in items]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            if isinstance(number := _read(operand, numbers), float):
                return -number if isinstance(sign, ast.USub) else number
        case ast.BinOp(left, symbol, right) if type(symbol) in _ARITHMETIC:
            result = _combine(_read(left, numbers), symbol, _read(right, numbers))
            if result is not None:
                return result
        case ast.Call(ast.Name("log" | "logit" as name), [operand], []):
            if isinstance(x := _read(operand, numbers), float) and 0 < x < _LIMITS[name]:
                return math.log(x) - (math.log1p(-x) if name == "logit" else 0)
        case ast.Call(ast.Name(name), positional, keywords):
            values = [_sum_to_mixture(_read(item, numbers)) for item in positional]
            named = {
                str(item.arg): _sum_to_mixture(_read(item.value, numbers)) for item in keywords
            }
            if len(named) == len(keywords):
                return call(name, values, named)
    try:
        culprit = ast.unparse(node)
    except ValueError:  # it holds an integer too long to print
        culprit = type(node).__name__
    raise InputError(f"{culprit!r:.80} has no meaning in a prior. {_EXAMPLE}")


def _word(name: str) -> Prior | float:
    if name == "inf":
        return math.inf
    if name.lower() == "flat":
        return Flat()
    if name.lower() == "jeffreys":
        raise InputError(
            "Jeffreys' prior depends on the model: give \"jeffreys\", alone, to a model's argument."
        )
    if name in family_names():
        raise InputError(f"{name} needs its parameters, as in {usage(name)}.")
    raise unknown_name("prior", name, ["flat", "jeffreys", *family_names()])


def _combine(left: _Value, symbol: ast.operator, right: _Value) -> float | _Sum | None:
    match left, symbol, right:
        case float(), _, float():
            try:
                return _ARITHMETIC[type(symbol)](left, right)
            except ValueError:
                return None
        case (float(weight), ast.Mult(), part) | (part, ast.Mult(), float(weight)):
            if isinstance(part := _sum_to_mixture(part), Prior):
                return _Sum([weight], [part])
        case _Sum(), ast.Add(), _Sum():
            return _Sum(left.weights + right.weights, left.priors + right.priors)
    return None


def _sum_to_mixture(value: _Value) -> _Value:
    return call("Mixture", [value.priors, value.weights], {}) if isinstance(value, _Sum) else value


def _truncated_normal(
    mu: Parameter = 0.0, sigma: Parameter = 1.0, lower: float = -math.inf, upper: float = math.inf
) -> Prior:
    return Truncated(Normal(mu, sigma), lower, upper)


def _beta(mu: float, sigma: float) -> Prior:
    most = math.sqrt(arguments.probability("mu", mu) * (1 - mu))
    if sigma >= most:
        raise InputError(f"A Beta with mu={mu:g} needs a sigma below {most:.4g}, not {sigma:g}.")
    worth = mu * (1 - mu) / sigma**2 - 1
    return Beta(*_rounded(mu * worth, (1 - mu) * worth))


def _gamma(mu: float, sigma: float) -> Prior:
    return Gamma(*_rounded((mu / sigma) ** 2, mu / sigma**2))


def _inverse_gamma(mu: float, sigma: float) -> Prior:
    return InverseGamma(*_rounded(2 + (mu / sigma) ** 2, mu * (1 + (mu / sigma) ** 2)))


def _rounded(*values: float) -> list[float]:
    """Remove rounding error, so that Beta(mu=0.2, sigma=0.1) prints as Beta(3, 12)."""
    return [float(f"{value:.14g}") for value in values]


_BY_MOMENTS = {"Beta": _beta, "Gamma": _gamma, "InverseGamma": _inverse_gamma}
_ALIASES: dict[str, Callable[..., Prior]] = {
    "TruncatedNormal": _truncated_normal,
    "HalfFlat": lambda: Truncated(Flat(), lower=0),
}


def family_names() -> list[str]:
    return [*NAMED, *_ALIASES, *PYMC_FAMILIES]


def usage(name: str) -> str:
    maker = NAMED.get(name) or _ALIASES.get(name)
    keywords = inspect.signature(maker).parameters if maker else PYMC_FAMILIES[name].powers
    return f"{name}({', '.join(keywords)})" + f" or {name}(mu=, sigma=)" * (name in _BY_MOMENTS)


def call(name: str, values: Sequence[object], keywords: Mapping[str, object]) -> Prior:
    """Build the prior of this name. A list in place of a number gives one for each element."""
    if name not in family_names():
        raise unknown_name("prior", name, family_names())
    takes_lists = name == "Mixture" or issubclass(NAMED.get(name, Prior), JointPrior)
    given = [*values, *keywords.values()]
    if takes_lists or not any(isinstance(argument, list | PerElement) for argument in given):
        try:
            return _maker(name, keywords)(*values, **keywords)
        except TypeError:
            raise InputError(f"Wrong parameters for {name}: write {usage(name)}.") from None
    try:
        columns = np.broadcast_arrays(*map(_cells, given))
    except ValueError:
        raise InputError(f"The lists of parameters for {name} differ in length.") from None
    rows = list(zip(*(column.flat for column in columns), strict=True))
    if not rows:
        raise InputError(f"A list of parameters for {name} is empty.")
    split = len(values)
    each = (call(name, row[:split], dict(zip(keywords, row[split:], strict=True))) for row in rows)
    return PerElement(PerElement.of(list(each)).priors, columns[0].shape)


def _cells(value: object) -> np.ndarray:
    if isinstance(value, PerElement):
        return np.array(value.priors, object).reshape(value.shape)
    cells = np.array(value, object)
    if any(isinstance(cell, list | PerElement) for cell in cells.flat):
        raise ValueError
    return cells


def _maker(name: str, keywords: Mapping[str, object]) -> Callable[..., Prior]:
    if name in _BY_MOMENTS and set(keywords) == {"mu", "sigma"}:
        for keyword, value in keywords.items():
            arguments.positive(f"{name}'s {keyword}", value)
        return _BY_MOMENTS[name]
    if name in PYMC_FAMILIES:
        from bayeskit.priors.pymc_reading import from_name

        return lambda *values, **keywords: from_name(name, values, keywords)
    return NAMED.get(name) or _ALIASES[name]
