"""One vector for each transcript's user text."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from relational_gym.errors import InputError

MAX_WINDOW = 8192
MAX_OVERLAP = 256
COMPONENTS = 100
_SPARE_TOKENS = 16  # For special tokens, and for a word that is split differently at a chunk's edge.

Embedder = str | Callable[[list[str]], np.ndarray]


def embed(documents: list[str], model: Embedder) -> np.ndarray:
    """`model` is a sentence-transformers name or folder, `tfidf` (word counts; no download), or a function."""
    if callable(model):
        vectors = np.asarray(model(documents), float)
    else:
        vectors = _word_counts(documents) if model == "tfidf" else pooled_chunks(documents, _load(model))
    if vectors.ndim != 2 or len(vectors) != len(documents) or not np.isfinite(vectors).all():
        raise InputError("the embedding model must give one row of finite numbers for each text")
    return normalize(vectors)


def pooled_chunks(documents: list[str], model: Any) -> np.ndarray:
    """The mean over overlapping chunks, so that a model with a short window still reads the whole transcript."""
    window = min(model.max_seq_length or MAX_WINDOW, MAX_WINDOW) - _SPARE_TOKENS
    chunks = [split(document, model.tokenizer, window) for document in documents]
    vectors = model.encode([chunk for parts in chunks for chunk in parts], normalize_embeddings=True)
    return np.array([part.mean(0) for part in np.split(vectors, np.cumsum([len(parts) for parts in chunks])[:-1])])


def split(document: str, tokenizer: Any, window: int) -> list[str]:
    spans = tokenizer(document, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    if len(spans) <= window:
        return [document]
    overlap = min(MAX_OVERLAP, window // 4)
    starts = range(0, len(spans) - overlap, window - overlap)
    return [document[spans[start][0] : spans[min(start + window, len(spans)) - 1][1]] for start in starts]


def _load(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the embedding model {name!r}: {error}") from None


def _word_counts(documents: list[str]) -> np.ndarray:
    try:
        counts = TfidfVectorizer(sublinear_tf=True, max_features=20_000).fit_transform(documents)
    except ValueError:
        raise InputError("the users' messages hold no words to cluster") from None
    if min(counts.shape) <= COMPONENTS:
        return counts.toarray()
    return TruncatedSVD(COMPONENTS, random_state=0).fit_transform(counts)
