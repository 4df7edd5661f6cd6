"""What a release stored opens in every later one."""

import copy
import inspect
import json
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from dateutil.tz import tzoffset
from helpers import assert_same_fit, quick, reload_with_names
from numpy.testing import assert_allclose
from own_parts import TwoLayers
from sklearn.base import clone
from stored_samples import FOLDER, asked, crowd, outputs
from torch import nn

from waum_sklearn import CrowdLabels, DawidSkene, html_report
from waum_sklearn._storage import _format
from waum_sklearn.encoders import TextEncoder

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:The features carry no signal"),
    pytest.mark.filterwarnings("ignore:The estimates are of 39 of the 40"),
]
VALUES = [quick(), DawidSkene(), CrowdLabels({0: {0: 0}}, [0]), TextEncoder()]
FITTED = sorted(
    str(path.relative_to(FOLDER).with_suffix(""))
    for path in FOLDER.glob("*/*.pkl")
    if path.stem not in ("labels", "asked", "unfitted", "ordered")
)


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(
    params=[lambda value: value, reloaded], ids=["as it is", "stored again"]
)
def load(request):
    def load(sample):
        if sample == "1/image_encoder":
            pytest.importorskip("kernels")  # the sample names it
        try:
            return request.param(pickle.loads((FOLDER / f"{sample}.pkl").read_bytes()))
        except AttributeError as error:
            if sample.startswith("1") and "module 'transformers." in str(error):
                pytest.skip("format 1 needs the transformers that wrote the encoder")
            raise

    return load


@pytest.fixture(params=sorted(path.name for path in FOLDER.iterdir()))
def version(request):
    return request.param


def expected_of(sample):
    if (path := FOLDER / f"{sample}.json").exists():
        return json.loads(path.read_text())
    return json.loads(path.with_name("expected.json").read_text())[path.stem]


@pytest.mark.parametrize("sample", FITTED)
def test_sample_gives_what_it_gave(load, sample, tmp_path):
    actual = outputs(load(sample), *crowd(), tmp_path)
    expected = expected_of(sample)
    if sample[0] in "12" and sample[2:] in ("consensus", "posterior", "classifier"):
        # Today's label model weighs new answers, with workers that it fits again.
        before = np.array(expected.pop("answers"))
        assert np.mean(actual["answers"].argmax(axis=1) == before.argmax(axis=1)) >= 0.9
        assert_allclose(actual.get("matrix", 0), expected.pop("matrix", 0), atol=0.2)
    for name, values in expected.items():
        is_float32 = "encoder" in sample or "own_module" in sample
        assert_allclose(
            actual[name], values, atol=1e-5 if is_float32 else 1e-9, err_msg=name
        )


def test_stored_crowd_labels(load, version):
    y, expected = load(f"{version}/labels"), crowd()[1]
    assert y.tasks.tolist() == expected.tasks.tolist()
    assert y.to_frame().to_dict("list") == expected.to_frame().to_dict("list")
    assert y[1:].gold.to_dict() == {"t1": "dog"}


def test_a_stored_posterior_keeps_the_order_of_its_categorical(load):
    est = load("2/ordered")
    assert est.consensus.order == "auto"
    assert "expected" in est.with_alpha(0.1, crowd()[0]).task_report()


def test_stored_questions(load):
    y, expected = load("3/asked"), asked(crowd()[1])
    assert y.to_frame().to_dict("list") == expected.to_frame().to_dict("list")
    assert y.gold.to_dict() == {("t1", "pet"): "dog"}


@pytest.mark.parametrize("name", ["weighted", "posterior", "own_module"])
def test_stored_estimator_goes_on_working(load, version, name):
    est, (X, y) = load(f"{version}/{name}"), crowd()
    assert len(est.net_.history) == 6
    assert_allclose(est.net_.predict_proba(X), est.predict_proba(X))
    assert "39 tasks" in html_report(est)
    assert est.with_alpha(0.1, X).pruned_.sum() == 4
    assert np.mean(clone(est).fit(X, y).labels_ == est.labels_) > 0.9


def test_stored_module_and_callback_of_the_user(load, version):
    net = load(f"{version}/own_module").net_
    assert (net.module, net.module__hidden) == (TwoLayers, 4)
    assert dict(net.callbacks_)["count"].n_epochs_ == 6


def test_stored_unfitted_estimator(load, version):
    est = load(f"{version}/unfitted").fit(*crowd())
    assert (est.pruned_.sum(), est.dawid_skene_.smoothing) == (4, 2)


def names_in(value):
    _, names = reload_with_names(value)
    return {name for name in names if not name.startswith(("numpy.", "builtins."))}


@pytest.mark.parametrize("aggregation", ["weighted", "posterior"])
def test_pickle_names_only_public_classes_and_parameters(named, aggregation):
    est = quick(aggregation=aggregation, lr=0.1).fit(*named)
    assert names_in(est) - {"waum_sklearn.Consensus"} == {
        "waum_sklearn.WAUMAggregator",
        "waum_sklearn.DawidSkene",
        "torch.nn.modules.loss.CrossEntropyLoss",
    }


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("value", VALUES, ids=type)
def test_public_class_shows_its_source_and_hides_its_module(value, protocol):
    cls = type(value)
    assert f"class {cls.__name__}" in inspect.getsource(cls)
    stored = pickle.dumps(value, protocol)
    assert b"waum_sklearn._" not in stored
    for twin in (pickle.loads(stored), copy.copy(value), copy.deepcopy(value)):
        assert (type(twin), vars(twin).keys()) == (cls, vars(value).keys())


def test_old_pickle_opens_in_a_new_process():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).n_features_in_)"
    stored = (FOLDER / "1/posterior.pkl").read_bytes()
    run = subprocess.run(
        [sys.executable, "-c", code], input=stored, capture_output=True
    )
    assert run.stdout.strip() == b"2", run.stderr


@pytest.mark.parametrize(
    "tasks",
    [
        pd.Index(["b", "a"], name="id"),
        pd.Index([2, "a"]),
        pd.Index([2, 1], dtype="Int64"),
        pd.Index(["b", "a"], dtype="string"),
        pd.RangeIndex(8, 2, -3),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["file", "line"]),
        pd.Index([("a", 1), ("a", 2)], tupleize_cols=False),
        pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"),
        pd.date_range("2024-01-01", periods=2, tz=tzoffset("office", 3600)),
        pd.period_range("2024-01", periods=2, freq="M"),
    ],
    ids=str,
)
def test_ids_keep_their_type(tasks):
    y = CrowdLabels((tasks.to_flat_index(), ["w", "w"], [0, 1]), tasks)
    stored = reloaded(y).tasks
    assert (type(stored), stored.dtype, stored.names) == (
        type(tasks),
        tasks.dtype,
        tasks.names,
    )
    assert stored.equals(tasks)


def test_parameter_that_a_state_lacks_gets_its_default():
    state = DawidSkene(max_iter=7).__getstate__()
    del state["smoothing"]
    (model := object.__new__(DawidSkene)).__setstate__(state)
    assert model.get_params() == DawidSkene(max_iter=7).get_params()


def test_loading_leaves_the_random_state_alone(numbered):
    stored, before = pickle.dumps(quick().fit(*numbered)), torch.get_rng_state()
    pickle.loads(stored)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("value", VALUES, ids=type)
def test_later_format_is_refused(value, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_format, "FORMAT_VERSION", 99)
        patch.setattr(_format, "__version__", "7.1")
        stored = pickle.dumps(value)
    with pytest.raises(ValueError, match="stored in format 99.*Upgrade it to 7.1"):
        pickle.loads(stored)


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
