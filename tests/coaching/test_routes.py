import json
from pathlib import Path

import pytest

from runner import Workspace, resume
from runner.coaching.routes import kind_of
from tests.support.running import cli, last_told, play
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


def coached(replies, task, files, **keys):
    return play(replies, {"goal": task, "inputs": write(files)} | keys, coaching=True)


def saving(sql):
    return action("query_tables", sql=sql, save_as="out.csv")


@pytest.mark.parametrize(
    ("files", "task", "kind"),
    [
        ({"a.csv": "x", "b.txt": "y"}, "Change b.txt.", "notes"),
        ({"a.csv": SHEET}, "Remove the void rows of a.csv.", "tables"),
        ({"a.csv": SHEET}, "Make b.csv with id and mood (glad or cross).", "judgement"),
        ({"a.csv": SHEET}, "Label each id high or low, from 10 up, in b.csv.", "tables"),
        ({"a.csv": SHEET, "t.txt": "Dear {id}"}, "Write to each from t.txt.", "changes"),
        (MEMOS, "Move the memos into a folder for each year.", "changes"),
        (MEMOS, "Make b.csv with the columns file and author.", "tables"),
        (MEMOS, "Make b.csv with the columns file and words.", "folders"),
        (MEMOS, "Zähle die Wörter.", "folders"),
    ],
)
def test_the_kind_follows_from_the_inputs_and_the_task(tmp_path, files, task, kind):
    write(files)
    assert kind_of(Workspace(tmp_path), task) == kind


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
    keys = keys | {"goal": "Rename the memos.", "inputs": write(MEMOS)}
    _, server = play([DONE], keys, coaching=coaching)
    assert ("rename_files" in json.dumps(server.requests[0])) == is_offered


def test_a_bulk_move_resumes_and_is_kept_as_a_recipe():
    moving = action("move_files", files=["memos/*.txt"], into="memos/{year}")
    result, _ = coached([action("list_files")], "Move memos by year.", MEMOS, limits={"steps": 1})
    with ScriptedServer([moving, DONE]) as server:
        assert resume(result.log.parent, base_url=server.url, limits={"steps": 5}).ok
    assert cli("save", result.log.parent, "-o", "saved.yaml").returncode == 0
    write({"memos/2027-01-01 Memo.txt": "New"})
    ended = json.loads(cli("run", "saved.yaml", "--no-model", "--json").stdout)
    assert Path(ended["workspace"], "memos/2027/2027-01-01 Memo.txt").read_text() == "New"


@pytest.mark.parametrize(
    ("task", "wrong", "right", "told"),
    [
        ("with the columns id and state.", "id", "id, state", "no column state"),
        ("as month (like 2026-03).", "day AS month", "left(day, 7) AS month", "like 2026-03, but"),
        ("the ids of 2026.", "id", "id FROM a WHERE year(day) = 2026 --", "says 2026"),
        ("as a share of all.", "count(*)", "count(*) / 20 AS n", "Divide each part"),
        ("the void ids.", "id", "id FROM a WHERE state <> 'open' --", "says void"),
    ],
)
def test_a_result_against_the_goals_words_is_tried_again(task, wrong, right, told):
    replies = [saving(f"SELECT {wrong} FROM a"), DONE, saving(f"SELECT {right} FROM a"), DONE]
    result, server = coached(replies, f"Save to out.csv {task}", {"a.csv": SHEET})
    assert (result.status, result.steps) == ("finished", 4)
    assert told in last_told(server, 2)


def test_a_value_that_may_be_needless_is_brought_up_once():
    replies = [saving("SELECT id FROM a"), DONE] * 2
    result, _ = coached(replies, "Save our 2026 ids to out.csv.", {"a.csv": SHEET})
    assert (result.status, result.steps) == ("finished", 4)


def test_moves_unlike_the_goals_example_are_undone_and_never_pass():
    wrong = [action("move_files", files=["memos"], into="memos/{day}"), DONE]
    result, _ = coached(wrong * 4, "Move each memo to a folder such as memos/2026/03.", MEMOS)
    assert result.status == "failed"
    assert "like memos/2026/03" in result.reason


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


def test_an_example_path_with_a_space_is_not_held_against_a_move():
    moving = action("move_files", files=["memos"], into="memos/{year} {month_name}")
    result, _ = coached([moving, DONE], "Move memos to folders such as memos/2026 March.", MEMOS)
    assert result.status == "finished"
