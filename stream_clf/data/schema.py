"""What is known of a whole dataset without reading its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from stream_clf.data.recipe import StoredRecipe
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array


@dataclass(frozen=True)
class InputColumn:
    """A column of a raw table, and the features `start:stop` that were made from it.

    Hashed columns share one range of features. A date gives several: its trend, of the kind "date",
    and categories such as "when:month". `source` is the name of the raw column.
    """

    name: str
    kind: Literal["number", "category", "date", "text"]
    start: int
    stop: int
    source: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", self.source or self.name)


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
            raise DataError(
                f"This requires y to be passed, but the target y is None: {self.origin} has no "
                f"labels. Pass y, or name the label column with {with_option_names('--label')} "
                f"({with_option_names('--labels-file')} for IDX and .npy)."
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
