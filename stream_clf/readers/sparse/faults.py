"""The messages for lines of sparse text that cannot be read."""

import re

import numpy as np

from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Csr
from stream_clf.readers.sparse import parsed
from stream_clf.readers.sparse.lines import MOST_LINE_BYTES, Block
from stream_clf.readers.sparse.parsed import Outcome, Parsed

_WORD = re.compile(rb"[^ \t\r\n]*")
_SHOWN_BYTES = 40
FAULTS = {
    parsed.BAD_LABEL: "the label {} is not a whole number below 2^53. Labels must be classes, "
    "such as -1 and 1. If the file is of another format, name it with --format.",
    parsed.BAD_PAIR: "{} is not an index:value pair. Correct the line, or name the file's format "
    "with --format.",
    parsed.BAD_VALUE: "the value in {} is not a finite number, written like -1.5 or 2e-3. "
    "Correct it, or drop the row.",
    parsed.BAD_COST: "{} is no weight, which is a number that is not negative. Correct it.",
    parsed.BIG_INDEX: f"the index in {{}} is above the limit of {parsed.MOST_INDEX:,}. Number the "
    "features from 1, or hash them.",
    parsed.BAD_WEIGHT: "{} follows the label, where only an importance that is not negative and "
    "a tag may. A row has one label, and a tag begins with ' or touches the |.",
    parsed.NO_BAR: "there is no | before the features, after {}. Correct the line, or name the "
    "file's format with --format.",
    parsed.NAMED_FEATURE: (
        "the feature {} has a name and not an index. Hash the names with --hash-bits 18, from the "
        "training data on."
    ),
    parsed.OTHER_NAMESPACE: (
        "the feature {} is in a second namespace, where indices would collide. Hash them with "
        "--hash-bits 18, from the training data on."
    ),
    parsed.LONE_RETURN: "a carriage return without a line feed comes before {}. Save the file "
    "with LF or CRLF line ends.",
    parsed.REPEATED_INDEX: "the index {} appears twice. Keep one value, or add them up. If the "
    "row begins with XGBoost's label:weight, write that as 'label cost:weight'.",
    parsed.ZERO_INDEX: "there is an index 0, but these columns count from 1, as settled by earlier "
    "rows or by an option. If all the files count from 0, pass --zero-based, from the training "
    "data on.",
    parsed.OTHER_BASE: "the file states that its indices count from {}, and the other data do not. "
    "If an index means the same in all, pass --zero-based or --one-based, as for the other data. "
    "Otherwise renumber the file.",
    parsed.LONG_LINE: f"it is longer than the limit of {MOST_LINE_BYTES >> 20} MiB. Check that "
    "the file has LF or CRLF line ends.",
}
# Words of related formats, by the fault that they cause.
_UNSUPPORTED = {
    (parsed.BAD_VALUE, rb"\d+:\d+:[-+.\d].*"): "{} looks like libffm's field:index:value, which is "
    "not supported. Remove the fields.",
    (parsed.BAD_VALUE, rb"0:\?"): "{} looks like LIBSVM's precomputed kernel, which is not "
    "supported. Use the rows that it was computed from.",
    (parsed.BAD_PAIR, rb"[-+]1:[.\d]+"): "{} is not an index:value pair. If it is XGBoost's "
    "label:weight, write it as 'label cost:weight'.",
    (parsed.BAD_LABEL, rb"shared|ccb|slates"): "{} begins an example of several lines, which is "
    "not supported. Write each row on one line, with the shared features in it.",
    (parsed.BAD_LABEL, rb"\d+:.*"): "the label {} has a cost, and cost-sensitive and bandit labels "
    "are not supported. Give each row one class.",
}


class LineError(Exception):
    """A task knows no lines before its block, so `line` counts from the block's first."""

    def __init__(self, line: int, message: str, reason: int = parsed.FINISHED) -> None:
        super().__init__(line, message, reason)
        self.line, self.message, self.reason = line, message, reason

    @classmethod
    def of(cls, line: int, reason: int, word: object = "") -> "LineError":
        return cls(line, with_option_names(FAULTS[reason]).format(word), reason)


def value_error(reason: int, rows: Csr, out: Parsed, k: int, word: object = "") -> LineError:
    """The error for the line of the k-th value."""
    row = np.searchsorted(rows.indptr, k, side="right") - 1
    return LineError.of(int(out.lines[row]), reason, word)


def described(block: Block, outcome: Outcome) -> str:
    text = block.text[outcome.at : min(outcome.at + _SHOWN_BYTES, block.size)].tobytes()
    if b"\0" in text:
        return with_option_names(
            "it holds NUL bytes. If it is UTF-16 text, pass --encoding utf-16."
        )
    [word, *_] = _WORD.findall(text)
    fault = FAULTS[outcome.reason]
    for (reason, pattern), named in _UNSUPPORTED.items():
        if reason == outcome.reason and re.fullmatch(pattern, word):
            fault = named
    return with_option_names(fault).format(repr(word.decode(errors="replace")))
