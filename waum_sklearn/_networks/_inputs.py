"""The forms of `X` that torch adds: tensors, dicts of inputs and Datasets."""

import multiprocessing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch
from joblib import wrap_non_picklable_objects  # type: ignore[import-untyped]
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable
from skorch.helper import SliceDataset
from torch.utils.data import DataLoader, Dataset, IterableDataset, StackDataset, Subset

from .._data._features import Features, LazyRows, n_values, refuse_non_finite
from .._utils._arrays import row_blocks
from .._utils._devices import seeded
from .._utils._messages import some

# One tensor, or several that the module takes as keywords.
Input: TypeAlias = torch.Tensor | dict[str, torch.Tensor]


def from_tensor(X: Any) -> Any:
    """Turn a tensor into an array or a sparse matrix, and leave the rest as it is."""
    if not isinstance(X, torch.Tensor):
        return X
    X = X.detach().cpu()
    if X.dtype == torch.bfloat16:  # NumPy has no such type
        X = X.float()
    if X.layout == torch.strided:
        return X.numpy()
    X = X.to_sparse_coo().coalesce()
    return sparse.coo_array((X.values().numpy(), X.indices().numpy()), shape=X.shape)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Select rows of any container, and give the same kind of container."""
    if _is_dict(X):
        parts = {name: take_rows(part, rows) for name, part in X.items()}
        return type(X)(**parts) if isinstance(X, dict) else type(X)(parts)
    if isinstance(X, Dataset):
        return Subset(X, rows.tolist())
    if isinstance(X, torch.Tensor) and X.layout != torch.strided:
        return X.to_sparse_coo().index_select(0, torch.tensor(rows, device=X.device))
    return _safe_indexing(indexable(X)[0], rows)


def to_tensor(rows: np.ndarray | sparse.csr_array) -> torch.Tensor:
    """Give rows as a tensor, which shares their memory if it can."""
    # torch has neither long doubles nor a foreign byte order.
    native = rows.dtype.newbyteorder("=")
    rows = rows.astype(np.float64 if native == np.longdouble else native, copy=False)
    if isinstance(rows, np.ndarray):
        return torch.from_numpy(rows)
    rows = rows.tocoo()
    indices = torch.from_numpy(np.stack(rows.coords))
    return sparse_tensor(indices, torch.from_numpy(rows.data), rows.shape)


def sparse_tensor(
    indices: torch.Tensor, values: torch.Tensor, shape: tuple[int, ...]
) -> torch.Tensor:
    """Build a COO tensor from indices that are known to be valid."""
    # Some versions of torch warn despite the argument check_invariants=False.
    with torch.sparse.check_sparse_tensor_invariants(enable=False):
        return torch.sparse_coo_tensor(indices, values, shape, device=values.device)


def tensors_of(batch: Input) -> list[torch.Tensor]:
    """List the tensors of a batch."""
    return list(batch.values()) if isinstance(batch, dict) else [batch]


def is_dataset(X: Any) -> bool:
    """Tell whether `X` is a Dataset, a splitter's list of its items, or a dict."""
    if isinstance(X, list) and X:
        first = _input_of(X[0])
        if isinstance(first, Mapping):
            return any(getattr(part, "ndim", 0) > 0 for part in first.values())
        # A plain list of rows is left to scikit-learn.
        is_wrapped = first is not X[0] or isinstance(first, torch.Tensor)
        return is_wrapped and getattr(first, "ndim", 0) > 0
    return isinstance(X, Dataset | SliceDataset) or _is_dict(X)


def _is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # the DOK format is a dict


class DatasetRows(LazyRows):
    """The inputs of a Dataset, read when they are asked for.

    Several inputs are joined into one flat row, except on their way to a module.
    """

    def __init__(self, dataset: Any) -> None:
        if _is_dict(dataset):
            try:
                parts: Any = {k: np.asarray(from_tensor(v)) for k, v in dataset.items()}
                dataset = StackDataset(**parts)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"X is a dict of the inputs {some(list(dataset))}. Each must be a "
                    "dense array or tensor with one row per task: call a tokenizer "
                    "with padding=True."
                ) from error
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise ValueError(
                f"X is a {type(dataset).__name__}, whose items have no fixed positions "
                "to match the answers with. Give a Dataset that has __len__."
            )
        if len(dataset) == 0:
            raise ValueError("X is an empty Dataset. Give it one item per task.")
        if type(dataset) is SliceDataset and dataset.idx == 0:
            # It indexes each item, which is wrong where an item is not a pair.
            dataset = Subset(dataset.dataset, dataset.indices_.tolist())
        self.dataset = dataset
        with seeded(0, torch.device("cpu")):
            self.is_joined = isinstance(_input_of(dataset[0]), Mapping)
        first = self[np.array([0])]
        self.shape, self.dtype = (len(dataset), *first.shape[1:]), first.dtype

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        # Under one seed, random transforms give the same rows each time.
        with seeded(0, torch.device("cpu")):
            batch = _stack_inputs([self.dataset[i] for i in rows.tolist()])
        parts = [from_tensor(part) for part in tensors_of(_checked_batch(batch, rows))]
        if not self.is_joined:
            return parts[0]
        return np.hstack([part.reshape(len(rows), -1) for part in parts])


