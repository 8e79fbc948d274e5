"""What a text or an answer must be: `contains`, `equals`, `schema` and the rest, or a type."""

import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, permutations
from typing import Any

import pydantic

from runner.errors import SetupError
from runner.goal.check import Check, search
from runner.goal.model import Goal
from runner.steplog.events import CheckResult
from runner.wording import clip, one_line

_GAPS = " \u00a0\u202f\u2009'’"
_NUMBER = re.compile(
    rf"""(?<![A-Za-z0-9_])
    (?P<sign>[-−–](?:(?:[A-Z]{{0,3}}[$€£¥₹₽]|[A-Z]{{3}})[ \u00a0]?)?|[A-Z]{{3}}(?=[0-9]+[.,]))?
    (?P<digits>[1-9][0-9]{{0,2}}(?:[{_GAPS}][0-9]{{3}}(?![0-9]))+(?:[.,][0-9]+)?
        |[0-9]+(?:[.,][0-9]+)*|(?<![.\w])\.[0-9]+)
    (?P<exponent>[eE][-+]?[0-9]{{1,3}}(?![0-9]))?
    (?:[ \u00a0]?(?P<scale>%|(?i:thousand|million|billion|bn|per\ ?cent)\b)|(?P<k>[kK]\b))?""",
    re.VERBOSE,
)
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9, "bn": 10**9}
_ACCOUNTING = re.compile(r"\([^\w()-]*[0-9][^A-Za-z()-]*\)\W*|[^\w-]*[0-9][^A-Za-z-]*[0-9][-−]")
_MOST_NUMBERS = 10_000
_LONGEST_SCHEMA = 1500
_ONE_SCHEMA = ("items", "additionalProperties", "additionalItems")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SHAPE_KEYS = (
    "$schema", "$id", "$anchor", "$ref", "type", "required", "format", "description", "uniqueItems",
)  # fmt: skip
_BOUNDS = (
    (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")),
    (("minItems",), ("maxItems",)),
    (("minLength",), ("maxLength",)),
)
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
_WILDCARDS = re.compile(r"\\[A-Za-z]|\[[^\]]*\w-\w[^\]]*\]|\{[0-9,]+\}")


class Failed(Exception):
    """A check does not hold. The model is told `problem`; people also get `reason`."""

    def __init__(self, problem: str, reason: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.detail = f"{problem} {reason}".strip()


def require_predicates(check: Check, text: str, subject: str) -> None:
    """Raises `Failed`. `subject` starts the sentence, as "The answer" does."""
    found = f"It is:\n{clip(text.strip(), 600)}" if text.strip() else ""
    try:
        if check.json_schema is not None:
            from runner.goal.json_schemas import json_fault

            if fault := json_fault(check.json_schema, text):
                fitting = f"It must be JSON that fits {schema_text(check.json_schema)}"
                raise Failed(f"{subject} {fault[0]}. {fitting}", f"({fault[1]}) {found}")
        unmet = " ".join(_unmet(check, _canonical(text)))
    except TimeoutError:
        raise Failed(f"{subject} took too long to check.", "Simplify the pattern.") from None
    if not text.strip() and (unmet or check.near is not None or check.judge):
        raise Failed(f"{subject} is empty.", unmet)
    if unmet:
        raise Failed(f"{subject} is not right.", f"{unmet} {found}")
    if check.near is not None:
        _require_near(check, text, subject)


def in_words(check: Check) -> str:
    """What a text that has passed is known to do, as in "contains "a" and fits the schema"."""
    within = f"within {check.within:g} of " if check.within else ""
    claims = [
        check.contains and f"contains {', '.join(map(_quoted, check.contains))}",
        check.lacks and f"does not contain {', '.join(map(_quoted, check.lacks))}",
        check.equals is not None and f"is {_quoted(check.equals)}",
        check.matches and f"matches the pattern {one_line(check.matches, 80)}",
        check.json_schema is not None and "fits the schema",
        check.near is not None and f"gives a number {within or 'equal to '}{check.near:.15g}",
    ]
    return " and ".join(str(claim) for claim in claims if claim)


def _quoted(text: str, limit: int = 80) -> str:
    return json.dumps(text if len(text) <= limit else text[:limit] + "…", ensure_ascii=False)


def _canonical(text: str) -> str:
    """Line ends and the two spellings of an accented letter look alike, so they compare alike."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))


def _unmet(check: Check, text: str) -> Iterator[str]:
    def comparable(value: str) -> str:
        return _canonical(value).casefold() if check.ignore_case else _canonical(value)

    found = comparable(text)
    for wanted in check.contains:
        if comparable(wanted) not in found:
            yield f"It should contain {_quoted(wanted, 600)}."
    for unwanted in check.lacks:
        if comparable(unwanted) in found:
            yield f"It should not contain {_quoted(unwanted, 600)}."
    if check.equals is not None and comparable(check.equals).strip() != found.strip():
        yield f"It should be {_quoted(check.equals, 600)}."
    if check.matches and not search(_canonical(check.matches), text, ignore_case=check.ignore_case):
        yield f"It should match the pattern {clip(check.matches, 600)}."


def _require_near(check: Check, text: str, subject: str) -> None:
    wanted = Decimal(repr(check.near))
    # With no tolerance given, only the noise of floating-point sums is let through.
    tolerance = max(Decimal(repr(check.within or 0)), abs(wanted) / 10**12, Decimal("1e-12"))
    reason = f"It should be {check.near:.15g}" + (f" ± {check.within:g}." if check.within else ".")
    reason += f" It is: {one_line(text, 200)}"
    written = list(islice(_NUMBER.finditer(text), _MOST_NUMBERS))
    if not written:
        raise Failed(f"{subject} has no number in digits.", reason)
    values = {_value(number) for number in written}
    if len(values) > 1 or len(written) == _MOST_NUMBERS:
        raise Failed(f"{subject} has several numbers. Give only the one asked for.", reason)
    if (value := values.pop()) is None:
        shown = one_line(written[0][0], 30)
        raise Failed(f'{subject} has "{shown}", which is not one number.', reason)
    if _ACCOUNTING.fullmatch(text.strip()[:200]):
        value = -abs(value)
    is_percentage = (written[0]["scale"] or "").lower().startswith(("%", "per"))
    meanings = [value, value / 100] if is_percentage else [value]
    if any(abs(meant - wanted) <= tolerance for meant in meanings):
        return
    if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", written[0]["digits"]):
        advice = f"It was read as {value:f}: use a decimal point, and no thousands mark."
        raise Failed(f"{subject} is not right. {advice}", reason)
    raise Failed(f"{subject} is not right.", reason)


def _value(number: re.Match[str]) -> Decimal | None:
    """Where the marks could be read both ways, as in 1,250 and 1.250, the point is decimal."""
    digits = re.sub(f"[{_GAPS}]", "_", number["digits"])
    for grouping, point in ((",", "."), (".", ",")):
        group = f"[_{grouping}]"
        whole = (
            f"[0-9]*|[1-9][0-9]{{0,2}}(({group}[0-9]{{2}})*{group}[0-9]{{3}}|({group}[0-9]{{3}})+)"
        )
        if len(digits) < 100 and re.fullmatch(f"({whole})([{point}][0-9]+)?", digits):
            plain = re.sub(group, "", digits).replace(",", ".") + (number["exponent"] or "")
            sign = -1 if (number["sign"] or "").startswith(tuple("-−–")) else 1
            scale = _SCALES.get((number["scale"] or number["k"] or "").lower(), 1)
            return sign * scale * Decimal(plain)
    return None


def answer_schema(goal: Goal) -> dict[str, Any] | None:
    """The JSON Schema that the answer must fit, if a check gives one."""
    written = (check.json_schema for check in goal.checks if check.kind == "answer")
    schemas = [shape_of(schema) for schema in written if schema is not None]
    # References would lose their way in a joint schema. The checks still hold the answer to all.
    if len(schemas) > 1 and '"$ref"' not in json.dumps(schemas):
        types = next(({"type": schema["type"]} for schema in schemas if "type" in schema), {})
        return {**types, "allOf": schemas}
    return schemas[0] if schemas else None


def schema_text(schema: dict[str, Any]) -> str:
    text = json.dumps(shape_of(schema), ensure_ascii=False, separators=(",", ":"))
    return text if len(text) <= _LONGEST_SCHEMA else text[:_LONGEST_SCHEMA] + "…"


def shape_of(schema: Any) -> Any:
    """A schema that accepts all that this one does, less whatever could spell out the answer."""
    if isinstance(schema, list):
        return [shape_of(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    shape = {key: schema[key] for key in _SHAPE_KEYS if key in schema}
    for key, part in schema.items():
        if key in _NAMED_SCHEMAS:
            shape[key] = {name: shape_of(inner) for name, inner in part.items()}
        elif key in (*_ONE_SCHEMA, "prefixItems", "allOf", "anyOf"):
            shape[key] = shape_of(part)
        elif key == "oneOf":  # Without their values, two of its branches may fit.
            shape.setdefault("anyOf", shape_of(part))
        elif key == "pattern" and not re.search(r"[^\W_]", _WILDCARDS.sub("", part)):
            shape[key] = part
    for lower, upper in _BOUNDS:
        low, high = (
            next((schema[k] for k in keys if k in schema), None) for keys in (lower, upper)
        )
        if low is None or high is None or high - low > max(abs(low), abs(high)) / 2:
            shape |= {key: schema[key] for key in (*lower, *upper) if key in schema}
    values = [schema["const"]] if "const" in schema else schema.get("enum", [])
    if _are_choices(values):
        shape["enum"] = values
    elif len(types := {_TYPES.get(type(value)) for value in values}) == 1 and None not in types:
        shape.setdefault("type", types.pop())
    return shape


def _are_choices(values: list[Any]) -> bool:
    """Categories to choose among, and not one answer in several spellings."""
    words = [
        set(re.findall(r"\w+", str(value).casefold())) for value in values if value is not None
    ]
    return len(words) > 1 and not any(one <= other for one, other in permutations(words[:100], 2))


class TypedAnswer:
    def __init__(self, output_type: Any) -> None:
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(output_type)
            self.schema = self._adapter.json_schema()
        except (pydantic.PydanticUserError, TypeError) as error:
            raise SetupError(
                f"output_type: JSON cannot describe {output_type!r}. "
                "Use a pydantic model, a dataclass, or a type such as int or list[str]."
            ) from error

    def read(self, answer: str) -> Any:
        """Raises `pydantic.ValidationError`. Text comes bare, and any other value as JSON."""
        try:
            return self._adapter.validate_python(answer)
        except pydantic.ValidationError as as_text:
            try:
                return self._adapter.validate_json(answer)
            except pydantic.ValidationError as as_json:
                raise as_text if self.schema.get("type") == "string" else as_json from None

    def failures(self, answer: str) -> list[CheckResult]:
        """A right type proves nothing of the result, so a pass is no check."""
        try:
            self.read(answer)
        except pydantic.ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc'])) or 'answer'}: {fault['msg']}."
                for fault in error.errors()[:5]
            ]
            problem = f"The answer has the wrong form. {' '.join(faults)}"
            return [CheckResult("answer", "answer", False, problem, detail=problem)]
        return []
