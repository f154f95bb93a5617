"""A model under several priors, and the verdict."""
