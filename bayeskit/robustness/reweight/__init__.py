"""Importance sampling from draws made under some priors to the posterior under others.

`pool` is the one reweighter. Comparisons, the views, sweeps and power-scaling each give it their
draws and their priors' log densities, and read its `Weights`.

`refitting.refit` uses a pool of one fit to give an ordinary `Fit` under another prior:

1. `change` says whether the two models differ only in their priors, and gives the log ratio.
2. `pool` turns that into weights, with their Pareto k and the ratio of the evidences.
3. `unseen` asks whether posterior mass lies where there are no draws. It reads the likelihood out
   there from a `walk`, which is the only part of this package that needs a gradient.
4. `refitting` resamples the draws, or runs NUTS if any of those checks fails.
"""
