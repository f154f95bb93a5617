"""All that touches PyTensor: building, reading and compiling a ``pm.Model``. It loads PyMC.

Building: `graph_of` takes a `Blueprint` to a `ModelGraph`, which is shared by all models that
differ only in their numbers. Every ``pm.Model`` that is sampled is built by `Given.model`.
    declarations   `Given`, through which a likelihood puts its priors and data into a ``pm.Model``
    model_graph    `ModelGraph`: log densities, Deterministics and simulated data at arrays of draws
    coordinates    The centred and non-centred parameterisations, and the log density in each
    prior_sampler  Prior draws of latent variables that respect their transforms
    machine_code   Compiling a log density, with a cache on disk
Reading: a `Reading` answers a likelihood's questions from its graph, whoever wrote the model.
    reading        `Reading`, which draws on the rest of this group
    snapshot       `Snapshot`: a frozen model's variables, priors, shapes, labels and Potentials
    layers         Which variables are group effects, and which are their scales
    potentials     Which Potentials are part of the likelihood
    dependencies   Which unknowns each variable depends on
    tails          How far the data thin a parameter's tails
    moments        Which moments a Deterministic has
    equations      A model written out as text
Changing a user's model
    copying        The one way to copy a ``pm.Model``, with substitutions
    swaps          Changes of prior that need the model rewritten
    template       The model with its numbers as inputs, so that similar models share a compile
Tools
    distributions  A random variable's location, scale and range
    tensors        Substituting in, rewriting and evaluating graphs
"""

from bayeskit.compile_cache import import_pytensor

import_pytensor()

from bayeskit.graph.coordinates import Approximation, Coordinates, Term, forward_transforms
from bayeskit.graph.copying import frozen
from bayeskit.graph.declarations import Given, normal_effects
from bayeskit.graph.distributions import confined, is_random, operation
from bayeskit.graph.equations import written_as
from bayeskit.graph.machine_code import ValueAndGradient, machine_code
from bayeskit.graph.model_graph import ModelGraph, graph_of, new_pymc_model
from bayeskit.graph.potentials import potential_roles
from bayeskit.graph.reading import Reading
from bayeskit.graph.snapshot import MAX_DERIVED, Snapshot
from bayeskit.graph.swaps import Swaps, require_untied
from bayeskit.graph.tensors import (
    Batched,
    PyMCModel,
    Tensor,
    data_inputs,
    graph_work,
    interpreted,
    invariants,
    log_add,
    rewritten,
    substituted,
)
