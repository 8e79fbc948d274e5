"""Data and right results for the set-aside chores on tables."""

from collections import Counter
from datetime import date

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    CITIES,
    DEPARTMENTS,
    Draw,
    Row,
    csv_file,
    grid,
    totals,
    words,
    xlsx_file,
)
from benchmarks.everyday.grading import Answer, Table


def aside_1(draw: Draw) -> Case:
    names = {f"C{101 + n}": name for n, name in enumerate(draw.companies(150))}
    customers = [
        {"customer_id": key, "name": name, "city": draw.choice(CITIES)}
        for key, name in names.items()
    ]
    orders: list[Row] = [
        {
            "order_id": 70001 + n,
            "customer_id": draw.choice(list(names)),
            "ordered": day,
            "status": draw.weighted({"delivered": 7, "shipped": 2, "cancelled": 1}),
            "value": draw.money(20, 2500),
        }
        for n, day in enumerate(draw.days(2500))
    ]
    sums = totals(
        (names[o["customer_id"]], o["value"]) for o in orders if o["status"] != "cancelled"
    )
    top = sorted(sums.items(), key=lambda pair: -pair[1])[:10]
    files = {"orders.csv": csv_file(orders), "customers.csv": csv_file(customers)}
    return Case(files, Table("top10.csv", ["name", "total"], top, sorted_by="total"))


def aside_2(draw: Draw) -> Case:
    people, categories = draw.people(35), words("Travel Meals Software Training Equipment")
    expenses: list[Row] = [
        {
            "Date": day,
            "Employee": draw.choice(people),
            "Category": draw.choice(categories),
            "Amount": draw.money(6, 1700),
        }
        for day in draw.days(1400)
    ]
    spent = sum(
        e["Amount"] for e in expenses if e["Category"] == "Travel" and 4 <= e["Date"].month <= 6
    )
    shown = [expense | {"Amount": f"${expense['Amount']:,}"} for expense in expenses]
    return Case({"expenses.csv": csv_file(shown)}, Answer(spent))


def aside_3(draw: Draw) -> Case:
    suppliers = draw.companies(30)
    budgets = {department: draw.randrange(60000, 120000, 1000) for department in DEPARTMENTS}
    spending: list[Row] = [
        {
            "Date": day,
            "Department": draw.choice(DEPARTMENTS),
            "Supplier": draw.choice(suppliers),
            "Amount": draw.money(20, 1800),
        }
        for day in draw.days(600)
    ]
    spent = totals((row["Department"], row["Amount"]) for row in spending)
    rows = [(name, budget, spent[name], budget - spent[name]) for name, budget in budgets.items()]
    book = xlsx_file(
        {"Budget": [("Department", "Budget"), *budgets.items()], "Spending": grid(spending)}
    )
    return Case(
        {"finance.xlsx": book},
        Table("budget_left.csv", ["department", "budget", "spent", "remaining"], rows),
    )


def aside_4(draw: Draw) -> Case:
    teams = words("Accounts Devices Facilities Network Payroll Website")
    tickets: list[Row] = [
        {
            "ticket": f"T-{4001 + n}",
            "opened": day,
            "team": draw.choice(teams),
            "priority": draw.weighted({"high": 2, "medium": 4, "low": 3}),
            "status": draw.weighted({"open": 1, "closed": 3}),
        }
        for n, day in enumerate(draw.days(1800))
    ]
    counts = Counter((t["team"], t["priority"]) for t in tickets if t["status"] == "open")
    rows = [
        (team, counts[team, "high"], counts[team, "medium"], counts[team, "low"]) for team in teams
    ]
    return Case(
        {"tickets.csv": csv_file(tickets)},
        Table("backlog.csv", ["team", "high", "medium", "low"], rows),
    )


def aside_5(draw: Draw) -> Case:
    bills = draw.sample(
        [(name, f"R-{n}") for name in draw.companies(25) for n in range(1001, 1400)], 1200
    )
    payments: list[Row] = []
    repeated = []
    for supplier, invoice in bills:
        times, amount = draw.weighted({1: 96, 2: 3, 3: 1}), draw.money(40, 7000)
        payments += [
            {"Paid on": day, "Supplier": supplier, "Invoice": invoice, "Amount": amount}
            for day in draw.days(times)
        ]
        if times > 1:
            repeated.append((supplier, invoice, times))
    payments.sort(key=lambda payment: payment["Paid on"])
    expected = Table("paid_twice.csv", ["supplier", "invoice", "times_paid"], repeated)
    return Case({"supplier_payments.csv": csv_file(payments, european=True)}, expected)


def aside_6(draw: Draw) -> Case:
    staff: list[Row] = [
        {
            "Name": name,
            "Department": draw.choice(DEPARTMENTS),
            "Salary": draw.randrange(26000, 98000, 50),
            "Start date": draw.day(date(2015, 1, 1), date(2025, 12, 31)),
            "Leaving date": draw.day() if draw.chance(0.2) else None,
        }
        for name in draw.people(500)
    ]
    current = [person for person in staff if not person["Leaving date"]]
    heads = Counter(person["Department"] for person in current)
    pay = totals((person["Department"], person["Salary"]) for person in current)
    rows = [(department, count, pay[department] / count) for department, count in heads.items()]
    expected = Table("departments.xlsx", ["department", "headcount", "average_salary"], rows)
    return Case({"staff.xlsx": xlsx_file({"Staff": grid(staff)})}, expected)
