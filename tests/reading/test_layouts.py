"""One small crowd in every shape: each reads back, and no first try misreads it."""

import ast
import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest

from waum_sklearn import read_answers

WORKERS = ["ann", "bo", "cy"]
CLASSES = ["cat", "dog", "eel"]
GIVEN = {
    "a1": ["cat", "cat", "dog"],
    "b2": ["dog", "dog", "dog"],
    "c3": ["eel", "cat", "eel"],
    "d4": ["cat", "eel", "cat"],
    "e5": ["dog", "eel", "eel"],
    "f6": ["cat", "cat", "cat"],
}
WIDE = pd.DataFrame.from_dict(GIVEN, "index", columns=WORKERS).rename_axis("item")
LONG = WIDE.reset_index().melt("item", var_name="rater", value_name="label")
ROWS = sorted(LONG.to_numpy().tolist())
VOTES = sorted([task, "anonymous", label] for task, _, label in ROWS)
COUNTS = pd.crosstab(LONG["item"], LONG["label"])
BOXES = LONG[["item", "rater"]].join(pd.get_dummies(LONG["label"], dtype=int))
LISTS = pd.DataFrame({"id": list(GIVEN), "labels": list(GIVEN.values())})


def pairs(task):
    return list(zip(WORKERS, GIVEN[task], strict=True))


def records(task):
    return [{"user_id": worker, "vote": label} for worker, label in pairs(task)]


def csv(table):
    return table.to_csv(index=table.index.name is not None)


def keyed_text(table, mark, name):
    cells = table.apply(lambda r: ";".join(f"{k}{mark}{r[k]}" for k in table), axis=1)
    return csv(cells.to_frame(name))


def batch(answers):
    """Give an MTurk batch with two items in each HIT."""
    tasks = list(GIVEN)
    rows = [
        {"HITId": first, "WorkerId": worker, "Input.url1": first, "Input.url2": second}
        | answers({"pet1": GIVEN[first][n], "pet2": GIVEN[second][n]})
        for first, second in zip(tasks[::2], tasks[1::2], strict=True)
        for n, worker in enumerate(WORKERS)
    ]
    return csv(pd.DataFrame(rows))


def buttons(given):
    return {name: {k: k == label for k in CLASSES} for name, label in given.items()}


def flat(form):
    return pd.json_normalize({"Answer": form}).iloc[0].to_dict()


# Each file's name, with its content and the rows in it.
SHAPES = {
    "wide.csv": (csv(WIDE), ROWS),
    "wide-and-more.csv": (csv(WIDE.assign(text=[*"uvwxyz"], gold=WIDE["bo"])), ROWS),
    "unknown-id.csv": (csv(WIDE.rename_axis("photo")), ROWS),
    "survey.csv": (csv(WIDE.T.rename_axis("participant")), ROWS),
    "by-worker.json": ([{"rater": w, "votes": WIDE[w].to_dict()} for w in WIDE], ROWS),
    "counts.csv": (csv(COUNTS), VOTES),
    "counts-and-total.csv": (csv(COUNTS.assign(total=3)), VOTES),
    "counts.json": (
        [{"id": t, "votes": COUNTS.loc[t].to_dict()} for t in GIVEN],
        VOTES,
    ),
    "boxes.csv": (csv(BOXES), ROWS),
    "lists.csv": (csv(LISTS), VOTES),
    "arrays.csv": (csv(LISTS.assign(labels=LISTS["labels"].map(np.array))), VOTES),
    "joined.csv": (
        csv(LISTS.assign(labels=LISTS["labels"].str.join(", "), coders="ann,bo,cy")),
        ROWS,
    ),
    "keyed-text.csv": (keyed_text(WIDE, ":", "labels"), ROWS),
    "keyed-counts.csv": (keyed_text(COUNTS, "=", "votes"), VOTES),
    "lists.json": (GIVEN, VOTES),
    "objects.json": ({t: {"text": t, "labels": dict(pairs(t))} for t in GIVEN}, ROWS),
    "records.json": ({"data": [{"id": t, "all": records(t)} for t in GIVEN]}, ROWS),
    "items.csv": (batch(flat), ROWS),
    "buttons.csv": (batch(lambda given: flat(buttons(given))), ROWS),
    "form.csv": (
        batch(lambda given: {"Answer.taskAnswers": json.dumps([buttons(given)])}),
        ROWS,
    ),
    "pairs.csv": (
        "id,worker1,label1,worker2,label2,worker3,label3\n"
        + "".join(f"{t},{','.join(map(','.join, pairs(t)))}\n" for t in GIVEN),
        ROWS,
    ),
    "other-names.csv": (csv(LONG.set_axis(["doc_id", "coder", "pet"], axis=1)), ROWS),
}


