"""From an expert's statements to a prior."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.numerics import POSITIVE, Array, Numeric, first_true, peaks, quietly
from bayeskit.priors.base import Origin, Prior, spell
from bayeskit.priors.family import Family

_EXACT = 1e-6  # a misfit below this is rounding
_SCAN = np.union1d(np.geomspace(1e-13, 1e15, 130), np.add.outer([1, 2], np.geomspace(1e-9, 30, 30)))


class _Statement(NamedTuple):
    kind: str  # "mode", "mean", "sd" or "cdf"
    value: float
    text: str
    chance: float = np.nan  # for "cdf", the probability below the value

    def excess(self, family: Family, *parameters: Numeric) -> Numeric:
        """By how much these parameters overshoot, roughly in standard deviations."""
        if self.kind == "cdf":
            upper = self.chance > 0.5
            score = ndtri(
                np.clip(family.tail_of(self.value, upper, *parameters), 1e-300, 1 - 1e-16)
            )
            return (-score if upper else score) - ndtri(self.chance)
        actual = getattr(family, f"{self.kind}_of")(*parameters)
        if self.kind == "sd":
            return np.log(actual / self.value)
        spread = family.sd_of(*parameters)
        if not np.isfinite(spread).all():
            low, high = (family.quantile_of(0.16, upper, *parameters) for upper in (False, True))
            spread = (high - low) / 2
        return (actual - self.value) / np.maximum(spread, 1e-8 * abs(self.value))

    def overshoots(self, family: Family, *parameters: Numeric) -> Numeric:
        if self.kind == "cdf":
            return family.tail_of(self.value, False, *parameters) > self.chance
        return getattr(family, f"{self.kind}_of")(*parameters) > self.value

    def actual(self, prior: Prior) -> float:
        return prior.cdf(self.value) if self.kind == "cdf" else getattr(prior, self.kind)()


def elicit(
    family: type[Prior] | str,
    *,
    mode: float | None = None,
    mean: float | None = None,
    median: float | None = None,
    sd: float | None = None,
    cdf: Mapping[float, float] | None = None,
) -> Prior:
    """Find the prior of a family that matches what an expert has said.

    Parameters
    ----------
    family
        A family with one or two parameters, such as ``bk.Beta``, or its name.
    mode, mean, median, sd
        Any of these that were stated.
    cdf
        Maps a value to the probability of lying below it.

    Returns
    -------
    Prior
        Its ``origin`` holds the statements and the misfit. If two priors fit, or no prior fits
        more statements than the family has parameters, a warning says which was chosen.

    Examples
    --------
    >>> prior = bk.elicit(bk.Beta, mode=0.10, cdf={0.25: 0.95})
    >>> round(prior.alpha, 4), round(prior.beta, 4)
    (3.4429, 22.9861)
    """
    blank = _blank(family)
    statements = _statements(blank, {"mode": mode, "mean": mean, "sd": sd}, median, cdf)
    texts = tuple(statement.text for statement in statements)
    name, needed = type(blank).__name__, len(blank.roles)
    if len(statements) < needed:
        raise InputError(
            f"Too few statements: a {name} needs {needed}, and got {' and '.join(texts) or 'none'}. "
            "Add a mode, mean, median, sd or cdf statement; for a range, give both ends, as in "
            "cdf={0.1: 0.025, 0.4: 0.975}."
        )
    fits = _fits(blank, statements)
    exact = [prior for misfit, prior in fits if misfit < _EXACT]
    if exact:
        chosen, note = _choose(exact, statements)
        misfit = 0.0
    elif len(statements) > needed and fits:
        misfit, chosen = fits[0]
        gives = ", ".join(f"{s.actual(chosen):.4g} for {s.text}" for s in statements)
        note = (
            f"No {name} matches every statement. The best fit (misfit {misfit:.2g}) gives {gives}."
        )
    else:
        raise InputError(f"Impossible statements: no {name} has {' and '.join(texts)}.")
    if note:
        warnings.warn(note, stacklevel=2)
    return chosen.with_origin(Origin(texts, misfit, note))


def _blank(family: Any) -> Family:
    """An instance without parameters: the formulas take them as arguments."""
    choices = {
        name: kind
        for name, kind in Prior.named.items()
        if issubclass(kind, Family) and len(kind.roles) <= 2 and name != "Arcsine"
    }
    name = str(getattr(family, "__name__", family))
    if name not in choices:
        raise unknown_name("family with one or two parameters", name, choices)
    return object.__new__(choices[name])


def _statements(
    family: Family, summaries: Mapping[str, float | None], median: float | None, cdf: Any
) -> list[_Statement]:
    if not isinstance(cdf, Mapping | None):
        raise InputError(f"cdf={cdf!r:.60} must map values to probabilities, as in {{0.25: 0.95}}.")
    statements = []
    for kind, stated in {**summaries, "median": median}.items():
        if stated is not None:
            value = (arguments.positive if kind == "sd" else arguments.number)(kind, stated)
            text = f"{kind} = {spell(value)}"
            statements.append(_Statement("cdf" if kind == "median" else kind, value, text, 0.5))
    for key, stated in (cdf or {}).items():
        value, chance = (
            arguments.number("a cdf value", key),
            arguments.probability(f"cdf[{key}]", stated),
        )
        statements.append(
            _Statement("cdf", value, f"P(x < {spell(value)}) = {spell(chance)}", chance)
        )
    lower, upper = family.range
    for kind, value, text, _ in statements:
        if kind != "sd" and not (
            lower <= value <= upper if kind == "mode" else lower < value < upper
        ):
            raise InputError(
                f"Impossible statement: {text}, but a {type(family).__name__} lies between "
                f"{lower:g} and {upper:g}."
            )
    ordered = sorted((s for s in statements if s.kind == "cdf"), key=lambda s: s.value)
    for below, above in itertools.pairwise(ordered):
        if below.chance >= above.chance or below.value == above.value:
            raise InputError(
                f"{below.text} and {above.text} repeat or contradict each other: the probability "
                "must rise with the value."
            )
    return statements


@quietly
def _fits(family: Family, statements: list[_Statement]) -> list[tuple[float, Prior]]:
    """Locally best priors with their misfits, best first."""
    from scipy.optimize import least_squares

    logged = np.array([role.range == POSITIVE for role in family.roles])
    fits = []
    for start in _starts(family, statements):
        step = _steps(family, statements, start, logged)

        def parameters(move: Array, start: Array = start, step: Array = step) -> Array:
            return np.where(logged, start * np.exp(move * step), start + move * step)

        def excesses(move: Array) -> Array:
            values = [statement.excess(family, *parameters(move)) for statement in statements]
            return np.clip(np.nan_to_num(np.array(values, float), nan=1e6), -1e6, 1e6)

        solved = least_squares(
            excesses, np.zeros(len(start)), method="lm", xtol=1e-14, max_nfev=200
        )
        try:
            prior = type(family)(*(float(f"{value:.15g}") for value in parameters(solved.x)))
        except InputError:
            continue
        if np.isfinite([statement.actual(prior) for statement in statements]).all():
            fits.append((float(np.abs(solved.fun).max()), prior))
    return sorted(fits, key=lambda fit: fit[0])


def _steps(family: Family, statements: list[_Statement], start: Array, logged: Array) -> Array:
    """A natural unit for each parameter: 1 for a log, else the prior's own spread."""
    spread = start[logged] if logged.any() else np.ptp(start)
    return np.where(logged, 1.0, spread)


