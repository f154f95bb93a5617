"""One quantity's distribution, exact or as draws."""

from bayeskit.posterior.posterior import Posterior

__all__ = ["Posterior"]