def _checked_batch(batch: Input, rows: np.ndarray) -> Input:
    """Refuse NaN and infinity as the `rows` are read: only a sample was checked."""
    for part in tensors_of(batch):
        # The sum is much faster, and finite in nearly every batch.
        if part.is_floating_point() and not part.sum().isfinite():
            is_finite = part.isfinite().reshape(len(part), -1).all(dim=1)
            refuse_non_finite(rows[~is_finite.cpu().numpy()])
    return batch


def _stack_inputs(items: list[Any]) -> Input:
    """Make one batch of the items' inputs, and leave out their labels."""
    inputs = [_input_of(item) for item in items]
    if isinstance(inputs[0], Mapping):
        return {name: _stack([x[name] for x in inputs]) for name in inputs[0]}
    return _stack(inputs)


def _stack(inputs: list[Any]) -> torch.Tensor:
    first = inputs[0]
    is_array = isinstance(first, np.ndarray | np.generic) and first.dtype.kind in "biuf"
    if not (is_array or isinstance(first, torch.Tensor)):
        raise ValueError(
            f"X gives inputs of type {type(first).__name__}. The items of a Dataset "
            "must be tensors or arrays of numbers, dicts of them, or tuples that start "
            "with one: add a transform that gives these."
        )
    if len(shapes := {tuple(x.shape) for x in inputs}) > 1:
        raise ValueError(
            f"The Dataset gives inputs of several shapes, such as {min(shapes)} and "
            f"{max(shapes)}. Resize, crop or pad them to one shape in its transform."
        )
    return torch.from_numpy(np.stack(inputs)) if is_array else torch.stack(inputs)


def _input_of(item: Any) -> Any:
    return item[0] if isinstance(item, tuple) and item else item


class Loader:
    """Reads batches of a Dataset, with worker processes if the `options` ask."""

    def __init__(self, dataset: Any, options: dict[str, Any]) -> None:
        if options.get("num_workers") and multiprocessing.current_process().daemon:
            raise ValueError(
                "This fit runs in a daemon process, such as a Dask worker, which may "
                "not start loader workers. Set iterator_train__num_workers=0."
            )
        if options.get("num_workers") and _is_in_joblib() and not _forks(options):
            # Classes that came to this job from a notebook need cloudpickle.
            dataset = wrap_non_picklable_objects(dataset, keep_wrapper=False)
            if start := options.get("worker_init_fn"):
                options["worker_init_fn"] = wrap_non_picklable_objects(start)
        # One loader serves every epoch, so that its workers can persist.
        self._batches: list[list[int]] = []
        self._loader = DataLoader(
            dataset,
            batch_sampler=self._batches,
            collate_fn=_stack_inputs,
            # With the global generator, the loader would change the shuffling.
            generator=torch.Generator().manual_seed(torch.initial_seed()),
            **options,
        )

    def read(self, batches: list[np.ndarray]) -> Iterator[Input]:
        """Give the inputs of each batch of rows."""
        self._batches[:] = [rows.tolist() for rows in batches]
        with _platform_start_method():
            return map(_checked_batch, iter(self._loader), batches)


def _is_in_joblib() -> bool:
    return multiprocessing.get_start_method(allow_none=True) == "loky"


def _forks(options: dict[str, Any]) -> bool:
    context = options.get("multiprocessing_context")
    context = context or multiprocessing.get_all_start_methods()[0]
    method = context if isinstance(context, str) else context.get_start_method()
    return method == "fork"


@contextmanager
def _platform_start_method() -> Iterator[None]:
    """Set joblib's start method aside: a loader's workers would not know its name."""
    if not _is_in_joblib():
        yield
        return
    multiprocessing.set_start_method(multiprocessing.get_all_start_methods()[0], True)
    try:
        yield
    finally:
        multiprocessing.set_start_method("loky", force=True)


class Resident(LazyRows):
    """An array, with the tensor from which networks take their batches."""

    def __init__(self, array: np.ndarray, tensor: torch.Tensor) -> None:
        self.array = array
        self.tensor = tensor
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.array[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process cannot use this one's memory on a GPU.
        return np.asarray, (self.array,)


def upload(X: Features, device: torch.device) -> Features:
    """Give a dense `X` a tensor: a view on the CPU, or a copy on a GPU with room."""
    tensor = _on_device(X, device) if isinstance(X, np.ndarray) else None
    return X if tensor is None else Resident(np.asarray(X), tensor)


def _on_device(X: np.ndarray, device: torch.device) -> torch.Tensor | None:
    if device.type == "cpu":
        is_viewable = X.flags.writeable and X.flags.c_contiguous and X.dtype.isnative
        return to_tensor(X) if is_viewable and X.dtype != np.longdouble else None
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    # The other half is for the network.
    if X.nbytes > (torch.cuda.mem_get_info(device)[0] + cached) / 2:
        return None
    tensor = torch.empty(X.shape, dtype=to_tensor(X[:1].copy()).dtype, device=device)
    for rows in row_blocks(len(X), n_values(X), 2**24):
        tensor[rows] = to_tensor(X[rows].copy())
    return tensor
