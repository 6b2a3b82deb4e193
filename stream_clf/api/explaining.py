"""Why a model gives a row its score."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import listed, positions
from stream_clf.data.preview import check_fits, matrix_frame
from stream_clf.display import Table, note_unlisted, notebook_html, require_pandas
from stream_clf.estimators.pipelines import fitted_and_rows
from stream_clf.estimators.rows import rows_to_predict, transformed
from stream_clf.kernels.rows import Array
from stream_clf.models.shares import shares_of

_SHOWN_ROWS = 5
_SHOWN_NAMES = 60


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The result of `explain`: `values.sum(1) + base` is the `decision_function`.

    Attributes
    ----------
    names : list of str
        The input columns, and the pairs of an additive model; or the words of a lone text.
    values : array of shape (n_rows, n_names) or (n_rows, n_names, n_classes)
        Each name's share of each row's score. It is a lazy Dask array for Dask, zarr and Dataset
        input. The shares of words, and of sparse rows that did not come from a table, are sparse,
        except in a lazy array of three dimensions.
    base : float or ndarray of shape (n_classes,)
        About the mean score in training. For words, and for sparse rows that did not come from a
        table, it is the intercept.
    """

    names: list[str]
    values: Any
    base: Any

    def to_frame(self) -> Any:
        """The `values` as a pandas DataFrame. Lazy ones are computed, if they fit in memory.

        With more than two classes, each column is labelled by a name and a position in `classes_`.
        Of more than 1,000 sparse columns, only those with a share are given.
        """
        pandas, values = require_pandas(), self.values
        if hasattr(values, "compute"):
            check_fits(values.shape[0], math.prod(values.shape[1:]))
            values = values.compute()
        if values.ndim == 2:
            return matrix_frame(values, self.names.__getitem__)
        frame = matrix_frame(_flattened(values), self._name_and_class)
        frame.columns = pandas.MultiIndex.from_tuples(list(frame), names=["name", "class_index"])
        return frame

    def _name_and_class(self, column: int) -> Any:
        name, index = divmod(column, np.size(self.base))
        return self.names[name], index

    def _repr_html_(self) -> str | None:
        if hasattr(self.values, "compute"):
            return None  # showing a lazy result must not start a computation
        first = _flattened(self.values)[:_SHOWN_ROWS]
        n_rows, n_columns = first.shape
        if isinstance(first, np.ndarray):
            used, shares = np.arange(n_columns), first.T
        else:
            used = np.unique(first.indices)
            shares = first[:, used].toarray().T
        pattern = "{}" if self.values.ndim == 2 else "{}, class {}"
        rows = [
            [pattern.format(*self._name_and_class(used[at])), *(f"{v:.4g}" for v in shares[at])]
            for at in np.argsort(-np.abs(shares).sum(1), kind="stable")[:_SHOWN_NAMES]
        ]
        title = (
            f"Contributions of the first {n_rows} of {self.values.shape[0]:,} rows, largest first"
        )
        header = ["name", *(f"row {row}" for row in range(n_rows))]
        notes = note_unlisted(n_columns - len(rows), "name")
        return notebook_html([Table(title, header, rows, notes)])

    def __repr__(self) -> str:
        return f"<Explanation of {self.values.shape[0]:,} rows by {len(self.names):,} names>"


def _flattened(values: Any) -> Any:
    """A matrix with a column for each name and class."""
    flat = values.reshape(values.shape[0], math.prod(values.shape[1:]))
    return flat if isinstance(flat, np.ndarray) else flat.tocsr()


def explain(model: Any, X: Any, *, label: object = None) -> Explanation:
    """Split each row's score into a share for each input column, as an `Explanation`.

    The levels of a category, the words of a text and the parts of a date count as their column.
    A text that is the model's only input is split by its words, unless they are hashed.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted linear or additive model. After a step that mixes columns, such as PCA, the shares
        are those of the step's output.
    X : Dataset or array-like of shape (n_rows, n_features)
        The rows, as for `fit`.
    label : str or int, optional
        Explain only the score of this class or label.
    """
    fitted, X = fitted_and_rows(model, X)
    shares = shares_of(fitted, fitted.classifier.scorer())
    names, base = list(shares.names), shares.base
    is_one = label is not None or len(base) == 1
    score = 0 if label is None else _score_of(label, fitted.classifier.classes[-len(base) :])
    of_chunk = functools.partial(shares.of_score, score) if is_one else shares.dense
    shape = (len(names),) if is_one else (len(names), len(base))
    is_centred = shares.offsets is not None  # and so dense
    rows = rows_to_predict(fitted, X) if is_centred else transformed(fitted, X)
    if is_centred or not (isinstance(rows, Dataset) and rows.schema.sparse):
        values = rows.per_row(of_chunk, np.empty((0, *shape)), "explain")
    elif rows.lazy and is_one:
        values = rows.lazy_array(of_chunk, sparse.csr_array((0, *shape)), "explain")
    elif rows.lazy:
        values = rows.per_row(of_chunk, np.empty((0, *shape)), "explain")
    else:
        with rows.mapped(of_chunk if is_one else shares.sparse, "explain") as blocks:
            values = sparse.vstack(list(blocks), "csr" if is_one else "coo")
        if not is_one:
            places = values.row, *np.divmod(values.col, len(names))[::-1]
            values = sparse.coo_array((values.data, places), shape=(rows.n_rows, *shape))
    return Explanation(names, values, float(base[score]) if is_one else base)


def _score_of(label: object, scored: Array) -> int:
    [score] = positions([label], scored)
    if score < 0:
        raise ValueError(f"label must be one that has a score ({listed(scored)}), not {label!r}.")
    return int(score)
