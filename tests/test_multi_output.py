import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from waum_sklearn import (
    AnswerDistribution,
    Consensus,
    CrowdLabels,
    DawidSkene,
    MultiOutputAggregator,
    WAUMAggregator,
    metrics,
)
from waum_sklearn.datasets import make_crowd

IDS = pd.Index([f"t{i * 37 % 90}" for i in range(90)], name="task")
FEATURES, BLOB = make_blobs(90, n_features=4, random_state=0)
X = pd.DataFrame(FEATURES, IDS, list("abcd"))
TRUTH = pd.DataFrame(
    {"animal": np.array(["ant", "bee", "cat"])[BLOB], "flies": (BLOB == 1) * 1}, IDS
)
KNOWN = TRUTH.astype(object).stack()


def ask(question, truth, seed=0):
    answers = make_crowd(truth, n_workers=8, answers_per_task=3, random_state=seed)
    return answers.assign(question=question).astype({"label": object})


def join(*tables):
    return pd.concat(tables, ignore_index=True)


# The last ten tasks lack a question.
ANSWERS = join(ask("flies", TRUTH["flies"][:80], 1), ask("animal", TRUTH["animal"]))
SPAM = ANSWERS.query("question == 'animal'").assign(question="spam", label="no")
FEW = SPAM[:2].assign(question="few", label=["x", "y"])


def only(question, answers=ANSWERS):
    return answers[answers["question"] == question]


def waum(**params):
    return WAUMAggregator(max_epochs=15, lr=0.02, random_state=0, **params)


@pytest.mark.parametrize("estimator", [Consensus(), DawidSkene(), AnswerDistribution()])
def test_each_question_is_fitted_as_if_alone(estimator):
    fitted = MultiOutputAggregator(estimator).fit(ANSWERS)
    labels, probas = fitted.predict(), fitted.predict_proba()
    assert fitted.questions_.tolist() == list(labels) == ["animal", "flies"]
    for question in labels:
        alone = clone(estimator).fit(only(question))
        assert labels[question].dropna().tolist() == alone.labels_.tolist()
        assert list(probas[question]) == alone.classes_.tolist()
        np.testing.assert_allclose(probas[question].dropna(), alone.probas_)
        for name in ["task_report", "worker_report"]:
            ours = getattr(fitted, name)().xs(question, level="question")
            theirs = getattr(alone, name)()
            pd.testing.assert_frame_equal(
                ours.select_dtypes(float), theirs.select_dtypes(float)
            )
    assert labels["flies"].dtype == "Int64"
    assert set(labels.index[labels["flies"].isna()]) == set(IDS[80:])
    pd.testing.assert_frame_equal(fitted.predict(ANSWERS), labels)
    assert fitted.predict(only("animal"))["flies"].isna().all()


def test_features_label_the_questions_that_a_task_lacks():
    fitted = MultiOutputAggregator(waum(alpha=0.1)).fit(X, ANSWERS)
    alone = waum(alpha=0.1).fit(X, only("flies"))
    report = fitted.task_report()
    assert report.index[:3].tolist() == KNOWN.index[:3].tolist()
    flies = report.xs("flies", level="question")
    assert flies["pruned"].tolist() == alone.pruned_.tolist()
    assert set(flies["source"][80:]) == {"model"}
    np.testing.assert_allclose(fitted.predict_proba(X)["flies"], alone.predict_proba(X))
    assert (fitted.predict(X) == TRUTH).mean(axis=None) > 0.9
    pd.testing.assert_frame_equal(fitted.predict(X, answers=ANSWERS), fitted.predict())


