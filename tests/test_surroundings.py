"""Read-only folders, full disks, damaged caches and other people's plot styles."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import style

import bayeskit as bk
from bayeskit import cli

ROOT = Path(__file__).parent.parent
FIT = "import bayeskit as bk; print(bk.fit(bk.coin_bias(20, 9), seed=1)['theta'].mean())"
_FOLDER_SETTINGS = ("PYTENSOR", "NUMBA_CACHE", "MPLCONFIG", "XDG_")

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


def python(*arguments, home, **settings):
    """Runs a process that permissions bind, even under root."""
    command = [sys.executable, *map(str, arguments)]
    if os.geteuid() == 0:
        command = ["setpriv", "--bounding-set=-dac_override", *command]
        if not shutil.which("setpriv") or subprocess.run([*command[:2], "true"]).returncode:
            pytest.skip("root cannot give up its right to write anywhere")
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(_FOLDER_SETTINGS)
    }
    env = kept | {"HOME": str(home), "PYTHONPATH": str(ROOT)} | settings
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def result():
    model, claim = bk.patty_tasting(13, 16), "P(theta > 0.6) >= 0.95"
    grid = {"a": [1, 2, 3], "b": [1, 2, 3]}
    sweep = bk.sweep(model, "Beta(a, b)", grid, claim=claim, method="exact")
    found = bk.sensitivity(model, {"Fair": "Beta(9, 9)"}, claim, method="exact", seed=1)
    return found.with_sweep(sweep)


@pytest.mark.parametrize(("write", "name"), [(bk.report, "kept.md"), (bk.save, "kept.nc")])
def test_a_read_only_file_is_not_overwritten(write, name, result, tmp_path):
    (path := tmp_path / name).write_text("signed off")
    path.chmod(0o444)
    with pytest.raises(bk.InputError, match=r"read-only\. Name another file"):
        write(result, path)
    assert path.read_text() == "signed off"


@posix
def test_only_an_ordinary_file_is_replaced(result, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(bk.InputError, match="not an ordinary file"):
        bk.save(result, path)
    assert path.is_fifo()


def test_a_full_disk_is_explained(result, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(bk.InputError, match=r"report\.md: No space.*Free some space") as caught:
        bk.report(result, tmp_path / "report.md")
    assert caught.value.errno == errno.ENOSPC
    assert not list(tmp_path.iterdir())


def test_the_command_refuses_a_read_only_report_before_it_runs(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "report.html").touch(0o444)
    monkeypatch.setattr("bayeskit.study.run_study", None)
    assert cli.main(["report", str(ROOT / "models/coin_bias.toml"), "-o", str(path)]) == 1
    assert "read-only" in capsys.readouterr().err


COMMAND = "import sys; from bayeskit.cli import main; sys.exit(main())"


@posix
def test_the_command_refuses_a_read_only_folder_before_it_reads_the_study(tmp_path):
    tmp_path.chmod(0o555)
    done = python("-c", COMMAND, "report", "none.toml", "-o", tmp_path / "r.html", home=tmp_path)
    assert done.returncode == 1
    assert done.stderr.endswith("in a folder that you can write to.\n")


@posix
def test_the_command_works_from_a_read_only_home(tmp_path):
    (home := tmp_path / "home").mkdir(0o555)
    study = ROOT / "models/coin_bias.toml"
    done = python("-c", COMMAND, "report", study, "-o", tmp_path / "r.html", home=home)
    assert done.returncode == 0, done.stderr
    assert "PYTENSOR_FLAGS=base_compiledir=" in done.stderr
    assert "<img" in (tmp_path / "r.html").read_text("utf-8")


@posix
def test_a_chosen_compile_folder_that_is_read_only_gets_a_remedy(tmp_path):
    tmp_path.chmod(0o555)
    done = python("-c", FIT, home=tmp_path, PYTENSOR_FLAGS=f"base_compiledir={tmp_path}")
    assert "nowhere to keep compiled code" in done.stderr.splitlines()[-1]


def zero_the_middle(content):
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


@posix
def test_a_damaged_compile_cache_changes_nothing(tmp_path):
    expected = python("-c", FIT, home=tmp_path).stdout
    assert float(expected) == pytest.approx(21 / 31, abs=0.01)
    files = sorted(tmp_path.rglob("*.nb[ic]"))
    assert files
    for index, file in enumerate(files):
        content = file.read_bytes()
        file.write_bytes(
            content[: len(content) // 2] if index % 3 == 0 else zero_the_middle(content)
        )
    files[0].parent.chmod(0o555)  # so the entries cannot be mended either
    done = python("-c", FIT, home=tmp_path)
    assert done.stdout == expected, done.stderr


@posix
def test_no_room_for_temporary_files_gets_a_remedy(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    done = python("-B", "-c", full + FIT, home=tmp_path)
    assert "Free some space" in done.stderr.splitlines()[-1]


def test_the_users_style_stays_out_of_reports(result, tmp_path):
    plain = bk.report(result, tmp_path / "plain.html").read_bytes()
    settings = {
        "font.family": "serif",
        "savefig.bbox": "tight",
        "image.cmap": "gray",
        "figure.dpi": 30,
    }
    with style.context(["seaborn-v0_8", "dark_background", settings]):
        assert bk.report(result, tmp_path / "styled.html").read_bytes() == plain
        assert mpl.rcParams["font.family"] == ["serif"]
