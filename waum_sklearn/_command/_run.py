"""`waum run`: from an export to labels, a report, a page for review and a model."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from .._data._answers import Answers
from .._data._questions import UNNAMED, each_question
from .._data._table import label_key
from .._label_models._consensus._estimator import Consensus
from .._label_models._distribution import AnswerDistribution
from .._multi_output import fit_questions
from .._pages._quality import describe_questions
from .._pages._report import Command, report_page
from .._pages._review_page import review_page
from .._reading._answers import Exports
from .._reading._cells import to_text
from .._reading._task_files import read_groups
from .._reports._summary import summarize
from .._storage._archive import MODEL, write_archive
from .._utils._messages import in_flags, some, warn, warnings_as_notes
from .._utils._spreadsheets import unguarded
from . import _inputs, _results
from ._features import learn_features
from ._inspect import describe_exports, digest
from ._model import Labeller, Model
from ._result_folder import check_folder, write_results
from ._review import Review, encode_answers, read_review

MAX_LABEL_LENGTH = 1_000
_MAX_HIDDEN = 128  # with more classes, a network is smaller than a linear model


def run(flags: Namespace, pictures: Any = None, about: str | None = None) -> None:
    """Read, fit, write the results and print a summary.

    The demo adds to the pages `pictures` that are no files, and a note `about` them.
    """
    _check_aggregation(flags)
    names = ["tasks", "train", "workers"] + ["relabel"] * (flags.budget is not None)
    check_folder(flags, names, ["report.html", "review.html", MODEL])

    with warnings_as_notes() as notes:
        # Every file is read before anything slow begins.
        exports = _inputs.read_exports(flags, _listed_order(flags))
        rows, source = exports.rows, describe_exports(exports, flags.answers)
        print(source, *digest(rows), sep="\n", flush=True)
        excluded = _inputs.named_workers(exports, flags.exclude_workers)
        answers = _inputs.without_workers(rows, excluded)
        data, review = _read_tasks(flags, exports, answers)
        questions = encode_answers(answers, data.tasks, review.gold, review.audit)
        _check_classes(questions, exports.columns["label"])
        earlier = _results.earlier_labels(flags.out)
        if earlier is not None and earlier.index.names != label_key(rows):
            earlier = None
        consensus = _consensus(flags, exports)

        X, distances, recipe, features = learn_features(data, flags)
        estimators = {q: _estimator(flags, consensus, questions[q]) for q in questions}
        fitted = fit_questions(estimators, X, questions)
        labellers = [Labeller.of(one, distances) for one in fitted.values()]
        column = exports.columns["task"]
        model = Model(labellers, recipe, column, sorted(excluded), list(fitted))

        fits = {question: summarize(one) for question, one in fitted.items()}
        left_out = rows[rows["worker"].isin(excluded)]
        tables = _results.run_tables(flags, fits, data, left_out, earlier)
        qualities = each_question(lambda q: review.measure(q, fits[q], earlier), fits)
        shown: dict[str, Any] = {"texts": data.texts, "images": pictures or data.images}
        command = Command(str(review.project), flags.format, notes)
        origin = [*filter(None, [about]), source, features]
        files: dict[str, Any] = {f"{n}.{flags.format}": tables[n] for n in tables}
        files["report.html"] = report_page(
            fits, qualities, notes=origin, command=command, **shown
        )
        files["review.html"] = review_page(
            fits, review.project, **review.files, **shown
        )
        files[MODEL] = lambda path: write_archive(path, model)
        write_results(flags.out, files)

    if UNNAMED in fits:
        found = [*fits[UNNAMED].remarks(), *qualities[UNNAMED].sentences()]
    else:
        found = list(describe_questions(qualities))
    print(
        features,
        _results.describe_labels(tables["tasks"], answers, len(labellers[0].classes)),
        *_results.describe_tables(tables, earlier),
        *(text for text in map(in_flags, found) if text not in notes),
        f"Wrote {', '.join(files)} to {flags.out}",
        sep="\n",
    )


def _check_aggregation(flags: Namespace) -> None:
    is_weighted = flags.kind != "none" and flags.aggregation == "weighted"
    if is_weighted and (flags.order or flags.groups or flags.reference):
        raise ValueError(
            "The weighted vote uses none of --order, --groups and --reference. "
            "Leave them out, or choose --aggregation posterior."
        )


def _read_tasks(
    flags: Namespace, exports: Exports, answers: pd.DataFrame
) -> tuple[_inputs.TaskData, Review]:
    """Read the data and the true labels of the tasks that will get a label."""
    answered = pd.Index(answers["task"].unique())
    # A task that lost all its answers may still have data, or a gold label.
    tasks = answered.union(exports.rows["task"].unique(), sort=False)
    data = _inputs.read_task_data(flags, exports, tasks, flags.categorical)
    review = read_review(flags, exports, answers, data.tasks)
    if flags.kind == "none":
        with_gold = tasks.intersection(review.gold.index.unique(0))
        data = _inputs.TaskData(answered.union(with_gold, sort=False))
    return data, review


def _check_classes(questions: dict[str, Answers], column: str) -> None:
    classes = sorted({name for one in questions.values() for name in one.classes})
    if len(classes) < 2:
        raise ValueError(
            f"Every answer is {some(classes)}, so there is nothing to decide. Check "
            f"that {column!r} is the column of labels, or name another with --label."
        )
    # Each row of the results may spell out any class, as its runner-up.
    if len(longest := max(classes, key=len)) > MAX_LABEL_LENGTH:
        raise ValueError(
            f"The label {longest[:40]!r}... has {len(longest):,} characters, and the "
            f"limit is {MAX_LABEL_LENGTH:,}. Shorten it, or name the column of the "
            "classes with --label."
        )


def _listed_order(flags: Namespace) -> list[str]:
    """Give the words of --order, which may be typed as low,medium,high."""
    words = flags.order or []
    return list(map(to_text, words[0].split(",") if len(words) == 1 else words))


def _consensus(flags: Namespace, exports: Exports) -> Consensus:
    """Give the label model that --order, --groups and --reference describe."""
    order: Any = _listed_order(flags) or ["auto"]
    if len(order) == 1:
        words = {"auto": "auto", "numeric": "numeric", "none": None}
        order = words.get(order[0].lower(), order)
    groups = None
    if flags.groups is not None:
        workers = exports.rows["worker"].unique()
        groups = read_groups(flags.groups, exports.columns["worker"])
        groups.index = pd.Index(unguarded(groups.index, workers))
        is_in_run = _inputs.are_among(groups.index, workers, "worker", flags.groups)
        groups = groups[is_in_run]
    reference = _inputs.named_workers(exports, flags.reference, "--reference")
    return Consensus(order, groups, sorted(reference) or None)


def _estimator(flags: Namespace, consensus: Consensus, answers: Answers) -> Any:
    """Give the estimator of one question."""
    is_distribution = flags.aggregation == "distribution"
    if flags.kind == "none":
        if flags.aggregation == "weighted":
            warn("--aggregation weighted needs features, so the default was used.")
        return AnswerDistribution(consensus) if is_distribution else consensus
    from .._waum._aggregator import WAUMAggregator

    votes = answers.votes
    same_name = ("alpha", "prune_by", "aggregation", "margin", "device", "verbose")
    params = {name: getattr(flags, name) for name in same_name}
    if flags.kind == "texts" and flags.encoder is None:
        # Classes are nearly linear in TF-IDF, and a wide layer only takes longer.
        params["net_params"] = {"module__hidden": min(4 * votes.n_classes, _MAX_HIDDEN)}
        # A classifier learns hard labels, which do not say how people would split.
        if votes.n_classes <= _MAX_HIDDEN and not is_distribution:
            params["feature_model"] = LogisticRegression(C=10, solver="newton-cg")
            # A step costs the whole vocabulary, and margins need only 20 an epoch.
            n_answered = np.count_nonzero(votes.n_answers)
            params["batch_size"] = int(np.clip(n_answered // 20, 64, 1024))
    return WAUMAggregator(consensus=consensus, random_state=flags.seed, **params)
