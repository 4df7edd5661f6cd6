"""How good the labels are: the workers' agreement, and what an audit shows."""

from ._agreement import krippendorff_alpha
from ._audit import class_shares, compare_models, label_accuracy
from ._intervals import Estimate

__all__ = [
    "Estimate",
    "class_shares",
    "compare_models",
    "krippendorff_alpha",
    "label_accuracy",
]
