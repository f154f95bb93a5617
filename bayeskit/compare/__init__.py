"""Fitting a model under several priors, and giving the verdict.

From the call to the verdict, read these files in order:

1. `analysis` has `sensitivity`, which takes the steps below.
2. `comparison` has `Comparison`, the growing set of fits. It fits each prior that it is given, by
   reweighting where that is safe, and adds draws to close calls.
3. `choosing` gives it the priors that bayeskit chooses:

   - `effects` finds the quantities that the claim is about, and which side of each favours it.
   - `views` fits each effect's skeptic, enthusiast and pessimist, whom `stances` defines. Unless
     the user gave a plausible size, `effect_likelihood` reads their scale from the data.
   - `scan` varies the width of the prior that a Bayes factor tests.
   - `automatic` varies all other priors. `influence` says which of them matter, `candidates`
     builds their alternatives, and `weakening` widens one until the data take over.
   - `requirements` leaves out any prior that would rescue a claim of which one part fails alone.

4. `verdict` has `Compared`, the finished set of fits, which it reduces to one word. Without a
   claim, that word rests on how far the estimates move, which `movement` measures.
5. `result` has `Sensitivity`, which the user gets: a `Compared` with all that can be asked of it.

Nothing else bears on the verdict. These are computed when the user asks for them:

===============  ==========================================================================
`printing`       The sentences, and the tables as text
`paragraph`      The methods and the finding, for a paper
`labels`         Quantities, claims and priors in the reader's words
`tables`         The tables as DataFrames
`skeptic`        The mildest skeptic who rejects the claim
`prior_map`      The claim under every normal prior on its effect
`checks`         Power-scaling, conflict, bounds and predictive checks
`leave_one_out`  A meta-analysis without each study, and the scores of rival likelihoods
===============  ==========================================================================

`segments` repeats the whole analysis for each part of a DataFrame.

A new kind of automatic prior is a method of `candidates.VariedPrior`, called from `automatic`.
"""

from bayeskit.compare.analysis import sensitivity
from bayeskit.compare.checks import FIT_ERRORS, PRIOR_ERRORS, prior_chance
from bayeskit.compare.effect_likelihood import CONTRADICTED
from bayeskit.compare.effects import Effect, Stated
from bayeskit.compare.labels import (
    CENTRAL,
    NO_LABELS,
    Labels,
    centre_and_span,
    labelled_priors,
    normal_centre,
    normal_span,
    role_of_axis,
    swept_priors,
)
from bayeskit.compare.leave_one_out import NO_ANSWER, clearly_better
from bayeskit.compare.movement import shared_quantities
from bayeskit.compare.printing import scale_of_views, what_is_established
from bayeskit.compare.result import Sensitivity
from bayeskit.compare.scan import Scan
from bayeskit.compare.skeptic import Skeptic
from bayeskit.compare.stances import View, views_of
from bayeskit.compare.verdict import Findings, Verdict, most_telling, outcome
