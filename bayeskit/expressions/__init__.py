"""Arithmetic on a model's quantities, written as text. It is parsed, and never run as Python.

The way in is `Expression.of`, in `expression`, which binds text to a model's variables. `syntax`
parses the text, and says what each operation computes in NumPy or PyTensor. `spans` follows ranges
and tails through those operations. `names` holds a model's namespace, with any named quantities.
"""

from bayeskit.expressions.expression import Expression, Reference, element, evaluate
from bayeskit.expressions.names import Names
from bayeskit.expressions.spans import ANYTHING, ONE, Leaf, Span, Tail, of_slot, preimage, propagate
from bayeskit.expressions.syntax import (
    COMPARISONS,
    CONDITIONS,
    UNSIGNED,
    Node,
    parse,
    read_number,
    require_text,
    spline_at,
)
