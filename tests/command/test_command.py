import csv
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_helpers import IDS, N_ANSWERED, TRUTH, X, contents, result, waum, write
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from PIL import Image
from tiny_models import save_image_model, save_text_model

from waum_sklearn import (
    Consensus,
    CrowdLabels,
    WAUMAggregator,
    read_answers,
)
from waum_sklearn._command import _inspect
from waum_sklearn._command._cli import main
from waum_sklearn._data import _answers

pytestmark = pytest.mark.usefixtures("inputs")


def test_the_weighted_vote_without_features_gets_a_note(capsys):
    waum("--aggregation weighted")
    assert "weighted needs features" in capsys.readouterr().err


def test_features_give_what_the_library_gives(capsys):
    tasks = waum("--features features.csv --alpha 0.1 --seed 3")
    y = CrowdLabels(read_answers("answers.csv"), IDS)
    est = WAUMAggregator(alpha=0.1, aggregation="posterior", random_state=3).fit(X, y)

    assert tasks.index.tolist() == IDS
    assert list(tasks) == [*est.task_report(), "proba_bad", "proba_good"]
    assert_allclose(tasks[["proba_bad", "proba_good"]], est.probas_, atol=1e-5)
    assert_allclose(tasks["waum"], est.waum_, atol=1e-5)
    kept = tasks.loc[est.kept_, ["label", "proba_bad", "proba_good"]]
    assert_frame_equal(result("train"), kept)
    assert result("workers").index.tolist() == est.workers_.tolist()

    output = capsys.readouterr()
    assert "50 from the answers of 8 workers, 10 from features alone" in output.out
    assert "Pruned 5 as ambiguous, and kept 45" in output.out
    assert output.err == ""
    assert "answers.csv" in Path("out/report.html").read_text("utf-8")


def test_an_array_gives_what_the_table_gives():
    np.save("features.npy", X)
    write("ids.txt", "\n".join(IDS))
    weighted = "--aggregation weighted --features"
    from_array = waum(f"{weighted} features.npy --task-ids ids.txt")
    assert_frame_equal(from_array, waum(f"{weighted} features.csv"))


def test_without_features_consensus_runs_alone(capsys):
    tasks = waum()
    expected = Consensus().fit(read_answers("answers.csv"))
    assert_allclose(tasks["proba_good"].sort_index(), expected.probas_[:, 1], atol=1e-5)
    assert len(result("train")) == N_ANSWERED
    assert (
        "labels from the crowd differ from the majority vote" in capsys.readouterr().out
    )


def test_texts_label_the_tasks_that_have_no_answer():
    tasks = waum("--texts texts.csv")
    assert (tasks["source"][N_ANSWERED:] == "model").all()
    assert (tasks["label"] == TRUTH).all()
    assert result("train")["text"].str.endswith("film").all()
    assert "film" in Path("out/report.html").read_text("utf-8")


def test_texts_from_a_column_of_the_export_and_an_encoder(tmp_path, capsys):
    answers, texts = (pd.read_csv(f"{n}.csv", dtype=str) for n in ("answers", "texts"))
    export = answers.merge(texts).rename(columns={"text": "Input.review"})
    export.to_csv("answers.csv", index=False)
    save_text_model(tmp_path / "model")
    tasks = waum("--texts review --encoder model --aggregation weighted")
    assert tasks["text"].to_dict() == dict(texts[:N_ANSWERED].to_numpy())
    assert "embeddings by model" in capsys.readouterr().out
    assert Path("cache/waum-sklearn/embeddings.sqlite").exists()


