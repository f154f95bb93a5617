"""The factories that study files and saved results may name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping

from bayeskit import factories
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories import regression
from bayeskit.model import Model

FACTORIES: dict[str, Callable[..., Model]] = {
    name: getattr(factories, name) for name in factories.__all__
}
# A regression is Bambi's model, and a saved result keeps it as it keeps any PyMC model.
MODELS: dict[str, Callable[..., Model]] = {**FACTORIES, "regression": regression}


def parameters_of(factory: object) -> Mapping[str, inspect.Parameter]:
    if not isinstance(factory, str) or factory not in MODELS:
        raise unknown_name("model", factory, MODELS)
    return inspect.signature(MODELS[factory], eval_str=True).parameters


def build(factory: str, data: Mapping[str, object], priors: Mapping[str, object]) -> Model:
    """Call a factory, with ``priors`` keyed by parameter as in `Model.with_priors`."""
    given, rest = arguments_for(factory, data, priors)
    return MODELS[factory](**given).with_priors(**rest)


def arguments_for(
    factory: str, data: Mapping[str, object], priors: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, object]]:
    """Return the factory's arguments, and the priors that are left for `Model.with_priors`."""
    accepted, given, rest = parameters_of(factory), dict(data), {}
    for name, prior in priors.items():
        argument = "prior" if name in ("theta", "rho") else name
        takes_prior = argument in accepted and accepted[argument].annotation is object
        # A pair among the data, such as validation counts, can have a prior as well.
        if not takes_prior or isinstance(given.get(argument), list | tuple):
            rest[name] = prior
        elif argument in given:
            raise InputError(f"{name} is given twice: with the data, and among the priors.")
        else:
            given[argument] = prior
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"The data for {factory} lack {name}.")
    return given, rest
