"""Reading decimal numbers from bytes, correctly rounded.

The text must be followed by a newline and `PADDING` more bytes: digits are read eight at a time,
and no loop tests for the end. Positions are unsigned, which spares numba a test for each.
"""

from typing import TypeAlias

import numpy as np

from stream_clf.kernels.bits import (
    eight_bytes,
    float_of_bits,
    high_product,
    leading_zeros,
    trailing_zeros,
)
from stream_clf.kernels.compiler import helper
from stream_clf.kernels.rows import Array

PADDING = 16
u64: TypeAlias = np.uint64
ONE = u64(1)
TAB, NEWLINE, RETURN, SPACE, HASH, PLUS, COMMA, MINUS, POINT, ZERO, COLON = b"\t\n\r #+,-.0:"
_E = ord("e")

# A value that this code cannot round with certainty is a NaN that holds the position of its text.
DEFERRED = u64(0x7FF8 << 48)

_LEAST_POWER, _MOST_POWER = -330, 308
_TENS = np.array([10**n for n in range(9)], u64)
_EXACT_TENS = np.array([float(10**n) for n in range(23)])
_ROOM_FOR_A_DIGIT = u64(10**18)


def _leading_bits(power: int) -> tuple[int, int]:
    """The first 128 bits of 10^power, cut short, in two words."""
    scaled = (10**power << 128) if power >= 0 else (1 << 1280) // 10**-power
    return divmod(int(scaled >> (scaled.bit_length() - 128)), 2**64)


_POWERS = np.array([_leading_bits(q) for q in range(_LEAST_POWER, _MOST_POWER + 1)], u64)


@helper
def is_blank(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB)


@helper
def _digit(text: Array, at: u64) -> u64:
    """Above 9 unless the byte is a digit."""
    return u64(text[at]) - u64(ZERO)


@helper
def _eight_digits(text: Array, at: u64) -> tuple[u64, u64]:
    """The value and the length of a run of up to eight digits, found without a branch."""
    word = eight_bytes(text, at) ^ u64(0x3030303030303030)
    above_nine = ((word + u64(0x7676767676767676)) | word) & u64(0x8080808080808080)
    length = trailing_zeros(above_nine) >> u64(3)
    half_shift = u64(32) - u64(4) * length  # a shift by 64 is undefined
    word = (word << half_shift) << half_shift
    # Neighbours join: digits into pairs, pairs into fours, and those into one number.
    word = (word * u64(10 * 2**8 + 1) >> u64(8)) & u64(0x00FF00FF00FF00FF)
    word = (word * u64(100 * 2**16 + 1) >> u64(16)) & u64(0x0000FFFF0000FFFF)
    return word * u64(10_000 * 2**32 + 1) >> u64(32), length


@helper
def read_integer(text: Array, at: u64) -> tuple[u64, u64]:
    """An unsigned integer and its end. One above 10^18 reads as some number above 10^18."""
    number, length = _eight_digits(text, at)
    at += length
    if length == u64(8):
        while _digit(text, at) <= u64(9):
            number = min(number, _ROOM_FOR_A_DIGIT) * u64(10) + _digit(text, at)
            at += ONE
    return number, at


@helper
def read_number(text: Array, start: u64) -> tuple[float, u64]:
    """A number and its end, which is `start` if there is none. It may be `DEFERRED`."""
    negative = text[start] == MINUS
    first = at = start + u64(negative | (text[start] == PLUS))
    digits = u64(0)
    while _digit(text, at) <= u64(9):
        digits = digits * u64(10) + _digit(text, at)
        at += ONE
    n_digits, power = at - first, np.int64(0)
    if text[at] == POINT:
        point = at = at + ONE
        while True:
            more, length = _eight_digits(text, at)
            digits = digits * _TENS[length] + more
            at += length
            if _digit(text, at) > u64(9):
                break
        n_digits += at - point
        power = -np.int64(at - point)
    if n_digits == u64(0):
        return 0.0, start
    slack = u64(0)
    if n_digits > u64(19):  # the sum may have wrapped around
        digits, n_cut = _significant_digits(text, first, at)
        power += n_cut
        slack = u64(20 * (n_cut > 0))  # 19 digits are within 10^-18 of all, and 2^64 < 20 * 10^18
    if text[at] | 0x20 == _E:
        exponent, at = _read_exponent(text, at)
        power += exponent
    if digits <= u64(2**53) and -22 <= power <= 22:  # both are exact, so there is one rounding
        whole = np.float64(np.int64(digits))
        number = whole / _EXACT_TENS[u64(-power)] if power < 0 else whole * _EXACT_TENS[u64(power)]
    else:
        bits = _rounded(digits, power, slack)
        if bits == DEFERRED:
            return float_of_bits(DEFERRED | start), at
        number = float_of_bits(bits)
    return (-number if negative else number), at


@helper
def _significant_digits(text: Array, at: u64, stop: u64) -> tuple[u64, int]:
    """The first 19 of them, and how many follow."""
    digits, n_cut = u64(0), 0
    while at < stop:
        if text[at] != POINT:
            if digits < _ROOM_FOR_A_DIGIT:
                digits = digits * u64(10) + _digit(text, at)
            else:
                n_cut += 1
        at += ONE
    return digits, n_cut


@helper
def _read_exponent(text: Array, letter: u64) -> tuple[np.int64, u64]:
    negative = text[letter + ONE] == MINUS
    first = at = letter + ONE + u64(negative | (text[letter + ONE] == PLUS))
    exponent = np.int64(0)
    while _digit(text, at) <= u64(9):
        if exponent < 10**10:
            exponent = exponent * 10 + np.int64(_digit(text, at))
        at += ONE
    return (-exponent if negative else exponent), (at if at > first else letter)


@helper
def _rounded(digits: u64, power: np.int64, slack: u64) -> u64:
    """The bits of digits * 10^power, by the method of Eisel and Lemire.

    The first 128 bits of the product fall short of the truth by less than 2 in the low word, and
    by `slack` more in the high word. That decides the rounding unless a midpoint is so close.
    """
    if digits == u64(0):
        return u64(0)
    if not _LEAST_POWER <= power <= _MOST_POWER:
        return DEFERRED
    lead, row = leading_zeros(digits), u64(power - _LEAST_POWER)
    digits <<= lead
    carried = high_product(digits, _POWERS[row, 1])
    low = digits * _POWERS[row, 0] + carried
    high = high_product(digits, _POWERS[row, 0]) + u64(low < carried)
    top = high >> u64(63)
    half = u64(2**9) << top
    rest = high & (half + half - ONE)
    error_bound = slack + u64(low >= u64(2**64 - 2))
    if (rest < half and rest + error_bound >= half) or (rest == half and low == u64(0)):
        return DEFERRED
    # 217706 / 2^16 is log2(10), closely enough for these powers.
    exponent = (217_706 * power >> 16) + 1086 + np.int64(top) - np.int64(lead)
    if not 0 < exponent < 2046:  # subnormal, or nearly infinite
        return DEFERRED
    # The mantissa's leading bit adds 1 to the exponent.
    return u64((u64(exponent - 1) << u64(52)) + (high >> (u64(10) + top)) + u64(rest >= half))
