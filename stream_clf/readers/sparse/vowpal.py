"""Vowpal Wabbit text, with one label a line."""

import functools
from collections.abc import Generator
from typing import TypeVar

from stream_clf.errors import DataError
from stream_clf.features.encoding.recipe import HASHED, INDEXED
from stream_clf.readers.base import Consumer
from stream_clf.readers.options import flag
from stream_clf.readers.sparse.lines import Block
from stream_clf.readers.sparse.parsed import Outcome, Parsed, count_marks
from stream_clf.readers.sparse.reader import SparseReader
from stream_clf.readers.sparse.vowpal_parser import parse_vowpal

T = TypeVar("T")


class VowpalReader(SparseReader):
    def map(self, consume: Consumer[T]) -> Generator[T]:
        self.require_recipe(INDEXED, HASHED)
        bits = int(self.setting("hash_bits") or 0)
        for option in self.options.given():
            if bits and option in ("n_features", "zero_based"):
                raise DataError(f"{flag(option)} does not apply to hashed names. Leave it out.")
        if bits and self.like is not None and self.like.n_features != 2**bits:
            raise DataError(
                f"{flag('hash_bits')} makes {2**bits:,} columns, and the earlier data have "
                f"{self.like.n_features:,}. Use the same number of bits for both."
            )
        parse = functools.partial(_parse, bits)
        blocks = yield from self.map_lines(consume, parse, sums_repeats=True, hash_bits=bits)
        named = [block for block in blocks if block.summary.extra]
        for block in named:
            if block.summary.extra != named[0].summary.extra:
                raise block.error(
                    0,
                    "from about here on the features are in a second namespace, where indices "
                    "would collide. Hash them with --hash-bits 18 (hash_bits=).",
                )


def _parse(hash_bits: int, block: Block, labelled: bool) -> tuple[Parsed, Outcome]:
    n_lines = count_marks(block.text, block.size)[0] + 1
    out = Parsed.empty(n_lines, n_lines, block.size // 2 + 1, scaled=True)
    return out, Outcome(*parse_vowpal(block.text, block.size, labelled, out, hash_bits))
