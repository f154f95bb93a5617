"""Writing a report as HTML, Markdown, Word, LaTeX or JSON."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from bayeskit import progress
from bayeskit.compare import Labels, Sensitivity
from bayeskit.errors import InputError, unknown_name
from bayeskit.files import as_path, check_writable, write_atomically, write_with_figures
from bayeskit.fitting import Fit
from bayeskit.planning import Design
from bayeskit.reporting.export import as_json, exported
from bayeskit.reporting.focus import as_comparison, is_comparison


def report(
    result: Sensitivity | Fit | Design,
    path: str | PathLike[str],
    title: str | None = None,
    labels: Mapping[str, object] | None = None,
) -> Path:
    """Write a result as a report. An existing file is replaced only on success.

    Parameters
    ----------
    result
        From `sensitivity`, `run_study`, `fit` or `design`.
    path
        Its suffix picks the format: ``.html`` (one self-contained file), ``.md`` (with its figures
        in a folder beside it) or ``.json`` (every number). ``.docx`` and ``.tex`` hold what a paper
        needs: a paragraph, two tables, the figures and the references.
    title
        The question that the analysis answers. Defaults to the study file's title.
    labels
        Maps a quantity to its name, or to a dict with any of ``name``, ``unit`` and ``percent``.
        They add to the study file's.

    Examples
    --------
    >>> import tempfile
    >>> result = bk.sensitivity(bk.coin_bias(20, 9), ["Beta(50, 50)"], method="exact")
    >>> labels = {"theta": {"name": "chance of heads", "percent": True}}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     text = bk.report(result, f"{folder}/coin.md", "Is it fair?", labels).read_text("utf-8")
    >>> print(text.splitlines()[4])
    - chance of heads: **68%** (95% interval: 51% to 83%)
    """
    result = as_comparison(result) if isinstance(result, Fit) else result
    if not isinstance(result, Sensitivity | Design):
        raise InputError(
            f"A report needs the result of bk.sensitivity, bk.fit or bk.design, not a "
            f"{type(result).__name__}. Add a sweep to one with result.with_sweep(sweep)."
        )
    if isinstance(result, Design):
        model, asked = result.model, "What does the prior do to the design?"
    elif is_comparison(result):
        model, asked = result.baseline.model, "Does the conclusion depend on the prior?"
    else:
        model, asked = result.baseline.model, "What do the data say?"
    target = checked_path(path)
    words = replace(Labels.of(labels, model, result.labels), main_claim=result.claim)
    words = words if isinstance(result, Design) else words.about(result.sole_effect)
    with progress.job("Reporting"):
        if isinstance(result, Sensitivity):
            result.sample_checks()
        _WRITERS[target.suffix.lower()](target, result, str(title or result.title or asked), words)
    return target


def checked_path(path: str | PathLike[str]) -> Path:
    """Return the path, unless its suffix is no report format or it cannot be written."""
    target = as_path(path)
    if target.suffix.lower() not in _WRITERS:
        raise unknown_name("report format", target.suffix, _WRITERS)
    check_writable(target)
    return target


def _html(target: Path, result: Sensitivity | Design, title: str, labels: Labels) -> None:
    from bayeskit.reporting import document, sections  # they load matplotlib

    write_atomically(target, document.html(sections.compose(result, title, labels)).encode())


def _markdown(target: Path, result: Sensitivity | Design, title: str, labels: Labels) -> None:
    from bayeskit.reporting import document, sections

    folder = target.with_name(f"{target.stem}_figures")
    text, figures = document.markdown(sections.compose(result, title, labels), folder.name)
    write_with_figures(target, text.encode(), folder, figures, document.FIGURE_FILE)


def _word(target: Path, result: Sensitivity | Design, title: str, labels: Labels) -> None:
    from bayeskit.reporting import paper, word

    write_atomically(target, word.word(paper.compose(result, title, labels)))


def _latex(target: Path, result: Sensitivity | Design, title: str, labels: Labels) -> None:
    from bayeskit.reporting import latex, paper

    # LaTeX cannot read a path with one of its own signs in it.
    folder = target.with_name(re.sub(r"[^\w-]", "_", target.stem, flags=re.ASCII) + "_figures")
    text, figures = latex.latex(paper.compose(result, title, labels), folder.name)
    write_with_figures(target, text.encode(), folder, figures, latex.FIGURE_FILE)


def map_as_html(result: Sensitivity, labels: Labels) -> str:
    """Return a result's map as an image for a notebook, or "" if it has none."""
    from bayeskit.reporting import document, sections

    labels = replace(labels, main_claim=result.claim).about(result.sole_effect)
    picture = sections.opening.map_picture(result, labels)
    return document.image_tag(picture) if picture else ""


def _json(target: Path, result: Sensitivity | Design, title: str, labels: Labels) -> None:
    named = {quantity: label._asdict() for quantity, label in labels.given.items()}
    content = {"title": title, "labels": named} | exported(result)
    write_atomically(target, f"{as_json(content)}\n".encode())


_WRITERS: dict[str, Callable[[Path, Sensitivity | Design, str, Labels], None]] = {
    ".html": _html,
    ".md": _markdown,
    ".docx": _word,
    ".tex": _latex,
    ".json": _json,
}
