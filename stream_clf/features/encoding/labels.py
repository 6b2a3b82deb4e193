"""The label column of a table: its spellings, and their type."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import NUMBER, Batch, shown
from stream_clf.kernels.rows import Array

MAX_LABEL_LENGTH = 1000
_BOOLEANS = {"false": False, "true": True, "0": False, "1": True}


@dataclass(frozen=True)
class LabelReader:
    """Reads column `name`, translating by `mapping`."""

    name: str
    mapping: Mapping[str, str]
    missing: Sequence[str]

    def spellings(self, batch: Batch) -> tuple[list[str], Array]:
        """The labels as text, which may repeat, and the one of each row."""
        values, codes = batch.spellings(self.name)
        labels = []
        for code, text in enumerate(values.to_pylist()):
            if text in self.mapping:
                text = self.mapping[text]
            elif (number := whole_number(text)) is not None and str(number) in self.mapping:
                text = self.mapping[str(number)]
            elif not text or text in self.missing:
                fault = f"{shown(text)} marks a missing label" if text else "the label is missing"
                remedy = (
                    "Fill it in or remove the row; or make it a class with --label-map OLD=NEW."
                )
                raise self._error(batch, codes, code, f"{fault}. {remedy}")
            if len(text) > MAX_LABEL_LENGTH:
                fault = f"the label has over {MAX_LABEL_LENGTH:,} characters. Check --label."
                raise self._error(batch, codes, code, fault)
            labels.append(text)
        return labels, codes

    def read(self, batch: Batch, kind: str) -> tuple[Array, Array]:
        """The sorted labels of a batch, of a recipe's `label_type`, and the one of each row."""
        texts, codes = self.spellings(batch)
        labels: Sequence[object] = texts
        if kind != "text":
            labels = [whole_number(t) if kind == "integer" else _boolean(t) for t in texts]
        if None in labels:
            code = labels.index(None)
            fault = (
                f"the label {shown(texts[code])} is new: those of the training data are {kind}s. "
                "If it is another spelling of one, translate it with --label-map OLD=NEW."
            )
            raise self._error(batch, codes, code, fault)
        classes, positions = np.unique(np.array(labels), return_inverse=True)
        return classes, positions.astype(np.int32)[codes]

    def _error(self, batch: Batch, codes: Array, code: int, fault: str) -> DataError:
        return batch.error(self.name, int(np.argmax(codes == code)), fault)


def whole_number(text: str) -> int | None:
    """The value of 3, +3, 3.0 or 3e0, if it is whole and fits int64."""
    if re.fullmatch(r"[+-]?\d{1,19}", text, re.ASCII):
        return int(text) if abs(int(text)) < 2**63 else None
    if re.fullmatch(NUMBER, text, re.ASCII) and (value := float(text)).is_integer():
        return int(value) if abs(value) <= 2**53 else None
    return None


def _boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.lower())


def label_type(labels: Sequence[str], typed_boolean: bool) -> str:
    """Codes such as 007 stay text, so that predictions keep their zeros."""
    if typed_boolean and set(labels) <= {"False", "True"}:
        return "boolean"
    whole = all(whole_number(text) is not None and not re.match(r"0\d", text) for text in labels)
    return "integer" if whole else "text"
