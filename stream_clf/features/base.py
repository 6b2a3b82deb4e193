"""What feature steps share. A subclass gives a plan, a chunk step and an output schema."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import xxhash
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from stream_clf.chunk import CHUNK_BYTES, to_matrix
from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.data.fitted import adopt, check_columns, remember_columns
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, require
from stream_clf.engine.loader import Loader, Step
from stream_clf.engine.plan import Plan

_MOST_CHUNK_BYTES = 2 * CHUNK_BYTES  # room for float32 to become float64 without a cut


class Transforms(TransformerMixin):
    """`transform` and feature names, for anything that maps chunks once it is fitted."""

    n_features_in_: int

    def _step(self) -> Step:
        """The map of a chunk, with the parameters as they are now."""
        raise NotImplementedError

    def _output_schema(self, schema: Schema) -> Schema:
        """The schema after the step, `row_bytes` included. Before a fit: after fitting on it."""
        return as_float64(schema)

    def _learnt(self) -> tuple[Any, ...]:
        """The arrays and settings that fix the map. Saved models hold their digest: keep them."""
        return ()

    def _digest(self, earlier: str = "") -> str:
        """Of this map, after the maps whose digest is `earlier`."""
        digest = xxhash.xxh3_64(f"{earlier} {type(self).__name__}".encode())
        for item in self._learnt():
            if isinstance(item, np.ndarray):
                digest.update(np.ascontiguousarray(item, "<f8").data)
            else:
                digest.update(f" {item}".encode())
        return digest.hexdigest()

    def _after(self, schema: Schema) -> Schema:
        """`_output_schema` once fitted, with a recipe that no other rows pass for."""
        if (recipe := schema.recipe) is not None:
            steps = [*recipe.get("steps", ()), type(self).__name__]
            digest = self._digest(recipe.get("steps_digest", ""))
            recipe = {**recipe, "steps": steps, "steps_digest": digest}
        return replace(self._output_schema(schema), recipe=recipe, inputs=())

    def _width_out(self) -> int:
        return self.n_features_in_

    def _name_out(self, column: int, name_in: Callable[[int], str]) -> str:
        return name_in(column)

    def transform(self, X: Any) -> Any:
        """The new columns, as float64.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)

        Returns
        -------
        Dataset or array
            A lazy Dataset for a Dataset, with its labels and weights. A lazy Dask array for Dask
            and zarr input. Otherwise a NumPy array or a SciPy `csr_array`.
        """
        check_is_fitted(self)
        data = as_dataset(X)
        check_columns(self, data.schema)
        schema, step = self._after(data.schema), self._step()
        growth = schema.row_bytes / data.schema.row_bytes
        loaders = [loader.then(step, growth) for loader in cut_to_grow(data, growth).loaders]
        result = Dataset.of(loaders, schema, graph=data.graph, lazy=data.lazy)
        if isinstance(X, Dataset):
            return result
        if data.lazy:
            return result.to_dask()[0]
        if not schema.sparse:
            meta = np.empty((0, schema.n_features))
            return result.per_row(operator.attrgetter("rows"), meta, "transform")
        from scipy.sparse import vstack

        with result.mapped(operator.attrgetter("rows"), "transform") as blocks:
            return vstack(list(map(to_matrix, blocks)), format="csr")

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the new columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            By default the names seen by `fit`, or `x0`, `x1`, ...

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", None)
        names: Any = known if input_features is None else np.asarray(input_features, dtype=object)
        if known is not None and not np.array_equal(known, names):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if names is not None and len(names) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to the number of features "
                f"({self.n_features_in_}), not {len(names)}."
            )
        name_in: Any = "x{}".format if names is None else names.__getitem__
        return np.array([self._name_out(j, name_in) for j in range(self._width_out())], object)


class FeatureStep(Transforms, BaseEstimator):
    """A transformer whose fit is a plan of passes, as a classifier's is."""

    def _check(self, schema: Schema) -> None:
        """Refuse settings that make no sense, and data that cannot be transformed."""

    def _footprint(self, schema: Schema) -> Footprint:
        return Footprint()

    def _learn(self, schema: Schema) -> Plan[None]:
        yield from ()

    def _plan(self, schema: Schema) -> Plan[None]:
        """The whole fit of this unfitted step."""
        self._check(schema)
        what = f"{type(self).__name__} with {schema.n_features:,} features"
        require(self._footprint(schema), what, "Use fewer features")
        remember_columns(self, schema)
        return self._learn(schema)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what the step needs, in at most one pass.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The weights of a Dataset count as frequencies.
        y : ignored

        Returns
        -------
        self
        """
        data, draft = as_dataset(X), clone(self)
        plan = draft._plan(data.schema)
        with data.passes(draft._footprint(data.schema), keep=False) as passes:
            passes.run(plan)
            if not (passes.n_passes or data.lazy or isinstance(X, Dataset)):
                list(passes.map(operator.attrgetter("n_rows"), "check"))  # bad arrays fail here
        draft.n_passes_ = passes.n_passes
        adopt(self, draft)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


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


def cut_to_grow(data: Dataset, growth: float) -> Dataset:
    """The same rows, in chunks that stay small when they grow by this factor."""
    loaders: list[Loader] = []
    for loader in data.loaders:
        # A step need not shrink the chunks that it is given: each piece reads its whole chunk.
        most = max(_MOST_CHUNK_BYTES, 2 * loader.nbytes)
        n_pieces = min(math.ceil(loader.nbytes * growth / most), loader.n_rows)
        if n_pieces <= 1:
            loaders.append(loader)
            continue
        edges = np.linspace(0, loader.n_rows, n_pieces + 1).astype(int).tolist()
        for start, stop in pairwise(edges):
            loaders.append(loader.only(functools.partial(np.arange, start, stop), stop - start))
    return data.derived(loaders)
