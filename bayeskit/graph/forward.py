"""Draws from the priors of a PyMC model's latent variables, within their constraints."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import reseed_rngs
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayeskit.errors import NotApplicableError
from bayeskit.graph.distributions import is_random, kind, parameters
from bayeskit.graph.model_graph import ModelGraph, Values
from bayeskit.graph.tensors import (
    Tensor,
    data_inputs,
    graph_work,
    random_function,
    substituted,
)
from bayeskit.internals import default_transform
from bayeskit.numerics import Array
from bayeskit.variable import Data

_MOST_ROUNDS = 200  # of rejection sampling


def draw_latent(
    graph: ModelGraph,
    wanted: Collection[str],
    values: Values,
    numbers: Data,
    count: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Draw the free variables that ``wanted`` depends on and ``values`` lacks, a row a draw."""
    model, known = graph.model, dict(values)

    def draw_ancestors(variables: list[Tensor]) -> None:
        for rv in _parents(model, variables):
            if rv.name not in known:
                draw_ancestors(rv.owner.inputs)
                samplers = graph.prior_samplers
                if rv.name not in samplers:
                    samplers[rv.name] = _Sampler(model, rv, numbers)
                known[rv.name] = samplers[rv.name].draw(known, numbers, count, rng)

    try:
        with graph_work():
            draw_ancestors([model[name] for name in wanted])
    except (NotImplementedError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise NotApplicableError(f"This model's prior cannot be simulated: {reason}") from error
    return {name: rows for name, rows in known.items() if name not in values}


def _parents(model: pm.Model, variables: list[Tensor]) -> list[Tensor]:
    found = set(ancestors(variables, blockers=model.free_RVs))
    return [rv for rv in model.free_RVs if rv in found]


class _Sampler:
    """Draws one variable from its prior, given its parents, within its transform's range.

    PyMC's draws ignore a transform that the user chose, so they are sorted or rejected here.
    """

    def __init__(self, model: pm.Model, rv: Tensor, numbers: Data) -> None:
        self.name, parents = rv.name, _parents(model, rv.owner.inputs)
        blocked = substituted([rv], {parent: parent.type() for parent in parents})
        data = [tensor for tensor in data_inputs(blocked) if tensor.name in numbers]
        self.parents = [parent.name for parent in parents]
        self.data = [tensor.name for tensor in data]
        inputs = {tensor: tensor.type() for tensor in (*parents, *data)}
        [single], count, arguments = substituted([rv], inputs), pt.lscalar(), dict(inputs)
        plain = isinstance(single.owner.op, RandomVariable) and not is_random(*parameters(single))
        self.one_by_one = bool(parents) and not plain

        transform = model.rvs_to_transforms[rv]
        steps = getattr(transform, "transform_list", [transform])
        self.ordering = steps[-1] if isinstance(steps[-1], transforms.Ordered) else None
        self.sortable = rv.owner.op.ndim_supp == 0 and kind(rv) != "MixtureRV"
        is_custom = transform is not None and type(transform) is not type(default_transform(rv))
        self.is_constrained = is_custom or isinstance(transform, transforms.Interval)

        value = single.type()
        free = transform.forward(value, *single.owner.inputs) if self.is_constrained else value
        spreads = [
            pt.ptp(parameter, axis=-1).max()
            for parameter in parameters(single)
            if parameter.ndim and self.ordering
        ]
        checks = [pt.isnan(free).any(), pt.as_tensor(sum(spreads, 0.0))]
        if self.one_by_one:
            batch = single
        elif parents:
            arguments |= {parent: _rows_of(parent) for parent in parents}
            batch = _batched(
                single, {inputs[parent]: arguments[parent] for parent in parents}, count
            )
        else:
            batch = change_dist_size(single, (count,), expand=True)
        self._draw, self._streams = random_function([count, *arguments.values()], [batch])
        rows = {
            tensor: _rows_of(tensor) for tensor in (value, *(inputs[parent] for parent in parents))
        }
        self._check, _ = random_function(
            [*rows.values(), *(inputs[tensor] for tensor in data)],
            vectorize_graph(checks, rows),
        )

    def draw(self, known: Values, numbers: Data, count: int, rng: np.random.Generator) -> Array:
        reseed_rngs(self._streams, int(rng.integers(2**63)))
        parents = [known[name] for name in self.parents]
        data = [np.asarray(numbers[name]) for name in self.data]
        kept: list[Array] = []
        for _ in range(_MOST_ROUNDS):
            if self.one_by_one:
                rows = np.array(
                    [self._draw(1, *row, *data)[0] for row in zip(*parents, strict=True)]
                )
            else:
                [rows] = self._draw(count, *parents, *data)
            if not self.is_constrained:
                return rows
            if self.ordering and self.sortable and not self._check(rows, *parents, *data)[1].any():
                rows = np.sort(rows)[..., :: 1 if self.ordering.ascending else -1]
            rejected = np.broadcast_to(self._check(rows, *parents, *data)[0], count) > 0
            if parents and rejected.any():  # rejection would distort the parents' priors
                break
            kept.append(rows[~rejected])
            if sum(map(len, kept)) >= count:
                return np.concatenate(kept)[:count]
        raise ValueError(f"the transform of {self.name} cuts its distribution short.")


def _batched(rv: Tensor, rows: Mapping[Tensor, Tensor], count: Tensor) -> Tensor:
    """Return a random variable with one draw for each row of its parents."""
    rng, size, *values = rv.owner.inputs
    sizes = (count, *size) if hasattr(size, "dtype") else None
    return rv.owner.op.make_node(rng, sizes, *vectorize_graph(values, rows)).outputs[1]


def _rows_of(variable: Tensor) -> Tensor:
    return pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape))
