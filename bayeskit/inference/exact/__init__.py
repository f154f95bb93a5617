"""Posteriors without sampling: formulas for conjugate priors, quadrature for the rest."""

from bayeskit.inference.exact.posterior import Exact

__all__ = ["Exact"]
