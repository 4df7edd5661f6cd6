"""What a release stored opens in every later one."""

import json
import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from helpers import assert_same_fit, quick
from numpy.testing import assert_allclose
from sklearn.base import clone
from torch import nn

from waum_sklearn import CrowdLabels, DawidSkene, _storage

PICKLES = Path(__file__).parent / "pickles"
VERSIONS = range(1, _storage.FORMAT_VERSION + 1)


def load(version, name):
    return pickle.loads((PICKLES / str(version) / f"{name}.pkl").read_bytes())


def expected_of(version):
    return json.loads((PICKLES / str(version) / "expected.json").read_text())


@pytest.mark.parametrize("version", VERSIONS)
def test_stored_crowd_labels(version):
    y, expected = load(version, "labels"), expected_of(version)
    assert y.tasks.tolist() == expected["tasks"]
    assert y.to_frame().to_dict("list") == expected["answers"]
    assert y[1:].gold.to_dict() == {"t1": "dog"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore:The features carry no signal")  # in the refits
@pytest.mark.parametrize("aggregation", ["weighted", "posterior"])
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_estimator(version, aggregation):
    est, y = load(version, aggregation), load(version, "labels")
    X, expected = np.array(expected_of(version)["X"]), expected_of(version)[aggregation]
    actual = {
        "features": est.predict_proba(X),
        "answers": est.predict_proba(X, answers=y),
        "dawid_skene": est.dawid_skene_.predict_proba(y),
        "confidence": est.task_report()["confidence"],
        "accuracy": est.worker_report()["estimated_accuracy"],
        "aum": est.answer_report()["aum"],
    }
    for name in expected:
        assert_allclose(actual[name], expected[name], atol=1e-9, err_msg=name)
    assert est.with_alpha(0.1, X).pruned_.sum() == 4
    assert np.mean(clone(est).fit(X, y).labels_ == est.labels_) > 0.9


@pytest.mark.parametrize(
    "value", [quick(), DawidSkene(), CrowdLabels({0: {0: 0}}, [0])], ids=type
)
def test_later_format_is_refused(value, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_storage, "FORMAT_VERSION", 99)
        stored = pickle.dumps(value)
    with pytest.raises(ValueError, match="stored in format 99.*Upgrade"):
        pickle.loads(stored)


@pytest.mark.filterwarnings("ignore:The features carry no signal")
@pytest.mark.parametrize("aggregation", ["weighted", "posterior"])
def test_pickle_holds_no_features(numbered, aggregation):
    X, answers = numbered
    X = np.repeat(X, 1_000, axis=1)
    est = quick(aggregation=aggregation, max_epochs=1).set_params(module__hidden=1)
    stored = pickle.dumps(est.fit(X, answers))
    assert len(stored) < X.nbytes / 2
    assert X[0, :4].tobytes() not in stored
    assert X[0, :4].astype("float32").tobytes() not in stored


@pytest.mark.parametrize("library", [pickle, cloudpickle])
def test_clone_after_a_round_trip_fits_again(numbered, library):
    class Local(nn.Linear):
        pass

    est = quick(Local(4, 3) if library is cloudpickle else None).fit(*numbered)
    assert_same_fit(clone(library.loads(library.dumps(est))).fit(*numbered), est)
