"""Measure the labels on real crowds, beside the vote, crowd-kit and cleanlab.

Without a data folder, it runs on the sets that `fetch_crowd` downloads. The peers are
in the benchmark extra.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import (
    SEEDS,
    SUMMEVAL,
    available,
    calibration_error,
    figures,
    load,
    logistic,
    mean_and_spread,
    parser,
    real_sets,
    run,
    show,
    vote,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from waum_sklearn import (
    AnswerDistribution,
    Consensus,
    CrowdLabels,
    DawidSkene,
    WAUMAggregator,
)

SIX = ["music", "labelme", "sentiment", "cifar10s", "rte", "weather_amt"]
TEN = ["music", "sentiment", "weather_amt", "bluebirds", "dog", "rte", "web"]
TEN += ["zencrowd_us", "trec", "tweets"]
HARDER = ["newsgroups", "llm_judges", "cebab", "framing_llm", "dices350", "politifact"]
HARDER += ["quiz", *SUMMEVAL]
OTHERS = ["movie_reviews", "cifar10h", "rag_rubric"]
MANY_VOTES = ["chaosnli", "dices350", "cifar10h", "weather_amt", "tweets", "bluebirds"]
STRENGTHS = (0.001, 0.01, 0.1)  # of the logistic regressions
N_VOTES = 3  # from which a distribution is estimated


def crowd_kit(name, answers):
    from crowdkit import aggregation

    with warnings.catch_warnings(action="ignore"):
        return getattr(aggregation, name)().fit_predict_proba(answers)


def label_model(model, answers):
    model.fit(answers)
    return pd.DataFrame(model.probas_, model.tasks_, model.classes_)


def alone(arguments):
    """From the answers alone."""
    ours = {
        "vote": vote,
        "DawidSkene": partial(label_model, DawidSkene()),
        "Consensus": partial(label_model, Consensus()),
    }
    peers = {
        f"crowd-kit's {name}": partial(crowd_kit, name)
        for name in ["DawidSkene", "MACE", "GLAD"]
        if arguments.peers
    }
    runs = []
    for name in available(arguments.data, TEN + HARDER + OTHERS):
        answers, truth = load(arguments.data, name)
        for method, fit in (ours | peers if name in TEN else ours).items():
            runs.append({"set": name, "method": method} | figures(fit(answers), truth))
    for title, column, digits in [
        ("Accuracy from the answers alone, %", "accuracy", 2),
        ("Mean confidence, %", "confidence", 0),
        ("Calibration error", "ece", 3),
    ]:
        table = pd.DataFrame(runs).pivot_table(column, "set", "method", sort=False)
        table.loc["mean of the ten"] = table.loc[TEN].mean(skipna=False)
        table.loc["mean of the eleven"] = table.reindex(HARDER).mean(skipna=False)
        show(title, table, digits)


def scores(real, labels, confidence):
    confidence, is_right = np.asarray(confidence), np.asarray(labels) == real.truth
    return {
        "labels": real.accuracy(labels),
        "ece": calibration_error(confidence, is_right),
        "auroc": roc_auc_score(is_right, confidence),
    }


def majority(real, seed):
    labels = np.asarray(CrowdLabels(real.answers, real.X.index))
    test = max(real.test_accuracy(logistic(C).fit(real.X, labels)) for C in STRENGTHS)
    return {"labels": real.accuracy(labels), "test": test}


def their_dawid_skene(real, seed):
    probas = crowd_kit("DawidSkene", real.answers).loc[real.X.index]
    return scores(real, probas.idxmax(axis=1), probas.max(axis=1))


def crowdlab(real, seed):
    """Give cleanlab the best of three regularisations, as judged by the truth."""
    from cleanlab.multiannotator import get_label_quality_multiannotator

    y = CrowdLabels(real.answers, real.X.index)
    coded = real.answers.assign(label=y.classes.searchsorted(real.answers["label"]))
    wide = coded.pivot_table("label", "task", "worker", "first").loc[real.X.index]
    cv = StratifiedKFold(5, shuffle=True, random_state=seed)
    results = []
    for C in STRENGTHS:
        with warnings.catch_warnings(action="ignore"):
            proba = cross_val_predict(
                logistic(C), real.X, np.asarray(y), cv=cv, method="predict_proba"
            )
            quality = get_label_quality_multiannotator(
                wide.reset_index(drop=True),
                proba,
                return_detailed_quality=False,
                return_annotator_stats=False,
                verbose=False,
            )["label_quality"]
        labels = y.classes[quality["consensus_label"]]
        results.append(scores(real, labels, quality["consensus_quality_score"]))
    return max(results, key=lambda result: result["labels"])


def consensus(real, seed):
    """Give it CROWDLAB's kind of probabilities, at one fixed regularisation."""
    y = CrowdLabels(real.answers, real.X.index)
    cv = StratifiedKFold(5, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        proba = cross_val_predict(
            logistic(0.01), real.X, np.asarray(y), cv=cv, method="predict_proba"
        )
        proba = pd.DataFrame(proba, real.X.index, np.unique(np.asarray(y)))
        model = Consensus().fit(y, proba.reindex(columns=y.classes, fill_value=0))
    return scores(real, model.labels_, model.probas_.max(axis=1))


def aggregator(real, seed, **params):
    est = WAUMAggregator(random_state=seed, **params).fit(real.X, real.answers)
    return scores(real, est.labels_, est.task_report()["confidence"]) | {
        "test": real.test_accuracy(est),
        "waum_auroc": roc_auc_score(est.labels_ != real.truth, -est.waum_),
    }


def features(arguments):
    """From answers and features, and from the features alone on unseen tasks."""
    methods = {
        "majority": majority,
        "Consensus(proba)": consensus,
        "weighted": aggregator,
        "posterior": partial(aggregator, aggregation="posterior"),
    }
    if arguments.peers:
        methods |= {"crowd-kit": their_dawid_skene, "CROWDLAB": crowdlab}
    runs = pd.DataFrame(
        {"set": real.name, "method": name, "seed": seed, **methods[name](real, seed)}
        for real in real_sets(arguments.data, [*SIX, "newsgroups"])
        for name in methods
        for seed in SEEDS
    )
    six = runs[runs["set"].isin(SIX)].groupby(["method", "seed"], sort=False)
    means = six[["labels", "ece", "auroc"]].mean().reset_index()
    runs = pd.concat([runs, means.assign(set="mean of the six")])
    for title, column, digits in [
        ("Label accuracy, %", "labels", 2),
        ("Test accuracy, % (majority: the best logistic regression on it)", "test", 1),
        ("Calibration error of the confidence", "ece", 3),
        ("AUROC of the confidence, for a method's own wrong labels", "auroc", 3),
        ("AUROC of low WAUM, for the wrong labels", "waum_auroc", 3),
    ]:
        show(title, mean_and_spread(runs, "set", "method", column, digits))


def log_loss(counts, probas):
    """Give the mean over the tasks. No class gets less than 0.001."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    return -np.mean(np.sum(shares * np.log(probas.clip(min=1e-3)), axis=1))


def from_a_few_votes(answers, seed):
    answers = answers.sample(frac=1, random_state=seed)
    shown = answers[answers.groupby("task").cumcount() < N_VOTES]
    votes, everyone = (
        pd.crosstab(t["task"], t["label"]).to_numpy() for t in (shown, answers)
    )
    smoothed = votes + 2 * votes.sum(axis=0) / votes.sum()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        probas = {
            "vote shares": votes / N_VOTES,
            "smoothed shares": smoothed / (N_VOTES + 2),
            "Consensus": Consensus().fit(shown).probas_,
            "AnswerDistribution": AnswerDistribution().fit(shown).probas_,
        }
    return {name: log_loss(everyone - votes, proba) for name, proba in probas.items()}


def with_features(real, counts, is_train, aggregation, seed):
    est = WAUMAggregator(aggregation=aggregation, random_state=seed)
    est.fit(real.X, real.answers)
    return {
        "answered": log_loss(counts[is_train], est.probas_),
        "features alone": log_loss(counts[~is_train], est.predict_proba(real.X_test)),
    }


def mean(runs):
    return pd.DataFrame(runs).mean()


def distribution(arguments):
    """Soft labels beside the votes of other people."""
    data = arguments.data
    table = {
        name: mean(from_a_few_votes(load(data, name)[0], s) for s in SEEDS)
        for name in available(data, MANY_VOTES)
    }
    show(f"Log loss on the other votes, from {N_VOTES}", pd.DataFrame(table).T)
    for real in real_sets(data, ["cifar10s"]):
        counts = np.load(data / real.name / "counts.npy")
        is_train = pd.read_csv(data / real.name / "tasks.csv")["split"] == "train"
        table = {
            name: mean(with_features(real, counts, is_train, name, s) for s in SEEDS)
            for name in ["weighted", "posterior", "distribution"]
        }
        show("Log loss on CIFAR-10H's votes, from cifar10s", pd.DataFrame(table).T)


if __name__ == "__main__":
    parts = [alone, features, distribution]
    options = parser(__doc__, parts, data="optional")
    options.add_argument("--no-peers", dest="peers", action="store_false")
    warnings.filterwarnings("ignore", "The features carry no")  # those of rte
    run(parts, options.parse_args())
