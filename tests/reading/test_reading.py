import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waum_sklearn import read_answers
from waum_sklearn._reading import _files

NAMES = ["task", "worker", "label"]
ROWS = [
    ["007", "w1", "None"],
    ["7", "w1", "NA"],
    ["12345678901234567891", "02", "big cat"],
    ["12345678901234567892", "02", "café"],
    ["7", "02", "None"],
]
CSV = "".join(",".join(row) + "\n" for row in [NAMES, *ROWS])
MTURK = "HITId,AssignmentId,WorkerId,AssignmentStatus,Input.url,Answer.pet\n"


def rows(path, **columns):
    answers = read_answers(path, missing="", **columns)
    assert list(answers.columns) == NAMES
    return answers.to_numpy().tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, content in sheets.items():
        sheet = book.create_sheet(title)
        for row in content:
            sheet.append(row)
    book.save(path)
    return path


SAVERS = {
    "a.CSV": lambda frame, path: frame.to_csv(path),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    **{
        f"a.csv.{ending}": lambda frame, path: frame.to_csv(path, index=False)
        for ending in ("gz", "bz2", "xz", "zip")
    },
    "lines.json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "keyed.json": lambda frame, path: path.write_text(
        f'{{"version": 2, "judgments": {frame.to_json(orient="records")}}}'
    ),
    "a.parquet": lambda frame, path: frame.set_index("task").to_parquet(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "records.json": lambda frame, path: frame.to_json(path, orient="records"),
    "columns.json": lambda frame, path: frame.to_json(path),
    "index.json": lambda frame, path: frame.to_json(path, orient="index"),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_keeps_ids_and_labels_as_written(tmp_path, name):
    SAVERS[name](pd.DataFrame(ROWS, columns=NAMES), tmp_path / name)
    assert rows(str(tmp_path / name)) == ROWS


@pytest.mark.parametrize("name", SAVERS)
def test_numbers_beside_a_gap_are_spelled_alike_in_every_format(tmp_path, name):
    labels = pd.array([0, None, -1], dtype="Int64")
    frame = pd.DataFrame({"task": [1, 2, 3], "worker": 9, "label": labels})
    SAVERS[name](frame, tmp_path / name)
    with pytest.warns(UserWarning, match="Skipped 1 of the 3 rows"):
        assert rows(tmp_path / name) == [["1", "9", "0"], ["3", "9", "-1"]]


def test_long_integers_keep_every_digit(tmp_path, write):
    task = 2**62 + 1
    frame = pd.DataFrame({"task": pd.array([task, None]), "worker": 1})
    frame.assign(label=["a", None]).to_parquet(tmp_path / "a.parquet")
    records = [{"task": task, "worker": 1, "label": "a"}, {"worker": 1}]
    for path in (tmp_path / "a.parquet", write(records, "a.json")):
        with pytest.warns(UserWarning, match="no label"):
            assert rows(path) == [[str(task), "1", "a"]]


AS_USERS_SAVE_IT = {
    "byte order mark": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "spaces": CSV.replace(",", " , ").replace("big cat", "big \xa0cat\u200b"),
    "header case": CSV.replace("task,worker,label", "Task,Worker ID,LABEL"),
    "title": "Pets (batch 3)\n\n" + CSV,
    "empty rows": CSV.replace("\n", "\n,,\n  \n\n"),
    "trailing separator": CSV.replace("\n", ",\n"),
    "joined files": CSV.replace("\n7,", "\n\ufefftask,worker,label\n7,"),
    "decomposed accent": CSV.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("variant", AS_USERS_SAVE_IT)
def test_a_messy_file_reads_like_a_clean_one(write, variant):
    assert rows(write(AS_USERS_SAVE_IT[variant])) == ROWS


def test_json_lines_may_end_in_any_way(write):
    lines = pd.DataFrame(ROWS, columns=NAMES).to_json(orient="records", lines=True)
    assert rows(write(lines.replace("\n", "\r"), "a.jsonl")) == ROWS


def test_rows_above_the_header_that_may_be_data_are_reported(write):
    with pytest.warns(UserWarning, match="header of .* is row 2"):
        assert rows(write("t0,w0,dog\n" + CSV)) == ROWS


def test_an_empty_line_keeps_its_row_number(write):
    with pytest.warns(UserWarning, match="no label: rows 8"):
        assert rows(write(CSV + "\nt,w\n")) == ROWS


cells = st.text("ab0 ,;|\t\"'\n=é", min_size=1, max_size=6).map("x{}x".format)


@pytest.mark.filterwarnings("ignore:.*(one worker|one task|twice|again|different lab)")
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(cells, cells), min_size=1),
    st.sampled_from(",;\t|"),
    st.booleans(),
)
def test_any_ids_that_pandas_writes_come_back(tmp_path_factory, ids, separator, quotes):
    path = tmp_path_factory.getbasetemp() / "property.csv"
    frame = pd.DataFrame(ids, columns=NAMES[:2]).assign(label="a")
    frame.to_csv(path, sep=separator, index=False, quoting=int(quotes))
    assert rows(path) == frame.to_numpy().tolist()


