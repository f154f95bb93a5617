import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeskit as bk
from bayeskit.claims.claims import Claim


@pytest.mark.parametrize(
    ("text", "quantity", "lower", "upper", "threshold"),
    [
        ("P(theta > 0.6) >= 0.95", "theta", 0.6, math.inf, 0.95),
        ("P(theta>60%)≥95%", "theta", 0.6, math.inf, 0.95),
        ("p( 0.6 < theta ) > .95", "theta", 0.6, math.inf, 0.95),
        ("P(0.2 > theta >= 1e-1) < 0.8", "theta", 0.1, 0.2, 0.8),
        ("BF10(theta == 0.5) >= 3", "theta", 0.5, 0.5, 3),
        ("BF01(-1 <= mu <= 1) >= 3", "mu", -1, 1, 3),
        ("P(theta[<b> = (x)  [y]] < 2) >= 0.5", "theta[<b> = (x)  [y]]", -math.inf, 2, 0.5),
        ("P(theta[B] > theta[A]) >= 0.95", "theta[B] - theta[A]", 0, math.inf, 0.95),
        ("P(a < b + 1) >= 0.95", "a - (b + 1)", -math.inf, 0, 0.95),
        ("P(1/4 < `a<b` and `a<b` < 2**-1) >= 0.5", "a<b", 0.25, 0.5, 0.5),
        ("P(theta[(0, 5]] > 1) >= 0.5", "theta[(0, 5]]", 1, math.inf, 0.5),
        ("P(salt and pepper > 1) >= 0.5", "salt and pepper", 1, math.inf, 0.5),
        ("E(max(a, b) - b) < -1e-3", "max(a, b) - b", -math.inf, math.inf, -0.001),
        ("P(1|site_sigma < 2) >= 0.5", "1|site_sigma", -math.inf, 2, 0.5),
    ],
)
def test_reading(text, quantity, lower, upper, threshold):
    claim = Claim.of(text)
    event = claim.event
    assert (event.quantity, event.lower, event.upper) == (quantity, lower, upper)
    assert claim.threshold == threshold
    assert Claim.of(str(claim)) == claim


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("theta > 0.6", "Say how sure .*theta > 0.6. >= 0.95"),
        ("P(theta > 0.6) => 0.9", "Did you mean .*0.6. >= 0.9"),
        ("theta is large", "Write it like"),
        ("P(theta > 0.6) >= 95", "write 0.95"),
        ("P(a > 0) >= 0.9 or P(b > 0) >= 0.9", 'only by "and"'),
        ("P(1|g[a] > 1|g[b]) >= 0.9", "backticks"),
        ("P(a > 0 and b) >= 0.9", "needs a comparison"),
        ("P(0 < theta > 1) >= 0.9", "no interval"),
        ("BF10(theta = 0) >= 0", "positive"),
        ("P(" * 5000, "limit"),
        (0.95, "must be text"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(bk.InputError, match=message):
        Claim.of(text)


@settings(derandomize=True, max_examples=300)
@given(st.text("theta <>=[]()0.1e-%9", max_size=25), st.text("<>= 0.19e%", max_size=7))
def test_any_text_gives_a_claim_or_an_input_error(event, rest):
    try:
        claim = Claim.of(f"P({event}){rest}")
    except bk.InputError:
        return
    assert claim.event.lower <= claim.event.upper
