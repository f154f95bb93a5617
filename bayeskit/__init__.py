"""Does my conclusion depend on my prior?"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

from bayeskit.errors import InferenceError, InputError
from bayeskit.factories import *
from bayeskit.inference import Fit, fit
from bayeskit.posterior import Posterior
from bayeskit.priors import *

# TEMPORARY while modules are being written.
_LATER = {
    "from_pymc": "factories.from_pymc",
    "hypothesis_test": "decisions.hypothesis",
    "predict": "decisions.prediction",
    "risk": "decisions.risks",
    "minimax_prior": "decisions.risks",
    "operating_characteristics": "decisions.design",
    "sensitivity": "robustness.comparison",
    "sensitivity_by": "robustness.segments",
    "Verdict": "robustness.verdict",
    "sweep": "robustness.sweeping",
    "bounds": "robustness.contamination",
    "power_scale": "robustness.power_scaling",
    "prior_conflict": "robustness.conflict",
    "prior_sample_size": "robustness.sample_size",
    "plot": "reporting.plots",
    "report": "reporting.reports",
    "save": "storage",
    "load": "storage",
    "run_study": "study",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(name)
    return getattr(import_module(f"bayeskit.{_LATER[name]}"), name)
