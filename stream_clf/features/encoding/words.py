"""The terms of texts: words, runs of words and runs of characters."""

import functools
import sys
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import STRING, rewritten, string_buffers
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array

# Unicode's blocks of the scripts that put no spaces between words. Saved models depend on them.
_UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3005, 0x312F),  # kana, Bopomofo
    (0x31F0, 0x31FF),  # more kana
    (0x3400, 0xA48F),  # Han, Yi
    (0xA980, 0xA9DF),  # Javanese
    (0xF900, 0xFAFF),  # more Han
    (0xFF66, 0xFF9F),  # half-width kana
    (0x20000, 0x3FFFF),  # more Han
)
UNSPACED_LETTER = f"[{''.join(f'{chr(low)}-{chr(high)}' for low, high in _UNSPACED_BLOCKS)}]"
_JOINERS = [0x200C, 0x200D]  # within words of Persian and of the scripts of India
_SIGMA, _DOTTED_I = "\N{GREEK CAPITAL LETTER SIGMA}", "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"
_ENTRY_BYTES = 6  # of a count with its index, and about the length of a word with its space
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
SPACED, UNSPACED, MARK = 1, 2, 3  # the kinds of character in words; all others are 0


class Lexicon(NamedTuple):
    """Distinct words: number `k` is `letters[ends[k]:ends[k + 1]]`.

    `slots` is a hash table of `k + 1`, with 0 where it is free. Its length is a power of two.
    """

    letters: Array
    ends: Array
    slots: Array


@helper
def _find_word(lexicon: Lexicon, n_known: int, stop: int, state: np.uint64) -> int:
    """The number of the word that follows the known ones in `letters`. A new one is entered."""
    letters, ends, slots = lexicon
    start, mask = ends[n_known], len(slots) - 1
    slot = np.int64((state * _GOLDEN) >> np.uint64(32)) & mask
    while slots[slot]:
        word = int(slots[slot]) - 1
        if ends[word + 1] - ends[word] == stop - start:
            same, shift = True, ends[word] - start
            for at in range(start, stop):
                same &= letters[np.uint64(at)] == letters[np.uint64(at + shift)]
            if same:
                return word
        slot = (slot + 1) & mask
    slots[slot] = n_known + 1
    ends[n_known + 1] = stop
    return n_known


@kernel
def split_words(
    data: Array, offsets: Array, kinds: Array, lexicon: Lexicon, codes: Array, rows: Array
) -> tuple[int, int]:
    """Find each word: its number in the lexicon, and its string.

    A word is a run of one kind of character, with the marks that follow any of them. A `SPACED`
    one has at least two. Returns how many there are and how many are distinct, or -1 if the
    lexicon is full. The data is valid UTF-8, and `kinds` has an entry for each code point.
    """
    letters, ends = lexicon.letters, lexicon.ends
    n_words = n_known = ends[0] = 0
    for row in range(len(offsets) - 1):
        at, stop = offsets[row], offsets[row + 1]
        while at < stop:
            length, size, state, own = 0, ends[n_known], np.uint64(0), np.int64(0)
            while at < stop:
                point, n_bytes = np.int64(data[np.uint64(at)]), 1
                letters[np.uint64(size)] = point
                if point >= 0x80:
                    n_bytes = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
                    point &= 0x7F >> n_bytes
                    for k in range(1, n_bytes):
                        letters[size + k] = data[at + k]
                        point = (point << 6) | (data[at + k] & 0x3F)
                at += n_bytes
                kind = np.int64(kinds[np.uint64(point)])
                if not kind:
                    break
                if not length:
                    own = kind
                    if kind == MARK:
                        break
                elif kind != own and kind != MARK:
                    at -= n_bytes  # it begins the next word
                    break
                state = (state ^ np.uint64(point)) * _FNV_PRIME
                size += n_bytes
                length += 1
            if length >= 2 or own == UNSPACED:
                if n_known + 1 == len(ends):
                    return -1, -1
                word = _find_word(lexicon, n_known, size, state)
                n_known += word == n_known
                codes[n_words], rows[n_words] = word, row
                n_words += 1
    return n_words, n_known


