"""The methods that measure how much a prior matters. `bayeskit.compare` builds a verdict on them.

- `reweight` gives another prior's answer from draws at hand.
- `sweep` varies a prior continuously.
- `bounds` finds the worst that any change to a share of a prior can do.
- `power_scaling`, `conflict` and `prior_predictive` are checks of one prior.

They share `starting` and `alternatives`, which read the model and the priors that an analysis is
given, and `words`, the terms in which a result states its finding.
"""

from bayeskit.robustness.alternatives import (
    BASELINE,
    TOGETHER,
    Alternative,
    explained,
    named,
    without_potentials,
)
from bayeskit.robustness.bounds import Bounds, bounds
from bayeskit.robustness.conflict import prior_conflict
from bayeskit.robustness.power_scaling import THRESHOLD, power_scale
from bayeskit.robustness.prior_predictive import (
    Expected,
    PriorPredictive,
    by_summary,
    expected_rows,
    of_a_few,
)
from bayeskit.robustness.reweight.pool import (
    FINE_BINS,
    MAX_PARETO_K,
    Binned,
    Member,
    Pool,
    into_bins,
)
from bayeskit.robustness.reweight.refitting import (
    Reweighted,
    exact_or_reweighted,
    longer,
    method_beside,
    refit,
    rough_value,
)
from bayeskit.robustness.starting import Start, require_executor
from bayeskit.robustness.sweep.analysis import sweep
from bayeskit.robustness.sweep.grid import MAX_POINTS, Grid
from bayeskit.robustness.sweep.result import Sweep
from bayeskit.robustness.words import SYMBOLS, Label, Words
