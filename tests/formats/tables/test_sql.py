import random
import subprocess
import sys
from contextlib import suppress
from datetime import date
from decimal import Decimal

import duckdb
import pytest

from runner.errors import ToolError
from runner.formats.tables import short_names
from runner.formats.tables.names import RESERVED
from runner.formats.tables.sql import Literal, Query

FILES = {
    "sales.csv": "region,Unit Price,order_date,group\n"
    "North,1.10,2026-01-05,a\nSouth,2.20,2026-02-20,b\nNorth,3.30,2026-02-21,a\n",
    "my regions.csv": "region,boss\nNorth,Ada\nSouth,Bo\n",
    "exports/jan.csv": "id,amount,day\n1,1.50,03/01/2026\n",
    "exports/feb.csv": "Amount;ID;Day\n1.000,25;2;14/02/2026\n",
}
TOTAL = Decimal("6.60")

ANSWERS = {
    'select sum("Unit Price") from "sales.csv"': TOTAL,
    "select sum(unit_price) from sales; -- the total": TOTAL,
    "select sum(`Unit Price`) from `sales.csv`": TOTAL,
    "select sum([Unit Price]) from [sales.csv]": TOTAL,
    "select sum(Unit Price) from 'sales.csv'": TOTAL,
    "select sum('Unit Price') from ./sales.csv": TOTAL,
    "select sum(sales.csv.unit_price) from sales.csv": TOTAL,
    'select sum(sales.unit_price) from "sales.csv" s': TOTAL,
    'select sum("sales.csv"."Unit Price") from "sales.csv"': TOTAL,
    "select sum(unit_price) from read_csv('sales.csv', header=true)": TOTAL,
    "```sql\nselect sum(unit_price) from SALES\n```": TOTAL,
    "with sales as (from sales where region = 'North') select count(*) from sales": 2,
    "with a(x) as (select 1), b as (from a) select x from b": 1,
    'select max("order date") from sales': date(2026, 2, 21),
    'select count(*) from sales where region = "North"': 2,
    'select count(*) from sales where region in ("North", "South")': 3,
    "select group from sales order by group desc": "b",
    "select top 1 region from sales order by unit_price desc": "North",
    "select max(boss) from sales s, my regions.csv r where s.region = r.region": "Bo",
    "select max(boss) from (sales join my_regions using (region))": "Bo",
    "select count(*) from sales where region is distinct from 'North'": 1,
    "select extract(month from order_date) from sales": 1,
    "select count(*) from sales where order_date like '2026-02%'": 2,
    "select substr(order_date, 1, 7) from sales": "2026-01",
    "select left(order_date, 4) from sales": "2026",
    "select date_format(order_date, '%e %M %Y') from sales": "5 January 2026",
    "select to_char(order_date, 'YYYY-MM') from sales": "2026-01",
    'select strftime("%Y-%m", order_date) from sales': "2026-01",
    "select datediff(order_date, '2026-01-01') from sales": 4,
    "select datediff(day, '2026-01-01', order_date) from sales": 4,
    "select julianday(order_date) - julianday('2026-01-01') from sales": 4,
    "select dateadd(month, 1, order_date) from sales": date(2026, 2, 5),
    "select date(order_date, 'start of month', '+1 day') from sales": date(2026, 1, 2),
    "select date_sub(order_date, interval 5 day) from sales": date(2025, 12, 31),
    "select strptime(order_date, '%d/%m/%Y') from sales": date(2026, 1, 5),
    "select to_date('03/04/2026', 'MDY')": date(2026, 3, 4),
    "select to_date('03/04/2026', 'DD/MM/YYYY')": date(2026, 4, 3),
    "select to_number('1.234', ',') + to_number('$1,000.50')": 2234.5,
    "select isnull(null, iif(true, initcap('ada LOVE'), ''))": "Ada Love",
    "select substring_index('a@b.c', '@', -1)": "b.c",
    "select cast(1234567.89 as real)": 1234567.89,
    "select 1 / 0": None,
    "select count(*) from range(3), unnest([1, 2])": 6,
    "select North from (pivot sales on region using count(*) group by order_date) order by 1": 0,
    "select sum(amount) from exports/*.csv": Decimal("1001.75"),
    "select min(day) from exports": date(2026, 1, 3),
    """select filename from "exports/*.csv" where id = 1""": "exports/jan.csv",
}


@pytest.mark.slow
@pytest.mark.parametrize("sql", ANSWERS)
def test_a_query_that_can_mean_one_thing_is_answered(tables, sql):
    assert tables(FILES).query(sql).head(1) == [(ANSWERS[sql],)]


