"""A second solution must agree, and a third decides."""

import json

import openpyxl
import pytest

from runner import Workspace
from runner.checks.agreement import answer_difference, file_difference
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


def test_a_second_solution_takes_another_route_and_never_sees_the_first():
    result, server = play([*sql("sum(amount)"), *PYTHON], KEYS)
    assert (result.status, result.evidence) == ("finished", "agreement")
    assert result.usage.total_tokens == 4 * 110
    second = json.dumps(server.requests[2])
    assert "query_tables" not in second
    assert "t.csv" not in second


def test_two_solutions_that_agree_replace_the_first():
    result, _ = play([*sql("max(amount)"), *PYTHON, *sql("sum(amount)")], KEYS)
    assert (result.ok, result.evidence) == (True, "agreement")
    assert "N,37.50" in (result.workspace / "t.csv").read_text()


def test_three_results_are_a_dispute_that_says_where():
    result, _ = play([*sql("max(amount)"), *PYTHON, *sql("count(*)")], KEYS)
    assert (result.status, result.ok, result.evidence) == ("disputed", False, "none")
    assert "t.csv has the row (N, 1.25) against (N, 37.499999)" in result.reason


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


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("It is 1,250.5.", "1250.50", True),
        ("Tern", "The boat is tern.", True),
        ("12", "13", False),
        ("0.013", "0.004", False),
        ("Gull", "Tern", False),
        ("paid", "not paid", False),
        ("2026-03-01", "2026-01-03", False),
        ("", "Tern", False),
        ("North", "North, East", False),
        ("5", "5 million", False),
        ("0.05", "0.04", False),
        ("3 paid, 5 unpaid", "3 unpaid, 5 paid", False),
    ],
)
def test_answers_are_compared_by_meaning(first, second, agree):
    assert (answer_difference(first, second) is None) == agree


def test_a_code_that_lost_its_zeros_is_a_difference(tmp_path):
    for name, code in (("a", "007"), ("b", "7")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "t.csv").write_text(f"code,n\n{code},1\n")
    assert file_difference(Workspace(tmp_path / "a"), Workspace(tmp_path / "b"), ["t.csv"])


def test_solutions_that_do_nothing_never_outvote_one_that_did_the_work():
    result, _ = play([*sql("sum(amount)"), FINISH], KEYS)
    assert (result.status, result.changes.created) == ("disputed", ["t.csv"])


def test_doing_nothing_twice_is_no_agreement():
    assert play([FINISH], KEYS)[0].evidence == "none"


@pytest.mark.parametrize(
    ("task", "other", "agree"),
    [
        ("Total it.", "k,sum\nb,1\na,2\n", True),
        ("Total it, in the columns k and n.", "k,sum\na,2\nb,1\n", False),
        ("Total it, largest first.", "k,n\nb,1\na,2\n", False),
        ("Total it, largest first.", "n,k\n2,a\n1,b\n", True),
    ],
)
def test_names_and_order_count_where_the_task_speaks_of_them(tmp_path, task, other, agree):
    sides = [tmp_path / "a", tmp_path / "b"]
    for side, text in zip(sides, ["k,n\na,2\nb,1\n", other], strict=True):
        side.mkdir()
        (side / "t.csv").write_text(text)
    assert (file_difference(*map(Workspace, sides), ["t.csv"], task) is None) == agree


def test_a_model_that_only_says_that_it_saved_a_file_is_found_out():
    keys = KEYS | {"goal": "Total s.csv into t.csv."}
    assert play([FINISH], keys)[0].status == "disputed"
    assert play([FINISH], keys, cross_check=False, coaching=True)[0].status == "failed"


def test_a_check_on_the_route_binds_only_the_first_solution():
    keys = KEYS | {"checks": [{"called": "query_tables"}]}
    assert play([*sql("sum(amount)"), *PYTHON], keys)[0].evidence == "agreement"


def compared(folder, name, *contents):
    sides = [folder / "a", folder / "b"]
    for side, content in zip(sides, contents, strict=True):
        side.mkdir()
        if isinstance(content, str):
            (side / name).write_text(content)
            continue
        book = openpyxl.Workbook()
        for title, rows in content.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(side / name)
    return file_difference(*map(Workspace, sides), [name])


PARTS = "k,note,n\na,x,2\nb,y,1\n"


@pytest.mark.parametrize(
    ("name", "first", "second", "agree"),
    [
        ("t.csv", PARTS + "Total,,3\n", PARTS + "TOTAL,,3.00\n", True),
        ("t.csv", PARTS + "Total,,3\n", PARTS + "Total,,4\n", False),
        ("t.csv", PARTS + "Total,,3\n", PARTS, False),
        ("t.csv", PARTS + "\nwho,owes\nAda,5\nBo,6\n", PARTS + "\nwho,owes\nAda,5\nBo,7\n", False),
        ("t.json", '{"sum": 3, "rows": [{"n": 3}]}', '{"sum": 4, "rows": [{"n": 3}]}', False),
        ("t.json", '{"sum": 3, "rows": [{"n": 3}]}', '{"rows":[{"n":3}],\n"sum":3.0}', True),
    ],
)
def test_what_lies_beside_a_table_is_compared_too(tmp_path, name, first, second, agree):
    assert (compared(tmp_path, name, first, second) is None) == agree


ROWS = [["k", "n"], ["a", 2], ["b", 1]]


@pytest.mark.parametrize(
    ("other", "agree"),
    [
        ({"Sums": [["n"], [3]], "Rows": ROWS}, True),
        ({"Rows": ROWS, "Summary": [["n"], [3]]}, True),
        ({"Rows": ROWS, "Sums": [["n"], [4]]}, False),
        ({"Rows": [*ROWS, ["Total", 3]], "Sums": [["n"], [3]]}, False),
        ({"Rows": ROWS}, False),
    ],
)
def test_every_sheet_of_a_workbook_is_compared(tmp_path, other, agree):
    book = {"Rows": ROWS, "Sums": [["n"], [3]]}
    assert (compared(tmp_path, "t.xlsx", book, other) is None) == agree
