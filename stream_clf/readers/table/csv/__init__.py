"""CSV and TSV text as a table."""
