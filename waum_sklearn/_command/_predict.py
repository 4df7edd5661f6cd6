"""The steps of `waum predict`, in order."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data._crowd_labels import CrowdLabels, to_answers
from .._data._table import COLUMNS
from .._reading import Exports
from .._reports._tables import prediction_report
from .._utils._messages import some, warn
from ._changes import earlier_labels
from ._features import apply_recipe
from ._feedback import exported_gold, named_workers, without_workers
from ._model_file import Model, load_model
from ._options import PredictOptions
from ._result_folder import check_folder, holds_a_run, write_results
from ._results import check_format, describe_labels, table_files, task_table
from ._task_data import TaskData, describe_exports, read_exports, read_task_data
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
        [labeller], recipe = model.labellers, model.recipe
        classes = labeller.classes
        exports = _read_exports(model, options)
        excluded = named_workers(exports, options.exclude_workers)
        answers = without_workers(exports, {*model.excluded_workers, *excluded})
        tasks = pd.Index((answers if options.kind == "none" else exports.rows)["task"])
        columns = list(recipe.get("categories", [])), recipe.get("numeric")
        data = read_task_data(options, exports, tasks.unique(), *columns)
        gold = exported_gold(exports, data.tasks)
        _check_classes(pd.concat([answers["label"], gold]), classes)
        _note_known_tasks(data, options.results)
        y = CrowdLabels(answers[COLUMNS], data.tasks, gold) if len(answers) else None
        X, distances = _features(model, data, options)
        answered = None if y is None else to_answers(y)
        probas, beliefs, unfamiliar = labeller.predict(X, distances, answered)

        n_answers = np.zeros(len(data.tasks), int) if y is None else y.n_answers
        is_gold = data.tasks.isin(gold.index)
        report = prediction_report(
            data.tasks, classes, probas, beliefs, n_answers, is_gold
        )
        if labeller.ratings is not None:
            report["expected"] = probas @ labeller.ratings
        if unfamiliar is not None:
            report["unfamiliar"] = unfamiliar
        tables = {"tasks": task_table(report, probas, classes, data)}
        write_results(options.out, files := table_files(tables, options.format))
    if options.answers:
        print(describe_exports(exports, options))
    print(describe_labels(report, answers["worker"].nunique(), len(classes)))
    if unfamiliar is not None and unfamiliar.any():
        print(
            f"The inputs of {unfamiliar.sum():,} tasks are unlike those of the run. "
            "They are marked unfamiliar, and count for less the further they lie."
        )
    print(
        "Confidence is the model's own estimate, and is often too high. An audit of "
        "the run does not measure these labels."
    )
    print(f"Wrote {', '.join(files)} to {options.out}")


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
    if options.encoder is not None and "encoder" not in model.recipe:
        raise ValueError(
            f"The model in {options.results} learned from TF-IDF. Leave out --encoder."
        )


def _read_exports(model: Model, options: PredictOptions) -> Exports:
    if options.answers:
        return read_exports(options, model.labellers[0].classes.tolist())
    if options.exclude_workers:
        raise ValueError("--exclude-workers needs exports to leave them out of.")
    task_column = options.task[0] if options.task else model.task_column
    return Exports(pd.DataFrame(columns=COLUMNS, dtype=object), {"task": task_column})


def _check_classes(labels: pd.Series, classes: np.ndarray) -> None:
    if len(unknown := labels[~labels.isin(classes)].unique()):
        raise ValueError(
            f"The labels {some(unknown)} are not among the model's classes, "
            f"{some(classes)}. Correct them, name them with --missing, or learn them "
            "by giving these exports to waum run too."
        )


def _note_known_tasks(data: TaskData, results: Path) -> None:
    """Compare with the run's own table, if it is there: the model has no task ids."""
    if (labels := earlier_labels(results)) is None:
        return
    if len(known := data.tasks[data.tasks.isin(labels.index)]):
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
    if any(labeller.found_no_signal for labeller in model.labellers):
        warn(
            "The run found no signal in the features, so the label of a task with no "
            "answer is a guess. Get answers for them, or more telling features."
        )
    if any(labeller.limits is None for labeller in model.labellers):
        warn(
            "An earlier release wrote this model, which cannot tell unfamiliar inputs. "
            "Repeat the run to have them marked."
        )
    return apply_recipe(model.recipe, data, options)
