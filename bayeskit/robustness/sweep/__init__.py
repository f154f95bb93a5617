"""A posterior and a claim along a range of priors."""
