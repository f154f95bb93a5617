"""CSV and TSV files give the clean result or a message that names the place."""

import numpy as np
import pandas as pd
import pytest

from bayeskit.datafiles import read_columns
from bayeskit.errors import InputError

CLEAN = "school,effect,std_error\n007,28.5,15\nNA,-1250.25,1.234\nTromsø,7,9.5\n"
EXPECTED = {
    "effect": [28.5, -1250.25, 7.0],
    "std_error": [15.0, 1.234, 9.5],
    "school": ["007", "NA", "Tromsø"],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, numbers=("y",), labels=(), **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_columns(path, numbers, labels, **options)

    return save_and_read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1250", "1.250"),
        EUROPEAN.replace("-1250", "\u22121\u202f250"),
        "sep=;\n" + EUROPEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace("-1250.25", '"-1,250.25"'),
        CLEAN.replace("1250", "1'250"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("15\n", "15,,\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace(",", " , ").replace("7 , 9.5", '7,  "9.5"'),
        CLEAN.replace("school,effect,std_error", " School,EFFECT ,Std Error"),
        'Effect\n"Schools; a\nstudy"\nYear,2024\n\n' + CLEAN,
        *(CLEAN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
    ],
)
def test_saved_forms_give_the_clean_result(read, content):
    result = read(content, ["effect", "std_error"], ["school"])
    assert result.to_dict("list") == EXPECTED
    assert result["effect"].dtype == np.float64


@pytest.mark.parametrize("name", ["Århus", "Straße", "São Paulo", "St Mary\u2019s", "€"])
def test_short_windows_files_keep_their_accents(read, name):
    assert read(f"g;y\n{name};1\n".encode("cp1252"), labels=["g"])["g"].tolist() == [name]


def test_other_code_pages_can_be_named(read):
    result = read("g,y\nŁódź,1\n".encode("cp1250"), labels=["g"], encoding="cp1250")
    assert result["g"].tolist() == ["Łódź"]


@pytest.mark.parametrize("title", ["Title", '"Title"', "a,b,c,d"])
@pytest.mark.parametrize("gap", ["", " ", ","])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_index_is_the_row_in_the_file(read, title, gap, end):
    result = read(end.join(["", title, "", "g,y", "A,1", gap, "B,5"]))
    assert result["y"].to_dict() == {5: 1, 7: 5}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("y\n1,5\n2,25\n", {}, [1.5, 2.25]),
        ("y\n1.234\n2.345\n", {}, [1.234, 2.345]),
        ('y\n"1,234.5"\n\n2\n', {}, [1234.5, 2]),
        ("g,y\nA,1.234\nB,987\n", {}, [1.234, 987]),
        ("g;y\nA;1.234\nB;0,5\n", {}, [1234, 0.5]),
        ("x;y\n0,5;1.234\n2;987\n", {}, [1234, 987]),
        ("g;y\nA;1.234\nB;1.234.567\n", {}, [1234, 1234567]),
        ("g;y\nA;1.234\n", {"decimal": ","}, [1234]),
        ("g;y\nA;1,234\n", {"decimal": ","}, [1.234]),
        ("g;y\nA;1,234\n", {"decimal": "."}, [1234]),
        ("g;y\nA;12,34,567.5\n", {}, [1234567.5]),
        ("a, b;y\n1,5;2,5\n2,5;3,5\n7;8\n", {}, [2.5, 3.5, 8]),
        ("Y,y\n1,2\n", {}, [2]),
        ("y|note\n1,5|x, y\n2,5|z\n", {}, [1.5, 2.5]),
        ("Values of y by site\ny\n1 234,5\n", {}, [1234.5]),
        ("x,x,y\n1,2,3\n", {}, [3]),
        ('note,y\n"two\nlines",1\nB,2\n', {}, [1, 2]),
    ],
)
def test_numbers(read, content, options, expected):
    assert read(content, **options)["y"].tolist() == expected