def test_images(tmp_path):
    for task, label in zip(IDS, TRUTH, strict=True):
        Path("images", task[-1]).mkdir(parents=True, exist_ok=True)
        colour = (int(task), 0, 255) if label == "good" else (255, int(task), 0)
        Image.new("RGB", (20, 20), colour).save(f"images/{task[-1]}/{task}.png")
    save_image_model(tmp_path / "model")
    tasks = waum("--images images --encoder model")
    assert Path(tasks.loc["007", "image"]) == Path("images/7/007.png")
    assert tasks.loc["059.png", "source"] == "model"
    assert (tasks["label"].sort_index() == TRUTH).all()
    assert "data:image/" in Path("out/report.html").read_text("utf-8")

    write("images/7/007.png", "not an image")
    with pytest.raises(SystemExit, match="007.png cannot be read"):
        waum("--images images --encoder model")


def test_reviewed_labels_overrule_the_crowd(capsys):
    other = {"good": "bad", "bad": "good"}[TRUTH[7]]
    write("gold.csv", f"Review\nTask;Label\n007; {other}\n008;\n009;ugly\n999;bad\n")
    tasks = waum("--gold gold.csv")
    gold = tasks["label"][tasks["source"] == "gold"]
    assert gold.to_dict() == {"007": other, "009": "ugly"}
    for notes in (capsys.readouterr().err, Path("out/report.html").read_text("utf-8")):
        assert "Ignored 1 tasks of gold.csv" in notes
        assert "other classes" in notes


def test_the_gold_of_toloka_is_used_unless_reviewed(shared):
    path = shared / "exports/toloka_assignments_brackets.tsv"
    export = pd.read_csv(path, sep="\t", dtype=str, index_col="ASSIGNMENT:task_id")
    gold = export["GOLDEN:correct"].dropna().to_dict()
    task = next(iter(gold))
    gold[task] = str(1 - int(gold[task]))
    write("gold.csv", f"task,label\n{task},{gold[task]}")
    Path("toloka.tsv").write_bytes(path.read_bytes())
    tasks = waum("--gold gold.csv", answers="toloka.tsv")
    assert tasks["label"][tasks["source"] == "gold"].to_dict() == gold


@pytest.mark.parametrize("given", ["w1 w2", "w1,w2", "list.txt", "table.csv"])
def test_excluded_workers_count_for_nothing(given, capsys):
    write("list.txt", "w1\n\nw2\n")
    write("table.csv", "Worker,why\nw1,fast\nw2,random\n")
    answers = read_answers("answers.csv")
    answers[~answers["worker"].isin(["w1", "w2"])].to_csv("rest.csv", index=False)
    assert_frame_equal(waum(f"--exclude-workers {given}"), waum(answers="rest.csv"))
    assert "excluded workers 'w1', 'w2'" in capsys.readouterr().err


def test_a_task_that_only_excluded_workers_answered_keeps_its_gold(capsys):
    write("few.csv", "task,worker,label\n1,=w,a\n2,=w,a\n3,v,a\n4,v,b")
    write("gold.csv", "task,label\n2,b")
    tasks = waum("--exclude-workers '=w --gold gold.csv", answers="few.csv")
    assert tasks["source"].to_dict() == {"3": "crowd", "4": "crowd", "2": "gold"}
    assert "excluded workers answered the tasks '1', '2'" in capsys.readouterr().err


def test_formulas_stay_text_and_read_back():
    ids = ["=1+1", "'=1+1", "@a", "-a", "+1 2", "-1", "+", "007", "1e5", "NA", "it's"]
    pairs = [("=w", "-1"), ("v", "=B1"), ("u", "=B1")]
    rows = [(task, *pair) for task in ids for pair in pairs]
    table = pd.DataFrame(rows, columns=["task", "worker", "label"])
    table.to_csv("answers.csv", index=False)

    def cells(path):
        return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))

    waum()
    tasks = cells("out/tasks.csv")
    assert [row["task"] for row in tasks] == [f"'{i}" for i in ids[:5]] + ids[5:]
    assert {row["label"] for row in tasks} == {"'=B1"}
    assert {row["worker"] for row in cells("out/workers.csv")} == {"'=w", "u", "v"}

    waum("--gold out/tasks.csv", out="again")
    assert [(r["task"], r["label"], r["source"]) for r in cells("again/tasks.csv")] == [
        (row["task"], row["label"], "gold") for row in tasks
    ]


