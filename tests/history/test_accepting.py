"""A dispute is a question, and `runner accept` answers it."""

import json
from pathlib import Path

import pytest

from runner import SetupError, accept, apply, follow_up, resume, save
from runner.cli import main
from runner.recipes.finished_run import read_finished
from tests.support.running import play
from tests.support.scripted import ScriptedServer, action

SALES = "region,amount\nN,1.25\nS,2.50\nN,4.00\n"
FINISH = action("finish", answer="Done.")
GIVE_UP = action("give_up", reason="No totals.")


def sql(total, name="t.csv"):
    query = f"SELECT region, {total} AS total FROM s GROUP BY 1 ORDER BY 1"
    return [action("query_tables", sql=query, save_as=name), FINISH]


def writes(*files):
    """A solution that needs no program, and so no process."""
    return [*(action("write_file", path=path, content=text) for path, text in files), FINISH]


def typed(third=None, **keywords):
    first, second = ("a.csv", "k\nant\n"), ("b.csv", "k\nbee\n")
    replies = [*writes(first), *writes(second), *(third or writes(("a.csv", "k\ncat\n")))]
    return play(replies, {"cross_check": True, "tools": ["write_file"]}, **keywords)[0]


def files_of(result):
    return {path.name: path.read_text() for path in result.workspace.iterdir()}


def command(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(words)
    return stop.value.code, *capsys.readouterr()


@pytest.mark.slow
def test_an_accepted_solution_is_applied_saved_and_continued(capsys):
    Path("s.csv").write_text(SALES)
    replies = [*sql("max(amount)"), *sql("sum(amount)"), *sql("count(*)")]
    keys = {"inputs": ["s.csv"], "cross_check": True, "tools": ["query_tables"]}
    disputed = play(replies, keys)[0]
    shown = " ".join(command(capsys, "log")[1].split())
    assert "Read s; group by region; give region, the sum of amount as total;" in shown
    assert "runner accept N" in shown

    result = accept(disputed, 2)
    assert (result.status, result.evidence) == ("finished", "accepted")
    apply(result)
    assert "N,5.25" in Path("t.csv").read_text()
    assert ["sum(amount)" in made.code for made in read_finished(result.log.parent).calls] == [True]

    top = action("query_tables", sql="SELECT max(total) AS top FROM t", save_as="top.csv")
    with ScriptedServer([top, FINISH]) as server:
        later = follow_up(result, "Now the top.", base_url=server.url, cross_check=False)
    recipe = save(later, "both.yaml").recipe.read_text()
    assert "sum(amount)" in recipe and "max(total)" in recipe and "max(amount)" not in recipe


def followed_up(replies, request):
    Path("s.csv").write_text(SALES)
    first = play(sql("sum(amount)"), {"inputs": ["s.csv"], "tools": ["query_tables"]})[0]
    with ScriptedServer(replies) as server:
        return follow_up(first, request, base_url=server.url, cross_check=True), server


def top(function):
    query = f"SELECT {function}(total) AS top FROM t"
    return [action("query_tables", sql=query, save_as="top.csv"), FINISH]


@pytest.mark.slow
@pytest.mark.parametrize(("third", "status"), [("max", "finished"), ("sum", "disputed")])
def test_other_solutions_of_a_further_request_build_on_the_earlier_ones(third, status):
    result, server = followed_up([*top("min"), *top("max"), *top(third)], "Now the top.")
    assert result.status == status and "t.csv" in server.requests[2]["messages"][-1]["content"]
    result = result if result.ok else accept(result, 2)
    assert files_of(result)["top.csv"].split() == ["top", "5.25"]
    assert "N,5.25" in files_of(result)["t.csv"]
    recipe = save(result, "both.yaml").recipe.read_text()
    assert "sum(amount)" in recipe and "max(total)" in recipe and "min(total)" not in recipe


@pytest.mark.slow
def test_solutions_that_only_repeat_the_earlier_request_outvote_nothing():
    result, _ = followed_up([*top("max"), *sql("sum(amount)") * 2], "Now the top.")
    assert result.status == "disputed" and "top.csv" in files_of(result)


@pytest.mark.slow
def test_the_answer_to_a_further_question_is_compared_though_files_were_made_before():
    def answer(function, figure):
        query = f"SELECT {function}(total) FROM t"
        return [action("query_tables", sql=query), action("finish", answer=figure)]

    replies = [*answer("min", "2.5"), *answer("max", "5.25"), *answer("sum", "7.75")]
    assert followed_up(replies, "What is the top?")[0].status == "disputed"


def test_the_command_takes_a_solution_and_delivers_it(capsys):
    disputed = typed(out="out")
    assert disputed.status == "disputed" and not Path("out").exists()
    code, printed, _ = command(capsys, "accept", "2", "--json")
    assert (code, json.loads(printed)["evidence"]) == (0, "accepted")
    assert [path.name for path in Path("out").iterdir()] == ["b.csv"]
    assert resume(disputed).evidence == "accepted"
    assert command(capsys, "replay")[0] == command(capsys, "report")[0] == 0


def test_a_choice_can_be_changed():
    disputed = typed()
    assert files_of(accept(disputed, 3)) == {"a.csv": "k\ncat\n"}
    assert files_of(accept(disputed, 2)) == {"b.csv": "k\nbee\n"}
    assert files_of(accept(disputed, 1)) == {"a.csv": "k\nant\n"}


def test_what_the_user_has_changed_since_is_never_lost():
    Path("mine").mkdir()
    disputed = typed(workspace="mine")
    Path("mine/notes.txt").write_text("mine")
    Path("mine/a.csv").write_text("edited")
    with pytest.raises(SetupError, match=r"a\.csv\. Move that away"):
        accept(disputed, 2)
    assert files_of(disputed) == {"a.csv": "edited", "notes.txt": "mine"}
    Path("mine/a.csv").rename("mine/kept.csv")
    assert set(files_of(accept(disputed, 2))) == {"b.csv", "kept.csv", "notes.txt"}


@pytest.mark.parametrize(("number", "words"), [(3, "ended as gave_up"), (0, "has no solution 0")])
def test_only_a_solution_that_passed_can_be_accepted(number, words):
    with pytest.raises(SetupError, match=f"{words}.*You can accept: 1, 2"):
        accept(typed([GIVE_UP]), number)


def test_a_run_with_no_question_has_nothing_to_accept():
    with pytest.raises(SetupError, match="succeeded"):
        accept(play([FINISH])[0], 1)
    with pytest.raises(SetupError, match="ended as gave_up"):
        accept(play([GIVE_UP])[0], 1)


def test_a_result_is_not_lost_when_the_budget_leaves_no_room_for_a_second(capsys):
    held = typed(limits={"tokens": 200})
    assert held.status == "limit" and "runner accept 1" in command(capsys, "log")[1]
    result = accept(held, 1)
    assert (result.ok, result.answer, files_of(result)) == (True, "Done.", {"a.csv": "k\nant\n"})
