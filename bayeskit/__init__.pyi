# The public names. `__init__.py` reads this file, and imports each name on its first use.

from .compare.analysis import sensitivity
from .compare.result import Sensitivity
from .compare.segments import sensitivity_by
from .compare.verdict import Verdict
from .decisions.hypothesis import HypothesisTest, hypothesis_test
from .decisions.prediction import predict
from .decisions.predictive_checks import predictive_check
from .decisions.risks import Risk, minimax_prior, risk
from .errors import InferenceError, InputError
from .factories import (
    ab_test,
    cauchy_location,
    coin_bias,
    contingency_table,
    correlation,
    drug_testing,
    hierarchical_beta_binomial,
    hierarchical_binomial,
    hierarchical_normal,
    hierarchical_poisson,
    meta_analysis,
    normal_normal,
    patty_tasting,
    poisson_rate,
    proportion,
    published_estimate,
    survival,
    t_test,
    two_means,
    two_proportions,
    two_rates,
)
from .factories.from_pymc import from_pymc
from .factories.regression import regression
from .factories.regression.at import at, slope
from .fitting import Fit, fit
from .fitting.from_trace import from_trace
from .model import Model
from .planning.chances import chance_of_claim, operating_characteristics
from .planning.error_rates import Design, design
from .planning.historical import historical_prior
from .planning.prior_size import prior_sample_size
from .planning.sizing import sample_size
from .posterior import Posterior
from .priors import (
    Arcsine,
    Beta,
    Cauchy,
    Dirichlet,
    DiscreteUniform,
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
    LogStudentT,
    Mixture,
    MvNormal,
    MvStudentT,
    Normal,
    OnVariance,
    Ordered,
    Power,
    Prior,
    StretchedBeta,
    StudentT,
    Truncated,
    Uniform,
    Weibull,
    ZeroSumNormal,
    elicit,
    prior,
    robustify,
)
from .priors.mixture import Point
from .reporting import plot, report
from .robustness.bounds import Bounds, bounds
from .robustness.conflict import prior_conflict
from .robustness.power_scaling import power_scale
from .robustness.prior_predictive import prior_predictive
from .robustness.sweep.analysis import sweep
from .robustness.sweep.result import Sweep
from .storage import load, save
from .study import run_study

__version__: str

__all__ = [
    "Arcsine",
    "Beta",
    "Bounds",
    "Cauchy",
    "Design",
    "Dirichlet",
    "DiscreteUniform",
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
    "LogStudentT",
    "LogitNormal",
    "Mixture",
    "Model",
    "MvNormal",
    "MvStudentT",
    "Normal",
    "OnVariance",
    "Ordered",
    "Point",
    "Posterior",
    "Power",
    "Prior",
    "Risk",
    "Sensitivity",
    "StretchedBeta",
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
    "contingency_table",
    "correlation",
    "design",
    "drug_testing",
    "elicit",
    "fit",
    "from_pymc",
    "from_trace",
    "hierarchical_beta_binomial",
    "hierarchical_binomial",
    "hierarchical_normal",
    "hierarchical_poisson",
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
    "slope",
    "survival",
    "sweep",
    "t_test",
    "two_means",
    "two_proportions",
    "two_rates",
]
