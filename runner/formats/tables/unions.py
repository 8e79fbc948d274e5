from runner.formats.tables.catalog import Table as Table  # moved