@pytest.mark.parametrize("other", ["Cat", "cat.", "\uff43at"])
def test_labels_that_look_alike_are_reported(write, other):
    with pytest.warns(UserWarning, match=f"labels differ only in letter case.*{other}"):
        found = rows(write(f"task,worker,label\n1,a,cat\n1,b,{other}\n"))
    assert [row[2] for row in found] == ["cat", other]


@pytest.mark.parametrize(
    "text",
    [
        MTURK + "t,a,w,Approved,u,cat",
        "WorkerId,Input.song,Input.true_label,Answer.pet\nw,t,dog,cat",
        "INPUT:u\tOUTPUT:pet\tGOLDEN:pet\tASSIGNMENT:worker_id\nt\tcat\tdog\tw",
        "_unit_id,_id,_tainted,_worker_id,pet,pet_gold,tweet\nt,1,false,w,cat,dog,hi",
        "annotation_id,annotator,id,image,lead_time,pet\n1,w,t,a.jpg,2.5,cat",
        "_unit_id,_worker_id,label,label_gold,tweet\nt,w,cat,dog,hi",
        "annotation_id,annotator,id,image,label\n1,w,t,a.jpg,cat",
        "instance_id,user_id,pet\nt,w,cat",
        "id,item,rater,truth,pet\n1,t,w,dog,cat",
    ],
)
def test_the_columns_of_each_tool_are_found(write, text):
    assert rows(write(text)) == [["t", "w", "cat"]]


@pytest.mark.parametrize("role", ["task", "label"])
@pytest.mark.parametrize(
    "header", ["_unit_id,_worker_id,pet_gold", "id,annotator,annotation_id"]
)
def test_an_input_named_task_or_label_leaves_the_choice_open(write, header, role):
    path = write(f"{header},pet,{role}\nt,w,1,cat,imported")
    with pytest.raises(ValueError, match=f"could be the {role}: .*'{role}'"):
        read_answers(path)
    assert rows(path, task=header.split(",")[0], label="pet") == [["t", "w", "cat"]]


def test_a_failed_formula_is_reported(write):
    with pytest.warns(UserWarning, match="'#N/A' counts as a task"):
        assert len(rows(write(CSV + "#N/A,w1,None"))) == len(ROWS) + 1


def test_choices_packed_in_one_cell_are_reported(write):
    with pytest.warns(UserWarning, match="choices.*look like JSON"):
        rows(write(CSV + 't,w,"{""choices"":[""a"",""b""]}"'))


def test_files_with_different_questions_are_reported(write):
    paths = [write(f"task,worker,{q}\nt,w,{q}", f"{q}.csv") for q in ("pet", "sure")]
    with pytest.warns(UserWarning, match="labels under 'pet', 'sure'"):
        assert len(rows(paths)) == 2


