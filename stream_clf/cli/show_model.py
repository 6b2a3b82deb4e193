"""What a model is and what it has learnt, as JSON data and as tables."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stream_clf.data.recipe import (
    describe_recipe,
)
from stream_clf.display import MOST_LISTED, Table, facts_table, json_data, note_unlisted
from stream_clf.models.classifier import IncrementalMethod
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.registry import entry_of
from stream_clf.wording import counted, format_settings, short_name

if TYPE_CHECKING:
    from stream_clf.models.additive.fitted import Term
    from stream_clf.models.importance import Feature
    from stream_clf.models.linear.summary import Summary

_MOST_SUMMARY_FEATURES = 2**20  # beyond this even naming the terms is slow
_FACTS = "C n_iter solver converged margin duality_gap progressive_loss progressive_error"
_FACTS += " n_estimators learning_rate max_leaf_nodes validation_loss"


def class_names(model: FittedPipeline) -> list[str]:
    """After --positive the classes are 0 and 1, which would tell a reader nothing."""
    schema = model.classifier.schema
    if "positive" in schema.label_view:
        label = short_name(schema.label_view["positive"])
        return [f"not {label}", label]
    return [short_name(label) for label in schema.labels.tolist()]


def describe_model(model: FittedPipeline) -> dict[str, Any]:
    fitted: Any = model.uncalibrated
    schema = model.classifier.schema
    content = {
        "kind": "model",
        "model": entry_of(type(fitted.method)).name,
        "type": fitted.method.title,
        "params": fitted.method.settings(),
        "steps": [" ".join(repr(step.method).split()).removesuffix("()") for step in model.steps],
        "calibrated": fitted is not model.classifier,
        "n_features": model.input_schema.n_features,
        "recipe": model.input_schema.recipe and model.input_schema.recipe.summary(),
        "classes": schema.classes,
        "multilabel": schema.multilabel,
        "label_view": schema.label_view,
    }
    content |= {key: getattr(fitted, key) for key in _FACTS.split() if hasattr(fitted, key)}
    content["n_passes"] = fitted.n_passes or model.classifier.n_passes
    if model.classifier.thresholds is not None:
        content["thresholds"] = model.classifier.thresholds
    if isinstance(fitted.method, IncrementalMethod) and fitted.n_rows_seen:
        content["n_rows_seen"] = fitted.n_rows_seen
    if hasattr(fitted, "support"):
        content["n_support"] = len(fitted.support)
    if getattr(fitted, "history", None):
        content["objective"] = fitted.history[-1].get("objective")
    store = getattr(getattr(fitted, "training", None), "url", None)
    if store is not None:
        content["training_store"] = store
    return {key: json_data(item) for key, item in content.items()}


def describe_term(term: "Term") -> dict[str, Any]:
    axes = term.x if term.low is None else [term.x]
    points = [x.astype(str) if x.dtype.kind == "M" else x for x in axes]
    return {**vars(term), "x": points if term.low is None else points[0]}


def model_table(model: FittedPipeline, path: str, more: Sequence[tuple[str, str]] = ()) -> Table:
    facts, fitted, names = describe_model(model), model.uncalibrated, class_names(model)
    chosen = json_data(fitted.method.chosen_settings())
    features = f"{facts['n_features']:,}"
    if fitted.schema.n_features != facts["n_features"]:
        features += f", and {fitted.schema.n_features:,} after the steps"
    classes = ", ".join(names if len(names) <= MOST_LISTED else [*names[:MOST_LISTED], "..."])
    kind = f"{facts['type']}, calibrated" if facts["calibrated"] else facts["type"]
    return facts_table(
        f"{path}: {kind}",
        [
            ("Settings", format_settings(chosen)),
            ("Recipe", describe_recipe(facts["recipe"])),
            ("Steps", ", ".join(facts["steps"])),
            ("Features", features),
            ("Labels" if facts["multilabel"] else "Classes", f"{len(names):,}: {classes}"),
            ("Thresholds", _range_of(facts.get("thresholds", []))),
            *more,
            ("Seen", "n_rows_seen" in facts and counted(facts["n_rows_seen"], "row")),
            ("Rows in", facts.get("training_store")),
            ("Fit", _fit_line(facts)),
            *_solver_facts(facts),
        ],
    )


def _range_of(numbers: Sequence[Any]) -> str:
    ends = (f"{end(map(float, numbers)):.6g}" for end in (min, max) if numbers)
    return " to ".join(dict.fromkeys(ends))


def _fit_line(facts: Mapping[str, Any]) -> str:
    passes = counted(facts["n_passes"], "pass")
    if facts["model"] == "dynamic":
        return ""
    if facts["model"] == "trees" and not facts["n_estimators"]:
        return "a constant, as no trees did better on held-out rows"
    if facts["model"] == "trees":
        trees = (
            f"{counted(facts['n_estimators'], 'tree')} of up to {facts['max_leaf_nodes']} leaves"
        )
        return f"{trees}, at the rate {facts['learning_rate']:g}"
    if "converged" not in facts:
        return f"exact, in {passes}" if facts["n_passes"] else ""
    if "progressive_loss" in facts:
        epochs = counted(facts["n_iter"], "epoch")
        return f"{epochs}, converged" if facts["converged"] else epochs
    outcome = "converged" if facts["converged"] else "did not converge"
    return f"{outcome} in {counted(facts['n_iter'], 'iteration')} ({passes})"


def _solver_facts(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = (
        [("C", f"{facts['C']:g}, by cross-validation")]
        if facts["params"].get("C") == "auto"
        else []
    )
    if isinstance(facts.get("objective"), float):
        rows.append(("Objective", f"{facts['objective']:.8g}"))
    if "margin" in facts:
        margins = facts["margin"] if isinstance(facts["margin"], list) else [facts["margin"]]
        support = counted(facts["n_support"], "support vector")
        rows.append(("Margin", f"{_range_of(margins)}, with {support}"))
    if facts.get("duality_gap") is not None:
        rows.append(("Duality gap", f"{float(facts['duality_gap']):.2g} of the objective"))
    if "progressive_loss" in facts:
        figures = f"error {facts['progressive_error']:.4f}, loss {facts['progressive_loss']:.4f}"
        if len(facts["classes"]) > 2 or facts["multilabel"]:
            figures += " over the binary problems"
        rows.append(("Progressive", f"{figures} (each row scored before it was first learnt)"))
    return rows


def features_table(
    model: FittedPipeline, top: Mapping[object, list["Feature"]], everything: bool
) -> Table:
    title, names = "Features that most separate each class", class_names(model)
    favouring = [[feature for feature in found if feature.effect > 0] for found in top.values()]
    if len(names) == 2:
        header = [f"for {names[1]}", "effect", "weight", "", f"for {names[0]}", "effect", "weight"]
        pairs = [
            (*_feature_cells(second), "", *_feature_cells(first))
            for first, second in itertools.zip_longest(*favouring)
        ]
        return Table(title, header, pairs, align="<>><<>>")
    listed = names if everything or len(names) <= MOST_LISTED else names[: MOST_LISTED // 2]
    rows = [
        (name, ", ".join(short_name(feature.name) for feature in features) or "-")
        for name, features in zip(listed, favouring, strict=False)
    ]
    return Table(title, rows=rows, notes=note_unlisted(len(names) - len(rows), "class"), align="<~")


def inputs_table(importances: Mapping[str, float], most: int) -> Table:
    rows = [(short_name(name), f"{share:.1%}") for name, share in importances.items()][:most]
    notes = note_unlisted(len(importances) - len(rows), "column")
    return Table("Columns, by their share of the variance of the trees", rows=rows, notes=notes)


def _feature_cells(feature: "Feature | None") -> tuple[str, str, str]:
    if feature is None:
        return "", "", ""
    return short_name(feature.name), f"{feature.effect:.3g}", f"{feature.weight:.4g}"


def summary_of(model: FittedPipeline, everything: bool) -> "Summary | None":
    """The table of coefficients, or None if the model has none."""
    from stream_clf.models.linear.likelihood import FittedLikelihood
    from stream_clf.models.linear.summary import Summary

    fitted = model.uncalibrated
    small_enough = everything or fitted.schema.n_features <= _MOST_SUMMARY_FEATURES
    return Summary.of(fitted) if isinstance(fitted, FittedLikelihood) and small_enough else None


def summary_tables(model: FittedPipeline, summary: "Summary", everything: bool) -> list[Table]:
    if len(summary.outcomes) == 1:
        summary = replace(summary, outcomes=class_names(model)[-1:])
    if model.steps:
        note = "The terms are the columns as the feature steps leave them."
        summary = replace(summary, notes=[note, *summary.notes])
    return summary.tables(everything)
