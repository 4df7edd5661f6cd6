"""Each kind of model gives the vectors that its authors intend, and keeps them."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers
from helpers import reload_with_names
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.base import clone
from sklearn.preprocessing import normalize
from stored_samples import FOLDER
from tiny_models import (
    SIZES,
    save_image_model,
    save_t5_model,
    save_text_model,
    save_two_towers,
)
from torch_defaults import default_of_torch

from waum_sklearn.encoders import ImageEncoder, TextEncoder

TEXTS = ["good good film", "bad", "bad bad bad film good good good"]
PIXELS = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)
VISION = SIZES | {"image_size": 16, "patch_size": 8}


def save_sentence_model(folder, pooling="cls", length=6, **options):
    body = modules.Transformer(str(save_text_model(folder / "body")))
    layers = [body, modules.Pooling(8, pooling), modules.Dense(8, 5)]
    model = SentenceTransformer(modules=layers, device="cpu", **options)
    model.max_seq_length = length
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model", model


def save_png(folder, pixels=PIXELS, name="image.png"):
    Image.fromarray(pixels).save(folder / name)
    return folder / name


PROMPT = {"prompts": {"query": "film "}, "default_prompt_name": "query"}


@pytest.mark.parametrize("similarity", ["cosine", "dot"])
def test_pooling_length_prompt_and_layers_are_the_models(tmp_path, similarity):
    folder, model = save_sentence_model(
        tmp_path, similarity_fn_name=similarity, **PROMPT
    )
    expected = model.encode(TEXTS, normalize_embeddings=similarity == "cosine")
    assert_allclose(TextEncoder(folder).fit_transform(TEXTS), expected, atol=1e-6)


@pytest.mark.parametrize("change", [{"pooling": "mean"}, {"length": 4}, PROMPT])
def test_cache_tells_models_with_the_same_weights_apart(tmp_path, change):
    encoder = TextEncoder(save_sentence_model(tmp_path)[0], cache_dir=tmp_path)
    before = encoder.fit_transform(TEXTS)
    model = save_sentence_model(tmp_path, **change)[1]
    after = encoder.fit_transform(TEXTS)
    assert_allclose(after, normalize(model.encode(TEXTS)), atol=1e-6)
    assert not np.allclose(after, before, atol=1e-4)


def test_t5_gives_the_mean_of_its_encoder_over_512_tokens(tmp_path):
    folder, text = save_t5_model(tmp_path), "good " * 400 + "bad " * 400
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(
        text, truncation=True, max_length=512, return_tensors="pt"
    ).input_ids
    tokens = transformers.T5EncoderModel.from_pretrained(folder)(ids).last_hidden_state
    expected = normalize(tokens.mean(dim=1).detach())
    assert_allclose(TextEncoder(folder).fit_transform([text]), expected, atol=1e-5)


def test_text_that_names_an_image_is_a_text(tmp_path):
    encoder = TextEncoder(save_two_towers(tmp_path)).fit()
    before = encoder.transform([str(tmp_path / "image.png")])
    assert_array_equal(encoder.transform([str(save_png(tmp_path))]), before)


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    folder = save_sentence_model(tmp_path)[0]
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    layers = json.loads((folder / "modules.json").read_text())
    layers[1]["type"] = "own.Layer"
    (folder / "modules.json").write_text(json.dumps(layers))
    with pytest.raises(ValueError, match="could not be loaded"):
        TextEncoder(folder).fit()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        (transformers.IJepaConfig(**VISION), lambda states: states.mean(dim=1)),
        (transformers.ViTMSNConfig(**VISION), lambda states: states[:, 0]),
        (transformers.ViTMAEConfig(**VISION), lambda states: states[:, 0]),
        (
            transformers.PoolFormerConfig(
                hidden_sizes=[8], depths=[1], num_encoder_blocks=1
            ),
            lambda states: states.mean(dim=(2, 3)),
        ),
    ],
    ids=["no class token", "class token", "random mask", "feature map"],
)
def test_model_without_a_pooler(tmp_path, config, pool):
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(save_image_model(tmp_path))
    network.config.mask_ratio = 0.0
    pixels = torch.tensor(PIXELS / 127.5 - 1).float().expand(1, 3, 16, 16)
    expected = pool(network(pixels).last_hidden_state).detach()
    vectors = ImageEncoder(tmp_path).fit_transform([save_png(tmp_path)])
    assert_allclose(vectors, expected, atol=1e-4)


def test_brightness_of_deep_images_can_be_compared(tmp_path):
    dim = PIXELS // 4
    paths = [
        save_png(tmp_path, dim),
        *(save_png(tmp_path, 257 * dim.astype("u2"), f"a.{e}") for e in ("png", "tif")),
        save_png(tmp_path, 257 * dim.astype("i4"), "a.pgm"),
        save_png(tmp_path, (dim.astype("f4") + 0.5) / 255, "float.tif"),
    ]
    vectors = ImageEncoder(save_image_model(tmp_path)).fit_transform(paths)
    assert_allclose(vectors, vectors[[0] * 5], atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_image_that_does_not_suit_its_type_warns(tmp_path, dtype):
    encoder = ImageEncoder(save_image_model(tmp_path)).fit()
    with pytest.warns(UserWarning, match="blank or clipped.*Rescale"):
        encoder.transform([save_png(tmp_path, PIXELS.astype(dtype), "a.tif")])


def test_thin_image_is_refused(tmp_path):
    path = save_png(tmp_path, np.zeros((1, 2_000), np.uint8))
    with pytest.raises(ValueError, match="image.png is over 1,000 times as long"):
        ImageEncoder(save_image_model(tmp_path)).fit_transform([path])


@pytest.mark.parametrize(
    ("kind", "save"),
    [
        (TextEncoder, lambda folder: save_sentence_model(folder, **PROMPT)[0]),
        (TextEncoder, save_t5_model),
        (TextEncoder, save_two_towers),
        (ImageEncoder, save_image_model),
        (ImageEncoder, save_two_towers),
    ],
)
def test_stored_encoder_is_builtins_and_needs_no_folder(tmp_path, kind, save, capfd):
    X = [*TEXTS, "good bad " * 400] if kind is TextEncoder else [save_png(tmp_path)]
    encoder = kind(str(save(tmp_path / "folder"))).fit()
    expected, state = encoder.transform(X), torch.get_rng_state()
    shutil.rmtree(tmp_path / "folder")
    capfd.readouterr()
    for _ in range(2):
        encoder, names = reload_with_names(encoder)
        assert names == {f"waum_sklearn.encoders.{kind.__name__}"}
        assert_array_equal(encoder.transform(X), expected)
    assert torch.equal(torch.get_rng_state(), state)
    assert capfd.readouterr() == ("", "")


def test_encoder_of_format_1_keeps_its_rules_and_its_own_cache(tmp_path):
    pytest.importorskip("kernels")  # the sample names it
    try:
        old = pickle.loads((FOLDER / "1/image_encoder.pkl").read_bytes())
    except AttributeError:
        pytest.skip("format 1 needs the transformers that wrote the encoder")
    old = pickle.loads(pickle.dumps(old)).set_params(cache_dir=tmp_path)
    new = clone(old).set_params(model=save_image_model(tmp_path / "model")).fit()
    full = np.where(PIXELS > 127, 255, 0).astype(np.uint8)
    paths = [
        save_png(tmp_path, full),
        save_png(tmp_path, 64 * full.astype("u2"), "b.png"),
    ]
    (old_full, old_dim), (new_full, new_dim) = (
        old.transform(paths),
        new.transform(paths),
    )
    assert_allclose([old_dim, new_full], [old_full] * 2, atol=1e-5)
    assert not np.allclose(new_dim, old_dim, atol=1e-2)


@pytest.mark.parametrize("kind", [TextEncoder, ImageEncoder])
@pytest.mark.parametrize("default", [torch.float64, "meta"])
def test_defaults_of_torch_change_nothing(tmp_path, kind, default):
    X = TEXTS if kind is TextEncoder else [save_png(tmp_path)]
    encoder = kind(save_two_towers(tmp_path))
    expected = encoder.fit_transform(X)
    with default_of_torch(default):
        assert_allclose(encoder.fit_transform(X), expected, atol=1e-6)


def test_model_with_no_padding_token(tmp_path):
    config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1)
    words = transformers.AutoTokenizer.from_pretrained(save_text_model(tmp_path / "a"))
    transformers.GPT2Model(config).save_pretrained(tmp_path / "b")
    words.backend_tokenizer.no_padding()
    words = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words.backend_tokenizer
    )
    assert words.pad_token is None
    words.save_pretrained(tmp_path / "b")
    encoder = TextEncoder(tmp_path / "b").fit()
    alone = [encoder.transform([text])[0] for text in TEXTS]
    assert_allclose(encoder.transform(TEXTS), alone, atol=1e-5)


def test_failed_load_gives_its_whole_cause(tmp_path):
    (save_text_model(tmp_path) / "config.json").write_text('{"model_type": "unheard"}')
    with pytest.raises(ValueError, match="could not be loaded") as caught:
        TextEncoder(tmp_path).fit()
    cause = str(caught.value.__cause__).strip()
    assert "\n" in cause
    assert cause in str(caught.value)


def test_encoder_stored_for_a_gpu_falls_back_to_the_cpu(tmp_path):
    encoder = TextEncoder(save_text_model(tmp_path), device="cpu").fit()
    expected = encoder.transform(TEXTS)
    stored = pickle.dumps(encoder.set_params(device="cuda:99"))
    assert_array_equal(pickle.loads(stored).transform(TEXTS), expected)
