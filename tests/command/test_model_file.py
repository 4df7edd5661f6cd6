"""The model predicts as the fit does, holds nothing private, and runs no code."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_helpers import IDS, TRUTH, X, result, waum, write
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from waum_sklearn import Consensus, CrowdLabels, WAUMAggregator, read_answers
from waum_sklearn._command._cli import main
from waum_sklearn._command._model import Labeller, Model, load_model
from waum_sklearn._data._crowd_labels import to_answers
from waum_sklearn._storage import _format
from waum_sklearn._storage._archive import MODEL_FILES, write_archive
from waum_sklearn.datasets import make_crowd

pytestmark = pytest.mark.usefixtures("inputs")
MODEL, PICKLED_MODEL = MODEL_FILES
WIDER = np.c_[X, np.ones(len(X))]


def stored_and_loaded(estimator):
    model = Model([Labeller.of(estimator, None)], {}, "task", [], [""])
    write_archive(Path(MODEL), model)
    return load_model(Path()).labellers[0]


def crowds():
    """Give answers with gold, and later ones with an unknown worker and other gold."""
    answers, truth = read_answers("answers.csv"), pd.Series(TRUTH, IDS)
    later = answers.replace({"worker": {"w0": "new"}})[::2]
    return CrowdLabels(answers, IDS, truth[:20]), CrowdLabels(later, IDS, truth[-2:])


@pytest.mark.filterwarnings("ignore:The workers 'new' were not seen")
@pytest.mark.parametrize(
    ("features", "params"),
    [
        (WIDER, {"aggregation": "weighted"}),
        (WIDER, {"aggregation": "posterior"}),
        (WIDER, {"aggregation": "distribution"}),
        (sparse.csr_array(WIDER), {"aggregation": "weighted"}),
        (
            sparse.csr_array(WIDER),
            {"aggregation": "posterior", "feature_model": LogisticRegression(C=0.1)},
        ),
        (
            sparse.csr_array(WIDER),
            {"classes": ["bad", "fair", "good"], "feature_model": LogisticRegression()},
        ),
    ],
)
def test_the_file_predicts_as_the_estimator(features, params):
    y, later = crowds()
    estimator = WAUMAggregator(max_epochs=20, random_state=0, **params).fit(features, y)
    labeller = stored_and_loaded(estimator)
    for given, encoded in [(None, None), (later, to_answers(later))]:
        expected = estimator.predict_proba(features, answers=given)
        assert_allclose(
            labeller.label(pd.Index(IDS), features, None, encoded)[1],
            expected,
            atol=1e-5,
        )


@pytest.mark.filterwarnings("ignore:The workers 'new' were not seen")
@pytest.mark.parametrize("order", [None, ["bad", "good"]])
def test_the_file_aggregates_as_consensus(order):
    y, later = crowds()
    estimator = Consensus(order, groups={"w1": "a", "new": "a"}).fit(y)
    _, probas, _ = stored_and_loaded(estimator).label(
        later.tasks, None, None, to_answers(later)
    )
    assert_allclose(probas, estimator.predict_proba(later))


@pytest.mark.parametrize("flags", ["", "--aggregation weighted"])
def test_the_file_holds_no_answer_no_task_and_no_word(flags):
    answers = pd.read_csv("answers.csv", dtype=str)
    answers.assign(task="order-" + answers["task"]).to_csv("answers.csv", index=False)
    texts = [
        f"A {word} screenplay" for word in np.where(TRUTH == "bad", "dull", "fine")
    ]
    texts[0] += " 4000123412341234"
    tasks = pd.DataFrame({"task": [f"order-{id}" for id in IDS], "text": texts})
    tasks[:53].to_csv("texts.csv", index=False)
    waum(f"--texts texts.csv {flags}")
    with np.load(f"out/{MODEL}") as archive:
        arrays = list(archive.values())
    content = b"".join(array.tobytes() for array in arrays)
    for private in ["order-", "dull", "screenplay", "4000123412341234"]:
        assert private.encode() not in content
    sizes = {size for array in arrays for size in array.shape}
    assert not sizes & {49, 50, 53, len(answers)}
    # "a", "dull", "fine", "screenplay" and their pairs: not even the number's hash.
    assert len(load_model(Path("out")).recipe["hashes"]) == 8


def test_the_file_of_many_classes_holds_nothing_per_task():
    truth = np.arange(3_001) % 400
    make_crowd(truth, n_workers=50, random_state=0).to_csv("answers.csv", index=False)
    waum()
    with np.load(f"out/{MODEL}") as archive:
        assert not {3_001, 3_002} & {n for a in archive.values() for n in a.shape}
    assert Path("out", MODEL).stat().st_size < 10**6


class Touch:
    def __reduce__(self):
        return open, ("touched", "w")


def test_a_model_cannot_run_code():
    Path(PICKLED_MODEL).write_bytes(pickle.dumps({"format": 1, "estimator": Touch()}))
    with pytest.raises(ValueError, match="names _?io.open, which no model does"):
        load_model(Path(PICKLED_MODEL))
    np.savez(MODEL, np.array([Touch()]))
    with pytest.raises(ValueError, match="cannot be loaded"):
        load_model(Path(MODEL))
    assert not Path("touched").exists()


def test_a_damaged_or_later_model_is_refused(monkeypatch):
    waum()
    whole = (path := Path("out", MODEL)).read_bytes()
    for content in [b"", whole[:-30], whole[:200] + bytes(20) + whole[220:]]:
        path.write_bytes(content)
        with pytest.raises(SystemExit, match="damaged.*repeat the run"):
            main(["predict", "out", "answers.csv", "--out", "new"])
    path.write_bytes(whole)
    monkeypatch.setattr(_format, "FORMAT_VERSION", 1)
    with pytest.raises(SystemExit, match="reads formats up to 1. Upgrade it to 0.2"):
        main(["predict", "out", "answers.csv", "--out", "new"])


def test_a_pickled_model_with_groups_opens(monkeypatch):
    # As format 2 named the class.
    monkeypatch.setattr(_format, "_PUBLIC_PATHS", {})
    monkeypatch.setattr(Consensus, "__module__", "waum_sklearn")
    groups = pd.Series({"w1": "a", "w2": "a"})
    estimator = Consensus(groups=groups).fit(answers := read_answers("answers.csv"))
    fields = {"recipe": {"kind": "none"}, "task_column": "task", "excluded_workers": []}
    stored = {"format": 1, "estimator": estimator, **fields}
    Path(PICKLED_MODEL).write_bytes(pickle.dumps(stored, protocol=5))
    main(["predict", PICKLED_MODEL, "answers.csv", "--out", "new"])
    expected = estimator.predict_proba(answers)[:, 1]
    assert_allclose(result("tasks", "new")["proba_good"], expected, atol=1e-5)


def test_many_classes_give_the_likeliest_few():
    rows = [f"{t},{w},é{t + (w == 2)}" for t in range(150) for w in range(3)]
    write("many.csv", "\n".join(["task,worker,label", *rows]))
    tasks = waum(answers="many.csv")
    assert Path("out/tasks.csv").read_bytes().startswith(b"\xef\xbb\xbftask,")
    likeliest = [f"top{n}_{what}" for n in range(1, 6) for what in ["class", "proba"]]
    assert list(result("train")) == ["label", *likeliest]
    assert tasks["top1_class"].tolist() == [f"é{t}" for t in range(150)]
    assert tasks["top1_proba"].equals(tasks["confidence"])
    assert (np.diff(tasks[likeliest[1::2]]) <= 0).all()
