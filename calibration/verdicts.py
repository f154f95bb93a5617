"""Automatic verdicts on random models and claims, checked by the judge in `calibration.judge`."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

import bayeskit as bk
from bayeskit.compare.skeptic import Skeptic
from bayeskit.formatting import readable
from calibration.judge import Claim, Grid, Priors, log_density, read_priors
from calibration.verdict_cases import EXACT, SAMPLED, Case, log_uniform

TOLERANCE = 1e-3  # of the grid: in a probability, a log Bayes factor, or a mean over its sd
ERRORS = 4.5  # Monte Carlo standard errors that a sampled number may be off
VIEW_TOLERANCE = {"exact": 0.03, "nuts": 0.1}  # in a view's centre and sd, over its sd
STRONG = 5  # half intervals inside each bound, past which a flat prior's estimate leaves no doubt
FAULTS = [
    "wrong number",
    "wrong when typed",
    "wrong view",
    "overturned",
    "not shown",
    "false alarm",
    "wrong skeptic",
    "incomplete",
]

type Kind = Callable[[np.random.Generator], Case]


@dataclass(frozen=True)
class Analysis:
    """A model and a claim, with the plausible effect on the unbounded scale if there is one."""

    model: bk.Model
    grid: Grid
    claim: Claim
    plausible: float | None = None
    method: str = "exact"

    def natural(self, place: float) -> float:
        return float(self.grid.link.natural(place))

    @property
    def text(self) -> str:
        name, claim = self.grid.quantity, self.claim
        lower, upper = self.natural(claim.lower), self.natural(claim.upper)
        if np.isfinite([claim.lower, claim.upper]).all():
            return f"P({lower} < {name} < {upper}) >= {claim.level}"
        bound = f"> {lower}" if np.isfinite(claim.lower) else f"< {upper}"
        return f"P({name} {bound}) >= {claim.level}" if claim.level else f"E({name}) {bound}"

    @property
    def tolerance(self) -> float:
        median, spread = self.grid.estimate
        unit = 1 if self.claim.level else self.natural(median + spread) - self.natural(median)
        return TOLERANCE * unit

    def margin(self, value: float) -> float:
        """Return how far a probability or a mean is from failing the claim."""
        if self.claim.level:
            return value - self.claim.level
        if np.isfinite(self.claim.lower):
            return value - self.natural(self.claim.lower)
        return self.natural(self.claim.upper) - value

    def margin_under_normal(self, centre: float, sd: float) -> float:
        return self.margin(self.grid.value(self.claim, self.grid.under_normal(centre, sd)))

    @cached_property
    def views(self) -> list[tuple[float, float]]:
        """The judge's views. A bound that fails alone leaves out those of the other bound."""
        grid, (lower, upper, level) = self.grid, astuple(self.claim)
        missed = []
        if np.isfinite([lower, upper]).all():
            for half in (Claim(lower, np.inf, level), Claim(-np.inf, upper, level)):
                views = grid.views(half, self.plausible)
                posteriors = [grid.posterior({}), *(grid.under_normal(*view) for view in views)]
                if all(grid.value(half, posterior) < level for posterior in posteriors):
                    missed += views
        return missed or grid.views(self.claim, self.plausible)

    def typed(self, priors: Priors) -> tuple[float, float]:
        """Return the claim's value and its error from a fresh fit, with these priors typed in."""
        model = self.model.with_priors(**priors)
        try:
            fit = bk.fit(model, self.method, seed=2)
        except bk.InferenceError:  # the exact method refers a prior far from the data to NUTS
            fit = bk.fit(model, "nuts", seed=2)
        posterior = fit[self.grid.quantity]
        if not self.claim.level:
            return posterior.mean(), posterior.mcse()
        bounds = {"above": self.claim.lower, "below": self.claim.upper}
        event = {side: self.natural(z) for side, z in bounds.items() if np.isfinite(z)}
        return posterior.prob(**event), posterior.prob_mcse(**event)


def random_analysis(kind: Kind, rng: np.random.Generator) -> Analysis:
    """Draw a claim of any effect, of a minimum effect, of an interval, or about the mean."""
    model, grid = kind(rng)
    median, spread = grid.estimate
    side, level = np.sign(median), float(rng.choice([0.8, 0.9, 0.95, 0.99]))
    near, far = median + side * spread * rng.uniform([-5, 1], [-0.5, 5])
    of_mean = median - side * spread * rng.uniform(-0.5, 2.5)
    choices = [(0.0, side * np.inf), (near, side * np.inf), (near, far), (of_mean, side * np.inf)]
    ends = choices[choice := rng.choice(4, p=[0.4, 0.2, 0.2, 0.2])]
    claim = Claim(min(ends), max(ends), level if choice < 3 else None)
    plausible = side * min(spread * rng.uniform(1, 5), 0.9 * abs(far))
    is_stated = grid.null is not None and rng.random() < 0.4
    method = "exact" if kind in EXACT else "nuts"
    return Analysis(model, grid, claim, plausible if is_stated else None, method)


