"""A query stops at a doubt only if its result can depend on it."""

from decimal import Decimal

import pytest

from runner.errors import ToolError
from runner.formats.tables.notes import Doubted

INVOICES = {f"invoices/{n}.txt": f"Invoice: {n}\nTotal due: 30.00\n" for n in range(5)}
FILES = {
    "t.csv": "id,fee,day\n1,9,03/04/2026\n2,10,05/06/2026\n3,pending,03/04/2026\n4,11,01/02/2026\n",
    "u.csv": "id,fee,day\n1,5,2026-04-03\n",
    "ragged.csv": "item,amount\na,20\nb,1,200\nc,25\n",
    "invoices/5.txt": "Invoice: 5\nAmount due: 900.00\n",
    **INVOICES,
}


@pytest.mark.parametrize(
    ("sql", "column"),
    [
        ("select sum(fee) from t", "fee"),
        ("select id from t order by fee", "fee"),
        ("select * from t order by 2", "fee"),
        ("select max(fee)::int from t", "fee"),
        ("select id from t where fee > '9'", "fee"),
        ("select fee as f from t order by f", "fee"),
        ("with a(x, y) as (select id, fee from t) select min(y) from a", "fee"),
        ("select f from (select * rename (fee as f) from t) order by all", "fee"),
        ("select max(fee) from (select fee::text fee from u union all select fee from t)", "fee"),
        ("select max(columns(*)) from (select id, fee from t)", "fee"),
        ("pivot t on id using max(fee) group by id", "fee"),
        ("select id from u where fee < (select fee from t limit 1)", "fee"),
        ("select id, rank() over (order by day) from t", "day"),
        ("select id from t where day like '2026-04%'", "day"),
        ("select substr(day, 1, 2) from t", "day"),
        ("select u.id from u join t using (day)", "day"),
        ("select cast(day as date) from t", "day"),
        ("select count(*) from ragged", None),
        ("select sum(total_due) from invoices", "total_due"),
    ],
)
def test_a_doubt_about_what_is_computed_with_stops(tables, sql, column):
    with pytest.raises(Doubted) as stopped:
        tables(FILES).query(sql)
    assert {note.column for note in stopped.value.notes} == {column}


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("select sum(id) from t", 10),
        ("select * from t order by id desc", 4),
        ("select distinct * from t order by id", 1),
        ("select count(distinct day), count(fee) from t", 3),
        ("select count(*), day from t group by day order by 1 desc", 2),
        ("select id from t where lower(fee) = 'pending' or day is null", 3),
        ("select sum(to_number(fee)) from t where fee <> 'pending'", 30),
        ("select id, fee::int as fee from t where id <> 3 order by fee desc", 4),
        ("select id from t order by to_date(day, 'DMY') desc", 2),
        ("select sum(u.fee), max(u.day) from t join u using (id)", 5),
        ("select sum(fee) from u where id in (select id from t)", 5),
        ("select sum(id) from (from t)", 10),
        ("select count(*) from invoices", 6),
        ("select sum(coalesce(total_due, amount_due)) from invoices", Decimal(1050)),
        ("select sum(total_due) from invoices where total_due is not null", Decimal(150)),
    ],
)
def test_a_doubt_about_what_is_unused_copied_or_converted_does_not(tables, sql, first):
    assert tables(FILES).query(sql).head(1)[0][0] == first


def test_an_edit_stops_only_at_the_doubts_that_it_depends_on(tables, tmp_path):
    with pytest.raises(Doubted):
        tables(FILES).edit("delete from t where day < '2026-04-01'")
    tables(FILES).edit("update t set fee = 12 where fee = 'pending'")
    assert (tmp_path / "t.csv").read_text() == FILES["t.csv"].replace("pending", "12")


def test_debits_and_credits_are_netted_or_refused(tables):
    found = tables(
        {"bank.csv": 'Amount\n40.00 Dr\n"2,100.00 Cr"\n800.00 Dr\n', "t.csv": "a\n4 oz\n"}
    )
    assert list(found.query("select sum(to_number(Amount)) from bank")) == [(1260,)]
    with pytest.raises(ToolError, match="cannot read '4 oz'"):
        found.query("select sum(to_number(a)) from t")
