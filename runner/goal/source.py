from runner.goal.model import STDIN as STDIN  # moved
from runner.goal.model import GoalTemplate

Draft = GoalTemplate  # moved
