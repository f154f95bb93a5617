"""A posterior and a claim along one or two numbers of a prior."""

from bayeskit.robustness.sweep_result import Sweep

__all__ = ["Sweep"]
