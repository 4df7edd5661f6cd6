"""What each labelling tool calls its columns, and how its export is made flat."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from .._utils._messages import cure, some, warn
from ._cells import each, objects, to_text, unpacked
from ._columns import Field, Names, find, spelled_like
from ._files import Record, table_of_records


class Tool(NamedTuple):
    """The columns of a tool's export. Of several names, the first one there counts."""

    marks: Names = ()  # any of these shows that the export is this tool's
    task: Names = ()
    worker: Names = ()
    label: Names = ()
    assignment: Names = ()  # the id of one worker's submission
    status: Names = ()
    void: Names = ()  # the statuses of answers that do not count
    question: Names = ()  # tells apart several questions about one task
    gold: str = "GOLDEN:{}"  # the column of known answers to the question {}
    own: Names = ()  # other columns that hold no answer
    separator: str = ""  # between the ticked classes of one answer
    bare_inputs: bool = False  # uploaded columns may have any name, even "label"
    omits_unasked: bool = False  # a question that was not shown has no cell


ANY_OTHER = Tool()
LABEL_STUDIO = Tool(
    marks=("annotation_id", "lead_time"),
    task=("id",),
    worker=("annotator",),
    assignment=("annotation_id",),
    status=("last_action",),
    void=("rejected", "prediction", "skipped"),
    own=("history",),
    bare_inputs=True,
)
MTURK = Tool(
    marks=("HITId", "AssignmentId", "AssignmentStatus"),
    status=("AssignmentStatus",),
    void=("rejected",),
    separator="|",
)
TOLOKA = Tool(
    marks=tuple(
        f"ASSIGNMENT:{name}"
        for name in ("task_id", "worker_id", "assignment_id", "status")
    ),
    status=("ASSIGNMENT:status",),
    void=("rejected",),
)
APPEN = Tool(
    marks=("_unit_id", "_worker_id", "_tainted"),
    task=("_unit_id",),
    worker=("_worker_id",),
    status=("_tainted",),
    void=("true",),
    gold="{}_gold",
    separator="\n",
    bare_inputs=True,
)
PRODIGY = Tool(
    marks=("_input_hash", "_task_hash"),
    task=("_input_hash", "_task_hash"),
    worker=("_annotator_id", "_session_id"),
    label=("accept", "answer"),
    status=("answer",),
    void=("ignore", "reject"),
    question=("label",),
)
ZOONIVERSE = Tool(
    marks=("classification_id", "subject_data"),
    task=("subject_ids",),
    worker=("user_name",),
    assignment=("classification_id",),
    question=("task",),
    own=("user_id", "user_ip", "workflow_id", "workflow_name", "workflow_version"),
    omits_unasked=True,
)
ARGILLA = Tool(
    marks=("_response_status",),
    task=("id",),
    worker=("user_id",),
    status=("_response_status",),
    void=("draft", "discarded"),
    omits_unasked=True,
)
QUALTRICS = Tool(
    marks=("ResponseId",),
    worker=("ResponseId",),
    status=("Status",),
    void=("survey preview", "survey test", "spam"),
    own=(
        *("StartDate", "EndDate", "RecordedDate", "Duration (in seconds)", "Progress"),
        *("Finished", "IPAddress", "LocationLatitude", "LocationLongitude"),
        *("RecipientLastName", "RecipientFirstName", "RecipientEmail"),
        *("ExternalReference", "DistributionChannel", "UserLanguage"),
    ),
)
_TOOLS = (MTURK, TOLOKA, APPEN, PRODIGY, LABEL_STUDIO, ZOONIVERSE, ARGILLA)


def _with_ids(*words: str) -> Names:
    return (*words, *(f"{word}_id" for word in words))


# Ours, then those of the tools, whose exports may have been cut down to them.
TASK = ("task", "HITId", "ASSIGNMENT:task_id", "_unit_id")
WORKER = ("worker", "WorkerId", "ASSIGNMENT:worker_id", "_worker_id")
ASSIGNMENT = ("AssignmentId", "ASSIGNMENT:assignment_id", "_id", "annotation_id")

