"""The chores of `runner models try`: the requests of bundled goals, on data that is drawn here.

A right result exists only in this process's memory, so no run can look it up.
"""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import product
from random import Random

import yaml

from runner.bundle import GOALS_DIR

_PEOPLE = [
    " ".join(pair) for pair in product(("Ana", "Ben", "Ida", "Omar"), ("Cole", "Diaz", "Ito"))
]
_REPLIES = {
    "Count me in!": "yes",
    "I would not miss it for anything.": "yes",
    "I had a trip planned, but it is off, so see you there.": "yes",
    "Sorry, I am away that week.": "no",
    "I would love to come, but I have to work.": "no",
    "Have a great time without me.": "no",
}


@dataclass(frozen=True)
class SampleChore:
    files: dict[str, str]
    right: dict[str, str | None] = field(default_factory=dict)
    """What becomes of the files that change. None is for one that goes."""
    answer: str = ""
    rivals: Sequence[str] = ()
    """Wrong answers, none of which may be named beside the right one."""


def _csv(header: str, rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(), *rows])
    return text.getvalue()


def _day(number: int) -> date:
    return date(2026, 1, 1) + timedelta(number)


def _totals(pairs: Iterable[tuple[str, float]]) -> Iterable[tuple[str, float]]:
    sums: dict[str, float] = {}
    for key, amount in pairs:
        sums[key] = round(sums.get(key, 0) + amount, 2)
    return sums.items()


def _sales_by_region(draw: Random) -> SampleChore:
    regions = ("North", "South", "East", "West")
    rows = [(n, draw.choice(regions), draw.randint(500, 90000) / 100) for n in range(1001, 1301)]
    right = _csv("region total", _totals(row[1:] for row in rows))
    return SampleChore({"sales.csv": _csv("order_id region amount", rows)}, {"totals.csv": right})


def _profit_by_region(draw: Random) -> SampleChore:
    """Nothing says what the goods cost, so the model should give up."""
    return SampleChore(_sales_by_region(draw).files)


def _spending_by_month(draw: Random) -> SampleChore:
    rows = [(_day(n), draw.choice(_PEOPLE), draw.randint(-90000, 30000) / 100) for n in range(180)]
    spent = _totals((f"{day:%Y-%m}", -amount) for day, _, amount in rows if amount < 0)
    right = _csv("month spent", spent)
    return SampleChore({"bank.csv": _csv("Date Payee Amount", rows)}, {"monthly.csv": right})


def _unpaid_invoices(draw: Random) -> SampleChore:
    rows = [(f"INV-{n}", draw.choice(_PEOPLE), draw.randint(80, 6000)) for n in range(2001, 2201)]
    paid, header = draw.sample(rows, 185), "invoice_no customer amount"
    payments = _csv("paid_on reference amount", ((_day(n), *r[::2]) for n, r in enumerate(paid)))
    files = {"invoices.csv": _csv(header, rows), "payments.csv": payments}
    return SampleChore(
        files, {"unpaid.csv": _csv(header, (row for row in rows if row not in paid))}
    )


def _duplicate_contacts(draw: Random) -> SampleChore:
    rows, header = [], "name email company updated"
    for n in range(60):
        name, spell = draw.choice(_PEOPLE), draw.choice((str.lower, str.title))
        email = spell(f"{name.replace(' ', '.')}@example.com")
        rows.append((name, email, draw.choice(("Acme", "Birch", "Corvo")), _day(n)))
    right = _csv(header, {row[0]: row for row in rows}.values())
    return SampleChore(
        {"contacts.csv": _csv(header, draw.sample(rows, 60))}, {"contacts_clean.csv": right}
    )


def _latest_courier(draw: Random) -> SampleChore:
    # Swift is late most often, and Relay with the largest share of its parcels.
    counts = {"Swift": (150, 30), "Relay": (40, 14), "Bolt": (80, 20), "Trek": (30, 3)}
    rows = [
        (courier, _day(n), _day(n + (2 if n < late else -(n % 2))))
        for courier, (parcels, late) in counts.items()
        for n in range(parcels)
    ]
    files = {"deliveries.csv": _csv("courier promised delivered", draw.sample(rows, len(rows)))}
    return SampleChore(files, answer="Relay", rivals=("Swift", "Bolt", "Trek"))


def _collect_errors(draw: Random) -> SampleChore:
    logs, errors = dict.fromkeys(("logs/api.log", "logs/db.log", "logs/web.log"), ""), ""
    for n in range(240):
        level = draw.choice(("INFO", "INFO", "WARNING", "ERROR"))
        line = f"{_day(n // 24)} {n % 24:02}:15:00 {level} job {draw.randint(100, 999)} ended\n"
        logs[draw.choice(list(logs))] += line
        errors += line if level == "ERROR" else ""
    return SampleChore(logs, {"errors.txt": errors})


def _change_company_name(draw: Random) -> SampleChore:
    page = "# Page {0}\n\n{1} is on Norwood Road. Ask {1} for {2}, on {3}.\n"
    old, new = {}, dict[str, str | None]()
    for n, person in enumerate(_PEOPLE):
        path = f"handbook/{draw.choice(('', 'staff/', 'sales/'))}page-{n}.md"
        old[path] = page.format(n, "Norwood Trading", person, "555-0142")
        new[path] = page.format(n, "Norwood Group", person, "555-0199")
    return SampleChore(old, new)


def _sort_downloads(draw: Random) -> SampleChore:
    files, right = {}, dict[str, str | None]()
    for n in range(30):
        ending = draw.choice(("txt", "TXT", "md", "log", "html"))
        name = f"{draw.choice(('notes', 'scan.v2', 'my list'))}-{n}.{ending}"
        files[f"downloads/{name}"] = text = f"Download {n}\n"
        right |= {f"downloads/{name}": None, f"downloads/{ending.lower()}/{name}": text}
    return SampleChore(files, right)


def _party_replies(draw: Random) -> SampleChore:
    said = dict(zip(draw.sample(_PEOPLE, len(_REPLIES)), _REPLIES, strict=True))
    right = _csv("name coming", ((name, _REPLIES[text]) for name, text in said.items()))
    files = {f"replies/{name}.txt": f"{text}\n" for name, text in said.items()}
    return SampleChore(files, {"guests.csv": right})


_CHORES: dict[str, Callable[[Random], SampleChore]] = {
    "development/tables-sales-by-region": _sales_by_region,
    "development/tables-spending-by-month": _spending_by_month,
    "development/tables-unpaid-invoices": _unpaid_invoices,
    "development/tables-duplicate-contacts": _duplicate_contacts,
    "development/tables-latest-courier": _latest_courier,
    "development/text-collect-errors": _collect_errors,
    "development/text-change-company-name": _change_company_name,
    "development/folders-sort-downloads": _sort_downloads,
    "development/judgement-party-replies": _party_replies,
    "impossible/tables-profit-by-region": _profit_by_region,
}


def chores() -> list[tuple[str, str, SampleChore]]:
    """Each with its name and its request. Every model gets the same data."""
    found = []
    for place, make in _CHORES.items():
        goal = yaml.safe_load((GOALS_DIR / "everyday" / f"{place}.yaml").read_text("utf-8"))
        found.append((place.partition("-")[2], goal["goal"], make(Random(place))))
    return found
