"""The summaries of one quantity, the same whichever way its distribution is known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from bayeskit import arguments, priors
from bayeskit.errors import InputError, unknown_name
from bayeskit.formatting import SUMMARY_HEADINGS, Displayed, Table, as_bound, resolution, rounded
from bayeskit.numerics import REAL, Array, Floats, Interval, quietly
from bayeskit.posterior.density import Density
from bayeskit.posterior.discrete import Discrete, Mixed, shape_of, shape_of_density
from bayeskit.posterior.draws import Draws
from bayeskit.posterior.mixtures import short_mixture
from bayeskit.posterior.pushforward import Pushforward
from bayeskit.posterior.ranges import Range
from bayeskit.priors import has_text, rough_quantile

type Loss = str | Callable[[float, float], float]

LOSSES: dict[str, Callable[[Any, Any], Any]] = {
    "squared": lambda truth, action: (truth - action) ** 2,
    "absolute": lambda truth, action: abs(truth - action),
    "zero-one": lambda truth, action: 1.0 * (truth != action),
}
_FEW_VALUES = 30


def loss_function(loss: Loss) -> Callable[[Any, Any], Any]:
    if callable(loss):
        return loss
    if not isinstance(loss, str) or loss not in LOSSES:
        raise unknown_name("loss", loss, [*LOSSES, "a function of (truth, action)"])
    return LOSSES[loss]


class Unmeasured(float):
    """A probability too near 0 or 1 to measure. It is that number, and prints as a bound."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Posterior(Displayed):
    """One quantity's distribution.

    A mean, sd or expectation that does not exist is NaN, and is printed as "undefined".

    Examples
    --------
    >>> chi_squared = bk.Posterior.from_prior(bk.Gamma(2.5, 0.5))
    >>> [(round(low, 5), round(high, 5)) for low, high in chi_squared.hpd()]
    [(0.29624, 11.19146)]
    """

    source: Density | Pushforward | Draws | Discrete
    name: str = "x"
    exact: Density | Pushforward | None = None  # beside draws, it gives the density's shape

    @staticmethod
    def from_prior(prior: object, name: str = "x") -> Posterior:
        """From any proper prior, or its text."""
        distribution = priors.prior(prior)
        if not distribution.proper:
            raise InputError(f"{distribution} is improper, so it has no summaries.")
        return Posterior(Density(distribution), name)

    @staticmethod
    def from_draws(draws: Any, support: Interval = REAL, name: str = "x") -> Posterior:
        """From draws: a list, or an array shaped (chain, draw). Whole numbers are discrete."""
        nested = isinstance(draws, list | tuple) and draws and all(map(np.ndim, draws))
        rows = draws if nested or getattr(draws, "ndim", 1) == 2 else [draws]
        # A DataFrame iterates over its column names.
        chains = [arguments.vector("draws", row) for row in getattr(rows, "values", rows)]
        if len(set(map(len, chains))) != 1:
            raise InputError("Every chain in draws must have the same length.")
        flat = np.concatenate(chains)
        if flat.size < 2:
            raise InputError(f"draws has {flat.size} values; give at least 2.")
        if flat.min() < support[0] or flat.max() > support[1]:
            raise InputError(f"Some draws lie outside support={support}.")
        values, counts = np.unique(flat, return_counts=True)
        if len(values) <= min(flat.size / 2, _FEW_VALUES):
            return Posterior(Discrete.of(values, counts.astype(float), flat.size), name)
        whole = bool(np.all(values % 1 == 0) and np.abs(values).max() < 2**50)
        return Posterior(Draws(np.array(chains), support, whole=whole), name)

    @staticmethod
    def from_weights(values: Any, weights: Any, name: str = "x") -> Posterior:
        """From values and their weights, which need not add up to 1."""
        arguments.paired(values=values, weights=weights)
        masses = arguments.vector("weights", weights)
        if not masses.size or masses.min() < 0 or masses.max() == 0:
            raise InputError("weights must not be negative, and at least one must be positive.")
        return Posterior(Discrete.of(arguments.vector("values", values), masses), name)

    @property
    def support(self) -> Interval:
        return self.source.support

    @cached_property
    def _shape(self) -> Density | Draws | Discrete | Mixed:
        source = self.exact or self.source
        if isinstance(source, Pushforward):
            return source.shape
        if isinstance(source, Density):
            return shape_of_density(source)
        return shape_of(source) if isinstance(source, Draws) else source

    @property
    def discrete(self) -> bool:
        shape = self._shape
        return isinstance(shape, Discrete) or (isinstance(shape, Draws) and shape.whole)

    @property
    def atoms(self) -> dict[float, float]:
        """The probability of each value that is a point mass, beside a density."""
        if not isinstance(shape := self._shape, Mixed):
            return {}
        masses = shape.share * shape.atoms.weights
        return dict(zip(shape.atoms.values.tolist(), masses.tolist(), strict=True))

    def mean(self) -> float:
        """The mean."""
        return self.source.mean() if self.source.moments > 1 else np.nan

    def sd(self) -> float:
        """The standard deviation."""
        return self.source.sd() if self.source.moments > 2 else np.nan

    def median(self) -> float:
        """The middle value."""
        return self.quantile(0.5)

    def mode(self) -> float:
        """The value of highest density; NaN if a density has no single one."""
        return self._shape.mode()

    @overload
    def quantile(self, q: float) -> float: ...
    @overload
    def quantile(self, q: Array | Sequence[float]) -> Array: ...
    def quantile(self, q: Floats | Sequence[float]) -> Floats:
        """The value with probability ``q`` below it."""
        if isinstance(q, Iterable) and np.ndim(q):
            levels = [arguments.probability("q", level, ends=True) for level in q]
            return self.source.quantile(np.array(levels))
        return float(self.source.quantile(arguments.probability("q", q, ends=True)))

    def pdf(self, x: ArrayLike) -> Array:
        """The density or, for discrete values, the probability."""
        source = self.exact or self.source
        return (source if isinstance(source, Pushforward) else self._shape).pdf(
            np.asarray(x, float)
        )

    def spread(self) -> float:
        """Half the central 68% interval: the sd of a normal, but defined for any tails."""
        return float(np.ptp(self.source.quantile(np.array([0.16, 0.84])))) / 2

    def mcse(self) -> float:
        """The Monte Carlo error of the mean (without an sd, of the centre); 0 if exact."""
        if np.isinf(self.source.ess):
            return 0.0
        spread = self.sd() if self.source.moments > 2 else 1.25 * self.spread()
        return spread / self.source.ess**0.5

    @quietly
    def sd_mcse(self) -> float:
        """The Monte Carlo error of the sd, which heavy tails make far larger than the mean's."""
        mean, sd = self.mean(), self.sd()
        if np.isinf(self.source.ess) or not sd > 0:
            return 0.0
        kurtosis = self.source.expect(lambda x: ((x - mean) / sd) ** 4)
        return float(sd_error(sd, kurtosis, self.source.ess))

    def prob(self, above: float | None = None, below: float | None = None) -> float:
        """The probability of a value strictly above ``above`` and strictly below ``below``.

        From draws it is their share. If that is none or all, it prints as a bound.
        """
        within = _range(above, below)
        mass = self.source.mass(within)
        if mass in (0, 1) and (error := self.source.mass_error(within)):
            mass = Unmeasured(mass)
            mass.text = as_bound(mass, error)
        return mass

    def prob_mcse(self, above: float | None = None, below: float | None = None) -> float:
        """The Monte Carlo error of `prob`; 0 if exact."""
        return self.source.mass_error(_range(above, below))

    def interval(self, prob: float = 0.95, tails: str = "equal") -> Interval:
        """A credible interval: equal-tailed, or only a ``"lower"`` or an ``"upper"`` bound."""
        rest = 1 - arguments.probability("prob", prob)
        levels = {"equal": (rest / 2, 1 - rest / 2), "lower": (rest, 1), "upper": (0, prob)}
        if not isinstance(tails, str) or tails not in levels:
            raise unknown_name("tails", tails, levels)
        low, high = self.source.quantile(np.array(levels[tails], float)).tolist()
        lower, upper = self.support
        return (lower if tails == "upper" else low), (upper if tails == "lower" else high)

    def hpd(self, prob: float = 0.95) -> list[Interval]:
        """The smallest set that holds ``prob``, as disjoint intervals in ascending order."""
        return self._shape.hpd(arguments.probability("prob", prob))

    @quietly
    def expect(self, function: Callable[[float], float]) -> float:
        """The mean of a function of the quantity; NaN if it has none."""
        each = _elementwise(function)
        if np.isfinite(self.source.moments) and self._outgrows_tails(each):
            return np.nan
        if self.exact and np.isnan(self.exact.expect(each)):
            return np.nan
        return self.source.expect(each)

    def _outgrows_tails(self, function: Callable[[Array], Array]) -> bool:
        centre = self.median()
        distances = (abs(centre) + self.spread()) * np.array([1e8, 1e16])
        for end in filter(np.isinf, self.support):
            nearer, farther = np.abs(function(centre + np.sign(end) * distances))
            power = np.log(farther / nearer) / np.log(1e8)
            if np.isinf(farther) or (nearer > 0 and power > self.source.moments - 1e-3):
                return True
        return False

    def risk(self, loss: Loss, action: float) -> float:
        """The expected loss of an action."""
        function, action = loss_function(loss), arguments.number("action", action)
        return self.expect(lambda truth: function(truth, action))

    def estimate(self, loss: Loss = "squared") -> float:
        """The action of least expected loss.

        Parameters
        ----------
        loss
            ``"squared"``, ``"absolute"``, ``"zero-one"``, or ``lambda truth, action: ...``.
        """
        from scipy.optimize import minimize_scalar

        loss_function(loss)
        if isinstance(loss, str):
            return {"squared": self.mean, "absolute": self.median, "zero-one": self.mode}[loss]()
        levels = np.array([1e-6, 1e-3, *np.linspace(0.025, 0.975, 20), 1 - 1e-3, 1 - 1e-6])
        others = [self.mode()] if self.discrete else list(filter(np.isfinite, self.support))
        grid = np.unique([*self.source.quantile(levels), *others])
        risks = np.array([self.risk(loss, action) for action in grid])
        if not np.isfinite(risks).any():
            return np.nan
        best = int(np.nanargmin(risks))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        width = high - low or 1
        inner = 0 < best < len(grid) - 1
        search = {"bounds": (0, 1), "options": {"xatol": 1e-8}} if inner else {"bracket": (0, 1)}
        found = minimize_scalar(lambda t: self.risk(loss, low + t * width), **search)
        action = low + found.x * width
        if self.discrete:  # an action that ties with a possible value is that value
            below = self.source.mass(Range(-np.inf, action + 1e-4 * (high - low)))
            nearest = float(self.source.quantile(below))
            action = nearest if self.risk(loss, nearest) <= found.fun else action
        return float(action if found.fun < risks[best] else grid[best])

    def as_prior(self) -> priors.Prior:
        """This posterior as the prior for what comes next.

        It is exact in conjugate cases. Otherwise it is a small fitted mixture, whose
        ``origin.misfit`` is its largest error in any cumulative probability.
        """
        source = self.exact or self.source
        if isinstance(source, Density) and has_text(source.prior):
            return source.prior
        if self.discrete or self.atoms:
            raise InputError(
                "A posterior that is discrete, or has a point mass, cannot be matched by a "
                "continuous prior. Fit the model to all the data instead."
            )
        if isinstance(shape := self._shape, Density):
            return short_mixture(partial(rough_quantile, shape.prior), self.support, source.ess)
        return short_mixture(source.quantile, self.support, source.ess)

    def _blocks(self) -> list[Table]:
        low, high = self.interval()
        median, spread, mcse = self.median(), self.spread() or self.sd(), self.mcse()

        def text(value: float, error: float) -> str:
            return rounded(value, resolution(spread, min(error, (high - low) / 10 or error)))

        def place(x: float) -> str:
            error = quantile_error(x - median, spread, mcse)
            return rounded(x, 1) if self.source.whole else text(x, error)

        moments = [text(self.mean(), mcse), text(self.sd(), self.sd_mcse())]
        places = [place(value) for value in (median, low, high)]
        return [Table(["", *SUMMARY_HEADINGS], [[self.name, *moments, *places]])]


