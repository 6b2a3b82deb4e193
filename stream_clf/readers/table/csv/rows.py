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
FULL, NEEDS_MORE, OPEN_QUOTE, LONG_ROW, ROWS_IN_QUOTES, SHORT_ROW = range(6)
# The places in its `counts`.
BLANK, BARE, PADDED, SPANNING, REPEATED, EMPTY, LONGEST = range(7)

_TAB, _LF, _CR, _SPACE = 9, 10, 13, 32
_HASH, _MINUS, _POINT, _ZERO, _NINE, _BACKSLASH = 35, 45, 46, 48, 57, 92
# Prose seldom has the table's number of delimiters in line after line, up to this many in all.
_TELLING_DELIMITERS = 16
_ONES = np.uint64(0x0101010101010101)


class Syntax(NamedTuple):
    """Bytes, or -1 for none. Unless `multiline`, a quote joins only a line that is too short.

    With `keeps_blanks`, a line of empty cells is a row, unless only such lines follow. With
    `doubts_quotes`, the quote is a guess, and may not join lines that look like rows. It
    `shows_quoting` if the first rows quote a value that needs it. With `doubts_short_rows`, one
    may be neither a comment nor a last line without its end.
    """

    delimiter: int
    quote: int
    escape: int
    multiline: bool
    keeps_blanks: bool = False
    doubts_quotes: bool = False
    shows_quoting: bool = False
    doubts_short_rows: bool = False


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
def _closing_quote(data: Array, at: int, syntax: Syntax, multiline: bool) -> tuple[int, int]:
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
            if not multiline:
                break
            breaks += _ends_line(data, at)
        at += 1
    return at, breaks


@helper
def _ends_short_line(data: Array, start: int, stop: int, syntax: Syntax, width: int) -> bool:
    """Whether a line ends at `stop`, with too few fields to be a row."""
    if stop >= len(data) or data[stop] == syntax.quote:
        return False
    fields = 1
    for at in range(start, stop):
        fields += data[at] == syntax.delimiter
    return fields < width


@helper
def _judge_quoted_lines(
    data: Array, start: int, close: int, final: bool, syntax: Syntax, width: int, quoted: int
) -> int:
    """`ROWS_IN_QUOTES` if the lines that field `quoted` joins could be rows, and `FULL` if not.

    Ignoring quotes, each must have `width` fields. That is enough if there are many, or if
    another column has a number in them all. If one has a number in only some, they are prose.
    """
    in_all, in_any, numbers = -1, 0, 0  # a bit for each column
    n_lines = column = 0
    begins = True
    for at in range(start, len(data) + final):
        byte = data[at] if at < len(data) else _LF
        if byte == _LF and at < len(data) and data[at - 1] == _CR:
            continue
        if begins and (_is_digit(byte) or byte == _MINUS) and column != quoted:
            numbers |= 1 << min(column, 62)
        begins = _ends_field(byte, syntax) or (begins and byte == _SPACE)
        column += byte == syntax.delimiter
        if byte != _LF and byte != _CR:
            continue
        if column != width - 1:
            return FULL
        n_lines += 1
        in_all, in_any = in_all & numbers, in_any | numbers
        if n_lines > 1 and n_lines * column >= _TELLING_DELIMITERS:
            return ROWS_IN_QUOTES
        if at > close:
            return ROWS_IN_QUOTES if in_all or not (in_any or syntax.shows_quoting) else FULL
        column = numbers = 0
    return FULL if final else NEEDS_MORE


@helper
def _copy_escaped(data: Array, at: int, syntax: Syntax, out: Array, size: int) -> tuple[int, int]:
    """Copy a quoted field with a backslash before each inner quote, and double those instead.

    Returns where the field ends in both. The first is -1 if the line shows that it is no such
    field, and the second if the field is not closed.
    """
    out[size] = syntax.quote
    at, size = at + 1, size + 1
    while at < len(data) and data[at] != _LF and data[at] != _CR:
        byte = data[at]
        at += 1
        if byte == syntax.quote:
            out[size] = byte
            return at if at == len(data) or _ends_field(data[at], syntax) else -1, size + 1
        if byte == _BACKSLASH and at < len(data) and data[at] == syntax.quote:
            out[size] = byte = data[at]
            at, size = at + 1, size + 1
        elif byte == _BACKSLASH and at < len(data) and data[at] == _BACKSLASH:
            at += 1
        out[size] = byte
        size += 1
    return at if at == len(data) else -1, -1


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
def _is_digit(byte: int) -> bool:
    return (byte >= _ZERO) & (byte <= _NINE)


