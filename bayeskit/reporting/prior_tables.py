"""The tables of what the priors are, and of what they expect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bayeskit.decisions.predictive_checks import Replicated
from bayeskit.formatting import readable
from bayeskit.model import Model
from bayeskit.priors.protocols import explain
from bayeskit.reporting.blocks import Rows
from bayeskit.reporting.labels import Labels
from bayeskit.robustness.compare.alternatives import BASELINE
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.prior_predictive import Expected


def baseline(model: Model, labels: Labels) -> Rows:
    rows = [
        [labels[name].name, readable(explain(prior, name)), str(prior.origin or "")]
        for name, prior in model.priors.items()
    ]
    rows += [
        [labels[b.quantity].name, f"belief: {readable(str(b.prior))}", ""] for b in model.beliefs
    ]
    width = 3 if any(row[-1] for row in rows) else 2
    return (
        [row[:width] for row in [["parameter", "baseline prior", "reason"], *rows]] if rows else []
    )


def alternatives(result: Sensitivity, labels: Labels) -> Rows:
    rows = [["alternative", "prior", "reason"]]
    for name, own in result.alternatives.items():
        if name != BASELINE:
            reason = " ".join([own.why, *_origins(own.priors, labels)]).strip()
            rows.append([labels.prior(name), readable(own.text), reason or "None given."])
    return rows


def _origins(priors: Mapping[str, object], labels: Labels) -> list[str]:
    return [
        f"The prior on {labels.phrase(parameter)}: {origin}"
        for parameter, prior in priors.items()
        if (origin := getattr(prior, "origin", None))
    ]


def expected(checks: Sequence[Replicated]) -> Rows:
    rows = [
        [own.label, *Expected(own.observed, own.prior).texts]
        for own in checks
        if own.prior is not None
    ]
    return [["summary", *Expected.HEADINGS], *rows]
