"""Builds a model's PyMC graph, evaluates it and compiles it. Importing this package loads PyMC.

The way in is `graph_of`, which returns the `ModelGraph` that all models of one structure share.

model_graph     `ModelGraph`: log densities, Deterministics and simulated data at arrays of draws
declarations    `Given`, through which a likelihood puts its priors and data into a ``pm.Model``
effects         Non-centred group effects for the prebuilt hierarchies
coordinates     The centred and non-centred parameterisations, and the log density in each
approximation   The normal approximations by which those coordinates are standardised
machine_code    Compiling a log density, with a cache on disk
forward         Prior draws of latent variables that respect their transforms
equations       A model written out as text
distributions   Reading a random variable's location and scale
tensors         Substituting in, rewriting and evaluating PyTensor graphs
numba_op        Numba functions as PyTensor operations
"""

from bayeskit.compile_cache import import_pytensor

import_pytensor()

from bayeskit.graph.declarations import Given  # noqa: E402
from bayeskit.graph.model_graph import ModelGraph, graph_of, new_pymc_model  # noqa: E402
from bayeskit.graph.tensors import PyMCModel, Tensor  # noqa: E402

__all__ = ["Given", "ModelGraph", "PyMCModel", "Tensor", "graph_of", "new_pymc_model"]
