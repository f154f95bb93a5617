"""Correlations, tables, survival and moderators from raw files, as the factories give them."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import bayeskit as bk
from bayeskit.cli import main
from bayeskit.study.data_table import model_of

MODELS = Path(__file__).parents[2] / "models"
TABLE = bk.contingency_table([[20, 15], [10, 25]], row=["north", "south"], column=["bus", "car"])


def read(folder, factory, text, **data):
    (folder / "data.csv").write_text(text, "utf-8")
    return model_of(factory, {"file": "data.csv", **data}, {}, folder)


def test_a_table_is_read_by_cell_or_by_row(tmp_path):
    by_cell = "area;mode;n\nnorth;bus;20\nsouth;bus;10\nnorth;car;15\nsouth;car;25\n"
    keys = {"row": "area", "column": "mode", "counts": "n"}
    assert read(tmp_path, "contingency_table", by_cell, **keys) == TABLE
    wide, keys = (
        "area,bus,car\nnorth,20,15\nsouth,10,25\n",
        {"row": "area", "counts": ["bus", "car"]},
    )
    assert read(tmp_path, "contingency_table", wide, **keys) == TABLE
    with pytest.raises(bk.InputError, match="Total"):
        read(tmp_path, "contingency_table", wide + "Total,30,40\n", **keys)
    with pytest.raises(bk.InputError, match="row 3, column 'car': counts=-25"):
        read(tmp_path, "contingency_table", wide.replace("25", "-25"), **keys)


def test_survival_reads_words_flags_and_gaps(tmp_path):
    rows = "days,status,placebo\n3,Dead,1\n5,Alive,1\n4,Dead,0\nNA,Dead,0\n9,Alive,0\n2,Dead,1\n"
    keys = {"time": "days", "event": "status", "arm": "placebo", "dropna": True}
    model = read(tmp_path, "survival", rows, **keys, event_value="Dead")
    assert model.data["control"] == "1"
    assert model.likelihood.has_event.tolist() == [1, 0, 1, 0, 1]
    assert "1 row with missing values" in model.describe()
    with pytest.raises(bk.InputError, match=r"row 2, column 'status'.*event_value") as error:
        read(tmp_path, "survival", rows, **keys)
    assert "success" not in str(error.value)


def test_a_correlation_drops_whole_pairs(tmp_path):
    whole = bk.correlation([1, 2, 4, 6], [2, 1, 5, 4])
    rows = "a,b\n1,2\n2,1\n3,\n4,5\n,7\n6,4\n"
    assert read(tmp_path, "correlation", rows, x="a", y="b", dropna=True) == whole
    inline = {"x": [1, 2, 3, 4, -9, 6], "y": [2, 1, -9, 5, 7, 4], "missing": [-9], "dropna": True}
    assert model_of("correlation", inline, {}, tmp_path) == whole


def test_moderators_are_numbers_or_labels():
    trials, names = pd.read_csv(MODELS / "bcg.csv"), ["latitude", "allocation"]
    pairs = {
        "events": ["control_cases", "vaccinated_cases"],
        "trials": ["control_size", "vaccinated_size"],
    }
    model = model_of("meta_analysis", {"file": "bcg.csv", "moderators": names, **pairs}, {}, MODELS)
    counts = (trials[columns].to_numpy().T for columns in pairs.values())
    assert model == bk.meta_analysis(*counts, moderators=trials[names])


def test_new_keeps_a_data_file_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODELS / "looms.csv", "cars.csv")
    assert main(["new", "correlation"]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["cars.csv"]
    assert Path("cars.csv").read_bytes() == (MODELS / "looms.csv").read_bytes()