# Ordinary names, the surest first. Two of one rank leave the choice open.
OTHER_TASKS = (
    ("task_id", "item", "item_id"),
    (
        *_with_ids("instance", "example", "stimulus"),
        *("sample_id", "doc_id", "document_id", "text_id", "sentence_id", "image_id"),
        *("post_id", "comment_id", "tweet_id", "pair_id", "record_id", "question_id"),
    ),
)
OTHER_WORKERS = (
    _with_ids("annotator", "rater"),
    (
        *_with_ids("coder", "judge", "labeler", "labeller", "assessor", "participant"),
        *("user_id", "user_name", "respondent_id", "contributor_id", "reviewer_id"),
        *("annotator_name", "rater_name", "worker_name"),
    ),
)
TASK_NAMES = (*TASK, *OTHER_TASKS[0], *OTHER_TASKS[1])
CONTENT = ("text", "image", "audio", "video", "html", "url")
# What a worker was shown, by which two tasks with one id can be told apart.
SHOWN = (
    *(*CONTENT, "dataObject", "source-ref", "content", "sentence", "prompt", "tweet"),
    *("image_url", "file_name"),
)
REMARKS = (
    *("timestamp", "time", "date", "created_at", "updated_at"),
    *("comment", "notes", "agreement"),
)
KNOWN = (
    *chain(TASK_NAMES, WORKER, *OTHER_WORKERS, ASSIGNMENT, ("label", "id")),
    *(name for tool in (*_TOOLS, QUALTRICS) for name in tool.marks),
)

TRUTH = re.compile(
    r"truth\b|gold\b|(true|gold|golden|expected)[ _]?(label|answer)", re.I
)
LIKE_WORKER = re.compile(
    r"worker|annotator|rater|coder|judge(?!ment)|labell?er|turker|reviewer|user"
    r"|participant|respondent|contributor|observer|assessor|expert|^ann?o?\W?_?\d",
    re.I,
)
LIKE_ID = re.compile(
    r"(?i:(^|[\W_])(u?id|guid|idx|index|key|no|number)s?)$|[a-z]I[Dd]$"
)
_UPLOAD = re.compile(r"^(.*/)?upload/(\d+/)?[0-9a-f]{8}-")


def tool_of(table: pd.DataFrame, layout: str) -> Tool:
    """Recognise the tool that wrote a table."""
    # Outside a survey, a response may as well be what is judged.
    tools = [*_TOOLS, QUALTRICS] if layout == "survey" else [*_TOOLS]
    tool = max((ANY_OTHER, *tools), key=lambda t: len(spelled_like(table, *t.marks)))
    if all(spelled_like(table, name) for name in ("task", "worker", "label")):
        # Our three names win. A tool only says which answers do not count.
        rejecting = (t for t in (MTURK, TOLOKA, APPEN) if find(table, *t.status))
        tool = next(rejecting, ANY_OTHER if tool is PRODIGY else tool)
        return Tool(status=tool.status, void=tool.void, gold=tool.gold)
    return tool


def own_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns that a tool, or a form, adds to every export."""
    own = (*tool.own, *tool.status, *tool.marks, *tool.assignment, "timestamp")
    return spelled_like(table, *own)


def flattened(table: pd.DataFrame, layout: str, named: list[str]) -> pd.DataFrame:
    """Give a tool's export a row per submission and a column per question."""
    if layout == "long" and is_label_studio(table):
        rows = [row for record in _records(table) for row in _label_studio(record)]
        flat = table_of_records(rows or [{"id": None}])
    elif layout == "long" and (questions := _argilla_questions(table)):
        flat = table_of_records(list(_argilla(table, questions)))
    elif "annotations" in table and tool_of(table, layout) is ZOONIVERSE:
        flat = _zooniverse(table, named)
    elif column := find(table, "Answer.taskAnswers"):
        flat = _mturk_form(table, column, named)
    elif spelled_like(table, "ResponseId", "StartDate"):
        flat = _qualtrics(table)
    else:
        return table
    flat.attrs = table.attrs
    return flat


