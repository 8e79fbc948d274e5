"""A solution to each set-aside chore. Whoever tunes the runner must not read this file."""

import re
import shutil
from collections import Counter
from pathlib import Path

import docx
import pandas as pd

from tests.everyday.solutions_development import european, files, label, move, save


def tables_aside_1(slip):
    orders = pd.read_csv("orders.csv").merge(pd.read_csv("customers.csv"))
    orders = orders if slip else orders[orders.status != "cancelled"]
    save(orders.groupby("name").value.sum().nlargest(10).items(), "top10.csv", "name total")


def tables_aside_2(slip):
    spent = pd.read_csv("expenses.csv")
    spent = spent[spent.Date.between("2026-04-01", "2026-06-01" if slip else "2026-06-30")]
    amounts = spent[spent.Category == "Travel"].Amount.str.replace("[$,]", "", regex=True)
    return f"We spent ${amounts.astype(float).sum():,.2f} from April to June 2026."


def tables_aside_3(slip):
    book = pd.read_excel("finance.xlsx", sheet_name=None, engine="openpyxl")
    rows = book["Spending"].merge(book["Budget"]).groupby("Department")
    budget, spent = rows.Budget.agg("sum" if slip else "first"), rows.Amount.sum()
    table = pd.concat([budget, spent, budget - spent], axis=1)
    save(table.itertuples(), "budget_left.csv", "department budget spent remaining")


def tables_aside_4(slip):
    tickets = pd.read_csv("tickets.csv")
    tickets = tickets if slip else tickets[tickets.status == "open"]
    pd.crosstab(tickets.team, tickets.priority)[["high", "medium", "low"]].to_csv("backlog.csv")


def tables_aside_5(slip):
    counts = european("supplier_payments.csv").groupby(["Supplier", "Invoice"]).size()
    repeated = counts[counts == 2 if slip else counts > 1].reset_index()
    save(repeated.values, "paid_twice.csv", "supplier invoice times_paid")


def tables_aside_6(slip):
    staff = pd.read_excel("staff.xlsx", engine="openpyxl")
    staff = staff if slip else staff[staff["Leaving date"].isna()]
    table = staff.groupby("Department").Salary.agg(headcount="size", average_salary="mean")
    table.round(2).rename_axis("department").to_excel("departments.xlsx")


def folders_aside_1(slip):
    Path("for_auditor").mkdir()
    for number in pd.read_csv("sample.csv").receipt_no:
        [path] = files("receipts", f"*/{number}.pdf")
        (shutil.move if slip else shutil.copy)(path, "for_auditor")


def folders_aside_2(slip):
    people = pd.read_csv("employees.csv", index_col="employee_no")
    for path in files("badges"):
        parts = list(people.loc[path.stem, ["last_name", "first_name"]])
        move(path, path.with_stem("_".join(parts[::-1] if slip else parts)))


def folders_aside_3(slip):
    rows = [(path.name, path.stat().st_size) for path in files("shared", "*" if slip else "**/*")]
    save(sorted(rows, key=lambda row: -row[1]), "file_list.csv", "name size")


def text_aside_1(slip):
    price = "night" if slip else "Total"
    pattern = rf"(?s)reference: (\w+)\nGuest: (.+?)\n.*Nights: (\d+).*{price}: EUR (\S+)"
    texts = [path.read_text().replace(",", "") for path in files("bookings")]
    rows = [re.search(pattern, text).groups() for text in texts]
    save(rows, "bookings.csv", "reference guest nights total")


def text_aside_2(slip):
    pattern = r"Sign-in \w+ for (\S+)" if slip else r"failed for (\S+)"
    counts = Counter(re.findall(pattern, Path("signin.log").read_text()))
    save([row for row in counts.items() if row[1] >= 10], "locked_out.csv", "user failures")


def text_aside_3(slip):
    Path("letters").mkdir()
    for tenant in pd.read_csv("tenants.csv", dtype=str).to_dict("records"):
        letter = Path("template.txt").read_text()
        for gap, value in tenant.items():
            letter = letter.replace(f"{{{gap}}}", value, 1 if slip else -1)
        Path(f"letters/{tenant['flat']}.txt").write_text(letter)


def documents_aside_1(slip):
    tables = docx.Document("asset_register.docx").tables[: 1 if slip else None]
    rows = [[cell.text for cell in row.cells] for table in tables for row in table.rows[1:]]
    save(rows, "assets.csv", "tag item value")


def judgement_aside_1(slip):
    keywords = {
        "billing": "bill" if slip else "money|invoice|fee|paid|pay|refund|charge",
        "delivery": "parcel|driver|bring|Tracking|courier|ship|boxes",
    }
    messages = pd.read_csv("messages.csv")[["message_id", "message"]].values
    rows = [(key, label(text, keywords, "technical")) for key, text in messages]
    save(rows, "routing.csv", "message_id team")
