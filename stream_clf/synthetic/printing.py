"""Rows as svmlight text, with seven significant digits."""

from typing import Any

import numpy as np

from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array, Rows, column, count, span, value

MOST_PAIR_BYTES = len(" 2147483647:-1.234567e-300")
_NEWLINE, _SPACE, _COMMA, _MINUS, _POINT, _ZERO, _COLON, _E = b"\n ,-.0:e"
_LEAST_POWER = -300
_TENS = np.array([float(f"1e{power}") for power in range(_LEAST_POWER, 309)])
u64 = np.uint64
_ONE, _TEN = u64(1), u64(10)


@helper
def _put(text: Array, at: Any, byte: int) -> Any:
    text[at] = byte
    return at + _ONE


@helper
def _put_digits(text: Array, at: Any, number: Any, n_digits: Any) -> Any:
    for back in range(_ONE, n_digits + _ONE):
        text[at + n_digits - back] = u64(_ZERO) + number % _TEN
        number //= _TEN
    return at + n_digits


@helper
def _put_integer(text: Array, at: Any, number: Any) -> Any:
    if number < 0:
        at = _put(text, at, _MINUS)
    size, n_digits, limit = u64(abs(number)), _ONE, _TEN
    while size >= limit:
        n_digits, limit = n_digits + _ONE, limit * _TEN
    return _put_digits(text, at, size, n_digits)


@helper
def _put_value(text: Array, at: Any, x: float) -> Any:
    if x < 0:
        at, x = _put(text, at, _MINUS), -x
    if x < 1e7 and x == int(x):
        return _put_integer(text, at, int(x))
    power = 0  # of the first digit
    while x < _TENS[power - _LEAST_POWER] and power > _LEAST_POWER + 6:
        power -= 1
    while power < 308 and x >= _TENS[power + 1 - _LEAST_POWER]:
        power += 1
    digits = u64(int(x / _TENS[power - 6 - _LEAST_POWER] + 0.5))
    if digits == u64(10**7):
        digits, power = u64(10**6), power + 1
    if -4 <= power < 0:
        at = _put(text, _put(text, at, _ZERO), _POINT)
        return _put_digits(text, at, digits, u64(6 - power))
    at = _put(text, _put_digits(text, at, digits // u64(10**6), _ONE), _POINT)
    at = _put_digits(text, at, digits, u64(6))
    return _put_integer(text, _put(text, at, _E), power) if power else at


@exact_kernel
def print_rows(rows: Rows, labels: Array, label_ends: Array, text: Array) -> int:
    """Write one-based lines, in which row i has `labels[label_ends[i]:label_ends[i + 1]]`."""
    at = u64(0)
    for i in range(count(rows)):
        for n in range(label_ends[i], label_ends[i + 1]):
            if n > label_ends[i]:
                at = _put(text, at, _COMMA)
            at = _put_integer(text, at, labels[n])
        start, stop = span(rows, i)
        for k in range(start, stop):
            at = _put_integer(text, _put(text, at, _SPACE), np.int64(column(rows, k)) + 1)
            at = _put_value(text, _put(text, at, _COLON), value(rows, i, k))
        at = _put(text, at, _NEWLINE)
    return int(at)
