from runner.goal.check import search as search  # moved
