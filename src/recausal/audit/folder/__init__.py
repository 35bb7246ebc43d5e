"""`fit` on a folder of Parquet files that no process holds whole."""
