"""What is stored of a model that no factory can rebuild. The keys are part of the format."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from bayeskit.expressions.spans import Span, Tail
from bayeskit.model import Model
from bayeskit.model.likelihood import Slots
from bayeskit.model.protocols import HasSpans, WrittenOut
from bayeskit.model.saved import SavedModel
from bayeskit.storage import labels
from bayeskit.structure import Structure, Written
from bayeskit.variable import Axes, Observed, Variable


def facts_of(model: Model) -> dict[str, Any]:
    likelihood, variables = model.likelihood, model.variables
    moments = {name: model.moment_bounds(name) for name in likelihood.derived}
    observed = likelihood.observed
    return {
        "parameters": {name: variable.range for name, variable in likelihood.parameters.items()},
        "derived_ranges": {name: variable.range for name, variable in likelihood.derived.items()},
        "wholes": {
            name: variable.element_of for name, variable in variables.items() if variable.element_of
        },
        "group_scales": [name for name, variable in variables.items() if variable.group_scale],
        "groups": [name for name, variable in variables.items() if variable.group_level],
        "latent_names": model.latent,
        "proper": not any(variable.improper for variable in variables.values()),
        "axes": {
            n: _relabelled(variable.axes, labels.describe)
            for n, variable in variables.items()
            if variable.axes
        },
        "observed": {name: data.values for name, data in observed.items()},
        "observed_axes": {
            n: _relabelled(data.axes, labels.describe) for n, data in observed.items()
        },
        "sample_size": likelihood.sample_size,
        "describe": likelihood.describe(),
        "decay": {name: model.decay(name) for name in model.scalar_priors},
        "moments": {name: least for name, (least, _) in moments.items()},
        "most_moments": {name: most for name, (_, most) in moments.items()},
        "spans": _spans(model),
        "structure": model.structure,
        "joint_priors": dict(model.joint_priors),
        "factory": model.factory,
        "written": list(likelihood.written) if isinstance(likelihood, WrittenOut) else [{}, ""],
        "computed": {
            name: (variable.range, variable.axes) for name, variable in model.names.computed.items()
        },
    }


def _spans(model: Model) -> dict[str, list[list[float]]]:
    if not isinstance(likelihood := model.likelihood, HasSpans):
        return {}
    return {
        name: list(map(list, likelihood.span(name, model.slots)))
        for name in model.likelihood.derived
    }


def model_of(facts: Mapping[str, Any], priors: Slots) -> Model:
    # Format 1 named each element of a latent variable, as in u[A] or share__[0].
    latent = {name.partition("[")[0].removesuffix("__") for name in facts["latent_names"]}

    def variables(key: str) -> dict[str, Variable]:
        return {
            name: Variable(
                range=limits,
                axes=_relabelled(facts["axes"].get(name, {}), labels.restore),
                group_level=name in facts["groups"],
                group_scale=name in facts["group_scales"],
                element_of=facts["wholes"].get(name, ""),
                latent=key == "derived_ranges" and name in latent,
                improper=name in latent and not facts["proper"],
            )
            for name, limits in facts[key].items()
        }

    most = facts.get("most_moments", {})  # format 1 kept only the least
    saved = SavedModel(
        parameters=variables("parameters"),
        derived=variables("derived_ranges"),
        observed={
            name: Observed(values, _relabelled(facts["observed_axes"][name], labels.restore))
            for name, values in facts["observed"].items()
        },
        sample_size=facts["sample_size"],
        description=facts["describe"],
        structure=facts.get("structure", Structure()),
        joint_priors=facts.get("joint_priors", {}),
        factory=facts.get("factory", "from_pymc"),
        computed={name: Variable(*fields) for name, fields in facts.get("computed", {}).items()},
        written=Written(*facts.get("written", ({}, ""))),
        decays=facts["decay"],
        spans={
            n: Span(Tail(*low), Tail(*high)) for n, (low, high) in facts.get("spans", {}).items()
        },
        moments={
            name: (least, most.get(name, math.inf)) for name, least in facts["moments"].items()
        },
    )
    return Model(saved, priors)


def _relabelled(axes: Axes, convert: Callable[[Any], Any]) -> Axes:
    return {dim: list(map(convert, coordinates)) for dim, coordinates in axes.items()}
