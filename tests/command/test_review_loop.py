"""From `waum run` through review.html and its downloads, and back into the command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import chromium, reviewer

from waum_sklearn._command._cli import main
from waum_sklearn.datasets import make_crowd

IDS = ["007", "7", 'a "b"', "a,b", "a;b", "a\nb", "=1+1", "'=1+1", "@a", "-1"]
IDS += ["NA", "null", "__proto__", "constructor", "</script>", "1e3", "7.0"]
IDS += ["é", "日本語", "😀"]
CLASSES = ["=no", 'yes, "très"']
FORMAT_2 = Path(__file__).parents[1] / "pickles/2/review"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared_tab(browser):
    with reviewer(browser) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab):
    yield shared_tab
    shared_tab.page.evaluate("localStorage.clear()")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(name, ids, seed=0, classes=CLASSES):
    truth = np.resize(list(classes), len(ids))
    answers = make_crowd(truth, n_workers=6, random_state=seed)
    answers["task"] = np.array(ids, dtype=object)[answers["task"]]
    answers.to_csv(name, index=False)


def waum(arguments, out="out"):
    main(["run", *arguments.split(), "--out", out])
    tasks = pd.read_csv(f"{out}/tasks.csv", dtype=str, keep_default_na=False)
    return tasks.set_index("task")


def save(tab, name):
    Path(name).write_bytes(tab.download("audit" if name == "audit.csv" else "check"))


def test_odd_ids_and_classes_return_exactly(browser, capsys):
    export("answers.csv", IDS)
    waum("answers.csv")
    keys = "12" * (len(IDS) // 2)
    with reviewer(browser) as tab:
        tasks = tab.open("out/review.html").decide(*keys)
        save(tab, "reviewed.csv")
        saved = tab.labels()
    assert sorted(tasks) == sorted(IDS)
    assert not any(cell.startswith(("=", "@")) for row in saved.items() for cell in row)

    results = waum("answers.csv --gold reviewed.csv")
    assert "Ignored" not in capsys.readouterr().err
    assert (results["source"] == "gold").all()
    assert results["label"].to_dict() == saved
    # The download is in the order of the decisions.
    assert list(saved.values()) == ["'=no", CLASSES[1]] * (len(IDS) // 2)
    with reviewer(browser) as tab:
        assert "Nothing is left" in tab.open("out/review.html").text()
        assert tab.labels() == saved


def test_two_weeks_lose_no_decision_even_in_another_browser(browser, capsys):
    export("week1.csv", [f"a{i}" for i in range(60)])
    export("week2.csv", [f"b{i}" for i in range(60)], seed=1)
    waum("week1.csv")
    with reviewer(browser) as tab:
        checked = tab.open("out/review.html").decide("Enter", "1", "2")
        save(tab, "reviewed.csv")
        (not_downloaded,) = tab.decide("Enter")
        audited = tab.open("out/review.html", "audit").decide(*"12" * 6)
        save(tab, "audit.csv")

        capsys.readouterr()
        second = "week1.csv week2.csv --gold reviewed.csv --audit audit.csv"
        results = waum(second, out="later")
        assert "The audit lacks" in "".join(capsys.readouterr())
        gold = results.index[results["source"] == "gold"]
        assert set(gold) == {*checked, *audited}
        later = list(tab.open("later/review.html").labels())
        assert later[:4] == [*checked, not_downloaded]

    with reviewer(browser) as tab:
        checked += tab.open("later/review.html").decide("Enter")
        assert list(tab.labels())[:4] == checked
        tab.open("later/review.html", "audit")
        new = []
        while tab.text("#gap"):
            new += tab.decide("1")
        assert {task[0] for task in new} == {"b"}
        assert list(tab.labels("audit")) == audited + new
        save(tab, "audit.csv")
    waum(second, out="later")
    assert "The audit lacks" not in "".join(capsys.readouterr())


def test_look_alikes_stay_apart_and_a_foreign_download_is_named(tab, capsys):
    export("cats.csv", range(200), classes="ab")
    dogs = pd.read_csv("cats.csv")
    dogs.loc[7, "label"] = "ab".replace(dogs.loc[7, "label"], "")
    dogs.to_csv("dogs.csv", index=False)
    waum("cats.csv")
    tab.open("out/review.html").press("a")
    path = tab.download(folder=".")
    assert path.name.startswith("reviewed-cats-")
    shutil.copy(path, "renamed.csv")
    pd.read_csv(path)[["task", "label"]].to_csv(path, index=False)
    for file in [path, "renamed.csv"]:
        capsys.readouterr()
        waum(f"cats.csv --gold {file}", out="elsewhere")
        assert "another project" not in capsys.readouterr().err
        waum(f"dogs.csv --gold {file}", out="dogs")
        assert f"{file} is a download of another project" in capsys.readouterr().err
    waum("dogs.csv")
    assert tab.open("out/review.html").text("#saved-check") == "No decisions yet."


@pytest.mark.parametrize("columns", [["task", "label", "download"], ["task", "label"]])
def test_the_file_is_the_truth_apart_from_later_decisions(columns, tab):
    export("answers.csv", range(40), classes="abc")
    waum("answers.csv")
    edited, deleted, changed = tab.open("out/review.html").decide(*"aaa")
    tab.press(*["ArrowLeft"] * 3, "b")
    save(tab, "reviewed.csv")
    tab.press("ArrowLeft", "c")
    (later,) = tab.decide("b")
    file = pd.read_csv("reviewed.csv", dtype=str)[columns]
    file[file["task"] != deleted].assign(label="a").to_csv("reviewed.csv", index=False)

    expected = {edited: "a", changed: "c", later: "b"}
    waum("answers.csv --gold reviewed.csv")
    assert "1 decision that you deleted" in tab.open("out/review.html").text()
    assert tab.labels() == expected
    waum("answers.csv")
    assert tab.open("out/review.html").labels() == expected


def test_an_older_download_or_another_reviewers_deletes_nothing(tab, browser):
    export("answers.csv", range(40), classes="abc")
    waum("answers.csv")
    first = tab.open("out/review.html").decide("a")
    old = tab.download()
    tab.press("ArrowLeft", "b")
    expected = dict.fromkeys(first + tab.decide("b"), "b")
    tab.download()
    with reviewer(browser) as other:
        other.open("out/review.html").press("s", "s")
        (theirs,) = other.decide("c")
        save(other, "reviewed-theirs.csv")
    Path("reviewed.csv").write_bytes(old)
    waum("answers.csv --gold reviewed.csv --gold reviewed-theirs.csv")
    assert tab.open("out/review.html").labels() == expected | {theirs: "c"}


def test_a_deleted_row_can_be_restored(tab):
    export("answers.csv", range(40), classes="ab")
    waum("answers.csv")
    (task,) = tab.open("out/review.html").decide("a")
    tab.download(folder=".").rename("reviewed.csv").write_text("task,label\n")
    waum("answers.csv --gold reviewed.csv")
    assert tab.open("out/review.html").text("#saved-check") == "No decisions yet."
    tab.page.click("#restore")
    assert tab.labels() == {task: "a"}


def test_a_run_on_some_tasks_keeps_the_rows_of_the_others(tab):
    export("week1.csv", [f"=a{i}" for i in range(20)])
    export("week2.csv", [f"b{i}" for i in range(20)], seed=1)
    waum("week1.csv week2.csv")
    tab.open("out/review.html").press(*"12" * 12)
    save(tab, "reviewed.csv")
    saved = tab.labels()
    tab.page.evaluate("localStorage.clear()")
    waum("week2.csv --gold reviewed.csv")
    assert tab.open("out/review.html").labels() == saved


def test_decisions_follow_a_class_that_is_renamed(tab):
    export("answers.csv", range(40), classes=["+/-", "cat"])
    waum("answers.csv")
    tasks = tab.open("out/review.html").decide(*"12")
    save(tab, "reviewed.csv")
    tasks += tab.decide("2")
    pd.read_csv("answers.csv").replace("cat", "lynx").to_csv("answers.csv", index=False)
    for _ in range(2):
        results = waum("answers.csv --gold reviewed.csv")
        assert results["label"][tasks[:2]].tolist() == ["+/-", "lynx"]
        labels = tab.open("out/review.html").labels()
        assert labels == dict(zip(tasks, ["+/-", "lynx", "lynx"], strict=True))


def test_a_class_that_only_the_gold_has_keeps_its_name(tab):
    export("answers.csv", range(10), classes="ab")
    Path("reviewed.csv").write_text("task,label\n1,=c\n")
    for _ in range(2):
        assert waum("answers.csv --gold reviewed.csv")["label"]["1"] == "'=c"
        save(tab.open("out/review.html"), "reviewed.csv")


@pytest.mark.parametrize("case", ["alone", "downloads", "grown", "corrected"])
def test_the_decisions_of_format_2_open_whole(case, tab):
    shutil.copytree(FORMAT_2, "out")
    answers = pd.read_csv("out/answers.csv")
    if case == "grown":
        answers = pd.concat([answers.assign(task=answers["task"] + 100), answers])
    if case == "corrected":
        answers.loc[answers["label"].ne("yes").idxmax(), "label"] = "yes"
    answers.to_csv("answers.csv", index=False)
    flags = "--gold out/reviewed.csv --audit out/audit.csv" * (case == "downloads")
    results = waum(f"answers.csv {flags}")
    storage = json.loads((FORMAT_2 / "storage.json").read_text())
    tab.open("out/review.html")
    tab.page.evaluate("items => Object.assign(localStorage, items) && 0", storage)
    tab.page.reload()
    if case == "corrected":
        assert "holds 7 decisions from an earlier version" in tab.text("#offer")
        tab.page.click("#take")
    assert "2 not downloaded" in tab.text("#saved-check")
    assert "1 skipped" in tab.text("#count")
    assert tab.labels("audit") == {"7": "+/-", "23": "'=no", "29": "yes"}
    decided = {"6": "+/-", "10": "'=no", "9": "+/-", "8": "'=no"}
    assert decided.items() <= tab.labels().items()
    if flags:
        gold = results["label"][results["source"] == "gold"]
        assert {
            "6": "+/-",
            "10": "'=no",
            "9": "yes",
            "7": "+/-",
        }.items() <= gold.to_dict().items()
