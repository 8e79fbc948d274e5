"""The terminal says what was done, what was proven and what was not."""

import html
import shutil
from pathlib import Path

import pytest

from runner import resume, run, save
from runner.steplog.reader import read_log
from runner.views.lines import Narrator
from runner.views.progress import Progress
from runner.views.report import report_page
from tests.support.history import command
from tests.support.running import model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, action
from tests.views import runs
from tests.views.runs import FINISH

PROSE = "It was a calm day, and the letters were all about the same thing. " * 8


@pytest.fixture
def live(capsys):
    """What a run's progress showed: its steps, and its ending."""

    def replay(result):
        capsys.readouterr()
        progress = Progress()
        for event in read_log(result.log.parent).events:
            progress.event(event)
        progress.ended(result)
        steps, _, ending = capsys.readouterr().err.rpartition("\n\n")
        return steps, ending

    return replay


@pytest.mark.slow
def test_verified_never_stands_alone_on_existence(capsys):
    write_goal(files={"sales.csv": runs.SALES}, checks=[{"file": "totals.csv"}])
    with ScriptedServer([runs.query(), FINISH]) as server:
        shown = command(capsys, "run", "goal.yaml", *model_flags(server))[2]
    (headline,) = [line for line in shown.splitlines() if line.startswith(" verified")]
    assert headline.endswith("the content was not checked")
    assert "proven  totals.csv exists. Its content was not checked." in shown


@pytest.mark.slow
def test_a_query_is_shown_as_code_and_its_table_as_a_table(live):
    steps, ending = live(runs.totals(checks=[{"table": "totals.csv", "rows": 4}]))
    assert 'query_tables(save_as="totals.csv")\n' in steps
    assert '\n           from "sales.csv"\n' in steps
    for part in (steps, ending):
        assert "created  totals.csv, 4 rows" in part and "(1 more row)" in part
        assert "region  total\n             North    12.0" in part
    assert "the content was not checked" not in ending


@pytest.mark.slow
def test_a_table_that_changed_again_is_not_shown_as_it_was(live):
    rewrite = action("write_file", path="totals.csv", content="a\n1\n")
    ending = live(runs.totals([runs.query(), rewrite, FINISH]))[1]
    assert "created  totals.csv" in ending and "North" not in ending


@pytest.mark.slow
def test_moves_are_moves_and_a_long_list_names_the_command_that_gives_all(live, capsys):
    result = runs.tidied(30)
    ending = live(result)[1]
    for part in ("moved  inbox/00.txt -> done/00.txt", "changed  notes.txt", "deleted  old.txt"):
        assert part in ending
    assert f"and 22 more, which `runner log {result.run_id}` lists" in ending
    assert "No check looks at notes.txt." in ending
    assert "inbox/29.txt -> done/29.txt" in command(capsys, "log")[1]


@pytest.mark.slow
def test_asks_are_one_line_until_the_step_is_asked_for(live, capsys):
    steps, ending = live(runs.asked())
    assert "asks  3 questions to the model (yes: 3)" in steps and "Is 3 odd" not in steps
    assert "nothing was checked" in ending and "The goal has no checks" in ending
    assert "ask  Is 3 odd?" in command(capsys, "log", "--step", 1)[1]


def test_the_whole_reason_of_a_failure_is_for_the_goals_owner_alone(live):
    keys = {"checks": [{"file": "a.txt", "equals": "swordfish"}], "limits": {"rejections": 0}}
    result = play([FINISH], keys | {"files": {"a.txt": "tuna"}})[0]
    assert all("swordfish" in part for part in live(result))
    narrator, events = Narrator("brief"), read_log(result.log.parent).events
    assert "swordfish" not in str([line for event in events for line in narrator.lines(event)])


def test_checks_that_passed_from_the_start_are_called_out(live):
    result = play([FINISH], {"files": {"a": "x"}, "checks": [{"file": "a", "equals": "x"}]})[0]
    ending = live(result)[1]
    assert "before any work was done" in ending.splitlines()[0]
    assert "already passed before the first step" in ending and "(unchanged)" in ending


