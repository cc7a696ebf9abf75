"""Tables of text cells, read as people and spreadsheets save them."""

from ctsieve.io.tables.reading import TableLike, is_data_frame, read_table
from ctsieve.io.tables.table import Table
from ctsieve.io.tables.writing import write_table

__all__ = ["Table", "TableLike", "is_data_frame", "read_table", "write_table"]
