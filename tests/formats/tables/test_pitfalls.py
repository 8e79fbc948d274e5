"""SQL that would give, in silence, something else than a person means."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from runner.errors import ToolError

FILES = {
    "people.csv": "name,status,fee,paid\n"
    "Zoe,paid,10,10\nÉmile,,20,\nde Vries,open,30,25\nBob,Paid,0,0\n",
    "left.csv": "name,city\nZoe,Rome\n,Oslo\n",
    "turned.csv": "city,name\nBern,Ann\n",
    "other.csv": "town,who\nGraz,Eve\n",
    "ledger.csv": "debit,credit,at\n5,,2026-03-30 09:00\n,2,2026-03-31 17:30\n",
    "mixed.csv": "item,note\na,4\nb,about 5\nc,\nd,n/a\ne,soon\n",
    "quiet.csv": "date,region,amount\n",
}
IN_ORDER = ["Bob", "de Vries", "Émile", "Zoe"]

MEANT = {
    "select name from people order by name": IN_ORDER,
    "select name from people order by 1 desc": IN_ORDER[::-1],
    "select name, fee from people order by all": IN_ORDER,
    "select * from people order by all": IN_ORDER,
    "select distinct name as fee from people order by fee": IN_ORDER,
    "select name from people order by lower(name) || '.'": IN_ORDER,
    "select name from people union select 'Bob' order by name": IN_ORDER,
    "select name from (from people order by name limit 2) order by fee": ["Bob", "de Vries"],
    "select name from people qualify row_number() over (order by name) = 3": ["Émile"],
    "select string_agg(name, '/' order by name) from people": ["/".join(IN_ORDER)],
    "select max(name) from people": ["Zoe"],
    "pivot people on fee using count(*) group by name order by name": IN_ORDER,
    "select status from people where status > '' group by 1 order by 1": ["open", "paid", "Paid"],
    "select name from people where status = 'paid' order by name": ["Zoe"],
    "select name from people where status <> 'paid'": ["Émile", "de Vries", "Bob"],
    "select name from people where lower(trim(status)) != 'paid'": ["Émile", "de Vries"],
    "select name from people where status not in ('paid', 'Paid')": ["Émile", "de Vries"],
    "select name from people where not status in ('paid', 'Paid')": ["Émile", "de Vries"],
    "select name from people where status not ilike 'p%'": ["Émile", "de Vries"],
    "select name from people where not (status = 'paid' or fee = 30)": ["Émile", "Bob"],
    "select name from people where not contains(status, 'aid')": ["Émile", "de Vries"],
    "select name from people where not (status <> 'open')": ["de Vries"],
    "select name from people where status <> 'paid' and status is not null": ["de Vries", "Bob"],
    "select name from people where status = ''": ["Émile"],
    "select name from people where status = null": ["Émile"],
    "select name from people where status <> ''": ["Zoe", "de Vries", "Bob"],
    "select name from people where paid <> 0": ["Zoe", "de Vries"],
    "select name from people where paid <> fee": ["Émile", "de Vries"],
    'select count(*) from people where name not in (select name from "left.csv")': [3],
    "select count(*) from (select fee, lag(fee) over () p from people) where p <> fee": [3],
    "select count(*) from (select lower(status) as status from people group by status)": [3],
    'select name from (from "left.csv" union all from turned)': ["Zoe", None, "Ann"],
    'select name, city from "left.csv" union all select city, name from turned': [
        "Zoe",
        None,
        "Ann",
    ],
    "select city, name from turned union all select name, city from turned": ["Bern", "Ann"],
    "select name from turned union all select who from other": ["Ann", "Eve"],
    "select sum(coalesce(debit, 0) - coalesce(credit, 0)) from ledger": [3],
    "select sum(fee - paid) from people where paid is not null": [5],
    "select name from people where coalesce(paid, 0) < fee": ["Émile", "de Vries"],
    "select name from people where paid < fee and paid is not null": ["de Vries"],
    "select name from people where paid > 10": ["de Vries"],
    "select name || ': ' || status from people where fee = 20": ["Émile: "],
    "select coalesce(name || status, '?') from people where fee = 20": ["?"],
    """select count(*) from ledger where "at"::date <= '2026-03-31'""": [2],
    """select count(*) from ledger where "at" <= '2026-04-30'""": [2],
    "select sum(to_number(note)) from mixed where item in ('a', 'c', 'd')": [4],
    "select item from mixed where try_cast(note as int) is null and note > 'r'": ["e"],
    "select sum(n) from (select to_number(note) n from mixed) where n is not null": [4],
    "select coalesce(try_cast(note as int), len(note)) from mixed where item = 'e'": [4],
    "select to_number(0.123456789)": [0.123456789],
    "select to_char(date '2026-05-04', 'YYYY-Q')": ["2026-2"],
    """select to_char(date '2026-05-04', 'YYYY"Q"Q MON Dy')""": ["2026Q2 MAY Mon"],
    "select to_char(date '2027-01-01', 'IYYY-IW')": ["2026-53"],
    "select to_char(timestamp '2026-05-04 15:07', 'HH:MI AM')": ["03:07 PM"],
    "select date_format(timestamp '2026-05-04 15:07', '%x-%v %M %H:%i')": ["2026-19 May 15:07"],
    "select to_date('26/03/04', 'YY/MM/DD')": [date(2026, 3, 4)],
    "select sum(t) from (values (time '20:00'), (time '08:30')) v(t)": [timedelta(hours=28.5)],
    "select date_trunc('month', date), sum(amount) from quiet group by 1 order by 1": [],
    "select month(date), upper(region), round(sum(amount), 2) from quiet group by all": [],
    "select cast(1.5 as decimal(9, 1))": [Decimal("1.5")],
}


@pytest.mark.slow
@pytest.mark.parametrize("sql", MEANT)
def test_a_query_gives_what_a_person_means(tables, sql):
    assert [row[0] for row in tables(FILES).query(sql)] == MEANT[sql]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("select * from turned union all select * from other", "(city, name) and (town, who)"),
        ('from "left.csv" except from turned', "The columns differ"),
        ("from people where paid < fee", "blank in paid < fee"),
        ("from people where fee - paid > 0", "blank in fee - paid > 0"),
        ("select sum(debit - credit) from ledger", "blank in debit - credit"),
        ("""from ledger where "at" between '2026-03-01' and '2026-03-31'""", "times of day"),
        ("""from ledger where "at" = date '2026-03-30'""", "times of day"),
        ("select sum(to_number(note)) from mixed", "cannot read 'about 5' in note"),
        ("select sum(coalesce(to_number(note), 0)) from mixed", "cannot read 'about 5'"),
        ("select try_cast(note as int) from mixed", "TRY_CAST cannot read 'about 5'"),
        ("select to_date(item, 'DMY') from mixed", "to_date cannot read 'a'"),
        ("select to_date('26/13/04', 'YY/MM/DD')", "cannot read"),
        ("select date_format(date '2026-05-04', '%u')", "%u is not known"),
        ("select to_char(date '2026-05-04', 'YYYY-W')", "YYYY-W is not known"),
    ],
)
def test_a_query_with_two_meanings_fails_and_says_why(tables, sql, said):
    with pytest.raises(ToolError) as refused:
        tables(FILES).query(sql)
    assert said in str(refused.value)


def test_mending_leaves_the_names_of_the_columns(tables):
    rows = tables(FILES).query("select max(name), sum(to_number(fee)), count(*) from people")
    assert rows.columns == ['max("name")', "sum(to_number(fee))", "count"]
