from datetime import date
from decimal import Decimal

import pytest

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
