"""Tables: CSV and TSV, Parquet, and pandas and Dask frames."""

from stream_clf.readers.table.passes import ingest

__all__ = ["ingest"]
