"""The steps of `waum run`, in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._data._crowd_labels import CrowdLabels
from .._data._table import COLUMNS
from .._label_models._consensus._estimator import Consensus
from .._label_models._distribution import AnswerDistribution
from .._pages._quality import Quality
from .._pages._report import Command, report_page
from .._pages._review_page import review_page
from .._reading import Exports
from .._reports._summary import FitSummary, summarize
from .._utils._messages import some, warn
from ._audit_gaps import describe_gaps
from ._budget import relabel_table
from ._changes import changes_table, describe_changes, earlier_labels
from ._consensus_flags import listed_order, read_consensus
from ._features import LearnedFeatures, learn_features
from ._feedback import Review, named_workers, without_workers
from ._inspect import digest
from ._labeller import Labeller
from ._model_file import MODEL, Model
from ._options import RunOptions
from ._result_folder import check_folder, is_input, write_results
from ._results import check_format, describe_labels, result_tables, table_files
from ._task_data import TaskData, describe_exports, read_exports, read_task_data
from ._wording import in_flags, warnings_as_notes

MAX_LABEL_LENGTH = 1_000


@dataclass(frozen=True, eq=False)
class _Inputs:
    """What the files of a run hold."""

    exports: Exports
    excluded: set[str]
    data: TaskData
    review: Review
    y: CrowdLabels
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
        consensus = read_consensus(options, exports, inputs.y)
        features = learn_features(data, options)
        estimator = _fit(features, inputs.y, consensus, options)
        labellers = [Labeller.of(estimator, features.distances)]
        model = Model(
            labellers, features.recipe, exports.columns["task"], sorted(inputs.excluded)
        )

        summary = summarize(estimator)
        results, quality = _tables(summary, inputs, options), _measure(summary, inputs)
        sources = [describe_exports(exports, options), features.description]
        remarks = list(map(in_flags, summary.remarks()))
        shown: dict[str, Any] = {"texts": data.texts, "images": pictures or data.images}
        command = Command(str(review.project), options.format, notes, in_flags)
        said = [*filter(None, [about]), *sources]
        pages = {
            "report.html": report_page(
                summary, quality, notes=said, command=command, **shown
            ),
            "review.html": review_page(
                summary,
                review.project,
                reviewed=review.gold_files,
                audit=review.audit_files,
                **shown,
            ),
        }
        files = table_files(results, options.format)
        files |= {name: partial(_write_page, page) for name, page in pages.items()}
        write_results(options.out, files | {MODEL: model.save})

    print(
        features.description,
        *_describe_results(results, inputs),
        *(remark for remark in remarks if remark not in notes),
        *map(in_flags, quality.sentences()),
        f"Wrote {', '.join([*files, MODEL])} to {options.out}",
        sep="\n",
    )


def _read(options: RunOptions) -> _Inputs:
    exports = read_exports(options, listed_order(options) or [])
    print(digest(exports, options), flush=True)
    excluded = named_workers(exports, options.exclude_workers)
    answers = without_workers(exports, excluded)[COLUMNS]
    answered = pd.Index(answers["task"].unique())
    # A task that lost all its answers may still have data, or a gold label.
    tasks = answered.union(exports.rows["task"].unique(), sort=False)
    data = read_task_data(options, exports, tasks, options.categorical)
    review = Review.read(options, exports, data.tasks)
    if options.kind == "none":
        data = TaskData(tasks[tasks.isin(answered) | tasks.isin(review.gold.index)])
        review = review.within(data.tasks)
    y = CrowdLabels(answers, data.tasks, review.gold, review.audit)
    _check_classes(y, exports)
    return _Inputs(exports, excluded, data, review, y, earlier_labels(options.out))


def _check_classes(y: CrowdLabels, exports: Exports) -> None:
    if len(y.classes) < 2:
        raise ValueError(
            f"Every answer is {some(y.classes)}, so there is nothing to decide. Check "
            f"that {exports.columns['label']!r} is the column of labels, or name "
            "another with --label."
        )
    # Each row of the results may spell out any class, as its runner-up.
    if len(longest := max(y.classes, key=len)) > MAX_LABEL_LENGTH:
        raise ValueError(
            f"The label {longest[:40]!r}... has {len(longest):,} characters, and the "
            f"limit is {MAX_LABEL_LENGTH:,}. Shorten it, or name the column of the "
            "classes with --label."
        )


def _fit(
    features: LearnedFeatures, y: CrowdLabels, consensus: Consensus, options: RunOptions
) -> Any:
    if features.X is None:
        is_shares = options.aggregation == "distribution"
        return (AnswerDistribution(consensus) if is_shares else consensus).fit(y)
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
        **features.settings(y, options.aggregation),
    ).fit(features.X, y)


def _tables(
    summary: FitSummary, inputs: _Inputs, options: RunOptions
) -> dict[str, pd.DataFrame]:
    workers = inputs.exports.rows["worker"]
    left_out = workers[workers.isin(inputs.excluded)].value_counts().sort_index()
    tables = result_tables(summary, inputs.data, left_out)
    if options.budget is not None:
        tables["relabel"] = relabel_table(tables["tasks"], options.budget)
    if inputs.earlier is not None:
        path = options.out / f"changes.{options.format}"
        if is_input(path, options.inputs) or path.is_dir():
            warn(f"{path} is your own, so the changed labels are not written there.")
        else:
            tables["changes"] = changes_table(tables["tasks"], inputs.earlier)
    return tables


def _measure(summary: FitSummary, inputs: _Inputs) -> Quality:
    quality = Quality.measure(summary)
    if quality.accuracy is None:
        return quality
    exported = pd.Index(inputs.exports.rows["task"].unique())
    gaps = describe_gaps(
        inputs.review.drawn, inputs.data.tasks, exported, inputs.earlier
    )
    return replace(quality, doubts=[gaps, *quality.doubts]) if gaps else quality


def _write_page(page: str, path: Path) -> None:
    path.write_text(page, encoding="utf-8")


def _describe_results(
    tables: dict[str, pd.DataFrame], inputs: _Inputs
) -> Iterator[str]:
    tasks, workers = tables["tasks"], tables["workers"]
    yield describe_labels(tasks, (~workers["excluded"]).sum(), len(inputs.y.classes))
    if "pruned" in tasks:
        n_pruned, n_kept = tasks["pruned"].sum(), len(tables["train"])
        yield f"Pruned {n_pruned:,} as ambiguous, and kept {n_kept:,} to train on."
    if "changes" in tables:
        yield describe_changes(tasks.index, inputs.earlier, len(tables["changes"]))
    if "relabel" in tables:
        n_more = tables["relabel"]["n_more_answers"]
        yield f"The budget buys {n_more.sum():,} answers for {len(n_more):,} tasks."
