"""Data and right results for the set-aside chores on documents."""

from typing import Any

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    CITIES,
    Draw,
    Row,
    docx_file,
    grid,
)
from benchmarks.everyday.grading import table_of


def aside_1(draw: Draw) -> Case:
    assets: list[Row] = [
        {"Tag": f"AS-{number}", "Item": item, "Value": draw.money(20, 950)}
        for number, item in zip(
            sorted(draw.sample(range(1000, 9999), 140)), draw.products(140), strict=True
        )
    ]
    parts: list[str | list[list[Any]]] = [
        "This register lists the equipment held at the end of the year."
    ]
    for place, city in enumerate(draw.sample(CITIES, 4)):
        parts += [f"{city} office", grid(assets[place * 35 : place * 35 + 35])]
    return Case(
        {"asset_register.docx": docx_file("Asset register", parts)}, table_of("assets.csv", assets)
    )
