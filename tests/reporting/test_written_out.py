"""Every prebuilt model's report writes it out, whichever method fitted it."""

import re

import pytest

import bayeskit as bk
from bayeskit.graph import equations
from bayeskit.registry import FACTORIES
from bayeskit.reporting.sections.setting import written_out

X, Y, COUNTS = [1.0, 2.5, 2], [3.0, 4.5, 2.2], ([3, 9], [20, 21])
MODELS = [
    bk.ab_test(arm=["A", "B"], outcome=[4, 5], trials=[50, 50], control="A"),
    bk.cauchy_location(X),
    bk.coin_bias(3, 4),
    bk.coin_bias(3, 4, stop="tails"),
    bk.contingency_table([[3, 9], [20, 21]]),
    bk.correlation(X, Y),
    bk.drug_testing(15, 100, sensitivity=(103, 122)),
    bk.hierarchical_beta_binomial(*COUNTS),
    bk.hierarchical_binomial(*COUNTS),
    bk.hierarchical_normal(X, Y, "Normal(0, 5)", "HalfNormal(5)"),
    bk.hierarchical_poisson(*COUNTS),
    bk.meta_analysis(y=X, se=Y, measure="OR", moderators={"dose": [1, 2, 4]}),
    bk.meta_analysis(([3, 9], [4, 5]), ([20, 21], [20, 22]), mu="flat", tau="HalfNormal(1)"),
    bk.normal_normal(X, sigma=1),
    bk.patty_tasting(13, 16),
    bk.poisson_rate(7, 20),
    bk.proportion(3, 20),
    bk.published_estimate(0.47, interval=(0.23, 0.97), ratio=True),
    bk.survival([*X, *Y], [1] * 6, [0, 1] * 3),
    bk.t_test(X),
    bk.t_test(X, Y),
    bk.two_means((X, Y)),
    bk.two_means((X, Y), nu=4, equal_sigma=True),
    bk.two_proportions(*COUNTS),
    bk.two_rates(*COUNTS),
]


def test_no_factory_is_missed():
    assert {model.factory for model in MODELS} == set(FACTORIES)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.factory)
def test_each_quantity_has_a_line_and_each_parameter_is_used(model):
    lines = written_out(model).text.splitlines()
    sides = [re.split(" [~=] |: ", line, maxsplit=1) for line in lines]
    defined = {left.partition("[")[0] for left, _ in sides}
    used = {name for _, right in sides for name in re.findall(r"\w+", right)}
    assert {*model.priors, *model.likelihood.derived} <= defined
    assert set(model.likelihood.parameters) <= used


def test_an_exact_fit(tmp_path):
    fit = bk.fit(bk.poisson_rate(7, 20, "Gamma(2, 1)"), method="exact")
    text = bk.report(fit, tmp_path / "report.md").read_text("utf-8")
    assert "theta ~ Gamma(2, 1)\nevents ~ Poisson(theta * exposure)\n" in text


@pytest.mark.parametrize(
    ("model", "lines"),
    [
        (
            bk.ab_test(arm=[*"AB"], outcome=[4, 5], trials=[50, 50], control="A", best="lowest"),
            [
                "successes[arm] ~ Binomial(trials[arm], theta[arm])",
                "lift[variant] = theta[variant] / theta[A] - 1",
                "loss[arm] = theta[arm] - min(theta)",
            ],
        ),
        (
            bk.two_rates(*COUNTS),
            [
                "events[control] ~ Poisson(control * exposure[control])",
                "events[treatment] ~ Poisson(treatment * exposure[treatment])",
                "difference = treatment - control",
                "ratio = treatment / control",
            ],
        ),
        (
            bk.two_means((X, Y)),
            [
                "y ~ Normal(control, sigma_control) where treated = 0",
                "y ~ Normal(treatment, sigma_treatment) where treated = 1",
                "difference = treatment - control",
                "effect_size = difference / sqrt((sigma_control ** 2 + sigma_treatment ** 2) / 2)",
            ],
        ),
    ],
)
def test_arrays_are_written_by_their_elements(model, lines):
    written = equations.written_out(model.to_pymc()).lines
    found = "\n".join(line for name, line in written.items() if name not in model.priors)
    assert found.splitlines() == lines


def test_a_chance_computed_in_logs_is_written_as_a_formula_of_the_same_value():
    model = bk.drug_testing(15, 100, sensitivity=0.9, specificity=0.7).to_pymc()
    _, formula = equations.written_out(model).lines["positives"].split("Binomial(tested, ")
    written = eval(formula[:-1], {"theta": 0.2, "sensitivity": 0.9, "specificity": 0.7})
    computed = model["positives"].owner.inputs[-1].eval({model["theta"]: 0.2}, mode="FAST_COMPILE")
    assert written == pytest.approx(computed)
    assert written == pytest.approx(0.42)
