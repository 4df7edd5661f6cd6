"""The folders that a release wrote serve every later one."""

import shutil

import pandas as pd
import pytest
from command_helpers import result, waum
from pandas.testing import assert_frame_equal
from stored_samples import COMMANDS, FOLDER

from waum_sklearn._command._cli import main


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


@pytest.mark.parametrize(
    ("stored", "name"),
    [(p.parent, p.name) for p in sorted(FOLDER.glob("*/command/*")) if p.is_dir()],
    indirect=["stored"],
    ids=lambda value: value if isinstance(value, str) else value.parent.name,
)
def test_a_stored_model_predicts_as_it_did(stored, name):
    main(f"predict {name} {COMMANDS[name][1]} --out new".split())
    expected = pd.read_csv(f"{name}-predicted.csv", index_col="task")
    tasks = result("tasks", "new")[list(expected)]
    # Today's label model weighs answers, so only its labels need be alike.
    is_answered = tasks["n_answers"] > 0
    assert_frame_equal(tasks[~is_answered], expected[~is_answered], atol=1e-4)
    assert (tasks["label"] == expected["label"]).mean() >= 0.9


@pytest.mark.parametrize("stored", sorted(FOLDER.glob("*/command")), indirect=True)
def test_a_run_follows_stored_results(stored, capsys):
    earlier = result("tasks", "table")["label"]
    gold = earlier[:3].map({"cat": "dog", "dog": "cat"})
    gold.to_csv("gold.csv")
    waum("--gold gold.csv", out="table")
    changes = result("changes", "table")
    assert changes["previous_label"][gold.index].equals(earlier[:3])
    assert "They are now in" not in capsys.readouterr().err
