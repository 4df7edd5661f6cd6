"""What gold, an audit and reference workers teach, on simulated workers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import quick
from numpy.testing import assert_allclose, assert_array_equal

from waum_sklearn import Consensus, CrowdLabels, DawidSkene, html_report
from waum_sklearn.datasets import make_crowd
from waum_sklearn.metrics import class_shares, label_accuracy

TRUTH = pd.Series(np.random.default_rng(0).choice(["a", "b", "c"], 1_200))
SAMPLE = TRUTH.sample(150, random_state=0)
OTHERS = ~TRUTH.index.isin(SAMPLE.index)


def answers_of(labels, workers, accuracy, seed):
    rng = np.random.default_rng(seed)
    task = np.tile(labels.index, len(workers))
    guess = rng.choice(["a", "b", "c"], len(task))
    label = np.where(rng.random(len(task)) < accuracy, labels[task], guess)
    worker = np.repeat(workers, len(labels))
    return pd.DataFrame({"task": task, "worker": worker, "label": label})


@pytest.fixture(scope="module")
def panel():
    """Four models call every "c" a "b", and a fifth, who is noisier, does not."""
    alike = answers_of(TRUTH.replace("c", "b"), ["m1", "m2", "m3", "m4"], 0.9, 1)
    return pd.concat([alike, answers_of(TRUTH, ["m5"], 0.85, 2)], ignore_index=True)


@pytest.fixture(scope="module")
def taught(panel):
    return Consensus().fit(CrowdLabels(panel, TRUTH.index, audit=SAMPLE))


def scores(model):
    report = model.task_report()[OTHERS]
    return (report["label"] == TRUTH[OTHERS]).mean(), report["confidence"].mean()


def test_truth_corrects_labels_and_confidence(panel, taught):
    accuracy, confidence = scores(taught)
    assert accuracy > 0.9 > 0.7 > scores(Consensus().fit(panel))[0]
    assert confidence == pytest.approx(accuracy, abs=0.06)
    assert_array_equal(taught.labels_[SAMPLE.index], SAMPLE)
    assert_allclose(Consensus().fit(panel, gold=SAMPLE).probas_, taught.probas_)


@pytest.mark.parametrize("source", ["gold", "audit"])
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.8, 0.15, 0.05], [0.5] + [0.05] * 10])
def test_true_labels_on_the_wrong_tasks_change_no_other_label(shares, source):
    truth = pd.Series(np.random.default_rng(1).choice(len(shares), 600, p=shares))
    answers = make_crowd(truth, answers_per_task=3, random_state=1)
    misplaced = truth.sample(150, random_state=1).reset_index(drop=True)
    with pytest.warns(UserWarning, match="no better than chance.*row number"):
        model = Consensus().fit(answers, **{source: misplaced})
    blind = Consensus().fit(answers)
    assert_array_equal(model.labels_[150:], blind.labels_[150:])
    confidence = [one.probas_[150:].max(axis=1).mean() for one in (model, blind)]
    assert confidence[0] < confidence[1] - 0.1
    assert "no better than chance" in html_report(model)


def test_row_numbers_are_noticed_where_the_tasks_are_sorted_by_class():
    truth = TRUTH.sort_values(ignore_index=True)
    answers = answers_of(truth, [*"xyz"], 0.9, 0)
    with pytest.warns(UserWarning, match="no better than chance"):
        model = Consensus().fit(answers, audit=SAMPLE[:30].reset_index(drop=True))
    assert np.mean(model.labels_[30:] == truth[30:]) > 0.95


def test_a_published_method_notices_true_labels_on_the_wrong_tasks():
    answers = make_crowd(TRUTH, answers_per_task=3, random_state=0)
    y = CrowdLabels(answers, TRUTH.index, gold=SAMPLE.reset_index(drop=True))
    with pytest.warns(UserWarning, match="no better than chance"):
        quick().fit(pd.get_dummies(TRUTH).to_numpy(float), y)


@pytest.mark.filterwarnings("ignore:The answers predict the true labels no better")
def test_a_few_true_labels_are_believed():
    truth = TRUTH.replace("c", "a")
    swapped = truth.map({"a": "b", "b": "a"})
    answers = make_crowd(swapped, answers_per_task=5, random_state=0)
    for seed in range(5):
        model = Consensus().fit(answers, audit=truth.sample(8, random_state=seed))
        assert np.mean(model.labels_ == truth) > 0.3


def test_a_crowd_that_swaps_classes_is_corrected():
    answers = answers_of(TRUTH.map({"a": "b", "b": "c", "c": "a"}), [*"xyz"], 0.9, 0)
    assert scores(Consensus().fit(answers, audit=SAMPLE))[0] > 0.9


def test_a_blind_crowd_yields_to_a_class_that_it_seldom_gives():
    truth = pd.Series("c", TRUTH.index).mask(TRUTH.index % 10 == 0, "a")
    answers = answers_of(TRUTH.replace("c", "b"), [*"xyz"], 0.9, 0)
    model = Consensus().fit(answers, audit=truth[SAMPLE.index])
    assert np.mean(model.labels_[OTHERS] == truth[OTHERS]) > 0.85


def test_correction_is_stored_for_later_batches(panel, taught):
    later = pickle.loads(pickle.dumps(taught)).predict_proba(panel)
    assert_allclose(later[OTHERS], taught.probas_[OTHERS])


def test_workers_are_measured_against_the_truth(panel, taught):
    true = (
        (panel["label"] == TRUTH[panel["task"]].array).groupby(panel["worker"]).mean()
    )
    report, blind = taught.worker_report(), Consensus().fit(panel).worker_report()
    assert true.between(report["accuracy_low"], report["accuracy_high"]).all()
    assert report["estimated_accuracy"].idxmax() == "m5"
    assert blind["estimated_accuracy"].idxmin() == "m5"
    assert {*report["measured_against"], *blind["measured_against"]} == {
        "truth",
        "labels",
    }
    assert taught.confusion_matrix("m1")[2, 1] > 0.7


def test_audit_of_the_fit_measures_it(panel, taught):
    _, low, high = label_accuracy(taught)
    assert low < np.mean(taught.labels_ == TRUTH) < high < low + 0.1
    shares = class_shares(taught)
    assert (
        TRUTH.value_counts(normalize=True)
        .sort_index()
        .between(shares["low"], shares["high"])
        .all()
    )
    page = html_report(taught)
    assert "by an audit of 150 tasks" in page
    assert "What the true labels changed" in page
    with pytest.raises(ValueError, match="received no audit"):
        label_accuracy(Consensus().fit(panel, gold=SAMPLE))


@pytest.mark.parametrize("model", [Consensus(), DawidSkene()])
def test_audit_does_not_flatter_a_fit_that_could_learn_it_by_heart(model):
    answers = answers_of(TRUTH, ["x", "y"], 0.4, 3)
    answers["worker"] += (answers["task"] // 4).astype(str)
    audit = TRUTH.sample(400, random_state=0)
    model.fit(CrowdLabels(answers, TRUTH.index, audit=audit))
    _, low, high = label_accuracy(model, confidence=0.99)
    assert low < np.mean(model.labels_ == TRUTH) < high


def test_audit_of_answered_tasks_speaks_for_those_alone(panel):
    model = Consensus().fit(CrowdLabels(panel, range(3_000)))
    with pytest.warns(UserWarning, match="of 1,200 of the 3,000 tasks"):
        estimate = label_accuracy(model, SAMPLE)
    assert estimate == pytest.approx(label_accuracy(Consensus().fit(panel), SAMPLE))


def test_task_cannot_have_two_truths(panel):
    with pytest.raises(ValueError, match="two different true labels"):
        CrowdLabels(panel, TRUTH.index, gold={0: "a"}, audit={0: "b"})
    y = CrowdLabels(panel, TRUTH.index, gold={0: "a", 1: "b"}, audit={0: "a"})
    assert (y[:5].gold.to_dict(), y[:5].audit.to_dict()) == ({1: "b"}, {0: "a"})


def test_random_gold_judges_lone_answers():
    good, bad = (
        answers_of(TRUTH[::2], ["good"], 1, 1),
        answers_of(TRUTH[1::2], ["bad"], 0.3, 2),
    )
    model = Consensus().fit(pd.concat([good, bad]), gold=TRUTH[:300])
    confidence = model.task_report()["confidence"][300:]
    assert_allclose(
        [confidence[::2].mean(), confidence[1::2].mean()], [1, 0.53], atol=0.1
    )
    assert model.worker_report()["gold_accuracy"]["good"] == 1


@pytest.mark.parametrize(
    "choose",
    [
        lambda report, wrong: wrong[:100],
        lambda report, wrong: wrong[:70].union(report.index.difference(wrong)[:30]),
        lambda report, wrong: report["confidence"].nsmallest(150).index,
        lambda report, wrong: TRUTH.index[TRUTH == "a"][:100],
    ],
    ids=["corrections", "mostly corrections", "doubtful", "one class"],
)
def test_gold_that_was_chosen_fixes_only_its_own_tasks(choose):
    answers = answers_of(TRUTH, ["x", "y", "z"], 0.6, 1)
    blind = Consensus().fit(answers).task_report()
    gold = TRUTH[choose(blind, TRUTH.index[blind["label"] != TRUTH])]
    model = Consensus().fit(answers, gold=gold)
    rest = model.task_report().drop(gold.index)
    assert_allclose(rest["confidence"], blind["confidence"][rest.index])
    assert_array_equal(model.labels_[gold.index], gold)
    assert (model.worker_report()["measured_against"] == "labels").all()
    assert "do not look like a random sample" in html_report(model)


@pytest.mark.parametrize(("n_classes", "n_gold"), [(3, 10), (20, 30), (300, 200)])
def test_little_truth_does_no_harm(n_classes, n_gold):
    truth = pd.Series(np.arange(1_500) % n_classes).sample(frac=1, random_state=0)
    truth = truth.reset_index(drop=True)
    answers = make_crowd(truth, answers_per_task=3, random_state=0)
    blind, taught = (
        np.mean((Consensus().fit(answers, gold=gold).labels_ == truth)[n_gold:])
        for gold in (None, truth[:n_gold])
    )
    assert taught > blind - 0.01


def test_reference_workers_set_the_standard(panel, taught):
    people = answers_of(SAMPLE, ["p1", "p2", "p3"], 0.9, 5)
    model = Consensus(reference=["p1", "p2", "p3"]).fit(pd.concat([panel, people]))
    assert scores(model)[0] > scores(taught)[0] - 0.02
    said = people.groupby("task")["label"]
    unanimous = said.first()[said.nunique() == 1]
    assert_array_equal(model.labels_[unanimous.index], unanimous)
    best = model.worker_report()["estimated_accuracy"].nlargest(2).index
    assert best.str.startswith("p").all()
    assert "cannot stand in for one of them" in html_report(model)


def test_one_reference_answer_stands_in_a_later_batch_too(panel):
    person = answers_of(TRUTH, ["p"], 0.7, 5)
    model = Consensus(reference=["p"]).fit(pd.concat([panel, person]))
    assert_array_equal(model.labels_, person["label"])
    person["label"] = "a"
    assert (model.predict(pd.concat([panel, person])) == "a").all()


def test_reference_alone_is_a_vote_and_ratings_take_the_median():
    answers = {0: {"p": 1, "q": 2, "r": 5}, 1: {"p": 5, "q": 5, "r": 1}}
    model = Consensus("numeric", reference=["p", "q", "r"]).fit(answers)
    assert model.labels_.tolist() == [2, 5]
    with pytest.raises(ValueError, match="reference= names the workers 'z'"):
        Consensus(reference=["z"]).fit(answers)


@pytest.mark.filterwarnings("ignore:The (features carry no|network learned nothing)")
@pytest.mark.parametrize("aggregation", ["weighted", "majority", "posterior", None])
def test_every_method_gets_a_true_confidence(panel, aggregation):
    y = CrowdLabels(panel, TRUTH.index, audit=SAMPLE)
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    model = (
        quick(aggregation=aggregation).fit(X, y) if aggregation else DawidSkene().fit(y)
    )
    accuracy, confidence = scores(model)
    assert confidence == pytest.approx(accuracy, abs=0.06)
    _, low, high = label_accuracy(model)
    assert low < np.mean(model.labels_ == TRUTH) < high
    if aggregation in ("weighted", "majority"):  # the paper's labels stay the paper's
        assert accuracy < 0.75


def test_a_network_that_learned_wrong_labels_is_not_sure_of_them(panel):
    X = (
        np.random.default_rng(0).normal(size=(1_200, 3))
        + 5 * pd.get_dummies(TRUTH).to_numpy()
    )
    y = CrowdLabels(panel.query("task < 900"), TRUTH.index, audit=TRUTH[:150])
    model = quick(max_epochs=30).fit(X, y)
    report = model.task_report()[900:]
    accuracy = (report["label"] == TRUTH[900:]).mean()
    assert model.probas_[900:].max(axis=1).mean() > accuracy + 0.15
    assert report["confidence"].mean() == pytest.approx(accuracy, abs=0.07)


def test_a_class_that_most_workers_overlook_is_pointed_out(panel, taught):
    assert "may overlook these classes" in html_report(Consensus().fit(panel))
    assert "may overlook" not in html_report(taught)


def test_language_models_on_fluency(shared):
    folder = shared / "data" / "summeval_llm"
    answers, tasks = (
        pd.read_csv(folder / name)
        .query("question == 'fluency'")
        .drop(columns="question")
        for name in ("answers.csv", "tasks.csv")
    )
    truth = tasks.set_index("task")["truth"]
    gold = truth.sample(150, random_state=0)
    report = Consensus().fit(answers, gold=gold).task_report().drop(gold.index)
    accuracy = (report["label"] == truth[report.index]).mean()
    assert accuracy > 0.85
    assert report["confidence"].mean() == pytest.approx(accuracy, abs=0.05)


def test_the_audit_that_a_warning_advises_brings_back_a_lost_class():
    """Only one of seven workers notices the rare class."""
    rng = np.random.default_rng(1)
    truth = pd.Series(rng.random(800) < 0.15).astype(int)
    task, worker = np.arange(800).repeat(7), np.tile(np.arange(7), 800)
    chance = np.where(truth[task], np.where(worker == 0, 0.9, 0.1), 0.02)
    answers = task, worker, (rng.random(len(task)) < chance).astype(int)
    with pytest.warns(
        UserWarning, match="Every task got the label 0.*CrowdLabels.audit="
    ):
        Consensus().fit(answers)
    audit = truth.sample(150, random_state=0)
    fitted = Consensus().fit(CrowdLabels(answers, truth.index, audit=audit))
    assert fitted.labels_[(truth == 1) & ~truth.index.isin(audit.index)].mean() > 0.8
