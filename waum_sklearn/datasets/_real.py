"""Public sets of real answers. `sources.json` says where each is, and who made it."""

import json
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.error import URLError

import pandas as pd
from sklearn.datasets import fetch_file, get_data_home
from sklearn.utils import Bunch

from .._data._table import COLUMNS
from .._utils._parameters import one_of

_SOURCES = json.loads((resources.files(__package__) / "sources.json").read_bytes())


def fetch_crowd(name: str, *, data_home: str | PathLike[str] | None = None) -> Bunch:
    """Load a public set of real answers, and download it if need be.

    The files come from other people's repositories, at a fixed commit, and are checked
    against their SHA-256. Cite the authors whom `DESCR` names. Several sets state no
    licence.

    ================  ======  =======  =======  ==============================
    name              tasks   workers  answers  classes
    ================  ======  =======  =======  ==============================
    "bluebirds"       108     39       4,212    2
    "dog"             807     109      8,070    4
    "music"           700     44       2,945    10, with features
    "rte"             800     164      8,000    2
    "sentiment"       4,999   203      27,746   2
    "summeval_llm"    1,600   6        38,400   5, ordered, for four questions
    "trec"            19,033  762      88,385   2
    "tweets"          1,000   85       20,000   2
    "weather_amt"     300     110      6,030    5
    "web"             2,665   177      15,567   5, ordered
    "zencrowd_us"     2,040   74       11,271   2
    ================  ======  =======  =======  ==============================

    Parameters
    ----------
    name : str
        A name from the table.
    data_home : str or path-like, default=None
        The files are kept in ``waum/<name>`` under this folder. None is
        scikit-learn's, ``~/scikit_learn_data`` or else ``$SCIKIT_LEARN_DATA``.

    Returns
    -------
    Bunch
        answers : DataFrame
            The columns `task`, `worker` and `label`, and `question` if there are
            several. Most sources give their classes as numbers.
        truth : Series
            The true labels that are known, by task, or by task and question.
        DESCR : str
            What was asked, who answered, and where the files are from.
        X, X_test, y_test : DataFrame, DataFrame and Series
            For "music": the features of the answered tasks, in the order of `truth`,
            and those of 300 other tasks with their true labels.
        truth_votes : DataFrame
            For "summeval_llm": the answers of the people who made the truth.
    """
    one_of(*_SOURCES).check(name=name)
    source, folder = _SOURCES[name], Path(get_data_home(data_home), "waum", name)
    folder.mkdir(parents=True, exist_ok=True)
    for file, sha256 in source["sha256"].items():
        url = f"{source['folder']}/{file}"
        try:
            fetch_file(url, folder, file, sha256)
        except URLError as error:
            error.add_note(f"To work offline, save {url} in {folder}.")
            raise

    read = {"music": _read_music, "summeval_llm": _read_summeval}.get(name, _read_codes)
    crowd = Bunch(**read(folder))
    if name == "zencrowd_us":  # its source lists 919 answers twice
        crowd.answers = crowd.answers.drop_duplicates(ignore_index=True)
    crowd.DESCR = (
        f"{name}\n\n{source['about']}\n\nLabelled by {source['labelled_by']}.\n\n"
        f"The files are from {source['folder']}, whose terms apply."
    )
    return crowd


def _read_codes(folder: Path) -> dict[str, Any]:
    answers = pd.read_csv(folder / "label.csv").rename(columns={"item": "task"})
    truth = pd.read_csv(folder / "truth.csv", index_col="item")["truth"]
    return {"answers": answers, "truth": truth.rename_axis("task").sort_index()}


def _read_music(folder: Path) -> dict[str, Any]:
    columns = ["Input.song", "WorkerID", "Answer.pred_label"]
    answers = pd.read_csv(folder / "mturk_answers.csv")[columns]
    answers.columns = COLUMNS
    # The source has the workers' real ids, which should not spread through reports.
    answers["worker"] = [f"w{number}" for number in pd.factorize(answers["worker"])[0]]
    X, X_test = (
        pd.read_csv(folder / f"music_genre_{part}.csv", index_col="id")
        for part in ("gold", "test")
    )
    X.index.name = X_test.index.name = "task"
    truth, y_test = X.pop("class").rename("truth"), X_test.pop("class").rename("truth")
    return {
        "answers": answers,
        "truth": truth,
        "X": X,
        "X_test": X_test,
        "y_test": y_test,
    }


def _read_summeval(folder: Path) -> dict[str, Any]:
    def read(path: Path) -> pd.DataFrame:
        rows = [
            (*item.rsplit("__", 1), worker, label)
            for worker, labels in json.loads(path.read_bytes()).items()
            for item, label in labels.items()
        ]
        return pd.DataFrame(rows, columns=["task", "question", "worker", "label"])

    answers = read(folder / "llm_annotations.json")
    votes = read(folder / "human_annotations.json")
    truth = votes.groupby(["task", "question"])["label"].median().astype(int)
    return {"answers": answers, "truth": truth.rename("truth"), "truth_votes": votes}
