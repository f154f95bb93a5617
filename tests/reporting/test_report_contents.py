"""What a report tells a manager and a referee, and what it keeps to itself."""

import json
import re

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk

RATE = {"theta": {"name": "share who can tell", "percent": True}}


def written(result, folder, **options):
    return bk.report(result, folder / "report.md", **options).read_text("utf-8")


def first_screen(result, folder, **options):
    return written(result, folder, **options).partition("\n## ")[0]


def quoted(text, language):
    return re.search(f"```{language}\n(.*?)\n```", text, re.DOTALL)[1]


@pytest.fixture(scope="module")
def patties():
    priors, why = {"Skeptical": "Beta(2, 2)"}, {"Skeptical": "Leans to guessing."}
    claim = "P(theta > 0.6) >= 0.95"
    return bk.sensitivity(bk.patty_tasting(13, 16), priors, claim, why, method="exact", seed=1)


def test_the_first_screen_is_in_the_users_words(patties, tmp_path):
    text = first_screen(patties, tmp_path, labels=RATE)
    median, low, high = (f"{x:.0%}" for x in stats.beta.ppf([0.5, 0.025, 0.975], 14, 4))
    assert f"share who can tell: **{median}** (95% interval: {low} to {high})" in text
    assert "probability that the share who can tell is above 60% is at least 95%" in text
    assert f"the claim fails ({stats.beta.sf(0.6, 15, 5):.1%}). Leans to guessing." in text
    (figure,) = re.findall(r"\]\((.*svg)\)", text)
    assert "it tips at 95%" in (tmp_path / figure).read_text("utf-8")


def test_the_skeptic_is_on_the_first_screen_and_the_program_finds_the_same_priors(tmp_path):
    model = bk.two_proportions((23, 13), (148, 163))
    result = bk.sensitivity(model, claim="P(odds_ratio < 1) >= 0.95", method="exact", seed=1)
    text = written(result, tmp_path, labels={"odds_ratio": "odds ratio"})
    first = text.partition("\n## ")[0]
    assert "odds ratio: **0.48** (95% interval: 0.23 to 0.96)" in first
    assert "95% sure beforehand that the odds ratio lies between" in first
    assert "Under “skeptic”" in first
    assert "priors=" not in quoted(text, "python")
    assert "conflict" not in text


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"thta": "rate"}, "theta"),
        ({"theta": {"units": "m"}}, "unit"),
        ({"theta": {"percent": "yes"}}, "true or false"),
        ({"theta / (1 - theta)": {"unit": "%"}}, "two things"),
        (["rate"], "must be a dict"),
    ],
)
def test_bad_labels(patties, tmp_path, labels, message):
    with pytest.raises(bk.InputError, match=message):
        written(patties, tmp_path, labels=labels)
    assert not list(tmp_path.iterdir())


def test_a_misfit_and_a_conflict_reach_the_first_screen(tmp_path):
    y = [4, 6, 5, 3, 5, 7, 4, 6, 5, 60]
    fit = bk.fit(bk.normal_normal(y, sigma=17, prior="Normal(-40, 5)"), method="exact", seed=1)
    text = first_screen(fit, tmp_path)
    assert "Try " in text
    assert "conflict with the baseline prior" in text
    assert "Only one prior was tried" in text
    assert "verdict" not in json.loads(bk.report(fit, tmp_path / "fit.json").read_text("utf-8"))


def test_a_bayes_factor_near_one_is_hardly_any_evidence(tmp_path):
    model, claim = bk.coin_bias(20, 10), "BF10(theta = 0.5) >= 3"
    result = bk.sensitivity(model, ["Beta(2, 2)"], claim, method="exact")
    assert result.claims["value"].iloc[0] == pytest.approx(1 / 31 / stats.binom.pmf(20, 30, 0.5))
    assert "hardly any evidence" in first_screen(result, tmp_path)
    test = bk.hypothesis_test(result.baseline, "theta = 0.5")
    assert test.sentence.startswith("The data give hardly any evidence")


def test_new_figures_replace_only_the_old_ones(patties, tmp_path):
    written(patties, tmp_path)
    (mine := tmp_path / "report_figures" / "mine.svg").touch()
    links = re.findall(r"\]\((.*svg)\)", written(patties, tmp_path, labels=RATE))
    assert set(mine.parent.iterdir()) == {mine, *(tmp_path / link for link in links)}


def test_the_program_gives_the_same_result(tmp_path):
    model = bk.two_proportions((10, 18), (50, 50), bk.Beta(1 / 3, 2), arms=("old", "it's new"))
    model, claim = model.with_quantities(lift="ratio - 1"), "P(lift > 0) >= 0.9"
    result = bk.sensitivity(model, {"a\n'b": {"treatment": "Beta(2, 9)"}}, claim, method="exact")
    over = {"s": np.geomspace(1, 9, 6)}
    both = {"control": "Beta(s, 3)", "treatment": "Beta(s, 2)"}
    sweep = bk.sweep(model, both, over, target="control", method="exact")
    text = written(result.with_sweep(sweep), tmp_path)
    exec(quoted(text, "python"), again := {})
    assert again["result"].table.equals(result.table)
    assert again["result"].sweeps[0].table.equals(sweep.table)
    assert "control ~ Beta(0.333, 2)" not in quoted(text, "python")
    assert "| Beta(0.333, 2) |" in text
    assert "s is the shape alpha of the Beta" in text
    assert "| successes[it's new] | 18 |" in text


