"""The eight steps, against plain loops over their formulas."""

import naive
import numpy as np
import pytest
import torch
from helpers import assert_same_fit, quick, table, with_rows, zero_linear
from numpy.testing import assert_allclose, assert_array_equal

from waum_sklearn import DawidSkene

N_TASKS, N_WORKERS, N_CLASSES = 23, 5, 4


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


@pytest.mark.filterwarnings("ignore:Dawid-Skene did not converge")
@pytest.mark.parametrize("smoothing", [0, 2])
@pytest.mark.parametrize("batch_by", ["task", "answer"])
@pytest.mark.parametrize(("margin", "top_k"), [("yang", 1), ("yang", 2), ("pleiss", 1)])
@pytest.mark.filterwarnings("ignore:Pruning took")
def test_all_steps_match_the_formulas(margin, top_k, batch_by, smoothing):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_TASKS, 3))
    tasks = rng.permutation([*range(N_TASKS), *rng.integers(N_TASKS, size=60)])
    triples = [(t, rng.integers(N_WORKERS), rng.integers(N_CLASSES)) for t in tasks]
    est = quick(
        zero_linear(3, N_CLASSES).double(),
        alpha=0.2,
        prune_by="global",
        margin=margin,
        top_k=top_k,
        optimizer=torch.optim.SGD,
        lr=0.3,
        shuffle=False,
        batch_size=5,
        batch_by=batch_by,
        dawid_skene=DawidSkene(max_iter=3, tol=0, smoothing=smoothing),
    ).fit(X, table(*triples))

    _, matrices, _ = naive.dawid_skene(triples, N_WORKERS, N_CLASSES, 3, smoothing)
    stacked = sorted(range(len(tasks)), key=lambda i: tasks[i])
    batches = chunks(stacked, 5)
    if batch_by == "task":
        groups = chunks(range(N_TASKS), 5)
        batches = [[i for i in stacked if tasks[i] in group] for group in groups]
    examples = [(task, np.eye(N_CLASSES)[label]) for task, _, label in triples]
    seen, _ = naive.train_linear(X, examples, batches, n_epochs=4, lr=0.3)
    aum, trust = [], []
    for (_, worker, label), probas in zip(triples, seen, strict=True):
        aum.append(np.mean([naive.margin(p, label, margin, top_k) for p in probas]))
        trust.append(probas[-1] @ matrices[worker].diagonal())
    waum = naive.waum(triples, aum, trust, N_TASKS)
    assert_allclose(est.answer_report()["aum"], aum, atol=1e-6)
    assert_allclose(est.answer_report()["trust"], trust, atol=1e-6)
    assert_allclose(est.waum_, waum, atol=1e-6)

    kept = waum > np.quantile(waum, 0.2)
    assert_array_equal(est.kept_, kept)
    assert est.threshold_ == pytest.approx(np.quantile(waum, 0.2), abs=1e-6)
    remaining = [triple for triple in triples if kept[triple[0]]]
    _, matrices, _ = naive.dawid_skene(remaining, N_WORKERS, N_CLASSES, 3, smoothing)
    soft = naive.soft_labels(triples, matrices, N_TASKS, N_CLASSES)
    assert_allclose(est.probas_, soft, atol=1e-12)

    examples = [(task, soft[task]) for task in np.flatnonzero(kept)]
    batches = chunks(range(len(examples)), 5)
    _, final = naive.train_linear(X, examples, batches, n_epochs=4, lr=0.3)
    assert_allclose(est.predict_proba(X), final, atol=1e-12)


class Certain(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 3)

    def forward(self, X):
        return super().forward(X) + 1_000 * X


@pytest.mark.parametrize(("alpha", "count"), [(0, 0), (1e-9, 1), (0.1, 9), (0.999, 89)])
@pytest.mark.filterwarnings("ignore:Pruning took")
def test_ties_never_change_the_number_pruned(alpha, count):
    truth = np.arange(90) % 3
    est = quick(Certain(), alpha=alpha, prune_by="global").fit(np.eye(3)[truth], truth)
    assert_array_equal(est.waum_, 1)
    assert_array_equal(np.flatnonzero(est.pruned_), range(count))
    assert_array_equal(est.kept_, ~est.pruned_)


def test_pleiss_margin_breaks_the_ties_of_two_classes():
    layer = zero_linear(1, 2)
    layer.weight.data[1] = 1
    X = np.array([[1.0], [3.0], [2.0], [-2.0], [2.0]])
    est = quick(layer, alpha=0.01, lr=1e-6).fit(X, [0, 0, 0, 0, 1])
    assert_array_equal(est.waum_[:3], 0)
    assert_array_equal(np.flatnonzero(est.pruned_), [1])


