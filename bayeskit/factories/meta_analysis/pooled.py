"""The likelihoods of a meta-analysis, whose studies' effects are normal around one mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories.hierarchical_normal import NormalHierarchy
from bayeskit.factories.meta_analysis import tables
from bayeskit.factories.meta_analysis.measures import MEASURES, Studies
from bayeskit.factories.meta_analysis.repeats import counted_once
from bayeskit.factories.parts.hierarchy import GroupMeans, common_mean
from bayeskit.factories.parts.integrated import IntegratedGroups
from bayeskit.factories.parts.tails import exp_moment_bounds
from bayeskit.formatting import counted, few
from bayeskit.model import (
    RATIO,
    Likelihood,
    Observed,
    Points,
    PoolingStudies,
    Rng,
    Slots,
    TailIndex,
    UsualPrior,
    Values,
    Variable,
)
from bayeskit.numerics import UNIT, Array, Indices, Interval, PrecisePoint
from bayeskit.priors import EXP, Increasing, LogNormal, LogStudentT, share_of_variance
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor

# The heterogeneity to expect in a meta-analysis of any kind, judging by Cochrane reviews.
# The papers give log(tau²), as Normal(-2.56, 1.74) and StudentT(5, -3.44, 2.59), so these are half.
_EMPIRICAL_TAU = {
    "OR": UsualPrior(
        "Turner",
        LogNormal(-1.28, 0.87),
        "How much log odds ratios differ in Cochrane reviews (Turner and others, 2015).",
    ),
    "SMD": UsualPrior(
        "Rhodes",
        LogStudentT(5, -1.72, 1.295),
        "How much standardised differences differ in Cochrane reviews (Rhodes and others, 2015).",
    ),
}


@dataclass(frozen=True, eq=False)
class MetaAnalysis(NormalHierarchy, PoolingStudies):
    studies: Studies  # one for each group
    given: Studies  # before arms were combined, and studies that say nothing were left out
    given_rows: Sequence[Sequence[int]]  # the rows of ``given`` behind each group
    left_out: tuple[str, ...]
    remarks: str  # on how the given rows became the groups
    factory = "meta_analysis"

    @staticmethod
    def build(given: Given, means: GroupMeans = common_mean) -> PyMCModel:
        with NormalHierarchy.build(given, means) as model:
            _declare_i2(given)
        return model

    @staticmethod
    def of_studies(given: Studies) -> MetaAnalysis:
        studies, rows, remarks = counted_once(given)
        informative, left_out = studies.is_informative, tuple[str, ...]()
        if not informative.all():
            left_out = studies.only(np.flatnonzero(~informative)).names
            remarks += (
                " Studies in which no patient had the event, or every patient, say nothing of a "
                f"ratio and are left out: {few(left_out, 5)}."
            )
            studies, rows = (
                studies.only(np.flatnonzero(informative)),
                list(compress(rows, informative)),
            )
        kind = RatioMetaAnalysis if MEASURES[studies.measure].ratio else MetaAnalysis
        if studies.likelihood == "conditional":
            tables.check_sizes(**studies.data)
            kind = ConditionalMetaAnalysis
        studies = studies._replace(independent=True)  # so that its rows are not judged again
        return kind(studies.labels, *studies.estimates(), studies, given, rows, left_out, remarks)

    @property
    def effect(self) -> str:
        return MEASURES[self.studies.measure].title

    @cached_property
    def typical_variance(self) -> float:
        """The typical within-study variance, as Higgins and Thompson (2002) define it for I²."""
        weights = (self.se if self.se.size else self.given.estimates()[1]) ** -2
        if len(weights) == 1:
            return float(1 / weights[0])
        pairs = weights[1:] @ np.cumsum(weights[:-1])  # their formula, with nothing to cancel
        return float((len(weights) - 1) * weights.sum() / (2 * pairs))

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        added = {name: Variable(UNIT) if name == "I2" else RATIO for name in self.transforms}
        return {**added, **super().derived}

    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        return {"I2": ("tau", share_of_variance(self.typical_variance))}

    @property
    def arguments(self) -> dict[str, Any]:
        given = self.given
        options = {"correction": given.correction, "independent": given.independent}
        named = {"measure": given.measure, "groups": given.labels, "likelihood": given.likelihood}
        return {**given.data, **named, **{name: value for name, value in options.items() if value}}

    @property
    def data(self) -> Data:
        return {**super().data, "typical_variance": self.typical_variance}

    def extended(self, groups: Any = None, level: float = 0.95, **data: Any) -> Likelihood:  # type: ignore[override]
        old, new = self.given, Studies.of(data, self.given.measure or None, level, groups)
        if (old.labels is None) != (new.labels is None):
            raise InputError("Give groups= for both the earlier and the new data, or for neither.")
        if new.measure != old.measure:
            raise InputError("The earlier studies gave y, so give y for the new ones too.")
        if old.data.keys() != new.data.keys():  # estimates are all that the two have in common
            old, new = self._as_estimates(), self.of_studies(new)._as_estimates()
        joined = {name: np.concatenate([old.data[name], new.data[name]], -1) for name in old.data}
        labels = (*(old.labels or ()), *(new.labels or ())) or None
        return self.of_studies(old._replace(data=joined, labels=labels))

    def _as_estimates(self) -> Studies:
        data, labels = {"y": self.y, "se": self.se}, self.given.labels and self.labels
        return Studies(self.given.measure, data, labels, independent=self.given.independent)

    def without(self, study: int) -> MetaAnalysis:
        """Return the likelihood without one study. The other studies keep their names."""
        return self.of_studies(self.studies.only(np.delete(np.arange(len(self.y)), study)))

    def usual_priors(self, name: str) -> Iterable[UsualPrior]:
        empirical = _EMPIRICAL_TAU.get(self.studies.measure)
        return [empirical] if empirical and name == "tau" else []

    def describe(self) -> str:
        count = len(self.y) + len(self.left_out)
        return (
            f"A meta-analysis of {count:,} {'study' if count == 1 else 'studies'}. "
            f"{self._describe_likelihood()}{self.remarks}"
        )

    def _describe_likelihood(self) -> str:
        studies, scale = self.studies, "log " if MEASURES[self.studies.measure].ratio else ""
        text = (
            f"Each one's {scale}{self.effect} is Normal(theta, se) for its own theta, and each "
            "theta is Normal(mu, tau)."
        )
        if "events" not in studies.data or not (empty := int(studies.has_empty_cell.sum())):
            return text
        added = "one event and one non-event shared between its arms by their sizes"
        if studies.fixed_correction:
            added = f"{studies.fixed_correction:g} added to each of its four cells"
        here = counted(empty, "table")
        return f"{text} A study with an empty cell is kept, with {added}: here {here}."

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        found = super().derive(rng, at)
        sources = {name: point.x for name, point in at.items()} | found
        return found | {
            name: transform.forward(sources[source])
            for name, (source, transform) in self.transforms.items()
        }

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        if name not in self.transforms:
            return super().moment_bounds(name, slots, tail_index)
        if name == "I2":
            return np.inf, np.inf
        return exp_moment_bounds(slots["mu"], slots["tau"], self.upper_rates, name == "ratio_new")

    @property
    def upper_rates(self) -> Array:
        """The exponential rate at which each study's likelihood falls for large effects."""
        return np.full(len(self.y), np.inf)

    def simulate(self, rng: Rng, values: Values) -> MetaAnalysis:
        y = rng.normal(values["mu"], np.hypot(values["tau"], self.se))
        studies = self.studies._replace(data={"y": y, "se": self.se}, correction=None)
        return replace(self, y=y, studies=studies, given=studies)


