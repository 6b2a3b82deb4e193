"""What is known of a dataset without reading its rows, and which of that later data must share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from stream_clf.data.recipe import BASE_IN_DOUBT, StoredRecipe, stored_recipe, unknown_base
from stream_clf.errors import DataError
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array

# How a profile measures a column. See `models.profiling.Measures`.
NUMBER, LEVEL, POOLED_LEVEL, TEXT, TOTAL = range(5)


@dataclass(frozen=True)
class InputColumn:
    """A column of a raw table, and the features `start:stop` that were made from it.

    Hashed columns share one range of features. A date gives several columns: its trend, and
    categories such as "when:month".

    Attributes
    ----------
    source
        The name of the raw column.
    measure
        None if the column only repeats others, as a cross does.
    n_levels
        How many unordered values it has, if a row sets the feature of one.
    terms
        The features that count its terms.
    numbers
        The features that have a unit. The next, if there is one, marks a missing value.
    """

    name: str
    start: int
    stop: int
    source: str
    measure: int | None
    n_levels: int = 0
    terms: range = range(0)
    numbers: range = range(0)

    @classmethod
    def of_number(cls, name: str, start: int, stop: int, source: str = "") -> Self:
        return cls(name, start, stop, source or name, NUMBER, numbers=range(start, start + 1))

    @classmethod
    def of_terms(cls, name: str, start: int, stop: int, measure: int = TEXT) -> Self:
        return cls(name, start, stop, name, measure, terms=range(start, stop))


@dataclass(frozen=True, eq=False)
class Schema:
    """All that a plan is told about its data.

    Attributes
    ----------
    n_rows
        A bound on the `ids` of rows. A view may hide some, so plans count rows themselves.
    classes
        The sorted labels, or None if there are none.
    recipe
        How raw files became these columns, or None for arrays.
    reference_columns
        One level of each one-hot category, which models with an intercept can leave out.
    hashed
        Some columns are hash buckets, of which many may be empty.
    label_view
        How the labels were narrowed: "only" lists the classes kept, "positive" names the one
        that became 1 against the rest.
    dtype
        A type that holds the values of every chunk.
    row_bytes
        About how much memory a row takes.
    origin
        A name for messages.
    inputs
        The table's columns that the features came from. Empty where that is not known.
    """

    n_rows: int
    n_features: int
    sparse: bool
    classes: Array | None = None
    multilabel: bool = False
    feature_names: Sequence[str] | None = field(default=None, repr=False)
    recipe: StoredRecipe | None = field(default=None, repr=False)
    reference_columns: tuple[int, ...] = ()
    hashed: bool = False
    label_view: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float64"
    row_bytes: float = 0.0
    origin: str = "X"
    inputs: tuple[InputColumn, ...] = field(default=(), repr=False)

    @property
    def labels(self) -> Array:
        """`classes`, or a `DataError` if there are none."""
        if self.classes is None:
            lead = either("", "This requires y to be passed, but the target y is None: ")
            raise DataError(
                f"{lead}{self.origin} has no labels. {either('Name', 'Pass y, or name')} the label "
                + with_option_names("column with --label (--labels-file for IDX and .npy).")
            )
        return self.classes

    @property
    def timed(self) -> bool:
        """Whether the recipe names a column that says when each row happened."""
        return self.recipe is not None and self.recipe.time is not None

    @property
    def grouped(self) -> bool:
        """Whether the recipe names a column that says which rows belong together."""
        return self.recipe is not None and self.recipe.group is not None

    def ungrouped(self) -> "Schema":
        """Without the group column, so that a fit skips the pass for clustered standard errors."""
        if self.recipe is None or not self.grouped:
            return self
        return replace(self, recipe=self.recipe.ungrouped())

    def name_of(self, column: int) -> str:
        """The name of a column; `x0`, `x1`, ... where there are none."""
        return f"x{column}" if self.feature_names is None else self.feature_names[column]


@dataclass(frozen=True)
class Columns:
    """What a reader, a store or a model knows of its features. The fields are those of `Schema`.

    The `classes` only help to recognise a column of labels. They are neither stored nor compared.
    """

    n_features: int
    multilabel: bool = False
    feature_names: list[str] | None = None
    recipe: StoredRecipe | None = None
    reference_columns: tuple[int, ...] = ()
    hashed: bool = False
    classes: Array | None = field(default=None, compare=False)

    def to_json(self) -> dict[str, object]:
        stored = {name: value for name, value in vars(self).items() if name != "classes"}
        return {**stored, "recipe": self.recipe and self.recipe.to_json()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Columns":
        recipe, references = stored_recipe(content["recipe"]), tuple(content["reference_columns"])
        return cls(**{**content, "recipe": recipe, "reference_columns": references})

    @classmethod
    def of(cls, schema: Schema) -> "Columns":
        names = None if schema.feature_names is None else list(schema.feature_names)
        classes = None if schema.label_view else schema.classes  # files have others than a view
        rest = schema.recipe, tuple(schema.reference_columns), schema.hashed, classes
        return cls(int(schema.n_features), schema.multilabel, names, *rest)


def check_same_columns(
    given: Columns | Schema, known: Columns | Schema, origin: str, other: str, remedy: str
) -> None:
    """Refuse the columns of `origin` unless they mean what the `known` ones of `other` do."""
    remedy = with_option_names(remedy)
    _check_recipe(given, known, origin, other, remedy)
    if given.n_features != known.n_features:
        raise DataError(
            f"{origin} has {given.n_features:,} features, and {other} has {known.n_features:,}. "
            + remedy
        )
    if first_renamed(given, known) is not None:
        raise DataError(
            f"{origin} has other column names than {other}, or another order of them. {remedy}"
        )


def check_columns(known: Schema, given: Schema, name: str) -> None:
    """`check_same_columns` for the model `name`, in the words that scikit-learn's checks expect."""
    origin, remedy = given.origin, with_option_names("Read the raw files again with --like MODEL.")
    _check_recipe(given, known, origin, f"this {name}'s data", remedy)
    if given.n_features != known.n_features:
        raise DataError(
            f"{origin} has {given.n_features} features, but {name} is expecting "
            f"{known.n_features} features as input. "
            + ("Pass the columns that it was fitted on." if given.recipe is None else remedy)
        )
    change = _change_by_recipe(given.feature_names, known.recipe) if given.recipe is None else None
    if change:
        raise DataError(f"{origin} has the raw columns, and the data of this {name} {change}")
    if (column := first_renamed(known, given)) is not None:
        raise DataError(
            f"Column {column} of {origin} is {given.name_of(column)!r}, where {name} was fitted "
            f"on {known.name_of(column)!r}. Put the columns in the order of feature_names_in_."
        )


