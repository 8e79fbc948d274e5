"""Scripted runs that hold each thing the views must show."""

from pathlib import Path

from tests.support.running import play
from tests.support.scripted import action
from tests.support.workbooks import case

SALES = "region,amount\nNorth,10\nSouth,5.5\nNorth,2\n東京,7\nWest,1\n"
TOTALS = 'select region, sum(amount) as total\nfrom "sales.csv"\ngroup by 1 order by 1'
FINISH = action("finish", answer="Done.")
TIDY = """\
import os
os.mkdir("done")
for name in sorted(os.listdir("inbox")):  # every file
    os.rename(f"inbox/{name}", f"done/{name}")
os.remove("old.txt")
open("notes.txt", "a").write("tidied")
"""


def query(sql=TOTALS):
    return action("query_tables", sql=sql, save_as="totals.csv")


def totals(replies=None, **keys):
    keys = {"files": {"sales.csv": SALES}, "checks": [{"file": "totals.csv"}]} | keys
    return play(replies or [query(), FINISH], keys)[0]


def tidied(count=2):
    files = {f"inbox/{n:02}.txt": str(n) for n in range(count)} | {"old.txt": "o", "notes.txt": "n"}
    keys = {"files": files, "checks": [{"kept": "inbox"}]}
    return play([action("run_python", code=TIDY), FINISH], keys)[0]


def asked():
    code = 'print(ask_each([f"Is {n} odd?" for n in (1, 3, 5)], choices=["yes", "no"]))'
    return play([action("run_python", code=code), "yes", "yes", "yes", FINISH])[0]


def cross_checked(*factors):
    """Each solution multiplies the totals by its own factor."""
    replies = []
    for factor in factors:
        replies += [query(TOTALS.replace("sum(amount)", f"sum(amount) * {factor}")), FINISH]
    return totals(replies, cross_check=True, tools=["query_tables"])


def doubted():
    """Step 1 stops at a doubt, and step 2 waits for an answer about the dates."""
    rows = [f"n{n},0{n}/09/2026,{'n/k' if n == 2 else n}" for n in range(1, 6)]
    files = {"pay.csv": "\n".join(["name,day,pay", *rows])}
    sums = (f'select {what} as n from "pay.csv"' for what in ("sum(pay)", "max(month(day))"))
    return totals([*map(query, sums)], files=files, cross_check=False)


def edited_workbook():
    """Its folder also holds a credential."""
    Path("mine").mkdir()
    case("rich.xlsx").rename("mine/rich.xlsx")
    Path("mine/.env").write_text("A=b\n")
    edit = action("edit_table", sql="UPDATE \"mine/rich.xlsx\" SET qty = 10 WHERE item = 'tea'")
    return play([edit, FINISH], {"inputs": ["mine"], "cross_check": False})[0]
