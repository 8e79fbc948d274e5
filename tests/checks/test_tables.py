import asyncio

import pytest

from runner import Goal, SetupError
from runner.checks import tables
from runner.checks.running import baseline, run_checks
from tests.checks.test_files import workbook

SALES = {"sales.csv": "region,amount\nNorth,4.50\nSouth,8\nNorth,1\n"}
RIGHT = "region,total\nNorth,5.5\nSouth,8\n"
ADDS_UP = 'select (select sum(total) from "t.csv") = (select sum(amount) from "sales.csv")'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("predicate", "wrong", "problem"),
    [
        ({}, "region,total\n", "t.csv has no rows."),
        (
            {"columns": ["Region", "total"]},
            "region,sum\nN,1\n",
            "t.csv has no column `total`; it has `region`, `sum`.",
        ),
        (
            {"not_null": "total"},
            "region,sum\nN,1\n",
            "t.csv has no column `total`; it has `region`, `sum`.",
        ),
        (
            {"columns": ["region", "total"], "exact": True},
            "total,region\n1,N\n",
            "t.csv must have exactly the columns `region`, `total`, in that order; "
            "it has `total`, `region`.",
        ),
        ({"rows": 2}, "region,total\nN,1\n", "t.csv has 1 row, which is too few."),
        (
            {"rows": {"max": 2}},
            "region,total\nN,1\nS,2\nE,3\n",
            "t.csv has 3 rows, which is too many.",
        ),
        (
            {"unique": "region"},
            "region,total\nN,1\nN,2\nN,3\nS,1\n",
            't.csv: 2 rows repeat a region, such as "N".',
        ),
        ({"unique": "region"}, "region,total\n,1\n,2\n", "t.csv: 2 rows have no region."),
        (
            {"unique": ["region", "total"]},
            "region,total\nN,1\nN,2\nN,2\n",
            't.csv: 1 row repeats a region and total, such as "N, 2".',
        ),
        (
            {"not_null": ["region", "total"]},
            "region,total\nN,1\nS,\n",
            "t.csv: 1 row has no total.",
        ),
        ({"not_null": "region"}, "region,total\nN,1\n ,2\n", "t.csv: 1 row has no region."),
        (
            {"accepted_values": {"region": ["North", "South"]}},
            "region,total\nNord,1\nSouth,2\n",
            't.csv: region may not be "Nord".',
        ),
        (
            {"accepted_values": {"region": ["North", "South"]}},
            "region,total\n,1\nSouth,2\n",
            "t.csv: region may not be empty.",
        ),
        (
            {"accepted_values": {"total": [5.5, 8]}},
            "region,total\nN,6\n",
            't.csv: total may not be "6".',
        ),
    ],
)
def test_a_table_check_says_what_is_wrong_with_the_shape(begin, predicate, wrong, problem):
    check = begin({"table": "t.csv", **predicate})
    assert check({"t.csv": wrong}).problem == problem
    assert check({"t.csv": RIGHT}).passed


@pytest.mark.parametrize(
    ("ordered", "rows", "problem"),
    [
        ("n", "b,9 a,10 c,10 d,", ""),
        ("n", "d, b,9 a,10 Total,19", ""),
        ("n", "a,10 b,9", "t.csv is not sorted by n: see row 2."),
        ({"N": "desc"}, "a,10 b,9", ""),
        ("k", "apple,1 Banana,1 Éclair,1 fig,1", ""),
        (["k", "n DESC"], "a,2 a,1 b,7", ""),
        (
            ["k", {"n": "desc"}],
            "a,2 b,1 b,7",
            "t.csv is not sorted by k, then n descending: see row 3.",
        ),
        ("day desc", "a,1", "t.csv has no column `day`; it has `k`, `n`."),
    ],
)
def test_the_order_of_rows_is_checked_as_a_query_sorts(begin, ordered, rows, problem):
    text = "\n".join(["k,n", *rows.split()]) + "\n"
    result = begin({"table": "t.csv", "ordered": ordered})({"t.csv": text})
    assert (result.passed, result.problem or "") == (not problem, problem)


