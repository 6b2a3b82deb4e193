"""What a model is and how well it does, as JSON data and as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_clf.data.recipe import describe_recipe
from stream_clf.display import MOST_LISTED, Table, facts_table, json_data
from stream_clf.models.classifier import IncrementalMethod
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.registry import entry_of
from stream_clf.selection.evaluation import Evaluation, describe_rows
from stream_clf.wording import counted, format_settings, short_name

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
    return dict(json_data(content))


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
        trees, rate = counted(facts["n_estimators"], "tree"), facts["learning_rate"]
        return f"{trees} of up to {facts['max_leaf_nodes']} leaves, at the rate {rate:g}"
    if "converged" not in facts:
        return f"exact, in {passes}" if facts["n_passes"] else ""
    if "progressive_loss" in facts:
        epochs = counted(facts["n_iter"], "epoch")
        return f"{epochs}, converged" if facts["converged"] else epochs
    outcome = "converged" if facts["converged"] else "did not converge"
    return f"{outcome} in {counted(facts['n_iter'], 'iteration')} ({passes})"


def _solver_facts(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if facts["params"].get("C") == "auto":
        rows.append(("C", f"{facts['C']:g}, by cross-validation"))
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


def evaluation_tables(
    model: FittedPipeline, result: Evaluation, everything: bool = False, rows: str = "row"
) -> list[Table]:
    """Under the model's title, and with the names that it gives the classes."""
    names = dict(zip(model.classifier.classes.tolist(), class_names(model), strict=True))
    shown = [names.get(label, short_name(label)) for label in result.classes.tolist()]
    result = replace(result, classes=np.array(shown), pos_label=names.get(result.pos_label))
    title = f"{model.uncalibrated.method.title} on {describe_rows(result, rows)}"
    metrics, *details = result.tables(everything)
    return [replace(metrics, title=title), *details]
