"""Sampling until the checks pass: each symptom of a failed attempt, and its remedy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from bayeskit.inference import nuts
from bayeskit.inference.checking import at_a_wall, diagnose
from bayeskit.inference.diagnostics import MAX_R_HAT, MIN_ESS, Diagnostics
from bayeskit.inference.exact import Exact
from bayeskit.inference.regions import Component, Region, components
from bayeskit.inference.relabelling import with_symmetry
from bayeskit.inference.runs import MAX_NUMBERS, Sample, joined, pooled
from bayeskit.inference.target import Target
from bayeskit.model import Model

_MOST_DRAWS = 128_000  # over all chains, unless more were asked for
_MOST_STEPS = 3_000_000  # gradients in one attempt, likewise
_MOST_ATTEMPTS = 14
_SETTLED = 1.05  # an R-hat under which the chains have left their starts behind
MANY_RUNS = 5  # from here on, every retry is costly
_MOST_STEPS_OF_MANY = 10_000_000  # gradients in all such attempts, after which no other starts


class Setting(NamedTuple):
    target_accept: float
    switched: bool  # to the other parameterisation


USUAL = Setting(0.8, False)
_SETTINGS = [
    USUAL,
    Setting(0.95, False),
    Setting(0.95, True),
    Setting(0.99, False),
    Setting(0.99, True),
]
_BOLD = Setting(0.65, False)  # with one unknown, it gives half as many effective draws again


@dataclass(frozen=True)
class Attempt:
    sample: Sample
    diagnostics: Diagnostics
    draws: int  # in each chain
    most_draws: int  # that another attempt could afford

    @property
    def ess(self) -> float:
        return min(self.diagnostics.ess_bulk, self.diagnostics.ess_tail)

    @property
    def diverged(self) -> bool:
        return self.diagnostics.divergences > 0

    @property
    def clean(self) -> bool:
        return self.diagnostics.ok and not self.diverged

    @property
    def too_short(self) -> bool:
        """Whether it mixed slowly, but so that more draws could make up for it."""
        slow = self.ess < MIN_ESS or self.diagnostics.r_hat > MAX_R_HAT
        hopeless = self.ess * self.most_draws / self.draws < MIN_ESS / 2 and self.draws >= 200
        return slow and not hopeless and self.draws < self.most_draws

    @property
    def worth_keeping(self) -> bool:
        """Whether later draws may join these. With several runs, they would be weighed anew."""
        return self.diagnostics.runs == 1 and self.diagnostics.r_hat < _SETTLED

    @property
    def rank(self) -> tuple[int, float, float]:
        own = self.diagnostics
        return len(own.problems), own.divergences / own.draws, -own.ess_bulk


@dataclass(frozen=True)
class Plan:
    """The next attempt takes the first of ``settings``. With none left, it is time to stop."""

    settings: list[Setting]
    draws: int
    first: bool = True
    kept: Sample | None = None  # that counts towards the draws

    def next_setting(self, attempt: Attempt) -> Plan:
        """A higher target acceptance, or the other parameterisation."""
        return Plan(self.settings[1:], self.draws)

    def more_draws(self, attempt: Attempt) -> Plan:
        factor = min(max(1.5 * MIN_ESS / max(attempt.ess, 1), 2), 50)
        draws = min(math.ceil(self.draws * factor), attempt.most_draws)
        return Plan(self.settings, draws, kept=attempt.sample if attempt.worth_keeping else None)

    def both(self, attempt: Attempt) -> Plan:
        """The ESS of a divergent attempt says little about how many the next setting needs."""
        if len(self.settings) == 1:
            return self.more_draws(attempt)
        return Plan(self.settings[1:], min(2 * self.draws, attempt.most_draws))


type Symptom = Callable[[Attempt, Plan], bool]
type Remedy = Callable[[Plan, Attempt], Plan]

# The first symptom that an attempt shows chooses the remedy.
_REMEDIES: list[tuple[Symptom, Remedy]] = [
    # Divergences may be all that slowed the first attempt.
    (lambda attempt, plan: attempt.diverged and plan.first, Plan.next_setting),
    (lambda attempt, plan: attempt.diverged and attempt.too_short, Plan.both),
    (lambda attempt, plan: attempt.too_short, Plan.more_draws),
    # Divergences alone, mixing too slow to cure, or draws that miss the exact posterior.
    (lambda attempt, plan: True, Plan.next_setting),
]


def sample(
    model: Model, exact: Exact | None, seed: int, draws: int, chains: int, start: Setting = USUAL
) -> tuple[Sample, Diagnostics]:
    """The first attempt that passes without a divergence, or else the best one."""
    sampler = _Sampler(model, exact, seed, draws, chains)
    plan, attempt = sampler.begin(start)
    best = attempt
    for number in range(1, _MOST_ATTEMPTS):
        if attempt.clean or sampler.exhausted or (best.diagnostics.ok and len(plan.settings) == 1):
            break
        if attempt.diverged and not attempt.diagnostics.ok and at_a_wall(model, attempt.sample):
            break  # no setting helps
        remedy = next(remedy for shows, remedy in _REMEDIES if shows(attempt, plan))
        if not (plan := replace(remedy(plan, attempt), first=False)).settings:
            break
        attempt = sampler.attempt(plan.settings[0], plan.draws, number, plan.kept)
        best = min(best, attempt, key=lambda own: own.rank)
    return best.sample, best.diagnostics


@dataclass
class _Sampler:
    model: Model
    exact: Exact | None
    seed: int
    draws: int
    chains: int
    regions: dict[bool, list[Region]] = field(default_factory=dict)  # by parameterisation
    steps_of_many: float = 0.0

    @property
    def exhausted(self) -> bool:
        return self.steps_of_many > _MOST_STEPS_OF_MANY

    def begin(self, start: Setting) -> tuple[Plan, Attempt]:
        """The first attempt. If it mixes slowly, the other parameterisation may be tried too."""
        target = Target.components(self.model)[0]
        coordinates = target.graph.coordinates
        switchable = coordinates.differ and (
            not target.group_level or any(map(coordinates.depends_on_unknowns, target.slices))
        )
        settings = [
            Setting(own.target_accept, own.switched != (switchable and start.switched))
            for own in _SETTINGS
            if own.target_accept >= start.target_accept and (switchable or not own.switched)
        ]
        settings[0] = _BOLD if target.size == 1 and settings[0] == USUAL else settings[0]
        first = self.attempt(settings[0], self.draws, 0)
        # With many runs, trying it would cost as much as the doubled draws that are sure to serve.
        enough = MIN_ESS / 2 if first.diagnostics.runs >= MANY_RUNS else MIN_ESS
        doubtful = target.group_level or (coordinates.prefer_centred and coordinates.giving_way)
        if self.exhausted or not (doubtful and switchable and first.ess < enough):
            return Plan(settings, self.draws), first
        # Groups with plenty of data each mix far better centred, and a prior that the data
        # overrule does so non-centred.
        flipped = [own._replace(switched=not own.switched) for own in settings]
        other = self.attempt(flipped[0], self.draws, 0)
        if not other.diverged and other.ess > 2 * first.ess:
            return Plan(flipped, self.draws), other
        if other.ess < first.ess / 2:
            settings = [own for own in settings if own.switched == settings[0].switched]
        return Plan(settings, self.draws), first

    def attempt(
        self, setting: Setting, draws: int, number: int, kept: Sample | None = None
    ) -> Attempt:
        model, chains = self.model, self.chains
        places = self._regions(setting.switched)
        tune = max(region.tune for region in places) * (2 if number and not kept else 1)
        fresh = draws - (kept.stats["diverging"].shape[1] if kept else 0)
        settings = nuts.Settings(fresh, chains, tune, setting.target_accept)
        drawn = pooled(places, settings, self.seed, number)
        drawn = joined(kept, drawn) if kept else drawn
        if len(places) >= MANY_RUNS:
            per_draw = sum(run.stats["n_steps"].mean() for run in drawn.runs)
            self.steps_of_many += per_draw * chains * (tune + draws)
        checked = with_symmetry(diagnose(model, self.exact, drawn), drawn)
        checked = replace(checked, target_accept=setting.target_accept)
        room = min(_MOST_DRAWS, MAX_NUMBERS // model.width)
        affordable = _MOST_STEPS / max(drawn.stats["n_steps"].mean(), 1) / max(len(places) / 4, 1)
        return Attempt(drawn, checked, draws, max(self.draws, int(min(room, affordable) // chains)))

    def _regions(self, switched: bool) -> list[Region]:
        if switched not in self.regions:
            self.regions[switched] = [r for own in self._components for r in own.regions(switched)]
        return self.regions[switched]

    @cached_property
    def _components(self) -> list[Component]:
        exact = self.exact
        peaks = {name: exact.peaks(name) for name in exact.marginals} if exact else {}
        return components(self.model, peaks)
