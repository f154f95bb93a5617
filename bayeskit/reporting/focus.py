"""What a report is about."""

from __future__ import annotations

from bayeskit.inference import Fit
from bayeskit.robustness.compare.alternatives import BASELINE, Alternative
from bayeskit.robustness.compare.result import Sensitivity


def alone(fit: Fit) -> Sensitivity:
    """A fit is reported as a baseline with no alternatives, and so with no verdict."""
    return Sensitivity({BASELINE: Alternative(fit.model)}, {BASELINE: fit}, {}, None, {})


def compares(result: Sensitivity) -> bool:
    return len(result.alternatives) > 1 or bool(result.claim)
