"""Leaving data out: each study of a meta-analysis, or each observation to score a likelihood."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bayeskit import fitting, progress
from bayeskit.claims import Claim
from bayeskit.compare.verdict import outcome
from bayeskit.errors import InferenceError, InputError, NotApplicableError
from bayeskit.fitting import Fit
from bayeskit.model import Model, PoolingStudies, simulate
from bayeskit.numerics import Array, log_sum_exp, quietly
from bayeskit.process import silenced
from bayeskit.robustness import MAX_PARETO_K

if TYPE_CHECKING:
    import pandas as pd

MOST_LEFT_OUT = 30
NO_ANSWER = "no answer"
_COLUMNS = ["median", "lower", "upper", "value", "mcse", "bound", "outcome", "reason"]
_DRAWS = 1000  # that rank the studies by their influence
_SCORE_COLUMNS = ["elpd", "se", "p", "elpd_diff", "dse", "pareto_k"]
_REPLICATES = 200
_JITTER = 1e-9


def leave_one_out(fit: Fit, claim: Claim | None, may_sample: bool = True) -> pd.DataFrame:
    """Return the median and 95% interval of mu, and the claim, with each study left out.

    Each row is a fit of its own. Past `MOST_LEFT_OUT` studies, only the most influential get one.
    """
    import pandas as pd

    model, likelihood = fit.model, fit.model.likelihood
    if not isinstance(likelihood, PoolingStudies) or len(likelihood.estimates) < 2:
        raise NotApplicableError("Only a meta-analysis of several studies can leave one out.")
    labels = list(map(str, model.variable("theta").axes["group"]))
    chosen = range(len(labels)) if len(labels) <= MOST_LEFT_OUT else _influential(fit, likelihood)
    rows = {}
    for study in progress.steps(chosen, len(chosen)):
        try:
            fewer = replace(model, likelihood=likelihood.without(study)).with_priors()
            rows[labels[study]] = _row(fewer, claim, fit.seed, may_sample)
        except (InputError, InferenceError) as error:
            rows[labels[study]] = {"outcome": NO_ANSWER, "reason": str(error)}
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="study"), _COLUMNS)


def _row(model: Model, claim: Claim | None, seed: int, may_sample: bool) -> dict[str, object]:
    try:
        if claim:
            claim.check(model)
    except InputError:  # it passed with every study in
        model.require_proper_posterior()
        raise InputError("The claim needs that study.") from None
    fit = fitting.exact_fit(model, seed) or fitting.fit(
        model, "nuts" if may_sample else "exact", seed
    )
    row: dict[str, object] = {"outcome": "", "reason": ""}
    if "mu" in model.priors:
        row |= zip(_COLUMNS, fit.best("mu").quantile([0.5, 0.025, 0.975]), strict=False)
    if claim:
        estimate = claim.evaluate(fit, exactly=True)
        row |= zip(("value", "mcse", "bound"), estimate, strict=True)
        row["outcome"] = outcome(claim, estimate).value
    return row


@quietly
def _influential(fit: Fit, likelihood: PoolingStudies) -> list[int]:
    """Return the studies whose absence moves the posterior furthest, in each of many directions.

    The directions combine the mean of mu, its variance and the mean of tau. Any smooth claim moves
    most along some such direction, or along a moderator's coefficient. Importance sampling is
    enough to rank the moves.
    """
    at = fit.quantities.flat_points(thin=max(fit.shape[0] * fit.shape[1] // _DRAWS, 1))
    log_weights = -likelihood.group_log_likelihoods(at)
    weights = np.exp(log_weights - log_sum_exp(log_weights, axis=0))
    mu, tau = at["mu"].x, at["tau"].x
    features = np.array([mu, np.square(mu - mu.mean()), tau])
    moves = (features - features.mean(axis=1, keepdims=True)) @ weights
    moves = np.nan_to_num(moves / moves.std(axis=1, keepdims=True))
    directions = np.array(
        [signs for signs in itertools.product((-1, 0, 1), repeat=3) if any(signs)]
    )
    chosen = [np.argmax(directions @ moves, axis=1)]
    for name in likelihood.moderators:
        slopes = at[name].x.reshape(len(mu), -1).T @ weights
        chosen += [slopes.argmin(axis=1), slopes.argmax(axis=1)]
    return np.unique(np.concatenate(chosen)).tolist()


def predictive_scores(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Return each fit's PSIS-LOO score, with its difference from the first fit's."""
    import pandas as pd

    scored = [_scores(fit) for fit in fits.values()]
    on_masses = [_on_point_masses(fit) for fit in fits.values()]
    reference, rows = scored[0][0], []
    for (scores, *row, pareto_k), on_mass in zip(scored, on_masses, strict=True):
        # A density changes with the data's unit and a probability does not, so their difference
        # means nothing.
        comparable = scores.shape == reference.shape and np.array_equal(on_mass, on_masses[0])
        gaps = scores - reference if comparable else np.array([np.nan])
        rows.append([*row, gaps.sum(), gaps.std() * len(gaps) ** 0.5, pareto_k])
    return pd.DataFrame(rows, pd.Index(list(fits), name="prior"), _SCORE_COLUMNS)


