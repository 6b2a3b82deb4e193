"""Refusals of cells that can be read in two ways, and warnings of doubtful columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import MISSING
from stream_clf.features.encoding.labels import SEPARATORS
from stream_clf.features.encoding.learning.counts import Counts
from stream_clf.features.encoding.learning.roles import CellTypes
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted, shown

LEAST_ROWS_TO_WARN = 20
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|row\W?names?|unnamed\W+0))$|[a-z]I[dD]$")
# Amounts that may as well be codes: (1), CAD100, +4930123456 and 612 345 678.
_CODE = r"^(\(\d+\)|\pL+\d+|\+\d[\d ]*|\d{3}(\pZ\d{3}){2,})$"


def find_twins(counts: Counts) -> list[str]:
    """Two values that differ only as typing errors would, if there are any."""
    seen: dict[str, str] = {}
    for level in sorted(_few_values(counts)):
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if seen.setdefault(key, level) != level:
            return [seen[key], level]
    return []


def _few_values(counts: Counts) -> list[str]:
    """None of so many that some are bound to look like mistakes."""
    return [] if counts.truncated or len(counts.values) > 1000 else counts.values.to_pylist()


def warn_of_spellings(name: str, counts: Counts) -> Iterator[str]:
    twins = find_twins(counts)
    if twins:
        yield (
            f"Column {name!r} has both {shown(twins[0])} and {shown(twins[1])}, which are "
            "taken as different values. If they are one, spell them alike."
        )


def refuse_total(name: str, counts: Counts, option: str) -> None:
    """Refuse a row of totals. The `option` confirms that it is data."""
    for level, n_rows in zip(_few_values(counts), counts.counts, strict=False):
        if n_rows == 1 and _TOTAL.fullmatch(level):
            raise DataError(
                f"Column {name!r} has {shown(level)} in one row. If that row is a sum, remove it. "
                f"If not, confirm the value with {with_option_names(option)}."
            )


def refuse_label_lists(name: str, classes: Sequence[str]) -> None:
    """Refuse classes that seem to be combinations of fewer labels.

    Names often share a word, so words between spaces count only if each is a class too.
    """
    lists = {text: re.split(f"[{SEPARATORS}]", text.strip("[]{}")) for text in classes}
    shared = Counter(item.strip() for items in lists.values() for item in set(items))
    for text, items in lists.items():
        words = set(text.split())
        if len(items) > 1 and all(shared[item.strip()] > 1 for item in items):
            option = with_option_names("--multilabel")
        elif len(words) > 1 and words <= lists.keys():
            option = either("--label-separator ' '", "label_separator=' '")
        else:
            continue
        raise DataError(
            f"The label column {name!r} seems to hold lists of labels, such as {shown(text)}. If "
            f"it does, pass {option}. If each is one class, pass "
            f"{either('--no-multilabel', 'multilabel=False')}."
        )


def describe_doubtful_point(number: str) -> str:
    """For a number such as 1.250, in a column whose decimal mark is not certain."""
    return (
        f"{shown(number)} can be read in two ways. If the point separates thousands, pass "
        f"{with_option_names('--decimal ,')} and if not, {with_option_names('--decimal .')}"
    )


def check_markers(
    name: str, markers: frozenset[str], counts: Counts, missing: Sequence[str]
) -> list[str]:
    """NA may be a value. Among codes it is refused, and beside another marker it gets a warning."""
    if "NA" not in markers or tuple(missing) != MISSING:  # other markers are the user's choice
        return []
    none, only = either("--missing ''", "missing=''"), either("--missing NA", "missing='NA'")
    remedy = f"If it is a value, such as North America, pass {none}. If not, pass {only}."
    n_codes = pc.match_substring_regex(counts.values, "^[A-Z]{2,5}$").true_count
    n_answers = pc.match_substring_regex(counts.values, "^(YES|NO|TRUE|FALSE)$").true_count
    if n_codes > n_answers and 2 * n_codes >= len(counts.values):
        raise DataError(f"Column {name!r} has 'NA' among other codes. {remedy}")
    if len(markers) > 1:
        return [f"Column {name!r} has 'NA', which is taken as missing. {remedy}"]
    return []


def warn_of_category(name: str, cells: CellTypes) -> Iterator[str]:
    """Warn of an inferred category that may hold numbers or dates."""
    if cells.are_codes:
        yield (
            f"Column {name!r} has numbers with leading zeros, as postcodes do, and is taken as a "
            f"category. Say which it is with {with_option_names('--categorical')} or "
            f"{with_option_names('--numeric')}."
        )
    elif 4 * max(cells.n_numbers, cells.n_dates) > cells.n_cells and cells.others:
        noun, option = (
            ("date", "--date") if cells.n_dates > cells.n_numbers else ("number", "--numeric")
        )
        yield (
            f"Column {name!r} mixes {counted(max(cells.n_numbers, cells.n_dates), noun)} with text "
            f"such as {shown(cells.others[0])}, and is taken as a category. Say which it is with "
            f"{with_option_names('--categorical')} or {with_option_names(option)}."
        )


def warn_of_levels(
    name: str, counts: Counts, cells: CellTypes, n_kept: int, min_count: int, max_levels: int
) -> Iterator[str]:
    """Warn of a category that looks like an id, or that loses levels to a limit."""
    mostly_distinct = len(counts.values) > 0.9 * cells.n_cells
    if cells.n_cells >= LEAST_ROWS_TO_WARN and (mostly_distinct or not n_kept):
        yield (
            f"Column {name!r} looks like an id: its values seldom repeat. "
            + (with_option_names("Leave it out with --drop.") if n_kept else "It is left out.")
            + with_option_names(" If it holds words, name it with --text.")
        )
    elif not n_kept:
        yield f"No level of {name!r} reaches {with_option_names('--min-count')}, so it is left out."
    elif counts.truncated or np.count_nonzero(counts.counts >= min_count) > n_kept:
        yield (
            f"Column {name!r} has more than {counted(max_levels, 'level')}, and all but "
            f"the commonest {n_kept:,} are pooled. For more, raise "
            f"{with_option_names('--max-levels')} or use {with_option_names('--hash-bits')}."
        )


def warn_of_text(name: str) -> Iterator[str]:
    yield (
        f"Column {name!r} looks like free text, and its words are counted. Confirm it "
        f"with {with_option_names('--text')}, or use {with_option_names('--categorical')} or "
        f"{with_option_names('--drop')}."
    )


def refuse_codes(where: str, texts: pa.Array) -> None:
    """Refuse inferred numbers that are all written as codes or phone numbers are."""
    if pc.match_substring_regex(texts, r"^-?\d[\d.,]*$").true_count:
        return  # no code looks so, and `_CODE` is slow to compile for each of many columns
    texts = texts.filter(pc.match_substring_regex(texts, r"\d"))
    if len(texts) and not pc.match_substring_regex(texts, _CODE).false_count:
        raise DataError(
            f"{where}: values such as {shown(str(texts[0]))} may be amounts or codes. If they are "
            f"codes, use {with_option_names('--categorical')} or {with_option_names('--drop')}. "
            f"If not, use {with_option_names('--numeric')}."
        )


def warn_of_numbers(
    name: str, first: Array, as_text: bool, rounded: bool, boolean: bool
) -> Iterator[str]:
    """Warn of inferred numbers that may be codes or ids. `first` are the first values."""
    if as_text:
        yield (
            f"Column {name!r} is stored as text, and is taken as the numbers that it spells. "
            f"Confirm it with {with_option_names('--numeric')}, or use "
            f"{with_option_names('--categorical')}."
        )
    if boolean:
        yield (
            f"Column {name!r} has booleans among its numbers, which are taken as 1 and 0. Confirm "
            f"it with {with_option_names('--numeric')}, or use "
            f"{with_option_names('--categorical')}."
        )
    if rounded:
        yield (
            f"Column {name!r} has integers so long that their last digits are lost in a number. If "
            f"they are ids, use {with_option_names('--categorical')} or "
            f"{with_option_names('--drop')}. If not, confirm it with "
            f"{with_option_names('--numeric')}."
        )
    elif len(first) >= LEAST_ROWS_TO_WARN and (first == np.floor(first)).all():
        counting = (np.diff(first) == 1).all()
        if counting or (_ID_NAME.search(name) and len(np.unique(first)) > 0.9 * len(first)):
            yield (
                f"Column {name!r} looks like an id, and is taken as a number. Leave it out with "
                f"{with_option_names('--drop')}, or confirm it with "
                f"{with_option_names('--numeric')}."
            )