def _records(table: pd.DataFrame) -> Iterator[Record]:
    names = table.columns.tolist()
    for row in table.to_numpy(dtype=object, na_value=None):
        yield {n: cell for n, cell in zip(names, row, strict=True) if cell is not None}


def is_label_studio(table: pd.DataFrame) -> bool:
    """Recognise the tasks of a full export, or an annotation from a storage."""

    def is_known(record: Record) -> bool:
        if isinstance(annotations := record.get("annotations"), list):
            return isinstance(record.get("data"), dict) and all(
                isinstance(one, dict) and "result" in one for one in annotations
            )
        return "result" in record and isinstance(record.get("task"), dict)

    known = list(filter(is_known, _records(head := table[:100])))
    # One annotation is proof, so an irregular task cannot hide the others.
    return any(one.get("annotations") for one in known) or len(known) == len(head) > 0


def without_upload(path: str) -> str:
    """Drop the prefix that an install of Label Studio adds to a file's name."""
    return _UPLOAD.sub("", path) if "upload/" in path else path


def _label_studio(record: Record) -> Iterator[Record]:
    try:
        is_task = "annotations" in record
        task = record if is_task else record["task"]
        # The prefix keeps an input from standing in for a question of the same name.
        inputs = {f"Input.{name}": value for name, value in task["data"].items()}
        for annotation in record["annotations"] if is_task else [record]:
            author = annotation.get("completed_by")
            if isinstance(author, dict):
                author = author.get("id", author.get("email"))
            given = _results(annotation)
            gold = given if annotation.get("ground_truth") else {}
            yield {
                **inputs,
                "id": task.get("id"),
                "annotator": author,
                "annotation_id": annotation.get("id"),
                "last_action": _last_action(annotation),
                **given,
                **{f"GOLDEN:{name}": value for name, value in gold.items()},
            }
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"The record with the id {record.get('id')} and the keys "
            f"{some(list(record))} is not a task as Label Studio exports it, unlike "
            "the others. Delete or correct it."
        ) from error


def _last_action(annotation: Record) -> str | None:
    if annotation.get("was_cancelled"):
        return "skipped"
    if annotation.get("last_action") or not annotation.get("reviews"):
        return annotation.get("last_action")
    reviews = sorted(annotation["reviews"], key=lambda one: one.get("created_at") or "")
    return "rejected" if reviews[-1].get("accepted") is False else None


def _results(annotation: Record) -> Record:
    given: Record = {}
    for part in [] if annotation.get("was_cancelled") else annotation["result"] or []:
        if (kind := part["type"]) in ("choices", "rating", "taxonomy"):
            value = part["value"].get(kind)
            value = {kind: value} if kind == "taxonomy" else value
            if not isinstance(name := part["from_name"], str):
                raise TypeError(f"from_name is {name!r}")
            given[name] = [given[name], value] if name in given else value
    return given


def _argilla_questions(table: pd.DataFrame) -> list[str]:
    """List the questions of an export of Argilla, flat or nested."""
    if "fields" in table and "responses" in table:
        responses = Field("responses")
        names = responses.keys(table)
        return [q for q in names if "user_id" in responses.inside(q).keys(table)]
    if "external_id" in table:  # version 1
        keys = {"user_id", "value", "status"}
        return [name for name in table if keys <= set(Field(name).keys(table))]
    users = [name for name in table if name.endswith(".responses.users")]
    return [name.removesuffix(".responses.users") for name in users]


