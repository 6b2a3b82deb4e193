"""Synthetic rows. Each has a random stream of its own, so any of them can be made alone."""

import math
from typing import NamedTuple

import numpy as np

from stream_clf.kernels.bits import trailing_zeros
from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array

u64 = np.uint64
NORMAL_BITS = 12
_STEP = u64(0x9E3779B97F4A7C15)
_ONE, _SIX, _LOW_SIX = u64(1), u64(6), u64(63)
_TERM_WEIGHTS = 1 + np.log(np.maximum(np.arange(256), 1))


@helper
def _scrambled(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    state = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> u64(27))) * u64(0x94D049BB133111EB)
    return state ^ (state >> u64(31))


class Language(NamedTuple):
    """The word of rank r has a frequency of about 1 / (r + `shift`), and column r * `stride`."""

    width: int
    stride: int
    shift: float
    rarity: float  # the idf of rank r is log(1 + (r + shift) * rarity)
    topical_share: float
    topic_words: Array  # ranks, by topic and by one byte of chance


class WordCounts(NamedTuple):
    """A document's words, with a two-level bitmap that lists them in order without a sort."""

    counts: Array
    idf: Array
    low_bits: Array
    high_bits: Array


@exact_kernel
def draw_documents(
    language: Language,
    seeds: Array,
    lengths: Array,
    topics: Array,
    word_counts: WordCounts,
    values: Array,
    indices: Array,
    indptr: Array,
) -> None:
    """Unit-norm tf-idf rows. A topical word of row i is one of a topic drawn from `topics[i]`."""
    width, shift = u64(language.width), language.shift
    log_range = math.log((language.width + shift) / shift)
    counts, idf, low_bits, high_bits = word_counts
    k = u64(0)
    for i in range(len(seeds)):
        state, n_topical = seeds[i], int(lengths[i] * language.topical_share)
        for n in range(lengths[i]):
            state += _STEP
            chance = _scrambled(state)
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


class Population(NamedTuple):
    """x_j = offsets_j + scales_j * (loading * f + a_j), a_j = memory * a_(j-1) + z_j + means_yj."""

    normals: Array  # the quantiles that f and z are drawn from
    means: Array
    scales: Array
    offsets: Array
    memory: float
    loading: float


@exact_kernel
def draw_dense(population: Population, seeds: Array, classes: Array, out: Array) -> None:
    normals, means, scales, offsets, memory, loading = population
    mask = u64(2**NORMAL_BITS - 1)
    for i in range(len(seeds)):
        state, mean = seeds[i], means[classes[i]]
        chance = _scrambled(state)
        common = loading * normals[chance & mask]
        chain = normals[chance >> u64(32) & mask] / math.sqrt(1 - memory**2)
        for j in range(u64(out.shape[1])):
            if j & u64(3) == 0:
                state += _STEP
                chance = _scrambled(state)
            chain = memory * chain + (normals[chance & mask] + mean[j])
            chance >>= u64(16)
            out[i, j] = offsets[j] + scales[j] * (common + chain)
