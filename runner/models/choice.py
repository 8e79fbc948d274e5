"""Which model the user asked for. Light enough for every command to import."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from runner.errors import SetupError
from runner.models.interface import SchemaStyle

# Masking a placeholder key such as "ollama" or "EMPTY" would garble ordinary text.
_SHORTEST_SECRET = 8
_USERINFO = re.compile(r"^(?:[^/:@]*://)?(.*)@", re.DOTALL)
_QUERY_SECRET = re.compile(r"[?&][^=&]*(?:key|token|secret|sig|pass|code)[^=&]*=([^&#]+)", re.I)
_SIZE = re.compile(r"(?<![a-z\d.])(\d+x|a|e)?(\d+(?:[._]\d+)?)([bm])(?![a-z\d])")
_SMALL_BILLIONS = 9
_SEES_IMAGES = re.compile(
    r"gpt-(?:4o|4\.[1-9]|4-turbo|[5-9])|\bo[134]\b(?!-mini)|o4-mini|claude|gemini|vision|llava"
    r"|(?<![a-z])vlm?(?![a-z])|internvl|smolvlm|pixtral|llama-?4|gemma-?[34](?!.*\b(?:1b|270m))"
    r"|minicpm-?v|moondream"
)
_MANAGED_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "connection")


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str = ""
    key_env: str | None = None
    schema_style: SchemaStyle = "strict"
    binds_replies: bool = True
    """Whether a JSON Schema in `response_format` is enforced."""
    prices_id: str | None = None
    """Its id in genai-prices."""


OPENAI = Provider("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", prices_id="openai")
ANTHROPIC = Provider(
    "anthropic",
    "https://api.anthropic.com/v1",
    "ANTHROPIC_API_KEY",
    binds_replies=False,
    prices_id="anthropic",
)
GEMINI = Provider(
    "gemini",
    "https://generativelanguage.googleapis.com/v1beta/openai",
    "GEMINI_API_KEY",
    prices_id="google",
)
DEEPSEEK = Provider(
    "deepseek",
    "https://api.deepseek.com/v1",
    "DEEPSEEK_API_KEY",
    binds_replies=False,
    prices_id="deepseek",
)
OPENROUTER = Provider(
    "openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", prices_id="openrouter"
)
OLLAMA = Provider("ollama", "http://127.0.0.1:11434/v1", schema_style="grammar")

PRESETS = {each.name: each for each in (OPENAI, ANTHROPIC, GEMINI, DEEPSEEK, OPENROUTER, OLLAMA)}

AZURE = Provider("azure")
"""A bare name at one of Azure's hosts, which take only strict schemas."""
EMBEDDED = Provider("local", schema_style="grammar")
GENERIC = Provider("generic", schema_style="grammar")
"""Whatever serves a bare name: llama.cpp, vLLM, a gateway."""


@dataclass(frozen=True)
class ModelChoice:
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    price: tuple[float, float] | None = None
    """Dollars for a million input tokens, and for a million output tokens."""
    context: int | None = None
    parallel: int = 1
    """How many calls the embedded model should serve at once."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Sent with every request to an outside server. The values are secrets."""


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Headers from lines of the form `Name: value`. Raises `SetupError`."""
    parts = [line.partition(":") for line in lines]
    if not all(colon for _, colon, _ in parts):
        raise SetupError('--header: write each header as "Name: value".')
    return checked_headers({name: value for name, _, value in parts})


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers, trimmed. An error shows no value, and no name that may be a misplaced value."""
    trimmed = {name.strip(): value.strip() for name, value in headers.items()}
    for name, value in trimmed.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise SetupError("A header's name may hold only letters, digits, and - _ or a dot.")
        if name.lower() in _MANAGED_HEADERS:
            raise SetupError(f"The header {name} is set by the runner. Remove it.")
        if not (value and value.isascii() and value.isprintable()):
            raise SetupError(f"The header {name} needs a value of printable ASCII, on one line.")
    return trimmed


def is_small(name: str | None) -> bool:
    """Whether a model, named as after `--model`, is embedded or has at most 9B parameters."""
    name = (name or "local").lower()
    if name.partition(":")[0] == "local":
        return True
    # An underscore is a decimal point in "1_5b", but not in "llama_3_8b" or "qwen2_7b".
    name = re.sub(r"(?<![-:/][01])_", "-", name)
    sizes = []
    for prefix, number, unit in _SIZE.findall(name):
        if prefix.endswith("x") or prefix == "a":
            return False  # a mixture of experts
        size = float(number.replace("_", "."))
        if unit == "b" or size >= 50:  # "1m" is a window of a million tokens
            sizes.append(size if unit == "b" else size / 1000)
    return bool(sizes) and max(sizes) <= _SMALL_BILLIONS


def named_for_images(name: str) -> bool:
    """Whether a model's name is that of a family which takes images."""
    return bool(_SEES_IMAGES.search(name.lower()))


def hint_for_unused_keys() -> str | None:
    """For a user who chose no model: how to use the server or key that the environment names."""
    if os.environ.get("OPENAI_BASE_URL"):
        key = f" --api-key-env {OPENAI.key_env}" if read_key(OPENAI.key_env) else ""
        return (
            "OPENAI_BASE_URL is set, but no model was chosen, so the local one runs. To use that "
            f'server, add: --model NAME --base-url "$OPENAI_BASE_URL"{key}'
        )
    for provider in PRESETS.values():
        if read_key(provider.key_env):
            return (
                f"{provider.key_env} is set, but no model was chosen, so the local one runs. "
                f"To use that key, add: --model {provider.name}:NAME"
            )
    return None


def read_key(variable: str | None) -> str:
    return os.environ.get(variable, "").strip() if variable else ""


def secret_values(choice: ModelChoice) -> list[str]:
    """What must never be shown or logged, longest first so that masking leaves no remnant."""
    variables = [choice.api_key_env, *(provider.key_env for provider in PRESETS.values())]
    secrets = {read_key(variable) for variable in variables}
    for value in choice.headers.values():
        secrets.update([value.strip(), *value.split()[-1:]])  # "Bearer TOKEN", and TOKEN alone
    url = choice.base_url or os.environ.get("OLLAMA_HOST", "")
    secrets.update(_QUERY_SECRET.findall(url))
    if userinfo := _USERINFO.match(url):
        secrets.update([userinfo[1] + "@", userinfo[1].split(":", 1)[-1]])
        secrets.add(basic_credentials(userinfo[1]))
    secrets.update([unquote(secret) for secret in secrets])
    worth_masking = (s for s in secrets if len(s) >= _SHORTEST_SECRET or re.search(":.+@$", s))
    return sorted(worth_masking, key=len, reverse=True)


def basic_credentials(userinfo: str) -> str:
    """A URL's `user:password` as HTTP Basic authentication sends it."""
    user, _, password = userinfo.partition(":")
    return b64encode(f"{unquote(user)}:{unquote(password)}".encode(errors="replace")).decode()


def public_url(url: str) -> str:
    """The URL without its credentials or query: safe to show and to log, even if malformed."""
    if userinfo := _USERINFO.match(url):
        url = url[: userinfo.start(1)] + url[userinfo.end() :]
    return re.split("[?#]", url)[0]
