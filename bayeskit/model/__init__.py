"""`Model`: a likelihood, with a prior or a known value for each of its parameters."""

from bayeskit.model.model import Model

__all__ = ["Model"]
