"""Move data between NumPy, torch and devices."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable
from torch.utils.data import Dataset, Subset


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
