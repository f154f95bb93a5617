"""`Model`: a likelihood, with a prior or a known value for each of its parameters.

Start with `model`, and with `likelihood` for what a new model must define.

- Defining a model: `likelihood`, `variable`, and the optional `protocols`, which return the values
  in `experiment`, `population`, `structure` and `transformed`.
  `from_pymc`, `regression` and `formulas` read users' models, and `saved` stands in for one.
- Giving it priors: `resolving` checks them, `unknowns` holds them, `expanded` handles priors on
  single elements, and `branches` point masses.
- Naming quantities: `named`, `lookup`, `at` and `expressions`. `spans` bounds their ranges and
  tails, and `scales`, `monotone` and `no_effect` find the scale and the null value of an effect.
- Priors on derived quantities: `beliefs` multiply the prior, and `replacing` also divides by the
  `induced` one. `joint_prior` draws from the result, and `walls` finds where it is zero.
- Reaching PyMC: `blueprint` and `prior_forms` separate the structure from the numbers, `graph`
  builds the PyMC model, and `draws` evaluates it at draws.
"""

from bayeskit.model.model import Model

__all__ = ["Model"]
