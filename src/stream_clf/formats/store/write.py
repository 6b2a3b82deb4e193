"""Writing a store: complete, or not at all."""

import contextlib
import functools
import uuid
from collections.abc import Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.errors import DataError
from stream_clf.formats.store import manifest as manifests
from stream_clf.formats.store.manifest import Columns, Manifest
from stream_clf.formats.store.parts import Part, PartSink
from stream_clf.formats.store.read import classes_of, open_manifest, open_store
from stream_clf.formats.store.zarr_files import METADATA, group_metadata
from stream_clf.location import Location, PathLike, StorageOptions


def write_dataset(
    path: PathLike,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    chunk_rows: int | None = None,
    append: bool = False,
    *,
    compress: bool = False,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Write arrays, or a `Dataset`, to a store.

    Parameters
    ----------
    path : str or path
        A folder or an fsspec URL. A store that is there is replaced once the new one is complete.
    X : array-like or Dataset
        Any container that `fit` takes. It is read a chunk at a time.
    y : array-like, optional
        A label for each row, or an indicator matrix.
    sample_weight : array-like, optional
        A weight for each row.
    chunk_rows : int, optional
        Rows in each part. By default parts take about 8 MB. A `Dataset` keeps its own chunks.
    append : bool
        Add the rows to the store, if there is one.
    compress : bool
        Compress with zstd, which suits images and remote stores. Reads are slower.
    storage_options : dict, optional
        For fsspec, such as credentials. They are not saved.

    Returns
    -------
    Dataset
        All the rows of the store.
    """
    data = as_dataset(X, y, sample_weight, chunk_rows)
    store = Location.of(path, storage_options)
    with StoreWriter(store, append, compress) as writer:
        writer.copy(data)
    return open_store(store)


class StoreWriter:
    """A context in which parts are written through `sink`, and then committed.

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
        self.base = open_manifest(store) if appending else None
        if self.base is not None:
            self._generation = self.base.generation
        self.sink = PartSink(store, uuid.uuid4().hex[:8], compress, durable=self._generation > 0)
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

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._committed:
            self._abandon()

    def copy(self, data: Dataset) -> None:
        """Write and commit the rows of a dataset."""
        columns = Columns.of(data.schema)
        self._check_columns(columns)
        with data.mapped(functools.partial(_write, self.sink, data.classes), "write") as written:
            parts = list(written)
        classes = data.classes
        numeric = classes is not None and classes.dtype.kind != "U"
        self.commit(parts, columns, classes.dtype.name if numeric else None)  # type: ignore[union-attr]

    def commit(
        self, parts: Sequence[Part], columns: Columns, label_dtype: str | None = None
    ) -> None:
        """Make these parts, in this order, the store's rows, or add them to its rows."""
        if not parts:
            raise DataError(f"There are no rows to write to {self._store}.")
        self._check_columns(columns)
        for part in parts:
            if part.sparse:
                self.sink.state_shape(part, columns.n_features)
        manifest = Manifest(self._generation + 1, columns, list(parts), label_dtype)
        if self.base is not None:
            manifest = self._appended(self.base, manifest)
        classes_of(manifest.parts)  # refuses too many labels, or a mix of text and numbers
        # Listed before the commit: parts that appear later may be those of the next writer.
        known = (self._store / "parts").names() if self.base is None else []
        manifests.commit(self._store, manifest)
        self._committed = True
        with contextlib.suppress(OSError):  # what is left over does no harm
            if self._generation:
                manifests.retire(self._store, self._generation)
            for name in set(known) - {METADATA, *(part.name for part in parts)}:
                (self._store / "parts" / name).remove()

    def _check_columns(self, columns: Columns) -> None:
        if self.base is None:
            return
        old = self.base.columns
        if old.n_features != columns.n_features:
            self._refuse(
                f"it has {old.n_features:,} columns, and the new rows {columns.n_features:,}"
            )
        if columns.recipe is not None and columns.recipe != old.recipe:
            self._refuse("the new rows were made with another recipe (use --like)")
        names = old.feature_names, columns.feature_names
        if None not in names and names[0] != names[1]:
            self._refuse("the new rows have other column names, or another order of them")

    def _appended(self, base: Manifest, new: Manifest) -> Manifest:
        old_part, new_part = base.parts[0], new.parts[0]
        if old_part.sparse != new_part.sparse:
            self._refuse(f"its rows are {'sparse' if old_part.sparse else 'dense'}, unlike the new")
        if (old_part.labels is None) != (new_part.labels is None):
            self._refuse("only one of the two has labels")
        dtypes = base.label_dtype, new.label_dtype
        multilabel = base.columns.multilabel or new.columns.multilabel
        return Manifest(
            new.generation,
            replace(base.columns, multilabel=multilabel),
            base.parts + new.parts,
            None if None in dtypes else np.result_type(*dtypes).name,
        )

    def _refuse(self, reason: str) -> None:
        raise DataError(f"Cannot append to {self._store}: {reason}. Write a store of their own.")

    def _abandon(self) -> None:
        with contextlib.suppress(OSError, DataError):
            names = set((self._store / "parts").names()) - {METADATA}
            own = {name for name in names if name.startswith(self.sink.writer)}
            generation = manifests.latest_generation(self._store)
            if generation > self._generation:  # an interrupt may have come just after our commit
                own -= {part.name for part in manifests.read_manifest(self._store).parts}
            if self._was_absent and generation == 0 and own == names:
                self._store.remove()
            for name in own:
                (self._store / "parts" / name).remove()


def _is_empty_folder(store: Location) -> bool:
    """A writer that was killed at once leaves at most the draft of the root's metadata."""
    if not store.is_local:  # some servers keep the folders of deleted objects, as empty objects
        filesystem, path = store.resolve()
        listings = (files for _, _, files in filesystem.walk(path, detail=True))
        return not any(file["size"] for files in listings for file in files.values())
    try:
        return all(name.startswith(f".{METADATA}.") for name in store.names())
    except NotADirectoryError:
        return False


def _write(sink: PartSink, classes: Any, chunk: Chunk) -> Part:
    return sink.write(chunk, classes)
