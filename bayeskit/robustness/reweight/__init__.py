"""Importance sampling from draws made under some priors to the posterior under others.

`pool` is the one reweighter. Comparisons, the views, sweeps and power-scaling each give it their
draws and their priors' log densities, and read its `Weights`.

- `change` gives the log density of one new prior over the old, and `stack` those of many priors.
- `unseen` asks whether posterior mass lies where there are no draws, with the help of a `walk`.
- `refitting` turns one prior's weights into an ordinary `Fit`. Start at its `refit`.
"""
