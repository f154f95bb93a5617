"""The factories that study files and saved results may name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping

from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.binomial import coin_bias, patty_tasting
from bayeskit.factories.cauchy_location import cauchy_location
from bayeskit.factories.drug_testing import drug_testing
from bayeskit.factories.hierarchical_beta_binomial import hierarchical_beta_binomial
from bayeskit.factories.hierarchical_binomial import hierarchical_binomial
from bayeskit.factories.hierarchical_normal import hierarchical_normal
from bayeskit.factories.model import Model
from bayeskit.factories.normal_normal import normal_normal
from bayeskit.factories.poisson_rate import poisson_rate
from bayeskit.factories.two_proportions import two_proportions

FACTORIES: dict[str, Callable[..., Model]] = {
    factory.__name__: factory
    for factory in (
        coin_bias,
        patty_tasting,
        drug_testing,
        normal_normal,
        cauchy_location,
        poisson_rate,
        two_proportions,
        hierarchical_normal,
        hierarchical_binomial,
        hierarchical_beta_binomial,
    )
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
        if argument in given:
            raise InputError(f"{name} is given twice: with the data, and among the priors.")
        if argument in accepted and accepted[argument].annotation is object:
            given[argument] = prior
        else:
            rest[name] = prior
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"The data for {factory} lack {name}.")
    return FACTORIES[factory](**given).with_priors(**rest)
