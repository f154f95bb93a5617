"""Divide a posterior into regions, each of which one run of NUTS can explore.

The modes are found once. Another parameterisation gets the same ones, carried over, since a
change of coordinates can flatten a mode's peak without moving its mass.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.model import Model, has_hints
from bayeskit.numerics import (
    Array,
    Density,
    Indices,
    Mode,
    find_peak,
    finite,
    is_peak,
    one_blas_thread,
    quietly,
    shares,
)
from bayeskit.sampling import nuts
from bayeskit.sampling.find_modes import SYMMETRY_ADVICE, find_target_modes
from bayeskit.sampling.fit_preconditioner import fit_preconditioner
from bayeskit.sampling.modes.boxes import Part, partition, scale_like_columns, split_off_shelves
from bayeskit.sampling.modes.lines import leads_to
from bayeskit.sampling.modes.search import MAX_MISSED_MASS, Modes
from bayeskit.sampling.modes.symmetry import FundamentalDomain, Symmetry
from bayeskit.sampling.parameterisation import Parameterisation, for_search
from bayeskit.sampling.preconditioner import Preconditioner
from bayeskit.sampling.target import Target, component_targets

if TYPE_CHECKING:
    from bayeskit.sampling.compiled import CompiledDensity

MAX_MODES = 100
_NEGLIGIBLE = 25.0  # nats of mass below the largest mode
_FEW_MODES = 4  # with more, a pilot run checks whether one run can visit them all
_MANY_UNKNOWNS = 50  # with more, a peak may be the tip of a funnel that holds no mass
_MOST_PILOTS, _PILOT_R_HAT = 8, 1.05
_MINOR_SHARE = 0.01  # of the mass, that the lightest modes hold together
_MOST_PROFILED = 30  # coordinates along which shelves are sought
_INITIAL_POINTS_TRIED = 100
_DEEPEST_START = 100.0  # nats below the region's middle, for each coordinate
_PILOT = nuts.Settings(draws=400, chains=4, tune=300, target_accept=0.9)


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a posterior that one run explores."""

    target: Target
    preconditioner: Preconditioner
    symmetry: Symmetry  # of the whole posterior
    domain: FundamentalDomain | None = None  # if the run stands for all the images of its mode
    shelf: bool = False

    @property
    def density(self) -> CompiledDensity:
        return self.target.compiled_density(self.preconditioner)

    @property
    def shelves(self) -> set[str]:
        """The variables along which it is cut off from its mode, if it is a shelf."""
        return set(map(self.target.name_at, self.preconditioner.bounded)) if self.shelf else set()

    @property
    def tune(self) -> int:
        """The number of warm-up draws, which is small under a well-fitted preconditioner."""
        if self.target.group_level:
            return 250 if self.preconditioner.is_rotated else 500
        return 150 if self.preconditioner.is_curved else 250

    def sample(self, settings: nuts.Settings, seed: int) -> tuple[Array, dict[str, Array]]:
        """Run NUTS, and return the draws in the sampler's coordinates, and their statistics."""
        density, jitter = self.density, 2 if self.preconditioner.is_curved else 1
        start = np.zeros(self.preconditioner.size)
        try:
            _check_initial_point(density, start, jitter)
            return nuts.run(density, start, _safe_jitter(density, start, jitter), settings, seed)
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise InferenceError(
                f"NUTS could not run: {reason}. Is the log density finite near the priors' middle, "
                "and do the data or a proper prior pin down every unknown?"
            ) from error

    def place(self, draws: Array) -> Array:
        """Return the draws in the target's coordinates, with any label switching undone."""
        z = self.preconditioner.place(draws)
        return self.domain.fold(z) if self.domain else z


