"""Find the label switches and sign flips that leave the posterior unchanged.

A "move" is one such change, and the point to which it carries another is that point's "image".
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bayeskit.numerics import Array, Density, Indices, Mode

MOST_IMAGES = 5040  # seven labels
_MOST_LABELS = 12
_MOST_TRIED = 3000  # combinations of one family of moves


@dataclass(frozen=True, eq=False)
class Symmetry:
    """A finite group of moves, each stored as a permutation of the padded coordinates.

    The padded coordinates are z, then minus the sum of each vector, then all of these negated. So a
    permutation can also flip a sign, or exchange a simplex's last weight, which has no coordinate.
    """

    vectors: tuple[Indices, ...]
    elements: Indices  # the identity first; each row picks an image out of the padded coordinates
    names: tuple[str, ...] = ()  # of the variables that it moves

    def __len__(self) -> int:
        return len(self.elements)

    @staticmethod
    def trivial(size: int) -> Symmetry:
        return Symmetry((), np.arange(size)[None])

    def images(self, z: Array) -> Array:
        return _padded(z, self.vectors)[..., self.elements]

    def apply(self, z: Array, elements: Indices) -> Array:
        """Return the image of each point under the corresponding entry of ``elements``."""
        return np.take_along_axis(_padded(z, self.vectors), self.elements[elements], -1)

    def orbit(self, mode: Mode) -> list[Mode]:
        """Return the mode's distinct images, beginning with itself."""
        axes = mode.axes if mode.axes.ndim == 2 or len(self) == 1 else np.diag(mode.axes)
        distinct = [mode]
        for z, element in zip(self.images(mode.z)[1:], self.elements[1:], strict=True):
            if all((np.abs(z - other.z) > other.widths / 2).any() for other in distinct):
                image = Mode(z, mode.height, _padded(axes, self.vectors)[:, element])
                distinct.append(image if mode.axes.ndim == 2 else image._replace(axes=image.widths))
        return distinct

    @property
    def exchanges(self) -> bool:
        """Whether it does more than change signs."""
        size = self.elements.shape[1]
        return bool((self.elements % (size + len(self.vectors)) != np.arange(size)).any())


class FundamentalDomain:
    """The points that are nearer to a mode than any of their images is: one labelling of all."""

    def __init__(self, symmetry: Symmetry, mode: Mode) -> None:
        self.symmetry, widths = symmetry, mode.widths
        # Off centre, so that there is no tie where the mode is its own image.
        self.centre = mode.z + widths.clip(max=1) * np.sin(np.arange(len(widths)) + 1) / 100
        self.widths = widths

    def _nearest(self, z: Array) -> Indices:
        """Return, for each point, the index of the move that carries it into the domain."""
        rows = z.reshape(-1, z.shape[-1])
        blocks = np.array_split(rows, min(1 + self.symmetry.elements.size // 200, len(rows)))
        offsets = ((self.symmetry.images(block) - self.centre) / self.widths for block in blocks)
        nearest = [np.argmin(np.square(offset).sum(-1), -1) for offset in offsets]
        return np.concatenate(nearest).reshape(z.shape[:-1])

    def fold(self, z: Array) -> Array:
        """Return each point's image in the domain, which undoes any label switching."""
        return self.symmetry.apply(z, self._nearest(z))

    def __contains__(self, z: Array) -> bool:
        return not self._nearest(z)


def find_symmetry(
    density: Density, mode: Mode, variables: Mapping[str, Indices], points: Array
) -> Symmetry | None:
    """Return the group of moves that keep the density at ``points`` and carry the mode elsewhere.

    ``variables`` holds each variable's positions in z, in its shape. The result is None if the
    group is too large to list.
    """
    size = len(mode.z)
    vectors = tuple(columns.ravel() for columns in variables.values() if columns.ndim <= 1)
    identity = np.arange(2 * (size + len(vectors)))
    padded, heights = _padded(points, vectors), [density(z)[0] for z in points]
    centre, widths = _padded(mode.z, vectors), mode.widths

    def keeps_density(move: Indices) -> bool:
        return all(
            math.isclose(density(z[move[:size]])[0], height, rel_tol=1e-9, abs_tol=1e-7)
            for z, height in zip(padded, heights, strict=True)
        )

    def adds_image(move: Indices) -> bool:
        known = centre[np.array(list(group.values()))[:, :size]]
        return bool((np.abs(known - centre[move[:size]]) > widths).any(1).all())

    # Two moves are the same if they give the same image of a point that has no special values.
    generic = _padded(np.sin(np.arange(size) + 1), vectors)

    def key(move: Indices) -> bytes:
        return generic[move[:size]].tobytes()

    generators: list[Indices] = []
    group = {key(identity): identity}
    for family in _move_families(list(variables.values()), vectors, identity):
        for move in itertools.islice(_combinations(family, identity), _MOST_TRIED):
            if key(move) in group or not (keeps_density(move) and adds_image(move)):
                continue
            generators.append(move)
            members = list(group.values())
            for member in members:  # the list grows until it is closed
                for product in (member[generator] for generator in generators):
                    if group.setdefault(key(product), product) is product:
                        members.append(product)
                if len(members) > MOST_IMAGES:
                    return None
    elements = np.array(list(group.values()))[:, :size]
    names = (name for name, columns in variables.items() if (elements[:, columns] != columns).any())
    return Symmetry(vectors, elements, tuple(names))


def _padded(z: Array, vectors: tuple[Indices, ...]) -> Array:
    whole = np.concatenate(
        [z, *(-z[..., columns].sum(-1, keepdims=True) for columns in vectors)], -1
    )
    return np.concatenate([whole, -whole], -1)


def _move_families(
    variables: list[Indices], vectors: tuple[Indices, ...], identity: Indices
) -> Iterator[list[Indices]]:
    """Yield lists of moves of single variables, some of which together may be a symmetry."""
    half = len(identity) // 2
    sums = {columns[0]: half - len(vectors) + index for index, columns in enumerate(vectors)}

    def whole(columns: Indices) -> Indices:
        return np.append(columns, sums[columns.flat[0]]) if columns.ndim <= 1 else columns

    def swap(first: Indices, second: Indices) -> Indices:
        move = identity.copy()
        for shift in (0, half):
            one, other = (first + shift) % (2 * half), (second + shift) % (2 * half)
            move[one], move[other] = other, one
        return move

    def negate(columns: Indices) -> Indices:
        return swap(columns, columns + half)

    # Each way to read a variable as a list of labelled parts; a vector may also be a simplex.
    readings = [
        np.moveaxis(columns, axis, 0) for columns in variables for axis in range(columns.ndim)
    ]
    simplexes = [whole(columns) for columns in vectors]
    for count in range(2, _MOST_LABELS + 1):
        plain = [parts for parts in readings if len(parts) == count]
        labelled = plain + [parts for parts in simplexes if len(parts) == count]
        for first, second in itertools.combinations(range(count if plain else 0), 2):
            yield [swap(parts[first], parts[second]) for parts in labelled]
        for label in range(count):
            yield [negate(parts[label]) for parts in plain]
    negations = [negate(whole(columns)) for columns in variables]
    yield negations
    pairs = itertools.combinations(variables, 2)
    yield [swap(whole(a), whole(b)) for a, b in pairs if a.shape == b.shape] + negations


def _combinations(moves: list[Indices], identity: Indices) -> Iterator[Indices]:
    """Yield the products of the moves, beginning with those of fewest moves."""
    for count in range(1, len(moves) + 1):
        for chosen in itertools.combinations(moves, count):
            product = identity
            for move in chosen:
                product = product[move]
            yield product
