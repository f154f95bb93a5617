"""One function that draws anything."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bayeskit.compare import Labels, Sensitivity, shared_quantities
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories import Survival
from bayeskit.fitting import Fit
from bayeskit.model import Grouped, Model, PoolingStudies, locate
from bayeskit.planning import Design
from bayeskit.posterior import Posterior
from bayeskit.priors import Prior, prior
from bayeskit.robustness import Bounds, PriorPredictive, Sweep


def plot(x: object, quantity: str | None = None, labels: Mapping[str, object] | None = None) -> Any:
    """Draw a prior, model, posterior, fit, sensitivity result, sweep, bounds or design.

    Parameters
    ----------
    x
        A model shows its prior and likelihood, and a fit its posterior too. A sensitivity result
        shows the posterior under each prior. A dict of named priors or posteriors is overlaid.
        A result's ``map`` shows where the claim holds, by a prior's centre and spread.
        A design shows its type I error and its power, and the result of `prior_predictive` what
        each prior expects.
    quantity
        For a model, fit or sensitivity result, the one to draw. For a hierarchical fit,
        ``"theta"`` draws the shrinkage of the groups. For a dict, it labels the axis.
        Unless another quantity is named, the fit of a meta-analysis draws its forest plot, and
        that of `survival` its curves.
    labels
        Names and units for the axes, as in `report`.

    Returns
    -------
    matplotlib.figure.Figure
        It is not registered with pyplot. A notebook shows it; elsewhere, call ``savefig``.

    Examples
    --------
    >>> figure = bk.plot(bk.fit(bk.coin_bias(20, 9), method="exact"))
    >>> [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    ['prior', 'likelihood (scaled)', 'posterior']
    """
    from bayeskit.reporting.figures import curves, densities, diagnostics, intervals, survival

    holder, earlier = (x.baseline, x.labels) if isinstance(x, Sensitivity) else (x, None)
    model = holder if isinstance(holder, Model) else getattr(holder, "model", None)
    words = Labels.of(labels, model, earlier)
    match x:
        case Sensitivity():
            locate(x.baseline.model, name := quantity or x.quantities[0])
            return intervals.comparison(x, name, words.about(x.sole_effect))
        case Fit() if quantity in (None, "theta") and isinstance(
            x.model.likelihood, PoolingStudies
        ):
            return intervals.forest(x, words)
        case Fit() if quantity is None and isinstance(x.model.likelihood, Survival):
            return survival.curves(x)
        case Fit() if quantity == "theta" and isinstance(x.model.likelihood, Grouped):
            return intervals.shrinkage(x, words)
        case Fit():
            names = [quantity] if quantity else shared_quantities(x.model)
            return densities.updating(x.model, names[: densities.MOST_PANELS], x, words)
        case Model() if x.unknowns:
            if quantity and quantity not in x.unknowns:
                raise unknown_name("parameter with a prior", quantity, x.unknowns)
            names = [quantity] if quantity else list(x.unknowns)
            return densities.updating(x, names[: densities.MOST_PANELS], None, words)
        case Sweep():
            return curves.sweep(x, words)
        case Design():
            return curves.errors(x, words)
        case Bounds():
            return curves.bounds(x, words)
        case PriorPredictive():
            return diagnostics.expectations(x.expected)
        case Posterior():
            return densities.distribution(x, words)
        case Mapping() if x:
            name = quantity or getattr(next(iter(x.values())), "name", "")
            return densities.distributions(
                {key: _continuous(shown) for key, shown in x.items()}, name, words
            )
        case Prior() | str():
            return densities.prior(prior(x))
    raise InputError(
        f"Cannot draw a {type(x).__name__}. Give a prior, a model with an unknown, a posterior, a "
        "fit, or the result of bk.sensitivity, bk.sweep, bk.bounds, bk.design or "
        "bk.prior_predictive."
    )


def _continuous(x: object) -> Posterior:
    shown = x if isinstance(x, Posterior) else Posterior.from_prior(x)
    if shown.discrete:
        raise InputError("Discrete distributions cannot be overlaid. Draw each on its own.")
    return shown
