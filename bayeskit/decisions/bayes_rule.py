"""The Bayes estimate of theta, and its posterior risk, as functions of an experiment's outcome."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit.decisions.outcomes import around, corners, fit_at, summed_up, with_marginal_prior
from bayeskit.model import Model
from bayeskit.model.experiment import Experiment
from bayeskit.numerics import Array
from bayeskit.numerics.interpolation import Interpolant
from bayeskit.posterior import Posterior
from bayeskit.posterior.posterior import Loss

_RUNGS = 10  # of a ladder of panels away from the prior, each 16 times as far as the last


@dataclass(frozen=True, eq=False)
class BayesRule:
    model: Model
    experiment: Experiment
    loss: Loss
    _memo: dict[tuple[str, float], float] = field(default_factory=dict)
    _posteriors: dict[float, Posterior] = field(default_factory=dict)

    @cached_property
    def _marginal(self) -> Model:
        return with_marginal_prior(self.model)

    def _posterior(self, outcome: float) -> Posterior:
        if outcome not in self._posteriors:
            self._posteriors[outcome] = fit_at(self._marginal, outcome)["theta"]
        return self._posteriors[outcome]

    def _once(self, what: str, outcome: float, compute: Callable[[Posterior], float]) -> float:
        if (what, outcome) not in self._memo:
            self._memo[what, outcome] = compute(self._posterior(outcome))
        return self._memo[what, outcome]

    def action_at(self, outcome: float) -> float:
        return self._once("action", outcome, lambda posterior: posterior.estimate(self.loss))

    def risk_at(self, outcome: float) -> float:
        def compute(posterior: Posterior) -> float:
            if self.loss == "squared":
                return posterior.sd() ** 2
            if self.loss == "zero-one":  # no single value of a density has any probability
                return 1.0
            action = self.action_at(outcome)
            return posterior.risk(self.loss, action) if np.isfinite(action) else np.nan

        return self._once("risk", outcome, compute)

    @cached_property
    def centre(self) -> float:
        """A typical theta."""
        prior = self.model.priors["theta"]
        ends = [end for end in prior.support if np.isfinite(end)]
        return prior.median() if prior.proper else [*ends, summed_up(self.model).statistic][0]

    @cached_property
    def error(self) -> float:
        """The outcome's sd there."""
        return float(self.experiment.sampling(self.centre).std())

    @cached_property
    def actions(self) -> Interpolant:
        # A search for the best action is less precise than a formula for it.
        precision = 1e-6 if self.loss in ("squared", "absolute") else 1e-5

        def function(outcomes: Array) -> tuple[Array, Array]:
            rows = [
                (self.action_at(x), self._once("spread", x, Posterior.spread))
                for x in outcomes.tolist()
            ]
            actions, spreads = np.array(rows).T
            return actions, precision * spreads

        return Interpolant(function, self._edges, self.experiment.whole)

    @cached_property
    def risks(self) -> Interpolant:
        def function(outcomes: Array) -> tuple[Array, Array]:
            risks = np.array([self.risk_at(x) for x in outcomes.tolist()])
            return risks, 1e-6 * np.abs(risks)

        return Interpolant(function, self._edges, self.experiment.whole)

    @cached_property
    def _edges(self) -> Array:
        """Where the rule may bend: at each component of the prior, and ever further from them."""
        experiment, prior = self.experiment, self.model.priors["theta"]
        if experiment.whole:
            frame = np.array([0, max(experiment.size, 1)])
        else:
            ladder = self.error * 16.0 ** np.arange(1, _RUNGS + 1)
            frame = self.centre + np.concatenate([-ladder, [0], ladder])
        if len(prior.pieces) == 1:
            return np.unique(frame)
        peaks = around(experiment, corners(prior), np.zeros(1))
        return np.union1d(frame, np.clip(peaks, frame.min(), frame.max()))
