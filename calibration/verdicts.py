"""Automatic verdicts on random models, judged by a brute-force search with code of its own.

The judge holds each density on a fine grid, on the parameter's unbounded scale. Its class is:

- each prior raised to any power from 0 (flat) to 1, in every combination, and Jeffreys' on any one;
- where the threshold means no effect, every skeptic worth up to 1;
- for a Bayes factor, every scale from half the baseline's to four times it, and from either of
  those to the unit-information scale.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, signal, special, stats

import bayeskit as bk

TOLERANCE = 1e-3  # of the judge's grid: in a probability, or in the log of a Bayes factor
STRONG = 5  # spreads from the threshold, past which a claim under a weak prior must hold
POWERS, WORTHS = np.linspace(0, 1, 11), np.linspace(0.05, 1, 20)
UNBOUNDED = np.arange(-6000, 6001) * 0.005

FAMILIES = {
    "Beta": lambda x, a, b: stats.beta.logpdf(x, a, b),
    "Cauchy": stats.cauchy.logpdf,
    "Flat": np.zeros_like,
    "Gamma": lambda x, a, b: stats.gamma.logpdf(x, a, scale=1 / b),
    "HalfCauchy": lambda x, s: stats.halfcauchy.logpdf(x, scale=s),
    "LogNormal": lambda x, m, s: stats.lognorm.logpdf(x, s, scale=np.exp(m)),
    "Normal": stats.norm.logpdf,
    "Power": lambda x, a: a * np.log(x),
}


def log_density(text: str, x: np.ndarray) -> np.ndarray:
    """Of a prior's text, which may be a mixture."""
    parts = [
        np.log(float(weight or 1))
        + FAMILIES[family](x, *map(float, filter(None, given.split(","))))
        for weight, family, given in re.findall(r"(?:([\d.]+)\*)?(\w+)\(([^)]*)\)", text)
    ]
    return special.logsumexp(parts, axis=0)


def normalised(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs - special.logsumexp(logs))


@dataclass(frozen=True)
class Parameter:
    grid: np.ndarray  # on the unbounded scale
    values: np.ndarray
    log_likelihood: np.ndarray  # with the log Jacobian
    prior: str
    jeffreys: str

    def posterior(self, prior: str, power: float = 1) -> np.ndarray:
        return normalised(self.log_likelihood + power * log_density(prior, self.values))


