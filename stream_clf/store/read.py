"""Opening a store as a `Dataset`."""

from typing import Any

import numpy as np

from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import union
from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Loader
from stream_clf.errors import DataError
from stream_clf.features.encoding.recipe import input_columns
from stream_clf.kernels.rows import Array
from stream_clf.location import Location
from stream_clf.store.manifest import Manifest, is_store, read_manifest
from stream_clf.store.parts import Part, PartSource


def open_store(store: Location, keepalive: Any = None, origin: str | None = None) -> Dataset:
    """The committed rows. A temporary store lives as long as `keepalive`; `origin` names it."""
    return dataset_of(store, open_manifest(store), keepalive, origin)


def dataset_of(
    store: Location, manifest: Manifest, keepalive: Any = None, origin: str | None = None
) -> Dataset:
    columns, parts = manifest.columns, manifest.parts
    classes = classes_of_parts(parts, manifest.label_dtype)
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
    inputs = input_columns(columns.recipe)
    return Schema(
        0, sparse=sparse, classes=classes, origin=origin, inputs=inputs, **vars(columns), **more
    )


def open_manifest(store: Location) -> Manifest:
    if not store.exists():
        raise DataError(f"There is no store at {store}. Check the path.")
    if not is_store(store):
        raise DataError(
            f"{store} is not a stream_clf store, or its zarr.json is damaged. Make one with "
            "`stream-clf convert`, or pass a zarr array as X."
        )
    return read_manifest(store)


def classes_of_parts(parts: list[Part], dtype: str | None = None) -> Array | None:
    """The sorted labels of all parts."""
    if parts[0].labels is None:
        return None
    classes = union(map(np.array, {tuple(part.labels or ()) for part in parts}))
    return classes if dtype is None else classes.astype(dtype)
