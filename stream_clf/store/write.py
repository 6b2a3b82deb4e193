"""Writing a store: complete, or not at all."""

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from stream_clf.chunk import GROUP, TIME
from stream_clf.data.columns import Columns, check_same_columns
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.location import Location
from stream_clf.store import manifest as manifests
from stream_clf.store.manifest import Manifest
from stream_clf.store.parts import Part, PartWriter
from stream_clf.store.read import classes_of_parts, open_manifest
from stream_clf.store.zarr_files import METADATA, group_metadata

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
        self.base = open_manifest(store) if appending else None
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
        with contextlib.suppress(OSError):  # what is left over does no harm
            if self._generation:
                manifests.retire(self._store, self._generation)
            for name in set(known) - {METADATA, *(part.name for part in parts)}:
                (self._store / "parts" / name).remove()

    def check_columns(self, columns: Columns, origin: str = "the new data") -> None:
        """Refuse rows that cannot follow those of `base`."""
        if self.base is None:
            return
        refusal = f"Cannot append to {self._store}: {origin}"
        check_same_columns(
            columns, self.base.columns, refusal, "the store", with_option_names(_REMEDY)
        )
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
        with contextlib.suppress(OSError, DataError):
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
