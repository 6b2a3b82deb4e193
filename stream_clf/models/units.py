"""The units of a table's numbers change no prediction.

Penalties, distances and variance floors act on each number divided by its standard deviation.
Levels, words and the marks of missing values are counts, and stay as they are. So do the columns of
arrays, and numbers to which `divide` has given a unit. Arrays so keep scikit-learn's objective, and
get a warning where a column's scale makes a model ignore it, or ignore the others.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.labels.classes import listed
from stream_clf.data.recipe import STEP_KEYS, StoredRecipe
from stream_clf.data.schema import InputColumn, Schema
from stream_clf.engine.plan import Plan, Viewed, summarise
from stream_clf.errors import DataWarning
from stream_clf.features.encoding.stored import input_columns
from stream_clf.features.scaling import Scaling
from stream_clf.flags import with_option_names
from stream_clf.kernels.columns import take_columns
from stream_clf.kernels.rows import Array
from stream_clf.stats.covariance import RESOLVED
from stream_clf.stats.moments import Moments, MomentsOf, ratio


@dataclass(frozen=True, eq=False)
class Numbers:
    """The features that have a unit. It is also the step that leaves only them.

    Attributes
    ----------
    units
        For each of the `columns`, the number of its unit. The places of a vector share one.
    width
        The number of features that the table has.
    quadratic
        Whether their products follow those.
    """

    columns: Array
    units: Array
    width: int
    quadratic: bool = False

    @classmethod
    def of(cls, schema: Schema) -> Self | None:
        recipe, inputs = schema.recipe, schema.inputs
        if recipe is None or recipe.divide is not None:
            return None
        quadratic = recipe.steps == ["QuadraticFeatures"]
        weighed = recipe.steps == ["TfidfTransformer"]
        if quadratic or weighed:  # they leave numbers in their places and their units
            raw = {key: item for key, item in recipe.to_json().items() if key not in STEP_KEYS}
            inputs = input_columns(StoredRecipe(raw))
        sources = [column.source for column in inputs for _ in column.numbers]
        if not sources or (weighed and not has_text(inputs)):
            return None
        seen: dict[str, int] = {}
        units = np.array([seen.setdefault(source, len(seen)) for source in sources])
        width = max(column.stop for column in inputs)
        return cls(number_features(inputs), units, width, quadratic)

    def __call__(self, chunk: Chunk) -> Chunk:
        return chunk.with_rows(take_columns(chunk.rows, self.columns))

    def measure(self) -> Plan[Moments]:
        return summarise(Viewed(MomentsOf(len(self.columns)), self), "units")

    def scaling(self, moments: Moments, centres: bool = False) -> Scaling:
        """A constant is its own scale. If it is centred, it counts as 0 until it has varied."""
        means = moments.means[0]
        deviations = np.sqrt(self._mean_by_unit(moments.variances[0]))
        magnitudes = np.sqrt(self._mean_by_unit(means**2))
        varies = deviations > 4 * np.spacing(magnitudes)  # by more than rounding
        of_constants = np.inf if centres else np.where(magnitudes > 0, magnitudes, 1.0)
        scales = self._of_features(np.where(varies, deviations, of_constants))
        origin = np.zeros(len(scales))
        origin[self.columns] = means * centres
        return Scaling(scales, origin)

    def count_scales(self, means: Array, mean_squares: Array) -> Array:
        """The units in which each number has the variance of a count, which is its mean."""
        variances = self._mean_by_unit(mean_squares - means**2)
        means = self._mean_by_unit(means)
        scales = np.where(variances > RESOLVED * means**2, ratio(variances, means), means)
        return self._of_features(np.where(scales > 0, scales, 1.0))

    def _mean_by_unit(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.units, values) / np.bincount(self.units))[self.units]

    def _of_features(self, of_numbers: Array) -> Array:
        scales = np.ones(self.width)
        scales[self.columns] = of_numbers
        if not self.quadratic:
            return scales
        products = (scale * scales[first:] for first, scale in enumerate(scales))
        return np.concatenate([scales, *products])


@dataclass(frozen=True, eq=False)
class ScaledSchema(Schema):
    """For a solver that reads the rows as they are, and puts the scales in its penalty."""

    scales: Array | None = None


def number_features(inputs: Sequence[InputColumn]) -> Array:
    """The features that have a unit."""
    return np.array([feature for column in inputs for feature in column.numbers], int)


def has_text(inputs: Sequence[InputColumn]) -> bool:
    """If a table has none, tf-idf takes its numbers for the counts."""
    return any(column.terms for column in inputs)


def table_scales(schema: Schema, moments: Moments) -> Array | None:
    """The scale of each feature, from the moments of them all. None if there are no `Numbers`."""
    numbers = Numbers.of(schema)
    if numbers is None:
        return None
    own = Moments(moments.weights, moments.cells.take(numbers.columns, axis=1))
    return numbers.scaling(own.pooled()).scales


def scales_of(schema: Schema, moments: Moments) -> Array:
    scales = table_scales(schema, moments)
    return np.ones(schema.n_features) if scales is None else scales


def find_swamped(moments: Moments, least_variance: float, least_share: float = 0.002) -> Array:
    """The columns below that variance, of which the classes explain at least `least_share`."""
    variances = moments.pooled().variances[0]
    swamped = (variances > 0) & (variances < least_variance)
    if least_share and swamped.any():
        total = moments.weights.sum()
        between = moments.weights @ moments.centred_means() ** 2 / total
        by_chance = len(moments.weights) / total
        swamped &= between >= max(least_share, 3 * by_chance) * variances
    return np.flatnonzero(swamped)


def warn_of_swamped(cause: str, schema: Schema, columns: Iterable[int]) -> None:
    names = list(map(schema.name_of, columns))
    if names:
        _warn_of_scale(
            f"{cause} swamps {listed(names)}, whose scale is tiny. Weaken it, or", schema
        )


def warn_of_dominant(title: str, schema: Schema, spreads: Array, times: float = 30) -> None:
    """Warn of a column that makes up most of a row, at so many `times` the median deviation.

    Sizes are measured from the origin at which the columns have these means and deviations.
    """
    sizes, deviations = np.hypot(*spreads), np.sort(spreads[1][spreads[1] > 0])
    column = int(sizes.argmax())
    if not len(deviations) or sizes[column] <= times * deviations[(len(deviations) - 1) // 2]:
        return
    if np.linalg.norm(sizes / sizes[column]) ** 2 <= 2:  # not so among words or pixels
        larger = f"{schema.name_of(column)!r} is on a far larger scale than most columns"
        _warn_of_scale(f"{larger}, so {title} all but ignores the others. Rescale it, or", schema)


def _warn_of_scale(start: str, schema: Schema) -> None:
    if not Numbers.of(schema):
        remedy = f"standardise the columns ({with_option_names('--standardize')})."
        warnings.warn(f"{start} {remedy}", DataWarning, stacklevel=2)
