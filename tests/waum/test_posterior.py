"""aggregation="posterior"."""

import pickle

import numpy as np
import pytest
from helpers import assert_same_fit, table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score
from skorch.callbacks import Checkpoint, EarlyStopping
from skorch.dataset import ValidSplit
from torch import nn

from waum_sklearn import Consensus, CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd


def posterior(module=None, **params):
    defaults = {"max_epochs": 8, "random_state": 0, "device": "cpu"}
    return WAUMAggregator(module, aggregation="posterior", **defaults | params)


@pytest.fixture(scope="module")
def crowd():
    """Features that are right 9 times in 10, and 3 simulated answers that are worse."""
    X, truth = make_blobs(1_200, centers=2.5 * np.eye(4), random_state=0)
    answers = make_crowd(truth, answers_per_task=3, difficulty=0.3, random_state=0)
    return X, CrowdLabels(answers, range(1_200)), truth


@pytest.fixture(scope="module")
def fitted(crowd):
    X, y, _ = crowd
    return posterior().fit(X[:800], y[:800])


def test_beats_the_answers_alone_and_the_features_alone(crowd, fitted):
    X, _, truth = (part[:800] for part in crowd)
    alone = fitted.initial_dawid_skene_.labels_, fitted.predict(X)
    best_alone = max(np.mean(labels == truth) for labels in alone)
    assert np.mean(fitted.labels_ == truth) > best_alone + 0.02
    assert fitted.feature_weight_ > 0.5


def test_confidence_can_be_believed(crowd, fitted):
    is_right = fitted.labels_ == crowd[2][:800]
    confidence = fitted.task_report()["confidence"]
    # It allows for shared errors, which these simulated workers do not make.
    assert -0.15 < confidence.mean() - is_right.mean() < 0
    assert roc_auc_score(is_right, confidence) > 0.85


def test_later_batch_combines_answers_and_features(crowd, fitted):
    X, y, truth = (part[800:] for part in crowd)
    probas = pickle.loads(pickle.dumps(fitted)).predict_proba(X, answers=y)
    accuracy = np.mean(probas.argmax(axis=1) == truth)
    alone = fitted.dawid_skene_.predict_proba(y).argmax(axis=1), fitted.predict(X)
    assert accuracy > max(np.mean(labels == truth) for labels in alone) + 0.02
    assert -0.15 < probas.max(axis=1).mean() - accuracy < 0


def test_later_batch_with_a_new_worker_gold_and_no_answer(crowd, fitted):
    X = crowd[0][:3]
    y = CrowdLabels(table((0, "new", 1), (1, "new", 2)), range(3), gold={1: 1})
    with pytest.warns(UserWarning, match="'new' were not seen"):
        probas = fitted.predict_proba(X, answers=y)
    assert_allclose(probas.sum(axis=1), 1)
    assert_array_equal(probas[1], [0, 1, 0, 0])
    assert_allclose(probas[2], fitted.predict_proba(X)[2])


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_rows_out_of_order_are_reported_and_do_no_harm(crowd):
    X, y, truth = crowd
    with pytest.warns(UserWarning, match="no signal.*order of the tasks"):
        est = posterior().fit(X[::-1], y)
    assert est.feature_weight_ == 0
    answers_alone = np.mean(est.initial_dawid_skene_.labels_ == truth)
    assert np.mean(est.labels_ == truth) > answers_alone - 0.01
    assert_allclose(est.predict_proba(X, answers=y), est.predict_proba(-X, answers=y))


def test_shared_errors_lower_the_confidence():
    rng = np.random.default_rng(0)
    X, truth = make_blobs(600, centers=np.eye(3), random_state=0)
    difficulty = rng.choice([0, 0.9], size=600, p=[0.6, 0.4])
    answers = make_crowd(
        truth, kinds={"confused": 1, "expert": 3}, difficulty=difficulty, random_state=0
    )
    est = posterior().fit(X, answers)
    dawid_skene = est.initial_dawid_skene_
    excess = [
        model.probas_.max(axis=1).mean() - np.mean(model.labels_ == truth)
        for model in (est, dawid_skene)
    ]
    assert abs(excess[0]) < excess[1] / 2


def test_networks_never_train_on_a_pruned_task_or_on_the_one_they_judge(crowd):
    class Memo(nn.Linear):
        def __init__(self, n_features, n_classes):
            super().__init__(n_features, n_classes)
            self.seen = {True: set(), False: set()}
            built.append(self)

        def forward(self, X):
            self.seen[self.training].update(X[:, 0].tolist())
            return super().forward(X)

    built = []
    X, y = crowd[0][:200].astype("float32"), crowd[1][:200]
    est = posterior(Memo, alpha=0.2, lr=0.1, prune_by="class").fit(X, y)
    folds = built[1:-1]
    assert set().union(*(net.seen[True] for net in folds)) == set(X[est.kept_, 0])
    assert set().union(*(net.seen[False] for net in folds)) == set(X[:, 0])
    assert not any(net.seen[True] & net.seen[False] for net in folds)


def test_with_alpha_and_parallel_folds_equal_a_plain_fit(crowd):
    X, y = crowd[0][:200], crowd[1][:200]
    expected = posterior(alpha=0.1, lr=0.03).fit(X, y)
    assert_same_fit(posterior(alpha=0.1, lr=0.03, n_jobs=2).fit(X, y), expected)
    assert_same_fit(posterior(lr=0.03).fit(X, y).with_alpha(0.1, X), expected)


