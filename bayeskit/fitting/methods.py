"""Choose between the exact posterior and NUTS, fit by it, and refuse a fit that is not sound."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral

from bayeskit import arguments, progress
from bayeskit.errors import InferenceError, InputError, unknown_name
from bayeskit.exact import Exact, Joint
from bayeskit.factories import as_model
from bayeskit.fitting import pooling, without_gradient
from bayeskit.fitting.result import USUAL_SHAPE, Fit
from bayeskit.formatting import listed
from bayeskit.model import Conjugate, Model, require_model
from bayeskit.sampling import (
    SAMPLING,
    Diagnostics,
    Evidence,
    bound_advice,
    component_targets,
    most_draws,
    require_replaced_priors_known,
    retries,
    stream,
)

METHODS = ("nuts", "exact")
MAX_CHAINS = 256


def choose_seed(seed: object) -> int:
    """Return the user's seed after checking it, or a random one if it is None."""
    if seed is None:
        return secrets.randbits(31)
    if isinstance(seed, bool) or not isinstance(seed, int | Integral) or int(seed) < 0:
        raise InputError(f"seed={seed!r} must be a whole number, 0 or more.")
    return int(seed)


def has_exact_posterior(model: Model, cheap: bool = False) -> bool:
    """Whether the exact method serves the model and, with ``cheap``, costs no more than NUTS.

    Nothing is computed, so an integral may yet fail to converge.
    """
    exact = Exact.of(model)
    return exact is not None and (exact.affordable or not cheap)


def needs_double_integral(model: Model) -> bool:
    """Return whether the exact posterior is a double integral, and so slower than reweighting."""
    exact = Exact.of(model)
    return exact is not None and isinstance(exact.unknowns, Joint)


def cheap_exact_posterior(model: Model) -> Exact | None:
    """Return the computed posterior; None if it costs more than NUTS or does not converge."""
    exact = Exact.of(model)
    with suppress(InferenceError):
        return exact.computed() if exact and exact.affordable else None
    return None


def exact_fit(model: Model, seed: int = 0) -> Fit | None:
    """Return the model's exact fit, or None if it has none that is cheap and converges."""
    if not (exact := cheap_exact_posterior(model)):
        return None
    prepare(model, "exact")
    return Fit(model, "exact", seed, USUAL_SHAPE, Diagnostics(notes=tuple(model.notes)), exact)


def evidence_of(model: Model, seed: int, draws: int = 1000) -> Evidence:
    """Return a model's log marginal likelihood by the cheaper method."""
    if exact := cheap_exact_posterior(model):
        return Evidence(exact.log_evidence, 0.0)
    return fit(model, seed=seed, draws=draws).evidence


def exact_log_evidences(models: Sequence[Model]) -> list[float] | None:
    """Return each model's exact log evidence; None unless all are cheap and converge."""
    exacts = [exact for exact in map(Exact.of, models) if exact and exact.affordable]
    with suppress(InferenceError):
        return [exact.log_evidence for exact in exacts] if len(exacts) == len(models) else None
    return None


def prepare(model: Model, method: str) -> Exact | None:
    """Refuse a model that cannot be fitted, and return its exact posterior, not yet computed.

    The result is None if there is none, or if the method is NUTS and it would cost more than NUTS.
    """
    require_model(model)
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if not (model.size or model.groups):
        raise InputError("Every parameter is known, so there is nothing to fit. Give one a prior.")
    model.require_proper_posterior()
    exact = Exact.of(model)
    if method == "exact" and not exact:
        unknowns = f"has {listed(model.unknowns)}"
        if not model.tractable:
            unknowns = "is a PyMC model"
        if model.beliefs:
            unknowns = f"has the {listed(f.title for f in model.factors)}, which it cannot take"
        raise InputError(
            f'method="exact" needs a prebuilt model with at most two unknowns, '
            f'but this one {unknowns}. Use NUTS: method="nuts".'
        )
    if exact and (method == "exact" or exact.affordable):
        return exact
    for sampled in [branch.model for branch in model.branches] or [model]:
        component_targets(sampled)  # refuses too many mixture components
    return None


def _shape(model: Model, chains: object, draws: object) -> tuple[int, int]:
    """Return the numbers of chains and of draws per chain, after checking them."""
    chains = int(arguments.count("chains", chains, least=1))
    draws = int(arguments.count("draws", draws, least=1))
    most = most_draws(model)
    if chains > MAX_CHAINS or chains * draws > most:
        raise InputError(
            f"chains={chains:,} with draws={draws:,} is past the limit: "
            f"at most {MAX_CHAINS} chains, and {most:,} draws in all for this model."
        )
    return chains, draws


def require_sound(fit: Fit) -> None:
    """Refuse a fit that has failed its checks on every retry, and say what to try."""
    if not fit.diagnostics.ok:
        raise InferenceError(
            f"{fit.diagnostics.sentence} {_advice(fit)} check=False returns the fit regardless, "
            "as does this error's .fit.",
            fit,
        )


