"""A second solution must agree, and a third decides."""

import json

import pytest

from tests.support.running import events, play
from tests.support.scripted import action

KEYS = {"files": {"s.csv": "region,amount\n" + "N,1.25\nS,2.50\n" * 30}, "cross_check": True}
FINISH = action("finish", answer="Done.")


def sql(total):
    query = f"SELECT region, {total} AS total FROM s GROUP BY 1 ORDER BY 1"
    return [action("query_tables", sql=query, save_as="t.csv"), FINISH]


PYTHON = [
    action("run_python", code="open('t.csv', 'w').write('total,region\\n75.0,S\\n37.499999,N\\n')"),
    FINISH,
]


@pytest.mark.slow
def test_a_second_solution_takes_another_route_and_never_sees_the_first():
    result, server = play([*sql("sum(amount)"), *PYTHON], KEYS)
    assert (result.status, result.evidence) == ("finished", "agreement")
    assert result.usage.total_tokens == 4 * 110
    second = json.dumps(server.requests[2])
    assert "query_tables" not in second
    assert "t.csv" not in second


@pytest.mark.slow
def test_two_solutions_that_agree_replace_the_first():
    result, _ = play([*sql("max(amount)"), *PYTHON, *sql("sum(amount)")], KEYS)
    assert (result.ok, result.evidence) == (True, "agreement")
    assert "N,37.50" in (result.workspace / "t.csv").read_text()


@pytest.mark.slow
def test_three_results_are_a_dispute_that_says_where():
    result, _ = play([*sql("max(amount)"), *PYTHON, *sql("count(*)")], KEYS)
    assert (result.status, result.ok, result.evidence) == ("disputed", False, "none")
    assert "t.csv has the row (N, 1.25) against (37.499999, N)" in result.reason


def test_solutions_that_give_up_confirm_nothing():
    result, _ = play([*sql("sum(amount)"), action("give_up", reason="No totals.")], KEYS)
    assert result.status == "disputed"


def test_a_goal_whose_tool_acts_outside_is_never_run_twice():
    def send_mail() -> str:
        """Sends the mail."""
        return "sent"

    result, server = play([action("send_mail"), FINISH], KEYS, tools=[send_mail])
    assert (result.status, result.evidence, len(server.requests)) == ("finished", "none", 2)
    assert events(result.log, "cross_checked")[0]["verdict"] == "skipped"


def test_prose_is_not_compared():
    letter = "Dear Ada, thank you very much for the lovely flowers."
    result, server = play([action("write_file", path="a.txt", content=letter), FINISH], KEYS)
    assert (result.status, result.evidence, len(server.requests)) == ("finished", "none", 2)


def test_the_flag_overrides_the_goal():
    _, server = play([action("finish", answer="7")], KEYS, cross_check=False)
    assert len(server.requests) == 1


def test_solutions_that_do_nothing_never_outvote_one_that_did_the_work():
    result, _ = play([*sql("sum(amount)"), FINISH], KEYS)
    assert (result.status, result.changes.created) == ("disputed", ["t.csv"])


def test_doing_nothing_twice_is_no_agreement():
    assert play([FINISH], KEYS)[0].evidence == "none"


def test_a_model_that_only_says_that_it_saved_a_file_is_found_out():
    keys = KEYS | {"goal": "Total s.csv into t.csv."}
    assert play([FINISH], keys)[0].status == "failed"
    assert play([FINISH], keys, cross_check=False, coaching=True)[0].status == "failed"


@pytest.mark.slow
def test_a_check_on_the_route_binds_only_the_first_solution():
    keys = KEYS | {"checks": [{"called": "query_tables"}]}
    assert play([*sql("sum(amount)"), *PYTHON], keys)[0].evidence == "agreement"
