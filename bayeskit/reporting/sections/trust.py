"""Whether the computation can be trusted, and how to repeat it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from bayeskit.compare import FIT_ERRORS, PRIOR_ERRORS, Labels, Sensitivity
from bayeskit.fitting import Fit
from bayeskit.formatting import Table, counted, listed
from bayeskit.reporting.document import Block, Code, Picture, Section
from bayeskit.reporting.figures import diagnostics
from bayeskit.reporting.figures.diagnostics import MOST_PANELS
from bayeskit.reporting.focus import MOST_QUANTITIES, is_comparison
from bayeskit.reporting.recipe import digest, program, to_supply
from bayeskit.robustness import MAX_PARETO_K
from bayeskit.sampling import Diagnostics

_HEADING = "Can the numbers be trusted?"
_SAMPLING = (
    *("prior", "method", "draws", "R-hat", "ESS"),
    *("divergences", "tree depth", "Pareto k", "gap to exact"),
)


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
    fit, table = result.baseline, _sampling_table(result, labels)
    runs = [other.diagnostics for other in result.fits.values() if other.method == "nuts"]
    least = min((run.least_ess for run in runs), default=fit.diagnostics.least_ess)
    lead = (
        f"Every {fit.diagnostics.sampler} run passed its checks: R-hat at most 1.01, and bulk "
        f"and tail effective sample sizes (ESS) of {least:,.0f} or more."
    )
    blocks: list[Block] = [table]
    if "Pareto k" in table.header:
        blocks.append(
            "A reweighted fit reuses the baseline's draws. Its weights must have a Pareto k of at "
            f"most {MAX_PARETO_K}, and may lower its ESS."
        )
    if "gap to exact" in table.header:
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
            Picture(caption, partial(diagnostics.ranks, fit, shown, labels)),
            _mixing_table(fit, slowest, labels),
            f"Of {len(mixing):,} quantities, these mix most slowly."
            * (len(mixing) > MOST_QUANTITIES),
        ]
    yield Section(_HEADING, lead, blocks)


def _sampling_table(result: Sensitivity, labels: Labels) -> Table:
    """Return each fit's sampler diagnostics, without the columns that are empty."""
    rows = [
        {"prior": labels.prior(name)} | _sampling_cells(fit.diagnostics)
        for name, fit in result.fits.items()
    ]
    cells = [[row.get(column, "") for column in _SAMPLING] for row in rows]
    return Table(_SAMPLING, cells).without_blanks()


def _sampling_cells(found: Diagnostics) -> dict[str, str]:
    if not found.draws:
        return {"method": "exact"}
    cells = {
        "draws": f"{found.draws:,}",
        "R-hat": f"{found.r_hat:.3f}",
        "ESS": f"{min(found.ess_bulk, found.ess_tail):,.0f}",
    }
    if found.disagreement is not None:
        cells["gap to exact"] = f"{found.disagreement:.1f}"
    if found.pareto_k is not None:
        return cells | {"method": "reweighted", "Pareto k": f"{found.pareto_k:z.2f}"}
    return cells | {
        "method": found.sampler,
        "divergences": f"{found.divergences:,}",
        "tree depth": str(found.tree_depth),
    }


def _mixing_table(fit: Fit, slowest: Sequence[str], labels: Labels) -> Table:
    kept = set(slowest[:MOST_QUANTITIES])
    rows = [
        [
            labels[name].name,
            f"{chains.r_hat:.3f}",
            f"{chains.ess_bulk:,.0f}",
            f"{chains.ess_tail:,.0f}",
        ]
        for name, chains in fit.mixing.items()
        if name in kept
    ]
    return Table(["quantity, under the baseline", "R-hat", "bulk ESS", "tail ESS"], rows)


def recipe(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if study := result.study:
        how, code = "Give this study file to the command bayeskit report.", Code(study, "toml")
        how += " Put each data file that it names beside it." * bool(re.search(r"\bfile = ", study))
        how += " Fill in the values that are not shown." * ("not shown here" in study)
    else:
        code = Code(program(result), "python")
        needed = to_supply(code.text)
        how = "Run this program." + f" You must supply {listed(needed)}." * bool(needed)
    if result.baseline.diagnostics.from_trace:
        how = f"This result comes from an existing trace. {how}"
    if result.findings.stopped_by:
        how += " It was stopped early, so a full run tries more priors."
    software = ", ".join(f"{name} {version}" for name, version in result.software.items())
    blocks: list[Block] = [
        code,
        "A report on the same data has this same SHA-256 digest of them:",
        Code(digest(result.baseline.model)),
        f"Software{'' if is_comparison(result) else ' that wrote this report'}: {software}.",
    ]
    yield Section("Reproducing this report", f"{how} Seed {result.seed}.", blocks)
