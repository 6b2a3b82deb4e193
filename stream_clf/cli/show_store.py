"""What a store holds, as JSON data and as tables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from stream_clf.chunk import kept_names
from stream_clf.data.recipe import describe_recipe
from stream_clf.display import MOST_LISTED, Table, choose_listed, facts_table, note_unlisted
from stream_clf.features.encoding.recipe import describe_inputs
from stream_clf.location import Location
from stream_clf.store.read import open_manifest
from stream_clf.wording import counted, format_bytes, short_name


def describe_store(store: Location) -> dict[str, Any]:
    """Reads only the manifest, and no rows."""
    manifest = open_manifest(store)
    parts, columns = manifest.parts, manifest.columns
    labels = None if columns.classes is None else columns.classes.tolist()
    counts: Counter[Any] = Counter()
    for part in parts:
        counts.update(dict(zip(part.labels or (), part.counts or (), strict=True)))
    sparse = parts[0].sparse
    return {
        "kind": "store",
        "path": str(store),
        "n_rows": sum(part.n_rows for part in parts),
        "n_features": columns.n_features,
        "sparse": sparse,
        "n_values": sum(part.arrays["X/data"].shape[0] for part in parts) if sparse else None,
        "n_chunks": len(parts),
        "n_bytes": sum(entry.size for part in parts for entry in part.arrays.values()),
        "weighted": any("weights" in part.arrays for part in parts),
        "multilabel": columns.multilabel,
        "classes": labels,
        "class_counts": None if labels is None else [counts[label] for label in labels],
        "kept": kept_names(parts[0].extras),
        "recipe": columns.recipe and columns.recipe.summary(),
    }


def store_tables(store: Mapping[str, Any], path: str, everything: bool) -> list[Table]:
    n_rows, labels, counts = store["n_rows"], store["classes"], store["class_counts"]
    title = f"{path}: {counted(n_rows, 'row')}, {counted(store['n_features'], 'feature')}"
    layout = "dense"
    if store["sparse"]:
        layout = f"sparse, {store['n_values'] / n_rows:,.1f} values a row"
    noun = "label" if store["multilabel"] else "class"
    facts = [
        ("Layout", f"{layout}, weighted" if store["weighted"] else layout),
        ("Size", f"{format_bytes(store['n_bytes'])} in {counted(store['n_chunks'], 'chunk')}"),
        ("Recipe", describe_recipe(store["recipe"])),
        ("Kept", ", ".join(map(short_name, store["kept"]))),
        ("Target", "none" if labels is None else counted(len(labels), noun)),
    ]
    if labels is None:
        return [facts_table(title, facts)]
    rows = [
        (short_name(labels[k]), f"{counts[k]:,}", f"{counts[k] / n_rows:.1%}")
        for k in choose_listed(counts, None if everything else MOST_LISTED)
    ]
    notes = note_unlisted(len(labels) - len(rows), noun)
    return [facts_table(title, facts), Table("", [noun, "rows", "share"], rows, notes)]


def column_tables(recipe: Mapping[str, Any] | None, everything: bool) -> list[Table]:
    inputs = describe_inputs(recipe)
    rows = [
        (short_name(name), role, detail)
        for name, role, detail in (inputs if everything else inputs[:MOST_LISTED])
    ]
    notes = note_unlisted(len(inputs) - len(rows), "column")
    return [Table("Columns", rows=rows, notes=notes, align="<")] if rows else []
