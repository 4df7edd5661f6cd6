import os
import re
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from waum_sklearn import Consensus

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_without_a_warning(page, recwarn, request):
    code = "\n".join(EXAMPLES[page])
    if "fetch_crowd" in code:
        request.getfixturevalue("served_crowds")
    try:
        exec(compile(code, page, "exec"), {})
    except OSError:
        if os.environ.get("CI") or "from_pretrained" not in code:
            raise
        pytest.skip("the pretrained model cannot be downloaded")
    assert [w.message for w in recwarn if issubclass(w.category, UserWarning)] == []


def defined_in(page, name):
    """Give a function of the manual, whose cluster listens on this machine alone."""
    blocks = [code for code in EXAMPLES[page] if f"def {name}(" in code]
    exec("".join(blocks), names := {})
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    names["Client"] = partial(Client, **local)
    return names[name]


def test_label_files(numbered, tmp_path):
    answers = numbered[1]
    answers.to_parquet(tmp_path / "answers.parquet")
    label_files = defined_in("dask.md", "label_files")
    workers = label_files(tmp_path / "answers.parquet", tmp_path / "labels")
    model = Consensus().fit(answers)
    assert pd.read_parquet(tmp_path / "labels")["label"].tolist() == [*model.labels_]
    assert_allclose(workers["accuracy_low"], model.worker_report()["accuracy_low"])


def test_start_cluster(monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # of earlier clusters
    with defined_in("dask.md", "start_cluster")() as client:
        [threshold] = client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_").values()
    assert threshold == str(2**26)


def test_fit_on_cluster(numbered):
    # test_scale.py searches over networks, for which each worker has to import torch.
    X, y = numbered[0], Consensus().fit_predict(numbered[1])
    search = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, cv=2)
    expected = clone(search).fit(X, y).cv_results_["mean_test_score"]
    fitted = defined_in("dask.md", "fit_on_cluster")(search, X, y)
    assert_allclose(fitted.cv_results_["mean_test_score"], expected)
