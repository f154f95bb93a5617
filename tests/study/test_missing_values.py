"""A missing value is the same thing in every column, model and kind of file."""

from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from study.study_data import FORMATS, model_from

import bayeskit as bk
from bayeskit.datafiles import read_columns
from bayeskit.datafiles.columns import FileOptions
from bayeskit.datafiles.missing import find_missing_code, is_missing
from bayeskit.study.data_file import read_formula_columns
from bayeskit.study.data_table import model_of

CONTROL, TREATED = [3, 4, 2, 4, 5, 3, 4, 3], [5, 6, 4, 5, 7, 5, 4, 6]
SCORES = pd.DataFrame({"arm": ["control"] * 8 + ["drug"] * 9, "score": [*CONTROL, *TREATED, -99]})
BY_ARM = {"arm": "arm", "outcome": "score"}
BF = "BF10(effect_size = 0) >= 10"
RIGHT = bk.t_test(CONTROL, TREATED)


@pytest.fixture
def read(tmp_path):
    return partial(model_from, tmp_path)


@pytest.fixture
def columns(tmp_path):
    """The columns that a formula would get."""

    def read(formula, content, suffix=".csv", **options):
        with pytest.raises(bk.InputError, match="give formula"):
            model_from(tmp_path, "regression", content, suffix)
        path = tmp_path / f"data{suffix}"
        return read_formula_columns(path, formula, None, FileOptions(**options)).frame

    return read


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("gap", [".", "-", "na", "null", "<NA>", "NA", "#N/A", " n/a "])
def test_a_gap_is_missing_among_labels_as_among_numbers(read, columns, gap, suffix):
    for name in SCORES:
        rows = SCORES.replace(-99, 5).astype(object)
        rows.loc[16, name] = gap
        with pytest.raises(bk.InputError, match=f"row 18, column '{name}'.*missing.*dropna"):
            read("t_test", rows, suffix, **BY_ARM)
        assert read("t_test", rows, suffix, dropna=True, **BY_ARM) == RIGHT
        assert columns("score ~ arm", rows, suffix)[name].isna().tolist() == [False] * 16 + [True]


def test_real_levels_are_not_missing():
    assert not is_missing(pd.Series(["+", "-", "none", "N", "Nate", ".5"])).any()


def test_a_dataframes_missing_label_is_no_arm():
    with pytest.raises(bk.InputError, match=r"arm\[2\] is missing"):
        bk.ab_test(arm=["A", "B", "NA"], outcome=[1, 0, 1])


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_code_is_refused_until_it_is_declared(read, suffix):
    row = 18 if suffix in (".csv", ".xlsx") else 17
    with pytest.raises(bk.InputError, match=rf"row {row}, column 'score': -99 .*missing = \[-99\]"):
        read("t_test", SCORES, suffix, dropna=True, **BY_ARM)
    with pytest.raises(bk.InputError, match=rf"row {row}, .*missing \('-99'\)"):
        read("t_test", SCORES, suffix, missing=[-99], **BY_ARM)
    for missing in [-99], -99.0, ["-99"], {"Score": [-99]}:
        assert read("t_test", SCORES, suffix, missing=missing, dropna=True, **BY_ARM) == RIGHT
    assert read("t_test", SCORES, suffix, missing=[], **BY_ARM) == bk.t_test(
        CONTROL, [*TREATED, -99]
    )


def test_the_scores_give_their_bayes_factor(read):
    model = read("t_test", SCORES, missing=[-99], dropna=True, **BY_ARM)
    assert "1 row with missing values was left out." in model.describe()
    result = bk.sensitivity(model, {"Wide": {"effect_size": "Cauchy(0, 1)"}}, BF, method="exact")
    assert next(iter(result.estimates.values())).value == pytest.approx(12.25, abs=0.01)


def test_declaring_one_code_does_not_let_another_through(read):
    rows = SCORES.assign(score=[999, *SCORES.score[1:]])
    with pytest.raises(bk.InputError, match="row 2, column 'score': 999 lies far"):
        read("t_test", rows, missing=[-99], dropna=True, **BY_ARM)


