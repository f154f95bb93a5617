"""Priors: families, mixtures, their text form, and elicitation.

The way in is `prior`, which reads a prior's text (`text`) or another library's distribution
(`foreign`, and for PyMC `pymc_reading` and `tensors`).

- `base` has `Prior`, and `family` the base of the named families in `beta_gamma` and
  `location_scale`. `pymc_prior` adds any other PyMC distribution.
- `improper` has the priors without a normalised density.
- `mixture` and `wrappers` build priors from others, and `joint` has those on whole arrays.
- `forms` says how each prior is written in PyMC.
- `numerical` has distributions known only by quadrature, and `transformed` functions of them.
- `elicitation` fits a family to an expert's statements.
"""

from bayeskit.priors import foreign, text  # they register their readers
from bayeskit.priors.base import (
    NAMED,
    Derived,
    Hyperparameters,
    Origin,
    Prior,
    explain,
    has_text,
    number_or_prior,
    prior,
    search_grid,
    spell,
    support_of,
    with_origin,
)
from bayeskit.priors.beta_gamma import (
    Arcsine,
    Beta,
    Exponential,
    Gamma,
    InverseGamma,
    StretchedBeta,
    Uniform,
    Weibull,
    log_chances_of_result,
)
from bayeskit.priors.elicitation import elicit
from bayeskit.priors.family import LOCATION, RATE, SCALE, SHAPE, Family, combinations
from bayeskit.priors.forms import (
    Bounds,
    FamilyForm,
    Form,
    FormulaForm,
    Terms,
    TruncatedForm,
    form_of,
    log_mass_kept,
)
from bayeskit.priors.improper import Flat, Jeffreys, Power
from bayeskit.priors.joint import (
    Dirichlet,
    DiscreteUniform,
    JointPrior,
    LKJCholeskyCov,
    LKJCorr,
    MvNormal,
    MvStudentT,
    Ordered,
    PerElement,
    Unnamed,
    ZeroSumNormal,
    distinct,
    vague_joint,
)
from bayeskit.priors.location_scale import (
    Cauchy,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Laplace,
    LogitNormal,
    LogNormal,
    LogStudentT,
    Normal,
    StudentT,
)
from bayeskit.priors.mixture import Mixture, Point, Split, mix, robustify, split
from bayeskit.priors.numerical import (
    SOUND_DEPTH,
    Compound,
    CostlyQuantiles,
    Interpolating,
    Tabulated,
    cheaply,
    log_average,
    rough_quantile,
)
from bayeskit.priors.pymc_prior import PyMCPrior
from bayeskit.priors.text import asks_for_jeffreys, names_in, reads_back, work_out
from bayeskit.priors.transformed import EXP, Increasing, LessOne, Transformed, share_of_variance
from bayeskit.priors.wrappers import OnVariance, Truncated, tilts_hyperpriors
