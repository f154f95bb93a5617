"""The prebuilt models."""

from bayeskit.factories.cauchy_location import cauchy_location
from bayeskit.factories.coin_bias import coin_bias
from bayeskit.factories.drug_testing import drug_testing
from bayeskit.factories.hierarchical_beta_binomial import hierarchical_beta_binomial
from bayeskit.factories.hierarchical_binomial import hierarchical_binomial
from bayeskit.factories.hierarchical_normal import hierarchical_normal
from bayeskit.factories.normal_normal import normal_normal
from bayeskit.factories.patty_tasting import patty_tasting
from bayeskit.factories.poisson_rate import poisson_rate
from bayeskit.factories.two_proportions import two_proportions

__all__ = [
    "cauchy_location",
    "coin_bias",
    "drug_testing",
    "hierarchical_beta_binomial",
    "hierarchical_binomial",
    "hierarchical_normal",
    "normal_normal",
    "patty_tasting",
    "poisson_rate",
    "two_proportions",
]
