"""What a report is made of, and how that is laid out as HTML or Markdown.

All text in a `Report` is plain. It is escaped only as it is laid out.
"""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import quote

import jinja2
from matplotlib.figure import Figure

from bayeskit.formatting import Table
from bayeskit.reporting.figures import canvas

# Only what Markdown could act on is escaped, so that the file also reads well as plain text.
_INLINE = re.compile(r"[\\`*|$#]|\](?=[(\[:])|~(?! )|(?<! )~|_(?![^\W_])|(?<![^\W_])_")
_MARKUP = re.compile(r"<(?![ =])|&(?=#?\w+;)")
_LINE_START = re.compile(r"^(?:(\d+)(?=[.)](?: |$))|(?=[-+=>]))")
FIGURE_FILE = re.compile(r"figure-[0-9a-f]{12}\.svg")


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


class Heading(NamedTuple):
    text: str


class Captioned(NamedTuple):
    caption: str
    table: Table


class Paper(NamedTuple):
    """The few blocks that go into a paper, in their order."""

    title: str
    blocks: Sequence[Block | Heading | Captioned]


def printable(text: str) -> str:
    """Return text with a space for each control character, which Word and LaTeX refuse."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def html(report: Report) -> str:
    """Return the report as one page, with its figures inside it."""
    return _page("report.html", report, _embedded)


def image_tag(picture: Picture) -> str:
    source = _embedded(canvas.image(picture.draw(), "svg"))
    return f'<img src="{source}" alt="{escape(picture.caption)}">'


def _embedded(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def markdown(report: Report, folder: str) -> tuple[str, dict[str, bytes]]:
    """Return the text, and the figures that it expects in ``folder``, named by their hashes."""
    files = {}

    def linked(svg: bytes) -> str:
        files[name := f"figure-{hashlib.sha256(svg).hexdigest()[:12]}.svg"] = svg
        return quote(f"{folder}/{name}")

    return _page("report.md", report, linked), files


def _page(template: str, report: Report, address: Callable[[bytes], str]) -> str:
    """Fill in a template. ``address`` turns a figure's SVG into the URL that the page links to."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeskit.reporting"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["picture"] = lambda block: isinstance(block, Picture)
    environment.tests["code"] = lambda block: isinstance(block, Code)
    environment.filters |= {"inline": _inline, "paragraph": _paragraph, "fenced": _fenced}
    environment.filters["address"] = lambda picture: address(canvas.image(picture.draw(), "svg"))
    return environment.get_template(template).render(report._asdict())


def _inline(text: str) -> str:
    """Return text on one line, escaped for Markdown."""
    text = _INLINE.sub(r"\\\g<0>", " ".join(text.split()))
    return _MARKUP.sub(lambda match: {"<": "&lt;", "&": "&amp;"}[match[0]], text)


def _paragraph(text: str) -> str:
    """Return text escaped for Markdown, so that its start is not taken for a list or a quote."""
    return _LINE_START.sub(r"\g<0>\\", _inline(text))


def _fenced(code: Code) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code.text)))
    return f"{fence}{code.language}\n{code.text}\n{fence}"
