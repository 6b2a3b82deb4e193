"""What a model is and what it has learnt, as JSON data and as tables."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from stream_clf.cli import terminal
from stream_clf.cli.show_store import describe_recipe, recipe_line
from stream_clf.cli.terminal import MOST_LISTED
from stream_clf.models.classifier import IncrementalMethod
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.registry import entry_of
from stream_clf.selection.json_data import json_data
from stream_clf.wording import counted

_MOST_SUMMARY_LINES = 250
_MOST_SUMMARY_FEATURES = 2**20  # beyond this even naming the terms is slow
_FACTS = "n_passes n_iter solver converged margin duality_gap progressive_loss progressive_error"


def class_names(model: FittedPipeline) -> list[str]:
    """After --positive the classes are 0 and 1, which would tell a reader nothing."""
    schema = model.classifier.schema
    if "positive" in schema.label_view:
        label = terminal.name(schema.label_view["positive"])
        return [f"not {label}", label]
    return [terminal.name(label) for label in schema.labels.tolist()]


def settings_line(parameters: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={item}" for key, item in parameters.items())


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
        "recipe": describe_recipe(model.input_schema.recipe),
        "classes": schema.classes,
        "multilabel": schema.multilabel,
        "label_view": schema.label_view,
    }
    content |= {key: getattr(fitted, key) for key in _FACTS.split() if hasattr(fitted, key)}
    if isinstance(fitted.method, IncrementalMethod) and fitted.n_rows_seen:
        content["n_rows_seen"] = fitted.n_rows_seen
    if hasattr(fitted, "support"):
        content["n_support"] = len(fitted.support)
    if getattr(fitted, "history", None):
        content["objective"] = fitted.history[-1].get("objective")
    if (store := getattr(getattr(fitted, "training", None), "url", None)) is not None:
        content["training_store"] = store
    return {key: json_data(item) for key, item in content.items()}


def describe_term(term: Any) -> dict[str, Any]:
    axes = term.x if term.low is None else [term.x]
    points = [x.astype(str) if x.dtype.kind == "M" else x for x in axes]
    return {**vars(term), "x": points if term.low is None else points[0]}


def show_model(model: FittedPipeline, path: str, more: Sequence[tuple[str, str]] = ()) -> None:
    facts, fitted, names = describe_model(model), model.uncalibrated, class_names(model)
    chosen = json_data(fitted.method.chosen_settings())
    features = f"{facts['n_features']:,}"
    if fitted.schema.n_features != facts["n_features"]:
        features += f", and {fitted.schema.n_features:,} after the steps"
    classes = ", ".join(names[:MOST_LISTED]) + ", ..." * (len(names) > MOST_LISTED)
    terminal.title(f"{path}: {facts['type']}{', calibrated' * facts['calibrated']}")
    terminal.facts(
        [
            ("Settings", settings_line(chosen)),
            ("Recipe", recipe_line(facts["recipe"])),
            ("Steps", ", ".join(facts["steps"])),
            ("Features", features),
            ("Labels" if facts["multilabel"] else "Classes", f"{len(names):,}: {classes}"),
            *more,
            ("Seen", "n_rows_seen" in facts and counted(facts["n_rows_seen"], "row")),
            ("Rows in", facts.get("training_store")),
            ("Fit", _fit_line(facts)),
            *_solver_facts(facts),
        ]
    )


def _fit_line(facts: Mapping[str, Any]) -> str:
    passes = counted(facts["n_passes"], "pass")
    if facts["model"] == "dynamic":
        return ""
    if "converged" not in facts:
        return f"exact, in {passes}" if facts["n_passes"] else ""
    if "progressive_loss" in facts:
        return counted(facts["n_iter"], "epoch") + ", converged" * bool(facts["converged"])
    outcome = "converged" if facts["converged"] else "did not converge"
    return f"{outcome} in {counted(facts['n_iter'], 'iteration')} ({passes})"


def _solver_facts(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if isinstance(facts.get("objective"), float):
        rows.append(("Objective", f"{facts['objective']:.8g}"))
    if "margin" in facts:
        margins = facts["margin"] if isinstance(facts["margin"], list) else [facts["margin"]]
        ends = dict.fromkeys(f"{end(map(float, margins)):.6g}" for end in (min, max))
        support = counted(facts["n_support"], "support vector")
        rows.append(("Margin", f"{' to '.join(ends)}, with {support}"))
    if facts.get("duality_gap") is not None:
        rows.append(("Duality gap", f"{float(facts['duality_gap']):.2g} of the objective"))
    if "progressive_loss" in facts:
        figures = f"error {facts['progressive_error']:.4f}, loss {facts['progressive_loss']:.4f}"
        if len(facts["classes"]) > 2 or facts["multilabel"]:
            figures += " over the binary problems"
        rows.append(("Progressive", f"{figures} (each row scored before it was first learnt)"))
    return rows


def show_top_features(model: FittedPipeline, top: Mapping[Any, Any], everything: bool) -> None:
    named = list(zip(class_names(model), top.values(), strict=True))
    shown = named if everything or len(named) <= MOST_LISTED else named[: MOST_LISTED // 2]
    terminal.heading("Features that most separate each class")
    if len(named) != 2:
        rows = [(label, ", ".join(_in_favour(features)) or "-") for label, features in shown]
        terminal.table(None, rows, "<~")
        terminal.remainder(len(named) - len(shown), "class")
        return
    columns = [
        [
            (terminal.name(f.name), f"{f.effect:.3g}", f"{f.weight:.4g}")
            for f in found
            if f.effect > 0
        ]
        for _, found in named
    ]
    columns = [column + [("",) * 3] * (max(map(len, columns)) - len(column)) for column in columns]
    negative, positive = ((f"for {label}", "effect", "weight") for label, _ in named)
    header = [*positive, "", *negative]
    terminal.table(header, [(*b, "", *a) for a, b in zip(*columns, strict=True)], "<>><<>>")


def _in_favour(features: Sequence[Any]) -> list[str]:
    return [terminal.name(feature.name) for feature in features if feature.effect > 0]


def summary_of(model: FittedPipeline, everything: bool) -> Any:
    """The table of coefficients, or None if the model has none."""
    from stream_clf.models.linear.likelihood import FittedLikelihood
    from stream_clf.models.linear.summary import Summary

    fitted = model.uncalibrated
    small_enough = everything or fitted.schema.n_features <= _MOST_SUMMARY_FEATURES
    return Summary.of(fitted) if isinstance(fitted, FittedLikelihood) and small_enough else None


def show_summary(model: FittedPipeline, summary: Any, everything: bool) -> None:
    titles = {"coef": "coef", "std_err": "std err", "z": "z", "p": "p"}
    titles |= {"low": "95% low", "high": "95% high", "odds_ratio": "odds ratio"}
    columns = {
        title: values.reshape(len(summary.terms), -1)
        for key, title in titles.items()
        if (values := getattr(summary, key)) is not None and (values == values).any()
    }
    outcomes = class_names(model)[1:] if len(summary.outcomes) == 1 else summary.outcomes
    if summary.coef.size > _MOST_SUMMARY_LINES and not everything:
        terminal.heading("Coefficients")
        terminal.paragraph(f"There are {summary.coef.size:,}, which --all lists.")
    else:
        for number, outcome in enumerate(outcomes or summary.outcomes):
            terminal.heading(f"Coefficients for {outcome}")
            cells = [[_cell(t, x) for x in values[:, number]] for t, values in columns.items()]
            terminal.table(
                ["", *columns], zip(map(terminal.name, summary.terms), *cells, strict=True)
            )
        print()
    terminal.paragraph(f"Log-likelihood {summary.log_likelihood:.6f}, AIC {summary.aic:.3f}.")
    if model.steps:
        terminal.paragraph("The terms are the columns as the feature steps leave them.")
    for note in summary.notes:
        terminal.paragraph(note)


def _cell(column: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if column == "z":
        return f"{value:.2f}"
    if column == "p":
        return f"{value:.4f}" if value >= 1e-4 else "<0.0001"
    return f"{value:.6f}" if value == 0 or 1e-4 <= abs(value) < 1e5 else f"{value:.3e}"
