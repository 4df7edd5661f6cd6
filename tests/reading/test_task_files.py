from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from waum_sklearn._command._features import learn_terms
from waum_sklearn._reading import _task_files
from waum_sklearn._reading._task_files import (
    match_images,
    read_array,
    read_gold,
    read_groups,
    read_texts,
    read_workers,
)

FEATURES = "task,x,y\n007,0.5,1\n7,-2e3,0\n"
VALUES = [[0.5, 1], [-2000, 0]]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="table.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def read_features(path, task_column):
    numbers = _task_files.read_features(path, task_column).numbers
    return numbers.index, numbers.to_numpy()


def as_lists(tasks, values):
    return tasks.tolist(), values.tolist()


@pytest.mark.parametrize(
    "text",
    [
        FEATURES,
        "Features\n\n" + FEATURES.replace(",", " ;").replace("task", "TASK") + ";;\n",
        FEATURES.replace("task", "Input.song"),
        "Y,x,task\n1,0.5,007\n0,-2e3,7",
        FEATURES.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
    ],
)
def test_features_as_users_save_them(text):
    assert as_lists(*read_features(write(text), "Input.song")) == (["007", "7"], VALUES)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_truth_and_row_numbers_are_no_features(suffix):
    frame = pd.read_csv(write(FEATURES), dtype={"task": str})
    frame = frame.assign(truth=[0, 1], note="a", day=pd.Timestamp("2020-01-01"))
    getattr(frame, f"to_{suffix}")(f"table.{suffix}")
    with pytest.warns(UserWarning, match="'day', 'note', 'truth' of .* not used"):
        found = read_features(Path(f"table.{suffix}"), "task")
    assert as_lists(*found) == (["007", "7"], VALUES)


@pytest.mark.parametrize("name", ["true_label", "Gold Label"])
def test_other_names_of_the_truth_are_no_features(name):
    with pytest.warns(UserWarning, match=f"'{name}' of .* not used"):
        _, values = read_features(write(f"task,x,{name}\na,5,0\nb,6,1"), "task")
    assert values.tolist() == [[5], [6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FEATURES + "8,tall,1", "Row 4 .* 'tall' under 'x'"),
        (FEATURES + "8,1,inf", "Row 4 .* 'inf' under 'y'"),
        ("task;x;y\n1;0,5;1\n2;1,5;2", "'0,5' under 'x'.* like 1234.5"),
        ("task,text\n1,good", "no column of numbers.*--texts"),
        ("task\n1", "no column of numbers"),
        (FEATURES + "7,1,1", "table.csv: The tasks '7' are there more than once"),
        (FEATURES + ",1,1", "task id is missing in rows 4"),
        ("x,y\n1,2", "no column 'task'"),
    ],
)
def test_a_bad_table_of_features_names_its_fault(text, message):
    with pytest.raises(ValueError, match=message):
        read_features(write(text), "task")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
def test_empty_cells_and_categories(suffix):
    frame = pd.DataFrame({"task": ["a", "b"], "x": [None, 2], "Zip Code": [75, None]})
    orient = {"orient": "records"} if suffix == "json" else {}
    getattr(frame, f"to_{suffix}")(path := Path(f"t.{suffix}"), index=False, **orient)
    table = _task_files.read_features(path, "task", ["zip_code"])
    np.testing.assert_array_equal(table.numbers, [[np.nan], [2]])
    assert table.categories.to_dict() == {"Zip Code": {"a": "75", "b": ""}}


@pytest.mark.parametrize(
    ("row", "note"),
    [("Total,3,", "'Total', counts as a task"), ("c,3,RED", "'RED', 'red' count as")],
)
def test_a_row_of_totals_and_a_respelt_category_are_pointed_out(row, note):
    path = write(f"task,x,colour\na,1,red\nb,2,blue\n{row}")
    with pytest.warns(UserWarning, match=note):
        _task_files.read_features(path, "task", ["colour"])


@pytest.mark.parametrize("mark", ["", "NA", "NaN", "n/a", "NULL"])
def test_the_usual_marks_of_a_missing_number(mark):
    _, values = read_features(write(f"{FEATURES}8,{mark},1"), "task")
    np.testing.assert_array_equal(values, [*VALUES, [np.nan, 1]])


