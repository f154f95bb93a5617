"""Numbers, lists and tables as text. A number gets only the digits that its error supports."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

# The columns of a posterior's summary, and their headings when the interval holds 95%.
SUMMARY_COLUMNS = ("mean", "sd", "median", "lower", "upper")
SUMMARY_HEADINGS = ("mean", "sd", "median", "2.5%", "97.5%")
UNDEFINED = "undefined"
CLOSE = 3.0  # standard errors within which a threshold cannot be told from a value
_TINY, _NEARLY_ONE = 1e-300, 0.999999  # past these, a probability's digits are not printed
# A name, with any labels in its brackets, is matched only so that its digits are passed over.
_NAME_OR_NUMBER = re.compile(r"[^\W\d]\w*(?:\[[^\]]*\])?|(\d+\.?\d*)(e[-+]?\d+)?")
_LONGEST_UNBROKEN, _PADDING = 26, 6  # characters, in a table's column on a page
_MOST_WRITTEN = 6  # significant digits: a number with more came from a computer
_NUMERAL = re.compile(r"[-+]?[\d.][\d.,e+-]*")
_LONGEST_PHRASE = 30  # characters: a longer cell is prose


def rounded(value: float, error: float) -> str:
    """Return ``value`` rounded to the place of the leading digit of its ``error``."""
    if math.isnan(value):
        return UNDEFINED
    if math.isinf(value) or not 0 < error < math.inf:
        return f"{value:.6g}"
    place = math.floor(math.log10(error))
    value = round(value, -place) + 0.0
    if -7 <= place <= 4 and abs(value) < 1e15:
        return f"{value:.{max(-place, 0)}f}"
    if value == 0:
        return "0"
    digits = math.floor(math.log10(abs(value))) - place + 1
    return f"{value:#.{min(max(digits, 1), 17)}g}".replace(".e", "e").removesuffix(".")


def resolution(spread: float, mcse: float) -> float:
    """Return the smallest step worth printing: the Monte Carlo error, or else spread / 1000."""
    return mcse if mcse > 0 else spread / 1000


def as_bound(value: float, error: float) -> str:
    """Return "at least ..." or "at most ..." for a probability too near 1 or 0 to measure.

    For any other probability, return "".
    """
    if error > 0 and value in (0, 1):
        reach = -math.expm1(-CLOSE * error)
        if value and 1 - reach > _NEARLY_ONE:
            return f"at least {_NEARLY_ONE}"
        places = 1 - math.floor(math.log10(reach))
        reach = math.ceil(reach * 10**places) / 10**places
        return f"at least {1 - reach:.{places}f}" if value else f"at most {reach:.{places}f}"
    if 0 < value < _TINY:
        return f"at most {_TINY}"
    return f"at least {_NEARLY_ONE}" if _NEARLY_ONE < value < 1 and not error else ""


def compared(value: float, error: float, threshold: float) -> str:
    """Return a probability or Bayes factor, with digits enough to show its side of a threshold."""
    if (bound := as_bound(value, error)) and (error or not _NEARLY_ONE < threshold < 1):
        return bound
    if not math.isfinite(value) or value in (0, 1):
        return rounded(value, error)
    below_one = abs(1 - value) / 10 if abs(1 - value) > 1e-6 else 0.001
    step = error or min(abs(value) / 100, below_one, 0.001 if 0.1 < value <= 1 else math.inf)
    step = max(step, abs(value) * 1e-7)
    if 0 < value < 1:  # rounding must not turn it into a certainty
        step = min(step, value, 1 - value)
    gap = abs(value - threshold)
    return rounded(value, min(step, gap) if gap > max(3 * error, 1e-9) else step)


def three_digits(value: float) -> str:
    """Return a number to three significant digits, or with every digit of its whole part."""
    if math.isnan(value):
        return UNDEFINED
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float) -> str:
    """Return a share as a percentage of two or three digits, never rounded to 0% or 100%."""
    if 0 < share < 1e-4:
        return "under 0.01%"
    return "over 99.9%" if 0.999 < share < 1 else f"{100 * share:.{2 if share < 0.1 else 3}g}%"


def readable(priors: str) -> str:
    """Return the text of priors, with computed numbers cut to the digits that a person writes.

    >>> readable("Normal(298.50789166666664, 61.00924843334496); Uniform(0.70711, 0.70719999999)")
    'Normal(298.5, 61); Uniform(0.70711, 0.7072)'
    """
    return "".join(map(_readable_together, re.split("([();])", priors)))


def _readable_together(parameters: str) -> str:
    """Shorten the long numbers among one distribution's parameters.

    Each is rounded to the third digit of the smallest parameter, or of its smallest gap to another.
    """
    values = {float(match[0]) for match in _NAME_OR_NUMBER.finditer(parameters) if match[1]}

    def shortened(found: re.Match[str]) -> str:
        if len((found[1] or "").replace(".", "").strip("0")) <= _MOST_WRITTEN:
            return found[0]
        value = float(found[0])
        sizes = [*values, *(abs(value - other) for other in values)]
        least = min(size for size in sizes if size > 1e-12 * value)
        return f"{round(value, max(2 - math.floor(math.log10(least)), 0)):.15g}"

    return _NAME_OR_NUMBER.sub(shortened, parameters)


def listed(items: Iterable[str]) -> str:
    *most, last = list(items) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def few(items: Iterable[str], most: int = 10) -> str:
    """Join the items as `listed` does, but end a long list with "and 5 more"."""
    every = list(items)
    return listed([*every[:most], f"{len(every) - most} more"] if len(every) > most + 1 else every)


def capitalised(words: str) -> str:
    """Capitalise the first letter. The words must not begin with a quantity's name."""
    return f"{words[:1].upper()}{words[1:]}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def was_or_were(count: float) -> str:
    return "was" if count == 1 else "were"


