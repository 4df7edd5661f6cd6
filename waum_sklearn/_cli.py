"""The `waum` command."""

import argparse
from collections.abc import Sequence

from . import __version__
from ._demo import run_demo


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments` name; by default, those of the process."""
    parser = argparse.ArgumentParser(
        prog="waum", description="Aggregate crowd labels and prune ambiguous tasks."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "demo", help="label scikit-learn's digits with a simulated crowd, and fit"
    )
    parser.parse_args(arguments)
    run_demo()