@pytest.mark.parametrize(
    ("values", "is_code"),
    [
        ([34, 51, 67, 45, 29, 999], True),
        ([21000, 54000, 38000, -99], True),
        ([1, 5, 2, 4, 3, 3, -9], True),
        ([1, 5, 2, 4, 3, 3, 99], True),
        ([1, 5, 2, 4, 3, 3, 88], True),
        ([-1.5, 0.2, 2.4, -999, -999, -999, -999], True),
        ([36.5, 37.2, 38.4, 36.9, 37, 99.9], True),
        ([72, 85, 64, 91, 78, 99], False),
        ([100, 100, 100, 100, 100, 99], False),
        ([450, 1200, 780, 999], False),
        ([-40, 25, -130, 60, -99], False),
        ([20, 25, 30, 99], False),
        ([1, 5, 2, 4, 3, 1000], False),
    ],
)
def test_only_a_far_code_is_suspected(values, is_code):
    assert (find_missing_code(pd.Series(values)) is not None) == is_code


@pytest.mark.parametrize(
    ("last", "is_code"),
    [("99,640", False), ("150,999", False), ("3,999", True), ("99,99", True), ("99,999", True)],
)
def test_a_large_studys_count_is_no_code(read, last, is_code):
    rows = f"k,n\n3,20\n4,25\n2,18\n5,30\n6,22\n{last}\n"
    if is_code:
        with pytest.raises(bk.InputError, match=r"row 7, .*9 lies far"):
            read("hierarchical_binomial", rows, successes="k", trials="n")
    else:
        assert read("hierarchical_binomial", rows, successes="k", trials="n").shape("theta") == (6,)


def test_codes_and_words_are_missing_in_a_factor_too(read, columns):
    rows = "arm,won\n" + "0,1\n1,0\n" * 4 + "-99,1\n1,refused\n"
    with pytest.raises(bk.InputError, match="row 10, column 'arm': -99 lies far"):
        read("ab_test", rows, arm="arm", outcome="won", missing=["refused"], dropna=True)
    assert len(columns("won ~ C(arm)", rows, missing=[-99, "Refused"]).dropna()) == 8


def test_pairs_are_left_out_whole_and_samples_one_by_one(read):
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 2)), columns=["a", "b"])
    rows.loc[2, "a"] = rows.loc[7, "b"] = None
    whole, a, b = rows.dropna(), rows.a.dropna().values, rows.b.dropna().values
    paired = read("t_test", rows, x="a", y="b", paired=True, dropna=True)
    assert paired == bk.t_test(whole.a, whole.b, paired=True)
    assert paired.left_out == "2 rows with missing values were left out."
    apart = read("t_test", rows, x="a", y="b", dropna=True)
    assert apart == bk.t_test(a, b)
    assert apart.left_out == "2 missing values were left out."
    assert read("two_means", rows, y=["a", "b"], dropna=True) == bk.two_means((a, b))


@pytest.mark.parametrize(
    ("factory", "data"),
    [
        ("proportion", {"successes": "k", "trials": "n"}),
        ("poisson_rate", {"events": "k", "exposure": "n"}),
        ("hierarchical_binomial", {"successes": "k", "trials": "n", "groups": "site"}),
        ("meta_analysis", {"y": "k", "se": "n", "groups": "site"}),
        ("ab_test", {"outcome": "k", "trials": "n", "arm": "site"}),
        ("normal_normal", {"y": "k", "sigma": 1}),
    ],
)
def test_dropna_serves_every_model(read, factory, data):
    rows = "site,k,n\nA,3,20\nB,5,31\nC,4,17\n"
    assert read(factory, rows + "D,NA,9\n", dropna=True, **data) == read(factory, rows, **data)


def test_values_listed_in_the_study_follow_the_same_rules(tmp_path):
    data = {"x": CONTROL, "y": [*TREATED, -99]}
    with pytest.raises(bk.InputError, match=r"y\[8\] = -99 lies far"):
        model_of("t_test", data, {}, tmp_path)
    assert model_of("t_test", data | {"missing": [-99], "dropna": True}, {}, tmp_path) == RIGHT


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dropna": "yes"}, "must be true or false"),
        ({"id": 3}, "must name a column"),
        ({"missing": {"scor": [-99]}}, "Did you mean 'score'"),
        ({"missing": [[-99]]}, "must be a number, a text"),
        ({"missing": [-99, "control", "drug"], "dropna": True}, "No rows are left"),
    ],
)
def test_mistakes_in_the_options(read, options, message):
    with pytest.raises(bk.InputError, match=message):
        read("t_test", SCORES, **options, **BY_ARM)