R_TABLE = """"study" "y" "se" "note"
"1" "Ames 2001" 0.4 0.2 ""
"2" "Bell, 2004" 0.1 0.3 ""
"5" "Cole" 0.2 0.25 ""
"""
STUDIES = {"y": [0.4, 0.1, 0.2], "se": [0.2, 0.3, 0.25]}


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
@pytest.mark.parametrize(
    "content",
    [
        '"y"|"se"|"note"\n"1"|0.4|0.2|""\n"2"|0.1|0.3|""\n"3"|0.2|0.25|""\n',
        '"n"|"y"|"se"|"x"\n"2"|9|0.4|0.2|NA\n"5"|8|0.1|0.3|NA\n"9"|7|0.2|0.25|NA\n',
        '""|"y"|"se"\n"1"|0.4|0.2\n"2"|0.1|0.3\n"3"|0.2|0.25\n',
        "y|se\n1|0.4|0.2\n2|0.1|0.3\n3|0.2|0.25\n",
        "y|se\nAmes|0.4|0.2\nBell|0.1|0.3\nCole|0.2|0.25\n",
        "study|y|se\n1|A|0.4|0.2\n2|B|0.1|0.3\n3|C|0.2|0.25\n",
        # These rows end in a spare delimiter, and have no names.
        "study|y|se|note\nA|0.4|0.2|a|\nB|0.1|0.3|b|\nC|0.2|0.25|c|\n",
        "y|se|n\n0.4|0.2|9|\n0.1|0.3|8|\n0.2|0.25|7|\n",
        "id|y|se|n|\n1|0.4|0.2|9|\n2|0.1|0.3|8|\n3|0.2|0.25|7|\n",
    ],
)
def test_a_short_header_is_matched_to_its_columns(read, content, delimiter):
    assert read(content.replace("|", delimiter), ["y", "se"]).to_dict("list") == STUDIES


def test_labels_show_that_a_spare_delimiter_is_one(read):
    result = read("g,y,n\nA,0.4,9,\nB,0.1,8,\n", labels=["g"])
    assert result.to_dict("list") == {"y": [0.4, 0.1], "g": ["A", "B"]}


def test_labels_in_a_table_from_r_keep_their_spaces(read):
    labels = {"study": ["Ames 2001", "Bell, 2004", "Cole"]}
    assert read(R_TABLE, ["y", "se"], ["study"]).to_dict("list") == STUDIES | labels


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize(
    "content",
    [
        "y|se|note\n1|0.4|0.2|\n2|0.1|0.3|\n3|0.2|0.25|\n",
        "y|se|note\n2|0.4|0.2|\n5|0.1|0.3|\n9|0.2|0.25|\n",
        "n|y|se\n1|9|0.4|0.2\n2|8|0.1|0.3\n3|7|0.2|0.25\n",
        "y|se|\n1|0.4|0.2\n2|0.1|0.3\n3|0.2|0.25\n",
    ],
)
def test_row_names_in_doubt_are_refused(read, content, delimiter):
    with pytest.raises(InputError, match="R's row names"):
        read(content.replace("|", delimiter), ["y", "se"])


