from runner.toolbox.tool import as_diff as as_diff  # moved