def test_an_interrupted_run_leaves_earlier_results_whole(monkeypatch):
    waum()
    before = contents("out")

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", interrupt)  # after the tables
    with pytest.raises(SystemExit, match="130"):
        waum("--exclude-workers w1")
    assert contents("out") == before


def test_results_never_replace_a_file_of_reference_workers():
    write("workers.csv", "worker\nw1")
    with pytest.raises(SystemExit, match="workers.csv is an input"):
        waum("--reference workers.csv", out=".")


def test_results_never_replace_an_input():
    Path("texts.csv").rename("tasks.csv")
    before = contents(".")
    with pytest.raises(SystemExit, match="tasks.csv is an input"):
        waum("--texts tasks.csv", out=".")
    assert contents(".") == before


@pytest.mark.parametrize(
    ("arguments", "file", "message"),
    [
        ("--label pet", "", "no column 'pet'"),
        ("--texts absent.csv", "", "no file absent.csv"),
        ("--texts review", "", "no column 'review'"),
        ("--texts f.csv", "task,text\n0,a", r"50 of the 50 .*'000'.* ids are '0'"),
        ("--images absent", "", "no folder absent"),
        ("--features f.npy", "", "--task-ids"),
        ("--task-ids f.csv", "", "goes with a .npy"),
        ("--categorical x", "", "a table of --features"),
        ("--encoder model", "", "needs --texts or --images"),
        ("--features features.csv --device tpu", "", "'device' .* 'tpu'"),
        ("--gold f.csv", "task,truth\n007,bad", "no column 'label'"),
        ("--gold f.csv", "task,label\n007,", "no label yet"),
        ("--gold f.csv", "task,label\n7,bad", "None of the tasks in f.csv"),
        ("--gold f.csv", "task,label\n007,Bad", "'Bad' is spelled 'bad'"),
        ("--gold f.csv", "task,label\n007,bad\n007,good", "more than one label"),
        ("--exclude-workers w1 W2", "", "'W2', which is neither"),
        ("--exclude-workers answers.csv", "", "names all 8 workers"),
    ],
)
def test_a_mistake_gives_one_line(arguments, file, message):
    write("f.csv", file)
    with pytest.raises(SystemExit, match=f"^waum: error: .*{message}.*$"):
        waum(arguments)
    assert not Path("out").exists()


def test_labels_that_cannot_be_fitted(monkeypatch):
    write("same.csv", "task,worker,label\n1,a,cat\n2,a,cat")
    with pytest.raises(SystemExit, match="Every answer is 'cat'.*--label"):
        waum(answers="same.csv")
    with pytest.raises(SystemExit, match="same.csv is not a folder"):
        waum(out="same.csv/results")
    monkeypatch.setattr(_answers, "MAX_BYTES", 99)
    with pytest.raises(SystemExit, match="With 50 tasks.*would need about"):
        waum()


@pytest.mark.parametrize("flags", ["--alpha 5", "--seed -1", "--texts a --images b"])
def test_a_bad_flag_gives_one_line(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        waum(flags)
    [line] = capsys.readouterr().err.splitlines()
    assert flags.split()[0] in line


def test_progress_bars_show_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    waum("--features features.csv --aggregation weighted")
    assert "100%" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "waum_sklearn",
        "run",
        "--help",
    ]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "--exclude-workers" in run.stdout
    assert "argparse" in imported
    assert not imported & {"torch", "sklearn", "pandas", "numpy"}


