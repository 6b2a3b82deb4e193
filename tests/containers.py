"""The same rows in every container that the package takes."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from hypothesis import strategies as st

import stream_clf as sc


def chunk_sizes(n_rows, most_cuts=6):
    """A strategy for the sizes of consecutive chunks. Some may be empty."""
    cuts = st.lists(st.integers(0, n_rows), max_size=most_cuts).map(sorted)
    return cuts.map(lambda points: tuple(np.diff([0, *points, n_rows]).tolist()))


def _memmap(X, sizes, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _csr_group(X, sizes, folder):
    matrix = sp.csr_array(X)
    attributes = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": X.shape}
    group = zarr.create_group(folder / "csr.zarr", attributes=attributes, overwrite=True)
    for name in ("data", "indices", "indptr"):
        group.create_array(name, data=getattr(matrix, name), chunks=(257,))
    return group


def _dask(X, sizes, folder):
    return da.from_array(X, chunks=(sizes, 3))


def _dask_sparse(X, sizes, folder):
    blocks = da.from_array(X, chunks=(sizes, -1))
    return blocks.map_blocks(sp.csr_array, meta=sp.csr_array((0, 0), dtype=X.dtype))


def _dask_unknown_sizes(X, sizes, folder):
    return _dask(X, sizes, folder)[da.ones(len(X), chunks=(sizes,), dtype=bool)]


def _zarr(X, sizes, folder):
    return zarr.create_array(folder / "X.zarr", data=X, chunks=(max(sizes), 3), overwrite=True)


CONTAINERS = {
    "numpy": lambda X, sizes, folder: X,
    "fortran": lambda X, sizes, folder: np.asfortranarray(X),
    "csr": lambda X, sizes, folder: sp.csr_matrix(X),
    "coo": lambda X, sizes, folder: sp.coo_array(X),
    "pandas": lambda X, sizes, folder: pd.DataFrame(X),
    "dask frame": lambda X, sizes, folder: dd.from_pandas(pd.DataFrame(X), len(sizes)),
    "memmap": _memmap,
    "zarr": _zarr,
    "csr group": _csr_group,
    "dask": _dask,
    "dask sparse": _dask_sparse,
    "dask unknown sizes": _dask_unknown_sizes,
}
STORES = {"dense store": np.asarray, "sparse store": sp.csr_array}
KINDS = [*CONTAINERS, *STORES]


def fit_arguments(kind, X, y, sample_weight, sizes, folder):
    """The arguments of `fit` with dense X in the container `kind`, cut into chunks of `sizes`."""
    if kind in STORES:
        rows = STORES[kind](X)
        return (sc.write_dataset(folder / "store.zarr", rows, y, sample_weight, max(sizes)),)
    if kind.startswith("dask"):  # y is cut elsewhere than X
        y = da.from_array(y, chunks=len(y) // 3 + 1)
    return CONTAINERS[kind](X, sizes, folder), y, sample_weight
