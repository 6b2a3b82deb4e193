"""The label column of a batch, whose cells may be lists of labels, or missing."""

import ast
import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.spelling import LabelParser, label_type
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.vectors import is_list, is_vector
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array

SEPARATORS = "|;,"
_BRACKETED = re.compile(r"[\[{](.*)[\]}]|(?:c|set|)\((.*)\)|character\(0\)", re.DOTALL)
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,][^,]*""")


def listed_labels(batch: Batch, name: str, spelling: LabelParser) -> tuple[list[Any], Array, Array]:
    """Labels, which may repeat. Then for each one in a row, its position among them and the row."""
    if not (spelling.multilabel or is_list(batch.columns[name].type)):
        return *batch.labels(name, spelling), np.arange(batch.n_rows)
    lists = _lists(batch, name, spelling)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if not spelling.multilabel and (lengths > 1).any():
        fault = "the row has several labels. Train with --multilabel, or give it one."
        raise batch.error(name, lengths > 1, with_option_names(fault))
    absent = lists.is_null().to_numpy(zero_copy_only=False) if spelling.multilabel else lengths == 0
    # A row without labels gets one null, so that it is missing as any other label is.
    rows = np.append(np.arange(batch.n_rows).repeat(lengths), np.flatnonzero(absent))
    items = lists.flatten()
    items = pa.concat_arrays([items, pa.nulls(absent.sum(), items.type)])
    order = np.argsort(rows, kind="stable")
    flat = replace(batch, columns={name: items.take(order)}, places=batch.places[rows[order]])
    labels, codes = flat.labels(name, spelling)
    if is_vector(lists.type):
        _refuse_indicators(batch, name, codes, rows[order])
    return labels, codes, rows[order]


def first_label_type(head: Batch, name: str, spelling: LabelParser) -> str:
    """The type of the labels in the first rows, for a recipe that does not record one."""
    texts = filter(None, listed_labels(head, name, replace(spelling, optional=True))[0])
    return label_type(list(texts), pa.types.is_boolean(head.columns[name].type))


def targets_of(batch: Batch, name: str, spelling: LabelParser) -> tuple[Array, Array]:
    """The classes, and each row's position among them or -1, or else its indicator."""
    found, codes, rows = listed_labels(batch, name, spelling)
    present = [position for position, label in enumerate(found) if label is not None]
    positions = np.full(len(found), -1, np.int32)
    classes, positions[present] = np.unique([found[p] for p in present], return_inverse=True)
    if not spelling.multilabel:
        return classes, positions[codes]
    indicator, known = np.zeros((batch.n_rows, len(classes)), np.uint8), positions[codes] >= 0
    indicator[rows[known], positions[codes[known]]] = 1
    return classes, indicator


def labelled_rows(batches: Iterable[Batch], name: str, spelling: LabelParser) -> Iterator[Batch]:
    """The rows that have a label. The others are counted."""
    for batch in batches:
        found, codes, rows = listed_labels(batch, name, replace(spelling, optional=True))
        present = np.array([label is not None for label in found], bool)
        wanted = np.bincount(rows[present[codes]], minlength=batch.n_rows) > 0
        left_out = Counter(unlabelled=int(np.count_nonzero(~wanted)))
        yield replace(batch.where(wanted), irregular=batch.irregular + left_out)


def _lists(batch: Batch, name: str, spelling: LabelParser) -> Any:
    if is_list((cells := batch.columns[name]).type):
        return cells
    values, codes = batch.spellings(name)
    texts, separator = values.to_pylist(), spelling.separator
    bracketed = [None if separator else _BRACKETED.fullmatch(text) for text in texts]
    bare = "".join(text for text, match in zip(texts, bracketed, strict=True) if not match)
    first, *others = [separator] if separator else [s for s in SEPARATORS if s in bare] or ["|"]
    if others:
        fault = (
            f"both {first!r} and {others[0]!r} stand in the lists of labels. Name the one that "
            f"parts them with {with_option_names('--label-separator')}."
        )
        raise batch.error(name, np.asarray(pc.match_substring(values, others[0]))[codes], fault)
    lists = [
        _items(match[1] or match[2] or "")
        if match
        else [*filter(None, map(str.strip, text.split(first)))]
        for text, match in zip(texts, bracketed, strict=True)
    ]
    return pa.array(lists, pa.list_(STRING)).take(codes)


def _items(text: str) -> list[str]:
    """Of a list as Python, NumPy, JSON, R or PostgreSQL writes it, without its brackets."""
    if re.fullmatch(r"[-\d.\s]*", text):
        return text.split()
    return list(map(_unquoted, _ITEM.findall(text)))


def _unquoted(item: str) -> str:
    with contextlib.suppress(ValueError, SyntaxError):
        if item.startswith(("'", '"')):
            return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))
    return item


def _refuse_indicators(batch: Batch, name: str, codes: Array, rows: Array) -> None:
    keys = np.sort(rows << 32 | codes)
    if len(repeated := keys[1:][keys[1:] == keys[:-1]] >> 32):
        fault = (
            "the list repeats a label. If it has a 0 or a 1 for each class, list the positions of "
            "the ones instead."
        )
        raise batch.error(name, np.bincount(repeated, minlength=batch.n_rows) > 0, fault)
