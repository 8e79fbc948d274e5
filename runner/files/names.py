from runner.files.paths import spelt_out as spelt_out  # moved
