import os
import stat
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from waum_sklearn._command._result_folder import LOCK, RECORD, write_results

FILES = ["tasks.csv", "train.csv", "workers.csv", "report.html"]


def write(out, run, names=FILES):
    write_results(out, dict.fromkeys(names, lambda path: path.write_text(run)))


def listed(folder):
    return sorted(set(os.listdir(folder)) - {LOCK})


def runs(folder):
    """Give the run that each result is from."""
    paths = [folder / name for name in FILES if (folder / name).exists()]
    return ["new" if "new" in path.read_text() else "old" for path in paths]


def test_at_no_moment_are_two_runs_mixed_or_one_incomplete_in_silence(
    tmp_path, monkeypatch
):
    write(tmp_path, "old")
    replace, states = Path.replace, []

    def watched(source, target):
        replace(source, target)
        states.append((runs(tmp_path), (tmp_path / "INCOMPLETE.txt").exists()))

    monkeypatch.setattr(Path, "replace", watched)
    write(tmp_path, "new")
    assert len(states) == 2 * len([*FILES, RECORD])
    assert all(len(set(found)) <= 1 and is_marked for found, is_marked in states)
    assert listed(tmp_path) == sorted([*FILES, RECORD])


def test_an_open_file_keeps_both_runs_whole(tmp_path, monkeypatch):
    write(tmp_path, "old")
    replace = Path.replace

    def locked(source, target):
        if tmp_path / "workers.csv" in (source, target):
            raise PermissionError("in use")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", locked)
        with pytest.raises(OSError, match="in use.*are in .*new-results-1"):
            write(tmp_path, "new")
    assert listed(tmp_path) == sorted([*FILES, RECORD, "new-results-1"])
    assert runs(tmp_path) == ["old"] * len(FILES)

    write(tmp_path, "old")
    assert runs(kept := tmp_path / "new-results-1") == ["new"] * len(FILES)
    (plain := tmp_path / "plain").mkdir()
    assert stat.S_IMODE(kept.stat().st_mode) == stat.S_IMODE(plain.stat().st_mode)


def test_what_a_killed_run_left_is_cleared_away_and_nothing_else(tmp_path):
    for name in [".waum-1/tasks.csv", ".waum-1/earlier-train.csv", ".waum-2/mine.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "INCOMPLETE.txt").touch()
    write(tmp_path, "new")
    assert listed(tmp_path) == sorted([*FILES, RECORD, ".waum-2"])


def test_no_result_of_an_earlier_run_stays_behind(tmp_path):
    write(tmp_path, "old", [*FILES, "relabel.csv", "changes.csv"])
    write(tmp_path, "new", ["tasks.parquet"])
    assert listed(tmp_path) == [RECORD, "tasks.parquet"]


@pytest.mark.parametrize("others", [[], ["relabel.csv", "waum-model.pkl"]])
@pytest.mark.parametrize("record", [None, "{damaged"])
def test_results_without_their_record_are_kept(tmp_path, others, record):
    write(tmp_path, "old", [*FILES, *others])
    (tmp_path / "train.csv").write_text("edited")
    (tmp_path / RECORD).unlink()
    if record:
        (tmp_path / RECORD).write_text(record)
    with pytest.warns(UserWarning, match="not on record.*kept-1"):
        write(tmp_path, "new", ["tasks.parquet"])
    assert listed(tmp_path) == [RECORD, "kept-1", "tasks.parquet"]
    assert listed(tmp_path / "kept-1") == sorted([*FILES, *others])
    assert (tmp_path / "kept-1/train.csv").read_text() == "edited"


def test_a_second_run_waits_for_the_first(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        second = []

        def start_another(path):
            path.write_text("old")
            second.append(pool.submit(write, tmp_path, "new"))
            assert not wait(second, timeout=0.3).done

        write_results(tmp_path, {"tasks.csv": start_another})
        second[0].result()
    assert runs(tmp_path) == ["new"] * len(FILES)
    assert listed(tmp_path) == sorted([*FILES, RECORD])


def test_what_the_user_wrote_is_never_lost(tmp_path):
    write(tmp_path, "old", [*FILES, "relabel.csv"])
    for name in ["relabel.csv", "changes.csv", "tasks.parquet", "audit.csv"]:
        (tmp_path / name).write_text("mine")
    with pytest.warns(UserWarning, match="'changes.csv', 'relabel.csv' in .*kept-1"):
        write(tmp_path, "new", [*FILES, "changes.csv"])
    mine = [p for p in tmp_path.rglob("*.*") if p.read_text() == "mine"]
    assert sorted(path.relative_to(tmp_path).as_posix() for path in mine) == [
        "audit.csv",
        "kept-1/changes.csv",
        "kept-1/relabel.csv",
        "tasks.parquet",
    ]
    assert not (tmp_path / "relabel.csv").exists()
