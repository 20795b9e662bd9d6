"""Features and targets from CSV, TSV, Parquet and NumPy files, with nothing dropped in silence."""

from jaxridge.tables.layout import TextOptions
from jaxridge.tables.selection import Dataset, read_dataset, read_new_rows

__all__ = ["Dataset", "TextOptions", "read_dataset", "read_new_rows"]
