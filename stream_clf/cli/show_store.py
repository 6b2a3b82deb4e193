"""What a store holds, as JSON data and as tables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from stream_clf.chunk import kept_names
from stream_clf.cli import terminal
from stream_clf.features.encoding.inputs import CALENDAR
from stream_clf.location import Location
from stream_clf.store.read import classes_of_parts, open_manifest
from stream_clf.wording import counted, format_bytes


def describe_store(store: Location) -> dict[str, Any]:
    """Reads only the manifest, and no rows."""
    manifest = open_manifest(store)
    parts, columns = manifest.parts, manifest.columns
    classes = classes_of_parts(parts, manifest.label_dtype)
    labels = None if classes is None else classes.tolist()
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
        "recipe": describe_recipe(columns.recipe),
    }


def describe_recipe(recipe: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The recipe, with each list of levels or words replaced by its length."""
    if recipe is None or "inputs" not in recipe:
        return None if recipe is None else dict(recipe)
    inputs = [
        {key: len(item) if isinstance(item, list) else item for key, item in column.items()}
        for column in recipe["inputs"]
    ]
    keys: tuple[str, ...] = "kind", "label", "weight", "divide", "hash_bits", "steps"
    keys += tuple(key for key in ("time", "group") if key in recipe)
    return {**{key: recipe.get(key) for key in keys}, "inputs": inputs}


def recipe_line(recipe: Mapping[str, Any] | None) -> str | None:
    if recipe is None:
        return None
    terms = [recipe["kind"]]
    if recipe.get("zero_based") is not None:
        terms.append(f"counted from {int(not recipe['zero_based'])}")
    named = "label", "weight", "time", "group"
    terms += [f"{key} {recipe[key]!r}" for key in named if recipe.get(key)]
    if recipe.get("divide"):
        terms.append(f"divided by {recipe['divide']:g}")
    if recipe.get("hash_bits"):
        terms.append(f"{recipe['hash_bits']} hash bits")
    return ", ".join([*terms, *(f"then {step}" for step in recipe.get("steps") or ())])


def show_store(store: Mapping[str, Any], path: str, everything: bool = False) -> None:
    n_rows, labels = store["n_rows"], store["classes"]
    terminal.title(f"{path}: {counted(n_rows, 'row')}, {counted(store['n_features'], 'feature')}")
    layout = (
        f"sparse, {store['n_values'] / n_rows:,.1f} values a row" if store["sparse"] else "dense"
    )
    noun = "label" if store["multilabel"] else "class"
    terminal.facts(
        [
            ("Layout", layout + ", weighted" * store["weighted"]),
            ("Size", f"{format_bytes(store['n_bytes'])} in {counted(store['n_chunks'], 'chunk')}"),
            ("Recipe", recipe_line(store["recipe"])),
            ("Kept", ", ".join(map(terminal.name, store["kept"]))),
            ("Target", "none" if labels is None else counted(len(labels), noun)),
        ]
    )
    if labels is None:
        return
    counts = store["class_counts"]
    rows = [(labels[c], counts[c]) for c in terminal.commonest(counts, everything)]
    print()
    terminal.table(
        [noun, "rows", "share"],
        [(terminal.name(label), f"{count:,}", f"{count / n_rows:.1%}") for label, count in rows],
    )
    terminal.remainder(len(labels) - len(rows), noun)


def show_columns(recipe: Mapping[str, Any] | None, everything: bool) -> None:
    if not (inputs := (recipe or {}).get("inputs")):
        return
    shown = inputs if everything else inputs[: terminal.MOST_LISTED]
    terminal.heading("Columns")
    hashed = bool(recipe and recipe["hash_bits"])
    terminal.table(
        None, [(terminal.name(c["name"]), c["role"], _detail(c, hashed)) for c in shown], "<"
    )
    terminal.remainder(len(inputs) - len(shown), "column")


def _detail(column: Mapping[str, Any], hashed: bool) -> str:
    if column["role"] == "number":
        return f"{column['mean']:.6g} where missing" if column["indicator"] else ""
    if column["role"] == "date":
        return ", ".join(["trend", *filter(column.get, CALENDAR)])
    if column.get("levels"):
        return counted(column["levels"], "level") + ", and others pooled" * bool(column["pooled"])
    if column.get("vocabulary"):
        return counted(column["vocabulary"], "term")
    return "pooled" if column.get("pooled") else "hashed" if hashed else ""
