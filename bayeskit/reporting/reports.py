"""Writing a report as HTML, Markdown or JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from bayeskit import progress
from bayeskit.errors import InputError, unknown_name
from bayeskit.files import as_path, check_writable, write_atomically
from bayeskit.reporting.export import exported
from bayeskit.robustness.compare.result import Sensitivity

DEFAULT_TITLE = "Does the conclusion depend on the prior?"

# Only what Markdown could act on is escaped, so that the file also reads well as plain text.
_INLINE = re.compile(r"[\\`*|$#]|\](?=[(\[:])|~(?! )|(?<! )~|_(?![^\W_])|(?<![^\W_])_")
_MARKUP = re.compile(r"<(?![ =])|&(?=#?\w+;)")
_LINE_START = re.compile(r"^(\d*)([-+=>.)])")


def report(result: Sensitivity, path: str | PathLike[str], title: str | None = None) -> Path:
    """Write a sensitivity result as a report. An existing file is replaced only on success.

    Parameters
    ----------
    result
        From `sensitivity` or `run_study`.
    path
        Its suffix picks the format: ``.html`` (one self-contained file), ``.md`` (no figures) or
        ``.json`` (every number).
    title
        Defaults to the study file's.

    Examples
    --------
    >>> import tempfile
    >>> result = bk.sensitivity(bk.coin_bias(20, 9), {"Fair": "Beta(50, 50)"}, method="exact")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     print(bk.report(result, f"{folder}/coin.md", title="Is it fair?").read_text()[:60])
    # Is it fair?
    <BLANKLINE>
    **The results are sensitive to the prior.** T
    """
    if not isinstance(result, Sensitivity):
        raise InputError(
            f"A report needs the result of bk.sensitivity, not a {type(result).__name__}. "
            "Add a sweep to one with result.with_sweep(sweep)."
        )
    target = checked_path(path)
    with progress.job("Reporting"):
        text = _WRITERS[target.suffix.lower()](result, str(title or result.title or DEFAULT_TITLE))
    write_atomically(target, text.encode())
    return target


def checked_path(path: str | PathLike[str]) -> Path:
    target = as_path(path)
    if target.suffix.lower() not in _WRITERS:
        raise unknown_name("report format", target.suffix, _WRITERS)
    check_writable(target)
    return target


def _page(template: str, result: Sensitivity, title: str) -> str:
    import jinja2

    from bayeskit.reporting.sections import Picture, sections  # loads matplotlib

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeskit.reporting"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["picture"] = lambda block: isinstance(block, Picture)
    environment.tests["numeric"] = re.compile(r"[-+]?[\d.][\d.,e+-]*$").match
    environment.filters |= {"inline": _inline, "paragraph": _paragraph}
    page = environment.get_template(template)
    return page.render(title=title, result=result, sections=sections(result))


def _inline(text: str) -> str:
    text = _INLINE.sub(r"\\\g<0>", " ".join(text.split()))
    return _MARKUP.sub(lambda match: {"<": "&lt;", "&": "&amp;"}[match[0]], text)


def _paragraph(text: str) -> str:
    return _LINE_START.sub(r"\1\\\2", _inline(text))


def _json(result: Sensitivity, title: str) -> str:
    content: Any = {"title": title} | exported(result)
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


_WRITERS: dict[str, Callable[[Sensitivity, str], str]] = {
    ".html": partial(_page, "report.html"),
    ".md": partial(_page, "report.md"),
    ".json": _json,
}
