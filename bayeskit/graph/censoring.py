"""Censoring limits for the rows that were not censored, so that replicates resemble the study.

A censored variable is often written with a limit only in its censored rows. The likelihood needs
no more, but in replicates the other rows would then run past the end of the study.
"""

import numpy as np
from pytensor.graph import FunctionGraph
from scipy import stats

from bayeskit.graph.distributions import is_random, kind
from bayeskit.graph.tensors import PyMCModel, evaluated, like
from bayeskit.numerics import Array, Mask


def complete_limits(model: PyMCModel) -> PyMCModel:
    """Give the uncensored rows limits too, in place. The likelihood stays as it was."""
    for rv in model.observed_RVs:
        if kind(rv) != "CensoredRV":
            continue
        distribution, *limits = rv.owner.inputs[:3]
        if is_random(*limits, model.rvs_to_values[rv]):
            continue
        values, lower, upper = evaluated(model.rvs_to_values[rv], *limits)
        for place, sign, limit in ((1, -1.0, lower), (2, 1.0, upper)):
            if limit.shape != values.shape:
                continue
            censored = limit == values
            if censored.any() and np.isinf(limit[~censored]).all():
                is_count = distribution.dtype.startswith("int")
                flipped = sign * values.ravel().astype(limit.dtype)
                drawn = sign * _upper_limits(flipped, censored.ravel(), is_count)
                new = like(limits[place - 1], drawn.reshape(values.shape))
                graph = FunctionGraph(outputs=[rv], clone=False)
                graph.change_node_input(rv.owner, place, new, import_missing=True)
    return model


def _upper_limits(values: Array, censored: Mask, is_count: bool) -> Array:
    """Draw each uncensored row's limit from those at or beyond its value.

    The limits' distribution is the Kaplan-Meier estimate, with censoring as the event. So if a
    study ended at one time, every row gets that time.
    """
    # An uncensored row was seen to end before any limit that it ties with.
    just_before = np.nextafter(values, -np.inf)
    sample = stats.CensoredData(uncensored=values[censored], right=just_before[~censored])
    curve = stats.ecdf(sample).sf
    # The seed is fixed, since the same data must always give the same model.
    levels = curve.evaluate(just_before) * np.random.default_rng(0).random(len(values))
    drawn = np.append(curve.quantiles, np.inf)[np.searchsorted(-curve.probabilities, -levels)]
    beyond = values + 1 if is_count else np.nextafter(values, np.inf)
    return np.where(censored, values, np.maximum(drawn, beyond))
