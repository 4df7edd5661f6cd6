"""Which runs are one project, and so share the decisions of their review pages.

A project's id is a digest of all the answers of its first run, so two data sets that
differ in one answer are two projects. A later run keeps the id if its answers begin
with exactly those, or if it goes into the project's folder and agrees with a sample of
the earlier answers, which the folder's review.html holds.
"""

import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from .._data._table import COLUMNS

_N_SAMPLED = 50_000
_N_SHARED = 20  # answers that two runs must share, unless one hardly has that many
_N_MERGED = 10  # a class with fewer answers may have been corrected, and not merged


@dataclass(frozen=True, eq=False)
class Project:
    """A data set through all its runs."""

    id: str
    name: str
    classes: list[str]
    sample: list[list[int]]  # of the answers, from `_sample`
    sources: list[int] = field(default_factory=list)  # hashes of where they were read
    renamed: dict[str, str] = field(default_factory=dict)  # by a class's former name
    others: list[str] = field(default_factory=list)  # ids that may be the same data

    def __str__(self) -> str:
        return f"{self.name}-{self.id}"

    @classmethod
    def of(
        cls,
        answers: pd.DataFrame,
        name: str,
        sources: Iterable[str] = (),
        earlier: Self | None = None,
        passed: Iterable[str] = (),
    ) -> Self:
        """Give the project of a run, from its `answers` in the order of their files.

        `earlier` is that of the results folder. `passed` are the ids in the downloads.
        """
        table = answers.filter([*COLUMNS, "question"])
        hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
        prefixes = hashes.cumsum() >> np.uint64(24)  # the ids of the first 1, 2... rows
        new = cls(
            f"{prefixes[-1]:010x}",
            re.sub(r"[\W_]+", "-", name)[:40].strip("-") or "answers",
            [str(label) for label in answers["label"].unique()],
            _sample(answers),
            [zlib.crc32(source.encode(errors="replace")) for source in sources],
        )
        known = [*([earlier.id] if earlier and earlier.id else []), *passed]
        continued = [id_ for id_ in known if int(id_, 16) in prefixes]
        if earlier is not None:
            renamed, is_same_data = _compare(earlier, new)
            if is_same_data or earlier.id in continued:
                new = new._following(earlier, renamed)
                continued.insert(0, earlier.id)
        id_ = next(filter(None, continued), new.id)  # a converted page has no id
        return replace(new, id=id_, others=sorted({*new.others, *known} - {id_}))

    def _following(self, earlier: Self, renamed: dict[str, str]) -> Self:
        """Inherit the name, the sources and the classes' former names."""
        chained = {old: renamed.get(new, new) for old, new in earlier.renamed.items()}
        renamed = chained | renamed
        return replace(
            self,
            name=earlier.name or self.name,
            sources=sorted({*earlier.sources, *self.sources}),
            renamed={old: renamed[old] for old in renamed if old not in self.classes},
            others=earlier.others,
        )

    @classmethod
    def read(cls, page: Path) -> Self | None:
        """Give the project of a review page, if `page` is one."""
        try:
            text = page.read_text(encoding="utf-8").partition('application/json">')[2]
            data = json.JSONDecoder().raw_decode(text)[0]
            if "project" in data:
                return cls(**data["project"])
            from .._storage._format_2 import to_project

            return cls(**to_project(data))
        except (OSError, ValueError, KeyError, TypeError):
            return None


def _sample(answers: pd.DataFrame) -> list[list[int]]:
    """Give answers as ``[key, value]``: a hash of the task and worker, and the label's.

    Those with the lowest keys are kept, so any two runs sample the same answers.
    Stored pages and decisions hold these hashes, so they must not change.
    """
    task, worker, label = (_hashed(answers[name]) for name in COLUMNS)
    if "question" in answers:
        task = pd.util.hash_array(task) ^ _hashed(answers["question"])
    # Hashed twice, or task 1 of worker 2 would be task 2 of worker 1. JavaScript's
    # numbers hold the 44 bits that are left.
    keys = (task ^ pd.util.hash_array(worker)) >> np.uint64(20)
    last = min(_N_SAMPLED, len(keys)) - 1
    kept = keys <= np.partition(keys, last)[last]
    sample = pd.DataFrame({"key": keys[kept], "value": _values(label[kept])})
    sample = sample.astype(np.int64)
    # A repeat gets a value of its own: counts of votes all come from one worker.
    sample["value"] += sample.groupby(["key", "value"]).cumcount()
    return sample.sort_values(["key", "value"])[:_N_SAMPLED].to_numpy().tolist()


def _hashed(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return stable_hashes(distinct.tolist())[codes]


def _values(hashes: np.ndarray) -> np.ndarray:
    return (hashes % np.uint64(2**20)).astype(np.int64)


def _labels_by_key(project: Project, last_key: int) -> dict[int, Counter[str]]:
    """Undo `_sample`, as far as the labels go."""
    names = pd.Series(project.classes, _values(stable_hashes(project.classes)))
    names = names.sort_index()
    keys, values = np.array(project.sample).T
    given = names.iloc[names.index.searchsorted(values, side="right") - 1]
    labels: dict[int, Counter[str]] = defaultdict(Counter)
    for key, name in zip(keys[keys <= last_key].tolist(), given, strict=False):
        labels[key][name] += 1
    return labels


def _compare(earlier: Project, later: Project) -> tuple[dict[str, str], bool]:
    """Give the classes that were renamed, and whether the answers agree."""
    last_key = min(earlier.sample[-1][0], later.sample[-1][0])
    old, new = _labels_by_key(earlier, last_key), _labels_by_key(later, last_key)
    shared = [key for key in old if key in new]
    n_fewer = min(len(old), len(new))
    if not shared or len(shared) < max(n_fewer / 4, min(_N_SHARED, n_fewer / 2)):
        return {}, False
    before, after = [old[key] for key in shared], [new[key] for key in shared]
    gone = set(earlier.classes) - set(later.classes)
    renamed = _renamed(before, after, gone, set(earlier.classes))
    before = [Counter(renamed.get(y, y) for y in one.elements()) for one in before]
    n_changed = sum(map(_differ, before, after))
    # Only a file that was read before can have been corrected. Another data set under
    # its name would differ about as often as answers to different tasks do.
    by_chance = sum(map(_differ, before, after[1:] + after[:1]))
    is_same_file = not set(earlier.sources).isdisjoint(later.sources)
    return renamed, n_changed <= (by_chance / 2 if is_same_file else 0)


def _renamed(
    before: list[Counter[str]], after: list[Counter[str]], gone: set[str], had: set[str]
) -> dict[str, str]:
    """Find the class that all the answers of each class that is `gone` now give."""
    became: dict[str, list[set[str]]] = defaultdict(list)
    for old, new in zip(before, after, strict=True):
        for name in gone.intersection(old):
            became[name].append(set(new - old))
    renamed = {}
    for name, gained in became.items():
        names = set.intersection(*gained)
        if len(names) == 1 and (len(gained) >= _N_MERGED or names.isdisjoint(had)):
            renamed[name] = names.pop()
    return renamed


def _differ(a: Counter[str], b: Counter[str]) -> bool:
    """Allow for a worker who answers again: one side then holds the other."""
    return a != b and not (a <= b or b <= a)


def stable_hashes(values: Iterable[object]) -> np.ndarray:
    """Hash each value's text to 64 bits, alike in every process."""
    texts = np.array([str(value) for value in values], dtype=object)
    return pd.util.hash_array(texts, categorize=False)
