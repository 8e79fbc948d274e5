import json
from pathlib import Path

import pytest

from runner import Goal, Workspace, resume, run
from runner.coaching.chores import chore_of
from tests.support.running import cli, last_told
from tests.support.scripted import ScriptedServer, action

SHEET = "id,day,note,state\n" + "".join(
    f"{n},202{5 + n % 2}-03-01,It came far too late,{'open' if n % 3 else 'void'}\n"
    for n in range(20)
)
MEMOS = {f"memos/2026-03-{n:02} Memo.txt": f"Author: Ann\nDay {n}\n" for n in range(1, 21)}
DONE = action("finish", answer="Done.")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return sorted({name.split("/")[0] for name in files})


def coached(replies, task, files, sorts="", coaching=True, **keys):
    goal = Goal(goal=task, inputs=write(files), coaching=coaching, **keys)
    with ScriptedServer(replies, sorts=sorts) as server:
        return run(goal, model="scripted", base_url=server.url), server


def saving(sql):
    return action("query_tables", sql=sql, save_as="out.csv")


@pytest.mark.parametrize(
    ("files", "task", "said", "chore"),
    [
        ({"a.csv": "x", "b.txt": "y"}, "Change b.txt.", "update", ("notes", "files")),
        ({"a.csv": "n\n1\n2\n"}, "Summe?", "Answer.", ("tables", "answer")),
        ({"a.csv": SHEET}, "Remove the void rows.", "delete", ("edits", "files")),
        ({"a.csv": SHEET}, "Remove the void rows, as b.csv.", "update", ("tables", "files")),
        ({"a.csv": SHEET}, "Make b.csv with id and mood.", "classify", ("judgement", "files")),
        ({"a.csv": "id\n" + "123\n" * 99}, "High, in b.csv.", "classify", ("tables", "files")),
        ({"a.csv": SHEET}, "One file for each state.", "split", ("parts", "files")),
        ({"a.csv": SHEET, "t.txt": "Dear {id}"}, "Write from t.txt.", "", ("changes", "files")),
        (MEMOS, "Ein Ordner pro Jahr.", "move", ("changes", "files")),
        (MEMOS, "Zähle die Wörter.", "calculate", ("folders", "answer")),
        (MEMOS, "Zähle die Wörter.", "I would", ("folders", "")),
    ],
)
def test_the_kind_follows_from_the_inputs_and_the_models_word(tmp_path, files, task, said, chore):
    write(files)
    assert chore_of(Workspace(tmp_path), task, said) == chore


@pytest.mark.parametrize(
    ("keys", "coaching", "is_offered"),
    [
        ({}, True, True),
        ({}, False, False),
        ({"approve": ["write_file"]}, True, False),
        ({"tools": ["read_files"]}, True, False),
    ],
)
def test_bulk_tools_join_only_the_unguarded_defaults_of_a_small_model(keys, coaching, is_offered):
    _, server = coached([DONE], "Rename the memos.", MEMOS, "move", coaching, **keys)
    assert ("rename_files" in json.dumps(server.requests[0])) == is_offered


def test_a_bulk_move_resumes_and_is_kept_as_a_recipe():
    moving = action("move_files", files=["memos/*.txt"], into="memos/{year}")
    result, _ = coached([action("list_files")], "By year.", MEMOS, "move", limits={"steps": 1})
    with ScriptedServer([moving, DONE]) as server:
        assert resume(result.log.parent, base_url=server.url, limits={"steps": 5}).ok
    assert cli("save", result.log.parent, "-o", "saved.yaml").returncode == 0
    write({"memos/2027-01-01 Memo.txt": "New"})
    ended = json.loads(cli("run", "saved.yaml", "--no-model", "--json").stdout)
    assert Path(ended["workspace"], "memos/2027/2027-01-01 Memo.txt").read_text() == "New"


def test_a_restart_asks_for_the_other_language():
    broken = [saving("SELECT nope FROM a"), saving("SELECT nix FROM a")]
    _, server = coached([*broken, saving("FROM a"), DONE], "Copy to out.csv.", {"a.csv": SHEET})
    assert last_told(server, 0).endswith("```sql save_as=out.csv block.")
    assert last_told(server, 2).endswith("```python block.")
    assert "```sql" not in last_told(server, 2)


def test_a_reply_that_loops_is_not_shown_again_and_the_next_is_sampled():
    loop = {"content": "```sql\n" + "SELECT * FROM (\n" * 50, "finish_reason": "length"}
    _, server = coached([loop, saving("FROM a"), DONE], "Copy to out.csv.", {"a.csv": SHEET})
    first, second = server.requests[:2]
    assert second["messages"] == first["messages"]
    assert second["temperature"] > 0
    assert second["max_tokens"] == first["max_tokens"]


def test_a_small_model_is_held_to_a_schema_only_after_a_reply_that_is_no_choice():
    script = action("run_python", code="print(ask('Which?', choices=['tea', 'bun']))")
    _, server = coached([script, "Hard to say", '"bun"', DONE], "Choose.", {"a.csv": SHEET})
    assert ["response_format" in request for request in server.requests[1:3]] == [False, True]
    assert last_told(server).endswith("bun")


def test_a_reply_that_was_stopped_at_its_closing_fence_is_run():
    stopped = "All of it.\n```sql save_as=out.csv\nFROM a"
    result, server = coached([stopped, DONE], "Copy to out.csv.", {"a.csv": SHEET})
    assert "\n```\n" in server.requests[0]["stop"]
    assert (result.retries, result.changes.created) == (0, ["out.csv"])


def test_an_input_in_a_subfolder_is_not_taken_for_a_missing_output():
    result, _ = coached([DONE], "How many rows are in a.csv?", {"data/a.csv": SHEET})
    assert result.status == "finished"