def test_an_error_shows_the_columns_and_the_lines_to_complete(capsys):
    text = "photo;Rater 1;Rater 2;gold\na;é;é;é\nb;NA;x;x\nc;x;é;x\n"
    Path("wide.csv").write_text(text, "cp1252")
    with pytest.raises(SystemExit, match="--encoding cp1252"):
        waum(answers="wide.csv")
    with pytest.raises(SystemExit, match="'Rater 2'  'é', 'x'\n") as raised:
        waum("--encoding cp1252", answers="wide.csv")
    line = str(raised.value).partition("a column per worker:")[2].splitlines()[0]
    line = line.replace("...", "'Rater 1'", 1).replace("...", "'Rater 2'")
    flags = [*shlex.split(line), "--encoding", "cp1252"]
    main(["run", "wide.csv", *flags, "--out", "out"])
    assert "give --missing NA;" in capsys.readouterr().err
    main(["run", "wide.csv", *flags, "--missing", "NA", "--out", "out"])
    assert result("workers")["n_answers"].to_dict() == {"Rater 1": 2, "Rater 2": 3}


def test_inspect_shows_the_columns_and_then_the_digest_of_a_run(capsys):
    write("wide.csv", "item,ann,bo\n1,cat,cat\n2,dog,cat\n3,,dog")
    before = contents(".")
    main(["inspect", "wide.csv"])
    shown = capsys.readouterr().out
    assert shown.count("'ann'   'cat', 'dog'") == 1
    assert "--layout wide" in shown

    main(["inspect", "wide.csv", "--layout", "wide"])
    digest = capsys.readouterr().out.partition("\n\n")[2]
    assert "3 tasks, 2 workers; answers per task: 1 to 2 (median 2)" in digest
    assert "2 classes: 'cat' 3, 'dog' 2" in digest
    assert "'2'   'ann'   'dog'" in digest
    assert contents(".") == before
    waum("--layout wide", answers="wide.csv")
    assert capsys.readouterr().out.startswith(digest)


def test_inspect_cuts_a_large_file_between_rows_and_says_so(monkeypatch, capsys):
    text = '"' + "a line\n" * 1000 + '"'
    rows = (f"{n // 2},{n % 2},{n % 3},{text}\n" for n in range(400))
    write("large.csv", "task,worker,label,text\n" + "".join(rows))
    monkeypatch.setattr(_inspect, "MAX_BYTES", 1)
    main(["inspect", "large.csv"])
    assert "only the first 149 rows of large.csv" in capsys.readouterr().out


