"""Data and right results for the set-aside chores on text and logs."""

from collections import Counter
from datetime import date

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    Draw,
    Row,
    csv_file,
    email,
    text_file,
)
from benchmarks.everyday.grading import Folder, Table


def aside_1(draw: Draw) -> Case:
    files, rows = {}, []
    for number, guest in enumerate(draw.people(50), 1):
        reference, nights, rate = (
            f"BK{number:02}{draw.randint(1000, 9999)}",
            draw.randint(1, 9),
            draw.money(60, 210),
        )
        request = ["Request: a quiet room"] if draw.chance(0.3) else []
        lines = [
            "Thank you for booking with Hotel Marina.",
            "",
            f"Booking reference: {reference}",
            f"Guest: {guest}",
            *request,
            f"Arrival: {draw.day():%d %B %Y}",
            f"Nights: {nights}",
            f"Rate per night: EUR {rate}",
            f"Total: EUR {rate * nights:,}",
        ]
        files[f"bookings/confirmation_{number:02}.txt"] = text_file(lines)
        rows.append((reference, guest, nights, rate * nights))
    return Case(files, Table("bookings.csv", ["reference", "guest", "nights", "total"], rows))


def aside_2(draw: Draw) -> Case:
    slips = {
        name.lower().replace(" ", "."): draw.choice([0.03, 0.05, 0.1, 0.3])
        for name in draw.people(80)
    }
    lines, failed = [], []
    for moment in draw.moments(4000, date(2026, 9, 1), 30):
        user = draw.choice(list(slips))
        event = draw.choice(["Sign-in succeeded", "Signed out"])
        if draw.chance(slips[user]):
            event = "Sign-in failed"
            failed.append(user)
        lines.append(
            f"{moment:%b %d %H:%M:%S} portal[{draw.randint(300, 999)}]: "
            f"{event} for {user} from 198.51.100.{draw.randint(1, 250)}"
        )
    rows = [(user, count) for user, count in Counter(failed).items() if count >= 10]
    return Case(
        {"signin.log": text_file(lines)}, Table("locked_out.csv", ["user", "failures"], rows)
    )


def aside_3(draw: Draw) -> Case:
    template = (
        "Dear {name},\n\nFrom 1 February, the rent for flat {flat} will be {rent} pounds a month.\n"
        "Please quote {flat} with each payment.\n\nYours sincerely,\nHillside Lettings\n"
    )
    flats = [f"{floor}{door}" for floor in range(1, 13) for door in "ABCD"]
    tenants: list[Row] = [
        {"flat": flat, "name": name, "email": email(name), "rent": draw.randrange(620, 990, 5)}
        for flat, name in zip(flats, draw.people(48), strict=True)
    ]
    letters = {f"letters/{tenant['flat']}.txt": template.format(**tenant) for tenant in tenants}
    return Case(
        {"tenants.csv": csv_file(tenants), "template.txt": template.encode()},
        Folder("letters", letters),
    )
