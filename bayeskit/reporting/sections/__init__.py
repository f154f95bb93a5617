"""What a report says: its `opening`, then sections that cover Kruschke's (2021) guidelines.

Each function in `ORDER` takes the result and the labels, and yields a `Section` if it has anything
to say. To add a section, write such a function and list it there.
"""

from __future__ import annotations

from bayeskit.compare import Labels, Sensitivity
from bayeskit.planning import Design
from bayeskit.reporting.document import Report
from bayeskit.reporting.sections import (
    comparison,
    groups,
    opening,
    planning,
    posterior,
    setting,
    survival,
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
    survival.curves,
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


def compose(result: Sensitivity | Design, title: str, labels: Labels) -> Report:
    """Return the report on a result, in no format yet."""
    if isinstance(result, Design):
        first, rest = planning.design_report(result, labels)
    else:
        first = opening.opening(result, labels)
        rest = [section for part in ORDER for section in part(result, labels)]
    rest = [section._replace(blocks=list(filter(None, section.blocks))) for section in rest]
    return Report(title, first, rest)
