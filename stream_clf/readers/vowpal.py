"""Vowpal Wabbit text, with one label a line."""

import functools

from stream_clf.errors import DataError
from stream_clf.kernels.parsed import Outcome, Parsed, count_marks
from stream_clf.kernels.vowpal import parse_vowpal
from stream_clf.readers.job import Ingested, Job, flag
from stream_clf.readers.lines import Block
from stream_clf.readers.numeric import HASHED, INDEXED, reused_recipe, settled
from stream_clf.readers.sparse_text import ingest_sparse


def ingest(job: Job) -> Ingested:
    reused_recipe(job, INDEXED, HASHED)
    bits = int(settled(job, "hash_bits") or 0)
    for option in {"n_features", "zero_based"}.intersection(job.options.given()) if bits else ():
        raise DataError(f"{flag(option)} does not apply to hashed names. Leave it out.")
    if bits and job.like is not None and job.like.n_features != 2**bits:
        raise DataError(
            f"{flag('hash_bits')} makes {2**bits:,} columns, and the earlier data have "
            f"{job.like.n_features:,}. Use the same number of bits for both."
        )
    parse = functools.partial(_parse, bits)
    ingested, blocks = ingest_sparse(job, parse, sums_repeats=True, hash_bits=bits)
    named = [block for block in blocks if block.written.remark]
    for block in named:
        if block.written.remark != named[0].written.remark:
            raise block.error(
                0,
                "from about here on the features are in a second namespace, where indices would "
                "collide. Hash them with --hash-bits 18 (hash_bits=).",
            )
    return ingested


def _parse(hash_bits: int, block: Block, labelled: bool) -> tuple[Parsed, Outcome]:
    n_lines = count_marks(block.text, block.size)[0] + 1
    out = Parsed.empty(n_lines, n_lines, block.size // 2 + 1, scaled=True)
    return out, Outcome(*parse_vowpal(block.text, block.size, labelled, out, hash_bits))
