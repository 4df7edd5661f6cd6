"""The `waum` command. It imports the library only once it has work to do."""

import sys
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Any

from ._flags import parse
from ._options import PredictOptions, ReadOptions, RunOptions
from ._wording import in_flags

_INTERRUPTED = 130  # the status by which shells report Ctrl-C


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments` name; by default, those of the process."""
    command, flags = parse(arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        # A console that cannot show a file's name must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    commands = {"inspect": _inspect, "run": _run, "predict": _predict, "demo": _demo}
    try:
        commands[command](flags)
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


def _inspect(flags: dict[str, Any]) -> None:
    from ._inspect import inspect

    inspect(ReadOptions(**flags))


def _run(flags: dict[str, Any]) -> None:
    options = RunOptions(**flags)
    from ._run import run

    run(options)


def _predict(flags: dict[str, Any]) -> None:
    options = PredictOptions(**flags)
    from ._predict import predict

    predict(options)


def _demo(flags: dict[str, Any]) -> None:
    from ._demo import run_demo

    run_demo(**flags)
