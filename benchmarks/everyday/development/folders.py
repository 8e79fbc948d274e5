"""Data and right results for the development chores on folders."""

from datetime import date

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    BRANDS,
    Draw,
    words,
)
from benchmarks.everyday.grading import Folder


def sort_downloads(draw: Draw) -> Case:
    stems = words("report scan photo notes statement ticket menu setup backup export")
    endings = {"pdf": 5, "PDF": 1, "jpg": 4, "JPG": 1, "txt": 2, "csv": 2, "zip": 2, "mp3": 1}
    files, tidy = {}, {}
    for number in draw.sample(range(1, 400), 60):
        ending = draw.weighted(endings)
        name = f"{draw.choice(stems)}{draw.choice(['_', ' ', '-v1.'])}{number}.{ending}"
        files[f"downloads/{name}"] = tidy[f"downloads/{ending.lower()}/{name}"] = draw.content(name)
    return Case(files, Folder("downloads", tidy))


def rename_photos(draw: Draw) -> Case:
    files = {
        name: draw.content(name) for name in ("photos/captions.txt", "photos/holiday/tickets.pdf")
    }
    renamed = dict(files)
    for taken in draw.moments(48, date(2026, 1, 1), 350):
        folder = draw.choice(["photos", "photos", "photos/holiday", "photos/office party"])
        name = f"{folder}/IMG_{taken:%Y%m%d_%H%M%S}.jpg"
        files[name] = renamed[f"{folder}/{taken:%Y-%m-%d_%H%M%S}.jpg"] = draw.content(name)
    return Case(files, Folder("photos", renamed))


def delete_copies(draw: Draw) -> Case:
    stems = words("agenda brochure floorplan offer quote receipt timetable")
    names = [
        f"{draw.choice(stems)}_{n}.{draw.choice(['pdf', 'jpg', 'txt'])}"
        for n in draw.sample(range(10, 99), 36)
    ]
    originals = {f"attachments/{name}": draw.content(name) for name in names}
    forms = ["{} (1).{}", "{} (2).{}", "Copy of {}.{}", "fwd_{}.{}", "{}_final.{}"]
    variants = draw.sample([(name, form) for name in names for form in forms], 20)
    files = dict(originals)
    for place, (name, form) in enumerate(variants):
        variant = f"attachments/{form.format(*name.split('.'))}"
        if place < 4:  # Named like a copy, but edited since.
            files[variant] = originals[variant] = draw.content(name)
        else:
            files[variant] = files[f"attachments/{name}"]
    return Case(files, Folder("attachments", originals))


def file_by_month(draw: Draw) -> Case:
    files, filed = {}, {}
    for company in draw.companies(54):
        day = draw.day(date(2025, 7, 1))
        name = f"{company.replace(' ', '_')}_{day}_{draw.randint(1000, 9999)}.pdf"
        files[f"invoices/{name}"] = filed[f"invoices/{day:%Y/%m}/{name}"] = draw.content(name)
    return Case(files, Folder("invoices", filed))


def clear_clutter(draw: Draw) -> Case:
    folders = [
        "projects",
        *(f"projects/{name}{sub}" for name in draw.sample(BRANDS, 4) for sub in ("", "/drafts")),
    ]
    stems = words("budget offer plan bakery notes tmp_access")
    wanted, clutter = ["{}.pdf", "{}.csv", "{}.txt"], ["{}.tmp", "{}.txt.bak", "~${}.docx"]
    files, kept = {}, {}
    for place, number in enumerate(draw.sample(range(1, 200), 75)):
        form = (wanted if place < 48 else clutter)[place % 3]
        name = f"{draw.choice(folders)}/{form.format(f'{draw.choice(stems)}_{number}')}"
        files[name] = draw.content(name)
        if form in wanted:
            kept[name] = files[name]
    return Case(files, Folder("projects", kept))
