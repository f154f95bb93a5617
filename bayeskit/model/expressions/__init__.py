"""Arithmetic on a model's quantities, written as text. It is parsed, and never run as Python."""

from bayeskit.model.expressions.expression import Expression, Reference

__all__ = ["Expression", "Reference"]
