"""Check a sample's convergence, allowing for pooled runs and for symmetric modes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeskit.errors import InferenceError
from bayeskit.exact import Exact
from bayeskit.formatting import Displayed, counted, listed
from bayeskit.model import Model, element_names, values_of
from bayeskit.numerics import REAL, Array, Indices, Interval, PrecisePoint, quietly
from bayeskit.posterior import Range, effective_size
from bayeskit.priors import Prior
from bayeskit.sampling.modes.boxes import LEAST_SHELF
from bayeskit.sampling.modes.symmetry import Symmetry
from bayeskit.sampling.parameterisation import may_funnel
from bayeskit.sampling.runs import Sample
from bayeskit.sampling.walls import wall_advice

if TYPE_CHECKING:
    import pandas as pd

MAX_R_HAT = 1.01
MIN_ESS = 1000
USUAL_ESS = 400  # the usual limit, for a user's trace and wherever draws are costly
_HOPELESS_R_HAT, _HOPELESS_DIVERGENCES = 1.1, 0.25
DIVERGENCE_ALLOWANCE = 1e-3
MAX_DISAGREEMENT = 4.5  # Monte Carlo standard errors
_LEAST_RUN_WEIGHT = 1e-3  # a run with a smaller share cannot move a summary
_MOST_EXTRAPOLATED = 0.05  # of the draws
_DRAWS_PER_SHELF = 3  # with none there, the Monte Carlo errors would ignore the shelf
_MOST_DIAGNOSED, _SUSPECTS = 40, 5  # of a longer array of groups, only the worst are measured
_LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])


class Mixing(NamedTuple):
    """The R-hat and effective sample sizes of one quantity."""

    r_hat: float
    ess_bulk: float
    ess_tail: float

    @staticmethod
    def of(chains: Array) -> Mixing:
        from arviz_stats.base import array_stats

        if chains.shape[1] < 8 or not np.ptp(chains) > 0:
            return Mixing(np.inf, 0.0, 0.0)
        bulk = array_stats.ess(chains, method="bulk")
        tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
        return Mixing(r_hat(chains), float(bulk), float(tail))


@quietly
def r_hat(chains: Array) -> float:
    """Return the rank-normalised split R-hat, or infinity if the chains never moved."""
    from arviz_stats.base import array_stats

    if len(chains) == 1:  # ArviZ needs two
        chains = chains[0, chains.size % 2 :].reshape(2, -1)
    return float(np.nan_to_num(array_stats.rhat(chains), nan=np.inf, posinf=np.inf))


def disagreement(chains: Array, exact: Prior) -> float:
    """Return the largest gap between the drawn and exact CDFs, in Monte Carlo standard errors."""
    gaps = [0.0]
    quantiles = exact.quantile(_LEVELS)
    for quantile, chance in zip(quantiles, exact.cdf(quantiles), strict=True):
        # A quantile among draws that have rounded onto a bound tells nothing.
        rounding = 8 * np.spacing(abs(quantile))
        if 0.01 < chance < 0.99 and exact.mass(quantile - rounding, quantile + rounding) < 1e-3:
            below = (chains <= quantile).astype(float)
            error = np.sqrt(chance * (1 - chance) / effective_size(below))
            gaps.append(abs(below.mean() - chance) / error)
    return float(max(gaps))


@dataclass(frozen=True, repr=False)
class Diagnostics(Displayed):
    """How the sampler did. An exact fit has no sampler, so only ``notes`` say anything."""

    mixing: Mapping[str, Mixing] = field(default_factory=dict)
    draws: int = 0  # over all chains
    divergences: int = 0
    allowance: float = DIVERGENCE_ALLOWANCE  # the share of divergences that passes
    tree_depth: int = 0
    max_depth_hits: int = 0
    target_accept: float = np.nan
    runs: int = 0  # one for each mixture component and separate mode
    disagreement: float | None = None  # with the exact posterior, in standard errors
    notes: tuple[str, ...] = ()
    least_ess: float = MIN_ESS  # the smallest effective sample size that passes
    pareto_k: float | None = None  # of the weights, if the draws are another fit's, reweighted
    doubt: str = ""  # describes any further check that failed
    sampler: str = "NUTS"
    from_trace: bool = False  # whether the fit was made from a user's trace

    @property
    def r_hat(self) -> float:
        """The largest R-hat of any unknown."""
        return max((mixing.r_hat for mixing in self.mixing.values()), default=1.0)

    @property
    def ess_bulk(self) -> float:
        """The smallest bulk effective sample size of any unknown."""
        return min((mixing.ess_bulk for mixing in self.mixing.values()), default=np.inf)

    @property
    def ess_tail(self) -> float:
        """The smallest tail effective sample size of any unknown."""
        return min((mixing.ess_tail for mixing in self.mixing.values()), default=np.inf)

    @property
    def problems(self) -> list[str]:
        """A description of each check that failed."""
        ess, gap = min(self.ess_bulk, self.ess_tail), self.disagreement or 0
        problems = []
        if not self.r_hat <= MAX_R_HAT:
            worst = max(self.mixing, key=lambda name: self.mixing[name].r_hat)
            problems.append(f"R-hat is {self.r_hat:.3f} for {worst}, above {MAX_R_HAT}")
        if not ess >= self.least_ess:
            worst = min(self.mixing, key=lambda name: min(self.mixing[name][1:]))
            problems.append(
                f"the effective sample size (ESS) is {ess:,.0f} for {worst}, "
                f"below {self.least_ess:,.0f}"
            )
        if self.divergences > self.allowance * self.draws:
            problems.append(f"{self.divergences:,} of {self.draws:,} draws were divergences")
        if not gap <= MAX_DISAGREEMENT:
            problems.append(f"the draws are {gap:.1f} standard errors from the exact posterior")
        return problems + [self.doubt] * bool(self.doubt)

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def is_hopeless(self) -> bool:
        """Whether the chains disagree or diverge so much that more of the same would not help."""
        return self.r_hat > _HOPELESS_R_HAT or self.divergences > _HOPELESS_DIVERGENCES * self.draws

    @property
    def table(self) -> pd.DataFrame:
        """R-hat and effective sample sizes as a DataFrame, indexed by quantity."""
        import pandas as pd

        return pd.DataFrame(list(self.mixing.values()), list(self.mixing), list(Mixing._fields))

    @property
    def sentence(self) -> str:
        if not self.draws:
            return "Computed exactly, without sampling."
        if not self.ok:
            return f"{self.sampler} failed its checks: {'; '.join(self.problems)}."
        ess = f"ESS at least {min(self.ess_bulk, self.ess_tail):,.0f}"
        passed = (
            f"{self.sampler} passed its checks: {self.draws:,} draws, R-hat at most "
            f"{self.r_hat:.3f}, {ess}, {counted(self.divergences, 'divergence')}, "
            f"tree depth at most {self.tree_depth}."
        )
        passed = "The fit comes from an existing trace. " * self.from_trace + passed
        if self.pareto_k is not None:
            passed = (
                f"Reweighted from {self.draws:,} {self.sampler} draws under another prior: "
                f"Pareto k {self.pareto_k:z.2f}, {ess}."
            )
        if self.disagreement is None:
            return passed
        return (
            f"{passed} The draws agree with the exact posterior "
            f"(largest gap {self.disagreement:.1f} standard errors)."
        )

    def _blocks(self) -> list[str]:
        return [self.sentence, *self.notes]


def diagnose(model: Model, exact: Exact | None, drawn: Sample) -> Diagnostics:
    """Run every check on a sample, and compare it with the exact posterior if there is one."""
    stats, runs = drawn.stats, drawn.runs
    checked = Diagnostics(
        mixing=_mixing(model, drawn),
        draws=stats["diverging"].size,
        divergences=int(stats["diverging"].sum()),
        tree_depth=int(stats["tree_depth"].max()),
        max_depth_hits=int(stats["reached_max_treedepth"].sum()),
        runs=len(drawn.runs),
        disagreement=largest_gap(exact, drawn),
        notes=tuple(model.notes),
        # One divergence may be the only sign of a funnel that no chain could enter.
        allowance=0 if runs and may_funnel(runs[0].region.target) else DIVERGENCE_ALLOWANCE,
    )
    return _with_symmetry(checked, drawn) if runs else checked


def largest_gap(exact: Exact | None, drawn: Sample) -> float | None:
    """Return the largest gap between the draws and the exact posterior, in standard errors."""
    pairs = exact.beside(drawn.points) if exact else ()
    return max(itertools.starmap(disagreement, pairs), default=None)


def bound_advice(model: Model, drawn: Sample) -> str:
    """Return advice on a belief whose bound the draws run into, or "" if there is none."""
    return wall_advice(
        model, {**{name: point.x for name, point in drawn.points.items()}, **drawn.latent}
    )


def require_replaced_priors_known(model: Model, drawn: Sample) -> None:
    """Refuse draws that lie where the density of a replaced prior is only an extrapolation."""
    draws = {**{name: point.x for name, point in drawn.points.items()}, **drawn.latent}
    for expression, _, correction, axis in model.factors:
        if correction and axis and correction.known != REAL:
            places = axis.at(values_of(model, axis.variables, draws))
            if np.mean(~Range(*correction.known).contains(places)) > _MOST_EXTRAPOLATED:
                raise InferenceError(
                    f"The posterior of {expression} lies far in a tail of what the other priors "
                    "say of it, too far for that to be taken out. Weaken those priors, or put "
                    "this one on a parameter."
                )


def columns_of(model: Model, drawn: Sample) -> dict[str, Array]:
    """Return the (chain, draw) array of each sampled element, by its name."""
    arrays = {
        name: _without_ties(point, model.support(name)) for name, point in drawn.points.items()
    }
    found: dict[str, Array] = {}
    for name, values in (arrays | dict(drawn.latent)).items():
        columns = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
        # A constraint can fix some elements, as on a correlation matrix's diagonal.
        moving = np.ptp(columns, axis=(1, 2)) > 1e-13 * np.abs(columns).max(axis=(1, 2))
        checked = moving if name in drawn.latent and moving.any() else np.ones_like(moving)
        pairs = zip(element_names(model, name), columns, strict=True)
        found |= itertools.compress(pairs, checked)
    return found


def _mixing(model: Model, drawn: Sample) -> dict[str, Mixing]:
    columns = columns_of(model, drawn)
    for name in drawn.latent:
        elements = [label for label in element_names(model, name) if label in columns]
        if (
            len(elements) > _MOST_DIAGNOSED
            and drawn.latent[name].shape[1] > 1
            and model.variable(name).group_level
        ):
            suspects = _slowest(np.array([columns[label] for label in elements]))
            for label in np.delete(elements, suspects):
                del columns[label]
    mixing = {name: Mixing.of(chains) for name, chains in columns.items()}
    if len(drawn.runs) <= 1:
        return mixing
    within, ceiling = _r_hat_within_runs(drawn), np.nan_to_num(drawn.weight_ess)
    tail = MIN_ESS * _fewest_on_a_shelf(drawn) / _DRAWS_PER_SHELF
    return {
        name: Mixing(
            max(pooled.r_hat, within), min(pooled.ess_bulk, ceiling), min(pooled.ess_tail, tail)
        )
        for name, pooled in mixing.items()
    }


@quietly
def _slowest(elements: Array) -> Indices:
    """Return the few of many (chain, draw) arrays that mix worst, by a quick look at them all.

    Where mixing is slow, stretches of a chain differ in their mean or in their distance from the
    median. Both short and long stretches are compared.
    """
    count, chains, draws = elements.shape
    distances = np.abs(elements - np.median(elements, axis=(1, 2), keepdims=True))
    found = []
    for values, stretches in itertools.product((elements, distances), (2, min(20, draws))):
        length = draws // stretches
        means = values[..., : stretches * length].reshape(count, chains * stretches, -1).mean(-1)
        found += list(np.argsort(means.var(1) / values.var((1, 2)))[-_SUSPECTS:])
    return np.unique(found)


def _fewest_on_a_shelf(drawn: Sample) -> float:
    """Return the number of pooled draws that the lightest shelf is expected to get."""
    shelves = drawn.weights[[run.region.shelf for run in drawn.runs]]
    return float(shelves[shelves > LEAST_SHELF].min(initial=np.inf) * drawn.stats["lp"].size)


def _r_hat_within_runs(drawn: Sample) -> float:
    """Return the runs' average R-hat, since pooling at random would hide chains that disagree.

    R-hat squared is a ratio of variances, so each run adds to it by its share of the draws.
    """
    matters = drawn.weights > _LEAST_RUN_WEIGHT
    worst = [
        max(map(r_hat, np.moveaxis(run.draws, -1, 0)))
        for run in itertools.compress(drawn.runs, matters)
    ]
    return float(np.sqrt(np.average(np.square(worst), weights=drawn.weights[matters])))


def _without_ties(point: PrecisePoint, support: Interval) -> Array:
    """Return the draws, or their logs or logits if rounding onto a bound has tied them."""
    if point.x.min() > support[0] and point.x.max() < support[1]:
        return point.x
    if support[1] == 1 and support[0] >= 0:
        return point.log_odds
    return point.log if support[0] == 0 else point.x


def _with_symmetry(checked: Diagnostics, drawn: Sample) -> Diagnostics:
    """Add a note on any symmetry, and require the draws to pass under a single labelling too.

    The draws are given their labels at random, which would hide slow mixing.
    """
    run = drawn.runs[np.argmax(drawn.weights)]
    if len(run.region.symmetry) == 1:
        return checked
    mixing = checked.mixing
    if run.region.domain:
        r_hats, bulks, _ = zip(*map(Mixing.of, np.moveaxis(run.coordinates, -1, 0)), strict=True)
        r_hat, ess = max(r_hats), min(bulks) / drawn.weights.max()
        mixing = {
            name: Mixing(
                max(relabelled.r_hat, r_hat), min(relabelled.ess_bulk, ess), relabelled.ess_tail
            )
            for name, relabelled in mixing.items()
        }
    return replace(
        checked, mixing=mixing, notes=(*checked.notes, _symmetry_note(run.region.symmetry))
    )


def _symmetry_note(symmetry: Symmetry) -> str:
    names = listed(symmetry.names)
    covered = f"The draws cover all {len(symmetry):,} arrangements equally"
    if symmetry.exchanges:
        return (
            f"The labels of {names} can be exchanged without changing the posterior. {covered}, "
            "so a summary of one label averages over them all. To tell them apart, order them in "
            "the model, as with transform=pm.distributions.transforms.ordered."
        )
    return (
        f"Signs in {names} can be flipped without changing the posterior. {covered}. "
        "To settle a sign, give it a positive prior."
    )