def rows(path, **arguments):
    return sorted(read_answers(path, **arguments).to_numpy().tolist())


def outcome(path, **arguments):
    """Give the rows, or None, and all that was said."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found, error = rows(path, **arguments), []
        except ValueError as raised:
            found, error = None, [str(raised)]
    return found, " ".join(error + [str(one.message) for one in caught])


NESTED, ITEMS = {"layout": "nested"}, {"task": "url*", "label": "pet*"}
ARGUMENTS = {
    "wide.csv": {"layout": "wide"},
    "wide-and-more.csv": {"layout": "wide", "label": WORKERS},
    "unknown-id.csv": {"layout": "wide"},
    "survey.csv": {"layout": "survey"},
    "by-worker.json": {"layout": "survey", "label": "votes"},
    "counts.csv": {"layout": "counts"},
    "counts-and-total.csv": {"layout": "counts", "label": CLASSES},
    "counts.json": {"layout": "counts", "label": "votes"},
    "boxes.csv": {"label": CLASSES},
    "keyed-counts.csv": {"layout": "counts"},
    "items.csv": ITEMS,
    "buttons.csv": ITEMS,
    "form.csv": ITEMS,
    "pairs.csv": {"worker": "worker*", "label": "label*"},
    "records.json": {},
    "other-names.csv": {},
}


def suggested(message):
    """Give each set of arguments that a message spells out."""
    value = r"""(?:"[^"]*"|\[[^\]]*\])"""
    for text in re.findall(rf"give (\w+={value}(?:, \w+={value})*)", message):
        keywords = ast.parse(f"f({text})").body[0].value.keywords
        yield {k.arg: ast.literal_eval(k.value) for k in keywords}


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_is_read_and_a_first_try_is_right_or_shows_the_columns(write, name):
    content, expected = SHAPES[name]
    path = write(content, name)
    assert rows(path, **ARGUMENTS.get(name, NESTED)) == expected
    if ARGUMENTS.get(name) != {}:
        found, message = outcome(path)
        assert found is None
        assert "Complete the line that fits" in message


