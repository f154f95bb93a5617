"""Priors that are scaled by the noise of one observation, which only their model knows."""

from __future__ import annotations

from bayeskit.model.likelihood import Likelihood, Slots
from bayeskit.model.protocols import HasModeHints, Predicting, PredictingByArm
from bayeskit.priors.protocols import Derived


def scaled_to_noise(likelihood: Likelihood, slots: Slots) -> Slots:
    return {
        name: slot.for_noise(_noise(likelihood, slots, name)) if isinstance(slot, Derived) else slot
        for name, slot in slots.items()
    }


def _noise(likelihood: Likelihood, slots: Slots, name: str) -> float | None:
    """The sd of one measurement of this mean. The data's own stands in for an unknown one."""
    if not (isinstance(likelihood, Predicting) and isinstance(likelihood, HasModeHints)):
        return None
    # A lone estimate, with no scale beside it, does not say how many observations it rests on.
    if name not in likelihood.forecasts or (len(slots) == 1 and likelihood.sample_size == 1):
        return None
    values = {}
    for other, slot in slots.items():
        if other not in likelihood.forecasts:
            if not len(guesses := [slot] if isinstance(slot, float) else likelihood.hints(other)):
                return None
            values[other] = float(guesses[0])
    one = likelihood.experiment(values, 1)
    if isinstance(likelihood, PredictingByArm):
        one = likelihood.arm_experiment(name, values, 1)
    return float(one.sampling(0.0).std()) if one and not one.whole else None