@dataclass(frozen=True)
class Table:
    """Rows of plain text under a header, which a terminal, a notebook and a report each lay out.

    A table without rows is false, and is not shown.

    >>> print(Table(["prior", "claim", "why"], [["flat", "holds", ""]]).without_blanks().as_text())
    prior  claim
    flat   holds
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @staticmethod
    def of_columns(columns: Iterable[Iterable[str]]) -> Table:
        """Return the table of columns that each start with their heading."""
        header, *rows = zip(*columns, strict=True)
        return Table(header, rows)

    @property
    def columns(self) -> list[tuple[str, ...]]:
        """The columns, each with its heading first."""
        return list(zip(self.header, *self.rows, strict=True))

    def __bool__(self) -> bool:
        return bool(self.rows)

    def without(self, *headings: str) -> Table:
        return Table.of_columns(column for column in self.columns if column[0] not in headings)

    def without_blanks(self) -> Table:
        """Return the table without the columns that have nothing under their heading."""
        return self and Table.of_columns(column for column in self.columns if any(column[1:]))

    @property
    def shares(self) -> list[float]:
        """Each column's share of a page's width, if long cells and headings wrap."""
        needs = []
        for heading, *cells in self.columns:
            unbroken = [*heading.split(), *(cell[:_LONGEST_UNBROKEN] for cell in cells)]
            needs.append(_PADDING + max(map(len, unbroken), default=0))
        return [need / sum(needs) for need in needs]

    def as_text(self) -> str:
        widths = [max(map(len, column)) for column in self.columns]
        lines = ("  ".join(map(str.ljust, row, widths)) for row in [self.header, *self.rows])
        return "\n".join(line.rstrip() for line in lines)

    def as_html(self) -> str:
        """Return the table with its text escaped, for a notebook or a report."""
        header = "".join(f"<th>{escape(heading)}</th>" for heading in self.header)
        rows = (f"<tr>{''.join(map(_html_cell, row))}</tr>" for row in self.rows)
        return "\n".join(["<table>", f"<thead><tr>{header}</tr></thead>", *rows, "</table>"])


def _html_cell(text: str) -> str:
    """Return a cell, with the class by which a report's style sheet decides how it may wrap."""
    if _NUMERAL.fullmatch(text):
        return f'<td class="number">{text}</td>'
    if len(text) > _LONGEST_PHRASE:
        return f'<td class="prose">{escape(text)}</td>'
    return f"<td>{escape(text)}</td>"


def html_block(html: str) -> str:
    """Wrap HTML so that a notebook does not read dollar signs in a label as maths."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


class Displayed:
    """Shows a result's sentences and tables alike in a terminal and in a notebook."""

    def _blocks(self) -> Sequence[str | Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        blocks = filter(None, self._blocks())
        return "\n\n".join(b.as_text() if isinstance(b, Table) else b for b in blocks)

    def _repr_html_(self) -> str:
        blocks = filter(None, self._blocks())
        parts = (b.as_html() if isinstance(b, Table) else f"<p>{escape(b)}</p>" for b in blocks)
        return html_block("".join(parts))
