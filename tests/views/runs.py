"""Scripted runs that hold each thing the views must show."""

from tests.support.running import play
from tests.support.scripted import action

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
