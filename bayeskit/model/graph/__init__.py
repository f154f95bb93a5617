"""Everything that works on a PyMC model's graph. Importing this package loads PyMC."""

from bayeskit.compile_cache import import_pytensor

import_pytensor()

from bayeskit.model.graph.declarations import Given  # noqa: E402
from bayeskit.model.graph.model_graph import ModelGraph, graph_of, new_pymc_model  # noqa: E402
from bayeskit.model.graph.tensors import PyMCModel, Tensor  # noqa: E402

__all__ = ["Given", "ModelGraph", "PyMCModel", "Tensor", "graph_of", "new_pymc_model"]
