"""The rules under which the encoders of format 1 keep their vectors.

These hold objects of the transformers that wrote them, and are stored again as they
are: another version cannot be trusted to save them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import normalize

from .._utils._image_files import open_rgb
from ..encoders._models import ImageModel
from ._format import stored_as


@stored_as("text_model_1")
@dataclass(frozen=True, eq=False)
class TextModel1:
    """The mean of the last layer over the tokens, at unit length."""

    network: Any
    tokenizer: Any
    max_tokens: int

    @property
    def body(self) -> torch.nn.Module:
        """The transformer."""
        return self.network

    def embed(self, items: list[Any]) -> np.ndarray:
        """Embed one batch."""
        inputs = self.tokenizer(
            items,
            padding=True,
            truncation=True,
            max_length=self.max_tokens,
            return_tensors="pt",
        ).to(next(self.network.parameters()).device)
        with torch.inference_mode():
            tokens = self.network(**inputs).last_hidden_state
        is_text = inputs["attention_mask"].unsqueeze(-1)
        return normalize((tokens * is_text).sum(dim=1).cpu().numpy())


@stored_as("image_model_1")
@dataclass(frozen=True, eq=False)
class ImageModel1(ImageModel):
    """Each image stretched to its brightest pixel; with no pooler, the first token."""

    def _open(self, path: Any) -> Any:
        return open_rgb(path)

    def _without_pooler(self, states: torch.Tensor) -> torch.Tensor:
        return states[:, 0]


def pop_model(state: dict[str, Any]) -> TextModel1 | ImageModel1:
    """Take a fitted encoder's model out of its attributes."""
    network, untrained = state.pop("model_"), state.pop("_untrained")
    if "_tokenizer" in state:
        return TextModel1(network, state.pop("_tokenizer"), state.pop("_max_tokens"))
    has_pooler = not any("pooler" in key for key in untrained)
    return ImageModel1(network, state.pop("_processor"), has_pooler, True)
