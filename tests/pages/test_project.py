import numpy as np
import pandas as pd
import pytest

from waum_sklearn._pages._project import Project


def crowd(n_tasks=300, seed=0, shares=(0.4, 0.3, 0.3)):
    """The same three workers answer each task. More tasks leave the first alike."""
    labels = np.random.default_rng(seed).choice([*"abc"], 3 * n_tasks, p=shares)
    tasks = np.arange(n_tasks).repeat(3).astype(str)
    return pd.DataFrame({"task": tasks, "worker": [*"uvw"] * n_tasks, "label": labels})


def corrected(answers):
    return answers.assign(label=answers["label"].mask(answers.index < 5, "c"))


RARE = (0.99, 0.005, 0.005)
COUNTS = crowd().assign(worker="anonymous")
# The first run's answers, the second's, and whether they are one project when the file
# has the same name, and when it has another.
CASES = {
    "grown": (crowd(), crowd(20_000), True, True),
    "shuffled": (crowd(), crowd(400).sample(frac=1, random_state=0), True, True),
    "a part": (crowd(), crowd()[450:], True, True),
    "a worker less": (crowd(), crowd().query("worker != 'u'"), True, True),
    "renamed": (crowd(), crowd().replace("a", "z"), True, True),
    "merged": (crowd(), crowd().replace("a", "b"), True, True),
    "counts renamed": (COUNTS, COUNTS.replace("a", "z"), True, True),
    "corrected": (crowd(), corrected(crowd()), True, False),
    "other answers": (crowd(), crowd(seed=1), False, False),
    "other classes": (crowd(), crowd(seed=1).replace([*"abc"], [*"xyz"]), False, False),
    "other workers": (crowd(), crowd().assign(worker=[*"xyz"] * 300), False, False),
    "other rare": (crowd(shares=RARE), crowd(seed=1, shares=RARE), False, False),
    "other counts": (COUNTS, crowd(seed=1).assign(worker="anonymous"), False, False),
}


@pytest.mark.parametrize("case", CASES)
def test_which_runs_into_one_folder_are_one_project(case):
    first, second, *expected = CASES[case]
    earlier = Project.of(first, "one", ["one.csv"])
    for source, is_same in zip(["one.csv", "two.csv"], expected, strict=True):
        later = Project.of(second, "two", [source], earlier)
        assert (str(later) == str(earlier)) == is_same
        assert later.others == [earlier.id] * (not is_same)
    assert Project.of(second, "one", ["one.csv"]).id != earlier.id


def test_a_download_brings_its_id_only_to_answers_that_begin_alike():
    passed = [Project.of(crowd(), "one").id]
    assert [Project.of(crowd(400), "two", passed=passed).id] == passed
    assert Project.of(corrected(crowd(400)), "two", passed=passed).others == passed


def test_former_names_lead_to_the_latest():
    project = None
    for name in "axy":
        project = Project.of(crowd().replace("a", name), "one", [], project)
    assert project.renamed == {"a": "y", "x": "y"}
    assert Project.of(crowd(), "one", [], project).renamed == {"x": "a", "y": "a"}


def test_a_rare_class_that_was_corrected_away_was_not_renamed():
    answers = crowd().assign(label=lambda t: t["label"].mask(t.index == 0, "rare"))
    earlier = Project.of(answers, "one", ["one.csv"])
    later = Project.of(crowd(), "one", ["one.csv"], earlier)
    assert (later.id, later.renamed) == (earlier.id, {})
