"""A posterior and a claim along a range of priors.

Start at `analysis.sweep`.

- `grid` builds the model at each point.
- `routes` gives the rows, from a fit for each or from the pooled draws of a few `anchors`.
- `priors` evaluates many priors at once for the anchors' pool, and says where a mode could hide.
- `tipping` finds where the claim flips.
- `result` holds the table and words the finding.
"""
