"""What a report is made of, whatever its format. All text in it is plain, and escaped later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from bayeskit.formatting import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Picture(NamedTuple):
    caption: str
    draw: Callable[[], Figure]


class Code(NamedTuple):
    text: str
    language: str = "text"


type Block = str | Table | Picture | Code


class Section(NamedTuple):
    """One section of a report, below the first screen. `compose` drops its empty blocks.

    ``lead`` is the finding in a sentence or two, and shows while the rest is folded away. A
    ``caution`` is a finding that should change the reader's mind, and goes on the first screen.
    """

    heading: str
    lead: str
    blocks: Sequence[Block] = ()
    caution: str = ""


class Quoted(NamedTuple):
    """An estimate, as the first screen quotes it."""

    name: str
    median: str
    interval: str


class Opening(NamedTuple):
    """The first screen, for a reader who will go no further."""

    claim: str
    estimates: list[Quoted]
    tone: str  # the verdict's name, for its colour
    headline: str
    grounds: str
    dissent: list[str]
    picture: Picture | None
    table: Table | None = None
    note: str = ""  # under the table


class Report(NamedTuple):
    """A whole report, ready to be laid out in any format."""

    title: str
    opening: Opening
    sections: Sequence[Section]
