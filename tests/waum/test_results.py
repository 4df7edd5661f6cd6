"""Predictions, resampling and reports."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import quick, table
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from waum_sklearn import Consensus, CrowdLabels
from waum_sklearn.datasets import make_crowd


def test_fitted_labels_are_the_same_by_every_route(named):
    X, answers = named
    est = quick()
    assert_array_equal(est.fit_predict_proba(X, answers), est.probas_)
    assert_array_equal(est.predict_proba(), est.probas_)
    assert_allclose(est.predict_proba(X[::-1], answers=answers), est.probas_[::-1])
    assert_array_equal(est.fit_predict(X, answers), est.labels_)
    assert_array_equal(est.predict(), est.classes_[est.probas_.argmax(axis=1)])


def test_later_batch_with_a_new_worker_and_an_unanswered_task(named):
    X, answers = named
    est = quick().fit(X, answers)
    X_new = X[:2].set_axis(["n1", "n2"])
    batch = table(("n2", "w0", "ant"), ("n2", "new", "cat"))
    with pytest.warns(UserWarning, match="'new' were not seen.*average"):
        probas = est.predict_proba(X_new, answers=batch)

    assert_allclose(probas[0], est.predict_proba(X_new)[0])
    fitted = est.dawid_skene_
    average = probas[1, 2] / probas[1, 0] * fitted.confusion_matrix("w0")[0, 0]
    skills = [fitted.confusion_matrix(worker)[2, 2] for worker in est.workers_]
    assert average == pytest.approx(np.mean(skills), abs=0.1)


def test_answers_need_features_and_known_classes(named):
    X, answers = named
    est = quick().fit(X, answers)
    with pytest.raises(ValueError, match="answers needs X"):
        est.predict(answers=answers)
    with pytest.raises(ValueError, match="'dog' are not among the classes"):
        est.predict(X, answers=table(("t0", "w0", "dog")))


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix, torch.tensor])
def test_fit_resample_gives_the_container_it_got(numbered, container):
    X, answers = numbered
    est = quick()
    X_kept, labels = est.fit_resample(container(X), answers)
    assert type(X_kept) is type(container(X))
    assert_array_equal(sparse.csr_matrix(X_kept).toarray(), X[est.kept_])
    assert_array_equal(labels, est.labels_[est.kept_])


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["bsr", "coo", "csc", "dok", "lil"])
def test_sparse_formats_give_the_results_of_csr(numbered, layout, kind):
    X, answers = numbered
    rows, other = sparse.csr_array(X), getattr(sparse, f"{layout}_{kind}")(X)
    expected, est = quick().fit(rows, answers), quick()
    X_kept, _ = est.fit_resample(other, answers)
    assert_allclose(est.predict_proba(other), expected.predict_proba(rows))
    assert_array_equal(X_kept.toarray(), X[expected.kept_])


def test_fit_resample_of_a_sparse_tensor(numbered):
    X, answers = numbered
    est = quick()
    X_kept, _ = est.fit_resample(torch.tensor(X).to_sparse(), answers)
    assert_array_equal(X_kept.to_dense(), X[est.kept_])


def test_fit_resample_keeps_the_ids_of_a_frame(named):
    X, answers = named
    est = quick()
    X_kept, labels = est.fit_resample(X, answers[answers["task"] != "t0"])
    assert_frame_equal(X_kept, X[est.kept_])
    assert labels.equals(est.task_report()["label"][est.kept_])
    assert len(labels) == 80


def test_task_and_answer_reports(named):
    X, answers = named
    answers = answers.sample(frac=0.9, random_state=0)
    est = quick().fit(X, answers)
    beliefs = Consensus().fit(CrowdLabels(answers, X.index)).probas_
    expected = {
        "label": est.labels_,
        "confidence": beliefs[np.arange(len(X)), est.probas_.argmax(axis=1)],
        "waum": est.waum_,
        "pruned": est.pruned_,
        "n_answers": answers["task"].value_counts()[X.index].to_numpy(),
        "source": "crowd",
    }
    expected = pd.DataFrame(expected, X.index.rename("task"))
    assert_frame_equal(est.task_report()[expected.columns], expected)
    assert_frame_equal(est.answer_report().drop(columns=["aum", "trust"]), answers)


def test_worker_report_estimates_the_true_accuracy():
    truth = np.arange(1_000) % 4
    answers, workers = make_crowd(truth, return_workers=True, random_state=0)
    report = quick(alpha=0).fit(np.eye(4)[truth], answers).worker_report()
    assert report.index.equals(workers.index)
    assert_array_equal(report["n_answers"], answers.groupby("worker").size())
    assert_allclose(report["estimated_accuracy"], workers["accuracy"], atol=0.04)


def test_later_batch_with_no_answer_at_all(named):
    X, answers = named
    est = quick().fit(X, answers)
    y = CrowdLabels(answers[answers["task"] != "t0"], X.index)
    assert_allclose(est.predict_proba(X[:1], answers=y[:1]), est.predict_proba(X[:1]))
