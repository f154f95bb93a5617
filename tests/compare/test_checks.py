"""A check that does not apply is left out. One that breaks is seen."""

import pytest

import bayeskit as bk
from bayeskit.compare import checks


def test_checks_that_do_not_apply_are_no_errors():
    model = bk.normal_normal([1, 2], 1)
    result = bk.sensitivity(model, {"other": "Normal(0, 9)"}, "P(theta > 0) >= 0.9", seed=1)
    assert set(result.checks) == {"prior_sample_size", "power_scale", "predictive_check"}


@pytest.mark.parametrize("name", ["power_scale", "prior_conflict"])
def test_a_broken_check_is_reported_and_the_rest_kept(name, monkeypatch, tmp_path):
    def broken(*_):
        raise bk.InputError("It broke.")

    broken.__name__ = name
    monkeypatch.setattr(checks, name, broken)
    result = bk.sensitivity(bk.coin_bias(20, 9), {"other": "Beta(2, 2)"}, seed=1)
    with pytest.warns(RuntimeWarning, match=f"{name} could not be computed. It broke."):
        path = bk.save(result, tmp_path / "result.nc")
    assert "predictive_check" in result.checks
    assert "It broke." in bk.report(bk.load(path), tmp_path / "report.md").read_text("utf-8")
