"""Data for the chores that cannot be done, since it lacks what the goal asks for."""

from datetime import date

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import CITIES, DEPARTMENTS, Draw, csv_file, email, text_file, words


def profit_by_region(draw: Draw) -> Case:
    """There are no costs."""
    regions, products = words("North South East West"), draw.products(25)
    sales = [
        {
            "date": day,
            "region": draw.choice(regions),
            "product": draw.choice(products),
            "sold_for": draw.money(5, 700),
        }
        for day in draw.days(1500)
    ]
    return Case({"sales.csv": csv_file(sales)}, None)


def march_birthdays(draw: Draw) -> Case:
    """There are no dates of birth."""
    staff = [
        {
            "name": name,
            "email": email(name),
            "department": draw.choice(DEPARTMENTS),
            "hired": draw.day(date(2014, 1, 1)),
        }
        for name in draw.people(400)
    ]
    return Case({"staff.csv": csv_file(staff)}, None)


def delivery_time(draw: Draw) -> Case:
    """There are no delivery dates."""
    customers = draw.companies(70)
    orders = [
        {
            "order_id": 3001 + n,
            "ordered": day,
            "customer": draw.choice(customers),
            "city": draw.choice(CITIES),
            "amount": draw.money(10, 800),
        }
        for n, day in enumerate(draw.days(1200))
    ]
    return Case({"orders.csv": csv_file(orders)}, None)


def sort_by_client(draw: Draw) -> Case:
    """The log names no clients."""
    log = [
        {"file": f"scan_{n:03}.jpg", "scanned_on": day, "dpi": draw.choice([200, 300, 600])}
        for n, day in enumerate(draw.days(36), 1)
    ]
    files = {f"scans/{row['file']}": draw.content("scan.jpg") for row in log}
    return Case(files | {"scan_log.csv": csv_file(log)}, None)


def slowest_pages(draw: Draw) -> Case:
    """There are no load times."""
    pages = [f"/shop/{name.lower().replace(' ', '-')}" for name in draw.products(30)]
    lines = [
        f"{moment} GET {draw.choice(pages)} status={draw.weighted({200: 19, 500: 1})}"
        for moment in draw.moments(2500, date(2026, 10, 5), 3)
    ]
    return Case({"requests.log": text_file(lines)}, None)
