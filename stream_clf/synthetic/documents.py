"""Synthetic tf-idf documents with the shape of the Reuters corpus RCV1."""

import functools
import itertools
import math
from typing import Literal, NamedTuple

import numpy as np

from stream_clf.arguments import check_choice, check_integer
from stream_clf.chunk import Chunk, index_type
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.row_orders import uniform
from stream_clf.kernels.bits import trailing_zeros
from stream_clf.kernels.compiler import exact_kernel
from stream_clf.kernels.rows import Array, Csr
from stream_clf.synthetic.generated import MOST_FEATURES, STEP, RowRandom, generated, scramble, u64

_NON_ZEROS = 75
_MEDIAN_WORDS, _FEWEST_WORDS, _MOST_WORDS = 67, 8, 1000
_TOPICAL_SHARE = 0.3
_ZIPF_SHIFT = 8.0
_SIDE_TOPIC_CHANCES = (0.9, 0.7, 0.45, 0.2)
_MAIN_TOPIC_SHARES = 4  # of the topical words, where each side topic has one share
_RELATED_CHANCE = 0.7
_LABEL_NOISE = 0.04
_ONE, _SIX, _LOW_SIX = u64(1), u64(6), u64(63)
_TERM_WEIGHTS = 1 + np.log(np.maximum(np.arange(256), 1))


def rcv1_shaped(
    n_rows: int = 804_414,
    n_features: int = 47_236,
    target: Literal["binary", "topic", "topics"] = "binary",
    random_state: int = 0,
    *,
    n_topics: int = 103,
    chunk_rows: int | None = None,
) -> Dataset:
    """Synthetic documents: sparse, unit-norm tf-idf rows with about 75 non-zeros each.

    Word frequencies follow Zipf's law. A document has one main topic and a few side topics, and
    draws some of its words from them. Rows are generated when they are read.

    Parameters
    ----------
    n_rows : int
        The number of rows. A shorter dataset is the beginning of a longer one.
    n_features : int
        The size of the vocabulary, up to 2**24.
    target : {"binary", "topic", "topics"}
        "binary" gives labels of -1 and 1, of which a linear model gets 5 to 12% wrong. "topic"
        gives the main topic. "topics" gives all topics, about three a row, as a multilabel target.
        The rows are the same for all three.
    random_state : int
        Chooses the rows, and not their distribution: another seed gives a test set.
    n_topics : int
        The number of topics. Some are far commoner than others.
    chunk_rows : int, optional
        The most rows in a chunk, which does not change them. By default chunks take about 8 MB.

    Returns
    -------
    Dataset
        With float32 values.
    """
    check_integer("n_features", n_features, 1, MOST_FEATURES)
    check_integer("n_topics", n_topics, 2, 10_000)
    check_choice("target", target, ("binary", "topic", "topics"))
    value_bytes = 4 + np.dtype(index_type(n_features)).itemsize
    schema = Schema(
        n_rows,
        int(n_features),
        sparse=True,
        classes=np.array([-1, 1]) if target == "binary" else np.arange(n_topics),
        multilabel=target == "topics",
        dtype="float32",
        row_bytes=_NON_ZEROS * value_bytes + 8 + (n_topics if target == "topics" else 4),
        origin="The synthetic corpus",
    )
    draw = functools.partial(_draw, int(n_features), int(n_topics), target)
    return generated(draw, schema, random_state, chunk_rows)


class Language(NamedTuple):
    """The word of rank r has a frequency of about 1 / (r + shift), and column r * `stride`."""

    width: int
    stride: int
    rarity: float  # the idf of rank r is log(1 + (r + shift) * rarity)
    topic_words: Array  # ranks, by topic and by one byte of chance


class WordCounts(NamedTuple):
    """A document's words, with a two-level bitmap that lists them in order without a sort."""

    counts: Array
    idf: Array
    low_bits: Array
    high_bits: Array


def _draw(width: int, n_topics: int, target: str, random: RowRandom) -> Chunk:
    topics = _topics(n_topics, random)
    targets: Array = topics[:, 0].copy()
    if target == "binary":
        # Odd topics are positive. Related topics are an even distance apart, so they mostly agree.
        targets = (targets % 2) ^ (random.uniform(1) < _LABEL_NOISE)
    elif target == "topics":
        targets = np.zeros((len(topics), n_topics), np.uint8)
        np.put_along_axis(targets, topics, 1, axis=1)
    return Chunk(_rows(_language(width, n_topics), topics, random), targets)


