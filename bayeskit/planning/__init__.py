"""Planning a study: its error rates, its size, and what it borrows from earlier controls.

What a design would conclude is summed exactly over its outcomes, with no simulation.
Start at `plan.Plan`, which finds the outcomes that make a claim and adds up their chances.

- `chances`, `sizing`: `operating_characteristics`, `chance_of_claim` and `sample_size`, each built
  on a `Plan`.
- `error_rates`: `design`, which gives the type I error and the power under each of several priors.
- `outcomes`: sets of outcomes, and their chances under true values or a prior.
- `two_arms`: the sum for two arms, one `tile` of outcomes at a time. `arm_grid` has each arm's
  quadrature nodes.
- `prior_size`: how many observations a prior is worth.
- `historical`: `historical_prior`, a meta-analytic-predictive prior.
"""

from bayeskit.planning.chances import chance_of_claim, operating_characteristics
from bayeskit.planning.error_rates import Design, checked_design, design
from bayeskit.planning.historical import (
    Historical,
    historical_prior,
    historical_priors,
    other_borrowing,
)
from bayeskit.planning.prior_size import prior_sample_size
from bayeskit.planning.sizing import sample_size
