"""A result as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.compare import CENTRAL, Sensitivity, View
from bayeskit.model import Model
from bayeskit.planning import Design, historical_priors
from bayeskit.reporting.focus import is_comparison, may_be_printed
from bayeskit.reporting.recipe import digest

if TYPE_CHECKING:
    import pandas as pd

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=np.generic.item)
_DIAGNOSTICS = "draws r_hat ess_bulk ess_tail divergences tree_depth disagreement pareto_k"
_OF_COMPARISONS = (
    *("verdict", "sentence", "claim", "claims", "ranking", "skeptic", "cautions"),
    *("plausible", "null", "views", "shortlist", "map"),
)
_DESIGN = "sentence quantity estimand sizes expected worst errors power"
_BOUNDS = "sentence on contamination value lower upper breakdown"
_SKEPTIC = "quantity threshold interval worth sd error contradicted replaces"
_MAP = "template on target method marks"
_MAP_COLUMNS = ["centre", "prior_sd", "value", "mcse", "holds", "contradicted"]
_REPLICATED = "label observed tail adjusted_tail fitted unusual"
_SWEEP = (
    "sentence template on target method seed anchors "
    "flips tipping_points tipping_errors too_close table"
)


def exported(result: Sensitivity | Design) -> dict[str, Any]:
    """Return every number of a result, under the keys of the JSON report."""
    if isinstance(result, Design):
        return {"design": _design(result), "earlier_trials": _earlier_trials(result.model)}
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
        **result.findings.stated._asdict(),
        "views": {name: _view(view) for name, view in result.views.items()},
        "shortlist": result.shortlist,
        "skeptic": result.quoted_skeptic and _fields(result.quoted_skeptic, _SKEPTIC),
        "map": result.map and _fields(result.map, _MAP) | {"table": result.map.table[_MAP_COLUMNS]},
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
    if not is_comparison(result):
        content = {key: entry for key, entry in content.items() if key not in _OF_COMPARISONS}
    return content


def _view(view: View) -> dict[str, Any]:
    effect = view.effect
    return {
        "quantity": effect.quantity,
        "centre": effect.value(view.centre),
        "interval": [effect.value(view.centre + z * view.sd) for z in CENTRAL],
        "sd": view.sd,
        "scale": effect.scale.link.format(effect.quantity),
        "scaled_by_data": effect.is_scaled_by_data,
    }


def _design(design: Design) -> dict[str, Any]:
    priors = {name: alternative.text for name, alternative in design.alternatives.items()}
    return {"claim": str(design.claim), "priors": priors} | _fields(design, _DESIGN)


def _earlier_trials(model: Model) -> dict[str, Any]:
    """Return the data behind each historical prior, with None for a column that is withheld."""
    return {
        name: {
            column: np.asarray(values).tolist() if may_be_printed(values) else None
            for column, values in prior.hierarchy.data.items()
        }
        for name, prior in historical_priors(model).items()
    }


def _fields(source: object, names: str) -> dict[str, Any]:
    """Return the attributes that ``names`` lists, separated by spaces."""
    return {name: getattr(source, name) for name in names.split()}


def as_json(value: Any, margin: str = "\n") -> str:
    """Return JSON with a line for each row of a table, and null for a NaN or an infinity."""
    inner = f"{margin} "
    if isinstance(value, Mapping):
        ends, items = (
            "{}",
            [f"{_encoded(str(k))}: {as_json(member, inner)}" for k, member in value.items()],
        )
    elif isinstance(value, list | tuple):
        ends, items = "[]", [as_json(member, inner) for member in value]
    elif hasattr(value, "columns"):
        ends, items = "[]", _rows(value.reset_index(drop=value.index.name is None))
    else:
        return _encoded(value)
    return f"{ends[0]}{inner}{f',{inner}'.join(items)}{margin}{ends[1]}" if items else ends


def _encoded(value: object) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return _ENCODER.encode(None if isinstance(value, float) and not math.isfinite(value) else value)


def _rows(table: pd.DataFrame) -> list[str]:
    missing = table.isna() | table.isin([math.inf, -math.inf])
    names, rows = list(table), table.astype(object).mask(missing, None).to_numpy().tolist()
    return [_ENCODER.encode(dict(zip(names, row, strict=True))) for row in rows]
