"""The order of labelled rows never decides which arm is the control."""

import pandas as pd
import pytest

import bayeskit as bk
from bayeskit.cli import main

RIGHT = pytest.approx(0.99964, abs=5e-6)  # P(difference > 0) for 100 and 150 of 1,000, flat priors
STUDY = """model = "two_proportions"
method = "exact"
[[alternatives]]
name = "Other"
control = "Beta(2, 2)"
[data]
file = "arms.csv"
successes = "won"
trials = "n"
"""
UNCLEAR = [
    ("arm", "A", "B"),
    ("arm", "usual care", "intervention"),
    ("arm", "none", "pest control"),
    ("arm", "Treatment B", "Treatment A"),
    ("arm", "control", "placebo"),
    ("arm", "flat", "tiered"),
    ("arm", 2, 1),
    ("new_page", 0, 1),
    ("old_page", True, False),
]
PLAIN = [
    ("arm", "ctrl", "test"),
    ("arm", "sham", "active"),
    ("arm", "Placebo", "drug + placebo"),
    ("arm", "B (Control)", "A"),
    ("arm", "control_group", "no control"),
    ("arm", "not treated", "treated"),
    ("treated", 0, 1),
    ("Treated", "no", "yes"),
    ("is_control", True, False),
]


@pytest.fixture
def study(tmp_path):
    def save(header, *rows, data=""):
        (tmp_path / "arms.csv").write_text("\n".join([header, *rows]))
        (tmp_path / "study.toml").write_text(STUDY + data)
        return tmp_path / "study.toml"

    return save


def chance(model):
    return bk.fit(model, method="exact")["difference"].prob(above=0)


def model_of(path):
    return bk.run_study(path).baseline.model


def series(title, control, treatment, step=-1):
    index = pd.Index([control, treatment], name=title)
    return pd.Series([100, 150], index).iloc[::step], pd.Series(1000, index).iloc[::step]


@pytest.mark.parametrize(("title", "control", "treatment"), PLAIN)
def test_a_plain_control_is_found_in_either_row(study, title, control, treatment):
    path = study(f"{title},won,n", f"{treatment},150,1000", f"{control},100,1000")
    assert chance(model := model_of(path)) == RIGHT
    for step in (1, -1):
        assert bk.two_proportions(*series(title, control, treatment, step)) == model


@pytest.mark.parametrize(("title", "control", "treatment"), UNCLEAR)
def test_any_other_control_must_be_named(study, title, control, treatment):
    lines = f"{title},won,n", f"{treatment},150,1000", f"{control},100,1000"
    with pytest.raises(bk.InputError, match=f'which is the control.*arm = "{title}"'):
        bk.run_study(study(*lines))
    named = f'control = "{control}"' if isinstance(control, str) else f"control = {control}".lower()
    assert chance(model := model_of(study(*lines, data=f'arm = "{title}"\n{named}'))) == RIGHT

    for step in (1, -1):
        counts = series(title, control, treatment, step)
        with pytest.raises(bk.InputError, match=r"which is the control.*arms="):
            bk.two_proportions(*counts)
        assert bk.two_proportions(*counts, arms=(control, treatment)) == model


def test_the_study_outranks_a_plain_label_and_needs_no_column_name(study):
    lines = "city,arm,won,n", "Oslo,placebo,150,1000", "Rome,waiting list,100,1000"
    assert chance(model_of(study(*lines, data='control = "Waiting list"'))) == RIGHT


def test_rows_without_labels_are_control_then_treatment(study):
    lines = ",id,site,rate,won,n", "0,1,Oslo,10%,100,1000", "1,2,Oslo,15%,150,1000"
    assert chance(model_of(study(*lines))) == RIGHT
    assert chance(bk.two_proportions(pd.Series([100, 150], [1, 0]), (1000, 1000))) == RIGHT


@pytest.mark.parametrize("prior", ["Beta(20, 80)", "jeffreys"])
def test_a_prior_on_the_control_may_stand_with_the_data(study, prior):
    path = study("arm,won,n", "new,150,1000", "Control,100,1000", data=f'control = "{prior}"')
    expected = bk.two_proportions((100, 150), (1000, 1000), prior, arms=("Control", "new"))
    assert model_of(path) == expected


@pytest.mark.parametrize(
    ("lines", "data", "message"),
    [
        (["arm,won,n", "new,1,9", "old,2,9"], 'control = "olde"', "Did you mean 'old'"),
        (["arm,won,n", "new,1,9", "old,2,9"], 'arm = "page"', "Unknown column 'page'"),
        (["won,n", "1,9", "2,9"], 'control = "old"', "no column holds labels"),
        (["a,b,won,n", "control,x,1,9", "y,placebo,2,9"], "", "which is the control"),
        (["arm,won,n", "new,1,9", "control,12,9"], "", "row 3, column 'won': successes=12"),
        (["arm,won,n", "a,1,9", "b,2,9", "c,3,9"], 'arm = "arm"\ncontrol = "a"', "two values"),
    ],
)
def test_mistakes_in_naming_the_control(study, lines, data, message):
    with pytest.raises(bk.InputError, match=message):
        bk.run_study(study(*lines, data=data))


def test_counts_without_labels_are_not_reordered_by_a_guess():
    successes, _ = series("arm", "control", "new")
    assert chance(bk.two_proportions(successes, (1000, 1000))) == RIGHT
    with pytest.raises(bk.InputError, match="trials has no labels"):
        bk.two_proportions(successes, (1000, 900))


def test_more_data_are_matched_by_label():
    model = bk.two_proportions((0, 0), (0, 0), arms=("old", "new"))
    successes, trials = series("page", "old", "new")
    assert chance(model.update(successes=successes, trials=trials)) == RIGHT
    with pytest.raises(bk.InputError, match="Unknown arm 'old'"):
        model.update(successes=successes.set_axis(["A", "B"]), trials=(1000, 1000))


def test_the_control_is_shown_and_saved(study, tmp_path, capsys):
    path = study("arm,won,n", "test,150,1000", "ctrl,100,1000")
    shown = "The control is 'ctrl' and the treatment is 'test'."
    assert main(["report", str(path), "-o", str(tmp_path / "report.md")]) == 0
    assert shown in capsys.readouterr().out
    assert shown in (report := (tmp_path / "report.md").read_text())
    assert "control (ctrl), treatment (test)" in report
    assert shown in repr(bk.load(bk.save(bk.run_study(path), tmp_path / "a.nc")).baseline.model)
