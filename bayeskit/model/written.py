"""A model written out, for a reader who does not have its code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class Written(NamedTuple):
    lines: Mapping[str, str]  # for each variable, its distribution or its formula
    digest: str  # of the predictors, whose values the lines leave out


@runtime_checkable
class WrittenOut(Protocol):
    """A likelihood that its name and its data do not determine."""

    @property
    def written(self) -> Written: ...


@runtime_checkable
class HasEquations(Protocol):
    """A prebuilt likelihood states its own lines, which are plainer than those of its graph."""

    @property
    def equations(self) -> Sequence[str]:
        """For each variable but the parameters, its distribution or its formula."""