def judged(case: Analysis) -> Iterator[str]:
    """Yield the verdict, a word for each thing that was checked, and any faults."""
    plausible = None if case.plausible is None else case.natural(case.plausible)
    result = bk.sensitivity(
        case.model, claim=case.text, plausible=plausible, method=case.method, seed=1
    )
    yield result.verdict.value
    printed = {name: read_priors(readable(result.alternatives[name].text)) for name in result.fits}
    margins = []
    for name, priors in printed.items():
        value, error = result.claims.loc[name, ["value", "mcse"]]
        right = case.grid.value(case.claim, case.grid.posterior(priors))
        again, further_error = case.typed(priors)
        margins.append(case.margin(right))
        yield "priors"
        if abs(value - right) > case.tolerance + ERRORS * error:
            yield "wrong number"
        if abs(value - again) > case.tolerance + ERRORS * np.hypot(error, further_error):
            yield "wrong when typed"
    views = [
        printed[name][case.grid.quantity] for name in printed if result.alternatives[name].is_view
    ]
    yield from _judged_views(case, views)
    yield from _judged_verdict(case, result.verdict, margins)
    if skeptic := result.sample_skeptic():
        yield "skeptics"
        if not _is_tipping_point(case, skeptic):
            yield "wrong skeptic"


def _judged_views(case: Analysis, printed: list[str]) -> Iterator[str]:
    shown = [np.fromstring(text[text.index("(") + 1 : -1], sep=",") for text in printed]
    for centre, sd in case.views:
        yield "views"
        misses = (abs(view - (centre, sd)).max() / sd for view in shown)
        if min(misses, default=np.inf) > VIEW_TOLERANCE[case.method]:
            yield "wrong view"


def _judged_verdict(case: Analysis, verdict: str, printed: list[float]) -> Iterator[str]:
    """The printed priors, the judge's own views and a flat prior must all bear the verdict out."""
    grid, claim = case.grid, case.claim
    views = [case.margin_under_normal(*view) for view in case.views]
    flat = [case.margin(grid.value(claim, grid.flat))] * (grid.null is not None)
    yield from _contradictions(verdict, printed, printed + views + flat, case.tolerance)
    median, spread = grid.estimate
    is_strong = min(median - claim.lower, claim.upper - median) > STRONG * spread
    if is_strong and case.plausible is None and views and printed[0] > 0:
        yield "strong" if verdict == "holds" else "false alarm"


def _contradictions(
    verdict: str, printed: list[float], every: list[float], tolerance: float
) -> Iterator[str]:
    fails, holds = min(every) < -tolerance, max(every) > tolerance
    if (verdict == "holds" and fails) or (verdict == "fails" and holds):
        yield "overturned"
    if verdict == "depends on the prior" and (
        min(printed) > tolerance or max(printed) < -tolerance
    ):
        yield "not shown"


def _is_tipping_point(case: Analysis, skeptic: Skeptic) -> bool:
    """Whether the claim tips at the skeptic's interval, by the judge and when it is typed in."""
    low, high = case.grid.link.unbounded(skeptic.interval)
    centre, sd = (low + high) / 2, (high - low) / (2 * stats.norm.isf(0.025))
    slack = np.exp(0.01 + ERRORS * np.nan_to_num(skeptic.error, nan=0.25))
    firmer, there = (case.margin_under_normal(centre, x) for x in (sd / slack, sd))
    milder = [case.margin_under_normal(centre, x) for x in sd * slack * np.geomspace(1, 30, 8)]
    prior = f"{case.grid.link.normal_family}({centre}, {sd})"
    value, error = case.typed({case.grid.quantity: prior})
    agrees = abs(case.margin(value) - there) < case.tolerance + ERRORS * error
    return agrees and firmer < case.tolerance and min(milder) > -case.tolerance


def judged_bayes_factor(rng: np.random.Generator) -> Iterator[str]:
    """Judge a Bayes factor for a normal mean, over every scale that the verdict counts."""
    n, score = round(log_uniform(rng, 5, 10_000)), abs(rng.normal(0, 3.5))
    scale, threshold = log_uniform(rng, 0.2, 100), int(rng.choice([3, 10]))
    sign, se = 1 if score > 2.5 else -1, n**-0.5
    model = bk.normal_normal(mean=score * se, n=n, sigma=1, prior=bk.Normal(0, scale))
    claim = f"{'BF10' if sign > 0 else 'BF01'}(theta = 0) >= {threshold}"
    result = bk.sensitivity(model, claim=claim, method="exact", seed=1)
    yield result.verdict.value

    def margin(prior: str) -> float:
        scores, step = np.linspace(score - 20, score + 20, 16001, retstep=True)
        logs = (score**2 - (scores - score) ** 2) / 2 + log_density(prior, scores * se)
        return sign * special.logsumexp(logs, b=step * se) - np.log(threshold)

    printed = [margin(read_priors(readable(x.text))["theta"]) for x in result.alternatives.values()]
    scales = np.geomspace(min(1, scale / 2), max(1, 4 * scale), 40)
    every = printed + [margin(f"Normal(0, {sd})") for sd in scales]
    yield from _contradictions(result.verdict, printed, every, TOLERANCE)


def outcomes(cases: int, seed: int) -> Iterator[tuple[str, Counter[str]]]:
    """Yield each kind's name and tally. A kind that needs sampling gets a fifth of the cases."""
    kinds = EXACT + SAMPLED
    last, *generators = np.random.default_rng(seed).spawn(len(kinds) + 1)
    for kind, rng in zip(kinds, generators, strict=True):
        count = cases if kind in EXACT else cases // 5
        analyses = (random_analysis(kind, case_rng) for case_rng in rng.spawn(count))
        yield kind.__name__, Counter(word for case in analyses for word in judged(case))
    yield "bayes_factor", Counter(word for _ in range(cases) for word in judged_bayes_factor(last))
