import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import quick
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal

from waum_sklearn import CrowdLabels, DawidSkene
from waum_sklearn.datasets import make_crowd
from waum_sklearn.plotting import (
    AmbiguousImagesDisplay,
    WAUMDistributionDisplay,
    WorkerAccuracyDisplay,
    WorkerConfusionDisplay,
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def est(named):
    X, answers = named
    answered = answers[answers["task"] != X.index[0]]
    return quick().fit(X, CrowdLabels(answered, X.index))


@pytest.fixture
def images(est):
    """Each image's brightness is its task's position."""
    return {task: np.full((2, 2), i, np.uint8) for i, task in enumerate(est.tasks_)}


def words(labels):
    return [label.get_text() for label in labels]


def heights(ax, label):
    steps = [patch.get_data() for patch in ax.patches if patch.get_label() == label]
    return np.array([step.values - step.baseline for step in steps])


def test_confusion_has_ratings_in_order_and_long_names_apart():
    ratings = [str(rating) for rating in range(11)]
    long = [f"{'x' * 30}{middle}{'x' * 30}" for middle in "ab"]
    display = WorkerConfusionDisplay(
        np.eye(13), classes=sorted(ratings + long), worker=0
    )
    names = words(display.plot().ax_.get_yticklabels())
    assert names[:11] == ratings
    assert ("a" in names[11], "b" in names[12]) == (True, True)


def test_distribution_splits_the_answered_tasks_at_the_cut(est):
    ax = WAUMDistributionDisplay.from_estimator(est).ax_
    (kept,), (pruned,) = heights(ax, "Kept"), heights(ax, "Pruned")
    assert (kept.sum(), pruned.sum()) == (80, 9)
    assert np.flatnonzero(pruned).max() < np.flatnonzero(kept).min()
    assert_allclose(ax.lines[0].get_xdata(), est.threshold_)


def test_distribution_has_no_cut_when_nothing_is_pruned(named):
    ax = WAUMDistributionDisplay.from_estimator(quick(alpha=0).fit(*named)).ax_
    assert len(ax.lines) == 0
    assert heights(ax, "Kept").sum() == 90


def test_distribution_by_class(est):
    display = WAUMDistributionDisplay.from_estimator(est, by_class=True)
    ax = display.ax_
    assert words(ax.get_yticklabels()) == ["ant", "bee", "cat"]
    assert words(ax.get_legend().texts) == ["Kept", "Pruned", "Cut"]
    kept, pruned = heights(ax, "Kept").sum(axis=1), heights(ax, "Pruned").sum(axis=1)
    by_class = est.task_report().query("n_answers > 0").groupby("label")["pruned"]
    assert_allclose(pruned / (kept + pruned), by_class.mean())

    ax = display.plot(by_class=True, max_classes=1).ax_
    assert by_class.sum()[words(ax.get_yticklabels())].item() == by_class.sum().max()
    assert ax.get_ylabel() == "Class (1 of 3)"


@pytest.mark.filterwarnings("ignore:The features carry no signal")
def test_each_class_has_its_own_cut_between_its_pruned_and_kept_tasks(named):
    est = quick(alpha=0.3, prune_by="class", aggregation="posterior").fit(*named)
    display = WAUMDistributionDisplay.from_estimator(est, by_class=True)
    cuts = [line for line in display.ax_.lines if line.get_label() == "Cut"]
    assert_allclose([line.get_xdata()[0] for line in cuts], est.threshold_)
    tasks = display.tasks
    cut = tasks["label"].map(display.threshold)
    assert_array_equal(tasks["waum"] <= cut, est.pruned_)
    assert len(display.plot().ax_.lines) == 0


def test_workers_to_check_are_marked_and_named():
    answers, workers = make_crowd(
        [0, 1, 2] * 200,
        kinds={"expert": 18, "random": 2},
        return_workers=True,
        random_state=0,
    )
    est = DawidSkene().fit(answers)
    ax = WorkerAccuracyDisplay.from_estimator(est).ax_
    points = est.worker_report()[["n_answers", "estimated_accuracy"]]
    is_random = workers["kind"] == "random"
    assert_allclose(ax.collections[0].get_offsets(), points[~is_random])
    assert_allclose(ax.collections[1].get_offsets(), points[is_random])
    assert sorted(words(ax.texts)) == workers.index[is_random].tolist()
    assert words(ax.get_legend().texts) == ["Worker", "To check", "Crowd"]


def test_confusion_is_the_workers_matrix(est):
    ax = WorkerConfusionDisplay.from_estimator(est, "w3", cmap="Greys").ax_
    assert_allclose(ax.images[0].get_array(), est.dawid_skene_.confusion_matrix("w3"))
    assert ax.images[0].get_cmap().name == "Greys"
    assert words(ax.get_xticklabels()) == ["ant", "bee", "cat"]
    assert ax.get_title() == "Worker w3"


def test_confusion_keeps_the_most_confused_of_many_classes():
    matrix = np.eye(1_000)
    matrix[700, [700, 31]] = 0.4, 0.6
    display = WorkerConfusionDisplay(matrix, classes=range(1_000), worker="w")
    ax = display.plot(max_classes=2).ax_
    assert words(ax.get_yticklabels()) == ["31", "700"]
    assert_allclose(ax.images[0].get_array(), [[1, 0], [0.6, 0.4]])
    assert "2 of 1,000 classes" in ax.get_title()


@pytest.mark.parametrize("cmap", ["Blues", "viridis"])
@pytest.mark.parametrize(
    ("n_classes", "in_panel"), [(2, False), (10, False), (50, False), (10, True)]
)
def test_confusion_numbers_fit_their_cells_and_stand_out(n_classes, in_panel, cmap):
    diagonal = np.linspace(0.3, 1, n_classes)
    matrix = np.diag(diagonal) + np.roll(np.diag(1 - diagonal), 1, axis=1)
    classes = [f"golden retriever {k}" for k in range(n_classes)]
    ax = None
    if in_panel:
        ax = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")[1][0, 0]
    display = WorkerConfusionDisplay(matrix, classes=classes, worker="w")
    ax = display.plot(ax, cmap=cmap).ax_
    ax.figure.canvas.draw()

    shown = np.asarray(ax.images[0].get_array())
    numbers = [float(text.get_text() or 0) for text in ax.texts]
    assert_allclose(numbers, shown.ravel(), atol=0.0051)
    cell = ax.get_window_extent().width / len(shown)
    for text, value in zip(ax.texts, shown.flat, strict=True):
        assert text.get_window_extent().width < cell
        colours = [to_rgb(text.get_color()), ax.images[0].to_rgba(value)[:3]]
        dark, light = sorted(np.power(colours, 2.2) @ [0.2126, 0.7152, 0.0722])
        assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_confusion_numbers_take_the_users_format_and_colour():
    display = WorkerConfusionDisplay(np.eye(2), classes=["a", "b"], worker="w")
    ax = display.plot(values_format=".1f", text_kw={"color": "red"}).ax_
    assert words(ax.texts) == ["1.0", "0.0", "0.0", "1.0"]
    assert {text.get_color() for text in ax.texts} == {"red"}


def test_gallery_pairs_each_image_with_its_task_and_votes(est, images, named):
    lowest = est.task_report().nsmallest(5, "waum").index
    del images[lowest[4]]
    display = AmbiguousImagesDisplay.from_estimator(est, images, n_tasks=5, n_cols=2)
    votes = named[1].groupby("task")["label"].value_counts()
    for task, ax in zip(lowest, display.axes_, strict=True):
        assert ax.get_title().split()[0] == task
        lines = [line.split()[:2] for line in ax.get_xlabel().splitlines()]
        assert {name: int(n[1:]) for name, n in lines} == votes[task].to_dict()
    for task, ax in zip(lowest[:4], display.axes_, strict=False):
        assert_array_equal(ax.images[0].get_array()[:, :, 0], images[task])
    assert words(display.axes_[4].texts) == ["no image"]


def test_displays_draw_where_asked_and_keep_dollar_signs(named):
    X, answers = named
    bad_math = r"$\no$"
    X, answers = X.set_axis(bad_math + X.index), bad_math + answers
    answers.loc[answers["worker"] == bad_math + "w0", "label"] = bad_math + "ant"
    est = quick().fit(X, answers)
    figure, axes = plt.subplots(1, 4)
    images = dict.fromkeys(X.index, np.eye(2))
    WAUMDistributionDisplay.from_estimator(est, by_class=True, ax=axes[0])
    WorkerAccuracyDisplay.from_estimator(est, ax=axes[1])
    WorkerConfusionDisplay.from_estimator(est, bad_math + "w0", ax=axes[2])
    gallery = AmbiguousImagesDisplay.from_estimator(est, images, n_tasks=2, ax=axes[3])
    figure.canvas.draw()

    assert plt.get_fignums() == [figure.number]
    assert bad_math + "ant" in words(axes[0].get_yticklabels())
    assert bad_math + "w0" in words(axes[1].texts)
    assert bad_math + "ant" in words(axes[2].get_xticklabels())
    assert gallery.axes_[0].get_position().x0 >= axes[3].get_position().x0 - 1e-9


def test_mistakes_are_named(est, images):
    with pytest.raises(TypeError, match="DawidSkene computes no WAUM"):
        WAUMDistributionDisplay.from_estimator(est.dawid_skene_)
    with pytest.raises(ValueError, match="The worker 'nobody' is unknown"):
        WorkerConfusionDisplay.from_estimator(est, "nobody")
    with pytest.raises(ValueError, match="'n_tasks' parameter must be an integer"):
        AmbiguousImagesDisplay.from_estimator(est, images, n_tasks=0)
    with pytest.raises(ValueError, match="Make ax with plt.subplots"):
        AmbiguousImagesDisplay.from_estimator(
            est, images, ax=plt.figure().add_axes((0, 0, 1, 1))
        )


def test_names_the_extra_when_matplotlib_is_missing(est, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        WorkerAccuracyDisplay.from_estimator(est)
