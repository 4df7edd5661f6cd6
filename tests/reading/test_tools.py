"""What is particular to each labelling tool, and to workbooks."""

import json
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest

from waum_sklearn import read_answers
from waum_sklearn._reading._answers import open_exports, read_exports
from waum_sklearn._reading._roles import Request


def rows(path, **arguments):
    return read_answers(path, **arguments).to_numpy().tolist()


def gold(*paths):
    table = read_exports(open_exports(list(paths), Request()), Request()).rows
    return dict(table.loc[table["gold"] != "", ["task", "gold"]].to_numpy())


def annotation(number, author, value, kind="choices", **more):
    part = {"from_name": "pet", "type": kind, "value": {kind: value}}
    return {"id": number, "completed_by": author, "result": [part], **more}


def task(number, *annotations):
    return {"id": number, "data": {"text": f"x{number}"}, "annotations": annotations}


def test_a_taxonomy_keeps_its_branches_and_a_rating_its_number(write):
    leaves = [[["cat", "other"]], [["dog", "other"]]]
    given = [annotation(n, n, leaf, "taxonomy") for n, leaf in enumerate(leaves)]
    assert [row[2] for row in rows(write([task(1, *given)], "a.json"))] == [
        "cat / other",
        "dog / other",
    ]
    cells = [json.dumps([{"taxonomy": leaves[0]}]), '[{"rating": 4}]']
    table = pd.DataFrame({"id": 1, "annotator": [1, 2], "lead_time": 3, "pet": cells})
    assert [row[2] for row in rows(write(table.to_csv(index=False)))] == [
        "cat / other",
        "4",
    ]


def test_a_taxonomy_with_no_branches_is_not_spelled_out(write):
    given = [annotation(1, 1, ["cat"], "taxonomy"), annotation(2, 2, [4], "taxonomy")]
    assert [row[2] for row in rows(write([task(1, *given)], "a.json"))] == ["cat", "4"]


@pytest.mark.parametrize("at", [0, 150])
def test_an_irregular_task_does_not_hide_an_export_of_label_studio(write, at):
    def answered(n):
        return task(n, *(annotation(2 * n + w, w, [f"c{n % 2}"]) for w in (1, 2)))

    tasks = list(map(answered, range(200)))
    tasks[at]["annotations"][0]["result"][0]["from_name"] = None
    for change in [{}, {"annotations": None}, {"data": None}]:
        tasks[at] = answered(at) | change if change else tasks[at]
        with pytest.raises(ValueError, match=f"the id {at} .*Delete or correct"):
            rows(write(tasks, "a.json"))


def test_an_empty_list_of_annotations_is_no_sign_of_label_studio(write):
    row = {"task": "a", "worker": "w", "label": "cat", "data": {"text": "x"}}
    records = [row | {"annotations": []}, row | {"worker": "v", "annotations": ["odd"]}]
    assert len(rows(write(records, "a.json"))) == 2


@pytest.mark.filterwarnings("ignore:Skipped", "ignore:Left out")
@pytest.mark.parametrize("empty", [None, {"user_id": "c", "status": "discarded"}])
def test_a_response_of_argilla_may_have_no_value(write, empty):
    given = [{"user_id": u, "value": "cat", "status": "submitted"} for u in "ab"]
    record = {"external_id": "t", "text": "x", "pet": [*given, empty]}
    assert rows(write([record], "a.json")) == [["t", "a", "cat"], ["t", "b", "cat"]]


def test_the_last_review_decides(write):
    no, yes = (
        {"accepted": False, "created_at": "1"},
        {"accepted": True, "created_at": "2"},
    )
    given = [
        annotation(1, 1, ["cat"], last_action="rejected"),
        annotation(2, 2, ["cat"], reviews=[no]),
        annotation(3, 3, ["cat"], reviews=[yes, no]),
        annotation(4, 4, ["cat"], reviews=[no], last_action="updated"),
    ]
    with pytest.warns(UserWarning, match="Left out 2 rejected"):
        assert [row[1] for row in rows(write([task(1, *given)], "a.json"))] == [
            "3",
            "4",
        ]


