"""skorch's callbacks work, or are refused where they would mislead."""

import pickle
import threading
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from helpers import assert_same_fit, quick
from numpy.testing import assert_allclose, assert_array_equal
from skorch import callbacks as cb
from skorch.dataset import ValidSplit
from torch import nn

from waum_sklearn._networks._net import CrowdNet

pytestmark = pytest.mark.filterwarnings("ignore:The features carry no signal")
SPLIT = {"train_split": ValidSplit(5, stratified=True)}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def service():
    """A client of a logging service, which like the real ones cannot be copied."""
    return MagicMock(lock=threading.Lock())


@pytest.mark.parametrize("aggregation", ["weighted", "posterior"])
@pytest.mark.parametrize(
    ("callback", "recorded"),
    [
        (cb.BatchScoring("accuracy", on_train=True), "accuracy"),
        (cb.EpochScoring("neg_log_loss", on_train=True), "neg_log_loss"),
        (cb.PassthroughScoring("train_batch_size", on_train=True), "train_batch_size"),
        (cb.Checkpoint("train_loss_best", load_best=True), "event_cp"),
        (cb.EarlyStopping("train_loss", load_best=True), "train_loss"),
        (cb.EpochTimer(), "dur"),
        (cb.GradientNormClipping(1e3), "train_loss"),
        (cb.LRScheduler(cb.WarmRestartLR), "event_lr"),
        (cb.LRScheduler("ReduceLROnPlateau"), "event_lr"),
        (cb.PrintLog(), "train_loss"),
        (cb.ProgressBar(), "train_loss"),
        (cb.TrainEndCheckpoint(), "train_loss"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_callback_runs_in_every_network(numbered, callback, recorded, aggregation):
    X, answers = numbered
    est = quick(lr=0.03, max_epochs=3, aggregation=aggregation)
    est = pickle.loads(
        pickle.dumps(est.set_params(callbacks=[callback]).fit(X, answers))
    )
    assert np.isfinite(est.net_.history[:, recorded]).all()
    assert np.mean(est.predict(X) == est.labels_) > 0.8


def test_callbacks_that_map_parameters(numbered):
    def fit(*callbacks):
        zero = cb.Initializer("*", fn=nn.init.zeros_)
        est = quick(nn.Linear(4, 3), alpha=0).set_params(callbacks=[zero, *callbacks])
        return est.fit(*numbered).net_.module_

    frozen = fit(cb.Freezer("bias"))
    assert frozen.weight.all()
    assert not frozen.bias.any()
    assert fit(cb.Freezer("bias"), cb.Unfreezer("bias", at=3)).bias.all()
    assert not fit(cb.ParamMapper("bias", lambda p: p.requires_grad_(False))).bias.any()


@pytest.mark.parametrize(
    "callback",
    [cb.EarlyStopping(), cb.EarlyStopping, ("EarlyStopping", cb.EarlyStopping())],
)
def test_monitor_may_be_set_by_name(numbered, callback):
    est = quick(max_epochs=50).set_params(
        callbacks=[callback],
        callbacks__EarlyStopping__monitor="train_loss",
        callbacks__EarlyStopping__threshold=10,
    )
    assert len(est.fit(*numbered).net_.history) == 6


@pytest.mark.parametrize("saver", [cb.Checkpoint, cb.TrainEndCheckpoint])
def test_checkpoint_pickles_the_net_beside_a_progress_bar(numbered, saver, tmp_path):
    X, answers = numbered
    monitor = {"monitor": None} if saver is cb.Checkpoint else {}
    saving = saver(f_pickle="net.pkl", fn_prefix="", **monitor)
    est = quick(verbose=1).set_params(callbacks=[saving]).fit(X, answers)
    net = pickle.loads((tmp_path / "net.pkl").read_bytes())
    assert_array_equal(est.classes_[net.predict(X)], est.predict(X))


def test_checkpoint_writes_to_an_open_file(numbered, tmp_path):
    with open("weights", "wb") as file:
        final = {"callbacks": [cb.TrainEndCheckpoint(f_params=file)]}
        est = quick(nn.Linear(4, 3), final_params=final).fit(*numbered)
    assert torch.equal(torch.load("weights")["bias"], est.net_.module_.bias)


@pytest.mark.parametrize(
    "saver", [cb.Checkpoint("train_loss_best"), cb.TrainEndCheckpoint()], ids=type
)
def test_only_the_final_network_resumes(numbered, saver):
    final = {"callbacks": [saver, cb.LoadInitState(saver)]}
    est = quick(lr=0.03, aggregation="posterior", final_params=final)
    first = pickle.loads(pickle.dumps(est.fit(*numbered)))
    assert len(first.net_.history) == 4
    rates = est.fit(*numbered).net_.history[:, "event_lr"]
    assert len(rates) > 4
    assert_allclose(rates[-4:], first.net_.history[:, "event_lr"])
    assert_same_fit(est, first, atol=0)


def test_every_network_may_start_from_saved_weights(numbered):
    saved = cb.TrainEndCheckpoint(f_optimizer=None)
    earlier = quick(nn.Linear(4, 3), train_final=False).set_params(callbacks=[saved])
    start = earlier.fit(*numbered).net_.module_
    saved.initialize()
    est = quick(nn.Linear(4, 3)).set_params(callbacks=[cb.LoadInitState(saved)])
    expected = quick(start).fit(*numbered)
    assert_same_fit(est.fit(*numbered), expected)
    assert_allclose(*(e.predict_proba(numbered[0]) for e in (est, expected)), atol=1e-5)


def test_input_shape_setter(numbered):
    est = quick(nn.Linear).set_params(module__in_features=1, module__out_features=3)
    expected = quick(nn.Linear, net_params=est.net_params | {"module__in_features": 4})
    est.set_params(callbacks=[cb.InputShapeSetter("in_features")])
    assert_same_fit(est.fit(*numbered), expected.fit(*numbered), atol=0)
    assert_array_equal(*(e.predict_proba(numbered[0]) for e in (est, expected)))


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (cb.TensorBoard, "add_scalar"),
        (cb.SacredLogger, "log_scalar"),
        (lambda client: cb.MlflowLogger(service(), client), "log_metric"),
        (lambda run: cb.WandbLogger(run, save_model=False), "log"),
    ],
)
def test_logger_writes_to_the_users_own_client(numbered, make, method):
    n_calls = []
    for aggregation in ("weighted", "posterior"):
        client = service()
        est = quick(aggregation=aggregation, final_params={"callbacks": [make(client)]})
        est.fit(*numbered).with_alpha(0, numbered[0])
        n_calls.append(getattr(client, method).call_count)
    assert n_calls[0] == n_calls[1] >= 2 * 4  # the folds are silent


def test_client_that_is_set_by_name_is_refused(numbered):
    class Writer:
        def __init__(self):
            self.lock, self.tags = threading.Lock(), set()

        def add_scalar(self, tag, **_):
            self.tags.add(tag)

    est = quick().set_params(callbacks=[("board", cb.TensorBoard)])
    with pytest.raises(ValueError, match="cannot be copied.*lock.*logger itself"):
        est.set_params(callbacks__board__writer=Writer()).fit(*numbered)


CHECKPOINT = cb.Checkpoint("train_loss_best")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"callbacks": [cb.EarlyStopping]}, "monitors 'valid_loss'.*stratified"),
        ({"callbacks": [cb.Checkpoint()]}, "monitors 'valid_loss_best'"),
        (
            {
                "callbacks": [("stop", cb.EarlyStopping("train_loss"))],
                "callbacks__stop__monitor": "valid_acc",
            },
            "monitors 'valid_acc', but no task is held out",
        ),
        (
            {"callbacks": [cb.EpochScoring("accuracy", use_caching=False)]},
            "EpochScoring has use_caching=False",
        ),
        (
            {"callbacks": [cb.BatchScoring("accuracy", use_caching=False)]},
            "BatchScoring has use_caching=False",
        ),
        ({"callbacks": [cb.InputShapeSetter()]}, "needs a module class"),
        (
            {"callbacks": [CHECKPOINT, cb.LoadInitState(CHECKPOINT)]},
            "LoadInitState.*final_params alone",
        ),
    ],
)
def test_refused_before_training(numbered, monkeypatch, settings, message):
    monkeypatch.setattr(CrowdNet, "fit", lambda *_: pytest.fail("it trained"))
    with pytest.raises(ValueError, match=message):
        quick().set_params(**settings).fit(*numbered)


def test_split_that_holds_out_a_whole_class_warns_and_its_cure_works():
    truth = np.arange(100) // 20
    X = np.eye(5)[truth]
    est = quick(alpha=0, lr=0.05, final_params={"train_split": ValidSplit(5)})
    with pytest.warns(UserWarning, match="every task of a class.*stratified=True"):
        est.fit(X, truth)
    assert est.set_params(final_params=SPLIT).fit(X, truth).score(X, truth) == 1
