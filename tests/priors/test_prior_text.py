"""Priors from text and from other libraries."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayeskit as bk
from bayeskit.priors.base import NAMED

QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=100)

reals, sizes = st.floats(-1e12, 1e12), st.floats(1e-12, 1e12)
positive_priors = st.recursive(
    st.builds(bk.HalfNormal, sizes) | st.builds(bk.Beta, sizes, sizes),
    lambda inner: st.one_of(
        st.builds(bk.Gamma, sizes | inner, sizes | inner),
        st.builds(bk.InverseGamma, sizes, sizes | inner),
        st.builds(bk.HalfStudentT, sizes, sizes | inner),
        st.builds(bk.HalfCauchy, sizes | inner),
        st.builds(bk.Exponential, sizes | inner),
        st.builds(bk.LogNormal, reals, sizes | inner),
        st.builds(bk.LogitNormal, reals, sizes | inner),
        st.builds(bk.OnVariance, inner),
        st.builds(bk.Mixture, st.lists(inner, min_size=1, max_size=3)),
    ),
    max_leaves=4,
)
locations, scales = reals | positive_priors, sizes | positive_priors
priors = st.one_of(
    positive_priors,
    *(st.builds(family, locations, scales) for family in (bk.Normal, bk.Cauchy, bk.Laplace)),
    st.builds(bk.StudentT, scales, locations, scales),
    st.builds(bk.Uniform, sizes.map(np.negative), sizes),
    st.builds(bk.Truncated, st.builds(bk.Cauchy, reals, sizes) | st.just(bk.Flat()), reals),
)

atoms = st.sampled_from(
    ["0", "1", "2", "-1", "0.5", "1e308", "1e-320", "inf", "flat", "x", "'a'", "None", "[]", "2j"]
)
expressions = st.recursive(
    atoms | st.sampled_from(["Beta(2, 2)", "Normal(0, 1)", "Power(-1)", "Gamma(0.5, 1)"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "*", "/", "**", "%"]), inner),
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]"),
        st.builds(
            lambda name, items: f"{name}({', '.join(items)})",
            st.sampled_from(sorted(NAMED)),
            st.lists(inner, max_size=3),
        ),
    ),
    max_leaves=6,
)


@QUICK
@given(priors)
def test_text_round_trips(prior):
    copy = bk.prior(str(prior))
    assert copy == prior
    assert hash(copy) == hash(prior)


@settings(QUICK, max_examples=200)
@given(st.text(max_size=30) | expressions)
def test_any_text_gives_a_prior_or_an_input_error(text):
    with contextlib.suppress(bk.InputError):
        assert isinstance(bk.prior(text), bk.Prior)


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("flat", bk.Flat()),
        (" Normal(sigma=2,\n mu=\N{MINUS SIGN}1) ", bk.Normal(-1, 2)),
        ("Beta(1/2, 2**-1)", bk.Beta(0.5, 0.5)),
        ("Truncated(Normal(0, 1), 0, inf)", bk.Truncated(bk.Normal(0, 1), lower=0)),
        ("Beta(2, 8)*0.5 + 0.5*Beta(8, 2)", bk.Mixture([bk.Beta(2, 8), bk.Beta(8, 2)])),
        ("Mixture([Beta(2, 8)], weights=[1])", bk.Mixture([bk.Beta(2, 8)])),
        ("Arcsine(0.05, 0.9)", bk.Arcsine(0.05, 0.9)),
        ("Power(-0.5, -1)", bk.Power(-0.5, -1)),
    ],
)
def test_spellings(text, prior):
    assert bk.prior(text) == prior == bk.prior(str(prior))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Cannot read"),
        ("Beta(2, 2", "Cannot read"),
        ("Betta(2, 2)", "Did you mean 'Beta'"),
        ("Beta", r"Beta\(alpha, beta\)"),
        ("Beta(1, 2, 3)", r"Beta\(alpha, beta\)"),
        ("Normal(0, sd=1)", r"Normal\(mu, sigma\)"),
        ("jeffreys", "depends on the model"),
        ("3", "not a prior"),
        ("Beta(1/0, 1)", "division by zero"),
        ("Beta(9**9**9, 1)", "Cannot work out"),
        ("Beta(1, 1) + Beta(2, 2)", "no meaning"),
        ("Beta(2, 2).mean()", "no meaning"),
        ("print(1)", "Unknown prior 'print'"),
        pytest.param("0x" + "f" * 5000 + " % 2", "no meaning", id="long integer"),
    ],
)
def test_bad_text_says_why(text, message):
    with pytest.raises(bk.InputError, match=message):
        bk.prior(text)


def nested(depth):
    return "HalfNormal(" * depth + "1" + ")" * depth


def test_limits_admit_what_they_state():
    assert bk.prior("Beta(2, 2)".ljust(20_000)) == bk.Beta(2, 2)
    assert len(list(bk.prior(nested(30)).nested("x"))) == 30
    largest = bk.Mixture([bk.Beta(n + 1, 2) for n in range(256)])
    assert bk.prior(str(largest)) == largest


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bk.prior("Beta(2, 2)".ljust(20_001)), "limit is 20,000"),
        (lambda: bk.prior(nested(31)), "at most 30 deep"),
        (lambda: bk.prior(nested(1000)), "nest"),
        (lambda: bk.prior("-" * 5000 + "1"), "Cannot"),
        (lambda: bk.Mixture([bk.Beta(2, 2)] * 257), "limit is 256"),
        (lambda: bk.Mixture([bk.Mixture([bk.Beta(2, 2)] * 17)] * 17), "limit is 256"),
        (lambda: bk.Gamma(*[bk.Mixture([bk.Beta(2, 2)] * 17)] * 2).pieces, "limit is 256"),
    ],
)
def test_past_a_limit_is_refused(make, message):
    with pytest.raises(bk.InputError, match=message):
        make()


@pytest.mark.parametrize(
    "frozen",
    [
        stats.beta(2, b=3),
        stats.norm(1, 2),
        stats.t(4, scale=2),
        stats.cauchy(1, 2),
        stats.laplace(loc=1, scale=2),
        stats.lognorm(0.5, scale=3),
        stats.halfnorm(scale=2),
        stats.halfcauchy(0, 2),
        stats.expon(scale=4),
        stats.gamma(3, scale=2),
        stats.chi2(5),
        stats.invgamma(3, scale=2),
        stats.uniform(0.1, 0.2),
    ],
    ids=lambda frozen: frozen.dist.name,
)
def test_frozen_scipy_distributions(frozen):
    levels = [0.1, 0.5, 0.9]
    assert bk.prior(frozen).quantile(levels) == pytest.approx(frozen.ppf(levels))


@pytest.mark.parametrize(
    "source",
    [stats.norm, stats.poisson(3), stats.beta(2, 2, loc=1), stats.norm(0, [1, 2]), 3, None],
)
def test_other_objects_are_refused(source):
    with pytest.raises(bk.InputError):
        bk.prior(source)


def test_frozen_preliz_distributions():
    import matplotlib

    with matplotlib.rc_context():  # importing PreliZ changes matplotlib's settings
        import preliz as pz

    assert bk.prior(pz.Normal(1, tau=4)) == bk.Normal(1, 0.5)
    assert bk.prior(pz.Exponential(scale=4)) == bk.Exponential(0.25)
    assert bk.prior(pz.Beta(mu=0.3, sigma=0.1)).sd() == pytest.approx(0.1)
    for name, parameters in {
        **dict.fromkeys(["Beta", "Cauchy", "Gamma", "InverseGamma", "Laplace"], (3, 4)),
        **dict.fromkeys(["HalfStudentT", "LogitNormal", "LogNormal", "Uniform"], (3, 4)),
        **dict.fromkeys(["HalfCauchy", "HalfNormal"], (3,)),
        "StudentT": (3, 4, 5),
    }.items():
        assert bk.prior(getattr(pz, name)(*parameters)) == getattr(bk, name)(*parameters)
    assert bk.prior(pz.Truncated(pz.Normal(0, 1), 0, 2)) == bk.Truncated(bk.Normal(0, 1), 0, 2)
    mixture = pz.Mixture([pz.Beta(2, 8), pz.Beta(8, 2)], [0.25, 0.75])
    assert str(bk.prior(mixture)) == "0.25*Beta(2, 8) + 0.75*Beta(8, 2)"
    for unusable in (pz.Normal(), pz.Poisson(3), pz.Normal(0, -1), pz.Normal([0, 1], 1)):
        with pytest.raises(bk.InputError):
            bk.prior(unusable)
