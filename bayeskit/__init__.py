"""Does my conclusion depend on my prior?"""

from bayeskit.errors import InferenceError, InputError
from bayeskit.factories import *
from bayeskit.inference import Fit, fit
from bayeskit.posterior import Posterior
from bayeskit.priors import *
