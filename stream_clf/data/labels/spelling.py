"""Labels that are written as text, as in a table: their translation and their type."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stream_clf.flags import either, with_option_names
from stream_clf.wording import shown

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
MAX_LABEL_LENGTH = 1000
_BOOLEANS = {"false": False, "true": True, "0": False, "1": True}


class LabelError(Exception):
    """The label at `position` of a list cannot be read. The caller knows its file and row."""

    def __init__(self, position: int, fault: str) -> None:
        super().__init__(fault)
        self.position = position


@dataclass(frozen=True)
class LabelParser:
    """How cells become labels: translated by `mapping`, then given the type `kind`.

    If labels are `optional`, a missing one is None. If they are `multilabel`, a cell lists them,
    and `separator` is the user's mark between them.
    """

    mapping: Mapping[str, str]
    missing: Sequence[str]
    kind: str = "text"
    optional: bool = False
    multilabel: bool = False
    separator: str | None = None

    def labels(self, cells: Sequence[str]) -> list[Any]:
        texts = [self._translated(position, cell) for position, cell in enumerate(cells)]
        labels = [None if text is None else typed(text, self.kind) for text in texts]
        for position, text in enumerate(texts):
            if text is not None and labels[position] is None:
                raise LabelError(
                    position,
                    f"the label {shown(text)} is new: those of the training data are {self.kind}s. "
                    "If it is another spelling of one, translate it with "
                    f"{with_option_names('--label-map OLD=NEW')}.",
                )
        return labels

    def _translated(self, position: int, text: str) -> str | None:
        if text in self.mapping:
            text = self.mapping[text]
        elif (number := whole_number(text)) is not None and str(number) in self.mapping:
            text = self.mapping[str(number)]
        elif not text or text in self.missing:
            if self.optional:
                return None
            fault = f"{shown(text)} marks a missing label" if text else "the label is missing"
            remedy = with_option_names("Fill it in, or leave out such rows with --skip-unlabelled.")
            if text:
                no_markers = either("--missing ''", "missing=''")
                remedy += (
                    f" If it is a class, train with {no_markers}, or name it with "
                    f"{with_option_names('--label-map OLD=NEW')}."
                )
            raise LabelError(position, f"{fault}. {remedy}")
        if len(text) > MAX_LABEL_LENGTH:
            fault = with_option_names(
                f"the label has over {MAX_LABEL_LENGTH:,} characters. Check --label."
            )
            raise LabelError(position, fault)
        return text


def combined_map(kept: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """A recipe's label map with the user's, whose results the recipe may translate further."""
    new = {str(old).strip(): str(label).strip() for old, label in given.items()}
    further = {old: kept.get(to, to) for old, to in new.items()}
    # A map that is given again, such as a swap of two labels, must not be applied twice.
    further = {old: to for old, to in further.items() if kept.get(old, to) == to}
    return {**kept, **new, **further}


def typed(text: str, kind: str) -> str | int | None:
    """A label as "text", "integer" or "boolean", or None if it is not of that type."""
    if kind == "text":
        return text
    return whole_number(text) if kind == "integer" else _BOOLEANS.get(text.lower())


def whole_number(text: str) -> int | None:
    """The value of 3, +3, 3.0 or 3e0, if it is whole and fits int64."""
    if re.fullmatch(r"[+-]?\d{1,19}", text, re.ASCII):
        return int(text) if abs(int(text)) < 2**63 else None
    if re.fullmatch(NUMBER, text, re.ASCII) and (value := float(text)).is_integer():
        return int(value) if abs(value) <= 2**53 else None
    return None


def meaning(label: object) -> object:
    """What all spellings of a label share: 1 for 1.0, "1" and "+1", and True for "TRUE".

    Codes such as 007 mean only themselves.
    """
    if not isinstance(label, str) or _is_code(label):
        return label
    number = whole_number(label)
    return _BOOLEANS.get(label.lower(), label) if number is None else number


def _is_code(text: str) -> bool:
    return re.match(r"0\d", text) is not None


def label_type(labels: Sequence[str], typed_boolean: bool) -> str:
    """Codes such as 007 stay text, so that predictions keep their zeros."""
    if typed_boolean and set(labels) <= {"False", "True"}:
        return "boolean"
    whole = all(whole_number(text) is not None and not _is_code(text) for text in labels)
    return "integer" if whole else "text"
