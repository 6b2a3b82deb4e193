"""What the parsers of sparse text fill in, and the steps that they share."""

from typing import NamedTuple, TypeAlias

import numpy as np

from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array
from stream_clf.readers.sparse.decimals import COLON, COMMA, NEWLINE, u64

MOST_INDEX = u64(2**31 - 2)

# Why a parser stopped. The last four are found outside it.
FINISHED, BAD_LABEL, BAD_PAIR, BAD_VALUE, BIG_INDEX, BAD_WEIGHT = range(6)
NO_BAR, NAMED_FEATURE, OTHER_NAMESPACE, LONE_RETURN, BAD_COST = range(6, 11)
REPEATED_INDEX, ZERO_INDEX, OTHER_BASE, LONG_LINE = range(11, 15)


class Parsed(NamedTuple):
    """Room for the rows of a block of text. Indices are as written, and in the order written."""

    values: Array
    scales: Array  # set only for deferred values, which are yet to be multiplied by them
    indices: Array
    indptr: Array
    labels: Array
    label_ends: Array  # like `indptr`, since a row may have any number of labels
    weights: Array
    lines: Array  # the line of each row, from 0

    @classmethod
    def empty(cls, n_rows: int, n_labels: int, n_values: int, scaled: bool = False) -> "Parsed":
        return cls(
            np.empty(n_values),
            np.empty(n_values if scaled else 0),
            np.empty(n_values, np.uint32),
            np.zeros(n_rows + 1, np.int64),
            np.empty(n_labels, np.int64),
            np.zeros(n_rows + 1, np.int64),
            np.ones(n_rows),
            np.empty(n_rows, np.int64),
        )


class Outcome(NamedTuple):
    """Why a parser stopped and where, and how far it had got."""

    reason: int
    at: int
    n_lines: int
    n_rows: int
    extra: int  # svmlight: whether there was an id. Vowpal Wabbit: a hash of the namespace


Fields: TypeAlias = tuple[int, int, int, int, int]  # of an `Outcome`


@helper
def outcome(reason: int, at: u64, n_lines: int, n_rows: u64 | int, extra: u64 | int) -> Fields:
    return reason, np.int64(at), n_lines, np.int64(n_rows), np.int64(extra)  # type: ignore[return-value]


@helper
def is_label(number: float) -> bool:
    return bool(abs(number) < 2.0**53 and number == np.floor(number))


@exact_kernel
def inspect_values(values: Array) -> tuple[bool, bool, bool]:
    """Whether float64 values are all finite, and are all exact as float32, and as uint8."""
    finite = single = byte = True
    for k in range(len(values)):
        x = values[k]
        finite &= np.isfinite(x)
        single &= np.float64(np.float32(x)) == x
        byte &= (x >= 0) & (x <= 255) & (np.floor(x) == x)
    return finite, single, byte


@exact_kernel
def count_marks(text: Array, size: int) -> tuple[int, int, int]:
    """The newlines, commas and colons, which bound the rows, labels and pairs."""
    newlines = commas = colons = 0
    for start in range(0, size, 128):  # sums that fit in a byte vectorise best
        a = b = c = np.uint8(0)
        for k in range(u64(start), u64(min(start + 128, size))):
            a = np.uint8(a + (text[k] == NEWLINE))
            b = np.uint8(b + (text[k] == COMMA))
            c = np.uint8(c + (text[k] == COLON))
        newlines, commas, colons = newlines + int(a), commas + int(b), colons + int(c)
    return newlines, commas, colons
