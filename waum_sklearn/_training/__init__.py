"""Everything that touches torch."""

from ._defaults import CRITERION
from ._lazy import DatasetRows, is_dataset
from ._settings import checked_device, is_skorch_setting
from ._tensors import from_tensor, on_cpu, take_rows
from ._trainer import Trainer, predict_proba

__all__ = [
    "CRITERION",
    "DatasetRows",
    "Trainer",
    "checked_device",
    "from_tensor",
    "is_dataset",
    "is_skorch_setting",
    "on_cpu",
    "predict_proba",
    "take_rows",
]
