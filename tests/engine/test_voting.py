import json
from pathlib import Path

import pytest

from runner import Goal, resume, run
from runner.views.report import report_page
from tests.support.history import command
from tests.support.running import events, say
from tests.support.scripted import ScriptedServer, Status, action

pytestmark = pytest.mark.slow

SALES = "city,amount\n" + "".join(f"{'Ulm' if n % 2 else 'Bonn'},{n}\n" for n in range(1, 61))
TOTALS = "SELECT city, sum(amount) AS total FROM sales GROUP BY city"
SCRIPT = (
    "df = read_table('sales.csv').groupby('city', as_index=False).agg(n=('amount', 'sum'))\n"
    "write_table(df, 'out.csv')"
)


def sql(text):
    return f"```sql\n{text}\n```"


def vote(replies, task="Totals, as out.csv", sorts="extract", sheet=SALES, **keys):
    Path("sales.csv").write_text(sheet)
    goal = Goal(goal=task, inputs=["sales.csv"], coaching=True, cross_check="auto", **keys)
    with ScriptedServer(replies, sorts=sorts) as server:
        return run(goal, model="scripted", base_url=server.url), server


def rows(result):
    return sorted((result.workspace / "out.csv").read_text().split()[1:])


def test_the_report_counts_the_samples_as_time_in_the_model():
    result, _ = vote([sql(TOTALS)])
    logged = [json.loads(line) for line in result.log.read_text().splitlines()]
    timed = (event | {"seconds": 5} if event["event"] == "sample" else event for event in logged)
    lines = (json.dumps(e | {"seconds": 0} if e["event"] == "sorted" else e) for e in timed)
    result.log.write_text("".join(f"{line}\n" for line in lines))
    assert "15.0 s in the model" in report_page(result.log.parent)


def test_a_majority_wins_with_no_call_to_say_done_and_is_saved_and_replayed(capsys):
    wrong, broken = sql(TOTALS.replace("sum", "max")), sql("SELECT nope FROM sales")
    result, server = vote([wrong, broken, action("run_python", code=SCRIPT), sql(TOTALS)])
    assert (result.status, result.evidence) == ("finished", "agreement")
    assert rows(result) == ["Bonn,930", "Ulm,900"]
    assert len(server.requests) == len(events(result.log, "sample")) == 5
    assert not any("n" in request for request in server.requests)
    assert [request["messages"][:-1] for request in server.requests[1:]] == [
        server.requests[0]["messages"][:-1]
    ] * 4
    assert ["temperature" in request for request in server.requests] == [False] * 3 + [True] * 2
    assert result.usage.total_tokens == 6 * 110
    assert command(capsys, "replay", result.log.parent)[0] == 0
    assert command(capsys, "save", result.log.parent, "-o", "saved.yaml")[0] == 0


def test_a_split_vote_is_a_dispute_whose_choices_can_be_accepted(capsys):
    other = sql(TOTALS.replace("sum", "max"))
    result, _ = vote([sql(TOTALS), other] * 3)
    assert (result.status, rows(result)) == ("disputed", ["Bonn,930", "Ulm,900"])
    assert command(capsys, "accept", 2, "--run", result.log.parent)[0] == 0
    assert rows(result) == ["Bonn,60", "Ulm,59"]


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_an_answer_is_the_programs_own_result(protocol, capsys):
    asked = say(protocol, "query_tables", sql="SELECT sum(amount) FROM sales")
    result, server = vote([asked], "Summe?", "answer", protocol=protocol)
    assert (result.status, result.answer, len(server.requests)) == ("finished", "1830", 3)
    assert command(capsys, "replay", result.log.parent)[0] == 0


def test_an_answer_of_many_rows_is_saved_whole():
    result, _ = vote([sql("FROM sales")], "Which sales?", "answer")
    assert len((result.workspace / "result.csv").read_text().split()) == 61


def test_programs_that_agree_on_changing_nothing_do_not_pass():
    result, _ = vote([sql("FROM sales LIMIT 1")], "Drop Ulm.", "update", limits={"steps": 3})
    assert not result.ok
    assert {one["problem"] for one in events(result.log, "sample_tried")} == {"It changed no file."}


