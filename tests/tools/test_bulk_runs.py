"""A model that ignores every warning cannot end with a wrong sum of a folder's invoices."""

import pytest

from tests.support.running import events, play
from tests.support.scripted import action

pytestmark = pytest.mark.slow

INVOICES = {f"inv/{n}.txt": f"Client: C{n}\nTotal due: $30.00\n" for n in range(5)}
INVOICES["inv/5.txt"] = "Client: X\nAmount due: $900.00\n"


@pytest.mark.parametrize(
    "call",
    [
        action("query_tables", sql="SELECT sum(total_due) FROM inv", save_as="t.csv"),
        action("run_python", code="print(read_table('inv')['total_due'].sum())"),
        action("delete_files", files=["inv"], where="total_due < 1000"),
    ],
)
def test_an_invoice_with_another_label_fails_the_call(call):
    tools = ["query_tables", "run_python", "delete_files"]
    result, _ = play([call, action("give_up", reason="No.")], {"files": INVOICES, "tools": tools})
    doubts = (events(result.log, "call_finished")[0]["structured"] or {}).get("doubts", [])
    assert [(doubt["kind"], doubt["values"]) for doubt in doubts] == [
        ("label_renamed", ["inv/5.txt", "amount_due"])
    ]