def test_inspect_needs_no_scikit_learn():
    command = [sys.executable, "-X", "importtime", "-m", "waum_sklearn", "inspect"]
    run = subprocess.run([*command, "answers.csv"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "50 tasks, 8 workers" in run.stdout
    assert not imported & {"torch", "sklearn", "scipy"}


def test_a_pattern_is_expanded_where_the_shell_left_it():
    write("week1.csv", "task,worker,label\n1,a,cat\n1,b,cat")
    write("week2.csv", "task,worker,label\n2,a,dog\n2,b,dog")
    assert waum(answers="week*.csv").index.tolist() == ["1", "2"]
    with pytest.raises(SystemExit, match=r"no file month\*.csv"):
        waum(answers="month*.csv")


def test_texts_must_be_those_that_the_workers_saw():
    export = (
        "HITId,WorkerId,Input.review,Answer.q\n1,u,<b>Good</b>,a\n2,u,Bad,b\n1,v,Good,a"
    )
    write("export.csv", export)
    write("f.csv", "task,text\n1,bad\n2,good")
    with pytest.raises(SystemExit, match="'1' has 'bad' there, but its workers saw"):
        waum("--texts f.csv", answers="export.csv")
    write("f.csv", "task,text\n1,good\n2,bad")
    with pytest.raises(SystemExit, match="no file absent"):  # the next step
        waum("--texts f.csv --gold absent.csv", answers="export.csv")


def test_counts_reach_the_fit_as_they_are(capsys):
    write("counts.csv", "item,text,a,b\n1,x,3,0\n2,y,1,4\n3,z,0,2")
    tasks = waum("--layout counts --label a --label b", answers="counts.csv")
    assert tasks["n_answers"].tolist() == [3, 5, 2]
    assert result("workers").index.tolist() == ["anonymous"]
    assert capsys.readouterr().err == ""


def test_the_gold_of_appen_is_used():
    write("appen.csv", "_unit_id,_worker_id,pet,pet_gold\n1,u,a,b\n1,v,a,b\n2,u,b,")
    tasks = waum(answers="appen.csv")
    assert tasks.loc["1", ["label", "source"]].tolist() == ["b", "gold"]


def test_an_exports_misspelled_gold_is_left_out(capsys):
    write("appen.csv", "_unit_id,_worker_id,pet,pet_gold\n1,u,a,B\n1,v,a,B\n2,u,b,")
    tasks = waum(answers="appen.csv")
    assert tasks.loc["1", ["label", "source"]].tolist() == ["a", "crowd"]
    assert "gold 'B', which the answers spell 'b'" in capsys.readouterr().err


def test_a_label_of_pages_is_refused():
    write("long.csv", f"task,worker,label\n1,a,cat\n1,b,{'x' * 1001}")
    with pytest.raises(SystemExit, match="1,001 characters"):
        waum(answers="long.csv")


@pytest.mark.parametrize("order", ["low medium high", "low,medium,high"])
@pytest.mark.parametrize("data", ["", "--features features.csv"])
def test_order_and_groups(order, data, capsys):
    answers = pd.read_csv("answers.csv", dtype=str)
    answers["label"] = answers["label"].map({"bad": "low", "good": "high"})
    answers.loc[::7, "label"] = "medium"
    answers.to_csv("answers.csv", index=False)
    write("groups.csv", "Worker;Group\nw0;=model\nw1;=model\nw2;\n")
    tasks = waum(f"{data} --groups groups.csv --order {order}")[:N_ANSWERED]
    rank = tasks["proba_medium"] + 2 * tasks["proba_high"]
    assert_allclose(tasks["expected"], rank, atol=1e-4)
    assert result("workers")["group"].dropna().to_dict() == {
        "w0": "'=model",
        "w1": "'=model",
    }
    assert "ratings, from low to high" in capsys.readouterr().out
    assert "taken for ratings" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("order", "is_noted"),
    [("--order -1 0 1", False), ("--order=-1,0,1", False), ("--order numeric", True)],
)
def test_a_class_in_the_order_is_not_missing(order, is_noted, capsys):
    answers = pd.read_csv("answers.csv", dtype=str)
    answers["label"] = answers["label"].map({"bad": "-1", "good": "1"})
    answers.loc[::7, "label"] = "0"
    answers.to_csv("answers.csv", index=False)
    waum(order)
    assert ("looks like a missing value" in capsys.readouterr().err) == is_noted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "--order numeric",
            "'bad', 'good' are not distinct numbers, which --order numeric",
        ),
        (
            "--order bad fine",
            "'good' are not in the order 'bad', 'fine'. Add them to --order",
        ),
        (
            "--order bad good --features features.csv --aggregation weighted",
            "uses none of",
        ),
        ("--groups groups.csv", "'w0' have more than one group"),
    ],
)
def test_order_and_groups_that_cannot_apply(arguments, message):
    write("groups.csv", "worker,group\nw0,a\nw0,b\n")
    with pytest.raises(SystemExit, match=message):
        waum(arguments)


def test_failure_of_the_gpu_is_one_line_and_other_faults_are_not_hidden(monkeypatch):
    def fail(*args):
        raise RuntimeError(message)

    monkeypatch.setattr(WAUMAggregator, "fit", fail)
    message = "CUDA error: out of memory\nCompile with TORCH_USE_CUDA_DSA"
    with pytest.raises(SystemExit, match="--device cpu.*out of memory$"):
        waum("--features features.csv")
    message = "a fault of ours"
    with pytest.raises(RuntimeError, match=message):
        waum("--features features.csv")
