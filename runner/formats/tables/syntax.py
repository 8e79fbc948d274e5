from runner.formats.tables.sql.syntax import called as called  # moved
