"""What other databases allow runs where it has one meaning, and is refused where it has two."""

import json

import pytest

from runner.errors import ToolError

FILES = {
    "p.csv": "id,name,town,zip,age\n"
    "1,Ann,São Paulo,01234,30\n2,Bob,Lima,20000,41\n3,Cy,lima,900,25\n",
    "o.csv": "pid,amount,status\n1,10,Paid\n1,4,Open\n2,7,Paid\n",
    "j.json": json.dumps([{"who": {"name": n, "home": {"city": n * 2}}} for n in "AB"]),
}
JOINED = "from p join o on p.id = o.pid"
MEANT = {
    f"select name, count(*) {JOINED} group by id order by name": [("Ann", 2), ("Bob", 1)],
    "select name, max(age) from p": [("Bob", 41)],
    f"select o.name {JOINED} where p.amount = 7": [("Bob",)],
    "select id from p join p q on p.id = q.id where q.age > 40": [(2,)],
    "select name from p where zip < 1000": [("Cy",)],
    "select count(*) from p where age > '29.5'": [(2,)],
    "select name from p where town = 'sao paulo'": [("Ann",)],
    "select name from p where town = 'Lima'": [("Bob",)],
    "select name from p order by age limit 1, 1": [("Ann",)],
    "select count(distinct pid, status), avg(amount > 99), max(2, 3) from o": [(3, 0, 3)],
    "select who_name from j where who_home_city = 'bb'": [("B",)],
}


@pytest.mark.parametrize("sql", MEANT)
def test_a_habit_with_one_meaning_runs(tables, sql):
    assert list(tables(FILES).query(sql, loose=True)) == MEANT[sql]


@pytest.mark.parametrize(
    ("sql", "told"),
    [
        ("select status, count(*) from o group by pid", "must be in GROUP BY"),
        ("select status, max(amount) from o", "must be in GROUP BY"),
        ("select * from p join o on o.id = p.id", "not a column"),
        ("select customers.name from p", "customers"),
        ("select * from p where name = 1", "Ann"),
    ],
)
def test_one_that_may_mean_something_else_is_refused(tables, sql, told):
    with pytest.raises(ToolError, match=told):
        tables(FILES).query(sql, loose=True)


def test_a_column_with_no_alias_gets_a_plain_header(tables):
    sql = "select round(sum(amount), 2), count(*), case when pid > 1 then 1 end from o group by 3"
    assert tables(FILES).query(sql, loose=True).columns == ["total_amount", "count", "pid_group"]


def test_the_query_of_a_check_matches_text_exactly(tables):
    assert list(tables(FILES).query("select name from p where town = 'sao paulo'")) == []


SHIPS = {"s.csv": "name,cost,size\nA,£9.5M (est.),900 kg\nB,£14M,2 t\nC,£100M,15 t\nD,unsold,3 t\n"}


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("select name from s where cost < '£20m'", [("A",), ("B",)]),
        ("select name from s where cost between '10' and '200'", [("B",), ("C",)]),
        ("select name from s order by cost desc limit 2", [("C",), ("B",)]),
        ("select max(cost), min(s.cost) from s", [("£100M", "£9.5M (est.)")]),
    ],
)
def test_text_with_one_unit_is_ranked_by_its_figure(tables, sql, rows):
    assert list(tables(SHIPS).query(sql, loose=True)) == rows


def test_text_with_several_units_is_not_compared_by_its_letters(tables):
    with pytest.raises(ToolError, match="letter by letter"):
        tables(SHIPS).query("select name from s where size > '3 t'", loose=True)
