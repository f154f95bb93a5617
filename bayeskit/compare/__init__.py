"""Fitting a model under several priors, and giving the verdict.

Start at `analysis.sensitivity`, which takes these steps:

1. `alternatives` reads the priors that the user named.
2. `comparison` fits the baseline and each alternative, by reweighting where that is safe.
   `settling` adds draws while Monte Carlo error could change the answer.
3. `findings.add_alternatives` fits the priors that bayeskit chooses:

   - `effects` finds the effects in the claim, with `contrast` for a loss. `views` gives each a
     skeptic, an enthusiast and a pessimist, scaled by `effect_likelihood`.
   - `scan` varies the prior of a Bayes factor.
   - `automatic` varies the other priors. `influence` and `assumptions` say which matter;
     `options`, `widening` and `borrowing` say what to try in their place.

4. `result.Sensitivity` holds the fits. Its verdict comes from `verdict` if there is a claim, and
   from `movement` if there is none.

On demand, the result draws on `tables`, `printing`, `checks`, `skeptic`, `prior_map`,
`likelihoods` and `software`. `segments` repeats the whole analysis for each part of a DataFrame.
"""
