"""What a report is about."""

from __future__ import annotations

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.inference import Fit
from bayeskit.robustness.compare.alternatives import BASELINE, Alternative
from bayeskit.robustness.compare.result import Sensitivity


def alone(fit: Fit) -> Sensitivity:
    """A fit is reported as a baseline with no alternatives, and so with no verdict."""
    return Sensitivity({BASELINE: Alternative(fit.model)}, {BASELINE: fit}, {}, None, {})


def compares(result: Sensitivity) -> bool:
    return len(result.alternatives) > 1 or bool(result.claim)


def against_null(result: Sensitivity) -> dict[Claim, Estimate]:
    """For each part of the claim that is a Bayes factor, the baseline's BF10."""
    return {
        part: own[BASELINE] if part.measure == "BF10" else own[BASELINE].reciprocal()
        for part, own in result.parts.items()
        if part.is_bayes_factor
    }
