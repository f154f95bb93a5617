"""A claim over two numbers of a prior: a sweep of two axes, or a result's map."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox
from scipy.interpolate import interpn
from scipy.ndimage import distance_transform_edt
from scipy.special import ndtri

from bayeskit.claims import Claim, Estimate
from bayeskit.compare import CONTRADICTED, Labels, normal_centre, normal_span, outcome
from bayeskit.model import Scale
from bayeskit.numerics import POSITIVE, REAL, Array, Mask, quietly
from bayeskit.process import silenced
from bayeskit.reporting.figures import canvas
from bayeskit.reporting.figures.canvas import GREY, INK, MARKS, label, stacked, styled
from bayeskit.robustness import Sweep

_HOLDS, _FAILS, _CONTOUR = "#c9e1f0", "#fdefdf", "#6b6b6b"  # the first two differ in grey as well
_CHANCES = np.array([0.05, 0.5, 0.8, 0.9, 0.95, 0.99, 0.999])
_MOST_MARKS = 12
_TEXT_BACKGROUND = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "lw": 0}
_POINTERS = {(0, 1): "^", (0, -1): "v", (1, 0): ">", (-1, 0): "<"}
type Mark = tuple[tuple[float, float], str]  # the place of a point, and its name
_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
_GAPS = 6, 16, 30, 48, 70, 100  # points between a mark and its name
_MARK, _PADDING = 5, 2  # points
_COLLISION, _CROSSING = 1000, 14  # what each costs, in points of distance


class Surface(NamedTuple):
    """One column of a two-axis sweep, laid out on its grid."""

    x: Array
    y: Array
    values: Array  # with a row for each y

    @staticmethod
    def of(sweep: Sweep, column: str) -> Surface:
        across, up = sweep.axes
        table = sweep.table.drop_duplicates([across, up])
        table = table.pivot(index=up, columns=across, values=column)
        return Surface(
            table.columns.to_numpy(float), table.index.to_numpy(float), table.to_numpy(float)
        )

    def clipped(self, place: tuple[float, float]) -> tuple[float, float]:
        x, y = np.clip(place, (self.x[0], self.y[0]), (self.x[-1], self.y[-1]))
        return float(x), float(y)

    def at(self, place: tuple[float, float]) -> float:
        """Return the value at a place, or at the nearest edge."""
        return float(interpn((self.x, self.y), self.values.T, self.clipped(place))[0])


def is_map(sweep: Sweep) -> bool:
    """Return whether a sweep is a result's map of every normal prior on an effect."""
    return "contradicted" in sweep.table


@styled
def prior_map(sweep: Sweep, labels: Labels, found: Mapping[str, Estimate] | None = None) -> Figure:
    """Draw a result's map. Given the claim's value under some priors, it marks only those."""
    figure, (axes,) = stacked([4.6])
    grid, scale = Surface.of(sweep, "value"), Scale.of(sweep.model, sweep.target)
    _centre_axis(axes, sweep, grid, scale, labels)
    _spread_axes(axes, sweep, grid, scale, labels)
    names = [name for name in sweep.marks if found is None or name in found][:_MOST_MARKS]
    marks = [_mark(axes, sweep, grid, name, labels, (found or {}).get(name)) for name in names]
    contours(axes, sweep, labels, marks)
    return figure


def shows(sweep: Sweep, name: str, estimate: Estimate) -> bool:
    """Return whether a prior is on the map, on the side of the line where its fit puts it."""
    if not ((claim := sweep.claim) and name in sweep.marks):
        return False
    value = Surface.of(sweep, "value").at(sweep.marks[name])
    agrees = claim.met_by(value) == claim.met_by(estimate.value) or not claim.settled_by(estimate)
    return bool(agrees and not np.isnan(value))


def _centre_axis(axes: Axes, sweep: Sweep, grid: Surface, scale: Scale, labels: Labels) -> None:
    effect, ends = labels[sweep.target], (grid.x[0], grid.x[-1])
    axes.set_xlim(ends)
    if scale.range == POSITIVE:
        canvas.log_scale(axes, "x")
        if 4 * ends[0] <= ends[1] < 30 * ends[0]:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    elif scale.range != REAL:
        axes.set_xscale("function", functions=(scale.unbounded, scale.natural))
        axes.set_xticks(_round_values(scale, ends, 5 if max(map(abs, ends)) < 0.01 else 7))
        axes.xaxis.set_major_formatter("{x:.12g}")
    axes.set_xlim(ends)
    canvas.name_axis(axes.xaxis, effect._replace(name=f"prior centre: {effect.name}"), width=52)


