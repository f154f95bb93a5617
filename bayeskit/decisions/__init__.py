"""Hypothesis tests, prediction, predictive checks and risk.

- `hypothesis`: `hypothesis_test`, which weighs a null against its alternative.
- `prediction`: `predict`.
- `predictive_checks`: `predictive_check`, with the summaries in `residuals`.
- `risks`: `risk` and `minimax_prior`.
- `groups`: what a fit says of each group of a hierarchy, study of a meta-analysis or arm of a test.
- `outcomes`: the distribution of an experiment's outcome, for prediction, risk and planning.
"""

from bayeskit.decisions.groups import (
    fitted_intervals,
    group_statistics,
    is_best,
    is_split_unevenly,
    pooled_intervals,
    study_intervals,
    study_weights,
    subgroup_intervals,
)
from bayeskit.decisions.misfit import gravest_first
from bayeskit.decisions.outcomes import (
    experiment_of,
    fit_at,
    model_of_one_arm,
    outcomes_at_scores,
    predictive,
    prior_breakpoints,
    require_experiment,
    resolving_grid,
    sampling_at,
    sufficient_likelihood,
    true_values,
    with_marginal_prior,
)
from bayeskit.decisions.predictive_checks import Replicated, predictive_check, summaries_under_prior
from bayeskit.decisions.residuals import ALONG_ROWS
