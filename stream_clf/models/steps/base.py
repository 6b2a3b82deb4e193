"""What feature steps share: the schema after them, and the digest that it records."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np
import xxhash

from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema, check_columns, first_renamed
from stream_clf.engine.loader import Loader, Step
from stream_clf.models.method import Fitted, Method, immutable
from stream_clf.models.overflow import SizeCheck

_MOST_CHUNK_BYTES = 2 * CHUNK_BYTES  # room for float32 to become float64 without a cut


@immutable
class FittedStep(Fitted):
    """A subclass gives its arrays, and its `chunk_map`."""

    keeps_columns: ClassVar[bool] = False  # each comes out in its place, only scaled
    prefix: ClassVar[str] = ""  # of the names of its columns, if each mixes all the old ones

    def chunk_map(self) -> Step:
        """The part that tasks need. It shares no array that a user can reach."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of columns after the step."""
        return self.schema.n_features

    def output_schema(self, schema: Schema) -> Schema:
        if self.prefix:
            return with_new_columns(schema, self.width, self.prefix)
        output: Schema = self.method.output_schema(schema)
        return output

    def name_out(self, column: int, name_in: Callable[[int], str]) -> str:
        return f"{self.prefix}{column}" if self.prefix else name_in(column)

    def digest_items(self) -> tuple[object, ...]:
        """The arrays and settings that fix the map. Do not change them: files hold the digest."""
        return ()

    def digest(self, earlier: str = "") -> str:
        """A hash of this step, chained to the hash `earlier` of the steps before it."""
        digest = xxhash.xxh3_64(f"{earlier} {self.method.title}".encode())
        for item in self.digest_items():
            if isinstance(item, np.ndarray):
                digest.update(np.ascontiguousarray(item, "<f8").data)
            else:
                digest.update(f" {item}".encode())
        return digest.hexdigest()

    def equals(self, other: "FittedStep") -> bool:
        own, theirs = self.schema, other.schema
        same_columns = own.n_features == theirs.n_features and first_renamed(own, theirs) is None
        return same_columns and self.digest() == other.digest()

    def schema_after(self, schema: Schema) -> Schema:
        """`output_schema`, with this step noted in the recipe, so that other rows are refused."""
        if (recipe := schema.recipe) is not None:
            recipe = recipe.after_step(self.method.title, self.digest(recipe.steps_digest))
        return replace(self.output_schema(schema), recipe=recipe, inputs=())

    def transform(self, data: Dataset) -> Dataset:
        """The rows after the step, lazily."""
        check_columns(self.schema, data.schema, self.method.title)
        given = data.schema
        if given.recipe is None and given.feature_names is not None:
            given = replace(given, recipe=self.schema.recipe)  # or they would still pass for raw
        schema, check = self.schema_after(given), SizeCheck.of(self.method, self.schema)
        step = functools.partial(_checked_step, check, self.chunk_map())
        growth = schema.row_bytes / data.schema.row_bytes
        loaders = [loader.then(step, growth) for loader in cut_for_growth(data, growth).loaders]
        return Dataset.of(loaders, schema, graph=data.graph, lazy=data.lazy)

    def verify(self) -> None:
        self.method.check_settings()


@immutable
class StepMethod(Method):
    """A method that gives a `FittedStep`."""

    reads_once = True

    def output_schema(self, schema: Schema) -> Schema:
        """The schema of these rows after the step is fitted on them, `row_bytes` included."""
        return as_float64(schema)


def _checked_step(check: SizeCheck, step: Step, chunk: Chunk) -> Chunk:
    check.check(chunk.rows)
    return step(chunk)


def values_per_row(schema: Schema) -> float:
    """How many values a row stores; for sparse rows an estimate that errs upwards."""
    if not schema.sparse:
        return schema.n_features
    index_bytes = 2 if schema.n_features <= 2**16 else 4
    return min(
        schema.row_bytes / (np.dtype(schema.dtype).itemsize + index_bytes), schema.n_features
    )


def as_float64(schema: Schema, n_values: float | None = None) -> Schema:
    """The schema of float64 rows that store this many values, or as many as before."""
    n_values = values_per_row(schema) if n_values is None else n_values
    return replace(schema, dtype="float64", row_bytes=n_values * (12 if schema.sparse else 8) + 12)


def with_new_columns(schema: Schema, width: int, prefix: str | None = None) -> Schema:
    """The schema of dense columns that each mix all the old ones. `prefix` begins their names."""
    names = None if prefix is None else [f"{prefix}{column}" for column in range(width)]
    mixed = replace(schema, feature_names=names, reference_columns=(), hashed=False)
    return as_float64(replace(mixed, n_features=width, sparse=False))


def cut_for_growth(data: Dataset, growth: float) -> Dataset:
    """The same rows, in chunks that stay small when they grow by this factor."""
    loaders: list[Loader] = []
    for loader in data.loaders:
        # A step need not shrink the chunks that it is given: each piece reads its whole chunk.
        most = max(_MOST_CHUNK_BYTES, 2 * loader.nbytes)
        loaders += loader.cut(math.ceil(loader.nbytes * growth / most))
    return data.derived(loaders)
