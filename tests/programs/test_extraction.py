from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import ToolError
from runner.programs.extraction import extract, extract_all, find_date, to_number

TEXT = "Wind:  14.5 knots (gusts)\nCrew: Ada - cook - first class\nCrew: Bo - mate\n"


def test_a_template_gives_what_stands_for_its_braces():
    assert extract("Wind: {} knots (gusts)", TEXT) == "14.5"
    assert extract("Depth: {}", TEXT) is None
    assert extract_all("Crew: {who} - {}", TEXT) == [("Ada", "cook - first class"), ("Bo", "mate")]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$1,250.50", 1250.5),
        ("1.250,50 €", 1250.5),
        ("1 250,5", 1250.5),
        ("1,250", 1250),
        ("0,125", 0.125),
        ("1.250.000", 1250000),
        ("-$3.20", -3.2),
        ("(3.20)", -3.2),
        ("INV-7", 7),
    ],
)
def test_a_number_is_read_as_people_write_it(text, number):
    assert to_number(text) == number


@pytest.mark.parametrize("text", ["none", None, "3 for 12.50"])
def test_a_text_without_exactly_one_number_is_an_error(text):
    with pytest.raises(ToolError):
        to_number(text)


@given(st.dates(date(1950, 1, 1), date(2099, 12, 31)), st.data())
def test_a_date_is_found_in_any_unambiguous_form(day, data):
    forms = ["%Y-%m-%d", "%Y%m%d", "%Y_%m_%d", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%d/%b/%Y"]
    assert find_date(f"scan 12 {day:{data.draw(st.sampled_from(forms))}}_101500.pdf") == day


def test_an_ambiguous_date_is_an_error_and_not_a_guess():
    assert find_date("13/04/2026") == find_date("04/13/2026") == date(2026, 4, 13)
    with pytest.raises(ToolError, match="day first"):
        find_date("03/04/2026")
