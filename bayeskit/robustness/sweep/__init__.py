"""A posterior and a claim along a range of priors.

Start at `analysis.sweep`. `grid` builds the model at each point. `routes` gives the rows, exactly
or from the pooled draws of a few `anchors`. `tipping` finds where the claim flips, and `result`
holds the table and words the finding.
"""