@helper
def _is_padded(before: int, first: int, second: int, syntax: Syntax) -> bool:
    begins = (before == syntax.delimiter) | (before == _LF) | (before == syntax.quote)
    return begins & (first == _ZERO) & _is_digit(second)


@kernel
def has_padding(text: Array, syntax: Syntax, points: bool) -> bool:
    """Whether a field may have zeros that a number would lose: as in 007, or with `points` 1.250.

    Without a branch, the loops are vectorised.
    """
    if len(text) < 2:
        return False
    found = _is_padded(_LF, text[0], text[1], syntax)
    first, second, third = text[1:], text[2:], text[3:]
    for k in range(len(second)):
        found |= _is_padded(text[k], first[k], second[k], syntax)
    for k in range(len(third) if points else 0):
        digits = _is_digit(first[k]) & _is_digit(second[k]) & _is_digit(third[k])
        found |= (text[k] == _POINT) & digits
    return found


@kernel
def find_padding(text: Array, syntax: Syntax, points: bool, last: int, columns: Array) -> None:
    """Flag the columns of tidy rows that have such a field. After `last`, a line is skipped."""
    k, column, before, inside = 0, 0, _LF, False
    while k < len(text) - 1:
        byte = int(np.int64(text[k]))
        if _is_padded(before, byte, text[k + 1], syntax) | (points & (byte == _POINT)):
            columns[min(column, len(columns) - 1)] = 1
        inside ^= byte == syntax.quote and (inside or _ends_field(before, syntax) or before == byte)
        column += (byte == syntax.delimiter) & (not inside)
        column *= (byte != _LF) | inside
        before, k = byte, k + 1
        while column > last and k < len(text) - 1 and text[np.uint64(k)] != _LF:
            k += 1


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
    while last and (data[last - 1] <= _SPACE or data[last - 1] == syntax.delimiter):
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
                multiline = syntax.multiline
                close, inside = _closing_quote(data, first + 1, syntax, multiline)
                if not multiline and _ends_short_line(data, at, close, syntax, width):
                    multiline = True
                    close, inside = _closing_quote(data, first + 1, syntax, multiline)
                if inside > 0 and syntax.doubts_quotes and width > 1:
                    verdict = _judge_quoted_lines(data, at, close, final, syntax, width, fields - 1)
                    if verdict != FULL:
                        return verdict, at, line, n_rows, size
                after = close + 1
                if syntax.delimiter != _SPACE:
                    after = _after_spaces(data, after, syntax)
                if after >= n and not final:
                    return NEEDS_MORE, at, line, n_rows, size
                closed = close < n and data[close] == syntax.quote
                well_closed = closed and (after >= n or _ends_field(data[after], syntax))
                escaped_at = escaped_end = -1
                if closed and not well_closed and syntax.escape < 0:
                    escaped_at, escaped_end = _copy_escaped(data, first, syntax, out, end)
                if escaped_at >= n and not final:
                    return NEEDS_MORE, at, line, n_rows, size
                if escaped_at >= 0 and escaped_end >= 0:
                    i, end = escaped_at, escaped_end
                elif well_closed:
                    for k in range(first, close + 1):
                        out[end] = data[k]
                        end += 1
                    i = after
                    breaks += inside
                elif multiline and (inside > 0 or not closed):
                    return OPEN_QUOTE, at, line, n_rows, size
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
        may_be_row = syntax.keeps_blanks and fields >= width
        if filled == 0 and may_be_row and at >= last and not final:
            return NEEDS_MORE, at, line, n_rows, size
        if filled == 0 and not (may_be_row and at < last):
            counts[BLANK if fields == 1 else BARE] += 1
        elif len(header) and _is_header(out, size, cut if 0 < width < fields else end, header):
            counts[REPEATED] += 1
        else:
            counts[EMPTY] += filled == 0
            found.starts[n_rows], found.lines[n_rows], found.fields[n_rows] = at, line, fields
            if 0 < width < filled:
                return LONG_ROW, at, line, n_rows, size
            if fields < width and syntax.doubts_short_rows and (i >= n or data[at] == _HASH):
                return SHORT_ROW, at, line, n_rows, size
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
