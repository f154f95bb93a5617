"""Variances or confidence limits in place of standard errors."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories import errors_from_limits
from bayeskit.model import Model
from bayeskit.numerics import quietly
from bayeskit.registry import build, parameters_of

_SPREADS = ("se", "variance", "interval")
_RATIOS = ("OR", "RR", "HR")


def extra_keys(accepted: Collection[str]) -> list[str]:
    """Return the keys that [data] may have in place of the factory's ``se``."""
    return ["variance", "interval", "level"] if "se" in accepted else []


def build_model(factory: str, data: Mapping[str, Any], priors: Mapping[str, object]) -> Model:
    """Return the factory's model, from data that may state their errors in any of these ways."""
    accepted = parameters_of(factory)
    data = _with_errors(accepted, data)
    if unused := data.keys() - accepted.keys():
        key = min(unused)
        raise InputError(f'{key} needs a file with a row for each person, and outcome = "column".')
    return build(factory, data, priors)


def _with_errors(accepted: Collection[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the data with ``se`` in place of a variance or an interval that the factory lacks."""
    data = dict(given)
    if not data.keys() & set(extra_keys(accepted)) - set(accepted):
        return data
    if len(data.keys() & _SPREADS) != 1 or ("level" in data and "interval" not in data):
        raise InputError("Give one of se, variance and interval. Only an interval has a level.")
    if "variance" in data:
        errors = np.sqrt(arguments.positives("variance", variance := data.pop("variance")))
        return data | {"se": errors if np.ndim(variance) else errors[0]}
    limits, y = data.pop("interval"), arguments.vector("y", data.get("y"))
    if not isinstance(limits, list | tuple) or len(limits) != 2:
        raise InputError('interval takes two columns or lists, as in ["lower", "upper"].')
    lower, upper = (arguments.vector(f"interval[{end}]", limit) for end, limit in enumerate(limits))
    arguments.paired(y=y, lower=lower, upper=upper)
    way_out = 'a measure such as "OR", with model = "meta_analysis",'
    errors = errors_from_limits(y, lower, upper, data.pop("level", 0.95), False, way_out)
    return data | {"se": errors}


def are_given(columns: Mapping[str, object]) -> bool:
    """Return whether there is a column of estimates, and a column or a pair for their errors."""
    return isinstance(columns.get("y"), str) and any(
        isinstance(columns.get(key), list if key == "interval" else str) for key in _SPREADS
    )


@quietly
def estimates(
    columns: Mapping[str, Any], inline: Mapping[str, Any], numbers: pd.DataFrame
) -> pd.DataFrame:
    """Return the estimates and their standard errors, unchecked, and as logs if they are ratios.

    The reader uses them to look for a row that pools the others.
    """
    y = numbers[[columns["y"]]]
    if "interval" not in columns:
        power, key = (1, "se") if "se" in columns else (0.5, "variance")
        return y.assign(**{" error": numbers[columns[key]] ** power})
    limits = numbers[columns["interval"]]
    if str(inline.get("measure")).upper() in _RATIOS:
        y, limits = np.log(y), np.log(limits)
    score = ndtri(0.5 + arguments.probability("level", inline.get("level", 0.95)) / 2)
    return y.assign(**{" error": (limits.iloc[:, 1] - limits.iloc[:, 0]) / (2 * score)})
