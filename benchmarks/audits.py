"""How often the intervals of the metrics hold the truth, and how wide they are.

The part crowd_kit needs the benchmark extra.
"""

import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from common import RealSet, load, parser, run, show
from scipy import stats

from waum_sklearn import Consensus, DawidSkene, WAUMAggregator, metrics
from waum_sklearn._data._gold import class_codes
from waum_sklearn._reports._summary import summarize
from waum_sklearn.metrics._audit import Audit

WITH_FEATURES = ["music", "labelme"]
RATINGS = ["movie_reviews", "llm_judges", "web"]
SEVERAL_LABELS = ["sonyc", "chexpert"]
Z = stats.norm.isf(0.05)


def with_a_truth(folder):
    """Give the answers and the truth of the answered tasks that have a truth."""
    answers, truth = load(folder.parent, folder.name)
    return answers[answers["task"].isin(truth.index)], truth


def fits(folder, answers):
    yield "Consensus", Consensus().fit(answers)
    yield "DawidSkene", DawidSkene().fit(answers)
    rng = np.random.default_rng(0)
    is_kept = rng.random(len(answers)) < 0.3
    shuffled = answers["label"].where(is_kept, rng.permutation(answers["label"]))
    yield "70% shuffled", DawidSkene().fit(answers.assign(label=shuffled))
    if folder.name in WITH_FEATURES:
        X = RealSet.load(folder.parent, folder.name).X
        yield "WAUMAggregator", WAUMAggregator(random_state=0).fit(X, answers)


def models(labels, answers):
    """Give the fit's own labels, a near copy of them, and one answer per task."""
    first = answers.drop_duplicates("task").set_index("task")["label"][labels.index]
    near = labels.where(np.arange(len(labels)) % 20 > 0, first)
    return {"labels": labels, "near copy": near, "first answer": first}


def holds(low, truth, high):
    return (low - 1e-9 <= truth) & (truth <= high + 1e-9)


def audit_often(fitted, answers, truth, size, repeats):
    # Ids are matched once: in the public functions, that takes most of the time.
    full = Audit.of(summarize(fitted), truth)
    predictions = models(pd.Series(fitted.labels_, fitted.tasks_), answers)
    labels = [class_codes(one, full.classes) for one in predictions.values()]
    accuracies = np.mean(labels == full.truth, axis=1)
    gains = accuracies - accuracies[0]
    is_of_class = full.truth[:, None] == np.arange(len(full.classes))
    rng, runs = np.random.default_rng(0), []
    for _ in range(repeats):
        drawn = rng.permutation(len(truth)) < size
        audit = replace(full, truth=np.where(drawn, full.truth, -1), is_sampled=drawn)
        _, low, high = audit.class_shares().to_numpy().T
        table = audit.compare(labels).to_numpy()
        is_covered = holds(table[:, 1], accuracies, table[:, 2])
        is_clean = (labels[0] == full.truth)[drawn].all()
        variance = is_of_class[drawn].var(axis=0) / size
        wilson = np.sqrt(variance + (Z / size / 2) ** 2) / (1 + Z**2 / size)
        runs.append(
            {
                "accuracy": is_covered[0],
                "shares": holds(low, is_of_class.mean(axis=0), high),
                "models": is_covered,
                "differences": holds(table[:, 4], gains, table[:, 5]),
                "width": np.mean(high - low),
                "Wald": 2 * Z * np.sqrt(variance).mean(),
                "Wilson": 2 * Z * wilson.mean(),
                "alarms": any("not look random" in text for text in audit.warnings()),
                "no error": is_clean,
            }
        )
    mean = {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}
    covered = ["accuracy", "shares", "models", "differences"]
    return {
        **{key: 100 * mean[key].min() for key in covered},
        **{key: mean["width"] / mean[key] for key in ["Wald", "Wilson"]},
        # The audit's own interval, if it too counted its tasks as known.
        "finite": mean["width"] / mean["Wilson"] / np.sqrt(1 - size / len(truth)),
        "alarms": round(mean["alarms"] * repeats),
        "no error %": 100 * mean["no error"],
        "rarest %": 100 * is_of_class.mean(axis=0)[is_of_class.any(axis=0)].min(),
    }


def real(arguments):
    rows, size, repeats = {}, arguments.size, arguments.repeats
    for folder in sorted(path.parent for path in arguments.data.glob("*/answers.csv")):
        columns = pd.read_csv(folder / "answers.csv", nrows=0).columns
        if "question" in columns or folder.name in SEVERAL_LABELS:
            continue
        answers, truth = with_a_truth(folder)
        if len(truth) > size:
            for name, fitted in fits(folder, answers):
                result = audit_often(fitted, answers, truth, size, repeats)
                rows[name, folder.name] = result
    table = pd.DataFrame(rows).T.sort_index()
    show("Coverage in %, of the worst class or model; widths over the audit's", table)
    summary = dict.fromkeys(table.columns[:4], "min")
    summary |= dict.fromkeys(table.columns[4:7], "mean") | {"alarms": "sum"}
    show("Lowest coverage, and mean width", table.groupby(level=0).agg(summary))


