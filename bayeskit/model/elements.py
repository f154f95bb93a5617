"""Priors on single elements of an array parameter, which then count as parameters themselves."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from bayeskit.errors import InputError, located
from bayeskit.priors import PerElement, Prior, asks_for_jeffreys, prior
from bayeskit.variable import Variable, element_labels

type Parameters = Mapping[str, Variable]


def element_arrays(parameters: Parameters) -> dict[str, str]:
    """Map the label of each element of an array parameter to the array's name."""
    arrays = {name: variable.axes for name, variable in parameters.items() if variable.axes}
    return {label: name for name, axes in arrays.items() for label in element_labels(name, axes)}


def split_arrays(parameters: Parameters, named: Collection[str]) -> dict[str, list[str]]:
    """Return the element labels of each array whose elements are named in its place."""
    return {
        name: element_labels(name, variable.axes)
        for name, variable in parameters.items()
        if variable.axes and name not in named and any(key.startswith(f"{name}[") for key in named)
    }


def with_arrays_split(parameters: Parameters, named: Collection[str]) -> Parameters:
    """Return the parameters, with each of the `split_arrays` replaced by its elements."""
    split, found = split_arrays(parameters, named), dict[str, Variable]()
    for name, variable in parameters.items():
        if name in split:
            found |= dict.fromkeys(split[name], replace(variable, axes={}, element_of=name))
        else:
            found[name] = variable
    return found


def by_array(
    parameters: Parameters, slots: Mapping[str, Prior | float]
) -> Mapping[str, Prior | float]:
    """Return one prior for each array: the heaviest-tailed of its elements', to be cautious."""

    def moments(slot: Prior | float) -> float:
        return slot.moments if isinstance(slot, Prior) else np.inf

    found = dict(slots)
    for array, labels in split_arrays(parameters, slots).items():
        found[array] = min(reversed([found.pop(label) for label in labels]), key=moments)
    return found


def by_element(parameters: Parameters, given: Mapping[str, object]) -> Mapping[str, object]:
    """Return the priors so that each array has either one, or one for every element.

    Where an array and its elements are both given priors, the later entry wins.
    """
    arrays, named = element_arrays(parameters), dict[str, object]()
    for name, source in given.items():
        labels = [label for label, array in arrays.items() if array == arrays.get(name, name)]
        if name in arrays and arrays[name] in named:
            named |= dict.fromkeys(labels, named.pop(arrays[name]))
        elif name not in arrays:
            named = {
                key: entry for key, entry in named.items() if key not in labels and key != name
            }
            if labels and (each := _per_element(name, source, parameters[name].shape)):
                named |= zip(labels, each, strict=True)
                continue
        named[name] = source
    for array, labels in split_arrays(parameters, named).items():
        for label in labels:
            if label not in named:  # as when new data bring a new element
                raise InputError(
                    f"The elements of {array} each have a prior, but {label} has none. Give "
                    f"{array} one prior for all, and set single elements afterwards."
                )
    return named


def _per_element(name: str, source: object, shape: tuple[int, ...]) -> list[Prior]:
    """Return the prior of each element if ``source`` lists them, and else an empty list."""
    if isinstance(source, float | int) or asks_for_jeffreys(source):
        return []
    with located(f"The prior for {name}"):
        parsed = prior(source)
        return parsed.over(shape) if isinstance(parsed, PerElement) else []
