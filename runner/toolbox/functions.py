from runner.toolbox.loading import from_function as from_function  # moved
