"""A command loads only what it uses."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FOR_MODELS = {
    *("openai", "httpx2", "tenacity", "genai_prices", "xllamacpp", "huggingface_hub"),
    *("runner.models.client", "runner.models.local", "runner.protocols.parser"),
    *("runner.engine.model_actor", "runner.engine.voting", "runner.engine.cross_check"),
    "runner.checks.agreement",
}
FOR_OTHER_WORK = {"pandas", "numpy", "openpyxl", "mcp", "dbos", "jinja2", "prompt_toolkit"}
FOR_RUNS = {"duckdb", "sqlglot", "structlog", "runner.engine.loop"}
FOR_ANY_COMMAND = {"pydantic", "yaml", "runner.steplog", "runner.goal"}
SPY = (
    "import atexit, sys; from runner.cli import main; "
    "atexit.register(lambda: open('modules.txt', 'w').write(' '.join(sys.modules))); main()"
)
RECIPE = """\
steps:
  - tool: query_tables
    args: {sql: "SELECT city, sum(n) AS total FROM sales GROUP BY city", save_as: out.csv}
"""


def loaded_by(*words):
    done = subprocess.run([sys.executable, "-c", SPY, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(Path("modules.txt").read_text().split())


def test_help_log_and_a_recipe_load_nothing_that_they_do_not_use():
    Path("sales.csv").write_text("city,n\nUlm,7\nBonn,40\n")
    Path("recipe.yaml").write_text(RECIPE)
    Path("goal.yaml").write_text("goal: Total it.\ninputs: [sales.csv]\nrecipe: recipe.yaml\n")
    unused = FOR_MODELS | FOR_OTHER_WORK
    recipe = loaded_by("run", "goal.yaml", "--no-model")
    assert "runner.engine.loop" in recipe
    assert recipe & unused == set()
    assert loaded_by("log") & (unused | FOR_RUNS) == set()
    assert loaded_by("--help") & (unused | FOR_RUNS | FOR_ANY_COMMAND) == set()
