"""svmlight (LIBSVM) text."""

from stream_clf.kernels.parsed import Outcome, Parsed, count_marks
from stream_clf.kernels.svmlight import parse_svmlight
from stream_clf.readers.job import Ingested, Job
from stream_clf.readers.lines import Block
from stream_clf.readers.numeric import INDEXED, reused_recipe
from stream_clf.readers.sparse_text import ingest_sparse


def ingest(job: Job) -> Ingested:
    reused_recipe(job, INDEXED)
    ingested, blocks = ingest_sparse(job, _parse)
    if any(block.written.remark for block in blocks):
        ingested.notes.append("Query ids (qid:) are not features, and were left out.")
    return ingested


def _parse(block: Block, labelled: bool) -> tuple[Parsed, Outcome]:
    newlines, commas, colons = count_marks(block.text, block.size)
    out = Parsed.empty(newlines + 1, newlines + 1 + commas, colons)
    return out, Outcome(*parse_svmlight(block.text, block.size, labelled, out))
