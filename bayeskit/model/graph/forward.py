"""Draws from the priors of a PyMC model's latent variables, within their constraints."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from weakref import WeakKeyDictionary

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
from bayeskit.internals import default_transform
from bayeskit.model.graph.distributions import is_random, kind, parameters
from bayeskit.model.graph.model_graph import ModelGraph, Values
from bayeskit.model.graph.tensors import Tensor, data_inputs, graph_work, substituted
from bayeskit.model.likelihood import Rng
from bayeskit.model.variable import Data
from bayeskit.numerics import Array

_MOST_ROUNDS = 200  # of drawing again those that break a constraint

_samplers: WeakKeyDictionary[ModelGraph, dict[str, _Sampler]] = WeakKeyDictionary()


def draw_latent(
    graph: ModelGraph, wanted: Collection[str], values: Values, numbers: Data, count: int, rng: Rng
) -> dict[str, Array]:
    """The free variables that the ``wanted`` rest on and ``values`` lacks, a row a draw."""
    model, known = graph.model, dict(values)

    def draw_above(variables: list[Tensor]) -> None:
        for rv in _parents(model, variables):
            if rv.name not in known:
                draw_above(rv.owner.inputs)
                samplers = _samplers.setdefault(graph, {})
                if rv.name not in samplers:
                    samplers[rv.name] = _Sampler(model, rv, numbers)
                known[rv.name] = samplers[rv.name].draw(known, numbers, count, rng)

    try:
        with graph_work():
            draw_above([model[name] for name in wanted])
    except (NotImplementedError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise NotApplicableError(f"This model's prior cannot be simulated: {reason}") from error
    return {name: rows for name, rows in known.items() if name not in values}


def _parents(model: pm.Model, variables: list[Tensor]) -> list[Tensor]:
    found = set(ancestors(variables, blockers=model.free_RVs))
    return [rv for rv in model.free_RVs if rv in found]


class _Sampler:
    """PyMC draws as if a variable had no transform, so those of the user's choice are met here."""

    def __init__(self, model: pm.Model, rv: Tensor, numbers: Data) -> None:
        self.name, parents = rv.name, _parents(model, rv.owner.inputs)
        blocked = substituted([rv], {own: own.type() for own in parents})
        data = [own for own in data_inputs(blocked) if own.name in numbers]
        self.parents, self.data = [own.name for own in parents], [own.name for own in data]
        inputs = {own: own.type() for own in (*parents, *data)}
        [one], count, arguments = substituted([rv], inputs), pt.lscalar(), dict(inputs)
        plain = isinstance(one.owner.op, RandomVariable) and not is_random(*parameters(one))
        self.one_by_one = bool(parents) and not plain

        transform = model.rvs_to_transforms[rv]
        steps = getattr(transform, "transform_list", [transform])
        self.order = steps[-1] if isinstance(steps[-1], transforms.Ordered) else None
        self.sortable = rv.owner.op.ndim_supp == 0 and kind(rv) != "MixtureRV"
        self.cut = transform is not None and type(transform) is not type(default_transform(rv))
        self.cut |= isinstance(transform, transforms.Interval)

        value = one.type()
        free = transform.forward(value, *one.owner.inputs) if self.cut else value
        spreads = [pt.ptp(own, axis=-1).max() for own in parameters(one) if own.ndim and self.order]
        checks = [pt.isnan(free).any(), pt.as_tensor(sum(spreads, 0.0))]
        if self.one_by_one:
            many = one
        elif parents:
            arguments |= {own: _rows_of(own) for own in parents}
            many = _batched(one, {inputs[own]: arguments[own] for own in parents}, count)
        else:
            many = change_dist_size(one, (count,), expand=True)
        self._draw, self._streams = _compiled([count, *arguments.values()], [many])
        rows = {own: _rows_of(own) for own in (value, *(inputs[own] for own in parents))}
        self._check, _ = _compiled(
            [*rows.values(), *(inputs[own] for own in data)],
            vectorize_graph(checks, rows),
        )

    def draw(self, known: Values, numbers: Data, count: int, rng: Rng) -> Array:
        reseed_rngs(self._streams, int(rng.integers(2**63)))
        above = [known[name] for name in self.parents]
        data = [np.asarray(numbers[name]) for name in self.data]
        kept: list[Array] = []
        for _ in range(_MOST_ROUNDS):
            if self.one_by_one:
                rows = np.array([self._draw(1, *row, *data)[0] for row in zip(*above, strict=True)])
            else:
                [rows] = self._draw(count, *above, *data)
            if not self.cut:
                return rows
            if self.order and self.sortable and not self._check(rows, *above, *data)[1].any():
                rows = np.sort(rows)[..., :: 1 if self.order.ascending else -1]
            broken = np.broadcast_to(self._check(rows, *above, *data)[0], count) > 0
            if above and broken.any():  # the share that is cut would tilt the priors above
                break
            kept.append(rows[~broken])
            if sum(map(len, kept)) >= count:
                return np.concatenate(kept)[:count]
        raise ValueError(f"the transform of {self.name} cuts its distribution short.")


def _batched(rv: Tensor, rows: Mapping[Tensor, Tensor], count: Tensor) -> Tensor:
    """One draw for each row of its parents."""
    rng, size, *values = rv.owner.inputs
    sizes = (count, *size) if hasattr(size, "dtype") else None
    return rv.owner.op.make_node(rng, sizes, *vectorize_graph(values, rows)).outputs[1]


def _rows_of(variable: Tensor) -> Tensor:
    return pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape))


def _compiled(
    inputs: list[Tensor], outputs: list[Tensor]
) -> tuple[Callable[..., list[Array]], list[Tensor]]:
    """The function, and its random streams."""
    function, updates = pm.pytensorf.compile(
        inputs,
        outputs,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
        allow_input_downcast=True,
        return_updates=True,
    )
    return function, list(updates)
