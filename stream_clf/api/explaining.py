"""Why a model gives a row its score."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.data.preview import check_fits, matrix_frame
from stream_clf.display import Table, note_unlisted, notebook_html
from stream_clf.estimators.assembling import fitted_and_rows
from stream_clf.estimators.rows import dataset_for
from stream_clf.models.shares import shares_of
from stream_clf.notebook import require_pandas

_SHOWN_ROWS = 5
_SHOWN_NAMES = 60


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The result of `explain`: `values.sum(1) + base` is the `decision_function`.

    Attributes
    ----------
    names : list of str
        The input columns, and the pairs of an additive model.
    values : array of shape (n_rows, n_names) or (n_rows, n_names, n_classes)
        Each name's share of each row's score. It is a lazy Dask array for Dask, zarr and Dataset
        input. It is sparse for two classes, if the rows are sparse and did not come from a table.
    base : float or ndarray of shape (n_classes,)
        About the mean score in training. For sparse rows that did not come from a table, it is the
        intercept.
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
        levels = [self.names, range(values.shape[2])]
        columns = pandas.MultiIndex.from_product(levels, names=["name", "class_index"])
        return pandas.DataFrame(values.reshape(len(values), len(columns)), columns=columns)

    def _repr_html_(self) -> str | None:
        if hasattr(self.values, "compute"):
            return None  # showing a lazy result must not start a computation
        first = self.values[:_SHOWN_ROWS]
        first = first if isinstance(first, np.ndarray) else first.toarray()
        first = first.reshape(len(first), len(self.names), -1)
        n_rows, _, n_scores = first.shape
        ends = [""] if n_scores == 1 else [f", class {index}" for index in range(n_scores)]
        shares = first.reshape(n_rows, -1).T
        rows = [
            [self.names[at // n_scores] + ends[at % n_scores], *(f"{v:.4g}" for v in shares[at])]
            for at in np.argsort(-np.abs(shares).sum(1), kind="stable")[:_SHOWN_NAMES]
        ]
        title = (
            f"Contributions of the first {n_rows} of {self.values.shape[0]:,} rows, largest first"
        )
        header = ["name", *(f"row {row}" for row in range(n_rows))]
        notes = note_unlisted(len(shares) - len(rows), "name")
        return notebook_html([Table(title, header, rows, notes)])

    def __repr__(self) -> str:
        return f"<Explanation of {self.values.shape[0]:,} rows by {len(self.names):,} names>"


def explain(model: Any, X: Any) -> Explanation:
    """Split each row's score into a share for each input column.

    The levels of a category, the words of a text and the parts of a date count as their column.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted linear or additive model. After a step that mixes columns, such as PCA, the shares
        are those of the step's output.
    X : Dataset or array-like of shape (n_rows, n_features)
        The rows, in any container that `fit` takes.

    Returns
    -------
    Explanation
        The shares, with their names and the base score that they add to.
    """
    from scipy import sparse

    fitted, X = fitted_and_rows(model, X)
    shares, data = shares_of(fitted), fitted.transform(dataset_for(fitted, X, labelled=False))
    width, base = len(shares.names), shares.base
    if len(base) > 1:
        values = data.per_row(shares, np.empty((0, width, len(base))), "explain")
    elif shares.offsets is not None or not data.schema.sparse:
        values = data.per_row(shares, np.empty((0, width)), "explain")
    elif data.lazy:
        values = data.lazy_array(shares, sparse.csr_array((0, width)), "explain")
    else:
        with data.mapped(shares, "explain") as blocks:
            values = sparse.vstack(list(blocks), "csr")
    return Explanation(list(shares.names), values, base if len(base) > 1 else float(base[0]))
