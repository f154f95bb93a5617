"""Each study's estimate and standard error, from its counts, its summaries or its own report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.hierarchy import Labels, given_labels
from bayeskit.factories.parts.normal import errors_from_limits
from bayeskit.formatting import listed
from bayeskit.numerics import Array, Indices, Mask, quietly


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
_LIKELIHOODS = "conditional", "normal"
_FEW_EVENTS = 10  # in both arms together, below which a table's own variance is unreliable


class Studies(NamedTuple):
    """The studies' data: y and se, or (control, treatment) rows of counts or of summaries."""

    measure: str
    data: Mapping[str, Array]
    labels: Labels  # which may repeat
    likelihood: str = "normal"
    correction: float | None = None
    independent: bool = False

    @staticmethod
    def of(data: Mapping[str, Any], measure: object, level: object, groups: Any) -> Studies:
        given = {name: values for name, values in data.items() if values is not None}
        form = next((names for names in _FORMS if set(names) == set(given)), None)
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
            checked = _reported(given, MEASURES[name].ratio, level)
        else:
            checked = _counts(**given) if form[0] == "events" else _summaries(**given)
        if not checked[form[0]].size:
            raise InputError("A meta-analysis needs at least one study.")
        return Studies(name, checked, given_labels(groups, **columns_of(given)))

    def with_options(self, likelihood: str | None, correction: object, independent: Any) -> Studies:
        """Check the factory's options against these data, and choose the default likelihood."""
        counts = "events" in self.data
        can_condition = counts and self.measure == "OR"
        if likelihood is None:
            likelihood = "conditional" if can_condition else "normal"
        if likelihood not in _LIKELIHOODS:
            raise unknown_name("likelihood", likelihood, _LIKELIHOODS)
        if likelihood == "conditional" and not can_condition:
            raise InputError(
                'likelihood="conditional" needs events, trials and measure="OR". Leave it out.'
            )
        if correction is not None and not (counts and likelihood == "normal"):
            raise InputError(
                'correction is only for events and trials with likelihood="normal". Leave it out.'
            )
        if not isinstance(independent, bool | np.bool_):
            raise InputError(f"independent={independent!r:.60} must be True or False.")
        added = None if correction is None else arguments.positive("correction", correction)
        return self._replace(likelihood=likelihood, correction=added, independent=bool(independent))

    @property
    def size(self) -> int:
        return next(iter(self.data.values())).shape[-1]

    @property
    def names(self) -> tuple[str, ...]:
        return self.labels or tuple(map(str, range(self.size)))

    def only(self, rows: Indices) -> Studies:
        """Return these studies, which keep their names."""
        data, names = {key: values[..., rows] for key, values in self.data.items()}, self.names
        return self._replace(data=data, labels=tuple(names[row] for row in rows))

    @property
    def has_empty_cell(self) -> Mask:
        events, trials = self.data["events"], self.data["trials"]
        return np.asarray(((events == 0) | (events == trials)).any(axis=0))

    @property
    def is_informative(self) -> Mask:
        """Which studies to keep: a table with no events, or only events, gives no ratio."""
        if "events" not in self.data or self.measure == "RD" or self.correction:
            return np.ones(self.size, bool)
        events = self.data["events"].sum(axis=0)
        return np.asarray((events > 0) & (events < self.data["trials"].sum(axis=0)))

    @property
    def fixed_correction(self) -> float | None:
        """The continuity correction: as given, or the usual 0.5 for approximated odds ratios."""
        usual = self.measure == "OR" and self.likelihood == "normal"
        return self.correction or (0.5 if usual else None)

    def estimates(self) -> tuple[Array, Array]:
        """Return the treatment effects and their standard errors, on the log scale for a ratio."""
        data = self.data
        if "y" in data:
            return data["y"], data["se"]
        if self.measure == "SMD":
            return _hedges_g(**data)
        if self.measure == "MD":
            variances = data["sd"] ** 2 / data["n"]
            return data["mean"][1] - data["mean"][0], np.sqrt(variances.sum(axis=0))
        events, trials = data["events"], data["trials"]
        # Sweeting and others (2004): shared out by the arms' sizes, a correction favours neither.
        added = self.has_empty_cell * (self.fixed_correction or trials / trials.sum(axis=0))
        values, variances = _on_scale(self.measure, events + added, trials + 2 * added)
        y, variance = values[1] - values[0], variances.sum(axis=0)
        if not self.fixed_correction and self.measure != "OR":
            variance = self._balanced(y, variance)
        return y, np.sqrt(variance)

    @quietly
    def _balanced(self, y: Array, variance: Array) -> Array:
        """Return variances with which sparse tables favour neither of two unequal arms.

        With few events, the usual variance depends on which arm they fell in, so weighting by it
        finds an effect where there is none. A table's score at no effect has a mean of zero.
        So y / variance is made equal to that score: wholly once one arm is twice the other, and
        not at all for equal arms, which need nothing.
        """
        events, trials = self.data["events"], self.data["trials"]
        total, size = events.sum(axis=0), trials.sum(axis=0)
        risk, reciprocals = total.clip(1, size - 1) / size, (1 / trials).sum(axis=0)
        sparse = np.minimum(total, size - total) < _FEW_EVENTS
        if self.measure == "RD":
            at_no_effect = risk * (1 - risk) * reciprocals
        else:
            sparse &= self.has_empty_cell & self.is_informative
            difference = events[1] / trials[1] - events[0] / trials[0]
            at_no_effect = y * (1 - risk) * reciprocals / difference
        imbalance = np.minimum(trials.max(axis=0) / trials.min(axis=0) - 1, 1)
        return np.where(sparse, variance + imbalance * (at_no_effect - variance), variance)


def _on_scale(measure: str, events: Array, trials: Array) -> tuple[Array, Array]:
    """Return each arm's log odds, log risk or risk, and its variance."""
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
    """Return the arguments as columns with a value for every study. A pair gives two columns."""
    columns: dict[str, Any] = {}
    for name, values in given.items():
        if name in ("y", "se", "variance"):
            columns |= {} if name != "y" and arguments.is_number(values) else {name: values}
        elif (
            isinstance(values, tuple | list | np.ndarray)
            and np.iterable(values)
            and len(values) == 2
        ):
            columns |= {f"{name}[{side}]": column for side, column in enumerate(values)}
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
