"""The one reader and writer of tables, and the SQL over them.

DuckDB, pandas and the workbook libraries are imported only when they are used.
"""

from runner.formats.tables.engine import Tables
from runner.formats.tables.names import has_rows, is_log, is_table, plain, short_names
from runner.formats.tables.records import NULL, JsonText, Record, as_json
from runner.formats.tables.results import Column, Rows, TableInfo
from runner.formats.tables.spelling import as_text
from runner.formats.tables.text import TextRows

__all__ = [
    "NULL",
    "Column",
    "JsonText",
    "Record",
    "Rows",
    "TableInfo",
    "Tables",
    "TextRows",
    "as_json",
    "as_text",
    "has_rows",
    "is_log",
    "is_table",
    "plain",
    "short_names",
]
