"""Tables: CSV and TSV, Parquet, and pandas and Dask frames."""
