"""The public functions that turn raw files, frames and stores into a store or a `Dataset`."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_clf.api.like import columns_of
from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.errors import DataWarning
from stream_clf.location import Location, PathLike, StorageOptions, refuse_overwriting
from stream_clf.readers import registry, sources
from stream_clf.readers.options import ReadOptions
from stream_clf.store.copying import Target, store_dataset, store_reader, temporary_dataset
from stream_clf.store.read import as_one, open_store, stores_among


def convert(
    source: object,
    store: PathLike,
    *,
    like: object = None,
    append: bool = False,
    shuffle: bool = False,
    random_state: int = 0,
    compress: bool = False,
    storage_options: StorageOptions = None,
    **read_options: Any,
) -> Dataset:
    """Parse raw data into a store, in bounded memory.

    A store is a zarr folder of numeric rows. It keeps its *recipe*: the rules by which raw columns
    became features. A model fitted on it keeps the recipe too, and reads new data by it.

    Parameters
    ----------
    source : path or list of paths or DataFrame or Dataset
        Files, globs, folders, fsspec URLs, ``"-"`` for standard input, stores, or a frame: pandas,
        polars, Arrow, DuckDB, Dask, a list of dicts or an iterator of batches. Files may be
        compressed with gzip, bzip2, xz or zstd, or be zip or tar archives.
    store : str or path
        A folder or an fsspec URL. A store that is there is replaced once the new one is complete.
    like : Dataset or model or path, optional
        Earlier data, a fitted model, or the path of a store or a model file. The rows get exactly
        its columns, by its recipe, and need no labels.
    append : bool
        Add the rows to the store, if there is one. They are read by its recipe.
    shuffle : bool
        Write the new rows in random order.
    random_state : int
        The seed of `shuffle`. The order depends only on it and on the number of rows.
    compress : bool
        Compress with zstd, which suits images and remote stores. Reads are slower.
    storage_options : dict, optional
        For fsspec, such as credentials. They are not saved.
    **read_options
        The other parameters below, all optional. One that does not apply to the format, or that
        contradicts `like`, is an error.

    Returns
    -------
    Dataset
        All the rows of the store.

    Other Parameters
    ----------------
    format : str
        "svmlight", "vw", "idx", "npy", "csv", "tsv", "parquet", "arrow", "jsonl" or "fasttext". By
        default the extension tells it, or else the content.
    encoding : str
        The encoding of text files. By default UTF-8.
    label_map : dict
        New spellings of labels, such as ``{"0": "-1"}``. Only a table's recipe keeps it.
    divide : float
        Divide all values by this, such as 255 for pixels. It is kept in the recipe.
    chunk_rows : int
        The most rows in a chunk. By default chunks take about 8 MB.
    hash_bits : int
        Hash the names of features into `2**hash_bits` columns, instead of keeping a vocabulary.
    n_features : int
        The width of svmlight and Vowpal Wabbit rows. By default the largest index sets it.
    zero_based : bool
        Whether svmlight and Vowpal Wabbit indices count from 0. By default they do only if an index
        0 appears. With `n_features`, or a `like` from arrays, it is needed unless the files tell.
    multilabel : bool
        Whether rows have lists of labels. By default only if a row of svmlight has several, or a
        table's label column is typed as lists. False reads a one-hot `labels_file` as classes.
    label_separator : str
        The mark between the labels in a cell. By default a bar, a semicolon or a comma.
    skip_unlabelled : bool
        Leave out the rows that have no label, and count them in a warning.
    labels_file : path or list of paths
        The labels of IDX and .npy files, one file for each.
    label : str or int
        The column of a table that holds the labels, by its name or its position from 1.
    weight : str or int
        The column that holds the weight of each row.
    time : str or int
        The column of dates or numbers that says when each row happened. Splits then test on later
        rows. It is not a feature unless it is given a role too.
    group : str or int
        The column that says which rows belong together. Splits keep them together. It is not a
        feature unless it is given a role too.
    numeric : list of str or int
        Columns to read as numbers. The role of a column that no option names is inferred.
    categorical : list of str or int
        Columns to one-hot encode.
    text : list of str or int
        Columns to count words in.
    date : list of str or int
        Columns of dates or times. Each gives a trend, and its month, weekday and hour in UTC where
        they vary. Typed dates and ISO 8601 text are inferred.
    drop : list of str or int
        Columns to leave out.
    keep : list of str or int
        Columns to store as they are, for `write_predictions` to copy. A kept column is not a
        feature unless it is given a role too.
    cross : list of pairs of str or int, or "all"
        Add a category with a level for each pair of levels of two columns. "all" does so for every
        two categories. Here and above, a name may be a pattern such as ``"ROLE_*"``.
    missing : list of str
        What marks a missing value besides an empty cell. By default ``?``, ``NA``, ``NULL`` and
        their like.
    min_count : int
        Pool the levels that have fewer rows, and leave out the terms that occur fewer times. By
        default 5 for a category of over 50 levels, else 1.
    max_levels : int
        The most levels of a category, by default 1,000. The commonest stay.
    max_words : int
        The most terms of a text column, by default 1,000,000. The commonest stay.
    ngrams : int
        Count runs of up to this many words. By default 1.
    char_ngrams : pair of int or False
        The shortest and longest runs of characters to count within each word, in place of words. By
        default only scripts without spaces are cut so, into runs of 1 to 3. False cuts none.
    decimal : str
        The decimal mark of numbers that are text, "." or ",". By default the first rows show it.
    date_order : str
        Whether 03/04/2021 has the day first, "dmy", or the month, "mdy". By default the rows show
        it.
    delimiter : str
        The character between the cells of a CSV file. By default it is detected.
    quote : str
        The character that quotes a cell, or "" for none. By default it is detected.
    header : bool
        Whether a CSV file has a row of names. By default it is detected.
    skip_rows : int
        The number of lines above the table. By default titles are detected, and skipped with a
        warning.
    """
    target = Target(Location.of(store, storage_options), append, shuffle, random_state, compress)
    return _warned(read(source, target, like=like, storage_options=storage_options, **read_options))


def open_dataset(
    source: object,
    *,
    like: object = None,
    storage_options: StorageOptions = None,
    **read_options: Any,
) -> Dataset:
    """Open stores, or parse raw data once into a temporary store.

    Parameters
    ----------
    source : path or list of paths or DataFrame
        As for `convert`. The temporary store is made under TMPDIR, and is removed with the last
        reference to the dataset, or at exit. A frame that is small beside `memory` needs none.
    like : Dataset or model or path, optional
        As for `convert`: the rows get exactly its columns. A store with other columns is refused.
    storage_options : dict, optional
        For fsspec, such as credentials.
    **read_options
        How to read raw data, as for `convert`. Of these, a store takes only `label_map`.

    Returns
    -------
    Dataset
        The rows, which are read a chunk at a time when they are used.
    """
    return _warned(read(source, like=like, storage_options=storage_options, **read_options))


def write_dataset(
    path: PathLike,
    X: object,
    y: object = None,
    sample_weight: object = None,
    chunk_rows: int | None = None,
    append: bool = False,
    *,
    compress: bool = False,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Write arrays, or a `Dataset`, to a store.

    Parameters
    ----------
    path : str or path
        A folder or an fsspec URL. A store that is there is replaced once the new one is complete.
    X : Dataset or array-like of shape (n_rows, n_features)
        Any container that `fit` takes. It is read a chunk at a time.
    y : array-like, optional
        A label for each row, or an indicator matrix.
    sample_weight : array-like, optional
        A weight for each row.
    chunk_rows : int, optional
        The most rows in a chunk. By default chunks take about 8 MB. A `Dataset` keeps its own.
    append : bool
        Add the rows to the store, if there is one.
    compress : bool
        Compress with zstd, which suits images and remote stores. Reads are slower.
    storage_options : dict, optional
        For fsspec, such as credentials. They are not saved.

    Returns
    -------
    Dataset
        All the rows of the store.
    """
    target = Target(Location.of(path, storage_options), append, compress=compress)
    data = as_dataset(X, y, sample_weight, chunk_rows)
    return store_dataset(data, target, None if data is X else chunk_rows)


