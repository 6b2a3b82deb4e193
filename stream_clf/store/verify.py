"""Checking every file of a store: chunks by their checksums, and metadata by the manifest."""

import json

from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError
from stream_clf.location import Location
from stream_clf.store.parts import PartSource
from stream_clf.store.read import open_manifest
from stream_clf.store.zarr_files import METADATA, Json, damage_message, group


def verify_store(store: Location) -> list[str]:
    """A message for each damaged zarr.json, and for the first damaged chunk of each part."""
    manifest = open_manifest(store)
    generations = [store / "manifests" / n for n in (store / "manifests").names() if n.isdecimal()]
    if not store.is_local:  # some servers keep the folders of a deleted store
        generations = [folder for folder in generations if (folder / METADATA).exists()]
    groups = [store, store / "parts", store / "manifests", *generations]
    faults = [_metadata_fault(store, folder, None) for folder in groups]
    sources = [PartSource(store, p, manifest.columns.n_features, None) for p in manifest.parts]
    with progress_bar("verify", len(sources)) as advance:
        for more in map_in_order(_part_faults, sources, "verify"):
            faults += more
            advance(1)
    return list(filter(None, faults))


def _part_faults(source: PartSource) -> list[str | None]:
    store, folder = source.store, source.store / "parts" / source.part.name
    faults: list[str | None] = []
    try:
        source.load(verify=True)
    except DataError as error:
        faults.append(str(error))
        if not folder.exists():
            return faults
    nodes = source.part.metadata(source.width).items()
    return faults + [_metadata_fault(store, folder / path, expected) for path, expected in nodes]


def _metadata_fault(store: Location, folder: Location, expected: Json | None) -> str | None:
    """If nothing is `expected`, it must be a group, with any attributes."""
    file = folder / METADATA
    try:
        found = json.loads(file.read())
        if expected is None:
            expected = found | group({**found["attributes"]})
        if found == expected:
            return None
        fault = "was altered"
    except FileNotFoundError:
        fault = "is missing"
    except (ValueError, KeyError, TypeError):
        fault = "is not zarr metadata"
    return damage_message(store, f"{file} {fault}")
