"""Parquet files, as item files and as results files. Importing anything here needs pyarrow."""