@dataclass(frozen=True)
class Read:
    """A dataset, with notes on what the reader inferred and warnings of what it changed."""

    data: Dataset
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read(
    source: object,
    target: Target | None = None,
    *,
    like: object = None,
    labelled: bool = True,
    outputs: Sequence[str | None] = (),
    storage_options: StorageOptions = None,
    **read_options: Any,
) -> Read:
    """`convert`, or without a target `open_dataset`, returning its messages instead of warning."""
    options = ReadOptions(**read_options)
    columns = None if like is None else columns_of(like, storage_options)
    check = functools.partial(refuse_overwriting, outputs)
    opening = sources.opened(source, options, storage_options, True, labelled, check)
    with opening as (files, options):
        if stores := [source] if isinstance(source, Dataset) else stores_among(files):
            data = as_one(stores, columns, options, to_write=target is not None)
            return Read(data if target is None else store_dataset(data, target, options.chunk_rows))
        reader_like = functools.partial(registry.reader_for, source, files, options, labelled)
        if target is not None:
            reader = store_reader(reader_like, target, columns)
            return Read(open_store(target.store), reader.notes, reader.warnings)
        reader = reader_like(columns)
        return Read(temporary_dataset(reader), reader.notes, reader.warnings)


def _warned(result: Read) -> Dataset:
    for message in result.warnings:
        warnings.warn(message, DataWarning, stacklevel=3)
    return result.data