@dataclass(frozen=True, kw_only=True)
class TermRules:
    """How a text is cut into terms.

    Attributes
    ----------
    ngrams
        The most words in a term.
    composed
        Whether words keep their combining marks, and are normalised (NFC).
    char_ngrams
        The fewest and the most characters in a term, if the terms are not words.
    unspaced_ngrams
        The same, for only the scripts that have no spaces between words.
    """

    ngrams: int = 1
    composed: bool = False
    char_ngrams: list[int] = field(default_factory=list)
    unspaced_ngrams: list[int] = field(default_factory=list)


class Terms(NamedTuple):
    """Occurrence `k` is of the term `values[codes[k]]` in the text `rows[k]`. Values may repeat."""

    values: pa.Array
    codes: Array
    rows: Array

    def where(self, wanted: Array) -> "Terms":
        """The occurrences of the values that are `wanted`."""
        if wanted.all():
            return self
        kept, renumbered = wanted[self.codes], np.cumsum(wanted, dtype=np.int32) - 1
        return Terms(self.values.filter(wanted), renumbered[self.codes[kept]], self.rows[kept])


def terms(texts: pa.Array, rules: TermRules) -> Terms:
    """In ASCII, those of scikit-learn's `CountVectorizer`, with the analyzer word or char_wb."""
    plain = not pc.string_is_ascii(texts).false_count
    n_points = 128 if plain else sys.maxunicode + 1
    if rules.char_ngrams:
        kinds = _all_but_spaces(n_points)
    else:
        kinds = _letters(n_points, rules.composed, bool(rules.unspaced_ngrams))
    words = _words(_lower_ascii(texts) if plain else _lowered(texts), kinds)
    if rules.composed and not plain:
        words = words._replace(values=_composed(words.values))
    if rules.char_ngrams:
        space, nothing = pa.scalar(" ", STRING), pa.scalar("", STRING)
        padded = pc.binary_join_element_wise(space, words.values, space, nothing)
        return _character_runs(words._replace(values=padded), *rules.char_ngrams)
    if plain:
        return _word_runs(words, rules.ngrams)
    unspaced = np.asarray(pc.match_substring_regex(words.values, f"^{UNSPACED_LETTER}"))
    unspaced = unspaced & bool(rules.unspaced_ngrams)
    # A letter and its mark may have become one character, which is no word.
    is_long = pc.utf8_length(words.values).to_numpy() > 1
    found = _word_runs(words.where(~unspaced & is_long), rules.ngrams)
    if not unspaced.any():
        return found
    more = _character_runs(words.where(unspaced), *rules.unspaced_ngrams)
    return Terms(
        pa.concat_arrays([found.values, more.values]),
        np.concatenate([found.codes, more.codes + len(found.values)]),
        np.concatenate([found.rows, more.rows]),
    )


def estimated_bytes(texts: pa.Array, rules: TermRules) -> int:
    """About the size of the counts of their terms. A byte of words makes about a byte."""
    if rules.char_ngrams:
        shortest, longest = rules.char_ngrams
        return int(texts.nbytes * (longest - shortest + 1) * _ENTRY_BYTES)
    size = int(texts.nbytes * rules.ngrams)
    if rules.unspaced_ngrams:
        shortest, longest = rules.unspaced_ngrams
        data, offsets = string_buffers(texts)
        n_wide = np.count_nonzero(data[offsets[0] : offsets[-1]] >= 0xE0)  # of three bytes or four
        size += int(n_wide) * (longest - shortest + 1) * _ENTRY_BYTES
    return size


