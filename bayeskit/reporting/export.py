"""A result as plain lists, numbers and text."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit.model import Model
from bayeskit.reporting.focus import compares
from bayeskit.reporting.recipe import digest
from bayeskit.robustness.compare.borrowing import historical_priors
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.design.result import Design

_DIAGNOSTICS = "draws r_hat ess_bulk ess_tail divergences tree_depth disagreement pareto_k"
_OF_COMPARISONS = ("verdict", "sentence", "claim", "claims", "ranking", "skeptic", "cautions")
_DESIGN = "sentence quantity estimand sizes expected worst errors power"
_BOUNDS = "sentence on contamination value lower upper breakdown"
_SKEPTIC = "quantity threshold interval worth sd error"
_REPLICATED = "label observed tail adjusted_tail fitted unusual"
_SWEEP = (
    "sentence template on target method seed anchors "
    "flips tipping_points tipping_errors too_close table"
)


def exported(result: Sensitivity | Design) -> dict[str, Any]:
    """A number that is undefined or infinite becomes None."""
    if isinstance(result, Design):
        return _plain({"design": _design(result), "earlier_trials": _earlier_trials(result.model)})
    model, checks = result.baseline.model, dict(result.checks)
    if "bounds" in checks:
        checks["bounds"] = _fields(checks["bounds"], _BOUNDS)
    if replicated := checks.get("predictive_check"):
        checks["predictive_check"] = [_fields(each, _REPLICATED) for each in replicated]
    described = {"name": model.factory, "description": model.likelihood.describe()}
    content = {
        "verdict": result.verdict.value,
        "claim": result.claim and str(result.claim),
        "model": described | {"known": model.known, "data_digest": digest(model)},
        **_fields(result, "sentence cautions notes failures priors claims table ranking loo"),
        "skeptic": result.skeptic and _fields(result.skeptic, _SKEPTIC),
        "checks": checks,
        "sweeps": [_fields(sweep, _SWEEP) for sweep in result.sweeps],
        "diagnostics": {
            name: {"method": fit.method} | _fields(fit.diagnostics, _DIAGNOSTICS)
            for name, fit in result.fits.items()
        },
        **_fields(result, "seed software"),
    }
    content |= {"design": _design(result.design)} if result.design else {}
    content |= {"earlier_trials": trials} if (trials := _earlier_trials(model)) else {}
    if not compares(result):
        content = {key: own for key, own in content.items() if key not in _OF_COMPARISONS}
    return _plain(content)


def _design(design: Design) -> dict[str, Any]:
    priors = {name: own.text for name, own in design.alternatives.items()}
    return {"claim": str(design.claim), "priors": priors} | _fields(design, _DESIGN)


def _earlier_trials(model: Model) -> dict[str, Any]:
    return {
        name: {key: np.asarray(own).tolist() for key, own in prior.hierarchy.data.items()}
        for name, prior in historical_priors(model).items()
    }


def _fields(source: object, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def _plain(value: Any) -> Any:
    if isinstance(value, float):  # first, since a large table has little else
        return float(value) if math.isfinite(value) else None
    if hasattr(value, "columns"):
        return _plain(value.reset_index(drop=value.index.name is None).to_dict("records"))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.item()) if isinstance(value, np.generic) else value
