"""A person chooses between programs by what they do, in plain words."""

import pytest

from runner.steplog.events import Call, ToolSpec
from runner.views.paraphrase import in_words

QUERY = """SELECT name, sum(amount) AS total FROM "orders.csv" o LEFT JOIN people p ON o.who = p.id
WHERE status <> 'void' GROUP BY 1 ORDER BY 2 DESC LIMIT 3"""
SCRIPT = """rows = read_table('orders.csv').merge(people, on='id')
sums = rows[rows['status'] != 'void'].groupby('name')['amount'].sum()
write_table(sums.sort_values(ascending=False).head(3), 'top.csv')"""


@pytest.mark.parametrize(
    ("language", "code", "words"),
    [
        (
            "sql",
            QUERY,
            "Read orders.csv; join people on o.who = p.id, keeping rows with no match too; keep "
            "the rows where status is not 'void'; group by name; give name, the sum of amount as "
            "total; sort by total (highest first); keep the first 3.",
        ),
        ("sql", "UPDATE t SET price = price * 2", "In t, set price to price * 2 in every row."),
        ("sql", "SELECT ((", ""),
        (
            "python",
            SCRIPT,
            "Read orders.csv; join people on id, keeping only rows that match; keep the rows where "
            "status is not 'void'; group by name; take the sum of amount; sort by sums (highest "
            "first); keep the first 3; save as top.csv.",
        ),
        ("python", "def (", ""),
    ],
)
def test_a_program_is_told_from_its_syntax(language, code, words):
    spec = ToolSpec("run", "", {"properties": {"code": {}}}, language=language)
    assert in_words(Call("1", "run", {"code": code}), spec) == words


def test_a_bulk_call_is_told_from_its_arguments():
    call = Call("1", "move_files", {"files": ["in/*.pdf"], "into": "{year}", "where": ""})
    assert in_words(call, ToolSpec(call.tool, "", {})) == "Move files in/*.pdf, into {year}."
