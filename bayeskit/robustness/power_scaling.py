"""How far the posterior moves when the prior, or the likelihood, is raised to a power."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.fitting import Fit, require_fit
from bayeskit.model import draws as at_draws
from bayeskit.model import element_names, require_no_point_mass, variable_names
from bayeskit.numerics import Array, normal_scores, quietly
from bayeskit.process import silenced
from bayeskit.robustness.reweight.pool import MAX_PARETO_K, Pool

if TYPE_CHECKING:
    import pandas as pd

THRESHOLD = 0.05
MAX_ELEMENTS = 200  # of one array; past it, they are left out
MIN_DRAWS = 100
_STEPS = (1e-2, 1e-3, 1e-4)  # from a power of 1; the first is the usual one
_BLIND = "this check cannot see its bounds"


def power_scale(fit: Fit) -> pd.DataFrame:
    """How sensitive each quantity is to the strength of the prior and of the data.

    The statistic is that of Kallioinen and others, as ArviZ computes it. Only top-level priors
    are scaled, so the answer does not depend on how a hierarchy is parameterised.

    Returns
    -------
    DataFrame
        Indexed by quantity. ``prior`` and ``likelihood`` count as sensitive from 0.05.
        ``pareto_k`` above 0.7 means that the reweighting cannot be trusted. ``diagnosis`` puts
        them in words. The elements of an array of more than 200 are left out.

    Examples
    --------
    >>> fit = bk.fit(bk.drug_testing(15, 100, "Beta(3.4, 23)"), method="exact", seed=1)
    >>> bk.power_scale(fit).loc["theta", "diagnosis"]
    'the prior and the data both matter'
    """
    import pandas as pd

    require_no_point_mass(require_fit(fit).model, "Power-scaling")
    if (count := fit.shape[0] * fit.shape[1]) < MIN_DRAWS:
        raise NotApplicableError(
            f"Power-scaling needs {MIN_DRAWS} draws or more; this fit has {count}."
        )
    if "power_scale" not in fit.memo:
        structure = fit.model.structure
        in_other_priors = structure.scope(
            *structure.priors_among(structure.potentials, "Power-scaling")
        )
        in_other_priors |= {
            name for belief in fit.model.factors for name in belief.expression.variables
        }
        log_priors, log_likelihood = _log_densities(fit)
        log_prior = np.sum([*log_priors.values()], 0)
        flat = {
            name for name, values in log_priors.items() if _is_constant(values)
        } - in_other_priors
        prior, likelihood = _Scaling.of(log_prior), _Scaling.of(log_likelihood)
        k, rows = max(prior.pareto_k, likelihood.pareto_k), {}
        for variable, name, draws in _quantities(fit):
            found = prior.sensitivity(draws), likelihood.sensitivity(draws)
            note = f"; its prior is flat, and {_BLIND}" if {variable, name} & flat else ""
            diagnosis = _diagnosis(*found, k) + note if prior.weights else f"flat prior: {_BLIND}"
            rows[name] = *found, k, diagnosis
        columns = ["prior", "likelihood", "pareto_k", "diagnosis"]
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="quantity"), columns)
        fit.memo["power_scale"] = table
    return fit.memo["power_scale"].copy()


@quietly
def _log_densities(fit: Fit) -> tuple[dict[str, Array], Array]:
    """Return the log density of each top-level prior, and of the data, at each draw."""
    model, points, draws = fit.model, fit.sample.points, fit.quantities.draws
    priors = {
        name: terms.reshape(*fit.shape, -1).sum(-1)
        for name, terms in at_draws.log_priors(model, points).items()
    }
    others = at_draws.other_prior_terms(model)
    priors |= zip(others, at_draws.log_terms(model, others, draws, summed=True), strict=True)
    return priors, at_draws.log_likelihood(model, points, draws)


def _is_constant(values: Array) -> bool:
    return bool(np.ptp(values) < 1e-9)


def _quantities(fit: Fit) -> Iterator[tuple[str, str, Array]]:
    for variable in variable_names(fit.model):
        if np.prod(fit.model.shape(variable)) > MAX_ELEMENTS:
            continue
        elements = (chains for block in fit.quantities.blocks(variable) for chains in block)
        light = fit.quantities.moments(variable) > 2
        for name, draws in zip(element_names(fit.model, variable), elements, strict=False):
            # In a tail too heavy for an sd, the farthest draw would set the statistic.
            yield variable, name, draws if light else normal_scores(draws)


@dataclass(frozen=True)
class _Scaling:
    """The weights that raise a density to a power a little below, and a little above, 1."""

    powers: tuple[float, ...] = ()
    weights: tuple[Array, ...] = ()  # none for a constant density
    pareto_k: float = 0.0

    @staticmethod
    def of(log_density: Array) -> _Scaling:
        if _is_constant(log_density):
            return _Scaling()
        centred = log_density - np.median(log_density)
        pool = Pool.of_one(centred.ravel(), centred.size, centred.size)
        for step in _STEPS:  # the statistic is a slope, so a smaller step measures the same thing
            k = pool.weigh(partial(np.outer, [-step, step])).pareto_k.max()
            if k <= MAX_PARETO_K and step * np.sqrt(np.mean(centred**2)) < 0.2:
                break
        powers = 1 - step, 1 + step
        return _Scaling(powers, tuple(_smoothed(centred, power) for power in powers), float(k))

    def sensitivity(self, draws: Array) -> float:
        from arviz_stats.base import array_stats

        if not self.weights or not np.ptp(draws):
            return 0.0
        return float(array_stats.power_scale_sense(draws, *self.weights, *self.powers))


@quietly
def _smoothed(log_density: Array, power: float) -> Array:
    """Return the Pareto-smoothed weights that raise a density to this power."""
    from arviz_stats.base import array_stats

    logs = (power - 1) * log_density
    # ArviZ warns of, or refuses, a level tail, which needs no smoothing.
    with suppress(ValueError), silenced():
        logs = array_stats.power_scale_lw(log_density, power, axis=(0, 1))
    return np.exp(logs - logs.max())


def _diagnosis(prior: float, likelihood: float, k: float) -> str:
    if k > MAX_PARETO_K:
        return "unreliable: a few draws carry the weights"
    if prior >= THRESHOLD:
        both = likelihood >= THRESHOLD
        return "the prior and the data both matter" if both else "the prior outweighs the data"
    return "the data outweigh the prior" if likelihood >= THRESHOLD else "sensitive to neither"