def _words(texts: pa.Array, kinds: Array) -> Terms:
    data, offsets = string_buffers(texts)
    size = int(offsets[-1] - offsets[0])
    letters = np.empty(size, np.uint8)
    codes, rows = np.empty((2, size // 2 + len(offsets)), np.int32)
    room, n_words = 1 << (size // 64).bit_length(), -1
    while n_words < 0:  # a table that fits the cache nearly always has room
        ends = np.empty(room + 1, np.int64)
        lexicon = Lexicon(letters, ends, np.zeros(2 * room, np.int32))
        n_words, n_known = split_words(data, offsets, kinds, lexicon, codes, rows)
        room *= 8
    distinct = _strings(letters[: ends[n_known]].copy(), ends[: n_known + 1].copy())
    return Terms(distinct, codes[:n_words], rows[:n_words])


def _word_runs(words: Terms, longest: int) -> Terms:
    if longest == 1:
        return words
    return _runs(words.values.take(words.codes), words.rows, 1, longest, " ")


def _character_runs(words: Terms, shortest: int, longest: int) -> Terms:
    """Each distinct word is cut once. One that is too short for a run is a term as it is."""
    data, offsets = string_buffers(words.values)
    data, lengths = data[offsets[0] : offsets[-1]], pc.utf8_length(words.values).to_numpy()
    characters = _strings(data, np.flatnonzero(np.append(data & 0xC0 != 0x80, True)))
    runs = _runs(characters, np.arange(len(lengths)).repeat(lengths), shortest, longest, "")
    short = np.flatnonzero(lengths < shortest)
    values = pa.concat_arrays([runs.values, words.values.take(short)])
    owners = np.append(runs.rows, short)
    by_word = np.append(runs.codes, np.arange(len(runs.values), len(values)))
    by_word = by_word[np.argsort(owners, kind="stable")]
    n_runs = np.bincount(owners, minlength=len(lengths))
    sizes = n_runs[words.codes]
    shifts = np.repeat(np.cumsum(n_runs)[words.codes] - np.cumsum(sizes), sizes)
    return Terms(values, by_word[shifts + np.arange(len(shifts))], words.rows.repeat(sizes))


def _runs(items: pa.Array, owners: Array, shortest: int, longest: int, separator: str) -> Terms:
    """The runs of neighbouring items that have one owner, joined."""
    found, found_owners = [items[:0]], [owners[:0]]
    between = pa.scalar(separator, STRING)
    for length in range(shortest, min(longest, len(items)) + 1):
        n_runs = len(items) - length + 1
        within = owners[:n_runs] == owners[length - 1 :]
        shifted = (items[k : k + n_runs] for k in range(length))
        found.append(pc.binary_join_element_wise(*shifted, between).filter(within))
        found_owners.append(owners[:n_runs][within])
    encoded = pa.concat_arrays(found).dictionary_encode()
    return Terms(encoded.dictionary, encoded.indices.to_numpy(), np.concatenate(found_owners))


def _strings(data: Array, offsets: Array) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))


def _composed(words: pa.Array) -> pa.Array:
    """NFC, in one call for all the words. Arrow's own function leaves them decomposed."""
    whole = pa.LargeListArray.from_arrays([0, len(words)], words)
    text = pc.binary_join(whole, pa.scalar("\n", STRING))[0].as_py()
    composed = unicodedata.normalize("NFC", text).replace(_DOTTED_I.lower(), "i")  # İyi is iyi
    if composed == text:
        return words
    return pc.split_pattern(pa.array([composed], STRING), "\n").flatten()


def _lower_ascii(strings: pa.Array) -> pa.Array:
    """Arrow garbles an array that is no slice but starts within its bytes, as a cast slice does."""
    if not strings.offset and len(strings) and string_buffers(strings)[1][0]:
        strings = pa.concat_arrays([strings])
    return pc.ascii_lower(strings)


def _lowered(texts: pa.Array) -> pa.Array:
    """`str.lower`. Arrow maps letter to letter, which is wrong for two of them."""
    special = pc.match_substring_regex(texts, f"[{_SIGMA}{_DOTTED_I}]")
    return pc.utf8_lower(rewritten(texts, special, str.lower))


@functools.cache
def _letters(n_points: int, marks: bool, unspaced: bool) -> Array:
    r"""The kind of each code point. With neither option, words are made of what `\w` matches."""
    kinds = np.where(np.strings.isalnum(_characters(n_points)), SPACED, 0).astype(np.uint8)
    kinds[ord("_")] = SPACED
    for low, high in _UNSPACED_BLOCKS if unspaced else ():
        block = kinds[low : high + 1]
        block[block == SPACED] = UNSPACED
    if marks and n_points > 128:  # past the second plane, marks only choose among glyphs
        combining = [p for p in range(0x20000) if unicodedata.category(chr(p)).startswith("M")]
        kinds[combining + _JOINERS] = MARK
    return kinds


@functools.cache
def _all_but_spaces(n_points: int) -> Array:
    return np.where(np.strings.isspace(_characters(n_points)), 0, UNSPACED).astype(np.uint8)


def _characters(n_points: int) -> Array:
    return np.arange(n_points, dtype=np.uint32).view("U1")
