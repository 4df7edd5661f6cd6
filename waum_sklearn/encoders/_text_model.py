"""Embed texts as a model's authors intend, through sentence-transformers."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from .._storage._format import register_part
from .._utils._extras import import_extra
from ._pretrained_files import detach_from_files, from_files, to_files

_MAX_TOKENS = 512


@dataclass(frozen=True, eq=False)
class TextModel:
    """A `SentenceTransformer`, with its own pooling, length, prompt and layers."""

    network: Any

    @classmethod
    def load(cls, name: str) -> tuple["TextModel", set[str]]:
        """Give the model, and the names of the weights that its files lack."""
        state = torch.get_rng_state()
        network = _load(name)
        untrained = set()
        if not torch.equal(state, torch.get_rng_state()):
            # The library does not report them, but each load draws them anew.
            again = _load(name).state_dict()
            weights = network.state_dict().items()
            untrained = {k for k, v in weights if not torch.equal(v, again[k])}
        if not network.module_kwargs:  # a plain transformer, which states no length
            network.max_seq_length = min(network.max_seq_length, _MAX_TOKENS)
        return cls(network), untrained

    @property
    def body(self) -> torch.nn.Module:
        """The transformer, without the layers after it."""
        transformer = self.network.transformers_model
        return self.network if transformer is None else transformer

    def recipe(self) -> str:
        """Describe what shapes an embedding beside the weights."""
        network = self.network
        tokenizer = getattr(network.tokenizer, "tokenizer", network.tokenizer)
        tokens = network.preprocess(["Éa, Text 1"])  # shows case and accent folding
        return repr(
            [
                "sentence-transformers",
                [layer.get_config_dict() for layer in network],
                (network.max_seq_length, network.truncate_dim),
                network.prompts.get(network.default_prompt_name),
                network.similarity_fn_name,
                sorted(tokenizer.get_vocab().items()),
                tokens["input_ids"].tolist(),
            ]
        )

    def embed(self, items: list[Any]) -> np.ndarray:
        """Embed one batch."""
        if len(self.network.modalities) > 1:
            # A model that also takes images would open a text that is a path or a URL.
            items = [{"text": text} for text in items]
        return self.network.encode(
            items,
            batch_size=len(items),
            show_progress_bar=False,
            # Under another similarity, the length of a vector has a meaning.
            normalize_embeddings=self.network.similarity_fn_name == "cosine",
        )


def _load(name: str) -> Any:
    network = import_extra("sentence_transformers", "embed").SentenceTransformer(
        name,
        device="cpu",
        trust_remote_code=False,
        local_files_only=os.path.isdir(name),
    )
    detach_from_files(network)
    tokenizer: Any = getattr(network, "tokenizer", None)
    if getattr(tokenizer, "pad_token", "") is None:  # any will do: padding is masked
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
    return network.float().eval()


def _write(model: TextModel) -> dict[str, Any]:
    return {"files": to_files(partial(model.network.save, create_model_card=False))}


register_part(
    TextModel, "text_model", _write, lambda files: TextModel(from_files(files, _load))
)
