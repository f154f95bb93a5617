"""`Model`: a likelihood, with a prior or a known value for each of its parameters.

Each module uses only those listed before it.

- The data. `likelihood` says what a new model must define, and `parts` what more it may know, such
  as an `experiment`. `user_model` reads all that from a PyMC model, and `saved` from a file.
  `elements` lets an array's elements have separate priors.
- The priors. `beliefs` are densities on quantities, which multiply the prior. `to_blueprint` takes
  a model apart for PyMC. `specification` holds the likelihood with its priors and variables.
- Questions about a specification. `lookup` finds a quantity by name, `scales` its unbounded scale
  and null value, and `draws` evaluates the model at draws.
  `requirements` refuses what an analysis cannot take, and `tails` says whether the posterior is
  proper and which moments it has. `joint_prior` draws from the prior, and `quantity_prior` gives
  that of any one quantity.
- Changing the priors. `resolving` does so for parameters, and `replacing` for any other quantity.
- `model` gives a specification the methods that users call, and splits it at point masses.
"""

from bayeskit.model.model import Model

__all__ = ["Model"]
