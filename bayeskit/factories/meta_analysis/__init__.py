"""A random-effects meta-analysis: the normal hierarchy, on the measures that trials report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories.hierarchical_normal import NormalHierarchy
from bayeskit.factories.meta_analysis.measures import MEASURES, Studies, columns_of
from bayeskit.formatting import counted
from bayeskit.model.likelihood import Likelihood, Points, Rng, Slots, Values
from bayeskit.model.model import Model
from bayeskit.model.parts.hierarchy import Labels, given_labels
from bayeskit.model.parts.tails import normal_tail_scale
from bayeskit.model.parts.transformed import EXP, Increasing, share_of_variance
from bayeskit.model.variable import Data, Variable
from bayeskit.numerics import POSITIVE, UNIT, Array, Interval

if TYPE_CHECKING:
    from bayeskit.model.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class MetaAnalysis(NormalHierarchy):
    studies: Studies
    given_labels: Labels  # which may repeat
    factory = "meta_analysis"

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with NormalHierarchy.build(given) as model:
            between = given.parameter("tau") ** 2
            pm.Deterministic("I2", between / (between + given.data("typical_variance")))
        return model

    @property
    def equations(self) -> list[str]:
        return [*super().equations, "I2 = tau ** 2 / (tau ** 2 + a typical study's se ** 2)"]

    @staticmethod
    def of_studies(studies: Studies, labels: Labels) -> MetaAnalysis:
        y, se = studies.estimates()
        if not y.size:
            raise InputError("A meta-analysis needs at least one study.")
        kind = RatioMetaAnalysis if MEASURES[studies.measure].ratio else MetaAnalysis
        return kind(labels and _told_apart(labels), y, se, studies, labels)

    @property
    def effect(self) -> str:
        return MEASURES[self.studies.measure].title

    @cached_property
    def typical_variance(self) -> float:
        """Within a study, as Higgins and Thompson (2002) define it for I²."""
        weights = self.se**-2
        if len(weights) == 1:
            return float(1 / weights[0])
        pairs = weights[1:] @ np.cumsum(weights[:-1])  # their formula, with nothing to cancel
        return float((len(weights) - 1) * weights.sum() / (2 * pairs))

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        added = {name: Variable(UNIT if name == "I2" else POSITIVE) for name in self.transforms}
        return {**added, **super().derived}

    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        return {"I2": ("tau", share_of_variance(self.typical_variance))}

    @property
    def arguments(self) -> dict[str, Any]:
        return {**self.studies.data, "measure": self.studies.measure, "groups": self.given_labels}

    @property
    def data(self) -> Data:
        return {**super().data, "typical_variance": self.typical_variance}

    def extended(self, groups: Any = None, level: float = 0.95, **data: Any) -> Likelihood:  # type: ignore[override]
        more = _read(data, self.studies.measure or None, level, groups)
        if (self.labels is None) != (more.labels is None):
            raise InputError("Give groups= for both the earlier and the new data, or for neither.")
        if more.studies.measure != self.studies.measure:
            raise InputError("The earlier studies gave y, so give y for the new ones too.")
        old, new = self.studies.data, more.studies.data
        if old.keys() != new.keys():
            old, new = {"y": self.y, "se": self.se}, {"y": more.y, "se": more.se}
        joined = {name: np.concatenate([old[name], new[name]], axis=-1) for name in old}
        labels = (*(self.given_labels or ()), *(more.given_labels or ())) or None
        return self.of_studies(self.studies._replace(data=joined), labels)

    def without(self, study: int) -> Likelihood:
        """The others keep their names."""
        data = {name: np.delete(own, study, axis=-1) for name, own in self.studies.data.items()}
        labels = tuple(map(str, self.axes["group"]))
        return self.of_studies(
            self.studies._replace(data=data), labels[:study] + labels[study + 1 :]
        )

    def describe(self) -> str:
        count, scale = len(self.y), "log " if MEASURES[self.studies.measure].ratio else ""
        rule = ""
        if "events" in self.studies.data and (empty := self.studies.has_empty_cell.sum()):
            rule = (
                " A study with an empty cell is kept, with 0.5 added to each of its four cells: "
                f"here {counted(empty, 'table')}."
            )
        return (
            f"A meta-analysis of {count:,} {'study' if count == 1 else 'studies'}. Each one's "
            f"{scale}{self.effect} is Normal(theta, se) for its own theta, and each theta is "
            f"Normal(mu, tau).{rule}"
        )

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        found = super().derive(rng, at)
        sources = {name: point.x for name, point in at.items()} | found
        return found | {
            name: own.forward(sources[of]) for name, (of, own) in self.transforms.items()
        }

    def moment_bounds(
        self, name: str, slots: Slots, order: Callable[[str, float], float]
    ) -> Interval:
        if name not in self.transforms:
            return super().moment_bounds(name, slots, order)
        # Given tau, a log ratio is normal with variance share * tau². So the ratio's moment of
        # order p is the mean of exp(p² * share * tau² / 2), which tau's own tail has to outweigh.
        share = np.isinf(normal_tail_scale(slots["mu"])) / len(self.y) + (name == "ratio_new")
        scale = 0 if name == "I2" or not share else normal_tail_scale(slots["tau"]) * share**0.5
        return (1 / scale if scale else np.inf,) * 2

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        y = rng.normal(values["mu"], np.hypot(values["tau"], self.se))
        return replace(self, y=y, studies=self.studies._replace(data={"y": y, "se": self.se}))


class RatioMetaAnalysis(MetaAnalysis):
    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with MetaAnalysis.build(given) as model:
            pm.Deterministic("ratio", pm.math.exp(given.parameter("mu")))
            pm.Deterministic("ratio_new", pm.math.exp(model["theta_new"]))
        return model

    @property
    def equations(self) -> list[str]:
        return [*super().equations, "ratio = exp(mu)", "ratio_new = exp(theta_new)"]

    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        return {"ratio": ("mu", EXP), "ratio_new": ("theta_new", EXP), **super().transforms}


def _told_apart(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Two studies called "Smith 2001" become "Smith 2001 (1)" and "Smith 2001 (2)"."""
    times, seen, found = Counter(labels), Counter[str](), []
    for label in labels:
        name = label
        while times[name] > (name == label):
            seen[label] += 1
            name = f"{label} ({seen[label]})"
        found.append(name)
    return tuple(found)


