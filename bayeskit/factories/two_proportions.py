"""Two independent rates: A/B tests and two-arm trials."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from bayeskit import arguments
from bayeskit.factories.parts.arms import control_first
from bayeskit.factories.parts.two_arms import ARMS, TwoArms, require_pair
from bayeskit.factories.proportion import Proportion
from bayeskit.model import RATE, RATIO, Likelihood, Model, Observed, Rng, Values, Variable
from bayeskit.numerics import Array
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class TwoProportions(TwoArms):
    successes: Array
    trials: Array
    factory = "two_proportions"
    parameters: ClassVar[Mapping[str, Variable]] = dict.fromkeys(ARMS, RATE)
    derived: ClassVar[Mapping[str, Variable]] = {
        "difference": Variable((-1.0, 1.0)),
        "ratio": RATIO,
        "odds_ratio": RATIO,
    }

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(coords=given.coords, model=None) as model:
            control, treatment = given.parameter("control"), given.parameter("treatment")
            rates, successes = pm.math.stack([control, treatment]), given.observed("successes")
            pm.Binomial("successes", given.count("trials"), rates, observed=successes, dims="arm")
            pm.Deterministic("difference", treatment - control)
            ratio = pm.Deterministic("ratio", treatment / control)
            pm.Deterministic("odds_ratio", ratio * (1 - control) / (1 - treatment))
        return model

    @staticmethod
    def of(successes: Any, trials: Any, arms: Any = None) -> TwoProportions:
        hits, totals = arguments.successes_and_trials(successes, trials)
        require_pair(successes=hits, trials=totals)
        order, labels = control_first(arms, successes=successes, trials=trials)
        return TwoProportions(hits[order], totals[order], arms=labels)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"successes": self.successes, "trials": self.trials, **self.labels}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"successes": Observed(self.successes, self.axes)}

    @property
    def data(self) -> Data:
        return {"trials": self.trials}

    def alone(self, name: str) -> Proportion:
        arm = ARMS.index(name)
        return Proportion(float(self.successes[arm]), float(self.trials[arm] - self.successes[arm]))

    def extended(self, successes: Any, trials: Any, arms: Any = None) -> Likelihood:
        more = self.of(successes, trials, self.arms if arms is None else arms)
        self.require_arms_of(more)
        return replace(
            more, successes=self.successes + more.successes, trials=self.trials + more.trials
        )

    def describe(self) -> str:
        control, treatment = map("{:,.0f} of {:,.0f}".format, self.successes, self.trials)
        return (
            f"{self.roles}Successes: {control} under control, {treatment} under treatment. "
            "Each arm is binomial with its own rate."
        )

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        successes = rng.binomial(self.trials.astype(int), [values[name] for name in ARMS])
        return replace(self, successes=successes.astype(float))


def two_proportions(
    successes: Any,
    trials: Any,
    control: object = "flat",
    treatment: object = "flat",
    arms: Any = None,
) -> Model:
    """Two rates, and their ``difference`` (treatment - control), ``ratio`` and ``odds_ratio``.

    Parameters
    ----------
    successes, trials
        Two counts each: (control, treatment). Series with labels may be in either order.
    control, treatment
        The prior on each rate.
    arms
        The labels of (control, treatment). Series with labels need it, unless one label is plainly
        the control's, such as "Control" or "placebo".

    Examples
    --------
    >>> model = bk.two_proportions(successes=(10, 18), trials=(50, 50))
    >>> round(bk.fit(model, method="exact")["difference"].prob(above=0), 3)
    0.961
    """
    return Model.of(
        TwoProportions.of(successes, trials, arms), control=control, treatment=treatment
    )
