"""Posteriors without sampling: formulas for conjugate priors, quadrature for the rest.

The way in is `Exact`, in `posterior`. There are four ideas:

- `independent`: one unknown, or several that are independent a posteriori, perhaps with a belief
  about one function of them.
- `joint`: two dependent unknowns. The inner one is integrated out of its `conditional` at each
  value of the outer one.
- `effects`: a hierarchy's group effects, averaged over the `hyperposterior`.
- `expressions`: any function of one or two unknowns. Its `Integrand` serves designs and bounds too.

The last three all integrate over a `factorised` distribution, p(outer) p(inner | outer).

A table is a density tabulated for quadrature. Its depth is how far its tails reach: it leaves out
about exp(-depth) of the mass. `lazy_density` makes a deeper table only when one is needed.
"""

from bayeskit.exact.expressions import (
    ConditionalPosterior,
    Integrand,
    expression_posterior,
    expression_prior,
)
from bayeskit.exact.independent import Independent
from bayeskit.exact.joint import OUTER_PRECISION, Joint
from bayeskit.exact.posterior import Branches, Exact
