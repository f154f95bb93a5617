"""A report as HTML or Markdown. Users' text is escaped only as it is laid out."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Callable
from urllib.parse import quote

import jinja2

from bayeskit.reporting.blocks import Code, Picture, Report
from bayeskit.reporting.figures import canvas

# Only what Markdown could act on is escaped, so that the file also reads well as plain text.
_INLINE = re.compile(r"[\\`*|$#]|\](?=[(\[:])|~(?! )|(?<! )~|_(?![^\W_])|(?<![^\W_])_")
_MARKUP = re.compile(r"<(?![ =])|&(?=#?\w+;)")
_LINE_START = re.compile(r"^(?:(\d+)(?=[.)](?: |$))|(?=[-+=>]))")
FIGURE_FILE = re.compile(r"figure-[0-9a-f]{12}\.svg")


def html(report: Report) -> str:
    def embedded(svg: bytes) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"

    return _page("report.html", report, embedded)


def markdown(report: Report, folder: str) -> tuple[str, dict[str, bytes]]:
    """Return the text, and the figures that it expects in ``folder``, named by their hashes."""
    files = {}

    def linked(svg: bytes) -> str:
        files[name := f"figure-{hashlib.sha256(svg).hexdigest()[:12]}.svg"] = svg
        return quote(f"{folder}/{name}")

    return _page("report.md", report, linked), files


def _page(template: str, report: Report, address: Callable[[bytes], str]) -> str:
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
    environment.filters["address"] = lambda picture: address(canvas.svg(picture.draw()))
    return environment.get_template(template).render(report._asdict())


def _inline(text: str) -> str:
    text = _INLINE.sub(r"\\\g<0>", " ".join(text.split()))
    return _MARKUP.sub(lambda match: {"<": "&lt;", "&": "&amp;"}[match[0]], text)


def _paragraph(text: str) -> str:
    return _LINE_START.sub(r"\g<0>\\", _inline(text))


def _fenced(code: Code) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code.text)))
    return f"{fence}{code.language}\n{code.text}\n{fence}"