def test_an_annotation_with_no_author_is_a_model_s(write):
    path = write(
        [task(1, annotation(1, 5, ["cat"]), annotation(2, None, ["dog"]))], "a.json"
    )
    with pytest.warns(UserWarning, match="Left out 1 annotations .* no author"):
        assert rows(path) == [["1", "5", "cat"]]


def test_the_files_of_a_storage(write):
    by_annotation = annotation(2, {"id": 6}, ["dog"], task={"id": 1, "data": {}})
    paths = [
        write(task(1, annotation(1, 5, ["cat"])), "1.json"),
        write(task(2), "2.json"),
        write(by_annotation, "2"),
    ]
    assert rows(paths) == [["1", "5", "cat"], ["1", "6", "dog"]]


@pytest.mark.parametrize("order", [1, -1])
def test_a_project_exported_as_json_and_as_csv_counts_once(write, order):
    given = annotation(1, 5, ["cat"], ground_truth=True), annotation(2, 6, ["dog"])
    full = write([task(1, *given), task(2, annotation(3, 5, ["dog"]))], "a.json")
    flat = write(
        "annotation_id,annotator,id,text,pet\n1,a@x.org,1,x1,cat\n2,b@x.org,1,x1,dog"
    )
    with pytest.warns(UserWarning, match="Left out 2 repeats"):
        answers = read_answers([full, flat][::order])
    assert [len(answers), *answers.nunique()] == [3, 2, 2, 2]
    with pytest.warns(UserWarning, match="Left out 2 repeats"):
        assert gold(*[full, flat][::order]) == {"1": "cat"}


def test_each_install_numbers_its_tasks_and_uploads_anew(write):
    header = "annotation_id,annotator,id,image,pet\n"
    line = "{0},1,{0},/data/upload/1/{1}-{2}.jpg,{2}\n".format
    paths = [
        write(header + line(1, "0" * 8, "cat") + line(2, "1" * 8, "dog"), "u.csv"),
        write(header + line(1, "a" * 8, "dog") + line(2, "b" * 8, "cat"), "v.csv"),
    ]
    with pytest.raises(ValueError, match='different items.*task="image"'):
        read_answers(paths, worker="@file")
    found = rows(paths, task="image", worker="@file")
    assert found[::3] == [["cat.jpg", "u", "cat"], ["cat.jpg", "v", "cat"]]


def test_the_gold_of_appen_is_used_where_it_is_one_class(write):
    header = "_unit_id,_worker_id,pet,pet_gold\n"
    assert gold(write(header + '1,w,cat,dog\n2,w,cat,\n3,w,cat,"cat\ndog"')) == {
        "1": "dog"
    }


def test_an_item_that_mturk_sent_out_again(write):
    header = "HITId,WorkerId,Input.url,Answer.pet\n"
    path = write(header + "h1,u,a,cat\nh2,v,a,cat\nh3,u,b,dog\nh3,v,b,dog")
    with pytest.warns(
        UserWarning, match="'h1', 'h2'.*sent out again.*task=\"Input.url\""
    ):
        read_answers(path)
    assert [row[0] for row in rows(path, task="url")] == [*"aabb"]


def test_the_radio_buttons_of_mturk(write):
    header = "HITId,WorkerId,Answer.pet.cat,Answer.pet.dog\n"
    path = write(header + "h,u,true,false\nh,v,false,true")
    assert (
        rows(path) == rows(path, label="pet") == [["h", "u", "cat"], ["h", "v", "dog"]]
    )
    with pytest.warns(UserWarning, match='give label="Answer.pet"'):
        read_answers(path, label="pet.cat")


def test_an_item_twice_in_one_assignment_is_no_repeated_export(write):
    header = "AssignmentId,WorkerId,Input.a1,Input.a2,Input.a3,"
    header += "Answer.b1,Answer.b2,Answer.b3\n"
    path = write(header + "1,w,t,t,,cat,cat,")
    assert rows(path, task="a*", label="b*") == [["t", "w", "cat"]] * 2


def test_each_item_of_a_row_has_its_own_text_and_question(write):
    path = write("worker,u1,u2,t1,t2,q1,q2,a1,a2\nw,x,y,one,two,age,size,old,big")
    request = Request(task=("u*",), label=("a*",), text=("t*",), question=("q*",))
    table = read_exports(open_exports([path], request), request).rows
    assert table.to_numpy().tolist() == [
        ["x", "w", "old", "age", "one"],
        ["y", "w", "big", "size", "two"],
    ]


