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

from bayeskit.priors import foreign, text  # noqa: F401  (they register their readers)
from bayeskit.priors.base import Origin, Prior, prior
from bayeskit.priors.beta_gamma import (
    Arcsine,
    Beta,
    Exponential,
    Gamma,
    InverseGamma,
    Uniform,
    Weibull,
)
from bayeskit.priors.elicitation import elicit
from bayeskit.priors.improper import Flat, Power
from bayeskit.priors.joint import (
    Dirichlet,
    JointPrior,
    LKJCholeskyCov,
    LKJCorr,
    MvNormal,
    MvStudentT,
    Ordered,
    ZeroSumNormal,
)
from bayeskit.priors.location_scale import (
    Cauchy,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Laplace,
    LogitNormal,
    LogNormal,
    Normal,
    StudentT,
)
from bayeskit.priors.mixture import Mixture, robustify
from bayeskit.priors.wrappers import OnVariance, Truncated

__all__ = [
    "Arcsine",
    "Beta",
    "Cauchy",
    "Dirichlet",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseGamma",
    "JointPrior",
    "LKJCholeskyCov",
    "LKJCorr",
    "Laplace",
    "LogNormal",
    "LogitNormal",
    "Mixture",
    "MvNormal",
    "MvStudentT",
    "Normal",
    "OnVariance",
    "Ordered",
    "Origin",
    "Power",
    "Prior",
    "StudentT",
    "Truncated",
    "Uniform",
    "Weibull",
    "ZeroSumNormal",
    "elicit",
    "prior",
    "robustify",
]
