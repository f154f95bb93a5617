"""A meta-analysis's pooled row is never counted as one more study."""

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.datafiles import read_columns

STUDY = """model = "hierarchical_normal"
seed = 1
[data]
file = "studies.csv"
y = "y"
se = "se"
[priors]
mu = "Normal(0, 1)"
tau = "HalfNormal(0.5)"
[[alternatives]]
name = "Other"
tau = "HalfNormal(1)"
"""
THREE = "study,y,se\nAmes,0.4,0.2\nBell,0.1,0.3\nCole,0.2,0.25\n"
# The BCG vaccine trials of Colditz et al. (1994), as log risk ratios.
BCG = """y,se
-0.8893,0.5706\n-1.5854,0.4411\n-1.3481,0.6445\n-1.4416,0.1415\n-0.2175,0.2263\n-0.7861,0.0831
-1.6209,0.4722\n0.0120,0.0629\n-0.4694,0.2376\n-1.3713,0.2702\n-0.3394,0.1114\n0.4459,0.7297
-0.0173,0.2672
"""


@pytest.fixture
def run(tmp_path):
    def save_and_run(content):
        (tmp_path / "studies.csv").write_text(content)
        (tmp_path / "study.toml").write_text(STUDY)
        return bk.run_study(tmp_path / "study.toml")

    return save_and_run


@pytest.fixture
def is_kept(tmp_path):
    def check(content):
        (path := tmp_path / "studies.csv").write_text(content)
        try:
            return len(read_columns(path, ["y", "se"], estimates=("y", "se"))) > 0
        except bk.InputError as error:
            if "totals row" not in str(error):
                raise
            return False

    return check


def test_the_studies_alone_give_the_right_answer(run):
    mu = run(THREE).baseline["mu"]
    assert mu.mean() == pytest.approx(0.24752, abs=0.025)
    assert mu.prob(above=0) == pytest.approx(0.89720, abs=0.03)


def test_row_names_are_never_taken_for_estimates(run):
    with pytest.raises(bk.InputError, match="R's row names"):
        run("y,se,note\n1,0.4,0.2,\n2,0.1,0.3,\n3,0.2,0.25,\n")
    written = '"y" "se" "note"\n"1" 0.4 0.2 ""\n"2" 0.1 0.3 ""\n"3" 0.2 0.25 ""\n'
    assert run(written).table.equals(run(THREE).table)


@pytest.mark.parametrize(
    "name", ["RE Model", "Random effects model", "Fixed effect", "Summary", "D+L pooled ES"]
)
@pytest.mark.parametrize("numbers", ["0.275,0.139", "0.9,0.5"])
def test_by_name(run, name, numbers):
    with pytest.raises(bk.InputError, match=r"row 5, column 'study'.* totals row"):
        run(f"{THREE}{name},{numbers}")


@pytest.mark.parametrize(
    "row",
    [
        "Combined,0.275,0.139",
        "Combined,0.3,0.1",
        "Bayesian meta-analysis,0.25,0.17",
        ",0.3,0.15",
        "Diamond,0.27,0.14",
        "Diamond,0.2746,0.1385",
    ],
)
def test_by_numbers(run, row):
    with pytest.raises(bk.InputError, match=r"row 5, .* totals row"):
        run(THREE + row)


@pytest.mark.parametrize("digits", [2, 3, 4])
@pytest.mark.parametrize(
    "pooled",
    [(-0.4303, 0.0405), (-0.7141, 0.1787), (-0.7145, 0.1798), (-0.7112, 0.1719), (-0.7145, 0.1808)],
    ids=["fixed", "DerSimonian-Laird", "REML", "ML", "Hartung-Knapp"],
)
def test_by_each_method_with_no_name(is_kept, pooled, digits):
    assert not is_kept(BCG + ",".join(f"{value:.{digits}f}" for value in pooled))


@pytest.mark.parametrize(
    "content",
    [
        BCG + "-0.4303,0.0405\n-0.7145,0.1798\n",
        THREE.replace("\n", "\nDiamond,0.2746,0.1385\n", 1),
        THREE + "Europe,0.2746,0.1385\nDunn,0.7,0.3\nEddy,0.5,0.2\n",
        "study,y,se\nA,0.4,0.2\nB,0.1,0.3\nC,0.2,0.25\nD,0.275,0.139\n",
    ],
)
def test_in_other_places_and_under_a_name_like_the_rest(is_kept, content):
    assert not is_kept(content)


@pytest.mark.parametrize(
    "content",
    [
        BCG,
        THREE + "Combined,0.7,0.25",
        THREE + "Dunn,0.275,0.22",
        THREE + "Dunn,0.1,0.139",
        THREE + "Dunn,0.3,0.1",
        "y,se\n" + "0.2,0.1\n" * 5,
        "y,se\n28,15\n8,10\n-3,16\n7,11\n-1,9\n1,11\n18,10\n12,18\n",
        "allocation,y,se\nrandom,0.4,0.2\nalternate,0.1,0.3\nalternate,0.2,0.3\nrandom,0.3,0.15\n",
    ],
)
def test_real_studies_are_kept(is_kept, content):
    assert is_kept(content)


def test_ordinary_tables_raise_no_alarm(is_kept):
    rng = np.random.default_rng(1)
    for _ in range(60):
        se = rng.uniform(0.08, 0.5, rng.integers(3, 10))
        y = rng.normal(0.3, np.hypot(se, rng.choice([0, 0.2])))
        rows = (f"Site {i},{y[i]:.2f},{se[i]:.2f}\n" for i in range(len(y)))
        assert is_kept("study,y,se\n" + "".join(rows))
