"""Sums over the outcomes of two arms, a tile at a time, so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bayeskit.claims import Claim
from bayeskit.decisions import with_marginal_prior
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.factories import ARMS, Arm, LabelledArms, TwoArms
from bayeskit.formatting import listed
from bayeskit.model import Experiment, Model
from bayeskit.numerics import Array, Interval, Refinement, gauss_between, integral
from bayeskit.planning.arm_grid import ArmGrid
from bayeskit.planning.outcomes import Outcomes, Runs, union, within_runs
from bayeskit.planning.tile import ClaimIntegrand, Tile, TwoArmIntegrand, belief_density, mean_of
from bayeskit.priors import Prior, Uniform

_SPAN = 64  # standard errors in a window
_COUNTS = (256, 2048)  # the least and the most whole outcomes in one
_MOST_TILES = 2000
_NEGLIGIBLE = 1e-13  # the chance of a tile that is left out
_TOLERANCE = 1e-8  # of a panel of a continuous outcome
_REFINEMENT = Refinement(most_cells=1000)

type PerArm[T] = tuple[T, T]  # (control, treatment)


def has_two_arms(model: Model) -> bool:
    return isinstance(model.likelihood, LabelledArms)


@dataclass(frozen=True, eq=False)
class TwoArmTrial:
    """A model of two arms, whose sizes may differ from those of the model's data."""

    model: Model
    arms: PerArm[Arm]
    _grids: dict[tuple[int, Interval], ArmGrid] = field(default_factory=dict, init=False)

    @staticmethod
    def of(model: Model, what: str) -> TwoArmTrial:
        if not isinstance(likelihood := model.likelihood, TwoArms):
            others = listed(name for name in model.slots if name not in ARMS)
            raise NotApplicableError(
                f"{what} needs normal noise of a known size in each arm, but this model has "
                f"{others}. Give sigma as a number, and leave out nu."
            )
        return TwoArmTrial(model, (likelihood.alone("control"), likelihood.alone("treatment")))

    @property
    def sizes(self) -> PerArm[float]:
        return self.arms[0].sample_size, self.arms[1].sample_size

    def with_sizes(self, sizes: Sequence[float]) -> TwoArmTrial:
        control, treatment = (arm.with_size(n) for arm, n in zip(self.arms, sizes, strict=True))
        return replace(self, arms=(control, treatment))

    @cached_property
    def experiments(self) -> PerArm[Experiment]:
        control, treatment = (arm.observed_experiment({}) for arm in self.arms)
        if not (control and treatment):
            raise NotApplicableError("A design takes its size from the model: give each arm one.")
        return control, treatment

    def prior(self, arm: int) -> Prior:
        """Return an arm's prior, with any belief about that arm alone.

        A known value becomes a prior that is too narrow to matter.
        """
        model, name = self.model, ARMS[arm]
        if name in model.known:
            value, half = model.known[name], 1e-9 * (abs(model.known[name]) or 1e-3)
            return Uniform(*np.clip([value - half, value + half], *model.variable(name).range))
        alone = Model(self.arms[arm], {"theta": model.normalised_priors[name]})
        return with_marginal_prior(alone).priors["theta"]

    @cached_property
    def belief(self) -> TwoArmIntegrand | None:
        return belief_density(self.model)

    def _grid(self, arm: int, window: Interval) -> ArmGrid:
        if (arm, window) not in self._grids:
            arm_setting = self.arms[arm], self.experiments[arm], self.prior(arm)
            self._grids[arm, window] = ArmGrid.of(
                *arm_setting, window, has_beliefs=bool(self.belief)
            )
        return self._grids[arm, window]

    def _tiles(
        self, truth: PerArm[Outcomes], functions: Sequence[TwoArmIntegrand]
    ) -> Iterator[Tile]:
        """Yield the tiles whose outcomes have more than a negligible chance under some truth."""
        windows = list(map(_windows, self.experiments, truth))
        masses = [
            np.abs(outcomes.tail(highs) - outcomes.tail(lows - experiment.whole))
            for outcomes, experiment, (lows, highs) in zip(
                truth, self.experiments, map(np.transpose, windows), strict=True
            )
        ]
        control, treatment = (
            np.broadcast_to(m, (len(m), max(o.shape[1] for o in masses))) for m in masses
        )
        needed = np.argwhere(control @ treatment.T > _NEGLIGIBLE)
        if len(needed) > _MOST_TILES:
            raise _too_wide()
        for first, second in needed:
            grids = self._grid(0, windows[0][first]), self._grid(1, windows[1][second])
            tile = Tile.of(*grids, self.belief, functions)
            if self.belief:
                _check_within_grid(tile, truth)
            yield tile

    def claimed(self, claim: Claim, truth: PerArm[Outcomes]) -> Runs:
        """Return the likely counts that make the claim. Each row is the control's count itself."""
        parts = [ClaimIntegrand.of(self.model, part) for part in claim.parts]
        found = []
        for tile in self._tiles(truth, [part.integrand for part in parts]):
            low, high = tile.control.window
            found.append(tile.runs(np.arange(low, high + 1), parts).moved(low, 0))
        return union(found)

    def chance(self, claim: Claim, truth: PerArm[Outcomes]) -> Array:
        """Return the chance of making the claim under each truth."""
        parts = [ClaimIntegrand.of(self.model, part) for part in claim.parts]
        total = np.zeros(1)
        for tile in self._tiles(truth, [part.integrand for part in parts]):
            terms = partial(_claim_densities, tile, parts, truth)
            low, high = tile.control.window
            if self.experiments[0].whole:
                total = total + terms(np.arange(low, high + 1)).sum(1)
            else:
                edges = np.linspace(low, high, 17)
                found = integral(terms, edges[:-1], edges[1:], _REFINEMENT, atol=_TOLERANCE)
                total = total + found.value
        return total

    def posterior_nodes(
        self, guides: Sequence[Experiment], subdivisions: int
    ) -> tuple[Array, Array, Array]:
        """Return each arm's nodes, and their joint posterior weights under the data and beliefs.

        Every panel is cut into ``subdivisions``. The ``guides`` set the scale, as an arm may have
        no data yet.
        """
        grids = []
        for index, (arm, guide) in enumerate(zip(self.arms, guides, strict=True)):
            grid = ArmGrid.of(arm, guide, self.prior(index), (arm.statistic,) * 2, has_beliefs=True)
            grids.append(grid.divided(subdivisions))
        tile = Tile.of(grids[0], grids[1], self.belief, [])
        if tile.belief_kernel is None or tile.off_grid().any():
            raise _pulled_too_far()
        control, treatment = tile.control, tile.treatment
        weights = (
            control.posteriors(control.reference_outcomes).T
            * tile.belief_kernel
            * treatment.posteriors(treatment.reference_outcomes)
        )
        return control.at(control.nodes).x, treatment.at(treatment.nodes).x, weights / weights.sum()

    def average(self, quantity: str, truth: PerArm[Outcomes]) -> Array:
        """Return a quantity's posterior mean, averaged over the outcomes under each truth."""
        total = np.zeros(1)
        for tile in self._tiles(truth, [mean_of(self.model, quantity)]):
            (x, control), (y, treatment) = map(
                _outcome_nodes, (tile.control, tile.treatment), truth
            )
            total = total + (control * (np.nan_to_num(tile.means(x, y)) @ treatment)).sum(0)
        return total


