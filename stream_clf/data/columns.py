"""The meaning of a dataset's features, which later data must share."""

from dataclasses import dataclass
from typing import Any

from stream_clf.data.fitted import same_recipe


@dataclass(frozen=True)
class Columns:
    """What a reader, a store or a model knows of its features. The fields are those of `Schema`."""

    n_features: int
    multilabel: bool = False
    feature_names: list[str] | None = None
    recipe: dict[str, Any] | None = None
    reference_columns: tuple[int, ...] = ()
    hashed: bool = False

    @classmethod
    def of(cls, schema: Any) -> "Columns":
        names = None if schema.feature_names is None else list(schema.feature_names)
        rest = schema.recipe, tuple(schema.reference_columns), schema.hashed
        return cls(int(schema.n_features), schema.multilabel, names, *rest)

    def mismatch(self, expected: "Columns", other: str) -> str | None:
        """How these differ from the `expected` columns, which `other` names."""
        names = self.feature_names, expected.feature_names
        if not same_recipe(self.recipe, expected.recipe):
            return f"was made with another recipe than {other}"
        if self.n_features != expected.n_features:
            return f"has {self.n_features:,} features, and {other} has {expected.n_features:,}"
        if None not in names and names[0] != names[1]:
            return f"has other column names than {other}, or another order of them"
        return None