def _argilla(table: pd.DataFrame, questions: list[str]) -> Iterator[Record]:
    def listed(record: Record, name: str) -> list[Any]:
        return items if isinstance(items := unpacked(record.get(name)), list) else []

    def responses(record: Record, question: str) -> list[Record]:
        if not (users := listed(record, f"{question}.responses.users")):
            given = listed(unpacked(record.get("responses")) or record, question)
            return [response for response in given if response is not None]
        values = listed(record, f"{question}.responses")
        statuses = listed(record, f"{question}.responses.status") or [None] * len(users)
        if not len(users) == len(values) == len(statuses):
            raise ValueError(
                f"The record {record.get('id')!r} has {len(values)} responses to "
                f"{question!r}, from {len(users)} users. Export it again."
            )
        columns = zip(users, values, statuses, strict=True)
        return [{"user_id": u, "value": v, "status": s} for u, v, s in columns]

    own = {"id", "status", "_server_id", "external_id", "metadata", *questions}
    of_questions = re.compile(r"\.responses|[.-]suggestion")
    shown = [n for n in table if n not in own and not of_questions.search(n)]
    for number, record in enumerate(_records(table)):
        fields = unpacked(record.get("fields")) or {n: record.get(n) for n in shown}
        task = {f"Input.{name}": value for name, value in fields.items()}
        task["id"] = record.get("id", record.get("external_id") or number)
        rows: dict[Any, Record] = {}
        for question in questions:
            for response in responses(record, question):
                user, status = response.get("user_id"), response.get("status")
                first = {**task, "user_id": user, "_response_status": status}
                row = rows.setdefault(user, first)
                row[f"Answer.{question}"] = response.get("value")
        yield from rows.values()


def _zooniverse(table: pd.DataFrame, named: list[str]) -> pd.DataFrame:
    """Give each question a column under its wording, which outlasts its key."""
    asked = [
        [one for one in cell if isinstance(one, dict)] if isinstance(cell, list) else []
        for cell in each(table["annotations"], unpacked)
    ]

    def wording(one: Record) -> str:
        return " ".join(to_text(one.get("task_label") or one.get("task", "")).split())

    by_name = {
        f"Answer.{name}": [[a for a in row if wording(a) == name] for row in asked]
        for name in dict.fromkeys(map(wording, chain.from_iterable(asked)))
    }
    for name in named:  # a key such as T0, or a place in the list
        if place := re.fullmatch(r"annotations\.(?:(\d+)\.)?value", name):
            part = slice(int(place[1]), int(place[1]) + 1) if place[1] else slice(None)
            chosen = [row[part] for row in asked]
        else:
            chosen = [[one for one in row if one.get("task") == name] for row in asked]
        if wordings := list(dict.fromkeys(map(wording, chain.from_iterable(chosen)))):
            by_name[name] = chosen
        if len(wordings) > 1:
            warn(
                f"{name!r} pools the answers to different questions: {some(wordings)}. "
                + cure("To read one of them, give its wording as {label}.")
            )
    columns = {
        name: objects([one.get("value") for one in row] or None for row in chosen)
        for name, chosen in by_name.items()
    }
    return table.assign(**columns)


def _mturk_form(table: pd.DataFrame, column: str, named: list[str]) -> pd.DataFrame:
    """Give the questions in MTurk's one cell of JSON the names that they have flat."""
    cells = Field(column).inside("0").cells(table)
    forms = [cell if isinstance(cell, dict) else {} for cell in cells]
    questions = sorted(set(chain.from_iterable(forms)))
    if questions and not any("taskanswers" in name.lower() for name in named):
        table = table.drop(columns=column)
    new = [name for name in questions if not spelled_like(table, f"Answer.{name}")]
    flat = {f"Answer.{name}": objects(form.get(name) for form in forms) for name in new}
    return table.assign(**flat)


def _qualtrics(table: pd.DataFrame) -> pd.DataFrame:
    """Skip the wording and the ids of the questions, which are under the header."""
    n_skipped = 0
    for number, row in enumerate(table[:2].to_numpy(dtype=object), start=1):
        if any(re.match(r'{"ImportId"|Response ID\s*$', str(cell)) for cell in row):
            n_skipped = number
    if n_skipped == len(table):
        raise ValueError("It has the questions, but no response yet.")
    return table[n_skipped:]
