"""The Vowpal Wabbit parser: `[label [importance]] [tag]|[namespace[:scale]] name[:value] ...`."""

import numpy as np

from stream_clf.kernels.bits import eight_bytes
from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array
from stream_clf.readers.sparse.decimals import (
    COLON,
    NEWLINE,
    ONE,
    RETURN,
    is_blank,
    read_integer,
    read_number,
    u64,
)
from stream_clf.readers.sparse.parsed import (
    BAD_LABEL,
    BAD_PAIR,
    BAD_VALUE,
    BAD_WEIGHT,
    BIG_INDEX,
    FINISHED,
    LONE_RETURN,
    MOST_INDEX,
    NAMED_FEATURE,
    NO_BAR,
    OTHER_NAMESPACE,
    Fields,
    Parsed,
    is_label,
    outcome,
)

_BAR, _QUOTE = b"|'"
_A, _Z = b"az"
_NAN, _INF, _INFINITY, _SHARED = (
    u64(int.from_bytes(word, "little")) for word in (b"nan", b"inf", b"infinity", b"shared")
)
# Saved models depend on the hash: 64-bit FNV-1a of "namespace|name", then the top bits of its
# product with 2^64 / the golden ratio.
_FNV_BASIS, _FNV_PRIME = u64(0xCBF29CE484222325), u64(0x100000001B3)
_GOLDEN = u64(0x9E3779B97F4A7C15)


@helper
def _ends_line(byte: int) -> bool:
    return (byte == NEWLINE) | (byte == RETURN)


@helper
def _ends_word(byte: int) -> bool:
    return is_blank(byte) | _ends_line(byte) | (byte == _BAR)


@helper
def _read_name(text: Array, at: u64, state: u64) -> tuple[u64, u64]:
    while not (_ends_word(text[at]) or text[at] == COLON):
        state = (state ^ u64(text[at])) * _FNV_PRIME
        at += ONE
    return state, at


@helper
def _column(state: u64, hash_bits: int) -> u64:
    return state * _GOLDEN >> u64(64 - hash_bits)


@helper
def _is_text(text: Array, start: u64, end: u64) -> bool:
    """Whether a value is a word: it begins with a letter, and is neither NaN nor infinity."""
    byte = text[start]
    # In UTF-8, signs such as the euro and the minus, and wide digits, begin with C2, E2 or EF.
    letter = _A <= byte | 0x20 <= _Z or (byte > 0xC2 and byte != 0xE2 and byte != 0xEF)
    lower, length = eight_bytes(text, start) | u64(0x2020202020202020), end - start
    three = lower & u64(2**24 - 1)
    short = length == u64(3) and (three == _NAN) | (three == _INF)
    return letter and not (short or (length == u64(8) and lower == _INFINITY))


@helper
def _read_head(text: Array, at: u64, labelled: bool) -> tuple[int, u64, int, float, float]:
    """What precedes the first bar: a reason to stop, a position, labels (0 or 1), label, weight."""
    n_words, label, weight = 0, 0.0, 1.0
    fault, fault_at = FINISHED, at
    while text[at] != _BAR:
        if _ends_line(text[at]):
            return NO_BAR, fault_at, 0, 0.0, 0.0
        start = at
        while not _ends_word(text[at]):
            at += ONE
        if at == start:
            at += ONE
        elif fault == FINISHED and text[start] != _QUOTE and text[at] != _BAR:
            if not labelled:  # labels are skipped, but a shared line is no row
                if at - start == u64(6) and eight_bytes(text, start) & u64(2**48 - 1) == _SHARED:
                    fault, fault_at = BAD_LABEL, start
                continue
            if n_words == 0:
                label, end = read_number(text, start)
            else:
                weight, end = read_number(text, start)
            if end != at or n_words > 1 or not (is_label(label) and 0 <= weight < np.inf):
                fault, fault_at = (BAD_WEIGHT if n_words else BAD_LABEL), start
            n_words += 1
    return fault, (at if fault == FINISHED else fault_at), min(n_words, 1), label, weight


@exact_kernel
def parse_vowpal(
    text: Array, size: int, labelled: bool, out: Parsed, hash_bits: int, known: int
) -> Fields:
    """Parse the whole lines in `text[:size]`, and return the fields of an `Outcome`.

    Without `hash_bits`, names must be indices, and all in one namespace: the `known`, unless that
    is 0.
    """
    at = k = n_rows = n_labels = u64(0)
    line, only_namespace = 0, u64(known)
    while at < u64(size):
        while is_blank(text[at]):
            at += ONE
        if not _ends_line(text[at]):
            fault, at, has_label, label, weight = _read_head(text, at, labelled)
            if fault != FINISHED:
                return outcome(fault, at, line, n_rows, 0)
            out.labels[n_labels], out.weights[n_rows], out.lines[n_rows] = label, weight, line
            n_labels += u64(has_label)
            namespace, scale = u64(0), 1.0
            while not _ends_line(text[at]):
                if is_blank(text[at]):
                    at += ONE
                    continue
                start, opens = at, text[at] == _BAR
                if opens:
                    key, at = _read_name(text, at + ONE, _FNV_BASIS)
                elif hash_bits:
                    key, at = _read_name(text, at, namespace)
                    key = _column(key, hash_bits)
                else:
                    key, at = read_integer(text, at)
                    if not (_ends_word(text[at]) or text[at] == COLON):
                        return outcome(NAMED_FEATURE, start, line, n_rows, 0)
                    if key > MOST_INDEX:
                        return outcome(BIG_INDEX, start, line, n_rows, 0)
                    if only_namespace != u64(0) and only_namespace != namespace:
                        return outcome(OTHER_NAMESPACE, start, line, n_rows, 0)
                    only_namespace = namespace
                if at == start:
                    return outcome(BAD_PAIR, start, line, n_rows, 0)
                value = 1.0
                if text[at] == COLON:
                    value, end = read_number(text, at + ONE)
                    if end == at + ONE or not _ends_word(text[end]) or (opens and np.isnan(value)):
                        state = _read_name(text, start, namespace)[0]
                        state, end = _read_name(text, at + ONE, (state ^ u64(COLON)) * _FNV_PRIME)
                        if opens or text[end] == COLON or not _is_text(text, at + ONE, end):
                            return outcome(BAD_VALUE, start, line, n_rows, 0)
                        if not hash_bits:
                            return outcome(NAMED_FEATURE, start, line, n_rows, 0)
                        key, value = _column(state, hash_bits), 1.0  # name:word is one feature
                    at = end
                if opens:
                    namespace, scale = (key ^ u64(_BAR)) * _FNV_PRIME, value
                else:
                    if np.isnan(value):
                        out.values[k], out.scales[k] = value, scale
                    else:
                        out.values[k] = value * scale
                    out.indices[k] = np.uint32(key)
                    k += ONE
            n_rows += ONE
            out.indptr[n_rows], out.label_ends[n_rows] = k, n_labels
        while text[at] != NEWLINE:
            if not (is_blank(text[at]) or text[at] == RETURN):
                return outcome(LONE_RETURN, at, line, n_rows, 0)
            at += ONE
        at += ONE
        line += 1
    return outcome(FINISHED, at, line, n_rows, only_namespace)