def test_the_buttons_of_prodigy(write):
    def export(**more):
        records = [
            {"_input_hash": 1, "_session_id": answer[0], "answer": answer} | more
            for answer in ("accept", "reject", "ignore")
        ]
        return write("\n".join(map(json.dumps, records)), "a.jsonl")

    with pytest.warns(UserWarning, match="Left out 1 rejected"):
        assert rows(export(label="CAT")) == [["1", "a", "accept"], ["1", "r", "reject"]]
    with pytest.warns(UserWarning, match="Left out 2 rejected"):
        assert rows(export(accept=["cat"])) == [["1", "a", "cat"]]


def test_several_questions_about_one_task_are_noticed(write):
    path = write(
        "classification_id,subject_ids,user_name,task,choice\n1,1,u,T0,a\n2,1,v,T1,b"
    )
    with pytest.raises(ValueError, match='several questions.*question="task"'):
        read_answers(path)


def test_qualtrics(write):
    path = write(
        "Status,ResponseId,Finished,Q1\nResponse Type,Response ID,Finished,Which pet?\n"
        + '"{""ImportId"":""x""}",' * 4
        + "\nIP Address,r1,True,cat\nSurvey Preview,r2,True,dog"
    )
    with pytest.warns(UserWarning, match="Left out 1 rejected"):
        assert rows(path, layout="survey") == [["Q1", "r1", "cat"]]


@pytest.fixture
def workbook(tmp_path):
    def edited(old, new):
        book = openpyxl.Workbook()
        for row in [["task", "worker", "label"], ["t", "w", "elm"]]:
            book.active.append(row)
        book.save(tmp_path / "plain.xlsx")
        path = tmp_path / "edited.xlsx"
        with ZipFile(tmp_path / "plain.xlsx") as plain, ZipFile(path, "w") as changed:
            parts = {name: plain.read(name) for name in plain.namelist()}
            assert any(old in part for part in parts.values())
            for name, part in parts.items():
                changed.writestr(name, part.replace(old, new))
        return path

    return edited


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b">elm<", b">elm_x000D_\n<"),
        (
            b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
            b"http://purl.oclc.org/ooxml/spreadsheetml/main",
        ),
    ],
)
def test_workbooks_as_excel_may_save_them(workbook, old, new):
    assert rows(workbook(old, new)) == [["t", "w", "elm"]]


@pytest.mark.parametrize(
    ("old", "new"), [(b'r="2"', b'r="2000000000"'), (b"</sheetData>", b"<c r=")]
)
def test_damaged_workbooks(workbook, old, new):
    with pytest.raises(ValueError, match="damaged"):
        read_answers(workbook(old, new))


