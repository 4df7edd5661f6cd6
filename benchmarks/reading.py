"""Time and memory of read_answers: a million answers in each layout, and odd files.

python benchmarks/reading.py [NAME...]
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import show

N_TASKS, N_WORKERS, PER_TASK = 200_000, 100, 5

# In a process of its own, whose peak memory owes nothing to the other files.
READ = """
import json, re, sys, time, warnings
import pandas as pd
from pathlib import Path
from waum_sklearn import read_answers

warnings.simplefilter("ignore")
start = time.process_time()
try:
    n_answers = len(read_answers(sys.argv[1], **json.loads(sys.argv[2])))
except ValueError:
    n_answers = "refused"
seconds = time.process_time() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
result = {"answers": n_answers, "CPU s": seconds, "peak GB": peak / 1e6}
if sys.argv[1].endswith(("long.csv", "quoted.csv")):
    start = time.process_time()
    pd.read_csv(sys.argv[1], dtype=str)
    result["x read_csv"] = seconds / (time.process_time() - start)
print(json.dumps(result))
"""


def crowd():
    rng = np.random.default_rng(0)
    first = rng.integers(N_WORKERS, size=(N_TASKS, 1))
    workers = (first + np.arange(PER_TASK)).ravel() % N_WORKERS
    return pd.DataFrame(
        {
            "task": [f"task{n}" for n in range(N_TASKS) for _ in range(PER_TASK)],
            "worker": [f"worker{n}" for n in workers],
            "label": rng.choice(["ash", "elm", "oak"], len(workers)),
        }
    )


def files(answers):
    """Give, by name, what writes each file and the arguments that read it."""
    tasks = answers["task"][::PER_TASK].to_numpy()
    workers, labels = (
        answers[role].to_numpy().reshape(-1, PER_TASK) for role in ("worker", "label")
    )

    def wide():
        return answers.pivot(index="task", columns="worker", values="label")

    def survey():
        number = np.arange(len(answers))
        grid = answers.assign(worker=number // 1000, task=number % 1000)
        return grid.pivot(index="worker", columns="task", values="label").add_prefix(
            "q"
        )

    def with_texts():
        return answers.assign(text="A text, about " + answers["task"])

    def ticks():
        boxes = pd.get_dummies(answers["label"], dtype=int)
        return answers[["task", "worker"]].join(boxes).set_index("task")

    def items():
        shown = answers["task"].to_numpy().reshape(PER_TASK, -1).T
        inputs = pd.DataFrame(shown).add_prefix("Input.item")
        table = inputs.join(pd.DataFrame(labels).add_prefix("Answer.item"))
        return table.set_index(pd.Index(workers.ravel()[:N_TASKS], name="WorkerId"))

    def lists():
        cells = {"workers": workers.tolist(), "labels": labels.tolist()}
        return pd.DataFrame({"task": tasks, **cells})

    def as_json(make_record):
        rows = zip(tasks, workers, labels, strict=True)
        return lambda path: path.write_text(json.dumps([make_record(*r) for r in rows]))

    def record(task, names, given):
        pairs = zip(names, given, strict=True)
        return {"id": task, "answers": [{"worker": w, "label": a} for w, a in pairs]}

    def label_studio(task, names, given):
        part = {"from_name": "tree", "type": "choices"}
        annotations = [
            {"id": 1, "completed_by": w, "result": [part | {"value": {"choices": [a]}}]}
            for w, a in zip(names, given, strict=True)
        ]
        return {"id": task, "data": {"text": task}, "annotations": annotations}

    def lines(table):
        return lambda path: table().to_json(path, orient="records", lines=True)

    def text(make):
        return lambda path: path.write_text(make())

    few = answers[:36].to_csv(index=False).splitlines()
    own_keys = (
        {"task": n // 3, "worker": n % 3, "label": n % 2, f"k{n}": 1}
        for n in range(10_000)
    )
    long_label = answers[:60_000].copy()
    long_label.loc[0, "label"] = "x" * 20_000
    nested = {"layout": "nested"}
    return {
        "long.csv": (answers.set_index("task").to_csv, {}),
        "quoted.csv": (lambda path: with_texts().to_csv(path, index=False), {}),
        "long.parquet": (answers.to_parquet, {}),
        "long.jsonl": (lines(lambda: answers), {}),
        "long.json": (lambda path: answers.to_json(path, orient="records"), {}),
        "ticks.csv": (lambda p: ticks().to_csv(p), {"label": ["ash", "elm", "oak"]}),
        "items.csv": (lambda p: items().to_csv(p), {"task": "item*", "label": "item*"}),
        "wide.csv": (lambda path: wide().to_csv(path), {"layout": "wide"}),
        "wide.parquet": (lambda path: wide().to_parquet(path), {"layout": "wide"}),
        "survey.csv": (lambda path: survey().to_csv(path), {"layout": "survey"}),
        "counts.csv": (
            lambda path: answers.value_counts(["task", "label"]).unstack().to_csv(path),
            {"layout": "counts"},
        ),
        "lists.csv": (lambda path: lists().to_csv(path, index=False), nested),
        "lists.jsonl": (lines(lists), nested),
        "lists.parquet": (lambda path: lists().to_parquet(path), nested),
        "records.json": (as_json(record), nested),
        "label-studio.json": (as_json(label_studio), {}),
        "deep.json": (text(lambda: "[" * 5_000 + "]" * 5_000), {}),
        "own-keys.jsonl": (text(lambda: "\n".join(map(json.dumps, own_keys))), {}),
        "long-label.csv": (long_label.set_index("task").to_csv, {}),
        "empty-columns.csv": (
            text(lambda: "".join(line + "," * 50_000 + "\n" for line in few)),
            {},
        ),
    }


def main(names):
    results = {}
    with TemporaryDirectory() as folder:
        for name, (write, arguments) in files(crowd()).items():
            if names and name not in names:
                continue
            write(path := Path(folder, name))
            command = [sys.executable, "-c", READ, path, json.dumps(arguments)]
            output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
            results[name] = {"MB": path.stat().st_size / 1e6, **json.loads(output)}
            path.unlink()
    show("read_answers", pd.DataFrame.from_dict(results, orient="index"))


if __name__ == "__main__":
    main(sys.argv[1:])
