"""The flags of the commands, with their help."""

import glob
import os
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .._version import __version__


def parse(arguments: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """Give the name of the command, and its flags."""
    parser = _parser()
    known, rest = parser.parse_known_args(arguments)
    are_values = not any(text.startswith("-") for text in rest)
    if known.command == "predict" and are_values:
        known.answers = [*known.answers, *map(Path, rest)]  # exports after a flag
    elif rest:
        cure = ". For several values, repeat their flag" * are_values
        parser.error(f"unrecognized arguments: {' '.join(rest)}{cure}")
    flags = vars(known)
    for name in flags.keys() & {"answers", "gold", "audit"}:
        flags[name] = [path for given in flags[name] for path in _expanded(given)]
    return flags.pop("command"), flags


def _expanded(path: Path) -> list[Path]:
    """Give the files of a pattern such as week*.csv, which Windows' shells pass on."""
    pattern = str(path).replace("[", "[[]")  # a bracket is common in a folder's name
    found = [] if os.path.exists(path) else sorted(glob.glob(pattern))
    return list(map(Path, found)) or [path]


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Leave out the usage, which would bury the message."""
        self.exit(2, f"waum: error: {message}. See {self.prog} --help.\n")


class _OneFile(Action):
    def __call__(self, _: Any, flags: Any, value: Any, flag: Any = None) -> None:
        """Keep the last value, as usual, but never drop another one in silence."""
        if (earlier := getattr(flags, self.dest)) not in (None, value):
            note = f"{flag} takes one value, so {earlier} is ignored. Join the two."
            print(f"waum: note: {note}", file=sys.stderr)
        setattr(flags, self.dest, value)


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="waum", description="Aggregate crowd labels and prune ambiguous tasks."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="{inspect,run,predict,demo}"
    )
    data = "[--features FILE | --texts FILE | --images FOLDER] --out FOLDER [options]"

    inspect = commands.add_parser(
        "inspect",
        help="show the columns of an export, and the answers that are read from it",
        description="Show the columns of an export with a few values each and, if the "
        "flags give a reading, the answers that it holds. Nothing is written.",
        usage="%(prog)s ANSWERS... [options]",
        allow_abbrev=False,
    )
    _add_answers(inspect, "+")

    run = commands.add_parser(
        "run",
        help="turn a labelling tool's export into labels, a report and a model",
        description="Turn a labelling tool's export into labels, a report and a model.",
        usage=f"%(prog)s ANSWERS... {data}",
        allow_abbrev=False,
    )
    _add_results(run, _add_answers(run, "+"))
    _add_task_data(run, is_run=True)
    _add_review(run)
    _add_method(run)

    predict = commands.add_parser(
        "predict",
        help="label new tasks with the model of a run",
        description="Label new tasks with the model of a run, from the kind of data "
        "that the run had, and from their answers if there are any. The model is a "
        "pickle, which can run any code: take it only from someone you trust.",
        usage=f"%(prog)s RESULTS [ANSWERS...] {data}",
        allow_abbrev=False,
    )
    predict.add_argument(
        "results", type=Path, metavar="RESULTS", help="the --out of the run"
    )
    _add_results(predict, _add_answers(predict, "*"))
    _add_task_data(predict, is_run=False)

    demo = commands.add_parser(
        "demo", help="play the weekly loop on digits, with a simulated crowd"
    )
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("waum-demo"),
        metavar="FOLDER",
        help="where to write the pages and the files (default: %(default)s)",
    )
    return parser


def _add_answers(command: ArgumentParser, how_many: str) -> Any:
    """Add the exports, and give the group of the flags that say how to read them."""
    command.add_argument(
        "answers",
        nargs=how_many,
        default=[],
        type=Path,
        metavar="ANSWERS",
        help="one export or several: CSV, TSV, Parquet, Excel, JSON or JSON Lines",
    )
    group = command.add_argument_group(
        "the export",
        "The columns of MTurk, Toloka, Label Studio, Appen, Prodigy, Zooniverse and "
        "Argilla are recognised. For several columns, repeat a flag or give a pattern "
        "with *. A dot reaches into JSON.",
    )
    for role, meaning in {
        "task": "the task's id; several columns make one key",
        "worker": "the worker's id, or @file for the name of each file",
        "label": "the answers: one column, or those that --layout asks for",
        "question": "for several questions per task: their column, @column if each has "
        "one, or @class if an answer ticks several classes",
    }.items():
        group.add_argument(f"--{role}", action="append", metavar="COLUMN", help=meaning)
    group.add_argument(
        "--layout",
        choices=["long", "wide", "survey", "counts", "nested"],
        default="long",
        help="long: a row per answer (the default); wide: a column per worker; survey: "
        "a column per task; counts: a column per class; nested: a task's answers in "
        "one cell",
    )
    group.add_argument(
        "--missing",
        action="append",
        metavar="TEXT",
        help="what stands for no answer, such as NA or -1",
    )
    group.add_argument(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        help="that of the export, such as cp1252 (default: %(default)s)",
    )
    return group


def _add_results(command: ArgumentParser, export: Any) -> None:
    command.set_defaults(verbose=int(sys.stderr.isatty()))
    command.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="FOLDER",
        help="where to write the results",
    )
    command.add_argument(
        "--format",
        choices=["csv", "parquet"],
        default="csv",
        help="that of the tables in the results (default: %(default)s)",
    )
    export.add_argument(
        "--exclude-workers",
        nargs="+",
        action="extend",
        default=[],
        metavar="WORKER",
        help="ids of workers to leave out, or a file of them",
    )


def _add_task_data(command: ArgumentParser, is_run: bool) -> None:
    group = command.add_argument_group(
        "the tasks",
        "With none of these, the answers alone give the labels." if is_run else None,
    )
    one_of = group.add_mutually_exclusive_group()
    one_of.add_argument(
        "--features",
        action=_OneFile,
        type=Path,
        metavar="FILE",
        help="a table with a task column and a column per feature, or a .npy file",
    )
    one_of.add_argument(
        "--texts",
        action=_OneFile,
        metavar="FILE",
        help="a table with task and text columns, or a column of the export",
    )
    one_of.add_argument(
        "--images",
        action=_OneFile,
        type=Path,
        metavar="FOLDER",
        help="images, matched with the task ids by file name",
    )
    if is_run:
        group.add_argument(
            "--categorical",
            action="append",
            default=[],
            metavar="COLUMN",
            help="a column of --features that holds categories; may be repeated",
        )
    group.add_argument(
        "--task-ids", type=Path, metavar="FILE", help="the id of each row of the .npy"
    )
    group.add_argument(
        "--encoder",
        metavar="MODEL",
        help="a model on Hugging Face or in a folder (default: TF-IDF for texts, "
        "facebook/dinov2-small for images)"
        if is_run
        else "where the run's encoder is now, if it has moved",
    )
    group.add_argument(
        "--cache-dir",
        type=Path,
        default=Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "waum-sklearn"),
        metavar="FOLDER",
        help="where embeddings are kept between runs (default: %(default)s)",
    )
    group.add_argument(
        "--device", default="auto", help="cpu, cuda or cuda:N (default: %(default)s)"
    )


def _add_review(run: ArgumentParser) -> None:
    group = run.add_argument_group(
        "the review",
        "review.html saves a file for each of --gold and --audit: a table with task "
        "and label columns, and with --question a question column. Both may be "
        "repeated, and the later file wins.",
    )
    for flag, meaning in {
        "--gold": "known labels, which replace the crowd's and correct the others",
        "--audit": "true labels of a random sample, which also measure the accuracy",
    }.items():
        group.add_argument(
            flag, action="append", default=[], type=Path, metavar="FILE", help=meaning
        )
    group.add_argument(
        "--budget",
        type=_below(10**12, int, "a whole number of answers, such as 500"),
        metavar="N",
        help="share N more answers among the tasks, in relabel.csv",
    )


def _add_method(run: ArgumentParser) -> None:
    group = run.add_argument_group("the method")
    group.add_argument(
        "--alpha",
        type=_alpha,
        default=0.01,
        help="the share of the tasks to prune, or auto to choose it from held-out "
        "answers (default: %(default)s)",
    )
    group.add_argument(
        "--prune-by",
        choices=["auto", "global", "class"],
        default="auto",
        help="prune that share of all the tasks (global), of all but sparing rare "
        "classes (auto, the default), or of each class",
    )
    group.add_argument(
        "--margin",
        choices=["yang", "pleiss"],
        default="yang",
        help="compare an answer's probability with the second largest (the default), "
        "or with the largest other one",
    )
    group.add_argument(
        "--aggregation",
        choices=["posterior", "weighted", "distribution"],
        default="posterior",
        help="find the true class from answers and features (the default), weight the "
        "votes alone, or estimate how a large crowd would split",
    )
    group.add_argument(
        "--order",
        nargs="+",
        metavar="CLASS",
        help="for ratings: the classes from low to high, or the word numeric; none for "
        "numbers that are only codes (default: decided from the answers)",
    )
    group.add_argument(
        "--groups",
        action=_OneFile,
        type=Path,
        metavar="FILE",
        help="workers who share errors: a table with worker and group columns",
    )
    group.add_argument(
        "--reference",
        nargs="+",
        action="extend",
        default=[],
        metavar="WORKER",
        help="workers who set the standard, such as people beside language models: "
        "their ids, or a file of them",
    )
    group.add_argument(
        "--seed",
        type=_below(2**32, int, "a whole number from 0 to below 2**32"),
        default=0,
        help="the seed of the training (default: %(default)s)",
    )


def _alpha(text: str) -> float | str:
    share = _below(1, float, "auto, or a share from 0 to below 1, such as 0.05")
    return text if text == "auto" else share(text)


def _below(
    limit: int, convert: Callable[[str], float], expected: str
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if 0 <= (number := convert(text)) < limit:
                return number
        raise ArgumentTypeError(f"{text!r} is not {expected}")

    return parse