def test_programs_that_agree_on_an_empty_table_do_not_outvote_one_with_rows():
    nothing = [sql(f"FROM sales WHERE amount < -{number}") for number in (1, 2, 3)]
    result, _ = vote([*nothing, sql(TOTALS)])
    assert (result.status, rows(result)) == ("finished", ["Bonn,930", "Ulm,900"])


def test_an_empty_table_stands_once_no_sample_has_given_rows():
    result, server = vote([sql("FROM sales WHERE amount < 0")])
    assert (result.ok, rows(result), len(server.requests)) == (True, [], 6)


def test_one_program_written_again_and_again_does_not_outvote_another():
    wrong = sql(TOTALS.replace("sum", "max"))
    result, server = vote([wrong, wrong, action("run_python", code=SCRIPT), wrong])
    assert (result.status, len(server.requests)) == ("disputed", 6)


def test_six_failed_programs_end_the_run_and_a_resume_goes_on_step_by_step():
    result, server = vote([sql("SELECT nope FROM sales")])
    assert (result.status, len(server.requests)) == ("failed", 6)
    assert "nope" in result.reason
    replies = [action("query_tables", sql=TOTALS, save_as="out.csv"), action("give_up", reason="x")]
    with ScriptedServer(replies) as server:
        assert rows(resume(result.log.parent, base_url=server.url)) == ["Bonn,930", "Ulm,900"]


def test_a_route_whose_program_fails_sits_a_turn_out():
    broken, other = sql("SELECT nope FROM sales"), sql(TOTALS.replace("sum", "max"))
    result, _ = vote([broken, sql(TOTALS), other, sql(TOTALS)])
    routes = [sample["route"] for sample in events(result.log, "sample")]
    assert routes[:5] == ["query", "planned query", "script", "planned query", "script"]
    assert "nope" in events(result.log, "sample_tried")[0]["problem"]


def test_the_count_of_changed_files_needs_no_program_to_show_it():
    Path("mail").mkdir()
    for number in range(34):
        Path(f"mail/{number}.{'tmp' if number % 2 else 'eml'}").write_text(f"{number}")
    goal = Goal(goal="Clear the clutter.", inputs=["mail"], coaching=True, cross_check="auto")
    with ScriptedServer([action("delete_files", files=["mail/*.tmp"])], sorts="delete") as server:
        result = run(goal, model="scripted", base_url=server.url)
    assert (result.ok, result.answer, len(server.requests)) == (True, "Deleted 17 files.", 3)


def test_a_figure_that_was_typed_into_a_query_gets_no_vote():
    result, _ = vote([sql("SELECT 7")], "How much?", "answer", limits={"steps": 2})
    assert not result.ok


def test_one_program_that_draws_lots_does_not_agree_with_itself():
    result, _ = vote([sql("SELECT sum(random()) FROM sales")], "How much?", "answer")
    assert result.status == "disputed"


def test_a_check_on_the_values_needs_no_majority():
    checks = [{"equals": "1830"}]
    replies = [sql("SELECT count(*) FROM sales"), sql("SELECT sum(amount) FROM sales")]
    result, server = vote(replies, "Total?", "answer", checks=checks)
    assert (result.status, len(server.requests)) == ("verified", 2)


def test_a_resumed_vote_pays_for_no_sample_twice():
    result, _ = vote([sql(TOTALS), sql(TOTALS), Status(401)])
    assert result.status == "model_error"
    with ScriptedServer([sql(TOTALS)]) as server:
        assert resume(result.log.parent, base_url=server.url).evidence == "agreement"
    assert len(server.requests) == 1


def test_a_doubt_is_asked_once_and_the_same_samples_are_tried_again():
    result, _ = vote([sql(TOTALS)], sheet=SALES + "Ulm,#N/A\n" + "Ulm,0\n")
    assert result.status == "waiting"
    with ScriptedServer([sql(TOTALS)]) as server:
        result = resume(result.log.parent, base_url=server.url, answer="1")
    assert (result.evidence, rows(result)) == ("agreement", ["Bonn,930", "Ulm,900"])
    assert len(server.requests) == 1


def test_a_goal_of_several_steps_goes_on_in_the_loop_from_its_first_sample():
    look = action("read_files", paths=["sales.csv"])
    result, server = vote([look, look, action("give_up", reason="No.")])
    assert (result.status, result.steps) == ("gave_up", 2)
    assert "Bonn,2" in json.dumps(server.requests[2]["messages"][-1])
