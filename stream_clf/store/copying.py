"""Writing a reader's chunks or a dataset to a store, lasting or temporary: whole, or not at all."""

import functools
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.chunk import GROUP, TIME
from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import is_dask_frame
from stream_clf.data.labels.classes import Recode, positions, union
from stream_clf.data.loaders import in_memory
from stream_clf.data.schema import Columns, check_same_columns
from stream_clf.engine.budget import holding_allowance
from stream_clf.engine.config import active_client
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.columns import values_of
from stream_clf.kernels.rows import Csr
from stream_clf.location import Location, TemporaryFolder
from stream_clf.readers.base import ReadAgain, Reader
from stream_clf.store import manifest as manifests
from stream_clf.store.manifest import Manifest
from stream_clf.store.parts import Part, PartSource, PartWriter
from stream_clf.store.read import classes_of_parts, dataset_of, open_store, schema_of
from stream_clf.store.shuffle import write_shuffled
from stream_clf.store.zarr_files import METADATA, group_metadata
from stream_clf.wording import first_of

_REMEDY = "Read the new raw files with --like STORE, or write a store of their own."


class StoreWriter:
    """A context in which parts are written through `parts`, and then committed.

    Leaving it without a commit removes what it wrote. `base` is the manifest being appended to.
    """

    def __init__(self, store: Location, append: bool = False, compress: bool = False) -> None:
        self._store = store
        self._was_absent = not store.exists()
        if not (self._was_absent or manifests.is_store(store) or _is_empty_folder(store)):
            raise DataError(
                f"{store} exists and is not a stream_clf store, so it is left alone. Choose "
                "another path, or remove it yourself."
            )
        self._generation = manifests.latest_generation(store)
        appending = append and self._generation and manifests.is_store(store)
        # Without the store's classes, as new rows may all have new ones.
        self.base = manifests.read_manifest(store) if appending else None
        if self.base is not None:
            self._generation = self.base.generation
        self.parts = PartWriter(store, uuid.uuid4().hex[:8], compress, durable=self._generation > 0)
        self._committed = False

    def __enter__(self) -> Self:
        groups = {"": {manifests.MARK: "store"}, "parts/": {}, "manifests/": {}}
        try:
            for folder, attributes in groups.items():
                if not (file := self._store / f"{folder}{METADATA}").exists():
                    with file.replacing() as stream:
                        stream.write(group_metadata(attributes))
        except BaseException:
            self._abandon()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        if not self._committed:
            self._abandon()

    def commit(
        self, parts: Sequence[Part], columns: Columns, label_dtype: str | None = None
    ) -> None:
        """Make these parts, in this order, the store's rows, or add them. Other parts go."""
        if not parts:
            raise DataError(f"There are no rows to write to {self._store}.")
        self.check_columns(columns)
        for part in parts:
            if part.sparse:
                self.parts.write_shape(part, columns.n_features)
        manifest = Manifest(self._generation + 1, columns, list(parts), label_dtype)
        if self.base is not None:
            manifest = self._appended(self.base, manifest)
        classes_of_parts(manifest.parts)  # refuses too many labels, or a mix of text and numbers
        # Listed before the commit: parts that appear later may be those of the next writer.
        names = (self._store / "parts").names()
        known = [name for name in names if self.base is None or name.startswith(self.parts.prefix)]
        manifests.commit(self._store, manifest)
        self._committed = True
        with suppress(OSError):  # what is left over does no harm
            if self._generation:
                manifests.retire(self._store, self._generation)
            for name in set(known) - {METADATA, *(part.name for part in parts)}:
                (self._store / "parts" / name).remove()

    def check_columns(self, columns: Columns, origin: str = "the new data") -> None:
        """Refuse rows that cannot follow those of `base`."""
        if self.base is None:
            return
        refusal = f"Cannot append to {self._store}: {origin}"
        check_same_columns(columns, self.base.columns, refusal, "the store", _REMEDY)
        if columns.recipe is not None and self.base.columns.recipe is None:
            self._refuse(f"{origin} was made with a recipe, and the store from arrays")

    def _appended(self, base: Manifest, new: Manifest) -> Manifest:
        old_part, new_part = base.parts[0], new.parts[0]
        if old_part.sparse != new_part.sparse:
            self._refuse(f"its rows are {'sparse' if old_part.sparse else 'dense'}, unlike the new")
        if (old_part.labels is None) != (new_part.labels is None):
            self._refuse("only one of the two has labels")
        if {TIME, GROUP} & ({*old_part.extras} - {*new_part.extras}):
            raise DataError(
                f"Cannot append to {self._store}: the new rows lack its time or group column, "
                "which splits depend on. Add the column."
            )
        dtypes = base.label_dtype, new.label_dtype
        multilabel = base.columns.multilabel or new.columns.multilabel
        return Manifest(
            new.generation,
            replace(base.columns, multilabel=multilabel),
            base.parts + new.parts,
            None if None in dtypes else np.result_type(*dtypes).name,
        )

    def _refuse(self, reason: str) -> None:
        raise DataError(f"Cannot append to {self._store}: {reason}. {with_option_names(_REMEDY)}")

    def _abandon(self) -> None:
        with suppress(OSError, DataError):
            names = set((self._store / "parts").names()) - {METADATA}
            own = {name for name in names if name.startswith(self.parts.prefix)}
            generation = manifests.latest_generation(self._store)
            if generation > self._generation:  # an interrupt may have come just after our commit
                own -= {part.name for part in manifests.read_manifest(self._store).parts}
            if self._was_absent and generation == 0 and own == names:
                self._store.remove()
            for name in own:
                (self._store / "parts" / name).remove()


