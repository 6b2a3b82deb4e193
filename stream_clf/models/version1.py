"""Model files of version 1, which hold estimators: their parameters and their attributes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stream_clf.data.schema import Schema
from stream_clf.models import registry
from stream_clf.models.attributes import DESCRIBING, fields_from, schema_from
from stream_clf.models.pipeline import USED, FittedPipeline, Layout


@dataclass(frozen=True)
class _Part:
    """A summary or a solver's state. Its type is known only once its estimator is."""

    name: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class Reader:
    """Translates each object, and has `make`, the reader of version 2, make and check it."""

    make: Callable[[str, dict[str, Any]], Any]

    def __call__(self, name: str, fields: dict[str, Any]) -> Any:
        if name == "Pipeline":
            return _pipeline(fields["steps"])
        if name == "None":
            return None
        for entry in registry.ENTRIES.values():
            if entry.title == name:
                return self._fitted(self.make(entry.name, fields["parameters"]), fields["learnt"])
        return _Part(name, fields)

    def _fitted(self, method: Any, learnt: dict[str, Any]) -> Any:
        # Private attributes such as `_summary_` are fields like the others.
        attributes = {name.lstrip("_"): self._made(value) for name, value in learnt.items()}
        if settings := attributes.get("settings_"):
            attributes |= {f"{name}_": settings[name] for name in ("l1", "l2")}
            attributes["has_intercept_"] = settings["intercept"]
        schema = vars(schema_from(attributes, Schema(0, 0, attributes.get("sparse_", False))))
        del schema["n_rows"]
        schema["recipe"] = attributes.get("recipe_")
        schema["hashed"] = attributes.get("hashed_", False)
        schema["reference_columns"] = attributes.get("reference_columns_", ())
        if schema["feature_names"] is not None:
            schema["feature_names"] = schema["feature_names"].tolist()
        kinds = {kind.__name__: kind for kind in method.saves}
        kind = method.saves[0] if attributes.get("fault_") is None else kinds["Unready"]
        fields = fields_from(attributes, kind) | {"extras": _users_attributes(learnt, kind)}
        return self.make(
            kind.__name__, fields | {"method": method, "schema": self.make("Schema", schema)}
        )

    def _made(self, value: Any) -> Any:
        if isinstance(value, _Part):
            fields = {name: self._made(item) for name, item in value.fields.items()}
            return self.make(value.name, _learner(fields) if value.name == "Learner" else fields)
        return list(map(self._made, value)) if type(value) is list else value


def _users_attributes(learnt: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Those that a user gave the estimator."""
    own = {*DESCRIBING, "n_passes_", "n_rows_seen_", *(f"{name}_" for name in kind.shown_names())}
    public = (name for name in learnt if name.endswith("_") and not name.startswith("_"))
    return {name: learnt[name] for name in public if name not in own}


def _learner(fields: dict[str, Any]) -> dict[str, Any]:
    """In version 1 all columns shared one step size. The next rows give them their own."""
    from stream_clf.solvers.online.learner import OnlineState

    learner = OnlineState.new(0, len(fields["numbers"]), average=False)
    learner.numbers[:, :-1] = fields["numbers"]
    totals = learner.steps.totals
    totals["rows"] = totals["origin"] = learner.scalars["rows"].max().round()
    steps = {"totals": learner.totals, "columns": learner.columns}
    return steps | fields | {"numbers": learner.numbers}


def _pipeline(named: list[tuple[str, Any]]) -> FittedPipeline:
    parts: list[Any] = []
    layout: Layout = []
    for name, part in named:
        if isinstance(part, FittedPipeline):
            parts += part.parts
            layout.append((name, part.layout))
        elif part in (None, "passthrough"):
            layout.append((name, part))
        else:
            parts.append(part)
            layout.append((name, USED))
    return FittedPipeline(tuple(parts[:-1]), parts[-1], layout)
