"""Opening stores as a `Dataset`: one, or several as one with the few options that still apply."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_clf.arguments import match_names
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import with_classes
from stream_clf.data.labels.classes import union
from stream_clf.data.labels.mapping import relabelled
from stream_clf.data.schema import Columns, Schema, check_same_columns
from stream_clf.engine.loader import Loader
from stream_clf.errors import DataError
from stream_clf.features.encoding.stored import input_columns
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.location import Location
from stream_clf.readers.options import ReadOptions, flag
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sources import is_zarr
from stream_clf.store.manifest import Manifest, is_store, read_manifest
from stream_clf.store.parts import Part, PartSource
from stream_clf.wording import first_of

_REMEDY = "Convert its raw files again with --like STORE_OR_MODEL."


def open_store(store: Location, keepalive: object = None, origin: str | None = None) -> Dataset:
    """The committed rows. A temporary store lives as long as `keepalive`; `origin` names it."""
    manifest = open_manifest(store)
    return dataset_of(store, manifest.columns, manifest.parts, keepalive, origin)


def dataset_of(
    store: Location,
    columns: Columns,
    parts: list[Part],
    keepalive: object = None,
    origin: str | None = None,
) -> Dataset:
    classes = columns.classes
    sources = [
        PartSource(store, part, columns.n_features, classes, columns.multilabel, keepalive)
        for part in parts
    ]
    loaders = [Loader(s, s.part.n_rows, s.part.nbytes, maps_runs=s.maps_runs) for s in sources]
    dtype = np.result_type(*{part.dtype for part in parts}).name
    schema = schema_of(columns, parts[0].sparse, classes, origin or str(store), dtype=dtype)
    return Dataset.of(loaders, schema, store=store if keepalive is None else None)


def schema_of(
    columns: Columns, sparse: bool, classes: Array | None, origin: str, **more: Any
) -> Schema:
    """The schema of rows with these columns. `Dataset.of` fills in the number of rows."""
    inputs, shared = input_columns(columns.recipe), vars(replace(columns, classes=classes))
    return Schema(0, sparse=sparse, origin=origin, inputs=inputs, **shared, **more)


def open_manifest(store: Location) -> Manifest:
    """The current manifest, with the classes of its parts among its `columns`."""
    if not store.exists():
        raise DataError(f"There is no store at {store}. Check the path.")
    if not is_store(store):
        raise DataError(
            f"{store} is not a stream_clf store, or its zarr.json is damaged. Make one with "
            "`stream-clf convert`, or pass a zarr array as X."
        )
    manifest = read_manifest(store)
    classes = classes_of_parts(manifest.parts, manifest.label_dtype)
    return replace(manifest, columns=replace(manifest.columns, classes=classes))


def classes_of_parts(parts: list[Part], dtype: str | None = None) -> Array | None:
    """The sorted labels of all parts."""
    if parts[0].labels is None:
        return None
    classes = union(map(np.array, {tuple(part.labels or ()) for part in parts}))
    return classes if dtype is None else classes.astype(dtype)


def stores_among(files: Sequence[RawFile]) -> list[Dataset]:
    stores = {file.name: is_zarr(file.location) for file in files}
    if not any(stores.values()):
        return []
    if raw := [name for name, is_store in stores.items() if not is_store]:
        raise DataError(
            f"{raw[0]} is a raw file, and cannot be read together with a store. Add it to the "
            f"store with {with_option_names('convert --append')}."
        )
    return [open_store(file.location) for file in files]


def as_one(
    stores: Sequence[Dataset], like: Columns | None, options: ReadOptions, to_write: bool
) -> Dataset:
    taken = {"label_map", "chunk_rows"} if to_write else {"label_map"}
    carried = (store.loaders[0].load().extras for store in stores)
    if options.keep and all(match_names(str(c), own) for own in carried for c in options.keep):
        taken.add("keep")  # they were kept when the rows were parsed
    for option in "time", "group":
        if all(getattr(s.schema.recipe, option, None) == getattr(options, option) for s in stores):
            taken.add(option)
    for option in options.given():
        if option not in taken:
            raise DataError(
                f"{flag(option)} does not apply to {stores[0].schema.origin}, whose rows are "
                "already parsed. Leave it out, or read the raw files again."
            )
    if options.label_map:
        stores = [relabelled(store, options.label_map) for store in stores]
    data = stores[0] if len(stores) == 1 else _joined(stores)
    if like is not None:
        check_same_columns(data.schema, like, data.schema.origin, "the earlier data", _REMEDY)
    return data


def _joined(stores: Sequence[Dataset]) -> Dataset:
    first = stores[0].schema
    for store in stores[1:]:
        check_same_columns(store.schema, first, store.schema.origin, first.origin, _REMEDY)
        if (store.schema.sparse, store.classes is None) != (first.sparse, first.classes is None):
            raise DataError(
                f"{first.origin} and {store.schema.origin} cannot be read together: both must be "
                "sparse or both dense, and both or neither must have labels."
            )
    if first.classes is not None:
        classes = union(store.schema.labels for store in stores)
        multilabel = any(store.schema.multilabel for store in stores)
        stores = [with_classes(store, classes, multilabel) for store in stores]
    dtypes = {store.schema.dtype for store in stores}
    return stores[0].derived(
        [loader for store in stores for loader in store.loaders],
        dtype=first.dtype if len(dtypes) == 1 else "float64",
        origin=first_of(first.origin, len(stores)),
    )
