"""The label column, whose cells may be lists or missing: its targets, profile and checks."""

import ast
import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.classes import LabelError, LabelParser, label_type
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import (
    MISSING,
    STRING,
    Batch,
    is_list,
    is_text,
    is_vector,
    markers_in,
)
from stream_clf.features.encoding.kinds.base import LEAST_ROWS_TO_WARN, ColumnProfile, Learning
from stream_clf.features.encoding.kinds.category import (
    TOTAL,
    check_markers,
    find_twins,
    refuse_total,
    without_typos,
)
from stream_clf.features.encoding.vocabulary import Counts
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import shown

SEPARATORS = "|;,"
_BRACKETED = re.compile(r"[\[{](.*)[\]}]|(?:c|set|)\((.*)\)|<(.*)>|character\(0\)", re.DOTALL)
_JOINED = re.compile(r"""[\[{(<][^'"\[{(<]*[\]})>]\s*[|;,]\s*[\[{(<].*""", re.DOTALL)  # [x]|[y]
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,][^,]*""")
_NUMPY_SCALAR = re.compile(r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)""")
_COMMON = 10  # rows. Beside rarer classes, a class of one row is no surprise


def listed_labels(batch: Batch, name: str, spelling: LabelParser) -> tuple[list[Any], Array, Array]:
    """Labels, which may repeat. Then for each one in a row, its position among them and the row."""
    if not (spelling.multilabel or is_list(batch.columns[name].type)):
        return *_parse_labels(batch, name, spelling), np.arange(batch.n_rows)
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
    labels, codes = _parse_labels(flat, name, spelling)
    if is_vector(lists.type):
        _refuse_indicators(batch, name, codes, rows[order])
    return labels, codes, rows[order]


def _parse_labels(batch: Batch, name: str, spelling: LabelParser) -> tuple[list[Any], Array]:
    values, codes = batch.spellings(name)
    try:
        return spelling.labels(values.to_pylist()), codes
    except LabelError as error:
        raise batch.error(name, codes == error.position, str(error)) from None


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


def _lists(batch: Batch, name: str, spelling: LabelParser) -> pa.Array:
    if is_list((cells := batch.columns[name]).type):
        return cells
    values, codes = batch.spellings(name)
    texts, separator = values.to_pylist(), spelling.separator
    bracketed = [None if separator else _BRACKETED.fullmatch(text) for text in texts]
    bare = "".join(text for text, match in zip(texts, bracketed, strict=True) if not match)
    first, *others = [separator] if separator else [s for s in SEPARATORS if s in bare] or ["|"]
    are_joined = [bool(match and _JOINED.fullmatch(match.string)) for match in bracketed]
    if any(are_joined):
        fault = "the brackets may enclose lists, or be part of labels. If they are, pass "
        fault += f"{with_option_names('--label-separator')}. If not, write one list."
        raise batch.error(name, np.array(are_joined)[codes], fault)
    if others:
        fault = (
            f"both {first!r} and {others[0]!r} stand in the lists of labels. Name the one that "
            f"parts them with {with_option_names('--label-separator')}."
        )
        raise batch.error(name, np.asarray(pc.match_substring(values, others[0]))[codes], fault)
    lists = [
        _items(match) if match else [*filter(None, map(str.strip, text.split(first)))]
        for text, match in zip(texts, bracketed, strict=True)
    ]
    return pa.array(lists, pa.list_(STRING)).take(codes)


def _items(bracketed: re.Match[str]) -> list[str]:
    """Of a list as Python, NumPy, JSON, R, PostgreSQL or Stack Exchange writes it."""
    if bracketed[3]:
        return bracketed[3].split("><")
    text = _NUMPY_SCALAR.sub(r"\1", bracketed[1] or bracketed[2] or "")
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


class LabelSummary(NamedTuple):
    """How missing labels are spelled, and for each text file the label of its last row."""

    markers: Counter[str]
    last_labels: dict[str, str]

    def merge(self, later: "LabelSummary") -> "LabelSummary":
        self.last_labels.update(later.last_labels)  # a copy for each file would be quadratic
        return LabelSummary(self.markers + later.markers, self.last_labels)


def profile_labels(batch: Batch, name: str, spelling: LabelParser) -> ColumnProfile:
    labels, codes, _ = listed_labels(batch, name, spelling)
    present = np.array([label is not None for label in labels], bool)
    markers, last_labels = Counter[str](), {}
    if not present.all():
        markers = markers_in(batch.spellings(name)[0], spelling.missing)
    if name in labels and len(batch.columns) > 1 and len(codes) == batch.n_rows:
        _refuse_header(batch, name)
    if batch.unit == "line" and not spelling.multilabel:
        last_labels = {origin: labels[codes[row]] for origin, row in batch.last_rows().items()}
    counts = Counts.of(pa.array(labels, STRING), codes).where(present)
    return ColumnProfile(LabelSummary(markers, last_labels), [counts])


def _refuse_header(batch: Batch, name: str) -> None:
    """A class may be named like its column, but not in a row where all the cells are."""
    repeats = np.ones(batch.n_rows, bool)
    for column, cells in batch.columns.items():
        if not is_text(cells.type):
            return
        repeats &= np.asarray(pc.equal(batch.trimmed(column), column))
    if repeats.any():
        raise batch.error(name, repeats, "the row repeats the header. Remove it.")