TIDY = pd.DataFrame(
    [(f"t{t}", f"w{w}", "ab"[(t + w // 2) % 2]) for t in range(6) for w in range(3)],
    columns=["task", "worker", "label"],
)


@pytest.mark.parametrize(
    "table",
    [
        TIDY.assign(_input_hash=range(18), _task_hash=range(18), answer="accept"),
        TIDY.assign(classification_id=range(18), subject_ids=range(18)),
        TIDY.rename(columns={"label": "annotations"}),
        TIDY.replace("a", "Response ID"),
        TIDY.assign(_unit_id=range(18), _worker_id=1, pet="cat"),
    ],
)
def test_our_own_columns_outrank_the_traces_of_a_tool(tmp_path, table):
    table.to_csv(path := tmp_path / "a.csv", index=False)
    assert rows(path) == table.iloc[:, :3].to_numpy().tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"lead_time": 1, "annotation_id": range(18), "AssignmentStatus": "Rejected"},
        {"HITId": TIDY.task, "_tainted": "true"},
    ],
)
def test_a_status_counts_beside_another_tools_columns(tmp_path, columns):
    table = TIDY.assign(**columns)
    table.iloc[3:, -1] = ""
    table.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.warns(UserWarning, match="3 rejected"):
        assert rows(path) == TIDY[3:].to_numpy().tolist()


def write_by_task(path, name, label=None):
    table = TIDY.replace("w0", name)
    if label:
        table.loc[table.worker == name, "label"] = label + table.task
    by_task = table.pivot(index="task", columns="worker", values="label")
    path.write_text(json.dumps(by_task.to_dict("index")))
    return sorted(table.to_numpy().tolist())


@pytest.mark.parametrize(("name", "label"), [("text", "on "), ("final label", None)])
def test_a_field_beside_the_workers_is_not_taken_for_one(tmp_path, name, label):
    write_by_task(path := tmp_path / "a.json", name, label)
    with pytest.raises(ValueError, match=f"not plainly alike: see {name!r}"):
        rows(path)


def test_a_flat_export_has_none_for_no_author_and_json_marks_a_prediction(write):
    flat = write("annotation_id,annotator,id,pet\n1,None,1,dog\n2,5,1,cat\n3,6,1,eel")
    with pytest.warns(UserWarning, match="no author"):
        assert len(rows(flat)) == 2
    full = write(
        [task(1, annotation(3, 6, ["eel"], last_action="prediction"))], "a.json"
    )
    with pytest.warns(UserWarning, match="no author|repeats|1 predictions of a model"):
        assert rows([full, flat]) == [["1", "5", "cat"]]


@pytest.mark.filterwarnings("ignore:Left out 2 repeats")
@pytest.mark.parametrize("ids", ["21", "12"])  # those of CSV, and those of JSON-MIN
def test_the_ids_of_an_upload_are_the_tasks_in_every_format(write, ids):
    tasks = [task(n, annotation(n, 5, [pet])) for n, pet in [(1, "cat"), (2, "dog")]]
    for one in tasks:
        one["data"]["id"] = 3 - one["id"]
    full = write(tasks, "a.json")
    assert rows(full) == [["2", "5", "cat"], ["1", "5", "dog"]]
    assert rows(full, task="id") == [["1", "5", "cat"], ["2", "5", "dog"]]
    lines = "annotation_id,annotator,id,text,pet\n1,5,{},x1,cat\n2,5,{},x2,dog"
    assert rows([write(lines.format(*ids)), full]) == rows(full)


RESPONSES = [
    ("u", "cat", "submitted"),
    ("v", "dog", "submitted"),
    ("w", "eel", "draft"),
]


@pytest.mark.filterwarnings("ignore:Left out 1 answers that were never submitted")
@pytest.mark.parametrize("name", ["a.json", "a.parquet", "a.csv"])
@pytest.mark.parametrize(
    "record",
    [
        {
            "id": "t",
            "fields": {"text": "x"},
            "responses": {
                "pet": [{"value": v, "user_id": u} for u, v, _ in RESPONSES[:2]]
            },
        },
        {
            "id": "t",
            "text": "x",
            "pet.suggestion": "eel",
            "pet.responses.users": [one[0] for one in RESPONSES],
            "pet.responses": [one[1] for one in RESPONSES],
            "pet.responses.status": [one[2] for one in RESPONSES],
        },
        {
            "external_id": "t",
            "text": "x",
            "pet": [{"user_id": u, "value": v, "status": s} for u, v, s in RESPONSES],
        },
    ],
)
def test_argilla(tmp_path, record, name):
    table, path = pd.DataFrame([record]), tmp_path / name
    save = {"a.parquet": table.to_parquet, "a.csv": table.to_csv}.get(name)
    save(path) if save else table.to_json(path, orient="records")
    assert rows(path) == [["t", "u", "cat"], ["t", "v", "dog"]]
    assert rows(path, task="text")[0] == ["x", "u", "cat"]


def test_a_hidden_sheet_is_not_read_and_merged_cells_keep_their_values(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as writer:
        TIDY.assign(label="draft", id=1).to_excel(writer, sheet_name="old", index=False)
        TIDY.set_index(["task", "worker"]).to_excel(writer, sheet_name="new")
        writer.book["old"].sheet_state = "hidden"
    assert rows(path) == TIDY.to_numpy().tolist()


def test_formulas_that_were_never_calculated_are_refused_where_they_are_read(tmp_path):
    table = TIDY.pivot(index="task", columns="worker", values="label").assign(w3="=B2")
    table.to_excel(path := tmp_path / "a.xlsx", startcol=1)
    with pytest.raises(ValueError, match="formulas .* never calculated"):
        read_answers(path, layout="wide")
    assert len(rows(path, layout="wide", label=["w0", "w1", "w2"])) == 18
