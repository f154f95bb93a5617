"""Draws made under some priors, reweighted to others."""
