"""Users' tables, from files and from memory. Importing this package does not import pandas."""

from hwlwr.data.array_input import check_row_order, convert_queries, table_from_arrays
from hwlwr.data.read import read_labelled, read_table, stream_queries
from hwlwr.data.table import MAX_INPUTS, MAX_OUTPUTS, MAX_ROWS, Account, LabelledTable, Table
from hwlwr.data.write import write_csv

__all__ = [
    "MAX_INPUTS",
    "MAX_OUTPUTS",
    "MAX_ROWS",
    "Account",
    "LabelledTable",
    "Table",
    "check_row_order",
    "convert_queries",
    "read_labelled",
    "read_table",
    "stream_queries",
    "table_from_arrays",
    "write_csv",
]
