"""Choose the device on which torch works, and seed its generators for a while."""

import random
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from ._parameters import require

# Layers draw from global generators, so threads have to take turns.
_GLOBAL_GENERATORS = threading.RLock()


def resolve_device(device: Any) -> torch.device:
    """Give the device to use, or the CPU if it names a GPU that torch cannot use."""
    resolved = torch.device("cuda" if device == "auto" else device)
    if resolved.type != "cuda":
        return resolved
    # A GPU whose driver is too old is counted, though it is not available.
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    is_usable = (resolved.index or 0) < n_gpus and _has_kernels(resolved)
    return resolved if is_usable else torch.device("cpu")


def _has_kernels(gpu: torch.device) -> bool:
    """Tell whether this build of torch has code for the GPU's architecture."""
    try:
        torch.ones(1, device=gpu).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        return False
    return True


@contextmanager
def cpu_by_default() -> Iterator[None]:
    """Create tensors on the CPU unless told otherwise, whatever torch's default is."""
    # The context slows down every call to torch, so it is entered only if needed.
    is_needed = not torch.empty(0).is_cpu
    with torch.device("cpu") if is_needed else nullcontext():
        yield


def checked_device(device: Any) -> torch.device:
    """Give the device to train on."""
    is_named = re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", str(device)) is not None
    is_valid = is_named and str(device) in ("auto", str(resolve_device(device)))
    require(
        is_valid,
        "device",
        device,
        "'auto', 'cpu' or a CUDA device that is here, and that this torch supports",
    )
    return resolve_device(device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, then restore them."""
    gpus = [device] if device.type == "cuda" else []
    # The weights and the shuffling must be drawn on the CPU to be the same everywhere.
    with (
        _GLOBAL_GENERATORS,
        cpu_by_default(),
        torch.random.fork_rng(gpus, device_type="cuda"),
    ):
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        cudnn = torch.backends.cudnn
        cudnn_state = cudnn.deterministic, cudnn.benchmark
        try:
            cudnn.deterministic, cudnn.benchmark = True, False
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            # torch.manual_seed would also reseed the GPUs that are not ours.
            torch.default_generator.manual_seed(seed)
            if gpus:
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            yield
        finally:
            cudnn.deterministic, cudnn.benchmark = cudnn_state
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
