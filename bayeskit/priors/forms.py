"""How each prior is written in PyMC, apart from its numbers.

Priors that differ only in their numbers have equal forms, and so share one compiled model.
Working out a form loads no PyMC.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import InputError
from bayeskit.numerics import POSITIVE, REAL, UNIT, Floats, Interval, PrecisePoint, inside
from bayeskit.priors.base import Prior
from bayeskit.priors.beta_gamma import Arcsine, StretchedBeta
from bayeskit.priors.family import Family
from bayeskit.priors.improper import Flat, Jeffreys, Power
from bayeskit.priors.location_scale import LogStudentT
from bayeskit.priors.mixture import Mixture, no_density
from bayeskit.priors.pymc_prior import ByGraph, ByName, PyMCPrior, log_density_graph
from bayeskit.priors.wrappers import OnVariance, Truncated

if TYPE_CHECKING:
    from bayeskit.priors.tensors import Tensor

type Form = FamilyForm | MixtureForm | TruncatedForm | VarianceForm | FormulaForm | PyMCForm
type Term = str | float  # the name of a number or of a hyperparameter, or a constant
type Terms = Mapping[str, Tensor]
type Bounds = tuple[Tensor | float, Tensor | float]


@dataclass(frozen=True)
class FamilyForm:
    """A distribution that PyMC has under the same name, with the same parameters."""

    family: str
    parameters: tuple[tuple[str, str], ...]
    support: tuple[Term, Term]

    def distribution(self, terms: Terms) -> Tensor:
        import pymc as pm

        if not hasattr(pm, self.family):
            raise InputError(f"PyMC has no {self.family} distribution, so NUTS cannot sample it.")
        return getattr(pm, self.family).dist(**{key: terms[name] for key, name in self.parameters})

    def log_density(self, x: Tensor, terms: Terms) -> Tensor:
        import pymc as pm

        return pm.logp(self.distribution(terms), x)

    def bounds(self, terms: Terms) -> Bounds:
        return _value(self.support[0], terms), _value(self.support[1], terms)


@dataclass(frozen=True)
class MixtureForm:
    weights: tuple[str, ...]
    components: tuple[Form, ...]

    def log_density(self, x: Tensor, terms: Terms) -> Tensor:
        import pytensor.tensor as pt

        pairs = zip(self.weights, self.components, strict=True)
        parts = [pt.log(terms[weight]) + part.log_density(x, terms) for weight, part in pairs]
        return pt.logsumexp(pt.stack(parts), axis=0)

    def bounds(self, terms: Terms) -> Bounds:
        lowers, uppers = zip(*(part.bounds(terms) for part in self.components), strict=True)
        return reduce(_least, lowers), reduce(_greatest, uppers)


@dataclass(frozen=True)
class TruncatedForm:
    """A truncated prior. Its mass is passed in, as PyMC would lose its digits in a far tail."""

    base: Form
    lower: Term
    upper: Term
    log_mass: str

    def log_density(self, x: Tensor, terms: Terms) -> Tensor:
        return _within(
            x, self.bounds(terms), self.base.log_density(x, terms) - terms[self.log_mass]
        )

    def bounds(self, terms: Terms) -> Bounds:
        lower, upper = self.base.bounds(terms)
        lower_cut, upper_cut = _value(self.lower, terms), _value(self.upper, terms)
        return _greatest(lower, lower_cut), _least(upper, upper_cut)


@dataclass(frozen=True)
class VarianceForm:
    base: Form

    def log_density(self, x: Tensor, terms: Terms) -> Tensor:
        import pytensor.tensor as pt

        log_x = pt.log(x)  # the log of exp(2 * log_x) stays finite where x**2 underflows
        square = self.base.log_density(pt.exp(2 * log_x), terms)
        return _within(x, POSITIVE, square + log_x + np.log(2))

    def bounds(self, terms: Terms) -> Bounds:
        lower, upper = self.base.bounds(terms)
        return _greatest(lower, 0.0) ** 0.5, upper**0.5


@dataclass(frozen=True)
class FormulaForm:
    """A density that PyMC lacks. ``formula`` takes the value, then the ``arguments``."""

    formula: Callable[..., Tensor]
    arguments: tuple[str, ...]
    support: Interval

    def log_density(self, x: Tensor, terms: Terms) -> Tensor:
        return _within(x, self.support, self.formula(x, *(terms[name] for name in self.arguments)))

    def bounds(self, terms: Terms) -> Bounds:
        return self.support


@dataclass(frozen=True)
class PyMCForm:
    """Any other PyMC distribution, normalised by ``log_total``."""

    source: ByName | ByGraph
    arguments: tuple[str, ...]
    log_total: str
    support: tuple[Term, Term]

    def log_density(self, x: Tensor, terms: Terms) -> Tensor:
        unnormalised = log_density_graph(self.source, x, *(terms[name] for name in self.arguments))
        return _within(x, self.bounds(terms), unnormalised - terms[self.log_total])

    def bounds(self, terms: Terms) -> Bounds:
        return _value(self.support[0], terms), _value(self.support[1], terms)


def form_of(prior: Prior, name: str) -> tuple[Form, dict[str, Floats]]:
    """Return the form of a prior on ``name``, and the numbers that go with it."""
    numbers: dict[str, Floats] = {}
    return _form(prior, name, f"{name}_prior", numbers), numbers


def _form(prior: Prior, name: str, prefix: str, numbers: dict[str, Floats]) -> Form:
    def number(key: str, value: float) -> str:
        numbers[f"{prefix}_{key}"] = float(value)
        return f"{prefix}_{key}"

    def bound(key: str, value: float) -> Term:
        """Keep 0, 1 and infinity as constants, for which PyMC has more precise transforms."""
        return value if value in (*REAL, *UNIT) else number(key, value)

    if prior.has_point_mass:
        raise no_density(prior)
    match prior:
        case Flat():
            return FamilyForm("Flat", (), REAL)
        case Truncated(Flat()) if prior.support == POSITIVE:
            return FamilyForm("HalfFlat", (), POSITIVE)
        case Power(a, None):
            return FormulaForm(_power, (number("a", a),), POSITIVE)
        case Power(a, float(b)):
            return FormulaForm(_powers, (number("a", a), number("b", b)), UNIT)
        case Arcsine(false, true):
            return FormulaForm(_arcsine, (number("false", false), number("true", true)), UNIT)
        case StretchedBeta(a, b):
            return FormulaForm(_stretched_beta, (number("a", a), number("b", b)), prior.range)
        case LogStudentT():
            arguments = tuple(number(key, value) for key, value in prior.parameters.items())
            return FormulaForm(_log_student_t, arguments, POSITIVE)
        case Jeffreys():
            numbers[f"{prefix}_variances"] = np.exp(prior.log_variances)
            return FormulaForm(_jeffreys, (f"{prefix}_variances",), POSITIVE)
        case Family():
            terms = {
                key: f"{name}_{key}" if isinstance(value, Prior) else number(key, value)
                for key, value in prior.parameters.items()
            }
            support = terms.get("lower", prior.range[0]), terms.get("upper", prior.range[1])
            return FamilyForm(type(prior).__name__, tuple(terms.items()), support)
        case PyMCPrior(source):
            names = tuple(number(key, value) for key, value in prior.parameters.items())
            ends = bound("from", prior.support[0]), bound("to", prior.support[1])
            return PyMCForm(source, names, number("log_total", prior.log_total), ends)
        case Mixture():
            live = [index for index, weight in enumerate(prior.weights) if weight > 0]
            parts = [
                _form(prior.components[index], f"{name}_{index}", f"{prefix}_{index}", numbers)
                for index in live
            ]
            if len(live) == 1:
                return parts[0]
            total = sum(prior.weights)
            weights = [number(f"{index}_weight", prior.weights[index] / total) for index in live]
            return MixtureForm(tuple(weights), tuple(parts))
        case Truncated(base, lower, upper):
            inner = _form(base, name, f"{prefix}_base", numbers)
            log_mass = number("log_mass", log_mass_kept(prior))
            return TruncatedForm(inner, bound("lower", lower), bound("upper", upper), log_mass)
        case OnVariance(base):
            return VarianceForm(_form(base, name, f"{prefix}_base", numbers))
    raise TypeError(f"{type(prior).__name__} has no form in PyMC.")


def log_mass_kept(prior: Truncated) -> float:
    """Return the log mass inside a truncation, from the ratio of the two densities at one point."""
    if not prior.proper:
        return 0.0
    at = PrecisePoint.at(inside(prior.median(), prior.support))
    return float(prior.prior.log_density(at) - prior.log_density(at))


def _power(x: Tensor, a: Tensor) -> Tensor:
    return a * x.log()


def _powers(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return a * x.log() + b * (-x).log1p()


def _jeffreys(x: Tensor, variances: Tensor) -> Tensor:
    least = variances.min() + x**2  # taken out of the sum, which then cannot underflow
    return x.log() - least.log() + ((least / (variances + x**2)) ** 2).sum().log() / 2


def _arcsine(x: Tensor, false: Tensor, true: Tensor) -> Tensor:
    positive, negative = false * (1 - x) + true * x, (1 - false) * (1 - x) + (1 - true) * x
    arc = true.sqrt().arcsin() - false.sqrt().arcsin()
    return ((true - false) / 2 / arc).log() - (positive * negative).log() / 2


def _stretched_beta(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    import pymc as pm

    return pm.logp(pm.Beta.dist(a, b), (1 + x) / 2) - np.log(2)


def _log_student_t(x: Tensor, nu: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    import pymc as pm

    return pm.logp(pm.StudentT.dist(nu, mu=mu, sigma=sigma), x.log()) - x.log()


def _value(term: Term, terms: Terms) -> Tensor | float:
    return terms[term] if isinstance(term, str) else term


def _within(x: Tensor, bounds: Bounds, log_density: Tensor) -> Tensor:
    import pytensor.tensor as pt

    return pt.switch((x < bounds[0]) | (x > bounds[1]), -np.inf, log_density)


def _least(first: Tensor | float, second: Tensor | float) -> Tensor | float:
    """Return the minimum, as a constant if possible, since constant bounds choose the transform."""
    import pytensor.tensor as pt

    constants = [end for end in (first, second) if isinstance(end, float)]
    if len(constants) == 2 or -np.inf in constants:
        return min(constants)
    if np.inf in constants:
        return second if isinstance(first, float) else first
    return pt.minimum(first, second)


def _greatest(first: Tensor | float, second: Tensor | float) -> Tensor | float:
    return 0.0 - _least(0.0 - first, 0.0 - second)