def _topics(n_topics: int, random: RowRandom) -> Array:
    """Each row's topics, repeated by their shares of its words. The main topic is first."""
    frequencies = (np.arange(n_topics) + 4.0) ** -1.5
    edges = np.cumsum(frequencies / frequencies.sum())[:-1]
    main = edges.searchsorted(random.uniform(2))
    columns = [main] * _MAIN_TOPIC_SHARES
    for n, chance in enumerate(_SIDE_TOPIC_CHANCES):
        draw = random.uniform(10 + n)
        related = (main + (n // 2 + 1) * (-1) ** n * 2) % n_topics
        unrelated = edges.searchsorted(random.uniform(20 + n))
        side = np.where(draw < chance * _RELATED_CHANCE, related, unrelated)
        columns.append(np.where(draw < chance, side, main))
    return np.stack(columns, axis=1).astype(np.int32)


def _rows(language: Language, topics: Array, random: RowRandom) -> Csr:
    width, chance = language.width, random.uniform(3)
    lengths = _MEDIAN_WORDS * (chance / (1 - chance)) ** 0.35  # log-logistic
    lengths = lengths.clip(_FEWEST_WORDS, _MOST_WORDS).astype(np.int64)
    bitmaps = (np.zeros(-(-width // bits), np.uint64) for bits in (64, 64**2))
    word_counts = WordCounts(np.zeros(width, np.uint8), np.empty(width, np.float32), *bitmaps)
    values = np.empty(lengths.sum(), np.float32)
    indices, indptr = np.empty(len(values), index_type(width)), np.zeros(len(topics) + 1, np.int64)
    out = Csr(values, indices, indptr, width)
    draw_documents(language, random.seeds(), lengths, topics, word_counts, out)
    return out._replace(values=values[: indptr[-1]], indices=indices[: indptr[-1]])


@functools.lru_cache(maxsize=4)
def _language(width: int, n_topics: int) -> Language:
    """Topic words are drawn by Zipf's law too, from all but the commonest, so topics overlap."""
    least = min(30, width - 1)
    chance = uniform(np.arange(n_topics * 256), -1).reshape(n_topics, 256)
    ranks = (least + _ZIPF_SHIFT) * ((width + _ZIPF_SHIFT) / (least + _ZIPF_SHIFT)) ** chance
    favourites = (256 * np.linspace(0, 1, 256, endpoint=False) ** 2).astype(int)
    words = np.ascontiguousarray((ranks - _ZIPF_SHIFT).astype(np.int64)[:, favourites])
    # A stride with no factor in common with the width scatters the ranks over all columns.
    stride = next(n for n in itertools.count(int(0.618 * width)) if math.gcd(n, width) == 1)
    rarity = math.log(width / _ZIPF_SHIFT + 1) / _NON_ZEROS
    return Language(width, stride, rarity, words)


@exact_kernel
def draw_documents(
    language: Language, seeds: Array, lengths: Array, topics: Array, words: WordCounts, out: Csr
) -> None:
    """Unit-norm tf-idf rows. A topical word of row i is one of a topic drawn from `topics[i]`."""
    width, shift = u64(language.width), _ZIPF_SHIFT
    log_range = math.log((language.width + shift) / shift)
    counts, idf, low_bits, high_bits = words
    values, indices, indptr, _ = out
    k = u64(0)
    for i in range(len(seeds)):
        state, n_topical = seeds[i], int(lengths[i] * _TOPICAL_SHARE)
        for n in range(lengths[i]):
            state += STEP
            chance = scramble(state)
            if n < n_topical:
                topic = topics[i, (chance >> u64(32)) * u64(topics.shape[1]) >> u64(32)]
                rank = language.topic_words[u64(topic), chance & u64(255)]
            else:
                share = np.int64(chance >> u64(11)) * 2.0**-53
                rank = int(shift * math.exp(share * log_range) - shift)
            j = u64(rank) * u64(language.stride) % width
            counts[j] = min(counts[j] + 1, 255)
            idf[j] = 1 + (rank + shift) * language.rarity
            low_bits[j >> _SIX] |= _ONE << (j & _LOW_SIX)
            high_bits[j >> u64(12)] |= _ONE << (j >> _SIX & _LOW_SIX)
        start, squares = k, 0.0
        for high in range(u64(len(high_bits))):
            while high_bits[high]:
                low = high << _SIX | trailing_zeros(high_bits[high])
                j = low << _SIX | trailing_zeros(low_bits[low])
                low_bits[low] &= low_bits[low] - _ONE
                high_bits[high] &= high_bits[high] - u64(low_bits[low] == 0)
                indices[k] = j
                k += _ONE
        for at in range(start, k):
            j = indices[at]
            values[at] = _TERM_WEIGHTS[counts[j]] * math.log(idf[j])
            squares += np.float64(values[at]) ** 2
            counts[j] = 0
        scale = 1 / math.sqrt(squares)
        for at in range(start, k):
            values[at] *= scale
        indptr[i + 1] = k
