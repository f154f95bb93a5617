"""From a model to a fit: NUTS, its diagnostics, exact posteriors and evidence."""

from bayeskit.inference.fitting import fit
from bayeskit.inference.result import Fit

__all__ = ["Fit", "fit"]
