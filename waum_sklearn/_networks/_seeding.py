"""Seed a training without a trace in any global random state."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .._utils._devices import cpu_by_default

# Layers draw from global generators, so threads have to take turns.
_GLOBAL_GENERATORS = threading.RLock()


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