@pytest.mark.parametrize(
    "ids", ["007\n7", "Task\n007\n\n7\n", FEATURES, "```csv\ntask\n007\n7\n```"]
)
def test_the_ids_of_an_array(ids):
    np.save("x.npy", VALUES)
    found = read_array(Path("x.npy"), write(ids), "task")
    assert as_lists(*found) == (["007", "7"], VALUES)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([[1.0]], "1 rows, but table.csv has 2 ids"),
        ([["a"], ["b"]], "Save a matrix of numbers"),
        ([[None], [None]], "not an array of numbers"),
    ],
)
def test_a_bad_array_names_its_fault(array, message):
    np.save("x.npy", array)
    with pytest.raises(ValueError, match=message):
        read_array(Path("x.npy"), write(FEATURES), "task")


@pytest.mark.parametrize("mark", "|;")
def test_ids_in_one_column_may_hold_another_separator(mark):
    ids = [f"a{mark}1", f"a{mark}2"]
    assert read_workers(write("\n".join(["worker", *ids])), "worker").tolist() == ids


def test_a_respelt_group_is_pointed_out():
    with pytest.warns(UserWarning, match="groups in .* 'LLM', 'llm' count as"):
        read_groups(write("worker,group\na,llm\nb,LLM"), "worker")


def test_a_text_may_be_long_or_repeated_but_not_contradicted():
    long = "word " * 40_000 + "\nend"
    table = f'task,text\n1,"{long}"\n2,NA\n2,NA\n'
    assert read_texts(write(table), "task").to_dict() == {"1": long, "2": "NA"}
    with pytest.raises(ValueError, match="'2' have more than one text"):
        read_texts(write(table + "2,other"), "task")


def test_half_an_emoji_in_json_is_kept_as_its_escape():
    path = write('{"task": "a\\ud83d", "text": "cut off \\ud83d"}', "texts.jsonl")
    assert read_texts(path, "task").to_dict() == {r"a\ud83d": r"cut off \ud83d"}


def test_texts_without_spaces_share_terms():
    _, X, _ = learn_terms(pd.Series(["这部电影很好", "电影很好看", "bad"]))
    similarity = (X @ X.T).toarray()
    assert similarity[0, 1] > 0.3
    assert similarity[0, 2] == 0


def match(tasks, *files):
    for name in files:
        write("", f"images/{name}")
    paths = match_images(Path("images"), pd.Index(tasks))
    return {task: path.relative_to("images").as_posix() for task, path in paths.items()}


@pytest.mark.parametrize(
    "task",
    [
        "my cat.JPG",
        "My Cat.jpg",
        "my cat",
        "C:\\photos\\my cat.JPG",
        "https://example.com/x/my%20cat.JPG?token=a/b",
        "/data/upload/5/36b4e393-my cat.JPG",
        "/data/local-files/?d=x/my%20cat.JPG",
    ],
)
def test_an_image_is_found_by_its_name(task):
    files = ["a/b/my cat.JPG", "a/b/._my cat.JPG", ".trash/my cat.JPG", "my cat.txt"]
    assert match([task], *files) == {task: files[0]}


def test_folders_tell_equal_names_apart_and_other_images_become_tasks():
    found = match(["s3://x/a/1.png"], "a/1.png", "b/1.png", "b/2.png")
    assert found == {
        "s3://x/a/1.png": "a/1.png",
        "b/1.png": "b/1.png",
        "2.png": "b/2.png",
    }


def test_an_image_from_another_subfolder_than_the_id_names_is_reported():
    with pytest.warns(UserWarning, match="tasks 'cats/1.png' have no image in the sub"):
        match(["cats/1.png", "cats/2.png"], "cats/2.png", "dogs/1.png")


@pytest.mark.parametrize(
    ("tasks", "files", "message"),
    [
        (["1.png", "2.png"], ["1.png"], "1 of 2 tasks have no image.*'2.png'"),
        (["1.png"], ["a/1.png", "b/1.png"], "several images: 'a/1.png', 'b/1.png'"),
        (["a/1.png", "b/1.png"], ["a/1.png"], "match the same image"),
    ],
)
def test_a_missing_or_duplicate_name_is_reported(tasks, files, message):
    with pytest.raises(ValueError, match=message):
        match(tasks, *files)


@pytest.mark.parametrize(
    "rival", ["gold", "true_label", "Ground truth", "correct_label"]
)
def test_true_labels_beside_a_column_of_labels_are_refused(write, rival):
    with pytest.raises(ValueError, match=f"both 'label' and '{rival}'"):
        read_gold(write(f"task,label,{rival}\na,cat,dog\n"), "task")
    results = write("task,label,proba_gold,Gold Labeler\na,gold,1,ann\n")
    assert read_gold(results, "task").to_dict() == {"a": "gold"}
