"""Choosing the alternative priors when the user names none.

This module decides which priors to vary, so that a fit is made only where it could change the
verdict. `options` supplies the priors to try, and `views` those for the claim's effects. The rules
are under "Automatic alternatives" in docs/methods.md.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

from bayeskit.claims.claims import Claim
from bayeskit.compare.assumptions import assumptions_among, tipping_factor
from bayeskit.compare.candidates import Option, Options, alike, historical_variations, prior_of
from bayeskit.compare.comparison import Comparison
from bayeskit.compare.influence import (
    influential_priors,
    is_near_threshold,
    moves,
    relevant_priors,
)
from bayeskit.compare.verdict import most_telling
from bayeskit.compare.weakening import Width
from bayeskit.errors import InferenceError, InputError
from bayeskit.model import Model
from bayeskit.model.beliefs import Belief
from bayeskit.model.expanded import unexpanded
from bayeskit.model.lookup import locate
from bayeskit.model.protocols import HasStructure, Separable, SeparableArray
from bayeskit.model.replacing import with_beliefs, without_beliefs_about
from bayeskit.model.scales import argument_of
from bayeskit.numerics import UNIT, quietly
from bayeskit.planning.historical import historical_priors
from bayeskit.robustness.alternatives import BASELINE, Alternative, without_potentials
from bayeskit.robustness.conflict import prior_conflict

TOGETHER = "all weakened"
_FEW_PRIORS = 3  # up to this many priors are each weakened alone, influential or not
_CONFLICT_P_VALUE = 0.05
_EXCHANGEABLE = "LogitNormal(Normal(0, 10), HalfNormal(0.5))"

type Proposer = Callable[[Options], Iterable[Option]]


@dataclass(frozen=True, eq=False)
class AutomaticPriors:
    """Fits the automatic alternatives, and adds them to a comparison."""

    comparison: Comparison
    effects: Collection[str] = ()  # the quantities whose priors the views replace

    @property
    def model(self) -> Model:
        return self.comparison.source.model

    @property
    def claim(self) -> Claim | None:
        return self.comparison.fitter.claim

    @quietly
    def run(self) -> dict[str, str]:
        """Fit the alternatives. Return the priors that could not be varied, each with why."""
        self.comparison.run(
            self._without_each_belief | dict(self._borrowing()) | dict(self._exchangeable())
        )
        ordinary = [name for name in self.options if name not in self._assumptions]
        stripped = self._without_beliefs_and_potentials()
        if len(self._by_array(ordinary)) + len(stripped.changed) > 1:
            self._weaken(ordinary, stripped)
        # The data may bound each of two parameters that trade off, but not when both are vague.
        unbounded = [name for name in ordinary if self._widths[name].is_capped]
        if trade_off := len(self._by_array(unbounded)) > 1:
            self._widths.update({name: self._first_width(name) for name in unbounded})
        for array, names in self._by_array(self._priors_on(self.effects)).items():
            if array not in historical_priors(self.model):
                # This comes before the other priors, since `_influential` reads its fit.
                self._weaken(names, Alternative(self.model), array)
        is_few = len(self._by_array(ordinary)) <= _FEW_PRIORS
        weaken_each = is_few or trade_off or self._together_matters()
        for array, names in self._by_array(self.options).items():
            if set(names) <= set(self._assumptions):
                self._vary(array, names, Options.rescaled)
            elif array not in historical_priors(self.model):
                self._vary_alone(array, names, weaken_each)
        self._repeat_with_effects_weakened()
        return dict(self._gaps())

    # The priors, and what kind each is.

    @cached_property
    def options(self) -> dict[str, Options]:
        """The alternatives on offer for each prior that can affect the claim."""
        events = self.claim.comparisons(self.model) if self.claim else []
        ends = [(self._variable(event.quantity), end) for event in events for end in event.ends]
        return {
            name: Options(self.comparison.source, name, [end for of, end in ends if of == name])
            for name in relevant_priors(self.model, self.claim)
        }

    def _variable(self, quantity: str) -> str:
        return quantity if quantity in self.model.known else locate(self.model, quantity)[0]

    def _array(self, name: str) -> str:
        return self.model.variable(name).element_of or name

    def _by_array(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Group the elements of an array, which are varied as one prior."""
        arrays: dict[str, list[str]] = {}
        for name in names:
            arrays.setdefault(self._array(name), []).append(name)
        return arrays

    def _priors_on(self, quantities: Iterable[str]) -> list[str]:
        """Return the priors that are on these very quantities, or on an array that holds one."""
        unknown = (quantity for quantity in quantities if quantity not in self.model.known)
        arguments = (argument_of(self.model, q) for q in unknown)
        arrays = {self._array(self._variable(argument)) for argument in arguments}
        return [name for name in self.options if self._array(self.model.holder(name)) in arrays]

    @cached_property
    def _on_claimed_quantities(self) -> list[str]:
        events = self.claim.comparisons(self.model) if self.claim else []
        return self._priors_on([*self.effects, *(event.quantity for event in events)])

    @cached_property
    def _in_bayes_factor(self) -> set[str]:
        """The parameters that a Bayes factor tests, whose priors `scan` varies instead."""
        parts = self.claim.parts if self.claim else ()
        return {self._variable(part.event.quantity) for part in parts if part.is_bayes_factor}

    @cached_property
    def _assumptions(self) -> list[str]:
        """The priors that the data cannot inform, which are rescaled and never made vague."""
        exempt = {*self._on_claimed_quantities, *historical_priors(self.model)}
        others = {name: option for name, option in self.options.items() if name not in exempt}
        return assumptions_among(self.comparison.source, others)

    @cached_property
    def _influential(self) -> list[str]:
        """The priors that move the claim, under the baseline or a weaker prior on the effect.

        An informative prior on the effect can mask the influence of the others.
        """
        comparison, on_effects = (
            self.comparison,
            {*self._priors_on(self.effects), *self._beliefs_on_effects},
        )
        others = ((comparison.alternatives[label], fit) for label, fit in comparison.fits.items())
        weaker = [
            fit
            for other, fit in others
            if other.changed and set(other.changed) <= on_effects and not other.is_view
        ]
        with suppress(InputError):  # a model from a file may not have its priors' densities
            found = influential_priors(comparison.source, self.claim, self.options)
            if self._beliefs_on_effects or on_effects.intersection(found):
                found += [
                    n for fit in weaker for n in influential_priors(fit, self.claim, self.options)
                ]
            return found
        return list(self.options)

    @cached_property
    def _beliefs_on_effects(self) -> list[str]:
        """The names of the baseline's beliefs about the effects."""
        kept = without_beliefs_about(self.model, self.effects).beliefs
        return [_belief_name(belief) for belief in self.model.beliefs if belief not in kept]

    # One prior at a time.

    def _vary_alone(self, array: str, names: list[str], weaken_each: bool) -> None:
        """Fit the alternatives that suit one parameter's prior, or one array's."""
        first = self.options[names[0]]
        is_influential = any(name in self._influential for name in names)
        matters = weaken_each or is_influential or names[0] in self._on_claimed_quantities
        if matters:
            self._weaken(names, Alternative(self.model), array)
        if matters or first.limits == UNIT:  # a flat prior's influence near 0 or 1 goes undetected
            self._vary(array, names, Options.reference_priors)
        if array in self.model.point_masses:
            self._vary(array, names, Options.point_mass_variations, unless_contradicted=True)
        elif array in self._in_bayes_factor or names[0] in self._priors_on(self.effects):
            return
        elif first.is_group_sd and matters:
            self._vary(array, names, Options.usual_group_sds, unless_contradicted=True)
        elif is_influential:
            self._vary(array, names, Options.perturbed, unless_contradicted=True)

    def _vary(
        self, array: str, names: list[str], propose: Proposer, unless_contradicted: bool = False
    ) -> None:
        """Fit each candidate that is usable and new, setting it on all these elements at once."""
        by_label: dict[str, dict[str, Option]] = {}
        for name in names:
            for option in propose(self.options[name]):
                by_label.setdefault(option.label, {}).setdefault(name, option)
        found: dict[str, Alternative] = {}
        for label, chosen in by_label.items():
            with suppress(InputError):
                model = self.model.with_priors(**{n: o.make() for n, o in chosen.items()})
                other = Alternative(model, tuple(chosen), next(iter(chosen.values())).why)
                is_wanted = self.comparison.accepts(other) and self._is_new(other, found.values())
                if is_wanted and not (unless_contradicted and self._is_contradicted(other)):
                    found[f"{array}: {label}"] = other
        self.comparison.run(found)

    def _is_new(self, other: Alternative, pending: Iterable[Alternative] = ()) -> bool:
        known = [a for a in (*self.comparison.alternatives.values(), *pending) if not a.is_view]
        rivals = (a.model for a in known if set(a.changed) == set(other.changed))
        return not any(
            all(_has_same_prior(model, other.model, name) for name in other.changed)
            for model in (self.model, *rivals)
        )

    def _is_contradicted(self, other: Alternative) -> bool:
        """Return whether the data conflict with a prior, which then is no fair test."""
        name = other.changed[0]
        with suppress(InputError, InferenceError):
            on = name if isinstance(other.model.likelihood, Separable) else None
            return prior_conflict(other.model, on) < _CONFLICT_P_VALUE
        prior = prior_of(other.model, name)
        return prior is not None and self.options[name].excludes_posterior(prior)

    def _borrowing(self) -> Iterator[tuple[str, Alternative]]:
        """Yield the alternatives to historical priors, which vary their assumptions."""
        for label, settings, why in historical_variations(self.model):
            if all(self.model.holder(name) in self.options for name in settings):
                yield from self._accepted(label, settings, why)

    def _exchangeable(self) -> Iterator[tuple[str, Alternative]]:
        """Yield a hierarchical prior for three or more arms.

        The best of many arms owes some of its lead to luck, which independent priors ignore.
        """
        arms = unexpanded(self.model.likelihood)
        if (
            isinstance(arms, SeparableArray)
            and len(arms.elements) > 2
            and not self._in_bayes_factor
        ):
            why = "The arms are alike: their logits are normal, with a HalfNormal(0.5) spread."
            yield from self._accepted("theta: exchangeable", {"theta": _EXCHANGEABLE}, why)

    def _accepted(
        self, label: str, priors: Mapping[str, object], why: str
    ) -> Iterator[tuple[str, Alternative]]:
        with suppress(InputError, InferenceError):
            other = Alternative(self.model.with_priors(**priors), tuple(priors), why)
            if self.comparison.accepts(other):
                yield label, other

    @cached_property
    def _without_each_belief(self) -> dict[str, Alternative]:
        """The baseline without each belief in turn, as changing other priors leaves it in."""
        found = {}
        for belief in self.model.beliefs:
            others = [other for other in self.model.beliefs if other.quantity != belief.quantity]
            about = _belief_name(belief)
            with suppress(InputError):
                model, why = with_beliefs(self.model, others), f"The baseline without {about}."
                found[f"{belief.quantity}: belief dropped"] = Alternative(model, (about,), why)
        return found

    # Weakening.

    def _weakened(
        self, names: Iterable[str], start: Alternative
    ) -> tuple[Alternative, dict[str, str]]:
        """Return ``start`` with these priors at their weakest, and the label of each change.

        Flat priors that are safe alone may not be together, so each is chosen in turn.
        """
        other, labels = start, {}
        for name in names:
            if found := self._weakest(name, other):
                other, labels[name] = found
        return other, labels

    def _weakest(self, name: str, start: Alternative) -> tuple[Alternative, str] | None:
        """Return ``start`` with one more prior weakened, and its label; None if it cannot be."""
        options, width = self.options[name], self._widths[name]
        candidates = options.weakest(width.scale, is_vague=not width.is_capped)
        if self._is_weakest(name):  # for a rate, Jeffreys' prior is weaker still
            candidates = options.reference_priors() if options.limits == UNIT else iter(())
        for label, make, why in candidates:
            with suppress(InputError):  # as for the hyperprior of a prior that has gone
                model = start.model.with_priors(**{name: make()})
                other = Alternative(model, (*start.changed, name), why)
                if (
                    name not in self._in_bayes_factor or label == "flat"
                ) and self.comparison.accepts(other):
                    return other, label
        return None

    def _weaken(self, names: list[str], start: Alternative, array: str = "") -> None:
        """Fit the weakest prior for one ``array`` or, if none is given, for all ``names`` at once.

        A strong baseline hides how wide the likelihood is. So the fit is repeated with a wider
        prior for as long as the prior still confines the posterior.
        """
        comparison = self.comparison
        while True:
            other, kinds = self._weakened(names, start)
            if not kinds or not (array or len(self._by_array(kinds)) + len(start.changed) > 1):
                return
            label = f"{array}: {next(iter(kinds.values()))}" if array else TOGETHER
            if not array:
                other = replace(other, why="Every prior that can reach the result, at its weakest.")
            if (earlier := comparison.alternatives.get(label)) and earlier.changed != other.changed:
                comparison.forget(label)  # it was made for another claim
            elif earlier or self._has_vague_fit(other):
                return
            comparison.run({label: other})
            scaled = [name for name, kind in kinds.items() if kind in ("vague", "wider")]
            widths = {name: self._widths[name].after(comparison.fits.get(label)) for name in scaled}
            if all(self._widths[name] is width for name, width in widths.items()):
                return
            self._widths.update(widths)
            comparison.forget(label)

    def _has_vague_fit(self, other: Alternative) -> bool:
        """Return whether the views have already fitted a vague prior on this effect."""
        fitted = self.comparison.alternatives.items()
        return any(n.endswith(": vague") and a.changed == other.changed for n, a in fitted)

    @cached_property
    def _widths(self) -> dict[str, Width]:
        return {name: self._first_width(name) for name in self.options}

    def _first_width(self, name: str) -> Width:
        options = self.options[name]
        return Width(options, options.first_width, is_claimed=name in self._on_claimed_quantities)

    def _without_beliefs_and_potentials(self) -> Alternative:
        """Return the baseline less each belief or Potential whose removal could be fitted."""
        model, comparison = self.model, self.comparison
        parts = [
            other for name, other in self._without_each_belief.items() if name in comparison.fits
        ]
        if parts:
            model = model.believing(())
        if isinstance(model.likelihood, HasStructure):
            with suppress(InputError):
                dropped = without_potentials(model, self.claim, {})
                without_any = list(dropped)[-1:]  # the last one drops every Potential
                for name in comparison.fits.keys() & without_any:
                    model, parts = dropped[name].model, [*parts, dropped[name]]
        return Alternative(model, tuple(name for part in parts for name in part.changed))

    def _together_matters(self) -> bool:
        """Return whether weakening all priors moves the result, or a small move could flip it."""
        comparison, claim = self.comparison, self.claim
        if TOGETHER in comparison.failures:
            return True
        fits = [comparison.baseline, comparison.fits.get(TOGETHER, comparison.baseline)]
        is_close = (
            claim and comparison.priors_agree and any(is_near_threshold(fit, claim) for fit in fits)
        )
        return bool(is_close or moves(fits[0], fits[1], claim))

    def _repeat_with_effects_weakened(self) -> None:
        """Retry each alternative with the effect's prior weakened too, until one flips the claim.

        An informative prior on the effect could otherwise shield the claim from the other priors.
        """
        comparison, claim = self.comparison, self.claim
        if not (claim and comparison.priors_agree and self.effects):
            return
        names, beliefs = self._priors_on(self.effects), self._beliefs_on_effects
        if not (beliefs or set(names) & set(self._influential)):
            return
        for label in most_telling(claim, comparison.estimates):
            tried = comparison.alternatives[label]
            if tried.is_view or label == TOGETHER or {*names, *beliefs} & set(tried.changed):
                continue
            with suppress(InputError):
                model = without_beliefs_about(tried.model, self.effects)
                both, _ = self._weakened(names, Alternative(model, (*tried.changed, *beliefs)))
                why = f"{tried.why} The effect's prior is weakened too."
                comparison.run({(name := f"{label}, effect weakened"): replace(both, why=why)})
                if not comparison.priors_agree:
                    return
                comparison.forget(name)

    # What else the reader is told.

    @quietly
    def tipping_priors(self) -> dict[str, str]:
        """Return each assumption, with the prior at which the claim tips if one was found."""
        return {name: self._tipping_prior(name) for name in self._assumptions}

    def _tipping_prior(self, name: str) -> str:
        comparison, options = self.comparison, self.options[name]
        fitted = {1: BASELINE, 0.5: f"{name}: tighter", 2: f"{name}: wider"}

        @cache
        def value_at(factor: float) -> float:
            estimate = comparison.estimates.get(fitted.get(factor, ""))
            if factor not in fitted:
                with suppress(InputError):
                    model = self.model.with_priors(**{name: options.widened(factor)})
                    comparison.run({name: Alternative(model, (name,))})
                    estimate = comparison.estimates.get(name)
                    comparison.forget(name)
            return estimate.value if estimate else math.nan

        factor = self.claim and tipping_factor(self.claim, value_at)
        return str(options.widened(factor)) if factor else ""

    def _gaps(self) -> Iterator[tuple[str, str]]:
        """Yield each prior that could not be tested, with the reason."""
        changed = {
            name for other in self.comparison.alternatives.values() for name in other.changed
        }
        changed |= {*self._in_bayes_factor, *historical_priors(self.model)}
        for name, options in self.options.items():
            is_weak = options.is_vague or (options.prior and not options.prior.proper)
            if not (is_weak or name in changed or self._is_weakest(name)):
                yield name, "no weaker prior could be put in its place"
            elif self._decided_by_bounds(name, options.thresholds):
                yield name, "it rules out one side of the claim, and its bounds cannot be moved"

    def _is_weakest(self, name: str) -> bool:
        """Return whether the baseline is already the weakest prior that the model accepts."""
        options = self.options[name]
        for _, make, _ in options.weakest(options.first_width):
            with suppress(InputError):
                return _has_same_prior(self.model, self.model.with_priors(**{name: make()}), name)
        return False

    def _decided_by_bounds(self, name: str, thresholds: Collection[float]) -> bool:
        """Return whether every prior tried rules out one side of the claim's thresholds.

        Only a user's model counts. Its bounds are choices, while a prebuilt model's are facts.
        """
        if not (thresholds and isinstance(self.model.likelihood, HasStructure)):
            return False
        supports = [fit.model.support(name) for fit in self.comparison.fits.values()]
        return not any(low < end < high for low, high in supports for end in thresholds)


def _belief_name(belief: Belief) -> str:
    return f"the belief about {belief.quantity}"


def _has_same_prior(first: Model, second: Model, name: str) -> bool:
    before, after = prior_of(first, name), prior_of(second, name)
    return bool(before and after and alike(before, after))