def test_a_judge_is_called_an_opinion(live):
    write = action("write_file", path="a.txt", content="Dear Sir")
    result = play([write, FINISH, "yes"], {"checks": [{"file": "a.txt", "judge": "Polite."}]})[0]
    ending = live(result)[1]
    assert "only a model's opinion" in ending and "opinion  a.txt" in ending


def test_giving_up_shows_the_reason_and_that_nothing_was_proven(live):
    steps, ending = live(runs.totals([action("give_up", reason="There is no such column.")]))
    assert "why  There is no such column." in ending and "nothing was proven" in ending
    assert "Try once more" not in steps


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factors", "words"),
    [
        ((1, 1), "2 of 2 solutions agree."),
        ((1, 2, 1), "2 of 3 solutions agree."),
        ((2, 1, 1), "2 of 3 solutions agree against the first"),
    ],
)
def test_agreement_is_told_with_any_dissent(live, factors, words):
    ending = live(runs.cross_checked(*factors))[1]
    assert words in ending and ("differ" in ending) == (len(factors) == 3)
    assert "24.0\n" not in ending


def test_a_dispute_shows_each_result_with_its_program_and_the_rows_that_differ(live):
    result = runs.cross_checked(1, 2, 3)
    ending = "\n\n".join(live(result))
    for number, files in ((1, result.workspace), (3, result.log.parent / "solutions/3/files")):
        shown = ending.split(f"Solution {number}: 1 of 3 votes")[1].split("\n\n")[0]
        assert f"the sum of amount * {number}" in shown and f"sum(amount) * {number}" in shown
        assert str(files) in shown and (files / "totals.csv").exists()
    assert "in 1: North" in shown and "in 3: North" in shown and "runner accept N" in ending


def test_a_cross_check_that_was_not_made_says_why(live):
    result = play([action("finish", answer=PROSE)], {"cross_check": True})[0]
    assert "No second solution was made. The result holds no table" in live(result)[1]


@pytest.mark.slow
def test_a_recipe_is_told_as_one_and_so_is_its_failure(live):
    Path("sales.csv").write_text(runs.SALES)
    save(runs.totals(files={}, inputs=["sales.csv"]), "chore.yaml")
    steps, ending = live(played := run("chore.yaml", no_model=True))
    assert "none: running the recipe" in steps and "Made by the recipe, with no model" in ending
    assert "A stored step; no model was called" in report_page(played.log.parent)
    Path("sales.csv").write_text(runs.SALES.replace("amount", "price"))
    with ScriptedServer([runs.query(runs.TOTALS.replace("amount", "price")), FINISH]) as server:
        steps, ending = live(run("chore.yaml", model="scripted", base_url=server.url))
    assert "recipe  The recipe failed" in steps and "so the model did the work" in ending


@pytest.mark.slow
def test_a_doubt_a_question_and_its_answer_are_told_alike_on_the_terminal_and_the_page(
    live, capsys
):
    waiting = runs.doubted()
    with ScriptedServer([FINISH]) as server:
        result = resume(waiting, answer="2", model="another", base_url=server.url)
    steps, ending = live(result)
    page = html.unescape(report_page(result.log.parent))
    for shown in (steps, page):
        assert "Stopped at a doubt" in shown and "'n/k' is no number" in shown
        assert "Asked how to read a table" in shown and "  2) 01/09/2026 is 9 January" in shown
    for shown in (ending, page):
        assert "pay.csv: read as you chose: 01/09/2026 is 9 January" in shown
    assert "to_number" not in steps + ending and "to_number" in page
    assert 'pay.csv: {"dates": "mdy"}' in command(capsys, "log")[1]


@pytest.mark.slow
def test_the_ending_and_the_page_name_changed_cells_and_withheld_files(live):
    result = runs.edited_workbook()
    ending = live(result)[1]
    assert "changed  mine/rich.xlsx\n             Orders!B2: 2 -> 10\n" in ending
    outcome = html.unescape(report_page(result.log.parent)).partition('id="prompts"')[0]
    assert "Orders!B2: 2 -> 10" in outcome
    assert all('as credentials: "mine/.env"' in shown for shown in (ending, outcome))
    shutil.rmtree(result.log.parent / "snapshots")
    assert "changed  mine/rich.xlsx\n    files" in live(result)[1]