def _read(data: Mapping[str, Any], measure: object, level: object, groups: Any) -> MetaAnalysis:
    given = {name: own for name, own in data.items() if own is not None}
    studies = Studies.of(given, measure, level)
    return MetaAnalysis.of_studies(studies, given_labels(groups, **columns_of(given)))


def meta_analysis(
    events: Any = None,
    trials: Any = None,
    measure: str | None = None,
    mu: object = None,
    tau: object = None,
    groups: Any = None,
    *,
    mean: Any = None,
    sd: Any = None,
    n: Any = None,
    y: Any = None,
    se: Any = None,
    variance: Any = None,
    interval: Any = None,
    level: float = 0.95,
) -> Model:
    """Studies whose effects ``theta[study]`` are drawn from Normal(``mu``, ``tau``).

    ``theta_new`` is the effect in a new study, and ``I2`` the share of the variance that lies
    between studies. For a ratio the effects are logs, and ``ratio`` and ``ratio_new`` are added.

    Parameters
    ----------
    events, trials
        Pairs (control, treatment), each with a count for every study. A study with an empty cell
        is kept, with 0.5 added to each of its four cells.
    measure
        For counts ``"OR"`` (the default), ``"RR"`` or ``"RD"``. For means ``"MD"`` (the default)
        or ``"SMD"``, which is Hedges' g. For ``y`` any of these, ``"HR"``, or none.
    mu, tau
        Priors or known values. For a ratio or an SMD they default to Normal(0, 4) and
        HalfNormal(0.5), and otherwise to flat and Jeffreys' priors.
    groups
        Labels. Those that repeat are numbered.
    mean, sd, n
        Pairs of summaries, in place of counts.
    y, se, variance, interval, level
        Estimates in place of either. With ``se`` or ``variance``, a ratio's ``y`` is its log. With
        ``interval=(lower, upper)``, all three are ratios, as printed.

    Examples
    --------
    >>> model = bk.meta_analysis(([15, 19, 8], [14, 16, 3]), trials=([20, 28, 12], [61, 28, 18]))
    >>> round(bk.fit(model, method="exact")["ratio"].median(), 1)
    0.2
    """
    data = {"events": events, "trials": trials, "mean": mean, "sd": sd, "n": n}
    data |= {"y": y, "se": se, "variance": variance, "interval": interval}
    likelihood = _read(data, measure, level, groups)
    unitless = MEASURES[likelihood.studies.measure].unitless
    if mu is None:
        mu = "Normal(0, 4)" if unitless else "flat"
    if tau is None:
        tau = "HalfNormal(0.5)" if unitless else "jeffreys"
    return Model.of(likelihood, mu=mu, tau=tau)
