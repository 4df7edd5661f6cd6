"""The paper's comparison: one final network, on each kind of soft label."""

import pandas as pd
from common import SEEDS, mean_and_spread, real_sets, show
from labels import calibration_error

from waum_sklearn import WAUMAggregator

AGGREGATIONS = ["majority", "soft", "dawid_skene", "weighted", "posterior"]
ALPHAS = [0, 0.01, 0.1, 0.25]


def runs(real, aggregation, seed):
    est = WAUMAggregator(alpha=0, aggregation=aggregation, random_state=seed)
    est.fit(real.X, real.answers)
    for alpha in ALPHAS if aggregation == "weighted" else [0]:
        model = est.with_alpha(alpha, real.X) if alpha else est
        proba = model.predict_proba(real.X_test)
        is_right = model.classes_[proba.argmax(axis=1)] == real.truth_test
        yield {
            "set": real.name,
            "method": f"{aggregation}, alpha={alpha}",
            "accuracy": 100 * is_right.mean(),
            "ece": calibration_error(proba.max(axis=1), is_right),
        }


def compare(data):
    table = pd.DataFrame(
        run
        for real in real_sets(data, ["music", "labelme"])
        for aggregation in AGGREGATIONS
        for seed in SEEDS
        for run in runs(real, aggregation, seed)
    )
    show("Test accuracy, %", mean_and_spread(table, "method", "set", "accuracy"))
    show("Calibration error", mean_and_spread(table, "method", "set", "ece", 3))
