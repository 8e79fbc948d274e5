"""Data and right results for the development chores on documents."""

from datetime import date
from decimal import Decimal

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    BRANDS,
    Draw,
    Row,
    docx_file,
    grid,
    pdf_file,
    xlsx_file,
)
from benchmarks.everyday.grading import Lines, Table


def bill_totals(draw: Draw) -> Case:
    files, rows = {}, []
    for place, number in enumerate(draw.sample(range(10000, 99999), 30), 1):
        items = {name: draw.money(15, 480) for name in draw.products(draw.randint(1, 5))}
        net = sum(items.values(), Decimal())
        tax = round(net / 5, 2)
        lines = [
            *draw.companies(1),
            f"Invoice number: INV-{number}",
            f"Date: {draw.day():%d %B %Y}",
            "",
            *(f"{name}   ${price}" for name, price in items.items()),
            "",
            f"Subtotal: ${net:,}",
            f"Tax: ${tax:,}",
            f"Total due: ${net + tax:,}",
        ]
        files[f"bills/scan_{place:03}.pdf"] = pdf_file(lines)
        rows.append((f"INV-{number}", net + tax))
    return Case(files, Table("bills.csv", ["invoice_number", "total_due"], rows))


def renewing_contracts(draw: Draw) -> Case:
    usual = [
        "Services. The supplier provides the services in the schedule.",
        "Payment. Invoices are due within 30 days.",
        "Term. This agreement runs for twelve months.",
    ]
    renews = "Automatic renewal. This agreement continues for another year unless notice is given."
    ends = "Expiry. Any renewal must be agreed in writing."
    files, renewing = {}, []
    count = draw.randint(7, 12)
    for place, company in enumerate(draw.companies(24)):
        name = f"{company.replace(' ', '_')}.docx"
        clauses = [*usual, renews if place < count else ends, "Law. English law applies."]
        files[f"contracts/{name}"] = docx_file(
            f"Agreement with {company}", [f"{n}. {clause}" for n, clause in enumerate(clauses, 1)]
        )
        if place < count:
            renewing.append(name)
    return Case(files, Lines("renewing.txt", renewing))


def timesheet_hours(draw: Draw) -> Case:
    files, rows = {}, []
    for name in draw.people(24):
        days = sorted(set(draw.days(26, date(2026, 11, 1), date(2026, 11, 30))))
        entries: list[Row] = [
            {"Date": day, "Project": draw.choice(BRANDS[:6]), "Hours": draw.randint(8, 36) / 4}
            for day in days
        ]
        files[f"timesheets/{name}.xlsx"] = xlsx_file(
            {"November": [["Timesheet, November 2026"], [], *grid(entries)]}
        )
        rows.append((name, sum(entry["Hours"] for entry in entries)))
    return Case(files, Table("hours.csv", ["name", "hours"], rows))