class RatioMetaAnalysis(MetaAnalysis):
    @staticmethod
    def build(given: Given, means: GroupMeans = common_mean) -> PyMCModel:
        with MetaAnalysis.build(given, means) as model:
            _declare_ratios(given.parameter("mu"), model["theta_new"])
        return model

    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        return {"ratio": ("mu", EXP), "ratio_new": ("theta_new", EXP), **super().transforms}


class ConditionalMetaAnalysis(IntegratedGroups, RatioMetaAnalysis):
    """Odds ratios by each table's own likelihood. ``y`` and ``se`` only describe the studies."""

    normal_in_location = False

    @staticmethod
    def build(given: Given, means: GroupMeans = common_mean) -> PyMCModel:
        import pymc as pm

        from bayeskit.graph import normal_effects

        with pm.Model(coords=given.coords, model=None) as model:
            mu, tau = given.parameter("mu"), given.parameter("tau")
            pm.CustomDist(
                "treated_events",
                normal_effects("theta", means(given), tau, dims="group"),
                *map(given.data, ("events", "trials", "_likelihoods")),
                signature="(),(arm),(arm),(column)->()",
                logp=tables.logp,
                random=tables.random,
                dtype="int64",
                class_name="NoncentralHypergeometric",
                observed=given.observed("treated_events"),
                dims="group",
            )
            _declare_i2(given)
            _declare_ratios(mu, normal_effects("theta_new", mu, tau))
        return model

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"treated_events": Observed(self.studies.data["events"][1], self.axes)}

    @property
    def data(self) -> Data:
        counts = {name: pair.T for name, pair in self.studies.data.items()}
        return {**counts, "_likelihoods": self.rows, "typical_variance": self.typical_variance}

    @cached_property
    def rows(self) -> Array:
        return tables.rows(**self.studies.data)

    @property
    def log_constants(self) -> Array:
        return np.zeros(len(self.y))

    @property
    def slopes(self) -> tuple[Array, Array]:
        return tables.room(**self.studies.data)

    @property
    def rough_estimates(self) -> tuple[Array, Array]:
        return self.y, self.se

    @property
    def upper_rates(self) -> Array:
        return self.slopes[1]

    def _describe_likelihood(self) -> str:
        return (
            "Given its margins, each table is noncentral hypergeometric with its own log odds "
            "ratio theta, and each theta is Normal(mu, tau)."
        )

    def effect_log_likelihood(self, groups: Indices, effects: PrecisePoint) -> Array:
        from bayeskit.factories.parts.logit_normal import given_effects

        rows, x = np.broadcast_arrays(groups, effects.x)
        return given_effects(self.rows, rows.flatten(), x.flatten()).reshape(x.shape)

    def only(self, groups: Indices) -> MetaAnalysis:
        return self.of_studies(self.studies.only(np.ravel(groups)))

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        if name == "theta" and not np.all(self.slopes):  # an empty cell leaves one side open
            return super().moment_bounds("theta_new", slots, tail_index)[0], np.inf
        return super().moment_bounds(name, slots, tail_index)

    def simulate(self, rng: Rng, values: Values) -> MetaAnalysis:
        effects = rng.normal(values["mu"], values["tau"], len(self.y))
        events, trials = self.studies.data["events"], self.studies.data["trials"]
        treated = tables.random(effects, events.T, trials.T, rng=rng)
        data = {"events": np.array([events.sum(axis=0) - treated, treated]), "trials": trials}
        return self.of_studies(self.studies._replace(data=data))


def _declare_i2(given: Given) -> None:
    import pymc as pm

    between = given.parameter("tau") ** 2
    pm.Deterministic("I2", between / (between + given.data("typical_variance")))


def _declare_ratios(mu: Tensor, theta_new: Tensor) -> None:
    import pymc as pm

    pm.Deterministic("ratio", pm.math.exp(mu))
    pm.Deterministic("ratio_new", pm.math.exp(theta_new))
