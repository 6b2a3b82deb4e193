"""svmlight (LIBSVM) text."""

from collections.abc import Generator
from typing import TypeVar

from stream_clf.features.encoding.recipe import INDEXED
from stream_clf.readers.base import Consumer
from stream_clf.readers.sparse.lines import Block
from stream_clf.readers.sparse.parsed import Outcome, Parsed, count_marks
from stream_clf.readers.sparse.reader import SparseReader
from stream_clf.readers.sparse.svmlight_parser import parse_svmlight

T = TypeVar("T")


class SvmlightReader(SparseReader):
    def map(self, consume: Consumer[T]) -> Generator[T]:
        self.require_recipe(INDEXED)
        blocks = yield from self.map_lines(consume, _parse)
        if any(block.summary.extra for block in blocks):
            self.notes.append("Query ids (qid:) are not features, and were left out.")


def _parse(block: Block, labelled: bool) -> tuple[Parsed, Outcome]:
    newlines, commas, colons = count_marks(block.text, block.size)
    out = Parsed.empty(newlines + 1, newlines + 1 + commas, colons)
    return out, Outcome(*parse_svmlight(block.text, block.size, labelled, out))
