"""What a saved result keeps of a user's PyMC model: its description, but no code."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from bayeskit.errors import NotApplicableError
from bayeskit.factories.likelihood import Likelihood, Slots
from bayeskit.factories.model import Model
from bayeskit.factories.structure import Structure
from bayeskit.numerics import Interval


@dataclass(frozen=True, eq=False)
class StandIn(Likelihood):
    facts: Mapping[str, Any]  # its keys are part of the format of saved results
    factory, forecasts = "from_pymc", ()

    @staticmethod
    def of(model: Model) -> StandIn:
        own = model.likelihood
        moments = {name: model.moment_bounds(name) for name in own.derived_ranges}
        return StandIn(
            {
                "parameters": own.parameters,
                "derived_ranges": own.derived_ranges,
                "wholes": own.wholes,
                "group_scales": own.group_scales,
                "latent_names": own.latent_names,
                "sample_size": own.sample_size,
                "proper": own.proper,
                "observed": own.observed,
                "describe": own.describe(),
                "axes": own.axes,
                "observed_axes": {name: own.observed_axes(name) for name in own.observed},
                "groups": list(filter(own.is_group, [*own.parameters, *own.derived_ranges])),
                "decay": {name: own.decay(name, model.slots) for name in model.priors},
                "moments": {name: least for name, (least, _) in moments.items()},
                "most_moments": {name: most for name, (_, most) in moments.items()},
                "structure": own.structure,
            }
        )

    parameters = property(lambda self: self.facts["parameters"])
    derived_ranges = property(lambda self: self.facts["derived_ranges"])
    group_scales = property(lambda self: self.facts["group_scales"])
    wholes = property(lambda self: self.facts["wholes"])
    latent_names = property(lambda self: self.facts["latent_names"])
    sample_size = property(lambda self: self.facts["sample_size"])
    proper = property(lambda self: self.facts["proper"])
    axes = property(lambda self: self.facts["axes"])
    arguments = observed = property(lambda self: self.facts["observed"])
    structure = property(lambda self: self.facts.get("structure", Structure()))
    opaque = property(lambda self: True)

    def describe(self) -> str:
        return self.facts["describe"]

    def observed_axes(self, name: str) -> Mapping[str, Sequence[Any]]:
        return self.facts["observed_axes"][name]

    def is_group(self, name: str) -> bool:
        return name in self.facts["groups"]

    def decay(self, name: str, slots: Slots) -> Interval:
        return self.facts["decay"][name]

    def moment_bounds(
        self, name: str, slots: Slots, order: Callable[[str, float], float]
    ) -> Interval:
        """Format 1 kept only the least."""
        return self.facts["moments"][name], self.facts.get("most_moments", {}).get(name, math.inf)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotApplicableError(
            "A saved result holds the draws of a PyMC model, but not its code. To compute "
            "something new, call bk.from_pymc on the model again."
        )

    log_likelihood = observe = simulate = extended = adapted = scalable = start = _refuse
