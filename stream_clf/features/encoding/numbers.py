"""Numbers as people write them: 1,234.5 and 1.234,5 and ($1,200) and 12%.

The patterns mean the same to Arrow and, with `re.ASCII`, to Python.
"""

import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.spelling import NUMBER
from stream_clf.flags import with_option_names

PERCENT = "%"
PADDED = r"^0\d+$"  # a code such as 01067
GROUPED = r"\D*[1-9]\d{0,2}\.\d{3}\D*"  # such as 1.250, whose point may group thousands
_SPACES, _MINUS = " \u00a0\u2009\u202f", "\u2212\u2013-"
_GROUPING = f"{_SPACES}'\u2019"
_UNIT = (
    "%|[A-Z]{0,2}[$]|[\u00a2-\u00a5\u0e3f\u20a0-\u20c0\uffe5円元]|zł|Kč|Ft|(?:kr|Rs)[.]?"
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|ZAR"
)
_EXPONENT = rf"(?:[eE][+{_MINUS}]?\d+)?"


def _digits(mark: str) -> str:
    """Groups are of three digits, or of two before the last, as in India."""
    marks = "[,]" if mark == "." else "[.]", f"[{_GROUPING}]"
    groups = [rf"[1-9]\d{{0,2}}(?:{m}\d{{3}})+" for m in marks]
    groups.append(rf"[1-9]\d?(?:{marks[0]}\d\d)+{marks[0]}\d{{3}}")
    return rf"(?:{'|'.join(groups)})(?:[{mark}]\d+)?|(?:\d+[{mark}]?\d*|[{mark}]\d+){_EXPONENT}"


def _amount(digits: str) -> str:
    """With at most one unit, and at most one sign or pair of brackets. "$ -" is 0, in accounts."""
    n, sign, gap = f"(?:{digits})", f"[+{_MINUS}]", f"[{_SPACES}]*"
    before, after = f"(?:{_UNIT}){gap}", f"{gap}(?:{_UNIT})"
    plain = f"(?:{before}{n}|{n}(?:{after})?)"
    signed = rf"{before}(?:{sign}{n}|\({n}\)|-)|(?:\({n}\)|-){after}"
    return rf"{sign}?{plain}|\({plain}\)|{signed}"


_AMOUNT = {mark: _amount(_digits(mark)) for mark in ".,"}
# Meant as numbers, even if their marks are in the wrong places.
FORMATTED_NUMBER = _amount(
    rf"{_digits('.')}|{_digits(',')}|\d{{1,3}}(?:[,.{_GROUPING}]\d{{3}})+(?:[.,]\d+)?"
)
# That takes milliseconds to compile, and this rules out most other text.
_POSSIBLE = rf"\D{{0,8}}\d[\d.,{_GROUPING}]*{_EXPONENT}\D{{0,8}}|\D{{1,20}}-|-\D{{1,20}}"
_is_plain, _is_possible = (re.compile(form, re.ASCII).fullmatch for form in (NUMBER, _POSSIBLE))
_ADDRESS = r"(?:(?:1\d\d|2[0-4]\d|25[0-5]|\d\d?)(?:\.|$)){4}"  # of the internet
_POINT_CURRENCY = "^[^A-Z]*[$£¥\uffe5₹][^,]*[0-9],"  # nobody writes $1,200 for 1.2 dollars


def numbers_in(cells: Iterable[str]) -> list[str]:
    return [
        cell
        for cell in cells
        if _is_plain(cell)
        or (_is_possible(cell) and re.fullmatch(FORMATTED_NUMBER, cell, re.ASCII))
    ]


def are_numbers(texts: pa.Array) -> pa.Array:
    found = _matches(texts, NUMBER)
    if pc.and_not(_matches(texts, _POSSIBLE), found).true_count:
        return pc.or_(found, _matches(texts, FORMATTED_NUMBER))
    return found


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def marks_shown(texts: pa.Array) -> set[str]:
    """The decimal marks that some of these texts need. 1,234 needs neither: both can read it."""
    texts = texts.filter(pc.match_substring_regex(texts, "[.,]"))
    if not len(texts):
        return set()
    texts = texts.filter(pc.invert(_matches(texts, _ADDRESS)))
    point, comma = (_matches(texts, _AMOUNT[mark]) for mark in ".,")
    needs = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    marks = {mark for mark, needed in needs.items() if needed.true_count}
    if not marks and pc.match_substring_regex(texts.filter(point), _POINT_CURRENCY).true_count:
        return {"."}
    return marks


def may_be_grouped(texts: pa.Array) -> str | None:
    """A number like 1.250 whose point may group thousands, or None.

    All the others must be like it or be whole and below 1,000. There must also be such a small one,
    or a currency sign, as the column could otherwise just have three decimals.
    """
    texts = texts.filter(pc.match_substring_regex(texts, r"\d"))
    grouped = texts.filter(_matches(texts, GROUPED))
    if not len(grouped):
        return None
    n_small = _matches(texts, r"\D*\d{1,3}\D*").true_count
    if n_small + len(grouped) < len(texts):
        return None
    return str(grouped[0]) if n_small or commonest_unit(grouped) not in ("", PERCENT) else None


def units(texts: pa.Array) -> pa.Array:
    """The currency or percent sign of each number, or an empty text."""
    return pc.struct_field(pc.extract_regex(texts, f"(?P<unit>{_UNIT})"), "unit").fill_null("")


def commonest_unit(texts: pa.Array) -> str:
    texts = texts.filter(pc.match_substring_regex(texts, _UNIT))
    if not len(texts):
        return ""
    found = Counter(units(texts.filter(_matches(texts, FORMATTED_NUMBER))).to_pylist())
    return str(max(found, key=found.__getitem__, default=""))


def parse_plain(texts: pa.Array, mark: str) -> pa.Array:
    """float64, or `ArrowInvalid` unless all are digits with at most a sign and this mark."""
    if mark == ",":  # a point then groups digits, and must not pass for the mark
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    return texts.cast(pa.float64())


def parse_formatted(texts: pa.Array, mark: str | None) -> pa.Array:
    """float64, with null for what is no number. Without a `mark`, no comma can be read."""
    good = _matches(texts, f"{_AMOUNT[mark or '.']}|[+-]?(?i:nan|inf|infinity)")
    if mark is None:
        good = pc.and_not(good, pc.match_substring(texts, ","))
    texts = pc.if_else(good, texts, pa.scalar(None, texts.type))
    grouping = "." if mark == "," else ","
    texts = pc.replace_substring_regex(texts, f"{_UNIT}|[){grouping}{_GROUPING}]", "")
    texts = pc.replace_substring_regex(texts, "^-$", "0")
    return parse_plain(pc.replace_substring_regex(texts, f"[({_MINUS}]", "-"), mark or ".")


def fault_of(text: str, mark: str | None) -> str:
    """Why `parse_formatted` gave no number, and the remedy."""
    readable = [own for own in ".," if re.fullmatch(_AMOUNT[own], text, re.ASCII)]
    flags = [with_option_names(f"--decimal {own}") for own in readable]
    if len(readable) == 2:
        return (
            f"can be read in two ways. Pass {flags[0]} if the comma separates thousands, or "
            f"{flags[1]} if it is the decimal mark"
        )
    if readable:
        return (
            f"is not a number with the decimal mark {mark or '.'!r}. Write it like the others, or "
            f"if {readable[0]!r} is the mark of them all, pass {flags[0]} instead"
        )
    return with_option_names(
        "is not a number. Correct it, or name it with --missing if it means that there is no "
        "value. If the row is a total, a comment or a second header, remove it"
    )
