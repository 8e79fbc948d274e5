"""Data and right results for the development chores on text and logs."""

from collections import Counter
from datetime import date, timedelta

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    Draw,
    email,
    text_file,
    words,
)
from benchmarks.everyday.grading import Folder, Lines, Table


def collect_errors(draw: Draw) -> Case:
    messages = {
        "INFO": ["request {} handled", "job {} finished with no errors", "user {} signed in"],
        "WARNING": ["request {} was slow", "retrying job {} after an error"],
        "ERROR": ["job {} failed: timeout", "cannot reach the database (attempt {})"],
    }
    logs: dict[str, list[str]] = {
        f"logs/{name}.log": [] for name in words("api billing mail search web worker")
    }
    errors = []
    for moment in draw.moments(3000, date(2026, 11, 2), 7):
        level = draw.weighted({"INFO": 85, "WARNING": 11, "ERROR": 4})
        line = f"{moment} {level} {draw.choice(messages[level]).format(draw.randint(1, 9999))}"
        logs[draw.choice(list(logs))].append(line)
        if level == "ERROR":
            errors.append(line)
    return Case(
        {name: text_file(lines) for name, lines in logs.items()},
        Lines("errors.txt", errors, ordered=True),
    )


def missing_pages(draw: Draw) -> Case:
    pages = [f"/shop/{name.lower().replace(' ', '-')}" for name in draw.products(70)]
    gone = {page: draw.randint(1, 12) for page in pages[:18]}
    lines, missed = [], []
    for moment in draw.moments(5000, date(2026, 10, 5), 5):
        status = draw.weighted({200: 85, 304: 6, 404: 8, 500: 1})
        page = draw.weighted(gone) if status == 404 else draw.choice(pages[18:])
        visitor = f"203.0.113.{draw.randint(1, 250)} - - [{moment:%d/%b/%Y:%H:%M:%S} +0000]"
        lines.append(f'{visitor} "GET {page} HTTP/1.1" {status} {draw.randint(200, 9000)}')
        if status == 404:
            missed.append(page)
    expected = Table(
        "missing_pages.csv", ["page", "hits"], Counter(missed).most_common(), sorted_by="hits"
    )
    return Case({"access.log": text_file(lines)}, expected)


def collect_addresses(draw: Draw) -> Case:
    domains = ["example.com", "example.org", "mail.example.net"]
    book = {name: email(name, draw.choice(domains)) for name in draw.people(90)}
    files, seen = {}, {"office@example.com"}
    for number in range(1, 46):
        sender, other = draw.sample(list(book), 2)
        seen.add(book[sender])
        lines = [
            f"From: {sender} <{book[sender]}>",
            "To: office@example.com",
            "Subject: Next steps",
            "",
            draw.prose(),
        ]
        if draw.chance(0.6):
            seen.add(book[other])
            lines.append(
                f"Please also write to {book[other].title() if draw.chance(0.3) else book[other]}."
            )
        files[f"inbox/message_{number:02}.txt"] = text_file([*lines, "", "Regards,", sender])
    return Case(files, Lines("addresses.txt", sorted(seen), ordered=True))


def change_company_name(draw: Draw) -> Case:
    mentions = [
        "Everyone at {name} follows this rule.",
        "Call {name} on {phone}.",
        "Reception answers on {phone}.",
        "Our office is on Norwood Road.",
    ]
    pages = {"handbook/index.md": "# The {name} handbook\n\nQuestions? Call {phone}.\n"}
    for number in range(1, 36):
        folder = draw.choice(
            ["handbook", "handbook/people", "handbook/safety", "handbook/people/leave"]
        )
        paragraphs = [f"{draw.prose(2)} {draw.choice(mentions)}" for _ in range(draw.randint(1, 4))]
        pages[f"{folder}/page-{number:02}.md"] = (
            f"# Section {number}\n\n" + "\n\n".join(paragraphs) + "\n"
        )
    files = {
        path: page.format(name="Norwood Trading", phone="555-0142").encode()
        for path, page in pages.items()
    }
    updated = {
        path: page.format(name="Norwood Group", phone="555-0199") for path, page in pages.items()
    }
    return Case(files, Folder("handbook", updated))


def action_items(draw: Draw) -> Case:
    people = draw.people(9)
    tasks = [
        "send the agenda",
        "call the landlord",
        "order chairs, desks and lamps",
        "write a follow-up",
        "update the price list",
        "check the fire alarm",
    ]
    files, actions = {}, []
    for week in range(30):
        day = date(2026, 2, 2) + timedelta(weeks=week)
        lines = [
            "Weekly meeting",
            f"Present: {', '.join(draw.sample(people, 4))}",
            "",
            draw.prose(2),
        ]
        for task in draw.sample(tasks, draw.randint(0 if week else 1, 4)):
            owner = draw.choice(people)
            lines += [f"ACTION: {owner} - {task}", draw.prose(1)]
            actions.append((day, owner, task))
        files[f"minutes/{day}.txt"] = text_file(lines)
    return Case(files, Table("actions.csv", ["date", "owner", "task"], actions))
