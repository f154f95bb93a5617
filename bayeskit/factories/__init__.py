"""The prebuilt models, each in the file or package that has its name.

A file holds a `Likelihood`, whose ``build`` is the PyMC model, and ends with the public function
that checks the data and returns a `Model`. Its other members give the optional parts of
`model/parts.py`, and ``parts`` here holds what several files share. `proportion` is the shortest
example, and `poisson_rate` a fuller one.
"""

from bayeskit.factories.ab_test import ab_test
from bayeskit.factories.cauchy_location import cauchy_location
from bayeskit.factories.coin_bias import coin_bias
from bayeskit.factories.contingency_table import contingency_table
from bayeskit.factories.correlation import correlation
from bayeskit.factories.drug_testing import drug_testing
from bayeskit.factories.from_pymc import as_model, from_pymc, is_model, portable
from bayeskit.factories.hierarchical_beta_binomial import hierarchical_beta_binomial
from bayeskit.factories.hierarchical_binomial import hierarchical_binomial
from bayeskit.factories.hierarchical_normal import hierarchical_normal
from bayeskit.factories.hierarchical_poisson import hierarchical_poisson
from bayeskit.factories.meta_analysis import meta_analysis
from bayeskit.factories.normal_normal import normal_normal
from bayeskit.factories.parts.arms import ArmColumn
from bayeskit.factories.parts.columns import as_outcomes, is_success, refuse_two_spellings
from bayeskit.factories.parts.contrasts import Contrasted
from bayeskit.factories.parts.normal import combine_normals, errors_from_limits
from bayeskit.factories.parts.two_arms import ARMS, Arm, LabelledArms, TwoArms
from bayeskit.factories.patty_tasting import patty_tasting
from bayeskit.factories.poisson_rate import poisson_rate
from bayeskit.factories.proportion import proportion
from bayeskit.factories.published_estimate import published_estimate
from bayeskit.factories.regression import regression
from bayeskit.factories.regression.at import At, HasPredictors, at, slope
from bayeskit.factories.regression.formula import PROPORTIONS, Formula
from bayeskit.factories.survival import Survival, survival
from bayeskit.factories.t_test import t_test
from bayeskit.factories.two_means import two_means
from bayeskit.factories.two_proportions import two_proportions
from bayeskit.factories.two_rates import two_rates

__all__ = [
    "ab_test",
    "cauchy_location",
    "coin_bias",
    "contingency_table",
    "correlation",
    "drug_testing",
    "hierarchical_beta_binomial",
    "hierarchical_binomial",
    "hierarchical_normal",
    "hierarchical_poisson",
    "meta_analysis",
    "normal_normal",
    "patty_tasting",
    "poisson_rate",
    "proportion",
    "published_estimate",
    "survival",
    "t_test",
    "two_means",
    "two_proportions",
    "two_rates",
]
