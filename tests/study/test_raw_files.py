"""Files as they come give the model that the same numbers give from Python."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import ndtri

import bayeskit as bk
from bayeskit.cli import main
from bayeskit.study.data_table import model_of

PEOPLE = pd.DataFrame(
    {
        "id": range(1, 13),
        "page": ["new", "old", "old"] * 4,
        "bought": [True, False, True, True, False, False, True, False, False, False, True, False],
        "spent": [5.5, 1.25, 4, 6, 0, 2.5, 7.5, 1, 3, 4.5, 3.5, 0.5],
    }
)
OLD, NEW = (PEOPLE.spent[PEOPLE.page == page] for page in ("old", "new"))
ARMS = {"arm": "page", "control": "old"}
TRIALS = pd.DataFrame(
    [
        ["Heffron 2003", 15, 20, 14, 61],
        ["Gibelli 2004", 19, 28, 16, 28],
        ["Schuller 2005", 8, 12, 3, 18],
        ["Schuller 2005", 29, 54, 9, 54],
        ["Spada 2006", 11, 36, 4, 36],
        ["Gras 2008", 3, 34, 0, 50],
    ],
    columns=["study", "control events", "control n", "treated events", "treated n"],
)


def write(frame, path):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [list(frame), *frame.astype(object).where(frame.notna(), None).values.tolist()]:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".tsv":
        frame.to_csv(path, sep="\t", decimal=",", index=False, na_rep="NA")
    else:
        frame.to_csv(path, index=False)
    return path.name


@pytest.fixture
def read(tmp_path):
    def read(factory, frame, suffix=".csv", /, **data):
        file = write(frame, tmp_path / f"data{suffix}")
        return model_of(factory, {"file": file, **data}, {}, tmp_path)

    return read


every_format = pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])


@every_format
@pytest.mark.parametrize("words", [(False, True), ("no", " Yes"), (0, 1), ("FALSE", "TRUE")])
def test_people_are_counted_by_arm(read, suffix, words):
    people = PEOPLE.assign(bought=[words[bought] for bought in PEOPLE.bought])
    assert read("proportion", people, suffix, outcome="bought") == bk.proportion(5, 12)
    two = read("two_proportions", people, suffix, outcome="bought", **ARMS)
    assert two == bk.two_proportions((2, 3), (8, 4), arms=("old", "new"))
    many = read("ab_test", people, suffix, outcome="bought", **ARMS)
    assert many == bk.ab_test(arm=["old", "new"], outcome=[2, 3], trials=[8, 4], control="old")
    groups = read("hierarchical_binomial", people, suffix, outcome="bought", groups="page")
    assert groups == bk.hierarchical_binomial([3, 2], [4, 8], groups=["new", "old"])


@every_format
def test_measurements_are_split_by_arm(read, suffix):
    means = read("two_means", PEOPLE, suffix, outcome="spent", **ARMS)
    expected = bk.two_means((OLD.to_numpy(), NEW.to_numpy()), arms=("old", "new"))
    assert repr(means) == repr(expected)
    assert read("t_test", PEOPLE, suffix, outcome="spent", **ARMS) == bk.t_test(OLD, NEW)


def test_rows_of_counts_are_added_up_by_arm(read):
    days = pd.DataFrame({"page": ["new", "old"] * 2, "won": [3, 1, 4, 2], "n": [10, 20, 30, 40]})
    two = read("two_proportions", days, successes="won", trials="n", **ARMS)
    assert two == bk.two_proportions((3, 7), (60, 40), arms=("old", "new"))
    rates = read("two_rates", days, events="won", exposure="n", **ARMS)
    assert rates == bk.two_rates((3, 7), (60, 40), arms=("old", "new"))
    for factory, key in [("two_proportions", "successes"), ("ab_test", "outcome")]:
        with pytest.raises(bk.InputError, match=r"row 4, column 'won'.*is more than"):
            read(factory, days.assign(won=[3, 1, 31, 2]), trials="n", **{key: "won"}, **ARMS)


@pytest.mark.parametrize(
    ("factory", "change", "data", "message"),
    [
        ("two_proportions", {"bought": "maybe"}, ARMS, "'maybe' in row 5"),
        ("ab_test", {"bought": "maybe"}, ARMS, "row 5, column 'bought'.*maybe"),
        ("ab_test", {"bought": ""}, ARMS, "row 5, column 'bought'.*missing"),
        ("ab_test", {"page": ""}, ARMS, "row 5, column 'page'.*missing"),
        ("two_proportions", {"page": "newer"}, ARMS, "needs two values.*has 3"),
        ("ab_test", {"page": "New."}, ARMS, "'new' in row 2 and 'New.' in row 5"),
        ("two_proportions", {}, {"arm": "page"}, "which is the control"),
        ("two_proportions", {}, {}, "each person's arm"),
        ("two_proportions", {}, {**ARMS, "trials": "id"}, "leave out trials"),
        ("t_test", {}, {**ARMS, "outcome": "spent", "paired": True}, "Pairs need a row each"),
    ],
)
def test_mistakes_in_a_file_of_people(read, factory, change, data, message):
    people = PEOPLE.astype(object)
    for column, value in change.items():
        people.loc[3, column] = value
    with pytest.raises(bk.InputError, match=message):
        read(factory, people, **{"outcome": "bought"} | data)


@pytest.mark.parametrize("factory", ["hierarchical_normal", "meta_analysis"])
@pytest.mark.parametrize(
    "errors", [{"variance": "v"}, {"interval": ["from", "to"], "level": 0.9}], ids=str
)
def test_variances_and_limits_stand_for_standard_errors(read, factory, errors):
    def table(y, se):
        reach = ndtri(0.95) * se
        columns = {"y": y, "v": se**2, "from": y - reach, "to": y + reach}
        return pd.DataFrame({"name": [*"ABC", "Combined result"][: len(y)], **columns})

    y, se = np.array([0.4, 0.1, -0.2, 0.155]), np.array([0.2, 0.3, 0.25, 0.139])
    model = read(factory, table(y[:3], se[:3]), y="y", **errors)
    assert model.likelihood.se == pytest.approx(se[:3])
    with pytest.raises(bk.InputError, match=r"row 5.*pooled"):
        read(factory, table(y, se), y="y", **errors)


def test_a_repeated_label_is_still_refused_in_a_hierarchy(read):
    with pytest.raises(bk.InputError, match=r"row 5, column 'study'.*Schuller"):
        read(
            "hierarchical_binomial",
            TRIALS,
            successes="control events",
            trials="control n",
            groups="study",
        )


@every_format
def test_a_regression_reads_numbers_factors_and_gaps(read, suffix):
    pytest.importorskip("bambi")
    people = PEOPLE.assign(shop=[10, 9, 100] * 2 + [9, 100, 10] * 2, code=["007", "7"] * 6)
    people.loc[2, "spent"] = people.loc[5, "page"] = None
    formula = "spent ~ page + bought + C(shop) + (1|code)"
    with pytest.raises(bk.InputError, match="'spent' and 'page' are missing in rows 4 and 7"):
        read("regression", people, suffix, formula=formula)
    model = read("regression", people, suffix, formula=formula, dropna=True)
    assert repr(model) == repr(bk.regression(formula, people, dropna=True))


def test_a_stray_word_does_not_turn_numbers_into_a_factor(read):
    pytest.importorskip("bambi")
    people = PEOPLE.assign(spent=PEOPLE.spent.astype(object).mask(PEOPLE.id == 4, "six"))
    with pytest.raises(bk.InputError, match="row 5, column 'spent': 'six' is not a number"):
        read("regression", people, formula="id ~ spent", dropna=True)


def report_of(folder, frame, text):
    write(frame, folder / "data.csv")
    (folder / "study.toml").write_text(f"seed = 1\n{text}")
    assert main(["report", str(folder / "study.toml"), "-o", str(folder / "report.md")]) == 0
    return (folder / "report.md").read_text("utf-8")


def test_a_raw_ab_export_goes_to_a_report(tmp_path):
    bought = [np.arange(1000) < count for count in (40, 55, 49)]
    visits = pd.DataFrame({"variant": np.repeat([*"ABC"], 1000), "bought": np.concatenate(bought)})
    text = """model = "ab_test"
        claim = "P(loss[B] <= 0) >= 0.95"
        data = { file = "data.csv", arm = "variant", outcome = "bought", control = "A" }
        alternatives = [{ name = "Jeffreys", theta = "jeffreys" }]"""
    report = report_of(tmp_path, visits.sample(frac=1, random_state=1), text)
    assert "144 of 3,000" in report
    loss = bk.run_study(tmp_path / "study.toml").baseline["loss[B]"]
    assert abs(loss.mean() - 0.001790) < 4 * loss.mcse()


def test_a_table_of_trials_goes_to_a_report(tmp_path):
    text = """model = "meta_analysis"
        claim = "P(ratio < 0.5) >= 0.95"
        priors = { mu = "Normal(0, 4)", tau = "HalfNormal(0.5)" }
        alternatives = [{ name = "Wide", tau = "HalfNormal(0.7)" }]
        [data]
        file = "data.csv"
        events = ["control events", "treated events"]
        trials = ["control n", "treated n"]
        likelihood = "normal"  # as in the published analysis
        correction = 0.5
        groups = 'study'"""
    assert "Schuller 2005" in report_of(tmp_path, TRIALS, text)
    fit = bk.run_study(tmp_path / "study.toml").baseline
    assert len(set(fit.summary().filter(like="Schuller 2005", axis=0).index)) == 2
    assert abs(fit["mu"].median() + 1.5735) < 5 * fit["mu"].mcse()


def test_a_regression_goes_to_a_report(tmp_path, capsys):
    pytest.importorskip("bambi")
    text = """model = "regression"
        claim = "P(gain > 0) >= 0.95"
        data = { file = "data.csv", formula = "spent ~ page", dropna = true }
        alternatives = [{ name = "Skeptical", page = "Normal(0, 0.2)" }]
        [quantities]
        old = { at = { page = "old" } }
        new = { at = { page = "new" } }
        gain = 'new - old'"""
    report = report_of(tmp_path, PEOPLE.assign(spent=PEOPLE.spent.mask(PEOPLE.id == 2)), text)
    assert "1 row with missing values was left out" in report
    assert "Verdict: depends on the prior" in capsys.readouterr().out


def test_a_formula_in_a_study_file_runs_no_code(tmp_path):
    write(PEOPLE, tmp_path / "data.csv")
    formula = f"spent ~ np.save('{(tmp_path / 'ran').as_posix()}', id)"
    text = f'model = "regression"\n[data]\nfile = "data.csv"\nformula = "{formula}"'
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(bk.InputError, match="not a function that a formula may call"):
        bk.run_study(tmp_path / "study.toml")
    assert not list(tmp_path.glob("ran*"))


@every_format
@pytest.mark.parametrize("words", [("Left", "Bought"), (1, 2), ("yes", "no")])
def test_any_two_outcomes_serve_if_the_success_is_named(read, suffix, words):
    people = PEOPLE.assign(bought=[words[bought] for bought in PEOPLE.bought])
    outcome = {"outcome": "bought", "success": words[1]}
    assert read("proportion", people, suffix, **outcome) == bk.proportion(5, 12)
    two = read("two_proportions", people, suffix, **outcome, **ARMS)
    assert two == bk.two_proportions((2, 3), (8, 4), arms=("old", "new"))
    many = read("ab_test", people, suffix, **outcome, **ARMS)
    assert many == bk.ab_test(arm=["old", "new"], outcome=[2, 3], trials=[8, 4], control="old")


@pytest.mark.parametrize("factory", ["two_proportions", "ab_test"])
@pytest.mark.parametrize(
    ("last", "data", "message"),
    [
        ("Alive", {}, "name the one to count, as in success ="),
        ("Alive", {"success": "Died"}, "Unknown success 'Died'.*Dead, Alive"),
        ("Lost", {"success": "Dead"}, "needs two values.*The third is in row 13"),
        (None, {"success": "Dead"}, "13"),
        ("Alive", {"success": "Dead", "trials": "id"}, "success needs a file with a row for each"),
    ],
)
def test_an_outcome_in_words_is_never_guessed(read, factory, last, data, message):
    people = PEOPLE.assign(status=["Dead", *["Alive"] * 10, last])
    with pytest.raises(bk.InputError, match=message):
        read(factory, people, outcome="status", **ARMS, **data)
