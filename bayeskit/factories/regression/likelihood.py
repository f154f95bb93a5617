"""A regression as a likelihood: Bambi's PyMC model, with the design that it came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayeskit.factories.regression.bambi_model import pymc_model
from bayeskit.factories.regression.design import Design, name_of
from bayeskit.factories.regression.response import MeanResponse
from bayeskit.graph import Tensor
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.tensors import Batched, graph_work, substituted
from bayeskit.model.at import Settings
from bayeskit.model.draws import Draws, leading_shape, values_of
from bayeskit.model.model import Model
from bayeskit.model.user_model import UserModel
from bayeskit.numerics import REAL, UNIT, Array
from bayeskit.variable import Variable


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(UserModel):
    design: Design
    original: Snapshot  # under Bambi's priors. The response at other rows is a graph on it.
    factory = "regression"

    @staticmethod
    def model(design: Design) -> Model:
        """Return the design's model, with Bambi's default priors."""
        snapshot = Snapshot(*pymc_model(design.model, design.row_weights), {})
        return Model.of(Regression(snapshot, design=design, original=snapshot), **snapshot.priors)

    def describe(self) -> str:
        return " ".join([self.design.describe(), *self.original.describe_aliases()])

    def mean_variable(self, settings: Settings) -> Variable:
        self._mean_function(settings)
        family, response = self.design.family, self.design.model.response_term
        limits = UNIT if family.trials or family.levels else family.range
        if self.design.link in ("identity", "inverse"):  # at other rows, nothing bounds the mean
            limits = REAL
        axes = (
            {f"{name_of(response)}_dim": list(map(str, response.levels))} if family.levels else {}
        )
        return Variable(limits, axes, graph=MeanResponse(self.design, settings), is_level=True)

    def mean_response(self, settings: Settings, model: Model, draws: Draws) -> Array:
        values = self.values(model, draws)
        [means] = self._mean_function(settings)(list(values.values()))
        return means.reshape(*leading_shape(model, draws), *means.shape[1:])

    def _mean_function(self, settings: Settings) -> Callable[[Sequence[Array]], list[Array]]:
        memo, key = self.original.memo, ("mean response", settings)
        with graph_work():
            if key not in memo:
                graph = MeanResponse(self.design, settings)(self.original.model.__getitem__)
                memo[key] = self.function([graph])
        return memo[key]

    def function(
        self, graphs: Sequence[Tensor], more: Sequence[Tensor] = ()
    ) -> Callable[[Sequence[Array]], list[Array]]:
        """Return a function that evaluates the graphs at many draws.

        It takes the arrays that `values` returns, and then one for each of ``more``.
        """
        inputs = {rv: rv.type() for rv in self.original.model.free_RVs}
        batched = Batched([*inputs.values(), *more], substituted(graphs, inputs), {})
        return lambda arrays: batched(arrays, {})

    def values(self, model: Model, draws: Draws) -> dict[str, Array]:
        """Return each of Bambi's variables, a row a draw, even if its elements were split out."""
        whole = values_of(model, self.original.unknowns, draws)
        count = int(np.prod(leading_shape(model, draws)))
        found = {}
        for name, unknown in self.original.unknowns.items():
            rows = np.broadcast_to(whole[name].reshape(count, -1), (count, unknown.start.size))
            found[name] = rows.reshape(count, *unknown.start.shape)
        return found
