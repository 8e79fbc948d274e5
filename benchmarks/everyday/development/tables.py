"""Data and right results for the development chores on tables."""

from collections import Counter
from datetime import date, timedelta

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    CITIES,
    Draw,
    Row,
    csv_file,
    email,
    grid,
    totals,
    words,
    xlsx_file,
)
from benchmarks.everyday.grading import Answer, Folder, Table, table_of


def sales_by_region(draw: Draw) -> Case:
    regions, products, sellers = (
        words("North South East West Central"),
        draw.products(30),
        draw.people(12),
    )
    sales: list[Row] = [
        {
            "order_id": 10001 + n,
            "date": day,
            "region": draw.choice(regions),
            "salesperson": draw.choice(sellers),
            "product": draw.choice(products),
            "amount": draw.money(5, 900),
        }
        for n, day in enumerate(draw.days(3000))
    ]
    sums = totals((sale["region"], sale["amount"]) for sale in sales)
    return Case(
        {"sales.csv": csv_file(sales)}, Table("totals.csv", ["region", "total"], list(sums.items()))
    )


def spending_by_month(draw: Draw) -> Case:
    payees = draw.companies(40)
    bookings: list[Row] = [
        {
            "Date": day,
            "Payee": draw.choice(payees),
            "Reference": f"REF{draw.randint(100000, 999999)}",
            "Amount": draw.money(500, 9000) if draw.chance(0.2) else -draw.money(3, 1800),
        }
        for day in draw.days(1100)
    ]
    spent = totals((f"{b['Date']:%Y-%m}", -b["Amount"]) for b in bookings if b["Amount"] < 0)
    return Case(
        {"bank.csv": csv_file(bookings, european=True)},
        Table("monthly.csv", ["month", "spent"], list(spent.items())),
    )


def unpaid_invoices(draw: Draw) -> Case:
    customers = draw.companies(60)
    invoices: list[Row] = [
        {
            "invoice_no": f"INV-{2001 + n}",
            "customer": draw.choice(customers),
            "issued": day,
            "amount": draw.money(80, 6000),
        }
        for n, day in enumerate(draw.days(800))
    ]
    paid = draw.sample(invoices, draw.randint(690, 740))
    payments: list[Row] = [
        {
            "payment_id": f"P{50001 + n}",
            "paid_on": invoice["issued"] + timedelta(days=draw.randint(1, 10)),
            "reference": invoice["invoice_no"],
            "amount": invoice["amount"],
        }
        for n, invoice in enumerate(paid)
    ]
    settled = {payment["reference"] for payment in payments}
    unpaid = [invoice for invoice in invoices if invoice["invoice_no"] not in settled]
    files = {"invoices.csv": csv_file(invoices), "payments.csv": csv_file(payments)}
    return Case(files, table_of("unpaid.csv", unpaid, "invoice_no", "customer", "amount"))


def duplicate_contacts(draw: Draw) -> Case:
    companies = draw.companies(80)
    contacts: list[Row] = []
    latest = []
    for name in draw.people(600):
        for day in sorted(set(draw.days(draw.weighted({1: 7, 2: 2, 3: 1})))):
            address = email(name).title() if draw.chance(0.15) else email(name)
            contacts.append(
                {"name": name, "email": address, "company": draw.choice(companies), "updated": day}
            )
        latest.append(contacts[-1])
    return Case(
        {"contacts.csv": csv_file(draw.shuffled(contacts))}, table_of("contacts_clean.csv", latest)
    )


def combine_exports(draw: Draw) -> Case:
    products = draw.products(40)
    orders: list[Row] = [
        {
            "order_id": f"A{number}",
            "date": day,
            "shop": draw.choice(CITIES),
            "product": draw.choice(products),
            "amount": draw.money(4, 300),
        }
        for number, day in zip(draw.sample(range(10000, 99999), 1600), draw.days(1600), strict=True)
    ]
    files = {
        f"exports/{city.lower()}.csv": csv_file(
            [order for order in orders if order["shop"] == city]
        )
        for city in CITIES
    }
    return Case(files, table_of("all_orders.csv", orders, sorted_by="date"))


def low_stock(draw: Draw) -> Case:
    suppliers = draw.companies(9)
    stock: list[Row] = [
        {
            "SKU": f"SK-{1001 + n}",
            "Item": f"{product} {size}",
            "Supplier": draw.choice(suppliers),
            "In stock": draw.randint(0, 160),
            "Reorder level": draw.choice([10, 20, 25, 50]),
        }
        for n, (product, size) in enumerate((p, s) for p in draw.products(150) for s in "SML")
    ]
    low = [
        (row["SKU"], row["Item"], short)
        for row in stock
        if (short := row["Reorder level"] - row["In stock"]) > 0
    ]
    sheet = [["Warehouse stock count"], ["Counted on 18 December 2026"], [], *grid(stock)]
    return Case(
        {"stock.xlsx": xlsx_file({"Stock": sheet})},
        Table("reorder.csv", ["sku", "item", "shortfall"], low),
    )


