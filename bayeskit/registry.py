"""The factories that study files and saved results may name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping

from bayeskit import factories
from bayeskit.errors import InputError, unknown_name
from bayeskit.model import Model

FACTORIES: dict[str, Callable[..., Model]] = {
    name: getattr(factories, name) for name in factories.__all__
}


def parameters_of(factory: object) -> Mapping[str, inspect.Parameter]:
    if not isinstance(factory, str) or factory not in FACTORIES:
        raise unknown_name("model", factory, FACTORIES)
    return inspect.signature(FACTORIES[factory], eval_str=True).parameters


def build(factory: str, data: Mapping[str, object], priors: Mapping[str, object]) -> Model:
    """Call a factory, with ``priors`` keyed by parameter as in `Model.with_priors`."""
    accepted, given, rest = parameters_of(factory), dict(data), {}
    for name, prior in priors.items():
        argument = "prior" if name == "theta" else name
        # A pair among the data, such as validation counts, can have a prior as well.
        if argument in given and isinstance(given[argument], list | tuple):
            rest[name] = prior
        elif argument in given:
            raise InputError(f"{name} is given twice: with the data, and among the priors.")
        elif argument in accepted and accepted[argument].annotation is object:
            given[argument] = prior
        else:
            rest[name] = prior
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"The data for {factory} lack {name}.")
    return FACTORIES[factory](**given).with_priors(**rest)
