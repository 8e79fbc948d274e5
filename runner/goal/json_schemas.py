"""The `schema` predicate. No reference is ever fetched."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from runner.goal.check import search, syntax_fault
from runner.goal.diagnostics import Keys, spell
from runner.wording import clip

_ANNOTATIONS = (
    "$schema $id id $anchor $dynamicAnchor $defs definitions $comment title description default "
    "examples example deprecated readOnly writeOnly then else minContains maxContains"
)
# Only the kind of a fault is told: the library's messages quote the expected values.
_FAULTS = {
    "type": "has a value of the wrong type",
    "required": "lacks a key",
    "additionalProperties": "has a key too many",
}


def schema_fault(schema: dict[str, Any]) -> tuple[Keys, str] | None:
    """Where and why a schema is unusable, if it is."""
    try:
        return _schema_fault(json.dumps(schema))
    except TypeError as error:
        return (), f"bad schema: {error}. Use JSON values alone."


@lru_cache(maxsize=64)
def _schema_fault(text: str) -> tuple[Keys, str] | None:
    schema = json.loads(text)
    if not isinstance(schema.get("$schema", ""), str):
        return ("$schema",), 'bad schema: "$schema" must be text. Remove it.'
    dialect = validators.validator_for(schema, Draft202012Validator)
    try:
        # Patterns are judged below, by the engine that will run them.
        dialect.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except SchemaError as error:
        return tuple(error.path), f"bad schema: {error.message}. Correct it as JSON Schema asks."
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    known = [*dialect.VALIDATORS, *_ANNOTATIONS.split()]
    fault = next(_part_faults(root, Registry().resolver_with_root(root), known), None)
    return ((), fault) if fault else None


def _part_faults(part: Resource[Any], resolver: Any, known: list[str]) -> Iterator[str]:
    if not isinstance(part.contents, dict):
        return
    for key, value in part.contents.items():
        # JSON Schema ignores a misspelt keyword, and the check would then pass anything.
        if key not in known and (near := get_close_matches(key, known, n=1, cutoff=0.8)):
            yield f'bad schema: unknown keyword "{key}". Did you mean "{near[0]}"?'
        if key in ("$ref", "$dynamicRef"):
            try:
                resolver.lookup(value)
            except (Unresolvable, ValueError):
                yield f'bad schema: "{value}" is not in it, and nothing is fetched. Use "$defs".'
        if key in ("pattern", "patternProperties"):
            yield from filter(None, map(syntax_fault, [value] if key == "pattern" else value))
    for child in part.subresources():
        yield from _part_faults(child, resolver.in_subresource(child), known)


def timed_validator(schema: dict[str, Any]) -> Any:
    """A validator that fetches nothing, and raises `TimeoutError` for a runaway pattern."""
    dialect = validators.validator_for(schema, Draft202012Validator)
    timed = validators.extend(  # type: ignore[no-untyped-call]
        dialect, {"pattern": _pattern, "patternProperties": _pattern_properties}
    )
    # With "$schema" left in, a reference to the root would go back to the untimed dialect.
    bare = {key: part for key, part in schema.items() if key != "$schema"}
    return timed(bare, registry=Registry())


def json_fault(schema: dict[str, Any], text: str) -> tuple[str, str] | None:
    """What keeps a text from fitting: the end of a sentence for the model, and the whole reason."""
    try:
        value = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError) as failure:
        return "is not valid JSON", str(failure)
    try:
        error = best_match(timed_validator(schema).iter_errors(value))
    except (RecursionError, Unresolvable, OverflowError, ValueError) as failure:
        return "could not be checked", type(failure).__name__
    if error is None:
        return None
    place = f" at {spell(tuple(error.absolute_path))[:80]}" if error.absolute_path else ""
    return _FAULTS.get(str(error.validator), "is not right") + place, clip(error.message, 600)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not search(pattern, value):
        yield ValidationError(f"{value[:100]!r} does not match {pattern}")


def _pattern_properties(
    validator: Any, parts: dict[str, Any], value: Any, _: Any
) -> Iterator[ValidationError]:
    for key in value if isinstance(value, dict) else ():
        for pattern, part in parts.items():
            if search(pattern, key):
                yield from validator.descend(value[key], part, path=key, schema_path=pattern)
