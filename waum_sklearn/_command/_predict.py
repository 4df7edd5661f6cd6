"""The steps of `waum predict`, in order."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._questions import UNNAMED, each_question
from .._data._table import COLUMNS
from .._multi_output import vote_or_class, with_class
from .._reading import Exports
from .._reports._tables import prediction_report
from .._utils._messages import some, warn
from ._features import apply_recipe
from ._feedback import (
    encode_answers,
    exported_gold,
    named_workers,
    tasks_of,
    without_workers,
)
from ._labeller import Labeller
from ._model_file import Model, load_model
from ._options import PredictOptions
from ._result_folder import check_folder, holds_a_run, write_results
from ._results import (
    check_format,
    describe_labels,
    earlier_labels,
    table_files,
    task_table,
)
from ._task_data import (
    TaskData,
    describe_exports,
    read_exports,
    read_task_data,
)
from ._wording import warnings_as_notes

_INPUTS = {
    "table": "a table of --features",
    "array": "a .npy file of --features",
    "texts": "--texts",
    "images": "--images",
    "none": "answers alone",
}


def predict(options: PredictOptions) -> None:
    """Label new tasks with a stored model, write them and print a summary."""
    if holds_a_run(options.out):
        raise FileExistsError(
            f"{options.out} holds the results of a run, which would be replaced. "
            "Choose another --out."
        )
    check_format(options.format)
    check_folder(options.out, [f"tasks.{options.format}"], options.inputs)

    with warnings_as_notes():
        model = load_model(options.results)
        _check_inputs(model, options)
        recipe = model.recipe
        labellers = dict(zip(model.questions, model.labellers, strict=True))
        exports = _read_exports(model, options)
        excluded = named_workers(exports, options.exclude_workers)
        answers = without_workers(exports, {*model.excluded_workers, *excluded})
        tasks = pd.Index((answers if options.kind == "none" else exports.rows)["task"])
        columns = list(recipe.get("categories", [])), recipe.get("numeric")
        data = read_task_data(options, exports, tasks.unique(), *columns)
        gold = exported_gold(exports, data.tasks)
        given = encode_answers(answers, data.tasks, gold) if len(answers) else {}
        _check_answers(given, labellers)
        _note_known_tasks(data, options.results)
        X, distances = _features(model, data, options)
        labelled = each_question(
            lambda q: _label(labellers[q], data.tasks, X, distances, given.get(q)),
            [question for question in labellers if X is not None or question in given],
        )
        table = task_table(labelled, data)
        write_results(
            options.out, files := table_files({"tasks": table}, options.format)
        )
    if options.answers:
        print(describe_exports(exports, options))
    n_classes = max(len(labeller.classes) for labeller in model.labellers)
    print(describe_labels(table, answers["worker"].nunique(), n_classes))
    if "unfamiliar" in table and table["unfamiliar"].any():
        n_unfamiliar = len(table[table["unfamiliar"]].index.unique(0))
        print(
            f"The inputs of {n_unfamiliar:,} tasks are unlike those of the run. "
            "They are marked unfamiliar, and count for less the further they lie."
        )
    print(
        "Confidence is the model's own estimate, and can be far off. An audit of "
        "the run does not measure these labels."
    )
    print(f"Wrote {', '.join(files)} to {options.out}")


def _label(
    labeller: Labeller,
    tasks: pd.Index,
    X: Any,
    distances: np.ndarray | None,
    answers: Answers | None,
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Give one question's task report, soft labels and classes."""
    classes, n_answers = labeller.classes, np.zeros(len(tasks), int)
    is_gold = np.zeros(len(tasks), bool)
    if answers is not None:
        answers = answers.where(answers.votes.is_labelled) if X is None else answers
        tasks, votes = answers.tasks, answers.votes
        n_answers, is_gold = votes.n_answers, votes.is_gold
    if len(classes) > 1:
        probas, beliefs, unfamiliar = labeller.predict(X, distances, answers)
    else:  # nobody varied in the run, so nothing was learned
        probas = np.ones((len(tasks), 1))
        unfamiliar = None if X is None else np.zeros(len(tasks), bool)
        if answers is not None:
            answers = with_class(answers, classes)
            probas, classes = vote_or_class(answers, classes), answers.classes
        assert labeller.precision is not None
        is_guess = (n_answers == 0) & ~is_gold
        beliefs = np.where(is_guess[:, None], probas * labeller.precision, probas)
    report = prediction_report(tasks, classes, probas, beliefs, n_answers, is_gold)
    if labeller.ratings is not None:
        report["expected"] = probas @ labeller.ratings
    if unfamiliar is not None:
        report["unfamiliar"] = unfamiliar
    return report, probas, classes


