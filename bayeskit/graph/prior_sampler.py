"""Draws from the priors of a PyMC model's latent variables, within their constraints."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import vectorize_graph
from pytensor.tensor.random.op import RandomVariable

from bayeskit.graph.distributions import is_random, kind, ordering, parameters, unknowns_in
from bayeskit.graph.tensors import Batched, RandomFunction, Tensor, rows_of, substituted
from bayeskit.internals import default_transform
from bayeskit.numerics import Array
from bayeskit.variable import Data

_MOST_ROUNDS = 200  # of rejection sampling


class PriorSampler:
    """Draws one variable from its prior, given its parents, within its transform's range.

    PyMC's draws ignore a transform that the user chose, so they are sorted or rejected here.
    """

    def __init__(self, model: pm.Model, rv: Tensor, numbers: Data) -> None:
        inputs = {parent: parent.type() for parent in unknowns_in(model, rv.owner.inputs)}
        self.name, self.parents = rv.name, [parent.name for parent in inputs]
        [single], parents, count = substituted([rv], inputs), [*inputs.values()], pt.lscalar()
        plain = isinstance(single.owner.op, RandomVariable) and not is_random(*parameters(single))
        self.one_by_one = bool(parents) and not plain
        if self.one_by_one:
            arguments, batch = parents, single
        elif parents:
            arguments = [rows_of(parent) for parent in parents]
            batch = _vectorised(single, dict(zip(parents, arguments, strict=True)), count)
        else:
            arguments, batch = [], change_dist_size(single, (count,), expand=True)
        self._draw = RandomFunction([count, *arguments], [batch], numbers)

        transform = model.rvs_to_transforms[rv]
        self.ordering = ordering(transform)
        self.sortable = rv.owner.op.ndim_supp == 0 and kind(rv) != "MixtureRV"
        is_custom = transform is not None and type(transform) is not type(default_transform(rv))
        self._check = None
        if is_custom or isinstance(transform, transforms.Interval):
            value = single.type()
            is_outside = pt.isnan(transform.forward(value, *single.owner.inputs)).any()
            # Sorting gives ordered draws only if all the elements have the same parameters.
            uneven = [
                pt.ptp(p, axis=-1).max() for p in parameters(single) if p.ndim and self.ordering
            ]
            checks = [is_outside, pt.as_tensor(sum(uneven, 0.0))]
            self._check = Batched([value, *parents], checks, numbers)

    def draw(
        self, known: Mapping[str, Array], numbers: Data, count: int, rng: np.random.Generator
    ) -> Array:
        """Return ``count`` draws, one for each row of the parents' values in ``known``."""
        self._draw.reseed(rng)
        parents = [known[name] for name in self.parents]
        kept: list[Array] = []
        for _ in range(_MOST_ROUNDS):
            if self.one_by_one:
                each = zip(*parents, strict=True)
                rows = np.array([self._draw([1, *row], numbers)[0] for row in each])
            else:
                [rows] = self._draw([count, *parents], numbers)
            if self._check is None:
                return rows
            rejected, uneven = self._check([rows, *parents], numbers)
            if self.ordering and self.sortable and not uneven.any():
                rows = np.sort(rows)[..., :: 1 if self.ordering.ascending else -1]
                rejected, _ = self._check([rows, *parents], numbers)
            if parents and rejected.any():  # rejection would distort the parents' priors
                break
            kept.append(rows[np.logical_not(rejected)])
            if sum(map(len, kept)) >= count:
                return np.concatenate(kept)[:count]
        raise ValueError(f"the transform of {self.name} cuts its distribution short.")


def _vectorised(rv: Tensor, rows: Mapping[Tensor, Tensor], count: Tensor) -> Tensor:
    """Return a random variable with one draw for each row of its parents."""
    rng, size, *values = rv.owner.inputs
    sizes = (count, *size) if hasattr(size, "dtype") else None
    return rv.owner.op.make_node(rng, sizes, *vectorize_graph(values, rows)).outputs[1]