def _starts(family: Family, statements: list[_Statement]) -> list[Array]:
    """Scan one parameter, solve one statement for the other, and keep the dips in the misfit.

    So every solution is found, however far apart they lie and however rare the event.
    """
    width = len(family.roles)
    places = [s.value for s in statements if s.kind != "sd"] or [0.0]
    starts: list[Array] = []
    solvable = sorted(statements, key=lambda statement: statement.kind in ("sd", "cdf"))
    for anchor, solved in itertools.product(solvable[:2], _solve_order(family)):
        positive = [role.range == POSITIVE for role in family.roles]
        scanned = _SCAN if positive[width - 1 - solved] else min(places) - _SCAN
        scanned = scanned[: None if width == 2 else 1]

        def pair(value: Array, solved: int = solved, scanned: Array = scanned) -> list[Array]:
            return [value] if width == 1 else [scanned, value][:: 1 if solved else -1]

        low = np.full(len(scanned), 1e-20 if positive[solved] else -1e20)
        low = scanned if not any(positive) and solved else low
        high = np.full(len(scanned), 1e20)
        target = anchor.overshoots(family, *pair(high))
        root = first_true(
            lambda value: anchor.overshoots(family, *pair(value)) == target,  # noqa: B023
            low,
            high,
        )
        excesses = np.array([s.excess(family, *pair(root)) for s in statements])
        misfit = np.nan_to_num(np.sqrt((excesses**2).sum(0)), nan=np.inf)
        dips = sorted(peaks(-misfit), key=lambda index: misfit[index])[:3]
        starts += [np.array(pair(root))[:, index] for index in dips if misfit[index] < 20]
        if dips and misfit[dips[0]] < 1:
            break
    return starts


def _solve_order(family: Family) -> list[int]:
    """A location is monotone in most statements, so it is the one to solve for."""
    if len(family.roles) == 1:
        return [0]
    return [0, 1] if family.roles[0].range != family.roles[1].range else [1, 0]


@quietly
def _choose(priors: list[Prior], statements: list[_Statement]) -> tuple[Prior, str]:
    """Among exact fits, prefer one without a spike at a bound, and then the widest."""

    def rank(prior: Prior) -> tuple[bool, float]:
        spiked = any(prior.order(end) < 1 for end in prior.support if np.isfinite(end))
        return spiked, -np.ptp(prior.quantile([0.16, 0.84]))

    chosen, *rest = sorted(priors, key=rank)
    if _underdetermined(chosen, statements):
        said = " and ".join(statement.text for statement in statements)
        raise InputError(
            f"Too few statements: many {type(chosen).__name__} priors have {said}. "
            "Add an sd or a cdf statement."
        )
    marks = chosen.quantile([0.1, 0.5, 0.9])
    rivals = [prior for prior in rest if np.abs(prior.cdf(marks) - chosen.cdf(marks)).max() > 1e-3]
    if not rivals:
        return chosen, ""
    reason = (
        "has no spike at a bound"
        if rank(rivals[0])[0] > rank(chosen)[0]
        else "is the wider, so it assumes less"
    )
    return chosen, f"Both {chosen} and {rivals[0]} fit. The first was chosen: it {reason}."


def _underdetermined(prior: Any, statements: list[_Statement]) -> bool:
    """Whether some change of the parameters leaves every statement true."""
    values = np.array(list(prior.parameters.values()))
    logged = np.array([role.range == POSITIVE for role in prior.roles])
    steps = 1e-6 * np.diag(np.where(logged, values, _steps(prior, statements, values, logged)))
    at = [[s.excess(prior, *moved) for s in statements] for moved in (values, *(values + steps))]
    slopes = np.nan_to_num(
        (np.array(at[1:], float) - np.array(at[0], float)) / 1e-6, nan=1, posinf=1, neginf=-1
    )
    strengths = np.linalg.svd(slopes, compute_uv=False)
    return bool(strengths[-1] < 1e-7 * max(strengths[0], 1))
