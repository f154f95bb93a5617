"""Carry draws from the variables' natural scales back to a target's unconstrained coordinates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.model import Model
from bayeskit.model.draws import Draws, free_values
from bayeskit.numerics import Array
from bayeskit.sampling.target import Target

if TYPE_CHECKING:
    from bayeskit.graph import PyMCModel, Tensor


def whole_target(model: Model) -> Target:
    """Return one target for the whole model, with its mixture priors not split into components.

    It is centred, so that each unknown has its own coordinate, unless the model is hierarchical.
    """
    target = Target(model, model.scalar_priors, 0.0, {})
    # A centred hierarchy has no mode: its density grows without bound down the funnel.
    return target.parameterised(centred=not target.group_level)


def coordinates_of(target: Target, draws: Draws) -> Array:
    """Return the draws in the target's coordinates, shaped (chain, draw, coordinate)."""
    from bayeskit.graph.tensors import Batched, graph_work

    graph = target.graph
    with graph_work():
        if "unconstrain" not in graph.cache:
            inputs, transformed = forward_transforms(graph.model)
            graph.cache["unconstrain"] = Batched(inputs, list(transformed.values()), target.numbers)
    values = free_values(target.model, graph, draws)
    parts = graph.cache["unconstrain"]([values[name] for name in graph.free_names], target.numbers)
    z = target.from_centred(np.hstack([part.reshape(len(part), -1) for part in parts]))
    return z.reshape(*next(iter(draws.values())).shape[:2], -1)


def forward_transforms(pm_model: PyMCModel) -> tuple[list[Tensor], Mapping[Tensor, Tensor]]:
    """Return an input for each free variable, and each value variable in terms of those inputs."""
    from bayeskit.graph.tensors import substituted

    inputs = {rv: rv.type() for rv in pm_model.free_RVs}
    graphs = [
        transform.forward(constrained, *rv.owner.inputs)
        if (transform := pm_model.rvs_to_transforms[rv])
        else constrained
        for rv, constrained in inputs.items()
    ]
    values = [pm_model.rvs_to_values[rv] for rv in inputs]
    return list(inputs.values()), dict(zip(values, substituted(graphs, inputs), strict=True))