@pytest.mark.parametrize(
    "sql",
    [
        "select region into out.csv from sales",
        "select region from sales into 'out.csv';",
        "select region from sales into outfile 'out.csv' fields terminated by ','",
        "copy (select region from sales) to 'out.csv' (header)",
        "select region from sales to 'out.csv'",
        "create table out as select region from sales",
        'create or replace table "out.csv" as (select region from sales)',
    ],
)
def test_an_output_file_named_in_the_query_is_its_target(tables, tmp_path, sql):
    rows = tables(FILES).query(sql)
    assert (rows.target, rows.count, rows.sources) == ("out.csv", 3, ["sales.csv"])
    assert not (tmp_path / "out.csv").exists()


def test_the_filename_of_a_glob_is_no_part_of_a_star(tables):
    rows = tables(FILES).query("""select * from "exports/*.csv" where filename like '%jan%'""")
    assert (rows.columns, rows.count) == (["Amount", "ID", "Day"], 1)


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("select price from sales", 'sales.csv has region, "Unit Price", order_date, "group"'),
        ("select s.price from sales s", 'No column "price"'),
        ('select sum("price") from sales', 'No column "price"'),
        ("select * from orders", 'No table "orders". Tables: "sales.csv"'),
        ("select replace(unit_price, '.', '') from sales", "already a number"),
        ("select region, sum(unit_price) from sales", "must be in GROUP BY"),
        ("select from where", "syntax error"),
        ("", "Only a SELECT"),
        ("delete from sales", "use edit_table"),
        ("with a as (select 1) update sales set region = 1", "use edit_table"),
        ("select 'a", "never closed"),
        ("install httpfs", "Only a SELECT"),
        ("set enable_external_access = true", "Only a SELECT"),
        ("select 1; select 2", "one SELECT"),
        ("select * from 'secret.csv'", "No table"),
        ("select * from read_csv('secret.csv')", "No table"),
        ("select * from read_text('secret.csv')", "cannot be used"),
        ("select * from query('from ''secret.csv''')", "cannot be used"),
        ("select * from glob('*')", "cannot be used"),
    ],
)
def test_a_query_that_cannot_run_gets_a_short_reason(tables, tmp_path, sql, said):
    (tmp_path / "secret.csv").write_text("key\nhunter2\n")
    with pytest.raises(ToolError) as refused:
        tables(FILES).query(sql)
    assert said in str(refused.value)
    assert len(str(refused.value)) < 200


def test_the_database_itself_reaches_no_other_file(tmp_path):
    from runner.formats.tables.database import connect

    (tmp_path / "secret.csv").write_text("key\nhunter2\n")
    with connect(tmp_path / "scratch") as database:
        with pytest.raises(duckdb.PermissionException):
            database.execute(f"from '{tmp_path}/secret.csv'")
        with pytest.raises(duckdb.Error, match="locked"):
            database.execute("set enable_external_access = true")


def test_parameters_and_aliases_are_never_read_as_sql(tables):
    found = tables({**FILES, 'it\'s "may" [1].csv': "region,Unit Price\nx' or '1'='1,7\ny,8\n"})
    rows = found.query(
        "select sum(sales.unit_price) from sales where region = $who and unit_price > $least",
        parameters={"who": "x' or '1'='1", "least": "2", "unused": ""},
        aliases={"sales.csv": 'it\'s "may" [1].csv'},
    )
    assert list(rows) == [(7,)]


def test_files_with_one_stem_or_a_keyword_for_a_name_are_told_apart(tables):
    found = tables({"a/t.csv": "n\n1\n", "b/t.csv": "n\n2\n", "table.csv": "n\n4\n"})
    sql = 'select "a/t.csv".n, "b/t.csv".n, table.csv.n from "a/t.csv", "b/t.csv", table.csv'
    rows = found.query(sql)
    assert (rows.columns, list(rows)) == (["n", "n_1", "n_2"], [(1, 2, 4)])


def test_a_stand_in_is_read_in_place_of_a_file(tables, tmp_path):
    (tmp_path / "blob").write_text("region\nWest\n")
    found = tables(FILES, instead={"sales.csv": tmp_path / "blob"})
    assert list(found.query("from sales")) == [("West",)]


