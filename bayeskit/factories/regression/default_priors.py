"""Default priors that cover the data, where Bambi's do not.

Bambi scales its priors to the response only in the gaussian and t families, and as if the link
were the identity. It ignores an offset, and without an intercept it leaves every prior at 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import bambi
import numpy as np
from bambi.priors import PriorScaler
from scipy.special import logsumexp

from bayeskit.errors import InputError
from bayeskit.factories.regression.families import (
    FAMILIES,
    BambiModel,
    Component,
    Term,
    link_of,
    parent_of,
    response_of,
)
from bayeskit.numerics import Array

_WIDTH = 2.5  # Bambi's priors have this sd, in units of the linear predictor
_FAR = 3.0  # sds from its centre, past which a prior misses a value
_HARMLESS_PULL = 0.25  # posterior sds, by which a prior that misses may move the estimate
_CHANCE_LINKS = ("logit", "probit", "cloglog")


@dataclass(frozen=True)
class _Level:
    """The typical value of a linear predictor, less its offset, and the unit of a large change."""

    centre: float
    unit: float = 1.0


class _Scaler(PriorScaler):  # type: ignore[misc]
    """Applies Bambi's rules for default priors on the scale of the linear predictor."""

    def __init__(self, model: BambiModel, level: _Level) -> None:
        super().__init__(model)
        self.response_mean, self.response_std = level.centre, level.unit

    def get_slope_sigma(self, x: Array) -> float:
        """Give a finite sd to a column that is constant, as that of an empty cell is."""
        return _WIDTH * (self.response_std / (np.std(x) or 1.0))


def cover_data(model: BambiModel, weights: Array) -> None:
    """Set the default priors of a model that is not built yet. Those that were given stay."""
    family, parent = FAMILIES[model.family.name], parent_of(model)
    level, is_location_model = _level(model, weights), _is_location_model(model)
    is_far = abs(level.centre) > _FAR * _WIDTH * _relative_width(model) or level.unit > _WIDTH
    needs_rescaling = bool(
        is_location_model or is_far or parent.offset_terms or not parent.intercept_term
    )
    _Scaler(model, level if needs_rescaling else _Level(0.0)).scale()

    if family.ordered:
        if _is_default(prior := model.parameters["threshold"].prior):
            sd = np.hypot(1, _WIDTH * _relative_width(model) * _distance_from_zero(parent))
            prior.update(mu=prior.args["mu"] - level.centre, sigma=sd)
    elif needs_rescaling:
        _recentre_priors(parent, level, _relative_width(model))

    spread = level.unit if is_location_model else float(np.std(response_of(model)))
    if is_location_model and _baseline(parent) is None:  # the residuals may have to hold the mean
        spread = np.hypot(spread, level.centre)
    for name, power in family.scales.items():
        component, typical = model.parameters[name], spread**power
        if name in model.marginal_parameters:
            if _is_default(component.prior):
                component.prior = bambi.Prior("HalfStudentT", nu=4, sigma=typical)
        elif abs(np.log(typical)) > _FAR or component.offset_terms:
            _recentre_priors(component, _Level(np.log(typical) - _offset(component).mean()), 1.0)


def require_cover(model: BambiModel, weights: Array) -> None:
    """Refuse a model whose default priors miss the data by enough to move the estimates."""
    family, parent = FAMILIES.get(model.family.name), parent_of(model)
    if family is None or (family.levels and not family.ordered) or parent.hsgp_terms:
        return
    level, baseline = _level(model, weights), _baseline(parent)
    missed = []
    if family.ordered:
        reach = np.hypot(level.centre, _distance_from_zero(parent))
        if reach > _FAR and _is_default(model.parameters["threshold"].prior) and model.auto_scale:
            missed.append("threshold")
    else:
        # A count's Fisher information is about its expected number of events.
        events = max(float(weights @ response_of(model)), 1) / weights.sum()
        information = events if family.whole else 1.0
        for term in _default_terms(parent):
            if (prior := _spread_prior(term)) is None or baseline not in (None, term):
                continue
            columns, sd = _columns(term), np.ravel(prior.args["sigma"])
            squares = weights @ np.square(columns)
            needed = level.centre * (weights @ columns) / squares
            score = abs(needed - np.ravel(prior.args.get("mu", 0))) / sd
            noise = level.unit
            if baseline is None and _is_location_model(model):
                # What the slopes miss of the mean is noise too.
                unfitted = np.square(level.centre - columns @ needed)
                noise = np.sqrt(noise**2 + np.average(unfitted, weights=weights))
            pull = score * noise / np.sqrt(squares * information) / sd
            # Without an intercept the other columns are not centred, and their slopes add to it.
            drift = level.unit * _relative_width(model) * _distance_from_zero(parent) / sd
            drifts = term.kind != "intercept" and term is baseline and (drift > _FAR).any()
            is_undefined = np.isnan(sd).any()  # Bambi scales it to truncation's limits too
            if drifts or is_undefined or ((score > _FAR) & (pull > _HARMLESS_PULL)).any():
                missed.append(term.name)
    if missed:
        raise InputError(
            f"Bambi's default prior for {missed[0]} lies far from the data, and would distort the "
            "fit. Give the bambi.Model a prior for it, or use bk.regression, whose defaults allow "
            "for the link, an offset, truncation and a missing intercept."
        )


