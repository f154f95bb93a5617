"""An alternative to the baseline prior, and the reading of the ``priors`` argument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np

from bayeskit.claims import Claim
from bayeskit.errors import InputError, located, refuse_trace, unknown_name
from bayeskit.factories import as_model, is_model
from bayeskit.formatting import listed
from bayeskit.model import Model, argument_of, main_parameter
from bayeskit.priors import Prior, explain, number_or_prior, spell
from bayeskit.robustness.reweight.change import same_likelihood

BASELINE, TOGETHER = "baseline", "all weakened"
MAX_PRIORS = 1000


@dataclass(frozen=True)
class Alternative:
    """A model to compare with the baseline, and how it differs."""

    model: Model
    changed: tuple[str, ...] = ()  # the parameters whose priors are not the baseline's
    why: str = ""
    other_likelihood: bool = False
    stated: Mapping[str, Prior | float] = field(
        default_factory=dict
    )  # priors on derived quantities
    is_view: bool = False  # whether it is a skeptic's, an enthusiast's or a pessimist's

    @property
    def priors(self) -> dict[str, Prior | float]:
        """The priors that this alternative changes, or all of them for the baseline."""
        slots = _priors_and_constants(self.model) | self.model.settings
        changed = {name: slots[name] for name in self.changed if name in slots}
        return dict(self.stated) or changed or dict(self.model.priors)

    @property
    def text(self) -> str:
        if self.stated:
            return "; ".join(starmap(_prior_as_text, self.stated.items()))
        model = self.model
        slots = _priors_and_constants(model)
        arrays = {model.variable(name).element_of for name in slots} | model.settings.keys()
        dropped = [name for name in self.changed if name not in slots and name not in arrays]
        if dropped and len(dropped) == len(self.changed):  # Potentials or beliefs
            return f"without {listed(dropped)}"
        rest = [f"without {listed(dropped)}"] * bool(dropped)
        rest += [] if self.changed else [belief.listing for belief in model.beliefs]
        priors = "; ".join([*starmap(_prior_as_text, self.priors.items()), *rest])
        return f"{model.likelihood.describe()} {priors}" if self.other_likelihood else priors


def _prior_as_text(name: str, slot: Prior | float) -> str:
    return (
        f"{name} ~ {explain(slot, name)}" if isinstance(slot, Prior) else f"{name} = {spell(slot)}"
    )


def named(model: Model, given: object) -> dict[str, Alternative]:
    """Return an alternative for each prior that the user gave, by its name."""
    refuse_trace(given)
    if isinstance(given, list | tuple):
        given = _named_by_text(given)
    if not isinstance(given, Mapping):
        raise InputError(
            f"priors={given!r:.60} must map names to priors, as in {{'Skeptical': 'Beta(2, 2)'}}."
            + " A claim goes in claim=." * isinstance(given, str)
        )
    if len(given) > MAX_PRIORS:
        raise InputError(f"{len(given):,} priors is past the limit of {MAX_PRIORS:,}. Use a sweep.")
    alternatives = {}
    for name, prior in given.items():
        if not isinstance(name, str) or name.strip() in ("", BASELINE):
            raise InputError(
                f"{name!r} cannot name a prior. Use any text but {BASELINE!r}, the model's own."
            )
        with located(f"The prior {name!r}"):
            if is_model(prior):
                alternatives[name] = _whole_model(model, as_model(prior))
                continue
            swaps = dict(prior) if isinstance(prior, Mapping) else {main_parameter(model): prior}
            other = model.with_priors(**{str(key): value for key, value in swaps.items()})
        before, after = _priors_and_constants(model), _priors_and_constants(other)
        # A prior can be set through another name, as that of Bambi's centred intercept is.
        names = (other.likelihood.parameter_named(key) for key in swaps)
        # And an array's is set element by element where their ranges differ.
        keys = (
            key
            for parameter in names
            for key in after
            if parameter in (key, other.variable(key).element_of)
        )
        changed = [key for key in dict.fromkeys(keys) if after[key] != before.get(key)]
        changed += [key for key in swaps if key in before and key not in after]
        if any(other.likelihood.parameter_named(key) not in {*before, *after} for key in swaps):
            # One name stands for several parameters, as sigma does for both arms' scales.
            changed += [k for k in other.slots if after[k] != before.get(k) and k not in changed]
        stated = {}
        if derived := list(filter(model.is_derived, swaps)):
            stated = {key: number_or_prior(key, value) for key, value in swaps.items()}
            changed = [key for key in changed if key in swaps]
            changed += [argument_of(model, key) for key in derived]
        alternatives[name] = Alternative(other, tuple(dict.fromkeys(changed)), stated=stated)
    return alternatives


def _named_by_text(priors: Sequence[object]) -> dict[str, object]:
    """Name each prior of a list by its text, and number those that print alike but may differ."""
    found: dict[str, object] = {}
    for place, prior in enumerate(priors, start=1):
        name, is_its_text = str(prior), isinstance(prior, str | Prior)
        if not (is_its_text or isinstance(prior, Mapping) or is_model(prior)):
            with suppress(InputError):  # PyMC's and SciPy's distributions hide their parameters
                name = str(number_or_prior("prior", prior))
        found[name if is_its_text or name not in found else f"{name} ({place})"] = prior
    return found


def _whole_model(baseline: Model, other: Model) -> Alternative:
    """Return another model of the same data as an alternative to the baseline."""
    require_same_data(baseline, other)
    if not same_likelihood(baseline, other):
        return Alternative(other, other_likelihood=True)
    before, after = _priors_and_constants(baseline), _priors_and_constants(other)
    changed = [name for name, slot in after.items() if slot != before.get(name)]
    return Alternative(other, tuple(changed) if other.beliefs == baseline.beliefs else ())


def without_potentials(
    model: Model, claim: Claim | None, chosen: Mapping[str, Alternative]
) -> dict[str, Alternative]:
    """Return an alternative without each Potential that acts as a prior on the result.

    Changing the other priors leaves a Potential in place, so it could otherwise decide the verdict
    unnoticed. If there are several, the last alternative drops them all.
    """
    likelihood, structure = model.likelihood, model.structure
    quantities = claim.quantities if claim else []
    sources = [
        model.holder(name) for quantity in quantities for name in model.names.sources(quantity)
    ]
    if claim is None:
        relevant = structure.touching(structure.scopes)
    elif chosen:
        changed = (model.holder(name) for other in chosen.values() for name in other.changed)
        relevant = structure.touching([*sources, *changed])
    else:
        relevant = list(
            dict.fromkeys(potential for name in sources for potential in structure.bearing_on(name))
        )
    potentials = tuple(structure.priors_among(relevant, "The verdict"))
    return {
        f"{listed(names)}: dropped": Alternative(
            replace(model, likelihood=likelihood.without_potentials(names)),
            names,
            "The baseline without this part of its prior, which is a Potential.",
        )
        for names in dict.fromkeys([*((name,) for name in potentials), potentials])
        if names
    }


def _priors_and_constants(model: Model) -> dict[str, Prior | float]:
    """Return the prior or the known value of every parameter and hyperparameter."""
    return {**model.slots, **model.unknowns, **model.joint_priors}


def explained(alternatives: Mapping[str, Alternative], why: object) -> dict[str, Alternative]:
    """Return the alternatives with the reasons that the user gave in ``why``."""
    if not isinstance(why, Mapping) or not all(isinstance(text, str) for text in why.values()):
        raise InputError(f"why={why!r:.60} must map each prior's name to its reason, as text.")
    for name in set(why) - set(alternatives):
        raise unknown_name("prior in why=", name, alternatives)
    return {
        name: replace(other, why=why.get(name, other.why)) for name, other in alternatives.items()
    }


def require_same_data(baseline: Model, other: Model) -> None:
    """Refuse a model with other observations. Their names, and the predictors, may differ."""
    ours, theirs = (
        [np.ravel(data.values) for data in model.likelihood.observed.values()]
        for model in (baseline, other)
    )
    same = np.array_equal(np.concatenate([[], *ours]), np.concatenate([[], *theirs]))
    if all(model.is_prebuilt for model in (baseline, other)):
        first, second = baseline.likelihood.data, other.likelihood.data  # such as the trials
        same = same and all(np.array_equal(first[n], second[n]) for n in first.keys() & second)
    if not same:
        raise InputError(
            "This model has other data than the baseline, so the two cannot be compared. Give it "
            f"the same observations, in the same order and units. {other.likelihood.describe()}"
        )
