"""The sections below a report's first screen, which cover Kruschke's (2021) reporting guidelines.

Each function in `ORDER` takes the result and the labels, and yields a `Section` if it has anything
to say. To add a section, write such a function and list it there.
"""

from __future__ import annotations

from bayeskit.compare.result import Sensitivity
from bayeskit.reporting.blocks import Section
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.sections import (
    comparison,
    groups,
    planning,
    posterior,
    setting,
    trust,
)

ORDER = (
    setting.model,
    setting.priors,
    planning.history,
    setting.prior_predictions,
    setting.weight,
    setting.conflict,
    planning.design,
    posterior.estimates,
    groups.groups,
    groups.arms,
    groups.studies,
    posterior.predictions,
    comparison.results,
    comparison.ranking,
    comparison.other_likelihoods,
    groups.left_out,
    comparison.sweeps,
    comparison.bounds,
    comparison.scaling,
    trust.failed_checks,
    trust.sampling,
    trust.recipe,
)


def sections(result: Sensitivity, labels: Labels) -> list[Section]:
    return [section for part in ORDER for section in part(result, labels)]
