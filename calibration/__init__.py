"""Slow checks of the sampler, run with ``python -m calibration``."""
