"""Several questions per task, and several ticks per answer."""

import json

import pandas as pd
import pytest

from waum_sklearn import read_answers
from waum_sklearn._reading._answers import open_exports, read_exports
from waum_sklearn._reading._roles import Request
from waum_sklearn._reading._task_files import read_gold

pytestmark = pytest.mark.filterwarnings("ignore:Every answer is|No task was")

RUBRIC = [
    ["1", "u", "good", "style"],
    ["1", "u", "4", "depth"],
    ["1", "v", "bad", "style"],
    ["2", "u", "5", "depth"],
]
TICKS = [
    ["1", "u", "yes", "elm"],
    ["1", "u", "yes", "oak"],
    ["1", "v", "no", "elm"],
    ["1", "v", "yes", "oak"],
    ["2", "u", "no", "elm"],
    ["2", "u", "no", "oak"],
]
ANSWERS = [("1", "u", ["oak", "elm"]), ("1", "v", ["oak"]), ("2", "u", [])]


def rows(path, **arguments):
    answers = read_answers(path, **arguments)
    assert list(answers) == ["task", "worker", "label", "question"]
    return answers.to_numpy().tolist()


def test_a_column_of_questions_is_never_pooled(write):
    table = pd.DataFrame(RUBRIC, columns=["task", "worker", "label", "question"])
    path = write(table.to_csv(index=False))
    assert rows(path, question="question") == RUBRIC
    with pytest.raises(ValueError, match="tasks '1' .*give question=\"question\""):
        read_answers(path)
    assert len(read_answers(path, task=["task", "question"])) == 4
    assert read_answers(write("task,worker,label,question\n1,u,a,Why?")).shape == (1, 3)


def test_a_column_of_questions_beside_a_column_per_worker(write):
    path = write("item,aspect,u,v\n1,style,good,bad\n1,depth,4,\n2,depth,5,")
    found = rows(path, layout="wide", question="aspect", label=["u", "v"])
    assert sorted(found) == sorted(RUBRIC)


@pytest.mark.parametrize(
    ("header", "arguments"),
    [
        ("item,rater,style,depth", {"label": ["style", "depth"]}),
        ("item,rater,style,depth", {"label": "*"}),
        ("HITId,WorkerId,Answer.style,Answer.depth", {}),
        ("ASSIGNMENT:task_id,ASSIGNMENT:worker_id,OUTPUT:style,OUTPUT:depth", {}),
    ],
)
def test_a_column_per_question(write, header, arguments):
    path = write(f"{header}\n1,u,good,4\n1,v,bad,\n2,u,,5")
    assert rows(path, question="@column", **arguments) == RUBRIC
    if not arguments:
        with pytest.raises(ValueError, match='give question="@column"'):
            read_answers(path)


def test_a_list_of_answers_per_question(write):
    record = {
        "id": 1,
        "raters": ["u", "v"],
        "style": ["good", "bad"],
        "depth": [4, None],
    }
    path = write([record], "a.json")
    found = rows(path, layout="nested", label=["style", "depth"], question="@column")
    assert sorted(found) == sorted(RUBRIC[:3])


@pytest.mark.parametrize("spell", ["|".join, json.dumps, str, " | ".join])
def test_ticks_in_a_cell(write, spell):
    table = pd.DataFrame(ANSWERS, columns=["task", "worker", "label"])
    path = write(table.assign(label=table["label"].map(spell)).to_csv(index=False))
    assert rows(path, question="@class") == TICKS


def test_a_gap_among_ticked_numbers_is_no_class(tmp_path):
    table = pd.DataFrame({"task": 1, "worker": [1, 2], "label": [[1, 2], [1, None]]})
    table.to_parquet(path := tmp_path / "a.parquet")
    assert [row[3] for row in rows(path, question="@class")] == [*"1212"]


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        ("Oak", "questions differ only in letter case"),
        ("NA", "like a missing value"),
        ("oak;elm", "Join ticks with"),
    ],
)
def test_a_doubtful_tick_is_pointed_out(write, other, warning):
    path = write(f"task,worker,label\n1,u,oak|elm\n1,v,{other}")
    with pytest.warns(UserWarning, match=warning):
        assert len(rows(path, question="@class")) == 6


def test_ticks_in_boxes_and_over_files(write):
    path = write("item,rater,elm,oak\n1,u,1,1\n1,v,0,1\n2,u,0,0")
    assert rows(path, label=["elm", "oak"], question="@class") == TICKS
    with pytest.raises(ValueError, match='give question="@class"'):
        read_answers(path, label=["elm", "oak"])
    first = write("task,worker,label\n1,u,elm|oak\n3,u,NA", "first.csv")
    second = write("task,worker,label\n1,v,oak\n,,\n2,u,", "second.csv")
    assert rows([first, second], question="@class", missing="NA") == TICKS


def test_label_studio_is_read_whole_with_its_gold(write):
    def annotation(worker, trees, **more):
        parts = [("trees", "choices", trees), ("depth", "rating", 4)][not trees :]
        result = [{"from_name": n, "type": k, "value": {k: v}} for n, k, v in parts]
        return {"id": worker, "completed_by": worker, "result": result, **more}

    given = [annotation("u", ["oak", "elm"]), annotation("v", ["oak"], ground_truth=1)]
    skipped = annotation("v", ["elm"], was_cancelled=True)
    tasks = [
        {"id": 1, "data": {}, "annotations": given},
        {"id": 2, "data": {}, "annotations": [annotation("u", []), skipped]},
    ]
    request = Request(question=("@column",))
    with pytest.warns(UserWarning, match="skipped"):
        table = read_exports(open_exports([write(tasks, "a.json")], request), request)
    trees = table.rows[table.rows["question"] != "depth"]
    assert trees.iloc[:, :4].to_numpy().tolist() == [
        [*row[:3], f"trees.{row[3]}"] for row in TICKS
    ]
    assert trees["gold"].tolist() == ["", "", "no", "yes", "", ""]
    assert len(table.rows) == len(trees) + 3


def test_a_question_that_zooniverse_did_not_show_is_no_answer(write):
    def asked(**values):
        return json.dumps([{"task": k, "value": v} for k, v in values.items()])

    cells = [asked(T0=trees, T1=[{"x": 1, "y": 2}]) for *_, trees in ANSWERS]
    table = pd.DataFrame(
        {
            "classification_id": range(4),
            "subject_ids": [*"1122"],
            "user_name": [*"uvuv"],
            "annotations": [*cells, asked(T1=[])],
        }
    )
    path = write(table.to_csv(index=False))
    assert rows(path, label="T0", question="@class") == TICKS
    with pytest.warns(UserWarning, match="Left out the questions 'Answer.T1'"):
        assert len(rows(path, question="@column")) == len(TICKS)


def test_known_labels_by_task_and_question(write):
    path = write("task,question,label\n1,style,good\n1,depth,4\n2,depth,")
    gold = read_gold(path, "task", by_question=True)
    assert gold.to_dict() == {("1", "style"): "good", ("1", "depth"): "4"}
    with pytest.raises(ValueError, match="'1' have more than one label"):
        read_gold(path, "task")


def test_real_ticks(shared):
    path = shared / "data/chexpert/answers.csv"
    answers = read_answers(path, question="@class")
    assert answers.nunique().tolist() == [500, 3, 2, 13]
    ticks = pd.read_csv(path)["label"].dropna().str.split("|").explode()
    ticked = answers["question"][answers["label"] == "yes"]
    assert ticked.value_counts().to_dict() == ticks.value_counts().to_dict()
