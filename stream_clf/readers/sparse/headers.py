"""What an svmlight file states in its first lines."""

import re
from typing import NamedTuple

from stream_clf.readers.sparse.lines import Block

_SIZES = re.compile(
    rb"(?:\s|#.*\n)*+(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t\r]*(?=\n)", re.ASCII
)
_BASE_COMMENT = re.compile(rb"(?:\s*#.*\n)*?\s*# Column indices are (zero|one)-based")
_HEAD_BYTES = 4096


class Header(NamedTuple):
    """The first index, and the rows, features and labels of an extreme-classification file.

    scikit-learn's comment states only the first index. `end` is where parsing begins.
    """

    base: int
    sizes: tuple[int, int, int] | None = None
    end: int = 0
    n_lines: int = 0


def header_of(block: Block) -> Header | None:
    if not block.first:
        return None
    head = block.text[: min(block.size + 1, _HEAD_BYTES)].tobytes()
    if match := _SIZES.match(head):
        sizes = int(match[1]), int(match[2]), int(match[3])
        return Header(0, sizes, match.end(), match[0].count(b"\n"))
    return Header(int(match[1] == b"one")) if (match := _BASE_COMMENT.match(head)) else None
