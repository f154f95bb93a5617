"""The priors, the effect and the Bayes factors that a report leads with."""

from __future__ import annotations

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.compare.result import Sensitivity
from bayeskit.compare.verdict import most_telling, outcome
from bayeskit.fitting import Fit
from bayeskit.robustness.alternatives import BASELINE, Alternative


def as_comparison(fit: Fit) -> Sensitivity:
    """Return a fit as a baseline with no alternatives, which is how it is reported."""
    return Sensitivity({BASELINE: Alternative(fit.model)}, {BASELINE: fit}, {}, None, {})


def compares(result: Sensitivity) -> bool:
    return len(result.alternatives) > 1 or bool(result.claim)


def dissenters(result: Sensitivity) -> list[str]:
    """Return the priors that change the claim's outcome from the baseline's, the hardest first."""
    if not (claim := result.claim):
        return []
    outcomes = {name: outcome(claim, estimate) for name, estimate in result.estimates.items()}
    ordered = most_telling(claim, result.estimates)
    return [name for name in ordered if outcomes[name] != outcomes[BASELINE]]


def sole_effect(result: Sensitivity) -> str:
    """Return the one quantity that the skeptic and the other views are about.

    It is empty if a bare "skeptic" would be ambiguous.
    """
    parts = {name: name.rpartition(": ") for name, x in result.alternatives.items() if x.is_view}
    quantities = {quantity for quantity, _, _ in parts.values()}
    is_taken = {view for _, _, view in parts.values()} & set(map(str.lower, result.alternatives))
    is_plain = len(quantities) == 1 and (not result.claim or quantities <= {*result.claimed})
    return quantities.pop() if is_plain and not is_taken else ""


def against_null(result: Sensitivity) -> dict[Claim, Estimate]:
    """Return the baseline's BF10 for each part of the claim that is a Bayes factor."""
    return {
        part: by_prior[BASELINE] if part.measure == "BF10" else by_prior[BASELINE].reciprocal()
        for part, by_prior in result.parts.items()
        if part.is_bayes_factor
    }
