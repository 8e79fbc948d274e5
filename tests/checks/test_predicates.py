import random

import pytest

from runner import Goal
from runner.checks.predicates import Failed, require_predicates


def problem(text, **check):
    try:
        require_predicates(Goal(goal="x", checks=check).checks[0], text, "It")
    except Failed as failure:
        return failure.problem
    return ""


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("12.50\n", 12.5), ("The total is $1,234.50.", 1234.5), ("1.234,50 €", 1234.5),
        ("1\u202f234,5", 1234.5), ("CHF 1'234.50", 1234.5), ("12,34,567", 1234567), ("12,5", 12.5),
        ("1,250", 1250), ("1.250", 1.25), ("0,125", 0.125), ("1.250.000", 1250000), (".5", 0.5),
        ("-$12", -12), ("$-12", -12), ("\u221212", -12), ("(12.50)", -12.5), ("12.50-", -12.5),
        ("Total - 12", 12), ("The total (12)", 12), ("1.2 million", 1.2e6), ("3k", 3000),
        ("3kg", 3), ("1.5e3", 1500), ("12.5%", 12.5), ("12.5 %", 0.125), ("Q3 total: 7", 7),
        ("12.5, that is 12.50", 12.5), ("合计12.5元", 12.5), ("0.30000000000000004", 0.3),
        ("EUR12.50", 12.5), ("- 12", 12),
    ],
)  # fmt: skip
def test_near_reads_numbers_as_people_write_them(text, number):
    assert problem(text, near=number) == ""
    assert problem(text, near=-number).startswith("It is not right.")


def test_near_reads_any_amount_in_any_common_style():
    chance = random.Random(1)
    for _ in range(100):
        number = chance.randint(-(10 ** chance.randint(1, 11)), 10 ** chance.randint(1, 11)) / 100
        for marks in (",.", ".,", " ,", "'."):
            text = f"{number:,.2f}".translate(str.maketrans(",.", marks))
            assert problem(f"Sum: {text}.", near=number) == "", text


@pytest.mark.parametrize(
    "text", ["12 or 13", "12\n13", "2026-03-12", "12,13,14", "twelve", "", "1.2.12"]
)
def test_near_does_not_pick_a_number_that_suits_it(text):
    assert problem(text, near=12, within=0.5)


def test_within_includes_its_bounds_and_nothing_is_given_away():
    assert problem("12.51", near=12.5, within=0.01) == ""
    assert problem("12.52", near=12.5, within=0.01) == "It is not right."
    assert problem("12.51", near=12.5) == "It is not right."
