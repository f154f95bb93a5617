"""How far a prior can move before the conclusion does."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bayeskit.compare.result import Sensitivity
from bayeskit.formatting import counted, listed
from bayeskit.reporting import sweep_figures
from bayeskit.reporting.blocks import Picture, Section
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.sweep_axes import meaning, templates


def sweeps(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    for sweep in result.sweeps:
        how = "Every point is exact."
        if sweep.anchors:
            how = (
                f"Reweighted from {counted(sweep.anchors, 'NUTS fit')} (seed {sweep.seed}). Every "
                f"point has an ESS of {sweep.table['ess'].min():,.0f} or more, and a Pareto k of "
                f"at most {sweep.table['pareto_k'].max():.2f}."
            )
        if sweep_figures.shows_evidence(sweep):
            how += " The higher a prior's evidence, the better it predicted the data."
        picture = Picture(how, partial(sweep_figures.sweep, sweep, labels))
        varied = listed(map(labels.phrase, templates(sweep.on, sweep.template)))
        heading = f"How far can the prior on {varied} move?"
        axes = [f"{axis} is {said}" for axis in sweep.axes if (said := meaning(sweep, axis))]
        lead = sweep.in_words(labels) + f" Here {listed(axes)}." * bool(axes)
        yield Section(heading, lead, [picture], lead * sweep.flips)


def bounds(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if found := result.checks.get("bounds"):
        picture = Picture("The worst and best cases.", partial(sweep_figures.bounds, found, labels))
        # Only a share that the user chose is one that the reader is known to care about.
        flips = bool(result.bounds) and found.breakdown <= found.contamination < 1
        heading = "What if part of the prior is simply wrong?"
        lead = found.in_words(labels)
        yield Section(heading, lead, [picture], lead if flips else "")
