"""The answer to "does my conclusion depend on my prior?", as a word and as a sentence."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import StrEnum

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.robustness.alternatives import BASELINE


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

    Those that change the baseline's outcome lead, followed by those that come nearest to it.
    """
    baseline = estimates[BASELINE]
    towards = -1 if baseline.value > claim.threshold else 1

    def rank(name: str) -> tuple[bool, bool, float]:
        estimate = estimates[name]
        changes = outcome(claim, estimate) != outcome(claim, baseline)
        return changes, changes and claim.settled_by(estimate), towards * estimate.value

    return sorted((name for name in estimates if name != BASELINE), key=rank, reverse=True)
