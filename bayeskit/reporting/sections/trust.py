"""Whether the computation can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bayeskit.compare.checks import FIT_ERRORS, PRIOR_ERRORS
from bayeskit.compare.result import Sensitivity
from bayeskit.formatting import counted
from bayeskit.reporting import check_figures, tables
from bayeskit.reporting.blocks import Block, Picture, Section
from bayeskit.reporting.check_figures import MOST_PANELS
from bayeskit.reporting.labels import Labels
from bayeskit.robustness.reweight.pareto import MAX_PARETO_K

_HEADING = "Can the numbers be trusted?"


def failed_checks(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    by_prior = result.priors.get(PRIOR_ERRORS, {})
    errors = [
        f"Under {labels.prior(name)}: {text}"
        for name, text in by_prior.items()
        if isinstance(text, str)
    ]
    errors += [result.checks[FIT_ERRORS]] if FIT_ERRORS in result.checks else []
    if errors:
        lead = "Some checks could not be computed, so this report is silent on what they test."
        yield Section("Checks that failed to run", lead, errors, lead)


def sampling(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if not any(fit.diagnostics.draws for fit in result.fits.values()):
        yield Section(_HEADING, "Every posterior was computed exactly, without sampling.")
        return
    fit, rows = result.baseline, tables.sampling(result, labels)
    lead = (
        "Every NUTS run passed its checks: R-hat at most 1.01, and bulk and tail effective "
        "sample sizes (ESS) of 1,000 or more."
    )
    blocks: list[Block] = [rows]
    if "Pareto k" in rows[0]:
        blocks.append(
            "A reweighted fit reuses the baseline's draws. It must pass the same checks, with a "
            f"Pareto k of at most {MAX_PARETO_K}."
        )
    if rows[0][-1] == "gap to exact":
        blocks.append(
            "Where there is an exact posterior, the numbers above come from it and NUTS agrees; "
            "the gap is in standard errors."
            if fit.exact_tables
            else "Any exact posterior agrees with its draws; the gap is in standard errors."
        )
    if mixing := fit.mixing:
        slowest = sorted(mixing, key=lambda name: min(mixing[name][1:]))
        first = [name for name in result.claimed if name in mixing][: MOST_PANELS // 2]
        shown = list(dict.fromkeys(first + slowest))[:MOST_PANELS]
        caption = (
            f"Rank plots of the baseline's {counted(fit.shape[0], 'chain')} of {fit.shape[1]:,} "
            "draws, one chain to a row. Chains that agree stay near the dashed lines."
        )
        blocks += [
            Picture(caption, partial(check_figures.ranks, fit, shown, labels)),
            tables.mixing(fit, slowest, labels),
            f"Of {len(mixing):,} quantities, these mix most slowly."
            * (len(mixing) > tables.MOST_QUANTITIES),
        ]
    yield Section(_HEADING, lead, blocks)
