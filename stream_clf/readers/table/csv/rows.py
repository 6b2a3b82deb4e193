"""Finding the rows of CSV text, and evening them out for pyarrow.

pyarrow cannot pad a short row, does not know the line that a row came from, and lets a stray
quote swallow the rows after it. This loop stands in front of it.
"""

from typing import NamedTuple

import numpy as np

from stream_clf.kernels.addresses import memcpy, word_at
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array

# Why `tidy_rows` stopped.
FULL, NEEDS_MORE, OPEN_QUOTE, LONG_ROW = range(4)
# The places in its `counts`.
BLANK, BARE, PADDED, SPANNING, REPEATED, EMPTY, LONGEST = range(7)

_TAB, _LF, _CR, _SPACE = 9, 10, 13, 32
_ZERO, _NINE = 48, 57
_ONES = np.uint64(0x0101010101010101)


class Syntax(NamedTuple):
    """Bytes, or -1 for none. Only if `multiline` may a quoted field hold a line end.

    With `keeps_blanks`, a blank line is a row, unless only such lines follow.
    """

    delimiter: int
    quote: int
    escape: int
    multiline: bool
    keeps_blanks: bool = False


class Found(NamedTuple):
    """For each row: its offset, the line that it begins in, and its fields before padding."""

    starts: Array
    lines: Array
    fields: Array


@helper
def _ends_field(byte: int, syntax: Syntax) -> bool:
    return (byte == syntax.delimiter) | (byte == _LF) | (byte == _CR)


@helper
def _after_spaces(data: Array, at: int, syntax: Syntax) -> int:
    while at < len(data) and (data[at] == _SPACE or data[at] == _TAB != syntax.delimiter):
        at += 1
    return at


@helper
def _ends_line(data: Array, at: int) -> bool:
    """True once for each of LF, CR and CRLF."""
    return bool(data[at] == _CR or (data[at] == _LF and data[at - 1] != _CR))


@helper
def _closing_quote(data: Array, at: int, syntax: Syntax) -> tuple[int, int]:
    """Where the search for the end of a quoted field stops, and the line ends on the way."""
    breaks = 0
    while at < len(data):
        byte = data[at]
        if byte == syntax.quote:
            if at + 1 == len(data) or data[at + 1] != byte:
                break
            at += 1
        elif byte == syntax.escape:
            at += 1
        elif (byte == _LF) | (byte == _CR):
            if not syntax.multiline:
                break
            breaks += _ends_line(data, at)
        at += 1
    return at, breaks


@helper
def _copy_plain(
    data: Array, at: int, syntax: Syntax, out: Array, size: int, quoting: bool
) -> tuple[int, int]:
    """Copy a field that is not quoted. With `quoting`, double the quotes in it."""
    while at < len(data) and not _ends_field(data[at], syntax):
        byte = data[at]
        out[size] = byte
        at += 1
        size += 1
        if byte == syntax.escape:
            escapes = at < len(data) and data[at] != _LF and data[at] != _CR
            out[size] = data[at] if escapes else byte
            at += escapes
            size += 1
        elif quoting and byte == syntax.quote:
            out[size] = byte
            size += 1
    return at, size


@helper
def _matches(word: np.uint64, byte: int) -> np.uint64:
    """Of eight bytes, 1 in each that equals this one."""
    differences, low = word ^ (_ONES * np.uint64(byte & 0xFF)), _ONES * np.uint64(0x7F)
    return np.uint64(~(((differences & low) + low) | differences | low) >> np.uint64(7))


@helper
def _copy_if_regular(
    data: Array, at: int, syntax: Syntax, width: int, out: Array, size: int
) -> int:
    """Copy a line, and return its length if it is a row that needs no tidying, or else 0.

    Nearly all rows are, and this loop has no branch that depends on where their fields end.
    """
    if data[at] <= _SPACE or data[at] == syntax.delimiter:  # it could be blank
        return 0
    line, copy = data[at:], out[size:]
    k, n, one = np.uint64(0), np.uint64(len(line)), np.uint64(1)
    delimiters = 0
    while k + np.uint64(8) <= n:
        word = word_at(line.ctypes.data + k)
        if _matches(word, _LF) | _matches(word, _CR) | _matches(word, syntax.quote):
            break
        delimiters += int(np.int64(_matches(word, syntax.delimiter) * _ONES >> np.uint64(56)))
        k += np.uint64(8)
    memcpy(copy.ctypes.data, line.ctypes.data, k)
    while k < n and line[k] != _LF and line[k] != _CR and line[k] != syntax.quote:
        copy[k] = line[k]
        delimiters += line[k] == syntax.delimiter
        k += one
    inside = after_quote = odd = False
    after_delimiter = k == 0 or line[k - one] == syntax.delimiter
    while k < n and line[k] != _LF and line[k] != _CR:
        copy[k] = byte = line[k]
        quote, delimiter = byte == syntax.quote, byte == syntax.delimiter
        opens_late = quote & (not (after_delimiter | after_quote))
        closed_early = after_quote & (not (quote | delimiter))
        odd |= (opens_late | closed_early) & (not inside)
        inside ^= quote
        delimiters += delimiter & (not inside)
        after_quote, after_delimiter = quote, delimiter
        k += one
    regular = k + one < n and delimiters + 1 == width and not (odd or inside)
    return int(np.int64(k)) if regular else 0