def _check_inputs(model: Model, options: PredictOptions) -> None:
    kind = model.recipe["kind"]
    if kind == "none" and (options.kind != "none" or not options.answers):
        raise ValueError(
            f"The model in {options.results} learned from answers alone, so give it "
            "exports and nothing else. To label from --features, --texts or --images, "
            "give them to waum run too."
        )
    if kind != options.kind:
        given = "" if options.kind == "none" else f", and not {_INPUTS[options.kind]}"
        raise ValueError(
            f"The model in {options.results} needs {_INPUTS[kind]}{given}. Give the "
            "new tasks as those of the run were given."
        )
    if options.answers and bool(options.question) == (model.questions == [UNNAMED]):
        raise ValueError(
            f"The model in {options.results} learned "
            + (
                "a single question. Leave out --question."
                if options.question
                else f"the questions {some(model.questions)}. Give --question as then."
            )
        )
    if options.encoder is not None and "encoder" not in model.recipe:
        raise ValueError(
            f"The model in {options.results} learned from TF-IDF. Leave out --encoder."
        )


def _read_exports(model: Model, options: PredictOptions) -> Exports:
    if options.answers:
        classes = {name for one in model.labellers for name in one.classes.tolist()}
        boxes = model.questions if options.question == ["@class"] else []
        return read_exports(options, sorted(classes), boxes)
    if options.exclude_workers:
        raise ValueError("--exclude-workers needs exports to leave them out of.")
    task_column = options.task[0] if options.task else model.task_column
    return Exports(pd.DataFrame(columns=COLUMNS, dtype=object), {"task": task_column})


def _check_answers(given: dict[str, Answers], labellers: dict[str, Labeller]) -> None:
    if new := [question for question in given if question not in labellers]:
        message = (
            f"The questions {some(new)} are not among the model's, "
            f"{some(list(labellers))}, so they get no label. To learn them, give these "
            "exports to waum run too."
        )
        if len(new) == len(given):
            raise ValueError(message)
        warn(message)

    def check(question: str) -> None:
        labels, classes = given[question].classes, labellers[question].classes
        if len(classes) > 1 and len(unknown := labels[~np.isin(labels, classes)]):
            raise ValueError(
                f"The labels {some(unknown)} are not among the model's classes, "
                f"{some(classes)}. Correct them, name them with --missing, or learn "
                "them by giving these exports to waum run too."
            )

    each_question(check, [question for question in given if question in labellers])


def _note_known_tasks(data: TaskData, results: Path) -> None:
    """Compare with the run's own table, if it is there: the model has no task ids."""
    if (labels := earlier_labels(results)) is None:
        return
    if len(known := data.tasks[data.tasks.isin(tasks_of(labels))]):
        warn(
            f"The run also had the tasks {some(known)}. Their answers and gold from "
            "then are not counted here, so its own labels for them may be better."
        )


def _features(
    model: Model, data: TaskData, options: PredictOptions
) -> tuple[Any, np.ndarray | None]:
    if options.kind == "none":
        return None, None
    if data.tasks.empty:
        raise ValueError(f"{options.images} holds no image. Check the path.")

    def note(question: str) -> None:
        warn(
            "The run found no signal in the features, so the label of a task with no "
            "answer is a guess. Get answers for them, or more telling features."
        )

    labellers = zip(model.questions, model.labellers, strict=True)
    each_question(note, [q for q, labeller in labellers if labeller.found_no_signal])
    if any(labeller.limits is None for labeller in model.labellers):
        warn(
            "An earlier release wrote this model, which cannot tell unfamiliar inputs. "
            "Repeat the run to have them marked."
        )
    return apply_recipe(model.recipe, data, options)
