"""The predictions of a regression whose response is one of several levels."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayeskit.model.graph.tensors import graph_work
from bayeskit.model.regression import rows
from bayeskit.model.regression.response import Response, like_fitted
from bayeskit.model.regression.simulation import Simulation

_NUMBERS = 1_000_000  # worked out at once


class LevelSimulation(Simulation):
    def chances(self, data: object) -> pd.DataFrame:
        """For each row, each level's chance, averaged over the draws."""
        design, model = self.regression.design, self.regression.original.model
        table = rows.table_of(data, design.formula.predictors)
        rows.refuse_missing(table, "Fill them in, or leave those rows out.")
        table = like_fitted(design, table)
        with graph_work():
            graph = Response(design, model.__getitem__, table, self._new_groups).mean()
            function = self.regression.function([graph], list(self._new_effects))
        levels = list(map(str, design.model.response_term.levels))
        inputs = [*self.draws.values(), *self._new_effects.values()]
        count, step = len(inputs[0]), max(_NUMBERS // (len(table) * len(levels)), 1)
        total = np.zeros((len(table), len(levels)))
        for start in range(0, count, step):
            [chances] = function([own[start : start + step] for own in inputs])
            total += chances.sum(0)
        return pd.DataFrame(total / count, table.index, levels)