def test_a_path_may_start_at_home_but_must_be_a_path(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with write(CSV).open() as file, pytest.raises(TypeError, match="Give the path"):
        read_answers(file)
    with pytest.raises(TypeError, match="is a DataFrame"):
        read_answers(pd.DataFrame(ROWS, columns=NAMES))
    assert rows("~/answers.csv") == ROWS


def test_named_columns_come_first_and_need_no_prefix(write):
    path = write(MTURK + "t,a,w,Approved,u,cat")
    assert rows(path, task="url", label="pet") == [["u", "w", "cat"]]
    path = write("Survey\nwhat;who;said;label\nt;w;cat;dog")
    assert rows(path, task="What", worker="who", label="said") == [["t", "w", "cat"]]


def test_peerannot(write):
    path = write({"0": {"3": 1, "4": 0}, "1": {"3": 1}}, "answers.json")
    assert rows(path) == [["0", "3", "1"], ["0", "4", "0"], ["1", "3", "1"]]


def test_the_full_export_of_label_studio(write):
    part = {"from_name": "pet", "type": "choices", "value": {"choices": ["cat"]}}
    annotations = [
        {"id": 1, "completed_by": 5, "result": [part]},
        {"id": 2, "completed_by": {"id": 6}, "result": [part]},
        {"id": 3, "completed_by": 7, "result": [part], "was_cancelled": True},
    ]
    data = {"text": "x", "task": "pets", "pet": "imported"}
    tasks = [{"id": 9, "data": data, "annotations": annotations}]
    path = write(tasks, "a.json")
    with pytest.warns(UserWarning, match="Skipped 1 of the 3"):
        assert rows(path) == [["9", "5", "cat"], ["9", "6", "cat"]]
    with pytest.warns(UserWarning, match="Skipped 1 of the 3"):
        assert rows(path, task="text")[0] == ["x", "5", "cat"]

    annotations[0]["result"].append(part | {"value": {"choices": ["dog"]}})
    with pytest.raises(ValueError, match="several values under 'pet'"):
        read_answers(write(tasks, "a.json"))


@pytest.mark.parametrize(
    "text",
    [
        MTURK + "t,1,w,Approved,u,cat\nt,2,v,Rejected,u,dog",
        "_unit_id,_worker_id,_tainted,pet\nt,w,false,cat\nt,v,true,dog",
    ],
)
def test_rejected_answers_are_left_out_and_counted(write, text):
    with pytest.warns(UserWarning, match="Left out 1 rejected answers, of 2"):
        assert rows(write(text)) == [["t", "w", "cat"]]


@pytest.mark.parametrize("order", [1, -1])
def test_an_assignment_counts_once_and_stays_rejected(write, order):
    early = write(MTURK + "t,1,w,Submitted,u,cat\nt,2,v,Submitted,u,dog", "early.csv")
    late = write(
        MTURK + "t,1,w,Approved,u,cat\nt,2,v,Rejected,u,dog\nt,3,w,Approved,u,cat"
    )
    with pytest.warns(UserWarning, match="Left out (2 repeats|1 rejected)") as caught:
        assert rows([early, late][::order]) == [["t", "w", "cat"]] * 2
    assert len(caught) == 2


def test_without_assignment_ids_only_repeats_across_files_count_once(write):
    first = write("task,worker,label\n1,w,cat\n1,w,cat\n")
    second = write({"1": {"w": "cat"}, "2": {"w": "dog"}}, "answers.json")
    with pytest.warns(UserWarning, match="Left out 1 repeats"):
        assert [row[2] for row in rows([first, second])] == ["cat", "cat", "dog"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows of data"),
        ("a.csv", "task,worker,label\n", "no rows of data"),
        ("a.csv", "task,worker,a,b\n1,2,3,4", "could be the label: 'a', 'b'.*label="),
        ("a.csv", "task,worker,truth\n1,2,3", "no column that looks like the label"),
        ("a.csv", "x,y,z\n1,2,3", "like the task, nor like the worker"),
        ("a.csv", ",x,y,z\n0,1,2,3", "'' +'0'\n  'x' +'1'"),
        ("a.csv", "id,worker,label\n1,2,3", "looks like the task"),
        ("a.csv", "task,worker,label,label\n1,2,3,4", "several columns named 'label'"),
        ("a.csv", CSV + "t,w,cat, big", "Row 7 .* more cells .* 'big'"),
        ("a.csv", CSV + 't,w,"cat\nu,w,"dog"\n', "from row 7 on.*stray quote"),
        ("a.csv", CSV + 't,w,"big" cat\n', "from row 7 on.*stray quote"),
        ("a.csv", CSV + "t,,cat", "worker id is missing in rows 7"),
        ("a.csv", CSV + "1.23457E+17,w,cat", "lost their last digits"),
        ("a.sav", CSV, "Save it as .csv"),
        ("a.csv.gz", CSV, "cannot be unpacked"),
        ("a.xlsx", CSV, "not an Excel workbook"),
        ("a.parquet", CSV, "not a Parquet file"),
        ("a.json", "[{}", "not valid JSON"),
        ("a.json", "[1, 2]", "neither a list of records"),
        ("a.json", '{"1": {"w": 0}, "1": {"v": 1}}', "repeats the key '1'"),
        ("a.json", {"1": {"w": ["a", "b"]}}, "several values under 'w'"),
        ("a.json", [{"data": {}, "annotations": [{"result": 1}]}], "as Label Studio"),
        ("a.jsonl", "{}\n{", "Line 2 .* not valid JSON"),
        ("a.jsonl", "[{}]\n{}", "Line 1 .* not an object"),
    ],
)
def test_a_bad_file_names_its_fault(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_answers(write(content, name))


def test_other_refusals(write, tmp_path, monkeypatch):
    path = write(CSV)
    with pytest.raises(ValueError, match="no column 'pet'.*'task', 'worker', 'label'"):
        read_answers(path, label="pet")
    with pytest.raises(ValueError, match="need a column each"):
        read_answers(path, label="task")
    with pytest.raises(ValueError, match="list of files is empty"):
        read_answers(tmp_path.glob("*.tsv"))
    with pytest.raises(FileNotFoundError, match="Check the path"):
        read_answers(tmp_path / "absent.csv")
    path.write_text(CSV, encoding="cp1252")
    with pytest.raises(ValueError, match="not UTF-8"):
        read_answers(path)
    monkeypatch.setattr(_files, "MAX_GIGABYTES", 0)
    with pytest.raises(ValueError, match="over the limit"):
        read_answers(path)


def test_the_sheet_with_the_answers_is_found_if_there_is_one(tmp_path):
    path, table = tmp_path / "a.xlsx", [NAMES, *ROWS]
    assert rows(workbook(path, notes=[["Task", "pets"]], data=table)) == ROWS
    with pytest.raises(ValueError, match="several sheets.*'may', 'june'"):
        read_answers(workbook(path, may=table, june=table))


def test_excel_numbers_are_read_as_shown_or_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[NAMES, [7, 1.0, True]])
    book = openpyxl.load_workbook(path)
    book["data"]["A2"].number_format = "000"
    book.save(path)
    assert rows(path) == [["007", "1", "True"]]
    with pytest.raises(ValueError, match="lost their last digits"):
        read_answers(workbook(path, data=[NAMES, [10**17 + 1, "w", "cat"]]))


