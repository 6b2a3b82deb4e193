"""Parsing the text of options."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from stream_clf.arguments import WORDS, typed_value

_TOKEN = re.compile(r"""(?<![^\s,:\[{(])(?:"[^"]*"|'[^']*')|.""", re.DOTALL)
_SECONDS = {"ms": 1e-3, "m": 60, "min": 60, "h": 3600, "d": 86400}
_MOST_MATRIX_BYTES = 2**26


def value(text: str) -> Any:
    """A number, inf, true, false, none, `[a list]` or `{a: dict}`; else the text itself."""
    text = text.strip()
    ends, inside = text[:1] + text[1:][-1:], text[1:-1]
    if ends in ("[]", "()"):
        return [value(item) for item in _items(inside)]
    if ends == "{}" and all(":" in item for item in _items(inside)):
        entries = (item.rpartition(":") for item in _items(inside))
        return {_label(key.strip()): value(item) for key, _, item in entries}
    if text.startswith(("[", "(", "{")):
        raise ValueError(f"Cannot read {text!r}. Write a list as [1,2], and a dict as {{a:1,b:2}}.")
    return typed_value(text)


def _label(text: str) -> object:
    """As in a table, a leading zero makes a label text."""
    return text if re.fullmatch(r"0\d+", text) else typed_value(text)


def _items(text: str) -> Iterator[str]:
    """The pieces between the commas that are outside brackets and quotes."""
    depth, item = 0, ""
    for token in _TOKEN.findall(text):
        depth += (token in "[({") - (token in "])}")
        if token == "," and not depth:
            yield item
            item = ""
        else:
            item += token
    if item.strip():
        yield item


def _pairs(texts: Iterable[str] | None, usage: str) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        key, _, rest = text.partition("=")
        if not (key.strip() and rest.strip()):
            raise ValueError(f"Write {usage}, not {text!r}.")
        yield key.strip().replace("-", "_"), rest


def parameters(texts: Iterable[str] | None) -> dict[str, object]:
    """Parse `-p KEY=VALUE`. Several values make a list."""
    found = {}
    for key, text in _pairs(texts, "-p KEY=VALUE"):
        items = [value(item) for item in _items(text)]
        found[key] = items[0] if len(items) == 1 else items
    return found


def grid(texts: Iterable[str] | None) -> dict[str, list[object]]:
    found: dict[str, list[object]] = {}
    for key, text in _pairs(texts, "--grid KEY=V1,V2"):
        found.setdefault(key, []).extend(map(value, _items(text)))
    return found


def names(texts: Iterable[str] | None) -> list[str]:
    """Parse an option that may be repeated, and may list several names with commas."""
    return [name.strip() for text in texts or () for name in text.split(",") if name.strip()]


def column_pairs(texts: Iterable[str] | None) -> list[str | tuple[str, ...]]:
    pairs = [n if n == "all" else tuple(map(str.strip, n.split(":"))) for n in names(texts)]
    for pair in pairs:
        if pair != "all" and (len(pair) != 2 or not all(pair)):
            raise ValueError(
                f"Write --cross A:B, not {':'.join(pair)!r}. Give a column whose name has a colon "
                "by its position."
            )
    return pairs


def seconds(text: str, flag: str) -> float:
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|min|h|d|)", text.strip()):
        return float(match[1]) * _SECONDS.get(match[2], 1)
    raise ValueError(f"{flag} must be a time such as 30s, 5m or 1h, not {text!r}.")


def check_holdout(share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise ValueError(f"--holdout must lie between 0 and 1, not {share}.")


def label_map(texts: Iterable[str] | None) -> dict[str, str]:
    """In `<=50K.=<=50K` only one sign can be the separator, as the others belong to `<=`."""
    found = {}
    for text in texts or ():
        sides = re.split(r"(?<!\\)=", text)
        if len(sides) > 2:
            sides = re.split(r"(?<![\\<>!])=", text)
        if len(sides) != 2 or not all(sides):
            raise ValueError(
                f"Write --label-map OLD=NEW, once for each label, not {text!r}. Write an equals "
                "sign within a label as \\=."
            )
        old, new = (side.replace("\\=", "=") for side in sides)
        found[old] = new
    return found


def storage_options(texts: Iterable[str] | None) -> dict[str, object] | None:
    """Values stay text, as a key may look like a number. No message may quote them."""
    found = {}
    for text in texts or ():
        key, equals, item = text.partition("=")
        if not (key and equals):
            raise ValueError("Write --storage-option KEY=VALUE.")
        try:
            found[key] = json.loads(item) if item[:1] == "{" else WORDS.get(item.lower(), item)
        except ValueError:
            raise ValueError("A --storage-option that begins with { must be JSON.") from None
    return found or None


def loss_matrix(text: str | None) -> list[list[float]] | None:
    """Parse text such as `0,1;5,0`, or the CSV file that it names."""
    if text is None:
        return None
    content = text
    if os.path.isfile(text) and os.path.getsize(text) <= _MOST_MATRIX_BYTES:
        with open(text, encoding="utf-8-sig", errors="replace") as file:
            content = file.read()
    rows = re.split(r"[;\n]|\]\s*,", content)
    try:
        cells = [row.strip("[] \t\r").replace(",", " ").split() for row in rows]
        return [list(map(float, row)) for row in cells if row]
    except ValueError:
        raise ValueError(
            f"--loss-matrix must be rows of numbers such as '0,1;5,0', or a CSV file of numbers "
            f"without a header. {text!r} is neither."
        ) from None
