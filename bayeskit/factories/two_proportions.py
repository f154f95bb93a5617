"""Two independent rates: A/B tests and two-arm trials."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import expit

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.coin_bias import Coin
from bayeskit.model.experiment import Experiment
from bayeskit.model.likelihood import Likelihood, Points, Rng, Slots, Values
from bayeskit.model.model import Model
from bayeskit.model.parts.arms import control_first
from bayeskit.model.parts.binomial import (
    RATE,
    beta_update,
    empirical_logit,
    log_choose,
    logit_statistics,
    trials_experiment,
)
from bayeskit.model.parts.contrasts import CONTRASTS, Contrasted
from bayeskit.model.parts.normal import from_statistics
from bayeskit.model.parts.tails import order_of, unidentified
from bayeskit.model.variable import Data, Observed, Variable
from bayeskit.numerics import POSITIVE, Array, Floats, Interval
from bayeskit.priors import Beta, Prior

if TYPE_CHECKING:
    from bayeskit.model.graph import Given, PyMCModel, Tensor


_ARMS = ("control", "treatment")


@dataclass(frozen=True, eq=False)
class TwoArms(Likelihood):
    successes: Array
    trials: Array
    arms: tuple[str, ...] | None = None  # the labels of (control, treatment)
    factory, forecasts, default_size, cost = "two_proportions", _ARMS[::-1], None, 1
    parameters: ClassVar[Mapping[str, Variable]] = dict.fromkeys(_ARMS, RATE)
    derived: ClassVar[Mapping[str, Variable]] = {
        "difference": Variable((-1.0, 1.0)),
        "ratio": Variable(POSITIVE),
        "odds_ratio": Variable(POSITIVE),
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
    def of(successes: Any, trials: Any, arms: Any = None) -> TwoArms:
        hits, totals = arguments.successes_and_trials(successes, trials)
        if len(totals) != 2:
            raise InputError(
                "successes and trials need two values each, (control, treatment), "
                f"not {len(totals)}."
            )
        order, labels = control_first(arms, successes=successes, trials=trials)
        return TwoArms(hits[order], totals[order], labels)

    @property
    def arguments(self) -> dict[str, Any]:
        labels = {"arms": self.arms} if self.arms else {}
        return {"successes": self.successes, "trials": self.trials, **labels}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"successes": Observed(self.successes, {"arm": self.arms or _ARMS})}

    @property
    def data(self) -> Data:
        return {"trials": self.trials}

    @property
    def sample_size(self) -> float:
        return float(self.trials.sum())

    def _counts(self, name: str) -> tuple[float, float]:
        arm = _ARMS.index(name)
        return float(self.successes[arm]), float(self.trials[arm] - self.successes[arm])

    def alone(self, name: str) -> Likelihood:
        return Coin(*self._counts(name))

    def extended(self, successes: Any, trials: Any, arms: Any = None) -> Likelihood:
        more = self.of(successes, trials, self.arms if arms is None else arms)
        if self.arms and more.arms != self.arms:
            raise InputError(f"The new arms {more.arms} must be the earlier ones, {self.arms}.")
        return TwoArms(self.successes + more.successes, self.trials + more.trials, more.arms)

    def describe(self) -> str:
        control, treatment = map("{:,.0f} of {:,.0f}".format, self.successes, self.trials)
        roles = "The control is {!r} and the treatment is {!r}. " if self.arms else ""
        return (
            f"{roles.format(*self.arms or ())}Successes: {control} under control, {treatment} "
            "under treatment. Each arm is binomial with its own rate."
        )

    def log_likelihood(self, at: Points) -> Floats:
        def arm(name: str) -> Floats:
            hits, misses = self._counts(name)
            return hits * at[name].log + misses * at[name].log1m + log_choose(hits, misses)

        return arm("control") + arm("treatment")

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        successes = rng.binomial(self.trials.astype(int), [values[name] for name in _ARMS])
        return replace(self, successes=successes.astype(float))

    def decay(self, name: str, slots: Slots) -> Interval:
        return self._counts(name)

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Beta(0.5, 0.5)

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        return beta_update(prior, *self._counts(name))

    def hints(self, name: str) -> list[float]:
        return [expit(empirical_logit(*self._counts(name))[0])]

    @property
    def statistics(self) -> Data:
        control, treatment = (logit_statistics(name, *self._counts(name)) for name in _ARMS)
        return {**control, **treatment}

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        return from_statistics(given, *_ARMS)

    def notes(self, slots: Slots) -> list[str]:
        empty = (name for name in _ARMS if not sum(self._counts(name)))
        unknown = (name for name in empty if isinstance(slots[name], Prior))
        return [unidentified(name, "that arm has no trials") for name in unknown]

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        control, treatment = (at[name] for name in _ARMS)
        return {name: contrast.between(control, treatment) for name, contrast in CONTRASTS.items()}

    def moment_bounds(
        self, name: str, slots: Slots, order: Callable[[str, float], float]
    ) -> Interval:
        return (_moments(name, order),) * 2

    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        control, treatment = (posteriors[name] for name in _ARMS)
        if not (isinstance(control, Prior) and isinstance(treatment, Prior)):
            return {}

        def order(arm: str, end: float) -> float:
            return order_of(posteriors[arm], end)

        return {
            name: Contrasted(name, control, treatment, variable.range, _moments(name, order))
            for name, variable in self.derived.items()
        }

    def experiment(self, values: Values, size: float) -> Experiment:
        return trials_experiment(size)


def _moments(contrast: str, order: Callable[[str, float], float]) -> float:
    if contrast == "difference":
        return np.inf
    return min(order("control", 0), np.inf if contrast == "ratio" else order("treatment", 1))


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
    return Model.of(TwoArms.of(successes, trials, arms), control=control, treatment=treatment)
