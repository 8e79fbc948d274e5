"""The examples, from one line to an applied result, with the settings that a new user has."""

import json
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest
import yaml

from runner.bundle import GOALS_DIR
from runner.formats import read_text
from tests.support import examples
from tests.support.recipes import DONE, query
from tests.support.running import model_flags
from tests.support.scripted import ScriptedServer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("true_defaults")]


def example(name):
    return yaml.safe_load((GOALS_DIR / f"{name}.yaml").read_text())


def inputs_of(name):
    Path("sales.csv").unlink()
    for path in (GOALS_DIR / entry for entry in example(name)["inputs"]):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, path.name)
        yield path.name


def do_and_apply(runner, replies, *arguments):
    with ScriptedServer(replies) as server:
        done = runner("do", *arguments, "--json", *model_flags(server))
    assert done.code == 0, done.err
    assert runner("apply").code == 0
    return json.loads(done.out)


def solve(runner, name, solutions, *between):
    first, second = solutions
    replies = [first, *between, DONE, second, DONE]
    result = do_and_apply(runner, replies, example(name)["goal"], *inputs_of(name))
    assert result["evidence"] == "agreement"


def save_and_rerun(runner, *flags):
    saved = runner("save", "-o", "chore.yaml")
    assert saved.code == 0, saved.err
    again = runner("run", "chore.yaml", "--no-model", *flags)
    assert again.code == 0, again.err


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def test_a_workbook_is_reconciled_and_again_after_another_payment(runner):
    def due():
        book = openpyxl.load_workbook("books.xlsx")
        assert (
            book["Invoices"]["D2"].number_format == "#,##0.00" and book["Invoices"]["A1"].font.bold
        )
        return {row[0]: row[2] for row in list(book["Open"].values)[1:]}

    solve(runner, "reconcile", examples.RECONCILE)
    assert due() == {"INV-103": 310, "INV-104": 50, "INV-105": 129.9}
    with Path("bank.csv").open("a") as bank:
        bank.write("2026-04-02,INV-103,310.00\n2026-04-03,INV-105,100.00\n")
    save_and_rerun(runner, "--apply")
    assert due() == {"INV-104": 50, "INV-105": 29.9}


def test_a_report_with_a_chart_is_made_shown_and_made_again_from_new_orders(runner):
    solve(runner, "report", examples.REPORT, query("SELECT 'a later look' FROM shop LIMIT 1", None))
    assert files() == ["chart.png", "report.docx", "shop.csv"]
    page = runner("report", "-o", "-").out
    compared = page.partition('id="solutions"')[2].partition("</section>")[0]
    assert 'alt="chart.png"' in page.partition('id="solutions"')[0]
    assert "savefig" in compared and "a later look" not in compared
    chart = Path("chart.png").read_bytes()
    with Path("shop.csv").open("a") as shop:
        shop.write("09001;30.03.2026;Łódź;paid;1.200,50\n")
    save_and_rerun(runner, "--out", "april")
    assert 'Łódź,"1,200.50"' in read_text(Path("april/report.docx"))
    assert Path("april/chart.png").read_bytes() != chart


def test_photos_are_tidied(runner):
    solve(runner, "tidy", examples.TIDY)
    assert files() == [
        "photos/2025-12/IMG_0412.jpg",
        "photos/2026-01/IMG_0413.jpg",
        "photos/2026-01/IMG_0420.jpg",
        "photos/2026-03/beach.JPG",
    ]


def test_a_git_project_is_fixed(runner):
    def git(*words):
        line = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *words]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    for name, text in example("fix-test")["files"].items():
        Path(name).write_text(text)
    git("init"), git("add", "."), git("commit", "-m", "Start")
    first, second = examples.FIX
    do_and_apply(runner, [first, DONE, second, DONE], example("fix-test")["goal"], ".")
    assert git("status", "--short") == " M shapes.py\n"
    assert "+    return width * height" in git("diff")