@pytest.mark.parametrize("has_import_ids", [True, False])
def test_a_qualtrics_export_is_read(read, has_import_ids):
    top = 'StartDate,ResponseId,Q1,Q2\nStart Date,Response ID,Your group,"Overall,\nhow good?"\n'
    names = ["startDate", "_recordId", "QID1", "QID2"]
    top += (",".join(f'"{{""ImportId"":""{name}""}}"' for name in names) + "\n") * has_import_ids
    rows = (f"2024-05-01 10:00,R_{i},{arm},{y}\n" for i, arm, y in SCORES[:16].itertuples())
    assert read("t_test", top + "".join(rows), arm="Q1", outcome="Q2") == RIGHT


def test_a_workbooks_levels_and_dates_are_those_of_a_csv(columns):
    days = [datetime(2024, 1, day) for day in (5, 5, 6, 6)]
    rows = pd.DataFrame({"y": [1, 2, 3, 4], "dose": ["placebo", 0.5, "placebo", 2.5], "day": days})
    for suffix in (".csv", ".xlsx"):
        frame = columns("y ~ dose + C(day)", rows, suffix)
        assert frame.dose.tolist() == ["placebo", "0.5", "placebo", "2.5"]
        assert frame.day.tolist() == ["2024-01-05"] * 2 + ["2024-01-06"] * 2
        with pytest.raises(bk.InputError, match="row 2, column 'day': this column holds dates"):
            columns("y ~ day", rows, suffix)


@pytest.fixture(params=[".sav", ".dta"])
def labelled(request, tmp_path):
    """The last score is one of the file's own missing codes, and the scale's ends have labels."""
    path = tmp_path / f"labelled{request.param}"
    rows = pd.DataFrame({"arm": [2] * 8 + [1] * 9, "score": [*CONTROL, *TREATED, 8], "x": 1.234})
    labels = {"arm": {1: "the drug", 2: "control"}, "score": {2: "poor", 7: "good"}}
    if path.suffix == ".sav":
        pyreadstat.write_sav(
            rows, path, variable_value_labels=labels, missing_ranges={"score": [8]}
        )
    else:
        rows["score"] = [*CONTROL, *TREATED, "a"]
        codes = {"score": ["a"]}
        pyreadstat.write_dta(rows, path, variable_value_labels=labels, missing_user_values=codes)
    return path


def test_spss_and_stata_files_bring_their_labels_and_missing_codes(labelled):
    data = {"file": labelled.name, **BY_ARM}
    with pytest.raises(bk.InputError, match="row 17, column 'score': the value is missing"):
        model_of("t_test", data, {}, labelled.parent)
    assert model_of("t_test", data | {"dropna": True}, {}, labelled.parent) == RIGHT

    frame = read_formula_columns(labelled, "score ~ arm + x", None, FileOptions()).frame
    assert list(frame.arm.cat.categories) == ["the drug", "control"]
    assert frame.score[:16].tolist() == CONTROL + TREATED
    assert set(frame.x) == {1.234}
    for arm in ("control", 2):
        assert read_columns(labelled, ["score"], where={"arm": arm}).score.tolist() == CONTROL


def test_a_labelled_response_is_numbers_unless_the_family_takes_levels(labelled):
    for family, values in ("gaussian", [2, 1]), ("cumulative", ["control", "the drug"]):
        frame = read_formula_columns(labelled, "arm ~ x", family, FileOptions()).frame
        assert list(frame.arm.unique()) == values
    data = {"file": labelled.name, "formula": "score ~ arm", "dropna": True}
    assert "1 row with missing" in model_of("regression", data, {}, labelled.parent).describe()


def test_a_damaged_spss_or_stata_file_is_refused(labelled):
    labelled.write_bytes(labelled.read_bytes()[:150])
    with pytest.raises(bk.InputError, match=r"cannot be read as an? (SPSS|Stata) file"):
        read_columns(labelled, ["score"])


def test_read_columns_takes_the_same_keys(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,wave,y\n1,1,2\n1,1,2\n2,1,-1\n3,1,4\n3,2,5\n")
    frame = read_columns(path, ["y"], where={"wave": 1}, missing=[-1], dropna=True, id="id")
    assert frame.y.to_dict() == {2: 2, 5: 4}