@helper
def _is_header(out: Array, start: int, stop: int, header: Array) -> bool:
    """Files that were joined may each have begun with a byte-order mark."""
    if stop - start == len(header) + 3 and out[start] == 0xEF and out[start + 1] == 0xBB:
        start += 3
    if stop - start != len(header):
        return False
    k = 0
    while k < len(header) and out[start + k] == header[k]:
        k += 1
    return k == len(header)


@helper
def _is_padded(before: int, first: int, second: int, syntax: Syntax) -> bool:
    begins = (before == syntax.delimiter) | (before == _LF) | (before == syntax.quote)
    return begins & (first == _ZERO) & (second >= _ZERO) & (second <= _NINE)


@kernel
def has_padding(text: Array, syntax: Syntax) -> bool:
    """Whether a field may begin with a zero and a digit. Without a branch, it is vectorised."""
    if len(text) < 2:
        return False
    found = _is_padded(_LF, text[0], text[1], syntax)
    first, second = text[1:], text[2:]
    for k in range(len(second)):
        found |= _is_padded(text[k], first[k], second[k], syntax)
    return found


@kernel
def find_padding(text: Array, syntax: Syntax, columns: Array) -> None:
    """Flag the columns of tidy rows that have such a field."""
    column, before, inside = 0, _LF, False
    for k in range(len(text) - 1):
        byte = int(np.int64(text[k]))
        if _is_padded(before, byte, text[k + 1], syntax):
            columns[min(column, len(columns) - 1)] = 1
        inside ^= byte == syntax.quote and (inside or _ends_field(before, syntax) or before == byte)
        column += (byte == syntax.delimiter) & (not inside)
        column *= (byte != _LF) | inside
        before = byte


def room_for(n_bytes: int, width: int) -> int:
    """The size of `out` for this much data. Quoting a field at most triples it."""
    return 4 * n_bytes + width + 8


@kernel
def tidy_rows(
    data: Array,
    final: bool,
    line: int,
    syntax: Syntax,
    width: int,
    header: Array,
    out: Array,
    found: Found,
    counts: Array,
) -> tuple[int, int, int, int, int]:
    """Copy whole rows from `data` to `out`, each with `width` fields (0: as they are).

    Rows with nothing in them are left out, as are repeats of the tidy `header`. `final` says that
    the data ends the file. Returns why it stopped, the offset and line there, the number of rows,
    and their size in `out`.
    """
    n = last = len(data)
    while syntax.keeps_blanks and last and data[last - 1] <= _SPACE:
        last -= 1
    at = n_rows = size = 0
    while at < n:
        if n_rows == len(found.lines) or size + 3 * (n - at) + width + 8 > len(out):
            return FULL, at, line, n_rows, size
        i, end, cut = at, size, size
        fields = filled = breaks = 0
        length = 0
        if syntax.escape < 0 and syntax.delimiter != _SPACE:
            length = _copy_if_regular(data, at, syntax, width, out, size)
        if length:
            i, end, fields, filled = at + length, size + length, width, width
        while not length:
            first = _after_spaces(data, i, syntax)
            if syntax.delimiter == _SPACE:
                i = first
            fields += 1
            if first < n and not _ends_field(data[first], syntax):
                filled = fields
            if first < n and data[first] == syntax.quote:
                close, inside = _closing_quote(data, first + 1, syntax)
                after = close + 1
                if syntax.delimiter != _SPACE:
                    after = _after_spaces(data, after, syntax)
                if after >= n and not final:
                    return NEEDS_MORE, at, line, n_rows, size
                closed = close < n and data[close] == syntax.quote
                if closed and (after >= n or _ends_field(data[after], syntax)):
                    for k in range(first, close + 1):
                        out[end] = data[k]
                        end += 1
                    i = after
                    breaks += inside
                elif syntax.multiline and (inside > 0 or not closed):
                    return OPEN_QUOTE, at, line + breaks, n_rows, size
                else:  # the quote is part of the text
                    out[end] = syntax.quote
                    i, end = _copy_plain(data, i, syntax, out, end + 1, True)
                    out[end] = syntax.quote
                    end += 1
            else:
                i, end = _copy_plain(data, i, syntax, out, end, False)
            if fields == width:
                cut = end
            if i >= n or data[i] != syntax.delimiter:
                break
            out[end] = syntax.delimiter
            end += 1
            i += 1
        if not final and (i >= n or (i + 1 == n and data[i] == _CR)):
            return NEEDS_MORE, at, line, n_rows, size
        if filled == 0 and syntax.keeps_blanks and at >= last and not final:
            return NEEDS_MORE, at, line, n_rows, size
        if filled == 0 and not (syntax.keeps_blanks and at < last):
            counts[BLANK if fields == 1 else BARE] += 1
        elif len(header) and _is_header(out, size, cut if 0 < width < fields else end, header):
            counts[REPEATED] += 1
        else:
            counts[EMPTY] += filled == 0
            found.starts[n_rows], found.lines[n_rows], found.fields[n_rows] = at, line, fields
            if 0 < width < filled:
                return LONG_ROW, at, line, n_rows, size
            if 0 < width < fields:
                end = cut
            for _ in range(fields, width):
                out[end] = syntax.delimiter
                end += 1
            out[end] = _LF
            counts[PADDED] += fields < width
            counts[SPANNING] += breaks > 0
            counts[LONGEST] = max(counts[LONGEST], end + 1 - size)
            size = end + 1
            n_rows += 1
        at = min(i + 1 + (i + 1 < n and data[i] == _CR and data[i + 1] == _LF), n)
        line += breaks + 1
    return NEEDS_MORE, at, line, n_rows, size
