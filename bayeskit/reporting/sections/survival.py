"""Two arms' survival curves, and whether their hazards are proportional."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from bayeskit.compare import Labels, Sensitivity
from bayeskit.factories import Survival
from bayeskit.reporting.document import Picture, Section
from bayeskit.reporting.figures import survival


def curves(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    model = result.baseline.model
    if not isinstance(model.likelihood, Survival):
        return
    p_value = model.likelihood.risks.contests.trend_p_value()
    lead = " ".join(model.notes) or (
        "There are too few events to test whether the hazards are proportional."
        if math.isnan(p_value)
        else f"The data show no drift in the hazard ratio over time (p = {p_value:.2f}, by the "
        "test of Grambsch and Therneau)."
    )
    caption = (
        "Each arm's Kaplan-Meier curve, and the curve fitted with the baseline's median hazard "
        "ratio. If the hazards are proportional, the two stay close."
    )
    picture = Picture(caption, partial(survival.curves, result.baseline))
    yield Section("Are the hazards proportional?", lead, [picture])
