"""Laws that any coherent verdict obeys, on seeded random data. No test knows the rule itself."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from scipy import special

import bayeskit as bk

SUPPORT = {"fails": 0, "too close to call": 1, "depends on the prior": 1, "holds": 2}


@dataclass(frozen=True)
class Study:
    """A model whose effect is stated in standard errors from no effect, towards `sign`."""

    model: bk.Model
    quantity: str
    natural: Callable[[float], float]  # from the unbounded scale
    family: str  # the prior that is normal on that scale
    se: float
    sign: int
    score: float  # roughly, the estimate
    method: str = "exact"

    def at(self, place):
        return float(self.natural(self.sign * place * self.se))

    def beyond(self, place):
        return f"{self.quantity} {'>' if self.sign > 0 else '<'} {self.at(place)!r}"

    def mean_beyond(self, place):
        return self.beyond(place).replace(self.quantity, f"E({self.quantity})")

    def between(self, *places):
        low, high = sorted(map(self.at, places))
        return f"{low!r} < {self.quantity} < {high!r}"

    def with_normal_prior(self, centre, sd):
        prior = f"{self.family}({self.sign * centre * self.se}, {sd * self.se})"
        return self.model.with_priors(**{self.quantity: prior})

    def verdict(self, claim, plausible=None, model=None):
        options = {"plausible": plausible and self.at(plausible), "method": self.method, "seed": 1}
        return bk.sensitivity(model or self.model, claim=claim, **options).verdict


def estimate(rng, score, sign):
    se = 10 ** rng.uniform(-3, 3)
    model = bk.published_estimate(sign * score * se, se)
    return Study(model, "theta", float, "Normal", se, sign, score)


def hazard_ratio(rng, score, sign):
    se = rng.uniform(0.05, 0.4)
    model = bk.published_estimate(np.exp(sign * score * se), se, ratio=True)
    return Study(model, "ratio", np.exp, "LogNormal", se, sign, score)


def coin(rng, score, sign):
    flips = int(rng.integers(30, 300))
    se = 2 / flips**0.5
    heads = round(flips * special.expit(sign * score * se))
    model = bk.coin_bias(heads, flips - heads)
    return Study(model, "theta", special.expit, "LogitNormal", se, sign, score)


def trial(rng, score, sign):
    size, logit = int(rng.integers(60, 400)), rng.uniform(-1, 0)
    se = (2 / (size * special.expit(logit) * special.expit(-logit))) ** 0.5
    events = np.round(size * special.expit(logit + sign * score * se * np.array([-0.5, 0.5])))
    model = bk.two_proportions(events, (size, size))
    return Study(model, "odds_ratio", np.exp, "LogNormal", se, sign, score)


def meta_analysis(rng, score, sign):
    noise = rng.normal(0, 0.2, 6)
    y = sign * score * 0.1 + noise - noise.mean()
    model = bk.meta_analysis(y=y, se=[0.2] * 6, mu="flat", tau="HalfNormal(0.2)")
    return Study(model, "mu", float, "Normal", 0.1, sign, score)


def sampled_estimate(rng, score, sign):
    model = bk.normal_normal(mean=sign * score, n=4, sigma=2)
    return Study(model, "theta", float, "Normal", 1, sign, score, "nuts")


COUNTS = {estimate: 6, hazard_ratio: 3, coin: 2, trial: 1, meta_analysis: 1, sampled_estimate: 1}
CASES = [(kind, index) for kind, count in COUNTS.items() for index in range(count)]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0].__name__}-{case[1]}")
def rng_and_study(request):
    """The estimates of one kind are spread from no evidence to strong evidence."""
    kind, index = request.param
    rng = np.random.default_rng(request.param_index)
    score = 4 * (index + rng.uniform(0.3, 0.7)) / COUNTS[kind]
    return rng, kind(rng, score, int(rng.choice([-1, 1])))


@pytest.fixture
def rng(rng_and_study):
    return rng_and_study[0]


@pytest.fixture
def study(rng_and_study):
    return rng_and_study[1]


@pytest.fixture(params=["data set the scale", "plausible"])
def plausible(request, rng):
    return rng.uniform(1, 3.5) if request.param == "plausible" else None


def assert_ever_more_support(study, claims, plausible):
    """Each claim implies the next."""
    verdicts = {claim: study.verdict(claim, plausible) for claim in claims}
    support = [SUPPORT[verdict] for verdict in verdicts.values()]
    assert all(strict <= loose for strict, loose in pairwise(support)), verdicts


def test_a_looser_threshold_or_level_never_has_less_support(study, plausible, rng):
    places = [study.score, *rng.uniform([0.1, -1], [1, -0.1]), 0.01, 0, -0.01, -3]
    places = sorted(set(places), reverse=True)
    levels = [0.975, 0.95, 0.95, 0.95, 0.95, 0.95, 0.9]
    claims = [f"P({study.beyond(x)}) >= {p}" for x, p in zip(places, levels, strict=True)]
    assert_ever_more_support(study, claims, plausible)


def test_a_looser_bound_on_the_mean_never_has_less_support(study, plausible, rng):
    places = [*(study.score * np.array([1.1, rng.uniform(0.55, 0.95), 0.3])), -0.01, -1]
    assert_ever_more_support(study, map(study.mean_beyond, places), plausible)


def test_a_wider_interval_never_has_less_support(study, plausible, rng):
    near, far = rng.uniform(0, 1), max(study.score + rng.uniform(1, 2), 3.6)
    events = [study.between(near, far), study.between(0, far + 1), study.between(-2, far + 2)]
    claims = [f"P({event}) >= 0.9" for event in [*events, study.beyond(-2)]]
    assert_ever_more_support(study, claims, plausible)


def test_a_second_bound_never_adds_support(study, plausible, rng):
    events = study.between(0, study.score + rng.uniform(3.6, 6)), study.beyond(0)
    assert_ever_more_support(study, [f"P({event}) >= 0.95" for event in events], plausible)


def test_joining_one_more_claim_never_adds_support(study, rng):
    """Each bound is near enough to the estimate to fail, or to rescue another."""
    lower, upper, third = study.score + rng.uniform([-2, 0, -3], [0, 2, 0])
    parts = [
        f"P({study.beyond(upper)}) <= 0.05",
        f"P({study.beyond(lower)}) >= 0.9",
        f"P({study.beyond(third)}) >= 0.6",
    ]
    assert_ever_more_support(study, [" and ".join(parts[:count]) for count in (3, 2, 1)], None)


def test_a_monotone_respelling_keeps_the_verdict(study, plausible, rng):
    name, place = study.quantity, rng.choice([-0.5, 0, 0.5])
    unit = float(abs(study.at(1) - study.at(0)))
    spellings = {
        f"100*{name}": lambda x: 100 * x,
        f"1 - {name}": lambda x: 1 - x,
        f"exp({name}/{unit!r})": lambda x: np.exp(x / unit),
    }
    if study.family != "Normal":
        spellings |= {f"log({name})": np.log, f"1/{name}": lambda x: 1 / x}
    expected = study.verdict(f"P({study.beyond(place)}) >= 0.95", plausible)
    for text, function in spellings.items():
        limit, further = (float(function(study.at(x))) for x in (place, place + 1))
        result = bk.sensitivity(
            study.model,
            claim=f"P({text} {'>' if further > limit else '<'} {limit!r}) >= 0.95",
            plausible=plausible and float(function(study.at(plausible))),
            method=study.method,
            seed=1,
        )
        assert result.verdict == expected, text


def test_a_claim_about_the_complement_keeps_the_verdict(study, plausible):
    event = study.beyond(0)
    complement = event.translate(str.maketrans("<>", "><"))
    claims = f"P({event}) >= 0.95", f"P({complement}) <= 0.05"
    assert len({study.verdict(claim, plausible) for claim in claims}) == 1


@pytest.mark.parametrize("plausible_size", [None, 2.5])
@pytest.mark.parametrize(
    "claim",
    ["P({0} > {1}) >= 0.95", "P({2} < {0} < {3}) >= 0.9", "E({0}) > {4}"],
    ids=["one-sided", "interval", "mean"],
)
@pytest.mark.parametrize("kind", ["estimate", "meta-analysis"])
def test_a_change_of_units_keeps_the_verdict_and_the_views_values(kind, claim, plausible_size):
    y = np.random.default_rng(0).normal(2, 2, 5)

    def analysed(unit):
        if kind == "estimate":
            name, model = (
                "theta",
                bk.published_estimate(2.1 * unit, unit, prior=bk.Normal(0, 3 * unit)),
            )
        else:
            name, model = (
                "mu",
                bk.meta_analysis(y=y * unit, se=[2 * unit] * 5, tau=bk.HalfNormal(unit)),
            )
        text = claim.format(name, *(unit * np.array([0, -0.5, 5, 1.3])))
        plausible = plausible_size and plausible_size * unit
        result = bk.sensitivity(model, claim=text, plausible=plausible, method="exact", seed=1)
        views = result.claims.filter(regex="skeptic|enthusiast|pessimist", axis=0)["value"]
        return result.verdict, views.to_numpy() / (unit if text.startswith("E") else 1)

    verdict, values = analysed(1)
    assert len(values) >= 3
    for unit in (3.7e-5, 2.54e4):  # a view's numbers are rounded to three digits
        assert analysed(unit) == (verdict, pytest.approx(values, rel=0.01))


def test_no_baseline_makes_a_claim_hold_that_does_not_from_a_flat_one(study, plausible, rng):
    """Each claim is one that the data nearly support, and each baseline favours it."""
    score = study.score
    flat = study.with_normal_prior(0, 30)
    for claim, centre in {
        f"P({study.beyond(min(0, score - 2))}) >= 0.95": score + 1,
        f"P({study.between(score - 2, score + 3.6)}) >= 0.95": score + 0.8,
        study.mean_beyond(0.8 * score): score + 1,
    }.items():
        favourable = study.with_normal_prior(centre, rng.uniform(0.2, 1.5))
        if study.verdict(claim, plausible, favourable) == "holds":
            assert study.verdict(claim, plausible, flat) == "holds", claim
