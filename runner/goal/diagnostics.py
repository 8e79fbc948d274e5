"""Errors in a goal or config file that say where, what, and what to do."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from typing_extensions import is_typeddict

from runner.errors import SetupError, did_you_mean

Keys = tuple[str | int, ...]
"""The way to a value from the top of the file, such as `("checks", 0, "file")`."""

_MOST_SHOWN = 5
_ADDRESS = re.compile(r"(\w+_)?(base_?url|api_base|endpoint)", re.IGNORECASE)
_SECRET = re.compile(r"(\w+_)?(api_?key(_env)?)|key|token", re.IGNORECASE)
_WHOLE = "must be a whole number. Write it in digits alone, such as 30."
_NUMBER = "must be a number. Write it in digits, with a point and no unit, such as 0.5."
_MAPPING = 'must be a mapping. Write "key: value" pairs under it, indented.'
_MESSAGES = {
    "int_parsing": _WHOLE,
    "int_type": _WHOLE,
    "int_from_float": _WHOLE,
    "float_parsing": _NUMBER,
    "float_type": _NUMBER,
    "finite_number": _NUMBER,
    "bool_parsing": "must be true or false.",
    "bool_type": "must be true or false.",
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "string_type": 'must be text. Put it in quotes if it has ": " or starts with [ or {{.',
    "missing": "is missing. Add it.",
    "path_type": "must be a path. Write it as text.",
    "too_short": "is empty. Give it a value, or remove it.",
    "greater_than": "must be more than {gt:g}.",
    "greater_than_equal": "must be at least {ge:g}.",
    "less_than_equal": "must be at most {le:g}.",
    "literal_error": "must be {expected}.",
    "value_error": "{error}",
}


def spell(keys: Keys) -> str:
    """`checks[0].file`"""
    steps = (f"[{key}]" if isinstance(key, int) else f".{key[:200]}" for key in keys)
    return "".join(steps).removeprefix(".")


@dataclass(frozen=True)
class Origin:
    label: str
    """The file as the user named it, or what stands for one."""
    lines: Mapping[str, int] = field(default_factory=dict)
    """By spelled keys."""
    names: Mapping[Keys, str] = field(default_factory=dict)
    """What to call a value, if not by its keys."""

    def line(self, keys: Keys) -> int:
        """The line of a value, or else of the nearest thing around it; 0 if there is no file."""
        nearest_first = (spell(keys[:length]) for length in range(len(keys), -1, -1))
        return next((self.lines[name] for name in nearest_first if name in self.lines), 0)

    def where(self, keys: Keys) -> str:
        line = self.line(keys)
        return f"{self.label}:{line}" if line else self.label

    def error(self, keys: Keys, message: str) -> SetupError:
        return SetupError(f"{self.where(keys)}: {message}")


@contextmanager
def explained(model: type[BaseModel], origin: Origin) -> Iterator[None]:
    """Raises a `SetupError` in place of the failure to validate a `model`."""
    try:
        yield
    except ValidationError as failure:
        errors = sorted(failure.errors(), key=lambda error: origin.line(error["loc"]))
        # A misspelt key also goes missing, and saying so twice would mislead.
        misspelt = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
        errors = [e for e in errors if e["type"] != "missing" or e["loc"][:-1] not in misspelt]
        lines = [
            f"{origin.where(error['loc'])}: {_explain(model, error, origin)}"
            for error in errors[:_MOST_SHOWN]
        ]
        if len(errors) > _MOST_SHOWN:
            lines.append(f"... and {len(errors) - _MOST_SHOWN} more.")
        raise SetupError("\n".join(lines)) from None


def _explain(model: type[BaseModel], error: ErrorDetails, origin: Origin) -> str:
    keys = error["loc"]
    if error["type"] == "extra_forbidden":
        return _unknown_key(model, keys)
    if error["type"] == "model_type" and keys[:1] == ("checks",):
        return 'a check must be a mapping, such as "- file: report.txt" or "- contains: done".'
    template = _MESSAGES.get(error["type"])
    what = template.format(**error.get("ctx", {})) if template else f"is wrong: {error['msg']}."
    return f"{origin.names.get(keys) or _name(keys)} {what}" if keys else what


def _name(keys: Keys) -> str:
    if keys[0] == "checks" and len(keys) == 2:
        return f"check {int(keys[1]) + 1}"
    return '"{}"'.format([key for key in keys if isinstance(key, str) and key != "[key]"][-1])


def _unknown_key(model: type[BaseModel], keys: Keys) -> str:
    key, known = str(keys[-1]), list(_fields(_section_at(model, keys[:-1])))
    if len(keys) == 1 and "goal" in known and (_ADDRESS.fullmatch(key) or _SECRET.fullmatch(key)):
        return (
            f'a goal cannot set "{key}". Give the server with --base-url, '
            "and name the variable that holds its key with --api-key-env."
        )
    if "api_key_env" in known and _SECRET.fullmatch(key):
        return 'a key does not belong in this file. Name its variable under "api_key_env".'
    if ":" in key:
        return f'unknown key "{key.partition(":")[0]}:...". Put a space after the colon.'
    # Inside { }, a comma ends the text, and the words after it become a key.
    comma = " Put text that has a comma in quotes." if " " in key else ""
    remedy = did_you_mean(key.lower(), known) or _home_of(key, model, keys) or comma
    return f'unknown key "{key}".{remedy or " Use one of: " + ", ".join(known) + "."}'


def _home_of(key: str, model: type[BaseModel], keys: Keys) -> str:
    """Where a key belongs that was indented too much or too little."""
    if len(keys) > 1:
        return " It belongs at the top level: remove its indent." if key in _fields(model) else ""
    for name, annotation in _fields(model).items():
        if (section := _section_in(annotation)) and key in _fields(section):
            return f' It belongs under "{name}".'
    return ""


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    if is_typeddict(model):
        return model.__annotations__
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and (
        issubclass(annotation, BaseModel) or is_typeddict(annotation)
    ):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _section_at(model: type[BaseModel], keys: Keys) -> type[BaseModel]:
    """Positions in a list, and names in a mapping, are passed over."""
    for key, before in zip(keys, (None, *keys), strict=False):
        if before not in ("mcp", "prices", "tables"):
            model = _section_in(_fields(model).get(str(key))) or model
    return model
