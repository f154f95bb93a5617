"""Priors that the data cannot inform, such as a bias term's, and the width that tips a claim."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from bayeskit.claims.claims import Claim
from bayeskit.compare.candidates import VariedPrior, has_quantiles
from bayeskit.compare.comparison import Comparison
from bayeskit.compare.influence import margin
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import draws as at_draws
from bayeskit.model.parts import (
    Grouped,
    Separable,
)
from bayeskit.model.scales import SD_LEVELS
from bayeskit.numerics import Array, quietly
from bayeskit.robustness.alternatives import BASELINE, Alternative

_STEP = 1e-3  # of a finite difference, in posterior sds
_ROUNDING = 1e-4  # the share of a gradient that may be numerical error
_MOST_NUMBERS = 2e7  # in the table of slopes
_FACTORS, _REFINEMENTS = (2, 8, 32, 128), 2  # of the search for a tipping width


def assumptions_among(fit: Fit, priors: Sequence[VariedPrior]) -> list[VariedPrior]:
    """Return the priors that no amount of such data could inform.

    The posterior of each is about as wide as its prior, and the other unknowns can undo whatever it
    does to the likelihood. A prior that merely outweighs the data is no assumption.
    """
    model = fit.model
    if isinstance(model.likelihood, Separable | Grouped) or model.size < 2 or model.point_masses:
        return []
    if unmoved := [prior.name for prior in priors if _is_unmoved(prior)]:
        with suppress(InputError):
            confounded = _confounded(fit, unmoved)
            return [prior for prior in priors if prior.name in confounded]
    return []


def _is_unmoved(varied: VariedPrior) -> bool:
    """Return whether a prior could be an assumption, and its posterior is about as wide."""
    prior, is_exempt = varied.prior, varied.is_claimed or varied.is_historical or varied.is_group_sd
    if is_exempt or not (prior and has_quantiles(prior)):
        return False
    before, after = np.ptp(prior.quantile(SD_LEVELS)), varied.posterior[3] - varied.posterior[1]
    return bool(after.min() > before / 2)


def _confounded(fit: Fit, names: Collection[str]) -> list[str]:
    """Return those unknowns whose likelihood gradients lie in the span of the others'."""
    slopes = _likelihood_gradients(fit)
    if not slopes.keys() >= set(names):
        return []
    others = [slopes[name] for name in slopes if name not in names]
    basis = np.hstack([np.zeros((len(next(iter(slopes.values()))), 1)), *others])
    basis /= np.maximum(np.linalg.norm(basis, axis=0), 1e-300)

    def is_spanned(columns: Array) -> bool:
        residuals = columns - basis @ np.linalg.lstsq(basis, columns, rcond=_ROUNDING / 100)[0]
        return bool(
            (np.linalg.norm(residuals, axis=0) <= _ROUNDING * np.linalg.norm(columns, axis=0)).all()
        )

    return [name for name in names if is_spanned(slopes[name])]


@quietly
def _likelihood_gradients(fit: Fit) -> dict[str, Array]:
    """Return each unknown's effect on each term of the likelihood, a column for each element.

    The groups of a hierarchy count as data here, since they inform the unknowns above them.
    """
    model, draws = fit.model, fit.seedless.quantities.draws
    moved = [name for name in (*model.unknowns, *model.joint_priors) if name in draws]
    potentials = at_draws.likelihood_potentials(model)
    terms = [*model.likelihood.observed, *potentials]
    terms += [name for name in model.latent if name not in model.joint_priors]
    if not terms or model.size * model.likelihood.sample_size > _MOST_NUMBERS:
        return {}

    def slopes_at(index: int, name: str) -> Array:
        size = model.variable(name).size
        rows = {key: np.repeat(x[:1, index], 2 * size, 0) for key, x in draws.items()}
        steps = _STEP * np.diag(np.atleast_1d(draws[name].std((0, 1))))
        rows[name] = rows[name] + np.vstack([steps, -steps]).reshape(rows[name].shape)
        logs = np.hstack([x.reshape(2 * size, -1) for x in at_draws.log_terms(model, terms, rows)])
        return (logs[:size] - logs[size:]).T

    found = {name: slopes_at(0, name) for name in moved}
    # A term that sums over many observations shows what they tell apart only from draw to draw.
    count = sum(np.size(observed.values) for observed in model.likelihood.observed.values())
    if potentials or len(found[moved[0]]) < count:
        indices = np.linspace(0, fit.shape[1] - 1, min(model.size + 5, 50)).astype(int)
        found = {name: np.vstack([slopes_at(index, name) for index in indices]) for name in moved}
    return found if all(np.isfinite(slopes).all() for slopes in found.values()) else {}


def tipping_prior(comparison: Comparison, assumption: VariedPrior) -> str:
    """Return, as text, the assumption at the width that turns the claim; "" if none is found."""
    name = assumption.name
    fitted = {1: BASELINE, 0.5: f"{name}: tighter", 2: f"{name}: wider"}

    @cache
    def value_at(factor: float) -> float:
        estimate = comparison.estimates.get(fitted.get(factor, ""))
        if factor not in fitted:
            with suppress(InputError):
                model = comparison.model.with_priors(**{name: assumption.widened(factor)})
                comparison.run({name: Alternative(model, (name,))})
                estimate = comparison.estimates.get(name)
                comparison.forget(name)
        return estimate.value if estimate else math.nan

    factor = comparison.claim and _tipping_factor(comparison.claim, value_at)
    return str(assumption.widened(factor)) if factor else ""


def _tipping_factor(claim: Claim, value_at: Callable[[float], float]) -> float | None:
    """Return the factor on a prior's width at which the claim turns, if there is one in reach.

    ``value_at`` gives the claim's value for a factor, or NaN if no fit could be made.
    """
    holds = claim.met_by(value_at(1))

    def flips(factor: float) -> bool:
        return not np.isnan(value := value_at(factor)) and claim.met_by(value) != holds

    is_wider = flips(2) or (holds and not flips(0.5))
    near = 1.0
    for far in _FACTORS if is_wider else np.reciprocal(_FACTORS, dtype=float).tolist():
        if flips(far):
            break
        if np.isnan(value_at(near := far)):
            return None
    else:
        return None
    for step in range(_REFINEMENTS + 1):
        # Under a wide normal bias, a z-score is linear in the reciprocal of the width.
        first, second = (margin(claim, value_at(factor)) for factor in (near, far))
        share = first / (first - second) if first != second else 0.5
        factor = 1 / ((1 - share) / near + share / far)
        if step == _REFINEMENTS or np.isnan(value_at(factor)):
            break
        near, far = (near, factor) if flips(factor) else (factor, far)
    return factor
