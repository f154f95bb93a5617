"""Fitting a model under several priors, and giving the verdict.

From the call to the verdict, read in this order:

1. `analysis` has `sensitivity`, which takes the steps below.
2. `comparison` fits each prior, by reweighting where that is safe, and adds draws to close calls.
3. `choosing` adds the priors that bayeskit chooses:

   - `effects` finds the effects in the claim, and `views` gives each a skeptic, an enthusiast and a
     pessimist, scaled by `effect_likelihood`.
   - `scan` varies the prior of a Bayes factor.
   - `automatic` varies the other priors, with `influence`, `candidates` and `weakening`.
   - `requirements` leaves out any that would rescue a claim of which one part fails alone.

4. `verdict` reduces the finished fits to one word. Without a claim, it rests on `movement`.
5. `result` has `Sensitivity`, which the user gets.

On demand, the result draws on `printing`, `tables`, `skeptic`, `prior_map`, `checks` and
`leave_one_out`. `segments` repeats the whole analysis for each part of a DataFrame.
"""
