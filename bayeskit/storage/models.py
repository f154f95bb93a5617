"""What is stored of priors and models, and how they are made again.

A prebuilt model is stored as its factory's name and arguments. Any other is stored as `facts_of`
describes it, and those keys are part of the format.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayeskit.description import Source, Structure, Written
from bayeskit.errors import InputError
from bayeskit.expressions import Span, Tail
from bayeskit.model import (
    Belief,
    Definitions,
    Model,
    Observed,
    SavedModel,
    Slots,
    Variable,
    likelihood_tail_index,
)
from bayeskit.priors import JointPrior, Origin, Prior, prior, reads_back, with_origin
from bayeskit.registry import build
from bayeskit.variable import Axes


def make_prior(text: str, origin: Origin | None) -> Prior:
    return with_origin(prior(text), origin) if origin else prior(text)


def is_only_described(value: object) -> bool:
    return isinstance(value, JointPrior) and not reads_back(value)


def text_of(stated: Prior) -> str:
    if not reads_back(stated):
        raise InputError(
            f"The prior {stated!s:.80} has no text, so a result that holds it cannot be saved. "
            "Use a named family or a mixture: bk.Posterior.from_prior(prior).as_prior() fits one."
        )
    return str(stated)


def make_pymc_model(
    facts: Mapping[str, Any],
    priors: Slots,
    quantities: Definitions | None = None,
    beliefs: tuple[Belief, ...] = (),
) -> Model:
    model = model_of(facts, priors)
    return replace(model, definitions=quantities or {}, beliefs=beliefs)


def make_model(
    factory: str,
    data: Mapping[str, object],
    priors: Slots,
    quantities: Definitions | None = None,
    beliefs: tuple[Belief, ...] = (),
) -> Model:
    if factory == "meta_analysis" and "likelihood" not in data:
        # Up to 0.2.0, every row was a study with a normal likelihood, and empty cells gained 0.5.
        correction = {"correction": 0.5} if "events" in data else {}
        data = {**data, "likelihood": "normal", "independent": True, **correction}
    model = replace(build(factory, data, priors), definitions=quantities or {})
    return replace(model, beliefs=beliefs).with_priors() if beliefs else model


def is_pymc_model(value: object) -> bool:
    return isinstance(value, Model) and not value.is_prebuilt


def facts_of(model: Model) -> dict[str, Any]:
    likelihood, variables = model.likelihood, model.variables
    moments = {name: model.moment_bounds(name) for name in model.derived}
    observed = likelihood.observed
    return {
        "parameters": {name: variable.range for name, variable in model.parameters.items()},
        "derived_ranges": {name: variable.range for name, variable in model.derived.items()},
        "wholes": {
            name: variable.element_of for name, variable in variables.items() if variable.element_of
        },
        "group_scales": [name for name, variable in variables.items() if variable.group_scale],
        "groups": [name for name, variable in variables.items() if variable.group_level],
        "latent_names": model.latent,
        "proper": not any(variable.improper for variable in variables.values()),
        "axes": {
            n: _relabelled(variable.axes, _label_to_json)
            for n, variable in variables.items()
            if variable.axes
        },
        "observed": {name: data.values for name, data in observed.items()},
        "observed_axes": {
            n: _relabelled(data.axes, _label_to_json) for n, data in observed.items()
        },
        "sample_size": likelihood.sample_size,
        "describe": likelihood.describe(),
        "decay": {name: likelihood_tail_index(model, name) for name in model.scalar_priors},
        "moments": {name: least for name, (least, _) in moments.items()},
        "most_moments": {name: most for name, (_, most) in moments.items()},
        "spans": _spans(model),
        "structure": model.structure,
        "joint_priors": dict(model.joint_priors),
        "factory": model.factory,
        "written": list(likelihood.written) if likelihood.written else [{}, ""],
        "source": list(likelihood.source or ()),
        "computed": {
            name: (variable.range, variable.axes) for name, variable in model.names.computed.items()
        },
    }


def _spans(model: Model) -> dict[str, list[list[float]]]:
    return {
        name: list(map(list, model.likelihood.span(name, model.slots_by_array)))
        for name in model.derived
    }


def model_of(facts: Mapping[str, Any], priors: Slots) -> Model:
    # Format 1 named each element of a latent variable, as in u[A] or share__[0].
    latent = {name.partition("[")[0].removesuffix("__") for name in facts["latent_names"]}

    def variables(key: str) -> dict[str, Variable]:
        return {
            name: Variable(
                range=limits,
                axes=_relabelled(facts["axes"].get(name, {}), _label_from_json),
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
            name: Observed(values, _relabelled(facts["observed_axes"][name], _label_from_json))
            for name, values in facts["observed"].items()
        },
        sample_size=facts["sample_size"],
        description=facts["describe"],
        structure=facts.get("structure", Structure()),
        joint_priors=facts.get("joint_priors", {}),
        factory=facts.get("factory", "from_pymc"),
        computed={name: Variable(*fields) for name, fields in facts.get("computed", {}).items()},
        written=Written(*facts.get("written", ({}, ""))),
        source=Source(*facts["source"]) if facts.get("source") else None,
        tail_indices=facts["decay"],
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


def _label_to_json(label: object) -> Any:
    if isinstance(label, np.bool_ | np.integer | np.float64):
        return label.item()
    if isinstance(label, int | float | str) and type(label).__module__ == "builtins":
        return label
    with suppress(LookupError, ValueError):  # such as a time zone that has no name
        if (parts := _parts(label)) and str(_label_from_json(parts)) == str(label):
            return parts
    return str(label)


def _parts(label: object) -> list[Any] | None:
    import pandas as pd

    match label:
        case dt.datetime():
            return ["time", label.isoformat(), label.tzinfo and str(label.tzinfo)]
        case dt.date():
            return ["date", label.isoformat()]
        case np.datetime64():
            return ["datetime64", str(label)]
        case dt.timedelta():
            return ["duration", str(label)]
        case pd.Period():
            return ["period", label.ordinal, label.freqstr]
        case pd.Interval():
            return [
                "interval",
                _label_to_json(label.left),
                _label_to_json(label.right),
                label.closed,
            ]
    return None


def _label_from_json(stored: Any) -> object:
    import pandas as pd

    if not isinstance(stored, list):
        return stored
    makers: dict[str, Callable[..., object]] = {
        "time": lambda text, zone: pd.Timestamp(text, tz=zone),
        "date": dt.date.fromisoformat,
        "datetime64": np.datetime64,
        "duration": pd.Timedelta,
        "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
        "interval": lambda left, right, closed: pd.Interval(
            _label_from_json(left), _label_from_json(right), closed
        ),
    }
    return makers[stored[0]](*stored[1:])
