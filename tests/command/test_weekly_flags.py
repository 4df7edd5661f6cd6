"""What a run takes from a review, and what it says to do next."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_helpers import IDS, N_ANSWERED, TRUTH, contents, result, waum, write

from waum_sklearn import Consensus, WAUMAggregator, read_answers
from waum_sklearn._command._cli import main
from waum_sklearn._command._results import allot
from waum_sklearn._command._review import describe_gaps
from waum_sklearn._pages._review_page import audit_order
from waum_sklearn.datasets import make_crowd
from waum_sklearn.metrics import label_accuracy

pytestmark = pytest.mark.usefixtures("inputs")
KNOWN = pd.Series(TRUTH, pd.Index(IDS, name="task"), name="label")[:N_ANSWERED]


def gold_of(tasks):
    return tasks["label"][tasks["source"] == "gold"].to_dict()


def test_an_audit_gives_what_the_library_gives(capsys):
    KNOWN[::2].to_csv("audit.csv")
    tasks, _ = waum("--audit audit.csv"), waum(out="plain")
    assert gold_of(tasks) == KNOWN[::2].to_dict()
    fitted = Consensus().fit(read_answers("answers.csv"), audit=KNOWN[::2])
    low = f"{label_accuracy(fitted).low:.1%}"
    audited, _, plain = capsys.readouterr().out.partition("Wrote")
    assert f"interval {low} to" in audited
    assert low in Path("out/report.html").read_text("utf-8")
    assert "model's own estimate" in plain
    assert Path("plain/review.html").exists()


def test_the_later_file_wins(capsys):
    write("a.csv", "task,label\n001,good\n002,good")
    write("b.csv", "task,label\n002,bad\n003,bad")
    write("other.csv", "task,label\n999,bad")
    tasks = waum("--gold other.csv --gold a.csv --gold b.csv")
    assert gold_of(tasks) == {"001": "good", "002": "bad", "003": "bad"}

    write("both.csv", "task,label\n001,good\n002,bad\n003,bad")
    capsys.readouterr()
    waum("--audit a.csv --audit b.csv", out="two")
    two = capsys.readouterr().out
    waum("--audit both.csv", out="one")
    assert two.replace("to two", "to one") == capsys.readouterr().out


def test_two_files_after_one_flag_are_told_the_cure(capsys):
    with pytest.raises(SystemExit):
        waum("--gold a.csv b.csv")
    assert "b.csv. For several values, repeat their flag" in capsys.readouterr().err


def test_audited_tasks_that_were_also_chosen_are_no_sample(capsys):
    answers = pd.read_csv("answers.csv", dtype=str)
    answers.columns = ["_unit_id", "_worker_id", "pet"]
    answers["pet_gold"] = answers["_unit_id"].map(KNOWN[["000", "040"]])
    answers.to_csv("appen.csv", index=False)
    KNOWN[:20].to_csv("audit.csv")
    KNOWN[5:7].to_csv("reviewed.csv")
    tasks = waum("--gold reviewed.csv --audit audit.csv", answers="appen.csv")
    assert list(gold_of(tasks)) == [*KNOWN.index[:20], "040"]
    assert "By an audit of 17 tasks" in capsys.readouterr().out


@pytest.mark.parametrize("text", ["task,label\r\n", "task,label\r\n'=1,'=a\r\n"])
def test_the_downloads_are_never_refused_and_may_lie_with_the_results(text):
    write("few.csv", "task,worker,label\n=1,u,=a\n=1,v,=a\n2,u,b\n2,v,b")
    waum(answers="few.csv")
    write("out/reviewed.csv", text)
    write("out/audit.csv", text)
    tasks = waum("--gold out/reviewed.csv --audit out/audit.csv", answers="few.csv")
    assert gold_of(tasks) == ({"'=1": "'=a"} if "=1" in text else {})
    assert {"reviewed.csv", "audit.csv"} < set(os.listdir("out"))


@pytest.mark.parametrize("label", ["good.", "\uff47ood"])
def test_gold_with_a_final_stop_or_wide_letters_is_refused(label):
    Path("gold.csv").write_text(f"task,label\n001,{label}", encoding="utf-8")
    with pytest.raises(SystemExit, match="is spelled 'good'"):
        waum("--gold gold.csv")


def test_a_misspelt_audit_is_refused_before_the_fit(monkeypatch):
    monkeypatch.setattr(Consensus, "fit", None)
    write("audit.csv", "task,label\n001,go od")
    with pytest.raises(SystemExit, match="'go od' is spelled 'good'"):
        waum("--audit audit.csv")


def test_an_audit_from_before_new_tasks_is_pointed_out(capsys):
    KNOWN[:25].to_csv("audit.csv")
    waum("--audit audit.csv")
    for text in capsys.readouterr().out, Path("out/report.html").read_text("utf-8"):
        assert "none of the 25 tasks at the end of the export" in text


def test_an_audit_does_not_miss_tasks_that_get_no_label(capsys):
    answers = pd.read_csv("answers.csv", dtype=str)
    answers.loc[answers["task"] >= "025", "worker"] = "late"
    answers.to_csv("answers.csv", index=False)
    KNOWN[:27:2].to_csv("audit.csv")
    waum("--audit audit.csv --exclude-workers late")
    printed, notes = capsys.readouterr()
    assert "Ignored the audited tasks '026'" in notes
    assert "By an audit of 13 tasks" in printed
    assert "The audit has none" not in printed


def test_gaps_in_an_audit():
    tasks = pd.Index([f"t{i}" for i in range(1000)])
    old, rng = tasks[::2], np.random.default_rng(0)
    earlier = pd.Series("a", old)

    def gaps(audited, earlier=None):
        return describe_gaps(pd.Index(audited), tasks, tasks, earlier)

    assert "arrived after it" in gaps(old[audit_order(old)][:50])
    assert "500 tasks that are new" in gaps(rng.choice(old, 50, False), earlier)
    assert gaps(tasks[audit_order(tasks)][:50], earlier) is None
    assert not any(gaps(rng.choice(tasks, 50, False), earlier) for _ in range(50))


@pytest.mark.parametrize("budget", [0, 1, 7, 40, 333, 2000])
def test_each_answer_goes_where_it_gains_most(budget):
    gain = np.random.default_rng(budget).random(30) ** 8 + 1e-12
    expected = np.zeros(30, dtype=int)
    for _ in range(budget):
        expected[np.argmax(gain * 0.5**expected)] += 1
    assert allot(gain, budget).tolist() == expected.tolist()


def test_a_budget_is_spent_whatever_the_gains():
    assert allot(np.zeros(3), 7).tolist() == [3, 2, 2]
    assert allot(np.array([0.2, 0, 1e-9]), 10**11).sum() == 10**11


def test_a_budget_skips_the_tasks_whose_truth_is_known():
    KNOWN[:10].to_csv("gold.csv")
    KNOWN[10::2].to_csv("audit.csv")
    waum("--budget 500 --gold gold.csv")
    relabel = result("relabel")
    assert relabel["n_more_answers"].sum() == 500
    assert relabel["n_more_answers"].is_monotonic_decreasing
    assert not relabel.index.isin(KNOWN.index[:10]).any()
    waum("--budget 500 --gold gold.csv --audit audit.csv")
    assert not result("relabel").index.isin(KNOWN.index[10::2]).any()

    KNOWN.to_csv("gold.csv")
    waum("--budget 5 --gold gold.csv")
    assert result("relabel").empty
    waum()
    assert not Path("out/relabel.csv").exists()


def test_the_tasks_to_send_back_come_with_their_texts():
    tasks = waum("--texts texts.csv --budget 9 --aggregation weighted")
    relabel = result("relabel")
    assert list(relabel) == ["n_more_answers", "text"]
    assert relabel["text"].equals(tasks["text"][relabel.index])
    assert relabel.index[0] == tasks["relabel_priority"].idxmax()


@pytest.mark.parametrize("first", ["csv", "parquet", "no record"])
def test_changes(first, capsys):
    rows = "task,worker,label\n007,u,=a\n7,u,=a\n=1,u,=a\n'=1,u,=a\nNA,u,NA\n"
    write("few.csv", rows + "gone,u,NA")
    suffix = "parquet" if first == "parquet" else "csv"
    main(["run", "few.csv", "--format", suffix, "--out", "out"])
    assert not list(Path("out").glob("changes.*"))
    if first == "no record":
        for name in [".waum.json", "waum-model.npz", "review.html"]:
            Path("out", name).unlink()
    write("few.csv", rows + "new,u,NA")
    write("gold.csv", "task,label\n007,NA\n=1,NA")
    waum("--gold gold.csv", answers="few.csv")
    assert Path("out/changes.csv").read_text("utf-8-sig").splitlines() == [
        "task,previous_label,label,confidence,source",
        "007,'=a,NA,1,gold",
        "'=1,'=a,NA,1,gold",
    ]
    assert "2 of 5 labels changed; new tasks: 1; gone: 1" in capsys.readouterr().out
    assert not Path("out/tasks.parquet").exists()


@pytest.mark.parametrize("content", [b"task,label\n001,x\n", b"\xff\xfe\x00", b""])
def test_foreign_earlier_results_give_a_note_and_are_kept(content, capsys):
    Path("out").mkdir()
    Path("out/tasks.csv").write_bytes(content)
    waum()
    assert "cannot be read as a run's results" in capsys.readouterr().err
    assert contents("out/kept-1") == {"tasks.csv": content}
    assert not Path("out/changes.csv").exists()


def test_a_run_never_loads_a_model(monkeypatch):
    waum()
    for name in ["load", "loads", "Unpickler"]:
        monkeypatch.delattr(f"pickle.{name}")
    waum()
    assert result("changes").empty


def test_an_input_that_is_named_like_the_changes_stays(capsys):
    waum()
    write("out/changes.csv", "task,label\n001,bad")
    waum("--gold out/changes.csv")
    assert Path("out/changes.csv").read_text() == "task,label\n001,bad"
    assert "is your own" in capsys.readouterr().err


def test_the_workers_to_check_and_the_excluded():
    truth = np.arange(300) % 3
    kinds = {"expert": 7, "constant": 1}
    answers, known = make_crowd(
        truth, n_workers=8, kinds=kinds, return_workers=True, random_state=0
    )
    answers.to_csv("answers.csv", index=False)
    constant, expert = known.sort_values("kind").index[:2]
    waum(f"--exclude-workers {expert}")
    workers = result("workers")
    assert list(workers)[-3:] == ["to_check", "reason", "excluded"]
    assert workers.index[workers["to_check"]].tolist() == [constant]
    assert "in 100% of answers" in workers.loc[constant, "reason"]
    assert workers.index[workers["excluded"]].tolist() == [expert]
    assert workers["n_answers"].to_dict() == answers["worker"].value_counts().to_dict()


def test_parquet_keeps_types_and_needs_no_guard():
    write("few.csv", "task,worker,label\n007,u,=a\n=1,u,1\n=1,v,1\n007,w,1")
    flags = "few.csv --format parquet --budget 2 --exclude-workers w --out out"
    for _ in range(2):
        main(["run", *flags.split()])
    assert not list(Path("out").glob("*.csv"))
    tasks, workers = (pd.read_parquet(f"out/{n}.parquet") for n in ("tasks", "workers"))
    assert tasks[["task", "label"]].to_numpy().tolist() == [["007", "=a"], ["=1", "1"]]
    assert (workers["n_answers"].dtype, workers["to_check"].dtype) == (int, bool)
    assert pd.api.types.is_string_dtype(workers["reason"].dtype)
    assert pd.read_parquet("out/changes.parquet").empty


@pytest.fixture
def fitted(monkeypatch):
    """List the estimators that the command fits."""
    estimators, fit = [], WAUMAggregator.fit

    def listed_fit(self, X, y):
        estimators.append(self)
        return fit(self, X, y)

    monkeypatch.setattr(WAUMAggregator, "fit", listed_fit)
    return estimators


def test_the_settings_of_the_method_reach_the_estimator(fitted):
    method = "--aggregation weighted --margin pleiss --prune-by class"
    waum(f"--features features.csv {method}")
    [estimator] = fitted
    assert (estimator.margin, estimator.threshold_.shape) == ("pleiss", (2,))


def test_alpha_is_chosen_and_its_evidence_is_shown(fitted, capsys):
    tasks = waum("--features features.csv --aggregation weighted --alpha auto")
    [estimator] = fitted
    assert (estimator.alpha, estimator.alpha_, tasks["pruned"].sum()) == ("auto", 0, 0)
    assert "held-out answers showed no clear gain" in capsys.readouterr().out
    assert "How the share was chosen" in Path("out/report.html").read_text("utf-8")


def test_too_few_tasks_to_choose_alpha(capsys):
    write("few.csv", "task,worker,label\n001,u,a\n001,v,a\n002,u,b\n002,v,b")
    flags = "--features features.csv --aggregation weighted --alpha auto"
    waum(flags, answers="few.csv")
    assert "Give a share with --alpha" in capsys.readouterr().err