@dataclass(frozen=True)
class Chance:
    """The claim that one parameter, or the second less the first, lies to one side of ``at``."""

    model: bk.Model
    quantity: str
    parameters: dict[str, Parameter]
    natural: Callable[[float], float]
    at: float
    above: bool
    threshold: float
    weak: bool  # whether the priors are

    @property
    def claim(self) -> str:
        sign = ">" if self.above else "<"
        return f"P({self.quantity} {sign} {self.natural(self.at):.12g}) >= {self.threshold}"

    def law(self, posteriors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        grid = next(iter(self.parameters.values())).grid
        if len(posteriors) == 1:
            return grid, posteriors[0]
        masses = signal.fftconvolve(posteriors[1], posteriors[0][::-1]).clip(0)
        return np.linspace(-np.ptp(grid), np.ptp(grid), len(masses)), masses

    def margin(self, posteriors: list[np.ndarray], sd: float = np.inf) -> float:
        grid, masses = self.law(posteriors)
        masses = masses * np.exp(-(((grid - self.at) / sd) ** 2) / 2)
        cumulative = masses.cumsum() - masses / 2 - np.gradient(masses) / 12  # Euler and Maclaurin
        near = np.searchsorted(grid, self.at) + np.arange(-3, 3)
        below = interpolate.CubicSpline(grid[near], cumulative[near])(self.at) / masses.sum()
        return (1 - below if self.above else below) - self.threshold

    @property
    def baseline(self) -> list[np.ndarray]:
        return [own.posterior(own.prior) for own in self.parameters.values()]

    @property
    def median_and_spread(self) -> tuple[float, float]:
        grid, masses = self.law(self.baseline)
        low, median, high = np.interp(special.ndtr([-1, 0, 1]), masses.cumsum() - masses / 2, grid)
        return median, (high - low) / 2

    @property
    def strong(self) -> bool:
        median, spread = self.median_and_spread
        return self.weak and (median - self.at) * (1 if self.above else -1) > STRONG * spread

    def margins(self) -> Iterator[float]:
        every, baseline = list(self.parameters.values()), self.baseline
        powered = [[own.posterior(own.prior, power) for power in POWERS] for own in every]
        yield from (self.margin(list(own)) for own in itertools.product(*powered))
        for place, own in enumerate(every):
            yield self.margin(
                [*baseline[:place], own.posterior(own.jeffreys), *baseline[place + 1 :]]
            )
        if self.at == 0:
            spread = self.median_and_spread[1]
            yield from (self.margin(baseline, spread / worth**0.5) for worth in WORTHS)

    def margin_under(self, model: bk.Model) -> float:
        posteriors = [own.posterior(str(model.priors[n])) for n, own in self.parameters.items()]
        return self.margin(posteriors, *(belief.prior.sd() for belief in model.beliefs))


@dataclass(frozen=True)
class Factor:
    """A claim about the Bayes factor for a normal mean of 0, with sigma = 1."""

    mean: float
    n: int
    scale: float
    sign: int  # 1 for BF10, -1 for BF01
    threshold: float

    @property
    def model(self) -> bk.Model:
        return bk.normal_normal(mean=self.mean, n=self.n, sigma=1, prior=bk.Normal(0, self.scale))

    @property
    def claim(self) -> str:
        return f"{'BF10' if self.sign > 0 else 'BF01'}(theta = 0) >= {self.threshold}"

    @property
    def strong(self) -> bool:
        return self.sign > 0 and 0.5 <= self.scale <= 10 and self.mean * self.n**0.5 > STRONG + 1

    def margin(self, prior: str) -> float:
        se = self.n**-0.5
        grid = self.mean + se * np.linspace(-20, 20, 16001)
        logs = stats.norm.logpdf(self.mean, grid, se) + log_density(prior, grid)
        evidence = special.logsumexp(logs) + np.log(grid[1] - grid[0])
        return self.sign * (evidence - stats.norm.logpdf(self.mean, 0, se)) - np.log(self.threshold)

    def margins(self) -> Iterator[float]:
        scales = np.geomspace(min(1, self.scale / 2), max(1, 4 * self.scale), 40)
        return (self.margin(f"Normal(0, {scale})") for scale in scales)

    def margin_under(self, model: bk.Model) -> float:
        return self.margin(str(model.priors["theta"]))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")


def claimed(
    rng: np.random.Generator,
    model: bk.Model,
    quantity: str,
    parameters: dict[str, Parameter],
    natural: Callable[[float], float],
    weak: bool,
) -> Chance:
    """Half are about no effect. The rest lie up to seven spreads from the median."""
    rest = float(rng.choice([0.8, 0.9, 0.95, 0.99])), weak
    median, spread = Chance(model, quantity, parameters, natural, 0, True, *rest).median_and_spread
    at = 0.0 if rng.random() < 0.5 else median + spread * np.clip(rng.normal(0, 3), -7, 7)
    return Chance(model, quantity, parameters, natural, at, bool(median > at), *rest)


def normal_mean(rng: np.random.Generator) -> Chance:
    n, sigma = round(log_uniform(rng, 1, 1000)), log_uniform(rng, 1e-3, 1e3)
    se = sigma / n**0.5
    mean, width = se * rng.normal(0, 3), log_uniform(rng, 0.2 * se, 1000 * se)
    texts = [f"Normal({mean + se * rng.normal(0, 2)}, {width})", f"Cauchy(0, {width})", "Flat()"]
    prior = texts[rng.choice(3, p=[0.4, 0.4, 0.2])]
    grid = se * UNBOUNDED
    theta = Parameter(grid, grid, stats.norm.logpdf(mean, grid, se), prior, "Flat()")
    model = bk.normal_normal(mean=mean, n=n, sigma=sigma, prior=prior)
    return claimed(rng, model, "theta", {"theta": theta}, float, width > 10 * se)


def arm(rng: np.random.Generator, logit: float, n: int) -> tuple[int, Parameter, bool]:
    successes, values = int(rng.binomial(n, special.expit(logit))), special.expit(UNBOUNDED)
    size, guess = log_uniform(rng, 2, 200), special.expit(logit + rng.normal(0, 0.5))
    shapes = np.maximum([size * guess, size * (1 - guess)], 0.5).round(2)
    weak = rng.random() < 0.3
    prior = "Beta(1, 1)" if weak else f"Beta({shapes[0]}, {shapes[1]})"
    logs = special.log_expit([UNBOUNDED, -UNBOUNDED]).T @ [successes + 1, n - successes + 1]
    return successes, Parameter(UNBOUNDED, values, logs, prior, "Beta(0.5, 0.5)"), weak and n >= 30


def proportion(rng: np.random.Generator) -> Chance:
    n = round(log_uniform(rng, 5, 1000))
    successes, theta, weak = arm(rng, rng.normal(0, 6 / n**0.5), n)
    model = bk.proportion(successes, n, theta.prior)
    return claimed(rng, model, "theta", {"theta": theta}, special.expit, weak)


def poisson_rate(rng: np.random.Generator) -> Chance:
    exposure, shape = log_uniform(rng, 2, 500), log_uniform(rng, 0.5, 100)
    rate = np.exp(np.clip(rng.normal(0, 3 / exposure**0.5), -2, 2))
    events, values = int(rng.poisson(rate * exposure)), np.exp(UNBOUNDED)
    prior = f"Gamma({shape}, {shape / rate * log_uniform(rng, 0.6, 1.6):.3g})"
    logs = (events + 1) * UNBOUNDED - exposure * values
    theta = Parameter(UNBOUNDED, values, logs, prior, "Power(-0.5)")
    model = bk.poisson_rate(events, exposure, prior)
    return claimed(rng, model, "theta", {"theta": theta}, np.exp, 30 * shape < events)


def two_arms(rng: np.random.Generator) -> Chance:
    n, logit = round(log_uniform(rng, 20, 1000)), rng.normal(-1, 0.7)
    arms = [arm(rng, logit + gap, n) for gap in (0, rng.normal(0, 9 / n**0.5))]
    successes, (control, treatment), weak = zip(*arms, strict=True)
    model = bk.two_proportions(successes, (n, n), control.prior, treatment.prior)
    parameters = {"control": control, "treatment": treatment}
    return claimed(rng, model, "odds_ratio", parameters, np.exp, all(weak))


def bayes_factor(rng: np.random.Generator) -> Factor:
    n, score = round(log_uniform(rng, 5, 10_000)), abs(rng.normal(0, 3.5))
    sign = 1 if score > 2.5 else -1
    return Factor(score / n**0.5, n, log_uniform(rng, 0.2, 100), sign, int(rng.choice([3, 10])))


KINDS: list[Callable[[np.random.Generator], Chance | Factor]] = [
    normal_mean,
    proportion,
    poisson_rate,
    two_arms,
    bayes_factor,
]
FAULTS = ["overturned", "not shown", "false alarm", "wrong skeptic", "incomplete"]


def judged(case: Chance | Factor) -> Iterator[str]:
    """The verdict, and any faults in it."""
    result = bk.sensitivity(case.model, claim=case.claim, method="exact", seed=1)
    yield result.verdict.value
    margins = list(case.margins())
    fails, holds = min(margins) < -TOLERANCE, max(margins) > TOLERANCE
    if (result.verdict == "holds" and fails) or (result.verdict == "fails" and holds):
        yield "overturned"
    if result.verdict == "depends on the prior":
        shown = [case.margin_under(own.model) for own in result.alternatives.values()]
        if min(shown) > TOLERANCE or max(shown) < -TOLERANCE:
            yield "not shown"
        if not (fails and holds):
            yield "beyond the class"
    if case.strong:
        yield "strong" if result.verdict == "holds" else "false alarm"
    # Farther out, the judge's convolution is all rounding error.
    if isinstance(case, Chance) and (skeptic := result.skeptic) and skeptic.worth < 10:
        right = abs(case.margin(case.baseline, skeptic.sd)) < TOLERANCE
        yield "skeptic" if right else "wrong skeptic"


def outcomes(
    kind: Callable[[np.random.Generator], Chance | Factor], count: int, rng: np.random.Generator
) -> Counter[str]:
    return Counter(outcome for _ in range(count) for outcome in judged(kind(rng)))
