"""Play four weeks of the weekly loop, through the command's own files.

A quarter of a real set's tasks arrives each week, with their first answers. The others
are withheld, and fill relabel.csv. The reviewer is simulated: it takes the queues of
review.html in order, and gives each task's `truth`. It needs the embed extra.
"""

import argparse
import json
import re
import shutil
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import numpy as np
import pandas as pd
from common import MINILM, show

from waum_sklearn import CrowdLabels

N_WEEKS = 4
N_AUDITED = 40  # in the first week, and later as many as keep the sample random
N_CHECKED = 25
FIRST_ANSWERS = {"labelme": 1, "sentiment": 2}  # per task
BUDGET = 0.5  # answers per new task


def waum(arguments):
    """Run a command line without its notes, and give its summary."""
    with redirect_stderr(StringIO()):
        return common.waum(*arguments.split())


def read(path):
    return pd.read_csv(path, dtype={"task": str}, index_col="task")


def write_data(folder, tasks, name):
    """Write the texts or images of some tasks, and give the flag that names them."""
    if "text" in tasks:
        tasks["text"].to_csv(f"{name}.csv")
        return f"--texts {name}.csv"
    Path(name).mkdir()
    for task in tasks.index:
        shutil.copy(folder / "images" / task, name)
    return f"--images {name}"


def fill(withheld, wanted):
    """Split off up to `wanted` answers for each task, by task."""
    turn = withheld.groupby("task").cumcount()
    is_given = turn < withheld["task"].map(wanted).fillna(0)
    return withheld[is_given], withheld[~is_given]


def review(truth, week):
    """Decide the first tasks of each queue, and save them as a download would."""
    page = Path("results/review.html").read_text("utf-8")
    queues = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page)[1])
    n_audited = queues["audit"].get("nPassed") or N_AUDITED
    for queue, n_tasks in [("check", N_CHECKED), ("audit", n_audited)]:
        tasks = [task["name"] for task in queues[queue]["tasks"][:n_tasks]]
        truth[tasks].rename("label").to_csv(f"{queue}{week}.csv")
    return f" --gold check{week}.csv --audit audit{week}.csv"


def accuracy(folder, truth):
    labels = read(f"{folder}/tasks.csv")["label"]
    return 100 * (labels == truth[labels.index]).mean()


def play(folder, seed):
    tasks = read(folder / "tasks.csv").query("split == 'train'")
    tasks = tasks.sample(frac=1, random_state=seed)
    withheld = pd.read_csv(folder / "answers.csv", dtype=str)
    withheld = withheld.sample(frac=1, random_state=seed)
    truth, exports = tasks["truth"], {}
    settings = f"--seed {seed}" + f" --encoder {MINILM}" * ("text" in tasks)
    ends = np.linspace(0, len(tasks), N_WEEKS + 1, dtype=int)
    for week in range(1, N_WEEKS + 1):
        new, so_far = tasks[ends[week - 1] : ends[week]], tasks[: ends[week]]
        wanted, predicted = pd.Series(FIRST_ANSWERS[folder.name], new.index), np.nan
        if week > 1:
            waum(f"predict results {write_data(folder, new, f'new{week}')} --out new")
            predicted = accuracy("new", truth)
            wanted = pd.concat([wanted, read("results/relabel.csv")["n_more_answers"]])
        export, withheld = fill(withheld, wanted)
        export.to_csv(f"week{week}.csv", index=False)
        exports[f"week{week}.csv"] = export

        run = f"run {' '.join(exports)} {write_data(folder, so_far, f'all{week}')}"
        run += f" --budget {BUDGET * len(new):.0f} --out results"
        before = waum(f"{run} {settings}")
        settings += review(truth, week)
        summary = waum(f"{run} {settings}")

        said = r"audit of ([\d,]+) .* is (.*)% \(90% interval (.*)% to (.*)%\)"
        n_audited, *estimate = re.search(said, summary).groups()
        n_audited = int(n_audited.replace(",", ""))
        n_known = (read("results/tasks.csv")["source"] == "gold").sum()
        y = CrowdLabels(pd.concat(exports.values()), so_far.index)
        yield {
            "week": week,
            "tasks": len(so_far),
            "answers": y.n_answers.sum(),
            "gold": n_known - n_audited,
            "audited": n_audited,
            "vote": 100 * np.mean(np.asarray(y) == so_far["truth"]),
            "true accuracy": accuracy("results", truth),
            **dict(zip(["audit", "low", "high"], map(float, estimate), strict=True)),
            "predicted": predicted,
            "warned of gaps": "says nothing about" in before,
            "gaps left": "says nothing about" in summary,
        }


def compare():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in FIRST_ANSWERS:
        folder = arguments.data.resolve() / name
        with TemporaryDirectory() as scratch, chdir(scratch):
            weeks = pd.DataFrame(play(folder, arguments.seed)).set_index("week")
        show(
            f"{name}: accuracy in %, with the audit's 90% interval. 'predicted' is "
            "that of waum predict on the week's new tasks, before any answer.",
            weeks,
            digits=1,
        )


if __name__ == "__main__":
    compare()
