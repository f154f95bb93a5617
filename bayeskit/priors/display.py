"""A prior in a notebook: its text, where its mass lies, and a sketch of its density."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.formatting import html_block, readable, rounded
from bayeskit.numerics import quietly

if TYPE_CHECKING:
    from bayeskit.priors.base import Prior

_WIDTH, _HEIGHT, _POINTS = 240, 48, 120


@quietly
def as_html(prior: Prior) -> str:
    try:
        shape = _shape(prior) if prior.proper else "<p>It is improper.</p>"
    except NotApplicableError:  # it is a prior on a whole array
        shape = ""
    origin = f"<p>{escape(str(prior.origin))}</p>" if prior.origin else ""
    return html_block(f"<p><b>{escape(readable(str(prior)))}</b></p>{shape}{origin}")


def _shape(prior: Prior) -> str:
    first, low, median, high, last = prior.quantile([0.005, 0.025, 0.5, 0.975, 0.995])
    step = (high - low) / 100
    middle, start, end = (  # a positive value is not rounded to zero
        rounded(value, min(step, value) if low > 0 else step) for value in (median, low, high)
    )
    words = f"<p>Its median is {middle}, and 95% of it lies between {start} and {end}.</p>"
    if not 0 < last - first < np.inf:
        return words
    masses = np.diff(prior.cdf(np.linspace(first, last, _POINTS + 1)))  # finite at a spike too
    heights = _HEIGHT * (1 - masses / masses.max())
    places = np.linspace(0, _WIDTH, _POINTS)
    points = " ".join(map("{:.0f},{:.1f}".format, places, heights))
    return (
        f'<svg width="{_WIDTH}" height="{_HEIGHT}" role="img" aria-label="The density">'
        f'<polygon points="0,{_HEIGHT} {points} {_WIDTH},{_HEIGHT}" fill="#56B4E9"/></svg>{words}'
    )
