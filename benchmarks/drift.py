"""Saves each development chore's solution, and plays it on another seed's data, as is and drifted.

    python -m benchmarks.drift [CHORE...]

It needs no model, and exits 1 if a recipe is wrong with exit 0 or stops at ordinary data.
"""

import csv
import inspect
import io
import random
import re
import shutil
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.everyday import names, prepare
from benchmarks.everyday.chores import case, write_inputs
from benchmarks.everyday.grading import Wrong
from runner import run, save
from tests.everyday import solutions_development as solutions
from tests.support.recipes import script
from tests.support.scripted import ScriptedServer, action

# For a chore on tables: a file, a text column that decides the result, and a figure that does.
DECISIVE = {
    "tables-sales-by-region": ("sales.csv", "region", "amount"),
    "tables-spending-by-month": ("bank.csv", None, "Amount"),
    "tables-unpaid-invoices": ("payments.csv", "reference", None),
    "tables-duplicate-contacts": ("contacts.csv", None, "updated"),
    "tables-combine-exports": ("exports/leeds.csv", None, "date"),
    "tables-expiring-members": ("members.csv", "Auto renew", "Expires"),
    "tables-revenue-by-category": ("order_lines.csv", "sku", "quantity"),
    "tables-latest-courier": ("deliveries.csv", "courier", "delivered"),
    "tables-price-changes": ("prices_new.csv", "sku", "price"),
    "tables-prices-with-vat": ("catalogue.csv", None, "vat_rate"),
    "tables-split-by-office": ("leads.csv", "office", None),
}


def program(name):
    """The solution as a script, with only the helpers and imports that it needs."""
    function = name.replace("-", "_")
    code = f"{inspect.getsource(getattr(solutions, function))}\nanswer = {function}(False)\n"
    for helper in ("save", "files", "move", "european", "label"):
        if re.search(rf"(?<![\w.]){helper}\(", code):
            code = f"{inspect.getsource(getattr(solutions, helper))}\n{code}"
    imports = [f"import {module}\n" for module in ("docx", "pypdf") if f"{module}." in code]
    return "".join(imports) + code + "print(answer or 'Done.')"


def rewrite(path, column, change, draw):
    """Change one cell in three of a column."""
    text = Path(path).read_text("utf-8-sig", "surrogateescape")
    delimiter = ";" if text.count(";") > text.count("\n") else ","
    rows = list(csv.reader(io.StringIO(text), delimiter=delimiter))
    top = next(at for at, row in enumerate(rows) if column in row)
    at = rows[top].index(column)
    for row in draw.sample(rows[top + 1 :], len(rows) // 3):
        row[at] = change(row[at])
    with Path(path).open("w", newline="", errors="surrogateescape") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def edit(path, change):
    Path(path).write_bytes(change(Path(path).read_bytes()))


def with_total(data):
    last = data.splitlines()[-1]
    delimiter = b";" if b";" in last else b","
    return data + delimiter.join([b"Total", *[b""] * (last.count(delimiter) - 1), b"708"]) + b"\n"


def drifts(name, draw):
    """Each is a change to the files here. None changes what the right result is."""
    if name in DECISIVE:
        path, word, figure = DECISIVE[name]
        yield "cut off", lambda: edit(path, lambda data: data.rstrip()[: -draw.randint(1, 3)])
        yield "total", lambda: edit(path, with_total)
        if word:
            yield "case", lambda: rewrite(path, word, str.swapcase, draw)
            yield "spaces", lambda: rewrite(path, word, "{} ".format, draw)
        yield "blanks", lambda: rewrite(path, figure or word, lambda _: "", draw)
    if name == "tables-expiring-members":
        yield "year", lambda: edit(path, lambda data: re.sub(rb"/202[78]", b"/2029", data))
    if name == "tables-combine-exports":
        yield "copy", lambda: shutil.copy(path, "exports/leeds (1).csv")
        yield "gap", Path(path).unlink
    if name == "text-collect-errors":
        yield "case", lambda: edit("logs/api.log", lambda data: data.replace(b"ERROR", b"Error"))
    if name == "text-missing-pages":
        yield "cut off", lambda: edit("access.log", lambda data: data[:-8])
    if name.startswith("folders") or name == "text-change-company-name":
        yield "again", lambda: getattr(solutions, name.replace("-", "_"))(False)


def verdict(name, goal, drift):
    for top in {path.split("/")[0] for path in case(name, 2).files}:
        shutil.rmtree(top) if Path(top).is_dir() else Path(top).unlink()
    write_inputs(name, Path(), 2)
    drift()
    if not (result := run(goal, no_model=True, runs_dir="runs")).ok:
        return "stopped"
    try:
        case(name, 2).expected.check(result.workspace, result.answer)
    except Wrong:
        return "wrong"
    return "right"


def sweep(name, folder):
    """How the recipe fares on `ordinary` data and with each drift: right, stopped or wrong."""
    goal = prepare(name, folder, 1)
    with chdir(folder):
        is_question = name == "tables-latest-courier"
        answer = solutions.tables_latest_courier(False) if is_question else "Done."
        with ScriptedServer([script(program(name)), action("finish", answer=answer)]) as server:
            model = {"model": "scripted", "base_url": server.url}
            first = run(goal, cross_check=False, runs_dir="runs", **model)
        chore = save(first, "chore.yaml").goal
        changes = [("ordinary", lambda: None), *drifts(name, random.Random(name))]
        return {kind: verdict(name, chore, drift) for kind, drift in changes}


def main(patterns):
    ordinary, drifted = Counter(), Counter()
    for name in names("development", patterns):
        with TemporaryDirectory(prefix="drift-") as scratch:
            found = sweep(name, Path(scratch).resolve())
        print(f"{name}: {', '.join(f'{kind} {how}' for kind, how in found.items())}", flush=True)
        ordinary[found.pop("ordinary")] += 1
        drifted.update(found.values())
    print(f"Ordinary data: {dict(ordinary)}\nDrifted data: {dict(drifted)}")
    return bool(ordinary["stopped"] or ordinary["wrong"] or drifted["wrong"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
