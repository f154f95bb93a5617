"""A claim must fail wherever something that it requires fails alone.

``P(0 < theta < 3) >= 0.95`` requires ``P(theta < 3) >= 0.95``. Each requirement brings priors of
its own, and those can rescue another: a skeptic at 0 pulls theta below 3. A stricter claim would
then get a better verdict than a looser one, so such priors are left out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from bayeskit.claims import Claim
from bayeskit.compare.comparison import Comparison
from bayeskit.compare.effects import Effect, Stated, effects_of
from bayeskit.compare.stances import views_of
from bayeskit.compare.verdict import Verdict, outcome
from bayeskit.compare.views import vague_name
from bayeskit.errors import InputError
from bayeskit.expressions import Node, parse
from bayeskit.robustness import BASELINE


class Requirement(NamedTuple):
    """A claim that "and" joins to others, or a condition that its event cannot do without."""

    part: Claim  # the single probability, mean or Bayes factor that it comes from
    condition: str  # empty if it is the whole of that part
    effects: Sequence[Effect]


class Requirements:
    """What a comparison's claim requires, once the views of its ``effects`` have been fitted."""

    def __init__(self, comparison: Comparison, claim: Claim, effects: Sequence[Effect]) -> None:
        self.comparison, self.claim, self.effects = comparison, claim, effects
        self._tried = set(comparison.alternatives)
        # Unless the claim fails under the baseline, nothing that it requires can fail.
        parts = claim.parts if self._fails_under(claim, [BASELINE]) else ()
        self.every = [required for part in parts for required in self._of_part(part)]
        self.failing = self._failing_under_their_views()

    def priors_of(self, requirements: Sequence[Requirement]) -> set[str]:
        """Return the names of their views, and of any vague prior that set the views' scale."""
        effects = [effect for required in requirements for effect in required.effects]
        views = {name for effect in effects for name in views_of(effect, self.effects)}
        return (views | set(map(vague_name, effects))) & self._tried

    def as_claim(self, requirements: Sequence[Requirement]) -> Claim:
        """Return the claim that makes these requirements and no others."""
        texts = []
        for part in self.claim.parts:
            conditions = [required.condition for required in requirements if required.part == part]
            if len(conditions) == sum(required.part == part for required in self.every):
                texts.append(str(part))
            elif conditions:
                texts.append(_as_probability(conditions, part))
        return Claim.of(" and ".join(texts))

    def looser_claims(self) -> Iterator[tuple[Claim, list[Requirement]]]:
        """Yield the looser claims that fail under their views, each with its requirements.

        They are all the `failing` requirements together, those of each part, and each alone.
        """
        by_part = ([r for r in self.failing if r.part == part] for part in self.claim.parts)
        seen = [[], self.every]
        for chosen in (self.failing, *by_part, *([required] for required in self.failing)):
            if chosen not in seen and self._fail_under(chosen, self.priors_of(chosen)):
                yield self.as_claim(chosen), chosen
            seen.append(chosen)

    def drop_rescuers(self, names: Collection[str]) -> None:
        """Leave out each of these priors unless the claim clearly fails under it."""
        for name in names:
            if not self._fails_under(self.claim, [name]):
                self.comparison.forget(name)

    def _failing_under_their_views(self) -> list[Requirement]:
        """Return the most requirements that, together, fail under the baseline and their views.

        A view that rescues some requirements rescues any fewer of them too, so the requirement
        that brought it can be in no failing set.
        """
        left = self.every
        while left:
            kept = [r for r in left if self._fail_under(left, self.priors_of([r]))]
            if kept == left:
                break
            left = kept
        return left

    def _fail_under(self, requirements: Sequence[Requirement], names: Collection[str]) -> bool:
        try:
            return self._fails_under(self.as_claim(requirements), [BASELINE, *names])
        except InputError:  # a condition may be defined only where the others hold
            return False

    def _fails_under(self, claim: Claim, names: Collection[str]) -> bool:
        """Return whether each of these priors was fitted, and the claim clearly fails under it."""
        fits = self.comparison.fits
        if not fits.keys() >= set(names):
            return False
        if claim == self.claim:
            estimates = (self.comparison.estimates[name] for name in names)
        else:
            estimates = (claim.evaluate(fits[name], exactly=True) for name in names)
        return all(outcome(claim, estimate) == Verdict.FAILS for estimate in estimates)

    def _of_part(self, part: Claim) -> Iterator[Requirement]:
        effects = [effect for effect in self.effects if effect.claim == part]
        is_joint = part.is_probability and part.event.comparisons
        conditions = list(_conditions(parse(part.event.text), part.at_least)) if is_joint else []
        if len(conditions) < 2:
            yield from self._by_bound(Requirement(part, "", effects), part)
            return
        for condition in conditions:
            alone = Claim.of(_as_probability([condition], part))
            bounds = set(map(_bound, effects_of(self.comparison.baseline, alone, Stated())))
            its_effects = [effect for effect in effects if _bound(effect) in bounds]
            yield from self._by_bound(Requirement(part, condition, its_effects), alone)

    def _by_bound(self, required: Requirement, alone: Claim) -> Iterator[Requirement]:
        """Yield each end of an interval, as in ``abs(x) < 1``; any other requirement as it is."""
        model = self.comparison.model
        if len(required.effects) != 2 or len(alone.comparisons(model)) != 1:
            yield required
            return
        for effect in required.effects:
            quantity = model.names.expression(effect.quantity).spelled
            sign = ">" if effect.direction > 0 else "<"
            condition = f"{quantity} {sign} {effect.value(effect.threshold)!r}"
            yield Requirement(required.part, condition, [effect])


def _bound(effect: Effect) -> tuple[str, int, str]:
    return effect.quantity, effect.direction, str(effect.threshold)  # as text, NaN equals itself


def _conditions(event: Node, is_wanted: bool) -> Iterator[str]:
    """Yield conditions that must all hold for the event to come out as ``is_wanted``."""
    if event.operation == "not":
        yield from _conditions(event.operands[0], not is_wanted)
    elif event.operation == ("and" if is_wanted else "or"):
        for operand in event.operands:
            yield from _conditions(operand, is_wanted)
    else:
        yield event.text if is_wanted else f"not ({event.text})"


def _as_probability(conditions: Sequence[str], part: Claim) -> str:
    """Return the claim that these conditions are as probable as the part needs them to be."""
    level = part.threshold if part.at_least else 1 - part.threshold
    level = level if part.is_probability else 0.5  # the median stands in for a mean
    event = " and ".join(f"({condition})" for condition in conditions)
    return f"P({event}) >= {level:.15g}"
