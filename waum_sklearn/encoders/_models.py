"""Pretrained models of texts and images: load them, embed with them, store them."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from .._storage._format import register_part
from .._utils._devices import cpu_by_default
from .._utils._extras import import_extra
from .._utils._image_files import WORKING_SIDE, open_rgb

_MAX_TOKENS = 512
# A processor enlarges the short side, which would make a thin image huge.
_MAX_ASPECT = 1_000


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the tables and bars of a load, and restore torch's random state after it."""
    library = import_extra("transformers", "embed").logging
    verbosity, has_bars = library.get_verbosity(), library.is_progress_bar_enabled()
    sentences = logging.getLogger("sentence_transformers")
    level = sentences.level
    library.set_verbosity_error()
    library.disable_progress_bar()
    sentences.setLevel(logging.ERROR)
    try:
        with cpu_by_default(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        sentences.setLevel(level)
        library.set_verbosity(verbosity)
        if has_bars:
            library.enable_progress_bar()


def _to_files(*savers: Callable[[str], object]) -> dict[str, bytes]:
    """Give what the `savers` write to a folder. Later libraries read these files."""
    with TemporaryDirectory() as folder, quietly():
        for save in savers:
            save(folder)
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths}


def _from_files(files: dict[str, bytes], load: Callable[[str], Any]) -> Any:
    """Write the `files` to a folder, and load a model from it."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, quietly():
        for name, content in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return load(folder)


def _detach_from_files(network: torch.nn.Module) -> None:
    """Copy the weights, which may map a file that is later deleted or rewritten."""
    for tensor in (*network.parameters(), *network.buffers()):
        tensor.data = tensor.data.clone()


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
    _detach_from_files(network)
    tokenizer: Any = getattr(network, "tokenizer", None)
    if getattr(tokenizer, "pad_token", "") is None:  # any will do: padding is masked
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
    return network.float().eval()


def _write_text_model(model: TextModel) -> dict[str, Any]:
    return {"files": _to_files(partial(model.network.save, create_model_card=False))}


def _read_text_model(files: dict[str, bytes]) -> TextModel:
    return TextModel(_from_files(files, _load))


@dataclass(frozen=True, eq=False)
class ImageModel:
    """A network, its processor, and how its output becomes one vector."""

    network: Any
    processor: Any
    has_pooler: bool  # False if the pooler's weights are random
    has_class_token: bool

    @classmethod
    def load(cls, name: str) -> tuple["ImageModel", set[str]]:
        """Give the model, and the names of the weights that its files lack."""
        import_extra("PIL", "embed")
        transformers = import_extra("transformers", "embed")
        network, report = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
        _detach_from_files(network)
        if hasattr(network.config, "mask_ratio"):
            network.config.mask_ratio = 0.0  # MAE would hide patches at random
        processor = transformers.AutoImageProcessor.from_pretrained(
            name, trust_remote_code=False
        )
        untrained = set(report["missing_keys"])
        has_pooler = not any("pooler" in key for key in untrained)
        has_class_token = any(
            key.endswith(("cls_token", "class_embedding"))
            for key in network.state_dict()
        )
        model = cls(network.float().eval(), processor, has_pooler, has_class_token)
        return model, untrained

    @property
    def body(self) -> torch.nn.Module:
        """The network, or its tower for images if it has several, as CLIP does."""
        return getattr(self.network, "vision_model", self.network)

    def recipe(self) -> str:
        """Describe what shapes an embedding beside the weights."""
        return f"scaled by type, pooled by kind {self.processor.to_json_string()}"

    def embed(self, items: list[Any]) -> np.ndarray:
        """Embed one batch."""
        # One at a time, so that a batch of photos is never in memory at full size.
        batch = torch.cat([self._pixels(item) for item in items])
        weights = next(self.body.parameters())
        with torch.inference_mode():
            output = self.body(pixel_values=batch.to(weights))
        return self._pooled(output).flatten(start_dim=1).cpu().numpy()

    def _pixels(self, path: Any) -> torch.Tensor:
        image = self._open(path)
        if max(image.size) > _MAX_ASPECT * min(image.size):
            raise ValueError(
                f"The image {path} is over {_MAX_ASPECT:,} times as long as it is "
                "wide. Crop it, or remove it and its task."
            )
        return self.processor(image, return_tensors="pt")["pixel_values"]

    def _open(self, path: Any) -> Any:
        return open_rgb(path, WORKING_SIDE, stretch=False)

    def _pooled(self, output: Any) -> torch.Tensor:
        if self.has_pooler and output.get("pooler_output") is not None:
            return output.pooler_output
        return self._without_pooler(output.last_hidden_state)

    def _without_pooler(self, states: torch.Tensor) -> torch.Tensor:
        if states.ndim == 4:  # images x channels x height x width
            return states.mean(dim=(2, 3))
        return states[:, 0] if self.has_class_token else states.mean(dim=1)


def _write_image_model(model: ImageModel) -> dict[str, Any]:
    files = _to_files(model.network.save_pretrained, model.processor.save_pretrained)
    # The files hold a random pooler like any other.
    return {"files": files, "has_pooler": model.has_pooler}


def _read_image_model(files: dict[str, bytes], has_pooler: bool) -> ImageModel:
    return replace(_from_files(files, ImageModel.load)[0], has_pooler=has_pooler)


register_part(TextModel, "text_model", _write_text_model, _read_text_model)
register_part(ImageModel, "image_model", _write_image_model, _read_image_model)
