"""Tables: CSV and TSV, Parquet, Arrow, JSON Lines, fastText lines and frames."""
