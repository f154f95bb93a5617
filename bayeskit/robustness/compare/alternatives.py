"""The priors to compare with a model's own: those that the analyst names, or an automatic set."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np
from scipy.special import expit, logit

from bayeskit import priors
from bayeskit.claims.claims import Claim
from bayeskit.errors import InputError, located, unknown_name
from bayeskit.formatting import listed
from bayeskit.inference import Fit
from bayeskit.inference.quantities import element_names
from bayeskit.model import Model
from bayeskit.model.from_pymc import as_model, is_model
from bayeskit.model.protocols import HasStructure, Tractable
from bayeskit.numerics import POSITIVE, REAL, UNIT, Interval, quietly, within
from bayeskit.priors import Prior
from bayeskit.priors.base import spell
from bayeskit.priors.family import LOCATION, Family
from bayeskit.priors.protocols import explain, rescale
from bayeskit.robustness.compare.likelihoods import require_same_data
from bayeskit.robustness.reweight.change import same_likelihood

BASELINE = "baseline"
MAX_PRIORS = 1000

_SD_LEVELS = np.array([0.16, 0.5, 0.84])
_LEVELS = np.array([0.001, 0.02, *_SD_LEVELS, 0.98, 0.999])
_FARTHEST = math.log(10)  # a shift multiplies a scale or the odds by at most ten
_ON_DATA = "centred on the data"

type _Option = tuple[str, Callable[[], object], str]  # a name, the prior, and its reason


@dataclass(frozen=True)
class Alternative:
    model: Model
    changed: tuple[str, ...] = ()  # the parameters whose priors are not the baseline's
    why: str = ""
    other_likelihood: bool = False

    @property
    def priors(self) -> dict[str, Prior | float]:
        """Those that it changes; for the baseline, all."""
        slots = _slots(self.model)
        changed = {name: slots[name] for name in self.changed if name in slots}
        return changed or dict(self.model.priors)

    @property
    def text(self) -> str:
        model = self.model
        if self.changed and _slots(model).keys().isdisjoint(self.changed):  # Potentials
            return f"without {listed(self.changed)}"
        beliefs = [] if self.changed else [f"belief: {own}" for own in model.beliefs]
        priors = "; ".join([*starmap(_stated, self.priors.items()), *beliefs])
        return f"{model.likelihood.describe()} {priors}" if self.other_likelihood else priors


def _stated(name: str, slot: Prior | float) -> str:
    return (
        f"{name} ~ {explain(slot, name)}" if isinstance(slot, Prior) else f"{name} = {spell(slot)}"
    )


def named(model: Model, given: object) -> dict[str, Alternative]:
    if isinstance(given, list | tuple):
        given = {str(prior): prior for prior in given}
    if not isinstance(given, Mapping):
        raise InputError(
            f"priors={given!r:.60} must map names to priors, as in {{'Skeptical': 'Beta(2, 2)'}}."
        )
    if len(given) > MAX_PRIORS:
        raise InputError(f"{len(given):,} priors is past the limit of {MAX_PRIORS:,}. Use a sweep.")
    found = {}
    for name, prior in given.items():
        if not isinstance(name, str) or name.strip() in ("", BASELINE):
            raise InputError(
                f"{name!r} cannot name a prior. Use any text but {BASELINE!r}, the model's own."
            )
        with located(f"The prior {name!r}"):
            if is_model(prior):
                found[name] = _whole_model(model, as_model(prior))
                continue
            swaps = dict(prior) if isinstance(prior, Mapping) else {model.main: prior}
            other = model.with_priors(**{str(key): value for key, value in swaps.items()})
        before, after = _slots(model), _slots(other)
        # A prior can be set through another name, as that of Bambi's centred intercept is.
        names = (other.parameter_named(key) for key in swaps)
        # And an array's is set element by element where their ranges differ.
        keys = (
            key for own in names for key in after if own in (key, other.variable(key).element_of)
        )
        changed = [key for key in dict.fromkeys(keys) if after[key] != before.get(key)]
        changed += [key for key in swaps if key in before and key not in after]
        if any(other.parameter_named(key) not in {*before, *after} for key in swaps):
            # One name stands for several parameters, as sigma does for both arms' scales.
            changed += [k for k in other.slots if after[k] != before.get(k) and k not in changed]
        found[name] = Alternative(other, tuple(changed))
    return found


def _whole_model(baseline: Model, other: Model) -> Alternative:
    require_same_data(baseline, other)
    if not same_likelihood(baseline, other):
        return Alternative(other, other_likelihood=True)
    before, after = _slots(baseline), _slots(other)
    changed = [name for name, slot in after.items() if slot != before.get(name)]
    return Alternative(other, tuple(changed) if other.beliefs == baseline.beliefs else ())


def without_potentials(
    model: Model, claim: Claim | None, chosen: Mapping[str, Alternative]
) -> dict[str, Alternative]:
    """The model less each Potential that is a prior on what the verdict is about.

    No change of another prior lifts it, so it could otherwise decide the answer unseen.
    """
    if not isinstance(likelihood := model.likelihood, HasStructure):
        return {}
    structure = likelihood.structure
    quantities = claim.quantities if claim else []
    read = [model.holder(name) for own in quantities for name in model.names.sources(own)]
    if claim is None:
        relevant = structure.touching(structure.scopes)
    elif chosen:
        changed = (model.holder(name) for own in chosen.values() for name in own.changed)
        relevant = structure.touching([*read, *changed])
    else:
        relevant = list(dict.fromkeys(own for name in read for own in structure.bearing_on(name)))
    every = tuple(structure.priors_among(relevant, "The verdict"))
    return {
        f"{listed(names)}: dropped": Alternative(
            replace(model, likelihood=likelihood.without_potentials(names)),
            names,
            "The baseline without this part of its prior, which is a Potential.",
        )
        for names in dict.fromkeys([*((name,) for name in every), every])
        if names
    }


def _slots(model: Model) -> dict[str, Prior | float]:
    """With the hyperpriors."""
    return {**model.slots, **model.unknowns, **model.joint_priors}


def explained(alternatives: Mapping[str, Alternative], why: object) -> dict[str, Alternative]:
    if not isinstance(why, Mapping) or not all(isinstance(text, str) for text in why.values()):
        raise InputError(f"why={why!r:.60} must map each prior's name to its reason, as text.")
    for name in set(why) - set(alternatives):
        raise unknown_name("prior in why=", name, alternatives)
    return {name: replace(own, why=why.get(name, own.why)) for name, own in alternatives.items()}


@quietly
def automatic(
    fit: Fit, claim: Claim | None, usable: Callable[[Alternative], object]
) -> dict[str, Alternative]:
    """For each unknown in turn, leaving out repeats and any that ``usable`` refuses."""
    model, found = fit.model, {}
    for name, own in model.unknowns.items():
        if model.variable(name).group_level:
            continue
        seen = [own]
        for label, make, why in _options(fit, name, claim):
            with suppress(InputError):
                other = model.with_priors(**{name: make()})
                if not any(_alike(other.unknowns[name], earlier) for earlier in seen):
                    usable(alternative := Alternative(other, (name,), why))
                    seen.append(other.unknowns[name])
                    found[f"{name}: {label}"] = alternative
    for belief in model.beliefs:  # no change of another prior lifts one
        others = tuple(own for own in model.beliefs if own.quantity != belief.quantity)
        about = f"the belief about {belief.quantity}"
        with suppress(InputError):
            other = replace(model, beliefs=others).with_priors()
            usable(alternative := Alternative(other, (about,), f"The baseline without {about}."))
            found[f"{belief.quantity}: belief dropped"] = alternative
    return found


def _options(fit: Fit, name: str, claim: Claim | None) -> Iterator[_Option]:
    model = fit.model
    own, limits = model.unknowns[name], model.variable(name).range
    if name not in model.slots and own.support[0] >= 0:
        limits = POSITIVE
    if name in model.slots and (limits == UNIT or isinstance(model.likelihood, Tractable)):
        yield "flat", lambda: "flat", "Every value is equally plausible."
        yield "Jeffreys", lambda: "jeffreys", "The reference prior, the same on every scale."
    if own.hyperpriors:  # they are varied in their turn
        return
    if own.proper:
        if limits == REAL and np.isinf(own.support).sum() == 1:
            limits = own.support  # a one-sided prior states a constraint, not a spread
        options = list(_variations(own, limits, "The baseline"))
    else:
        own, options = _proper_substitute(fit, name, limits, claim)
    if model.variable(name).group_scale:
        options = [*_rivals(own.median()), *options]
    for label, make, why in options:
        yield label, lambda make=make: _fitted(make(), limits), why  # type: ignore[misc]


def _proper_substitute(
    fit: Fit, name: str, limits: Interval, claim: Claim | None
) -> tuple[Prior, list[_Option]]:
    """A weak proper prior to vary in place of an improper one, and its variations."""
    rows = fit.statistics(groups=False).loc[element_names(fit.model, name)]
    seen = float(rows["median"].mean())
    ends = claim.marks(fit.model, name) if claim else []
    neutral = [end for end in ends if limits[0] < end < limits[1]]
    centre = float(np.mean(neutral or seen))
    start: Prior
    # It reaches the data, so that no variation is in conflict with them.
    if limits == UNIT:
        start, placed = priors.Beta(1, 1), "flat"
    elif fit.model.variable(name).group_scale:
        start, placed = priors.HalfNormal(float(rows["upper"].max())), "scaled by the data"
    else:
        placed = "centred on the claim's threshold" if neutral else _ON_DATA
        if limits == POSITIVE:
            start = priors.LogNormal(math.log(centre), max(1, abs(math.log(seen / centre))))
        else:
            one_observation = rows["spread"].max() * max(fit.model.likelihood.sample_size, 1) ** 0.5
            start = priors.Normal(centre, max(one_observation, *abs(rows["median"] - centre)))
    start = _tidy(start)
    options = _variations(start, limits, f"{start}, a stand-in for the baseline {placed},")
    # Firmer priors around the data would only count the data twice.
    unfair = ("tighter", "heavy-tailed") if placed == _ON_DATA else ()
    return start, [option for option in options if option[0] not in unfair]


def _variations(start: Prior, limits: Interval, source: str) -> Iterator[_Option]:
    yield "vague", lambda: start.widen(4), f"{source} with four times the spread."
    yield "tighter", lambda: start.widen(0.5), f"{source} with half the spread."
    yield "lower", lambda: _shifted(start, limits, -1), f"{source} moved down by its own spread."
    yield "higher", lambda: _shifted(start, limits, 1), f"{source} moved up by its own spread."
    heavy = f"{source} with heavy tails, which give way if the data disagree."
    yield "heavy-tailed", lambda: _heavy_tailed(start, limits), heavy


def _rivals(median: float) -> Iterator[_Option]:
    why = "A usual prior for a spread between groups"
    half_normal = rescale(priors.HalfNormal(1), median / priors.HalfNormal(1).median())
    yield "half-normal", lambda: half_normal, f"{why}; it rules out large ones."
    yield "half-Cauchy", lambda: priors.HalfCauchy(median), f"{why}; it allows very large ones."
    yield "uniform", lambda: priors.Uniform(0, 20 * median), f"{why}; flat up to a far bound."
    unit = 100.0 ** math.trunc(math.log10(median))
    traditional = priors.OnVariance(priors.InverseGamma(0.001, 0.001 * unit))
    yield "inverse-gamma", lambda: traditional, f"{why} in older work; it favours tiny ones."


def _shifted(prior: Prior, limits: Interval, sign: int) -> Prior:
    """By half its central 68% interval: on the logit scale for a rate, the log for a scale."""
    marks = prior.quantile(_SD_LEVELS)
    if limits == UNIT:
        logits = np.clip(logit(marks[[0, 2]]), -30, 30)
        low, high = expit(logits + sign * min(np.ptp(logits) / 2, _FARTHEST))
        return priors.elicit(priors.Beta, cdf={low: 0.16, high: 0.84})
    if limits == POSITIVE:
        return rescale(prior, math.exp(sign * np.fmin(np.ptp(np.log(marks)) / 2, _FARTHEST)))
    step = np.ptp(marks) / 2
    if not isinstance(prior, Family) or prior.range != REAL:
        return priors.Normal(marks[1] + sign * step, step)
    values = zip(prior.parameters.values(), prior.roles, strict=True)
    return type(prior)(*(value + sign * step * (role == LOCATION) for value, role in values))


def _heavy_tailed(prior: Prior, limits: Interval) -> Prior:
    low, median, high = prior.quantile([0.25, 0.5, 0.75])
    if limits == UNIT:
        return priors.robustify(prior)
    if limits != POSITIVE:
        return priors.Cauchy(median, (high - low) / 2)
    tail = priors.HalfCauchy(median)
    return tail if prior.order(0.0) <= 1 else priors.robustify(prior, vague=tail)


def _fitted(given: object, limits: Interval) -> Prior:
    prior = _tidy(priors.prior(given))
    return prior if within(prior.support, limits) else priors.Truncated(prior, *limits)


def _tidy(prior: Prior) -> Prior:
    """With no more digits than it takes to keep the distribution."""
    parts = re.split(r"(\d[\d.]*(?:e[-+]?\d+)?)", str(prior))
    numbers = list(map(float, parts[1::2]))
    for digits in range(3, 17):
        parts[1::2] = [f"{number:.{digits}g}" for number in numbers]
        with suppress(InputError):
            if _alike(short := priors.prior("".join(parts)), prior):
                return short
    return prior


def _alike(first: Prior, second: Prior) -> bool:
    if not (first.proper and second.proper) or first.hyperpriors or second.hyperpriors:
        return first == second
    marks = second.quantile(_LEVELS)
    return bool(np.allclose(logit(first.cdf(marks)), logit(second.cdf(marks)), rtol=0, atol=0.03))
