"""A true scikit-learn estimator: its checks, Pipelines and searches."""

import copy
import pickle
import random

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from helpers import assert_same_fit, quick
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from waum_sklearn import CrowdLabels, DawidSkene, WAUMAggregator


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


@pytest.mark.filterwarnings("ignore:The features carry no signal")
@pytest.mark.filterwarnings("ignore:There is too little overlap")
@parametrize_with_checks(
    [WAUMAggregator(), WAUMAggregator(aggregation="posterior", max_epochs=4, lr=0.03)]
)
@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_by_position_and_by_index(numbered, named):
    by_position = make_pipeline(StandardScaler(), quick()).fit(*numbered)
    by_index = make_pipeline(StandardScaler(), quick()).set_output(transform="pandas")
    assert_array_equal(by_index.fit_predict(*named), by_position[-1].labels_)
    assert_array_equal(by_index[-1].tasks_, named[0].index)
    assert_same_fit(by_index[-1], by_position[-1])


def test_tfidf_pipeline_on_the_sentiment_texts(load_set):
    tasks, _, answers = load_set("sentiment")
    train, test = (tasks[tasks["split"] == split] for split in ("train", "test"))
    pipeline = make_pipeline(TfidfVectorizer(min_df=2), quick(alpha=0.01, max_epochs=2))
    labels = pipeline.fit_predict(train["text"], CrowdLabels(answers, train.index))
    assert np.mean(labels == train["truth"]) > 0.89
    assert pipeline.score(test["text"], test["truth"]) > 0.69


@pytest.mark.usefixtures("routing")
def test_answers_reach_predict_through_a_pipeline(named):
    X, answers = named
    y = CrowdLabels(answers, X.index)
    pipeline = make_pipeline(SelectKBest(k=3), StandardScaler(), quick()).fit(X, y)
    assert_allclose(pipeline.predict_proba(X, answers=y), pipeline[-1].probas_)
    assert_array_equal(pipeline.predict(X, answers=y), pipeline[-1].labels_)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_search_over_alpha_without_true_labels(named, in_pipeline):
    X, answers = named
    est = make_pipeline(StandardScaler(), quick()) if in_pipeline else quick()
    name = "waumaggregator__alpha" if in_pipeline else "alpha"
    search = GridSearchCV(est, {name: [0.95, 0]}, cv=5, n_jobs=2, error_score="raise")
    search.fit(X, CrowdLabels(answers, X.index))

    best = search.best_estimator_[-1] if in_pipeline else search.best_estimator_
    assert best.alpha == 0
    assert search.best_score_ > 0.6
    assert len(best.answer_report()) == len(answers)


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_search_over_module_and_dawid_skene_settings(named):
    X, answers = named
    net_params = {"module__dropout": 0.0}
    grid = {"module__hidden": [1, 64], "dawid_skene__smoothing": [1.0]}
    search = GridSearchCV(quick(net_params=net_params), grid, scoring="accuracy", cv=3)
    best = search.fit(X, CrowdLabels(answers, X.index)).best_estimator_
    assert best.net_params == {"module__dropout": 0.0, "module__hidden": 64}
    assert best.net_.module_.weight.shape == (4, 64)
    assert best.dawid_skene_.smoothing == 1
    assert net_params == {"module__dropout": 0.0}


def test_search_with_one_row_per_answer(numbered):
    X, answers = numbered
    search = GridSearchCV(quick(), {"alpha": [0.95, 0]}, cv=GroupKFold(3))
    search.fit(pd.DataFrame(X[answers["task"]]), answers, groups=answers["task"])
    assert search.best_params_ == {"alpha": 0}
    assert_same_fit(search.best_estimator_, quick(alpha=0).fit(X, answers))


def test_search_refuses_a_long_table_as_documented(named):
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        GridSearchCV(quick(), {"alpha": [0]}).fit(*named)


def test_folds_keep_a_rare_class_and_accept_unanswered_tasks(named):
    X, answers = named
    answers.loc[0, "label"] = "rare"
    y = CrowdLabels(answers[answers["task"] != "t1"], X.index)
    folds = cross_validate(quick(), X, y, cv=KFold(3), return_estimator=True)
    assert all("rare" in est.classes_ for est in folds["estimator"])
    assert np.isfinite(folds["test_score"]).all()


def test_threads_give_the_serial_result(named):
    X, answers = named
    y = CrowdLabels(answers, X.index)
    arguments = {"cv": 4, "scoring": "neg_log_loss"}
    serial = cross_val_score(quick(), X, y, **arguments)
    with joblib.parallel_config("threading"):
        assert_allclose(cross_val_score(quick(), X, y, n_jobs=2, **arguments), serial)


def test_set_params_stores_nested_settings():
    est = quick().set_params(
        module__hidden=8, final_params__lr=0.1, dawid_skene__tol=0.5, callbacks=[]
    )
    params = clone(est).get_params()
    assert params["net_params"] == {"module__hidden": 8, "callbacks": []}
    assert params["final_params"] == {"lr": 0.1}
    assert (params["module__hidden"], params["dawid_skene__tol"]) == (8, 0.5)
    with pytest.raises(ValueError, match="Invalid parameter 'modul'"):
        est.set_params(modul__hidden=8)


def test_pickle_joblib_and_clone(named, tmp_path):
    X, answers = named
    est = quick().fit(X, answers)
    joblib.dump(est, tmp_path / "est.joblib")
    for loaded in (
        pickle.loads(pickle.dumps(est)),
        joblib.load(tmp_path / "est.joblib"),
    ):
        assert_array_equal(loaded.predict_proba(X), est.predict_proba(X))
        assert_frame_equal(loaded.task_report(), est.task_report())
        assert_same_fit(clone(loaded).fit(X, answers), est, atol=0)


def test_module_defined_in_a_notebook_comes_back_from_workers(named):
    class Local(nn.Linear):
        pass

    X, answers = named
    y = CrowdLabels(answers, X.index)
    folds = cross_validate(
        quick(Local(4, 3)), X, y, cv=2, n_jobs=2, return_estimator=True
    )
    assert folds["estimator"][0].predict(X).shape == (90,)


@pytest.mark.parametrize("module", [None, nn.Linear(4, 3)])
@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_random_state_decides_and_a_second_fit_starts_afresh(named, module):
    X, answers = named
    first = quick(module).fit(X, answers)
    again = quick(module).fit(X, answers[answers["task"] < "t5"]).fit(X, answers)
    assert_same_fit(again, first, atol=0)
    assert_array_equal(again.predict_proba(X), first.predict_proba(X))
    other = quick(module, random_state=1).fit(X, answers)
    assert not np.allclose(other.waum_, first.waum_)


@pytest.mark.parametrize("random_state", [0, None])
@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_fit_has_no_side_effect(numbered, random_state, tmp_path, monkeypatch, capfd):
    def global_states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        states = random.getstate(), numpy_state, torch.get_rng_state().numpy()
        return pickle.dumps(states)

    X, answers = numbered
    X = X.astype("float32")
    module = nn.Sequential(nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(4, 3))
    est = quick(module, random_state=random_state, dawid_skene=DawidSkene())
    X_before, answers_before, module_before = copy.deepcopy((X, answers, module))
    monkeypatch.chdir(tmp_path)
    states = global_states()
    est.fit(X, answers).predict(X)

    assert global_states() == states
    assert_array_equal(X, X_before)
    assert_frame_equal(answers, answers_before)
    torch.testing.assert_close(module.state_dict(), module_before.state_dict())
    assert not hasattr(est.dawid_skene, "probas_")
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