def _unify_booleans(counts: Counts) -> dict[str, str]:
    """A label map to True and False, if either is spelled in several ways."""
    flags = [text for text in counts.values.to_pylist() if text.lower() in ("true", "false")]
    if len({text.lower() for text in flags}) == len(flags):
        return {}
    return {text: text.title() for text in flags if text != text.title()}


def learn_classes(
    name: str, profile: ColumnProfile, spelling: LabelParser, learning: Learning
) -> tuple[list[str], dict[str, str]]:
    """The labels as text in alphabetical order, and the label map that gives them."""
    counts, summary = profile.counts, profile.summary
    unified = _unify_booleans(counts)
    label_map = unified | {old: unified.get(new, new) for old, new in spelling.mapping.items()}
    if unified:
        texts = [unified.get(text, text) for text in counts.values.to_pylist()]
        counts = replace(counts, values=pa.array(texts, STRING)).distinct()
    confirmed = {*spelling.mapping.values(), *MISSING}  # only an option makes these a class
    doubted = counts.where(~np.asarray(pc.is_in(counts.values, pa.array(confirmed, STRING))))
    _refuse_twins(name, doubted)
    if not learning.streamed:
        _refuse_footer(name, counts, summary, confirmed)
    refuse_total(name, doubted, "--label-map OLD=NEW")
    head = learning.head
    guesses_mark = (
        spelling.multilabel and not spelling.separator and is_text(head.columns[name].type)
    )
    # Without more labels than rows, no usual mark has parted any.
    if guesses_mark and len(listed_labels(head, name, spelling)[2]) <= head.n_rows:
        refuse_label_lists(name, counts.values.to_pylist(), multilabel=True)
    check_markers(name, summary.markers, counts, learning)
    if counts.total >= LEAST_ROWS_TO_WARN and 2 * len(counts.values) > counts.total:
        learning.warnings.append(
            f"The label column {name!r} has {len(counts.values):,} distinct values in "
            f"{counts.total:,} rows. Is it an id or a measurement? Check "
            f"{with_option_names('--label')}."
        )
    return list(counts.commonest(len(counts.values)).values.to_pylist()), label_map


def _refuse_twins(name: str, counts: Counts) -> None:
    """Single letters, such as a and A, are classes of their own."""
    twins = find_twins(counts.where(np.asarray(pc.utf8_length(counts.values)) > 1))
    if twins:
        raise DataError(
            f"The label column {name!r} has both {shown(twins[0])} and {shown(twins[1])}. With "
            f"{with_option_names('--label-map OLD=NEW')}, map one to the other, or to itself if "
            "they are two classes."
        )


def is_slip(label: str, classes: Collection[str], is_last: bool) -> bool:
    """Whether a new label looks like a total, or like a class that is cut or mistyped.

    Among many classes one often begins another, so only a last row is taken to be cut.
    """
    if len(label) > 1 and without_typos(label) in map(without_typos, classes):
        return True
    may_be_cut = not label[-1].isdecimal() and any(own.startswith(label) for own in classes)
    return (may_be_cut and (is_last or len(classes) == 2)) or bool(TOTAL.fullmatch(label))


def _refuse_footer(name: str, counts: Counts, summary: LabelSummary, confirmed: set[str]) -> None:
    """Refuse a label that only last rows have, if the others are common or one begins with it."""
    n_rows = dict(zip(counts.values.to_pylist(), counts.counts.tolist(), strict=True))
    n_last = Counter(summary.last_labels.values())
    others = {label: n for label, n in n_rows.items() if n > n_last[label]}
    are_common = len(others) > 1 and min(others.values()) >= _COMMON
    for origin, label in summary.last_labels.items():
        if n_rows.get(label) != n_last[label] or label in confirmed:
            continue
        if are_common or is_slip(label, others, is_last=True):
            raise DataError(
                f"{origin}, last row, column {name!r}: no earlier row has the label "
                f"{shown(label)}. If the row is a total, a comment or cut short, remove it. If "
                f"that is a class, map it to itself with "
                f"{with_option_names('--label-map OLD=NEW')}."
            )


def refuse_label_lists(name: str, classes: Sequence[str], multilabel: bool = False) -> None:
    """Refuse classes that seem to be combinations of fewer labels.

    Names often share a word, so parts between spaces or slashes count only if each is a class too.
    """
    lists = {
        text: _items(match)
        if (match := _BRACKETED.fullmatch(text))
        else [item.strip() for item in re.split(f"[{SEPARATORS}]", text.strip("[]{}"))]
        for text in classes
    }
    shared = Counter(item for items in lists.values() for item in set(items))
    for text, items in lists.items():
        options = [
            either(f"--label-separator {mark!r}", f"label_separator={mark!r}")
            for mark in " /\n"
            if len(parts := {*text.split(mark)} - {""}) > 1 and parts <= lists.keys()
        ]
        if not multilabel and len(items) > 1 and all(shared[item] > 1 for item in items):
            options = [with_option_names("--multilabel")]
        if options:
            whole = either("--no-multilabel", "multilabel=False")
            if multilabel:
                whole = either("--label-separator '|'", "label_separator='|'")
            raise DataError(
                f"The label column {name!r} seems to hold lists of labels, such as {shown(text)}. "
                f"If it does, pass {options[0]}. If each is one class, pass {whole}."
            )
