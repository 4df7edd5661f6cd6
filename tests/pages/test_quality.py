import numpy as np
import pandas as pd
import pytest

from waum_sklearn import Consensus, CrowdLabels, DawidSkene, metrics
from waum_sklearn._pages._quality import Quality
from waum_sklearn._pages._report import Command, report_page
from waum_sklearn._reports._summary import summarize
from waum_sklearn.datasets import make_crowd

TRUTH = pd.Series(np.arange(600) % 8)
ANSWERS = make_crowd(TRUTH, answers_per_task=2, random_state=0)
AUDIT = TRUTH.sample(100, random_state=0)


def said(fitted, *arguments):
    return " ".join(Quality.measure(summarize(fitted), *arguments).sentences())


def test_sentences_give_the_figures_of_the_metrics():
    fitted = DawidSkene().fit(ANSWERS)
    text = said(fitted, AUDIT)
    alpha = metrics.krippendorff_alpha(ANSWERS)
    accuracy = metrics.label_accuracy(fitted, AUDIT)
    shares = metrics.class_shares(fitted, AUDIT)
    largest = shares["value"].idxmax()
    for fact in [
        "{:.2f} (Krippendorff's alpha, nominal; 90% interval {:.2f} to {:.2f})".format(
            *alpha
        ),
        "100 tasks, the labels' accuracy",
        "accuracy is {:.1%} (90% interval {:.1%} to {:.1%})".format(*accuracy),
        "intervals: '{}' {:.1%} ({:.1%} to {:.1%})".format(
            largest, *shares.loc[largest]
        ),
        "and 3 more.",
    ]:
        assert fact in text
    assert "--audit" not in text


def test_without_an_audit_the_command_says_how_to_get_one():
    summary = summarize(DawidSkene().fit(ANSWERS))
    quality = Quality.measure(summary, None)
    page = report_page({"": summary}, {"": quality}, command=Command("", "csv", []))
    for text in [" ".join(quality.sentences()), page]:
        for words in ["model's own estimate", "Audit queue", "download as", "--audit"]:
            assert words in text


def test_ordered_classes_get_their_level():
    words = pd.Categorical.from_codes(ANSWERS["label"], list("hgfabcde"), ordered=True)
    worded = ANSWERS.assign(label=words)
    for fitted, level in [
        (Consensus(order="numeric").fit(ANSWERS), "interval"),
        (Consensus().fit(worded), "ordinal"),
        (DawidSkene().fit(worded), "ordinal"),
    ]:
        quality = Quality.measure(summarize(fitted), None)
        assert quality.level == level
        assert quality.agreement == pytest.approx(
            metrics.krippendorff_alpha(ANSWERS, level)
        )


def test_warnings_are_said():
    lone = DawidSkene().fit(ANSWERS.drop_duplicates("task"))
    assert "undefined, because no task has two answers" in said(lone, None)
    fitted = DawidSkene().fit(ANSWERS)
    assert "does not look random" in said(fitted, TRUTH[TRUTH == 0])


def test_reviewed_tasks_speak_for_no_others():
    """A simulated reviewer finds most errors, which are gold even if audited."""
    wrong = TRUTH.index[DawidSkene().fit(ANSWERS).labels_ != TRUTH]
    chosen, hits = wrong[: -len(wrong) // 5], []
    for seed in range(20):
        audit = TRUTH.sample(100, random_state=seed)
        y = CrowdLabels(
            ANSWERS, TRUTH.index, TRUTH[chosen], audit.drop(chosen, errors="ignore")
        )
        fitted = DawidSkene(tol=1e-2).fit(y)
        _, low, high = Quality.measure(summarize(fitted)).accuracy
        hits.append(low <= np.mean(fitted.labels_ == TRUTH) <= high)
    assert np.mean(hits) >= 0.85
