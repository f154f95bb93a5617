"""Hypothesis tests, prediction, predictive checks and risk.

- `hypothesis`: `hypothesis_test`, which weighs a null against its alternative.
- `prediction`: `predict`.
- `predictive_checks`: `predictive_check`, with the summaries in `residuals`.
- `risks`: `risk` and `minimax_prior`.
- `groups`: what a fit says of each group of a hierarchy, study of a meta-analysis or arm of a test.
- `outcomes`: the distribution of an experiment's outcome, for prediction, risk and planning.
"""
