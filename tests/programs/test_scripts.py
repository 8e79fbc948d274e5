"""`run_python`: its helpers, its effects, and its questions to the model."""

import json

import pytest

from runner import Goal, resume, run
from tests.support.running import cli, events, last_told, play
from tests.support.scripted import ScriptedServer, Status, action

FINISH = action("finish", answer="Done.")
PHOTOS = {"files": {f"photos/{n}.jpg": f"photo {n}" for n in range(4)}}


def script(code):
    return f"```python\n{code}\n```"


def told(code, keys=PHOTOS):
    result, server = play([script(code), FINISH], keys)
    return result, last_told(server)


def test_a_script_that_fails_leaves_the_workspace_as_it_was():
    result, said = told("os.remove('photos/0.jpg')\nopen('new.txt', 'w').write('x')\nint('x')")
    assert "line 3: int('x')\nValueError" in said
    assert "Traceback" not in said
    assert not result.changes
    assert (result.workspace / "photos/0.jpg").exists()


def test_moves_are_told_as_moves_and_their_folder_is_made():
    result, said = told("for p in find_files('photos', '*.JPG'):\n    p.rename(f'old/{p.name}')")
    assert "Moved 4 files: photos/0.jpg -> old/0.jpg" in said
    assert result.changes.moved[3] == ["photos/3.jpg", "old/3.jpg"]


@pytest.mark.parametrize("move", ["os.rename", "shutil.move"])
def test_moving_many_files_to_one_name_is_stopped(move):
    result, said = told(f"for p in find_files('photos'):\n    {move}(p, 'photos/same.jpg')")
    assert "would overwrite photos/same.jpg" in said
    assert not result.changes


@pytest.mark.parametrize(
    ("work", "fate"), [("os.remove(p)", "left untouched"), ("open(p).read()", "not read")]
)
def test_like_files_in_a_subfolder_are_pointed_out(work, fate):
    keys = {"files": PHOTOS["files"] | {"photos/trip/9.jpg": "far"}}
    _, said = told(f"for p in glob.glob('photos/*.jpg'):\n    {work}", keys)
    assert f"were {fate} (1): photos/trip/9.jpg" in said


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["read_table", "pd.read_csv"])
def test_a_sheet_is_read_as_people_save_it_and_written_with_no_live_formula(reader):
    keys = {"files": {"in.csv": "code;price;note\n007;1.250,50;=1+1\n008;2,25;ok\n"}}
    result, said = told(f"{reader}('in.csv').to_csv('out.csv', index=False)", keys)
    assert (result.workspace / "out.csv").read_text().splitlines()[1] == "007,1250.5,'=1+1"
    assert "not to run as formulas" in said


def test_a_copy_or_an_edit_keeps_the_users_own_formulas():
    keys = {"files": {"in.csv": "name,sum\n@ann,=SUM(A1:A2)\n"}}
    code = "shutil.copy('in.csv', 'b/c.csv')\nt = read_text('in.csv')\n"
    code += "open('in.csv', 'w').write(t + t.splitlines(True)[1] + 'bob,=1+1\\n')"
    result, said = told(code, keys)
    assert (result.workspace / "b/c.csv").read_text() == keys["files"]["in.csv"]
    added = "@ann,=SUM(A1:A2)\nbob,'=1+1\n"
    assert (result.workspace / "in.csv").read_text() == keys["files"]["in.csv"] + added
    assert "overwritten" not in said


def test_a_table_that_is_never_closed_is_finished_like_any_other():
    code = "rows = csv.writer(open('new.csv', 'w'))\nrows.writerows([['a', 'b'], ['é', '=1+1']])\n"
    code += "text = open('old.csv').read()\nf = open('old.csv', 'w')\nf.write(text + 'y,2\\n')"
    result, _ = told(code, {"files": {"old.csv": "a,b\r\nx,1\r\n"}})
    assert (result.workspace / "new.csv").read_bytes().decode() == "\ufeffa,b\r\né,'=1+1\r\n"
    assert (result.workspace / "old.csv").read_bytes() == b"a,b\r\nx,1\r\ny,2\r\n"


def test_a_script_gets_no_key(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-very-secret")
    _, said = told("print('KEY' in str(os.environ))")
    assert "False" in said


def judging(code, answer):
    """Plays the script, then finishes; a question in a fresh context goes to `answer`."""

    def reply(body):
        if body["messages"][0]["content"].startswith("Answer the question."):
            return answer(body["messages"][1]["content"])
        return FINISH if len(body["messages"]) > 2 else script(code)

    return reply


@pytest.mark.parametrize(
    ("arguments", "reply", "shown"),
    [
        ("choices=['Bird', 'Fish']", "fish.", "'Fish'"),
        ("choices=[1, 2]", '"2"', "2"),
        ("returns=int", '{"answer": 7}', "7"),
        ("returns=float", "<think>Hm.</think>12.50", "12.5"),
        ("returns=bool", "No", "False"),
        ("returns=date", "2026-03-04", "datetime.date(2026, 3, 4)"),
        ("returns=int", "7.5", "is not of the form asked for"),
        ("choices=['a', 'b']", "a or b", "is not of the form asked for"),
    ],
)
def test_an_answer_is_held_to_its_type(arguments, reply, shown):
    _, server = play(judging(f"print(repr(ask('Which?', {arguments})))", lambda _: reply))
    assert shown in last_told(server)


@pytest.mark.slow
def test_questions_are_answered_in_order_logged_and_counted_as_tokens_not_steps():
    code = "print(ask_each([str(n % 9) for n in range(12)], returns=int))"
    result, server = play(judging(code, lambda question: question))
    assert str([n % 9 for n in range(12)]) in last_told(server)
    assert len(events(result.log, "ask")) == 9
    assert (result.steps, result.usage.total_tokens) == (2, 110 * 11)
    assert cli("replay", result.log).returncode == 0


def test_too_many_questions_end_the_run_before_any_is_asked():
    result, _ = play(judging("ask_each(['a', 'b', 'c'])", str), limits={"asks": 2})
    assert (result.status, events(result.log, "ask")) == ("limit", [])
    assert "--limit asks=N" in result.reason


def test_a_resume_asks_only_what_is_still_unanswered():
    code = "Path('out.txt').write_text(''.join(ask(q) for q in 'abc'))"
    refusing = judging(code, lambda question: Status(401) if question == "c" else question)
    with ScriptedServer(refusing) as server:
        first = run(Goal(goal="Work."), model="scripted", base_url=server.url)
        assert first.status == "model_error"
        server.replies, before = judging(code, str), len(server.requests)
        result = resume(first)
    assert (result.workspace / "out.txt").read_text() == "abc"
    assert json.dumps(server.requests[before:]).count("Answer the question.") == 1


def test_a_rewritten_file_keeps_its_encoding_and_line_ends(tmp_path):
    (tmp_path / "a.txt").write_bytes("Zoë\r\nold\r\n".encode("utf-16"))
    code = "write_file('a.txt', read_text('a.txt').replace('old', 'new'))"
    result, said = told(code, {"inputs": ["a.txt"]})
    assert (result.workspace / "a.txt").read_bytes() == "Zoë\r\nnew\r\n".encode("utf-16"), said


def test_a_script_cannot_put_a_default_in_place_of_an_answer_that_failed():
    code = "try:\n    n = ask('How many?', returns=int)\nexcept BaseException:\n    n = 0\n"
    result, server = play(judging(code + "write_file('n.txt', str(n))", lambda _: "Lots."))
    assert ("ask failed" in last_told(server), bool(result.changes)) == (True, False)
