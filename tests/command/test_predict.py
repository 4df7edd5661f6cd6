import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from command_helpers import (
    IDS,
    N_ANSWERED,
    TRUTH,
    X,
    contents,
    result,
    waum,
    write,
    write_inputs,
)
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from PIL import Image
from tiny_models import save_image_model, save_text_model

from waum_sklearn import Consensus, read_answers
from waum_sklearn._command._cli import main
from waum_sklearn._command._model import load_model

pytestmark = pytest.mark.usefixtures("inputs", "models")
QUICK = "--aggregation weighted"
RUNS = {
    "table": "--features table.csv --categorical colour --exclude-workers w1",
    "array": f"--features x.npy --task-ids ids.txt {QUICK}",
    "texts": f"--texts texts.csv {QUICK}",
    "none": "--order bad good",
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("runs")):
        write_inputs()
        colour = np.where(TRUTH == "good", "green", "red")
        table = pd.read_csv("features.csv", dtype=str).assign(colour=colour, note=TRUTH)
        table.loc[[3, 55], "y"] = ""
        table.to_csv("table.csv", index=False)
        np.save("x.npy", X)
        write("ids.txt", "\n".join(IDS))
        for name, flags in RUNS.items():
            waum(flags, out=name)
    return folder


@pytest.fixture
def models(fitted, tmp_path):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)


def predict(arguments, out="new"):
    main(["predict", *arguments.split(), "--out", out])
    return result("tasks", out)


def assert_as_in_the_run(predicted, run):
    """The run labelled its unanswered tasks from their features too."""
    predicted = predicted[~predicted["unfamiliar"]].drop(columns="unfamiliar")
    expected = result("tasks", run).query("source == 'model'")[list(predicted)]
    expected = expected[expected.index.isin(predicted.index)]
    assert len(expected) >= 9
    assert_frame_equal(predicted.loc[expected.index], expected, atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        "table --features table.csv",
        "array --features x.npy --task-ids ids.txt",
        "texts --texts texts.csv",
    ],
)
def test_new_tasks_get_what_the_run_gave(arguments, capsys):
    assert_as_in_the_run(predict(arguments), arguments.split()[0])
    output = capsys.readouterr()
    assert "60 from features alone" in output.out
    assert "The run also had the tasks '000'" in output.err


def test_columns_are_matched_by_name_and_filled_as_in_the_run(capsys):
    table = pd.read_csv("table.csv", dtype=str)[N_ANSWERED:].assign(a=1)
    table.iloc[::-1, ::-1].rename(columns=str.upper).to_csv("t.csv", sep=";")
    assert_as_in_the_run(predict("table --features t.csv"), "table")
    assert "Filled 1 empty cells under 'Y'" in capsys.readouterr().err
    recipe = load_model(Path("table")).recipe
    assert recipe["numeric"] == ["x", "y"]
    assert recipe["categories"] == {"colour": ["green", "red"]}


def test_an_empty_column_an_unseen_category_and_other_ids(capsys):
    write("t.csv", "sku,x,y,colour\nn1,2,,blue\nn2,-2,,red")
    tasks = predict("table --features t.csv --task sku")
    assert tasks["label"].to_dict() == {"n1": "good", "n2": "bad"}
    assert "not among the model's 2: 'blue'" in capsys.readouterr().err


def test_a_column_in_other_units_is_pointed_out(capsys):
    table = pd.read_csv("features.csv", dtype={"task": str}).assign(colour="red")
    table.assign(x=table["x"] * 100, y=table["y"] * 1.1).to_csv("t.csv")
    predict("table --features t.csv")
    output = capsys.readouterr()
    assert "Most values under 'x' are outside" in output.err
    assert "model's own estimate" in output.out


def test_excluded_and_unknown_workers_are_pointed_out(capsys):
    write("t.csv", "task,x,y,colour\na,0,0,red\nb,0,0,red\nc,0,0,red")
    write("e.csv", "task,w0,w1,w2,w99\na,good,,good,\nb,,good,,\nc,bad,,,bad")
    tasks = predict("table --features t.csv e.csv --layout wide")
    assert tasks["source"].tolist() == ["crowd", "model", "crowd"]
    notes = capsys.readouterr().err
    assert "excluded workers 'w1'" in notes
    assert "'w99' were not seen" in notes


def test_a_second_file_of_tasks_is_not_dropped_in_silence(capsys):
    predict("texts --texts first.csv --texts texts.csv")
    assert "so first.csv is ignored" in capsys.readouterr().err


