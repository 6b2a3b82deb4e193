"""The profile of the label column, and the checks of its classes."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.spelling import LabelParser
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import MISSING, STRING, Batch, is_text, markers_in
from stream_clf.features.encoding.kinds.base import ColumnProfile, Learning
from stream_clf.features.encoding.labels import listed_labels
from stream_clf.features.encoding.learning import diagnostics
from stream_clf.features.encoding.learning.counts import Counts, StringCounter
from stream_clf.flags import with_option_names
from stream_clf.wording import shown

_COMMON = 10  # rows. Beside rarer classes, a class of one row is no surprise


@dataclass(frozen=True)
class LabelSummary:
    """How missing labels are spelled, and for each text file the label of its last row."""

    markers: frozenset[str]
    last_labels: dict[str, str]

    def merge(self, later: "LabelSummary") -> "LabelSummary":
        self.last_labels.update(later.last_labels)  # a copy for each file would be quadratic
        return LabelSummary(self.markers | later.markers, self.last_labels)


def profile_labels(batch: Batch, name: str, spelling: LabelParser) -> ColumnProfile:
    labels, codes, _ = listed_labels(batch, name, spelling)
    present = np.array([label is not None for label in labels], bool)
    markers, last_labels = frozenset[str](), {}
    if not present.all():
        markers = markers_in(batch.spellings(name)[0], spelling.missing)
    if name in labels and len(batch.columns) > 1 and len(codes) == batch.n_rows:
        _refuse_header(batch, name)
    if batch.unit == "line" and len(codes) and not spelling.multilabel:
        last_labels[batch.origin] = labels[codes[-1]]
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
        counter = StringCounter(len(texts))
        counter.add(replace(counts, values=pa.array(texts, STRING)))
        counts = counter.result()
    confirmed = {*spelling.mapping.values(), *MISSING}  # only an option makes these a class
    doubted = counts.where(~np.asarray(pc.is_in(counts.values, pa.array(confirmed, STRING))))
    _refuse_twins(name, doubted)
    if not learning.streamed:
        _refuse_footer(name, counts, summary, confirmed)
        diagnostics.refuse_total(name, doubted, "--label-map OLD=NEW")
    learning.warnings.extend(
        diagnostics.check_markers(name, summary.markers, counts, learning.missing)
    )
    if counts.total >= diagnostics.LEAST_ROWS_TO_WARN and 2 * len(counts.values) > counts.total:
        learning.warnings.append(
            f"The label column {name!r} has {len(counts.values):,} distinct values in "
            f"{counts.total:,} rows. Is it an id or a measurement? Check "
            f"{with_option_names('--label')}."
        )
    return list(counts.commonest(len(counts.values)).values.to_pylist()), label_map


def _refuse_twins(name: str, counts: Counts) -> None:
    """Single letters, such as a and A, are classes of their own."""
    twins = diagnostics.find_twins(counts.where(np.asarray(pc.utf8_length(counts.values)) > 1))
    if twins:
        raise DataError(
            f"The label column {name!r} has both {shown(twins[0])} and {shown(twins[1])}. With "
            f"{with_option_names('--label-map OLD=NEW')}, map one to the other, or to itself if "
            "they are two classes."
        )


def _refuse_footer(name: str, counts: Counts, summary: LabelSummary, confirmed: set[str]) -> None:
    """Refuse a label that only last rows have, if the others are common or one begins with it."""
    n_rows = dict(zip(counts.values.to_pylist(), counts.counts.tolist(), strict=True))
    n_last = Counter(summary.last_labels.values())
    others = {label: n for label, n in n_rows.items() if n > n_last[label]}
    are_common = len(others) > 1 and min(others.values()) >= _COMMON
    for origin, label in summary.last_labels.items():
        if n_rows.get(label) != n_last[label] or label in confirmed:
            continue
        may_be_cut = not label[-1].isdecimal() and any(own.startswith(label) for own in others)
        if are_common or may_be_cut:
            raise DataError(
                f"{origin}, last row, column {name!r}: no earlier row has the label "
                f"{shown(label)}. If the row is a total, a comment or cut short, remove it. If "
                f"that is a class, map it to itself with "
                f"{with_option_names('--label-map OLD=NEW')}."
            )
