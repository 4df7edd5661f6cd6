"""`waum predict`: label new tasks with the model of a run."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._questions import UNNAMED, each_question
from .._data._table import COLUMNS
from .._reading._answers import Exports
from .._utils._messages import some, warn, warnings_as_notes
from . import _inputs, _results
from ._features import apply_recipe
from ._inspect import describe_exports
from ._model import Labeller, Model, load_model
from ._result_folder import check_folder, refuse_to_replace_a_run, write_results
from ._review import encode_answers, exported_gold

_KINDS = {
    "table": "a table of --features",
    "array": "a .npy file of --features",
    "texts": "--texts",
    "images": "--images",
}


@warnings_as_notes()
def predict(flags: Namespace) -> None:
    """Label new tasks with a stored model, write them and print a summary."""
    refuse_to_replace_a_run(flags.out, "the predictions")
    check_folder(flags, ["tasks"])
    model = load_model(flags.results)
    if mismatch := _mismatch(model, flags):
        raise ValueError(f"The model in {flags.results} {mismatch}")
    recipe = model.recipe
    labellers = dict(zip(model.questions, model.labellers, strict=True))

    exports = _read_exports(model, flags)
    excluded = _inputs.named_workers(exports, flags.exclude_workers)
    excluded.update(model.excluded_workers)
    answers = _inputs.without_workers(exports.rows, excluded)
    tasks = pd.Index((answers if flags.kind == "none" else exports.rows)["task"])
    columns = list(recipe.get("categories", [])), recipe.get("numeric")
    data = _inputs.read_task_data(flags, exports, tasks.unique(), *columns)
    gold = exported_gold(exports.rows, data.tasks)
    given = encode_answers(answers, data.tasks, gold, gold[:0]) if len(answers) else {}
    _check_questions(labellers, given)
    _note_known_tasks(data.tasks, flags.results)

    X, distances = apply_recipe(recipe, data, flags)
    if X is None:  # a task may lack some questions
        given = {q: one.where(one.votes.is_labelled) for q, one in given.items()}
    elif model.labellers[0].limits is None:
        warn(
            "An earlier release wrote this model, which cannot tell unfamiliar inputs. "
            "Repeat the run to have them marked."
        )
    labelled = each_question(
        lambda q: labellers[q].label(data.tasks, X, distances, given.get(q)),
        [question for question in labellers if X is not None or question in given],
    )
    table = _results.task_table(labelled, data)
    write_results(flags.out, {f"tasks.{flags.format}": table})

    if flags.answers:
        print(describe_exports(exports, flags.answers))
    print(_results.describe_labels(table, answers, len(model.labellers[0].classes)))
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
    print(f"Wrote tasks.{flags.format} to {flags.out}")


def _mismatch(model: Model, flags: Namespace) -> str | None:
    """Say what the model needs, if the flags give it something else."""
    kind = model.recipe["kind"]
    if kind == "none" and (flags.kind != "none" or not flags.answers):
        return (
            "learned from answers alone, so give it exports and nothing else. To label "
            "from --features, --texts or --images, give them to waum run too."
        )
    if kind != flags.kind:
        given = "" if flags.kind == "none" else f", and not {_KINDS[flags.kind]}"
        return f"needs {_KINDS[kind]}{given}. Give the new tasks as in the run."
    if flags.answers and flags.question and model.questions == [UNNAMED]:
        return "learned a single question. Leave out --question."
    if flags.answers and not flags.question and model.questions != [UNNAMED]:
        return f"has the questions {some(model.questions)}. Give --question as then."
    if flags.encoder is not None and "encoder" not in model.recipe:
        return "learned from TF-IDF. Leave out --encoder."
    return None


def _read_exports(model: Model, flags: Namespace) -> Exports:
    if flags.answers:
        classes = {name for one in model.labellers for name in one.classes.tolist()}
        boxes = model.questions if flags.question == ["@class"] else []
        return _inputs.read_exports(flags, sorted(classes), boxes)
    if flags.exclude_workers:
        raise ValueError("--exclude-workers needs exports to leave them out of.")
    task_column = flags.task[0] if flags.task else model.task_column
    return Exports(pd.DataFrame(columns=COLUMNS, dtype=object), {"task": task_column})


def _note_known_tasks(tasks: pd.Index, results: Path) -> None:
    """Compare with the run's own table, if it is there: the model has no task ids."""
    if (labels := _results.earlier_labels(results)) is None:
        return
    if len(known := tasks.intersection(labels.index.unique(0))):
        warn(
            f"The run also had the tasks {some(known)}. Their answers and gold from "
            "then are not counted here, so its own labels for them may be better."
        )


def _check_questions(labellers: dict[str, Labeller], given: dict[str, Answers]) -> None:
    """Point out the questions and the classes that the model has not learned."""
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
        classes = labellers[question].classes
        labels = given[question].classes if question in given else classes
        if len(classes) > 1 and len(unknown := np.setdiff1d(labels, classes)):
            raise ValueError(
                f"The labels {some(unknown)} are not among the model's classes, "
                f"{some(classes)}. Correct them, name them with --missing, or learn "
                "them by giving these exports to waum run too."
            )
        if labellers[question].found_no_signal:
            warn(
                "The run found no signal in the features, so the label of a task with "
                "no answer is a guess. Get answers for them, or more telling features."
            )

    each_question(check, labellers)
