"""The kinds of variable that a likelihood declares."""

from types import MappingProxyType
from typing import NamedTuple

from bayeskit.numerics import POSITIVE, UNIT, Floats
from bayeskit.variable import Axes, Variable

RATIO = Variable(POSITIVE, null=1.0)
LEVEL = Variable(is_level=True)
RATE = Variable(UNIT, closed=True)
CHANCE = Variable(UNIT, closed=True, null=0.5)  # a rate for which 0.5, as by guessing, is no effect


class Observed(NamedTuple):
    """The values of one observed variable, and its axes if they have names."""

    values: Floats
    axes: Axes = MappingProxyType({})
