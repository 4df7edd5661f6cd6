"""Draw demo.png, the manual's picture, from the data of `waum demo`."""

from pathlib import Path

import matplotlib.pyplot as plt

from waum_sklearn import WAUMAggregator
from waum_sklearn._command._demo import as_images, simulate_crowd, split_digits
from waum_sklearn.plotting import (
    AmbiguousImagesDisplay,
    WAUMDistributionDisplay,
    WorkerAccuracyDisplay,
)

X, _, truth, _ = split_digits()
answers, _ = simulate_crowd(X, truth)
est = WAUMAggregator(aggregation="posterior", alpha=0.05, random_state=0)
est.fit(X, answers)

figure = plt.figure(figsize=(10, 5.6), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=[6, 5], hspace=0.04)
left, right = top.subplots(1, 2)
WAUMDistributionDisplay.from_estimator(est, ax=left)
WorkerAccuracyDisplay.from_estimator(est, max_names=0, ax=right)
AmbiguousImagesDisplay.from_estimator(
    est, as_images(X), n_tasks=8, n_cols=8, ax=bottom.subplots()
)
bottom.suptitle("The most ambiguous digits, with the simulated workers' votes")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