def test_a_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), MultiOutputAggregator(waum()))
    grid = {"multioutputaggregator__estimator__alpha": [0, 0.1]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    search.fit(X, CrowdLabels(ANSWERS, IDS))
    assert search.best_score_ > 0.6
    assert (search.predict(X).to_numpy() == TRUTH.to_numpy()).mean() > 0.9


def test_a_pipeline_inside_and_in_parallel():
    inner = make_pipeline(StandardScaler(), waum())
    labels = MultiOutputAggregator(inner).fit_predict(X, ANSWERS)
    assert labels.index.equals(IDS)
    assert (labels == TRUTH).mean(axis=None) > 0.8
    one, two = (MultiOutputAggregator(Consensus(), n).fit(ANSWERS) for n in (1, 2))
    pd.testing.assert_frame_equal(one.predict_proba(), two.predict_proba())


def test_rows_are_never_matched_by_a_guess():
    model = MultiOutputAggregator(waum())
    with pytest.raises(ValueError, match="No rule matches"):
        model.fit(FEATURES, ANSWERS)
    with pytest.raises(ValueError, match="another order"):
        model.fit(X[::-1], CrowdLabels(ANSWERS, IDS))
    numbered = ANSWERS.assign(task=IDS.get_indexer(ANSWERS["task"]))
    assert model.fit_predict(FEATURES, numbered).shape == (90, 2)
    with pytest.warns(UserWarning, match="by position|learned nothing") as caught:
        model.fit(FEATURES[::-1], numbered)
    assert "matched with the rows of X by position" in str(caught[0].message)


@pytest.mark.parametrize(
    "estimator",
    [
        Consensus(),
        DawidSkene(),
        AnswerDistribution(),
        waum(alpha="auto"),
        waum(aggregation="posterior", feature_model=LogisticRegression()),
    ],
)
def test_idle_questions_do_not_stop_the_others(estimator):
    answers = join(ANSWERS, SPAM, SPAM.assign(question="rude"), FEW)
    data = (X, answers) if isinstance(estimator, WAUMAggregator) else (answers,)
    with pytest.warns(UserWarning, match="^Question") as caught:
        fitted = MultiOutputAggregator(estimator).fit(*data)
    assert [str(w.message) for w in caught if "Every answer" in str(w.message)] == [
        "Questions 'rude', 'spam': Every answer is the same, so every label is too."
    ]
    stored = pickle.dumps(fitted)
    assert b"waum_sklearn._" not in stored
    again = pickle.loads(stored)
    pd.testing.assert_frame_equal(again.task_report(), fitted.task_report())
    assert set(again.predict()["spam"]) == {"no"}
    assert len(again.worker_report().xs("spam", level="question")) == 8
    # A later batch may hold the first tick of a box.
    later = SPAM.assign(label=np.where(SPAM["task"] == "t0", "yes", "no"))
    given = {"X": X, "answers": later} if len(data) == 2 else {"X": later}
    assert again.predict(**given)["spam"].loc[["t0", "t1"]].tolist() == ["yes", "no"]
    assert again.predict_proba(**given).loc["t0", ("spam", "yes")] == 1


def test_a_warning_is_given_once_with_its_questions():
    fitted = MultiOutputAggregator(Consensus()).fit(ANSWERS)
    later = ANSWERS.assign(worker="new " + ANSWERS["question"])
    with pytest.warns(UserWarning, match="were not seen") as caught:
        fitted.predict(later)
    [message] = (str(w.message) for w in caught)
    assert message.startswith("Question 'animal': The workers 'new animal' were not")
    assert message.endswith("Likewise for 'flies'.")


def test_settings_apply_where_they_can():
    expert = only("animal")[:9].assign(worker="expert")
    model = Consensus(order=["cat", "bee", "ant"], reference=["expert"])
    fitted = MultiOutputAggregator(model).fit(join(ANSWERS, expert)).estimators_
    assert fitted["animal"].order_ == ["cat", "bee", "ant"]
    assert (fitted["animal"].reference, fitted["flies"].reference) == (["expert"], None)
    with pytest.raises(ValueError, match="Question 'animal': reference= names"):
        MultiOutputAggregator(Consensus(reference=["nobody"])).fit(ANSWERS)


def test_another_model_is_heard_per_question():
    proba = pd.get_dummies(TRUTH["animal"]) * 0.85 + 0.05
    fitted = MultiOutputAggregator(Consensus())
    fitted.fit(ANSWERS, pd.concat({"animal": proba}, axis=1))
    alone = Consensus().fit(only("animal"), proba)
    np.testing.assert_allclose(fitted.predict_proba()["animal"], alone.probas_)


@pytest.mark.parametrize(
    "fit",
    [
        Consensus().fit,
        lambda y: DawidSkene().fit(CrowdLabels(y, IDS)),
        lambda y: DawidSkene().fit(dd.from_pandas(y.astype(str), npartitions=2)),
        lambda y: waum().fit(X, y),
        lambda y: waum().fit(X, CrowdLabels(y, IDS)),
    ],
)
def test_a_plain_estimator_never_pools_questions(fit):
    with pytest.raises(ValueError, match=r"MultiOutputAggregator\(estimator\)"):
        fit(ANSWERS)


def test_one_question_per_task_serves_both_kinds_of_estimator():
    answers = only("animal").assign(question=lambda t: t["task"].str[-1] < "5")
    y = CrowdLabels(answers, IDS, gold=TRUTH["animal"][:1])[:60]
    assert len(Consensus().fit_predict(y)) == 60
    labels = MultiOutputAggregator(Consensus()).fit_predict(y)
    assert labels.notna().sum(axis=1).tolist() == [1] * 60
    assert y.gold.to_dict() == labels[True][:1].to_dict()


def test_crowd_labels_keep_the_questions():
    y = CrowdLabels(ANSWERS, IDS, gold={("t0", "flies"): 1}, audit=KNOWN[10:20])
    y = pickle.loads(pickle.dumps(y))
    assert repr(y) == (
        "CrowdLabels(90 tasks, 510 answers, 8 workers, 2 questions, 1 gold, 10 audited)"
    )
    assert y.to_frame().to_dict() == ANSWERS.to_dict()
    assert y.audit.to_dict() == KNOWN[10:20].to_dict()
    assert y[:1].gold.to_dict() == {("t0", "flies"): 1}
    assert y[[0, 89]].n_answers.tolist() == [6, 3]
    with pytest.warns(UserWarning, match="Left out the questions 'flies'"):
        assert list(MultiOutputAggregator(Consensus()).fit_predict(y[80:])) == [
            "animal"
        ]


@pytest.mark.parametrize(
    ("answers", "gold", "message"),
    [
        (ANSWERS, {"t0": "ant"}, "keyed by task and question"),
        (ANSWERS, ANSWERS[:1].drop(columns="worker"), "table.set_index"),
        (ANSWERS, {("t0", "Animal"): "ant"}, "questions 'Animal' of gold"),
        (ANSWERS, {("t0", "animal"): "Ant"}, "Question 'animal': The labels 'Ant'"),
        (ANSWERS.drop(columns="question"), None, "no column 'question'"),
        (ANSWERS.replace("flies", ""), None, "question is missing in rows 0, 1"),
    ],
)
def test_bad_input_names_its_cause(answers, gold, message):
    with pytest.raises(ValueError, match=message):
        MultiOutputAggregator(Consensus()).fit(answers, gold=gold)


def test_the_metrics_give_a_row_per_question():
    with pytest.warns(UserWarning, match="Question 'spam': The workers' agreement"):
        alpha = metrics.krippendorff_alpha(CrowdLabels(join(ANSWERS, SPAM), IDS))
    assert alpha.loc["spam"].isna().all()
    pd.testing.assert_frame_equal(alpha[:2], metrics.krippendorff_alpha(ANSWERS))
    assert tuple(alpha.loc["flies"]) == metrics.krippendorff_alpha(only("flies"))

    audit, own = KNOWN[:60], TRUTH["flies"][:30]
    fitted = MultiOutputAggregator(Consensus()).fit(ANSWERS)
    alone = fitted.estimators_["flies"]
    accuracy = metrics.label_accuracy(fitted, audit)
    assert tuple(accuracy.loc["flies"]) == metrics.label_accuracy(alone, own)
    shares = metrics.class_shares(fitted, audit)["value"]
    assert (
        shares["flies"].tolist() == metrics.class_shares(alone, own)["value"].tolist()
    )
    models = metrics.compare_models(fitted, {"truth": TRUTH}, audit)
    assert models.index.tolist() == [("animal", "truth"), ("flies", "truth")]
    with pytest.raises(ValueError, match="received no audit"):
        metrics.label_accuracy(fitted)
    fitted.fit(ANSWERS, audit=audit[::2])
    assert metrics.label_accuracy(fitted).index.tolist() == ["animal"]


def test_an_order_passes_over_a_question_that_shares_one_class():
    stars = ask("stars", pd.Series(BLOB + 1, IDS))
    model = MultiOutputAggregator(Consensus(order=[1, 2, 3]))
    fitted = model.fit(join(stars, ask("flies", TRUTH["flies"]))).estimators_
    assert (fitted["stars"].order_, fitted["flies"].order_) == ([1, 2, 3], None)


def test_probabilities_for_an_unknown_question_are_not_dropped_in_silence():
    truth = np.arange(60) % 3
    answers = make_crowd(truth, random_state=0).assign(question="kind")
    proba = pd.concat({"Kind": pd.DataFrame(np.eye(3)[truth])}, axis=1)
    with pytest.warns(UserWarning, match="Ignored proba for the questions 'Kind'"):
        MultiOutputAggregator(Consensus()).fit(answers, proba=proba)
