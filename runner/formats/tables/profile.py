from runner.formats.tables.results import type_name as type_name  # moved
