"""TF-IDF of words and word pairs, which keeps none of the words.

A term is known only by a hash of 20 bits, and only if two texts have it.
"""

import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import chain, groupby
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.preprocessing import normalize

from .._utils._arrays import divide

MAX_TERMS = 20_000
_MIN_TEXTS = 2
_N_HASHES = 2**20

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_JOINERS = "\u200c\u200d"

Terms = dict[str, Any]


def learn_terms(texts: Iterable[str]) -> tuple[Terms, Any, np.ndarray]:
    """Choose the terms. Give them, the matrix, and each text's held-out distance."""
    counts = _count_hashes(texts)
    n_texts = np.bincount(counts.indices, minlength=_N_HASHES)
    frequent = np.argsort(-n_texts, kind="stable")[:MAX_TERMS]
    hashes = np.sort(frequent[n_texts[frequent] >= _MIN_TEXTS]).astype(np.int32)
    if len(hashes) == 0:
        hashes = np.zeros(1, np.int32)  # a model needs a column, even an empty one
    idf = np.log((1 + counts.shape[0]) / (1 + n_texts[hashes])) + 1
    terms = {"hashes": hashes, "idf": idf.astype(np.float32)}
    # Without one of its texts, a term would fare as those that have a text fewer.
    is_kept = np.bincount(hashes, minlength=_N_HASHES)
    share_kept = divide(np.bincount(n_texts, is_kept), np.bincount(n_texts))
    share_kept[:_MIN_TEXTS] = 0
    share_kept[max(_MIN_TEXTS, n_texts[hashes].min() + 1) :] = 1
    distances = _unknown_share(counts, share_kept[(n_texts - 1).clip(min=0)])
    return terms, _weigh(counts[:, hashes], terms["idf"]), distances


def apply_terms(terms: Terms, texts: Iterable[str]) -> tuple[Any, np.ndarray | None]:
    """Give the matrix of later texts, and their distances from those of the run."""
    if "terms" in terms:  # a pickled model lists them, split as they were then
        counter = CountVectorizer(
            token_pattern=r"[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+|\S",
            ngram_range=(1, 2),
            vocabulary=terms["terms"],
            dtype=np.float32,
        )
        return _weigh(counter.transform(texts), np.array(terms["idf"])), None
    counts, hashes = _count_hashes(texts), terms["hashes"]
    distances = _unknown_share(counts, np.bincount(hashes, minlength=_N_HASHES))
    return _weigh(counts[:, hashes], terms["idf"]), distances


def _count_hashes(texts: Iterable[str]) -> Any:
    return HashingVectorizer(
        preprocessor=lambda text: unicodedata.normalize("NFC", text).lower(),
        token_pattern=token_pattern(),
        ngram_range=(1, 2),
        n_features=_N_HASHES,
        norm=None,
        alternate_sign=False,
        dtype=np.float32,
    ).transform(texts)


@cache
def token_pattern() -> str:
    """Match a word or any other character, each with its combining marks."""
    # Python's patterns have no class for marks. Planes 0, 1 and 14 hold them all.
    characters = map(chr, chain(range(0x20000), range(0xE0000, 0xE0200)))
    runs = groupby(characters, lambda c: unicodedata.category(c).startswith("M"))
    spans = [list(run) for is_mark, run in runs if is_mark]
    mark = f"[{''.join(f'{span[0]}-{span[-1]}' for span in spans)}{_JOINERS}]"
    letter = rf"[^\W{_UNSPACED}]"
    return rf"{letter}+(?:{mark}+{letter}*)*|\S{mark}*"


def _weigh(counts: Any, idf: np.ndarray) -> Any:
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices].astype(np.float32)
    return sparse.csr_array(normalize(counts))


def _unknown_share(counts: Any, is_known: np.ndarray) -> np.ndarray:
    """Give the share of each text's terms that are unknown; 1 if it has none."""
    return 1 - divide(counts.sign() @ is_known, np.diff(counts.indptr))