def sd_error(sd: Floats, kurtosis: Floats, ess: float) -> Floats:
    """Return the Monte Carlo error of an sd by the delta method, and no less than a normal's."""
    return sd * np.sqrt(np.fmax(kurtosis - 1, 2) / (4 * ess))


def quantile_error(distance: float, spread: float, mcse: float) -> float:
    """Roughly, the Monte Carlo error of a quantile this far from the median.

    For a normal it is 1.25 times the mean's at the median, and 2.7 times at a 95% interval's end.
    A heavier tail thins out as the squared distance.
    """
    reach = min(abs(float(distance)) / (1.96 * float(spread)), 1e100) if spread > 0 else 0
    return float(mcse) * float(max(1.25, 2.7 * reach**2))  # plain floats overflow without a warning


def _elementwise(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """A user's function on arrays, giving infinity where Python's floats would raise."""
    if not callable(function):
        raise InputError(f"{function!r:.60} is not a function. Give one such as lambda x: x**2.")

    def value(x: float) -> float:
        try:
            return function(x)
        except (OverflowError, ZeroDivisionError):
            return np.inf

    return np.vectorize(value, otypes=[float])


def _range(above: float | None, below: float | None) -> Range:
    if above is None and below is None:
        raise InputError("Give above=, below= or both.")
    lower = -np.inf if above is None else arguments.number("above", above, infinite=True)
    upper = np.inf if below is None else arguments.number("below", below, infinite=True)
    if lower > upper:
        raise InputError(f"above={above} is more than below={below}. Were the two swapped?")
    return Range(lower, upper)
