"""The passes over tables: a survey, unless there is a recipe, and then the writing of parts."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.chunk import CHUNK_BYTES, checked
from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import listed
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.encoder import Encoder, Surprises
from stream_clf.features.encoding.labels import LabelReader, label_type, whole_number
from stream_clf.features.encoding.learn import Learner
from stream_clf.features.encoding.recipe import Input, Number, Recipe, Text
from stream_clf.features.encoding.survey import Survey, Surveyor
from stream_clf.readers.cutting import streamed
from stream_clf.readers.job import Ingested, Job
from stream_clf.readers.table import csv_table, frames, planning
from stream_clf.readers.table.names import Finder, missing_markers
from stream_clf.readers.table.remarks import report_rows, report_surprises, review_match
from stream_clf.readers.table.source import Piece, Request, Table
from stream_clf.store.parts import Part, PartSink

T = TypeVar("T")

MAX_LEVELS, MAX_WORDS = 1000, 1_000_000  # unless the options say otherwise
_TASK_BYTES = 100 * 2**20


def ingest(job: Job) -> Ingested:
    """Write the parts of CSV, TSV or Parquet files, or of a frame."""
    recipe = None if job.like is None else planning.recipe_of(job.like, job.options)
    result = Ingested([], Columns(0))
    tables = _open(job, recipe, result)
    if recipe is None:
        recipe = _learn(job, tables, result)
    _write(job, tables, recipe, result)
    if job.like is not None and job.like.recipe is None:
        return replace(result, columns=replace(job.like, multilabel=False))
    columns = Columns(
        recipe.n_features,
        feature_names=recipe.feature_names(),
        recipe=recipe.to_json() if job.like is None else job.like.recipe,
        reference_columns=recipe.reference_columns,
        hashed=recipe.hash_bits is not None,
    )
    return replace(result, columns=columns)


def _open(job: Job, recipe: Recipe | None, result: Ingested) -> list[Table]:
    names, chunk_rows = planning.expected_names(job, recipe), job.options.chunk_rows
    opened: Sequence[Table | None]
    if job.format == "frame":
        opened = [frames.open_table(job.frame, chunk_rows)]
    elif job.format == "parquet":
        from stream_clf.readers.table import parquet

        names += [recipe.label] if recipe and recipe.label else []
        opened = parquet.open_tables(job.files, chunk_rows, names)
    else:
        opened = csv_table.open_tables(job, recipe, names)
    tables: list[Table] = [table for table in opened if table is not None]
    if empty := [file.name for file, table in zip(job.files, opened, strict=False) if not table]:
        if not tables:
            raise DataError(f"{empty[0]} is empty. Check the step that wrote it.")
        result.warnings.append(f"These files are empty: {listed(empty)}.")
    result.notes.extend(note for table in tables[:3] for note in table.notes)
    result.warnings.extend(warning for table in tables for warning in table.warnings)
    return tables


def _run(
    task: Callable[[Iterable[Batch]], T],
    tables: Sequence[Table],
    requests: Sequence[Request],
    name: str,
) -> Iterator[T]:
    """The task's result for every piece of every table, in order."""
    costs = [table.cost for table in tables]
    total = None if None in costs else sum(filter(None, costs))
    with progress_bar(name, total) as advance:
        if isinstance(tables[0], frames.DaskTable):
            for _, result in tables[0].map(functools.partial(_read, task, requests[0]), name):
                advance(1)
                yield result
            return
        pieces = (
            (request, piece)
            for table, request in zip(tables, requests, strict=True)
            for piece in table.pieces()
        )
        with streamed(functools.partial(_read_pair, task), pieces, name, _TASK_BYTES) as results:
            for cost, result in results:
                advance(cost)
                yield result


def _read(task: Callable[[Iterable[Batch]], T], request: Request, piece: Piece) -> tuple[int, T]:
    return piece.cost, task(piece.batches(request))


def _read_pair(task: Callable[[Iterable[Batch]], T], pair: tuple[Request, Piece]) -> tuple[int, T]:
    return _read(task, *pair)


def _no_rows(tables: Sequence[Table]) -> DataError:
    header = ", only a header" if tables[0].delimiter and tables[0].named else ""
    return DataError(f"{tables[0].origin} has no rows{header}. Check the step that made it.")


