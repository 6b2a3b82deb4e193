"""Stores as a source of rows: several as one, with the few options that still apply."""

from collections.abc import Sequence

from stream_clf.data.columns import Columns, check_same_columns
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import with_classes
from stream_clf.data.labels.classes import union
from stream_clf.data.labels.mapping import relabelled
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.readers.folders import is_zarr
from stream_clf.readers.options import ReadOptions, flag
from stream_clf.readers.rawfile import RawFile
from stream_clf.store.read import open_store

_REMEDY = "Convert its raw files again with --like STORE_OR_MODEL."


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
    if options.keep and all(set(options.keep) <= set(s.loaders[0].load().extras) for s in stores):
        taken.add("keep")  # they were kept when the rows were parsed
    for option in "time", "group":
        if all((s.schema.recipe or {}).get(option) == getattr(options, option) for s in stores):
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
        check_same_columns(
            data.schema, like, data.schema.origin, "the earlier data", with_option_names(_REMEDY)
        )
    return data


def _joined(stores: Sequence[Dataset]) -> Dataset:
    first = stores[0].schema
    for store in stores[1:]:
        check_same_columns(
            store.schema, first, store.schema.origin, first.origin, with_option_names(_REMEDY)
        )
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
        origin=f"{first.origin} (and {len(stores) - 1:,} more)",
    )
