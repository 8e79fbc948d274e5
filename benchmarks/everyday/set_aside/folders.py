"""Data and right results for the set-aside chores on folders."""

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    DEPARTMENTS,
    Draw,
    csv_file,
    words,
)
from benchmarks.everyday.grading import Folder, Table


def aside_1(draw: Draw) -> Case:
    numbers = [f"RC-{number}" for number in sorted(draw.sample(range(1000, 9999), 80))]
    paths = {
        number: f"receipts/Q{place // 20 + 1}/{number}.pdf" for place, number in enumerate(numbers)
    }
    files = {path: draw.content(path) for path in paths.values()}
    chosen = draw.sample(numbers, 18)
    files["sample.csv"] = csv_file(
        [{"receipt_no": number, "amount": draw.money(10, 900)} for number in chosen]
    )
    return Case(
        files,
        Folder(
            "for_auditor", {f"for_auditor/{number}.pdf": files[paths[number]] for number in chosen}
        ),
    )


def aside_2(draw: Draw) -> Case:
    employees = [
        {
            "employee_no": f"E{number}",
            "first_name": name.split()[0],
            "last_name": name.split()[1],
            "department": draw.choice(DEPARTMENTS),
        }
        for number, name in zip(
            sorted(draw.sample(range(1000, 4000), 220)), draw.people(220), strict=True
        )
    ]
    files, renamed = {"employees.csv": csv_file(employees)}, {}
    for person in draw.sample(employees, 40):
        name = f"badges/{person['employee_no']}.jpg"
        files[name] = renamed[f"badges/{person['last_name']}_{person['first_name']}.jpg"] = (
            draw.content(name)
        )
    return Case(files, Folder("badges", renamed))


def aside_3(draw: Draw) -> Case:
    folders = [
        "shared",
        "shared/Finance",
        "shared/Finance/2025",
        "shared/Marketing",
        "shared/Team photos",
    ]
    stems = words("plan summary logo draft minutes poster")
    files, rows = {}, []
    for number in draw.sample(range(1, 300), 70):
        name = f"{draw.choice(stems)}-{number}.{draw.choice(['pdf', 'jpg', 'txt', 'zip'])}"
        files[f"{draw.choice(folders)}/{name}"] = content = draw.content(name)
        rows.append((name, len(content)))
    rows.sort(key=lambda row: -row[1])
    return Case(files, Table("file_list.csv", ["name", "size"], rows, sorted_by="size"))