def hard(arguments):
    """Simulate labels that the model is sure of, with errors that an audit may miss."""
    size, repeats = arguments.size, arguments.repeats
    rows, place = {}, np.arange(5000)
    for share in [0.002, 0.01, 0.02, 0.03, 0.05]:
        common, rare = place % 2, np.where(place < share * len(place), 2, place % 2)
        for case, (given, truth) in {
            "the crowd misses a class": (common, rare),
            "the crowd invents a class": (rare, common),
            "the crowd finds a class": (rare, rare),
        }.items():
            # One answer for the class keeps it among the fit's.
            given = pd.Series(given).mask(place == 0, 2)
            answers = pd.DataFrame({"task": place.repeat(3), "worker": [*"abc"] * 5000})
            answers["label"] = given[answers["task"]].to_numpy()
            fitted = DawidSkene().fit(answers)
            result = audit_often(fitted, answers, pd.Series(truth), size, repeats)
            rows[case, 100 * share] = result
    table = pd.DataFrame(rows).T.sort_index()[["accuracy", "shares", "no error %"]]
    show("Simulated: coverage in %, by the rare class's share in %", table)


def crowd_kit(arguments):
    from crowdkit.metrics.data import alpha_krippendorff

    gaps = {}
    for path in sorted(arguments.data.glob("*/answers.csv")):
        # crowd-kit would compare a worker's repeated answers with each other.
        answers = pd.read_csv(path).drop_duplicates(["task", "worker"])
        if "question" in answers or path.parent.name in [*SEVERAL_LABELS, "chaosnli"]:
            continue
        theirs = {"nominal": alpha_krippendorff(answers)}
        if path.parent.name in RATINGS:
            theirs["interval"] = alpha_krippendorff(answers, lambda a, b: (a - b) ** 2)
        for level, value in theirs.items():
            ours = metrics.krippendorff_alpha(answers, level).value
            gaps[path.parent.name, level] = abs(ours - value)
    print(
        f"Alpha is within {max(gaps.values()):.0e} of crowd-kit's in {len(gaps)} cases"
    )


def simulated_ratings(n_tasks, per_task, accuracy, prior, rng):
    task = np.arange(n_tasks).repeat(per_task)
    truth = rng.choice(len(prior), n_tasks, p=prior)[task]
    guess = rng.choice(len(prior), len(task), p=prior)
    label = np.where(rng.random(len(task)) < accuracy, truth, guess)
    return task, np.arange(len(task)) % per_task, label


def agreement(arguments):
    """A simulated worker knows the class, or else guesses: alpha is accuracy**2."""
    rng, rows = np.random.default_rng(0), {}
    priors = {"5 even": [0.2] * 5, "3 uneven": [0.85, 0.1, 0.05], "rare": [0.97, 0.03]}
    for classes, prior in priors.items():
        for accuracy in [0.3, 0.8, 0.99]:
            for n_tasks in [30, 100, 300]:
                covered = {"nominal": [], "ordinal": [], "interval": []}
                for _ in range(arguments.repeats):
                    answers = simulated_ratings(n_tasks, 3, accuracy, prior, rng)
                    for level in covered if np.ptp(answers[2]) else []:
                        _, low, high = metrics.krippendorff_alpha(answers, level)
                        covered[level].append(low <= accuracy**2 <= high)
                rows[classes, accuracy**2, n_tasks] = pd.DataFrame(covered).mean()
    show("Coverage of alpha in %, by classes, alpha, tasks", 100 * pd.DataFrame(rows).T)

    for n_classes in [5, 5_000]:
        prior = np.full(n_classes, 1 / n_classes)
        answers = simulated_ratings(250_000, 4, 0.8, prior, rng)
        for level in ["nominal", "ordinal"]:
            start = time.process_time()
            metrics.krippendorff_alpha(answers, level)
            seconds = time.process_time() - start
            print(f"A million answers, {n_classes} classes, {level}: {seconds:.2f} s")


if __name__ == "__main__":
    parts = [real, hard, crowd_kit, agreement]
    warnings.simplefilter("ignore", UserWarning)
    options = parser(__doc__, parts)
    options.add_argument("--repeats", type=int, default=300)
    options.add_argument("--size", type=int, default=100, help="of an audit")
    run(parts, options.parse_args())