def _recentre_priors(component: Component, level: _Level, slope: float) -> None:
    """Centre the baseline term's prior on the level. With no such term, widen every term's."""
    baseline = _baseline(component)
    for term in _default_terms(component):
        if (prior := _spread_prior(term)) is None:
            continue
        sd = prior.args["sigma"]
        if baseline is None:
            prior.update(sigma=sd * np.hypot(1, level.centre / level.unit))
        elif term is baseline:
            if term.kind != "intercept":
                drift = _WIDTH * slope * level.unit * _distance_from_zero(component)
                sd = np.hypot(np.maximum(sd, 1.5 * level.unit), drift)
            prior.update(mu=np.full_like(sd, level.centre), sigma=sd)


def _level(model: BambiModel, weights: Array) -> _Level:
    """Estimate the linear predictor's typical value from the response.

    A rate is weighted, since in a table of counts the rare outcome has a row just as the common one
    does.
    """
    family, link = FAMILIES[model.family.name], link_of(model)
    offset = _offset(parent_of(model))
    if family.levels or family.mean is None:
        return _Level(-offset.mean())
    y = response_of(model)
    if family.on_log_scale:
        offset, weights, y = offset[y > 0], weights[y > 0], np.log(y[y > 0])
    total = weights @ np.abs(y) or 0.5
    trials = model.response_term.data[:, 1] if family.trials else np.ones(len(y))
    if link.name in _CHANCE_LINKS:
        chance = np.clip([(weights @ y + 0.5) / (weights @ trials + 1)], 0, 1)
        return _Level(link.link(chance).item() - offset.mean())
    if link.name == "log":
        return _Level(np.log(total) - logsumexp(offset, b=weights))
    if link.name == "identity":
        rest = y / np.maximum(trials, 1) - offset
        return _Level(rest.mean(), 1.0 if family.on_log_scale else rest.std() or 1.0)
    centre = link.link(np.array([y.mean() or total / len(y)])).item()  # an inverse, or its square
    return _Level(centre - offset.mean(), abs(centre))


def _is_location_model(model: BambiModel) -> bool:
    """Whether the response is the linear predictor plus noise, so that both have its units."""
    return bool(FAMILIES[model.family.name].scales) and link_of(model).name == "identity"


def _relative_width(model: BambiModel) -> float:
    """Return the share of its usual width that Bambi gives a prior, which is less for a chance."""
    is_binomial = model.family.name in ("bernoulli", "binomial")
    return 0.6 if is_binomial and link_of(model).name in ("logit", "probit") else 1.0


def _offset(component: Component) -> Array:
    rows = np.zeros(len(component.spec.response_term.data))
    return sum((term.data for term in component.offset_terms.values()), rows)


def _baseline(component: Component) -> Term | None:
    """Return the intercept, or a term whose columns add up to one in its place."""
    terms = component.common_terms.values()
    summing_to_one = (term for term in terms if np.allclose(_columns(term).sum(1), 1))
    return component.intercept_term or next(summing_to_one, None)


def _distance_from_zero(component: Component) -> float:
    """Return how far the predictors' means are from 0, each in units of its sd."""
    others = set(component.common_terms.values()) - {_baseline(component)}
    columns = [x for term in others for x in _columns(term).T if np.ptp(x)]
    return float(np.linalg.norm(sorted(x.mean() / x.std() for x in columns)))


def _columns(term: Term) -> Array:
    values = np.asarray(getattr(term, "predictor", term.data), float)
    return values.reshape(len(values), -1)


def _default_terms(component: Component) -> list[Term]:
    return [term for term in component.terms.values() if _is_default(term.prior)]


def _is_default(prior: object) -> bool:
    return isinstance(prior, bambi.Prior) and prior.auto_scale


def _spread_prior(term: Term) -> Any:
    """Return the prior whose ``sigma`` sets a term's size: the term's, or its group sd's."""
    inner = term.prior.args.get("sigma")
    prior = inner if isinstance(inner, bambi.Prior) else term.prior
    return prior if "sigma" in prior.args else None
