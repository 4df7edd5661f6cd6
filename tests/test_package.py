import subprocess
import sys
from pathlib import Path

import waum_sklearn


def test_every_public_name_is_listed_and_loads():
    for name in waum_sklearn.__all__:
        assert name in dir(waum_sklearn)
        assert getattr(waum_sklearn, name).__name__.endswith(name)
    assert not hasattr(waum_sklearn, "absent")


def test_work_without_features_never_imports_torch(tmp_path):
    code = """
import pickle, sys
from waum_sklearn import DawidSkene, html_report, metrics, plotting
from waum_sklearn._command._cli import main
from waum_sklearn.datasets import make_crowd

answers = make_crowd([0, 1] * 20, random_state=0)
model = pickle.loads(pickle.dumps(DawidSkene().fit(answers)))
html_report(model)
metrics.label_accuracy(model, {0: 0, 1: 1})
plotting.WorkerConfusionDisplay.from_estimator(model, "w01")
answers.to_csv("answers.csv", index=False)
main(["run", "answers.csv", "--out", "results"])
assert "torch" not in sys.modules
assert "dask" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_every_benchmark_finds_what_it_imports():
    folder = Path(__file__).parents[1] / "benchmarks"
    names = ", ".join(path.stem for path in folder.glob("*.py"))
    subprocess.run([sys.executable, "-c", f"import {names}"], cwd=folder, check=True)
