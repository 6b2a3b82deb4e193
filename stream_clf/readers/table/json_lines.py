"""JSON Lines as a table. Arrow parses them, after a check of their depth and their keys."""

import contextlib
from collections.abc import Iterator
from json import loads

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from stream_clf.features.encoding.batch import (
    DECIMAL_POINT_STRING,
    SPARK_FIELDS,
    STRING,
    is_vector,
    string_buffers,
)
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.kernels.rows import Array
from stream_clf.readers.table.base import MAX_COLUMNS, plain_array, tidied
from stream_clf.readers.table.lines import LinesReader, Parse

MAX_DEPTH = 32
_MOST_CELLS = 2**23  # Arrow gives each row a cell for every key of every other
_ARROW_LINE_BYTES = 999_000  # Arrow refuses a longer line, so bisection leaves it by itself
_BARE = "\x7f"  # marks a string that was a number, true or false
_ONE_OBJECT = "Write one whole JSON object on each line."


def _table_of(characters: bytes) -> Array:
    return np.isin(np.arange(256), list(characters))


_MARKS, _SPACES, _OPENING = _table_of(b'"[]{}:\n'), _table_of(b" \t\n"), _table_of(b"[{")
_NUMBER_OR_FLAG, _ENDING = _table_of(b"-0123456789tfNI"), _table_of(b",}] \t\n")
_STEPS = _OPENING.astype(np.int8) - _table_of(b"]}")


class JsonReader(LinesReader):
    def parser(self, recipe: Recipe | None) -> Parse:
        return _parse


def _parse(lines: pa.Array) -> dict[str, pa.Array]:
    if pc.match_substring_regex(lines, r"^\s*\{").false_count:
        raise ValueError(f"this is not a JSON object. {_ONE_OBJECT}")
    letters, ends = string_buffers(lines)
    text = letters[ends[0] : ends[-1]]
    colons = _checked_colons(text, len(lines))
    columns = None
    with contextlib.suppress(pa.ArrowInvalid):
        columns = _read(text, len(lines), False)
    # Arrow refuses a key of several types, and rounds integers that it takes for floats.
    if columns is None or any(map(_may_be_rounded, columns.values())):
        try:
            columns = _read(_quoted(text, colons), len(lines), True)
        except pa.ArrowInvalid as error:
            cause = str(error).removeprefix("JSON parse error: ").partition(" in row")[0]
            raise ValueError(
                f"the JSON cannot be read ({cause.rstrip('.')!r:.200}). Correct it, so that each "
                "key comes once and each list has values of one type."
            ) from None
    return columns


def _checked_colons(text: Array, n_lines: int) -> Array:
    """Where the colons outside strings are. Deep nesting would overflow Arrow's stack."""
    unescaped = text.tobytes().replace(b"\\\\", b"__").replace(b'\\"', b"__")
    places = np.flatnonzero(_MARKS[np.frombuffer(unescaped, np.uint8)])
    marks = text[places]
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    depths = np.cumsum(_STEPS[marks] * outside, dtype=np.int32)
    if depths.max() > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
    line_ends = marks == ord("\n")
    if depths[line_ends].any() or not outside[line_ends].all():
        raise ValueError(f"the JSON object does not end with the line. {_ONE_OBJECT}")
    colons = np.flatnonzero((marks == ord(":")) & outside)
    # The two marks before a colon are the last of its key, so this is the key or its end.
    edges = np.sort(np.append(places[np.maximum(colons - 2, 0)], places[colons]))
    if len(colons):
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(text)]
        between = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
        n_keys = len(between[::2].unique())
        if n_keys > MAX_COLUMNS or n_keys * n_lines > _MOST_CELLS:
            raise ValueError(f"it has more keys than the limit of {MAX_COLUMNS:,}. Use lists.")
    return places[colons]


