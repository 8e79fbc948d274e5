"""Arithmetic in exact fractions, so that sums of money come out right."""

import ast
import math
import operator
import re
import statistics
from collections.abc import Callable
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import Any

from runner import ToolError, tool

LONGEST_EXPRESSION = 5000
MOST_BITS = 10_000
SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "–": "-", "π": "pi"})


@tool(read_only=True)
def calculate(expression: str) -> str:
    """Work out arithmetic such as (12.5 + 3) * 2."""
    if len(expression) > LONGEST_EXPRESSION:
        raise ToolError(f"The expression is over {LONGEST_EXPRESSION} characters. Split it up.")
    source = " ".join(expression.translate(SIGNS).split()).strip("= ")
    source = re.sub(r"(?<![\w.,])0+(?=\d)", "", source)  # Python refuses 007
    if re.search(r"\d,0\d\d", source):
        raise _misread()
    try:
        return _shown(_value(ast.parse(source, mode="eval").body, source.encode()))
    except ZeroDivisionError:
        raise ToolError("That divides by zero. Check the numbers.") from None
    except (OverflowError, RecursionError, MemoryError):
        raise ToolError("That is too large to work out. Use smaller numbers or steps.") from None
    except SyntaxError:
        raise _misread() from None
    except (ValueError, TypeError, ArithmeticError):
        raise ToolError("That has no value. Check the numbers given to each function.") from None


def _misread() -> ToolError:
    return ToolError(
        "Use only numbers, + - * / ** and brackets. "
        "Write 1,200 as 1200 and 15% as 0.15, without units or names."
    )


def _power(base: Fraction, exponent: Fraction) -> Fraction | float:
    if exponent.denominator == 1 and _bits(base) * abs(exponent) <= MOST_BITS:
        return base**exponent.numerator
    return math.pow(base, exponent)


def _round(number: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Halves go away from zero, as on an invoice."""
    scale = Fraction(10) ** _whole(places, 100)
    return math.floor(abs(number) * scale + Fraction(1, 2)) / scale * (-1 if number < 0 else 1)


def _whole(number: Fraction, limit: int) -> int:
    if number.denominator != 1:
        raise ValueError
    if abs(number) > limit:
        raise OverflowError
    return number.numerator


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sum": lambda *numbers: sum(numbers),
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "mean": lambda *numbers: statistics.mean(numbers),
    "median": lambda *numbers: statistics.median(numbers),
    "len": lambda *numbers: len(numbers),
    "round": _round,
    "abs": abs,
    "pow": _power,
    "factorial": lambda number: math.factorial(_whole(number, 1000)),
    "ln": math.log,
    **{name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "exp", "log", "log10")},
    **{name: getattr(math, name) for name in ("log2", "sin", "cos", "tan", "radians")},
}
ALIASES = {"average": "mean", "avg": "mean", "count": "len"}


def _value(node: ast.expr, source: bytes) -> Fraction:
    match node:
        case ast.Constant(value=int() as number) if not isinstance(number, bool):
            return _bounded(number)
        case ast.Constant(value=float()):  # from the digits as typed, which a float would round
            typed = Decimal(source[node.col_offset : node.end_col_offset].decode())
            if abs(typed.adjusted()) > 3000:
                raise OverflowError
            return _bounded(Fraction(typed))
        case ast.Name(id="pi" | "e" as name) | ast.Attribute(ast.Name("math"), "pi" | "e" as name):
            return _bounded(getattr(math, name))
        case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
            return _bounded(OPERATORS[type(sign)](_value(operand, source)))
        case ast.BinOp():
            return _chain(node, source)
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math"), name), arguments, []):
            return _call(name, arguments, source)
    raise _misread()


def _chain(node: ast.expr, source: bytes) -> Fraction:
    """Without recursion, because a long sum nests as deep as it has terms."""
    steps = []
    while isinstance(node, ast.BinOp):
        if type(node.op) not in OPERATORS:
            raise _misread()
        steps.append((OPERATORS[type(node.op)], node.right))
        node = node.left
    result = _value(node, source)
    for apply, operand in reversed(steps):
        result = _bounded(apply(result, _value(operand, source)))
    return result


def _call(name: str, arguments: list[ast.expr], source: bytes) -> Fraction:
    function = FUNCTIONS.get(ALIASES.get(name.lower(), name.lower()))
    if function is None:
        raise ToolError(f"There is no function {name[:30]}. Use one of: {', '.join(FUNCTIONS)}.")
    groups = (item.elts if isinstance(item, ast.List | ast.Tuple) else [item] for item in arguments)
    return _bounded(function(*(_value(item, source) for group in groups for item in group)))


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _bounded(number: Fraction | float) -> Fraction:
    if isinstance(number, float) and not math.isfinite(number):
        raise OverflowError
    exact = Fraction(f"{number:.15g}") if isinstance(number, float) else Fraction(number)
    return exact if _bits(exact) <= MOST_BITS else _bounded(float(exact))


def _shown(number: Fraction) -> str:
    """In full where the decimals end; else to 12 digits, and at least 4 decimals."""
    context = Context(prec=100 if number.denominator == 1 else 30)
    result = context.divide(number.numerator, number.denominator)
    if context.flags[Inexact]:
        context.prec = min(30, max(12, result.adjusted() + 5))
    result = context.normalize(result)
    return f"{result:f}" if -15 < result.adjusted() < context.prec else f"{result:e}"
