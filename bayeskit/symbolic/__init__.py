"""Turns densities written once, in NumPy, into PyTensor graphs."""
