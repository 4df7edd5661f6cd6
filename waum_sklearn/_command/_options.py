"""What each command was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    """The flags that say how to read the answers, which `_flags` describes."""

    answers: list[Path]
    task: list[str] | None
    worker: list[str] | None
    label: list[str] | None
    question: list[str] | None
    layout: str
    missing: list[str] | None
    encoding: str


@dataclass(frozen=True)
class Options(ReadOptions):
    """The flags that `waum run` and `waum predict` share."""

    out: Path
    format: str
    features: Path | None
    texts: str | None
    images: Path | None
    task_ids: Path | None
    encoder: str | None
    cache_dir: Path
    exclude_workers: list[str]
    device: str
    verbose: int

    def __post_init__(self) -> None:
        is_array = self.features and self.features.suffix.lower() == ".npy"
        if is_array and self.task_ids is None:
            raise ValueError("A .npy file has no task ids. Give them with --task-ids.")
        if self.task_ids is not None and not is_array:
            raise ValueError("--task-ids goes with a .npy file of --features.")
        if self.encoder is not None and not (self.texts or self.images):
            raise ValueError("--encoder needs --texts or --images to embed.")

    @property
    def kind(self) -> str:
        """What is given of the tasks: "table", "array", "texts", "images" or "none"."""
        if self.features is not None:
            return "table" if self.task_ids is None else "array"
        if self.texts is not None:
            return "texts"
        return "none" if self.images is None else "images"

    @property
    def inputs(self) -> list[Path | str]:
        """All that may name a file to be read."""
        data = filter(None, [self.features, self.task_ids, self.texts])
        return [*self.answers, *data, *self.exclude_workers]


@dataclass(frozen=True)
class PredictOptions(Options):
    """The flags of `waum predict`."""

    results: Path


@dataclass(frozen=True)
class RunOptions(Options):
    """The flags of `waum run`."""

    categorical: list[str]
    gold: list[Path]
    audit: list[Path]
    budget: int | None
    alpha: float | str
    prune_by: str
    margin: str
    aggregation: str
    order: list[str] | None
    groups: Path | None
    reference: list[str]
    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.categorical and self.kind != "table":
            raise ValueError("--categorical names a column of a table of --features.")
        is_vote = self.kind != "none" and self.aggregation == "weighted"
        if is_vote and (self.order or self.groups or self.reference):
            raise ValueError(
                "The weighted vote uses none of --order, --groups and --reference. "
                "Leave them out, or choose --aggregation posterior."
            )

    @property
    def inputs(self) -> list[Path | str]:
        """All that may name a file to be read."""
        return [*super().inputs, *self.gold, *self.audit, *filter(None, [self.groups])]