def _claim_densities(
    tile: Tile, parts: Sequence[ClaimIntegrand], truth: PerArm[Outcomes], controls: Array
) -> Array:
    """Return, by truth and control outcome, its density times the claim's chance given it."""
    row, low, high = tile.runs(controls, parts)
    each = within_runs(truth[1], low, high)
    chances = np.zeros((len(controls), each.shape[1]))
    np.add.at(chances, row, each)
    return (truth[0].density(controls) * chances).T


def _outcome_nodes(grid: ArmGrid, truth: Outcomes) -> tuple[Array, Array]:
    """Return outcomes and their weights under each truth, for averaging a smooth function."""
    low, high = grid.window
    if grid.experiment.whole:
        return (counts := np.arange(low, high + 1)), truth.density(counts)
    nodes, weights = gauss_between(np.linspace(low, high, 17))
    return nodes, weights[:, None] * truth.density(nodes)


def _windows(experiment: Experiment, truth: Outcomes) -> list[Interval]:
    """Return disjoint intervals of outcomes that cover the truths' ranges."""
    (lows, highs), windows = truth.ranges.T, list[Interval]()
    low = float(lows.min())
    while len(windows) < _MOST_TILES:
        outline = experiment.outline(np.array([[low]]))[0]
        span = _SPAN * float(experiment.sampling(outline[len(outline) // 2]).std())
        span = float(np.clip(round(span), *_COUNTS)) if experiment.whole else span
        high = min(low + span, float(highs[lows <= low + span].max()))
        windows.append((low, high))
        if high >= highs.max():
            return windows
        low = max(high + experiment.whole, float(lows[highs > high].min()))
    raise _too_wide()


def _too_wide() -> InputError:
    return InputError(
        "The true values spread the outcomes too widely to sum them. Give fewer values or smaller "
        "arms; for a prior in place of a value, give it lighter tails or truncate it."
    )


def _check_within_grid(tile: Tile, truth: PerArm[Outcomes]) -> None:
    """Raise if, at likely outcomes, the beliefs move the posterior beyond the tile's nodes."""

    def chances(outcomes: Outcomes, grid: ArmGrid) -> Array:
        ends = np.r_[grid.window[0] - grid.experiment.whole, grid.reference_outcomes]
        return np.abs(np.diff(outcomes.tail(ends), axis=0))

    control, treatment = map(chances, truth, (tile.control, tile.treatment))
    if (control * (tile.off_grid() @ treatment)).sum(0).max() > 1e-6:
        raise _pulled_too_far()


def _pulled_too_far() -> InputError:
    return InputError(
        "The priors would pull an arm over a dozen standard errors from its data, which is past "
        "the limit. Give them heavier tails, or choose true values nearer to them."
    )
