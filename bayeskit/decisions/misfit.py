"""Whether a failed predictive check is large enough to bear on a claim, and what to try next.

With enough rows every model fails some check. So each is judged by the size of its miss: roughly,
whether it would change an estimate's standard error by a quarter.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from bayeskit.decisions.residuals import ALONG_ROWS
from bayeskit.numerics import Array

_MANY_ROWS = 2000  # past it, the shape of the noise hardly affects an estimated mean
_RATIO = 1.25  # of a spread to the model's
_CLUSTERING = 2.5  # the variance between stretches of rows, over that of independent ones
_CURVE, _UNEVEN = 0.05, 0.1  # shares of variance that lie between bins of the fitted values
_ZEROS = 0.05  # the share of the rows that are zeros beyond the model's
_SKEW, _KURTOSIS = 0.15, 0.1  # of the mean of the residuals, beyond the model's

# Each kind of misfit, the gravest first: what to conclude, and the next step for any model.
_FINDINGS = {
    "rows": (
        "Neighbouring rows of {} miss the fit in the same direction, so the intervals are "
        "probably too narrow.",
        "a group effect, or a trend or curve in time",
    ),
    "dispersion": (
        "{} varies more than the model allows, so the intervals are too narrow.",
        "an overdispersed family, such as the negative binomial",
    ),
    "zeros": ("{} has more zeros than the model allows.", "a zero-inflated family"),
    "curve": ("{} follows a curve that the model lacks.", "a square or a spline of a predictor"),
    "skew": ("{} is more skewed than the model allows.", "a skewed family, or its logarithm"),
    "outliers": (
        "{} has more outliers than the model allows.",
        "noise with heavier tails, such as Student t",
    ),
    "uneven": (
        "The noise in {} changes with its fitted value.",
        "a scale that depends on the predictors",
    ),
    "few zeros": ("{} has fewer zeros than the model expects.", "a hurdle or truncated family"),
    "too even": (
        "{} varies less than the model expects, so the intervals are too wide.",
        "a family with a scale of its own",
    ),
    "spread": (
        "{} is not spread as the model expects.",
        "a wider prior on the noise, or a predictor that splits the rows into groups",
    ),
    "level": ("The fit does not reach the observed values of {}.", "wider priors"),
}


def findings(
    checks: Mapping[str, tuple[float, Array]],
    unusual: set[str],
    name: str,
    rows: int,
    remedies: Mapping[str, str],
) -> dict[str, str]:
    """Return, by its label, what to say of each large misfit of one array.

    ``checks`` has each summary's observed and simulated values. ``remedies`` are the model's own
    next steps, by kind of misfit.
    """
    found = {}
    for label in unusual:
        if kind := _kind(label, checks, name, rows):
            conclusion, step = _FINDINGS[kind]
            found[label] = f"{conclusion.format(name)} Try {remedies.get(kind, step)}."
    return found


def gravest_first(said: Iterable[str]) -> list[str]:
    """Return the distinct findings, with those that do most harm to a claim first."""
    telling = [conclusion.partition("{}")[2] for conclusion, _ in _FINDINGS.values()]
    ranks = {
        text: min((i for i, words in enumerate(telling) if words in text), default=0)
        for text in said
    }
    return sorted(ranks, key=ranks.__getitem__)


def _kind(label: str, checks: Mapping[str, tuple[float, Array]], name: str, rows: int) -> str:
    """Return the kind of misfit that an unusual summary shows, or "" if it is too small."""
    seen, simulated = checks[label]
    expected, residuals = float(np.median(simulated)), f"of {name}'s residuals"
    excess, ratio, is_small = seen - expected, _ratio(seen, simulated), rows <= _MANY_ROWS
    typical = _ratio(*checks.get(f"typical size {residuals}", (1.0, np.ones(1))))
    cases = {
        f"pattern {residuals} {ALONG_ROWS}": {"rows": ratio > _CLUSTERING},
        f"pattern {residuals} by fitted value": {"curve": excess > _CURVE},
        f"uneven size {residuals} by fitted value": {"uneven": excess > _UNEVEN},
        f"dispersion {residuals}": {
            "dispersion": ratio > _RATIO**2,
            "too even": ratio < _RATIO**-2,
        },
        f"number of zeros in {name}": {
            "zeros": excess > _ZEROS * rows,
            "few zeros": excess < -_ZEROS * rows,
        },
        f"skew {residuals}": {"skew": abs(excess) > _SKEW * rows**0.5},
        f"tail weight {residuals}": {
            "outliers": excess > _KURTOSIS * rows
            or (excess > 0 and is_small and typical < 1 / _RATIO)
        },
        f"typical size {residuals}": {
            "outliers": is_small and ratio < 1 / _RATIO and _has_heavy_tails(checks, residuals),
            "spread": is_small and not 1 / _RATIO < ratio < _RATIO,
        },
        f"range of {name}": {"outliers": is_small and ratio > _RATIO**3},
        f"sd of {name}": {"spread": not 1 / _RATIO < ratio < _RATIO},
    }
    shown = cases.get(label, {"level": True})  # the mean, or one of a few values
    return next((kind for kind, is_large in shown.items() if is_large), "")


def _ratio(seen: float, simulated: Array) -> float:
    expected = float(np.median(simulated))
    return seen / expected if expected else np.inf


def _has_heavy_tails(checks: Mapping[str, tuple[float, Array]], residuals: str) -> bool:
    return _ratio(*checks.get(f"tail weight {residuals}", (1.0, np.ones(1)))) > _RATIO