@dataclass(frozen=True, eq=False)
class Component:
    """The posterior under one choice of the priors' mixture components, with its modes."""

    target: Target
    modes: list[Mode]
    symmetry: Symmetry
    single_run: bool = False  # whether one run, with no box, covers several modes or their images
    share: float = 1.0  # of the posterior, roughly
    peaks_mislead: bool = False  # whether they lie far from the mass, so that no profile is of use

    @cached_property
    @quietly
    @one_blas_thread()
    def parts(self) -> list[Part]:
        """A box for each mode, and one for each shelf beside a mode."""
        target, density = self.target, finite(self.target.density())
        columns, held, found = _top_level_columns(target), np.empty(0, int), []
        if target.group_level:
            hidden = scale_like_columns(
                density, self.modes[0], columns, np.concatenate(target.levels)
            )
            held = np.union1d(target.group_scales, hidden)
        if len(self.symmetry) > 1 and self.single_run:  # a profile would only meet the images
            columns = columns[np.ptp(self.symmetry.images(self.modes[0].z), axis=0)[columns] == 0]
        boxes = partition(density, self.modes)
        if self.peaks_mislead:
            return boxes
        weights = self.share * shares([part.mode.log_mass for part in boxes])
        for part, weight in zip(boxes, weights, strict=True):
            found += split_off_shelves(density, part, weight, columns, held)
            if len(found) > MAX_MODES:
                raise InferenceError(
                    "The likelihood levels off along too many unknowns, whose wide priors then "
                    f"leave over {MAX_MODES} regions to sample. Narrow those priors to the values "
                    "that you think possible."
                )
        return found

    @property
    def has_shelves(self) -> bool:
        return len(self.parts) > len(self.modes)

    @quietly
    @one_blas_thread()
    def regions(self, parameterisation: Parameterisation) -> list[Region]:
        """Return the regions to sample, in this parameterisation if the modes carry over to it."""
        other = parameterisation.applied_to(self.target)
        # A shelf's bounds hold only in the coordinates in which it was found.
        stays = other is self.target or (not self.single_run and self.has_shelves)
        component = self if stays else self._reparameterised(other)
        target, symmetry = component.target, component.symmetry
        if component.single_run:
            [mode] = component.modes
            scales = np.minimum(mode.widths, np.inf if target.centred else 1)
            domain = FundamentalDomain(symmetry, mode) if len(symmetry) > 1 else None
            return [Region(target, Preconditioner.diagonal(mode.z, scales), symmetry, domain)]
        if component is self:
            parts = self.parts
        else:
            parts = partition(finite(target.density()), component.modes)
        return [
            Region(target, fit_preconditioner(target, part), symmetry, shelf=part.shelf)
            for part in parts
        ]

    def _reparameterised(self, other: Target) -> Component:
        """Return the component with its modes carried to the coordinates of ``other``.

        It is returned unchanged if its symmetry does not hold in those.
        """

        def carry(z: Array) -> Array:
            return other.from_centred(self.target.to_centred(z))

        rng, images = np.random.default_rng(0), self.symmetry.images
        z = self.modes[0].z + self.modes[0].widths.clip(max=1) * rng.normal(size=other.size)
        if len(self.symmetry) > 1 and not np.allclose(carry(images(z)), images(carry(z))):
            return self
        density, noise = finite(other.density()), rng.uniform(-1, 1, (32, other.size))
        carried = []
        for mode in self.modes:
            z = carry(mode.z)
            if mode.axes.ndim == 2:
                axes = (carry(mode.z + mode.axes / 1000) - z) * 1000
            else:
                axes = np.median(np.abs(carry(mode.z + noise * mode.axes) - z), 0).clip(1e-300)
            carried.append(Mode(z, density(z)[0], axes))

        def polished(mode: Mode) -> Mode:
            """Return the mode's peak in the new coordinates, or the mode itself if it has none."""
            peak = find_peak(density, mode.z, mode.axes)
            moved = np.linalg.norm((peak.z - mode.z) / mode.widths)
            gaps = [np.linalg.norm((o.z - mode.z) / mode.widths) for o in carried if o is not mode]
            is_same_mode = 3 * moved < min(gaps, default=np.inf)
            return peak if is_same_mode and is_peak(density, peak) else mode

        modes = [polished(mode) if mode.axes.ndim == 2 else mode for mode in carried]
        return replace(self, target=other, modes=modes)