def _round_values(scale: Scale, ends: tuple[float, float], count: int) -> Sequence[float]:
    """Return ticks: evenly spaced or, on a strongly curved scale, a round one in each part."""
    first, last = scale.unbounded(np.array(ends))
    edges = np.linspace(first, last, count + 1)
    if (widths := np.diff(scale.natural(edges))).max() < 2 * widths.min():
        return MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(*ends)
    margin = (edges[1] - edges[0]) / 5
    lows, highs = scale.natural(edges[:-1] + margin), scale.natural(edges[1:] - margin)
    steps = np.outer(10.0 ** np.arange(3, -15, -1), [5, 1]).ravel()
    return [
        next((x for x in np.ceil(low / steps) * steps + 0.0 if x <= high), low)
        for low, high in zip(lows, highs, strict=True)
    ]


def _spread_axes(axes: Axes, sweep: Sweep, grid: Surface, scale: Scale, labels: Labels) -> None:
    """Label the right axis with the prior's sd, and the left with its 95% interval."""
    effect, centre = labels[sweep.target], float(grid.x[len(grid.x) // 2])
    axes.set_ylim(grid.y[0], grid.y[-1])
    canvas.log_scale(axes, "y", most=9)
    sds = [sd for sd in axes.get_yticks() if grid.y[0] <= sd <= grid.y[-1]]
    middle = float(scale.unbounded(centre))
    axes.set_yticks(sds, [normal_span(effect, scale, middle, sd) for sd in sds], fontsize=9)
    null_text = normal_centre(effect, scale, middle, grid.y[0])
    axes.set_ylabel(f"prior spread: 95% interval if centred on {label(null_text, 20, 1)}")
    right = axes.secondary_yaxis("right")
    factor = effect.factor if scale.range == REAL else 1
    right.set_ticks(sds, [f"{sd * factor:g}" for sd in sds], fontsize=9)
    right.yaxis.set_minor_locator(NullLocator())
    name = effect.heading if scale.range == REAL else scale.link.format(effect.name)
    right.set_ylabel(label(f"prior sd of {name}", 50), fontsize=9)
    axes.spines[["top", "right"]].set_visible(True)


def _mark(
    axes: Axes, sweep: Sweep, grid: Surface, name: str, labels: Labels, estimate: Estimate | None
) -> Mark:
    """Draw a prior as a point, or as a pointer at the edge beyond which it lies."""
    place, colour, marker = grid.clipped(sweep.marks[name]), INK, "o"
    text = labels.about(sweep.target).prior(name).removeprefix(f"{labels[sweep.target].name}: ")
    text = "\n".join(label(part, 22) for part in re.split(r" (?=\((?:above|below) )", text))
    if estimate is not None and sweep.claim:
        colour, marker = MARKS[outcome(sweep.claim, estimate)]
        if "\n" not in text:
            text += f" {labels.value(sweep.claim, estimate)}"
    right, up = np.sign(np.subtract(sweep.marks[name], place))
    if right or up:
        marker = _POINTERS[right, 0 if right else up]
    style: Any = {
        "color": colour,
        "mec": "white",
        "mew": 0.8,
        "ms": 9,
        "clip_on": False,
        "zorder": 7,
    }
    axes.plot(*place, marker, label=name, in_layout=False, **style)
    return place, text


def contours(axes: Axes, sweep: Sweep, labels: Labels, marks: Sequence[Mark] = ()) -> None:
    """Draw the claim's value, or else the median, on axes whose scales and labels are set."""
    claim = sweep.claim
    grid = Surface.of(sweep, "value" if claim else "median")
    heights = _linearised(claim, grid.values)
    regions = _shade(axes, sweep, grid, claim) if claim else {}
    levels = _levels(claim, grid.values)
    level_lines = _lines(axes, grid, heights, _linearised(claim, levels), _CONTOUR, 0.5)
    tipping = np.empty((0, 2))
    if claim and sweep.flips:
        [tipping] = _lines(axes, grid, heights, _linearised(claim, [claim.threshold]), INK, 1.8)
        axes.plot([], [], color=INK, gid=f"it tips at {labels.threshold(claim)}")
    if any(line.get_marker() in _POINTERS.values() for line in axes.lines):
        axes.plot([], [], "^", color=INK, gid="lies beyond the edge")
    target = labels[sweep.target]
    scale = labels.scale(claim) if claim else target._replace(name=f"median of {target.name}")
    canvas.legend(axes, title=label(f"Contours: {scale.name}", 76))
    axes.set(xlim=grid.x[[0, -1]], ylim=grid.y[[0, -1]])

    lettering = _Lettering(axes, [place for place, _ in marks], tipping)
    for place, text in marks:
        lettering.beside(place, text, bbox=_TEXT_BACKGROUND | {"alpha": 0.6})
    for text, is_inside in regions.items():
        lettering.at_one_of(_deepest(grid, is_inside), text, style="italic", fontsize=10)
    for level, line in zip(levels, level_lines, strict=True):
        middle_first = np.argsort(np.abs(np.arange(len(line)) - 0.75 * len(line)))
        style = {"fontsize": 7.5, "color": "#444444", "bbox": _TEXT_BACKGROUND}
        lettering.at_one_of(line[middle_first], scale.stated(level), **style)


def _shade(axes: Axes, sweep: Sweep, grid: Surface, claim: Claim) -> dict[str, Mask]:
    """Tint where the claim holds and fails, and hatch the priors that the data contradict.

    Return the unhatched part of each of the two regions, by its name.
    """
    is_known, holds = ~np.isnan(grid.values), claim.met_by(grid.values)
    margins = _linearised(claim, grid.values) - _linearised(claim, claim.threshold)
    if is_known.any():
        colours, reach = (_FAILS, _HOLDS), np.nanmax(np.abs(margins)) + 1
        colours = colours if claim.at_least else colours[::-1]
        axes.contourf(grid.x, grid.y, margins, [-reach, 0, reach], colors=colours)
    regions = {"claim holds": holds & is_known, "claim fails": ~holds & is_known}
    for (text, is_inside), colour in zip(regions.items(), (_HOLDS, _FAILS), strict=True):
        if is_inside.any():
            _key(axes, text, facecolor=colour)
    if is_map(sweep):
        support = np.where(is_known, Surface.of(sweep, "support").values, np.nan)
        if (is_out := support < CONTRADICTED).any():
            logs, top = np.log(np.maximum(support, 1e-9)), np.log(CONTRADICTED)
            axes.contourf(grid.x, grid.y, logs, [-99, top], colors="none", hatches=["////"])
            _key(axes, "contradicted by data", facecolor="white", hatch="////")
            regions = {text: is_inside & ~is_out for text, is_inside in regions.items()}
        if not is_known.all():
            _key(axes, "too few draws to tell", facecolor="white")
    elif len(doubtful := sweep.table[sweep.sides == 0]):
        style: Any = {"color": "white", "mec": INK, "mew": 0.5, "ms": 4, "clip_on": False}
        axes.plot(*(doubtful[axis] for axis in sweep.axes), "o", gid="too close to call", **style)
    return regions


def _key(axes: Axes, text: str, **style: Any) -> None:
    axes.fill([], [], edgecolor=GREY, lw=0.5, gid=text, **style)


@quietly
def _linearised(claim: Claim | None, values: Any) -> Array:
    """Return the values on a scale on which they are nearly linear between the grid's points."""
    if claim and claim.is_probability:
        return ndtri(np.clip(values, 1e-15, 1 - 1e-15))
    if claim and claim.is_bayes_factor:
        return np.log(np.clip(values, 1e-300, 1e300))
    return np.asarray(values, float)


def _levels(claim: Claim | None, values: Array) -> Array:
    """Return a few round values within the range, none of them close to the claim's threshold."""
    if not len(values := values[np.isfinite(values)]):
        return values
    low, high = values.min(), values.max()
    levels: Any
    if claim and claim.is_bayes_factor:
        low, high = np.clip([low, high], 1e-30, 1e30)
        locator = LogLocator(subs=(1, 3)) if high < 1000 * low else LogLocator(numticks=7)
        levels = locator.tick_values(low, high)
    elif claim and claim.is_probability and np.sum((low < _CHANCES) & (high > _CHANCES)) > 1:
        levels = _CHANCES
    elif claim and claim.is_probability and (low > _CHANCES[-1] or high < _CHANCES[0]):
        levels = ()
    else:
        levels = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high)
    levels = np.array([level for level in levels if low < level < high])
    if not (claim and len(levels) > 1):
        return levels
    places = _linearised(claim, levels)
    return levels[np.abs(places - _linearised(claim, claim.threshold)) > np.diff(places).min() / 3]


def _lines(
    axes: Axes, grid: Surface, heights: Array, levels: Array, colour: str, width: float
) -> list[Array]:
    """Draw a contour at each level, and return the points along each."""
    if not len(levels):
        return []
    style: Any = {"colors": colour, "linewidths": width, "linestyles": "-"}
    drawn = axes.contour(grid.x, grid.y, heights, levels, **style)
    return [np.asarray(path.vertices) for path in drawn.get_paths()]


def _deepest(grid: Surface, is_inside: Mask) -> Array:
    """Return the points well within a region, the farthest from its edge first."""
    depths = distance_transform_edt(np.pad(is_inside, 1))[1:-1, 1:-1].ravel()
    places = np.transpose([axis.ravel() for axis in np.meshgrid(grid.x, grid.y)])
    order = np.argsort(-depths, kind="stable")
    return places[order[depths[order] > 1]]


class _Lettering:
    """Writes texts where they overlap no mark, line or earlier text. Draw the axes first."""

    def __init__(self, axes: Axes, marks: Iterable[Sequence[float]], line: Array) -> None:
        figure: Any = axes.figure
        with silenced("Glyph .* missing"):
            figure.get_layout_engine().execute(figure)
        self._axes, self._point = axes, figure.dpi / 72
        self._line = axes.transData.transform(line)
        self._taken = [self._box(mark, np.full(2, 2 * _MARK * self._point)) for mark in marks]

    def beside(self, mark: Sequence[float], text: str, **style: Any) -> None:
        """Name a mark, with a line to it if there is no room close by."""
        written, size = self._write(text, mark, style)
        choices = [
            (gap, side * (size / 2 + gap * self._point / np.hypot(*side)))
            for gap in _GAPS
            for side in _SIDES
        ]
        start = self._axes.transData.transform(mark)

        def cost(choice: tuple[int, Array]) -> float:
            gap, offset = choice
            leader = np.linspace(start, start + offset, 30)
            crossed = sum(
                bool(box.count_contains(leader)) for box in self._taken if not box.contains(*start)
            )
            return gap + 3 * _CROSSING * crossed + self._cost(self._box(mark, size, offset))

        gap, offset = min(choices, key=cost)
        if gap > _GAPS[0]:  # later text avoids the line to it too
            self._line = np.r_[self._line, np.linspace(start, start + offset, 30)]
        written.set_position(tuple(offset / self._point))
        written.arrow_patch.set_visible(gap > _GAPS[0])  # type: ignore[union-attr]
        self._taken.append(self._box(mark, size, offset))

    def at_one_of(self, places: Array, text: str, **style: Any) -> None:
        """Write the text at the first place that is free; if none is, leave it out."""
        written, size = self._write(text, (0, 0), style)
        written.arrow_patch.set_visible(False)  # type: ignore[union-attr]
        for place in places:
            if not self._cost(box := self._box(place, size)):
                written.xy = tuple(place)
                self._taken.append(box)
                return
        written.remove()

    def _write(self, text: str, place: Any, style: dict[str, Any]) -> tuple[Annotation, Array]:
        """Return the text, and its padded width and height in pixels."""
        look: Any = {"ha": "center", "va": "center", "fontsize": 9, "zorder": 6} | style
        probe = self._axes.text(0, 0, text, transform=self._axes.transAxes, **look)
        with silenced("Glyph .* missing"):
            size = probe.get_window_extent().size + 2 * _PADDING * self._point
        probe.remove()
        written = self._axes.annotate(
            text,
            tuple(place),
            (0, 0),
            textcoords="offset points",
            arrowprops={"arrowstyle": "-", "color": INK, "lw": 0.6, "shrinkA": 0, "shrinkB": 4},
            annotation_clip=False,
            in_layout=False,
            **look,
        )
        return written, size

    def _box(self, place: Any, size: Array, offset: Any = 0) -> Bbox:
        middle = self._axes.transData.transform(place) + offset
        return Bbox([middle - size / 2, middle + size / 2])

    def _cost(self, box: Bbox) -> float:
        is_outside = self._axes.bbox.count_contains(box.corners()) < 4
        collisions = box.count_overlaps(self._taken) + 3 * is_outside
        return _COLLISION * collisions + _CROSSING * bool(box.count_contains(self._line))
