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

from bayeskit.model.beliefs import Belief, Correction, Factor, tilted
from bayeskit.model.draws import (
    Draws,
    computed_quantities,
    derive,
    free_values,
    leading_shape,
    log_beliefs,
    log_likelihood,
    log_terms,
    numbers_per_draw,
    simulate,
    values_of,
)
from bayeskit.model.experiment import OUTLINE, Experiment
from bayeskit.model.joint_prior import (
    accepted,
    belief_mass,
    believed_quantity,
    prior_draws,
    unfolded,
    with_beliefs_folded,
    with_proper_priors,
)
from bayeskit.model.likelihood import (
    Likelihood,
    Points,
    Rng,
    SamplerHints,
    Slots,
    TailIndex,
    UsualPrior,
    Values,
)
from bayeskit.model.lookup import (
    HUGE,
    defined,
    element_names,
    has_hints,
    locate,
    main_parameter,
    may_have_atoms,
    may_tie,
    tested_priors,
    undefined,
    unknown_behind,
    variable_names,
)
from bayeskit.model.model import Model, gathered, gathered_points, posterior_shares, require_model
from bayeskit.model.parts import (
    Conjugate,
    Grouped,
    PoolingStudies,
    Predicting,
    Separable,
    SeparableArray,
    Sufficient,
    Tractable,
)
from bayeskit.model.population import BetaPopulation, Population
from bayeskit.model.quantity_prior import (
    Induced,
    exact_prior,
    has_proper_prior,
    induced_prior,
    require_proper_prior,
    simulated,
)
from bayeskit.model.replacing import with_beliefs, without_beliefs_about
from bayeskit.model.requirements import (
    require_no_beliefs,
    require_no_point_mass,
    require_normalised_prior,
    require_proper_priors,
    require_reach,
)
from bayeskit.model.resolving import believing
from bayeskit.model.saved import SavedModel
from bayeskit.model.scales import SD_LEVELS, Monotone, Scale, argument_of, no_effect, respelled
from bayeskit.model.specification import Definitions, Specification, replacing_priors
from bayeskit.model.tails import likelihood_tail_index, span_before_data, tail_index
from bayeskit.model.to_blueprint import blueprint_of
from bayeskit.model.variable import CHANCE, LEVEL, RATE, RATIO, Observed, Variable