@quietly
@progress.job("Finding modes")
def components(
    model: Model, peaks: Mapping[str, Array], interpreted: bool = False
) -> list[Component]:
    """Return the model's components that have any mass, each with its modes.

    ``peaks`` are the modes of the exact posterior, if there is one.
    """
    targets = (for_search(replace(t, interpreted=interpreted)) for t in component_targets(model))
    located = [(target, find_target_modes(target, peaks)) for target in targets]
    offsets = [target.log_weight + math.log(len(found.symmetry)) for target, found in located]
    pairs = list(zip(located, offsets, strict=True))
    masses = [offset + mode.log_mass for (_, found), offset in pairs for mode in found.modes]
    if not np.isfinite(masses).any():
        raise InferenceError(
            "The posterior density is zero or overflows wherever the prior and the data point."
        )
    result, least = [], np.nanmax(masses) - _NEGLIGIBLE
    for (target, found), offset in pairs:
        if kept := [m for m in found.modes if offset + m.log_mass > least]:
            share = np.exp(offset + kept[0].log_mass - np.nanmax(masses))
            result.append(_component(target, found._replace(modes=kept), share))
    return result


def _top_level_columns(target: Target) -> Indices:
    """Return the columns that are not group effects. Scalars and short vectors come first."""
    positions = np.arange(target.size)
    columns = [
        positions[at] for name, at in target.slices.items() if name not in target.group_level
    ]
    return np.concatenate([positions[:0], *sorted(columns, key=len)])[:_MOST_PROFILED]


def _component(target: Target, found: Modes, share: float) -> Component:
    """Drop the negligible modes, and decide between one run for the rest and a run for each."""
    modes, symmetry, finished = found
    if len(modes) * len(symmetry) > _FEW_MODES:  # leave out what would not get half a draw
        modes = _heaviest(modes, MAX_MISSED_MASS / 10)
    if len(modes) * len(symmetry) > MAX_MODES:
        modes = _heaviest(modes, MAX_MISSED_MASS)
    major = len(_heaviest(modes, _MINOR_SHARE))
    if target.group_level:  # the curvature at the peak says little about the bulk
        modes = [mode._replace(axes=np.minimum(mode.widths, 1)) for mode in modes]
    if finished and len(symmetry) > 1:
        modes = modes[:major] + [
            mode for mode in modes[major:] if not _escapes_to_main(target, symmetry, mode, modes[0])
        ]

    count = len(modes) * len(symmetry)
    single = Component(target, modes[:1], symmetry, single_run=True, share=share)
    # A single run has no box to keep it off a shelf.
    if finished and len(modes) == 1 and count > 1 and not single.has_shelves:
        return single
    hinted = has_hints(target.model)
    may_be_funnels = not hinted and target.size > _MANY_UNKNOWNS and len(symmetry) == 1
    if finished and may_be_funnels and 1 < count <= _MOST_PILOTS and _pilots_agree(single, modes):
        return replace(single, peaks_mislead=True)
    if not hinted and (count > _FEW_MODES or not finished) and _visits_all(single, modes):
        return single
    if finished and count <= MAX_MODES:
        images = [image for mode in modes for image in symmetry.orbit(mode)]
        return Component(target, images, symmetry, share=share)
    if hinted:
        raise InferenceError(
            f"The posterior has over {MAX_MODES} separate modes. "
            "Is a scale far too small for the data?"
        )
    reason = (
        f"The posterior has over {MAX_MODES} separate modes."
        if finished
        else "The search for the posterior's modes kept finding more, so it may have missed some."
    )
    name = _most_divided(target, found.modes)
    raise InferenceError(
        f"{reason} Rule some out with narrower priors, above all on {name}. {SYMMETRY_ADVICE}"
    )


