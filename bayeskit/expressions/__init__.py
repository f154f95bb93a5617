"""Arithmetic on a model's quantities, written as text. It is parsed, and never run as Python.

The way in is `Expression.of`, in `expression`, which binds text to a model's variables. `syntax`
parses the text, and `operations` evaluates each node in NumPy or PyTensor. `propagation` follows
ranges and tails through a tree, by the arithmetic in `spans`.
"""

from bayeskit.expressions.expression import Expression, Reference

__all__ = ["Expression", "Reference"]
