"""What scikit-learn's tools pass on, as docs/tuning.md lists it."""

import numpy as np
import pytest
from helpers import quick, with_rows
from sklearn import model_selection as selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import log_loss, make_scorer
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

from waum_sklearn import CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd

X, TRUTH = make_blobs(60, centers=2, random_state=1)
ANSWERS = make_crowd(np.array(["no", "yes"])[TRUTH], n_workers=8, random_state=0)
Y = CrowdLabels(ANSWERS, range(60))


@pytest.fixture
def n_workers(monkeypatch):
    """The number of workers in each fit."""
    fit, seen = WAUMAggregator.fit, []

    def spy(self, X, y):
        seen.append(len(fit(self, X, y).workers_))
        return self

    monkeypatch.setattr(WAUMAggregator, "fit", spy)
    return seen


@pytest.mark.parametrize(
    "run",
    [
        lambda est: selection.cross_val_predict(est, X, Y, cv=2),
        lambda est: selection.learning_curve(est, X, Y, cv=2, train_sizes=[0.9]),
        lambda est: selection.TunedThresholdClassifierCV(est, cv=2).fit(X, Y),
        lambda est: CalibratedClassifierCV(est, cv=2).fit(X, Y),
        lambda est: SequentialFeatureSelector(est, cv=2).fit(X, Y),
    ],
)
def test_tools_that_keep_the_answers(n_workers, run):
    run(quick(alpha=0, classes=["no", "yes"]))
    assert set(n_workers) == {8}


@pytest.mark.parametrize(
    "run",
    [
        lambda est: selection.cross_val_predict(
            est, X, Y, cv=2, method="predict_proba"
        ),
        lambda est: OneVsRestClassifier(est).fit(X, Y),
        lambda est: OneVsOneClassifier(est).fit(X, Y),
        lambda est: VotingClassifier([("a", est)]).fit(X, Y),
        lambda est: StackingClassifier([("a", est)], cv=2).fit(X, Y),
        lambda est: BaggingClassifier(est, 2, random_state=0).fit(X, Y),
    ],
)
def test_tools_that_pass_on_the_number_of_the_majority_vote(n_workers, run):
    with pytest.raises(ValueError, match="class numbers.*classes=None.*cross_validate"):
        run(quick(alpha=0, classes=["no", "yes"]))
    run(quick(alpha=0))
    assert set(n_workers) == {1}


def test_stray_class_explains_the_nan_scores_and_both_cures_work():
    y = CrowdLabels(with_rows(ANSWERS, (0, "w0", "maybe")), range(60))

    def scores(y, scoring, **params):
        est = quick(alpha=0, lr=0.03, **params)
        return selection.cross_val_score(est, X, y, cv=2, scoring=scoring)

    for scoring in ("neg_log_loss", "roc_auc"):
        with (
            pytest.warns(UserWarning, match="Scoring failed"),
            pytest.warns(
                UserWarning, match="'maybe' are no task's majority.*NaN.*Drop"
            ),
        ):
            assert np.isnan(scores(y, scoring)).all()
    assert scores(y, "accuracy").min() > 0.8
    assert scores(Y, "roc_auc").min() > 0.8
    scorer = make_scorer(
        log_loss,
        labels=y.classes,
        response_method="predict_proba",
        greater_is_better=False,
    )
    assert scores(y, scorer, classes=y.classes).min() > -np.log(2)