@pytest.mark.filterwarnings("ignore:The features carry no signal")
@pytest.mark.parametrize("n_tasks", [2, 3, 6])
def test_tiny_data_follows_its_unanimous_answers(n_tasks):
    labels = np.arange(n_tasks) % 2
    answers = table(*((i, w, labels[i]) for i in range(n_tasks) for w in "abc"))
    X = np.arange(n_tasks + 1.0)[:, None]
    est = posterior(classes=[0, 1, 2]).fit(X, CrowdLabels(answers, range(n_tasks + 1)))
    assert_array_equal(est.labels_[:-1], labels)
    assert_allclose(est.probas_.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("name", "label_accuracy", "test_accuracy"),
    [("music", 0.81, 0.68), ("labelme", 0.87, 0.88)],
)
def test_real_crowds(load_set, name, label_accuracy, test_accuracy):
    tasks, X, answers = load_set(name)
    train, truth = tasks["split"] == "train", tasks["truth"]
    est = posterior(max_epochs="auto").fit(X[train], answers)
    assert np.mean(est.labels_ == truth[train]) > label_accuracy
    assert est.score(X[~train], truth[~train]) > test_accuracy


def test_useless_real_features_are_ignored(load_set):
    tasks, X, answers = load_set("rte")
    with pytest.warns(UserWarning, match="no signal"):
        est = posterior(max_epochs="auto", train_final=False).fit(X, answers)
    assert np.mean(est.labels_ == tasks["truth"]) > 0.92


@pytest.mark.filterwarnings("ignore:The network learned nothing")
@pytest.mark.filterwarnings("ignore:There is too little overlap")
def test_single_answers_keep_a_minority_class_when_the_features_are_useless():
    rng = np.random.default_rng(0)
    labels = np.arange(300) < 30
    answers = CrowdLabels((range(300), rng.integers(100, size=300), labels), range(300))
    with pytest.warns(UserWarning, match="no signal"):
        est = posterior().fit(rng.normal(size=(300, 5)), answers)
    assert_array_equal(est.labels_, labels)
    assert_array_equal(est.initial_dawid_skene_.labels_, labels)


def test_good_features_mend_single_answers():
    X, truth = make_blobs(600, centers=4 * np.eye(2), random_state=0)
    answers = make_crowd(truth, answers_per_task=1, random_state=0)
    assert np.mean(answers["label"] == truth) < 0.85
    with pytest.warns(UserWarning, match="too little overlap"):
        assert np.mean(posterior().fit_predict(X, answers) == truth) > 0.97


def test_class_that_no_fold_can_learn_survives_unanimous_votes():
    rng = np.random.default_rng(0)
    X, truth = make_blobs([100, 100, 1], 4, random_state=0)
    rows = [(i, w, truth[i]) for i in range(201) for w in rng.permutation(30)[:3]]
    est = posterior(alpha=0, max_epochs="auto", train_final=False).fit(X, table(*rows))
    assert_array_equal(est.labels_, truth)


def test_class_that_is_overruled_is_reported(crowd):
    X, y = crowd[0][:300], crowd[1][:300]
    answers = y.to_frame().query("task > 0")
    answers.loc[len(y.to_frame())] = 0, answers["worker"].iloc[0], 9
    with pytest.warns(
        UserWarning, match="classes 9 win some votes.*CrowdLabels.audit="
    ):
        est = posterior(alpha=0, lr=0.03).fit(X, answers)
    assert 9 not in est.labels_


def test_folds_stop_early_but_write_no_checkpoint(crowd, tmp_path):
    checkpoint = Checkpoint(None, dirname=tmp_path)
    split = ValidSplit(0.2, stratified=True)
    callbacks = [EarlyStopping(load_best=True), checkpoint]
    est = posterior(
        lr=0.03, final_params={"train_split": split, "callbacks": callbacks}
    )
    est.set_params(train_final=False).fit(crowd[0][:200], crowd[1][:200])
    assert not list(tmp_path.iterdir())
    est.set_params(train_final=True).fit(crowd[0][:200], crowd[1][:200])
    assert (tmp_path / "params.pt").exists()


def test_consensus_settings_reach_the_labels(crowd):
    X, y = crowd[0][:200], crowd[1][:200]
    est = posterior(lr=0.03).set_params(consensus__order="numeric")
    est.set_params(consensus__groups={"w00": "pair", "w01": "pair"}).fit(X, y)
    assert_allclose(est.task_report()["expected"], est.probas_ @ np.arange(4))
    assert est.worker_report()["group"].notna().sum() == 2
    assert "expected" in est.with_alpha(0.1, X).task_report()


def test_feature_that_finds_a_rare_class_is_heard():
    rng = np.random.default_rng(0)
    truth = np.arange(3_000) < 30
    X = rng.normal(size=(3_000, 5)) + np.outer(truth, [2.9, 0, 0, 0, 0])
    answers = make_crowd(truth, kinds={"expert": 1}, answers_per_task=3, random_state=0)
    est = posterior(alpha=0, max_epochs="auto", train_final=False).fit(X, answers)
    assert est.feature_weight_ > 0.5
    assert np.sum(est.labels_ != truth) <= np.sum(
        Consensus().fit_predict(answers) != truth
    )


@pytest.mark.parametrize("own", [{}, {"batch_size": 64}, {"max_epochs": 12}])
def test_folds_take_longer_steps_only_with_the_default_settings(crowd, own):
    params = {"max_epochs": "auto", "train_final": False} | own
    net = posterior(**params).fit(*crowd[:2])._cross_fitted.predictors[0]
    assert (net.batch_size, net.lr) == ((64, 0.003) if own else (268, 0.01))