def test_one_error_names_every_gap_and_fits_on_a_screen(write):
    names = [f"{a}{b}{c}" for a in "abcdefgh" for b in "ijklmnop" for c in "qrstuvwx"]
    table = pd.DataFrame([["x" * 500] * len(names), ["y"] * len(names)], columns=names)
    _, message = outcome(write(csv(table)), task="nope")
    assert "no column 'nope'" in message
    assert "looks like the worker, nor like the label" in message
    assert "'aiq'  'xxxxxxxxxxxxxxxxxxxxx...', 'y'" in message
    assert sum(len(line) // 100 + 1 for line in message.splitlines()) <= 24


@pytest.mark.parametrize(
    ("name", "wrong", "cause"),
    [
        ("wide.csv", {"worker": "ann", "label": "bo"}, "named like the labels"),
        ("counts.csv", {"layout": "wide"}, "add up to 3"),
        ("counts.json", {"layout": "nested"}, "add up to 3"),
        ("joined.csv", {"task": "id", "worker": "coders"}, "one worker"),
        ("items.csv", {"label": "pet1", "layout": "counts"}, "not a number of votes"),
    ],
)
def test_wrong_arguments_are_noticed(write, name, wrong, cause):
    assert cause in outcome(write(SHAPES[name][0], name), **wrong)[1]


# What a first try must say where it does not give the right rows.
CAUSES = {
    "wide_annotators.csv": "like the worker|named like the labels",
    "wide_two_annotators.csv": "named like the labels",
    "wide_minus_one.csv": "'-1' .* looks like a missing value",
    "own_file_w1.csv": "no column that looks like the worker",
    "ls_own_install_w1.csv": 'from one worker.*worker="@file"',
    "lewidi_joined.json": "from one worker, 'w1,w2,w3'",
    "judges_two_column_key.csv": "'system' alone does not tell the tasks apart",
    "one_hot_labels.csv": "could be the label: 'ash', 'elm', 'oak'",
    "mturk_radio.csv": "one of the radio buttons",
    "mturk_items_per_hit.csv": "several items, pair them",
    "r_missing_na.csv": "'NA' .* looks like a missing value",
    "excel_cp1252.csv": "not UTF-8",
    "mace_no_header.csv": "no header",
    "mturk_tick_boxes.csv": "tick several boxes",
    "annotators_small_numbers.json": "looks like the|not plainly alike|like workers",
    "counts_beside_means.csv": "looks like the|not plainly alike: see 'numAnswers'",
    "qualtrics_list_question.csv": "looks like the|alike: see 'list_choice'",
    "ls_several_paths_with_drafts.json": "^(?!.*drafts\\.u).*several taxonomy paths",
    "zooniverse_two_versions.csv": "could be the label|pools .* different questions",
    "sagemaker_job1.json": "have the keys 'category', 'why'|different items",
    "records_under_a_key.json": "'annotations.clarity.scores'",
}


@pytest.mark.parametrize("folder", ["files", "more_files"])
def test_the_shared_cases(shared, folder):
    folder = shared / "cases" / folder
    for case in json.loads((folder / "expected.json").read_text("utf-8")):
        name, paths = case["files"][0], [folder / name for name in case["files"]]
        expected = sorted([t, w or "anonymous", a] for t, w, a in case.get("rows", []))
        if name == "sagemaker_consolidation.json":  # the same crowd as its neighbours
            expected = rows(folder / "hatexplain_nested.json")
        if "arguments" in case:
            found, message = outcome(paths, **case["arguments"])
            assert found == expected, name
            is_one_worker = len({row[1] for row in expected}) == 1
            assert re.match("$|Left out", message) or is_one_worker, name
        for arguments in case["doubtful"]:
            found, message = outcome(paths, **arguments)
            if found == expected:
                continue
            assert re.search(CAUSES.get(name, "no column that looks like"), message), (
                name
            )
            assert found is None or name in CAUSES
            # The first suggestion leads to the right rows, or to the next cause.
            cure = next(suggested(message), {})
            if cure and expected and "question" not in cure:
                found, message = outcome(paths, **arguments | cure)
                assert found == expected or 'worker="@file"' in message, name


def test_a_key_of_json_lines_may_first_come_in_any_line(write):
    lines = [json.dumps({"item": task, worker: label}) for task, worker, label in ROWS]
    assert rows(write("\n".join(lines[::-1]), "a.jsonl"), layout="wide") == ROWS


def test_parquet_columns_of_lists_and_of_records(tmp_path):
    path = tmp_path / "a.parquet"
    LISTS.assign(annotators=[WORKERS] * 6, all=list(map(records, GIVEN))).to_parquet(
        path
    )
    assert rows(path, layout="nested", label="labels") == ROWS
    assert rows(path, layout="nested", label="all.vote") == ROWS


def test_what_pandas_writes_by_default_is_no_object_of_tasks(tmp_path):
    path = tmp_path / "a.json"
    LONG.set_axis(["photo", "who", "said"], axis=1).iloc[::-1].to_json(path)
    assert re.search("'photo' .*\n  'who' .*\n  'said' ", outcome(path)[1])
    assert rows(path, task="photo", worker="who", label="said") == ROWS


def test_json_with_the_workers_outside_is_noticed(write):
    path = write(
        WIDE.add_prefix("img", axis=0).add_suffix(".jpg", axis=0).to_dict(), "a.json"
    )
    assert 'layout="survey"' in outcome(path)[1]
    assert rows(path, layout="survey")[0] == ["imga1.jpg", "ann", "cat"]


def test_a_file_per_worker(write):
    paths = [write(csv(WIDE[w].rename("label").to_frame()), f"{w}.csv") for w in WIDE]
    assert rows(paths, worker="@file") == ROWS


def test_a_key_of_several_columns(write):
    table = LONG.assign(item=LONG["item"].isin(["a1", "b2", "c3"]).map(str))
    table["aspect"] = (LONG["item"].str[1].astype(int) % 3).map("x{}".format)
    _, message = outcome(path := write(csv(table)))
    assert "In 12 of the 18 answers, a worker answers a task again" in message
    assert rows(path, task=["item", "aspect"])[0] == ["False|x0", "ann", "cat"]
    with pytest.raises(ValueError, match="task id is missing in rows 2"):
        read_answers(write("a,b,worker,label\n1,,w,cat"), task=["a", "b"])


def test_a_column_of_that_very_name_comes_before_a_path(write):
    record = {"task": 1, "worker": 2, "a": {"b": "inner", "c": '{"d": [5, 6]}'}}
    assert rows(write([record], "a.json"), label="a.c.d.1") == [["1", "2", "6"]]
    path = write([record | {"a.b": "outer"}], "a.json")
    assert rows(path, label="a.b") == [["1", "2", "outer"]]
    with pytest.raises(ValueError, match="keys inside 'a' are 'b', 'c'"):
        read_answers(path, label="a.x")


def test_rows_with_no_id_keep_their_numbers(write):
    path = write("u,v\n1,1.0\n\n,\n0,-1.0\n")
    with pytest.warns(UserWarning, match="each row of empty cells took a number"):
        found = rows(path, layout="wide", missing=-1)
    assert found == [["0", "u", "1"], ["0", "v", "1"], ["2", "u", "0"]]
    paths = [write(f"{a},{b}\ncat,dog\ndog,dog", f"{a}.csv") for a, b in ("uv", "xy")]
    with pytest.warns(UserWarning, match="same number count as one task"):
        assert len(rows(paths, layout="wide")) == 8


def test_a_row_of_totals_is_left_out_aloud(write):
    with pytest.warns(UserWarning, match="Left out row 8 .*'Total'"):
        assert rows(write(csv(COUNTS) + "Total,8,5,5"), layout="counts") == VOTES


def tallies(n_votes):
    generator = np.random.default_rng(0)
    votes = generator.multinomial(n_votes, [0.5, 0.3, 0.2], 30)
    return pd.DataFrame(votes, columns=CLASSES).rename_axis("id")


EVEN, UNEVEN, STEPS = tallies(3), tallies([3, 4, 5] * 10), np.arange(30)


@pytest.mark.parametrize(
    ("votes", "beside"),
    [
        (EVEN, {"year": 2019 + STEPS % 3}),
        (EVEN, {"size": 4 + STEPS % 11}),
        (UNEVEN, {"n_words": 4 + STEPS % 11}),
        (UNEVEN, {"published": 2021}),
    ],
)
def test_numbers_beside_counts_are_no_votes(write, votes, beside):
    expected = rows(write(csv(votes)), layout="counts")
    path = write(csv(votes.assign(**beside)))
    found, message = outcome(path, layout="counts")
    assert found is None
    assert f"not plainly alike: see {next(iter(beside))!r}" in message
    assert rows(path, layout="counts", label=CLASSES) == expected
    assert beside.keys() < {
        row[2] for row in rows(path, layout="counts", label=[*CLASSES, *beside])
    }


@pytest.mark.parametrize(
    "votes",
    [
        UNEVEN.assign(cat=UNEVEN["cat"] + 40),
        UNEVEN.rename(columns={"eel": "year"}),
        EVEN.assign(eel=0),
        EVEN.add_prefix("user", axis=0).set_axis(["1", "2", "3"], axis=1),
    ],
)
def test_counts_that_only_resemble_something_else(write, votes):
    assert len(rows(write(csv(votes)), layout="counts")) == votes.sum().sum()


RATINGS = pd.DataFrame(np.random.default_rng(0).integers(1, 4, (3, 12)))


@pytest.mark.parametrize("corner", ["", "who"])
def test_rows_named_like_workers_are_a_survey(write, corner):
    coders = pd.Index(["Coder A", "Coder B", "Coder C"], name=corner)
    _, message = outcome(path := write(csv(RATINGS.set_axis(coders))), layout="wide")
    assert list(suggested(message)) == [{"layout": "survey"}]
    assert rows(path, layout="survey")[0] == ["0", "Coder A", str(RATINGS[0][0])]


def test_classes_with_a_colon_are_no_pairs(write):
    cells = LISTS["labels"].map(lambda given: ";".join(f"pet:{one}" for one in given))
    found = rows(write(csv(LISTS.assign(labels=cells))), layout="nested")
    assert found == [[task, worker, f"pet:{label}"] for task, worker, label in VOTES]


@pytest.mark.parametrize("cell", ["ann:cat;ann:dog", "ann:cat;dog"])
def test_a_broken_pair_names_its_row(write, cell):
    path = write(SHAPES["keyed-text.csv"][0] + f"g7,{cell}")
    with pytest.raises(ValueError, match="in row 8 a name is missing or comes twice"):
        read_answers(path, layout="nested")


@pytest.mark.parametrize(
    ("workers", "beside"),
    [
        (["r1", "r2", "r3"], {"guess": WIDE["bo"]}),
        (["Rater A", "Rater B", "Rater C"], {"batch": WIDE["bo"]}),
        (WORKERS, {"gold": WIDE["bo"]}),
        (WORKERS, {"median": WIDE["bo"]}),
        (WORKERS, {"source": [*"uuuvvv"]}),
        (WORKERS, {"sentence": [*"uvwxyz"]}),
    ],
)
def test_columns_that_are_not_alike_are_asked_about(write, workers, beside):
    path = write(csv(WIDE.set_axis(workers, axis=1).assign(**beside)))
    with pytest.raises(ValueError, match=f"alike: see '{next(iter(beside))}'.*label="):
        read_answers(path, layout="wide")
    assert len(rows(path, layout="wide", label=workers)) == 18


def test_workers_own_ids_are_alike_and_their_ratings_are_no_task_ids(write):
    ids = ["A1XQ3", "AB7Z9K", "ATUVW"]
    path = write(WIDE.set_axis(ids, axis=1).to_dict("index"), "a.json")
    assert {row[1] for row in rows(path)} == {*ids}
    assert len(rows(write("r1,r2,r3\n0.1,0.2,0.3\n0.4,0.5,0.7"), layout="wide")) == 6


@pytest.mark.parametrize(
    "content",
    [
        {"train": LONG[:9].to_dict("records"), "test": LONG[9:].to_dict("records")},
        [{"id": t, "history": [{"user": "u", "action": "open"}]} for t in GIVEN],
    ],
)
def test_records_that_name_a_worker_need_not_be_a_tasks_answers(write, content):
    with pytest.raises(ValueError, match="Complete the line"):
        read_answers(write(content, "a.json"))


def test_a_record_per_worker_whose_answers_name_their_tasks(write):
    content = [
        {"rater": w, "answers": [{"item": t, "label": WIDE[w][t]} for t in GIVEN]}
        for w in WORKERS
    ]
    assert rows(write(content, "a.json"), layout="nested", task="answers.item") == ROWS


def test_anonymous_answers_add_up_across_files_but_not_over_one_file(write):
    first, second = (write(csv(COUNTS), name) for name in ("a.csv", "b.csv"))
    assert rows([first, second], layout="counts") == sorted(VOTES * 2)
    with pytest.warns(UserWarning, match="Left out 18 repeats"):
        assert rows([first, first], layout="counts") == VOTES


@pytest.mark.parametrize(
    ("labels", "marks"),
    [("0 1 NA", '"NA"'), ("0 1 -1", '"-1"'), ("a nan N/A", '["nan", "N/A"]')],
)
def test_a_class_like_a_missing_value(write, labels, marks):
    path = write(csv(LONG.replace(CLASSES, labels.split())))
    assert f"give missing={marks};" in outcome(path)[1]
    assert len(rows(path, missing="")) == 18
    assert not {row[2] for row in rows(path, missing=json.loads(marks))} & {
        "NA",
        "-1",
        "nan",
    }


@pytest.mark.parametrize("labels", ["-1 1 1", "-2 -1 1", "None some all", "- + +"])
def test_classes_that_only_resemble_missing_values(write, labels):
    assert len(rows(write(csv(LONG.replace(CLASSES, labels.split()))))) == 18


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LONG[LONG["rater"] == "bo"], "from one worker, 'bo'.*worker=\"@file\""),
        (LONG.assign(item="x", rater=range(18)), "about one task, 'x'.*task="),
        (LONG.assign(item=range(18)), "No task was answered twice.*task="),
        (LONG.replace("eel", "cat|dog"), "'cat|dog' .* tick several boxes"),
    ],
)
def test_answers_that_are_no_crowd(write, table, message):
    with pytest.warns(UserWarning, match=message):
        assert len(rows(write(csv(table)))) == len(table)