def test_a_study_is_quoted_without_its_folder_and_gives_the_same_report(tmp_path):
    (folder := tmp_path / "private").mkdir()
    y = np.random.default_rng(0).normal(size=40).round(5)
    for place in (folder, tmp_path):
        (place / "y.csv").write_text("\n".join(["y", *map(str, y)]))
    start = f"model = 'normal_normal'\nmethod = 'exact'  # from {folder}\n"
    rest = "sigma = 1\n[labels]\ntheta = { name = 'gain', unit = 'kg' }\n"
    rest += "[[alternatives]]\nname = 'Near'\ntheta = 'Normal(0, 1)'"
    study, texts = tmp_path / "study.toml", []
    for data in (f"y = {y.tolist()}", f"file = '{folder / 'y.csv'}'\ny = 'y'"):
        study.write_text(f"{start}[data]\n{data}\n{rest}")
        saved = bk.save(bk.run_study(study), tmp_path / "study.nc")
        texts.append(text := written(bk.load(saved), tmp_path))
        assert re.search(r"gain: \*\*\S+ kg\*\*", text)
        assert "private" not in text
        assert str(y[7]) not in text
    assert quoted(texts[0], "text") == quoted(texts[1], "text")  # the digest
    study.write_text(quoted(text, "toml"))
    assert written(bk.run_study(study), tmp_path) == text


@pytest.fixture(scope="module")
def pymc_fit():
    x = np.array([0.123456, 1, 2, 3])
    with pm.Model() as model:
        a, b = pm.Normal("a", 298.50789166666664, 261.00924843334496), pm.Normal("b", 0, 3)
        pm.Potential("shrink", -8 * b**2)
        pm.Normal("y", a - (b * x + 1), 2, observed=[1.0, 2, 2, 4])
    return bk.fit(bk.from_pymc(model, {"shrink": "prior"}), seed=1)


def test_a_users_model_is_written_out_and_saved(pymc_fit, tmp_path):
    for fit in (pymc_fit, bk.load(bk.save(pymc_fit, tmp_path / "fit.nc"))):
        text = written(fit, tmp_path)
        assert quoted(text, "text").splitlines() == [
            "a ~ Normal(298.5, 261)",
            "b ~ Normal(0, 3)",
            "y ~ Normal(a - (b * data + 1), 2)",
            "shrink: the log density gains (-8) * b ** 2, as part of the prior",
        ]
        assert "0.1234" not in text
        assert "Rank plots" in text


def test_a_potential_that_is_a_prior_is_not_drawn_as_likelihood(pymc_fit):
    def curves(name):
        return [line.get_label() for line in bk.plot(pymc_fit, name).axes[0].lines]

    assert curves("b") == ["prior (before the Potential)", "posterior"]
    assert curves("a") == ["prior", "likelihood (scaled)", "posterior"]


def test_the_prior_predictive_is_the_beta_binomial():
    priors = {"Low": "Beta(2, 8)"}
    found = bk.prior_predictive(bk.drug_testing(15, 100), priors, seed=1)
    ((_, by_prior),) = found.expected.items()
    for name, shapes in [("baseline", (1, 1)), ("Low", (2, 8))]:
        right, draws = stats.betabinom(100, *shapes), by_prior[name].draws
        assert draws.mean() == pytest.approx(right.mean(), abs=4 * right.std() / len(draws) ** 0.5)
    assert found.table["observed"].tolist() == [15, 15]
    assert [tick.get_text() for tick in bk.plot(found).axes[0].get_yticklabels()] == [*by_prior]
    flat = bk.prior_predictive(bk.normal_normal([1, 2], sigma=1), {"Near": "Normal(0, 1)"})
    assert "improper" in flat.failures["baseline"]
    assert set(flat.table["prior"]) == {"Near"}


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("Normal(0, 10)", "median is 0.0, and 95% of it lies between -19.6 and 19.6"),
        ("Beta(0.01, 0.01)", "<svg"),
        ("flat", "improper"),
        ("Dirichlet([1, 2])", "Dirichlet"),
    ],
)
def test_a_prior_displays_in_a_notebook(prior, expected):
    assert expected in bk.prior(prior)._repr_html_()


def test_an_inequality_is_not_worded_as_an_equality(tmp_path):
    claim = "P(max(theta - 0.6, 0) != 0) >= 0.9"
    result = bk.sensitivity(bk.patty_tasting(13, 16), ["jeffreys"], claim, method="exact", seed=1)
    assert result.claims.loc["baseline", "value"] == pytest.approx(stats.beta.sf(0.6, 14, 4), 0.01)
    assert "is not equal to 0 is at least 90%" in first_screen(result, tmp_path)
