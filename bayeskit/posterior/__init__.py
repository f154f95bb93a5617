"""One quantity's distribution, exact or as draws.

The way in is `Posterior`, in `posterior`. It summarises any of four sources, which have the same
methods:

- `density`: a distribution with a known density.
- `pushforward`: a function of other quantities, known by integrating over them.
- `draws`: MCMC draws.
- `discrete`: a list of values and weights. It also sets point masses apart from a density.

`ranges` has the intervals that events ask about, and `mixtures` turns a posterior into a prior.
"""

from bayeskit.posterior.density import Density
from bayeskit.posterior.discrete import Discrete
from bayeskit.posterior.draws import LEAST_ERROR, Draws, effective_size
from bayeskit.posterior.mixtures import close_mixture
from bayeskit.posterior.posterior import Loss, Posterior, loss_function, quantile_error, sd_error
from bayeskit.posterior.pushforward import Chance, Law, Pushforward
from bayeskit.posterior.ranges import Range