def test_real_crowds_raise_no_doubt(shared):
    for name in ["anaesthetist", "bluebirds", "movie_reviews", "weather_amt"]:
        assert outcome(shared / "data" / name / "answers.csv")[1] == ""


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("item,a,b\nq,1,2.5", {"layout": "counts"}, "Row 2 .* '2.5' under 'b'"),
        ("item,a,b\nq,1,-1", {"layout": "counts"}, "'-1' under 'b'.*missing="),
        ("item,a,b\nq,1,1.000", {"layout": "counts"}, "'1.000' under 'b'"),
        ("item,a,b\nq,1,99999999999", {"layout": "counts"}, "over the limit"),
        ("item,a,b\n,x,y", {"layout": "wide"}, "task id is missing in rows 2"),
        ("item,a,a\nq,x,y", {"layout": "wide"}, "several columns named 'a'"),
        ("item,a\nq,x", {"layout": "wide", "worker": "a"}, "worker= has no use"),
        ("item,a\nq,x", {"layout": "tall"}, "no layout 'tall'"),
        ("item,a\nq,x", {"encoding": "ansi-ish"}, "no encoding 'ansi-ish'"),
        ("task,worker,a,b\nt,w,1,1", {"label": ["a", "b"]}, "tick several boxes"),
        (
            'id,raters,labels\nq,"u,v",x',
            {"layout": "nested", "label": "labels"},
            "1 under 'labels' but 2",
        ),
        (
            'id,raters,labels\nq,"u,","x,y"',
            {"layout": "nested"},
            "worker id is missing",
        ),
        ("q1,cat,dog\nq2,cat,cat\nq3,dog,dog", {"layout": "wide"}, "no header"),
    ],
)
def test_a_bad_file_names_its_fault(write, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_answers(write(text), **arguments)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_json_that_is_nested_too_deep(write, name):
    deep = "[" * 50_000 + "]" * 50_000
    path = write(f"id,labels\n1,{deep}" if name == "a.csv" else deep, name)
    with pytest.raises(ValueError, match="levels deep"):
        read_answers(path, layout="nested")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text("task,worker,label\nt,w,été", encoding)
    with pytest.raises(ValueError, match=f'not UTF-8.*encoding="{encoding}"'):
        read_answers(path)
    assert rows(path, encoding=encoding) == [["t", "w", "été"]]


SHEET = pd.DataFrame({"Anna": [1, 2], "Ben": [1, 3]}, index=[100, 101])


def test_json_of_the_split_orient_keeps_its_index(tmp_path):
    SHEET.to_json(tmp_path / "a.json", orient="split")
    answers = read_answers(tmp_path / "a.json", layout="wide")
    assert answers["task"].astype(int).unique().tolist() == [100, 101]


@pytest.mark.parametrize("index", [["p", "q"], [0, 1]])
def test_parquet_keeps_an_unnamed_index_as_csv_does(tmp_path, write, index):
    sheet = SHEET.set_axis(index)
    sheet.to_parquet(path := tmp_path / "a.parquet")
    found = rows(path, layout="wide")
    assert found == rows(write(sheet.to_csv()), layout="wide")
    assert found[0][0] == str(index[0])


def test_an_unnamed_index_of_integers_may_be_left_by_a_shuffle(tmp_path):
    SHEET.set_axis([7, 3]).to_parquet(path := tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match="not its unnamed index.*rename_axis"):
        assert {row[0] for row in rows(path, layout="wide")} == {"0", "1"}
    LONG.sample(frac=1, random_state=0).to_parquet(path)
    assert rows(path) == ROWS


@pytest.mark.parametrize("name", ["All", "Gesamt"])
def test_the_margins_of_a_crosstab_are_no_votes(write, name):
    counts = pd.crosstab(LONG["item"], LONG["label"], margins=True, margins_name=name)
    path = write(csv(counts))
    with pytest.raises(ValueError, match=f"not plainly alike: see '{name}'"):
        rows(path, layout="counts")
    with pytest.warns(UserWarning, match="row 8 .* sum up the others"):
        assert rows(path, layout="counts", label=CLASSES) == VOTES


def test_json_that_may_be_transposed_says_so(write):
    table = WIDE.reset_index(drop=True).set_axis(["r1", "r2", "r3"], axis=1)
    with pytest.warns(UserWarning, match="'r1', 'r2', 'r3' were taken for rows"):
        rows(write(table.to_json(), "a.json"), layout="wide")
    path = write(table.to_json(orient="records"), "b.json")
    assert {row[1] for row in rows(path, layout="wide")} == {"r1", "r2", "r3"}


def test_parquet_columns_of_several_levels(tmp_path):
    LONG.pivot(index="item", columns="rater").to_parquet(path := tmp_path / "a.parquet")
    assert rows(path, layout="wide") == [[t, f"label.{w}", a] for t, w, a in ROWS]


def test_spaces_around_a_key_make_no_new_worker(write):
    path = write({"p": {"ann": "x", "bo": "y"}, "q": {" ann ": "y"}}, "a.json")
    assert [row[1] for row in rows(path)] == ["ann", "bo", "ann"]


def test_padding_after_a_list_is_no_part_of_it(write):
    assert rows(write(csv(LISTS).replace("]", "]\0")), layout="nested") == VOTES


def test_ratings_beside_a_mark_for_no_answer(write):
    ratings = WIDE.replace(CLASSES, ["1", "2", "NA"])
    assert len(rows(write(csv(ratings)), layout="wide", missing="NA")) == 13


def test_several_rows_of_statistics_are_left_out(tmp_path):
    footer = pd.DataFrame({"Anna": [1.5, 0.7], "Ben": [2, 1.4]}, ["Mean", "SD"])
    pd.concat([SHEET, footer]).to_csv(tmp_path / "a.csv", index_label="task")
    with pytest.warns(UserWarning, match="seems to sum up"):
        assert len(read_answers(tmp_path / "a.csv", layout="wide")) == 4


@pytest.mark.parametrize("name", ["Expected", "answer_key", "Resolved", "batch"])
def test_a_column_that_is_no_worker_is_asked_about(tmp_path, name):
    SHEET.assign(**{name: [1, 2]}).to_csv(tmp_path / "a.csv", index_label="task")
    with pytest.raises(ValueError, match=f"not plainly alike: see '{name}'"):
        read_answers(tmp_path / "a.csv", layout="wide")