def test_predictions_need_no_torch():
    code = (
        "import sys; from waum_sklearn._command._cli import main\n"
        "main('predict none answers.csv --out new'.split())\n"
        "main('predict array --features x.npy --task-ids ids.txt --out 2'.split())\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    answers, tasks = read_answers("answers.csv"), result("tasks", "new")
    expected = Consensus(["bad", "good"]).fit(answers).predict_proba(answers)
    assert_allclose(tasks["proba_good"], expected[:, 1], atol=1e-5)
    assert_allclose(tasks["expected"], expected[:, 1], atol=1e-5)


def test_the_encoder_is_found_again_and_recognised(tmp_path):
    save_text_model(tmp_path / "model")
    waum(f"--texts texts.csv --encoder model {QUICK}")
    Path("elsewhere").mkdir()
    with chdir("elsewhere"):
        assert_as_in_the_run(predict("../out --texts ../texts.csv"), "../out")
    Path("model").rename("moved")
    assert_as_in_the_run(predict("out --texts texts.csv --encoder moved"), "out")

    from transformers import AutoModel

    for weights in (other := AutoModel.from_pretrained("moved")).parameters():
        torch.nn.init.normal_(weights, generator=torch.Generator().manual_seed(1))
    other.save_pretrained("moved")
    with pytest.raises(SystemExit, match="does not give the embeddings"):
        predict("out --texts texts.csv --encoder moved")


def test_new_images(tmp_path):
    for folder in ["images", "empty"]:
        Path(folder).mkdir()
    for task, label in zip(IDS, TRUTH, strict=True):
        Image.new("RGB", (20, 20), "blue" if label == "good" else "red").save(
            f"images/{task}.png"
        )
    save_image_model(tmp_path / "model")
    waum(f"--images images --encoder model --budget 3 {QUICK}")
    assert result("relabel")["image"].str.endswith(".png").all()
    assert_as_in_the_run(predict("out --images images"), "out")
    with pytest.raises(SystemExit, match="empty holds no image"):
        predict("out --images empty")


@pytest.mark.parametrize(
    ("arguments", "file", "message"),
    [
        ("table --features f.csv", "task,x\na,1", "no column 'colour', 'y'"),
        ("table --features f.csv", "task,x,y,colour\na,1,tall,red", "'tall' under 'y'"),
        ("table --texts texts.csv", "", "needs a table of --features, and not --texts"),
        ("texts answers.csv", "", "needs --texts. "),
        ("texts --texts texts.csv --encoder m", "", "learned from TF-IDF"),
        ("array --features wide.npy --task-ids ids.txt", "", r"shape \(3,\)"),
        ("array --features gap.npy --task-ids ids.txt", "", "NaN.* rows '000'"),
        ("none --texts texts.csv", "", "learned from answers alone"),
        ("none", "", "give it exports"),
        ("none answers.csv --question q", "", "Leave out --question"),
        ("texts --texts texts.csv --exclude-workers w1", "", "needs exports"),
        ("none f.csv", "task,worker,label\n1,w0,ugly", "'ugly' are not among"),
        (
            "texts f.csv --texts texts.csv",
            "task,worker,label\nz,w0,bad",
            "not in texts",
        ),
        (". --texts texts.csv", "", "before models were stored: repeat that run"),
        ("answers.csv --texts texts.csv", "", "first argument is the --out"),
    ],
)
def test_a_mistake_in_a_prediction_gives_one_line(arguments, file, message):
    write("f.csv", file)
    np.save("gap.npy", np.r_[[[np.nan, 0]], X[1:]])
    np.save("wide.npy", np.zeros((60, 3)))
    with pytest.raises(SystemExit, match=f"^waum: error: .*{message}.*$"):
        predict(arguments)
    assert not Path("new").exists()


@pytest.mark.parametrize("out", ["none", "texts"])
def test_a_prediction_never_replaces_a_run(out):
    before = contents(out)
    with pytest.raises(SystemExit, match="holds the results of a run"):
        predict("none answers.csv", out=out)
    assert contents(out) == before


def test_inputs_far_from_the_run_are_marked_and_get_the_class_shares(capsys):
    write("t.csv", "task,x,y,colour\nnear,2,0,green\nfar,40,-30,green\nsaid,40,-30,red")
    write("e.csv", "task,worker,label\nsaid,w0,bad\nsaid,w2,bad\nsaid,w3,bad")
    tasks = predict("table e.csv --features t.csv")
    share = result("train", "table")["proba_good"].mean()
    assert tasks["unfamiliar"].tolist() == [False, True, True]
    assert tasks.loc["near", "proba_good"] > 0.85
    assert tasks.loc["far", "proba_good"] == pytest.approx(share, abs=0.02)
    assert tasks.loc["said", "proba_good"] < 0.2
    assert "inputs of 2 tasks are unlike those of the run" in capsys.readouterr().out


def test_texts_of_another_kind_are_marked():
    texts = ["A good film", "The patient had a good response to 5 mg of warfarin"]
    pd.DataFrame({"task": ["film", "patient"], "text": texts}).to_csv("t.csv")
    tasks = predict("texts --texts t.csv")
    assert tasks["unfamiliar"].tolist() == [False, True]
    assert (
        tasks.loc["film", "confidence"] > 0.8 > 0.6 > tasks.loc["patient", "confidence"]
    )
