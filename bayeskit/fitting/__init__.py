"""Turn a model into a `Fit`, by NUTS or exactly.

`methods.fit` is the way in. Only `methods` chooses between `bayeskit.sampling` and
`bayeskit.exact`: the packages above ask it for an `exact_fit`, or ask a `Fit` for its `best`.

- `result` defines `Fit`. It gets its draws from `quantities`, its tables from `summary`, and its
  ArviZ `DataTree` from `trace`, with the help of `lazy_array`.
- `pooling` combines the fits of the branches of a model with point masses.
- `rerunning` adds draws to a fit, and recommends its sampler setting to similar models.
- `updating` sets one quantity's prior, likelihood and posterior side by side.
- `from_trace` makes a fit from draws that the user already has, which `reading_traces` reads.
"""

from bayeskit.fitting.methods import (
    METHODS,
    choose_seed,
    evidence_of,
    exact_fit,
    exact_log_evidences,
    fit,
    fit_from,
    has_exact_posterior,
    needs_double_integral,
    prepare,
)
from bayeskit.fitting.pooling import likelihood_at
from bayeskit.fitting.rerunning import lengthened, most_per_chain, recommended_setting
from bayeskit.fitting.result import Fit, require_fit
from bayeskit.fitting.updating import Updating, derived_priors
