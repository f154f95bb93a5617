"""A report as HTML or Markdown. Users' text is escaped here, and nowhere else."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Callable
from urllib.parse import quote

import jinja2

from bayeskit.compare.result import Sensitivity
from bayeskit.planning.design import Design
from bayeskit.reporting.blocks import Code, Picture
from bayeskit.reporting.figures import canvas
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.sections import planning, sections
from bayeskit.reporting.sections.opening import opening

# Only what Markdown could act on is escaped, so that the file also reads well as plain text.
_INLINE = re.compile(r"[\\`*|$#]|\](?=[(\[:])|~(?! )|(?<! )~|_(?![^\W_])|(?<![^\W_])_")
_MARKUP = re.compile(r"<(?![ =])|&(?=#?\w+;)")
_LINE_START = re.compile(r"^(?:(\d+)(?=[.)](?: |$))|(?=[-+=>]))")
FIGURE_FILE = re.compile(r"figure-[0-9a-f]{12}\.svg")


def html(result: Sensitivity | Design, title: str, labels: Labels) -> str:
    def embedded(svg: bytes) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"

    return _page("report.html", result, title, labels, embedded)


def markdown(
    result: Sensitivity | Design, title: str, labels: Labels, folder: str
) -> tuple[str, dict[str, bytes]]:
    """Return the text, and the figures that it expects in ``folder``, named by their hashes."""
    files = {}

    def linked(svg: bytes) -> str:
        files[name := f"figure-{hashlib.sha256(svg).hexdigest()[:12]}.svg"] = svg
        return quote(f"{folder}/{name}")

    return _page("report.md", result, title, labels, linked), files


def _page(
    template: str,
    result: Sensitivity | Design,
    title: str,
    labels: Labels,
    address: Callable[[bytes], str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeskit.reporting"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["picture"] = lambda block: isinstance(block, Picture)
    environment.tests["code"] = lambda block: isinstance(block, Code)
    environment.tests["numeric"] = re.compile(r"[-+]?[\d.][\d.,e+-]*$").match
    environment.filters |= {"inline": _inline, "paragraph": _paragraph, "fenced": _fenced}
    environment.filters["address"] = lambda picture: address(canvas.svg(picture.draw()))
    if isinstance(result, Design):
        first, rest = planning.design_report(result, labels)
    else:
        first, rest = opening(result, labels), sections(result, labels)
    rest = [section._replace(blocks=list(filter(None, section.blocks))) for section in rest]
    return environment.get_template(template).render(title=title, opening=first, sections=rest)


def _inline(text: str) -> str:
    text = _INLINE.sub(r"\\\g<0>", " ".join(text.split()))
    return _MARKUP.sub(lambda match: {"<": "&lt;", "&": "&amp;"}[match[0]], text)


def _paragraph(text: str) -> str:
    return _LINE_START.sub(r"\g<0>\\", _inline(text))


def _fenced(code: Code) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code.text)))
    return f"{fence}{code.language}\n{code.text}\n{fence}"