@pytest.mark.parametrize(
    ("name", "label", "counts"),
    [
        ("mturk_music_trimmed_columns.csv", None, [2945, 700, 44, 10]),
        ("mturk_batch_results_adjectives.csv", "Answer.adj_1", [240, 80, 68, 3]),
        ("toloka_assignments_brackets.tsv", None, [750, 130, 24, 2]),
        ("labelstudio_json_min_trucks.json", None, [60, 20, 3, 2]),
    ],
)
def test_real_exports(shared, name, label, counts):
    answers = read_answers(shared / "exports" / name, label=label)
    assert [len(answers), *answers.nunique()] == counts


def test_the_music_export_is_the_music_set(shared):
    expected = pd.read_csv(shared / "data/music/answers.csv")
    found = read_answers(shared / "exports/mturk_music_trimmed_columns.csv")
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("header", ["worker,task,label", "Label,Task,Worker"])
def test_joined_files_with_another_header_are_refused(write, header):
    with pytest.raises(ValueError, match="Row 7 is another header.*separate files"):
        rows(write(f"{CSV}{header}\nw3,7,None\n"))


def test_files_of_one_name_are_not_taken_for_one_worker(tmp_path):
    paths = [tmp_path / worker / "labels.csv" for worker in ("ann", "bo")]
    for path in paths:
        path.parent.mkdir()
        path.write_text("task,label\na,cat\nb,dog\n")
    with pytest.raises(ValueError, match="named 'labels'.*after its worker"):
        read_answers(paths, worker="@file")


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("[np.int64(0), np.int64(-2)]", ["0", "-2"]),
        ("[np.True_, np.False_]", ["True", "False"]),
        ("[np.str_('a'), 'np.int64(1)']", ["a", "np.int64(1)"]),
    ],
)
def test_lists_as_numpy_2_prints_their_items(write, cell, labels):
    answers = rows(write(f'id,votes\nt,"{cell}"\n'), layout="nested", label="votes")
    assert [row[2] for row in answers] == labels


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_row_that_equals_a_header_of_numbers_is_kept(tmp_path, suffix):
    matrix = pd.DataFrame([[1, 1, 0], [0, 1, 2], [2, 2, 2], [0, 1, 2], [0, 0, 1]])
    save = matrix.to_csv if suffix == "csv" else matrix.to_excel
    save(path := tmp_path / f"votes.{suffix}", index=False)
    answers = read_answers(path, layout="wide").astype(int)
    wide = answers.pivot(index="task", columns="worker", values="label")
    assert wide.to_numpy().tolist() == matrix.to_numpy().tolist()
