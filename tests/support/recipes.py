"""A small sales chore, for the tests of `do`, `save` and recipes."""

from pathlib import Path

import yaml

from tests.support.running import play, write_goal
from tests.support.scripted import action

SALES = "region,item,amount\nNorth,tea,12.50\nSouth,cake,8.00\nNorth,coffee,4.25\nEast,tea,6.10\n"
MAY = "region,item,amount\nWest,tea,1.5\nWest,bun,2\nNorth,tea,7\n"
TASK = "Total the amounts in sales.csv by region, into totals.csv."
SQL = "SELECT region, sum(amount) AS total FROM sales GROUP BY region ORDER BY region"
DONE = action("finish", answer="Done.")


def query(sql=SQL, save_as="totals.csv"):
    return action("query_tables", sql=sql, **{"save_as": save_as} if save_as else {})


def script(code):
    return action("run_python", code=code)


def solved(*replies, answer="Done.", **keys):
    """A run that succeeded, by these replies and then `finish`."""
    keys = {"goal": TASK, "inputs": ["sales.csv"]} | keys
    result, _ = play([*replies, action("finish", answer=answer)], keys)
    assert result.ok, result.reason
    return result


def totals(result, name="totals.csv"):
    lines = (result.workspace / name).read_text().splitlines()[1:]
    return {key: float(value) for key, value in (line.split(",") for line in lines)}


def goal_with_recipe(steps=None, **keys):
    """A goal and a recipe, as a person might write them."""
    step = {"tool": "query_tables", "args": {"sql": SQL, "save_as": "totals.csv"}}
    recipe = {
        "inputs": [{"path": "${{ sheet }}", "columns": {"item": "text", "amount": "number"}}],
        "steps": steps or [step | {"tables": {"sales.csv": "${{ sheet }}"}}],
    }
    Path("goal.recipe.yaml").write_text(yaml.safe_dump(recipe))
    usual = {
        "goal": "Total ${{ sheet }} by region, into totals.csv.",
        "params": {"sheet": "sales.csv"},
        "inputs": ["${{ sheet }}"],
        "recipe": "goal.recipe.yaml",
        "checks": [{"table": "totals.csv", "columns": ["region", "total"]}],
    }
    return write_goal(**usual | keys)