def _advice(fit: Fit) -> str:
    diagnostics = fit.diagnostics
    if diagnostics.divergences and (at_bound := bound_advice(fit.model, fit.sample)):
        return at_bound
    if not fit.model.has_gradient:
        return "Try a larger draws=, or sum any discrete unknowns out, as pm.Mixture does."
    if diagnostics.runs >= retries.MANY_RUNS:
        return (
            f"The posterior has {diagnostics.runs} separate modes, and each needs its own run. "
            "Rule some out with narrower priors, or try a larger draws=."
        )
    return (
        "More draws, a higher target acceptance and the other parameterisation did not help. "
        "Try more informative priors, above all on scales, or a larger draws=."
    )


def fit(
    model: Model,
    method: str = "nuts",
    seed: int | None = None,
    draws: int = 1000,
    chains: int = 4,
    check: bool = True,
) -> Fit:
    """Compute a model's posterior.

    Parameters
    ----------
    model
        From a factory such as `coin_bias`, or a PyMC or Bambi model.
    method
        ``"nuts"``, or ``"exact"`` for a prebuilt model with at most two unknowns, not
        counting its groups.
    seed
        Gives the same draws on any number of cores. If left out, one is drawn and recorded.
    draws, chains
        Draws per chain. More are taken if the checks need them.
    check
        If false, a fit that fails its checks is returned all the same.

    Raises
    ------
    InputError
        If the posterior is improper.
    InferenceError
        If NUTS fails its checks after every retry, and there is no exact posterior to return.
        Or if the exact posterior was asked for, and reaches past the range of floating point.

    Examples
    --------
    >>> fit = bk.fit(bk.coin_bias(heads=20, tails=9), seed=1)
    >>> round(fit["theta"].mean(), 1), fit.diagnostics.ok
    (0.7, True)
    """
    return fit_from(retries.USUAL, as_model(model), method, seed, draws, chains, check)


def fit_from(
    start: retries.Setting,
    model: Model,
    method: str,
    seed: int | None,
    draws: int = 1000,
    chains: int = 4,
    check: bool = True,
) -> Fit:
    """Fit a model as `fit` does, with ``start`` as the first sampler setting that NUTS tries.

    If NUTS fails and the model has a cheap exact posterior, that is returned with a note.
    """
    exact, seed = prepare(model, method), choose_seed(seed)
    chains, draws = _shape(model, chains, draws)
    if model.branches:
        return _fit_branches(start, model, method, seed, draws, chains, check)

    def exactly(*notes: str) -> Fit:
        diagnostics = Diagnostics(notes=(*model.notes, *notes))
        return Fit(model, "exact", seed, (chains, draws), diagnostics, exact, least_draws=draws)

    # A conjugate posterior gives independent draws at once, so NUTS could add nothing.
    if method == "exact" or not model.size or (exact and isinstance(model.likelihood, Conjugate)):
        exact = exact and exact.computed()
        return exactly()
    exact = exact and cheap_exact_posterior(model)
    try:
        with progress.job("Sampling"):
            if model.has_gradient:
                drawn, checked = retries.sample(model, exact, seed, draws, chains, start)
            else:
                drawn, checked = without_gradient.sample(model, seed, draws, chains)
        require_replaced_priors_known(model, drawn)
        shape = chains, checked.draws // chains
        result = Fit(model, "nuts", seed, shape, checked, exact, drawn, least_draws=draws)
        if check:
            require_sound(result)
    except InferenceError as error:
        if not exact:
            raise
        reason = "; ".join(error.fit.diagnostics.problems) if error.fit else str(error)
        return exactly(f"This is the exact posterior, because NUTS could not match it ({reason}).")
    return result


def _fit_branches(
    start: retries.Setting,
    model: Model,
    method: str,
    seed: int,
    draws: int,
    chains: int,
    check: bool,
) -> Fit:
    """Fit a model whose priors have point masses, as a mixture of models that have none.

    Each branch holds a parameter at its point or gives it the rest of its prior. The branches are
    weighted by their marginal likelihoods, and get more draws if those are too imprecise.
    """
    seeds = stream(seed, SAMPLING).integers(2**31, size=len(model.branches)).tolist()
    for draws_per_chain in (draws, min(8 * draws, most_draws(model) // chains)):
        branch_fits = [
            fit_from(start, branch.model, method, branch_seed, draws_per_chain, chains, check)
            if branch.model.size
            else pooling.without_unknowns(
                model, branch.model, branch_seed, (chains, draws_per_chain)
            )
            for branch, branch_seed in zip(model.branches, seeds, strict=True)
        ]
        result = replace(pooling.pooled(model, branch_fits, seed), least_draws=draws)
        if result.diagnostics.ok or not check:
            return result
    raise InferenceError(
        f"The weight of the point mass on {listed(model.point_masses)} cannot be measured well "
        f"enough. {result.diagnostics.sentence} Try a larger draws=.",
        result,
    )
