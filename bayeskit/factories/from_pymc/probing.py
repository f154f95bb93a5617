"""Learns how a model's density behaves far from its start, by evaluating it there."""

from collections.abc import Mapping

import numpy as np

from bayeskit.factories.from_pymc.graph import Graph
from bayeskit.numerics import Array, Interval, quietly
from bayeskit.numerics.point import constrain, unconstrain

_DECADES = 10.0 ** np.arange(41)
_SHARES = np.array([1e-6, 0.01, 0.3, 0.7, 0.99])


@quietly
def _heights(graph: Graph, known: Mapping[str, float], moved: Mapping[str, Array]) -> Array:
    """The log density, less the parameters' priors, with all but ``moved`` near the start.

    Near it and not on it, because a start of 0 hides whatever it multiplies.
    """
    snapshot, rng = graph.snapshot, np.random.default_rng(0)

    def at(nudge: float, moved: Mapping[str, Array]) -> Array:
        values = []
        for name, _ in graph.layout:
            limits = snapshot.range(name)
            z = unconstrain(snapshot.start(name), *limits)
            own = constrain(z + nudge * rng.uniform(0.5, 1, z.shape), *limits)[0].x
            values.append(moved.get(name, known.get(name, own)))
        z = graph.latent_start()
        z = z + nudge * rng.uniform(-1, 1, z.shape)
        if not graph.standardised:
            return graph.terms(*values, z).sum(-1)
        placed = graph.placing(*values, z, 0.0)
        return graph.unplaced(*values, placed[..., :-1]).sum(-1) + placed[..., -1]

    heights = at(0.1 if np.isfinite(at(0.1, {})) else 0, moved)
    return np.where(np.isnan(heights), -np.inf, heights)


def _moved(graph: Graph, name: str, values: Array, element: int | slice) -> dict[str, Array]:
    if not dict(graph.layout)[name]:
        return {name: values}
    rows = np.tile(graph.snapshot.start(name), (len(values), 1))
    rows.T[element] = values
    return {name: rows}


def defined_over(graph: Graph, name: str, support: Interval) -> bool:
    """Whether the density is above zero where ``support`` passes the parameter's own range."""
    beyond = []
    for side, own, end in zip((-1, 1), graph.snapshot.range(name), support, strict=True):
        if side * end > side * own:
            unit = max(abs(own), np.abs(graph.snapshot.start(name) - own).max())
            beyond += list(own + side * min(abs(end - own), 3 * unit) * _SHARES)
    if not beyond:
        return True
    moved = _moved(graph, name, np.array(beyond), slice(None))
    return bool(np.isfinite(_heights(graph, {}, moved)).all())


def decay(graph: Graph, known: Mapping[str, float], name: str, end: float, most: int) -> float:
    """The power with which the density falls towards an end, the other unknowns held still.

    For an array, the least over up to ``most`` of its elements, each moved alone.
    """
    key = "decay", tuple(known.items()), name, end, most
    if key not in graph.memo:
        start = graph.snapshot.start(name).ravel()
        powers = []
        for element in np.unique(np.linspace(0, len(start) - 1, most).astype(int)):
            if np.isinf(end):
                path = start[element] + np.sign(end) * (abs(start[element]) or 1) * _DECADES
            else:
                path = end + (start[element] - end) / _DECADES
                path = path[np.abs(path - end) > 1e-12 * abs(end)]
            powers.append(_power(_heights(graph, known, _moved(graph, name, path, element))))
        graph.memo[key] = min(powers)
    return graph.memo[key]


@quietly
def _power(heights: Array) -> float:
    """From a height at each decade: the first slope that settles, before rounding spoils it."""
    slopes = -np.diff(heights) / np.log(10)
    changes = np.abs(np.diff(slopes))
    settled = (changes[1:] < 0.01) & (changes[1:] < changes[:-1]) & (slopes[2:] > -0.01)
    power = slopes[2:][settled][0] if settled.any() else slopes[-1]
    return round(float(power), 1) if power < 1e12 else np.inf
