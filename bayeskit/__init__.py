"""Does my conclusion depend on my prior?

Make a model with a factory such as `coin_bias`, compare priors with `sensitivity`, and write the
answer with `report`.
"""

from bayeskit.decisions.design.characteristics import operating_characteristics
from bayeskit.decisions.design.interim import chance_of_claim
from bayeskit.decisions.design.sizing import sample_size
from bayeskit.decisions.historical import historical_prior
from bayeskit.decisions.hypothesis import HypothesisTest, hypothesis_test
from bayeskit.decisions.prediction import predict
from bayeskit.decisions.predictive_checks import predictive_check
from bayeskit.decisions.risks import Risk, minimax_prior, risk
from bayeskit.errors import InferenceError, InputError
from bayeskit.factories import (
    ab_test,
    cauchy_location,
    coin_bias,
    drug_testing,
    hierarchical_beta_binomial,
    hierarchical_binomial,
    hierarchical_normal,
    meta_analysis,
    normal_normal,
    patty_tasting,
    poisson_rate,
    proportion,
    published_estimate,
    t_test,
    two_means,
    two_proportions,
    two_rates,
)
from bayeskit.factories.regression import regression
from bayeskit.inference import Fit, fit
from bayeskit.inference.from_trace import from_trace
from bayeskit.model import Model
from bayeskit.model.at import at
from bayeskit.model.from_pymc import from_pymc
from bayeskit.posterior import Posterior
from bayeskit.priors import (
    Arcsine,
    Beta,
    Cauchy,
    Dirichlet,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    Laplace,
    LKJCholeskyCov,
    LKJCorr,
    LogitNormal,
    LogNormal,
    Mixture,
    MvNormal,
    MvStudentT,
    Normal,
    OnVariance,
    Ordered,
    Power,
    Prior,
    StudentT,
    Truncated,
    Uniform,
    Weibull,
    ZeroSumNormal,
    elicit,
    prior,
    robustify,
)
from bayeskit.reporting.plots import plot
from bayeskit.reporting.reports import report
from bayeskit.robustness.bounds.contamination import Bounds, bounds
from bayeskit.robustness.compare.analysis import sensitivity
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.compare.segments import sensitivity_by
from bayeskit.robustness.compare.verdict import Verdict
from bayeskit.robustness.conflict import prior_conflict
from bayeskit.robustness.design.analysis import design
from bayeskit.robustness.design.result import Design
from bayeskit.robustness.power_scaling import power_scale
from bayeskit.robustness.prior_predictive import prior_predictive
from bayeskit.robustness.sample_size import prior_sample_size
from bayeskit.robustness.sweep.analysis import sweep
from bayeskit.robustness.sweep.result import Sweep
from bayeskit.storage import load, save
from bayeskit.study.study_file import run_study

__version__ = "0.1.0"

__all__ = [
    "Arcsine",
    "Beta",
    "Bounds",
    "Cauchy",
    "Design",
    "Dirichlet",
    "Exponential",
    "Fit",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "HypothesisTest",
    "InferenceError",
    "InputError",
    "InverseGamma",
    "LKJCholeskyCov",
    "LKJCorr",
    "Laplace",
    "LogNormal",
    "LogitNormal",
    "Mixture",
    "Model",
    "MvNormal",
    "MvStudentT",
    "Normal",
    "OnVariance",
    "Ordered",
    "Posterior",
    "Power",
    "Prior",
    "Risk",
    "Sensitivity",
    "StudentT",
    "Sweep",
    "Truncated",
    "Uniform",
    "Verdict",
    "Weibull",
    "ZeroSumNormal",
    "ab_test",
    "at",
    "bounds",
    "cauchy_location",
    "chance_of_claim",
    "coin_bias",
    "design",
    "drug_testing",
    "elicit",
    "fit",
    "from_pymc",
    "from_trace",
    "hierarchical_beta_binomial",
    "hierarchical_binomial",
    "hierarchical_normal",
    "historical_prior",
    "hypothesis_test",
    "load",
    "meta_analysis",
    "minimax_prior",
    "normal_normal",
    "operating_characteristics",
    "patty_tasting",
    "plot",
    "poisson_rate",
    "power_scale",
    "predict",
    "predictive_check",
    "prior",
    "prior_conflict",
    "prior_predictive",
    "prior_sample_size",
    "proportion",
    "published_estimate",
    "regression",
    "report",
    "risk",
    "robustify",
    "run_study",
    "sample_size",
    "save",
    "sensitivity",
    "sensitivity_by",
    "sweep",
    "t_test",
    "two_means",
    "two_proportions",
    "two_rates",
]