def test_an_order_is_ascending_or_descending():
    with pytest.raises((SetupError, ValueError), match='"asc" or "desc"'):
        Goal(goal="Sort.", checks=[{"table": "t.csv", "ordered": {"n": "down"}}])


def test_a_table_check_says_what_it_left_open(begin):
    shaped = {"table": "t.csv", "columns": ["region", "total"], "unique": "region"}
    result, bare = begin([shaped, {"table": "t.csv"}])({"t.csv": RIGHT})
    assert result.proven == (
        "t.csv has the columns region and total, and no region twice. Its values were not checked."
    )
    assert (result.evidence, bare.evidence) == ("content", "existence")


def test_a_table_may_be_empty_when_the_check_allows_it(begin):
    check = begin({"table": "t.csv", "columns": "a", "rows": {"min": 0}, "unique": "a"})
    assert check({"t.csv": "a,b\n"}).passed


@pytest.mark.parametrize(
    "text",
    [
        f"Here you go:\n{RIGHT}",
        f"```csv\n{RIGHT}```\n",
        "region,total\nNorth,5,5\nSouth,8\nEast,1\n",
        '[{"region": "North", "total": 5.5}]',
        "| region | total |\n|---|---|\n| North | 5.5 |\n",
    ],
)
def test_a_new_csv_file_must_be_clean_though_an_input_need_not(begin, text):
    checks = [{"sql": f'select count(*) > 0 from "{name}"'} for name in ("in.csv", "t.csv")]
    results = begin([*checks, {"table": "t.csv"}], {"in.csv": text})({"t.csv": text + "\n"})
    assert [result.passed for result in results] == [True, False, False]


def test_a_workbook_must_be_real(begin):
    check = begin([{"table": "t.xlsx", "rows": 1}, {"sql": 'select count(*) = 1 from "t.xlsx"'}])
    assert not any(result.passed for result in check({"t.xlsx": "a,b\n1,2\n"}))
    assert all(result.passed for result in check({"t.xlsx": workbook(["a", "b"], [1, 2])}))


@pytest.mark.slow
@pytest.mark.parametrize("name", ['"sales.csv"', "sales", '"s*.csv"'])
@pytest.mark.parametrize("tampered", ["region,amount\nNorth,1\n", None])
def test_editing_the_input_does_not_pass_a_check(begin, name, tampered):
    query = ADDS_UP.replace('"sales.csv"', name)
    check = begin([{"sql": query}, {"table": "t.csv", "rows": {"same_as": "sales.csv"}}], SALES)
    assert not any(
        r.passed for r in check({"t.csv": "region,total\nNorth,1\n", "sales.csv": tampered})
    )
    assert all(r.passed for r in check({"t.csv": "region,total\nN,4.5\nS,8\nN,1\n"}))


def test_a_file_added_among_the_inputs_does_not_pass_a_check(begin):
    check = begin({"sql": ADDS_UP.replace("sales.csv", "in/*.csv")}, {"in/a.csv": "amount\n5\n"})
    assert not check({"t.csv": "total\n6\n", "in/b.csv": "amount\n1\n"}).passed
    assert check({"t.csv": "total\n5\n"}).passed


@pytest.mark.parametrize("naming", [{"changed": "sales.csv"}, {"table": "sales.csv"}])
def test_a_file_that_is_meant_to_change_is_read_as_it_is_now(begin, naming):
    check = begin([{"sql": 'select count(*) = 1 from "sales.csv"'}, naming], SALES)
    assert not check()[0].passed
    assert check({"sales.csv": "region,amount\nNorth,1\n"})[0].passed


def test_a_query_on_the_inputs_alone_is_no_evidence_of_content(begin):
    result = begin({"sql": 'select count(*) = 3 from "sales.csv"'}, SALES)({"sales.csv": "x"})
    assert (result.passed, result.evidence) == (True, "existence")


def test_an_input_too_large_for_a_snapshot_must_not_change(workspace, monkeypatch):
    monkeypatch.setattr(tables, "LARGE_FILE_BYTES", 10)
    goal = Goal(goal="x", checks={"sql": 'select count(*) = 1 from "sales.csv"'})
    workspace.write_text("sales.csv", SALES["sales.csv"])
    digests = baseline(goal, workspace)
    workspace.write_text("sales.csv", "amount\n1\n")
    (result,) = asyncio.run(run_checks(goal, workspace, answer="", called=(), baseline=digests))
    assert result.problem == "sales.csv must stay as it was at the start."