def test_a_name_may_contain_a_delimiter(read):
    assert read("Weight, kg\n1,5\n", ["weight, kg"])["weight, kg"].tolist() == [1.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g;y\nA;1.234\n", "row 2, column 'y': '1.234' could be 1234"),
        ('g,y\nA,5\nB,"1,234"\n', "row 3, column 'y': '1,234' could be 1234"),
        ("y\n987\n1.234\n", "row 3, column 'y': '1.234' could be 1234"),
        ("y\n1.5\n2.5\n3,5\n", "row 4, column 'y': '3,5' does not fit"),
        ("g,y\nA,1\nB,\n", "row 3, column 'y': the value is missing"),
        ("y\n1\nNaN\n", "row 3, column 'y': the value is missing"),
        ('y\n1\n""\n2\n', "row 3, column 'y': the value is missing"),
        ("y\n1\n-inf\n", "row 3, column 'y': '-inf' is not finite"),
        ("y\n1e999\n", "row 2, column 'y': '1e999' is not finite"),
        ("y\n12%\n", "row 2, column 'y': '12%' is not a number"),
        ("y\n1\ny\n2\n", "row 3, column 'y': 'y' is not a number"),
        ("g,y\nA,1\nB\n", "row 3, column 'y': the row 'B' ends"),
        ("g,y\nA,1,5\n", "row 2, column 3: .* has 3 cells"),
        ("y,note\n2,\n1,5,\n", "row 3, column 3: .* has 3 cells"),
        ('y,note\n1,"open\n2,b\n', "row 2, column 'note': a quotation mark"),
        ('y,note\n1,"\n2,"\n3,c\n', "row 2, column 'note': a quotation mark"),
        ("A,1\ng,y\nB,2\n", "row 1: this looks like data"),
        ("y,y\n1,2\n", "columns 1 and 2 are both called 'y'"),
        ("Title\n;site;x\n0;A;1,5\n", "row 2: Unknown column 'y'.*site, x"),
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        ("g,y", "no data below the header"),
        (bytes(range(256)), "neither text nor xlsx"),
    ],
)
def test_refusals_name_the_place(read, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("g,y\nA,1\nB,2\nA ,4\n", {"labels": ["g"]}, "row 4, column 'g': 'A' .* row 2"),
        ("g,y\nA,1\n,2\n", {"labels": ["g"]}, "row 3, column 'g': the label is missing"),
        ("y\n1\n", {"labels": ["y"]}, "both numbers and labels"),
        ("y\n1\n", {"decimal": ";"}, "not a decimal mark"),
        ("y\n1\n", {"sheet": "Data"}, "not an xlsx workbook"),
        ("y\n1\n", {"encoding": "nonsense"}, "cannot be read as 'nonsense'"),
        ("y\n1\n".encode("utf-16-le"), {"encoding": "utf-8"}, "null characters"),
        ("y\né\n", {"encoding": "ascii"}, "cannot be read as 'ascii'"),
    ],
)
def test_refusals_of_labels_and_options(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv cannot be opened"):
        read_columns(tmp_path / "absent.csv", ["y"])


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("g,y\nA,1\nB,2\nTotal,3\n", 4),
        ("g,y\nGrand total:,9\nA,1\nB,2\n", 2),
        ("g,y\nA,1\nA,2\nTOTAL (n=2),\n", 4),
        ("g,y\nA,1\nB,2\nOverall effect,1.4\n", 4),
        ("g,y\nA,1\nB,2\nC,4\nAll sites,7\n", 5),
        ("g,y\nA,1\nB,2\nC,4\nAverage,2.33\n", 5),
        ("g,y\nA,1\nB,2\nSubtotal,3\nC,4\nD,1\nSubtotal,5\n", 4),
        ("g,y\nA,1\nB,2\n,3\n", 4),
        ("y\n1.1\n2.2\n3.5\n4\n10.8\n", 6),
    ],
)
def test_totals_rows_are_refused(read, content, row):
    with pytest.raises(InputError, match=f"row {row}, column .* totals row"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "y\n1\n2\n3\n",
        "y\n1\n1\n1\n1\n4\n",
        "y\n0\n0\n0\n0\n0\n",
        "g,y\nA,1\nB,2\nTotal Fitness,3\n",
        "g,y\nA,1\nB,3\nC,2\nTotal Fitness,2\n",
        "g,y\nLow,1\nAverage,2\nHigh,3\n",
        "g,y\npartial,1\npartial,1\ntotal,2\npartial,4\ntotal,5\n",
    ],
)
def test_innocent_rows_are_kept(read, content):
    assert len(read(content)) == content.count("\n") - 1


def test_long_files_are_read_exactly(read):
    y = np.random.default_rng(1).normal(size=30_000)
    assert np.array_equal(read(pd.DataFrame({"y": y}).to_csv(index=False))["y"], y)


def test_the_end_of_a_long_file_counts(read):
    top = "g;y\n" + "A;1.234\n" * 40_000
    assert read((top + "é;0,5\n").encode("cp1252"))["y"].iloc[[0, -1]].tolist() == [1234, 0.5]
    with pytest.raises(InputError, match="row 40002, column 'g': 'Total'"):
        read(top + "Total;5\n")
    with pytest.raises(InputError, match="row 40002, column 'g': a quotation mark"):
        read(top + '"B;1\n' + "A;1.234\n" * 300_000)


@pytest.mark.parametrize(("wanted", "kept"), [(True, [1, 2, 3]), (False, [4, 5, 6])])
def test_where_takes_every_spelling_of_yes_and_no(read, wanted, kept):
    content = "cured,y\n1,1\n1.0,2\nYes,3\n0,4\n0.0,5\nFALSE,6\n"
    assert read(content, where={"cured": wanted})["y"].tolist() == kept
