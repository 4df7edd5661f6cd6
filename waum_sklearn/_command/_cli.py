"""The command line: its flags, and how an error ends the process.

So that --help answers at once, nothing heavy is imported until there is work to do.
"""

import glob
import os
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import Any, NoReturn

from .._utils._messages import in_flags
from .._version import __version__

_INTERRUPTED = 130  # the status by which shells report Ctrl-C


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments` name; by default, those of the process."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A console that cannot show a file's name must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        flags = parse(arguments)
        module = import_module(f"._{flags.command}", __package__)
        getattr(module, flags.command)(flags)  # such as `_run.run`
    except (ValueError, OSError, ImportError, MemoryError) as error:
        sys.exit(f"waum: error: {in_flags(error) or repr(error)}")
    except RuntimeError as error:
        # torch has no one class for the errors of CUDA, cuDNN and cuBLAS.
        cause = str(error).strip().partition("\n")[0]
        if "CUDA" not in cause and "cuDNN" not in cause:
            raise
        sys.exit(
            "waum: error: The GPU failed. Free its memory, or give --device cpu. "
            f"The cause: {cause}"
        )
    except KeyboardInterrupt:
        print("waum: interrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def parse(arguments: Sequence[str] | None) -> Namespace:
    """Give the flags, with the name of their `command` and their `kind` of data."""
    parser = _parser()
    flags, rest = parser.parse_known_args(arguments)
    are_values = not any(text.startswith("-") for text in rest)
    if flags.command == "predict" and are_values:
        flags.answers = [*flags.answers, *map(Path, rest)]  # exports after a flag
    elif rest:
        advice = ". For several values, repeat their flag" * are_values
        parser.error(f"unrecognized arguments: {' '.join(rest)}{advice}")
    given = vars(flags)
    for name in given.keys() & {"answers", "gold", "audit"}:
        given[name] = [path for pattern in given[name] for path in _expanded(pattern)]
    if "features" in flags:
        flags.kind = _kind_of_data(flags)
    return flags


def _expanded(path: Path) -> list[Path]:
    """Give the files of a pattern such as week*.csv, which Windows' shells pass on."""
    pattern = str(path).replace("[", "[[]")  # a bracket is common in a folder's name
    found = [] if os.path.exists(path) else sorted(glob.glob(pattern))
    return list(map(Path, found)) or [path]


def _kind_of_data(flags: Namespace) -> str:
    """Give "table", "array", "texts", "images" or "none", if the other flags agree."""
    if flags.features is not None:
        kind = "array" if flags.features.suffix.lower() == ".npy" else "table"
    else:
        kind = "images" if flags.images else "none" if flags.texts is None else "texts"
    if (kind == "array") != (flags.task_ids is not None):
        raise ValueError(
            "--task-ids goes with a .npy file of --features, which has no ids of its "
            "own. Give both, or neither."
        )
    if flags.encoder is not None and kind not in ("texts", "images"):
        raise ValueError("--encoder needs --texts or --images to embed.")
    if flags.command == "run" and flags.categorical and kind != "table":
        raise ValueError("--categorical names a column of a table of --features.")
    return kind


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


def _add_flag(group: Any, usage: str, meaning: str, **settings: Any) -> None:
    """Declare a flag as the manual writes it, such as ``--reference WORKER...``."""
    name, _, metavar = usage.partition(" ")
    if metavar in ("FILE", "FOLDER"):
        settings.setdefault("type", Path)
    if metavar.endswith("..."):
        settings["nargs"] = "+"
    if "choices" in settings:
        settings["default"] = settings["choices"][0]
    if "default" in settings:
        meaning += " (default: %(default)s)"
    if settings.get("action") in ("append", "extend"):
        settings["default"] = []
    group.add_argument(
        name, metavar=metavar.rstrip(".") or None, help=meaning, **settings
    )


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="waum", description="Aggregate crowd labels and prune ambiguous tasks."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="{inspect,run,predict,demo}"
    )

    def add_command(name: str, usage: str, summary: str, more: str = "") -> Any:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}. {more}",
            usage=f"%(prog)s {usage}",
            allow_abbrev=name == "demo",
        )

    inspect = add_command(
        "inspect",
        "ANSWERS... [options]",
        "show the columns of an export, and the answers that are read from it",
        "Nothing is written.",
    )
    _add_answers(inspect, "+")

    data = "[--features FILE | --texts FILE | --images FOLDER] --out FOLDER [options]"
    run = add_command(
        "run",
        f"ANSWERS... {data}",
        "turn a labelling tool's export into labels, a report and a model",
        "With no features, texts or images, the answers alone give the labels.",
    )
    _add_results(run, _add_answers(run, "+"))
    _add_task_data(run, is_run=True)
    _add_review(run)
    _add_method(run)

    predict = add_command(
        "predict",
        f"RESULTS [ANSWERS...] {data}",
        "label new tasks with the model of a run",
        "Give the kind of data that the run had, and their answers if there are any.",
    )
    _add_flag(predict, "results RESULTS", "the --out of the run", type=Path)
    _add_results(predict, _add_answers(predict, "*"))
    _add_task_data(predict, is_run=False)

    demo = add_command(
        "demo",
        "[--out FOLDER]",
        "play the weekly loop on digits, with a simulated crowd",
    )
    _add_flag(demo, "--out FOLDER", "where to write the results", default="waum-demo")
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
    flag = partial(_add_flag, group)
    repeated = partial(flag, action="append")
    repeated("--task COLUMN", "the task's id; several columns make one key")
    repeated("--worker COLUMN", "the worker's id, or @file for the name of each file")
    repeated("--label COLUMN", "the answers: one column, or those that --layout needs")
    repeated(
        "--question COLUMN",
        "for several questions per task: their column, @column if each has one, or "
        "@class if an answer ticks several classes",
    )
    flag(
        "--layout",
        "long: a row per answer; wide: a column per worker; survey: a column per task; "
        "counts: a column per class; nested: a task's answers in one cell",
        choices=["long", "wide", "survey", "counts", "nested"],
    )
    repeated("--missing TEXT", "what stands for no answer, such as NA or -1")
    flag("--encoding NAME", "that of the export, such as cp1252", default="utf-8")
    return group


def _add_results(command: ArgumentParser, export: Any) -> None:
    command.set_defaults(verbose=int(sys.stderr.isatty()))
    _add_flag(command, "--out FOLDER", "where to write the results", required=True)
    _add_flag(command, "--format", "that of the tables", choices=["csv", "parquet"])
    _add_flag(
        export,
        "--exclude-workers WORKER...",
        "ids of workers to leave out, or a file of them",
        action="extend",
    )


def _add_task_data(command: ArgumentParser, is_run: bool) -> None:
    group = command.add_argument_group("the tasks")
    flag = partial(_add_flag, group)
    one_of = partial(_add_flag, group.add_mutually_exclusive_group(), action=_OneFile)
    one_of("--features FILE", "a table with task and feature columns, or a .npy file")
    one_of(
        "--texts FILE",
        "a table with task and text columns, or a column of the export",
        type=str,
    )
    one_of("--images FOLDER", "images, matched with the task ids by file name")
    flag("--task-ids FILE", "the id of each row of the .npy")
    if is_run:
        flag(
            "--categorical COLUMN",
            "a column of --features that holds categories; may be repeated",
            action="append",
        )
        flag(
            "--encoder MODEL",
            "a model on Hugging Face or in a folder (default: TF-IDF for texts, "
            "facebook/dinov2-small for images)",
        )
    else:
        flag("--encoder MODEL", "where the run's encoder is now, if it has moved")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "waum-sklearn")
    flag("--cache-dir FOLDER", "where embeddings are kept between runs", default=cache)
    flag("--device", "cpu, cuda or cuda:N", default="auto")


def _add_review(run: ArgumentParser) -> None:
    group = run.add_argument_group(
        "the review",
        "review.html saves a file for each of --gold and --audit: a table with task "
        "and label columns, and with --question a question column. Both may be "
        "repeated, and the later file wins.",
    )
    repeated = partial(_add_flag, group, action="append")
    repeated("--gold FILE", "known labels, to replace the crowd's and correct the rest")
    repeated("--audit FILE", "the same for a random sample, which measures accuracy")
    _add_flag(
        group,
        "--budget N",
        "share N more answers among the tasks, in relabel.csv",
        type=_below(10**12, int, "a whole number of answers, such as 500"),
    )


def _add_method(run: ArgumentParser) -> None:
    flag = partial(_add_flag, run.add_argument_group("the method"))
    share = _below(1, float, "auto, or a share from 0 to below 1, such as 0.05")
    flag(
        "--alpha",
        "the share of the tasks to prune, or auto to choose it from held-out answers",
        type=lambda text: text if text == "auto" else share(text),
        default=0.01,
    )
    flag(
        "--prune-by",
        "prune that share of all the tasks but spare rare classes (auto), spare none "
        "(global), or prune it of each class",
        choices=["auto", "global", "class"],
    )
    flag(
        "--margin",
        "compare an answer's probability with the second largest, or the largest other",
        choices=["yang", "pleiss"],
    )
    flag(
        "--aggregation",
        "find the true class from answers and features, weight the votes alone, or "
        "estimate how a large crowd would split",
        choices=["posterior", "weighted", "distribution"],
    )
    flag(
        "--order CLASS...",
        "for ratings: the classes from low to high, or the word numeric; none for "
        "numbers that are only codes (default: decided from the answers)",
    )
    flag(
        "--groups FILE",
        "workers who share errors: a table with worker and group columns",
        action=_OneFile,
    )
    flag(
        "--reference WORKER...",
        "workers who set the standard, such as people beside language models: their "
        "ids, or a file of them",
        action="extend",
    )
    seed = _below(2**32, int, "a whole number from 0 to below 2**32")
    flag("--seed", "the seed of the training", type=seed, default=0)


def _below(
    limit: int, convert: Callable[[str], float], expected: str
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if 0 <= (number := convert(text)) < limit:
                return number
        raise ArgumentTypeError(f"{text!r} is not {expected}")

    return parse
