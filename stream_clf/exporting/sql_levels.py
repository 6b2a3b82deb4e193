"""The levels of a category in SQL, where a column's type may have changed their spelling.

A database loads `1.50` as the number 1.5 and `yes` as a boolean. Such a cell has the one level that
could have become it. If several could, the query stops.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from stream_clf.data.labels.classes import NUMBER
from stream_clf.exporting.dialects import Dialect
from stream_clf.exporting.graph import Node, has_whole_numbers

_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "off"], "false"),
}
_TIME = r"\d+([-/. ]\d+[-/. ]|:)\d.*"
# Every database writes these as they were read. But a float may have -0 for 0, or 1e+06.
_UNCHANGED = r"-?[1-9]\d{0,5}(\.0)?|\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?|\d\d:\d\d:\d\d"


def choose_inputs(code: Node, dialect: Dialect) -> None:
    """Give a `code` node the readings of its column that its levels call for."""
    name, spellings = code.args[0].data, code.data[0]
    if has_whole_numbers(code):
        code.args = [Node("whole", [], name, code.budget)]
    if _by_stored_value(spellings, dialect):
        code.args = [*code.args, Node("stored", [], name, code.budget)]


def read_text(kind: str, column: str, dialect: Dialect) -> str:
    """The trimmed "text", that with "whole" numbers in one spelling, or the "stored" value."""
    if kind == "stored":
        return _stored_value(column, dialect)
    text = dialect.trimmed(dialect.as_text(column))
    text = dialect.with_one_zero(text) if kind == "whole" else text
    return dialect.comparable.format(f"COALESCE({text}, '')")


def write_code(code: Node, dialect: Dialect, text: str, stored: str | None = None) -> str:
    mapping, default = code.data
    branches = [(dialect.string(level), dialect.constant(k)) for level, k in mapping.items()]
    by_text = case(branches, dialect.constant(default), text)
    if stored is None:
        return by_text
    branches = []
    for value, levels in _by_stored_value(mapping, dialect).items():
        if len(levels) == 1 and value != "'time'":
            branches.append((value, dialect.constant(*levels)))
        else:
            doubt = f"Load its column as text to tell the level of {code.args[0].data}: "
            branches.append((value, dialect.error(doubt, text)))
    return case(branches, by_text, stored)


def case(branches: Iterable[tuple[str, str]], default: str, subject: str = "") -> str:
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
    return f"CASE {subject and subject + ' '}{whens} ELSE {default} END" if whens else default


def _stored_value(column: str, dialect: Dialect) -> str:
    """Text that is equal for equal numbers or booleans, "time" for any time, and else NULL."""
    kind, text = f"LOWER({dialect.type_of.format(column)})", dialect.as_text(column)
    fits_double = f"LENGTH({text}) < 16 OR {text} LIKE '%.%' OR {text} LIKE '%e%'"
    number = f"CAST(CAST({text} AS {dialect.double}) + 0 AS {dialect.text})"  # -0 + 0 is 0
    branches = [
        (f"{kind} = 'boolean'", text),
        (f"{dialect.is_number(column)} AND ({fits_double})", number),
        (f"({kind} LIKE 'date%' OR {kind} LIKE 'time%') AND {column} IS NOT NULL", "'time'"),
    ]
    return dialect.comparable.format(case(branches, "NULL"))


def _by_stored_value(mapping: dict[str, int], dialect: Dialect) -> dict[str, set[int]]:
    """The codes that each stored value could have, where its text alone would not tell."""
    codes: dict[str, set[int]] = defaultdict(set)
    changed = {}
    for spelling, code in mapping.items():
        if (value := _stored_as(spelling, dialect)) is not None:
            codes[value].add(code)
            if not re.fullmatch(_UNCHANGED, spelling) and value != f"'{spelling.lower()}'":
                changed[value] = codes[value]
    return changed


def _stored_as(spelling: str, dialect: Dialect) -> str | None:
    word = spelling.lower()
    if dialect.has_booleans and word in _BOOLEANS:
        return f"'{_BOOLEANS[word]}'"
    if re.fullmatch(_TIME, word):
        return "'time'"
    word = {"true": "1", "false": "0"}.get(word, word)
    if re.fullmatch(r"0x[0-9a-f]{1,16}|0b[01]{1,64}", word):
        word = str(int(word, 0))
    if re.fullmatch(NUMBER, word) and abs(float(word)) < float("inf"):
        return f"CAST({dialect.constant(float(word) + 0)} AS {dialect.text})"
    return None
