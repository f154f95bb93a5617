"""Events, claims and Bayes factors: what an analyst wants to conclude, and whether it holds.

Start at `claims.Claim`: ``Claim.of(text)`` parses one, and ``evaluate(fit)`` gives its value.

- `claims`: a probability, a mean or a Bayes factor, compared with a threshold.
- `events`: the statement inside a claim, such as ``theta > 0.6``.
- `estimate`: a computed number with its Monte Carlo error.
- `bayes_factor`: Bayes factors, and their strength in words.
- `prior_mass`: a quantity's distribution before the data.
"""

from bayeskit.claims.bayes_factor import bayes_factor, evidence_in_words, from_even_odds, prior_odds
from bayeskit.claims.claims import AllOf, Claim, largest_deviation, mean_error, no_mean
from bayeskit.claims.estimate import CLOSE, TIE, Estimate
from bayeskit.claims.events import INDEPENDENCE, Event
from bayeskit.claims.prior_mass import prior_of
