"""The figures, by their shape. Each function takes a result and returns a matplotlib figure.

- `densities`: priors, likelihoods and posteriors.
- `intervals`: a row for each prior, group or study.
- `curves`: a claim along one number, for sweeps, bounds and designs.
- `maps`: a claim over two numbers.
- `diagnostics`: predictive checks and rank plots.

A new figure is `canvas.styled`, and starts from `canvas.stacked`. A section shows it as a
`document.Picture`, and `plots.plot` hands it to a user.
"""
