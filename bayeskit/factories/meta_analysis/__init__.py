"""A random-effects meta-analysis, on the measures that trials report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from bayeskit.factories.parts.integrated import IntegratedGroups
from bayeskit.factories.parts.tails import normal_tail_scale, tail_index_of
from bayeskit.formatting import counted, few
from bayeskit.model import (
    RATIO,
    Likelihood,
    Model,
    Observed,
    Points,
    PoolingStudies,
    Rng,
    Slots,
    TailIndex,
    Values,
    Variable,
)
from bayeskit.numerics import UNIT, Array, Indices, Interval, PrecisePoint
from bayeskit.priors import EXP, Increasing, share_of_variance
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor


@dataclass(frozen=True, eq=False)
class MetaAnalysis(NormalHierarchy, PoolingStudies):
    studies: Studies  # one for each group
    given: Studies  # before arms were combined, and studies that say nothing were left out
    given_rows: Sequence[Sequence[int]]  # the rows of ``given`` behind each group
    left_out: tuple[str, ...]
    remarks: str  # on how the given rows became the groups
    factory = "meta_analysis"

    @staticmethod
    def build(given: Given) -> PyMCModel:
        with NormalHierarchy.build(given) as model:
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

    def without(self, study: int) -> Likelihood:
        """Return the likelihood without one study. The other studies keep their names."""
        return self.of_studies(self.studies.only(np.delete(np.arange(len(self.y)), study)))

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
        # Given tau, a log ratio is normal with variance share * tau². So the ratio's moment of
        # order p is the mean of exp(p² * share * tau² / 2), which tau's own tail has to outweigh.
        share = np.isinf(normal_tail_scale(slots["mu"])) / max(self._studies_bounding_above, 1)
        share += name == "ratio_new"
        scale = 0 if name == "I2" or not share else normal_tail_scale(slots["tau"]) * share**0.5
        most = 1 / scale if scale else np.inf
        if name == "I2" or np.isfinite(normal_tail_scale(slots["mu"])):
            return most, most
        # Under a prior with heavier tails, the order is also below the likelihood's rate of decay.
        rates = self._upper_rates
        least = (
            min(most, self._studies_bounding_above * rates[rates > 0].min()) if rates.any() else 0.0
        )
        has_power_tail = tail_index_of(slots["mu"], np.inf) < np.inf
        return least, min(most, rates.sum()) if has_power_tail else most

    @property
    def _upper_rates(self) -> Array:
        """The exponential rate at which each study's likelihood falls for large effects."""
        return np.full(len(self.y), np.inf)

    @property
    def _studies_bounding_above(self) -> int:
        return int(np.count_nonzero(self._upper_rates))

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        y = rng.normal(values["mu"], np.hypot(values["tau"], self.se))
        studies = self.studies._replace(data={"y": y, "se": self.se}, correction=None)
        return replace(self, y=y, studies=studies, given=studies)


class RatioMetaAnalysis(MetaAnalysis):
    @staticmethod
    def build(given: Given) -> PyMCModel:
        with MetaAnalysis.build(given) as model:
            _declare_ratios(given.parameter("mu"), model["theta_new"])
        return model

    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        return {"ratio": ("mu", EXP), "ratio_new": ("theta_new", EXP), **super().transforms}


class ConditionalMetaAnalysis(IntegratedGroups, RatioMetaAnalysis):
    """Odds ratios by each table's own likelihood. ``y`` and ``se`` only describe the studies."""

    normal_in_location, log_orderings = False, 0.0

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.graph import normal_effects

        with pm.Model(coords=given.coords, model=None) as model:
            mu, tau = given.parameter("mu"), given.parameter("tau")
            pm.CustomDist(
                "treated_events",
                normal_effects("theta", mu, tau, dims="group"),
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
    def slopes(self) -> tuple[Array, Array]:
        return tables.room(**self.studies.data)

    @property
    def logits(self) -> tuple[Array, Array]:
        return self.y, self.se

    @property
    def _upper_rates(self) -> Array:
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

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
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
    likelihood: str | None = None,
    correction: float | None = None,
    independent: bool = False,
) -> Model:
    """Studies whose effects ``theta[study]`` are drawn from Normal(``mu``, ``tau``).

    ``theta_new`` is the effect in a new study, and ``I2`` the share of the variance that lies
    between studies. For a ratio the effects are logs, and ``ratio`` and ``ratio_new`` are added.

    Parameters
    ----------
    events, trials
        Pairs (control, treatment), each with a count for every study. For a ratio, a study in
        which no patient had the event, or every patient, is left out.
    measure
        For counts ``"OR"`` (the default), ``"RR"`` or ``"RD"``. For means ``"MD"`` (the default)
        or ``"SMD"``, which is Hedges' g. For ``y`` any of these, ``"HR"``, or none.
    mu, tau
        Priors or known values. For a ratio or an SMD they default to Normal(0, 4) and
        HalfNormal(0.5), and otherwise to flat and Jeffreys' priors.
    groups
        Labels. Rows of one study with the same control are combined. Other labels that repeat are
        numbered, or refused if the rows seem to be of the same patients.
    mean, sd, n
        Pairs of summaries, in place of counts.
    y, se, variance, interval, level
        Estimates in place of either. With ``se`` or ``variance``, a ratio's ``y`` is its log. With
        ``interval=(lower, upper)``, all three are ratios, as printed.
    likelihood
        Odds ratios from counts use each table's ``"conditional"`` likelihood, which is noncentral
        hypergeometric. ``"normal"`` is the usual approximation, which all other measures use.
    correction
        For the normal likelihood, to compare with other software: a number such as 0.5 to add to
        each cell of any table with an empty cell. No study is then left out.
    independent
        Whether to take every row as a study of its own, whatever its label.

    Examples
    --------
    >>> model = bk.meta_analysis(([15, 19, 8], [14, 16, 3]), trials=([20, 28, 12], [61, 28, 18]))
    >>> round(bk.fit(model, method="exact")["ratio"].median(), 1)
    0.2
    """
    data = {"events": events, "trials": trials, "mean": mean, "sd": sd, "n": n}
    data |= {"y": y, "se": se, "variance": variance, "interval": interval}
    studies = Studies.of(data, measure, level, groups)
    studies = studies.with_options(likelihood, correction, independent)
    unitless = MEASURES[studies.measure].unitless
    if mu is None:
        mu = "Normal(0, 4)" if unitless else "flat"
    if tau is None:
        tau = "HalfNormal(0.5)" if unitless else "jeffreys"
    return Model.of(MetaAnalysis.of_studies(studies), mu=mu, tau=tau)
