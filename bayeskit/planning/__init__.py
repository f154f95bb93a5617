"""Planning a study: its error rates, its size, and what it borrows from earlier controls.

What a design would conclude is summed exactly over its outcomes, with no simulation.
Start at `plan.Plan`, which finds the outcomes that make a claim and adds up their chances.

- `chances`, `sizing`: `operating_characteristics`, `chance_of_claim` and `sample_size`, each built
  on a `Plan`.
- `outcomes`: sets of outcomes, and their chances under true values or a prior.
- `one_arm`: the sum for a model with one unknown.
- `two_arms`: the sum for two arms, one `tile` of outcomes at a time. `arm_grid` has each arm's
  quadrature nodes.
- `design`: those error rates under each of several priors.
- `prior_size`: how many observations a prior is worth.
- `historical`: `historical_prior`, a meta-analytic-predictive prior.
"""