def test_short_names_are_unique_bare_identifiers():
    paths = ["sales.csv", "old/sales.csv", "exports/*.csv", "order.csv", "2026 Q1.xlsx", "*.csv"]
    assert list(short_names(paths).values()) == [
        *("sales", "old_sales", "exports", "order_csv", "t_2026_q1", "csv_files")
    ]
    words = "from duckdb_keywords() where keyword_category in ('reserved', 'type_function')"
    assert {row[0] for row in duckdb.sql(words).fetchall()} <= RESERVED


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, runner.formats.tables; print({'duckdb', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_whole_table_is_read_without_the_sql_parser(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    code = (
        "import sys, pathlib; from runner.formats.tables import Tables;"
        "print(Tables(pathlib.Path(), ['t.csv']).rows('t').count, 'sqlglot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == [
        *(b"1", b"False")
    ]


IDIOMS = [
    "from t select id, cost where cost > 1",
    "from t qualify row_number() over (partition by kind order by cost desc) = 1 order by 1",
    "pivot t on kind using sum(cost) group by id order by id",
    "unpivot t on id, cost into name k value v order by all",
    "select min(columns(*)), max(columns(* exclude id)) from t",
    "select list_transform([1, 2], lambda x: x + id), [y * 2 for y in [1, 2] if y > 1] from t",
    "select kind, sum(cost), max(kind) from t group by all order by all",
    "select * exclude (id) replace (cost * 2 as cost) rename (kind as k) from t",
    "select total: sum(cost) filter (id > 1) from s: t",
    "select a.* from t a asof join t b on a.cost >= b.cost order by 1",
    "select kind.upper(), {'a': id}.a, kind[1:2], 7 // 2, 2 ** 3, 1_000 from t",
    "select distinct on (kind) kind, id from t order by kind, id",
    "select unnest({'a': 1, 'b': 2}), kind from t order by all",
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) from n",
    "select $$a from b.csv$$, 'it''s `x`', id as top, 1 as save_as /* from y.z */ from t -- into x",
    "select #1, trim(both 'a' from kind), extract(year from date '2026-01-01') from t order by #1",
    "table t",
]


@pytest.mark.slow
@pytest.mark.parametrize("sql", IDIOMS)
def test_duckdbs_own_idioms_give_duckdbs_own_rows_and_names(tables, sql):
    rows = tables({"t.csv": "id,kind,cost\n1,b,30\n2,a,20\n3,b,10\n"}).query(sql)
    with duckdb.connect() as bare:
        bare.execute("create table t(id bigint, kind text, cost bigint)")
        bare.execute("insert into t values (1, 'b', 30), (2, 'a', 20), (3, 'b', 10)")
        expected = bare.execute(f"create table r as {sql}\n; from r").fetchall()
        assert (rows.columns, list(rows)) == ([column[0] for column in bare.description], expected)


def test_sql_that_cannot_be_checked_for_pitfalls_is_refused(tables):
    with pytest.raises(ToolError, match="cannot be checked"):
        tables({"t.csv": "id,status\n1,\n2,paid\n"}).query(
            "select 3! from t where status <> 'paid'"
        )


@pytest.mark.slow
def test_a_garbled_statement_is_answered_or_refused_and_never_crashes(tables):
    chance, found = random.Random(24), tables(FILES)
    edits = ["update sales set region = 'a' where 1", "alter table sales add x int default 1"]
    statements = [sql.split() for sql in (*ANSWERS, *IDIOMS, *edits * 5)]
    for count in range(600):
        words = list(chance.choice(statements))
        words[chance.randrange(len(words))] = chance.choice([*chance.choice(statements), ""])
        with suppress(ToolError):
            query = Query(" ".join(words), FILES)
            query.mend(["region", "Unit Price", "group"])
            assert all(isinstance(name, str) for name in query.tables)
            if count % 20 == 0:
                (found.edit if query.is_edit else found.query)(" ".join(words))


def test_the_values_of_a_query_can_be_replaced_and_all_else_stays():
    query = Query("select 5 into 'o.csv' from 'a.csv' where d > date '2026-01-01' order by 1, 2;")
    assert (query.tables, query.target) == (["a.csv"], "o.csv")
    assert query.literals == [Literal("5", False), Literal("2026-01-01", True, "DATE")]
    assert query.with_literals(lambda found: "$day" if found.type else None) == (
        "select 5 into 'o.csv' from 'a.csv' where d > $day order by 1, 2;"
    )


def test_a_glob_leaves_out_the_file_that_the_query_saves(tables):
    found = tables({"ex/a.csv": "n\n1\n", "ex/all.csv": "n\n1\n"})
    assert list(found.query('select sum(n) from "ex/*.csv"', target="ex/all.csv")) == [(1,)]
