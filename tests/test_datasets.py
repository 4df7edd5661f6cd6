import json
import re
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from waum_sklearn.datasets import _real, fetch_crowd, make_crowd

TRUTH = np.arange(4_000) % 4


def test_each_task_gets_different_workers_under_its_own_id():
    y = pd.Series(["cat", "dog", "cat"], index=["c", "a", "b"])
    answers = make_crowd(y, n_workers=6, answers_per_task=5, random_state=0)
    workers_per_task = answers.groupby("task")["worker"].nunique()
    assert workers_per_task.to_dict() == {"a": 5, "b": 5, "c": 5}
    assert set(answers["label"]) == {"cat", "dog"}
    again = make_crowd(y, n_workers=6, answers_per_task=5, random_state=0)
    assert_frame_equal(again, answers)


def test_kinds_of_workers():
    answers, workers = make_crowd(TRUTH, return_workers=True, random_state=0)
    kind = answers["worker"].map(workers["kind"])
    shift = (answers["label"] - TRUTH[answers["task"]]) % 4
    accuracy = workers.groupby("kind")["accuracy"].mean()

    assert workers["kind"].value_counts().tolist() == [10, 4, 3, 2, 1]
    assert accuracy["expert"] > 0.9 > accuracy["average"] > 0.7
    assert accuracy["random"] == pytest.approx(0.25, abs=0.04)
    assert set(shift[kind == "confused"]) == {0, 1}
    assert answers["label"][kind == "constant"].nunique() == 1
    assert answers["worker"].value_counts().between(900, 1_100).all()


def test_difficulty_turns_answers_into_guesses():
    hard = np.arange(4_000) < 2_000
    answers = make_crowd(TRUTH, kinds={"expert": 1}, difficulty=hard, random_state=0)
    right = answers["label"] == TRUTH[answers["task"]]
    assert right[hard[answers["task"]]].mean() == pytest.approx(0.25, abs=0.03)
    assert right[~hard[answers["task"]]].mean() > 0.9


@pytest.mark.parametrize(
    "params",
    [
        {"n_workers": 0},
        {"answers_per_task": 21},
        {"kinds": {"x": 1}},
        {"difficulty": 2},
    ],
)
def test_parameter_out_of_range(params):
    with pytest.raises(ValueError, match=f"'{next(iter(params))}' parameter must be"):
        make_crowd(TRUTH, **params)


def test_the_addresses_and_hashes_are_those_of_the_sources(shared):
    assert json.loads((shared / "sources" / "sources.json").read_bytes()) == {
        name: {
            file: {"url": f"{source['folder']}/{file}", "sha256": sha256}
            for file, sha256 in source["sha256"].items()
        }
        for name, source in _real._SOURCES.items()
    }


def share_of_right_answers(answers, truth):
    return answers.join(truth, truth.index.names).dropna().eval("label == truth").mean()


@pytest.mark.parametrize("name", _real._SOURCES)
def test_a_fetched_crowd_is_the_one_that_we_measure_on(served_crowds, shared, name):
    crowd = fetch_crowd(name)
    answers = pd.read_csv(shared / "data" / name / "answers.csv")
    tasks = pd.read_csv(shared / "data" / name / "tasks.csv")
    truth = tasks.set_index(crowd.truth.index.names)["truth"]
    assert list(crowd.answers) == list(answers)
    assert crowd.answers.nunique().equals(answers.nunique())
    assert share_of_right_answers(crowd.answers, crowd.truth) == pytest.approx(
        share_of_right_answers(answers, truth)
    )
    sizes = [*answers[["task", "worker"]].nunique(), len(answers)]
    assert re.search(
        " +".join([f'"{name}"', *(f"{n:,}" for n in sizes)]), fetch_crowd.__doc__
    )
    assert "Labelled by" in crowd.DESCR


def test_music_has_features(served_crowds, load_set):
    music, (tasks, X, _) = fetch_crowd("music"), load_set("music")
    assert music.X.index.equals(music.truth.index)
    assert music.X_test.shape == (300, 124)
    assert music.y_test.to_dict() == tasks["truth"][tasks["split"] == "test"].to_dict()
    np.testing.assert_allclose(music.X, X.loc[music.X.index], rtol=1e-5)


def test_files_are_downloaded_once(served_crowds, tmp_path, capsys):
    first = fetch_crowd("dog", data_home=tmp_path / "own")
    assert capsys.readouterr().err.count("GET") == 2
    assert_frame_equal(
        fetch_crowd("dog", data_home=tmp_path / "own").answers, first.answers
    )
    assert capsys.readouterr().err == ""
    assert not (tmp_path / "home").exists()


def test_a_changed_file_is_refused(served_crowds, tmp_path):
    (served_crowds / "dog" / "label.csv").write_text("item,worker,label\n0,0,1\n")
    with pytest.raises(OSError, match="SHA256"):
        fetch_crowd("dog")
    assert not list((tmp_path / "home" / "waum" / "dog").iterdir())


def test_a_failed_download_says_where_to_put_the_file(served_crowds, monkeypatch):
    def fail(*args):
        raise URLError("no network")

    monkeypatch.setattr(_real, "fetch_file", fail)
    with pytest.raises(URLError, match=r"save http.*/dog/label.csv in .*dog"):
        fetch_crowd("dog")


def test_an_unknown_crowd_lists_the_known_ones():
    with pytest.raises(ValueError, match="bluebirds.*zencrowd_us"):
        fetch_crowd("labelme")