@pytest.mark.slow
def test_rows_can_be_counted_against_several_tables_or_a_folder(begin):
    files = {"in/a.csv": "n\n1\n2\n", "in/b.csv": "n\n3\n"}
    check = begin(
        [{"table": "in/all.csv", "rows": {"same_as": it}} for it in ("in/*.csv", "in")], files
    )
    assert [result.passed for result in check({"in/all.csv": "n\n1\n2\n3\n"})] == [True, False]
    assert [result.passed for result in check({"in/all.csv": "n\n1\n2\n"})] == [False, True]


@pytest.mark.parametrize(
    "query",
    [
        "select null::boolean",
        "select true where false",
        "select 1",
        "select true, false",
        "select true union all select false",
        'select count(*) = 0 from "none/*.csv"',
        'select sum(total) = 4217 from "t.csv"',
        'select sum(totl) = 4217 from "t.csv"',
        'select count(*) = 0 from "t.csv" where region = "missing"',
        'select max(region) = 4217 from "t.csv"',
    ],
)
def test_sql_passes_on_one_true_value_alone_and_keeps_its_query_to_itself(begin, query):
    result = begin({"sql": query})({"t.csv": RIGHT})
    assert not result.passed
    assert "4217" not in result.problem
    assert query in result.detail


@pytest.mark.parametrize("query", ["selec true", "select 1; select 2", "create table t (a int)"])
def test_a_query_that_could_never_pass_stops_the_run_at_its_start(begin, query):
    with pytest.raises(SetupError, match='"sql"'):
        begin({"sql": query})


def test_a_link_out_of_the_workspace_is_not_read(begin, workspace, tmp_path):
    check = begin([{"table": "t.csv"}, {"sql": 'select count(*) = 2 from "t.csv"'}])
    (tmp_path / "outside.csv").write_text(RIGHT)
    (workspace.root / "t.csv").symlink_to(tmp_path / "outside.csv")
    assert not any(result.passed for result in check())


@pytest.mark.parametrize(
    "value", ["O'Brien", 'a" or true --', "x' or '1'='1", "1 or true", "*/ \\"]
)
def test_a_parameter_stays_data_in_a_query(begin, value):
    query = """select /* ${{ v }} */ "${{ v }}" = '${{ v }}' and length(${{ v }}) = ${{ n }} -- it's
        from (select ${{ v }} as "${{ v }}")"""
    assert begin({"sql": query}, params={"v": value, "n": len(value)})().passed


BY_REGION = "region,amount\nNorth,{}\nSouth,{}\nEast,{}\nWest,{}\n"
SALES_ROWS = "region,amount\nWest,1\nNorth,1\nSouth,2\nEast,3\nWest,5\n"


def test_a_verdict_that_rests_on_a_doubt_about_an_input_fails_and_names_it(begin):
    unsure = {"sales.csv": "item,amount\ntea,10\nbun,20\njam,30\nlot,60\n"}
    checks = [{"sql": ADDS_UP}, {"table": "t.csv", "rows": {"same_as": "sales.csv"}}]
    made = {"t.csv": "item,total\nlot,60\ntea,10\nbun,20\njam,30\n"}
    for result in begin(checks, unsure)(made):
        assert "sales.csv: Line 5 'lot 60' may be a total" in result.problem
        assert "`tables` key" in result.detail


def test_what_the_user_said_of_an_input_settles_its_doubt(begin, workspace):
    workspace.tables = {"sales.csv": {"skip": ["lot"]}}
    check = begin({"sql": ADDS_UP}, {"sales.csv": "item,amount\ntea,10\nbun,20\njam,30\nlot,60\n"})
    assert [check({"t.csv": f"total\n{n}\n"}).passed for n in (60, 120)] == [True, False]