def expiring_members(draw: Draw) -> Case:
    members: list[Row] = [
        {
            "Member no": f"{n + 1:05}",
            "Name": name,
            "Email": email(name),
            "Expires": draw.day(date(2027, 1, 1), date(2028, 6, 30)),
            "Auto renew": draw.weighted({"Yes": 2, "No": 3}),
        }
        for n, name in enumerate(draw.people(900))
    ]
    due = [m for m in members if f"{m['Expires']:%Y-%m}" == "2027-03" and m["Auto renew"] == "No"]
    saved = csv_file(members, day_first=True, title="Membership register")
    return Case({"members.csv": saved}, table_of("reminders.csv", due, "Name", "Email", "Expires"))


def revenue_by_category(draw: Draw) -> Case:
    categories = words("Garden Gifts Home Kitchen Office Travel")
    products: list[Row] = [
        {
            "sku": f"P{100 + n}",
            "name": name,
            "category": draw.choice(categories),
            "unit_price": draw.money(2, 150),
        }
        for n, name in enumerate(draw.products(120))
    ]
    sold = [(draw.choice(products), draw.randint(1, 12)) for _ in range(4000)]
    lines = [
        {"order_id": 5001 + n // 3, "sku": product["sku"], "quantity": count}
        for n, (product, count) in enumerate(sold)
    ]
    units = totals((product["category"], count) for product, count in sold)
    revenue = totals(
        (product["category"], count * product["unit_price"]) for product, count in sold
    )
    rows = [(category, units[category], revenue[category]) for category in units]
    files = {"order_lines.csv": csv_file(lines), "products.csv": csv_file(products)}
    return Case(files, Table("categories.csv", ["category", "units", "revenue"], rows))


def latest_courier(draw: Draw) -> Case:
    couriers = draw.shuffled(words("Arrow Bolt Dash Parcelo Relay Swift Trek Zoom"))
    volume = dict(zip(couriers, [9, 6, 4, 2, 2, 2, 3, 3], strict=True))
    lateness = dict(zip(couriers, [0.15, 0.1, 0.12, 0.3, 0.08, 0.18, 0.05, 0.14], strict=True))
    parcels: list[Row] = []
    for n, day in enumerate(draw.days(2600)):
        courier = draw.weighted(volume)
        delay = draw.randint(1, 5) if draw.chance(lateness[courier]) else -draw.randint(0, 2)
        parcels.append(
            {
                "parcel": f"PK{300001 + n}",
                "courier": courier,
                "city": draw.choice(CITIES),
                "promised": day,
                "delivered": day + timedelta(days=delay),
            }
        )
    carried = Counter(parcel["courier"] for parcel in parcels)
    late = Counter(p["courier"] for p in parcels if p["delivered"] > p["promised"])
    worst = max(couriers, key=lambda name: late[name] / carried[name])
    return Case({"deliveries.csv": csv_file(parcels)}, Answer(worst, couriers))


def price_changes(draw: Draw) -> Case:
    products = draw.products(190)
    old, new, changes = [], [], []
    for number in sorted(draw.sample(range(10000, 99999), 700)):
        row: Row = {
            "sku": f"AR-{number}",
            "product": draw.choice(products),
            "price": draw.money(8, 400),
        }
        fate = draw.weighted({"same": 75, "changed": 15, "added": 5, "dropped": 5})
        if fate != "added":
            old.append(row)
        if fate == "changed":
            price = row["price"] + draw.choice([1, 1, -1]) * draw.money(1, 6)
            changes.append((row["sku"], row["price"], price))
            row = row | {"price": price}
        if fate != "dropped":
            new.append(row)
    files = {"prices_old.csv": csv_file(old), "prices_new.csv": csv_file(new)}
    return Case(files, Table("price_changes.csv", ["sku", "old_price", "new_price"], changes))


def prices_with_vat(draw: Draw) -> Case:
    products = draw.products(190)
    articles: list[Row] = [
        {
            "code": f"{number:06}",
            "article": draw.choice(products),
            "net_price": draw.money(2, 1400),
            "vat_rate": draw.weighted({19: 3, 7: 1}),
        }
        for number in sorted(draw.sample(range(100, 60000), 650))
    ]
    rows = [
        (a["code"], a["article"], a["net_price"] * (100 + a["vat_rate"]) / 100) for a in articles
    ]
    expected = Table("shop_prices.csv", ["code", "article", "gross_price"], rows)
    return Case({"catalogue.csv": csv_file(articles, european=True)}, expected)


def split_by_office(draw: Draw) -> Case:
    companies = draw.companies(200)
    leads: list[Row] = [
        {
            "lead_id": f"L{1001 + n}",
            "contact": name,
            "company": draw.choice(companies),
            "office": draw.choice(CITIES),
            "value": draw.randrange(500, 40000, 100),
        }
        for n, name in enumerate(draw.people(950))
    ]
    parts = [
        table_of(f"by_office/{city}.csv", (lead for lead in leads if lead["office"] == city))
        for city in CITIES
    ]
    return Case(
        {"leads.csv": csv_file(leads)}, Folder("by_office", {part.path: part for part in parts})
    )
