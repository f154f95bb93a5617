"""What every figure shares: its size, colours and labels."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, cast

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox, blended_transform_factory

from bayeskit.compare import Verdict
from bayeskit.process import exclusive, silenced
from bayeskit.robustness import Label

# The palette of Okabe and Ito (2008), which colour-blind readers can tell apart.
BLUE, ORANGE, VERMILION = "#0072B2", "#E69F00", "#D55E00"
COLOURS = BLUE, ORANGE, "#009E73", VERMILION, "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#888888"
WIDTH = 6.0  # inches: narrow enough to read on a phone
_STYLE: Any = {
    "text.parse_math": False,  # users' text stays text
    "text.usetex": False,
    "font.size": 10,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "hatch.color": "#8c8c8c",
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.fonttype": "none",  # the browser draws the text, so any script will show
    "svg.hashsalt": "bayeskit",
}
MARKS = {
    Verdict.HOLDS: (BLUE, "o"),
    Verdict.FAILS: (VERMILION, "X"),
    Verdict.TOO_CLOSE: (GREY, "D"),
}


class Canvas(Figure):
    """A figure that a notebook can show although pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        styled(self.savefig)(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


class _RepeatableLayout(ConstrainedLayoutEngine):
    """A layout with rounded positions, so that the same figure always gives the same SVG.

    The solver's last digits change from run to run, and an SVG's ids are hashes of them.
    """

    def execute(self, fig: Figure) -> None:
        super().execute(fig)
        for axes in fig.axes:
            if axes.get_in_layout():
                axes.set_position(Bbox(axes.get_position(original=True).get_points().round(6)))
                axes.set_in_layout(True)  # which set_position turns off


def styled[F: Callable[..., Any]](draw: F) -> F:
    """Make a function draw in bayeskit's style, and restore the user's settings afterwards."""

    @wraps(draw)
    def within_style(*values: Any, **options: Any) -> Any:
        with exclusive(), style.context(["default", _STYLE]):
            return draw(*values, **options)

    return cast(F, within_style)


def stacked(heights: Sequence[float], columns: int = 1, **options: Any) -> tuple[Figure, Any]:
    """Return a figure and its axes, with one row for each height in inches."""
    figure = Canvas(figsize=(WIDTH, sum(heights)), layout=_RepeatableLayout(hspace=0.08))
    axes = figure.subplots(len(heights), columns, height_ratios=heights, squeeze=False, **options)
    return figure, axes if columns > 1 else axes[:, 0]


def label(text: object, width: int = 28, lines: int = 2) -> str:
    """Wrap a user's text. If it is too long, cut its middle, since names often differ last."""
    words = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    if len(words) > (most := width * lines - 2):
        words = f"{words[: most // 2]}…{words[-(most // 3) :]}"
    return textwrap.fill(words, width)


def name_axis(axis: Axis, quantity: Label, more: str = "", width: int = 60, lines: int = 2) -> None:
    axis.set_label_text(label(quantity.heading, width, lines) + more)
    if quantity.percent:
        in_percent(axis)


def in_percent(axis: Axis, symbol: str = "") -> None:
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 10) + 0:.10g}{symbol}")


def log_scale(axes: Axes, which: str, most: int = 7) -> None:
    """Put the "x" or the "y" axis on a log scale, with at most ``most`` plainly written ticks."""
    axes.set(**{f"{which}scale": "log"})
    plain_log_ticks(getattr(axes, f"{which}axis"), most)


def plain_log_ticks(axis: Axis, most: int = 7) -> None:
    low, high = axis.get_view_interval()
    if high < 4 * low:
        axis.set_major_locator(MaxNLocator(most - 1))
    else:
        few = high < 10 ** (most / 3) * low
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if few else LogLocator(numticks=most))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def legend(axes: Axes, columns: int = 3, title: str | None = None) -> None:
    """Put a legend above the axes, where it hides nothing. It lists each artist with a ``gid``."""
    found = [artist for artist in axes.get_children() if artist.get_gid()]
    listed = [artist for column in range(columns) for artist in found[column::columns]]  # by row
    names = [label(artist.get_gid(), 66 // columns) for artist in listed]
    for artist, name in zip(listed, names, strict=True):
        artist.set(gid=None, label=name)
    # From the figure's left edge, since long row labels may have pushed the axes to the right.
    anchor = blended_transform_factory(axes.figure.transSubfigure, axes.transAxes)
    place: Any = {"loc": "lower left", "bbox_to_anchor": (0.02, 1), "bbox_transform": anchor}
    place |= {"title": title, "title_fontsize": 9, "alignment": "left"}
    axes.legend(listed, names, ncols=columns, borderpad=0, columnspacing=1, **place)


def rows(axes: Axes, names: Sequence[str]) -> None:
    """Label the y axis with one row for each name, from the top down."""
    axes.set_yticks(range(len(names)), [label(name) for name in names], fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def rows_height(names: Sequence[str]) -> float:
    return 1.0 + 0.22 * len(names) * (1.5 if any("\n" in label(name) for name in names) else 1)


@styled
def image(figure: Figure, kind: str) -> bytes:
    """Return a figure as an "svg", "pdf" or "png" file that holds no date."""
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with silenced("Glyph .* missing"):  # in an SVG, the browser has the glyphs
        figure.savefig(
            buffer := io.BytesIO(),
            format=kind,
            metadata=undated,
            dpi=200 if kind == "png" else "figure",
        )
    return buffer.getvalue()
