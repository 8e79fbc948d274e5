"""The flags that several commands share."""

import math
from collections.abc import Callable
from dataclasses import fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args, get_origin

from cyclopts import Parameter

from runner.engine.options import Flag, Options
from runner.errors import SetupError

GoalName = Annotated[str, Parameter(help="A goal file, or the name of a bundled example.")]
RunName = Annotated[
    str | None, Parameter(help="A run's id, a unique prefix or its folder; else the latest.")
]
RunsDir = Annotated[Path | None, Parameter(help="Where runs are kept; else ./workspace.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.", show_default=False)]
Apply = Annotated[
    bool,
    Parameter(help="If the run succeeds, apply its changes to your files.", show_default=False),
]
Repeated = Parameter(json_list=False, show_default=False)
Settings = Annotated[
    tuple[str, ...], Repeated, Parameter(name="--set", help="NAME=VALUE for a goal's parameter.")
]


def _price(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        prompt, completion = map(float, text.split(","))
        if 0 <= prompt < math.inf and 0 <= completion < math.inf:
            return prompt, completion
    except ValueError:
        pass
    raise SetupError(f'--price: "{text}" is not two prices. Write it like --price 0.27,1.10.')


def _headers(given: tuple[str, ...]) -> dict[str, str]:
    from runner.models.choice import parse_headers

    return dict(parse_headers(given))


class _Typed(NamedTuple):
    """An option that is typed in another form than it has."""

    name: str
    type: Any
    default: Any
    parse: Callable[[Any], object]


_TYPED = {
    "headers": _Typed("--header", tuple[str, ...], (), _headers),
    "limits": _Typed("--limit", tuple[str, ...], (), lambda given: pairs("--limit", given)),
    "price": _Typed("--price", str | None, None, _price),
    "coaching": _Typed(
        "--coaching",
        Literal["auto", "true", "false"] | None,
        None,
        lambda word: {"true": True, "false": False}.get(word, word),
    ),
}
_FLAGS: dict[str, Flag] = {
    one.name: get_args(one.type)[1] for one in fields(Options) if get_origin(one.type) is Annotated
}


class Flags:
    """Some of the options, as a command's flags."""

    def options(self) -> Options:
        given = vars(self).items()
        parsed: dict[str, Any] = {n: _TYPED[n].parse(v) if n in _TYPED else v for n, v in given}
        return Options(**parsed)


def _flags(*wanted: str) -> type:
    """`wanted` are reaches, or the names of options."""
    made = []
    for option in fields(Options):
        flag = _FLAGS.get(option.name)
        if flag and (flag.reach in wanted or option.name in wanted):
            typed = _TYPED.get(option.name)
            kind, default = typed[1:3] if typed else (get_args(option.type)[0], option.default)
            negative = "--no-cross-check" if option.name == "cross_check" else ()
            spelling = Parameter(
                name=typed and typed.name,
                negative=negative,
                help=flag.help,
                show_choices=not negative,
            )
            made.append((option.name, Annotated[kind, Repeated, spelling], default))
    flags = make_dataclass("Flags", made, bases=(Flags,), frozen=True, kw_only=True)
    flags.__module__ = __name__  # cyclopts does not look into a class of the standard library's.
    return Parameter(name="*", show_default=False)(flags)


if TYPE_CHECKING:
    CommonFlags = Flags
    ModelFlags = Flags
    RunFlags = Flags
    ToolFlags = Flags
    PromptFlags = Flags
    ServerFlags = Flags
else:
    CommonFlags = _flags("any")
    ModelFlags = _flags("any", "one model")
    RunFlags = _flags("any", "one model", "one run")
    ToolFlags = _flags("allow_env", "mcp_config")
    PromptFlags = _flags("allow_env", "mcp_config", "protocol", "model", "coaching")
    ServerFlags = _flags("base_url", "api_key_env")


def pairs(flag: str, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise SetupError(f'{flag}: "{pair}" has no value. Write {flag} NAME=VALUE.')
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given)}
