"""Invariants of the method, on seeded random crowds."""

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, quick, table
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy.special import xlogy

from waum_sklearn import CrowdLabels, DawidSkene

pytestmark = [
    pytest.mark.filterwarnings("ignore:Pruning took"),
    pytest.mark.filterwarnings("ignore:The features carry no signal"),
    pytest.mark.filterwarnings("ignore:The classes .* win some votes"),
    pytest.mark.filterwarnings("ignore:No worker gave"),
    pytest.mark.filterwarnings("ignore:There is too little overlap"),
    pytest.mark.filterwarnings("ignore:Dawid-Skene did not converge"),
]
seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None)
alphas = st.floats(0, 0.9)
aggregations = st.sampled_from(["weighted", "posterior"])


@st.composite
def crowds(draw, repeats=True):
    """Features, and answers in which every task, worker and class occurs."""
    n_tasks, n_workers = draw(st.integers(6, 25)), draw(st.integers(1, 6))
    n_classes = draw(st.integers(2, 4))
    cell = st.tuples(*(st.integers(0, n - 1) for n in (n_tasks, n_workers, n_classes)))
    rows = [(i, i % n_workers, i % n_classes) for i in range(n_tasks)]
    answers = table(*rows, *draw(st.lists(cell, max_size=60)))
    if not repeats:
        answers = answers.drop_duplicates(["task", "worker"], ignore_index=True)
    noise = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(n_tasks, 3))
    return noise + 3 * (np.arange(n_tasks) % n_classes)[:, None], answers


def fit(X, y, **params):
    return quick(**{"max_epochs": 2, "batch_size": 8, "lr": 0.03} | params).fit(X, y)


@seeded
@given(crowds(), aggregations, st.integers(0, 99))
def test_names_and_the_order_of_the_answers_change_nothing(crowd, aggregation, seed):
    X, answers = crowd
    rng = np.random.default_rng(seed)
    tasks, workers = (rng.permutation(n).astype(str) for n in (len(X), 6))
    renamed = answers.assign(
        task=tasks[answers["task"]], worker=workers[answers["worker"]]
    ).sample(frac=1, random_state=seed)
    expected = fit(X, answers, aggregation=aggregation)
    actual = fit(pd.DataFrame(X, tasks), renamed, aggregation=aggregation)
    assert_same_fit(actual, expected, atol=1e-4)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@seeded
@given(
    crowds(),
    alphas,
    aggregations,
    st.sampled_from(["yang", "pleiss"]),
    st.sampled_from([0, 3]),
)
def test_results_stay_in_their_ranges(crowd, alpha, aggregation, margin, smoothing):
    model = DawidSkene(smoothing=smoothing)
    est = fit(
        *crowd, alpha=alpha, aggregation=aggregation, margin=margin, dawid_skene=model
    )
    assert (est.probas_ >= 0).all()
    assert_allclose(est.probas_.sum(axis=1), 1)
    assert (np.abs(est.waum_) <= 1).all()
    assert est.task_report()["relabel_priority"].between(0, 1).all()
    workers = est.worker_report().select_dtypes(float).dropna(axis=1, how="all")
    assert ((workers >= 0) & (workers <= 1)).all(axis=None)


@seeded
@given(crowds(), st.sampled_from([0, 0.5, 3]))
def test_objective_of_em_never_falls(crowd, smoothing):
    triples = crowd[1].to_numpy().tolist()
    n_tasks, n_workers, n_classes = crowd[1].nunique()
    shares = naive.vote_shares(triples, n_classes)
    counts = naive.expected_counts(triples, shares, n_workers, n_classes)
    made_up = smoothing * naive.smoothing_targets(counts, smoothing)

    lone = naive.lone_tasks(triples) if smoothing else set()

    def objective(n_iter):
        model = DawidSkene(n_iter, tol=0, smoothing=smoothing).fit(crowd[1])
        matrices = np.array([model.confusion_matrix(w) for w in range(n_workers)])
        joint = np.tile(model.class_prior_, (n_tasks, 1))
        for task, worker, label in triples:
            known = np.eye(n_classes)[label] if task in lone else 1
            joint[task] *= known * matrices[worker, :, label]
        made_up_tasks = smoothing * np.mean(list(shares.values()), axis=0)
        prior = (
            xlogy(made_up, matrices).sum()
            + xlogy(made_up_tasks, model.class_prior_).sum()
        )
        return np.log(joint.sum(axis=1)).sum() + prior

    assert np.diff([objective(n_iter) for n_iter in range(1, 9)]).min() > -1e-9


@seeded
@given(crowds(), alphas, alphas, aggregations, st.sampled_from(["global", "class"]))
def test_larger_alpha_prunes_a_superset_as_a_fresh_fit_does(
    crowd, a, b, aggregation, prune_by
):
    params = {"aggregation": aggregation, "prune_by": prune_by}
    low = fit(*crowd, alpha=min(a, b), **params)
    high = low.with_alpha(max(a, b), crowd[0])
    assert high.pruned_[low.pruned_].all()
    fresh = fit(*crowd, alpha=max(a, b), **params)
    assert_same_fit(high, fresh, atol=0)
    assert_array_equal(high.predict_proba(crowd[0]), fresh.predict_proba(crowd[0]))


@seeded
@given(crowds(repeats=False))
def test_every_form_of_y_gives_the_same_fit(crowd):
    X, answers = crowd
    wide = answers.pivot(index="task", columns="worker", values="label")
    expected = fit(X, answers)
    for y in [
        tuple(answers[column] for column in answers),
        {task: row.dropna().astype(int).to_dict() for task, row in wide.iterrows()},
        CrowdLabels(answers, range(len(X))),
        CrowdLabels.from_wide(wide.fillna(-1).astype(int), missing=-1),
    ]:
        assert_same_fit(fit(X, y), expected)
    assert_same_fit(fit(X[answers["task"]], answers), expected)
    first = answers[: len(X)]
    assert_same_fit(fit(X, first["label"].to_numpy()), fit(X, first.assign(worker=0)))


@seeded
@given(crowds(), st.data())
def test_a_slice_equals_labels_built_from_the_sliced_table(crowd, data):
    X, answers = crowd
    rows = data.draw(st.lists(st.integers(0, len(X) - 1), min_size=2, unique=True))
    gold = answers["label"][: len(X) : 3]
    whole = CrowdLabels(answers, range(len(X)), gold=gold)
    sliced = whole[rows]
    built = CrowdLabels(
        answers[answers["task"].isin(rows)], rows, gold=gold[gold.index.isin(rows)]
    )
    assert_frame_equal(sliced.to_frame(), built.to_frame())
    assert_series_equal(sliced.gold, built.gold)
    assert_array_equal(sliced, built)
    assume(len(built.classes) > 1)
    assert_same_fit(fit(X[rows], sliced), fit(X[rows], built, classes=whole.classes))


@seeded
@given(crowds(), alphas)
def test_predicting_from_the_fitted_answers_gives_the_fitted_labels(crowd, alpha):
    X, answers = crowd
    y = CrowdLabels(answers[answers["task"] != 5], range(len(X)), gold={0: 1})
    est = fit(X, y, alpha=alpha)
    assert_allclose(est.predict_proba(X, answers=y), est.probas_, atol=1e-12)