def _heaviest(modes: list[Mode], rest: float) -> list[Mode]:
    """Return the fewest modes that leave out no more than the share ``rest`` of the mass."""
    remaining = np.cumsum(shares([mode.log_mass for mode in modes])[::-1])
    return modes[: (remaining > rest).sum()]


def _pilot_draws(component: Component) -> Array:
    """Return the draws of a short run that is not confined to a box."""
    [region] = component.regions(Parameterisation.of(component.target))
    return region.place(region.sample(_PILOT, seed=0)[0])


def _escapes_to_main(target: Target, symmetry: Symmetry, mode: Mode, main: Mode) -> bool:
    """Return whether NUTS gets from a minor mode to the main one, whose run then covers it."""
    ends = _pilot_draws(Component(target, [mode], symmetry, single_run=True))[:, -1]
    density = finite(target.density())
    return any(leads_to(density, z, main) for z in FundamentalDomain(symmetry, main).fold(ends))


def _pilots_agree(component: Component, modes: list[Mode]) -> bool:
    """Return whether short runs from all these peaks settle on one distribution.

    A factor or item-response model has a peak for each loading, at which that loading is huge and
    the latent values are tiny. NUTS leaves each of them for the same bulk.
    """
    from arviz_stats.base import array_stats

    runs: list[Array] = []
    for mode in modes:
        runs.append(_pilot_draws(replace(component, modes=[mode])))
        r_hats = array_stats.rhat(np.concatenate(runs), chain_axis=0, draw_axis=1)
        if not (r_hats < _PILOT_R_HAT).all():
            return False
    return True


def _visits_all(component: Component, modes: list[Mode]) -> bool:
    """Return whether each half-chain of a short run from the first mode reaches all the others.

    They may lie on one curved ridge, or have only shallow valleys between them.
    """
    draws, density = _pilot_draws(component), finite(component.target.density())
    for mode in modes[1:]:
        folded = FundamentalDomain(component.symmetry, mode).fold(draws)
        for half in folded.reshape(2 * _PILOT.chains, -1, len(mode.z)):
            nearest = np.argsort(np.square((half - mode.z) / mode.widths).sum(1))[:3]
            if not any(leads_to(density, z, mode) for z in half[nearest]):
                return False
    return len(modes) > 1


def _most_divided(target: Target, modes: list[Mode]) -> str:
    """Return the name of the variable on which the modes lie furthest apart."""
    gaps = np.ptp([mode.z for mode in modes], axis=0) / modes[0].widths
    return max(target.slices, key=lambda name: gaps[target.slices[name]].max())


def _safe_jitter(density: Density, start: Array, jitter: float) -> float:
    """Shrink the jitter until no chain would start too far down to climb back during warm-up.

    On a curved ridge, the normal approximation at the mode can be far too wide.
    """
    offsets = np.random.default_rng(0).uniform(-1, 1, (_INITIAL_POINTS_TRIED // 4, len(start)))
    lowest = density(start)[0] - _DEEPEST_START * len(start)
    for _ in range(4):
        heights = density(start + jitter * offsets)[0]
        if not (heights[np.isfinite(heights)] < lowest).any():
            break
        jitter /= 2
    return jitter


def _check_initial_point(density: Density, start: Array, jitter: float) -> None:
    """Raise unless a chain can start somewhere, with a finite density and a nonzero gradient.

    When nutpie finds no start it leaves threads running, which crash Python as it exits.
    """
    rng = np.random.default_rng(0)
    for _ in range(_INITIAL_POINTS_TRIED):
        height, slope = density(start + rng.uniform(-jitter, jitter, len(start)))
        if np.isfinite(height) and np.isfinite(slope).all() and slope.all():
            return
    raise RuntimeError("the density is zero or level wherever a chain could start")
