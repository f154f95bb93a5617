"""Only a group whose likelihood falls both ways holds a hierarchy's scale down."""

import numpy as np
import pymc as pm
import pytest

import bayeskit as bk

PRIORS = [
    {"mu": "flat", "tau": "flat"},
    {"tau": "flat"},
    {"mu": "flat"},
    {"mu": "flat", "tau": "HalfCauchy(1)"},
]


def moments(model, priors):
    """Return the order below which mu and tau have moments; None for an improper posterior."""
    model = model.with_priors(**priors)
    try:
        model.require_proper_posterior()
    except bk.InputError:
        return None
    return model.moments("mu"), model.moments("tau")


@pytest.mark.parametrize("successes", [[0, 0, 0, 0, 0], [0, 0, 10, 10, 5], [3, 4, 5, 6, 0]])
def test_the_graph_of_a_binomial_hierarchy_has_the_tails_worked_out_by_hand(successes):
    prebuilt = bk.hierarchical_binomial(successes, [10] * 5)
    read = bk.from_pymc(prebuilt.to_pymc())
    assert [moments(read, p) for p in PRIORS] == [moments(prebuilt, p) for p in PRIORS]


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize(
    ("counts", "right"), [([0, 0, 0, 2, 3], None), ([0, 1, 4, 2, 3], (2, 2)), ([0] * 5, None)]
)
def test_a_group_with_no_events_does_not_make_flat_priors_safe(centred, counts, right):
    """With k groups that have events, tau's posterior falls as tau ** (1 - k)."""
    with pm.Model() as model:
        mu, tau = pm.Normal("mu"), pm.HalfNormal("tau")
        if centred:
            log_rate = pm.Normal("log_rate", mu, tau, shape=5)
        else:
            log_rate = mu + tau * pm.Normal("offset", shape=5)
        pm.Poisson("y", pm.math.exp(log_rate), observed=np.array(counts))
    assert moments(bk.from_pymc(model), PRIORS[0]) == right
