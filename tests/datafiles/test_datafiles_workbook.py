"""Workbooks give the same result as text files."""

import openpyxl
import pytest

from bayeskit.datafiles import read_columns
from bayeskit.errors import InputError


@pytest.fixture
def save(tmp_path):
    def save_sheets(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return save_sheets


def test_stored_numbers_ignore_the_decimal_mark_of_text(save):
    rows = [["Title"], [], ["Site ", "Y"], ["007", 1.234], [], ["NA", "1.250,5"], [1.5, -2e-7]]
    result = read_columns(save(Notes=[["Read me"]], Data=rows), ["y"], ["site"])
    assert result.to_dict("index") == {
        4: {"y": 1.234, "site": "007"},
        6: {"y": 1250.5, "site": "NA"},
        7: {"y": -2e-7, "site": "1.5"},
    }


def test_labels_keep_the_zeros_of_their_format(save):
    path = save(Data=[["site", "y"], [7, 1]])
    book = openpyxl.load_workbook(path)
    book["Data"]["A2"].number_format = "000"
    book.save(path)
    assert read_columns(path, ["y"], ["site"])["site"].tolist() == ["007"]


def test_choice_of_sheet(save):
    path = save(Old=[["y"], [1]], New=[["y"], [2]])
    assert read_columns(path, ["y"], sheet="new")["y"].tolist() == [2]
    with pytest.raises(InputError, match="'Old', 'New' all have these columns"):
        read_columns(path, ["y"])
    with pytest.raises(InputError, match=r"Unknown sheet 'Other'.*Old, New"):
        read_columns(path, ["y"], sheet="Other")


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ([None, "=B2*2"], r"column 'y': the formula =B2\*2 has no saved result"),
        (["B", "#DIV/0!"], "column 'y': the cell shows #DIV/0!"),
        (["B"], "column 'y': the value is missing"),
        (["B", True], "column 'y': 'True' is not a number"),
        (["B", "1,234"], "column 'y': '1,234' could be 1234"),
        (["Total", 1.5], "column 'site': 'Total' marks a totals row"),
    ],
)
def test_refusals_name_the_cell(save, last_row, message):
    with pytest.raises(InputError, match=f"data.xlsx, sheet 'Data', row 3, {message}"):
        read_columns(save(Data=[["site", "y"], ["A", 1.5], last_row]), ["y"])


def test_empty_and_damaged_workbooks(save):
    path = save()
    with pytest.raises(InputError, match="is empty"):
        read_columns(path, ["y"])
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a readable xlsx workbook"):
        read_columns(path, ["y"])
