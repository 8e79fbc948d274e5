from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import ToolError


@pytest.fixture(scope="module")
def calculate(load):
    return load("arithmetic").calculate


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("19.99 * 3", "59.97"),
        ("floor(1 / 3 * 3)", "1"),
        ("2 / 3", "0.666666666667"),
        ("round(2.675, 2) + round(-2.5)", "-0.32"),
        ("2 * 2^10 =", "2048"),
        ("2 ** 64", "18446744073709551616"),
        ("10 ** 200", "1e+200"),
        ("6 × 7 − 08", "34"),
        ("-7 // 2 + -7 % 2", "-3"),
        ("SUM([1.10, 2.20]) + average(1, 2)", "4.8"),
        ("math.sqrt(144) + log(1000, 10)", "15"),
        ("round(1000 * (1 + 0.05 / 365) ** 3650, 2)", "1648.66"),
        pytest.param("+".join(["0.01"] * 900), "9", id="long sum"),
    ],
)
def test_results_are_exact(calculate, expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", "zero"),
        ("9 ** 9 ** 9", "too large"),
        ("1e999999999", "too large"),
        ("factorial(10 ** 9)", "too large"),
        ("round(1, 10 ** 9)", "too large"),
        ("sqrt(-1)", "no value"),
        ("1,200 + 5", "1200"),
        ("sum(1,050, 2)", "1200"),
        ("200 * 15%", "0.15"),
        ("'a' * 3", "only numbers"),
        ("(1).real", "only numbers"),
        ("1 << 9", "only numbers"),
        ("print(1)", "no function print"),
    ],
)
def test_anything_else_is_explained(calculate, expression, message):
    with pytest.raises(ToolError, match=message):
        calculate(expression)


@given(st.lists(st.decimals(-(10**12), 10**12, places=2), min_size=1))
def test_money_adds_up(calculate, amounts):
    assert Decimal(calculate(" + ".join(map(str, amounts)))) == sum(amounts)


@given(st.text("0123456789+-*/%^().,e []\0é", max_size=20))
def test_any_text_gives_a_number_or_a_tool_error(calculate, expression):
    try:
        assert Decimal(calculate(expression)).is_finite()
    except ToolError as error:
        assert str(error).endswith(".")
