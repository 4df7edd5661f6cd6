"""The steps of `waum run`, in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import _reading
from .._data._answers import Answers
from .._data._questions import UNNAMED, each_question, of_question
from .._data._shards import ShardedAnswers
from .._label_models._consensus._estimator import Consensus
from .._label_models._consensus._order import ORDER, find_scale
from .._label_models._distribution import AnswerDistribution
from .._multi_output import fit_questions, suited
from .._pages._quality import Quality, describe_questions
from .._pages._report import Command, report_page
from .._pages._review_page import review_page
from .._reading import Exports
from .._reports._summary import FitSummary, summarize
from .._utils._messages import some, warn
from .._utils._spreadsheets import unguarded
from ._features import LearnedFeatures, learn_features
from ._feedback import (
    Review,
    are_among,
    describe_gaps,
    encode_answers,
    label_key,
    named_workers,
    tasks_of,
    without_workers,
)
from ._inspect import digest
from ._labeller import Labeller
from ._model_file import MODEL, Model
from ._options import RunOptions
from ._result_folder import check_folder, is_input, write_results
from ._results import (
    changes_table,
    check_format,
    describe_changes,
    describe_labels,
    earlier_labels,
    relabel_table,
    result_tables,
    table_files,
)
from ._task_data import (
    TaskData,
    describe_exports,
    read_exports,
    read_task_data,
)
from ._wording import in_flags, warnings_as_notes

MAX_LABEL_LENGTH = 1_000


@dataclass(frozen=True, eq=False)
class _Inputs:
    """What the files of a run hold."""

    exports: Exports
    excluded: set[str]
    data: TaskData
    review: Review
    questions: dict[str, Answers]
    earlier: pd.Series | None  # the labels of the earlier results


def run(options: RunOptions, pictures: Any = None, about: str | None = None) -> None:
    """Read, fit, write the results and print a summary.

    The demo adds to the pages `pictures` that are no files, and a note `about` them.
    """
    tables = ["tasks", "train", "workers", *["relabel"] * (options.budget is not None)]
    names = [f"{table}.{options.format}" for table in tables]
    check_format(options.format)
    check_folder(
        options.out, [*names, "report.html", "review.html", MODEL], options.inputs
    )

    with warnings_as_notes() as notes:
        inputs = _read(options)
        exports, data, review = inputs.exports, inputs.data, inputs.review
        consensus = read_consensus(options, exports, inputs.questions)
        features = learn_features(data, options)
        estimators = {
            question: _estimator(features, answers, consensus, options)
            for question, answers in inputs.questions.items()
        }
        fitted = fit_questions(estimators, features.X, inputs.questions)
        model = Model(
            [Labeller.of(one, features.distances) for one in fitted.values()],
            features.recipe,
            exports.columns["task"],
            sorted(inputs.excluded),
            list(fitted),
        )

        summaries = {question: summarize(one) for question, one in fitted.items()}
        results = _tables(summaries, inputs, options)
        qualities = each_question(lambda q: _measure(q, summaries[q], inputs), fitted)
        sources = [describe_exports(exports, options), features.description]
        shown: dict[str, Any] = {"texts": data.texts, "images": pictures or data.images}
        command = Command(str(review.project), options.format, notes, in_flags)
        said = [*filter(None, [about]), *sources]
        pages = {
            "report.html": report_page(
                summaries, qualities, notes=said, command=command, **shown
            ),
            "review.html": review_page(
                summaries,
                review.project,
                reviewed=review.gold_files,
                audit=review.audit_files,
                **shown,
            ),
        }
        files = table_files(results, options.format)
        files |= {name: partial(_write_page, page) for name, page in pages.items()}
        write_results(options.out, files | {MODEL: model.save})

    if UNNAMED in summaries:
        found = [*summaries[UNNAMED].remarks(), *qualities[UNNAMED].sentences()]
    else:
        found = list(describe_questions(qualities))
    print(
        features.description,
        *_describe_results(results, inputs),
        *(text for text in map(in_flags, found) if text not in notes),
        f"Wrote {', '.join([*files, MODEL])} to {options.out}",
        sep="\n",
    )


def _read(options: RunOptions) -> _Inputs:
    exports = read_exports(options, listed_order(options) or [])
    print(digest(exports, options), flush=True)
    excluded = named_workers(exports, options.exclude_workers)
    answers = without_workers(exports, excluded)
    answered = pd.Index(answers["task"].unique())
    # A task that lost all its answers may still have data, or a gold label.
    tasks = answered.union(exports.rows["task"].unique(), sort=False)
    data = read_task_data(options, exports, tasks, options.categorical)
    review = Review.read(options, exports, data.tasks)
    if options.kind == "none":
        is_gold = tasks.isin(tasks_of(review.gold))
        data = TaskData(tasks[tasks.isin(answered) | is_gold])
        review = review.within(answers)
    gold, audit = review.gold, review.audit
    if "question" in answers:  # all the workers of a question may be excluded
        asked = answers["question"].unique()
        gold, audit = (x[x.index.isin(asked, level=-1)] for x in (gold, audit))
    questions = encode_answers(answers, data.tasks, gold, audit)
    _check_classes([one.classes for one in questions.values()], exports)
    earlier = earlier_labels(options.out)
    if earlier is not None and earlier.index.nlevels != len(label_key(answers)):
        earlier = None
    return _Inputs(exports, excluded, data, review, questions, earlier)


def _check_classes(by_question: list[np.ndarray], exports: Exports) -> None:
    if len(classes := np.unique(np.concatenate(by_question))) < 2:
        raise ValueError(
            f"Every answer is {some(classes)}, so there is nothing to decide. Check "
            f"that {exports.columns['label']!r} is the column of labels, or name "
            "another with --label."
        )
    # Each row of the results may spell out any class, as its runner-up.
    if len(longest := max(classes, key=len)) > MAX_LABEL_LENGTH:
        raise ValueError(
            f"The label {longest[:40]!r}... has {len(longest):,} characters, and the "
            f"limit is {MAX_LABEL_LENGTH:,}. Shorten it, or name the column of the "
            "classes with --label."
        )


def _estimator(
    features: LearnedFeatures,
    answers: Answers,
    consensus: Consensus,
    options: RunOptions,
) -> Any:
    if features.X is None:
        is_shares = options.aggregation == "distribution"
        return AnswerDistribution(consensus) if is_shares else consensus
    from .._waum._aggregator import WAUMAggregator

    return WAUMAggregator(
        alpha=options.alpha,
        prune_by=options.prune_by,
        aggregation=options.aggregation,
        margin=options.margin,
        consensus=consensus,
        random_state=options.seed,
        device=options.device,
        verbose=options.verbose,
        **features.settings(answers.votes, options.aggregation),
    )


def _tables(
    summaries: dict[str, FitSummary], inputs: _Inputs, options: RunOptions
) -> dict[str, pd.DataFrame]:
    rows = inputs.exports.rows
    left_out = rows[rows["worker"].isin(inputs.excluded)]
    tables = result_tables(summaries, inputs.data, left_out)
    if options.budget is not None:
        tables["relabel"] = relabel_table(tables["tasks"], options.budget)
    if inputs.earlier is not None:
        path = options.out / f"changes.{options.format}"
        if is_input(path, options.inputs) or path.is_dir():
            warn(f"{path} is your own, so the changed labels are not written there.")
        else:
            tables["changes"] = changes_table(tables["tasks"], inputs.earlier)
    return tables


def _measure(question: str, summary: FitSummary, inputs: _Inputs) -> Quality:
    quality = Quality.measure(summary)
    if quality.accuracy is None:
        return quality
    exported = pd.Index(inputs.exports.rows["task"].unique())
    drawn = of_question(pd.Series(True, inputs.review.drawn), question).index
    earlier = None if inputs.earlier is None else of_question(inputs.earlier, question)
    tasks = summary.answers.tasks
    if question != UNNAMED:
        exported = exported[exported.isin(tasks)]
    gaps = describe_gaps(drawn, tasks, exported, earlier)
    return replace(quality, doubts=[gaps, *quality.doubts]) if gaps else quality


def _write_page(page: str, path: Path) -> None:
    path.write_text(page, encoding="utf-8")


def _describe_results(
    tables: dict[str, pd.DataFrame], inputs: _Inputs
) -> Iterator[str]:
    tasks, workers = tables["tasks"], tables["workers"]
    n_workers = len(workers[~workers["excluded"]].index.unique(0))
    n_classes = max(len(answers.classes) for answers in inputs.questions.values())
    yield describe_labels(tasks, n_workers, n_classes)
    if "pruned" in tasks:
        n_pruned, n_kept = tasks["pruned"].sum(), len(tables["train"])
        yield f"Pruned {n_pruned:,} as ambiguous, and kept {n_kept:,} to train on."
    if "changes" in tables:
        yield describe_changes(tasks.index, inputs.earlier, len(tables["changes"]))
    if "relabel" in tables:
        n_more = tables["relabel"]["n_more_answers"]
        n_tasks = len(n_more.index.unique(0))
        yield f"The budget buys {n_more.sum():,} answers for {n_tasks:,} tasks."


def listed_order(options: RunOptions) -> list[str] | None:
    """Give the words of --order, which may be typed as low,medium,high."""
    if (order := options.order) is None:
        return None
    words = order[0].split(",") if len(order) == 1 else order
    return list(map(_reading.to_text, words))


def read_consensus(
    options: RunOptions, exports: _reading.Exports, questions: dict[str, Answers]
) -> Consensus:
    """Give the label model, once its settings are known to suit the answers."""
    order: Any = listed_order(options) or ["auto"]
    if len(order) == 1:
        words = {"auto": "auto", "numeric": "numeric", "none": None}
        order = words.get(order[0].lower(), order)
    groups = None
    if options.groups is not None:
        workers = exports.rows["worker"].unique()
        groups = _reading.read_groups(options.groups, exports.columns["worker"])
        groups.index = pd.Index(unguarded(groups.index, workers))
        groups = groups[are_among(groups.index, workers, "worker", options.groups)]
    ORDER.check(order=order)
    reference = named_workers(exports, options.reference, "--reference")
    consensus = Consensus(order, groups, sorted(reference) or None)
    # Refuse now, and not after the embedding.
    each_question(
        lambda q: find_scale(
            suited(consensus, q, questions).order, ShardedAnswers.of(questions[q])
        ),
        [q for q, answers in questions.items() if len(answers.classes) > 1],
    )
    return consensus