def test_custom_trust_replaces_step_three(named):
    X, answers = named
    default = quick().fit(X, answers)
    squared = quick(trust=lambda p, diagonal: (p * diagonal).sum(axis=1) ** 2)
    squared.fit(X, answers)
    assert_allclose(squared.answer_report().trust, default.answer_report().trust ** 2)
    assert not np.allclose(squared.waum_, default.waum_)


def test_task_with_no_trust_takes_its_mean_aum(named):
    X, answers = named
    est = quick(trust=lambda proba, _: np.zeros(len(proba))).fit(X, answers)
    assert_allclose(est.waum_, est.answer_report().groupby("task").aum.mean()[X.index])


def test_plain_labels_give_the_plain_aum(numbered):
    X, answers = numbered
    labels = answers.groupby("task")["label"].first().to_numpy()
    est = quick().fit(X, labels)
    assert_allclose(est.waum_, est.answer_report()["aum"])
    assert_array_equal(est.labels_, labels)


@pytest.mark.parametrize("train_final", [True, False])
@pytest.mark.filterwarnings("ignore:Pruning took")
def test_with_alpha_equals_a_fresh_fit(named, train_final):
    X, answers = named
    answers = answers[answers["task"] != "t0"]
    est = quick(train_final=train_final, random_state=np.random.RandomState(0))
    before = est.fit(X, answers).predict_proba(X)
    other = est.set_params(margin="pleiss", lr=1).with_alpha(0.3, X * (1 + 1e-12))

    fresh = quick(alpha=0.3, train_final=train_final).fit(X, answers)
    assert (other.alpha, other.margin) == (0.3, "yang")
    assert_same_fit(other, fresh)
    assert_allclose(other.predict_proba(X), fresh.predict_proba(X), atol=1e-5)
    assert (est.alpha, est.pruned_.sum()) == (0.1, 9)
    assert_array_equal(est.predict_proba(X), before)


def test_with_alpha_does_not_record_margins_again(named):
    calls = []

    def trust(proba, diagonal):
        calls.append(len(proba))
        return np.ones(len(proba))

    X, answers = named
    quick(trust=trust).fit(X, answers).with_alpha(0.2, X)
    assert calls == [len(answers)]


@pytest.mark.parametrize(
    "change",
    [lambda X: X[::-1], lambda X: X[1:], lambda X: 2 * X, lambda X: X + np.eye(90, 4)],
)
def test_with_alpha_refuses_other_features(numbered, change):
    X, answers = numbered
    with pytest.raises(ValueError, match="not the X that fit received"):
        quick().fit(X, answers).with_alpha(0.2, change(X))


def test_score_is_the_mean_share_of_agreeing_answers(named):
    X, answers = named
    est = quick().fit(X, answers)
    held_out = with_rows(answers[answers["task"] != "t0"], ("t1", "w0", "new class"))
    predicted = dict(zip(X.index, est.predict(X), strict=True))
    agrees = held_out["label"] == held_out["task"].map(predicted)
    shares = agrees.groupby(held_out["task"]).mean()[X.index[1:]]
    weights = np.arange(1, 91)
    assert est.score(X, held_out) == pytest.approx(shares.mean())
    assert est.score(X, held_out, weights) == pytest.approx(
        np.average(shares, weights=weights[1:])
    )
    assert est.score(X, est.labels_) == np.mean(est.predict(X) == est.labels_)


def test_trust_may_take_each_workers_whole_matrix(named):
    seen = []

    def trust(proba, confusion):
        seen.append(confusion)
        return proba @ confusion.diagonal()

    est = quick(trust=trust).fit(*named)
    assert_same_fit(est, quick().fit(*named), atol=1e-12)
    model = est.initial_dawid_skene_
    assert_array_equal(seen, [model.confusion_matrix(w) for w in est.workers_])
    with pytest.raises(ValueError, match="one weight per answer"):
        quick(trust=lambda proba, confusion: confusion.trace()).fit(*named)


@pytest.mark.parametrize("alpha", [0.1, "auto"])
def test_network_that_learned_nothing_prunes_nothing(numbered, alpha):
    X, answers = numbered
    constant = torch.nn.Sequential(torch.nn.Dropout(1), torch.nn.Linear(4, 3))
    with pytest.warns(UserWarning, match="learned nothing"):
        est = quick(constant, alpha=alpha).fit(X, answers)
    assert (est.alpha_, est.kept_.all()) == (0, True)
    with pytest.warns(UserWarning, match="learned nothing"):
        assert est.with_alpha(0.2, X).kept_.all()