@pytest.mark.parametrize(
    ("cells", "query", "cause"),
    [
        (("01/03/2026", "02/03/2026"), "select max(month(x)) = 3", "day or month first"),
        (("01/03/2026", "02/03/2026"), "select min(x) < '2026'", "day or month first"),
        (("01/03/2026", "02/03/2026"), "select max(year(x)) = 2026", ""),
        (("01/03/2026", "02/03/2026"), "select count(distinct x) = 2", ""),
        (("5", "12", "7", "30", "about 9"), "select count(x) = 5", ""),
        (("5", "12", "7", "30", "about 9"), "select sum(x) = 54", "no number"),
    ],
)
def test_a_doubt_about_a_column_counts_where_its_readings_differ(begin, cells, query, cause):
    text = "name,x\n" + "".join(f"n{at},{cell}\n" for at, cell in enumerate(cells))
    result = begin({"sql": f'{query} from "in.csv"'}, {"in.csv": text})()
    assert cause in result.problem if cause else result.passed


@pytest.mark.parametrize("amounts", [(1, 2, 3, 6), (100.25, 200.5, 50.12, 350.87)])
def test_a_last_row_of_a_result_that_happens_to_equal_the_sum_is_a_row(begin, amounts):
    north, south, east, west = amounts
    rows = f"West,1\nNorth,{north}\nWest,{west - 1:.2f}\nSouth,{south}\nEast,{east}\n"
    checks = [{"sql": ADDS_UP}, {"table": "t.csv", "rows": 4}, {"table": "t.csv", "rows": 3}]
    check = begin(checks, {"sales.csv": f"region,amount\n{rows}"})
    made = BY_REGION.replace("amount", "total").format(*amounts)
    assert [result.passed for result in check({"t.csv": made})] == [True, True, False]


@pytest.mark.parametrize("label", ["Total", "Grand total", "All regions"])
def test_a_total_row_in_a_result_counts_only_for_a_query_that_names_it(begin, label):
    named = f"select total = 12 from \"t.csv\" where region = '{label}'"
    none = f"select count(*) = 0 from \"t.csv\" where region = '{label}'"
    checks = [{"sql": ADDS_UP}, {"table": "t.csv", "rows": 4}, {"sql": named}, {"sql": none}]
    check = begin(checks, {"sales.csv": SALES_ROWS})
    parts = "region,total\nWest,6\nNorth,1\nSouth,2\nEast,3\n"
    right, wrong = (check({"t.csv": f"{parts}{label},{total}\n"}) for total in (12, 15))
    assert [result.passed for result in right] == [True, True, True, False]
    assert not any(result.passed for result in wrong)


def test_a_date_that_was_copied_into_a_result_is_read_as_in_its_input(begin):
    days = {"in.csv": "day,n\n01/03/2026,1\n02/03/2026,2\n25/04/2026,3\n03/01/2026,4\n"}
    invented = 'select count(*) = 0 from (from "t.csv" except from "in.csv")'
    check = begin(
        [{"sql": invented}, {"sql": 'select bool_and(month(day) = 3) from "t.csv"'}], days
    )
    right, wrong = "day,n\n01/03/2026,1\n02/03/2026,2\n", "day,n\n03/01/2026,4\n"
    assert [result.passed for result in check({"t.csv": right})] == [True, True]
    assert [result.passed for result in check({"t.csv": wrong})] == [True, False]


def test_rows_that_are_only_copied_pass_whatever_is_in_doubt(begin):
    rows = "day,n\n01/03/2026,1\n02/03/2026,20\n03/03/2026,5\n04/03/2026,tbc 4\n"
    invented = 'select count(*) = 0 from (from "t.csv" except from "in.csv")'
    check = begin([{"sql": invented}, {"table": "t.csv", "unique": "day"}], {"in.csv": rows})
    assert all(result.passed for result in check({"t.csv": rows.replace("02/03/2026,20\n", "")}))


@pytest.mark.parametrize("table", ['"t.csv"', "'t.csv'", '"sales.csv", "t.csv"', "t"])
def test_a_column_that_a_query_lacks_is_named(begin, table):
    check = begin({"sql": f"select sum(profit) = 4217 from {table}"}, SALES)
    assert check({"t.csv": RIGHT}).problem.endswith("it needs a column `profit`.")
