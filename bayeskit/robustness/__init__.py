"""The methods that measure how much a prior matters. `bayeskit.compare` builds a verdict on them.

- `reweight` gives another prior's answer from draws at hand.
- `sweep` varies a prior continuously.
- `bounds` finds the worst that any change to a share of a prior can do.
- `power_scaling`, `conflict` and `prior_predictive` are checks of one prior.

They share `starting` and `alternatives`, which read the model and the priors that an analysis is
given, and `words`, the terms in which a result states its finding.
"""
