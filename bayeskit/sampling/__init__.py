"""Run NUTS on a model: compile its log density, find its modes, sample them and check the draws.

`retries.sample` is the way in. It returns a `runs.Sample` with its `diagnostics.Diagnostics`.
In the order of the work:

- `target` is the model's log density in unconstrained coordinates, within the `walls` that its
  beliefs set. `compiled` and `kernel` turn it into machine code, and `interpreted` does without.
- `parameterisation` makes every choice between centred and non-centred coordinates, and `centring`
  measures the ones in between.
- `find_modes` sets up the search that `modes` carries out.
- `regions` divides the posterior into regions that one run each can explore.
- `fit_preconditioner` gives each region a `preconditioner`, under which it is nearly a standard
  normal. `table_layout` says how that is stored.
- `nuts` makes one run. `runs` pools the runs, weighted by their `evidence`.
- `diagnostics` checks the pooled draws, and `retries` acts on a failure.

Throughout, ``z`` is a point in a target's coordinates and ``u`` one in the sampler's, which the
preconditioner maps to ``z``. A "height" is a log density, and a "slope" is its gradient.
"""

from bayeskit.sampling.centring import PartialCentring
from bayeskit.sampling.diagnostics import (
    MAX_DISAGREEMENT,
    USUAL_ESS,
    Diagnostics,
    Mixing,
    bound_advice,
    columns_of,
    diagnose,
    require_replaced_priors_known,
)
from bayeskit.sampling.evidence import Evidence, total
from bayeskit.sampling.find_modes import at_the_data, funnel_floor
from bayeskit.sampling.modes.lines import leads_to, scan
from bayeskit.sampling.modes.symmetry import Symmetry
from bayeskit.sampling.parameterisation import Parameterisation, favoured, whole_target
from bayeskit.sampling.preconditioner import Preconditioner
from bayeskit.sampling.regions import Region, components
from bayeskit.sampling.retries import HASTY, ORDINARY, STRICT, USUAL, Setting, Standard
from bayeskit.sampling.runs import (
    DERIVING,
    GROUPS,
    MAX_ADDED_DRAWS,
    PREDICTING,
    PRIOR,
    SAMPLING,
    Run,
    Sample,
    deal,
    ess_of_shares,
    joined,
    most_draws,
    sample_regions,
    stream,
)
from bayeskit.sampling.target import Target, component_targets, coordinates_of
