"""Whether a conclusion depends on the prior: comparisons, sweeps, bounds and conflict."""
