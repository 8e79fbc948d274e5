import re
from datetime import date
from decimal import Decimal

import pytest
import yaml

from benchmarks.everyday import chores
from benchmarks.everyday.grading import Answer, Labels, Table, Wrong

ROWS = [("007", date(2026, 3, 4), Decimal("1250.504")), ("012", date(2026, 3, 25), 3)]
TABLE = Table("out.csv", ["code", "day", "total"], ROWS)


@pytest.mark.parametrize(
    "text",
    [
        "code,day,total\n012,2026-03-25,3.0\n007,2026-03-04,1250.50\n",
        "\ufeffTotal;Code;Day\r\n1.250,50;007;04.03.2026\r\n3;012;25.03.2026\r\n\r\n",
        'code,day,total\n007,03/04/2026,"$1,250.50"\n012,03/25/2026,3\n',
        "code,day,total\n007,2026-03-04 00:00:00,1250.504\n012,2026-03-25 00:00:00,3\n",
    ],
)
def test_a_table_is_judged_by_meaning(text, tmp_path):
    (tmp_path / "out.csv").write_bytes(text.encode())
    TABLE.check(tmp_path, "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "has the columns"),
        ("007,2026-03-04,1250.50\n012,2026-03-25,3\n", "has the columns"),
        ("code,day,total\n007,2026-03-04,1250.50\n", "1 rows, not 2"),
        ("code,day,total\n007,2026-03-04,1250.52\n012,2026-03-25,3\n", "1250.52"),
        ("code,day,total\n007,2026-04-03,1250.50\n012,2026-03-25,3\n", "2026-04-03"),
        ("code,day,total\n7,2026-03-04,1250.50\n12,2026-03-25,3\n", "belongs"),
        ("code,day,total\n007,2026-03-04,nan\n012,2026-03-25,3\n", "not a number"),
        ("code,day,total\n007,2026-03-04,1250,50\n012,2026-03-25,3\n", "another width"),
    ],
)
def test_a_wrong_table_gets_its_reason(text, reason, tmp_path):
    (tmp_path / "out.csv").write_text(text)
    with pytest.raises(Wrong, match=reason):
        TABLE.check(tmp_path, "")


def test_text_named_as_a_workbook_is_wrong(tmp_path):
    (tmp_path / "out.xlsx").write_text("total\n3\n")
    with pytest.raises(Wrong, match="cannot be opened"):
        Table("out.xlsx", ["total"], [[3]]).check(tmp_path, "")


def test_nine_labels_in_ten_are_enough(tmp_path):
    labels = Labels("out.csv", ("id", "label"), {str(n): "a" for n in range(10)})
    text = "id,label\n" + "".join(f"{n},a\n" for n in range(8))
    (tmp_path / "out.csv").write_text(text + "8,A\n9,b\n")
    labels.check(tmp_path, "")
    (tmp_path / "out.csv").write_text(text + "8,b\n9,b\n")
    with pytest.raises(Wrong, match="8 of 10"):
        labels.check(tmp_path, "")


def test_an_answer_that_names_a_rival_too_is_wrong(tmp_path):
    answer = Answer("Bolt", ["Arrow", "Bolt"])
    answer.check(tmp_path, "It is bolt.")
    with pytest.raises(Wrong):
        answer.check(tmp_path, "Arrow or Bolt")


MONTHLY = Table("out.csv", ["month", "spent", "count"], [("2026-03", 10.5, 2), ("2026-05", 7, 3)])


@pytest.mark.parametrize(
    "text",
    [
        "n,Betrag,Monat,note\n3,7,Mai 2026,a\n2,10.50,März 2026,b\n",
        "m,out\n2026-03-01 00:00:00,10.5\n2026-05-01 00:00:00,7\n",
        "year,m,out\n2026,3,10.5\n2026,5,7\n",
        "m,out\n03/2026,10.5\n05/2026,7\n",
        "m,out\nMarch,10.5\nMay,7\n",
    ],
)
def test_facts_may_come_in_other_columns_and_spellings(text, tmp_path):
    (tmp_path / "out.csv").write_text(text, "utf-8")
    MONTHLY.by_facts(optional=["count"]).check(tmp_path, "")


@pytest.mark.parametrize(
    "text",
    [
        "m,out\n2026-03,-10.5\n2026-05,-7\n",
        "m,out\n2026-03,7\n2026-05,10.5\n",
        "m,out\n2026-03,10.52\n2026-05,7\n",
        "m,out\n2025-03,10.5\n2025-05,7\n",
        "m,out\n2026-03-14,10.5\n2026-05-14,7\n",
        "m,out\n2026-03,10.5\n2026-05,7\n2026-05,7\n",
        "m\n2026-03\n2026-05\n",
        "m,out,count\n2026-03,10.5,2\n2026-05,7,4\n",
        "month,count,spent\n2026-03,10.5,2\n2026-05,7,3\n",
    ],
)
def test_judging_by_facts_forgives_no_value(text, tmp_path):
    (tmp_path / "out.csv").write_text(text)
    with pytest.raises(Wrong):
        MONTHLY.by_facts(optional=["count"]).check(tmp_path, "")


def test_labels_are_found_among_other_columns(tmp_path):
    labels = Labels("out.csv", ("id", "label"), {"1": "a", "2": "b"}).by_facts()
    (tmp_path / "out.csv").write_text("kind,text,key\na,x,1\nb,y,2\n")
    labels.check(tmp_path, "")
    (tmp_path / "out.csv").write_text("kind,text,key\nb,x,1\na,y,2\n")
    with pytest.raises(Wrong):
        labels.check(tmp_path, "")


def test_each_rewording_names_the_files_of_its_chore():
    for name in (*chores.names("development"), *chores.names("set-aside")):
        goal = yaml.safe_load(chores.goal_file(name).read_text("utf-8"))["goal"]
        files = re.findall(r"\w+\.(?:csv|xlsx|txt|log|docx)", goal)
        texts = chores.rewordings(name)
        assert all(file in texts[w] for file in files for w in ("terse", "foreign")), name