def _is_empty_folder(store: Location) -> bool:
    """A writer that was killed at once leaves at most a partial copy of the root's metadata."""
    if not store.is_local:  # some servers keep the folders of deleted objects, as empty objects
        filesystem, path = store.resolve()
        listings = (files for _, _, files in filesystem.walk(path, detail=True))
        return not any(file["size"] for files in listings for file in files.values())
    try:
        return all(name.startswith(f".{METADATA}.") for name in store.names())
    except NotADirectoryError:
        return False


@dataclass(frozen=True)
class Target:
    """A store to write, and how. See `convert`."""

    store: Location
    append: bool = False
    shuffle: bool = False
    random_state: int = 0
    compress: bool = False


def store_reader(
    reader_like: Callable[[Columns | None], Reader], target: Target, like: Columns | None
) -> Reader:
    """Write all that a reader yields, and return the reader. An append keeps the recipe."""
    with StoreWriter(target.store, target.append, target.compress) as store:
        reader = reader_like(like or (store.base.columns if store.base else None))
        writer = store.parts.scratch() if target.shuffle else store.parts
        writer = replace(writer, divisor=reader.divisor)
        parts = _write_parts(reader, writer)
        if target.shuffle and parts:
            columns = replace(reader.columns, classes=classes_of_parts(parts))
            parsed = dataset_of(target.store, columns, parts)
            parts = _write_dataset(parsed, store.parts, target, reader.options.chunk_rows)
        store.commit(parts, reader.columns)
    return reader


def store_dataset(data: Dataset, target: Target, chunk_rows: int | None = None) -> Dataset:
    with StoreWriter(target.store, target.append, target.compress) as store:
        columns, classes = Columns.of(data.schema), data.classes
        store.check_columns(columns, data.schema.origin)
        parts = _write_dataset(data, store.parts, target, chunk_rows)
        dtype = None if classes is None or classes.dtype.kind == "U" else classes.dtype.name
        store.commit(parts, columns, dtype)
    return open_store(target.store)


def _write_parts(reader: Reader, writer: PartWriter) -> list[Part]:
    while True:
        with suppress(ReadAgain), closing(reader.map(writer.write)) as written:
            return list(written)


def _write_dataset(
    data: Dataset, writer: PartWriter, target: Target, chunk_rows: int | None
) -> list[Part]:
    data, writer = _undivided(data, writer)
    if target.shuffle and data.graph:
        raise DataError("Write the rows of a Dask array with write_dataset, and shuffle that.")
    if target.shuffle:
        return write_shuffled(data, writer, target.random_state, chunk_rows)
    write = functools.partial(writer.write_cut, data.classes, chunk_rows)
    with data.mapped(write, "write") as written:
        return [part for some in written for part in some]


def _undivided(data: Dataset, writer: PartWriter) -> tuple[Dataset, PartWriter]:
    """Rows to copy, and their writer. It takes over a common divisor, so bytes stay bytes."""
    sources = [own.source for own in data.loaders if isinstance(own.source, PartSource)]
    divisors = {source.part.divisor for source in sources}
    if len(sources) < len(data.loaders) or len(divisors) != 1 or None in divisors:
        return data, writer
    loaders = []
    for loader, source in zip(data.loaders, sources, strict=True):
        part = replace(source.part, divisor=None)
        loaders.append(replace(loader, source=replace(source, part=part), nbytes=part.nbytes))
    return data.derived(loaders), replace(writer, divisor=divisors.pop())


def temporary_dataset(reader: Reader) -> Dataset:
    """All that a reader yields: in memory if it is a small frame, and else in a temporary store."""
    if reader.files:
        return _stored(reader, first_of(reader.files[0].name, len(reader.files)))
    on_workers = is_dask_frame(reader.frame) and active_client() is not None
    data = (None if on_workers else _in_memory(reader, "The frame")) or _stored(reader, "The frame")
    reader.notes[:], reader.warnings[:] = map(dict.fromkeys, (reader.notes, reader.warnings))
    return data


def _stored(reader: Reader, origin: str) -> Dataset:
    folder = TemporaryFolder()
    try:
        store_reader(lambda like: reader, Target(folder.location), reader.like)
    except BaseException:  # a traceback would keep the folder alive
        folder.remove()
        raise
    return open_store(folder.location, folder, origin)


def _in_memory(reader: Reader, origin: str) -> Dataset | None:
    """None as soon as the chunks prove too large."""
    room, read = holding_allowance(), []
    with closing(reader.chunks()) as chunks:
        for chunk, labels in chunks:
            if (room := room - sys.getsizeof(chunk)) < 0:
                return None
            read.append((chunk, labels))
    found = [labels for _, labels in read if labels is not None]
    classes, loaders = union(found) if found else None, []
    for chunk, labels in read:
        if classes is not None and labels is not None:
            chunk = Recode(positions(labels, classes), len(classes))(chunk)
        loaders.append(in_memory(chunk, sys.getsizeof(chunk)))
    rows = read[0][0].rows
    schema = schema_of(
        reader.columns, isinstance(rows, Csr), classes, origin, dtype=values_of(rows).dtype.name
    )
    return Dataset.of(loaders, schema)
