"""Adding the views and the automatic priors to a comparison, and what they reveal."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from types import MappingProxyType

from bayeskit.claims.claims import Claim
from bayeskit.compare.automatic import vary_other_priors
from bayeskit.compare.comparison import Comparison, Fitted, Fitter
from bayeskit.compare.effects import Effect, Stated, effects_of
from bayeskit.compare.influence import influential_priors, relevant_priors
from bayeskit.compare.scan import Scan, Scanner
from bayeskit.compare.views import try_views
from bayeskit.errors import InferenceError, InputError, located
from bayeskit.fitting import Fit
from bayeskit.formatting import listed
from bayeskit.model.scales import argument_of
from bayeskit.robustness.alternatives import BASELINE, Alternative, without_potentials


@dataclass(frozen=True)
class Findings:
    """What a comparison learnt besides its fits."""

    automatic: bool = False  # whether bayeskit chose the alternatives
    scans: tuple[Scan, ...] = ()
    gaps: Mapping[str, str] = field(default_factory=dict)  # why a prior could not be varied
    untested: tuple[str, ...] = ()  # priors that influence the claim, but that no named one changes
    other_models: tuple[str, ...] = ()  # the alternatives that have another likelihood
    effects: tuple[Effect, ...] = ()  # the claim's quantities; empty in files from 0.2.0
    stated: Stated = field(default_factory=Stated)
    # Each prior that the data cannot inform, with the one at which the claim tips, if any.
    assumptions: Mapping[str, str] = field(default_factory=dict)


def add_alternatives(
    comparison: Comparison,
    automatic: bool,
    stated: Stated,
    earlier: Mapping[str, Fit] = MappingProxyType({}),
) -> Findings:
    """Fit the three views and, if ``automatic``, the other alternatives, and return the findings.

    The fits are added to ``comparison``. A view that is among the ``earlier`` fits is reused.
    """
    claim, model = comparison.fitter.claim, comparison.source.model
    effects = effects_of(comparison.baseline, claim, stated)
    effects, gaps = try_views(comparison, effects, automatic, earlier)
    scans, untested, assumptions = [], tuple[str, ...](), dict[str, str]()
    if automatic:
        for part in (part for part in claim.parts if part.is_bayes_factor) if claim else ():
            scanner = Scanner(comparison.source, part)
            comparison.run(
                {n: other for n, other in scanner.alternatives() if comparison.accepts(other)}
            )
            if scanner.scan:
                scans.append(scanner.scan)
            else:
                gaps[scanner.quantity] = "the Bayes factor could not be computed at other scales"
        viewed = {argument_of(model, effect.quantity) for effect in effects if effect.distance}
        unvaried, assumptions = vary_other_priors(comparison, viewed)
        gaps |= unvaried
    elif claim:
        untested = _untested(comparison, claim)
    models = tuple(
        name for name, tried in comparison.alternatives.items() if tried.other_likelihood
    )
    return Findings(
        automatic, tuple(scans), gaps, untested, models, tuple(effects), stated, assumptions
    )


def resumed(
    alternatives: Mapping[str, Alternative],
    fits: Mapping[str, Fit],
    failures: Mapping[str, str],
    claim: Claim,
    earlier: Findings,
) -> Comparison:
    """Return a finished comparison's fits, evaluated for another claim.

    The views are dropped, and so are automatic priors that do not suit the new claim.
    """
    baseline = fits[BASELINE]
    model, method = baseline.model, "exact" if baseline.method == "exact" else "nuts"
    comparison = Comparison(Fitter(claim, method, baseline.seed, baseline.shape[1]), baseline)
    for name, other in alternatives.items():
        optional = earlier.automatic and name != BASELINE
        adds_belief = len(other.model.beliefs) > len(model.beliefs) and not other.stated
        if other.is_view or (optional and (adds_belief or not comparison.accepts(other))):
            continue
        if name in failures:
            comparison.record(name, other, InferenceError(failures[name]))
            continue
        with located(f"The prior {name!r}") if name != BASELINE else nullcontext():
            claim.check(other.model)
            other.model.require_reach(other.changed, claim.quantities)
        comparison.record(name, other, Fitted(fits[name], claim.evaluate(fits[name], exactly=True)))
    compared = {other.changed for other in alternatives.values()}
    for other in without_potentials(
        model, claim, {} if earlier.automatic else alternatives
    ).values():
        if other.changed not in compared:
            raise InputError(
                f"{claim} may rest on the Potential {listed(other.changed)}, which these fits all "
                "keep. Run bk.sensitivity with this claim."
            )
    return comparison


def _untested(comparison: Comparison, claim: Claim) -> tuple[str, ...]:
    """Return the priors that influence the claim, but that no alternative changes."""
    model, changed = comparison.source.model, set[str]()
    for other in comparison.alternatives.values():
        changed.update(
            name if name in model.unknowns else model.holder(name) for name in other.changed
        )
        if other.other_likelihood:
            changed.update(n for n, p in model.priors.items() if other.model.priors.get(n) != p)
    # An element stands for its array, and a prior for those nested in it.
    changed.update([name.partition("[")[0] for name in changed if name not in model.unknowns])
    unchanged = [
        name for name in relevant_priors(model, claim) if not {name, model.holder(name)} & changed
    ]
    return tuple(influential_priors(comparison.baseline, claim, unchanged))
