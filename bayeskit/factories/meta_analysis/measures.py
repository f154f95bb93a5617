"""Each study's estimate and standard error, from its counts, its summaries or its own report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.formatting import listed
from bayeskit.model.parts.intervals import errors_from_limits
from bayeskit.numerics import Array


class Measure(NamedTuple):
    title: str
    source: str  # the argument that it can be computed from, besides y
    ratio: bool = False  # it is pooled on the log scale
    unitless: bool = True  # so that one weak prior suits any outcome


MEASURES = {
    "OR": Measure("odds ratio", "events", ratio=True),
    "RR": Measure("risk ratio", "events", ratio=True),
    "HR": Measure("hazard ratio", "y", ratio=True),
    "RD": Measure("risk difference", "events", unitless=False),
    "MD": Measure("mean difference", "mean", unitless=False),
    "SMD": Measure("standardised mean difference", "mean"),
    "": Measure("effect", "y", unitless=False),
}
_FORMS = [
    ("events", "trials"),
    ("mean", "sd", "n"),
    ("y", "se"),
    ("y", "variance"),
    ("y", "interval"),
]
_USUAL_MEASURE = {"events": "OR", "mean": "MD", "y": ""}


class Studies(NamedTuple):
    """``data`` has y and se, or a (control, treatment) row each of counts or of summaries."""

    measure: str
    data: Mapping[str, Array]

    @staticmethod
    def of(given: Mapping[str, Any], measure: object, level: object) -> Studies:
        form = next((own for own in _FORMS if set(own) == set(given)), None)
        if form is None:
            raise InputError(
                "Give events and trials; or mean, sd and n; or y with one of se, variance and "
                f"interval. Here there is {listed(given) or 'no data'}."
            )
        name = _USUAL_MEASURE[form[0]] if measure is None else str(measure).upper()
        if name not in MEASURES:
            raise unknown_name("measure", measure, filter(None, MEASURES))
        if form[0] not in ("y", MEASURES[name].source):
            raise InputError(f"measure={name!r} needs {MEASURES[name].source}=, not {form[0]}=.")
        arguments.paired(**columns_of(given))
        if form[0] == "y":
            return Studies(name, _reported(given, MEASURES[name].ratio, level))
        return Studies(name, _counts(**given) if form[0] == "events" else _summaries(**given))

    @property
    def has_empty_cell(self) -> Array:
        events, trials = self.data["events"], self.data["trials"]
        return ((events == 0) | (events == trials)).any(axis=0)

    def estimates(self) -> tuple[Array, Array]:
        """And their standard errors: of treatment against control, and of logs for a ratio."""
        data = self.data
        if "y" in data:
            return data["y"], data["se"]
        if self.measure == "SMD":
            return _hedges_g(**data)
        if self.measure == "MD":
            values, variances = data["mean"], data["sd"] ** 2 / data["n"]
        else:
            half = self.has_empty_cell / 2
            values, variances = _on_scale(
                self.measure, data["events"] + half, data["trials"] + 2 * half
            )
        return values[1] - values[0], np.sqrt(variances.sum(axis=0))


def _on_scale(measure: str, events: Array, trials: Array) -> tuple[Array, Array]:
    """Each arm's log odds, log risk or risk, and its variance."""
    risks = events / trials
    if measure == "OR":
        return np.log(events / (trials - events)), 1 / events + 1 / (trials - events)
    if measure == "RR":
        return np.log(risks), 1 / events - 1 / trials
    return risks, risks * (1 - risks) / trials


def _hedges_g(mean: Array, sd: Array, n: Array) -> tuple[Array, Array]:
    total = n.sum(axis=0)
    half = total / 2 - 1  # of the degrees of freedom
    pooled_sd = np.sqrt(((n - 1) * sd**2).sum(axis=0) / (total - 2))
    unbiasing = np.exp(gammaln(half) - gammaln(half - 0.5)) / np.sqrt(half)
    g = unbiasing * (mean[1] - mean[0]) / pooled_sd
    return g, np.sqrt((1 / n).sum(axis=0) + g**2 / (2 * total))


def columns_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """Each has a value for every study. A pair gives two."""
    columns: dict[str, Any] = {}
    for name, own in given.items():
        if name in ("y", "se", "variance"):
            columns |= {} if name != "y" and arguments.is_number(own) else {name: own}
        elif isinstance(own, tuple | list | np.ndarray) and np.iterable(own) and len(own) == 2:
            columns |= {f"{name}[{side}]": column for side, column in enumerate(own)}
        else:
            sides = "lower, upper" if name == "interval" else "control, treatment"
            raise InputError(
                f"{name} must be a pair, ({sides}), each with a value for every study."
            )
    return columns


def _counts(events: Any, trials: Any) -> dict[str, Array]:
    hits = np.array([arguments.counts(f"events[{arm}]", events[arm]) for arm in (0, 1)])
    totals = _sizes("trials", trials, least=1)
    for arm in (0, 1):
        arguments.each_at_most(f"events[{arm}]", hits[arm], f"trials[{arm}]", totals[arm])
    return {"events": hits, "trials": totals}


def _summaries(mean: Any, sd: Any, n: Any) -> dict[str, Array]:
    return {
        "mean": np.array([arguments.vector(f"mean[{arm}]", mean[arm]) for arm in (0, 1)]),
        "sd": np.array([arguments.positives(f"sd[{arm}]", sd[arm]) for arm in (0, 1)]),
        "n": _sizes("n", n, least=2),
    }


def _sizes(name: str, pair: Any, least: int) -> Array:
    sizes = np.array([arguments.counts(f"{name}[{arm}]", pair[arm]) for arm in (0, 1)])
    for arm, row in np.argwhere(sizes < least)[:1]:
        arguments.count(f"{name}[{arm}][{row}]", int(sizes[arm, row]), least=least)
    return sizes


def _reported(given: Mapping[str, Any], ratio: bool, level: object) -> dict[str, Array]:
    y = arguments.vector("y", given["y"])
    if "interval" in given:
        lower, upper = (arguments.vector(f"interval[{i}]", given["interval"][i]) for i in (0, 1))
        se = errors_from_limits(y, lower, upper, level, ratio, 'measure="OR", "RR" or "HR"')
        return {"y": np.log(y) if ratio else y, "se": se}
    if "se" in given:
        se = arguments.positives("se", given["se"])
    else:
        se = np.sqrt(arguments.positives("variance", given["variance"]))
    return {"y": y, "se": se + np.zeros_like(y)}
