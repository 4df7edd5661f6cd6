"""What scikit-learn asks of every estimator, for those that take answers and no X."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from waum_sklearn import AnswerDistribution, Consensus, CrowdLabels, DawidSkene
from waum_sklearn.datasets import make_crowd

ANSWERS = make_crowd(np.arange(60) % 3, n_workers=8, random_state=0)


@pytest.fixture(params=[AnswerDistribution, Consensus, DawidSkene])
def model(request):
    return request.param()


@pytest.mark.parametrize(
    "check",
    [
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_checks_that_need_no_features(model, check):
    getattr(estimator_checks, check)(type(model).__name__, model)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_unfitted(model, method):
    with pytest.raises(NotFittedError):
        getattr(model, method)(ANSWERS)


def test_fit_changes_no_parameter_and_forgets_the_last_fit(model):
    params, fresh = model.get_params(), clone(model).fit(ANSWERS)
    assert model.fit(ANSWERS[ANSWERS["label"] > 0]).fit(ANSWERS) is model
    assert model.get_params() == params
    assert all("_" in (name[0], name[-1]) for name in vars(model).keys() - params)
    assert model.n_iter_ >= 1
    assert_array_equal(model.probas_, fresh.probas_)


def test_every_route_gives_the_same_labels(model):
    labels = model.fit_predict(ANSWERS)
    state = dict(vars(model))
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict(ANSWERS), labels)
    assert vars(model).keys() == state.keys()
    assert all(value is state[name] for name, value in vars(model).items())
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(ANSWERS), labels)


def test_true_labels_as_arguments_or_in_crowd_labels(model):
    known = {"gold": {0: 1}, "audit": {task: task % 3 for task in range(30, 60)}}
    expected = clone(model).fit(CrowdLabels(ANSWERS, range(60), **known))
    assert model.fit_predict(ANSWERS, **known)[0] == 1
    assert_frame_equal(model.task_report(), expected.task_report())
    assert_frame_equal(model.worker_report(), expected.worker_report())


@pytest.mark.parametrize("role", ["task", "worker"])
def test_ids_both_as_numbers_and_as_text_warn(model, role):
    numbers = ANSWERS.assign(worker=ANSWERS["worker"].factorize()[0])
    with pytest.warns(UserWarning, match=f"{role} ids .* both as numbers and as text"):
        model.fit(pd.concat([numbers[::2], numbers[1::2].astype({role: str})]))


def test_classes_that_look_alike_warn_unless_declared(model):
    answers = ANSWERS.assign(label=np.array(["cat", "Cat ", "dog"])[ANSWERS["label"]])
    with pytest.warns(UserWarning, match="'Cat ', 'cat' differ only in letter case"):
        model.fit(answers)
    assert len(model.fit(answers.astype({"label": "category"})).classes_) == 3
