"""The risk of the Bayes estimate of theta: at a true value, averaged over the prior, at worst."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit.decisions.outcomes import (
    fit_at,
    outcomes_at_scores,
    prior_breakpoints,
    require_experiment,
    resolving_grid,
    sampling_at,
    sufficient_likelihood,
    true_values,
    with_marginal_prior,
)
from bayeskit.errors import InputError
from bayeskit.formatting import UNDEFINED, Displayed
from bayeskit.model import Experiment, Model, require_proper_priors
from bayeskit.numerics import Array, Floats, Interpolant, in_chunks, maximise, quietly, shares
from bayeskit.posterior import Loss, Posterior, loss_function
from bayeskit.priors import Normal, Prior

_MOST_SUMMED = 4000  # counts summed for one frequentist risk; a longer range is thinned
_SMOOTH_SUMMED = 256  # likewise for the posterior risk, which changes slowly with the outcome
_FAR = 1e9  # standard errors past which floats barely resolve a posterior
_STANDARD = Normal(0, 1)
_SCORES = np.linspace(-8, 8, _SMOOTH_SUMMED)
_WEIGHTS = shares(-(_SCORES**2) / 2)
_OUTER_PANELS = 10  # on each side of the prior, each reaching 16 times as far as the last


@dataclass(frozen=True, eq=False)
class BayesRule:
    """The Bayes estimate of theta, and its posterior risk, as functions of the outcome."""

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

    def _cached(self, what: str, outcome: float, compute: Callable[[Posterior], float]) -> float:
        if (what, outcome) not in self._memo:
            self._memo[what, outcome] = compute(self._posterior(outcome))
        return self._memo[what, outcome]

    def action_at(self, outcome: float) -> float:
        return self._cached("action", outcome, lambda posterior: posterior.estimate(self.loss))

    def risk_at(self, outcome: float) -> float:
        def compute(posterior: Posterior) -> float:
            if self.loss == "squared":
                return posterior.sd() ** 2
            if self.loss == "zero-one":  # no single value of a density has any probability
                return 1.0
            action = self.action_at(outcome)
            return posterior.risk(self.loss, action) if np.isfinite(action) else np.nan

        return self._cached("risk", outcome, compute)

    @cached_property
    def centre(self) -> float:
        """A typical value of theta: the prior's median, if the prior is proper."""
        prior = self.model.priors["theta"]
        ends = [end for end in prior.support if np.isfinite(end)]
        return (
            prior.median()
            if prior.proper
            else [*ends, sufficient_likelihood(self.model).statistic][0]
        )

    @cached_property
    def error(self) -> float:
        """The outcome's sampling sd when theta is at `centre`."""
        return float(self.experiment.sampling(self.centre).std())

    @cached_property
    def actions(self) -> Interpolant:
        # A search for the best action is less precise than a formula for it.
        precision = 1e-6 if self.loss in ("squared", "absolute") else 1e-5

        def function(outcomes: Array) -> tuple[Array, Array]:
            rows = [
                (self.action_at(x), self._cached("spread", x, Posterior.spread))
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
        """The edges for interpolating the rule: at each prior component, then ever further out."""
        experiment, prior = self.experiment, self.model.priors["theta"]
        if experiment.whole:
            edges = np.array([0, max(experiment.size, 1)])
        else:
            distances = self.error * 16.0 ** np.arange(1, _OUTER_PANELS + 1)
            edges = self.centre + np.concatenate([-distances, [0], distances])
        if len(prior.pieces) == 1:
            return np.unique(edges)
        peaks = outcomes_at_scores(experiment, prior_breakpoints(prior), np.zeros(1))
        return np.union1d(edges, np.clip(peaks, edges.min(), edges.max()))


@dataclass(frozen=True, eq=False, repr=False)
class Risk(Displayed):
    """The result of `risk`. Each number is worked out on first use."""

    model: Model
    loss: Loss

    @cached_property
    def _rule(self) -> BayesRule:
        return BayesRule(self.model, _experiment(self.model, "bk.risk"), self.loss)

    @property
    def estimate(self) -> float:
        """The Bayes estimate from the model's own data."""
        return self._rule.action_at(sufficient_likelihood(self.model).statistic)

    @property
    def posterior(self) -> float:
        """The expected loss of that estimate, given those data."""
        return self._rule.risk_at(sufficient_likelihood(self.model).statistic)

    def frequentist(self, theta: Any) -> Floats:
        """Return the mean loss over repeated data, at one true value or at each of several."""
        risks = self._frequentist(true_values(self.model, theta))
        return risks if np.ndim(theta) else float(risks[0])

    @quietly
    def _frequentist(self, truths: Array) -> Array:
        return np.array([self._at(theta) for theta in truths.tolist()])

    def _at(self, theta: float) -> float:
        experiment, actions = self._rule.experiment, self._rule.actions
        if experiment.whole:
            counts, weights = _counts(experiment, np.array([theta]), _MOST_SUMMED)
            held = weights > 0
            return float(weights[held] @ self._losses(theta, actions(counts[held])))
        centre, error = outcomes_at_scores(experiment, theta, np.zeros(1)), self._rule.error
        return _STANDARD.panels.expect(lambda z: self._losses(theta, actions(centre + error * z)))

    @cached_property
    def _losses(self) -> Callable[[Floats, Floats], Array]:
        function = loss_function(self.loss)

        def guarded(truth: float, action: float) -> float:
            try:
                return function(truth, action)
            except ArithmeticError:  # as NumPy would answer
                return np.inf if abs(truth - action) > 0 else np.nan

        return function if isinstance(self.loss, str) else np.vectorize(guarded, otypes=[float])

    @cached_property
    @quietly
    def bayes(self) -> float:
        """The frequentist risk averaged over the prior, which must be proper."""
        require_proper_priors(self.model, "The Bayes risk")
        rule, prior = self._rule, self.model.priors["theta"]
        experiment = rule.experiment
        limits = resolving_grid(prior)[[0, -1]]
        if not experiment.whole:  # further out, the posterior risk has long since settled
            limits = np.clip(limits, *rule.centre + rule.error * np.array([-_FAR, _FAR]))

        def given(theta: Array) -> Array:
            if experiment.whole:
                outcomes, weights = _counts(experiment, theta, _SMOOTH_SUMMED)
            else:
                outcomes, weights = outcomes_at_scores(experiment, theta, _SCORES), _WEIGHTS
            return (weights * rule.risks(outcomes)).sum(-1)

        # By the law of total expectation, this is also the mean of the posterior risk.
        return prior.panels.expect(lambda x: in_chunks(given, _SMOOTH_SUMMED, np.clip(x, *limits)))

    @cached_property
    @quietly
    def worst(self) -> float:
        """The highest frequentist risk over all theta; infinite if it has no bound."""
        rule, prior = self._rule, self.model.priors["theta"]
        if rule.experiment.whole:
            # Even steps on the arcsine scale, which stabilises a binomial's variance.
            grid = np.sin(np.linspace(0, np.pi / 2, 201)) ** 2
        elif self._is_unbounded(prior):
            return np.inf
        else:
            grid = rule.centre + rule.error * np.sinh(
                np.linspace(-1, 1, 61) * self._search_range(prior)
            )
            outer, inner = self._frequentist(grid[[0, -1]]), self._frequentist(grid[[3, -4]])
            if np.any(outer > 1.1 * inner):
                return np.inf
        if prior.proper:
            near = rule.experiment.outline(
                outcomes_at_scores(rule.experiment, prior_breakpoints(prior), np.zeros(1))
            )
            grid = np.union1d(grid, np.clip(np.append(near, resolving_grid(prior)), *grid[[0, -1]]))

        def height(truths: Array) -> Array:
            return np.fmax(self._frequentist(truths), -np.inf)  # passing over undefined points

        found = maximise(height, grid, rounds=4)
        return found[0][1] if found else np.nan

    def _search_range(self, prior: Prior) -> float:
        """Return how far from the centre to seek the worst risk, as asinh(standard errors)."""
        width = np.ptp(prior.quantile([0.01, 0.99])) / self._rule.error if prior.proper else 1.0
        return float(np.arcsinh(min(300 * max(width, 1 / width), _FAR)))

    def _is_unbounded(self, prior: Prior) -> bool:
        """Whether the bias grows without bound in some direction, and the loss with it.

        Far out, the bias is the squared standard error times the slope of the log prior.
        """
        if prior.hyperpriors:
            raise InputError(
                "The worst risk rests on the far tails of the prior, which are not known closely "
                f"enough for {prior}. Use .frequentist(theta), or a prior without hyperpriors."
            )
        centre, scale = self._rule.centre, self._rule.error
        scale += np.ptp(resolving_grid(prior)) if prior.proper else 0
        for side, end in zip((-1, 1), prior.support, strict=True):
            far = centre + side * scale * np.array([1e3, 1e6, 1e9])
            slopes = np.abs(np.diff(prior.logpdf(far)) / np.diff(far))
            steepens = np.isfinite(end) or slopes[1] > 10 * slopes[0]
            losses = self._losses(far, centre)
            if steepens and not losses[-1] <= 1.01 * losses[0]:
                return True
        return False

    @property
    def sentence(self) -> str:
        loss = f"{self.loss} loss" if isinstance(self.loss, str) else "this loss"
        parts = [f"{_text(self.bayes)} on average over the prior"] if self.model.proper else []
        with suppress(InputError):
            worst = f"{_text(self.worst)} at the least favourable true value"
            parts.append("without limit at extreme true values" if self.worst == np.inf else worst)
        return (
            f"Over repeated samples and under {loss}, the Bayes estimate of theta loses "
            f"{', and '.join(parts)}. Given these data, it expects to lose {_text(self.posterior)}."
        )

    def _blocks(self) -> list[str]:
        return [self.sentence]


def _text(value: float) -> str:
    return f"an {UNDEFINED} amount" if np.isnan(value) else f"{value:.4g}"


def _counts(experiment: Experiment, theta: Array, most: int) -> tuple[Array, Array]:
    """Return, for each theta, at most ``most`` evenly spaced counts and weights that sum to 1."""
    low, high = outcomes_at_scores(experiment, theta, np.array([-9.0, 9.0])).T[..., None]
    stride = np.ceil((high - low + 1) / most)
    counts = low + stride * np.arange(np.max((high - low) // stride) + 1)
    weights = sampling_at(experiment, theta[:, None]).pmf(counts) * (counts <= high)
    return np.minimum(counts, high), weights / weights.sum(-1, keepdims=True)


def _experiment(model: Model, what: str) -> Experiment:
    experiment = require_experiment(model, what)
    if experiment.whole and np.isinf(experiment.sampling(0.5).support()[1]):
        raise InputError(
            f"{what} covers a fixed number of trials, and a normal mean with known sigma. This "
            "model's count has no upper limit."
        )
    return experiment


def risk(model: Model, loss: Loss = "squared") -> Risk:
    """Return the risks of estimating theta by the Bayes rule for the model's prior and this loss.

    Parameters
    ----------
    model
        A binomial model, or a normal one with known sigma.
    loss
        ``"squared"``, ``"absolute"``, ``"zero-one"``, or ``lambda truth, action: ...``.

    Returns
    -------
    Risk
        With ``.frequentist(theta)``, ``.bayes``, ``.worst``, ``.posterior`` and ``.estimate``.

    Examples
    --------
    >>> risk = bk.risk(bk.patty_tasting(13, 16))
    >>> round(1 / risk.bayes), round(risk.frequentist(0.5), 5)
    (108, 0.01235)
    """
    _experiment(model, "bk.risk")
    function = loss_function(loss)
    try:
        with suppress(ArithmeticError):
            float(function(0.25, 0.5))
    except (TypeError, ValueError) as error:
        raise InputError(f"loss must take (truth, action) and give a number: {error}.") from None
    model.require_proper_posterior()
    return Risk(model, loss)


def minimax_prior(model: Model) -> Prior:
    """Return the prior whose Bayes rule has the least worst risk under squared loss.

    For n trials it is Beta(√n/2, √n/2). For a normal mean it is flat: the rule is the sample mean.

    Examples
    --------
    >>> bk.minimax_prior(bk.patty_tasting(13, 16))
    Beta(2, 2)
    """
    if prior := _experiment(model, "bk.minimax_prior").minimax:
        return prior
    raise InputError("The minimax prior is known only for one or more trials of a perfect test.")
