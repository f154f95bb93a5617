"""Conversion rates in any number of arms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.arms import ArmColumn
from bayeskit.factories.parts.binomial import log_choose
from bayeskit.factories.parts.columns import in_natural_order
from bayeskit.factories.parts.contrasts import CONTRASTS, Contrasted
from bayeskit.factories.parts.tails import unidentified
from bayeskit.factories.parts.visitors import Counts, counts_by_arm
from bayeskit.factories.proportion import Proportion
from bayeskit.formatting import counted
from bayeskit.model import (
    RATE,
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    SeparableArray,
    Slots,
    TailIndex,
    UsualPrior,
    Values,
    Variable,
)
from bayeskit.numerics import POSITIVE, UNIT, Array, Floats, Interval
from bayeskit.priors import Beta, LessOne, Power, Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class ABTest(SeparableArray):
    arms: tuple[str, ...]
    successes: Array
    trials: Array
    has_control: bool  # it is the first arm
    best: str = "highest"
    factory = "ab_test"

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(coords=given.coords, model=None) as model:
            theta, successes = given.parameter("theta"), given.observed("successes")
            pm.Binomial("successes", given.count("trials"), theta, observed=successes, dims="arm")
            if "variant" in given.coords:
                pm.Deterministic("lift", theta[1:] / theta[0] - 1, dims="variant")
            loss = theta - theta.min() if "lowest_is_best" in given else theta.max() - theta
            pm.Deterministic("loss", loss, dims="arm")
        return model

    @staticmethod
    def of(counts: Counts, control: object, best: str) -> ABTest:
        arms = in_natural_order(counts)
        if len(arms) < 2:
            raise InputError(f"arm needs two or more different labels, but has only {arms}.")
        column = ArmColumn("", arms)
        first = column.plain_control if control is None else column.row_of(control)
        arms.insert(0, arms.pop(first or 0))
        successes, trials = np.transpose([counts[arm] for arm in arms])
        return ABTest(tuple(arms), successes, trials, first is not None, best)

    @property
    def control(self) -> str | None:
        return self.arms[0] if self.has_control else None

    @cached_property
    def parameters(self) -> Mapping[str, Variable]:
        return {"theta": replace(RATE, axes={"arm": self.arms})}

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        lift = {"lift": Variable((-1.0, np.inf), {"variant": self.arms[1:]})}
        return (lift if self.has_control else {}) | {"loss": Variable(UNIT, {"arm": self.arms})}

    @property
    def arguments(self) -> dict[str, Any]:
        counts = {"arm": self.arms, "outcome": self.successes, "trials": self.trials}
        control = {"control": self.control} if self.has_control else {}
        return counts | control | ({"best": self.best} if self.best == "lowest" else {})

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"successes": Observed(self.successes, {"arm": self.arms})}

    @property
    def data(self) -> Data:
        return {"trials": self.trials} | ({"lowest_is_best": 1.0} if self.best == "lowest" else {})

    @property
    def sample_size(self) -> float:
        return float(self.trials.sum())

    @property
    def cost(self) -> int:
        return len(self.arms)

    @cached_property
    def each_arm(self) -> Mapping[str, Proportion]:
        counts = self.successes.tolist(), (self.trials - self.successes).tolist()
        return dict(zip(self.arms, map(Proportion, *counts), strict=True))

    @property
    def elements(self) -> list[Proportion]:
        return list(self.each_arm.values())

    def extended(
        self, rows: Any = None, arm: Any = None, outcome: Any = None, trials: Any = None
    ) -> Likelihood:
        counts = counts_by_arm(rows, arm, outcome, trials)
        for label, earlier in self.each_arm.items():
            counts[label] = counts.get(label, 0) + np.array([earlier.successes, earlier.trials])
        return self.of(counts, self.control, self.best)

    def describe(self) -> str:
        lift = (
            f"An arm's lift is its rate over that of the control, {self.control!r}, less 1."
            if self.has_control
            else "No arm is named as the control, so there is no lift."
        )
        return (
            f"{len(self.arms):,} arms, with {self.successes.sum():,.0f} of "
            f"{counted(self.sample_size, 'trial')} successful in all. Each arm is binomial with "
            f"its own rate theta, and its loss is its distance from the {self.best} rate. {lift}"
        )

    def log_likelihood(self, at: Points) -> Floats:
        theta, failures = at["theta"], self.trials - self.successes
        each = self.successes * theta.log + failures * theta.log1m
        return (each + log_choose(self.successes, failures)).sum(-1)

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        successes = rng.binomial(self.trials.astype(int), values["theta"])
        return replace(self, successes=successes.astype(float))

    def check(self, slots: Slots) -> None:
        if isinstance(slots.get("theta"), float):
            raise InputError(f"theta={slots['theta']} leaves no arms to compare. Give it a prior.")

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return float(self.successes.min()), float((self.trials - self.successes).min())

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Beta(0.5, 0.5)

    def usual_priors(self, name: str) -> Iterator[UsualPrior]:
        """Yield a hierarchy. The best of many arms owes some of its lead to luck."""
        if len(self.arms) > 2:
            why = "The arms are alike: their logits are normal, with a HalfNormal(0.5) spread."
            yield UsualPrior("exchangeable", "LogitNormal(Normal(0, 10), HalfNormal(0.5))", why)

    def notes(self, slots: Slots) -> list[str]:
        empty = (label for label, arm in self.each_arm.items() if not arm.trials)
        return [unidentified(f"theta[{label}]", "that arm has no data") for label in empty]

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        theta = at["theta"]
        control, variants = (
            theta.map(lambda rates: rates[..., :1]),
            theta.map(lambda rates: rates[..., 1:]),
        )
        lift = (
            {"lift": CONTRASTS["ratio"].between(control, variants) - 1} if self.has_control else {}
        )
        merit = -theta.x if self.best == "lowest" else theta.x
        return lift | {"loss": merit.max(-1, keepdims=True) - merit}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        """Bound the moments of a lift by the control's tail at 0. A loss has every moment.

        ``tail_index`` describes the arm with the fewest successes, so it is adjusted to the
        control's count.
        """
        if name == "loss":
            return np.inf, np.inf
        return (tail_index("theta", 0) - self.successes.min() + self.successes[0],) * 2

    def element_exactly(self, name: str, index: int, theta: Sequence[Prior]) -> Prior | None:
        if name != "lift":  # a loss has an atom at 0
            return None
        ratio = Contrasted("ratio", theta[0], theta[index + 1], UNIT, POSITIVE, theta[0].order(0))
        return LessOne(ratio)

    def flattening_priors(self, name: str) -> dict[str, Prior]:
        variants = self.arms[1:] if name == "lift" else ()
        return {f"theta[{arm}]": Power(-1, 0) for arm in variants}

    def may_have_atoms(self, name: str) -> bool:
        return name == "loss"


def ab_test(
    rows: Any = None,
    arm: Any = None,
    outcome: Any = None,
    control: str | None = None,
    prior: object = "flat",
    trials: Any = None,
    best: str = "highest",
) -> Model:
    """Each arm's rate ``theta[arm]``, its ``lift[arm]`` over the control, and its ``loss[arm]``.

    The loss is the distance from the best rate. Its mean is the expected loss of choosing the arm,
    and ``P(loss[arm] <= 0)`` is the arm's chance of being best.

    Parameters
    ----------
    rows
        A DataFrame, or a dict of columns. Without it, give each column's values for its name.
    arm, outcome
        The columns of labels, and of outcomes such as TRUE/FALSE, yes/no or 1/0.
    control
        The label of the arm that lifts are measured from, unless it is plainly called the control.
    prior
        The prior on every arm's rate.
    trials
        A column of trials. With it, ``outcome`` counts the successes among them.
    best
        Which rate is best: the ``"highest"``, or for deaths, defects and the like the ``"lowest"``.

    Examples
    --------
    >>> model = bk.ab_test(arm=list("ABC"), outcome=[40, 55, 49], trials=[1000] * 3, control="A")
    >>> round(bk.fit(model, seed=1)["loss[B]"].mean(), 3)
    0.002
    """
    if best not in ("highest", "lowest"):
        raise unknown_name("best", best, ["highest", "lowest"])
    counts = counts_by_arm(rows, arm, outcome, trials)
    return Model.of(ABTest.of(counts, control, best), theta=prior)
