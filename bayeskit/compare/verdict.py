"""The answer to "does my conclusion depend on my prior?", and the finished fits that give it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayeskit.claims import Claim, Estimate
from bayeskit.compare import movement
from bayeskit.compare.effects import Effect, Stated
from bayeskit.compare.scan import Scan
from bayeskit.compare.stances import View, views_of
from bayeskit.fitting import Fit
from bayeskit.model import locate, variable_names
from bayeskit.robustness import BASELINE, TOGETHER, Alternative

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN, _MOST_PRINTED = 6, 8  # quantities in a table, and priors in the short one
NOT_REACHED = "The analysis was stopped before this prior was fitted."


class Verdict(StrEnum):
    """The answer of a comparison: ``robust`` or ``sensitive`` if it has no claim."""

    HOLDS = "holds"
    FAILS = "fails"
    DEPENDS = "depends on the prior"
    DEPENDS_ON_MODEL = "depends on the model"  # only another likelihood disagrees
    TOO_CLOSE = "too close to call"
    ROBUST = "robust"
    SENSITIVE = "sensitive"
    INCOMPLETE = "incomplete"  # a prior could not be fitted or varied, and the rest agree

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def verb(self) -> str:
        """The verdict as a predicate, to follow the words "the claim"."""
        return f"is {self}" if self == self.TOO_CLOSE else self.value

    @property
    def headline(self) -> str:
        return {
            self.HOLDS: "The claim holds under every prior compared.",
            self.FAILS: "The claim fails under every prior compared.",
            self.DEPENDS: "The conclusion depends on the prior.",
            self.DEPENDS_ON_MODEL: "The conclusion depends on the model.",
            self.TOO_CLOSE: "The claim is too close to call.",
            self.ROBUST: "The results are robust to the priors compared.",
            self.SENSITIVE: "The results are sensitive to the prior.",
            self.INCOMPLETE: "The analysis is incomplete.",
        }[self]

    @property
    def headline_across_models(self) -> str:
        """The headline for a comparison that includes other likelihoods."""
        if self in (Verdict.HOLDS, Verdict.FAILS):
            return f"The claim {self} under every prior and model compared."
        if self == Verdict.ROBUST:
            return "The results are robust to the priors and models compared."
        return self.headline


def outcome(claim: Claim, estimate: Estimate) -> Verdict:
    """Return whether the claim holds, fails or is too close to call under one prior."""
    if not claim.settled_by(estimate):
        return Verdict.TOO_CLOSE
    return Verdict.HOLDS if claim.met_by(estimate.value) else Verdict.FAILS


def of_claim(
    claim: Claim, estimates: Mapping[str, Estimate], other_models: Collection[str] = ()
) -> Verdict:
    """Return the verdict over all the fits, of which ``other_models`` have another likelihood."""
    outcomes = {outcome(claim, estimate) for estimate in estimates.values()}
    if {Verdict.HOLDS, Verdict.FAILS} <= outcomes:
        priors = (name for name in estimates if name not in other_models)
        among_priors = {outcome(claim, estimates[name]) for name in priors}
        priors_disagree = {Verdict.HOLDS, Verdict.FAILS} <= among_priors
        return Verdict.DEPENDS if priors_disagree else Verdict.DEPENDS_ON_MODEL
    return Verdict.TOO_CLOSE if Verdict.TOO_CLOSE in outcomes else outcomes.pop()


def most_telling(claim: Claim, estimates: Mapping[str, Estimate]) -> list[str]:
    """Return the alternatives' names, with those that test the claim hardest first.

    Those that change the baseline's outcome lead, followed by those nearest to changing it.
    """
    baseline = estimates[BASELINE]
    towards_threshold = -1 if baseline.value > claim.threshold else 1

    def rank(name: str) -> tuple[bool, bool, float]:
        estimate = estimates[name]
        changes = outcome(claim, estimate) != outcome(claim, baseline)
        return changes, changes and claim.settled_by(estimate), towards_threshold * estimate.value

    return sorted((name for name in estimates if name != BASELINE), key=rank, reverse=True)


@dataclass(frozen=True)
class Findings:
    """A record of how a comparison chose its priors, and of those that it could not test."""

    automatic: bool = False  # whether bayeskit chose the alternatives
    scans: tuple[Scan, ...] = ()  # each Bayes factor at other scales of its prior
    gaps: Mapping[str, str] = field(default_factory=dict)  # why a prior could not be varied
    untested: tuple[str, ...] = ()  # priors that influence the claim, but that no named one changes
    other_models: tuple[str, ...] = ()  # the alternatives that have another likelihood
    effects: tuple[Effect, ...] = ()  # the claim's quantities; empty in files from 0.2.0
    stated: Stated = field(default_factory=Stated)  # the user's plausible= and null=
    # Each prior that the data cannot inform, with the one that changes the claim's outcome, if any.
    assumptions: Mapping[str, str] = field(default_factory=dict)
    # Priors whose draws failed their checks, but left the claim far from its threshold.
    harmless: tuple[str, ...] = ()
    stopped_by: str = ""  # "the time limit" or "Ctrl-C", if either cut the analysis short


@dataclass(frozen=True, eq=False, repr=False)
class Compared:
    """A finished comparison. Everything is keyed by the prior's name, the baseline first."""

    alternatives: Mapping[str, Alternative]
    fits: Mapping[str, Fit]
    failures: Mapping[str, str]
    claim: Claim | None
    estimates: Mapping[str, Estimate]  # of the claim
    findings: Findings = field(default_factory=Findings)
    # Only in old files, where exact posteriors settled a movement that the draws left in doubt.
    exact_movement: bool = False
    memo: dict[Any, Any] = field(default_factory=dict)  # costly results, kept and saved with it

    @property
    def verdict(self) -> Verdict:
        """Whether the claim holds under every prior or, without one, whether results move.

        Agreement is reported as ``incomplete`` if any prior could not be fitted or varied, or if
        the analysis was stopped.
        """
        if self.claim:
            verdict = of_claim(self.claim, self.estimates, self.findings.other_models)
        else:
            verdict = (
                Verdict.SENSITIVE if (self.movements["severity"] > 1).any() else Verdict.ROBUST
            )
        if self.findings.stopped_by and verdict == Verdict.TOO_CLOSE:
            return Verdict.INCOMPLETE
        failures = self.failures.keys() - self.findings.harmless
        is_whole = not (failures or self.findings.gaps or self.findings.stopped_by)
        agree = verdict in (Verdict.HOLDS, Verdict.FAILS, Verdict.ROBUST)
        return Verdict.INCOMPLETE if agree and not is_whole else verdict

    @property
    def baseline(self) -> Fit:
        return self.fits[BASELINE]

    @property
    def seed(self) -> int:
        return self.baseline.seed

    @property
    def holds_apart_from_views(self) -> bool:
        """Whether the claim holds under every prior but, perhaps, the three views."""
        claim, fitted = self.claim, self.alternatives
        others = (e.value for name, e in self.estimates.items() if not fitted[name].is_view)
        return claim is not None and all(map(claim.met_by, others))

    @property
    def hardest_first(self) -> list[str]:
        """The alternatives by how hard they test the claim or, without one, move the results."""
        if self.claim:
            return most_telling(self.claim, self.estimates)
        return list(self.movements["prior"].unique())

    @property
    def shortlist(self) -> list[str]:
        """The names of the priors that the short table shows.

        They are the baseline, the views, any named priors, the one that weakens all priors
        together, and the hardest test among the rest.
        """
        is_named = not self.findings.automatic
        others = [name for name in self.fits if name != BASELINE]
        chosen = {n for n in others if is_named or self.alternatives[n].is_view or n == TOGETHER}
        chosen.update([name for name in self.hardest_first if name not in chosen][:1])
        return [BASELINE, *(name for name in others if name in chosen)]

    @property
    def printed_priors(self) -> list[str]:
        """The `shortlist` or, if that is long, those on it that test the claim hardest."""
        names = self.shortlist
        ranked = most_telling(self.claim, self.estimates) if self.claim else names[1:]
        kept = [name for name in ranked if name in names][: _MOST_PRINTED - 1]
        return [name for name in names if name == BASELINE or name in kept]

    @property
    def views(self) -> dict[str, View]:
        """The skeptics, enthusiasts and pessimists that were compared, by name."""
        effects = self.findings.effects
        every = (named for effect in effects for named in views_of(effect, effects).items())
        tried = {name for name, alternative in self.alternatives.items() if alternative.is_view}
        return {name: view for name, view in every if name in tried}

    @property
    def sole_effect(self) -> str:
        """The one quantity that the views are about; empty if "skeptic" alone would be unclear."""
        parts = [name.rpartition(": ") for name, x in self.alternatives.items() if x.is_view]
        quantities = {quantity for quantity, _, _ in parts}
        is_taken = {view for _, _, view in parts} & set(map(str.lower, self.alternatives))
        is_plain = len(quantities) == 1 and (not self.claim or quantities <= {*self.claimed})
        return quantities.pop() if is_plain and not is_taken else ""

    @cached_property
    def parts(self) -> Mapping[Claim, Mapping[str, Estimate]]:
        """Each of the claims that "and" joins, with its value under each prior."""
        if not self.claim or len(self.claim.parts) == 1:
            return {self.claim: self.estimates} if self.claim else {}
        return {
            part: {name: part.evaluate(fit, exactly=True) for name, fit in self.fits.items()}
            for part in self.claim.parts
        }

    @property
    def claimed(self) -> list[str]:
        """The unknown quantities that the claim is about."""
        model = self.baseline.model
        events = self.claim.comparisons(model) if self.claim else []
        return list(dict.fromkeys(e.quantity for e in events if e.quantity not in model.known))

    @property
    def quantities(self) -> list[str]:
        """The few quantities worth showing: the claim's first, then the most moved."""
        shared = movement.shared_quantities(self.baseline.model)
        if len(shared) > _MOST_SHOWN:
            shared = self.movements["parameter"].tolist() + shared
        return list(dict.fromkeys(self.claimed + shared))[:_MOST_SHOWN]

    @cached_property
    def movements(self) -> pd.DataFrame:
        """The statistics that a verdict without a claim rests on, the most moved first."""
        return movement.most_moved(self._shared_rows)

    @cached_property
    def _shared_rows(self) -> pd.DataFrame:
        return movement.statistics(self.fits, self.exact_movement, groups=False)

    def _all_rows(self) -> pd.DataFrame:
        return movement.statistics(self.fits, self.exact_movement, groups=True)

    def rows_of(self, quantity: str) -> pd.DataFrame:
        """Return one quantity's statistics and movement, with a row for each prior."""
        model = self.baseline.model
        if locate(model, quantity)[0] not in variable_names(model):
            if (key := ("rows", quantity)) not in self.memo:
                self.memo[key] = movement.statistics_of_expression(self.fits, quantity)
            return self.memo[key]
        rows = self._shared_rows
        rows = rows if (rows["parameter"] == quantity).any() else self._all_rows()
        return rows[rows["parameter"] == quantity]
