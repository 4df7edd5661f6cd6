"""A scikit-learn classifier in place of the networks."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from helpers import quick, with_rows
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from torch.utils.data import TensorDataset

from waum_sklearn import CrowdLabels, WAUMAggregator

CLASSIFIERS = {
    "boosting": HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5),
    "no weights": KNeighborsClassifier(),
    "only zeros and ones": DecisionTreeClassifier(),
    "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    "default stack": StackingClassifier([("a", DecisionTreeClassifier())], cv=2),
    "a member without weights": VotingClassifier(
        [("a", KNeighborsClassifier()), ("b", LogisticRegression())], voting="soft"
    ),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_gives_the_posterior_and_the_predictions(named, name):
    X, answers = named
    model = CLASSIFIERS[name]
    est = quick(feature_model=model, aggregation="posterior").fit(X, answers)
    assert type(est.feature_model_) is type(model)
    assert not hasattr(model, "classes_")
    assert est.feature_weight_ > 0
    assert_allclose(est.predict_proba(X), est.feature_model_.predict_proba(X))
    assert np.mean(est.predict(X) == est.labels_) > 0.85
    assert_array_equal(est.waum_, quick().fit(X, answers).waum_)

    stored = pickle.dumps(est)
    assert b"waum_sklearn._" not in stored
    later = pickle.loads(stored).predict_proba(X, answers=answers)
    assert_array_equal(later, est.predict_proba(X, answers=answers))


@pytest.mark.parametrize("routing", [False, True])
def test_it_learns_the_kept_labels_by_their_confidence(named, routing):
    X, answers = named
    by_name = make_column_transformer((StandardScaler(), ["a", "c"]))
    model = make_pipeline(by_name, LogisticRegression(class_weight={"bee": 3}))
    with sklearn.config_context(enable_metadata_routing=routing):
        est = quick(feature_model=model).fit(X, answers)
    kept = est.task_report()[est.kept_]
    weights = est.probas_[est.kept_].max(axis=1)
    weights /= weights.mean()
    model.fit(X[est.kept_], kept.label, logisticregression__sample_weight=weights)
    assert_allclose(est.predict_proba(X), model.predict_proba(X), atol=1e-9)


@pytest.mark.filterwarnings("ignore:The classes .* win some votes")
def test_a_class_may_be_missing_from_a_fold_or_from_all(numbered):
    X, answers = numbered
    X = np.vstack([X, np.full(4, 30)])
    answers = with_rows(answers, *((90, w, "bat") for w in answers.worker[:3]))
    classes = ["ant", "ape", "bat", "bee", "cat"]
    est = quick(feature_model=CLASSIFIERS["pipeline"], alpha=0, classes=classes)
    est.set_params(aggregation="posterior").fit(X, answers)
    assert_array_equal(est.predict_proba(X)[:, 1], 0)
    assert_array_equal(est.predict(X), est.feature_model_.predict(X))
    assert np.mean(est.predict(X) == est.labels_) > 0.85


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_labels_of_a_single_class_are_predicted(numbered):
    est = quick(feature_model=LogisticRegression())
    answers = numbered[1]
    answers = answers.assign(label=np.minimum(answers.index, 1))
    est.fit(numbered[0], CrowdLabels(answers, range(90)))
    with pytest.warns(UserWarning, match="no task's majority vote"):
        assert_array_equal(est.predict_proba(numbered[0][:2]), [[0, 1], [0, 1]])


@pytest.mark.parametrize(
    "container",
    [
        sparse.csr_matrix,
        lambda X: X.reshape(-1, 2, 2),
        lambda X: TensorDataset(torch.tensor(X)),
    ],
)
def test_every_form_of_features_reaches_it(numbered, container):
    X, y = numbered[0], CrowdLabels(numbered[1], range(90))
    expected = quick(feature_model=LogisticRegression(), alpha=0).fit(X, y)
    est = quick(feature_model=LogisticRegression(), alpha=0).fit(container(X), y)
    probas = est.predict_proba(container(X))
    assert_allclose(probas, expected.predict_proba(X), atol=1e-6)


@pytest.fixture
def mixed():
    number = np.arange(90)
    columns = {
        "float": np.float32(number / 7),
        "int": number,
        "nullable": pd.array(number, "Int32"),
        "flag": number % 2 == 0,
        "shop": pd.Categorical(number % 9, range(9, -1, -1), ordered=True),
        "code": pd.Categorical(np.array(["07", "12"])[number % 2]),
    }
    return pd.DataFrame(columns), number % 3


@pytest.mark.parametrize("names", [list("abcdef"), list(range(6))])
def test_it_gets_the_dtypes_of_a_dataframe(mixed, names):
    X, seen = mixed[0].set_axis(names, axis=1), []
    spy = FunctionTransformer(lambda rows: seen.append(rows) or rows.iloc[:, :1])
    est = quick(feature_model=make_pipeline(spy, LogisticRegression()), alpha=0)
    est.fit(X, mixed[1])
    assert_frame_equal(seen[-1], X)

    new = X[:2].copy()
    new[names[1]], new[names[2]], new[names[4]] = 0.5, 0.5, [3, 40]
    est.predict(new)
    assert seen[-1].to_numpy().tolist() == new.to_numpy().tolist()


@pytest.mark.filterwarnings("ignore:There is too little overlap")
def test_columns_can_be_chosen_by_dtype(mixed):
    X, truth = mixed
    categories = make_column_selector(dtype_include="category")
    encode = make_column_transformer((OneHotEncoder(), categories))
    est = quick(feature_model=make_pipeline(encode, LogisticRegression()), alpha=0)
    stored = pickle.dumps(est.set_params(aggregation="posterior").fit(X, truth))
    assert b"waum_sklearn._" not in stored
    assert_array_equal(pickle.loads(stored).predict(X), truth)


def test_a_classifier_of_other_classes_is_refused(numbered):
    model = FrozenEstimator(LogisticRegression().fit(numbered[0], np.arange(90) % 3))
    with pytest.raises(ValueError, match=r"classes 0, 1, 2 .* have 'ant', 'bee'"):
        quick(feature_model=model).fit(*numbered)


def test_a_failed_fit_says_what_it_was_given(numbered):
    labels = ["rare", *["a", "b"] * 44, "a"]
    model = HistGradientBoostingClassifier(early_stopping=True)
    with pytest.raises(ValueError, match="90 tasks, of which 1 had the class 'rare'"):
        quick(feature_model=model, alpha=0).fit(numbered[0], labels)


def test_random_state_seeds_it_unless_it_has_a_seed(numbered):
    est = quick(feature_model=make_pipeline(RandomForestClassifier(3)))
    first, second = (est.fit(*numbered).predict_proba(numbered[0]) for _ in "ab")
    assert_array_equal(first, second)
    est = quick(feature_model=RandomForestClassifier(3, random_state=7))
    assert est.fit(*numbered).feature_model_.random_state == 7


def test_its_parameters_can_be_searched(numbered):
    X, y = numbered[0], CrowdLabels(numbered[1], range(90))
    grid = {"feature_model": [LogisticRegression()], "feature_model__C": [1e-9, 1]}
    search = GridSearchCV(quick(), grid, cv=2).fit(X, y)
    assert search.best_estimator_.feature_model_.C == 1
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0.1


def test_without_a_final_model_the_margins_network_predicts(numbered):
    est = quick(feature_model=LogisticRegression(), train_final=False).fit(*numbered)
    assert est.feature_model_ is None
    assert_allclose(est.predict_proba(numbered[0]), est.net_.predict_proba(numbered[0]))


@pytest.mark.parametrize(
    "model", [LinearSVC(), GaussianMixture(), LogisticRegression, "lr"]
)
def test_other_objects_are_refused_before_any_training(numbered, model):
    with pytest.raises(ValueError, match=r"'feature_model' .* with predict_proba"):
        quick(feature_model=model).fit(*numbered)


def test_a_setting_needs_its_classifier():
    with pytest.raises(ValueError, match="while feature_model is None"):
        quick().set_params(feature_model__C=1)


def test_logistic_regression_labels_labelme(load_set):
    tasks, X, answers = load_set("labelme")
    train = tasks["split"] == "train"
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
    est = WAUMAggregator(aggregation="posterior", feature_model=model, random_state=0)
    labels = est.fit_predict(X[train].astype("float32"), answers)
    assert np.mean(labels == tasks["truth"][train]) >= 0.85


class TakesCodes(LogisticRegression):
    """Like XGBoost, it refuses any classes but 0, 1, ..."""

    def fit(self, X, y, sample_weight=None):
        if set(y) != set(range(len(set(y)))):
            raise ValueError("Invalid classes")
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("aggregation", ["weighted", "posterior"])
def test_classifier_that_takes_only_codes(numbered, aggregation):
    X, answers = numbered
    params = {"classes": ["ant", "ape", "bee", "cat"], "aggregation": aggregation}
    expected = quick(feature_model=LogisticRegression(), **params).fit(X, answers)
    est = quick(feature_model=TakesCodes(), **params).fit(X, answers)
    est = pickle.loads(pickle.dumps(est))
    for given in (None, answers):
        assert_allclose(*(e.predict_proba(X, answers=given) for e in (est, expected)))


def test_pipeline_with_a_sampler(numbered):
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.under_sampling.RandomUnderSampler()
    model = imblearn.pipeline.make_pipeline(sampler, LogisticRegression())
    est = quick(feature_model=model).fit(*numbered)
    assert len(est.feature_model_[0].sample_indices_) < est.kept_.sum()
    assert np.mean(est.predict(numbered[0]) == est.labels_) > 0.85