def _quoted(text: Array, colons: Array) -> Array:
    """Quote and mark the numbers and booleans that follow a key, so Arrow reads them as text."""
    filled, endings = np.flatnonzero(~_SPACES[text]), np.flatnonzero(_ENDING[text])
    starts = filled[np.minimum(np.searchsorted(filled, colons + 1), len(filled) - 1)]
    starts = starts[_NUMBER_OR_FLAG[text[starts]]]
    stops = endings[np.searchsorted(endings, starts)]
    added = np.tile(np.frombuffer(f'"{_BARE}"'.encode(), np.uint8), len(starts))
    return np.insert(text, np.column_stack([starts, starts, stops]).ravel(), added)


def _read(text: Array, n_lines: int, quoted: bool) -> dict[str, pa.Array]:
    def read(schema: pa.Schema | None) -> pa.Table:
        return json.read_json(
            pa.BufferReader(pa.py_buffer(text)),
            json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            json.ParseOptions(explicit_schema=schema),
        )

    is_long = n_lines == 1 and len(text) > _ARROW_LINE_BYTES
    table = _read_long_line(text) if is_long else read(None)
    schema = pa.schema(_without_times(pa.struct(table.schema)))
    if schema != table.schema:
        table = read(schema)
    if len(table) != n_lines:
        raise ValueError(f"the line has several JSON values. {_ONE_OBJECT}")
    columns: dict[str, pa.Array] = {}
    for key, column in zip(table.column_names, table.columns, strict=True):
        for name, cells in _flattened(key, plain_array(column), quoted):
            if columns.setdefault(tidied(name), cells) is not cells:
                raise ValueError(f"several keys give the column {name!r}. Rename one.")
    return columns


def _read_long_line(text: Array) -> pa.Table:
    try:
        return pa.Table.from_pylist([loads(text.tobytes(), object_pairs_hook=_without_repeats)])
    except (ValueError, TypeError, OverflowError) as error:
        raise pa.ArrowInvalid(str(error)) from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError("a key is given twice")
    return values


def _without_times(kind: pa.DataType) -> pa.DataType:
    """Arrow takes some strings for times, and forgets how they were written."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_times(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _flattened(name: str, cells: pa.Array, quoted: bool) -> Iterator[tuple[str, pa.Array]]:
    if not pa.types.is_struct(cells.type):
        yield name, _unquoted(cells) if quoted else cells
        return
    children = dict(zip([field.name for field in cells.type], cells.flatten(), strict=True))
    if _is_spark_vector(children):
        absent = pa.nulls(len(cells))
        fields = [children.get(key, absent) for key in SPARK_FIELDS]
        fields = list(map(_unquoted, fields)) if quoted else fields
        yield name, pa.StructArray.from_arrays(fields, SPARK_FIELDS, mask=cells.is_null())
        return
    for key, child in children.items():
        yield from _flattened(f"{name}.{key}", child, quoted)


def _is_spark_vector(children: dict[str, pa.Array]) -> bool:
    """A dense one has no size and no indices, and a sparse one may list no values."""
    if not {"type", "values"} <= children.keys() <= {*SPARK_FIELDS}:
        return False
    return is_vector(kind := children["values"].type) or kind == pa.list_(pa.null())


def _unquoted(cells: pa.Array) -> pa.Array:
    """Undo `_quoted`: cast to a type that loses nothing, or else keep the values as text."""
    if not pa.types.is_string(cells.type):
        return cells
    bare = pc.starts_with(cells, _BARE)
    cells = pc.if_else(bare, pc.utf8_slice_codeunits(cells, 1), cells)
    for kind in () if bare.false_count else (pa.int64(), pa.float64(), pa.bool_()):
        with contextlib.suppress(pa.ArrowInvalid):
            typed = cells.cast(kind)
            long = pc.match_substring_regex(cells, r"^-?\d{16,}$").true_count
            return cells.cast(STRING) if long and kind == pa.float64() else typed
    if pc.match_substring(cells.filter(bare), ".").true_count:
        return DECIMAL_POINT_STRING.wrap_array(cells.cast(STRING))
    return cells


def _may_be_rounded(cells: pa.Array) -> bool:
    if not pa.types.is_floating(cells.type):
        return False
    return bool(pc.greater_equal(pc.abs(cells), 2.0**53).true_count)