def _check_recipe(
    given: Columns | Schema, known: Columns | Schema, origin: str, other: str, remedy: str
) -> None:
    if known.recipe is None and given.recipe and given.recipe.setting(BASE_IN_DOUBT):
        raise unknown_base(origin)
    if fault := other_steps(given.recipe, known.recipe):
        raise DataError(f"{origin} and {other} {fault}")
    if not same_recipe(given.recipe, known.recipe):
        raise DataError(f"{origin} was made with another recipe than {other}. {remedy}")


def _change_by_recipe(names: Sequence[str] | None, recipe: StoredRecipe | None) -> str | None:
    """How a recipe changes the values of raw columns with these names, with the remedy."""
    if names is None or recipe is None or list(names) != recipe.input_names:
        return None
    if recipe.steps:
        return (
            f"went through {recipe.step_names}. Read it like the untransformed data (like=) and "
            "apply the same fitted steps, or keep them with the model in a Pipeline."
        )
    if recipe.divide not in (None, 1):
        return f"was divided by {recipe.divide:g}. Read it with open_dataset(X, like=model)."
    return None


def first_renamed(a: Columns | Schema, b: Columns | Schema) -> int | None:
    """The first column whose names differ, where both sides have names."""
    if a.feature_names is None or b.feature_names is None:
        return None
    pairs = enumerate(zip(a.feature_names, b.feature_names, strict=True))
    return next((column for column, (old, new) in pairs if old != new), None)


def same_recipe(a: StoredRecipe | None, b: StoredRecipe | None) -> bool:
    """Arrays have no recipe, so they match any."""
    return a is None or b is None or a == b


def other_steps(a: StoredRecipe | None, b: StoredRecipe | None) -> str | None:
    """If the feature steps after two recipes differ, the end of a message that says so."""
    if a is None or b is None or a.steps_digest == b.steps_digest:
        return None
    names = a.step_names, b.step_names
    how = f"{names[0]}, fitted differently" if names[0] == names[1] else "; ".join(names)
    return (
        f"went through different feature steps ({how}). Apply the very same fitted steps to both, "
        "or keep them with the model in a Pipeline."
    )
