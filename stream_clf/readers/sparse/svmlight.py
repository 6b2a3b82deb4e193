"""The svmlight parser: `label[,label...] [qid:n] [cost:x] index:value ... [# comment]`."""

import numpy as np

from stream_clf.kernels.bits import eight_bytes
from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array
from stream_clf.readers.sparse.decimals import (
    COLON,
    COMMA,
    HASH,
    NEWLINE,
    ONE,
    RETURN,
    SPACE,
    is_blank,
    read_integer,
    read_number,
    u64,
)
from stream_clf.readers.sparse.parsed import (
    BAD_COST,
    BAD_LABEL,
    BAD_PAIR,
    BAD_VALUE,
    BIG_INDEX,
    FINISHED,
    LONE_RETURN,
    MOST_INDEX,
    Fields,
    Parsed,
    is_label,
    outcome,
)

_QID, _SID, _COST = (u64(int.from_bytes(word, "little")) for word in (b"qid:", b"sid:", b"cost:"))


@helper
def _ends_word(byte: int) -> bool:
    return is_blank(byte) | (byte == NEWLINE) | (byte == RETURN) | (byte == HASH)


@helper
def _word_end(text: Array, at: u64) -> u64:
    """The end of a word, or its first colon."""
    while not (_ends_word(text[at]) or text[at] == COLON):
        at += ONE
    return at


@helper
def _skip_blanks(text: Array, at: u64) -> u64:
    while is_blank(text[at]):
        at += ONE
    return at


@helper
def _is_id(text: Array, at: u64) -> bool:
    word = eight_bytes(text, at) & u64(2**32 - 1)
    return bool((word == _QID) | (word == _SID))


@exact_kernel
def parse_svmlight(
    text: Array, first: int, line: int, size: int, labelled: bool, out: Parsed
) -> Fields:
    """Parse the lines in `text[first:size]`, and return the fields of an `Outcome`."""
    values, indices = out.values, out.indices
    k = n_rows = n_labels = u64(0)
    at, saw_id = u64(first), False
    while at < u64(size):
        at = _skip_blanks(text, at)
        if not _ends_word(text[at]):
            start, stop = at, _word_end(text, at)
            if text[stop] != COLON:  # else the row has no label
                while labelled and at < stop:
                    label, end = read_number(text, at)
                    is_ended = end == stop or (text[end] == COMMA and end + ONE < stop)
                    if end == at or not (is_ended and is_label(label)):
                        return outcome(BAD_LABEL, start, line, n_rows, 0)
                    out.labels[n_labels] = label
                    n_labels += ONE
                    at = end + ONE
                at = _skip_blanks(text, stop)
            while text[at] > COLON:
                if _is_id(text, at):
                    saw_id, end = True, _word_end(text, at + u64(4))
                elif eight_bytes(text, at) & u64(2**40 - 1) == _COST:
                    cost, end = read_number(text, at + u64(5))
                    if end == at + u64(5) or not (_ends_word(text[end]) and 0 <= cost < np.inf):
                        return outcome(BAD_COST, at, line, n_rows, 0)
                    out.weights[n_rows] = cost
                else:
                    break
                at = _skip_blanks(text, end)
            while True:
                index, colon = read_integer(text, at)
                if colon == at or text[colon] != COLON:
                    if is_blank(text[at]):
                        at += ONE
                        continue
                    if _ends_word(text[at]):
                        break
                    return outcome(BAD_PAIR, at, line, n_rows, 0)
                value, end = read_number(text, colon + ONE)
                if index > MOST_INDEX or end == colon + ONE:
                    return outcome(BIG_INDEX if index > MOST_INDEX else BAD_VALUE, at, line, 0, 0)
                values[k], indices[k] = value, np.uint32(index)
                k += ONE
                if text[end] == SPACE:
                    at = end + ONE
                elif _ends_word(text[end]):
                    at = end
                else:
                    return outcome(BAD_VALUE, at, line, n_rows, 0)
            out.lines[n_rows] = line
            n_rows += ONE
            out.indptr[n_rows], out.label_ends[n_rows] = k, n_labels
        returned = False  # were a lone CR taken as part of a comment, it would hide rows
        while text[at] != NEWLINE:
            if returned and text[at] > SPACE:
                return outcome(LONE_RETURN, at, line, n_rows, 0)
            returned |= text[at] == RETURN
            at += ONE
        at += ONE
        line += 1
    return outcome(FINISHED, at, line, n_rows, saw_id)
