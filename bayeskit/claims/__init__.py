"""Events, claims and Bayes factors."""
