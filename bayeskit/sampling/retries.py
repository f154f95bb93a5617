"""Sample until the checks pass. Each symptom of a failed attempt has a remedy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from bayeskit.exact import Exact
from bayeskit.model import Model, numbers_per_draw
from bayeskit.sampling import nuts
from bayeskit.sampling.diagnostics import (
    MAX_R_HAT,
    MIN_ESS,
    USUAL_ESS,
    Diagnostics,
    bound_advice,
    diagnose,
)
from bayeskit.sampling.parameterisation import Parameterisation, alternatives, can_switch
from bayeskit.sampling.regions import Component, Region, components
from bayeskit.sampling.runs import MAX_NUMBERS, Sample, joined, sample_regions

_MOST_DRAWS = 128_000  # over all chains, unless more were asked for
_MOST_STEPS = 3_000_000  # gradients in one attempt, unless more draws were asked for
_MOST_HOPELESS_ATTEMPTS = 3  # while even the best of them is far from convergence
_FEWEST_TO_JUDGE = 200  # draws in each chain
_WARMED_UP_R_HAT = 1.05
MANY_RUNS = 5  # with this many regions, every retry is costly
_MOST_MULTIMODAL_STEPS = 10_000_000  # gradients over all attempts with that many regions


class Standard(NamedTuple):
    """What a sample must achieve, and how hard to try for it."""

    least_ess: float = MIN_ESS
    is_strict: bool = True  # whether to retry even for the few divergences that the checks allow
    most_attempts: int = 14
    least_accept: float = 0.0  # a target acceptance that a similar model has needed


STRICT = Standard()
ORDINARY = Standard(USUAL_ESS, is_strict=False)  # what a user's trace is held to
HASTY = ORDINARY._replace(most_attempts=2)  # for a prior that can give way to a milder one


class Setting(NamedTuple):
    """How NUTS is run. A retry may change the target acceptance and the parameterisation."""

    target_accept: float
    parameterisation: Parameterisation = Parameterisation()
    standard: Standard = STRICT


USUAL = Setting(0.8)
_HIGHER_ACCEPTS = 0.95, 0.99  # target acceptances, each tried in both parameterisations
_ONE_UNKNOWN = Setting(0.65)  # gives half as many effective draws again as USUAL


@dataclass(frozen=True)
class Attempt:
    setting: Setting
    sample: Sample
    diagnostics: Diagnostics
    draws: int  # in each chain
    most_draws: int  # in each chain, that another attempt could afford
    is_strict: bool

    @property
    def ess(self) -> float:
        return min(self.diagnostics.ess_bulk, self.diagnostics.ess_tail)

    @property
    def efficiency(self) -> float:
        """The effective sample size per gradient."""
        return self.ess / float(self.sample.stats["n_steps"].sum())

    @property
    def diverged(self) -> bool:
        return self.diagnostics.divergences > 0 if self.is_strict else self.diverged_often

    @property
    def diverged_often(self) -> bool:
        """Whether it diverged too often to pass, even if no other setting does better."""
        checked = self.diagnostics
        return checked.divergences > checked.allowance * checked.draws

    @property
    def clean(self) -> bool:
        return self.diagnostics.ok and not self.diverged

    @property
    def too_short(self) -> bool:
        """Whether it mixed slowly, but well enough that more draws could make it pass."""
        least = self.diagnostics.least_ess
        slow = self.ess < least or self.diagnostics.r_hat > MAX_R_HAT
        beyond_budget = (
            self.ess * self.most_draws / self.draws < least / 2 and self.draws >= _FEWEST_TO_JUDGE
        )
        return slow and not beyond_budget and self.draws < self.most_draws

    @property
    def warmed_up(self) -> bool:
        """Whether the chains had left their starts behind."""
        return self.diagnostics.r_hat < _WARMED_UP_R_HAT

    @property
    def worth_keeping(self) -> bool:
        """Whether later draws may join these. With several runs, they would be weighed anew."""
        return self.warmed_up and self.diagnostics.runs == 1 and not self.diverged_often

    @property
    def rank(self) -> tuple[int, float, float]:
        """A sort key by which the best attempt comes first."""
        checked = self.diagnostics
        return len(checked.problems), checked.divergences / checked.draws, -checked.ess_bulk


class AttemptPlan(NamedTuple):
    setting: Setting
    draws: int  # in each chain
    kept: Sample | None = None  # earlier draws, which count towards ``draws``


def sample(
    model: Model, exact: Exact | None, seed: int, draws: int, chains: int, start: Setting = USUAL
) -> tuple[Sample, Diagnostics]:
    """Return the first sample that passes without a divergence, or else the best one."""
    retries = _Retries(model, exact, seed, draws, chains, start.standard)
    accept = max(start.target_accept, start.standard.least_accept)
    attempt = retries.begin(Setting(accept, start.parameterisation))
    while not attempt.clean and not retries.out_of_budget:
        remedy = next(remedy for shows, remedy in _REMEDIES if shows(attempt, retries))
        if not (plan := remedy(retries, attempt)):
            break
        attempt = retries.attempt(plan, longer_warm_up=not attempt.warmed_up)
    return retries.best.sample, retries.best.diagnostics


@dataclass
class _Retries:
    """The attempts so far at sampling one model, and the settings that are left to try."""

    model: Model
    exact: Exact | None
    seed: int
    draws: int
    chains: int
    standard: Standard
    untried: list[Setting] = field(default_factory=list)
    best: Attempt = field(init=False)
    attempts: int = 0
    settings_exhausted: bool = False  # none was free of divergences, so the best is being used
    regions: dict[Parameterisation, list[Region]] = field(default_factory=dict)
    multimodal_steps: float = 0.0
    is_hopeless: bool = True  # whether every attempt so far was

    @property
    def out_of_budget(self) -> bool:
        most = self.standard.most_attempts
        most = min(most, _MOST_HOPELESS_ATTEMPTS) if self.is_hopeless else most
        return self.attempts >= most or self.multimodal_steps > _MOST_MULTIMODAL_STEPS

    # The remedies. Each returns None if there is nothing more to try.

    def more_draws(self, attempt: Attempt) -> AttemptPlan:
        factor = min(max(1.5 * self.standard.least_ess / max(attempt.ess, 1), 2), 50)
        draws = min(math.ceil(attempt.draws * factor), attempt.most_draws)
        kept = attempt.sample if attempt.worth_keeping else None
        return AttemptPlan(attempt.setting, draws, kept)

    def next_setting(self, attempt: Attempt) -> AttemptPlan | None:
        """Plan the next untried setting. When none is left, plan more draws with the best one."""
        if self.untried:
            return AttemptPlan(self.untried.pop(0), self.draws)
        if self.settings_exhausted or not self.best.too_short:
            return None
        self.settings_exhausted = True
        return self.more_draws(self.best)

    def give_up(self, attempt: Attempt) -> None:
        return None

    def begin(self, start: Setting) -> Attempt:
        """Make the first attempt, and list the settings to retry with.

        If it mixes slowly, other coordinates may be tried at once, and the better attempt is
        returned.
        """
        target = self._components[0].target
        if not (switchable := can_switch(target)):
            start = Setting(start.target_accept)
        setting = _ONE_UNKNOWN if target.size == 1 and start == USUAL else start
        chosen, may_flip = self.attempt(AttemptPlan(setting, self.draws)), False
        if switchable and not chosen.clean:
            chosen, may_flip = self._compare_parameterisations(chosen)
        used = chosen.setting.parameterisation
        candidates = [
            Setting(accept, parameterisation)
            for accept in _HIGHER_ACCEPTS
            if accept >= start.target_accept
            for parameterisation in ([used, used.flipped()] if may_flip else [used])
        ]
        self.untried = [setting for setting in candidates if setting != chosen.setting]
        self.best = chosen
        return chosen

    def _compare_parameterisations(self, first: Attempt) -> tuple[Attempt, bool]:
        """Try any coordinates that may mix faster than those of a slow first attempt.

        Return the better attempt, and whether retries should also flip its parameterisation.
        """
        run = first.sample.runs[0]
        may_flip, faster = alternatives(
            first.setting.parameterisation, run.region.target, run.coordinates
        )
        # With many runs, trying it would cost as much as the doubled draws that are sure to serve.
        enough = self.standard.least_ess / (2 if first.diagnostics.runs >= MANY_RUNS else 1)
        if faster is None or first.ess >= enough or self.out_of_budget:
            return first, may_flip
        other = self.attempt(AttemptPlan(Setting(first.setting.target_accept, faster), self.draws))
        if faster.kept_centred:
            return (other, True) if other.efficiency > first.efficiency else (first, may_flip)
        if not other.diverged and other.ess > 2 * first.ess:
            return other, True
        return first, other.ess >= first.ess / 2

    def attempt(self, plan: AttemptPlan, longer_warm_up: bool = False) -> Attempt:
        (setting, draws, kept), model, chains = plan, self.model, self.chains
        regions = self._regions(setting.parameterisation)
        tune = max(region.tune for region in regions) * (2 if longer_warm_up else 1)
        fresh = draws - (kept.stats["diverging"].shape[1] if kept else 0)
        settings = nuts.Settings(fresh, chains, tune, setting.target_accept)
        drawn = sample_regions(regions, settings, self.seed, self.attempts)
        drawn = joined(kept, drawn) if kept else drawn
        if len(regions) >= MANY_RUNS:
            per_draw = sum(run.stats["n_steps"].mean() for run in drawn.runs)
            self.multimodal_steps += per_draw * chains * (tune + draws)
        checked = diagnose(model, self.exact, drawn)
        checked = replace(
            checked, target_accept=setting.target_accept, least_ess=self.standard.least_ess
        )
        room = min(_MOST_DRAWS, MAX_NUMBERS // numbers_per_draw(model))
        affordable = _MOST_STEPS / max(drawn.stats["n_steps"].mean(), 1) / max(len(regions) / 4, 1)
        most = max(self.draws, int(min(room, affordable) // chains))
        attempt = Attempt(setting, drawn, checked, draws, most, self.standard.is_strict)
        if not self.attempts or attempt.rank < self.best.rank:
            self.best = attempt
        self.attempts += 1
        self.is_hopeless &= checked.is_hopeless and draws >= _FEWEST_TO_JUDGE
        return attempt

    def _regions(self, parameterisation: Parameterisation) -> list[Region]:
        if parameterisation not in self.regions:
            self.regions[parameterisation] = [
                region
                for component in self._components
                for region in component.regions(parameterisation)
            ]
        return self.regions[parameterisation]

    @cached_property
    def _components(self) -> list[Component]:
        exact = self.exact
        peaks = {name: exact.peaks(name) for name in exact.marginals} if exact else {}
        return components(self.model, peaks)


def _diverged_at_a_bound(attempt: Attempt, retries: _Retries) -> bool:
    return attempt.diverged_often and bool(bound_advice(retries.model, attempt.sample))


type Symptom = Callable[[Attempt, _Retries], bool]
type Remedy = Callable[[_Retries, Attempt], AttemptPlan | None]

# The first symptom that an attempt shows chooses the remedy.
_REMEDIES: list[tuple[Symptom, Remedy]] = [
    (_diverged_at_a_bound, _Retries.give_up),  # a belief's bound, against which no setting helps
    # Divergences may be all that slowed the chains.
    (
        lambda attempt, retries: attempt.diverged and not retries.settings_exhausted,
        _Retries.next_setting,
    ),
    (lambda attempt, retries: attempt.too_short, _Retries.more_draws),
    # Mixing too slow to cure, or draws that miss the exact posterior.
    (lambda attempt, retries: True, _Retries.next_setting),
]
