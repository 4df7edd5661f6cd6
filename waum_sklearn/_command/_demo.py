"""A tour of the weekly loop on scikit-learn's digits, with simulated people."""

import shlex
from argparse import Namespace
from collections.abc import Hashable
from contextlib import chdir
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

from .._data._crowd_labels import CrowdLabels
from .._pages._review_page import audit_order
from ..datasets import make_crowd
from ._cli import parse
from ._predict import predict
from ._result_folder import refuse_to_replace_a_run
from ._run import run

_INPUTS = "simulated"  # the folder of all that the demo gives to the commands
_ABOUT = "The tasks are scikit-learn's digits. The workers and reviewer are simulated."
_N_FIRST, _N_WITHHELD = 3, 4  # answers per digit
_BUDGET, _N_CHECKED, _N_AUDITED = 200, 20, 100


def demo(flags: Namespace) -> None:
    """Play the loop in the folder --out, and compare each step with the truth."""
    out = flags.out
    if not (out / _INPUTS).is_dir():
        refuse_to_replace_a_run(out, "the demo")
    (out / _INPUTS).mkdir(parents=True, exist_ok=True)
    print(f"$ cd {shlex.quote(str(out))}\n")
    with chdir(out):
        accuracies = _play()
    print("\nThe true accuracy, which only a simulation knows")
    for name, accuracy in accuracies.items():
        print(f"  {name:<32}{accuracy:6.1%}")
    print(f"\nOpen {out / 'report.html'} and {out / 'review.html'} in a browser.")


def _play() -> dict[str, float]:
    X, X_new, truth, truth_new = split_digits()
    answers, withheld = simulate_crowd(X, truth)
    vote = np.asarray(CrowdLabels(answers, X.index))
    accuracies = {"majority vote": np.mean(vote == truth)}
    waum = partial(_waum, pictures=as_images(X))
    exports = _save(answers.set_index("task"), "answers")
    flags = f"--features {_save(X, 'digits')} --alpha 0.05 --budget {_BUDGET} --out ."

    print(f"1. Simulated workers gave {_N_FIRST} answers to each handwritten digit.")
    waum(f"run {exports} {flags}")
    tasks = _read("tasks.csv")
    accuracies["labels of step 1"] = _accuracy(tasks, truth)

    print(
        "\n2. They answer relabel.csv. A simulated reviewer checks "
        f"{_N_CHECKED} doubtful labels, and audits {_N_AUDITED} random ones."
    )
    wanted = withheld["task"].map(_read("relabel.csv")["n_more_answers"])
    more = withheld[withheld.groupby("task").cumcount() < wanted]
    exports += f" {_save(more.set_index('task'), 'more-answers')}"
    checked = truth[tasks["confidence"].nsmallest(_N_CHECKED).index]
    audited = truth.iloc[audit_order(truth.index)[:_N_AUDITED]]
    flags += f" --gold {_save(checked, 'reviewed')} --audit {_save(audited, 'audit')}"
    waum(f"run {exports} {flags}")
    accuracies["labels of step 2"] = _accuracy(_read("tasks.csv"), truth)

    print("\n3. The stored model labels digits that nobody has answered.")
    waum(f"predict . --features {_save(X_new, 'new-digits')} --out new")
    accuracies["new digits of step 3"] = _accuracy(_read("new/tasks.csv"), truth_new)
    return accuracies


def _waum(line: str, pictures: Any) -> None:
    print(f"$ waum {line}", flush=True)
    flags = parse(shlex.split(line))
    if flags.command == "run":
        run(flags, pictures, _ABOUT)
    else:
        predict(flags)


def _save(table: pd.DataFrame | pd.Series, name: str) -> str:
    table.to_csv(path := f"{_INPUTS}/{name}.csv")
    return path


def _read(path: str) -> pd.DataFrame:
    return pd.read_csv(path, index_col="task")


def _accuracy(tasks: pd.DataFrame, truth: pd.Series) -> float:
    return (tasks["label"] == truth[tasks.index]).mean()


def split_digits() -> list[Any]:
    """Give the features of the tasks and of unseen digits, then the classes of each."""
    X, truth = load_digits(return_X_y=True, as_frame=True)
    tasks = pd.Index([f"d{row:04}" for row in X.index], name="task")
    truth = truth.set_axis(tasks).rename("label")
    return train_test_split(X.set_axis(tasks), truth, random_state=0)


def simulate_crowd(X: pd.DataFrame, truth: pd.Series) -> tuple[pd.DataFrame, ...]:
    """Give the first answers to each digit, and those that could be bought."""
    crowd: Any = make_crowd(
        truth,
        answers_per_task=_N_FIRST + _N_WITHHELD,
        difficulty=_difficulty(X, truth),
        random_state=0,
    )
    answers = crowd.sample(frac=1, random_state=0)
    is_first = answers.groupby("task").cumcount() < _N_FIRST
    return answers[is_first], answers[~is_first]


def as_images(X: pd.DataFrame) -> dict[Hashable, np.ndarray]:
    """Turn each row into a picture in dark ink."""
    return dict(zip(X.index, 1 - X.to_numpy().reshape(-1, 8, 8) / 16, strict=True))


def _difficulty(X: pd.DataFrame, truth: pd.Series) -> np.ndarray:
    """Make a digit as hard as the share of its look-alikes that are another digit."""
    neighbours = NearestNeighbors(n_neighbors=10).fit(X).kneighbors()[1]
    digit = truth.to_numpy()
    return (digit[neighbours] != digit[:, None]).mean(axis=1)