def _learn(job: Job, tables: Sequence[Table], result: Ingested) -> Recipe:
    options, first = job.options, tables[0]
    roles, missing = planning.declared_roles(first, options), missing_markers(options, None)
    mapping = planning.label_map({}, options)
    label = None if roles.label is None else LabelReader(roles.label, mapping, missing)
    spare = first.names[len(first.names) - first.spare :]
    columns = list(first.names)
    if any(len(table.names) < len(columns) for table in tables):  # only some end in a separator
        columns = columns[: len(columns) - first.spare]
    features = {name: roles.features[name] for name in columns if name in roles.features}
    needed = [*features, *filter(None, [roles.label])]
    places = [Finder(table).matched(columns, first.named, needed, [], (), {}) for table in tables]

    def survey(surveyor: Surveyor) -> Survey:
        names = [*surveyor.roles, *([surveyor.label.name] if surveyor.label else [])]
        numeric = frozenset(name for name, role in surveyor.roles.items() if role == "number")
        requests = [Request({n: own[n] for n in names}, {}, numeric, missing) for own in places]
        if not names:
            return Survey()
        whole = surveyor.combine(_run(surveyor, tables, requests, "survey"))
        if not whole.n_rows:
            raise _no_rows(tables)
        return whole

    head = first.head(Request(places[0]))
    learner = Learner(
        survey,
        missing,
        options.ngrams or 1,
        options.min_count,
        options.max_levels or MAX_LEVELS,
        options.max_words or MAX_WORDS,
        hashed=options.hash_bits is not None,
        quiet=spare,
    )
    inputs = learner.inputs(head, features, label)
    if not inputs:
        raise DataError(
            " ".join([f"No column of {first.origin} is left to learn from.", *learner.warnings])
            + f" Note that {Finder(first).holdings()}"
        )
    result.notes.extend(learner.notes)
    result.warnings.extend(learner.warnings)
    used = {*(column.name for column in inputs), roles.label, roles.weight}
    while spare and spare[-1] not in used and spare[-1] in columns:
        columns = columns[: columns.index(spare.pop())]
    kind = None
    if label is not None:
        kind = label_type(learner.labels, pa.types.is_boolean(head.columns[label.name].type))
        classes: Sequence[Any] = learner.labels
        if kind == "integer":
            classes = sorted({whole_number(text) or 0 for text in classes})
        result.notes.append(f"Column {label.name!r}: the label, with classes {listed(classes)}.")
    hashed = any(not isinstance(column, Number) for column in inputs)
    if options.hash_bits and not hashed:
        result.warnings.append("All the columns are numbers, so --hash-bits has no effect.")
    return Recipe(
        inputs,
        list(columns),
        first.named,
        roles.label,
        kind,
        mapping,
        roles.weight,
        missing,
        options.divide,
        options.hash_bits if hashed else None,
        first.delimiter if not first.named and _is_lone_text(inputs) else None,
    )


def _is_lone_text(inputs: Sequence[Input]) -> bool:
    return len(inputs) == 1 and isinstance(inputs[0], Text)


@dataclass
class _Written:
    """`remarks` count by file and kind."""

    parts: list[Part] = field(default_factory=list)
    surprises: Surprises = field(default_factory=Surprises)
    remarks: Counter[tuple[str, str]] = field(default_factory=Counter)


@dataclass(frozen=True)
class _Writer:
    encoder: Encoder
    sink: PartSink
    whole_batches: bool

    def __call__(self, batches: Iterable[Batch]) -> _Written:
        written = _Written()
        for batch in batches:
            written.remarks.update({(batch.origin, kind): n for kind, n in batch.remarks.items()})
            if not batch.n_rows:
                continue
            n_parts = 1 if self.whole_batches else self.encoder.estimated_bytes(batch) / CHUNK_BYTES
            step = -(-batch.n_rows // max(round(n_parts), 1))
            for start in range(0, batch.n_rows, step):
                rows = batch if step == batch.n_rows else batch.slice(start, start + step)
                chunk, labels = self.encoder.encode(rows, written.surprises)
                written.parts.append(self.sink.write(checked(chunk, batch.origin), labels))
        return written


def _write(job: Job, tables: Sequence[Table], recipe: Recipe, result: Ingested) -> None:
    options, missing = job.options, missing_markers(job.options, recipe)
    training = job.like is None
    plans = [planning.request_for(t, recipe, options, job.labelled, training) for t in tables]
    _, label, weight = plans[0]
    for table, (request, *own) in zip(tables, plans, strict=True):
        if own != [label, weight]:
            raise DataError(
                f"Only one of {tables[0].origin} and {table.origin} has the "
                f"{'label' if own[0] != label else 'weight'} column. Read them one at a time."
            )
        if job.like is not None or table is not tables[0]:
            review_match(table, recipe, request, result)
    reader = None
    if label is not None:
        reader = LabelReader(label, planning.label_map(recipe.label_map, options), missing)
    if reader is not None and job.like is not None:
        head = tables[0].head(Request({reader.name: plans[0][0].columns[reader.name]}))
        if head.n_rows and options.label is None and _is_blank(head, reader.name):
            result.warnings.append(f"The label column {label!r} begins empty, and is not read.")
            reader = None
        elif recipe.label_type is None:
            boolean = pa.types.is_boolean(head.columns[reader.name].type)
            recipe = replace(recipe, label_type=label_type(reader.spellings(head)[0], boolean))
    encoder = Encoder(replace(recipe, missing=missing), reader, weight)
    writer = _Writer(encoder, job.sink, options.chunk_rows is not None)
    requests = [replace(request, missing=missing) for request, _, _ in plans]
    whole = _Written()
    for written in _run(writer, tables, requests, "convert"):
        result.parts.extend(written.parts)
        whole.surprises.update(written.surprises)
        whole.remarks.update(written.remarks)
    if not result.parts:
        raise _no_rows(tables)
    report_rows(whole.remarks, result)
    if job.like is not None:
        report_surprises(whole.surprises, recipe, result)


def _is_blank(head: Batch, name: str) -> bool:
    return bool(pc.all(pc.equal(head.spellings(name)[0], "")).as_py())