def clearly_better(scores: pd.DataFrame) -> list[str]:
    """Return the fits whose score is reliable, and beats the first's by over twice its error."""
    reliable = scores[scores["pareto_k"] <= MAX_PARETO_K]
    return list(reliable.index[reliable["elpd_diff"] > 2 * reliable["dse"]])


def _on_point_masses(fit: Fit) -> NDArray[np.bool_]:
    """Return, for each observation, whether the model gives it a probability and not a density.

    That is so for a count, a hurdle's zero or a censored time. Replicates show it: they are all
    whole numbers, or some hit the observed value exactly.
    """
    observed = {name: np.ravel(data.values) for name, data in fit.model.likelihood.observed.items()}
    rng, draws = np.random.default_rng(0), fit.quantities.draws
    places = zip(*(rng.integers(length, size=_REPLICATES) for length in fit.shape), strict=True)
    try:
        replicates = [
            simulate(fit.model, rng, {name: values[place] for name, values in draws.items()})
            for place in places
        ]
    except NotApplicableError:  # as with a Potential; then the data's own type must tell
        replicates = []
    found = [np.zeros(0, bool)]
    for name, values in observed.items():
        simulated = np.ravel([replicate[name] for replicate in replicates])
        if not replicates:
            found.append(np.full(len(values), values.dtype.kind in "biu"))
        elif np.array_equal(simulated, simulated.round()):
            found.append(np.ones(len(values), bool))
        else:
            found.append(np.isin(values, simulated))
    return np.concatenate(found)


def _scores(fit: Fit) -> tuple[Array, float, float, float, float]:
    """Return the pointwise elpd, its sum, its error, p_loo and the largest Pareto k."""
    import xarray as xr
    from arviz_stats import loo

    terms = fit.trace["log_likelihood"].data_vars.values()
    values = np.concatenate([np.reshape(term.values, (*fit.shape, -1)) for term in terms], -1)
    if values.shape[-1] < 2:  # with its one observation left out, only the prior remains
        return np.array([np.nan]), np.nan, np.nan, np.nan, np.nan
    # ArviZ raises on a term that is the same in every draw, as a known chance of a zero is.
    values = values + _JITTER * np.random.default_rng(0).random(values.shape)
    pointwise = xr.Dataset({"all": (("chain", "draw", "observation"), values)})
    tree = xr.DataTree.from_dict({"log_likelihood": pointwise})
    efficiency = min(fit.diagnostics.ess_bulk / values[..., 0].size, 1)
    with silenced():  # the table has the largest Pareto k
        found = loo(tree, pointwise=True, reff=efficiency)
    return found.elpd_i.values, found.elpd, found.se, found.p, float(found.pareto_k.max())
